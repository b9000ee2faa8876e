"""Runs `tensor.gather`, `tensor.scatter`, `linalg.pack` and `linalg.unpack` beside NumPy.

Usage: tensor_ops.py [OPTIONS OF ballast-run]
"""

import numpy as np
from cases import Case, compare, integers

CUBE, MATRIX = integers(3, 4, 5), integers(5, 7)
PAIRS = np.int32([[[2, 4], [0, 1]], [[1, 1], [2, 0]]])
POINTS = np.array([[4, 6], [0, 3], [2, 2]])
CASES = []

for name, whole, indices, dims, where in [
    ("rows", MATRIX, np.array([[3], [0]]), [0], np.s_[[3, 0]]),
    ("points", MATRIX, POINTS, [0, 1], tuple(POINTS.T)),
    ("columns", CUBE, PAIRS, [0, 2], np.s_[PAIRS[..., 0], :, PAIRS[..., 1]]),
    ("one", CUBE, np.array([2]), [1], np.s_[:, 2]),
]:
    slices = integers(*whole[where].shape)
    scattered = whole.copy()
    scattered[where] = slices
    gather = f"%r = tensor.gather %a[%b] gather_dims({dims}) : (!a, !b) -> !r"
    scatter = f"%r = tensor.scatter %c into %a[%b] scatter_dims({dims}) unique : (!c, !a, !b) -> !r"
    for suffix, units in ("", []), ("_with_units", [indices.ndim - 1 + dim for dim in dims]):
        gathered, source = np.expand_dims(whole[where], units), np.expand_dims(slices, units)
        CASES += [
            Case(f"gather_{name}{suffix}", gather, [whole, indices], gathered),
            Case(f"scatter_{name}{suffix}", scatter, [whole, indices, source], scattered),
        ]

# Tiles of 2 in the last dimension and 3 in the middle one.
PADDED = np.pad(CUBE, [(0, 0), (0, 2), (0, 1)], constant_values=77)
PACKED = PADDED.reshape(3, 2, 3, 3, 2).transpose(1, 3, 0, 4, 2)
for kind, tiles in ("tensor", "[2, 3]"), ("dynamic", "[%c, %d]"):
    layout = f"outer_dims_perm = [1, 2, 0] inner_dims_pos = [2, 1] inner_tiles = {tiles} into %b"
    for name, op, source, expected in [
        ("pack", "pack %a", PADDED, PACKED),
        ("pack_padded", "pack %a padding_value(%e : i32)", CUBE, PACKED),
        ("unpack", "unpack %a", PACKED, CUBE),
    ]:
        inputs = [source, np.zeros_like(expected), 2, 3, np.int32(77)]
        body = f"%r = linalg.{op} {layout} : !a -> !r"
        CASES.append(Case(f"{name}_{kind}", body, inputs, expected, kind))

compare(CASES)
