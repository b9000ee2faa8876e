"""compare_kernels.py FOLDER COMMAND...: runs each kind of kernel, and compares it with NumPy.

Writes FOLDER/kernels.mlir, and gives it to the command, which is ballast-run. Inputs are small
whole numbers, so sums are exact in any order. A size that is given as a string is dynamic.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

TYPES = {"f16": "f2", "f32": "f4", "f64": "f8", "i8": "i1", "i32": "i4", "i64": "i8"}
folder, command = Path(sys.argv[1]), sys.argv[2:]
random = np.random.default_rng(0)
arguments, lines, results = [], [], []


class Tensor:
    def __init__(self, name, sizes, element, value):
        self.name, self.sizes, self.element, self.value = name, sizes, element, value
        dimensions = "".join("?x" if isinstance(size, str) else f"{size}x" for size in sizes)
        self.type = f"tensor<{dimensions}{element}>"


def given(element, *sizes):
    value = random.integers(-4, 5, [int(size) for size in sizes]).astype(TYPES[element])
    tensor = Tensor(f"%a{len(arguments)}", sizes, element, value)
    arguments.append((tensor.name, tensor.type, value))
    return tensor


def number(value):
    arguments.append((f"%a{len(arguments)}", "index", value))
    return arguments[-1][0]


def cut(tensor, offsets, sizes, strides):
    """A slice. Its offsets are known only at run time, as is a stride that is a string."""
    where = tuple(
        slice(offset, offset + size * int(stride) if int(stride) > 0 else None, int(stride))
        for offset, size, stride in zip(offsets, sizes, strides, strict=True)
    )
    value = tensor.value[where][tuple(map(slice, sizes))]
    part = Tensor(f"%v{len(lines)}", sizes, tensor.element, value)
    at = ", ".join(map(number, offsets))
    steps = ", ".join(number(int(s)) if isinstance(s, str) else str(s) for s in strides)
    lines.append(
        f"{part.name} = tensor.extract_slice {tensor.name}[{at}] {list(sizes)} [{steps}]"
        f" : {tensor.type} to {part.type}"
    )
    return part


def generic(loops, maps, ins, outs, body, *expected):
    """Upper case letters in `loops` are reductions. The body names its elements %x0, %x1, ..."""
    dims = ", ".join(loops.lower())
    indexing = ", ".join(f"affine_map<({dims}) -> ({each})>" for each in maps)
    kinds = ", ".join('"reduction"' if loop.isupper() else '"parallel"' for loop in loops)
    elements = ", ".join(f"%x{i}: {each.element}" for i, each in enumerate([*ins, *outs]))

    def listed(tensors):
        return ", ".join(t.name for t in tensors) + " : " + ", ".join(t.type for t in tensors)

    name = f"%v{len(lines)}"
    yields = ", ".join(f"%y{i}" for i in range(len(outs)))
    lines.append(
        f"{name}:{len(outs)} = linalg.generic {{indexing_maps = [{indexing}],"
        f" iterator_types = [{kinds}]}} ins({listed(ins)}) outs({listed(outs)}) {{\n"
        f"^bb0({elements}):\n{body}\n"
        f"linalg.yield {yields} : {', '.join(t.element for t in outs)}\n"
        f"}} -> ({', '.join(t.type for t in outs)})"
    )
    for i, (out, value) in enumerate(zip(outs, expected, strict=True)):
        results.append((f"{name}#{i}", out.type, np.asarray(value), lines[-1]))


def add(element):
    return f"arith.add{'i' if element[0] == 'i' else 'f'}"


def accumulate(x, x_map=None, x_value=None, sizes=None):
    """Adds `x` to a new tensor, elementwise."""
    out = given(x.element, *(x.sizes if sizes is None else sizes))
    loops = "ijkl"[: len(out.sizes)]
    same = ", ".join(loops)
    body = f"%y0 = {add(x.element)} %x0, %x1 : {x.element}"
    expected = out.value + (x.value if x_value is None else x_value)
    generic(loops, [same if x_map is None else x_map, same], [x], [out], body, expected)


def reduce(x, loops, op=None, function=np.add):
    kept = [axis for axis, loop in enumerate(loops) if loop.islower()]
    out = given(x.element, *(x.sizes[axis] for axis in kept))
    axes = tuple(axis for axis in range(len(loops)) if axis not in kept)
    maps = [", ".join(loops.lower()), ", ".join(loops[axis] for axis in kept)]
    body = f"%y0 = {op or add(x.element)} %x1, %x0 : {x.element}"
    expected = function(out.value, function.reduce(x.value, axes, dtype=x.value.dtype))
    generic(loops, maps, [x], [out], body, expected)


# Ends of items, of threads' turns and of blocks, in each width of element.
for size in (0, 1, 3, 5, 1023, 4096, 4099):
    accumulate(given("f32", str(size)))
for element in ("i8", "f16", "f64"):
    accumulate(given(element, 3, 7, 401))
accumulate(given("f32", "0", "5"))
accumulate(given("f32"))

# Views: misaligned, with rows at each alignment, with strides known late, and backwards.
for offset in (1, 4):
    accumulate(cut(given("f32", 1100), [offset], [1030], [1]))
accumulate(cut(given("i8", 9, 11, 37), [1, 2, 3], [7, 5, 19], [1, 1, 1]))
for stride in ("1", "2", 3):
    accumulate(cut(given("f32", 6, 64), [0, 0], [5, 18], [1, stride]))
accumulate(cut(given("f32", 50), [49], [22], [-2]))

# Broadcasts, transposes and windows.
x = given("f32", "13")
accumulate(x, "j", sizes=("300", "13"))
accumulate(x, "i", x.value[:, None], ("13", "90"))
accumulate(given("f32"), "", sizes=(5, 1, 9))
x = given("i32", 5, 6, 7, 9)
accumulate(x, "k, i, l, j", x.value.transpose(1, 3, 0, 2), (6, 9, 5, 7))
x = given("i32", 40)
accumulate(x, "i * 2 + j", x.value[2 * np.arange(9)[:, None] + np.arange(10)], (9, 10))

# Indices, and operands of two widths.
x, out = given("i8", 33, 10), given("i64", 33, 10)
body = """%i = linalg.index 0 : index
%j = linalg.index 1 : index
%ij = arith.subi %i, %j : index
%at = arith.index_cast %ij : index to i64
%wide = arith.extsi %x0 : i8 to i64
%y0 = arith.muli %wide, %at : i64"""
generic("ij", ["i, j"] * 2, [x], [out], body, x.value * (np.arange(33)[:, None] - np.arange(10)))

# Reductions that are in order, in one block and in several.
for size in (1, 256, 257, 8192, 8193, 70001):
    reduce(given("f32", str(size)), "I")
reduce(given("f32", "3", "0"), "iJ")
reduce(given("f32", "0", "300"), "iJ")
reduce(cut(given("f32", 9000), [3], [8995], [1]), "I")
reduce(cut(given("f64", 90, 70), [1, 1], [85, 61], [1, 1]), "IJ")
reduce(given("i32", 3, 9001), "iJ")
reduce(given("i32", 700, 45), "Ij")
reduce(given("i64", 3000, 3), "Ij")
reduce(given("i32", 20, 3, 30, 11), "IjKl")
reduce(given("i8", 20000), "I", "arith.xori", np.bitwise_xor)
x = given("f32", 5, 600)
x.value -= 9 + np.arange(600, dtype="f4") % 97
reduce(x, "iJ", "arith.maximumf", np.maximum)

# Two accumulators beside an elementwise output, and a body that depends on the order.
x, squares, total, least = (given("i32", *sizes) for sizes in ([9000], [9000], [], []))
body = """%y0 = arith.muli %x0, %x0 : i32
%y1 = arith.addi %x2, %y0 : i32
%y2 = arith.minsi %x0, %x3 : i32"""
expected = x.value**2, total.value + (x.value**2).sum(), min(least.value, x.value.min())
generic("I", ["i", "i", "", ""], [x], [squares, total, least], body, *expected)
x, out = given("i32", 1000), given("i32")
expected = out.value + x.value[1::2].sum() - x.value[::2].sum()
generic("I", ["i", ""], [x], [out], "%y0 = arith.subi %x0, %x1 : i32", expected)

a, b, c = given("f32", 17, 300), given("f32", 300, 19), given("f32", 17, 19)
body = "%p = arith.mulf %x0, %x1 : f32\n%y0 = arith.addf %x2, %p : f32"
generic("ijK", ["i, k", "k, j", "i, j"], [a, b], [c], body, c.value + a.value @ b.value)

folder.mkdir(exist_ok=True)
types = ", ".join(result[1] for result in results)
(folder / "kernels.mlir").write_text(
    f"func.func @main({', '.join(f'{name}: {kind}' for name, kind, _ in arguments)})"
    f" -> ({types}) {{\n" + "\n".join(lines) + "\n"
    f"return {', '.join(result[0] for result in results)} : {types}\n}}\n"
)
for name, kind, value in arguments:
    if kind != "index":
        np.save(folder / f"{name[1:]}.npy", value)
    command.append(f"--input={value}" if kind == "index" else f"--input=@{folder}/{name[1:]}.npy")
output = json.loads(subprocess.check_output([*command, folder / "kernels.mlir", "--json"]))
for got, (_, _, expected, text) in zip(output["results"], results, strict=True):
    np.testing.assert_array_equal(np.ravel(got), expected.ravel(), text)
print(len(results), "results agree")
