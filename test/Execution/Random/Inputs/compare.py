"""Runs random programs down every path, and compares each with the reference lowering.

    compare.py FIRST_SEED COUNT --bin build/bin --cuda-double build/test/libcudart-double.so

A program that disagrees is left in the scratch folder, named after its seed.
"""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

from programs import Program

UPSTREAM = ["--inline", "--loop-invariant-code-motion", "--cse", "--canonicalize", "--symbol-dce"]


class ToolError(Exception):
    pass


def call(tool, text, *flags):
    done = subprocess.run(
        [options.bin / tool, "-", *flags],
        input=text,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    if done.returncode != 0:
        cause = [line for line in done.stderr.splitlines() if "error" in line] or [done.stderr]
        raise ToolError(f"{tool} exited {done.returncode}: {cause[0][:300]}")
    return done.stdout


def paths(program, seed):
    """Yields the name of each path, and a function that gives its results and the right ones."""

    def run(text, *flags, repeat=2):
        inputs = ["--input", "0", "--input", str(seed % 5), "--repeat", str(repeat)]
        return json.loads(call("ballast-run", text, "--json", *inputs, *flags))["results"]

    def after(*passes):
        return call("ballast-opt", program.text, *passes)

    def functionalized():
        text = after("--ballast-functionalize", *UPSTREAM[1:])
        if not program.escapes and re.search(r"ballast\.(?!name|init)|memref", text):
            raise ToolError("something did not resolve")
        arguments = re.search(r"@main\((.*)\) ->", text)[1]
        names = re.findall(r'ballast\.name = "(\w+)"', arguments)
        inputs = [f"--input={program.initial[name]}" for name in names]
        first = run(program.text, "--reference", repeat=1)
        return run(text, *inputs, repeat=1)[: len(first)], first

    right = run(program.text, "--reference")
    on_double = ["--device=cuda", f"--cuda-library={options.cuda_double}", "--cuda-host-compute"]
    resolve = "--ballast-resolve-inplace"
    yield "compiled", lambda: (run(program.text), right)
    yield "on the CUDA double", lambda: (run(program.text, *on_double), right)
    yield "upstream passes", lambda: (run(after(*UPSTREAM)), right)
    yield "resolved", lambda: (run(after(resolve, *UPSTREAM), "--reference"), right)
    if not program.has_tags:
        yield "functionalized", functionalized


def find_fault(program, seed):
    name = "reference"
    try:
        for name, outcome in paths(program, seed):
            got, right = outcome()
            if got != right:
                return f"{name}: got {got}, not {right}"
    except (ToolError, subprocess.TimeoutExpired) as error:
        return f"{name}: {error}"
    return None


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("first", type=int)
parser.add_argument("count", type=int)
parser.add_argument("--bin", type=Path, required=True)
parser.add_argument("--cuda-double", type=Path, required=True)
parser.add_argument("--scratch", type=Path, default=Path("build/random"))
options = parser.parse_args()

faults = 0
for seed in range(options.first, options.first + options.count):
    program = Program(seed)
    if fault := find_fault(program, seed):
        faults += 1
        options.scratch.mkdir(parents=True, exist_ok=True)
        (options.scratch / f"{seed}.mlir").write_text(program.text)
        print(f"seed {seed}, {fault}", flush=True)
print(f"{options.count - faults} of {options.count} programs agree")
sys.exit(faults != 0)
