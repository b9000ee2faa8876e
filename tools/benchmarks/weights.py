"""A model's weights with named snapshots, kept by PyTorch or by Ballast."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch

from models import Model
from store import Store, Tensor

TAGS = ("ref", "old", "actor")


@dataclass(frozen=True)
class Setup:
    build: Path
    device: str
    threads: int
    cuda_library: Path | None

    def synchronize(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()


class Weights(Protocol):
    """Tag ops are complete when they return."""

    def backup(self, tag: str) -> None: ...

    def restore(self, tag: str) -> None: ...

    def copy(self, source: str, target: str) -> None: ...

    def set(self, name: str, value: torch.Tensor) -> None: ...

    def report_update(self) -> None: ...

    def get(self, name: str) -> torch.Tensor: ...

    def bytes_moved(self) -> int: ...

    def tag_bytes(self) -> int: ...

    def close(self) -> None: ...


def allocate(model: Model, device: str, *, pinned: bool = False) -> dict[str, torch.Tensor]:
    return {
        name: torch.empty_like(weight.base, device=device, pin_memory=pinned)
        for name, weight in model.weights.items()
    }


class TorchWeights:
    """The usual way: a dict of CPU tensors for each tag, and a loop of `copy_`."""

    def __init__(self, model: Model, setup: Setup) -> None:
        self.size = model.size
        self.setup = setup
        self.live = allocate(model, setup.device)
        self.tags = {tag: allocate(model, "cpu", pinned=setup.device == "cuda") for tag in TAGS}
        self.moved = 0

    def move(self, sources: dict[str, torch.Tensor], targets: dict[str, torch.Tensor]) -> None:
        if self.setup.device == "cuda":
            for name, target in targets.items():
                target.copy_(sources[name], non_blocking=True)
            torch.cuda.synchronize()
        else:
            for name, target in targets.items():
                target.copy_(sources[name])
        self.moved += self.size

    def backup(self, tag: str) -> None:
        self.move(self.live, self.tags[tag])

    def restore(self, tag: str) -> None:
        self.move(self.tags[tag], self.live)

    def copy(self, source: str, target: str) -> None:
        self.move(self.tags[source], self.tags[target])

    def set(self, name: str, value: torch.Tensor) -> None:
        self.live[name].copy_(value)

    def report_update(self) -> None:
        """The loop copies everything, so it needs no reports."""

    def get(self, name: str) -> torch.Tensor:
        return self.live[name].cpu()

    def bytes_moved(self) -> int:
        return self.moved

    def tag_bytes(self) -> int:
        return len(self.tags) * self.size

    def close(self) -> None:
        self.live.clear()
        self.tags.clear()


class BallastWeights(Store):
    """A store that owns the weights, or that is bound to PyTorch's tensors."""

    def __init__(
        self,
        model: Model,
        setup: Setup,
        trained: Sequence[str],
        *,
        bound: bool = False,
        reports_each: bool = False,
        verify_only: bool = False,
    ) -> None:
        super().__init__(setup.build, setup.device, setup.threads, setup.cuda_library)
        self.model = model
        types = {name: (each.element, each.base.shape) for name, each in model.weights.items()}
        self.declare(types, TAGS, frozen=types.keys() - trained, verify_only=verify_only)
        self.bound = allocate(model, setup.device) if bound else {}
        for name, tensor in self.bound.items():
            self.bind(name, self.view(name, tensor))
        self.reports = [
            self.prepare_report(name, 0, model.weights[name].base.nbytes) for name in trained
        ]
        self.reports_each = reports_each
        self.shown = torch.empty(model.largest, dtype=torch.uint8)

    def view(self, name: str, tensor: torch.Tensor) -> Tensor:
        return self.describe(self.model.weights[name].element, tensor.shape, tensor.data_ptr())

    def set(self, name: str, value: torch.Tensor) -> None:
        if self.bound:
            self.bound[name].copy_(value)
        else:
            self.write(name, self.view(name, value))

    def report_update(self) -> None:
        # Owned memory needs no reports, but they stand for the marks of compiled code.
        if self.reports_each:
            self.report_writes(self.reports)
        else:
            self.report_training()

    def get(self, name: str) -> torch.Tensor:
        if self.bound:
            return self.bound[name].cpu()
        size = self.model.weights[name].base.nbytes
        ctypes.memmove(self.shown.data_ptr(), self.read(name), size)
        return self.shown[:size]

    def tag_bytes(self) -> int:
        return int(self.stats().snapshot_peak_bytes)

    def close(self) -> None:
        super().close()
        self.bound.clear()
