"""Times loading a checkpoint, beside the safetensors package and torch.load.

Each load is in a process of its own, from a warm cache, and ends by adding up every byte. The
readers take turns, and the median run counts. Python's start and imports are not timed.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

from targets import TABLE_HEAD, Result

WAYS = ("read", "map")
PEERS: dict[str, Callable[[str], dict[str, Any]]] = {
    "safetensors.torch": safetensors.torch.load_file,
    "safetensors.numpy": safetensors.numpy.load_file,
    "torch.load": torch.load,
}


@dataclass(frozen=True)
class Run:
    total: int
    # From the start to the end of opening, of loading, and of adding up.
    opened: float
    loaded: float
    touched: float
    peak_bytes: int


def warm_memory(path: str) -> None:
    """A hypervisor may take idle pages back, and their first use then costs ten times as much."""
    np.ones(2 * Path(path).stat().st_size, np.uint8)


def run_peer(reader: str, path: str) -> None:
    warm_memory(path)
    start = time.perf_counter()
    tensors = PEERS[reader](path)
    loaded = time.perf_counter() - start
    total = 0
    for tensor in tensors.values():
        flat = tensor.reshape(-1)
        raw = flat.view(torch.uint8).numpy() if torch.is_tensor(flat) else flat.view(np.uint8)
        whole = raw.size // 8 * 8
        total += int(raw[:whole].view(np.uint64).sum())
        if whole < raw.size:
            total += int(raw[whole:].sum())
    print(total % 2**64, 0, loaded, time.perf_counter() - start, flush=True)
    sys.stdin.read()


def measure(command: list[str]) -> Run:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        words = child.stdout.readline().split()
        if not words:
            sys.exit(f"error: {' '.join(command)} failed")
        status = Path(f"/proc/{child.pid}/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) * 1024
    return Run(int(words[0]), float(words[1]), float(words[2]), float(words[3]), peak)


def compare(name: str, tensors: dict[str, Any], build: Path, repeats: int) -> list[Result]:
    data_bytes = sum(tensor.nbytes for tensor in tensors.values())
    ours = str(build / "benchmarks" / "ballast-measure-load")
    with tempfile.TemporaryDirectory(dir=build) as folder:
        flat, pickled = f"{folder}/model.safetensors", f"{folder}/model.pt"
        safetensors.torch.save_file(tensors, flat)
        torch.save(tensors, pickled)
        commands = {
            f"{way.title()} {form}": [ours, path, way]
            for form, path in {"safetensors": flat, "torch.save": pickled}.items()
            for way in WAYS
        }
        own = list(commands)
        for peer in PEERS:
            path = pickled if peer == "torch.load" else flat
            commands[peer] = [sys.executable, __file__, path, "--peer", peer]
        if any(tensor.dtype == torch.bfloat16 for tensor in tensors.values()):
            del commands["safetensors.numpy"]
        runs: dict[str, list[Run]] = {reader: [] for reader in commands}
        for _ in range(repeats):
            for reader, command in commands.items():
                if reader in own:
                    warm_memory(flat)
                runs[reader].append(measure(command))
    if len({run.total for each in runs.values() for run in each}) != 1:
        sys.exit("error: the readers disagree on the bytes")

    def median(reader: str, field: str) -> float:
        return float(statistics.median(getattr(run, field) for run in runs[reader]))

    for reader in runs:
        steps = (
            f"{step} {median(reader, step) * 1e3:.1f}" for step in ("opened", "loaded", "touched")
        )
        print(f"{name}, {reader}: ms until {', '.join(steps)}", file=sys.stderr)
    results = []
    for peer in filter(runs.__contains__, PEERS):
        form, target = ("torch.save", 2) if peer == "torch.load" else ("safetensors", 1)
        for reader in (f"{way.title()} {form}" for way in WAYS):
            times = median(reader, "touched"), median(peer, "touched")
            results.append(Result(name, reader, f"`{peer}`", *times, target))
    peak = max(median(reader, "peak_bytes") for reader in own)
    return [*results, Result(name, "Peak memory", "the data", peak, data_bytes, 1.1, False)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="a safetensors file")
    parser.add_argument("--name", default="model")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--peer", choices=PEERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        run_peer(options.peer, options.file)
        return

    model = {
        name: tensor.clone() for name, tensor in PEERS["safetensors.torch"](options.file).items()
    }
    torch.manual_seed(0)
    models = {
        options.name: model,
        "Five times that": {
            f"{copy}.{name}": tensor.clone() for copy in range(5) for name, tensor in model.items()
        },
        "10,000 tensors": {
            f"layer.{index}.weight": torch.randn(64, 128) for index in range(10_000)
        },
    }
    print(TABLE_HEAD)
    for name, tensors in models.items():
        for result in compare(name, tensors, options.build, options.repeats):
            print(result.row(), flush=True)


if __name__ == "__main__":
    main()
