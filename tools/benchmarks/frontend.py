"""Times decoding, compiling and training through the front end, beside eager and Inductor.

docs/reference/performance.md describes the method.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from typing import Any

from decode_options import add_model_options, check_model, positive, require_packages

SIDES = {
    "eager": "PyTorch eager",
    "eager-growing": "PyTorch eager, its default cache",
    "eager-fused": "PyTorch eager, fused AdamW",
    "ballast": "`frontend.compile`",
    "backend": '`torch.compile(backend="ballast")`',
    "inductor": "Inductor",
}
# The sides of each part, and whether they run by default. Eager always runs, as the reference.
PARTS = {
    "decode": {"eager-growing": True, "ballast": True, "backend": True, "inductor": True},
    "compile": {"ballast": True, "backend": False, "inductor": True},
    "train": {"eager-fused": False, "ballast": True, "backend": False, "inductor": False},
}
# How far a result may be from eager's, as a share of the largest of eager's numbers.
TOLERANCES = {"float32": 1e-3, "bfloat16": 0.2}


def serve(
    pipe: Connection, options: argparse.Namespace, part: str, side: str, layers: int | None
) -> None:
    """Makes a trial, and calls each of its methods that the pipe names."""
    import torch

    import frontend_trials

    torch.set_num_threads(options.threads)
    frontend_trials.import_compiler(side)
    trial = frontend_trials.TRIALS[part](options, side, layers)
    while method := pipe.recv():
        sample = getattr(trial, method)()
        pipe.send((sample.figures, sample.result))


class Side:
    """A trial in another process, and what it has measured."""

    def __init__(self, name: str, pipe: Connection) -> None:
        self.name, self._pipe = name, pipe
        self.figures: list[tuple[float, ...]] = []
        self.result: Any = None
        self.difference = 0.0

    def call(self, method: str, eager: "Side", tolerance: float) -> None:
        """Eager has made the same call last."""
        try:
            self._pipe.send(method)
            figures, self.result = self._pipe.recv()
        except (EOFError, OSError):
            sys.exit(f"error: the process of the side {self.name!r} has ended")
        self.figures.append(figures)
        difference = float(abs(self.result - eager.result).max() / abs(eager.result).max())
        if not difference <= tolerance:
            sys.exit(f"error: {self.name!r} differs from eager by {difference:.1e} of the result")
        self.difference = max(self.difference, difference)

    def median(self, figure: int) -> float:
        return statistics.median(run[figure] for run in self.figures[1:])


@contextmanager
def start(options: argparse.Namespace, part: str, name: str, layers: int | None) -> Iterator[Side]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    with tempfile.TemporaryDirectory(prefix="ballast-") as empty:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = empty
        process = context.Process(target=serve, args=(theirs, options, part, name, layers))
        process.start()
        theirs.close()
        try:
            yield Side(name, ours)
            ours.send("")
        except BaseException:
            process.terminate()
            raise
        finally:
            process.join()


def measure(
    options: argparse.Namespace, part: str, names: list[str], layers: int | None, rounds: int
) -> list[Side]:
    """The sides take turns, so that a slow minute of the machine slows them all."""
    sides: list[Side] = []
    with ExitStack() as processes:
        for name in ("eager", *names):
            print(f"{part}: warming up {name}", file=sys.stderr)
            sides.append(processes.enter_context(start(options, part, name, layers)))
            sides[-1].call("warm_up", sides[0], TOLERANCES[options.dtype])
        for _ in range(rounds):
            for side in sides:
                side.call("run", sides[0], TOLERANCES[options.dtype])
    return sides


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(first: str, *others: str) -> None:
    print()
    print_row(first, *others)
    print("|---|" + "--:|" * len(others))


def report_decode(options: argparse.Namespace, names: list[str]) -> None:
    sides = measure(options, "decode", names, options.layers, options.rounds)
    print_head("Side", "A token (ms)", "Of eager's", "Prefill (ms)", "First run (s)", "Difference")
    for side in sides:
        print_row(
            SIDES[side.name],
            f"{side.median(0) * 1e3:.1f}",
            f"{side.median(0) / sides[0].median(0):.2f}",
            f"{side.median(1) * 1e3:.1f}",
            f"{side.figures[0][0]:.1f}",
            f"{side.difference:.0e}",
        )


def report_compile(options: argparse.Namespace, names: list[str]) -> None:
    slow = options.inductor_depths or [max(options.depths)]
    rows = {}
    for depth in sorted({*options.depths, *(slow if "inductor" in names else ())}):
        wanted = [x for x in names if depth in (slow if x == "inductor" else options.depths)]
        if wanted:
            sides = measure(options, "compile", wanted, depth, rounds=0)
            rows[depth] = {side.name: f"{side.figures[0][0]:.1f}" for side in sides}
    print_head("Layers", *(f"{SIDES[name]} (s)" for name in names))
    for depth, row in rows.items():
        print_row(depth, *(row.get(name, "") for name in names))


def report_train(options: argparse.Namespace, names: list[str]) -> None:
    sides = measure(options, "train", names, options.layers, options.rounds)
    warm_up = "First two steps (s)", "Their peak (MB)"
    peaks = "Peak (MB)", "Less mapped files (MB)"
    print_head("Side", "A step (ms)", "Of eager's", *peaks, *warm_up, "Difference")
    for side in sides:
        print_row(
            SIDES[side.name],
            f"{side.median(0) * 1e3:,.0f}",
            f"{side.median(0) / sides[0].median(0):.2f}",
            *(f"{peak / 1e6:,.0f}" for peak in side.figures[-1][1:]),
            f"{side.figures[0][0]:.1f}",
            f"{side.figures[0][1] / 1e6:,.0f}",
            f"{side.difference:.0e}",
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_model_options(parser)
    add = parser.add_argument

    def add_number(name: str, default: Any, meaning: str, **more: Any) -> None:
        text = meaning if default is None else f"{meaning} (default: %(default)s)"
        add(name, type=positive, default=default, metavar="N", help=text, **more)

    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    add("--sides", nargs="+", choices=SIDES, help="run these in each part that has them")
    add("--dtype", choices=TOLERANCES, default="float32", help="default: %(default)s")
    add_number("--rounds", 5, "timed runs of each side, whose median counts")
    add_number("--layers", None, "decode and train with N random layers, not the model's own")
    add_number("--prompt-tokens", 32, "the length of the prompt")
    add_number("--tokens", 64, "tokens to decode after it")
    add_number("--depths", [4, 8, 16, 32], "numbers of layers to compile", nargs="+")
    add_number("--inductor-depths", None, "those for Inductor (default: the largest)", nargs="+")
    add_number("--batch", 2, "sequences in a training step")
    add_number("--length", 128, "tokens in each")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    check_model(options.model)
    if options.dry_run:
        return
    require_packages("benchmark-frontend")
    # Inductor's kernels and PyTorch's libraries read this when they load.
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    print(f"{options.model}, {options.dtype}, threads: {options.threads}")
    reports = {"decode": report_decode, "compile": report_compile, "train": report_train}
    for part in options.parts:
        sides = PARTS[part]
        chosen = options.sides or [name for name in sides if sides[name]]
        reports[part](options, [name for name in sides if name in chosen])


if __name__ == "__main__":
    main()
