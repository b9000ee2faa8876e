"""Times the transfers of an RL trainer's step on the tensors of a safetensors file.

The step restores 'ref', 'old' and 'actor', updates the weights (untimed) and
backs up 'actor'. Ballast runs beside a PyTorch loop and beside the machine's
best plain copy. docs/performance.md describes the method.
"""

import argparse
import contextlib
import functools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import SafetensorError

from plain_copy import PlainCopy
from weights import TAGS, BallastWeights, Model, TorchWeights, Weights, as_bytes, change

COPIES_IN_A_STEP = len(TAGS) + 1
PLAIN_FINALISTS = 3
BANDWIDTH_TARGET = 0.9
# OpenMP's threads spin for a while after a loop, at the next contender's cost.
SETTLE_SECONDS = 0.02


class Trainer:
    """Runs steps, and knows how many updates each tag should hold."""

    def __init__(self, model: Model, weights: Weights) -> None:
        self.model = model
        self.weights = weights
        self.updates: dict[str, int] = {}
        for count, tag in enumerate(TAGS):
            weights.backup(tag)
            weights.update()
            self.updates[tag] = count

    def time_step(self) -> float:
        start = time.perf_counter()
        for tag in TAGS:
            self.weights.restore(tag)
        restored = time.perf_counter()
        self.weights.update()
        self.updates["actor"] += 1
        time.sleep(SETTLE_SECONDS)
        updated = time.perf_counter()
        self.weights.backup("actor")
        return restored - start + time.perf_counter() - updated

    def verify(self) -> None:
        for tag, updates in self.updates.items():
            self.weights.restore(tag)
            for name, tensor in self.model.tensors.items():
                expected = as_bytes(change(tensor.clone(), updates))
                if not torch.equal(as_bytes(self.weights.read(name)), expected):
                    keeper = type(self.weights).__name__
                    raise RuntimeError(f"{keeper} restored a wrong '{name}' from tag '{tag}'")


def interleave(contenders: dict[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Times each once a round, in rotating order, after one round of warm-up."""
    names = list(contenders)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for round_ in range(rounds + 1):
        first = round_ % len(names)
        for name in names[first:] + names[:first]:
            time.sleep(SETTLE_SECONDS)
            samples[name].append(contenders[name]())
    return {name: seconds[1:] for name, seconds in samples.items()}


def measure(model: Model, build: Path, threads: int, rounds: int) -> dict[str, list[float]]:
    """The seconds of each step for Ballast, PyTorch and the best plain copy, in that order."""
    with contextlib.closing(BallastWeights(model, build, threads)) as weights:
        plain = PlainCopy(build, model.size)
        finalists = {
            f"Best plain copy ({variant.name}, {variant.threads} of {threads} threads)": variant
            for variant in plain.survey(threads)[:PLAIN_FINALISTS]
        }
        trainers = {
            "Ballast": Trainer(model, weights),
            "PyTorch `copy_` loop": Trainer(model, TorchWeights(model)),
        }
        contenders: dict[str, Callable[[], float]] = {
            name: trainer.time_step for name, trainer in trainers.items()
        }
        for name, variant in finalists.items():
            contenders[name] = functools.partial(plain.time, variant, COPIES_IN_A_STEP)

        before = weights.bytes_moved()
        samples = interleave(contenders, rounds)
        if weights.bytes_moved() - before != (rounds + 1) * COPIES_IN_A_STEP * model.size:
            raise RuntimeError("Ballast did not move every byte, so its bandwidth is unknown")
        for trainer in trainers.values():
            trainer.verify()

    best = min(finalists, key=lambda name: statistics.median(samples[name]))
    plain.verify(finalists[best])
    return {name: samples[name] for name in [*trainers, best]}


def report(samples: dict[str, list[float]], step_bytes: int) -> None:
    ballast, pytorch, plain = (statistics.median(seconds) for seconds in samples.values())
    print("| Method | Median step (ms) | Range (ms) | GB/s | Of the best plain copy |")
    print("|---|--:|--:|--:|--:|")
    for name, seconds in samples.items():
        median = statistics.median(seconds)
        print(
            f"| {name} | {median * 1e3:.1f} | {min(seconds) * 1e3:.1f} to {max(seconds) * 1e3:.1f} "
            f"| {step_bytes / median / 1e9:.1f} | {plain / median:.2f} |"
        )
    print("\nEvery byte moved, and every tag holds the right bytes.")
    for ratio, target, other in (
        (plain / ballast, BANDWIDTH_TARGET, "the best plain copy"),
        (pytorch / ballast, 1.0, "PyTorch"),
    ):
        verdict = "met" if ratio >= target else "MISSED"
        print(f"Ballast has {ratio:.2f} times the speed of {other}; target {target} {verdict}.")


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"{number} is not positive")
    return number


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a safetensors file")
    parser.add_argument("--build", type=Path, default=Path("build"), help="Ballast's build folder")
    parser.add_argument(
        "--threads",
        type=positive,
        default=len(os.sched_getaffinity(0)),
        help="for every method (default: the CPUs in the affinity mask)",
    )
    parser.add_argument("--rounds", type=positive, default=15, help="timed steps (default: 15)")
    options = parser.parse_args()

    torch.set_num_threads(options.threads)
    try:
        model = Model(options.file)
        if model.size == 0:
            raise RuntimeError(f"{options.file} holds no bytes to copy")
        print(
            f"{len(model.tensors)} tensors, {model.size / 1e6:.1f} MB; threads: {options.threads}; "
            f"rounds: {options.rounds}; PyTorch {torch.__version__}\n",
            flush=True,
        )
        samples = measure(model, options.build, options.threads, options.rounds)
    except (OSError, RuntimeError, SafetensorError, subprocess.CalledProcessError) as error:
        sys.exit(f"transfers.py: {error}")
    report(samples, COPIES_IN_A_STEP * model.size)


if __name__ == "__main__":
    main()
