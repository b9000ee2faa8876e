"""Finds out how the plain tensors of a source lie in memory, and which of them share it.

A survey takes several microseconds for each tensor. It keeps no tensor alive, so it can be kept for
as long as the source has the same fingerprint (DefineScanner.cpp).
"""

import functools
import math
import operator
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from ballast._error import Error


class Layout(NamedTuple):
    """Elements that fill `nbytes` bytes with no gap and no repeat."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    nbytes: int

    def has_type_of(self, other: "Layout") -> bool:
        return self.dtype == other.dtype and self.shape == other.shape

    def __str__(self) -> str:
        return f"{str(self.dtype).removeprefix('torch.')}{list(self.shape)}"


@functools.lru_cache(maxsize=4096)
def row_major(dtype: torch.dtype, shape: tuple[int, ...]) -> Layout:
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Layout(dtype, shape, strides, math.prod(shape) * dtype.itemsize)


@functools.lru_cache(maxsize=4096)
def _measure(
    dtype: torch.dtype, shape: tuple[int, ...], strides: tuple[int, ...]
) -> tuple[Layout, bool, int]:
    """The layout to keep such a tensor in, whether it has that layout, and the bytes it spans."""
    packed = row_major(dtype, shape)
    if packed.nbytes == 0:
        return packed, True, 0
    axes = [(stride, size) for stride, size in zip(strides, shape, strict=True) if size > 1]
    span = (1 + sum(stride * (size - 1) for stride, size in axes)) * dtype.itemsize
    ordered = sorted(axes, reverse=True)
    expected = 1
    for stride, size in reversed(ordered):
        if stride != expected:
            return packed, False, span
        expected *= size
    return (packed if axes == ordered else packed._replace(strides=strides)), True, span


def layout_of(tensor: torch.Tensor) -> Layout:
    """The layout to keep a tensor in."""
    return _measure(tensor.dtype, tuple(tensor.shape), tensor.stride())[0]


def device_of(tensor: torch.Tensor) -> torch.device:
    """The one place in this package that says where a tensor is."""
    return tensor.device


class Place(NamedTuple):
    """Where a tensor's elements are. Equal places hold the same elements."""

    device: torch.device
    address: int
    span: int
    layout: Layout
    # Whether the bytes at `address` are the value, in `layout`.
    is_dense: bool
    strides: tuple[int, ...]
    is_conjugate: bool
    is_negative: bool


def _obstacle(tensor: torch.Tensor) -> str | None:
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return (
            f"is a {type(tensor).__name__}, which has no __tensor_flatten__; "
            "yield the plain tensors that hold its data"
        )
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        return "is sparse, nested or quantized; yield the plain tensors that hold its data"
    if tensor.is_meta:
        return "is on the meta device, and has no data"
    return None


def locate(name: str, tensor: torch.Tensor) -> Place:
    """Fails unless the tensor has elements that can be read."""
    if obstacle := _obstacle(tensor):
        raise Error(f"tensor {name!r} {obstacle}")
    try:
        storage, address = tensor.untyped_storage(), tensor.data_ptr()
    except (RuntimeError, ValueError) as error:
        raise Error(f"tensor {name!r} has no data: {error}") from error
    dtype, strides = tensor.dtype, tensor.stride()
    layout, is_dense, span = _measure(dtype, tuple(tensor.shape), strides)
    if span and (not address or storage.nbytes() < tensor.storage_offset() * dtype.itemsize + span):
        raise Error(f"tensor {name!r} has no data: its storage has been freed or shrunk")
    lazy = tensor.is_conj(), tensor.is_neg()
    is_dense = is_dense and not any(lazy)
    return Place(device_of(tensor), address, span, layout, is_dense, strides, *lazy)


@dataclass(slots=True, eq=False)
class Slot:
    """One plain tensor of the source, with all the parts that are tied to it."""

    place: Place
    # Among the survey's slots.
    position: int
    names: list[str]
    # For each name, its position among the source's parts.
    indices: list[int]
    # Whether its extent meets that of a tensor which is not tied to it.
    overlaps: bool = False


class Survey:
    """Describes a source's *parts*: each plain tensor, and each one inside a wrapper.

    `owners` has, for each part, the position of the yielded tensor that it belongs to.
    """

    def __init__(
        self,
        parts: list[str],
        tensors: Sequence[torch.Tensor],
        owners: Sequence[int],
        yielded: Sequence[torch.Tensor],
    ) -> None:
        self.parts = parts
        self.owners = owners
        self.by_name: dict[str, Slot] = {}
        by_place: dict[Place, Slot] = {}
        for index, (name, tensor) in enumerate(zip(parts, tensors, strict=True)):
            place = locate(name, tensor)
            slot = by_place.get(place)
            if slot is None:
                slot = by_place[place] = Slot(place, len(by_place), [], [])
            if self.by_name.setdefault(name, slot) is not slot:
                raise Error(f"source_getter yielded two different tensors named {name!r}")
            slot.names.append(name)
            slot.indices.append(index)
        self.slots = list(by_place.values())
        self.devices = {place.device for place in by_place}
        self._find_overlaps()
        # The positions of the slots that overlap no other.
        self.separate = {slot.position for slot in self.slots if not slot.overlaps}

        # The positions of the yielded tensors that have elements in common with others.
        self.share_elements = {
            owners[index]
            for slot in self.slots
            if slot.overlaps or (slot.place.span and len(slot.indices) > 1)
            for index in slot.indices
        }
        # An address alone would not do, as a new tensor often gets that of the one it replaces.
        self.storages = [weakref.ref(tensor.untyped_storage()) for tensor in tensors]
        self._yielded = list(map(weakref.ref, yielded))

    def survivors(self) -> list[object]:
        """The storages and the yielded tensors that somebody still holds."""
        return [x for x in map(operator.call, (*self.storages, *self._yielded)) if x is not None]

    @functools.cached_property
    def starts(self) -> list[float]:
        """The addresses of the tensors that have elements, in order, and then infinity."""
        return [*sorted(slot.place.address for slot in self.slots if slot.place.span), math.inf]

    def _find_overlaps(self) -> None:
        # The host and its GPUs share one space of addresses. Elsewhere, too much is marked.
        furthest, end = None, 0
        for slot in sorted(self.slots, key=lambda slot: slot.place.address):
            address, span = slot.place.address, slot.place.span
            if furthest and span and address < end:
                slot.overlaps = furthest.overlaps = True
            if address + span > end:
                furthest, end = slot, address + span
