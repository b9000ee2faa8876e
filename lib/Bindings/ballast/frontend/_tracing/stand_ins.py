"""Pairs the real tensors that the traced code holds with the fake ones that stand in for them."""

from typing import Any

import torch
from torch.utils import _pytree as pytree

from ballast.frontend._ir.recorder import Tensor


class StandIns:
    """Maps the call's real tensors to fake ones and back. Any other value maps to itself."""

    def __init__(self) -> None:
        self._fakes: dict[int, Tensor] = {}
        self._reals: dict[int, Tensor] = {}
        # The ids of the stand-ins that have taken their real tensors' places in the Python objects.
        self.placed: set[int] = set()
        # The ids of the stand-ins whose `data` has been assigned to.
        self.moved: set[int] = set()

    def set(self, real: Tensor, fake: Tensor) -> None:
        self._fakes[id(real)], self._reals[id(fake)] = fake, real

    def fake(self, tensor: Tensor) -> Tensor:
        return self._fakes.get(id(tensor), tensor)

    def fakes(self, tree: Any) -> Any:
        # Every op and every call of PyTorch comes through here, and `pytree` is slow.
        kind = type(tree)
        if kind is tuple or kind is list:
            return kind(map(self.fakes, tree))
        if kind is dict:
            return {key: self.fakes(value) for key, value in tree.items()}
        if kind is not torch.Size and issubclass(kind, (tuple, list, dict)):
            return pytree.tree_map_only(torch.Tensor, self.fake, tree)
        return self._fakes.get(id(tree), tree)

    def real(self, value: Any) -> Any:
        return self._reals.get(id(value), value)

    def held(self, value: Any) -> Any:
        """What the Python objects have in the place of a stand-in: it, or its real tensor."""
        return value if id(value) in self.placed else self.real(value)
