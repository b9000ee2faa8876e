"""Calls the getter, and makes sure that its tensors still hold what it yielded.

An op collects all tensors before it reads any. A generator can spoil that: it may refill one
staging buffer for each name, or free a tensor once it has yielded it. Only a digest from the moment
of the yield shows whether it has, since writes through `.data` or NumPy leave no other sign.

Digests of everything would double the work of an op. So a name is *trusted*, and no longer hashed,
once it has come through one call unharmed and with memory of its own. A trusted tensor that later
moves, gets a new autograd version or shares memory loses that trust, and the getter is called
again.

A restore also needs memory that outlasts it, which `p.float()` is not. A tensor *lasts* if two
calls of the getter yield the same object or the same storage. Usually the first of the two was the
previous op's. Reference counts would not do: the worker of a collective, for one, holds its result
for a moment.
"""

import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ballast import _store, _wrappers
from ballast._error import Error
from ballast._fsdp import Gathered
from ballast.backuper._engine import Engine
from ballast.backuper._promises import Promises, autograd_versions
from ballast.backuper._survey import Layout, Place, Slot, Survey, locate

SourceGetter = Callable[[], Iterable[tuple[str, torch.Tensor]]]

# These generators only walk through a module.
_HARMLESS_CODE = {torch.nn.Module.named_parameters.__code__, torch.nn.Module.named_buffers.__code__}
# These containers are complete before their first item is read.
_CONTAINERS: tuple[type, ...] = (list, tuple, type({}.items()))


@dataclass(slots=True)
class Source:
    """One call of the getter. It holds all the tensors, so that their addresses stay valid."""

    names: list[str]
    yielded: list[torch.Tensor]
    # The tensor of each of `survey.parts`. Without wrappers, this is the same list as `yielded`.
    tensors: list[torch.Tensor]
    wrappings: dict[str, _wrappers.Wrapping]
    survey: Survey
    gathered: Gathered
    # The positions of the parts that the getter's previous call does not show to last.
    newcomers: list[int]
    # The name of a tensor that the generator wrote after yielding it, though to the same value.
    rewritten: str | None = None

    def versioned(self, slot: Slot) -> list[torch.Tensor]:
        """The objects that carry the autograd versions of a slot."""
        result = [self.tensors[index] for index in slot.indices]
        if self.wrappings:
            result += [self.yielded[self.survey.owners[index]] for index in slot.indices]
        return result

    def require_wrappings(self, saved: Mapping[str, _wrappers.Wrapping], tag: str) -> None:
        """Fails if a name that `tag` has was wrapped in another way."""
        for name in self.names if saved or self.wrappings else ():
            now, before = self.wrappings.get(name), saved.get(name)
            if now != before:
                raise Error(
                    f"tensor {name!r} is {now or 'a plain tensor'}, "
                    f"but tag {tag!r} holds {before or 'a plain tensor'}"
                )

    def require_type(self, part: str, saved: Layout, tag: str) -> None:
        now = self.survey.by_name[part].place.layout
        if not now.has_type_of(saved):
            raise Error(f"tensor {part!r} is {now}, but tag {tag!r} holds {saved}")


def require_names(names: Iterable[str], saved: Mapping[str, object], tag: str) -> None:
    for name in names:
        if name not in saved:
            raise Error(f"tensor {name!r} was not in the source when {tag!r} was backed up")


def _unpack(pair: Any) -> tuple[str, torch.Tensor]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"source_getter yielded a {type(pair).__name__}, not (name, tensor)")
    name, tensor = pair
    if not isinstance(name, str):
        raise TypeError(f"source_getter yielded a name of type {type(name).__name__}, not str")
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"source_getter yielded a {type(tensor).__name__} for {name!r}")
    return name, tensor


def _is_harmless(pairs: object) -> bool:
    """Whether nothing can write a tensor between one pair and the next."""
    if isinstance(pairs, types.GeneratorType):
        return pairs.gi_code in _HARMLESS_CODE
    return isinstance(pairs, _CONTAINERS)


class _Watch:
    """Looks at tensors as they are yielded, and again when the generator has finished."""

    def __init__(self, engine: Engine, trusted: set[str]) -> None:
        self._engine = engine
        self._trusted = trusted
        # By position in the source.
        self._sightings: dict[int, tuple[list[Place], int]] = {}
        self.digests: dict[int, list[int]] = {}

    def note(self, index: int, name: str, tensor: torch.Tensor) -> None:
        parts, version = self._look(name, tensor)
        self._sightings[index] = [place for _, _, place in parts], version
        if name not in self._trusted:
            self.digests[index] = self._hash(parts)

    def finish(
        self, names: list[str], tensors: list[torch.Tensor], moved: list[int], written: list[int]
    ) -> None:
        """Fails if a digest has changed. Adds the positions of tensors with other signs."""
        hashes: dict[tuple[Place, ...], list[int]] = {}
        for index, (before, version_before) in self._sightings.items():
            parts, version = self._look(names[index], tensors[index])
            places = tuple(place for _, _, place in parts)
            if list(places) != before:
                moved.append(index)
            if version != version_before:
                written.append(index)
            if index not in self.digests:
                continue
            if places not in hashes:
                hashes[places] = self._hash(parts)
            if hashes[places] != self.digests[index] or not all(
                now.layout.has_type_of(then.layout)
                for now, then in zip(places, before, strict=True)
            ):
                raise _reused_memory(names[index])

    @staticmethod
    def _look(name: str, tensor: torch.Tensor) -> tuple[list[tuple[str, torch.Tensor, Place]], int]:
        parts = [(part, x, locate(part, x)) for part, x in _wrappers.flatten(name, tensor)]
        return parts, sum(autograd_versions([tensor, *(x for _, x, _ in parts)]))

    def _hash(self, parts: list[tuple[str, torch.Tensor, Place]]) -> list[int]:
        self._engine.wait(place.device for _, _, place in parts)
        return self._engine.hash(parts)


def _reused_memory(name: str) -> Error:
    return Error(
        f"source_getter changed tensor {name!r} after yielding it, as if it were a staging buffer; "
        "yield the model's own tensors, or a clone of each if you only back them up"
    )


class Reader:
    def __init__(self, getter: SourceGetter, engine: Engine, promises: Promises) -> None:
        self._getter = getter
        self._engine = engine
        self._promises = promises
        self._scanner = _store.Scanner(torch.Tensor, torch.nn.Parameter)
        self._trusted: set[str] = set()
        # The last survey, after its fingerprint.
        self._last: tuple[bytes | None, Survey | None] = None, None

    def read(self) -> Source:
        """When this returns, the devices have finished their work on the source's tensors."""
        source = self._try_to_read()
        while source is None:
            self._trusted = set()
            source = self._try_to_read()
        self._engine.wait(source.survey.devices)
        return source

    def read_these(self, tensors: Mapping[str, torch.Tensor]) -> Source:
        """As `read`, for tensors that the caller has collected in place of the getter."""
        source = self._describe(list(tensors), list(tensors.values()), are_plain=False)
        self._engine.wait(source.survey.devices)
        return source

    def read_to_write(self) -> Source:
        """As `read`, but fails if writing a tensor would not reach the model."""
        source = self.read()
        if source.newcomers:
            # Memory that NumPy lends gets a new storage at each call, so only its address lasts.
            # While the storage is held, no temporary can get that address.
            storages = map(torch.Tensor.untyped_storage, source.tensors)
            borrowed = {x.data_ptr(): x for x in storages if not x.resizable()}
            del source, storages
            source = self.read()
            for index in source.newcomers:
                if source.tensors[index].untyped_storage().data_ptr() not in borrowed:
                    raise Error(
                        f"tensor {source.survey.parts[index]!r} is a temporary copy that "
                        "source_getter makes anew at each call, so restoring it would have no "
                        "effect; yield the model's own tensor"
                    )
        if source.rewritten is not None:
            raise _reused_memory(source.rewritten)
        return source

    def _try_to_read(self) -> Source | None:
        """Returns None if it has trusted a tensor that it should have hashed."""
        watch = _Watch(self._engine, self._trusted)
        with torch.no_grad():
            pairs = self._getter()
            if isinstance(pairs, dict):
                # A `state_dict` may have None as a layer's `_extra_state`.
                pairs = [pair for pair in pairs.items() if pair[1] is not None]
            elif isinstance(pairs, Mapping):
                pairs = pairs.items()
            if not isinstance(pairs, Iterable):
                raise TypeError(f"source_getter returned a {type(pairs).__name__}, not pairs")
            trusted = None if _is_harmless(pairs) else self._trusted
            names, yielded, are_plain, moved, written = self._scanner.collect(
                pairs, _unpack, trusted, watch.note
            )
        last = self._last[1]
        if not names and last and last.parts:
            raise Error(
                "source_getter yielded nothing this time; it has to start afresh at each call, "
                "and not return a generator that is spent"
            )
        watch.finish(names, yielded, moved, written)
        source = self._describe(names, yielded, are_plain)
        if trusted is not None:
            suspects = {names[index] for index in (*moved, *written, *self._may_be_staged(source))}
            if not suspects.isdisjoint(trusted):
                return None
            if source.survey is not last or len(watch.digests) > len(suspects):
                self._trusted = set(names) - suspects
            source.rewritten = names[min(written)] if written else None
        return source

    def _may_be_staged(self, source: Source) -> Iterator[int]:
        """The tensors that share memory, unless they are known to be true ties."""
        for index in source.survey.share_elements:
            name, tensor = source.names[index], source.yielded[index]
            if not (isinstance(tensor, torch.nn.Parameter) or self._promises.covers(name, tensor)):
                yield index

    def _describe(self, names: list[str], yielded: list[torch.Tensor], are_plain: bool) -> Source:
        gathered = Gathered()
        if gathered.replace_by_shards(names, yielded):
            are_plain = False
        parts, tensors, wrappings = names, yielded, {}
        owners: Sequence[int] = range(len(names))
        if not are_plain and any(map(_wrappers.is_wrapper, yielded)):
            parts, tensors, owners = [], [], []
            for owner, (name, tensor) in enumerate(zip(names, yielded, strict=True)):
                if wrapping := _wrappers.wrapping_of(tensor):
                    wrappings[name] = wrapping
                for part, inner in _wrappers.flatten(name, tensor):
                    parts.append(part)
                    tensors.append(inner)
                    owners.append(owner)

        fingerprint, survey = self._last
        newcomers = []
        if (
            survey is None
            or fingerprint is None
            or (parts, owners) != (survey.parts, survey.owners)
            or self._scanner.fingerprint(tensors, survey.storages, fingerprint) is not fingerprint
        ):
            survivors = {id(each): each for each in survey.survivors()} if survey else {}
            survey = Survey(parts, tensors, owners, yielded)
            newcomers = [
                index
                for index, (tensor, owner) in enumerate(zip(tensors, owners, strict=True))
                if id(yielded[owner]) not in survivors
                and id(tensor.untyped_storage()) not in survivors
                and tensor.numel()
            ]
            self._last = self._scanner.fingerprint(tensors, survey.storages, None), survey
        return Source(names, yielded, tensors, wrappings, survey, gathered, newcomers)
