"""Finds what the traced code has changed in Python objects, and undoes it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ballast.frontend._ir.scalars import SYMBOLIC
from ballast.frontend._state.holders import (
    CONSTANTS,
    IMMUTABLE,
    MISSING,
    Autograd,
    Holder,
    is_same,
    join,
)


@dataclass(frozen=True)
class Change:
    """The entries of one holder that were assigned, added, or removed and so are `MISSING`."""

    holder: Holder
    old: dict[Any, Any]
    updates: dict[Any, Any]
    # Whether the entries are in another order. `updates` then has all that there are.
    is_reordered: bool = False

    @property
    def keys(self) -> list[Any]:
        return list(self.old | self.updates if self.is_reordered else self.updates)

    def sides_of(self, key: Any) -> tuple[Any, Any]:
        return self.old.get(key, MISSING), self.updates.get(key, MISSING)

    @property
    def is_logging(self) -> bool:
        """Whether it only appends plain data to a list."""
        if type(self.holder.target) is not list or not self.old.keys().isdisjoint(self.updates):
            return False
        leaves = pytree.tree_leaves(list(self.updates.values()))
        return all(isinstance(leaf, (*CONSTANTS, *SYMBOLIC, torch.Tensor)) for leaf in leaves)

    def path_of(self, key: Any) -> str:
        return join(self.holder.path, key if isinstance(key, (str, int)) else "")


def _is_equal(old: Any, new: Any) -> bool:
    if type(old) is tuple and type(new) is tuple and len(old) == len(new):
        return all(map(_is_equal, old, new))
    return is_same(old, new)


def _compare(holder: Holder, old: dict[Any, Any], new: dict[Any, Any]) -> Change:
    kept = [key for key in old if key in new]
    # The positions in a set are not those that it has in the next call.
    is_set = isinstance(holder.target, set) and bool(new)
    if is_set and {*map(id, old.values())} == {*map(id, new.values())}:
        return Change(holder, old, {})
    if is_set or not all(map(is_same, kept, new)):
        return Change(holder, old, new, is_reordered=True)
    updates = {key: x for key, x in new.items() if not _is_equal(old.get(key, MISSING), x)}
    return Change(holder, old, {key: MISSING for key in old if key not in new} | updates)


class Baseline:
    """The entries of some holders at one moment."""

    def __init__(self, holders: Iterable[Holder]) -> None:
        # The modes keep the traced code from changing a real tensor.
        self._entries = [
            (holder, holder.read())
            for holder in holders
            if not isinstance(holder, Autograd) and not isinstance(holder.target, IMMUTABLE)
        ]

    def roll_back(self) -> list[Change]:
        """Undoes and returns what has been assigned, added or removed since."""
        changes = []
        for holder, old in self._entries:
            new = holder.read()
            if [*map(id, old), *map(id, old.values())] != [*map(id, new), *map(id, new.values())]:
                changes.append(_compare(holder, old, new))
                holder.write(old)
        return [change for change in changes if change.updates]
