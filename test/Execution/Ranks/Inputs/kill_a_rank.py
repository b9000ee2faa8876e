"""Kills one rank of a run that saves all the time. The arguments are its folder and command."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

folder, command = Path(sys.argv[1]), sys.argv[2:]


def list_descendants(ancestor):
    children = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parent = int(file.read_text().rpartition(")")[2].split()[1])
            children.setdefault(parent, []).append(int(file.parent.name))
    found = [ancestor]
    for pid in found:
        found += children.get(pid, [])
    return found


def is_rank(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/exe").resolve(strict=True).name == "ballast-run"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


run = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
wait_until((folder / "model.safetensors").exists)
ranks = list(filter(is_rank, list_descendants(run.pid)))
wait_until(lambda: any(folder.glob("*.partial")))
os.kill(ranks[-1], signal.SIGKILL)
said, _ = run.communicate(timeout=30)
assert run.returncode != 0
assert "signal 9" in said, said
wait_until(lambda: not any(map(is_rank, ranks)))
print(len(ranks), "ranks have ended")
