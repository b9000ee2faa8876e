"""Tensors and plain values as an entry, which a restore assigns to its place in the user's data."""

import collections
import weakref
from collections.abc import Mapping, MutableMapping
from typing import Any, NamedTuple, TypeAlias

from ballast import _nested
from ballast._error import Error
from ballast._manifest import Part
from ballast.backuper._run.entries import Entry

# The lists, dictionaries and records in a value, by the keys that lead to them.
Containers: TypeAlias = dict[tuple[Any, ...], Any]


class Slot(NamedTuple):
    """A place in the user's data. `path` leads to it from the dictionary that `of` was given."""

    container: Any
    path: tuple[Any, ...]

    def assign(self, value: Any) -> None:
        container, index = self.container, self.path[-1]
        if isinstance(container, list):
            container[index : index + 1] = [value]
        elif isinstance(container, MutableMapping):
            container[index] = value
        elif not isinstance(container, tuple):
            object.__setattr__(container, index, value)

    def clear(self) -> None:
        if isinstance(self.container, list | MutableMapping):
            del self.container[self.path[-1]]
        elif not isinstance(self.container, tuple):
            object.__delattr__(self.container, self.path[-1])


def is_refillable(value: Any) -> bool:
    kinds = (dict, set, list, collections.deque, bytearray)
    return isinstance(value, kinds) or _nested.is_record(type(value))


def _list_inner(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, list) and _nested.CONSTANTS.issuperset(map(type, value)):
        return []
    return [(index, x) for index, x in _nested.items_of(value).items() if is_refillable(x)]


def list_containers(value: Any, path: tuple[Any, ...] = ()) -> Containers:
    found = {path: value} if is_refillable(value) else {}
    for index, inner in _list_inner(value) if found else ():
        found |= list_containers(inner, (*path, index))
    return found


def reuse(state: Any, containers: Containers, path: tuple[Any, ...] = ()) -> Any:
    """Moves new state into the containers that the user's own variables may refer to."""
    for index, inner in _list_inner(state) if containers and is_refillable(state) else ():
        Slot(state, (index,)).assign(reuse(inner, containers, (*path, index)))
    if path not in containers or type(containers[path]) is not type(state):
        return state
    _refill(containers[path], state)
    return containers[path]


def _refill(container: Any, state: Any) -> None:
    if isinstance(container, dict | set):
        container.clear()
        container.update(state)
        if hasattr(container, "__dict__"):
            vars(container).clear()
            vars(container).update(vars(state))
    elif _nested.is_record(type(container)):
        getattr(container, "__dict__", {}).clear()
        for name, value in _nested.attributes_of(state).items():
            object.__setattr__(container, name, value)
    else:
        container.clear()
        container.extend(state)


class ValueEntry(Entry):
    """`given` has the tensors that were in such entries when `of` was called, by name."""

    def __init__(
        self, key: str, value: Any, slot: Slot, given: Mapping[str, weakref.ref[Any]]
    ) -> None:
        super().__init__(key, value)
        self.slot, self._given = slot, given

    def read(self) -> Any:
        return self.holder

    def take_notes(self, state: Any) -> dict[str, Any]:
        path = self.slot.path
        return {"path": list(path) if _nested.CONSTANTS.issuperset(map(type, path)) else None}

    def owns(self, name: str, live: Any, *, is_from_file: bool, has_moved: bool) -> bool:
        return name in self._given and self._given[name]() is live and not has_moved

    def check(self, state: Any, live: Any, part: Part, subject: str, *, is_load: bool) -> None:
        is_constant = type(state) in _nested.CONSTANTS
        if isinstance(self.slot.container, tuple) and is_constant and state != live:
            raise Error(
                f"{self.key!r} is in a tuple, so it cannot get the value that {subject} has"
            )

    def write(self, state: Any, live: Any, part: Part) -> None:
        self.slot.assign(state)
