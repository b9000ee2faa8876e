"""Tags that keep data: maps the source's tensors to the engine's tracks, and runs the ops.

A tensor's track follows from its name, type and shape, so it survives when the tensor moves. Tied
names use the track of the least of them. Each op checks and allocates first, and only then writes.
"""

import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import torch

from ballast import _store
from ballast._declaring import is_text
from ballast._error import Error
from ballast._manifest import STATE
from ballast._patch import Patch
from ballast.backuper._contents import Contents, Tag, Track, strip
from ballast.backuper._engine import Engine, Temporaries, copy_bits, device_number, is_direct
from ballast.backuper._loans import Loans
from ballast.backuper._patches import element_of, find_changes
from ballast.backuper._promises import Promises
from ballast.backuper._source import Reader, Source, require_names
from ballast.backuper._survey import Layout, Survey

if TYPE_CHECKING:
    from ballast.backuper._run.targets import Outlines

# The keys of some entries, or None for all.
Only: TypeAlias = str | Iterable[str] | None

_FILL_BYTES = 64 << 20


def describe_tag(name: str) -> str:
    return "the checkpoint" if name == STATE else f"tag {name!r}"


def require_whole(only: Only) -> None:
    if only is not None:
        raise Error("only= names entries, which a backuper has if TensorBackuper.of made it")


def require_entry(tag: Tag, name: str, key: str) -> None:
    if tag.outlines is None:
        require_whole(key)
    elif key not in tag.outlines.parts:
        raise Error(f"tag {name!r} has no entry {key!r}; it has {list(tag.outlines.parts)}")


class _Route:
    """How the slots of a survey reach the engine: for a backup, or for a restore from `saved`."""

    def __init__(self, survey: Survey, tracks: list[Track], saved: list[Track] | None) -> None:
        self._slots = survey.slots
        # `batch` points to these.
        self._tracks, self._saved = tracks, saved or tracks
        # The positions of the slots that go through temporaries, in the order yielded.
        self.indirect: list[int] = []
        items = []
        for position, (slot, track, origin) in enumerate(
            zip(survey.slots, tracks, self._saved, strict=True)
        ):
            place = slot.place
            if (
                not is_direct(place, track.layout)
                or origin.layout != track.layout
                or (saved and slot.overlaps)
            ):
                self.indirect.append(position)
            other = None if origin is track else origin.handle
            items.append((track.handle, other, place.address, device_number(place.device) or 0))
        self.batch = _store.Batch(items)

    def stage(self, source: Source) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Points the batch to new temporaries, and returns each after its tensor."""
        temporaries, tensors = Temporaries(), []
        for position in self.indirect:
            slot, layout = self._slots[position], self._saved[position].layout
            self.batch.move(position, *temporaries.add(slot.names[0], layout, slot.place.device))
            tensors.append(source.tensors[slot.indices[0]])
        return list(zip(tensors, temporaries.tensors, strict=True))


class _Binding:
    """The tracks of a survey's slots, and what follows from them."""

    def __init__(self, source: Source, tracks: list[Track]) -> None:
        self.survey, self.names, self.tracks = source.survey, source.names, tracks
        by_slot = dict(zip(self.survey.slots, tracks, strict=True))
        by_part = {part: by_slot[slot] for part, slot in self.survey.by_name.items()}
        self.contents = Contents(dict.fromkeys(self.names), by_part)
        self.backup = _Route(self.survey, tracks, None)
        self.restores: weakref.WeakKeyDictionary[Contents, _Route] = weakref.WeakKeyDictionary()


class DataTags:
    def __init__(self, reader: Reader, engine: Engine, promises: Promises) -> None:
        self._reader = reader
        self._engine = engine
        self._native = engine.native
        self._promises = promises
        # Only the native methods change this, together with the tags themselves.
        self._tags: dict[str, Tag] = {}
        self._loans = Loans(engine.native, self._tags)
        self._numbers = itertools.count()
        self._tracks: weakref.WeakValueDictionary[object, Track] = weakref.WeakValueDictionary()
        self._binding: _Binding | None = None

    def names(self) -> list[str]:
        return list(self._tags)

    def find(self, name: str) -> Tag:
        """The tag, with the engine ready to read it."""
        if name not in self._tags:
            known = ", ".join(map(repr, self._tags))
            advice = f"the tags are {known}" if known else f"call backup({name!r}) first"
            raise Error(f"unknown tag {name!r}; {advice}")
        self._loans.settle()
        return self._tags[name]

    def stats(self) -> tuple[int, int, int, int, int]:
        self._loans.settle()
        self._native.close_unused_tracks()
        return self._native.stats()

    def backup(self, name: str, only: Only = None) -> None:
        source, outlines = self.read_live(only)
        self._take(source, outlines, self._tags, name)

    def read_live(self, only: Only, *, to_save: bool = False) -> tuple[Source, "Outlines | None"]:
        require_whole(only)
        return self._reader.read(), None

    def _take(
        self, source: Source, outlines: "Outlines | None", tags: dict[str, Tag], name: str
    ) -> None:
        self._loans.settle()
        binding = self._bind(source)
        route = binding.backup
        staged = route.stage(source)
        for tensor, temporary in staged:
            copy_bits(temporary, tensor)
        if staged:
            self._engine.wait()
        claim = self._promises.claim(source, route.indirect)
        route.batch.promise(list(claim.unchanged))
        self._loans.leave_to(source.survey, route.indirect)
        number = self._number_for(tags, name)
        tag = Tag(number, binding.contents, source.wrappings, next(self._numbers), outlines)
        self._loans.overwrite(
            name, lambda: self._native.backup(route.batch, number, tags, name, tag, False)
        )
        self._promises.record(source, claim)

    def restore(self, name: str) -> None:
        self.prepare_restore(self.find(name), name)()

    def prepare_restore(self, tag: Tag, name: str) -> Callable[[], None]:
        """Checks that the tag fits, and returns the function that writes it."""
        return self._prepare_writes(self._reader.read_to_write(), tag, name)

    def _prepare_writes(
        self, source: Source, tag: Tag, name: str, then: Callable[[], None] = lambda: None
    ) -> Callable[[], None]:
        route = self._route_from(tag, name, source)
        if tag.outlines or name == STATE:
            self._require_ties(source, tag, name)
        return partial(self._write, source, tag, route, then)

    def _require_ties(self, source: Source, tag: Tag, name: str) -> None:
        """Fails if names that are one tensor now have different values in the tag."""
        tracks = tag.contents.tracks
        for first, *others in (slot.names for slot in source.survey.slots):
            for other in (x for x in others if tracks[x] is not tracks[first]):
                element = element_of(tracks[first].layout.dtype)
                pair = ["pair"], element, tracks[first].handle, tracks[other].handle
                if Patch(self._native.changes(tag.number, tag.number, [pair])).changed_names:
                    raise Error(
                        f"{first!r} and {other!r} are one tensor, but {describe_tag(name)} has "
                        "different values for them"
                    )

    def _write(self, source: Source, tag: Tag, route: _Route, then: Callable[[], None]) -> None:
        self._loans.settle()
        staged = route.stage(source)
        claim = self._promises.claim(source, route.indirect)
        route.batch.promise(list(claim.unchanged))
        self._loans.leave_to(source.survey, route.indirect)
        if source.gathered.discard(source.survey.parts, source.tensors) or staged:
            self._engine.wait()

        slots = range(len(source.survey.slots))
        _bump(source, [x for x in slots if x not in claim.unchanged] if claim.unchanged else slots)
        try:
            self._native.restore(route.batch, tag.number)
        finally:
            _bump(source, route.batch.written_despite_promise())
        for tensor, temporary in staged:
            copy_bits(tensor, temporary)
        if staged:
            self._engine.wait()
        then()
        self._promises.record(source, claim)

    def copy(self, src_name: str, dst_name: str) -> None:
        origin = self.find(src_name)
        if src_name == dst_name:
            return
        self._engine.wait()
        self._share(origin, self._tags, dst_name)

    def _share(self, origin: Tag, tags: dict[str, Tag], name: str) -> None:
        tag = replace(origin, number=self._number_for(tags, name))
        share = partial(self._native.copy, origin.number, tag.number, tags, name, tag)
        if tags is self._tags:
            self._loans.overwrite(name, share)
        else:
            share()

    def changes(self, src_name: str, dst_name: str, only: str | None = None) -> Patch:
        self._engine.wait()
        ends = [(name, self.find(name)) for name in (src_name, dst_name)]
        if only is not None:
            for name, tag in ends:
                require_entry(tag, name, only)
            ends = [(name, tag.within(only)) for name, tag in ends]
        return find_changes(self._native, ends)

    def get(self, name: str, read_only: bool, only: str | None = None) -> dict[str, torch.Tensor]:
        tag = self.find(name)
        if only is not None:
            require_entry(tag, name, only)
            return strip(self.get(name, read_only), only)
        parts = self._loans.lend(name, read_only)
        if not tag.wrappings:
            return parts
        with torch.inference_mode(False):
            return {
                each: tag.wrappings[each].rebuild(each, parts)
                if each in tag.wrappings
                else parts[each]
                for each in tag.contents.names
            }

    def drop(self, name: str) -> None:
        self._native.drop(self.find(name).number, self._tags, name, False)
        self._loans.forget_ended()

    # Saves and loads keep tags of their own, in a dictionary `held`, until they `release` them.

    def hold_all(self, held: dict[str, Tag]) -> None:
        """Holds the live state as `STATE`, and then each tag. Later ops change none of them."""
        if STATE in self._tags:
            raise Error(f"a checkpoint reserves the name of the tag {STATE!r}")
        for name in self._tags:
            if not isinstance(name, str) or not is_text(name):
                raise Error(f"a checkpoint cannot hold the tag {name!r}; its name has to be text")
        self._take(*self.read_live(None, to_save=True), held, STATE)
        for name, tag in self._tags.items():
            self._share(tag, held, name)

    def fill(
        self, held: dict[str, Tag], name: str, values: Iterable[tuple[Track, torch.Tensor]]
    ) -> int:
        """Holds host tensors that have their tracks' layouts, and returns the tag's number.

        It takes a few at a time, so that the values are never all in memory twice.
        """
        self._promises.mark_written()
        tag = Tag(next(self._numbers), Contents({}, {}), {}, 0)
        remaining, is_full = iter(values), True
        while is_full:
            tensors, items, size = [], [], 0
            for track, tensor in remaining:
                tensors.append(tensor)
                items.append((track.handle, None, tensor.data_ptr(), -1))
                if (size := size + tensor.nbytes) >= _FILL_BYTES:
                    break
            self._native.backup(_store.Batch(items), tag.number, held, name, tag, True)
            is_full = size >= _FILL_BYTES
        return tag.number

    def take_over(self, held: dict[str, Tag], names: list[str]) -> None:
        """Sets the tags of these names to the held ones."""
        self._loans.settle()
        for name in names:
            self._share(held[name], self._tags, name)

    def release(self, held: dict[str, Tag], *, keeps_memory: bool = False) -> None:
        for name, tag in reversed(list(held.items())):
            self._native.drop(tag.number, held, name, keeps_memory or len(held) > 1)

    def next_age(self) -> int:
        return next(self._numbers)

    def track_for(self, name: str, layout: Layout) -> Track:
        """`name` is the least of tied names. A track that exists keeps its own order of bytes."""
        track = self._tracks.get(key := (name, layout.dtype, layout.shape))
        if track is None:
            track = self._tracks[key] = Track(layout, self._engine.open_track(name, layout))
        return track

    def _number_for(self, tags: dict[str, Tag], name: str) -> int:
        return tags[name].number if name in tags else next(self._numbers)

    def _bind(self, source: Source) -> _Binding:
        binding = self._binding
        if binding is None or binding.survey is not source.survey or binding.names != source.names:
            tracks = [self.track_for(min(x.names), x.place.layout) for x in source.survey.slots]
            binding = self._binding = _Binding(source, tracks)
        return binding

    def _route_from(self, tag: Tag, name: str, source: Source) -> _Route:
        """Fails unless the tag has a value of the right kind for each tensor."""
        binding, contents = self._bind(source), tag.contents
        route = binding.restores.get(contents)
        if route is None:
            require_names(source.names, contents.names, name)
        source.require_wrappings(tag.wrappings, name)
        if route is None:
            for part in source.survey.by_name:
                source.require_type(part, contents.tracks[part].layout, name)
            # Of names that were tied after the backup, the last wins.
            saved = [contents.tracks[slot.names[-1]] for slot in source.survey.slots]
            route = binding.restores[contents] = _Route(source.survey, binding.tracks, saved)
        return route


def _bump(source: Source, positions: Sequence[int]) -> None:
    """Tells autograd, which may have saved the tensors of these slots for a backward pass."""
    slots = source.survey.slots
    if len(positions) < len(slots):
        tensors = [tensor for each in positions for tensor in source.versioned(slots[each])]
    else:
        tensors = source.tensors + source.yielded if source.wrappings else source.tensors
    torch.autograd.graph.increment_version(tensors)
