"""Keeps the Python state for a tag, and brings it back.

An *outline* has the entries of each object as they were at a backup. A restore brings back only
those whose role some call has changed: a cache's counter, but not a module's `training`. The
elements of tensors are not here, since the store keeps those.

Like the store, a restore goes by path. If a path now leads to another object, as when a call was
given another cache, that object is made like the old one, and the old one is left alone.
"""

import copy
import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy
import torch

from ballast._error import Error
from ballast.frontend._state.holders import (
    CONSTANTS,
    IMMUTABLE,
    MISSING,
    Array,
    Holder,
    Log,
    find_maker,
    holders_in,
    join,
    rebuild,
    role_of,
)
from ballast.frontend._state.snapshot import Snapshot


@dataclass(frozen=True)
class Prefixes:
    """The names that a tag covers, each with all below it. None stands for everything."""

    names: tuple[str, ...] | None

    @functools.cached_property
    def _starts(self) -> tuple[str, ...]:
        return ("",) if self.names is None else tuple(f"{name}." for name in self.names)

    def covers(self, path: str) -> bool:
        return f"{path}.".startswith(self._starts)

    def leads_to(self, path: str) -> bool:
        """Whether anything at or below the path is covered."""
        return not path or self.covers(path) or any(x.startswith(f"{path}.") for x in self._starts)


@dataclass(frozen=True)
class Reference:
    """An object whose outline is elsewhere, or nowhere. From a file, it has only its path."""

    path: str
    target: Any = MISSING


@dataclass(frozen=True)
class Unsaved:
    """A value that a file could not hold, such as a function."""

    path: str
    kind: str


@dataclass(frozen=True)
class Part:
    """The entries of one holder. An object among them is an `Outline` or a `Reference`."""

    path: str
    role: str
    entries: list[tuple[Any, Any]]


@dataclass(eq=False)
class Outline:
    """One object. From a file it has no `target`, and its `kind` is the name of a class."""

    path: str
    kind: type | str
    target: Any = MISSING
    parts: list[Part] = field(default_factory=list)
    # A tensor's element type, sizes and strides.
    layout: tuple[Any, ...] | None = None


@dataclass(frozen=True)
class Kept:
    """The outlines of the function's variables and of the objects among its arguments."""

    variables: Part
    objects: Part
    # The roles of the entries to bring back.
    changed: Collection[str]
    # The roles of numbers that the tensors only make sense with, such as a cache's length. They
    # come back only into another object than the one that had them.
    settings: Collection[str] = ()


def name_of(kind: type | str) -> str:
    return kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__qualname__}"


def describe_unsaved(value: Any) -> str:
    """Tells a value from others as well as text can, such as one function from another."""
    name = repr(value) if isinstance(value, CONSTANTS) else getattr(value, "__qualname__", "")
    return f"{name_of(type(value))} {name}".strip()


def _is_of_class(old: Outline, current: Any) -> bool:
    """A class from a file may be in another module now, as one that `__main__` defined often is."""
    if isinstance(old.kind, str):
        return old.kind.rpartition(".")[2] == type(current).__name__
    return name_of(old.kind) == name_of(type(current))


def _has_values(old: Outline) -> bool:
    values = (value for part in old.parts for _, value in part.entries)
    return any(not isinstance(x, Outline) or _has_values(x) for x in values)


def _layout_of(value: Any) -> tuple[Any, ...] | None:
    is_tensor = isinstance(value, torch.Tensor)
    return (value.dtype, tuple(value.shape), value.stride()) if is_tensor else None


def take(snapshots: Sequence[Snapshot], prefixes: Prefixes, changed: Collection[str]) -> Kept:
    """Outlines what the prefixes cover in the own and the given snapshot, which are current."""

    def refer(value: Any) -> Any:
        found = snapshots[-1].find(value)
        return Reference(snapshots[found[0]].objects[found[1]][2].path, value) if found else value

    def describe(snapshot: Snapshot, holder: Holder) -> Part:
        entries = []
        for key, value in (holder.read() if isinstance(holder, Log) else holder.entries).items():
            at = snapshot.inner.get((holder, key))
            if at is not None and prefixes.leads_to(path := snapshot.objects[at][2].path):
                parts = [describe(snapshot, each) for each in snapshot.objects[at][1]]
                entries.append(
                    (refer(key), Outline(path, type(value), value, parts, _layout_of(value)))
                )
            elif type(key) is not str or key not in holder.skipped:
                entries.append((refer(key), refer(value)))
        return Part(holder.path, holder.role, entries)

    variables, objects, *_ = (describe(x, root) for x in snapshots for root in x.roots)
    return Kept(variables, objects, changed)


def extend(kept: Kept, fresh: Kept, names: Collection[str]) -> None:
    """Adds variables and attributes that have just become state, and so no call has changed yet."""
    pairs = [(kept.variables, fresh.variables)]
    owners = [dict(part.entries).get("") for part in pairs[0]]
    if isinstance(owners[0], Outline) and isinstance(owners[1], Outline):
        pairs += zip(owners[0].parts, owners[1].parts, strict=False)
    for old, new in pairs:
        lacking = set(names).difference(key for key, _ in old.entries if type(key) is str)
        old.entries.extend(x for x in new.entries if type(x[0]) is str and x[0] in lacking)


class Return:
    """Works out the writes that bring an outline back. `apply` makes them, and `undo` undoes them.

    `kinds` has the classes that calls have made, which an outline from a file may make too.
    """

    def __init__(
        self,
        kept: Kept,
        prefixes: Prefixes,
        roots: Sequence[Holder],
        snapshots: Sequence[Snapshot],
        kinds: Collection[type],
        *,
        with_grads: bool,
    ) -> None:
        self._changed, self._prefixes, self._snapshots = kept.changed, prefixes, snapshots
        self._settings = kept.settings
        known = (*kinds, dict, list, tuple, set, frozenset, torch.Size, torch.Tensor)
        self._kinds = {name_of(kind): kind for kind in known}
        self._with_grads = with_grads
        # The object that each path has afterwards.
        self._images: dict[str, Any] = {}
        self._writes: list[tuple[Holder, Callable[[], dict[Any, Any]]]] = []
        self._moves: list[tuple[Any, Any, Any]] = []
        variables, objects = roots
        # An object that the last call was not given comes back into the store.
        olds = ((x, y) for x, y in kept.objects.entries if isinstance(y, Outline))
        absent = {
            x: y.target for x, y in olds if x not in objects.entries and y.target is not MISSING
        }
        self._absent = objects, absent
        self._visit_part(kept.variables, variables, is_same_object=True, is_whole=False)
        for path, old in kept.objects.entries:
            self._pair(old, objects.entries.get(path, absent.get(path)))

    def _resolve(self, value: Any) -> Any:
        if isinstance(value, Unsaved):
            raise Error(
                f"the saved state had a {value.kind} in {value.path!r}, which a file cannot hold; "
                "put that there before loading"
            )
        if not isinstance(value, Reference):
            return value
        if (image := self._images.get(value.path, value.target)) is not MISSING:
            return image
        if value.path not in self._by_path:
            raise Error(f"the saved state refers to {value.path!r}, which does not exist here")
        return self._by_path[value.path]

    @functools.cached_property
    def _by_path(self) -> dict[str, Any]:
        return {slot.path: x for each in self._snapshots for x, _, slot in each.objects}

    def _pair(self, old: Any, current: Any) -> None:
        """Goes on below an entry that stays as it is."""
        if not isinstance(old, Outline):
            return
        if _is_of_class(old, current):
            self._visit(old, current, is_whole=False)
        elif old.target is MISSING and current is not None and _has_values(old):
            raise Error(
                f"the saved state is for a {name_of(old.kind)} at {old.path or 'the root'!r}, "
                f"but that is a {name_of(type(current))} here"
            )

    def _visit(self, old: Outline, current: Any, *, is_whole: bool) -> None:
        """With `is_whole`, all of the object's entries come back, and not only the changed ones."""
        self._images[old.path] = current
        if old.layout != _layout_of(current) and join(old.parts[0].role, "data") in self._changed:
            self._moves.append((current, current.data, _make_tensor(old)))
        holders = holders_in(current, with_grads=self._with_grads)
        for part, (_, holder) in zip(old.parts, holders, strict=False):
            self._visit_part(part, holder, is_same_object=old.target is current, is_whole=is_whole)

    def _visit_part(
        self, part: Part, holder: Holder, *, is_same_object: bool, is_whole: bool
    ) -> None:
        def is_state(key: Any) -> bool:
            if is_whole:
                return type(key) is not str or key not in holder.skipped
            role = role_of(part.role, key)
            is_setting = role in self._settings and not is_same_object and key in old and key in now
            if role not in self._changed and not is_setting:
                return False
            return self._prefixes.covers(join(part.path, key if type(key) in (str, int) else ""))

        now, old = holder.entries, {self._resolve(key): value for key, value in part.entries}
        updates = {key: MISSING for key in now if key not in old and is_state(key)}
        for key, value in old.items():
            if is_state(key) and not isinstance(holder.target, IMMUTABLE):
                updates[key] = self._bring(value, now.get(key), is_same_object=is_same_object)
            else:
                self._pair(value, now.get(key))

        def list_entries() -> dict[Any, Any]:
            new = now | {key: self._resolve(value) for key, value in updates.items()}
            keys = [key for key, value in new.items() if value is not MISSING]
            return {key: new[key] for key in (old if old.keys() == set(keys) else keys)}

        if updates and not isinstance(holder.target, IMMUTABLE):
            self._writes.append((holder, list_entries))

    def _bring(self, old: Any, current: Any, *, is_same_object: bool) -> Any:
        """The value for an entry that comes back."""
        if isinstance(old, Unsaved) and old.kind == describe_unsaved(current):
            return current
        if not isinstance(old, Outline):
            return old
        if is_same_object and old.target is not MISSING:
            self._visit(old, old.target, is_whole=False)
            return old.target
        is_alike = _is_of_class(old, current) and old.layout == _layout_of(current)
        if is_alike and isinstance(current, numpy.ndarray):
            is_alike = Array(current).fits(dict(old.parts[0].entries))
        kind = type(current) if is_alike else self._kinds.get(name_of(old.kind), old.kind)
        if isinstance(kind, type) and issubclass(kind, IMMUTABLE):
            items = dict(enumerate(current if is_alike else ()))
            made = (
                self._bring(x, items.get(at), is_same_object=False)
                for at, x in old.parts[0].entries
            )
            return rebuild(kind, map(self._resolve, made))
        if not is_alike:
            current = _make_tensor(old) if old.layout else _make_object(old, kind)
        self._visit(old, current, is_whole=current is not old.target)
        return current

    def apply(self) -> None:
        writes = [(holder, list_entries()) for holder, list_entries in self._writes]
        self._absent[0].update(self._absent[1])
        for tensor, _, new in self._moves:
            tensor.data = new
        for holder, entries in writes:
            holder.write(entries)

    def undo(self) -> None:
        for tensor, old, _ in self._moves:
            tensor.data = old
        for holder in (self._absent[0], *(holder for holder, _ in self._writes)):
            holder.write(holder.entries)


def _make_tensor(old: Outline) -> Any:
    assert old.layout is not None
    dtype, sizes, strides = old.layout
    with torch.inference_mode(False):
        tensor = torch.empty_strided(sizes, strides, dtype=dtype).zero_()
    is_parameter = name_of(old.kind) == name_of(torch.nn.Parameter)
    return torch.nn.Parameter(tensor, requires_grad=False) if is_parameter else tensor


def _make_object(old: Outline, kind: type | str) -> Any:
    if not isinstance(kind, str) and (make := find_maker(kind, old.target)):
        return make()
    if old.target is MISSING and kind == name_of(numpy.ndarray):
        try:
            return Array.decode(dict(old.parts[0].entries))
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise Error(f"the saved array at {old.path!r} cannot be read: {error}") from None
    if old.target is MISSING:
        raise Error(
            f"the saved state has a {name_of(kind)} at {old.path!r}, which no call has made"
        )
    return copy.copy(old.target)
