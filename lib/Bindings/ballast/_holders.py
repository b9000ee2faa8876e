"""Finds the modules, optimizers and tensor objects that hold the memory of a tensor.

A tensor does not know its module, and `state_dict()` even gives detached aliases, which stay behind
when `model.to()` gives the module other memory. So the holders are looked for among the objects
that the garbage collector knows. That has to happen when a tensor is bound, while they still have
its memory.

A search of all objects takes tens of milliseconds, so its result is kept as an index, and each
lookup only adds the objects that are new. But an old module may have got other memory or another
parent since. A lookup that has reason to suspect this searches everything again, as long as such
searches stay in proportion to the number of tensors. Otherwise it says that it is in doubt.
"""

import gc
import itertools
import sys
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ballast import _interop, _wrappers
from ballast._claims import Claim, Link, Route, get_extent, list_entries

# For each reason to search everything, this many searches are free.
_FREE_SEARCHES = 4
# Beyond those, each tensor pays for looking at this many objects.
_OBJECTS_PER_TENSOR = 500
# Binding one alias after another must not collect all the earlier ones. A store makes up to four.
_MAX_ALIASES = 16
# While the collector is disabled, its youngest generation is kept below this size.
_MAX_YOUNG_OBJECTS = 5000


class Given(NamedTuple):
    """What a parameter was bound to: a tensor for each of its names, and the plain one in those."""

    wholes: list[Any]
    # What `flatten` appends to a wrapper's name for `plain`.
    suffix: str
    plain: Any


class _Marker:
    """An object of a known age. What is made later is in its generation, or in a younger one."""


def _select(objects: list[Any], kinds: tuple[type, ...]) -> list[Any]:
    # `isinstance` would run the code of every proxy that has a `__class__` of its own.
    matches = map(issubclass, map(type, objects), itertools.repeat(kinds))
    return list(itertools.compress(objects, matches))


def _get_storage(tensor: Any) -> int:
    torch = sys.modules["torch"]
    return int(torch._C._storage_id(tensor)) if torch._C._has_storage(tensor) else 0


def _is_shared(tensor: Any) -> bool:
    """Whether another tensor lies in the storage, whose Python object counts as one user."""
    storage = tensor.untyped_storage()
    return bool(sys.modules["torch"]._C._storage_Use_Count(storage._cdata) > 2)


class _Slot(NamedTuple):
    link: Link
    held: Any
    suffix: str
    extent: range


class HolderIndex:
    """What the searches have found. It keeps no module and no tensor alive."""

    def __init__(self) -> None:
        self._marker: _Marker | None = None
        self._owners: dict[int, weakref.ref[Any]] = {}
        # The links to tensors, under their address and their storage, or their `id` if empty.
        self._tensors: defaultdict[tuple[str, int], list[Link]] = defaultdict(list)
        # The links to modules, under their `id`.
        self._parents: defaultdict[int, list[Link]] = defaultdict(list)
        self._object_count = 0
        self._debts: Counter[str] = Counter()

    def may_search(self, reason: str, tensor_count: int) -> bool:
        """Whether a search of everything is due, given that this many tensors ask for one."""
        debt = max(self._debts[reason] - tensor_count * _OBJECTS_PER_TENSOR, 0)
        is_due = debt <= (_FREE_SEARCHES - 1) * self._object_count
        self._debts[reason] = debt + is_due * self._object_count
        return is_due

    def find(
        self, tensors: Sequence[Given], *, afresh: bool = False
    ) -> tuple[list[list[Claim]], bool]:
        """The claims on each of the tensors, and whether there is doubt that these are all."""
        afresh = afresh or self._marker is None
        known = len(self._owners)
        objects = self._search(afresh)
        slots = list(map(self._look_up, tensors))
        missed = [given.plain for given, found in zip(tensors, slots, strict=True) if not found]
        aliases = [x for x in missed if _is_shared(x) and not _interop.is_parameter(x)]
        in_doubt = not afresh and bool(missed or len(self._owners) > known)
        # A tensor that looks like a model's does not pay for the searches that others have caused.
        reason = "likely" if aliases or any(map(_interop.is_parameter, missed)) else "unlikely"
        if in_doubt and self.may_search(reason, len(tensors)):
            return self.find(tensors, afresh=True)

        routes: dict[int, list[Route]] = {}
        claims = [
            [
                Claim((*route, slot.link), slot.held, slot.suffix, given.plain)
                for slot in found
                for route in self._list_routes(slot.link.owner(), routes)
            ]
            for given, found in zip(tensors, slots, strict=True)
        ]
        others = _group_aliases(aliases, objects)
        return [
            found or list(_claim_loose(given, others))
            for given, found in zip(tensors, _keep_likeliest_roots(claims), strict=True)
        ], in_doubt

    def _search(self, afresh: bool) -> list[Any]:
        """Indexes all owners, or the new ones. Returns what it came across, the oldest first."""
        torch = sys.modules["torch"]
        kinds = (torch.nn.Module, torch.optim.Optimizer, torch.Tensor, _Marker)
        if not afresh and not gc.isenabled() and gc.get_count()[0] > _MAX_YOUNG_OBJECTS:
            gc.collect(0)
        marker, self._marker = self._marker, _Marker()
        found: list[Any] = []
        count = 0
        # A collection between two rounds only moves objects to a generation that is still to come.
        for generation in range(3):
            objects = gc.get_objects(generation)
            found, count = _select(objects, kinds) + found, count + len(objects)
            if not afresh and id(marker) in map(id, found):
                break
        else:
            self._object_count = count
        owners = _select(found, kinds[:2])
        if afresh:
            # The collector no longer lists what `gc.freeze` has frozen.
            owners += [x for reference in self._owners.values() if (x := reference()) is not None]
            self._owners, self._tensors, self._parents = {}, defaultdict(list), defaultdict(list)
        for owner in owners:
            if id(owner) not in self._owners or self._owners[id(owner)]() is not owner:
                self._add(owner)
        return found

    def _add(self, owner: Any) -> None:
        self._owners[id(owner)] = weakref.ref(owner)
        for link, value in list_entries(owner):
            if not _interop.is_torch(value):
                self._parents[id(value)].append(link)
                continue
            for _, part in _wrappers.flatten("", value):
                if _interop.has_plain_memory(part) and (address := part.data_ptr()):
                    self._tensors["address", address].append(link)
                    self._tensors["storage", _get_storage(part)].append(link)
                else:
                    self._tensors["id", id(part)].append(link)

    def _list_slots(self, key: tuple[str, int], given: Given) -> Iterator[_Slot]:
        """The slots under `key` that overlap `given` now."""
        own, is_wrapped = get_extent(given.plain), _wrappers.is_wrapper(given.wholes[0])
        # A wrapper is listed once for each part. Links are not compared, as keys may be tensors.
        for link in {id(x): x for x in self._tensors.get(key, ())}.values():
            held = link.get()
            if _interop.is_torch(held) and _wrappers.is_wrapper(held) == is_wrapped:
                for suffix, part in _wrappers.flatten("", held):
                    extent = get_extent(part)
                    overlaps = extent.start < own.stop and own.start < extent.stop
                    if overlaps or part is given.plain:
                        yield _Slot(link, held, suffix, extent)

    def _look_up(self, given: Given) -> list[_Slot]:
        """The slots that match best: the very tensor, its bytes, more bytes, or some of them."""
        own = get_extent(given.plain)
        key = ("address", own.start) if own else ("id", id(given.plain))
        slots = [x for x in self._list_slots(key, given) if x.extent == own]
        if own and not slots:
            slots = list(self._list_slots(("storage", _get_storage(given.plain)), given))
            slots = [x for x in slots if own[0] in x.extent and own[-1] in x.extent] or slots
        objects = {*map(id, given.wholes), id(given.plain._base)}
        same = [slot for slot in slots if id(slot.held) in objects]
        is_enough = len(same) >= len(given.wholes) or all(map(_interop.is_parameter, given.wholes))
        return same if is_enough else slots

    def _list_routes(self, owner: Any, known: dict[int, list[Route]]) -> list[Route]:
        """One route to a module from each of its roots."""
        if id(owner) not in known:
            known[id(owner)] = []  # This ends the recursion if modules form a cycle.
            routes = {
                id((*route, link)[0].owner()): (*route, link)
                for link in self._parents.get(id(owner), ())
                if link.get() is owner
                for route in self._list_routes(link.owner(), known)
            }
            known[id(owner)] = list(routes.values()) or [()]
        return known[id(owner)]


def _keep_likeliest_roots(claims: list[list[Claim]]) -> Iterator[list[Claim]]:
    """Of two models that share a tensor, the one that has more of the other tensors is meant."""
    roots = [[id(claim.route[0].owner()) for claim in found] for found in claims]
    votes = Counter(root for own in roots for root in set(own))
    for found, own in zip(claims, roots, strict=True):
        most = max((votes[root] for root in own), default=0)
        yield [claim for claim, root in zip(found, own, strict=True) if votes[root] == most]


def _group_aliases(aliases: list[Any], objects: list[Any]) -> dict[range, list[Any]]:
    """The plain tensors among `objects` that share a storage with one of `aliases`, by extent."""
    torch, storages = sys.modules["torch"], set(map(_get_storage, aliases))
    groups: dict[range, list[Any]] = {}
    for each in objects if storages else ():
        if type(each) in (torch.Tensor, torch.nn.Parameter) and _get_storage(each) in storages:
            groups.setdefault(get_extent(each), []).append(each)
    return groups


def _claim_loose(given: Given, aliases: dict[range, list[Any]]) -> Iterator[Claim]:
    """For a tensor of no module: the given objects, and then those that it may be an alias of."""
    wholes = {id(whole): whole for whole in given.wholes}
    for whole in wholes.values():
        yield Claim((), whole, given.suffix, given.plain)
    if len(wholes) > 1 or id(given.plain) not in wholes or not (extent := get_extent(given.plain)):
        return
    base = given.plain._base
    others = [x for x in aliases.get(extent, ()) if x is not given.plain and x is not base]
    others.sort(key=lambda other: not other.requires_grad)
    if base is not None and _get_storage(base) == _get_storage(given.plain):
        others.insert(0, base)
    for other in others[:_MAX_ALIASES]:
        yield Claim((), other, "", given.plain)
