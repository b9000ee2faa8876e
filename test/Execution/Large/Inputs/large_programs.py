"""Runs the compile-time benchmark's programs, at sizes where they are rolled, cut and split."""

import json
import re
import struct
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[4] / "tools" / "benchmarks"))
import programs

SAVED = Path(sys.argv[2])
X = [1, 2, 3, 4]


def tool(*command, text):
    done = subprocess.run(command, input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def run(text, *flags, n=3):
    """Returns each parameter after one call, and the bytes that the call copied."""
    inputs = [f"--input={value}" for value in (X, "true", 0, n)]
    report = tool(
        "ballast-run", "-", *inputs, "--count-copies", "--json", "--save", SAVED, *flags, text=text
    )
    data = SAVED.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    state = {}
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        state[name] = list(struct.unpack_from(f"{(end - begin) // 4}f", data, start + begin))
    return state, int(re.search(r'"copied_bytes":(\d+)', report)[1])


def write(shape, size):
    return "\n".join(shape(size))


def times(count):
    return [count * each for each in X]


def count_code(text):
    lowered = tool("ballast-opt", "--ballast-host-pipeline", text=text)
    return len(re.findall(r"^ {4}", lowered, re.MULTILINE))


def measure_depth(text, *passes):
    lines = tool("ballast-opt", *passes, text=text).splitlines()
    return max(len(line) - len(line.lstrip()) for line in lines) // 2


def repeats():
    small, large = write(programs.adam, 24), write(programs.adam, 240)
    assert count_code(small) == count_code(large)
    state, copied = run(small, "--in-place")
    assert state == run(small, "--reference")[0]
    assert state["w23"] != state["g23"] and copied == 0


def exits():
    small, large = write(programs.early_exits, 100), write(programs.early_exits, 500)
    for passes in (
        ["--ballast-structure-control-flow"],
        ["--ballast-functionalize", "--ballast-prepare-for-backend"],
    ):
        assert measure_depth(small, *passes) == measure_depth(large, *passes) < 24
    for n, updates in ((0, 1), (70, 71), (1000, 100)):
        state, copied = run(small, n=n)
        assert state["w0"] == times(updates)
        # No block copies the tensor. At most its last value is copied to the parameter.
        assert copied <= 16, copied

    # With a way back to the first exit, all the blocks are one long cycle.
    tensor = programs.TENSOR
    cycle = small.replace(
        f"%t0 = ballast.read %w0 : {tensor}",
        f"%first = ballast.read %w0 : {tensor}\n%five = arith.constant 500.0 : f32\n"
        f"cf.br ^top(%first : {tensor})\n^top(%t0: {tensor}):",
    ).replace(
        f"cf.br ^out(%t100 : {tensor})",
        f"%sum = tensor.extract %t100[%i] : {tensor}\n%low = arith.cmpf olt, %sum, %five : f32\n"
        f"cf.cond_br %low, ^top(%t100 : {tensor}), ^out(%t100 : {tensor})",
    )
    assert measure_depth(cycle, "--ballast-structure-control-flow") < 24
    assert run(cycle, n=1000)[0]["w0"] == times(500)


def chains():
    chain = write(programs.branch_chain, 150)
    # A front end may as well give each update an empty destination.
    tensor = programs.TENSOR
    with_empties = re.sub(
        r"%new = arith.addf (%t\d+), .*",
        rf"%e = tensor.empty() : {tensor}\n%new = linalg.add ins(\1, %x : {tensor}, {tensor}) "
        rf"outs(%e : {tensor}) -> {tensor}",
        chain,
    )
    for text in (chain, with_empties):
        state, copied = run(text, "--in-place")
        assert state["w0"] == times(3 * 149) and copied == 0
    state, _ = run(write(programs.layers, 60))
    assert state["out"] == [300] * 4 and state["cache59"][:5] == [295] * 4 + [0]


def signatures():
    state, _ = run(write(programs.signature, 200))
    assert state == {f"w{number}": X for number in range(200)}


{"repeats": repeats, "exits": exits, "chains": chains, "signatures": signatures}[sys.argv[1]]()
