"""delete_wait.py BUILD PROGRAM.ll [FUNCTION CALL]: runs lowered code on the double.

First deletes the one call of CALL in FUNCTION. Prints the i32 results of the entry `main`.
"""

import ctypes
import re
import subprocess
import sys
from pathlib import Path


class Tensor(ctypes.Structure):
    _fields_ = (
        ("element", ctypes.c_int),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("data", ctypes.POINTER(ctypes.c_int32)),
    )


def delete(text, function, call):
    start = text.index("{", re.search(rf"define .*@{re.escape(function)}\(", text).end())
    end = text.index("\n}", start)
    body, count = re.subn(rf"call i32 @{call}\(.*", "add i32 0, 0", text[start:end])
    if count != 1:
        sys.exit(f"{function} has {count} calls of {call}")
    return text[:start] + body + text[end:]


def check(status):
    if status:
        sys.exit(runtime.ballastStatusMessage(ctypes.c_void_p(status)).decode())


build, source = Path(sys.argv[1]), Path(sys.argv[2])
text = delete(source.read_text(), *sys.argv[3:]) if sys.argv[3:] else source.read_text()
compiled = source.with_suffix(".so")
command = ["clang", "-w", "-shared", "-fPIC", "-x", "ir", "-", "-o", compiled]
subprocess.run(command, input=text, text=True, check=True)

runtime = ctypes.CDLL(str(build / "lib" / "libBallastRuntime.so"), ctypes.RTLD_GLOBAL)
for name in ("ballastStoreCreateCuda", "ballastProgramLoad", "ballastProgramCall"):
    getattr(runtime, name).restype = ctypes.c_void_p
runtime.ballastStatusMessage.restype = ctypes.c_char_p
runtime.ballastResultsGet.restype = Tensor

store, program, results = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
double = bytes(build / "test" / "libcudart-double.so")
check(runtime.ballastStoreCreateCuda(double, ctypes.byref(store)))
module = ctypes.CDLL(str(compiled))
manifest, initial = module.ballast_manifest, module.ballast_initial_values
check(runtime.ballastProgramLoad(store, manifest, initial, ctypes.byref(program)))
entry = module.ballast_entry_main
check(runtime.ballastProgramCall(program, b"main", entry, None, 0, ctypes.byref(results)))
tensors = [
    runtime.ballastResultsGet(results, n) for n in range(runtime.ballastResultsCount(results))
]
print([tensor.data[: tensor.shape[0]] for tensor in tensors])
