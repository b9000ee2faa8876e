"""Runs the benchmarks' AdamW step beside NumPy's.

usage: adamw.py SCRATCH_FOLDER
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

import optimizer

SHAPES = [(301, 701), (5,), (), (301, 701), (4099,), *[(3, 7)] * 40]

scratch = Path(sys.argv[1])
(scratch / "one.mlir").write_text(optimizer.write_adamw([(300, 700)]))
(scratch / "step.mlir").write_text(optimizer.write_adamw(SHAPES, initialized=False))
state = optimizer.make_state(SHAPES)
save_file(state, scratch / "before.safetensors")
results = []
for threads in (1, 5):
    flags = ["--params=before.safetensors", "--save=after.safetensors", f"--copy-threads={threads}"]
    subprocess.run(["ballast-run", "step.mlir", "--repeat=2", *flags], cwd=scratch, check=True)
    results.append(load_file(scratch / "after.safetensors"))
for _ in range(2):
    optimizer.run_adamw(state)
for name, expected in state.items():
    assert results[0][name].tobytes() == results[1][name].tobytes(), name
    np.testing.assert_allclose(results[0][name], expected, rtol=1e-6, atol=1e-7, err_msg=name)
