"""Converts each file that a folder's expected.json names, and compares its tensors' SHA-256.

usage: check_samples.py BALLAST_CHECKPOINT FOLDER
"""

import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from safetensors import deserialize

tool, folder = map(Path, sys.argv[1:])
files = json.loads((folder / "expected.json").read_text())
with tempfile.TemporaryDirectory() as scratch:
    converted = Path(scratch) / "converted.safetensors"
    for file, expected in files.items():
        subprocess.run([tool, "convert", folder / file, converted], check=True)
        found = dict(deserialize(converted.read_bytes()))
        for entry in found.values():
            entry["sha256"] = hashlib.sha256(entry.pop("data")).hexdigest()
        if found != expected:
            sys.exit(f"error: {file} gives {found}, not {expected}")
print(len(files), "files agree")
