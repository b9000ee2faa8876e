"""Tags that keep data.

A tag maps names to entries, and tags share an entry wherever their values are known to be equal:
after a `copy`, on a promise, or because a backup compared them. Three rules keep that unseen:

- An entry is overwritten only by the one tag that holds it.
- An entry that is lent for writing is never shared. It stays with its tag while the loan lasts, so
  the borrower sees later backups, as with a dictionary of tensors.
- Two names of a tag share an entry only if they were tied.

Each op checks and allocates first, and only then writes.
"""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import torch

from ballast._error import Error
from ballast.backuper_hints import History, broken_promise
from ballast.backuper_memory import Block, Entry, Layout, Mover, Region, are_plain
from ballast.backuper_source import Live, Sharding, Source


@dataclass
class _Tag:
    entries: dict[str, Entry] = field(default_factory=dict)
    shardings: dict[str, Sharding] = field(default_factory=dict)
    # Whether it was lent for writing since it was last filled. It then likely will be again, which
    # would undo any sharing that a comparison found.
    was_lent: bool = False
    # While its entries are being overwritten, and for good if that fails.
    is_torn: bool = False


@dataclass(slots=True)
class _Value:
    """What some tied names of a tag are about to hold."""

    names: list[str]
    origin: Region
    version: object
    wants_pinned: bool
    # An entry that has this value already, and may be shared.
    twin: Entry | None


class DataTags:
    def __init__(self, mover: Mover, history: History, check_skipped: bool) -> None:
        self._mover = mover
        self._history = history
        self._check_skipped = check_skipped
        self._tags: dict[str, _Tag] = {}
        # Blocks that no tag holds any more. Fresh memory costs page faults, or pinning.
        self._spares: dict[tuple[int, bool], list[Block]] = {}
        self.totals: Counter[str] = Counter()

    def names(self) -> list[str]:
        return [name for name, tag in self._tags.items() if not tag.is_torn]

    def held_bytes(self) -> int:
        spare = sum(block.nbytes for blocks in self._spares.values() for block in blocks)
        return spare + sum(entry.layout.nbytes for entry in self._entries())

    def backup(self, name: str, source: Source) -> None:
        promised = self._history.promised(source)
        known = self._history.unchanged(promised)
        self._leave_to_source(source)
        tag = self._target(name)
        shared = self._entries(besides=tag)
        by_version = {entry.version: entry for entry in shared if not entry.is_in_doubt}
        by_version |= {entry.version: entry for entry in tag.entries.values()}

        twins, guesses = {}, {}
        for live in source.tensors:
            entry = by_version.get(self._history.last_version(live))
            if entry is None:
                continue
            if live in known:
                twins[live] = entry
            elif entry in shared and not tag.was_lent and are_plain(live, entry):
                guesses[live] = entry
        self._check(twins)
        same = self._mover.equal(list(guesses.items()))
        twins.update(itertools.compress(guesses.items(), same))

        versions = known | {live: twin.version for live, twin in twins.items()}
        values = [
            _Value(
                live.names,
                live,
                versions.setdefault(live, object()),
                wants_pinned=not live.is_on_host,
                twin=twins.get(live),
            )
            for live in source.tensors
        ]
        self.totals["backup"] += self._fill(name, tag, values, source.by_name, source.shardings)
        self._history.record(versions, promised)
        sizes = {live.layout.nbytes for live in source.tensors}
        self._spares = {key: blocks for key, blocks in self._spares.items() if key[0] in sizes}

    def restore(self, name: str, source: Source) -> None:
        tag = self._find(name)
        for tensor in source.by_name:
            if tensor not in tag.entries:
                raise Error(f"tensor {tensor!r} was not in the source when {name!r} was backed up")
            source.require_type(tensor, tag.entries[tensor].layout, tag.shardings.get(tensor), name)
        promised = self._history.promised(source)
        known = self._history.unchanged(promised)
        self._leave_to_source(source)
        self._settle(tag)

        # Of names that were tied after the backup, the last wins.
        entries = {live: tag.entries[live.names[-1]] for live in source.tensors}
        kept = {live: entries[live] for live in known if known[live] is entries[live].version}
        self._check(kept)
        writes = [(live, entry) for live, entry in entries.items() if live not in kept]

        self._history.mark_written()
        torch.autograd.graph.increment_version([t for live, _ in writes for t in live.versioned])
        for overlaps in (False, True):
            pairs = [(live, entry) for live, entry in writes if live.overlaps == overlaps]
            self.totals["restore"] += self._mover.copy(pairs, in_order=overlaps)
        self._history.record({live: entry.version for live, entry in entries.items()}, promised)

    def copy(self, src_name: str, dst_name: str) -> None:
        origin = self._find(src_name)
        if src_name == dst_name:
            return
        self._mover.wait()
        self._settle(origin)
        tag = self._target(dst_name)
        values = []
        for entry, names in _names_by_entry(origin).items():
            twin = tag.entries.get(names[0])
            if twin is None or twin.version is not entry.version:
                twin = None if entry.is_in_doubt else entry
            values.append(_Value(names, entry, entry.version, entry.block.is_pinned, twin))
        self.totals["copy"] += self._fill(dst_name, tag, values, origin.entries, origin.shardings)

    def get(self, name: str, read_only: bool) -> dict[str, torch.Tensor]:
        tag = self._find(name)
        if not read_only:
            self._unshare(tag)
            tag.was_lent = True
        tensors = {tensor: entry.lend(read_only) for tensor, entry in tag.entries.items()}
        for tensor, sharding in tag.shardings.items():
            tensors[tensor] = sharding.wrap(tensors[tensor])
        return tensors

    def drop(self, name: str) -> None:
        if name not in self._tags:
            raise self._unknown(name)
        del self._tags[name]
        self._spares.clear()

    def _unknown(self, name: str) -> Error:
        known = ", ".join(map(repr, self.names()))
        advice = f"the tags are {known}" if known else f"call backup({name!r}) first"
        return Error(f"unknown tag {name!r}; {advice}")

    def _find(self, name: str) -> _Tag:
        if name not in self._tags:
            raise self._unknown(name)
        if self._tags[name].is_torn:
            raise Error(f"tag {name!r} is empty, since a backup or copy into it failed halfway")
        return self._tags[name]

    def _target(self, name: str) -> _Tag:
        tag = self._tags.get(name) or _Tag()
        self._settle(tag)
        return tag

    def _entries(self, besides: _Tag | None = None) -> set[Entry]:
        others = (tag.entries.values() for tag in self._tags.values() if tag is not besides)
        return set(itertools.chain.from_iterable(others))

    def _allocate(self, layout: Layout, is_pinned: bool, version: object) -> Entry:
        spares = self._spares.get((layout.nbytes, is_pinned))
        return Entry(spares.pop() if spares else Block(layout.nbytes, is_pinned), layout, version)

    def _duplicate(self, entries: Iterable[Entry]) -> dict[Entry, Entry]:
        copies = {
            entry: self._allocate(entry.layout, entry.block.is_pinned, entry.version)
            for entry in entries
        }
        if copies:
            # A device may still be reading a spare block, through a tensor that was lent.
            self._mover.wait()
            self.totals["copy"] += self._mover.copy((new, old) for old, new in copies.items())
        return copies

    def _fill(
        self,
        name: str,
        tag: _Tag,
        values: list[_Value],
        order: Iterable[str],
        shardings: dict[str, Sharding],
    ) -> int:
        """Makes the values all that the tag holds, and returns the bytes that this moved."""
        shared = self._entries(besides=tag)
        # A loan goes on under its own name. Other entries go first to those who need no copy.
        taken: set[Entry] = set()
        chosen: dict[int, Entry] = {}

        def offer(index: int, entry: Entry) -> None:
            if index not in chosen and entry not in taken:
                chosen[index] = entry
                taken.add(entry)

        owned = [
            (index, value, entry)
            for index, value in enumerate(values)
            if (entry := tag.entries.get(value.names[0])) and entry not in shared
        ]
        for index, value, entry in owned:
            if entry.has_writers and entry.layout.has_type_of(value.origin.layout):
                offer(index, entry)
        for index, value in enumerate(values):
            if value.twin and not value.twin.has_writers:
                offer(index, value.twin)
        for index, value, entry in owned:
            if (
                entry.layout == value.origin.layout
                and entry.block.is_pinned >= value.wants_pinned
                and not (entry.has_readers or entry.has_writers)
            ):
                offer(index, entry)

        entries: dict[str, Entry] = {}
        fresh: list[tuple[Entry, Region]] = []
        overwritten: list[tuple[Entry, _Value]] = []
        for index, value in enumerate(values):
            entry = chosen.get(index)
            if entry is None:
                entry = self._allocate(value.origin.layout, value.wants_pinned, value.version)
                fresh.append((entry, value.origin))
            elif entry.version is not value.version:
                overwritten.append((entry, value))
            entries.update(dict.fromkeys(value.names, entry))
        filled = _Tag({tensor: entries[tensor] for tensor in order}, shardings)

        moved = self._mover.copy(fresh)
        if overwritten:
            self._tags[name] = _Tag(is_torn=True)
            for entry, _ in overwritten:
                entry.note_overwrite()
            try:
                moved += self._mover.copy((entry, value.origin) for entry, value in overwritten)
            except BaseException as error:
                error.add_note(f"tag {name!r} was being overwritten, and is now empty")
                raise
            for entry, value in overwritten:
                entry.version = value.version
        self._tags[name] = filled

        for entry in set(tag.entries.values()) - shared - taken:
            if not (entry.has_readers or entry.has_writers):
                block = entry.block
                self._spares.setdefault((block.nbytes, block.is_pinned), []).append(block)
        return moved

    def _unshare(self, tag: _Tag) -> None:
        """Makes the copies that sharing has put off."""
        shared = self._entries(besides=tag)
        copies = self._duplicate(
            entry
            for entry in _names_by_entry(tag)
            if entry in shared or (entry.has_readers and not entry.has_writers)
        )
        tag.entries = {tensor: copies.get(entry, entry) for tensor, entry in tag.entries.items()}

    def _settle(self, tag: _Tag) -> None:
        """Makes the versions of the tag's entries true, for the length of this op."""
        doubted = {entry for entry in tag.entries.values() if entry.is_in_doubt}
        if not doubted:
            return
        # Under a promise a version saves later copies, so it is worth a comparison to keep it.
        witnesses = self._entries() if self._history.has_promises else set()
        by_version = {entry.version: entry for entry in witnesses if not entry.is_in_doubt}
        pairs = [
            (entry, by_version[entry.version]) for entry in doubted if entry.version in by_version
        ]
        # A loan that ends during the comparison may still have been written after it.
        lent = {entry for entry in doubted if entry.has_writers}
        intact = {entry for entry, _ in itertools.compress(pairs, self._mover.equal(pairs))}
        for entry in doubted:
            if entry not in intact:
                entry.version = object()
            entry.is_in_doubt = entry in lent

    def _leave_to_source(self, source: Source) -> None:
        """Where a tensor from `get` has become part of the source, its tag takes a copy. Otherwise
        restoring one tag would change another."""
        lent = [entry for entry in self._entries() if entry.has_writers or entry.has_readers]
        if not lent:
            return
        starts = sorted(live.address for live in source.tensors if live.span)
        copies = self._duplicate(
            entry
            for entry in lent
            if bisect.bisect_left(starts, entry.address)
            < bisect.bisect_left(starts, entry.address + entry.layout.nbytes)
        )
        for entry, copy in copies.items():
            entry.move_to(copy.block)

    def _check(self, skipped: Mapping[Live, Entry]) -> None:
        if not self._check_skipped:
            return
        for live, same in zip(skipped, self._mover.equal(list(skipped.items())), strict=True):
            if not same:
                self._history.mark_written()
                raise broken_promise(live.names[0])


def _names_by_entry(tag: _Tag) -> dict[Entry, list[str]]:
    result: dict[Entry, list[str]] = {}
    for name, entry in tag.entries.items():
        result.setdefault(entry, []).append(name)
    return result
