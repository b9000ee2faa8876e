"""Describes the Python objects that `forward` returns or stores, so that each call can make them.

A template is a tree whose leaves are constants, or say where a call finds an object. For an output
of transformers with the cache that it was given, it is roughly:

    Made(CausalLMOutput, {"logits": Result(0), "past_key_values": Held(GIVEN, 0)})

`Describer` makes the templates at the end of a trace, and a `Replay` fills them in after each call.
"""

import copy
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ballast._error import Error
from ballast.frontend._ir.recorder import Tensor
from ballast.frontend._ir.scalars import SYMBOLIC, simplify
from ballast.frontend._state.holders import (
    CONSTANTS,
    IMMUTABLE,
    MISSING,
    Array,
    Sealed,
    find_maker,
    holders_in,
    is_opaque,
    join,
    rebuild,
    role_inside,
    role_of,
)
from ballast.frontend._state.outside import OutsideState
from ballast.frontend._state.state import Call
from ballast.frontend._state.strays import hides_stand_ins
from ballast.frontend._tracing.changes import Change
from ballast.frontend._tracing.results import Held, Replay, Results, Template
from ballast.frontend._tracing.stand_ins import StandIns

# The templates of a holder's keys and values.
_Entries = list[tuple[Any, Any]]


def _fill(entries: _Entries, replay: Replay) -> dict[Any, Any]:
    return {replay.get(key): replay.get(value) for key, value in entries}


@dataclass(eq=False)
class _Made(Template):
    """An object that `forward` made, with the entries of each of its holders."""

    make_empty: Callable[[], Any]
    parts: list[_Entries]

    def make(self, replay: Replay) -> Any:
        # An entry may lead back to the object.
        made = replay.made[self] = self.make_empty()
        for (_, holder), entries in zip(
            holders_in(made, with_grads=False), self.parts, strict=True
        ):
            if entries:
                holder.update(_fill(entries, replay))
        return made


@dataclass(eq=False)
class _Applied(Template):
    """The result of a function of a list, such as a tuple."""

    function: Callable[[list[Any]], Any]
    items: Sequence[Any] = ()

    def make(self, replay: Replay) -> Any:
        return self.function(list(map(replay.get, self.items)))


def _make_leaf(items: list[Any]) -> Tensor:
    tensor, is_parameter, requires_grad, grad = items
    tensor = torch.nn.Parameter(tensor, requires_grad) if is_parameter else tensor.detach()
    tensor.requires_grad_(requires_grad).grad = grad
    return tensor


@dataclass(frozen=True)
class Update:
    """A change that each call repeats, to the holder at a position in one of its scopes."""

    level: int
    at: int
    entries: _Entries
    is_reordered: bool


def repeat(updates: Sequence[Update], replay: Replay) -> None:
    """Makes the changes. All objects are made first, so that a failure changes nothing."""
    filled = [_fill(update.entries, replay) for update in updates]
    for update, entries in zip(updates, filled, strict=True):
        holder = replay.call.scopes[update.level].snapshot.holders[update.at]
        (holder.write if update.is_reordered else holder.update)(entries)


class Describer:
    """Makes the templates of one trace."""

    def __init__(
        self, call: Call, stand_ins: StandIns, results: Results, outside: OutsideState
    ) -> None:
        self._call, self._stand_ins, self._results, self._outside = (
            call,
            stand_ins,
            results,
            outside,
        )
        self._known: dict[int, tuple[Any, Any]] = {}
        # The roles of the numbers that are symbolic, and with a dimension those of such sizes.
        self.symbolic: list[tuple[str, int | None]] = []
        # The classes of the objects that calls make.
        self.kinds: set[type] = set()

    def describe_changes(self, changes: Sequence[Change]) -> list[Update]:
        positions = {
            holder: (level, at)
            for level, scope in enumerate(self._call.scopes)
            for at, holder in enumerate(scope.snapshot.holders)
        }
        updates = []
        for change in changes:
            holder = change.holder
            if isinstance(holder, Sealed) and not isinstance(holder, Array):
                raise Error(
                    f"forward changes {holder.path!r}, a {type(holder.target).__name__}, whose "
                    "state a call cannot set; keep it in a tensor, a number or a list"
                )
            entries = self._describe_entries(change.updates, holder.role)
            updates.append(Update(*positions[holder], entries, change.is_reordered))
        return updates

    def _describe_entries(self, entries: dict[Any, Any], role: str) -> _Entries:
        return [(self.describe(x), self.describe(y, role_of(role, x))) for x, y in entries.items()]

    def describe(self, value: Any, role: str = "result") -> Any:
        """The template of a value. An object that is met twice is made only once."""
        if isinstance(value, SYMBOLIC):
            self.symbolic.append((role, None))
            return self._results.number(value)
        if value is MISSING or isinstance(value, CONSTANTS):
            return value
        if found := self._call.find(self._stand_ins.real(value)):
            return Held(*found)
        if isinstance(value, torch.Tensor):
            sizes = enumerate(map(simplify, value.shape))
            self.symbolic += ((role, dim) for dim, size in sizes if isinstance(size, SYMBOLIC))
        if id(value) not in self._known:
            self._known[id(value)] = value, self._describe_new(value, role)
        return self._known[id(value)][1]

    def _describe_new(self, value: Any, role: str) -> Any:
        kind = type(value)
        if isinstance(value, torch.Tensor):
            tensor, is_parameter = (
                self._results.tensor(value),
                isinstance(value, torch.nn.Parameter),
            )
            # Asking a view for its history fails if its base was written without autograd.
            is_leaf = value.requires_grad and not value._is_view() and value.grad_fn is None
            if not is_parameter and not is_leaf:
                return tensor
            grad = self.describe(value.grad, join(role, "grad"))
            return _Applied(_make_leaf, [tensor, is_parameter, value.requires_grad, grad])
        if isinstance(value, IMMUTABLE):
            items = [self.describe(item, role_of(role, 0)) for item in value]
            return _Applied(lambda made: rebuild(kind, made), items)
        if kind is slice:
            items = list(map(self.describe, (value.start, value.stop, value.step)))
            return _Applied(lambda made: slice(*made), items)
        is_kept = is_opaque(kind) or self._outside.has(value)
        holders = [] if is_kept else holders_in(value, with_grads=False)
        make_empty = None if is_kept else find_maker(kind, value)
        if make_empty is None or isinstance(holders[0][1], Sealed):
            if hides_stand_ins(value):
                raise Error(
                    f"forward keeps or returns a {kind.__name__} that holds one of its tensors or "
                    "numbers, and a call cannot make that; use a list, dictionary or plain object"
                )
            is_copied = not is_kept and isinstance(value, (*Array.KINDS, random.Random))
            return _Applied(lambda _: copy.copy(value)) if is_copied else value
        made, role = _Made(make_empty, []), role_inside(value, role, role)
        self._known[id(value)] = value, made
        self.kinds.add(kind)
        for suffix, holder in holders:
            entries = {key: x for key, x in holder.entries.items() if key not in holder.skipped}
            made.parts.append(self._describe_entries(entries, join(role, suffix)))
        return made
