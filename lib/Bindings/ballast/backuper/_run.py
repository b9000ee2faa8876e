"""Tags of a whole run: the entries that `TensorBackuper.of` was given.

A backup takes each entry's state apart. The tensors go to the engine like any others, and the tag
keeps an outline of the rest. A restore picks memory for each tensor of the tag, has the engine fill
it, and hands each entry its state around that memory:

    the tensor is a module's, an optimizer's, or is where it was at the backup    its present memory
    it is gone, has another type or shape, or may be somebody else's              new memory

So rolling back a model and its optimizer allocates nothing, and writes only what has changed.
"""

import weakref
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any

import torch

from ballast import _interop, _nested, _wrappers
from ballast._error import Error
from ballast._manifest import STATE, Leaf, Part
from ballast.backuper import _engine, _survey
from ballast.backuper._contents import Tag, Track
from ballast.backuper._entries import Entry, GradientsEntry, ValueEntry, list_entries
from ballast.backuper._promises import Promises
from ballast.backuper._source import Reader, Source
from ballast.backuper._tags import DataTags, Only


@dataclass(frozen=True, eq=False)
class Outlines:
    """What a tag keeps beside its tensors."""

    parts: dict[str, Part]
    # Whether it leaves out some entries on purpose.
    is_partial: bool
    # Where the tensors were, or None if they came from a file.
    survey: _survey.Survey | None = None
    arrays: dict[str, weakref.ref[Any]] = field(default_factory=dict)

    def is_where_it_was(self, name: str, value: Any) -> bool:
        if name in self.arrays:
            return self.arrays[name]() is value
        slot = self.survey and self.survey.by_name.get(name)
        return bool(
            self.survey
            and slot
            and _interop.is_torch(value)
            and self.survey.storages[slot.indices[0]]() is value.untyped_storage()
            and (value.data_ptr(), value.stride()) == (slot.place.address, slot.place.strides)
        )


def as_torch(name: str, value: Any) -> torch.Tensor:
    """A NumPy array is shared if PyTorch can write it, and else copied."""
    if isinstance(value, torch.Tensor):
        return value
    if not _interop.is_numpy(value):
        raise TypeError(f"{name!r} is a {type(value).__name__}; give PyTorch's or NumPy's tensors")
    if not _is_shareable(value):
        value = value.astype(value.dtype.newbyteorder("="), order="C")
    try:
        return torch.from_numpy(value)
    except TypeError:
        raise TypeError(f"{name!r} is an array of {value.dtype}, which PyTorch lacks") from None


def _is_shareable(array: Any) -> bool:
    has_strides = all(x >= 0 and x % array.itemsize == 0 for x in array.strides)
    return bool(array.flags.writeable and array.dtype.isnative and has_strides)


def describe_leaf(name: str, value: Any) -> Leaf:
    if type(value) is torch.Tensor and not value.requires_grad:
        return Leaf("tensor", str(_survey.device_of(value)), None)
    leaf = Leaf.of(value)
    if leaf.kind == "array" or not _interop.is_torch(value):
        return leaf
    return leaf._replace(device=str(_survey.device_of(_wrappers.flatten(name, value)[0][1])))


@dataclass(frozen=True)
class Reading:
    """An entry, as it is now."""

    state: Any
    outline: _nested.Outline
    tensors: dict[str, Any]


class Run:
    """The user's mapping, which is looked at anew for each op."""

    def __init__(self, mapping: Mapping[str, Any]) -> None:
        if not isinstance(mapping, MutableMapping):
            raise TypeError(
                f'expected a dictionary such as {{"model": model}}, not a {type(mapping).__name__}'
            )
        self.mapping = mapping
        self._originals: dict[str, object] = {}
        values = [x for x in self.entries().values() if isinstance(x, ValueEntry)]
        self._originals = {entry.key: entry.read() for entry in values}
        for entry in values:
            if isinstance(self.read(entry, []).outline, _nested.Unknown):
                raise TypeError(
                    f"{entry.key!r} is a {type(entry.read()).__name__}, which is no generator, "
                    "tensor or plain value, and has no state_dict and load_state_dict"
                )

    def entries(self, only: Only = None) -> dict[str, Entry]:
        """In the order in which they are read and written."""
        for key in self.mapping:
            if not isinstance(key, str):
                raise TypeError(f"an entry's key has to be a string, not {key!r}")
        found = sorted(list_entries(self.mapping, self._originals), key=lambda entry: entry.turn)
        entries = {entry.key: entry for entry in found}
        if len(entries) < len(found):
            twice = next(entry.key for entry in found if entries[entry.key] is not entry)
            raise Error(f"two entries have the key {twice!r}")
        if only is None:
            return entries
        keys = [only] if isinstance(only, str) else list(only)
        for key in keys:
            if not any(is_within(each, [key]) for each in entries):
                raise Error(f"there is no entry {key!r}; the entries are {list(self.mapping)}")
        return {key: entry for key, entry in entries.items() if is_within(key, keys)}

    def value_entry(self, key: str) -> ValueEntry:
        """For a value that has left the mapping, and is to come back."""
        return ValueEntry(key, self.mapping, key, self._originals.get(key))

    @staticmethod
    def read(entry: Entry, others: Iterable[Entry]) -> Reading:
        """A copy of an unknown object goes on referring to the objects of the `others`."""
        splitter = _nested.Splitter([x.holder for x in others if not isinstance(x, ValueEntry)])
        state = entry.read()
        return Reading(state, splitter.split(state, entry.key), splitter.tensors)

    def read_all(self, entries: Iterable[Entry]) -> dict[str, Reading]:
        others = self.entries().values()
        return {entry.key: self.read(entry, others) for entry in entries}

    def named_tensors(self) -> list[tuple[str, torch.Tensor]]:
        readings = self.read_all(self.entries().values()).values()
        return [(name, as_torch(name, x)) for each in readings for name, x in each.tensors.items()]


def is_within(name: str, keys: Iterable[str]) -> bool:
    return any(name == key or name.startswith(f"{key}.") for key in keys)


def _form_of(dtype: torch.dtype, shape: Iterable[int]) -> str:
    return f"{str(dtype).removeprefix('torch.')}{list(shape)}"


class _Targets:
    """Picks the memory that a restore writes."""

    def __init__(self, tag: Tag, outlines: Outlines, subject: str) -> None:
        self._tag, self._outlines, self._subject = tag, outlines, subject
        self.tensors: dict[str, torch.Tensor] = {}
        # What each value of the tag goes to, and the other way round. Tied names have one value.
        self._by_track: dict[Track, Any] = {}
        self._by_address: dict[int, Track] = {}

    def pick(self, name: str, leaf: Leaf, live: Any, entry: Entry, part: Part) -> Any:
        """Returns what the entry gets under this name."""
        tensor = None if live is None else as_torch(name, live)
        misfit = "missing" if tensor is None else self._find_misfit(name, tensor)
        if misfit and entry.is_fixed(name, part):
            raise Error(f"tensor {name!r} is {misfit}, but {self._subject} has {self._saved(name)}")
        # The parts of a wrapper stay together, so wrappers are not tied anew.
        track = self._tag.contents.tracks.get(name)
        is_usable = not misfit and (leaf.kind == "array") == _interop.is_numpy(live)
        if is_usable and (entry.is_fixed(name, part) or self._may_write(name, live, entry, track)):
            picked = live
        elif track in self._by_track and _interop.is_numpy(self._by_track[track]) == (
            leaf.kind == "array"
        ):
            picked = self._by_track[track]
        else:
            picked = self._allocate(name, leaf)
        self.tensors[name] = as_torch(name, picked)
        if track:
            self._by_track.setdefault(track, picked)
            self._by_address.setdefault(_address_of(name, self.tensors[name]), track)
        return picked

    def _saved(self, name: str) -> object:
        if wrapping := self._tag.wrappings.get(name):
            return wrapping
        return self._tag.contents.tracks[name].layout

    def _find_misfit(self, name: str, tensor: torch.Tensor) -> str | None:
        """Describes the tensor, unless it can take the tag's value."""
        wrapping = _wrappers.wrapping_of(tensor)
        if wrapping == self._tag.wrappings.get(name) and all(
            (track := self._tag.contents.tracks.get(part))
            and (inner.dtype, inner.shape) == (track.layout.dtype, track.layout.shape)
            for part, inner in _wrappers.flatten(name, tensor)
        ):
            return None
        return str(wrapping or _form_of(tensor.dtype, tensor.shape))

    def _may_write(self, name: str, live: Any, entry: Entry, track: Track | None) -> bool:
        if _interop.is_numpy(live) and not _is_shareable(live):
            return False
        tensor = as_torch(name, live)
        # Tensors that have been tied since the backup have to part again.
        if (
            track
            and tensor.numel()
            and self._by_address.get(_address_of(name, tensor), track) is not track
        ):
            return False
        if _wrappers.is_wrapper(live) or _interop.is_parameter(live):
            return True
        if self._outlines.is_where_it_was(name, live):
            return True
        is_trained = tensor.requires_grad and tensor.is_leaf
        return track not in self._by_track and (
            (is_trained or entry.owns(is_from_file=self._outlines.survey is None))
            and _survey.locate(name, tensor).is_dense
        )

    def _allocate(self, name: str, leaf: Leaf) -> Any:
        tracks, wrapping = self._tag.contents.tracks, self._tag.wrappings.get(name)
        with torch.inference_mode(False):
            parts = {
                part: _engine.allocate(tracks[part].layout, torch.device(leaf.device))
                for part in (wrapping.list_parts(name) if wrapping else [name])
            }
            tensor = wrapping.rebuild(name, parts) if wrapping else parts[name]
            if leaf.kind == "parameter":
                return torch.nn.Parameter(tensor)
            return (
                tensor.numpy()
                if leaf.kind == "array"
                else tensor.requires_grad_(leaf.kind == "trained")
            )


def _address_of(name: str, tensor: torch.Tensor) -> int:
    return int(_wrappers.flatten(name, tensor)[0][1].data_ptr())


class RunTags(DataTags):
    def __init__(
        self, run: Run, reader: Reader, engine: _engine.Engine, promises: Promises
    ) -> None:
        super().__init__(reader, engine, promises)
        self.run = run

    def read_live(self, only: Only, *, to_save: bool = False) -> tuple[Source, Outlines]:
        entries = [x for x in self.run.entries(only).values() if x.is_saved or not to_save]
        readings = self.run.read_all(entries)
        parts: dict[str, Part] = {}
        values: dict[str, Any] = {}
        for entry in entries:
            reading = readings[entry.key]
            if not values.keys().isdisjoint(reading.tensors):
                raise Error(f"two tensors are named {min(values.keys() & reading.tensors)!r}")
            values.update(reading.tensors)
            leaves = {name: describe_leaf(name, x) for name, x in reading.tensors.items()}
            parts[entry.key] = Part(reading.outline, leaves, entry.take_notes(reading.state))
        source = self._reader.read_these({name: as_torch(name, x) for name, x in values.items()})
        arrays = {name: weakref.ref(x) for name, x in values.items() if _interop.is_numpy(x)}
        return source, Outlines(parts, only is not None, source.survey, arrays)

    def prepare_restore(self, tag: Tag, name: str) -> Callable[[], None]:
        outlines, is_load = tag.outlines or Outlines({}, True), name == STATE
        subject = "the checkpoint" if is_load else f"tag {name!r}"
        parts, entries, added = dict(outlines.parts), self.run.entries(), []
        for key, entry in entries.items():
            if isinstance(entry, GradientsEntry):
                # A file has no gradients.
                if key.removesuffix(".grad") in parts:
                    parts.setdefault(key, Part(["dict"], {}))
            elif key not in parts and not outlines.is_partial:
                if not isinstance(entry, ValueEntry):
                    raise Error(f"entry {key!r} was not there when {name!r} was backed up")
                added.append(entry)
        for key, part in parts.items():
            if key not in entries and part.notes.get("is_value"):
                entries[key] = self.run.value_entry(key)
        written = sorted((entries[key] for key in parts if key in entries), key=lambda x: x.turn)

        readings = self.run.read_all(written)
        targets = _Targets(tag, outlines, subject)
        states = {}
        for entry in written:
            part, live = parts[entry.key], readings[entry.key]
            tensors = {
                each: targets.pick(each, leaf, live.tensors.get(each), entry, part)
                for each, leaf in part.leaves.items()
            }
            states[entry.key] = _nested.put_together(part.outline, tensors)
            entry.check(states[entry.key], live.state, part, subject, is_load=is_load)

        def hand_over() -> None:
            for entry in written:
                entry.write(states[entry.key], readings[entry.key].state, parts[entry.key])
            for gone in reversed(added):
                gone.remove()
            self._engine.wait()

        return self._prepare_writes(self._reader.read_these(targets.tensors), tag, name, hand_over)
