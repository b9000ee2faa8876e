"""Compares conversions to 16 and 32 bits with a search among neighbours, in exact fractions.

Usage: rounding.py FOLDER [OPTIONS OF ballast-run]
"""

import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np

FLOATS = {"f64": np.float64, "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
MODES = ["to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away"]
folder, *options = sys.argv[1:]
Path(folder).mkdir(exist_ok=True)
np.seterr(all="ignore")
rng = np.random.default_rng(0)


def describe(name):
    """The bits of a type, the code of its infinity, and the value of a code with no sign."""
    info = ml_dtypes.finfo(FLOATS[name])
    infinity = (2**info.nexp - 1) << info.nmant

    def value(code):
        exponent, fraction = divmod(code, 2**info.nmant)
        scale = Fraction(2) ** (max(exponent, 1) - 1 + info.minexp - info.nmant)
        return (fraction + (exponent > 0) * 2**info.nmant) * scale

    return info.bits, infinity, value


def round_to(name, number, mode):
    bits, infinity, value = describe(name)
    sign = int(np.signbit(float(number))) << (bits - 1)
    if np.isinf(float(number)):
        return sign | infinity
    size, below = abs(Fraction(number)), 0
    for step in reversed(range(bits - 1)):
        if below + 2**step < infinity and value(below + 2**step) <= size:
            below += 2**step
    excess = 2 * size - value(below) - value(below + 1)
    outwards = {
        "to_nearest_even": excess > 0 or (excess == 0 and below % 2 == 1),
        "to_nearest_away": excess >= 0,
        "downward": sign != 0,
        "upward": sign == 0,
        "toward_zero": False,
    }[mode]
    return sign | (below + (outwards and size != value(below)))


def check(numbers, source, target, ops):
    """`ops` maps each op, with a gap for its operand, to its rounding mode."""
    types = [f"tensor<{len(numbers)}x{each}>" for each in (source, target, f"i{target[-2:]}")]
    results = ", ".join([types[2]] * len(ops))
    lines = [f"func.func @main(%x: {types[0]}) -> ({results}) {{"]
    for number, op in enumerate(ops):
        lines.append(f"%y{number} = {op.format('%x')} : {types[0]} to {types[1]}")
        lines.append(f"%z{number} = arith.bitcast %y{number} : {types[1]} to {types[2]}")
    lines += [f"return {', '.join(f'%z{n}' for n in range(len(ops)))} : {results}", "}"]
    Path(folder, "main.mlir").write_text("\n".join(lines))
    np.save(Path(folder, "x.npy"), numbers)
    command = ["ballast-run", f"{folder}/main.mlir", "--json", f"--input=@{folder}/x.npy", *options]
    outputs = json.loads(subprocess.check_output(command))["results"]
    for (op, mode), codes in zip(ops.items(), outputs, strict=True):
        seen = numbers.view(np.uint64) if "uitofp" in op else numbers
        for number, code in zip(seen.tolist(), codes, strict=True):
            right = round_to(target, number, mode)
            assert code % 2 ** int(target[-2:]) == right, (op, target, number, code, right)


for wide, narrow in [
    ("f64", "f32"),
    ("f64", "f16"),
    ("f64", "bf16"),
    ("f32", "f16"),
    ("f32", "bf16"),
]:
    _, infinity, value = describe(narrow)
    codes = [0, 1, 2, infinity - 1, *rng.integers(infinity, size=6).tolist()]
    marks = [
        value(code) + (value(code + 1) - value(code)) * half / 2
        for code in codes
        for half in (0, 1)
    ]
    marks = np.array([*map(float, marks), np.finfo(FLOATS[wide]).max], FLOATS[wide])
    near = np.concatenate([marks, *(np.nextafter(marks, FLOATS[wide](end)) for end in (0, np.inf))])
    ops = {f"arith.truncf {{}} {mode}": mode for mode in MODES} | {"arith.truncf {}": MODES[0]}
    check(np.append(near, -near), wide, narrow, ops)

ties = [sign * (2**power + 2 ** (power - 8)) for power in (9, 30, 52, 53, 62) for sign in (1, -1)]
integers = np.array([tie + step for tie in ties for step in (-1, 0, 1)] + [0, -(2**63), 2**63 - 1])
check(integers, "i64", "bf16", {"arith.sitofp {}": MODES[0], "arith.uitofp {}": MODES[0]})
check(integers.astype(np.int32), "i32", "bf16", {"arith.sitofp {}": MODES[0]})
