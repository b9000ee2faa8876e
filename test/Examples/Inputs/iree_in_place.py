"""State that is labelled for it stays in its buffer on IREE, and gets the right values."""

import subprocess
import sys

import numpy as np

sys.path.insert(0, sys.argv[1])
from iree_program import IreeProgram

command = ["ballast-opt", sys.argv[2], "--ballast-functionalize", "--ballast-prepare-for-backend"]
cache, w = np.zeros((2, 64, 4), np.float32), np.ones(4, np.float32)
program = IreeProgram(subprocess.check_output(command, text=True), {"cache": cache, "w": w})


def call(function, *inputs):
    # The old buffers stay alive, so a new one cannot get the address of one of them.
    before = dict(program._state)
    program.call(function, program.convert_inputs(function, inputs))
    for name, new in program._state.items():
        address = new.to_host().ctypes.data
        assert address == before[name].to_host().ctypes.data, f"@{function} moved {name}"
    for name, value in program.parameters().items():
        assert np.array_equal(value, {"cache": cache, "w": w}[name]), f"@{function} spoiled {name}"


keys = np.arange(24, dtype=np.float32).reshape(3, 2, 4)
cache[:, [9, 2, 9]] = keys.transpose(1, 0, 2)
call("append", [9, 2, 9], keys)
cache[:, 20:23] = keys.transpose(1, 0, 2) + 1
call("prefill", 20, 3, keys.transpose(1, 0, 2) + 1)
cache[1, :5, 3] = 7
call("decode", 5, 7)
call("backup")
w -= 3
call("step", [3, 3, 3, 3])
w += 3
call("restore")
print("all stayed in place")
