"""Runs vector ops, gathers, scatters and packing on inputs that upstream leaves undefined.

Usage: undefined_cases.py [OPTIONS OF ballast-run]. Each call has to fail, and name the cause.
"""

import numpy as np
from cases import Case, integers, run

ROW, MATRIX = integers(6), integers(4, 6)
PRELUDE = """%zero = arith.constant 0 : i32
%ones = arith.constant dense<1> : vector<4xi32>
%ends = arith.constant dense<[true, false, false, true]> : vector<4xi1>
"""
READ = """%m = vector.create_mask %c : vector<4xi1>
%v = vector.transfer_read %a[%b], %zero{} : !a, vector<4xi32>
%r = vector.transfer_write %v, %a[%c0] : vector<4xi32>, !a"""
WRITE = "%r = vector.transfer_write %ones, %a[%b, %c] {} : vector<4xi32>, !a"
SCATTER = """%i = vector.broadcast %b : index to vector<4xindex>
%r = vector.scatter %a[%c1, %c0] [%i], %ends, %ones
  : !a, vector<4xindex>, vector<4xi1>, vector<4xi32> -> !a"""
DIVIDE = """%v = vector.insert %zero, %ones[%b] : i32 into vector<4xi32>
%q = arith.remui %ones, %v : vector<4xi32>
%r = vector.transfer_write %q, %a[%c0] : vector<4xi32>, !a"""
ROWS = """%s = tensor.cast %c : !c to tensor<2x?xi32>
%i = tensor.from_elements %c1, %b : tensor<2x1xindex>
%r = tensor.scatter %s into %a[%i] scatter_dims([0]) unique
  : (tensor<2x?xi32>, !a, tensor<2x1xindex>) -> !r"""
GATHER = "%r = tensor.gather %a[%b] gather_dims([0]) : (!a, !b) -> !r"
PACK = "%r = linalg.pack %a inner_dims_pos = [0] inner_tiles = [%c] into %b : !a -> !r"
UNPACK = "%r = linalg.unpack %b inner_dims_pos = [0] inner_tiles = [%c] into %a : !b -> !r"
OUTSIDE = "vector is out of bounds in dimension"

for body, inputs, result, kind, message in [
    (READ.format(" {in_bounds = [true]}"), [ROW, 3, 0], ROW, "tensor", OUTSIDE),
    (READ.format(", %m {in_bounds = [true]}"), [ROW, 4, 3], ROW, "dynamic", OUTSIDE),
    (READ.format(", %ends {in_bounds = [true]}"), [ROW, 3, 0], ROW, "dynamic", OUTSIDE),
    (READ.format(""), [ROW, -1, 0], ROW, "tensor", OUTSIDE),
    (WRITE.format(""), [MATRIX, 4, 0], MATRIX, "dynamic", f"{OUTSIDE} 0"),
    (WRITE.format("{in_bounds = [true]}"), [MATRIX, 0, 2**63 - 2], MATRIX, "tensor", OUTSIDE),
    (SCATTER, [MATRIX, 18], MATRIX, "dynamic", "an index of 'vector.scatter' is out of bounds"),
    (DIVIDE, [ROW, 2], ROW, "tensor", "integer division by zero"),
    (GATHER, [MATRIX, np.int8([[0], [-1]])], MATRIX[:2], "tensor", "index is out of bounds"),
    (ROWS, [MATRIX, 4, MATRIX[:2]], MATRIX, "dynamic", "slice is out of bounds in dimension 0"),
    (ROWS, [MATRIX, 0, integers(2, 7)], MATRIX, "dynamic", "source of 'tensor.scatter' has the"),
    (PACK, [ROW, integers(2, 4), 4], MATRIX, "dynamic", "so it needs a padding value"),
    (PACK, [ROW, integers(2, 3), 0], MATRIX, "dynamic", "a tile of 'linalg.pack' has no elements"),
    (UNPACK, [ROW, integers(2, 2), 2], ROW, "dynamic", "source of 'linalg.unpack' has the wrong"),
]:
    case = Case("undefined", PRELUDE + body, inputs, result, kind)
    done = run([case], case.function())
    assert done.returncode == 1 and message in done.stdout + done.stderr, (body, done)
