"""Records everything that can be reached from some roots, through lists, dictionaries and objects.

A trace sees only ops on tensors. A snapshot tells whether `forward` changed anything else, as in
`self.step += 1`. At later calls it tells whether anyone has changed what the trace took as given.

It has three parts: the `tensors`, the `numbers`, and a `key` for all the rest. Two snapshots with
equal keys list their objects, holders, tensors and numbers in the same order. So a trace refers to
them by position, and serves other objects too.
"""

import collections
import itertools
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from ballast import _store
from ballast._following import get_scanner
from ballast.frontend._ir.recorder import Tensor
from ballast.frontend._state.holders import (
    CONSTANTS,
    IMMUTABLE,
    Dictionary,
    Gradient,
    Holder,
    Log,
    Sealed,
    are_same,
    holders_in,
    is_number,
    is_opaque,
    is_same,
    join,
    role_inside,
    role_of,
)

_FIXED = (torch.nn.Module, torch.optim.Optimizer, torch.Tensor)
_SIMPLE = {type(None), bool, str}


class Slot(NamedTuple):
    """An entry of a holder. `name` is the last part of its path."""

    holder: Holder
    key: Any
    name: object

    @property
    def path(self) -> str:
        return join(self.holder.path, self.name)

    @property
    def role(self) -> str:
        return role_of(self.holder.role, self.key)

    @property
    def value(self) -> Any:
        return self.holder.entries[self.key]


class _Identity:
    """Stands for an object in a key, where its own `==` must not run."""

    __slots__ = ("_value",)
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, value: Any) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return type(other) is _Identity and other._value is self._value


class Snapshot:
    """What can be reached from the entries of `roots` at one moment.

    An object that one of the `earlier` snapshots has is only referred to. Neither is one entered
    for which `stops` is true; those are listed in `frontier`. A list with one of the roles
    `logs` gets a `Log`. `hide` may set what an object's holder skips.
    """

    def __init__(
        self,
        roots: Sequence[Holder],
        earlier: Sequence["Snapshot"] = (),
        *,
        with_grads: bool = False,
        logs: Collection[str] = (),
        hide: Callable[[Any, Holder], None] | None = None,
        stops: Callable[[Any], bool] | None = None,
    ) -> None:
        self.roots = roots
        self.holders: list[Holder] = []
        # Each object that has holders, with those and with the first entry that has it.
        self.objects: list[tuple[Any, list[Holder], Slot]] = []
        # The position in `objects`, by id. A tuple is listed each time that it is met.
        self.positions: dict[int, int] = {}
        # The position in `objects`, by the holder and the key of that first entry.
        self.inner: dict[tuple[Holder, Any], int] = {}
        # The position in `objects` of each tensor, and all the entries that hold one.
        self.tensors: list[int] = []
        self.tensor_slots: list[Slot] = []
        # All the entries that hold a list with a `Log`, each with that.
        self.log_slots: list[tuple[Slot, Log]] = []
        self.numbers: list[Any] = []
        self.number_slots: list[Slot] = []
        # This is another object whenever one of the numbers is another.
        self.stamp = object()
        self.frontier: list[Slot] = []
        self.opaque: list[Any] = []
        self.key: list[object] = []
        self._earlier, self._with_grads, self._stops = earlier, with_grads, stops
        self._logs, self._hide = logs, hide

        # The walk is breadth first, so that the first path to an object is its shortest. Optimizers
        # wait until the end, so that a weight is named by its place in the model.
        self._work, self._optimizers = collections.deque(roots), list[Holder]()
        while self._work:
            self._open(self._work.popleft())
            if not self._work:
                self._work, self._optimizers = collections.deque(self._optimizers), []

    def _open(self, holder: Holder) -> None:
        self.holders.append(holder)
        entries, add = holder.entries, self.key.append
        if isinstance(holder, Log):
            add(Log)
            return
        add(len(entries))
        if isinstance(holder, Sealed):
            add(entries)
            return
        has_numbers = not isinstance(holder.target, (set, frozenset))
        for position, (key, value) in enumerate(entries.items()):
            if type(key) is str and key in holder.skipped:
                continue
            name = key if type(key) in (str, int) else self._name_key(key, position)
            add(key if name is key else (self._spell(key),))
            kind = type(value)
            if kind in _SIMPLE:
                add(value)
            elif has_numbers and is_number(value):
                add((kind,))
                self.numbers.append(value)
                self.number_slots.append(Slot(holder, key, name))
            elif issubclass(kind, CONSTANTS):
                add((kind, repr(value)))
            elif is_opaque(kind):
                add(_Identity(value))
                self.opaque.append(value)
            else:
                self._enter(Slot(holder, key, name), value)

    def _name_key(self, key: Any, position: int) -> object:
        """Names an optimizer's state for a weight by the weight's path."""
        if (found := self.find(key)) is None:
            return position
        return (*self._earlier, self)[found[0]].objects[found[1]][2].path

    def _spell(self, key: Any) -> object:
        if isinstance(key, tuple):
            return tuple(map(self._spell, key))
        return repr(key) if isinstance(key, CONSTANTS) else self.find(key) or _Identity(key)

    def find(self, value: Any) -> tuple[int, int] | None:
        """Which snapshot has an object, counting the earlier ones first, and at which position."""
        for level, snapshot in enumerate((*self._earlier, self)):
            if (at := snapshot.positions.get(id(value))) is not None:
                return level, at
        return None

    def _enter(self, slot: Slot, value: Any) -> None:
        is_tensor = isinstance(value, torch.Tensor)
        if is_tensor:
            self.tensor_slots.append(slot)
        if found := self.find(value):
            self.key.append(found)
            first = (*self._earlier, self)[found[0]].objects[found[1]][1][0]
            self.log_slots += [(slot, first)] if isinstance(first, Log) else []
            return
        self.key.append(type(value))
        if self._stops and not is_tensor and self._stops(value):
            self.frontier.append(slot)
            return
        path, role = slot.path, role_inside(value, slot.role, slot.path)
        if is_tensor:
            self.tensors.append(len(self.objects))
            # A lazy tensor has no rank, and is refused by name later.
            rank = None if torch.nn.parameter.is_lazy(value) else value.dim()
            self.key.append((value.dtype, rank, value.is_leaf))
        holders = []
        if type(value) is list and role in self._logs:
            self.log_slots.append((slot, Log(value)))
            opened: list[tuple[str, Holder]] = [("", self.log_slots[-1][1])]
        else:
            opened = holders_in(value, with_grads=self._with_grads)
        for suffix, holder in opened:
            holder.path, holder.role = join(path, suffix), join(role, suffix)
            holder.is_fixed = slot.holder.is_fixed or isinstance(value, _FIXED)
            holders.append(holder)
            if self._hide:
                self._hide(value, holder)
        if not isinstance(value, IMMUTABLE):
            self.positions[id(value)] = len(self.objects)
        self.inner[slot.holder, slot.key] = len(self.objects)
        self.objects.append((value, holders, slot))
        waits = isinstance(value, torch.optim.Optimizer)
        (self._optimizers if waits else self._work).extend(holders)

    def list_tensors(self) -> Iterator[tuple[Tensor, Slot]]:
        return ((self.objects[at][0], self.objects[at][2]) for at in self.tensors)


def _is_native(holder: Holder) -> bool:
    """Whether a `ContainerWatch` sees all changes. It does not know an `OrderedDict`'s order."""
    if isinstance(holder.target, collections.OrderedDict):
        return isinstance(holder, Dictionary) and len(holder.entries) < 2
    return type(holder) is Dictionary or (type(holder) is Holder and type(holder.target) is list)


class Watch:
    """Keeps a snapshot's numbers up to date, in a few microseconds for each hundred objects."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        holders = snapshot.holders
        watched = [x for x in holders if x.is_watched and not isinstance(x.target, IMMUTABLE)]
        self._native = list(filter(_is_native, watched))
        self._others = [holder for holder in watched if not _is_native(holder)]
        self._containers = _store.ContainerWatch([holder.target for holder in self._native])
        self._positions = {slot[:2]: at for at, slot in enumerate(snapshot.number_slots)}
        self._tensors = [tensor for tensor, _ in snapshot.list_tensors()]
        self._leaves = [holder.target for holder in holders if isinstance(holder, Gradient)]
        self._layouts = self._locate()
        self._autograd = list(self._read_autograd())

    def _locate(self) -> object:
        digest = get_scanner().locate(self._tensors, with_grad=True)
        return object() if digest is None else digest

    def _read_autograd(self) -> Iterable[Any]:
        names = Gradient.ATTRIBUTES[1:]
        return itertools.chain.from_iterable(map(operator.attrgetter(*names), self._leaves))

    def refresh(self) -> bool:
        """Reads the numbers that have changed. If more has, this gives false for good."""
        for at in self._containers.changed():
            if not self._renumber(self._native[at]):
                return False
            self._containers.accept(at)
        return (
            all(holder.is_current() or self._renumber(holder) for holder in self._others)
            and self._locate() == self._layouts
            and are_same(self._read_autograd(), self._autograd)
        )

    def _renumber(self, holder: Holder) -> bool:
        old, new = holder.entries, holder.read()
        if isinstance(holder, Sealed) or not are_same(old, new):
            return False
        for (key, value), before in zip(new.items(), old.values(), strict=True):
            if value is before or (type(key) is str and key in holder.skipped):
                continue
            at = self._positions.get((holder, key))
            if at is not None and type(value) is type(before) and is_number(value):
                self._snapshot.numbers[at] = value
                self._snapshot.stamp = object()
            elif not is_same(before, value):
                return False
        holder.entries = new
        return True
