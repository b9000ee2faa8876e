"""steps.py FOLDER COMMAND...: counts the CUDA calls of the benchmarks' steps, on the double.

The command is ballast-run. Writes each program to FOLDER, and compares AdamW with NumPy.
"""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

import compiled_steps
import optimizer

# Sums in one thread, in one block and in several, and updates with and without wide accesses.
SHAPES = [(3,), (16, 48), (200,), (3, 341), (130, 70)] * 200

folder, command = Path(sys.argv[1]), sys.argv[2:]
folder.mkdir(exist_ok=True)


def count_calls(name, text, state, *flags):
    """Prints the calls that a second call of the program makes, and returns the state after it."""
    source, log, before, after = (
        folder / f"{name}.{end}" for end in ("mlir", "log", "in.safetensors", "out.safetensors")
    )
    source.write_text(text)
    save_file(state, before)
    log.unlink(missing_ok=True)
    flags = [source, "--repeat=2", f"--params={before}", f"--save={after}", *flags]
    environment = os.environ | {"CUDA_DOUBLE_LOG": str(log)}
    subprocess.run([*command, *flags], env=environment, check=True, stdout=subprocess.DEVNULL)
    # Each function of the store starts by asking for the current device.
    parts = log.read_text().split("cudaGetDevice\n")
    last = [part for part in parts if "cudaLaunchKernel" in part][-1]
    calls = Counter(line.split()[0] for line in last.splitlines())
    launches, copies, waits = (
        calls[name] for name in ("cudaLaunchKernel", "cudaMemcpyAsync", "cudaStreamSynchronize")
    )
    print(f"{name}: {launches} launches, {copies} copies, {waits} waits, {calls.total()} calls")
    return load_file(after)


state = optimizer.make_state(SHAPES)
stepped = count_calls("adamw", optimizer.write_adamw(SHAPES, initialized=False), state)
for _ in range(2):
    optimizer.run_adamw(state)
for name, expected in state.items():
    np.testing.assert_allclose(stepped[name], expected, rtol=1e-5, atol=1e-7, err_msg=name)

key = np.arange(24, dtype="f4").reshape(2, 12)
caches = {f"cache{i}": np.zeros((2, 9, 12), "f4") for i in range(compiled_steps.LAYERS)}
text = compiled_steps.write_append((2, 9, 12))
for cache in count_calls("append", text, caches, "--input=7", f"--input={key.tolist()}").values():
    assert (cache[:, 7] == key).all()
    assert cache.sum() == key.sum()
