"""Passes a long list of mixed values through an entry and a recursive function."""

import subprocess
import sys

# Each type has an input, in which `#` is a digit, and the way that a result of that value prints.
KINDS = [
    ("tensor<2xi32>", "[#, 7]", "I32[2] = [#, 7]"),
    ("i8", "#", "I8 = #"),
    ("tensor<?x?xi64>", "[[#, 2, 3], [4, 5, 6]]", "I64[2, 3] = [[#, 2, 3], [4, 5, 6]]"),
    ("bf16", "#.5", "BF16 = #.5"),
    ("i1", "true", "BOOL = true"),
    ("f64", "#.25", "F64 = #.25"),
    ("tensor<f32>", "#.5", "F32 = #.5"),
]
VALUES = [[part.replace("#", str(digit)) for part in kind] for digit in range(4) for kind in KINDS]
COUNT = len(VALUES)
TYPES = ", ".join(kind for kind, _, _ in VALUES)
ARGUMENTS = ", ".join(f"%a{number}: {kind}" for number, (kind, _, _) in enumerate(VALUES))


def listed(prefix, shift=0):
    return ", ".join(f"{prefix}{(number + shift) % COUNT}" for number in range(COUNT))


# Each level of recursion rotates the list by one group. The vector does not go in the frame.
PROGRAM = f"""
func.func private @rotate(%n: index, %v: vector<2xi32>, {ARGUMENTS}) -> ({TYPES}, vector<2xi32>) {{
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %valid = arith.cmpi sge, %n, %zero : index
  cf.assert %valid, "a negative count"
  %done = arith.cmpi eq, %n, %zero : index
  cf.cond_br %done, ^last, ^more
^last:
  return {listed("%a")}, %v : {TYPES}, vector<2xi32>
^more:
  %fewer = arith.subi %n, %one : index
  %twice = arith.addi %v, %v : vector<2xi32>
  %r:{COUNT + 1} = call @rotate(%fewer, %twice, {listed("%a", len(KINDS))})
      : (index, vector<2xi32>, {TYPES}) -> ({TYPES}, vector<2xi32>)
  return {listed("%r#")}, %r#{COUNT} : {TYPES}, vector<2xi32>
}}
func.func @main(%n: index, {ARGUMENTS}) -> ({TYPES}, i32) {{
  %v = arith.constant dense<[1, 5]> : vector<2xi32>
  %r:{COUNT + 1} = call @rotate(%n, %v, {listed("%a")})
      : (index, vector<2xi32>, {TYPES}) -> ({TYPES}, vector<2xi32>)
  %lane = vector.extract %r#{COUNT}[1] : i32 from vector<2xi32>
  return {listed("%r#")}, %lane : {TYPES}, i32
}}"""


def run(levels):
    inputs = [f"--input={given}" for given in (levels, *(given for _, given, _ in VALUES))]
    command = ["ballast-run", "-", *inputs, *sys.argv[1:]]
    return subprocess.run(command, input=PROGRAM, text=True, capture_output=True)


done = run(3)
assert done.returncode == 0, done.stderr[-2000:]
shift = 3 * len(KINDS)
expected = [printed for _, _, printed in VALUES[shift:] + VALUES[:shift]] + ["I32 = 40"]
results = [
    line.partition(": ")[2] for line in done.stdout.splitlines() if line.startswith("result")
]
assert results == expected, results

failed = run(-1)
assert failed.returncode == 1 and "a negative count" in failed.stderr, failed.stderr[-2000:]
