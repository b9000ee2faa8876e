"""Which version each live tensor last had, and whether it surely has it still."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import torch

from ballast._error import Error
from ballast.backuper_source import Live, Source

Frozen = Iterable[str] | Callable[[str, torch.Tensor], bool]


def as_names(names: Iterable[str], what: str) -> frozenset[str]:
    if isinstance(names, str):
        raise TypeError(f"{what} takes several names; for one, pass [{names!r}]")
    result = frozenset(names)
    for name in result:
        if not isinstance(name, str):
            raise TypeError(f"{what} takes names, not a {type(name).__name__}")
    return result


def broken_promise(name: str) -> Error:
    return Error(f"tensor {name!r} was written without a report; pass it to mark_written")


@dataclass(slots=True)
class _Sighting:
    version: object
    # None if no promise covers the time since. An address alone would not do, as a new tensor
    # often gets that of the one it replaces.
    storage: weakref.ref[torch.UntypedStorage] | None
    place: object
    autograd_version: int


class History:
    """A tensor is taken as unchanged only on the user's promise. Signs of a change that are free to
    see, such as its autograd version, can only take that trust away."""

    def __init__(self, frozen: Frozen | None, reports_writes: bool) -> None:
        self._is_promised: Callable[[str, torch.Tensor], bool] | None = None
        if reports_writes:
            self._is_promised = lambda name, tensor: True
        elif callable(frozen):
            self._is_promised = frozen
        elif frozen is not None:
            names = as_names(frozen, "frozen")
            self._is_promised = lambda name, tensor: name in names
        self._sightings: dict[str, _Sighting] = {}

    @property
    def has_promises(self) -> bool:
        return self._is_promised is not None

    def promised(self, source: Source) -> set[Live]:
        """The tensors that a promise covers under each of their names."""
        if self._is_promised is None:
            return set()
        result = {live for live in source.tensors if not live.overlaps}
        for name, tensor in source.yielded.items():
            if not self._is_promised(name, tensor):
                result.discard(source.by_name[name])
        return result

    def unchanged(self, promised: Iterable[Live]) -> dict[Live, object]:
        """The versions of those that still have the one that was recorded."""
        result = {}
        for live in promised:
            seen = self._sightings.get(live.names[0])
            if (
                seen is not None
                and seen.storage is not None
                and seen.storage() is live.storage
                and seen.place == live.place
                # A report under a name that was tied since has not reached this sighting.
                and all(self._sightings.get(name) is seen for name in live.names[1:])
                # It falls where the getter yields `.data`, which starts a new count.
                and live.autograd_version() <= seen.autograd_version
            ):
                result[live] = seen.version
        return result

    def last_version(self, live: Live) -> object:
        """A guess at what it holds."""
        seen = self._sightings.get(live.names[0])
        return seen.version if seen else None

    def record(self, versions: Mapping[Live, object], promised: set[Live]) -> None:
        """Replaces all that is known: a tensor that left the source may change unseen."""
        sightings = {}
        for live, version in versions.items():
            if live in promised:
                storage = weakref.ref(live.storage)
                seen = _Sighting(version, storage, live.place, live.autograd_version())
            else:
                seen = _Sighting(version, None, None, 0)
            for name in live.names:
                sightings[name] = seen
        self._sightings = sightings

    def mark_written(self, names: Iterable[str] | None = None) -> list[str]:
        """Returns the names that the last op did not see."""
        unseen = []
        for name in self._sightings if names is None else names:
            if seen := self._sightings.get(name):
                seen.storage = None
            else:
                unseen.append(name)
        return unseen
