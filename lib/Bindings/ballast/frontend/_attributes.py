"""Everything that a module holds, down through its lists, dictionaries and plain objects.

A trace sees only ops on tensors. A snapshot tells whether `forward` changed anything else, and
whether anyone has changed what the trace took to be constant.
"""

import enum
import logging
import operator
import types
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ballast.frontend._recorder import Tensor

CONSTANTS = (
    type(None),
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    enum.Enum,
    torch.dtype,
    torch.device,
)
MISSING = object()

_OPAQUE = (
    type,
    types.ModuleType,
    types.FunctionType,
    types.MethodType,
    types.BuiltinFunctionType,
    logging.Logger,
)
_REGISTRIES = ("_parameters", "_buffers", "_modules")
_USED_BY_CALLS = {"training", "_forward_hooks", "_forward_pre_hooks"}
_BOOKKEEPING = set(vars(torch.nn.Module())) - _USED_BY_CALLS


def _entries(container: Any) -> dict[Any, Any]:
    return dict(container) if isinstance(container, dict) else dict(enumerate(container))


def _join(path: str, key: Any, position: int) -> str:
    name = str(key if isinstance(key, (str, int)) else position)
    return f"{path}.{name}" if path else name


@dataclass(frozen=True)
class Change:
    path: str
    old: Any
    new: Any


class Snapshot:
    def __init__(self, module: Any) -> None:
        self.tensors: list[tuple[str, Tensor]] = []
        self._settings: list[tuple[str, object]] = []
        self._containers: list[tuple[str, Any, dict[Any, Any]]] = []
        self._seen: dict[int, Any] = {}
        # Breadth first, so that a tensor's first path is its shortest.
        work = deque([("", module)])
        while work:
            work.extend(self._visit(*work.popleft()))
        # Whatever is not a tensor, in a form that can be compared.
        self.settings = tuple(self._settings)

    def _visit(self, path: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, torch.Tensor):
            self.tensors.append((path, value))
            return
        if isinstance(value, CONSTANTS):
            self._settings.append((path, repr(value)))
            return
        is_opaque = isinstance(value, _OPAQUE)
        self._settings.append((path, value if is_opaque else type(value)))
        if is_opaque or (id(value) in self._seen and not isinstance(value, tuple)):
            return
        self._seen[id(value)] = value
        if isinstance(value, torch.nn.Module):
            for registry in _REGISTRIES:
                yield from self._open(path, vars(value)[registry])
            yield from self._open(path, vars(value), skipped=_BOOKKEEPING)
        elif isinstance(value, (dict, list, tuple, deque)):
            yield from self._open(path, value)
        elif isinstance(getattr(value, "__dict__", None), dict):
            yield from self._open(path, vars(value))
        else:
            self._settings.append((path, repr(value)))

    def _open(self, path: str, container: Any, skipped: Any = ()) -> Iterator[tuple[str, Any]]:
        entries = _entries(container)
        if not isinstance(container, tuple):
            self._containers.append((path, container, entries))
        for position, (key, value) in enumerate(entries.items()):
            if key not in skipped:
                yield _join(path, key, position), value

    def holds(self, value: Any) -> bool:
        return id(value) in self._seen

    def _changed(self) -> Iterator[tuple[str, Any, dict[Any, Any]]]:
        for path, container, old in self._containers:
            values = container.values() if isinstance(container, dict) else container
            if len(container) != len(old) or not all(map(operator.is_, values, old.values())):
                yield path, container, old

    def is_current(self) -> bool:
        return next(self._changed(), None) is None

    def roll_back(self) -> list[Change]:
        """Undoes and returns what has been assigned, added or removed since the snapshot."""
        changes = []
        for path, container, old in list(self._changed()):
            new = _entries(container)
            for position, key in enumerate(old | new):
                before, after = old.get(key, MISSING), new.get(key, MISSING)
                if before is not after:
                    changes.append(Change(_join(path, key, position), before, after))
            container.clear()
            if isinstance(container, dict):
                container.update(old)
            else:
                container.extend(old.values())
        return changes
