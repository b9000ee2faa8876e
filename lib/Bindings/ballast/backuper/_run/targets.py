"""Picks the memory that a restore writes, for each tensor of a tag.

    a parameter, an optimizer's state, or a tensor that is where it was      its present memory
    one that is gone, has another type or shape, or may be somebody else's   new memory

So rolling back a model and its optimizer allocates nothing, and writes only what has changed.
"""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch

from ballast import _interop, _wrappers
from ballast._error import Error
from ballast._manifest import Leaf, Part
from ballast.backuper import _engine, _survey
from ballast.backuper._contents import Tag, Track
from ballast.backuper._run.entries import Entry
from ballast.backuper._run.mapping import (
    as_torch,
    describe_leaf,
    find_window,
    is_shareable,
    place_of,
)
from ballast.backuper._run.modules import ModuleEntry
from ballast.backuper._run.values import Containers, ValueEntry


@dataclass(frozen=True, eq=False)
class Outlines:
    """What a tag keeps beside its tensors."""

    parts: dict[str, Part]
    # Whether it leaves out some entries on purpose.
    is_partial: bool
    # Where the tensors were, or None if they came from a file.
    survey: _survey.Survey | None = None
    arrays: dict[str, weakref.ref[Any]] = field(default_factory=dict)
    # For each entry of plain values, the objects that it was made of.
    containers: dict[str, Containers] = field(default_factory=dict)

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


def _form_of(dtype: torch.dtype, shape: Iterable[int]) -> str:
    return f"{str(dtype).removeprefix('torch.')}{list(shape)}"


class Targets:
    """Picks the memory that a restore writes."""

    def __init__(self, tag: Tag, outlines: Outlines, subject: str) -> None:
        self._tag, self._outlines, self._subject = tag, outlines, subject
        self.tensors: dict[str, torch.Tensor] = {}
        # What each value of the tag goes to, and the other way round. Tied names have one value.
        self._by_track: dict[Track | None, Any] = {}
        self._by_place: dict[object, Track] = {}

    def keep(self, name: str, leaf: Leaf, live: Any, entry: Entry) -> None:
        """Takes a tensor's present memory if that is right. All calls come before any of `pick`."""
        misfit = "missing" if live is None else self._find_misfit(name, as_torch(name, live))
        if misfit and entry.is_fixed(name):
            raise Error(f"tensor {name!r} is {misfit}, but {self._subject} has {self._saved(name)}")
        is_usable = not misfit and (leaf.kind == "array") == _interop.is_numpy(live)
        if is_usable and (entry.is_fixed(name) or self._may_write(name, leaf, live, entry)):
            self._take(name, live)

    def pick(self, name: str, leaf: Leaf, live: Any, entry: Entry) -> Any:
        """Returns what the entry gets under this name."""
        if name in self.tensors:
            return live
        # The parts of a wrapper have the tracks, so wrappers are not tied anew.
        picked = self._by_track.get(self._tag.contents.tracks.get(name))
        if picked is None or _interop.is_numpy(picked) != (leaf.kind == "array"):
            picked = self._allocate(name, self._place(name, leaf, live, entry))
        self._take(name, picked)
        return picked

    def _take(self, name: str, value: Any) -> None:
        self.tensors[name] = as_torch(name, value)
        if track := self._tag.contents.tracks.get(name):
            self._by_track.setdefault(track, value)
            self._by_place.setdefault(place_of(name, self.tensors[name]), track)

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

    def _may_write(self, name: str, leaf: Leaf, live: Any, entry: Entry) -> bool:
        if _interop.is_numpy(live) and not is_shareable(live):
            return False
        tensor, track = as_torch(name, live), self._tag.contents.tracks.get(name)
        # Tensors that have been tied since the backup have to part again.
        if (
            track
            and tensor.numel()
            and self._by_place.get(place_of(name, tensor), track) is not track
        ):
            return False
        if _wrappers.is_wrapper(live) or _interop.is_parameter(live):
            return True
        if self._outlines.is_where_it_was(name, live):
            return True
        # What the user has given is written even if it was tied to another tensor.
        if track in self._by_track and not isinstance(entry, ValueEntry):
            return False
        window, is_from_file = find_window(live), self._outlines.survey is None
        has_moved = window not in (None, leaf.window) and leaf.window is not None
        is_own = entry.owns(name, live, is_from_file=is_from_file, has_moved=has_moved)
        is_trained = tensor.requires_grad and tensor.is_leaf
        return (is_own or is_trained) and _survey.locate(name, tensor).is_dense

    def _place(self, name: str, leaf: Leaf, live: Any, entry: Entry) -> Leaf:
        """A fused optimizer needs its parameter's strides, and a module may have moved."""
        like, track = entry.parameter_of(name), self._tag.contents.tracks.get(name)
        if like is not None and track and like.shape == track.layout.shape:
            return leaf._replace(order=Leaf.of(like).order)
        if isinstance(entry, ModuleEntry) and live is not None:
            return leaf._replace(device=describe_leaf(name, live).device)
        return leaf

    def _allocate(self, name: str, leaf: Leaf) -> Any:
        tracks, wrapping = self._tag.contents.tracks, self._tag.wrappings.get(name)
        with torch.inference_mode(False):
            layouts = {
                x: tracks[x].layout for x in (wrapping.list_parts(name) if wrapping else [name])
            }
            if not wrapping:
                layouts[name] = layouts[name]._replace(
                    strides=leaf.strides_for(layouts[name].shape)
                )
            parts = {
                part: _engine.allocate(x, torch.device(leaf.device)) for part, x in layouts.items()
            }
            tensor = wrapping.rebuild(name, parts) if wrapping else parts[name]
            if leaf.kind == "parameter":
                return torch.nn.Parameter(tensor)
            return (
                tensor.numpy()
                if leaf.kind == "array"
                else tensor.requires_grad_(leaf.kind == "trained")
            )
