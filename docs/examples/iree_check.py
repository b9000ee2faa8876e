"""Run a stateful program with IREE, and compare each call with ballast-run.

With no program, it trains the model of train.mlir, which rolls back bad steps.
It exits with 1 if a result or a parameter differs.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import train
from ballast_tools import Tools

Values = dict[str, NDArray[Any]]
NUMPY_TYPES = {"BOOL", "F16", "F32", "F64", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64"}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("program", nargs="?", type=Path, help="a Ballast program (default: train.mlir)")
    add("--entry", default="main", metavar="NAME", help="the function to call (default: main)")
    add("--input", action="append", type=json.loads, metavar="JSON", help="the next argument")
    add("--params", type=Path, metavar="FILE", help="a safetensors file with parameters")
    add("--calls", type=int, default=3, metavar="N", help="how many calls (default: 3)")
    add(
        "--tolerance",
        type=float,
        default=1e-4,
        help="for floats, as a share of each tensor's largest magnitude (default: 1e-4)",
    )
    Tools.add_options(parser, has_devices=False)
    options = parser.parse_args()
    if options.calls < 1 or not options.tolerance >= 0:
        parser.error("--calls has to be positive, and --tolerance must not be negative")
    if not options.program:
        options.program = train.PROGRAM
        options.input = options.input or [*train.make_data(), train.RATES]
    options.input = options.input or []
    return options


def load_tensors(path: Path) -> Values:
    """Leaves out the types that NumPy lacks, which the driver refuses if a function takes one."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "np") as file:
            dtypes = {name: file.get_slice(name).get_dtype() for name in file.keys()}  # noqa: SIM118
            return {name: file.get_tensor(name) for name in dtypes if dtypes[name] in NUMPY_TYPES}
    except (OSError, SafetensorError) as error:
        sys.exit(f"error: cannot read {path} as one safetensors file: {error}")


def run_ballast(tools: Tools, options: argparse.Namespace, calls: int) -> Values:
    """The results of the last of these calls, and the parameters after it."""
    flags = [f"--input={json.dumps(value)}" for value in options.input]
    flags += [f"--entry={options.entry}", f"--repeat={calls}", "--no-tags"]
    flags += [f"--params={options.params}"] if options.params else []
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "parameters.safetensors"
        results = tools.run(options.program, *flags, "--save", saved)["results"]
        return label([np.array(result) for result in results], load_tensors(saved))


def label(results: list[NDArray[Any]], parameters: Values) -> Values:
    labelled = {f"result {index}": result for index, result in enumerate(results)}
    return labelled | {f"parameter {name!r}": value for name, value in parameters.items()}


def measure_difference(got: NDArray[Any], wanted: NDArray[Any]) -> float:
    """Relative to the largest magnitude, and infinite if more than rounding differs."""
    # JSON has lost the type, and the shape of an empty tensor.
    wanted = wanted.astype(got.dtype)
    if got.size == wanted.size == 0 or np.array_equal(got, wanted, equal_nan=True):
        return 0.0
    if got.shape != wanted.shape or got.dtype.kind != "f":
        return np.inf
    finite = np.isfinite(got) & np.isfinite(wanted)
    if not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
        return np.inf
    got, wanted = got[finite].astype(float), wanted[finite].astype(float)
    return float(np.abs(got - wanted).max() / max(np.abs(got).max(), np.abs(wanted).max()))


def compare(call: int, got: Values, wanted: Values, tolerance: float) -> None:
    differences = {name: measure_difference(value, wanted[name]) for name, value in got.items()}
    for name, difference in differences.items():
        if difference > tolerance:
            sys.exit(
                f"error: after call {call}, {name} is\n{got[name]}\n"
                f"in IREE, but ballast-run gives\n{wanted[name]}"
            )
    worst = max(differences.values(), default=0)
    print(f"Call {call}: {len(got)} results and parameters agree, within {worst:.1e}")


def main() -> None:
    options = parse_options()
    try:
        import safetensors  # noqa: F401
        from iree.compiler import CompilerToolError

        from iree_program import IreeProgram
    except ImportError as error:
        sys.exit(f"error: {error}; pip install iree-base-compiler iree-base-runtime safetensors")

    tools = Tools(options)
    passes = ["--ballast-functionalize", "--ballast-prepare-for-backend"]
    text = tools.call("ballast-opt", options.program, *passes)
    # First, so that ballast-run explains what is wrong with the inputs.
    wanted = [run_ballast(tools, options, calls) for calls in range(1, options.calls + 1)]
    try:
        program = IreeProgram(text, load_tensors(options.params) if options.params else None)
        inputs = program.convert_inputs(options.entry, options.input)
        for call, expected in enumerate(wanted, 1):
            results = program.call(options.entry, inputs)
            compare(call, label(results, program.parameters()), expected, options.tolerance)
            if options.program == train.PROGRAM:
                losses, rolled_back, *_ = results
                steps = (np.flatnonzero(rolled_back) + 1).tolist()
                print(f"  loss {losses[0]:.4f} to {losses[-1]:.4f}; steps rolled back: {steps}")
    except (CompilerToolError, RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")
    print("IREE gives Ballast's results.")


if __name__ == "__main__":
    main()
