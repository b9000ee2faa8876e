"""Keeps a store's parameters bound to the memory that their PyTorch tensors have now.

The runtime knows only addresses, while `model.to()`, `tensor.data = ...` or offloading give a
tensor other memory. So before each op the store looks at the tensors that the op uses:

    as they were                         the op runs
    moved, and still fit the parameter   they are bound again, and the op runs
    anything else                        the op fails by name, until they fit again

`_holders` finds what holds a tensor's memory when it is bound, and `_binding` asks those holders
where it is now. The first case has to cost far less than copying a small tensor does. A `Watch`
therefore only compares a fingerprint of all its tensors with the last one, and runs no Python code
for each.
"""

import functools
import operator
import os
import sys
import threading
import weakref
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ballast import _interop, _store
from ballast._binding import Binding, describe
from ballast._claims import Claim, Maps, undo_numpy
from ballast._error import Error
from ballast._holders import Given, HolderIndex
from ballast._tensor import LEGACY_STREAM

if TYPE_CHECKING:
    from ballast._fsdp import Gathered


@functools.cache
def get_scanner() -> _store.Scanner:
    torch = sys.modules["torch"]
    return _store.Scanner(torch.Tensor, torch.nn.Parameter)


def _is_plain(value: Any) -> bool:
    return _interop.is_torch(value) and _interop.has_plain_memory(value)


def _find_gathered() -> "Gathered | None":
    """What FSDP2 has gathered now, or None if it is not in use."""
    if "torch.distributed.fsdp" not in sys.modules:
        return None
    from ballast._fsdp import Gathered

    return Gathered()


def refuse_gathered(tensors: Mapping[str, Any]) -> None:
    """Fails if one of these is a copy that FSDP2 will discard, and not the model's own shard."""
    names = [name for name, tensor in tensors.items() if _interop.is_torch(tensor)]
    shards = [tensors[name] for name in names]
    if (gathered := _find_gathered()) and gathered.replace_by_shards(names, shards):
        name = next(x for x, shard in zip(names, shards, strict=True) if shard is not tensors[x])
        raise Error(f"tensor {name!r} is a copy that FSDP2 has gathered; call reshard() first")


def _is_simple(claim: Claim) -> bool:
    """Whether a claim is a plain tensor that only dictionaries lead to."""
    return not claim.wrapping and all(
        isinstance(getattr(link.owner(), link.keys[0], None), dict) for link in claim.route
    )


class _Fingerprint:
    """Takes a value that stays equal for as long as nothing changes for some simple bindings."""

    def __init__(self, bindings: list[Binding]) -> None:
        claims = [claim for each in bindings for claim in (*each.claims, *each.origins)]
        self._containers, self._keys = [x.container for x in claims], [x.key for x in claims]
        self._storages = [each.last.untyped_storage() for each in bindings]
        links = [link for claim in claims for link in claim.route]
        # The steps to a submodule, or to a parameter's state in an optimizer.
        steps = {
            (id(link.owner), id(link.keys[1])): link
            for link in links
            if link.keys[0] in ("_modules", "state")
        }.values()
        self._owners = [step.owner for step in steps]
        self._attributes, self._names = [x.keys[0] for x in steps], [x.keys[1] for x in steps]
        # The death of an owner appends to this list, so no `id` is mistaken for a new object's.
        self._deaths: list[object] = []
        owners = {id(link.owner): link.owner() for link in links}.values()
        self._alarms = [weakref.ref(x, self._deaths.append) for x in owners if x is not None]

    def take(self) -> object:
        if not self._keys:
            return ()
        try:
            entries = map(getattr, map(operator.call, self._owners), self._attributes)
            targets = list(map(id, map(dict.get, entries, self._names)))
        except (AttributeError, TypeError):
            return object()
        tensors = list(map(dict.get, self._containers, self._keys))
        places = get_scanner().locate(tensors) or list(map(describe, tensors))
        sizes = list(map(sys.modules["torch"].UntypedStorage.nbytes, self._storages))
        return targets, places, sizes, len(self._deaths)


class Watch:
    """Some bindings, arranged so that checking them all is fast."""

    def __init__(self, bindings: list[Binding]) -> None:
        self.bindings = bindings
        # Once approved: a fingerprint, its value then, and the bindings that it does not cover.
        self.approval: tuple[_Fingerprint, object, list[Binding]] | None = None

    def approve(self) -> None:
        """Call this when all bindings are current."""
        simple: list[Binding] = []
        others: list[Binding] = []
        for each in self.bindings:
            (simple if all(map(_is_simple, each.claims)) else others).append(each)
        fingerprint = _Fingerprint(simple)
        self.approval = fingerprint, fingerprint.take(), others

    def is_unchanged(self) -> bool:
        if self.approval is None:
            return not self.bindings
        fingerprint, value, others = self.approval
        maps: Maps = {}
        return fingerprint.take() == value and all(each.is_current(maps) for each in others)

    def discard_gathered(self) -> None:
        """Has FSDP2 drop its copies of these tensors, which a write would leave out of date."""
        if self.bindings and (gathered := _find_gathered()) and gathered.has_copies():
            gathered.discard([x.name for x in self.bindings], [x.last for x in self.bindings])

    @functools.cached_property
    def _versioned(self) -> tuple[list[dict[Any, Any]], list[Any], list[Binding]]:
        """The containers and keys of the bindings that have a single tensor, and the others."""
        containers, keys, others = [], [], []
        for each in self.bindings:
            first, slots = each.claims[0], {(id(x.container), x.key) for x in each.claims}
            if len(slots) > 1 or first.wrapping:
                others.append(each)
            else:
                containers.append(first.container)
                keys.append(first.key)
        return containers, keys, others

    def note_writes(self) -> None:
        """Tells autograd of a write to each tensor, so that it refuses a stale backward pass."""
        containers, keys, others = self._versioned
        if keys:
            tensors = list(map(dict.get, containers, keys))
            sys.modules["torch"].autograd.graph.increment_version(tensors)
        for each in others:
            each.note_write()


class BoundTensors:
    """Binds the parameters of one store. `canonical` maps its names and aliases to parameters."""

    def __init__(self, native: _store.Store, canonical: Mapping[str, str]) -> None:
        self._native, self._canonical = native, canonical
        self._bindings: dict[str, Binding] = {}
        self._watches: dict[tuple[str, ...] | None, Watch] = {}
        self._index = HolderIndex()
        # The parameters that may have more holders than were found. An op looks for them again.
        self._in_doubt: dict[str, Given] = {}
        self._locks: dict[int, threading.RLock] = {}
        # The stream that waits for a tensor from `Store.move` when that is bound.
        self.stream = LEGACY_STREAM

    def _lock(self) -> threading.RLock:
        """Each process has a lock of its own, since a fork may copy one that is held."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def adopt(self, tensors: Mapping[str, Any], parts: Mapping[str, tuple[str, Any]]) -> None:
        """Binds `parts`, which gives for each name the one in `tensors` and the plain tensor."""
        # Tied names have one parameter.
        given: dict[str, Given] = {}
        for name, (whole, part) in parts.items():
            plain, suffix = undo_numpy(part), name.removeprefix(whole)
            own = given.setdefault(self._canonical[name], Given([], suffix, plain))
            if _interop.is_torch(plain) and suffix == own.suffix:
                own.wholes.append(tensors[whole] if plain is part else plain)
        self._bind_all(given, reports_writes=False)

    def bind(self, name: str, value: Any, reports_writes: bool) -> None:
        refuse_gathered({name: (value := undo_numpy(value))})
        self._bind_all({self._canonical[name]: Given([value], "", value)}, reports_writes)

    def stop_following(self, name: str) -> None:
        """Binds a parameter for good to the memory that it was last bound to."""
        with self._lock():
            if (old := self._bindings.get(name)) is None:
                return
            if old.last is None:
                raise Error(f"the tensor that is bound to {name!r} was offloaded, with its value")
            binding = Binding(name, old.reports_writes)
            binding.claims = [Claim((), old.last, "", old.last)]
            self._replace(binding, old.last)

    def unbind(self, name: str) -> None:
        """Frees a parameter's place for another. The next op that uses it binds it again."""
        with self._lock():
            self._bindings[name].seen, self._watches = None, {}
            self._in_doubt.pop(name, None)
            self._native.unbind(name)

    def watch(self, names: Iterable[str] | None) -> Watch:
        """The PyTorch tensors among these parameters, or all. The result for a tuple is cached."""
        watches = self._watches
        if names is not None and not isinstance(names, tuple):
            return self._make_watch(names)
        if (watch := watches.get(names)) is None:
            watch = self._make_watch(list(self._bindings) if names is None else names)
            watches[names] = watch
        return watch

    def follow(self, names: Collection[str] | None) -> None:
        """Makes sure that these parameters, or all, are in their tensors' memory, or fails."""
        watch = self.watch(names)
        if self._in_doubt and watch.bindings and self._index.may_search("op", len(watch.bindings)):
            self._settle_doubts()
        elif watch.is_unchanged():
            return
        with self._lock():
            if watch.approval:
                self._watches = {}
            maps: Maps = {}
            if not all(each.is_current(maps) for each in watch.bindings):
                self._follow_all()
            watch = self.watch(names)
            for each in watch.bindings:
                if each.seen is None:
                    keep = "" if each.last is None else "; stop_following() keeps its last value"
                    raise Error(
                        f"the tensor that is bound to {each.name!r} has changed: {each.problem}; "
                        f"change it back, or bind or adopt it again{keep}"
                    )
            if names is None or isinstance(names, tuple):
                watch.approve()

    def _make_watch(self, names: Iterable[str]) -> Watch:
        canonical = dict.fromkeys(self._canonical.get(name, name) for name in names)
        return Watch([self._bindings[name] for name in canonical if name in self._bindings])

    def _bind_all(self, given: Mapping[str, Given], reports_writes: bool) -> None:
        with self._lock():
            followed = {name: each for name, each in given.items() if _is_plain(each.plain)}
            found, in_doubt = self._index.find([*followed.values()]) if followed else ([], False)
            claims = dict(zip(followed, found, strict=True))
            for name, each in given.items():
                binding = Binding(name, reports_writes)
                if name in claims:
                    binding.set_claims(each, claims[name])
                self._replace(binding, each.plain)
                if name in claims and in_doubt:
                    self._in_doubt[name] = each

    def _settle_doubts(self) -> None:
        with self._lock():
            doubts, self._in_doubt = self._in_doubt, {}
            found, _ = self._index.find([*doubts.values()], afresh=True)
            maps: Maps = {}
            for (name, given), claims in zip(doubts.items(), found, strict=True):
                binding = self._bindings[name]
                # The holders of a tensor that has moved already can no longer be found.
                has_stayed = binding.is_current(maps) and describe(given.plain) == binding.seen
                if has_stayed and (claims[0].route or not binding.claims[0].route):
                    binding.set_claims(given, claims)
            self._watches = {}

    def _follow_all(self) -> None:
        # One tensor may now lie where another was, so all leave before any is bound again.
        maps: Maps = {}
        moved = [each for each in self._bindings.values() if not each.is_current(maps)]
        for each in moved:
            self.unbind(each.name)
        for each in moved:
            try:
                self._attach(each, each.find_tensor(maps))
            except Error as error:
                each.note_refusal(error)
        self._watches = {}

    def _replace(self, binding: Binding, value: Any) -> None:
        try:
            self._attach(binding, value)
        except Error:
            # It may only overlap memory that another parameter's tensor has left.
            self._follow_all()
        else:
            return
        self._attach(binding, value)

    def _attach(self, binding: Binding, value: Any) -> None:
        """Binds `value`, and makes `binding` the parameter's if it has a tensor to follow."""
        array = _interop.to_array(value, f"the tensor for {binding.name!r}", shared=True)
        array.await_on(self.stream)
        self._native.bind(binding.name, array, binding.reports_writes)
        if binding.claims:
            self._bindings[binding.name] = binding
            binding.note_bound(value)
        else:
            self._bindings.pop(binding.name, None)
        self._in_doubt.pop(binding.name, None)
        self._watches = {}
