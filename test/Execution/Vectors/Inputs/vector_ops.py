"""Runs each op of the `vector` dialect beside NumPy.

Usage: vector_ops.py [OPTIONS OF ballast-run]
"""

import numpy as np
from cases import RANDOM, Case, compare, floats, integers

A, B, CUBE, ROW = integers(3, 4), integers(3, 4), integers(2, 3, 4), integers(4)
MASK = RANDOM.random((3, 4)) < 0.5
LANES = np.array([True, False, True, True])
X, Y = floats(3, 4), floats(3, 4)
WIDE, PAD = integers(5, 6), np.int32(77)
CASES = []


def on_vectors(name, body, inputs, expected):
    CASES.append(Case(name, body, inputs, expected, "vector"))


def replaced(array, where, values):
    array = array.copy()
    array[where] = values
    return array


# Ops that move lanes.
for name, op, inputs, expected in [
    ("stretch", "broadcast %a : !a to !r", [A[:, :1]], np.tile(A[:, :1], (2, 1, 4))),
    ("transpose", "transpose %a, [1, 2, 0] : !a to !r", [CUBE], CUBE.transpose(1, 2, 0)),
    ("shape_cast", "shape_cast %a : !a to !r", [CUBE], CUBE.reshape(4, 6)),
    ("row", "extract %a[%b, 2] : !r from !a", [CUBE, 1], CUBE[1, 2]),
    ("element", "extract %a[2, %b] : !r from !a", [A, 3], A[2, 3]),
    ("insert", "insert %a, %b[%c] : !a into !b", [ROW, A, 1], replaced(A, 1, ROW)),
    ("shuffle", "shuffle %a, %b [4, 0, 3] : !a, !b", [A, B[:2]], np.stack([B[1], A[0], B[0]])),
    ("interleave", "interleave %a, %b : !a -> !r", [A, B], np.stack([A, B], -1).reshape(3, 8)),
    ("narrow", "bitcast %a : !a to !r", [X], X.view(np.int8)),
    ("widen", "bitcast %a : !a to !r", [X.view(np.int16)], X),
    ("bits", "bitcast %a : !a to !r", [np.tile(LANES, 2)], np.int8([-35])),
    ("step", "step : !r", [], np.arange(5)),
    ("box", "create_mask %a, %b : !r", [9, 1], np.tile(np.arange(4) < 1, (3, 1))),
    ("no_box", "create_mask %a : !r", [-1], np.zeros(4, bool)),
    ("fixed_box", "constant_mask [1, 2] : !r", [], np.array([[1, 1, 0], [0, 0, 0]], bool)),
    (
        "fma",
        "fma %a, %a, %b : !r",
        [np.float32([4097]), np.float32([-(2**24)])],
        np.float32([8193]),
    ),
    ("outer", "outerproduct %a, %b, %c : !a, !b", [B[:, 0], ROW, A], np.outer(B[:, 0], ROW) + A),
    (
        "window",
        "extract_strided_slice %a {offsets = [1, 1], sizes = [1, 2], strides = [1, 1]} : !a to !r",
        [CUBE],
        CUBE[1:, 1:],
    ),
    (
        "insert_window",
        "insert_strided_slice %a, %b {offsets = [1, 1, 2], strides = [1, 1]} : !a into !b",
        [A[:2, :2], CUBE],
        replaced(CUBE, np.s_[1, 1:, 2:], A[:2, :2]),
    ),
]:
    on_vectors(name, f"%r = vector.{op}", inputs, expected)
on_vectors("odd", "%even, %r = vector.deinterleave %a : !a -> !r", [A], A[:, 1::2])
on_vectors(
    "elements",
    "%e:4 = vector.to_elements %a : !a\n %r = vector.from_elements %e#3, %e#0 : !r",
    [A[:2, :2]],
    np.array([A[1, 1], A[0, 0]]),
)
on_vectors(
    "insert_keeps_its_operand",
    "%x = vector.insert %b, %a[0] : i32 into !a\n %r = arith.subi %x, %a : !r",
    [ROW, PAD],
    np.int32([PAD - ROW[0], 0, 0, 0]),
)

# Arithmetic.
on_vectors("rank_0", "%r = arith.muli %a, %a : !a", [np.array(7, np.int32)], np.array(49, np.int32))
on_vectors("root", "%x = math.absf %a : !a\n %r = math.sqrt %x : !a", [X], np.sqrt(abs(X)))
on_vectors(
    "quotient",
    "%r = arith.divsi %a, %b : !a",
    [np.int32([-(2**31), 7]), np.int32([-1, -2])],
    np.int32([-(2**31), -3]),
)
on_vectors(
    "rounding_mode",
    """%x = arith.truncf %a toward_zero : !a to vector<3x4xbf16>
    %r = arith.extf %x : vector<3x4xbf16> to !r""",
    [X],
    (X.view(np.int32) & -65536).view(np.float32),
)
on_vectors(
    "float8",
    """%k = arith.constant dense<[0.25, 1.0, 0.5]> : vector<3xf8E5M2>
    %x = arith.truncf %a : !a to vector<3xf8E5M2>
    %y = arith.addf %x, %k : vector<3xf8E5M2>
    %r = arith.extf %y : vector<3xf8E5M2> to !r""",
    [np.float32([1.3, 8, 3])],
    np.float32([1.5, 8, 3.5]),
)
on_vectors(
    "long_chain",
    "%x0 = arith.addi %a, %a : !a\n"
    + "".join(f"%x{n + 1} = arith.addi %x{n}, %a : !a\n" for n in range(70))
    + "%r = arith.subi %x70, %a : !a",
    [ROW],
    71 * ROW,
)

# Reductions.
for kind, ufunc, values, start in [
    ("add", np.add, X, Y[:, 0]),
    ("mul", np.multiply, A, B[:, 0]),
    ("maximumf", np.maximum, -abs(X), -abs(Y[:, 0]) - 9),
    ("minnumf", np.fmin, abs(X), abs(Y[:, 0]) + 9),
    ("minsi", np.minimum, abs(A) + 1, abs(B[:, 0]) + 9),
    ("maxsi", np.maximum, -abs(A) - 1, -abs(B[:, 0]) - 9),
    ("and", np.bitwise_and, A, B[:, 0]),
]:
    total = start
    for column, enabled in zip(values.T, MASK.T, strict=True):
        total = np.where(enabled, ufunc(total, column), total)
    op = f"vector.multi_reduction <{kind}>, %a, %b [1] : !a to !r"
    body = f"%r = vector.mask %c {{ {op} }} : !c -> !r"
    on_vectors(f"masked_{kind}", body, [values, start, MASK], total)
on_vectors("least", "%r = vector.reduction <minui>, %a : !a into !r", [abs(ROW)], abs(ROW).min())
SCAN = "%r, %last = vector.scan <add>, %a, %b {{inclusive = {}, reduction_dim = 0}} : !a, !b"
on_vectors("inclusive", SCAN.format("true"), [A, ROW], A.cumsum(0, np.int32))
on_vectors("exclusive", SCAN.format("false"), [A, ROW], A.cumsum(0, np.int32) - A + ROW)
CONTRACT = """vector.contract {
  indexing_maps = [affine_map<(k, i, j) -> (j, i, k)>, affine_map<(k, i, j) -> (i, k)>,
                   affine_map<(k, i, j) -> (j, i)>],
  iterator_types = ["reduction", "parallel", "parallel"]} %a, %b, %c : !a, !b into !c"""
ENABLED = RANDOM.random((4, 3, 2)) < 0.7
on_vectors(
    "contract",
    f"%r = vector.mask %d {{ {CONTRACT} }} : !d -> !r",
    [(CUBE * 14).astype(np.int8), A.astype(np.int8), B[:2, :3], ENABLED],
    B[:2, :3] + (CUBE * 14 * A * ENABLED.T).sum(2, np.int32),
)

# Vectors that loops and branches carry.
on_vectors(
    "carried",
    """%k = arith.cmpi slt, %a, %b : !a
    %x:3 = scf.for %i = %c0 to %c step %c1 iter_args(%p = %a, %q = %b, %m = %k)
        -> (!a, !a, vector<3x4xi1>) {
      %s = arith.addi %p, %q : !a
      scf.yield %q, %s, %m : !a, !a, vector<3x4xi1>
    }
    %r = arith.select %x#2, %x#0, %x#1 : vector<3x4xi1>, !a""",
    [A, B, 3],
    np.where(A < B, A + 2 * B, 2 * A + 3 * B),
)
on_vectors(
    "blocks",
    """%s = arith.addi %a, %a : !a
    cf.br ^head(%c0, %a : index, !a)
    ^head(%i: index, %v: !a):
      %more = arith.cmpi slt, %i, %b : index
      cf.cond_br %more, ^body, ^exit
    ^body:
      %j = arith.addi %i, %c1 : index
      %w = vector.insert %c, %s[%i] : i32 into !a
      %next = arith.addi %v, %w : !a
      cf.br ^head(%j, %next : index, !a)
    ^exit:
      %r = arith.addi %v, %s : !a""",
    [ROW, 2, PAD],
    3 * ROW + replaced(2 * ROW, 0, PAD) + replaced(2 * ROW, 1, PAD),
)
on_vectors(
    "larger_than_the_stack",
    """%v = vector.broadcast %a : !a to vector<1000000x4xi32>
    %w = arith.muli %v, %v : vector<1000000x4xi32>
    %x = arith.addi %w, %w : vector<1000000x4xi32>
    %r = vector.extract %x[%b] : !r from vector<1000000x4xi32>""",
    [ROW, 999_999],
    2 * ROW * ROW,
)


def on_tensor(name, body, inputs, expected, shape=None):
    """`body` takes a tensor, a mask and more vectors. With `shape`, it gives the vector %v."""
    prelude = ""
    for letter, value in zip("bcd", inputs[1:], strict=False):
        if isinstance(value, np.ndarray):
            vector = Case("", "", [], None, "vector").inner_type(value)
            prelude += f"""%p{letter} = ub.poison : {vector.split("x")[-1][:-1]}
            %v{letter} = vector.transfer_read %{letter}[{", ".join(["%c0"] * value.ndim)}],
              %p{letter} : !{letter}, {vector}\n"""
    if shape:
        body += f"""\n%e = tensor.empty() : !r
        %r = vector.transfer_write %v, %e[{", ".join(["%c0"] * expected.ndim)}] : {shape}, !r"""
    CASES.append(Case(name, prelude + body, inputs, expected))


# Accesses. A transfer's mask has its dimensions in the order of the tensor's.
PADDED = np.pad(WIDE, (0, 4), constant_values=PAD)
on_tensor(
    "read_transposed",
    """%v = vector.transfer_read %a[%d, %d], %c, %vb
      {permutation_map = affine_map<(i, j) -> (j, 0, i)>} : !a, vector<4x2x3xi32>""",
    [WIDE, MASK, PAD, 3],
    np.where(MASK, PADDED[3:6, 3:7], PAD).T[:, None].repeat(2, 1),
    "vector<4x2x3xi32>",
)
on_tensor(
    "write_transposed",
    """%r = vector.transfer_write %vc, %a[%d, %d], %vb
      {permutation_map = affine_map<(i, j) -> (j, i)>} : vector<4x3xi32>, !a""",
    [WIDE, MASK, A.T, 3],
    replaced(PADDED, np.s_[3:6, 3:7], np.where(MASK, A, PADDED[3:6, 3:7]))[:5, :6],
)
on_tensor(
    "disabled_lanes_outside",
    "%v = vector.transfer_read %a[%d], %c, %vb {in_bounds = [true]} : !a, vector<4xi32>",
    [ROW[:2], np.array([False, True, True, False]), PAD, -1],
    np.int32([PAD, *ROW[:2], PAD]),
    "vector<4xi32>",
)
on_tensor(
    "write_one_row",
    "%r = vector.transfer_write %vb, %a[%c0, %c0] : vector<4xi32>, !a",
    [A, ROW],
    replaced(A, 0, ROW),
)
on_tensor(
    "masked_copy",
    """%r = vector.mask %vb { vector.transfer_write %vc, %a[%c0, %c0] : vector<3x4xi32>, !a }
      : vector<3x4xi1> -> !a""",
    [A, MASK, B],
    np.where(MASK, B, A),
)
on_tensor(
    "copy_of_masked",
    "%v = vector.transfer_read %a[%c0, %c0], %c, %vb : !a, vector<3x4xi32>",
    [A, MASK, PAD],
    np.where(MASK, A, PAD),
    "vector<3x4xi32>",
)
INDICES = np.int32([17, 1000, -2, 4])
on_tensor(
    "gather",
    """%v = vector.gather %a[%c1, %c1] [%vc], %vb, %vd
      : !a, vector<4xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>""",
    [WIDE, LANES, INDICES, ROW],
    np.where(LANES, WIDE.take(INDICES + 7, mode="clip"), ROW),
    "vector<4xi32>",
)
on_tensor(
    "scatter",
    """%r = vector.scatter %a[%c1, %c1] [%vc], %vb, %vd
      : !a, vector<4xi32>, vector<4xi1>, vector<4xi32> -> !a""",
    [WIDE, LANES, INDICES, ROW],
    replaced(WIDE, np.unravel_index(INDICES[LANES] + 7, (5, 6)), ROW[LANES]),
)
TYPES = "memref<8xi32>, vector<4xi1>, vector<4xi32>"
on_tensor(
    "buffers",
    f"""%m = memref.alloc() : memref<8xi32>
    %c4 = arith.constant 4 : index
    vector.store %vc, %m[%c0] : memref<8xi32>, vector<4xi32>
    vector.compressstore %m[%c4], %vb, %vd : {TYPES}
    %x = vector.expandload %m[%c4], %vb, %vc : {TYPES} into vector<4xi32>
    %y = vector.maskedload %m[%c1], %vb, %x : {TYPES} into vector<4xi32>
    vector.maskedstore %m[%c1], %vb, %x : {TYPES}
    %z = vector.load %m[%c0] : memref<8xi32>, vector<4xi32>
    %v = vector.interleave %y, %z : vector<4xi32> -> vector<8xi32>""",
    [A, LANES, np.int32([1, 2, 3, 4]), np.int32([5, 6, 7, 8])],
    np.int32([2, 1, 2, 5, 4, 3, 5, 7]),
    "vector<8xi32>",
)

compare(CASES)
