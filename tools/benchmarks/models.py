"""The models of the transfer benchmark, and the values that their tensors take."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import safe_open


@dataclass(frozen=True)
class Weight:
    base: torch.Tensor
    element: str
    # Tells apart the weights that share a base.
    salt: int = 0


def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.reshape(-1).view(torch.uint8)


def have_equal_bytes(left: torch.Tensor, right: torch.Tensor) -> bool:
    # Comparing words is several times as fast.
    unit = torch.int64 if left.nbytes and left.nbytes % 8 == 0 else torch.uint8
    return bool(torch.equal(as_bytes(left).view(unit), as_bytes(right).view(unit)))


class Model:
    def __init__(self, name: str, weights: dict[str, Weight]) -> None:
        self.name = name
        self.weights = weights
        sizes = [int(weight.base.nbytes) for weight in weights.values()]
        self.size = sum(sizes)
        if self.size == 0:
            raise RuntimeError(f"{name} holds no bytes to copy")
        self.largest = max(sizes)
        self._scratch = torch.empty(self.largest, dtype=torch.uint8)

    @classmethod
    def read(cls, path: Path) -> "Model":
        with safe_open(path, framework="pt") as file:
            weights = {
                name: Weight(file.get_tensor(name).clone(), file.get_slice(name).get_dtype())
                for name in sorted(file.keys())
            }
        return cls(f"{len(weights)} tensors", weights)

    @classmethod
    def random(cls, name: str, shapes: list[tuple[int, ...]]) -> "Model":
        generator = torch.Generator().manual_seed(0)
        tensors = (torch.rand(shape, generator=generator) for shape in shapes)
        return cls(name, {f"t{at}": Weight(tensor, "F32") for at, tensor in enumerate(tensors)})

    @classmethod
    def like_distilgpt2(cls) -> "Model":
        width = 768
        layer: list[tuple[int, ...]] = [(1, 1, 1024, 1024), *[(width,)] * 4]
        for rows, columns in ((1, 3), (1, 1), (1, 4), (4, 1)):
            layer += [(rows * width, columns * width), (columns * width,)]
        shapes = [*layer * 6, (width,), (width,), (1024, width), (50257, width)]
        return cls.random("distilgpt2's shapes", shapes)

    @classmethod
    def small_tensors(cls) -> "Model":
        return cls.random("10,000 small tensors", [(1000 + at % 777,) for at in range(10000)])

    def repeated(self, times: int) -> "Model":
        weights = {
            f"{copy}.{name}": Weight(weight.base, weight.element, salt=copy)
            for copy in range(times)
            for name, weight in self.weights.items()
        }
        return Model(f"{times} times that", weights)

    def choose(self, fraction: float) -> list[str]:
        """Whole tensors, largest first, that fill this part of the model; at least one."""
        by_size = sorted(self.weights, key=lambda name: -self.weights[name].base.nbytes)
        room, chosen = math.floor(self.size * fraction), []
        for name in by_size:
            if 0 < (size := self.weights[name].base.nbytes) <= room:
                chosen.append(name)
                room -= size
        return chosen or [name for name in by_size if self.weights[name].base.nbytes][-1:]

    def value(self, name: str, updates: int) -> torch.Tensor:
        """Each update changes every byte. The result is valid until the next one."""
        weight = self.weights[name]
        result = self._scratch[: weight.base.nbytes]
        torch.add(as_bytes(weight.base), (updates + weight.salt) % 256, out=result)
        if weight.base.dtype == torch.bool:
            result.bitwise_and_(1)
        return result.view(weight.base.dtype).reshape(weight.base.shape)
