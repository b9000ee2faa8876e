"""Pairs the real tensors that the traced code holds with the fake ones that stand in for them."""

from typing import Any

import torch
from torch.utils import _pytree as pytree

from ballast.frontend._ir.recorder import Tensor


class StandIns:
    """Maps the module's real tensors to fake ones and back. Any other value maps to itself."""

    def __init__(self) -> None:
        self._fakes: dict[int, Tensor] = {}
        self._reals: dict[int, Tensor] = {}

    def set(self, real: Tensor, fake: Tensor) -> None:
        self._fakes[id(real)], self._reals[id(fake)] = fake, real

    def fake(self, tensor: Tensor) -> Tensor:
        return self._fakes.get(id(tensor), tensor)

    def fakes(self, tree: Any) -> Any:
        return pytree.tree_map_only(torch.Tensor, self.fake, tree)

    def real(self, value: Any) -> Any:
        return self._reals.get(id(value), value)
