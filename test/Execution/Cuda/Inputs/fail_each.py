"""fail_each.py LOG COMMAND...: runs a command on the double with each CUDA function failing.

Fails the first calls of each function, up to the last copy of a run that succeeds: after that
come only the releases, whose failures nobody can act on.
"""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

CALLS_OF_EACH = 4

log, command = Path(sys.argv[1]), sys.argv[2:]


def run(**settings):
    environment = os.environ | {"CUDA_DOUBLE_OPAQUE": "1", "CUDA_DOUBLE_LEAKS": "1"} | settings
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


log.unlink(missing_ok=True)
run(CUDA_DOUBLE_LOG=str(log)).check_returncode()
calls = [line.split()[0] for line in log.read_text().splitlines()]
while calls[-1] != "cudaMemcpyAsync":
    calls.pop()

for name, count in Counter(calls).items():
    for nth in range(1, min(count, CALLS_OF_EACH) + 1):
        done = run(CUDA_DOUBLE_FAIL=f"{name}:{nth}")
        lines = done.stderr.splitlines()
        failed = name != "cudaHostAlloc"
        if (
            done.returncode != failed
            or bool(done.stdout) == failed
            or len(lines) != 1
            or name not in lines[0]
        ):
            sys.exit(f"{name}:{nth} gave status {done.returncode}:\n{done.stdout}{done.stderr}")
        print(f"{name}:{nth}: {lines[0]}")
