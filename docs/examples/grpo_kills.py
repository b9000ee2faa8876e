"""Kills the loop of grpo.py at random moments, and checks that it ends with the right bits.

Those are the bits of a run that is never killed and has no bad step. The checkpoint is then
resumed on another number of ranks. Ranks are forked, so that no run has to import PyTorch again.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import ballast
import grpo

_jobs = itertools.count()


class Job:
    """The ranks of one run, whose rank 0 reports to this process."""

    def __init__(self, folder: Path, count: int, *arguments: object) -> None:
        options = grpo.parse([str(folder), *map(str, arguments)])
        rendezvous = (folder.parent / f"rendezvous{next(_jobs)}").as_uri()
        reading, writing = os.pipe()

        def run(rank: int) -> None:
            os.dup2(writing, sys.stdout.fileno())
            grpo.train(options, rank, count, rendezvous)

        context = multiprocessing.get_context("fork")
        self.ranks = [context.Process(target=run, args=(rank,)) for rank in range(count)]
        for process in self.ranks:
            process.start()
        os.close(writing)
        self.output = os.fdopen(reading)

    def finish(self) -> list[str]:
        with self.output:
            lines = self.output.read().splitlines()
        for process in self.ranks:
            process.join()
        if any(process.exitcode for process in self.ranks):
            raise SystemExit("error: a rank has failed")
        return lines

    def kill(self, choices: random.Random, start_seconds: float) -> float:
        """Strikes during the start or within a few steps. Returns how long a start takes."""
        if start_seconds and choices.random() < 0.2:
            time.sleep(choices.uniform(0, start_seconds))
        else:
            begun = time.monotonic()
            if not any(line.startswith("step") for line in self.output):
                raise SystemExit("error: the run has not come to its first step")
            start_seconds = time.monotonic() - begun
            time.sleep(choices.uniform(0, 0.6))
        # All stop before any dies, or the others would report their lost peer.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in choices.sample(self.ranks, len(self.ranks)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process.pid or sys.exit("error: a rank has not started"), number)
        for process in self.ranks:
            process.join()
        self.output.close()
        return start_seconds


def saved_step(folder: Path) -> int:
    is_saved = (folder / "model.safetensors").exists()
    return int(ballast.open_checkpoint(folder).state()["step"]) if is_saved else 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=5)
    parser.add_argument("--ranks", type=int, default=2, choices=range(1, 5))
    parser.add_argument("--then-ranks", type=int, default=3, choices=range(1, 5))
    parser.add_argument("--seed", type=int, default=0, help="of the moments to kill at")
    options = parser.parse_args()

    choices, start_seconds = random.Random(options.seed), 0.0
    with tempfile.TemporaryDirectory() as scratch:
        killed, calm = Path(scratch, "killed"), Path(scratch, "calm")
        for kill in range(1, options.kills + 1):
            job = Job(killed, options.ranks, "--steps", 10**9)
            start_seconds = job.kill(choices, start_seconds)
            where = " during a save" if any(killed.glob("*.partial")) else ""
            print(f"kill {kill}{where}: the checkpoint is at step {saved_step(killed)}", flush=True)

        steps = saved_step(killed) + 4
        lines = Job(killed, options.ranks, "--steps", steps, "--bad-step", steps - 2).finish()
        print(*lines, sep="\n", flush=True)
        expected = Job(calm, options.ranks, "--steps", steps, "--bad-step", -1).finish()[-1]
        if lines[-1] != expected:
            raise SystemExit(f"error: an uninterrupted run has {expected}")
        print("so has an uninterrupted run with no bad step", flush=True)
        print(*Job(killed, options.then_ranks, "--steps", steps + 2).finish(), sep="\n")


if __name__ == "__main__":
    main()
