"""Checks that frozen text and bytecode read alike, and that together they have every op."""

import re
import subprocess
import sys
from pathlib import Path


def read(file):
    return subprocess.check_output(["ballast-opt", file, "--mlir-print-op-generic"], text=True)


folder, reference = map(Path, sys.argv[1:])
unseen = set(re.findall(r"^### `(ballast\.\w+)`", reference.read_text(), re.MULTILINE))
assert unseen
files = sorted(folder.glob("version*/*.mlirbc"))
for file in files:
    text = read(file.with_suffix(".mlir"))
    assert read(file) == text, file
    unseen -= set(re.findall(r'"(ballast\.\w+)"', text))
assert not unseen, f"freeze a text and its bytecode with {sorted(unseen)}"
print(len(files), "pairs of files agree")
