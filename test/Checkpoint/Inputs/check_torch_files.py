"""Compares what ballast-checkpoint reads from each file in a folder with its expected.json."""

import json
import subprocess
import sys
from pathlib import Path


def run(*arguments):
    command = ["ballast-checkpoint", *arguments, "--skip-unknown"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def read_safetensors(path):
    """The safetensors package cannot give NumPy most of these types."""
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    header.pop("__metadata__", None)
    for entry in header.values():
        entry["hex"] = data[end:][slice(*entry.pop("data_offsets"))].hex()
    return header


def as_converted(tensors):
    """Of the complex types, safetensors has only C64. The others become pairs."""
    halves = {"C32": "F16", "C128": "F64"}
    return tensors | {
        name: entry | {"dtype": halves[entry["dtype"]], "shape": [*entry["shape"], 2]}
        for name, entry in tensors.items()
        if entry["dtype"] in halves
    }


def compare(file, found, expected):
    for name in sorted(found.keys() | expected.keys()):
        if found.get(name) != expected.get(name):
            sys.exit(f"{file}: {name} is {found.get(name)}, not {expected.get(name)}")


def check_list(path, tensors):
    listing = json.loads(run("list", path, "--json"))
    found = {entry["name"]: (entry["dtype"], entry["shape"]) for entry in listing["tensors"]}
    expected = {name: (entry["dtype"], entry["shape"]) for name, entry in tensors.items()}
    # A sparse or quantized tensor is listed whole, with the names of its parts.
    for name, details in listing.get("details", {}).items():
        if "parts" in details:
            del found[name]
            found |= {part: expected[part] for part in details["parts"]}
    compare(path.name, found, expected)


def main():
    folder, converted = map(Path, sys.argv[1:])
    files = json.loads((folder / "expected.json").read_text())
    for file, tensors in files.items():
        check_list(folder / file, tensors)
        if all("hex" in entry for entry in tensors.values()):
            run("convert", folder / file, converted)
            compare(file, read_safetensors(converted), as_converted(tensors))
    print(len(files), "files agree")


main()
