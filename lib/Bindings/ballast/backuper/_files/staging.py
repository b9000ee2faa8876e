"""Reads this rank's share of each tensor of a checkpoint into a tag, a few at a time."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from ballast import _dtypes, _ranks, _wrappers
from ballast._error import Error
from ballast._manifest import STATE, Leaf, Listing
from ballast._reading import Checkpoint, TensorInfo
from ballast._tensor import Tensor
from ballast.backuper import _engine, _survey
from ballast.backuper._contents import Contents, Tag, Track
from ballast.backuper._files.patterns import make_pattern
from ballast.backuper._patches import element_of
from ballast.backuper._run.targets import Outlines
from ballast.backuper._tags import DataTags

_READERS = 4


class _Read(NamedTuple):
    """Where the value of a track is in the files."""

    holder: Checkpoint
    name: str
    selection: Any


def _read(track: Track, read: _Read | torch.Tensor) -> torch.Tensor:
    layout = track.layout
    if isinstance(read, torch.Tensor):
        return _engine.allocate(layout, _engine.HOST).copy_(read)
    holder, name, selection = read

    def read_box(box: Any) -> torch.Tensor:
        return Tensor(holder._native.read(name, box)).torch().view(layout.dtype)

    if layout.nbytes == 0:
        return _engine.allocate(layout, _engine.HOST)
    boxes = list(itertools.product(*selection)) if selection else []
    if len(boxes) <= 1:
        value = read_box(tuple(zip(*boxes[0], strict=True)) if boxes else None)
        if layout == _survey.row_major(layout.dtype, layout.shape):
            return value
        _engine.copy_bits(result := _engine.allocate(layout, _engine.HOST), value)
        return result
    result = _engine.allocate(layout, _engine.HOST)
    ends = [itertools.accumulate(length for _, length in runs) for runs in selection]
    for box, end in zip(boxes, itertools.product(*ends), strict=True):
        place = tuple(
            slice(stop - length, stop) for stop, (_, length) in zip(end, box, strict=True)
        )
        _engine.copy_bits(result[place], read_box(tuple(zip(*box, strict=True))))
    return result


def _fits(info: TensorInfo, dtype: torch.dtype, shape: Any) -> bool:
    return (info.dtype, info.shape) == (_dtypes.NAMES[element_of(dtype)], tuple(shape))


@dataclass
class Saved:
    """The live state or a tag, in the files."""

    name: str
    listing: Listing
    # The checkpoint or the tag that has each tensor.
    holders: dict[str, Checkpoint]


class Staging:
    """Collects the tensors of one tag, and then reads them."""

    def __init__(self, tags: DataTags, saved: Saved) -> None:
        self._tags, self._saved = tags, saved
        self._names: dict[str, None] = {}
        self._wrappings: dict[str, _wrappers.Wrapping] = {}
        # The parts that have each value. The key tells tied names apart from others.
        self._values: dict[object, tuple[list[str], _survey.Layout, _Read | torch.Tensor]] = {}
        self.used: set[str] = set()

    def find(self, stored: str) -> TensorInfo | None:
        holder = self._saved.holders.get(stored)
        return holder.tensors[stored] if holder and holder.tensors[stored].has_data else None

    def _require(self, stored: str) -> TensorInfo:
        if (info := self.find(stored)) is None:
            where = "it" if self._saved.name == STATE else f"its tag {self._saved.name!r}"
            raise Error(f"{where} has no tensor {stored!r}")
        return info

    def read_bytes(self, stored: str) -> bytes:
        self._require(stored)
        self.used.add(stored)
        return bytes(self._saved.holders[stored].read(stored).cast("uint8").tolist())

    def add(
        self,
        name: str,
        locate: Callable[[str], str],
        live: Any,
        like: Any = None,
        leaf: Leaf | None = None,
    ) -> torch.Tensor:
        """Returns the pattern. `locate` gives the name in the files of a tensor's part."""
        pattern, info = live, self.find(locate(name))
        if live is None or (info and not _fits(info, live.dtype, live.shape)):
            like, leaf = like if live is None else live, leaf or Leaf("tensor", "cpu")
            pattern = make_pattern(name, lambda part: self._require(locate(part)), like, leaf)
        self._names[name] = None
        if wrapping := _wrappers.wrapping_of(pattern):
            self._wrappings[name] = wrapping
        for part, inner in _wrappers.flatten(name, pattern):
            stored = locate(part)
            info, shape = self._require(stored), tuple(inner.shape)
            spec = wrapping and wrapping.spec_around(shape)
            if not _fits(info, inner.dtype, spec.shape if spec else shape):
                raise Error(
                    f"its tensor {stored!r} is {info.dtype}{list(info.shape)}, which does not fit"
                )
            layout = _survey.layout_of(inner)
            holder = self._saved.holders[stored]
            read = _Read(holder, stored, _ranks.select_part(part, spec, shape) if spec else None)
            key = id(holder), info.tied_to or stored, inner.dtype, str(read.selection)
            self._values.setdefault(key, ([], layout, read))[0].append(part)
            self.used.add(stored)
        return pattern

    def add_value(self, name: str, tensor: torch.Tensor) -> None:
        """For a tensor on the host that does not come from the files."""
        self._names[name] = None
        self._values[name] = [name], _survey.row_major(tensor.dtype, tuple(tensor.shape)), tensor

    def fill(self, held: dict[str, Tag], outlines: Outlines | None) -> None:
        reads, tracks = {}, {}
        for parts, layout, read in self._values.values():
            reads[track := self._tags.track_for(min(parts), layout)] = read
            tracks.update(dict.fromkeys(parts, track))

        def read_all() -> Iterator[tuple[Track, torch.Tensor]]:
            remaining = iter(reads)
            with ThreadPoolExecutor(_READERS) as pool:
                while some := list(itertools.islice(remaining, 2 * _READERS)):
                    yield from zip(some, pool.map(lambda x: _read(x, reads[x]), some), strict=True)

        name = self._saved.name
        number = self._tags.fill(held, name, read_all())
        contents = Contents(self._names, tracks)
        held[name] = Tag(number, contents, self._wrappings, self._tags.next_age(), outlines)
