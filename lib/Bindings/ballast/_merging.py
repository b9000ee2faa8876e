"""Merges what each rank has to save into one checkpoint, which all of them then write.

Ranks exchange only descriptions here. From those, each finds the same answer for each tensor:

    sharded                 every element is written by one rank that holds it
    equal on all ranks      the ranks take turns
    anything else           each distinct value is written by the lowest rank that has it

A sharded tensor may have several values too: on the meshes of pipeline stages, whose optimizers use
the same names, or where replicas of a shard have drifted apart. Such a value is made of the shards
that differ first, second and so on from the others at their place in one mesh.
"""

import functools
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ballast import _files, _ranks
from ballast._error import Error
from ballast._manifest import STATE, Listing, Manifest, Part

if TYPE_CHECKING:
    from ballast._checkpoint import Checkpoint, Value


@dataclass(frozen=True, eq=False)
class Share:
    """What this rank has of a tensor. Tied names have one of these."""

    value: "Value"
    element: str
    # Of the whole tensor.
    shape: tuple[int, ...]
    # None if it has all of it.
    selection: _ranks.Selection | None = None
    # False if no other rank can have the same elements, so that no digest is needed.
    may_repeat: bool = True
    # The lowest rank of its mesh.
    mesh: int | None = None

    @staticmethod
    def of(name: str, value: "Value", element: str, shape: tuple[int, ...], spec: Any) -> "Share":
        """`shape` is the local one, and `spec` that of the `DTensor` around it, if any."""
        if spec is None:
            return Share(value, element, shape)
        selection = _ranks.select_part(name, spec, shape)
        if shape == tuple(spec.shape) and all(x.is_replicate() for x in spec.placements):
            return Share(value, element, shape)
        may_repeat = any(x.is_replicate() for x in spec.placements) or not _spans_world(spec.mesh)
        return Share(
            value, element, tuple(spec.shape), selection, may_repeat, _find_lowest(spec.mesh)
        )


@functools.lru_cache(maxsize=64)
def _find_lowest(mesh: Any) -> int:
    return int(mesh.mesh.min())


def _spans_world(mesh: Any) -> bool:
    import torch

    return torch.distributed.is_initialized() and bool(
        mesh.size() == torch.distributed.get_world_size()
    )


@dataclass(frozen=True)
class State:
    """This rank's live state, or one of its tags."""

    shares: dict[str, Share]
    parts: dict[str, Part] | None = None
    is_partial: bool = False


class _Sighting(NamedTuple):
    """A share, as the other ranks are told of it."""

    element: str
    shape: list[int]
    selection: _ranks.Selection | None
    digest: int | None
    # The first name of the same share.
    tie: str
    mesh: int | None

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for ranks that have the same elements of the same value."""
        return self.element, *self.shape, str(self.selection), self.digest


def _describe(state: State, is_alone: bool) -> list[Any]:
    seen: dict[Share, _Sighting] = {}
    for name, share in state.shares.items():
        if share not in seen:
            digest = share.value.digest() if share.may_repeat and not is_alone else None
            seen[share] = _Sighting(
                share.element, list(share.shape), share.selection, digest, name, share.mesh
            )
    parts = None if state.parts is None else {key: x.text for key, x in state.parts.items()}
    return [{name: seen[share] for name, share in state.shares.items()}, parts, state.is_partial]


def _by_rank(mappings: list[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """For each key that any rank has, each rank's value or None."""
    keys = dict.fromkeys(key for mapping in mappings for key in mapping)
    return {key: [mapping.get(key) for mapping in mappings] for key in keys}


# The ranks that have each distinct value of a tensor, which is a set of `identity`s.
_Values: TypeAlias = dict[frozenset[object], list[int]]


class _Merger:
    def __init__(self, ranks: _ranks.Ranks, weights: str | None) -> None:
        self._ranks = ranks
        self.manifest = Manifest(ranks.count, weights)
        self._numbers: dict[str, int] = {}

    def merge(self, own: State, told: list[Any]) -> tuple[Listing, list[tuple[str, "Value", bool]]]:
        """Also returns each name in the file, with its value and whether it is a weight."""
        listing = Listing(is_partial=any(is_partial for _, _, is_partial in told))
        if any(parts is not None for _, parts, _ in told):
            texts = _by_rank([parts or {} for _, parts, _ in told])
            listing.entries = {key: list(map(self._number, each)) for key, each in texts.items()}
        values = []
        tied: dict[object, list[tuple[int, Value]]] = {}
        for name, items in _by_rank([shares for shares, _, _ in told]).items():
            sightings = [item and _Sighting(*item) for item in items]
            distinct = _find_values(sightings)
            if len(distinct) > 1:
                lowest = {rank: ranks[0] for ranks in distinct.values() for rank in ranks}
                listing.owners[name] = list(map(lowest.get, range(len(sightings))))
            tie = tuple(each and each.tie for each in sightings)
            if tie not in tied:
                tied[tie] = list(self._make_values(name, own.shares.get(name), sightings, distinct))
            for position, (owner, value) in enumerate(tied[tie]):
                is_weight = self.manifest.is_weight(name) and not (
                    position and self.manifest.weights
                )
                values.append((self.manifest.name_in_file(name, listing, owner), value, is_weight))
        return listing, values

    def _number(self, text: str | None) -> int | None:
        if text is not None and text not in self._numbers:
            self._numbers[text] = len(self.manifest.parts)
            self.manifest.parts.append(text)
        return None if text is None else self._numbers[text]

    def _make_values(
        self, name: str, own: Share | None, sightings: list[Any], distinct: _Values
    ) -> Iterator[tuple[int, "Value"]]:
        """Each distinct value of a tensor, after the lowest rank that has it."""
        from ballast._checkpoint import Value

        holders: dict[object, list[int]] = {}
        for rank, sighting in enumerate(sightings):
            if sighting:
                holders.setdefault(sighting.identity, []).append(rank)
        for shards, ranks in distinct.items():
            element, shape, selection, *_ = sightings[owner := ranks[0]]
            if own and selection is None and len(ranks) == len(sightings):
                yield owner, own.value
                continue
            selections: list[_ranks.Selection | None] = [None] * len(sightings)
            for replicas in map(holders.__getitem__, shards):
                # The choice varies by name, so that all replicas have work.
                writer = replicas[zlib.crc32(name.encode()) % len(replicas)]
                selections[writer] = sightings[writer].selection or [[[0, size]] for size in shape]
            held = own.value if own and selections[self._ranks.rank] is not None else None
            yield owner, Value.spread(name, element, shape, selections, held)


def _find_values(sightings: list[Any]) -> _Values:
    # For each mesh and each place in the tensor, the distinct shards there.
    meshes: dict[object, dict[str, list[object]]] = {}
    positions = {}
    for rank, each in enumerate(sightings):
        if each:
            mesh = (rank,) if each.selection is None else each.mesh
            shards = meshes.setdefault(mesh, {}).setdefault(str(each.selection), [])
            shards += [] if each.identity in shards else [each.identity]
            positions[rank] = mesh, shards.index(each.identity)
    made = {
        (mesh, index): frozenset(x[index if index < len(x) else 0] for x in meshes[mesh].values())
        for mesh, index in set(positions.values())
    }
    values: _Values = {}
    for rank, position in positions.items():
        values.setdefault(made[position], []).append(rank)
    return values


def merge(
    ranks: _ranks.Ranks,
    head: Path,
    live: State,
    tags: Mapping[str, State],
    *,
    weights: str | None = None,
    order: list[str] | None = None,
) -> "Checkpoint":
    """Collective. Each tag may become a delta from those before it. `order` is that of a load."""
    states = [live, *tags.values()]
    answers = ranks.gather(
        lambda: [str(head), list(tags), [_describe(x, ranks.count == 1) for x in states]]
    )
    told = [answer[1:] for answer in answers]
    names = told[0][0]
    for rank, (path, theirs, _) in enumerate(answers):
        if path != answers[0][0]:
            raise Error(
                f"rank 0 saves to {answers[0][0]!r} and rank {rank} to {path!r}; all ranks "
                "have to give one path, unless each saves alone"
            )
        if different := set(names).symmetric_difference(theirs):
            raise Error(f"only one of ranks 0 and {rank} has the tag {min(different)!r}")

    merger = _Merger(ranks, weights)
    manifest = merger.manifest
    manifest.live, values = merger.merge(live, [described[0] for _, described in told])
    first = [(name, value) for name, value, is_weight in values if is_weight]
    rest = [(name, value) for name, value, is_weight in values if not is_weight]
    saved_tags = [(STATE, rest)] if rest else []
    listings = {}
    for tag in names:
        theirs = [described[1 + own.index(tag)] for own, described in told]
        listings[tag], values = merger.merge(tags[tag], theirs)
        saved_tags.append((tag, [(name, value) for name, value, _ in values]))
    manifest.tags = {tag: listings[tag] for tag in order or names}
    checkpoint = _files.library()[0].of_values(first, saved_tags)
    checkpoint.metadata = {STATE: manifest.to_text()}
    return checkpoint
