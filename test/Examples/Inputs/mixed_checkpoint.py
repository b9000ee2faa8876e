"""Writes a small checkpoint of every dtype, with awkward names, shapes and values."""

import json
import random
import struct
import sys
from pathlib import Path

import numpy as np

generator = random.Random(0)


def floats(dtype, *values):
    return np.array(values, dtype).tobytes()


every_16_bits = np.arange(1 << 16, dtype="<u2").tobytes()
tensors = {
    # One byte first, so that all that follows is unaligned.
    "flag": ("BOOL", [], b"\1"),
    "known": ("F32", [2], floats("<f4", 64, -32)),
    "layer.0/weight": ("F32", [2, 3, 4], floats("<f4", *np.linspace(-1, 2, 24))),
    "mask": ("F32", [4], floats("<f4", -np.inf, np.nan, np.finfo("f4").min, 1e-45)),
    "every f16": ("F16", [256, 256], every_16_bits),
    "every bf16": ("BF16", [1 << 16], every_16_bits),
    "subnormal bf16": ("BF16", [128], every_16_bits[:256]),
    'a "quoted\\name"\n': ("F64", [3], floats("<f8", 0.1, -1e300, np.inf)),
    "重み": ("BF16", [], b"\x49\x40"),
    "0": ("F16", [3, 0], b""),
    "?": ("F32", [], floats("<f4", 1.5)),
    # Names that the generated program or the C library also has a use for.
    "main": ("F32", [1], floats("<f4", 3)),
    "ref": ("F32", [1], floats("<f4", 4)),
    "ref_": ("F32", [1], floats("<f4", 5)),
    "malloc": ("F32", [1], floats("<f4", 6)),
}
frozen = {f"{sign}{8 * width}": width for sign in "IU" for width in (1, 2, 4, 8)}
frozen |= {"F8_E4M3": 1, "F8_E5M2": 1, "F8_E8M0": 1, "C64": 8}
for dtype, width in frozen.items():
    tensors[f"frozen.{dtype}"] = (dtype, [3], generator.randbytes(3 * width))

header, data = {}, b""
for name, (dtype, shape, content) in tensors.items():
    offsets = [len(data), len(data) + len(content)]
    header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
    data += content
text = json.dumps(header).encode()
Path(sys.argv[1]).write_bytes(struct.pack("<Q", len(text)) + text + data)
