"""Compares compute on a narrow float with exact results that are rounded by searching its values.

Usage: float8.py TYPE FOLDER [OPTIONS OF ballast-run], or float8.py TYPE to print the program.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

TYPE = sys.argv[1]
BITS = int(TYPE[1])
# The bits of the fraction, the bias, and the values that follow the finite ones.
FRACTION_BITS, BIAS, SPECIAL = {
    "f8E4M3FN": (3, 7, [np.nan]),
    "f8E5M2": (2, 15, [np.inf, np.nan, np.nan, np.nan]),
    "f8E4M3FNUZ": (3, 8, []),
    "f8E5M2FNUZ": (2, 16, []),
    "f6E2M3FN": (3, 1, []),
    "f6E3M2FN": (2, 3, []),
    "f4E2M1FN": (1, 1, []),
}[TYPE]
OVERFLOW = 2 ** (BITS - 1) - len(SPECIAL)

# Up to the value that the first code past the finite ones would have.
exponent, fraction = np.divmod(np.arange(OVERFLOW + 1), 2**FRACTION_BITS)
STEPS = np.ldexp((exponent > 0) + fraction / 2**FRACTION_BITS, np.maximum(exponent, 1) - BIAS)
TIES = (STEPS[:-1] + STEPS[1:]) / 2
POSITIVE = np.append(STEPS[:-1], SPECIAL)
VALUES = np.append(POSITIVE, -POSITIVE)
if TYPE.endswith("UZ"):
    VALUES[OVERFLOW] = np.nan
ROUNDED = np.append(POSITIVE, np.nan if BITS == 8 else POSITIVE[-1])


def nearest(exact: np.ndarray) -> np.ndarray:
    below = np.searchsorted(TIES, np.abs(exact), side="left")
    above = np.searchsorted(TIES, np.abs(exact), side="right")
    rounded = np.copysign(ROUNDED[np.where(below % 2 == 0, below, above)], exact)
    if TYPE.endswith("UZ"):
        rounded = np.where(rounded == 0, 0.0, rounded)
    return np.where(np.isnan(exact), ROUNDED[-1], rounded)


def around_ties(dtype: type) -> np.ndarray:
    ties: np.ndarray = TIES.astype(dtype)
    near = [ties, np.nextafter(ties, dtype(0)), np.nextafter(ties, dtype(np.inf))]
    positive = np.concatenate([*near, [0, 1e-40, 3e38, np.inf, np.nan]]).astype(dtype)
    return np.append(positive, -positive)


np.seterr(all="ignore")
pair = np.arange(2**16)
codes = [pair // 256, pair % 256, np.random.default_rng(0).integers(256, size=2**16)]
a, b, c = (VALUES[code % 2**BITS] for code in codes)
patterns = pair.astype(np.uint16)
singles, doubles = (np.resize(around_ties(dtype), 2**16) for dtype in (np.float32, np.float64))
INPUTS = {
    "%abits": ("i8", codes[0].astype(np.int8)),
    "%bbits": ("i8", codes[1].astype(np.int8)),
    "%cbits": ("i8", codes[2].astype(np.int8)),
    "%patterns": ("i16", patterns.view(np.int16)),
    "%singles": ("f32", singles),
    "%doubles": ("f64", doubles),
}
halves = patterns.view(np.float16)
brains = (pair.astype(np.uint32) << 16).view(np.float32)

# The lines that compute %r, and its exact value. $TYPE is a tensor of that type.
CASES = {
    "%r = arith.addf %a, %b : $f8": a + b,
    "%r = arith.subf %a, %b : $f8": a - b,
    "%r = arith.mulf %a, %b : $f8": a * b,
    "%r = arith.divf %a, %b : $f8": a / b,
    "%r = arith.remf %a, %b : $f8": np.fmod(a, b),
    "%r = arith.negf %a : $f8": -a,
    "%r = math.sqrt %a : $f8": np.sqrt(a),
    "%r = math.fma %a, %b, %c : $f8": a * b + c,
    "%t = arith.mulf %a, %b : $f8; %r = arith.addf %t, %c : $f8": nearest(a * b) + c,
    "%t = arith.cmpf olt, %a, %b : $f8; %r = arith.select %t, %a, %b : $i1, $f8": np.where(
        a < b, a, b
    ),
    "%t = arith.constant dense<1.5> : $f8; %r = arith.maximumf %a, %t : $f8": np.maximum(a, 1.5),
    "%r = arith.sitofp %patterns : $i16 to $f8": patterns.view(np.int16),
    "%r = arith.truncf %singles : $f32 to $f8": singles,
    "%r = arith.truncf %doubles : $f64 to $f8": doubles,
    "%t = arith.bitcast %patterns : $i16 to $f16; %r = arith.truncf %t : $f16 to $f8": halves,
    "%t = arith.bitcast %patterns : $i16 to $bf16; %r = arith.truncf %t : $bf16 to $f8": brains,
}
for wide in ("f16", "bf16", "f32", "f64"):
    CASES[
        f"%t = arith.extf %a : $f8 to ${wide}; %u = arith.negf %t : ${wide}; "
        f"%r = arith.truncf %u : ${wide} to $f8"
    ] = -a

types = ", ".join(["$i8"] * len(CASES))
arguments = ", ".join(f"{name}: ${element}" for name, (element, _) in INPUTS.items())
lines = [f"func.func @main({arguments}) -> ({types}) {{"]
narrow, widen = ("trunci", "extui") if BITS < 8 else ("bitcast", "bitcast")
for name in "abc":
    lines.append(f"%{name}code = arith.{narrow} %{name}bits : $i8 to $i{BITS}")
    lines.append(f"%{name} = arith.bitcast %{name}code : $i{BITS} to $f8")
for n, case in enumerate(CASES):
    lines += re.sub(r"%[rtu]\b", rf"\g<0>{n}", case).split("; ")
    lines.append(f"%code{n} = arith.bitcast %r{n} : $f8 to $i{BITS}")
    lines.append(f"%bits{n} = arith.{widen} %code{n} : $i{BITS} to $i8")
lines.append(f"return {', '.join(f'%bits{n}' for n in range(len(CASES)))} : {types}\n}}")
program = re.sub(r"\$(\w+)", r"tensor<65536x\1>", "\n".join(lines).replace("$f8", f"${TYPE}"))
if len(sys.argv) == 2:
    print(program)
    sys.exit()

folder = Path(sys.argv[2])
folder.mkdir(exist_ok=True)
command = ["ballast-run", "-", "--json", *sys.argv[3:]]
for name, (_, array) in INPUTS.items():
    np.save(folder / f"{name[1:]}.npy", array)
    command.append(f"--input=@{folder / name[1:]}.npy")
results = json.loads(subprocess.check_output(command, input=program, text=True))["results"]
for (case, exact), bits in zip(CASES.items(), results, strict=True):
    got, want = VALUES[np.array(bits) % 256], nearest(exact.astype(np.float64))
    got = np.where(np.isnan(exact), np.abs(got), got)
    np.testing.assert_array_equal(got, want, err_msg=case)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[got == 0]), case)
