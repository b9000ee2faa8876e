"""Prints one tensor of a file, and the file's metadata, as the safetensors package reads them."""

import sys

from safetensors import safe_open

with safe_open(sys.argv[1], "numpy") as file:
    print(file.get_tensor(sys.argv[2]).tolist(), file.metadata()["format"])
