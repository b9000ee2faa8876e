"""Runs one program of large `linalg` ops on 1, 2 and 5 threads, and compares the bits.

usage: large_ops.py SCRATCH_FOLDER
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

RANDOM = np.random.default_rng(0)
TYPES = {"float16": "f16", "float32": "f32", "float64": "f64", "int16": "i16", "int32": "i32"}
BLOCK, LANES = 16384, 256

parameters, expected, reordered, declarations, lines = {}, {}, set(), [], []


def noise(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def spell(shape, element):
    return "".join(f"{size}x" for size in shape) + element


def add_operand(array, view):
    """Declares a parameter that holds `array` behind `view`. Returns the view's name and type, and
    a function that gives the same view of a NumPy array."""
    name, element = f"p{len(parameters)}", TYPES[array.dtype.name]
    stored, of, op = array, lambda each: each, ""
    if view == "transposed":
        stored, of = array.T, np.transpose
        op = f"transpose %{name}.all {list(range(array.ndim))[::-1]}"
    elif view == "strided":
        stored = np.zeros([2 * size + 1 for size in array.shape], array.dtype)
        of = lambda each: each[(slice(1, None, 2),) * array.ndim]  # noqa: E731
        of(stored)[...] = array
        op = f"slice %{name}.all{[1] * array.ndim} {list(array.shape)} {[2] * array.ndim}"
    elif view == "bf16":
        op = f"bitcast %{name}.all"
    parameters[name] = stored.copy()
    expected[name] = stored.copy()
    whole = spell("?" * array.ndim if view == "dynamic" else stored.shape, element)
    seen = spell(array.shape, "bf16" if view == "bf16" else element) if op else whole
    declarations.append(f"ballast.parameter @{name} : tensor<{whole}>")
    lines.append(f"%{name}{'.all' * bool(op)} = ballast.get @{name} : !ballast.ref<{whole}>")
    if op:
        lines.append(f"%{name} = ballast.{op} : !ballast.ref<{whole}> to !ballast.ref<{seen}>")
    lines.append(f"%{name}.old = ballast.read %{name} : tensor<{seen}>")
    return name, seen, of


def case(indices, arrays, body, result, views="", *, is_reordered=False):
    """Updates the last of `arrays` to `result` by `body`, in which the elements are %a, %b, ...,
    the new one is %r, and T is their type. `indices` is like `numpy.einsum`'s."""
    views = views.split() or ["plain"]
    views += views[-1:] * (len(arrays) - len(views))
    names, types, views_of = zip(*map(add_operand, arrays, views), strict=True)
    maps = [each.split() for each in indices.split(",")]
    loops = sorted({letter for letter in indices if letter.isalpha()})
    kinds = ['"parallel"' if loop in maps[-1] else '"reduction"' for loop in loops]
    spelled = [f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>" for each in maps]
    element, out = types[-1].split("x")[-1], f"tensor<{types[-1]}>"
    lines.append(f"""%{names[-1]}.new = linalg.generic
      {{indexing_maps = [{", ".join(spelled)}], iterator_types = [{", ".join(kinds)}]}}
      ins({", ".join(f"%{name}.old" for name in names[:-1])}
        : {", ".join(f"tensor<{each}>" for each in types[:-1])}) outs(%{names[-1]}.old : {out}) {{
    ^bb0({", ".join(f"%{letter}: {element}" for letter in "abcd"[: len(arrays)])}):
      {body.replace("T", element).replace(";", chr(10))}
      linalg.yield %r : {element}
    }} -> {out}
    ballast.inplace %{names[-1]} = %{names[-1]}.new : {out}""")
    views_of[-1](expected[names[-1]])[...] = result
    if is_reordered:
        reordered.add(names[-1])


def in_order(initial, terms):
    """Adds the terms along the first axis, one after the other."""
    return np.add.accumulate(np.concatenate([initial[None], terms]), dtype=initial.dtype)[-1]


def fold_in_halves(values):
    while len(values) > 1:
        half = (len(values) + 1) // 2
        values[: len(values) - half] += values[half:]
        values = values[:half]
    return values[0]


def in_blocks(initial, terms):
    """Adds the terms along the first axis, in the order of docs/reference/performance.md."""
    sums = []
    for start in range(0, len(terms), BLOCK):
        block = terms[start : start + BLOCK]
        lanes = block[:LANES].copy()
        for at in range(LANES, len(block), LANES):
            lanes[: len(block) - at] += block[at : at + LANES]
        sums.append(fold_in_halves(lanes))
    return initial + fold_in_halves(np.array(sums))


def widen(bits):
    return (bits.astype(np.int32) << 16).view(np.float32)


def to_bfloat(numbers):
    """Rounds to the nearer neighbour by exact arithmetic, and to the even one in a tie."""
    low = (numbers.view(np.int32) >> 16).astype(np.int16)
    below, above = (abs(widen(each).astype("f8")) for each in (low, low + np.int16(1)))
    middle = (below + np.minimum(above, 2.0**128)) / 2
    is_above = (abs(numbers) > middle) | ((abs(numbers) == middle) & (low % 2 == 1))
    return np.where(np.isnan(numbers), np.int16(0x7FC0), low + is_above)


def add_elementwise_cases():
    axpy = "%p = arith.mulf %a, %b : T; %r = arith.addf %p, %c : T"
    a, b, c = noise(3, 401, 347)
    for views in ("plain", "dynamic", "transposed", "strided transposed strided"):
        case("i j, i j, i j", [a, b, c], axpy, a * b + c, views)
    case("i, j, i j", [a[:, 0], b[0], c], axpy, a[:, :1] * b[0] + c)
    case(", j i, i j", [np.array(a[0, 0]), b.T, c], axpy, a[0, 0] * b + c)
    case("400-i j, i j, i j", [a, b, c], axpy, a[::-1] * b + c)
    case("i j, i j, i j", [a[:0], b[:0], c[:0]], axpy, c[:0], "dynamic")
    a, b, c = noise(3, 140_001, dtype=np.float16)
    case("i, i, i", [a, b, c], axpy, a * b + c)
    case("i, i", [abs(a), b], "%r = math.sqrt %a : T", np.sqrt(abs(a)))

    # Every bf16 takes part, subnormal numbers and NaNs too.
    every = np.arange(-(2**15), 2**15).astype(np.int16)
    b, c = to_bfloat(noise(2, 2**16))
    result = to_bfloat(widen(to_bfloat(widen(every) * widen(b))) + widen(c))
    case("i, i, i", [every, b, c], axpy, result, "bf16")

    numbers = RANDOM.integers(-99, 99, (401, 347), np.int32)
    row = "%i = linalg.index 0 : index; %n = arith.index_cast %i : index to T"
    result = numbers + np.arange(401)[:, None]
    case("i j, i j", [numbers, numbers], f"{row}; %r = arith.addi %a, %n : T", result)


def add_reduction_cases():
    total = "%r = arith.addf %a, %b : T"
    product = "%p = arith.mulf %a, %b : T; %r = arith.addf %c, %p : T"
    start = np.array(0.375, np.float32)

    def long(*arguments):
        case(*arguments, is_reordered=True)

    a = noise(401, 347)
    for view in ("plain", "dynamic", "transposed", "strided"):
        long("i j,", [a, start], total, in_blocks(start, a.ravel()), f"{view} plain")
    for count in (0, 4095):
        case("i,", [a.ravel()[:count], start], total, in_order(start, a.ravel()[:count]), "dynamic")
    for count in (4096, BLOCK + 3):
        long(
            "i,", [a.ravel()[:count], start], total, in_blocks(start, a.ravel()[:count]), "dynamic"
        )
    case("i j, i", [a, a[:, 0]], total, in_order(a[:, 0], a.T))
    case("i j, j", [a, a[0]], total, in_order(a[0], a), "dynamic")
    a = noise(7, 20_011)
    long("i j, j, i", [a, a[0], a[:, 0]], product, in_blocks(a[:, 0], (a * a[0]).T))
    long("i j, j", [a.T, a[:, 0]], total, in_blocks(a[:, 0], a.T))
    a, b, c = noise(33, 45), noise(45, 301), noise(33, 301)
    case("i k, k j, i j", [a, b, c], product, in_order(c, a.T[:, :, None] * b[:, None]))
    a, b = noise(50_002), noise(3)
    windows = np.array([a[at : at + 50_000] * b[at] for at in range(3)])
    case("i+j, j, i", [a, b, a[2:]], product, in_order(a[2:], windows))

    # A serial sum in f16 would stop growing at 2,048.
    long("i,", [np.ones(40_000, np.float16), np.zeros((), np.float16)], total, 40_000)
    case("i,", [np.full(5000, -0.0), np.array(-0.0)], total, -0.0)
    a = noise(140_001)
    case("i,", [a, start], "%r = arith.subf %b, %a : T", in_order(start, -a))
    a[77_777] = np.nan
    case("i,", [a, start], "%r = arith.maximumf %a, %b : T", np.nan)
    case("i,", [a, start], "%r = arith.minnumf %a, %b : T", np.nanmin(a))
    numbers = RANDOM.integers(-(2**31), 2**31, 140_001, np.int32)
    case(
        "i,",
        [numbers, np.array(0, np.int32)],
        "%r = arith.addi %a, %b : T",
        numbers.sum(dtype="i4"),
    )


def main(scratch):
    with np.errstate(all="ignore"):
        add_elementwise_cases()
        add_reduction_cases()
    program, before, after = scratch / "ops.mlir", scratch / "in", scratch / "out.safetensors"
    program.write_text("\n".join([*declarations, "func.func @main() {", *lines, "return\n}"]))
    save_file(parameters, before)
    wrong = []
    for flag in ("--copy-threads=1", "--copy-threads=2", "--copy-threads=5", "--reference"):
        command = ["ballast-run", program, "--params", before, "--save", after, flag]
        subprocess.run(command, check=True)
        got = load_file(after)
        names = expected.keys() - reordered if flag == "--reference" else expected.keys()
        wrong += [f"@{n} with {flag}" for n in names if got[n].tobytes() != expected[n].tobytes()]
    if wrong:
        sys.exit(f"wrong in {program}: {', '.join(sorted(wrong))}")


main(Path(sys.argv[1]))
