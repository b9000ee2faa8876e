"""Writes and prints f32 tensors with NumPy and the safetensors package.

tensors.py FILE NAME=JSON...   writes them; a .npy file takes one
tensors.py FILE                prints a safetensors file, sorted by name
"""

import json
import sys

import numpy as np
from safetensors.numpy import load_file, save_file

path, *assignments = sys.argv[1:]
pairs = (assignment.split("=") for assignment in assignments)
tensors = {name: np.array(json.loads(text), np.float32) for name, text in pairs}
if not tensors:
    for name, tensor in sorted(load_file(path).items()):
        print(name, tensor.tolist())
elif path.endswith(".npy"):
    np.save(path, *tensors.values())
else:
    save_file(tensors, path)
