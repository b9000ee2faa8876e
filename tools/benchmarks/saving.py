"""Times the saves of a training run, beside PyTorch's and safetensors', and weighs saved tags.

Each contender runs in a process of its own, and saves one model with AdamW's state again and again
to one path. Every element changes between saves. Prints the tables of docs/reference/transfers.md.
Exits with 1 if a checkpoint comes back wrong.
"""

import argparse
import concurrent.futures
import contextlib
import multiprocessing
import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.staging import DefaultStager, StagingOptions

import ballast
import training

# Starts a save, and returns the function that waits until it is on disk.
Start = Callable[[], Callable[[], object]]


class Run:
    def __init__(self, shapes: training.Shapes, folder: Path) -> None:
        weights = training.make_weights(shapes, torch.float32, "cpu")
        self.model = torch.nn.ParameterList(weights.values())
        self.optimizer = torch.optim.AdamW(self.model.parameters(), fused=True)
        self.folder = folder
        for weight in self.model.parameters():
            weight.grad = torch.randn_like(weight)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.entries = {"model": self.model, "optimizer": self.optimizer}

    def state(self) -> dict[str, Any]:
        return {key: each.state_dict() for key, each in self.entries.items()}

    def tensors(self) -> dict[str, torch.Tensor]:
        """Under the names that a checkpoint of `state` gives them."""
        moments = self.optimizer.state_dict()["state"].items()
        return {f"model.{name}": x for name, x in self.model.state_dict().items()} | {
            f"optimizer.state.{index}.{key}": x
            for index, each in moments
            for key, x in each.items()
        }

    def train(self) -> None:
        torch._foreach_mul_(list(self.tensors().values()), 1.001)

    def sync(self) -> None:
        """Makes the files of a contender durable that does not do so itself."""
        for path in (*self.folder.iterdir(), self.folder):
            descriptor = os.open(path, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)


def _blocking(save: Callable[[], object], finish: Callable[[], object] = bool) -> Start:
    def start() -> Callable[[], object]:
        save()
        return finish

    return start


def _backup(run: Run) -> Start:
    tags = ballast.TensorBackuper.of(run.entries)
    return _blocking(lambda: tags.backup("good"))


def _save_in_background(run: Run) -> Start:
    tags = ballast.TensorBackuper.of(run.entries)
    return lambda: tags.save_in_background(run.folder).result


def _async_save(run: Run, *, reuses: bool) -> Start:
    """A stager that keeps its buffers needs a GPU to pin them, and so has shared memory here."""
    options = StagingOptions(False, True, False, False)
    stager = DefaultStager(options) if reuses else None
    return lambda: (
        (
            dcp.async_save(run.state(), checkpoint_id=run.folder, no_dist=True, async_stager=stager)
        ).result
    )


BACKUP, OURS = "`backuper.backup`", "`backuper.save_in_background`"
CONTENDERS: dict[str, Callable[[Run], Start]] = {
    BACKUP: _backup,
    OURS: _save_in_background,
    "`ballast.save_in_background`": lambda run: (
        lambda: ballast.save_in_background(run.state(), run.folder).result
    ),
    "`ballast.save`": lambda run: _blocking(lambda: ballast.save(run.state(), run.folder)),
    "`dcp.async_save`": lambda run: _async_save(run, reuses=False),
    "`dcp.async_save`, keeping its stager": lambda run: _async_save(run, reuses=True),
    "`torch.save`": lambda run: _blocking(
        lambda: torch.save(run.state(), run.folder / "run.pt"), run.sync
    ),
    "`safetensors.torch.save_file`": lambda run: _blocking(
        lambda: safetensors.torch.save_file(run.tensors(), run.folder / "run.safetensors"), run.sync
    ),
}


def _require_saved(name: str, run: Run) -> None:
    expected = run.tensors()
    if name == OURS:
        expected = {key: tensor.clone() for key, tensor in expected.items()}
        run.train()
        ballast.TensorBackuper.of(run.entries).load(run.folder)
        found = run.tensors()
    else:
        found = ballast.open_checkpoint(run.folder).torch()
    if not all(torch.equal(found[key], tensor) for key, tensor in expected.items()):
        raise SystemExit(f"error: {name} has saved other values")


class Contender:
    """Lives in a process of its own, and saves whenever it is its turn."""

    current: "Contender"

    @staticmethod
    def begin(name: str, model: str, folder: Path) -> None:
        warnings.filterwarnings("ignore", "torch.distributed is|Detected an existing checkpoint")
        Contender.current = Contender(name, Run(training.MODELS[model], folder))

    def __init__(self, name: str, run: Run) -> None:
        self.name, self.run, self.start = name, run, CONTENDERS[name](run)

    @staticmethod
    def save() -> tuple[float, float]:
        """The stall, and the time until the bytes are durable."""
        self = Contender.current
        self.run.train()
        begun = time.perf_counter()
        finish = self.start()
        stall = time.perf_counter() - begun
        finish()
        return stall, time.perf_counter() - begun

    @staticmethod
    def end() -> None:
        if Contender.current.name != BACKUP:
            _require_saved(Contender.current.name, Contender.current.run)


def time_saves(options: argparse.Namespace) -> dict[str, list[tuple[float, float]]]:
    """The contenders take turns, so that a change in the machine's load hits them alike."""
    with contextlib.ExitStack() as stack:
        context, pools = multiprocessing.get_context("spawn"), {}
        for name in CONTENDERS:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=options.folder)))
            pools[name] = stack.enter_context(concurrent.futures.ProcessPoolExecutor(1, context))
            pools[name].submit(Contender.begin, name, options.model, folder).result()
        times: dict[str, list[tuple[float, float]]] = {name: [] for name in pools}
        for _ in range(1 + options.saves):
            for name, pool in pools.items():
                times[name].append(pool.submit(Contender.save).result())
        for pool in pools.values():
            pool.submit(Contender.end).result()
            pool.shutdown()
    return times


def weigh_tags(options: argparse.Namespace, shares: tuple[float, float]) -> str:
    """`shares` of the elements move between `ref` and `old`, and between `old` and `actor`."""
    weights = training.make_weights(training.MODELS[options.model], torch.bfloat16, "cpu")
    tags, values = ballast.TensorBackuper.create(weights.items), {}
    for tag, share in zip(("ref", "old", "actor"), (0, *shares), strict=True):
        for weight in weights.values():
            weight.view(torch.int16).add_(torch.rand(weight.shape) < share)
        tags.backup(tag)
        values[tag] = {name: weight.clone() for name, weight in weights.items()}
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        begun = time.perf_counter()
        tags.save(folder)
        saved = time.perf_counter()
        (tags := ballast.TensorBackuper.create(weights.items)).load(folder)
        loaded = time.perf_counter()
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
    for tag, value in values.items():
        if not all(torch.equal(value[name], x) for name, x in tags.get(tag).items()):
            raise SystemExit(f"error: tag {tag} has come back wrong")
    models = size / sum(weight.nbytes for weight in weights.values())
    times = f"{saved - begun:.2f} s | {loaded - saved:.2f} s"
    return f"| {shares[0]:.0%} | {shares[1]:.0%} | {models:.3f} | {times} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=training.MODELS, default="distilgpt2")
    parser.add_argument("--saves", type=int, default=11, help="timed saves, after the first")
    parser.add_argument("--folder", type=Path, default=Path(), help="on the disk to measure")
    options = parser.parse_args()

    print("| | First stall | Later stalls | Until durable |\n|---|--:|--:|--:|")
    stalls = {}
    for name, ((first, _), *later) in time_saves(options).items():
        stalls[name], total = map(statistics.median, zip(*later, strict=True))
        durable = "" if name == BACKUP else f"{total * 1e3:,.0f} ms"
        times = f"{first * 1e3:,.0f} ms | {stalls[name] * 1e3:,.0f} ms | {durable}"
        print(f"| {name} | {times} |", flush=True)
    best = min(x for name, x in stalls.items() if not name.startswith(("`backuper", "`ballast")))
    print(
        f"\nThe stall is {stalls[OURS] / stalls[BACKUP]:.2f} of a backup's (target: 1), and "
        f"{stalls[OURS] / best:.2f} of the best peer's (target: 0.5).\n"
    )
    print(
        "| `ref` to `old` | `old` to `actor` | Models on disk | Save | Load |\n" + "|--:" * 5 + "|"
    )
    for shares in ((0.09, 0.01), (0.1, 0.1)):
        print(weigh_tags(options, shares), flush=True)


if __name__ == "__main__":
    main()
