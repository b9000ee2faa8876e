"""Decides what a load takes from a checkpoint: which entries and tags, and which rank's.

As many ranks as saved a checkpoint each get their own state back. Another number of ranks gets:

    what all ranks had alike, or in shards     that
    a generator                                its own rank's; a new rank keeps the one that it has,
                                               unless all ranks had one stream then and have one now
    a module's buffers, such as BatchNorm's    its own rank's; a new rank gets rank 0's
    anything else                              an error, unless `rank=` says whose to take

A checkpoint that Ballast did not save from nested state has only names to go by. It can fill a
backuper from `create`, and of one from `of` the modules and tensors.
"""

import zlib
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

import torch

from ballast import _ranks, _wrappers
from ballast._error import Error
from ballast._manifest import STATE, Leaf, Listing, Manifest, Part
from ballast._reading import Checkpoint
from ballast.backuper._contents import Tag
from ballast.backuper._entries import Entry, GeneratorEntry, ModuleEntry, ValueEntry
from ballast.backuper._run import Outlines, Reading, RunTags, as_torch, describe_leaf, is_within
from ballast.backuper._staging import Saved, Staging
from ballast.backuper._tags import DataTags, Only, require_whole


class Request(NamedTuple):
    """The options of a load."""

    only: Only
    with_tags: bool
    rank: int | None


def _find_ties(tensors: Mapping[str, torch.Tensor]) -> dict[str, list[str]]:
    """For each name, all names of its tensor."""
    groups: dict[object, list[str]] = {}
    for name, tensor in tensors.items():
        inner = _wrappers.flatten(name, tensor)[0][1]
        groups.setdefault((inner.data_ptr(), tensor.shape, tensor.stride()), []).append(name)
    return {name: names for names in groups.values() for name in names}


class Loading:
    """One rank's part in a load. Call `compare_generators`, `fill` and `agree`, in that order."""

    def __init__(
        self, tags: DataTags, checkpoint: Checkpoint, ranks: _ranks.Ranks, request: Request
    ) -> None:
        self._tags, self._checkpoint, self._ranks, self._request = tags, checkpoint, ranks, request
        self._manifest = Manifest.find(checkpoint.metadata) or Manifest()
        if request.rank is not None and not 0 <= request.rank < self._manifest.rank_count:
            raise Error(f"it has {self._manifest.rank_count} ranks, and no rank {request.rank}")
        # The entries or tensors of the live state that this rank has no place for.
        self._unexpected: set[str] = set()
        # Whether a save over the checkpoint would lose nothing.
        self.is_complete = not checkpoint._native.missing_tags()
        self._entries: dict[str, Entry] = {}
        self._readings: dict[str, Reading] = {}
        self._apart: set[str] = set()
        if isinstance(tags, RunTags):
            self._entries = {k: x for k, x in tags.run.entries(request.only).items() if x.is_saved}
            self._readings = tags.run.read_all(self._entries.values())
            named = (pair for each in self._readings.values() for pair in each.tensors.items())
            self._live = {name: as_torch(name, value) for name, value in named}
        else:
            require_whole(request.only)
            source, _ = tags.read_live(None)
            self._live = dict(zip(source.names, source.yielded, strict=True))
        self._ties = _find_ties(self._live)
        self._sharded = [x for x in self._live.values() if _wrappers.is_dtensor(x)]

    def compare_generators(self) -> None:
        """Collective. Finds the generators that were seeded by rank, which have to stay apart."""

        def hash_states() -> dict[str, int]:
            return {
                key: zlib.crc32(
                    ascii([x.outline, *(t.tolist() for t in x.tensors.values())]).encode()
                )
                for key, x in self._readings.items()
                if isinstance(self._entries[key], GeneratorEntry)
            }

        own, *others = self._ranks.gather(hash_states)
        self._apart = {key for key in own if any(x.get(key, own[key]) != own[key] for x in others)}

    def fill(self, held: dict[str, Tag]) -> list[str]:
        """Holds the live state as `STATE`, and the tags, whose names it returns."""
        checkpoint, manifest = self._checkpoint, self._manifest
        missing = checkpoint._native.missing_tags()
        if missing and (
            self._request.with_tags or (STATE in missing and self._request.only is None)
        ):
            advice = "only= and tags=False load" if STATE in missing else "tags=False loads"
            raise Error(f"its '.tag' files are gone; {advice} what is left")
        for name, values in reversed(list(checkpoint.tags.items())):
            if name == STATE:
                continue
            # A store's `verify_only` tag has no data.
            if self._request.with_tags and all(x.has_data for x in values.tensors.values()):
                holders = dict.fromkeys(values.tensors, values)
                self._fill(held, Saved(name, manifest.tags.get(name, Listing()), holders))
            self.is_complete &= name in held
        both = filter(None, (checkpoint, checkpoint.tags.get(STATE)))
        self._fill(held, Saved(STATE, manifest.live, {name: x for x in both for name in x.tensors}))
        return [
            x for x in dict.fromkeys([*manifest.tags, *checkpoint.tags]) if x in held and x != STATE
        ]

    def agree(self) -> None:
        """Collective. Fails if a rank has failed, or if something has no place on any rank."""
        files = [
            PurePath(x.decode(errors="replace")).name for x in self._checkpoint._native.files()
        ]
        identity = zlib.crc32(ascii((files, dict(self._checkpoint.metadata))).encode())
        told = self._ranks.gather(lambda: [identity, list(self._unexpected), self.is_complete])
        if any(theirs != identity for theirs, _, _ in told):
            raise Error("the ranks have opened different checkpoints")
        if unexpected := self._unexpected.intersection(*(names for _, names, _ in told)):
            more = f" and {len(unexpected) - 1} more" if len(unexpected) > 1 else ""
            advice = "; only= loads some of its entries" if self._entries else ""
            raise Error(f"it has {min(unexpected)!r}{more}, which the backuper lacks{advice}")
        self.is_complete = all(is_complete for _, _, is_complete in told)

    def _fill(self, held: dict[str, Tag], saved: Saved) -> None:
        staging = Staging(self._tags, saved)
        if not isinstance(self._tags, RunTags):
            self._stage_source(staging, saved)
            staging.fill(held, None)
            return
        has_entries = saved.listing.entries is not None
        parts = (self._stage_entries if has_entries else self._stage_by_names)(staging, saved)
        is_partial = (
            saved.listing.is_partial
            or self._request.only is not None
            or not parts.keys() >= (saved.listing.entries or self._entries).keys()
        )
        if parts or saved.name == STATE:
            staging.fill(held, Outlines(parts, is_partial))

    def _choose_rank(self, subject: str, differs: bool, fallback: int | None = None) -> int:
        """Which saved rank's state this rank gets."""
        count, rank = self._manifest.rank_count, self._ranks.rank
        if count == self._ranks.count or (fallback is not None and rank < count):
            return rank
        chosen = self._request.rank if differs and fallback is None else 0
        if chosen is None:
            raise Error(
                f"{subject} differs between the {count} ranks that saved it, and there are now "
                f"{self._ranks.count}; rank=0 gives all of them rank 0's"
            )
        return chosen

    def _locator(self, saved: Saved, in_file: Callable[[str], str]) -> Callable[[str], str]:
        """Finds tensors by name alone. Of tied names, the file needs only one."""

        def locate(part: str) -> str:
            for name in map(in_file, [part, *self._ties.get(part, ())]):
                rank = self._choose_rank(f"tensor {name!r}", name in saved.listing.owners)
                if (
                    stored := self._manifest.name_in_file(name, saved.listing, rank)
                ) in saved.holders:
                    return stored
            return self._manifest.name_in_file(in_file(part), Listing(), 0)

        return locate

    def _list_unused(self, staging: Staging, saved: Saved) -> set[str]:
        """Leaves out the values of other ranks, and further names of tensors that were used."""
        ranks = range(self._manifest.rank_count)
        others = {
            self._manifest.name_in_file(x, saved.listing, rank)
            for x in saved.listing.owners
            for rank in ranks
        }
        return {
            name
            for name, holder in saved.holders.items()
            if name not in staging.used
            and holder.tensors[name].tied_to not in staging.used
            and name not in others
        }

    def _stage_source(self, staging: Staging, saved: Saved) -> None:
        """For a backuper from `create`. Of a whole run, it takes the weights."""
        weights = self._manifest.weights
        locate = self._locator(saved, lambda name: f"{weights}.{name}" if weights else name)
        for name, live in self._live.items():
            first = _wrappers.flatten(name, live)[0][0]
            if saved.name != STATE and not staging.find(locate(first)):
                continue
            pattern = staging.add(name, locate, live, live)
            if saved.name == STATE and pattern is not live:
                raise Error(
                    f"tensor {name!r} is {live.dtype} {list(live.shape)}, but the checkpoint has "
                    f"{pattern.dtype} {list(pattern.shape)}"
                )
        unused = {
            x for x in self._list_unused(staging, saved) if not (weights and x.startswith("/"))
        }
        if saved.name == STATE:
            self._unexpected = unused
        else:
            # A tag may have more names than the source. Those of other ranks' sources stay there.
            for name in sorted(unused - self._checkpoint.tensors.keys()):
                staging.add(name, str, None, None)
        self.is_complete &= saved.listing.entries is None

    def _stage_by_names(self, staging: Staging, saved: Saved) -> dict[str, Part]:
        """Each entry keeps the outline that it has now."""
        parts, prefixes = {}, []
        for key, entry in self._entries.items():
            tensors, prefix = self._readings[key].tensors, f"{key}."
            bare = sum(name.removeprefix(prefix) in saved.holders for name in tensors)
            full = sum(name in saved.holders for name in tensors)
            if saved.name != STATE and not bare and not full:
                continue
            if not tensors or not isinstance(entry, ModuleEntry | ValueEntry):
                raise Error(f"it has only tensors, and no state for {key!r}; only= loads a module")
            cut = len(prefix) if bare > full else 0
            prefixes.append(prefix[cut:])
            locate = self._locator(saved, lambda name, cut=cut: name[cut:])  # type: ignore[misc]
            for name in tensors:
                staging.add(name, locate, self._live[name], self._live[name])
            leaves = {name: describe_leaf(name, value) for name, value in tensors.items()}
            parts[key] = Part(self._readings[key].outline, leaves)
        unused = self._list_unused(staging, saved)
        self.is_complete &= not unused
        if saved.name == STATE:
            is_whole = self._request.only is None
            self._unexpected = {x for x in unused if is_whole or x.startswith(tuple(prefixes))}
        return parts

    def _stage_entries(self, staging: Staging, saved: Saved) -> dict[str, Part]:
        listed, only = saved.listing.entries or {}, self._request.only
        if saved.name == STATE and (lacking := self._entries.keys() - listed.keys()):
            raise Error(f"it has no entry {min(lacking)!r}; only= loads the others")
        parts = {}
        for key, numbers in listed.items():
            entry = self._entries.get(key)
            first = self._manifest.part(next(x for x in numbers if x is not None))
            if entry is None and only is not None:
                self.is_complete = False
            elif entry is None and not first.notes.get("is_value"):
                self._unexpected.update([key] if saved.name == STATE else [])
                self.is_complete &= saved.name == STATE
            elif (rank := self._find_rank(key, entry, first, saved.listing)) is not None:
                if (number := numbers[rank]) is not None:
                    parts[key] = self._stage_part(staging, entry, number, saved.listing, rank)
                elif entry and saved.name == STATE:
                    raise Error(f"its rank {rank} has no entry {key!r}")
        return parts

    def _find_rank(
        self, key: str, entry: Entry | None, first: Part, listing: Listing
    ) -> int | None:
        """None leaves the entry as it is."""
        numbers = (listing.entries or {})[key]
        varying = [name for name in listing.owners if is_within(name, [key])]
        has_one_outline = len(set(numbers) - {None}) == 1
        is_shared = has_one_outline and not varying and key not in self._apart
        if is_shared and len(numbers) != self._ranks.count:
            return next(rank for rank, number in enumerate(numbers) if number is not None)
        if isinstance(entry, GeneratorEntry):
            return self._ranks.rank if self._ranks.rank < len(numbers) else None
        are_buffers = isinstance(entry, ModuleEntry) and all(
            entry.is_buffer(x, first) for x in varying
        )
        return self._choose_rank(repr(key), True, 0 if are_buffers and has_one_outline else None)

    def _stage_part(
        self, staging: Staging, entry: Entry | None, number: int, listing: Listing, rank: int
    ) -> Part:
        part, leaves = self._manifest.part(number), {}
        owner = entry or Entry("", None)

        def locate(name: str) -> str:
            return self._manifest.name_in_file(name, listing, rank)

        for name, leaf in part.leaves.items():
            live = like = self._live.get(name)
            if live is None and (like := owner.parameter_of(name)) is None and leaf.split:
                like = self._find_sharded(staging.find(locate(name)), leaf)
            pattern = staging.add(name, locate, live, like, leaf.split)
            if live is not None or (like is not None and _wrappers.is_dtensor(pattern)):
                device = describe_leaf(name, like).device
            else:
                device = str(owner.device_for(name, leaf, tuple(pattern.shape)))
            leaves[name] = Leaf(leaf.kind, device, Leaf.of(pattern).split)
        return Part(part.outline, leaves, part.notes)

    def _find_sharded(self, info: Any, leaf: Leaf) -> torch.Tensor | None:
        """For an object that hides its optimizer: the `DTensor` that is most like the saved one."""
        fitting = [x for x in self._sharded if info and tuple(x.shape) == info.shape]
        return next(
            (x for x in fitting if Leaf.of(x).split == leaf.split), fitting[0] if fitting else None
        )
