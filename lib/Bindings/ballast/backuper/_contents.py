"""What Python knows about a tag. The values themselves are the engine's."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from ballast import _store, _wrappers
from ballast.backuper._survey import Layout

if TYPE_CHECKING:
    from ballast.backuper._run.targets import Outlines

_Item = TypeVar("_Item")


@dataclass(frozen=True, eq=False)
class Track:
    """The history of one tensor, in which tags hold values and may be deltas from each other.

    Each value has the bytes of `layout`. The engine closes the track once nothing holds this.
    """

    layout: Layout
    handle: _store.Track


@dataclass(frozen=True, eq=False)
class Contents:
    """The names of a tag. Tags that were made from the same source share one of these."""

    # As the getter yielded them.
    names: dict[str, None]
    # By part, as `_wrappers.flatten` names them. Tied parts have one track.
    tracks: dict[str, Track]

    @cached_property
    def distinct_tracks(self) -> list[Track]:
        return list(dict.fromkeys(self.tracks.values()))

    @cached_property
    def parts(self) -> dict[Track, list[str]]:
        """The sorted parts of each track."""
        parts: dict[Track, list[str]] = {}
        for part in sorted(self.tracks):
            parts.setdefault(self.tracks[part], []).append(part)
        return parts


@dataclass(frozen=True)
class Tag:
    # What the engine calls it.
    number: int
    contents: Contents
    # For the names whose tensors are wrappers.
    wrappings: dict[str, _wrappers.Wrapping]
    # When its values were taken. Tags of similar age probably have similar values.
    age: int
    # The rest of the state, for a backuper from `TensorBackuper.of`.
    outlines: "Outlines | None" = None

    def within(self, key: str) -> "Tag":
        """The tensors whose names start with `key` and a dot, without that prefix."""
        contents = Contents(strip(self.contents.names, key), strip(self.contents.tracks, key))
        return Tag(self.number, contents, strip(self.wrappings, key), self.age)


def strip(named: Mapping[str, _Item], key: str) -> dict[str, _Item]:
    prefix = f"{key}."
    return {name[len(prefix) :]: item for name, item in named.items() if name.startswith(prefix)}
