"""Runs Ballast's GPU tests, then its benchmarks. The transfer benchmark takes further options."""

import argparse
import contextlib
import ctypes
import importlib.util
import json
import math
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import python_package

from store import Store, Tensor

BUNDLE = Path(__file__).resolve().parents[1]
# The benchmarks that import `ballast`: a file of tools/benchmarks, and its arguments.
PACKAGE_BENCHMARKS: list[list[str]] = [["backuper.py", "--device=cuda", "--model=qwen2.5-3b"]]
INTEGERS = {"BOOL": "?", "I8": "b", "I16": "h", "I32": "i", "I64": "q"}
FORMATS = INTEGERS | {"F16": "e", "F32": "f", "F64": "d"}


def find_cuda_runtime() -> Path | None:
    """The one in PyTorch's wheels. Without one, the store looks for an installed Toolkit."""
    torch = importlib.util.find_spec("torch")
    if not torch or not torch.origin:
        return None
    package = Path(torch.origin).parent
    found = [*package.glob("lib/libcudart*.so.*")]
    for folder in (package.parent, *map(Path, sys.path)):
        found += sorted(folder.glob("nvidia/*/lib/libcudart.so.*"), reverse=True)
    return found[0] if found else None


def flatten(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from flatten(item)
    else:
        yield value


def shape_of(value: Any) -> list[int]:
    return [len(value), *shape_of(value[0] if value else 0)] if isinstance(value, list) else []


def unpack(store: Store, tensor: Tensor) -> tuple[list[int], list[Any]]:
    shape = list(tensor.shape[: tensor.rank])
    element = store.library.ballastElementName(tensor.element).decode()
    size = math.prod(shape) * store.library.ballastElementBytes(tensor.element)
    data = ctypes.string_at(tensor.data, size)
    if element == "BF16":
        # The upper half of an F32.
        element, data = "F32", b"".join(b"\0\0" + data[at : at + 2] for at in range(0, size, 2))
    return shape, [number for (number,) in struct.iter_unpack(FORMATS[element], data)]


def call(store: Store, path: Path, case: dict[str, Any]) -> list[tuple[list[int], list[Any]]]:
    """The shape and the elements of each result of the last call."""
    module = ctypes.CDLL(str(path))
    manifest = ctypes.cast(module.ballast_manifest, ctypes.c_char_p).value or b""
    entry = next(each for each in json.loads(manifest)["entries"] if each["name"] == case["entry"])
    buffers, arguments = [], (Tensor * len(case["arguments"]))()
    for index, value in enumerate(case["arguments"]):
        element, numbers = entry["arguments"][index]["element"], list(flatten(value))
        packed = struct.pack(f"{len(numbers)}{FORMATS[element]}", *numbers)
        buffers.append(ctypes.create_string_buffer(packed))
        arguments[index] = store.describe(element, shape_of(value), ctypes.addressof(buffers[-1]))

    program, results = ctypes.c_void_p(), ctypes.c_void_p()
    initial = getattr(module, "ballast_initial_values", None)
    store.call("ballastProgramLoad", store.handle, manifest, initial, ctypes.byref(program))
    function = module[f"ballast_entry_{case['entry']}"]
    values = []
    try:
        for _ in range(case["calls"]):
            given = (case["entry"].encode(), function, arguments, len(arguments))
            store.call("ballastProgramCall", program, *given, ctypes.byref(results))
            count = store.library.ballastResultsCount(results)
            values = [
                unpack(store, store.library.ballastResultsGet(results, at)) for at in range(count)
            ]
            store.library.ballastResultsRelease(results)
    finally:
        store.library.ballastProgramRelease(program)
    return values


def find_problem(store: Store, path: Path, case: dict[str, Any]) -> str | None:
    try:
        results = call(store, path, case)
    except RuntimeError as error:
        return None if "error" in case and str(error).startswith(case["error"]) else str(error)
    if "error" in case:
        return f"expected an error at {case['error']}"
    # The programs compute only numbers that every order of rounding gives exactly.
    if results != [(shape_of(value), list(flatten(value))) for value in case["results"]]:
        return f"expected {case['results']}, but got {results}"
    if store.bytes_moved() != case["moved"]:
        return f"moved {store.bytes_moved()} bytes, but the double moves {case['moved']}"
    return None


def run_tests(folder: Path, cuda_library: Path | None) -> int:
    """Runs each case plainly and with skipped transfers checked. Returns how many failed."""
    failures = 0
    cases = json.loads((BUNDLE / "cases.json").read_text())
    for case in cases:
        problem = None
        for checks in (False, True):
            with contextlib.closing(Store(BUNDLE, "cuda", cuda_library=cuda_library)) as store:
                store.library.ballastStoreCheckSkipped(store.handle, checks)
                problem = problem or find_problem(store, folder / f"{case['program']}.so", case)
        name = f"{case['program']}: {case['entry']}({json.dumps(case['arguments'])[1:-1]})"
        print(f"FAILED {name}: {problem}" if problem else f"ok     {name}", flush=True)
        failures += problem is not None
    print(f"{len(cases) - failures} of {len(cases)} tests passed.", flush=True)
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(prog="run", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--tests-only", action="store_true", help="leave out the benchmarks")
    add("--double", action="store_true", help="run only the tests, on a stand-in for CUDA")
    add("--cuda-library", type=Path, help="the CUDA runtime (default: PyTorch's)")
    options, rest = parser.parse_known_args()
    if rest and (options.double or options.tests_only):
        parser.error(f"no benchmark runs to take {' '.join(rest)}")

    folder = BUNDLE / ("double" if options.double else "gpu")
    if options.double:
        library: Path | None = folder / "libcudart-double.so"
        print("NOT A GPU RESULT: CUDA is a test double, and kernels run on the host.")
    else:
        library = options.cuda_library or find_cuda_runtime()
        print(f"CUDA runtime: {library or 'the installed one'}", flush=True)
    try:
        has_failed = run_tests(folder, library) > 0
    except (OSError, RuntimeError) as error:
        sys.exit(f"error: {error}")

    obstacle = python_package.find_obstacle()
    if options.double and not obstacle:
        obstacle = "--double was given"
    if obstacle:
        print(f"LEFT OUT: all that uses the Python package, because {obstacle}.", flush=True)
    elif not python_package.run_tests():
        has_failed = True
    if has_failed:
        sys.exit(1)
    if options.double or options.tests_only:
        return

    runtime: list[str | Path] = ["--build", BUNDLE]
    runtime += ["--cuda-library", library] if library else []
    results = [
        python_package.run(BUNDLE / "scripts" / "transfers.py", *rest, *runtime, "--device=cuda"),
        python_package.run(BUNDLE / "scripts" / "compiled_steps.py", *runtime),
    ]
    if not obstacle:
        for script, *arguments in PACKAGE_BENCHMARKS:
            results.append(python_package.run(BUNDLE / "scripts" / script, *arguments))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
