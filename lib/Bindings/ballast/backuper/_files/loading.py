"""Decides what a load takes from a checkpoint: which entries and tags, and which rank's.

As many ranks as saved a checkpoint each get their own state back. Another number of ranks gets:

    what all ranks had alike, or in shards     that
    a generator                                its own rank's; a new rank keeps the one that it has,
                                               unless all ranks had one stream then and have one now
    a module's buffers, such as BatchNorm's    its own rank's; a new rank gets rank 0's
    a module that was split into stages        the tensors of its own names, from any stage
    anything else                              an error, unless `rank=` says whose to take
"""

import zlib
from pathlib import PurePath
from typing import Any, NamedTuple

import torch

from ballast import _ranks, _wrappers
from ballast._error import Error
from ballast._manifest import STATE, Leaf, Listing, Manifest, Part
from ballast._reading import Checkpoint
from ballast.backuper._contents import Tag
from ballast.backuper._files.names import Names
from ballast.backuper._files.staging import Saved, Staging
from ballast.backuper._run.entries import Entry, GeneratorEntry
from ballast.backuper._run.mapping import Reading, as_torch, describe_leaf, is_within
from ballast.backuper._run.modules import ModuleEntry
from ballast.backuper._run.optimizers import OptimizerEntry
from ballast.backuper._run.tags import RunTags
from ballast.backuper._run.targets import Outlines
from ballast.backuper._run.values import ValueEntry
from ballast.backuper._tags import DataTags, Only, require_whole


class Request(NamedTuple):
    """The options of a load."""

    only: Only
    with_tags: bool
    rank: int | None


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
        self._left_out: set[str] = set()
        if isinstance(tags, RunTags):
            chosen = tags.run.entries(request.only)
            self._left_out = tags.run.entries().keys() - chosen.keys()
            self._entries = {key: entry for key, entry in chosen.items() if entry.is_saved}
            self._readings = tags.run.read_all(self._entries.values())
            named = (pair for each in self._readings.values() for pair in each.tensors.items())
            self._live = {name: as_torch(name, value) for name, value in named}
        else:
            require_whole(request.only)
            source, _ = tags.read_live(None)
            self._live = dict(zip(source.names, source.yielded, strict=True))
        # One of each shape and placement.
        self._sharded = list(
            {x._spec: x for x in self._live.values() if _wrappers.is_dtensor(x)}.values()
        )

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
        names = Names(staging, saved, self._manifest, self._live, self._choose_for_tensor)
        if not isinstance(self._tags, RunTags):
            self._stage_source(staging, names, saved)
            staging.fill(held, None)
            return
        listed = saved.listing.entries
        if listed is None:
            parts = self._stage_by_names(names, saved)
        # Without some of its entries, a tag would seem to roll them back, and not do so.
        elif saved.name == STATE or self._left_out.isdisjoint(listed):
            parts = self._stage_entries(staging, names, saved)
        else:
            return
        if listed is None or saved.name == STATE:
            is_partial = self._request.only is not None or not parts.keys() >= self._entries.keys()
        else:
            is_partial = saved.listing.is_partial
        if parts or listed == {} or saved.name == STATE:
            staging.fill(held, Outlines(parts, is_partial))

    def _choose_rank(self, subject: str, *, is_precious: bool) -> int:
        """Whose value this rank gets, of something that differs. Losing the others may matter."""
        count = self._manifest.rank_count
        if count == self._ranks.count:
            return self._ranks.rank
        if self._request.rank is None:
            raise Error(
                f"{subject} differs between the {count} ranks that saved it, and there are now "
                f"{self._ranks.count}; only= leaves it out, and rank=0 gives all of them rank 0's"
            )
        self.is_complete &= not is_precious
        return self._request.rank

    def _choose_for_tensor(self, name: str) -> int:
        return self._choose_rank(f"tensor {name!r}", is_precious=True)

    def _stage_source(self, staging: Staging, names: Names, saved: Saved) -> None:
        names.stage_source()
        is_run = self._manifest.weights is not None
        unused = {x for x in names.list_unused() if not (is_run and x.startswith("/"))}
        if saved.name == STATE:
            self._unexpected = unused
        else:
            # A tag may have more names than the source. Those of other ranks' sources stay there.
            for name in sorted(unused - self._checkpoint.tensors.keys()):
                staging.add(name, str, None)
        self.is_complete &= saved.listing.entries is None

    def _stage_by_names(self, names: Names, saved: Saved) -> dict[str, Part]:
        """For a checkpoint that has no entries. A module's names may have any prefix."""
        parts, prefixes = {}, []
        for key, entry in self._entries.items():
            state, _, tensors = self._readings[key]
            prefix = names.find_prefix(key, list(tensors))
            if saved.name != STATE and prefix is None:
                continue
            if not tensors or not isinstance(entry, ModuleEntry | ValueEntry):
                raise Error(f"it has only tensors, and no state for {key!r}; only= loads a module")
            prefixes.append(f"{key}." if prefix is None else prefix)
            parts[key] = names.stage_entry(key, state, prefixes[-1])
        unused = names.list_unused()
        self.is_complete &= not unused
        if saved.name == STATE:
            # The plain values of a pickle are listed as metadata.
            named = tuple(filter(None, prefixes))
            unused |= {
                x for x in self._checkpoint.metadata if x.startswith(named) or "_extra_state" in x
            }
            is_whole = self._request.only is None
            self._unexpected = {
                x
                for x in unused
                if is_whole or (x.startswith(tuple(prefixes)) and not x.startswith("/"))
            }
        return parts

    def _stage_entries(self, staging: Staging, names: Names, saved: Saved) -> dict[str, Part]:
        listed, is_live = saved.listing.entries or {}, saved.name == STATE
        if is_live and (lacking := self._entries.keys() - listed.keys()):
            raise Error(f"it has no entry {min(lacking)!r}; only= loads the others")
        parts = {}
        for key, numbers in listed.items():
            entry = self._entries.get(key)
            versions = {x: self._manifest.part(x) for x in dict.fromkeys(numbers) if x is not None}
            first = next(iter(versions.values()))
            if entry is None and self._request.only is not None:
                self.is_complete = False
            elif entry is None and "path" not in first.notes:
                self._unexpected.update([key] if is_live else [])
                self.is_complete &= is_live
            elif (
                isinstance(entry, ModuleEntry)
                and len(numbers) != self._ranks.count
                and self._request.rank is None
                and any(x.leaves.keys() != first.leaves.keys() for x in versions.values())
            ):
                parts[key] = names.stage_entry(key, self._readings[key].state, f"{key}.")
                stages = (name for part in versions.values() for name in part.leaves)
                self._unexpected.update(x for x in stages if is_live and x not in self._live)
            elif (rank := self._find_rank(key, entry, first, saved.listing)) is not None:
                if (number := numbers[rank]) is not None:
                    parts[key] = self._stage_part(staging, entry, versions[number], saved, rank)
                elif entry and is_live:
                    raise Error(f"its rank {rank} has no entry {key!r}")
            else:
                parts[key] = self._stage_as_it_is(staging, key)
        return parts

    def _stage_as_it_is(self, staging: Staging, key: str) -> Part:
        """Gives a new rank's generator the state that it has now, also in each tag."""
        state, outline, tensors = self._readings[key]
        for name in tensors:
            staging.add_value(name, self._live[name])
        leaves = {name: describe_leaf(name, value) for name, value in tensors.items()}
        return Part(outline, leaves, self._entries[key].take_notes(state))

    def _find_rank(
        self, key: str, entry: Entry | None, first: Part, listing: Listing
    ) -> int | None:
        """None leaves the entry as it is."""
        numbers, rank = (listing.entries or {})[key], self._ranks.rank
        varying = [name for name in listing.owners if is_within(name, [key])]
        has_one_outline = len(set(numbers) - {None}) == 1
        is_shared = has_one_outline and not varying and key not in self._apart
        if is_shared and len(numbers) != self._ranks.count:
            return next(index for index, number in enumerate(numbers) if number is not None)
        if isinstance(entry, GeneratorEntry):
            return rank if rank < len(numbers) else None
        buffers = first.notes.get("buffers", {})
        if (
            isinstance(entry, ModuleEntry)
            and has_one_outline
            and all(entry.path_of(x) in buffers for x in varying)
        ):
            # A copy of the weights alone has only rank 0's buffers.
            has_others = (
                not varying or self._manifest.weights is None or STATE in self._checkpoint.tags
            )
            return rank if rank < len(numbers) and has_others else 0
        return self._choose_rank(
            repr(key), is_precious=isinstance(entry, ModuleEntry | OptimizerEntry)
        )

    def _stage_part(
        self, staging: Staging, entry: Entry | None, part: Part, saved: Saved, rank: int
    ) -> Part:
        owner, leaves = entry or Entry("", None), {}

        def locate(name: str) -> str:
            return self._manifest.name_in_file(name, saved.listing, rank)

        for name, leaf in part.leaves.items():
            live, like = self._live.get(name), owner.parameter_of(name)
            if like is None and leaf.split:
                like = self._find_sharded(staging.find(locate(name)), leaf)
            # An optimizer of sharded parameters may keep plain state on purpose.
            elif leaf.split is None and part.notes.get("is_sharded"):
                like = None
            pattern = staging.add(name, locate, live, like, leaf)
            if live is None and not _wrappers.is_dtensor(pattern):
                device = str(owner.device_for(name, leaf, tuple(pattern.shape)))
            else:
                device = describe_leaf(name, like if live is None else live).device
            leaves[name] = leaf._replace(device=device, split=Leaf.of(pattern).split)
        notes = dict(part.notes)
        if isinstance(entry, OptimizerEntry):
            notes["is_sharded"] = entry.take_notes(None)["is_sharded"]
        return Part(part.outline, leaves, notes)

    def _find_sharded(self, info: Any, leaf: Leaf) -> torch.Tensor | None:
        """For a `DTensor` with no parameter to follow, the live one that is most like it."""

        def rate(tensor: torch.Tensor) -> tuple[bool, bool]:
            has_shape = info is not None and tensor.shape == info.shape
            return has_shape, Leaf.of(tensor).split == leaf.split

        return max(self._sharded, key=rate, default=None)
