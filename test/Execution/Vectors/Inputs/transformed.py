"""Tiles, fuses, packs and vectorizes programs with stock mlir-opt, and runs them beside NumPy.

Usage: transformed.py [OPTIONS OF ballast-run]. No size is a multiple of its tile. Sums are taken
in order, and have to keep their bits.
"""

import re
import subprocess
from functools import reduce

import numpy as np
from cases import Case, compare, floats, integers

ANY = "!transform.any_op"
A, B, C = floats(5, 7), floats(7, 6), floats(5, 6)
CASES, SCHEDULES, WANTED = [], [], []


def match(name, op):
    return f'%{name} = transform.structured.match ops{{["{op}"]}} in %f : ({ANY}) -> {ANY}'


def tile(sizes, how="tile_using_for"):
    loops = 1 if how == "tile_using_forall" else len(sizes)
    return f"""%tiled, %loops:{loops} = transform.structured.{how} %op tile_sizes {sizes}
      : ({ANY}) -> ({", ".join([ANY] * (loops + 1))})"""


def vectorize(name, sizes, options=""):
    return f"transform.structured.vectorize %{name} vector_sizes {sizes} {options} : {ANY}"


def add(name, body, inputs, expected, op, steps, wanted, kind="tensor"):
    """`steps` transform `op`, and have to produce the op `wanted`."""
    CASES.append(Case(name, body, inputs, expected, kind))
    WANTED.append(wanted)
    SCHEDULES.append(f"""%f_{name} = transform.structured.match ops{{["func.func"]}}
        attributes {{sym_name = "{name}"}} in %root : ({ANY}) -> {ANY}
      transform.sequence %f_{name} : {ANY} failures(propagate) {{
      ^bb0(%f: {ANY}):
        {match("op", op)}
        {" ".join(steps)}
      }}""")


def to_bfloat(values):
    bits = values.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


MATMUL = "%r = linalg.matmul ins(%a, %b : !a, !b) outs(%c : !c) -> !r"
PRODUCT = reduce(np.add, map(np.outer, A.T, B), C)
for name, steps, wanted, kind in [
    ("matmul", [tile([2, 4, 4]), vectorize("tiled", [2, 4, 4])], "multi_reduction", "dynamic"),
    (
        "contraction",
        [
            tile([4, 4], "tile_using_forall"),
            vectorize("tiled", [4, 4, 8], "{create_named_contraction}"),
        ],
        "vector.contract",
        "tensor",
    ),
    (
        "whole",
        [f"transform.structured.vectorize_children_and_apply_patterns %f : ({ANY}) -> {ANY}"],
        "vector.contract",
        "tensor",
    ),
]:
    add(name, MATMUL, [A, B, C], PRODUCT, "linalg.matmul", steps, wanted, kind)

PACK = f"""%packed = transform.structured.pack %op packed_sizes = [2, 4, 3]
  : ({ANY}) -> !transform.op<"linalg.generic">"""
WHOLE = [np.float32(integers(*each.shape)) for each in (A, B, C)]
for name, steps, wanted in [
    ("packed", [PACK], "linalg.unpack"),
    (
        "packed_vectors",
        [
            PACK,
            *(match(op, f"linalg.{op}") for op in ("pack", "generic", "unpack")),
            *(f"transform.structured.vectorize %{op} : {ANY}" for op in ("pack", "generic")),
            f"transform.structured.vectorize %unpack : {ANY}",
        ],
        "vector.shape_cast",
    ),
]:
    add(name, MATMUL, WHOLE, WHOLE[0] @ WHOLE[1] + WHOLE[2], "linalg.matmul", steps, wanted)

add(
    "fused",
    """%t = linalg.transpose ins(%a : !a) outs(%b : !b) permutation = [1, 0]
    %s = linalg.broadcast ins(%c : !c) outs(%b : !b) dimensions = [0]
    %r = linalg.sub ins(%t, %s : !b, !b) outs(%b : !b) -> !r""",
    [C.T, C, B[0]],
    C - B[0],
    "linalg.sub",
    [
        tile([2, 4], "fuse"),
        f"%all = transform.structured.match interface{{LinalgOp}} in %loops#0 : ({ANY}) -> {ANY}",
        vectorize("all", [2, 4]),
    ],
    "permutation_map",
)
add(
    "bfloat",
    """%r = linalg.reduce ins(%a : !a) outs(%b : !b) dimensions = [1] (%x: f32, %sum: f32) {
      %h = arith.truncf %x : f32 to bf16
      %square = arith.mulf %h, %h : bf16
      %wide = arith.extf %square : bf16 to f32
      %next = arith.addf %wide, %sum : f32
      linalg.yield %next : f32
    }""",
    [A, C[:, 0]],
    reduce(np.add, to_bfloat(to_bfloat(A) ** 2).T, C[:, 0]),
    "linalg.reduce",
    [tile([2, 4]), vectorize("tiled", [2, 4])],
    "vector<2x4xbf16>",
)
NUMBERS = abs(integers(5, 7)) + 1
add(
    "division",
    "%r = linalg.div ins(%a, %b : !a, !b) outs(%a : !a) -> !r",
    [NUMBERS * 5, NUMBERS[::-1]],
    NUMBERS * 5 // NUMBERS[::-1],
    "linalg.div",
    [tile([2, 4]), vectorize("tiled", [2, 4])],
    "vector.mask",
)
ROWS = np.array([4, 0, 2, 2, 1, 3])
add(
    "lookup",
    """%r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
        iterator_types = ["parallel"]} ins(%b : !b) outs(%c : !c) {
    ^bb0(%row: index, %old: f32):
      %x = tensor.extract %a[%row, %c1] : !a
      linalg.yield %x : f32
    } -> !r""",
    [A, ROWS, B[0]],
    A[ROWS, 1],
    "linalg.generic",
    [tile([4]), vectorize("tiled", [4], "{vectorize_nd_extract}")],
    "vector.gather",
)
add(
    "padded",
    """%nine = arith.constant 9.0 : f32
    %r = tensor.pad %a low[0, 0] high[1, 2] {
    ^bb0(%i: index, %j: index):
      tensor.yield %nine : f32
    } : !a to !r""",
    [A],
    np.pad(A, [(0, 1), (0, 2)], constant_values=9),
    "tensor.pad",
    [vectorize("op", [8, 16])],
    "vector.mask",
)

functions = "\n".join(case.function() for case in CASES)
schedules = "\n".join(SCHEDULES)
program = f"""module attributes {{transform.with_named_sequence}} {{
  {functions}
  transform.named_sequence @__transform_main(%root: {ANY} {{transform.readonly}}) {{
    {schedules}
    transform.yield
  }}
}}"""
command = ["mlir-opt", "--transform-interpreter", "--mlir-print-local-scope"]
output = subprocess.check_output(command, input=program, text=True)
transformed = re.findall(r"^  func\.func.*?^  }$", output, re.MULTILINE | re.DOTALL)
for function, wanted in zip(transformed, WANTED, strict=True):
    assert wanted in function, f"no {wanted} in {function}"
compare(CASES, "\n".join(transformed))
