"""Times compiling, from IR to the end of the first call, beside stock MLIR and LLVM.

docs/reference/performance.md describes the method.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import growth
import optimizer
import programs

GROWTH_TARGET = 15
PARSING_TARGET = 10
PEER_TARGET = 5
# These are for the arguments that `programs.begin` declares.
INPUTS = ["--input=[1, 2, 3, 4]", "--input=false", "--input=0", "--input=3"]
PEER_PASSES = [
    "--convert-elementwise-to-linalg",
    "--linalg-fuse-elementwise-ops",
    "--one-shot-bufferize=bufferize-function-boundaries "
    "function-boundary-type-conversion=identity-layout-map allow-return-allocs-from-loops",
    "--buffer-deallocation-pipeline",
    "--convert-bufferization-to-memref",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


@dataclass(frozen=True)
class Shape:
    write: Callable[[int], Iterable[str]]
    # The largest size. The others are a third and a tenth of it.
    size: int
    inputs: Sequence[str] = tuple(INPUTS)

    @property
    def sizes(self) -> list[int]:
        return [self.size // 10, self.size // 3, self.size]


def clipped_adamw(count: int) -> list[str]:
    shapes = [(8, 16), (16,), (32, 8)]
    return [optimizer.write_adamw([shapes[number % len(shapes)] for number in range(count)])]


SHAPES = {
    "adam": Shape(programs.adam, 4000),
    "clipped-adamw": Shape(clipped_adamw, 2000, inputs=()),
    "layers": Shape(programs.layers, 512),
    "early-exits": Shape(programs.early_exits, 1000),
    "branch-chain": Shape(programs.branch_chain, 1000),
    "updates": Shape(programs.updates, 5000),
    "views": Shape(programs.views, 2000),
    # Its eight parameters must not all get as many updates, or those would be compiled once.
    "branches": Shape(programs.branches, 2010),
    "blocks": Shape(programs.blocks, 2000),
    "nesting": Shape(lambda depth: programs.nesting(depth, nests=10), 100),
    "parameters": Shape(programs.parameters, 20_000),
    "call-sites": Shape(programs.call_sites, 4000),
    "signature": Shape(programs.signature, 1000),
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


def run(command: Sequence[str | Path], limit: float | None = None) -> Cost | None:
    """Returns the processor time and the peak memory of a command, or None after `limit` s."""
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        alarm = threading.Timer(limit or 0, os.kill, (process.pid, signal.SIGALRM))
        if limit is not None:
            alarm.start()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        alarm.cancel()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode == -signal.SIGALRM:
            return None
        if process.returncode:
            errors.seek(0)
            raise RuntimeError(f"{Path(command[0]).name} failed:\n{errors.read(2000)}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


@dataclass(frozen=True)
class Bench:
    tools: Path
    llvm: Path
    scratch: Path
    runs: int

    def write(self, lines: Iterable[str]) -> Path:
        source = self.scratch / "program.mlir"
        with source.open("w") as file:
            file.writelines(f"{line}\n" for line in lines)
        return source

    def fastest(self, tool: str, *arguments: str | Path) -> Cost:
        costs = (run([self.tools / tool, *arguments]) for _ in range(self.runs))
        return min(filter(None, costs), key=lambda cost: cost.seconds)

    def run_peer(self, source: Path, limit: float) -> Cost | None:
        """Compiles the functionalized program to an object file, in at most `limit` seconds."""
        pure, lowered, llvm, optimized, code = (self.scratch / f"peer{step}" for step in range(5))
        prepare = ["--ballast-functionalize", "--ballast-prepare-for-backend"]
        run([self.tools / "ballast-opt", source, *prepare, "-o", pure])
        steps: list[list[str | Path]] = [
            [self.llvm / "mlir-opt", pure, *PEER_PASSES, "-o", lowered],
            [self.llvm / "mlir-translate", "--mlir-to-llvmir", lowered, "-o", llvm],
            [self.llvm / "opt", "-O2", llvm, "-o", optimized],
            [self.llvm / "llc", "-O2", "--filetype=obj", optimized, "-o", code],
        ]
        total = Cost(0, 0)
        for step in steps:
            if (cost := run(step, max(limit - total.seconds, 0.01))) is None:
                return None
            total = Cost(total.seconds + cost.seconds, max(total.peak_bytes, cost.peak_bytes))
        return total


def verdict(holds: bool) -> str:
    return "met" if holds else "MISSED"


def report_adam(bench: Bench) -> None:
    shape = SHAPES["adam"]
    source = bench.write(shape.write(shape.size))
    ours = bench.fastest("ballast-run", source, *shape.inputs).seconds
    parsing = bench.fastest("ballast-opt", source).seconds
    print(
        f"Adam on {shape.size:,} tensors takes {ours:.2f} s, and its parsing and printing "
        f"{parsing:.2f} s: {ours / parsing:.1f} times as long; target {PARSING_TARGET} "
        f"{verdict(ours <= PARSING_TARGET * parsing)}."
    )
    limit = 2 * PEER_TARGET * ours
    peer = bench.run_peer(source, limit)
    theirs, over = (peer.seconds, "") if peer else (limit, "over ")
    print(
        f"The peer takes {over}{theirs:.1f} s: {over}{theirs / ours:.1f} times as long; target "
        f"{PEER_TARGET} {verdict(theirs >= PEER_TARGET * ours)}."
    )


def report_growth(bench: Bench, names: list[str], limit: float) -> list[growth.Panel]:
    idle = bench.fastest("ballast-run", bench.write([*programs.begin(0), programs.END]), *INPUTS)
    print(f"An empty program takes {idle.seconds:.2f} s and {idle.peak_bytes / 1e6:.0f} MB.\n")
    print("| Program | Sizes | Ballast (s) | Growth | Peak MB | Growth | The peer (s) |")
    print("|---|--:|--:|--:|--:|--:|--:|", flush=True)
    panels, worst = [], 0.0
    for name in names:
        shape, ours = SHAPES[name], []
        theirs: list[float] = []
        for number, size in enumerate(shape.sizes):
            source = bench.write(shape.write(size))
            ours.append(bench.fastest("ballast-run", source, *shape.inputs))
            # Once the peer has run out of time, it gets no larger program.
            if len(theirs) == number and (peer := bench.run_peer(source, limit)):
                theirs.append(peer.seconds)
        small, large = ours[0], ours[-1]
        time = (large.seconds - idle.seconds) / max(small.seconds - idle.seconds, 1e-3)
        memory = (large.peak_bytes - idle.peak_bytes) / max(small.peak_bytes - idle.peak_bytes, 1)
        stopped = [f"over {limit:g}"] * (len(theirs) < len(ours))
        cells = [
            name,
            ", ".join(str(size) for size in shape.sizes),
            ", ".join(f"{cost.seconds:.2f}" for cost in ours),
            f"{time:.1f}",
            f"{small.peak_bytes / 1e6:.0f} to {large.peak_bytes / 1e6:.0f}",
            f"{memory:.1f}",
            ", ".join([*(f"{seconds:.2f}" for seconds in theirs), *stopped]),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        panels.append(growth.Panel(name, shape.sizes, [cost.seconds for cost in ours], theirs))
        worst = max(worst, time, memory)
    met = verdict(worst <= GROWTH_TARGET)
    print(f"\nThe most growth is {worst:.1f}; target {GROWTH_TARGET} {met}.")
    return panels


def find_llvm(build: Path) -> Path:
    """The folder of the tools of the LLVM that Ballast was built with."""
    for line in (build / "CMakeCache.txt").read_text().splitlines():
        if line.startswith("MLIR_DIR:"):
            return Path(line.partition("=")[2]).parents[2] / "bin"
    raise RuntimeError(f"{build} was not configured with MLIR")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", action="append", choices=[*SHAPES], help="measure this and no other")
    add("--runs", type=int, default=2, metavar="N", help="take the best of N runs (default: 2)")
    add("--limit", type=float, default=4, metavar="S", help="the peer's time limit (default: 4)")
    add("--plot", type=Path, metavar="OUT.svg", help="draw the growth")
    add("--build", type=Path, default=Path("build"), help="Ballast's build folder")
    options = parser.parse_args()
    if options.runs < 1 or not options.limit > 0:
        parser.error("--runs and --limit must be positive")
    names = [name for name in SHAPES if name in (options.only or SHAPES)]
    try:
        with tempfile.TemporaryDirectory(prefix="ballast-") as scratch:
            llvm = find_llvm(options.build)
            bench = Bench(options.build / "bin", llvm, Path(scratch), options.runs)
            panels = report_growth(bench, names, options.limit)
            if "adam" in names:
                report_adam(bench)
        if options.plot:
            options.plot.write_text(growth.plot(panels, options.limit))
    except (OSError, RuntimeError) as error:
        sys.exit(f"compile.py: {error}")


if __name__ == "__main__":
    main()
