"""Finds a backuper's tensors in a checkpoint by their names alone.

That is all there is to go by for a backuper from `create`, for another program's checkpoint, and
for a module that pipeline stages have saved in parts.
"""

import copy
import io
from collections.abc import Callable, Mapping
from typing import Any

import torch

from ballast import _nested, _wrappers
from ballast._error import Error
from ballast._manifest import STATE, Manifest, Part
from ballast.backuper._files.staging import Saved, Staging
from ballast.backuper._run.mapping import describe_leaf, place_of


def _find_ties(tensors: Mapping[str, torch.Tensor]) -> dict[str, list[str]]:
    """For each name, all names of its tensor."""
    groups: dict[object, list[str]] = {}
    for name, tensor in tensors.items():
        groups.setdefault(place_of(name, tensor), []).append(name)
    return {name: names for names in groups.values() for name in names}


def _has_plain_values(state: Any) -> bool:
    if isinstance(state, Mapping | list | tuple):
        return any(map(_has_plain_values, state.values() if isinstance(state, Mapping) else state))
    return state is not None and not hasattr(state, "__dlpack__")


class Names:
    """For one tag, or the live state. `choose_rank` says whose value of a tensor that varies."""

    def __init__(
        self,
        staging: Staging,
        saved: Saved,
        manifest: Manifest,
        live: Mapping[str, torch.Tensor],
        choose_rank: Callable[[str], int],
    ) -> None:
        self._staging, self._saved, self._manifest = staging, saved, manifest
        self._live, self._ties, self._choose_rank = live, _find_ties(live), choose_rank

    def _locator(self, rename: Callable[[str], str]) -> Callable[[str], str]:
        """Of tied names, the file needs only one."""
        listing = self._saved.listing

        def locate(part: str) -> str:
            stored = [
                self._manifest.name_in_file(
                    name, listing, self._choose_rank(name) if name in listing.owners else 0
                )
                for name in map(rename, dict.fromkeys([part, *self._ties.get(part, ())]))
            ]
            return next((x for x in stored if x in self._saved.holders), stored[0])

        return locate

    def list_unused(self) -> set[str]:
        """Leaves out the values of other ranks, and further names of tensors that were used."""
        listing, used = self._saved.listing, self._staging.used
        others = {
            self._manifest.name_in_file(name, listing, rank)
            for name, owners in listing.owners.items()
            for rank in set(owners)
            if rank is not None
        }
        return {
            name
            for name, holder in self._saved.holders.items()
            if name not in used and holder.tensors[name].tied_to not in used and name not in others
        }

    def stage_source(self) -> None:
        """For a backuper from `create`. Of a whole run, it takes the weights."""
        weights, is_live = self._manifest.weights, self._saved.name == STATE
        locate = self._locator(lambda name: f"{weights}.{name}" if weights else name)
        for name, live in self._live.items():
            if not is_live and not self._staging.find(locate(_wrappers.flatten(name, live)[0][0])):
                continue
            if (pattern := self._staging.add(name, locate, live)) is not live and is_live:
                raise Error(
                    f"tensor {name!r} is {live.dtype} {list(live.shape)}, but the checkpoint has "
                    f"{pattern.dtype} {list(pattern.shape)}"
                )

    def find_prefix(self, key: str, names: list[str]) -> str | None:
        """What stands for an entry's key in the file: itself, nothing, or such as "state_dict.".

        Another prefix than the first two has to be the only one that fits.
        """
        stored, paths = self._saved.holders, [name[len(key) + 1 :] for name in names]
        bare = sum(path in stored for path in paths)
        full = sum(name in stored for name in names)
        if bare or full or not paths:
            return "" if bare > full else f"{key}." if full else None
        found = (x.removesuffix(paths[0]) for x in stored if x.endswith(f".{paths[0]}"))
        fitting = sorted(x for x in found if all(x + path in stored for path in paths))
        if len(fitting) > 1:
            raise Error(
                f"both {fitting[0]!r} and {fitting[1]!r} fit {key!r}; give the entry the key that "
                "you mean"
            )
        return fitting[0] if fitting else None

    def stage_entry(self, key: str, state: Any, prefix: str) -> Part:
        """The entry keeps the outline that it has now. `prefix` replaces its key in the names."""
        locate = self._locator(lambda name: name if name == key else prefix + name[len(key) + 1 :])
        # Transformer Engine's `_extra_state` is a `BytesIO`, which a file lists as a tensor.
        items = state.items() if isinstance(state, dict) else ()
        streams = [path for path, value in items if isinstance(value, io.BytesIO)]
        if _has_plain_values([x for path, x in items if path not in streams] if streams else state):
            raise Error(f"{key!r} has plain values, but only tensors can be found for it")
        state = copy.copy(state) if streams else state
        for path in streams:
            state[path] = io.BytesIO(self._staging.read_bytes(locate(f"{key}.{path}")))
        splitter = _nested.Splitter(())
        outline = splitter.split(state, key)
        for name in splitter.tensors:
            self._staging.add(name, locate, self._live[name])
        return Part(outline, {name: describe_leaf(name, x) for name, x in splitter.tensors.items()})
