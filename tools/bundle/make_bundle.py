"""Packs the GPU tests, the Python package and the benchmarks for a machine that has no MLIR."""

import argparse
import importlib.util
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
LIMIT = 64 << 20
# The files of tools/benchmarks that run_bundle.py runs, and those that they import.
BENCHMARK_FILES = (
    "backuper",
    "compiled_steps",
    "models",
    "optimizer",
    "plain_copy",
    "store",
    "targets",
    "training",
    "transfers",
    "weights",
)
# The other machine may have no network, so pytest travels too, with what it imports.
PYTEST = ("pytest", "_pytest", "py", "iniconfig", "packaging", "pluggy", "pygments")
# Every machine has these, or the bundle has them already.
COMMON_LIBRARIES = ("libBallast", "libc.", "libm.", "libgcc_s.", "libstdc++.")
# The double runs no PTX, so each program is also compiled with its kernels for the host.
PIPELINES = {"gpu": "--ballast-cuda-pipeline", "double": "--ballast-cuda-pipeline=host-compute"}

# For each program, its entries and their arguments.
PROGRAMS: dict[str, list[tuple[str, list[Any]]]] = {
    "test/Execution/Cuda/Inputs/rollback.mlir": [("main", []), ("transfers", [])],
    "test/Pipelines/Inputs/kernels.mlir": [("main", [[[1, 2], [3, 4]], [1, 2, 3], True, 0.5])],
    "test/Execution/Memory/recursion.mlir": [("main", [[[1, 2, 3], [4, 5, 6]]])],
    "test/Execution/Traffic/Inputs/places.mlir": [("main", [70000]), ("main", [131072])],
    "test/Execution/Traffic/Inputs/verify.mlir": [("main", [False]), ("main", [True])],
    "test/Execution/Traffic/writes.mlir": [
        ("row", [700]),
        ("rows", [[2047, 3, 4, 2047]]),
        ("append", [255]),
        ("conditional", [False]),
        ("callee", [700]),
    ],
}
# The second call starts from what the first left in the store.
CALLS = 2


def pipe(command: list[str | Path], text: bytes = b"") -> bytes:
    """Shows what the command has to say only if it fails, since the passes remark on much."""
    done = subprocess.run(command, input=text, capture_output=True, cwd=ROOT)
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr.decode()}")
    return done.stdout


def compile_program(build: Path, source: str, pipeline: str, library: Path) -> None:
    """Leaves the symbols of the runtime and of CUDA to whoever loads it."""
    lowered = pipe([build / "bin" / "ballast-opt", source, pipeline])
    llvm = pipe(["mlir-translate-22", "--mlir-to-llvmir"], lowered)
    flags = ["-O1", "-Wno-override-module", "-shared", "-fPIC", "-s", "-x", "ir", "-", "-lm"]
    # Older versions of libgcc cannot round to bf16.
    pipe(["clang-22", "--rtlib=compiler-rt", *flags, "-o", library], llvm)


def expect(build: Path, source: str, entry: str, arguments: list[Any]) -> dict[str, Any]:
    """The reference lowering's results or error, and the bytes that move on the double."""
    command: list[str | Path] = [build / "bin" / "ballast-run", source, "--json"]
    command += [f"--entry={entry}", f"--repeat={CALLS}"]
    command += [f"--input={json.dumps(argument)}" for argument in arguments]
    case = {"program": Path(source).stem, "entry": entry, "arguments": arguments, "calls": CALLS}
    done = subprocess.run([*command, "--reference"], capture_output=True, text=True, cwd=ROOT)
    if done.returncode == 0:
        double = f"--cuda-library={build / 'test' / 'libcudart-double.so'}"
        command += ["--device=cuda", "--cuda-host-compute", double]
        stats = json.loads(pipe(command))["stats"]
        moved = sum(stats[f"{op}_bytes"] for op in ("backup", "restore", "copy"))
        return case | {"results": json.loads(done.stdout)["results"], "moved": moved}
    # The compiled code has its own wording for some errors, so only the place has to agree.
    place, _, cause = done.stderr.removeprefix("error: ").partition(": ")
    if done.returncode != 1 or not place.startswith(source):
        raise RuntimeError(f"{source} did not run: {place}: {cause}")
    return case | {"error": place}


def copy_python(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(source, target)


def add_python(build: Path, bundle: Path) -> None:
    """Adds the package, its tests, pytest, and the system's libraries that the package links."""
    package = bundle / "python" / "ballast"
    copy_python(ROOT / "lib" / "Bindings" / "ballast", package)
    copy_python(ROOT / "test" / "Bindings", bundle / "tests")
    for name in PYTEST:
        spec = importlib.util.find_spec(name)
        if not spec or not spec.origin:
            raise RuntimeError(f"{sys.executable} has no module {name}; install pytest")
        source = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
        copy_python(source, bundle / "python" / source.name)

    # A stub says that the sources still have the module; a build folder keeps old ones.
    for stub in package.glob("*.pyi"):
        modules = list((build / "python" / "ballast").glob(f"{stub.stem}.*.so"))
        if not modules:
            raise RuntimeError(f"{build} has no module {stub.stem}; build the target BallastPython")
        for module in modules:
            shutil.copy(module, package)
            for name, path in re.findall(r"(\S+) => (/.*) \(", pipe(["ldd", module]).decode()):
                # Each has a folder of its own, so that only those that a machine lacks are used.
                if not name.startswith(COMMON_LIBRARIES):
                    (bundle / "system" / name).mkdir(parents=True, exist_ok=True)
                    shutil.copy(path, bundle / "system" / name / name)


def add_steps(build: Path, bundle: Path) -> None:
    """Compiles the programs that compiled_steps.py times."""
    with tempfile.TemporaryDirectory() as sources:
        pipe([sys.executable, "-B", bundle / "scripts" / "compiled_steps.py", "--write", sources])
        for source in Path(sources).iterdir():
            for folder, pipeline in PIPELINES.items():
                compile_program(build, str(source), pipeline, bundle / folder / f"{source.stem}.so")


def fill(build: Path, bundle: Path) -> None:
    for folder in ("lib", "scripts", *PIPELINES):
        (bundle / folder).mkdir(parents=True)
    shutil.copy(build / "lib" / "libBallastRuntime.so", bundle / "lib")
    shutil.copy(build / "test" / "libcudart-double.so", bundle / "double")
    shutil.copy(ROOT / "tools" / "bundle" / "run", bundle)
    for name in ("run_bundle", "python_package"):
        shutil.copy(ROOT / "tools" / "bundle" / f"{name}.py", bundle / "scripts")
    add_python(build, bundle)
    for name in BENCHMARK_FILES:
        shutil.copy(ROOT / "tools" / "benchmarks" / f"{name}.py", bundle / "scripts")
    add_steps(build, bundle)
    cases = []
    for source, calls in PROGRAMS.items():
        for folder, pipeline in PIPELINES.items():
            compile_program(build, source, pipeline, bundle / folder / f"{Path(source).stem}.so")
        cases += [expect(build, source, entry, arguments) for entry, arguments in calls]
    (bundle / "cases.json").write_text(json.dumps(cases, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="Ballast's build folder")
    build = parser.parse_args().build.resolve()
    bundle, archive = build / "ballast-bundle", build / "ballast-bundle.tar.gz"
    try:
        archive.unlink(missing_ok=True)
        shutil.rmtree(bundle, ignore_errors=True)
        fill(build, bundle)
        size = sum(path.stat().st_size for path in bundle.rglob("*"))
        if size >= LIMIT:
            raise RuntimeError(f"the bundle takes {size} bytes, but has to stay under {LIMIT}")
        with tarfile.open(archive, "w:gz") as tar:
            tar.add(bundle, bundle.name)
    except (OSError, RuntimeError) as error:
        sys.exit(f"error: {error}")
    print(f"{archive} holds {size / 2**20:.1f} MiB. Unpack it and start ballast-bundle/run.")


if __name__ == "__main__":
    main()
