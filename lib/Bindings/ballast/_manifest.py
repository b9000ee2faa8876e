"""The record of nested state, and of what differs between ranks, in a checkpoint's metadata.

A checkpoint has the *live* state and that of each tag. Each is a mapping of *entries*, such as
"model" and "optimizer", and each rank has a `Part` for each of its entries. Ranks mostly have equal
parts, and so do tags, so the record lists each distinct part once.

Tensors are saved whole, under their dotted names, so that any number of ranks can load them. There
are two exceptions:

- If one entry is *the weights*, its tensors lose that prefix, and are alone in the checkpoint's
  head, where `transformers` finds them. All other names start with "/", and the live values of
  those are in the tag `STATE`.
- If a tensor that is not sharded differs between ranks, as a generator's state does, NAME has the
  lowest rank's value, and "NAME@3" the value of rank 3 and of any that equal it.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ballast import _interop, _nested, _wrappers
from ballast._error import Error

# The name of the metadata entry, and of the tag.
STATE = "ballast.state"
_VERSION = 1


class Leaf(NamedTuple):
    """What it takes to make a tensor again, beside its type, shape and elements."""

    # "tensor", "trained" if it requires a gradient, "parameter", or "array" for NumPy's.
    kind: str
    device: str
    # For a `DTensor`, the dimension that each axis of its mesh splits, or -1.
    split: list[int] | None = None
    # Its dimensions from the outermost in memory, unless that is their own order.
    order: list[int] | None = None
    # For a wrapper that may have to be made anew, `Wrapping.describe`.
    wrapper: _nested.Outline = None
    # For a part of a larger storage: its offset in elements, and the bytes of the storage.
    window: list[int] | None = None

    def strides_for(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        strides, step = [0] * len(shape), 1
        is_valid = self.order and sorted(self.order) == list(range(len(shape)))
        for dim in reversed(self.order if self.order and is_valid else range(len(shape))):
            strides[dim], step = step, step * shape[dim]
        return tuple(strides)

    @staticmethod
    def of(tensor: Any) -> "Leaf":
        if _interop.is_numpy(tensor):
            order = None if tensor.flags.c_contiguous else _order_of(tensor.strides)
            return Leaf("array", "cpu", None, order)
        if not _interop.is_torch(tensor):
            return Leaf("tensor", "cpu")
        kind = "trained" if tensor.requires_grad else "tensor"
        if kind == "trained" and _interop.is_parameter(tensor):
            kind = "parameter"
        is_split = _wrappers.is_dtensor(tensor)
        split = [getattr(x, "dim", -1) for x in tensor.placements] if is_split else None
        is_plain = tensor.is_nested or tensor.is_contiguous()
        return Leaf(
            kind, str(tensor.device), split, None if is_plain else _order_of(tensor.stride())
        )


def _order_of(strides: tuple[int, ...]) -> list[int] | None:
    order = sorted(range(len(strides)), key=lambda dim: -abs(strides[dim]))
    return None if 0 in strides or order == sorted(order) else order


@dataclass(frozen=True, eq=False)
class Part:
    """One entry's state on one rank, without the tensors' elements."""

    outline: _nested.Outline
    leaves: dict[str, Leaf]
    # What the entry's owner knows beside its `state_dict`.
    notes: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def text(self) -> str:
        """Ranks on different GPUs get the same text."""
        leaves = {
            name: x._replace(device=x.device.partition(":")[0]) for name, x in self.leaves.items()
        }
        return _nested.to_json([self.outline, leaves, self.notes])


@dataclass
class Listing:
    """The live state or a tag, for all ranks. Each list has an item for each rank."""

    # The number of each entry's part, or None. This is None itself if there are only tensors.
    entries: dict[str, list[int | None]] | None = None
    # Whether it leaves out some entries on purpose.
    is_partial: bool = False
    # For each tensor that differs between ranks: the lowest rank with the same value, or None.
    owners: dict[str, list[int | None]] = field(default_factory=dict)


@dataclass
class Manifest:
    rank_count: int = 1
    weights: str | None = None
    # The `Part.text` of each.
    parts: list[str] = field(default_factory=list)
    live: Listing = field(default_factory=Listing)
    # In the order of `backup_tags`.
    tags: dict[str, Listing] = field(default_factory=dict)

    def is_weight(self, name: str) -> bool:
        return self.weights is None or name.startswith(f"{self.weights}.")

    def name_in_file(self, name: str, listing: Listing, rank: int) -> str:
        """Where a rank's value of a tensor is."""
        stored = name
        if self.weights is not None:
            stored = name[len(self.weights) + 1 :] if self.is_weight(name) else f"/{name}"
        owners = listing.owners.get(name)
        if owners and owners[rank] not in (None, next(x for x in owners if x is not None)):
            return f"{stored}@{owners[rank]}"
        return stored

    def part(self, number: int) -> Part:
        try:
            outline, leaves, notes = json.loads(self.parts[number])
            made = {name: Leaf(*leaf) for name, leaf in leaves.items()}
            return Part(outline, made, dict(notes))
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise _damaged(error) from None

    def to_text(self) -> str:
        def encode(listing: Listing) -> list[object]:
            entries = listing.entries and {
                key: numbers[:1] if len(set(numbers)) == 1 else numbers
                for key, numbers in listing.entries.items()
            }
            return [entries, listing.is_partial, listing.owners]

        tags = {name: encode(listing) for name, listing in self.tags.items()}
        members = [_VERSION, self.rank_count, self.weights, encode(self.live), tags, self.parts]
        return json.dumps(members, separators=(",", ":"))

    @staticmethod
    def find(metadata: Mapping[str, str]) -> "Manifest | None":
        if STATE not in metadata:
            return None
        try:
            version, *members = json.loads(metadata[STATE])
            if version != _VERSION:
                raise Error(f"its state has version {version!r}; use a newer Ballast")
            count, weights, live, tags, parts = members
            if not 0 < count <= 1 << 20 or not isinstance(weights, str | None):
                raise ValueError("its ranks or weights are out of range")
            listings = {name: _decode(each, count) for name, each in tags.items()}
            return Manifest(count, weights, list(parts), _decode(live, count), listings)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise _damaged(error) from None


def _decode(listing: Any, count: int) -> Listing:
    def by_rank(lists: dict[str, Any]) -> dict[str, list[int | None]]:
        for key, items in lists.items():
            if len(items) not in (1, count) or not {int} <= set(map(type, items)) <= _NUMBERS:
                raise ValueError(f"{key!r} does not have a number for each rank")
        return {key: items * (count // len(items)) for key, items in lists.items()}

    entries, is_partial, owners = listing
    return Listing(None if entries is None else by_rank(entries), bool(is_partial), by_rank(owners))


_NUMBERS = {int, type(None)}


def _damaged(error: Exception) -> Error:
    return Error(f"its metadata entry {STATE!r} is damaged: {error}")
