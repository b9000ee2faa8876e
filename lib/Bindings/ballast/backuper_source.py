"""What the backuper finds out about the tensors of a source, afresh for each op."""

import functools
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from ballast._error import Error
from ballast.backuper_memory import Layout, row_major

SourceGetter = Callable[[], Iterable[tuple[str, torch.Tensor]]]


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


def _is_dtensor(tensor: torch.Tensor) -> bool:
    # There is none until its module has been imported, which takes a second.
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


class Sharding:
    """What makes a local shard a `DTensor`."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._spec = tensor._spec

    def wrap(self, local: torch.Tensor) -> torch.Tensor:
        # `from_local` would copy the shard to the mesh's device.
        module = sys.modules["torch.distributed.tensor"]
        return module.DTensor(local, self._spec, requires_grad=False)

    def _key(self) -> tuple[object, ...]:
        return self._spec.shape, self._spec.placements, self._spec.mesh

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sharding) and self._key() == other._key()

    def __str__(self) -> str:
        spec = self._spec
        return f"a shard of {list(spec.shape)} with {list(spec.placements)} on {spec.mesh}"


def _local_shard(tensor: torch.Tensor) -> torch.Tensor:
    local = tensor._local_tensor
    collectives = sys.modules["torch.distributed._functional_collectives"]
    return local.wait() if isinstance(local, collectives.AsyncCollectiveTensor) else local


def _obstacle(tensor: torch.Tensor) -> str | None:
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"is a {type(tensor).__name__}; yield the plain tensors that hold its data"
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        return "is sparse, nested or quantized; yield the plain tensors that hold its data"
    if tensor.is_meta:
        return "is on the meta device, and has no data"
    return None


class Live:
    """A tensor of the source, with all the names that are tied to it."""

    __slots__ = (
        "address",
        "is_dense",
        "is_on_host",
        "layout",
        "names",
        "overlaps",
        "place",
        "span",
        "storage",
        "tensor",
        "versioned",
    )

    def __init__(self, name: str, tensor: torch.Tensor) -> None:
        if obstacle := _obstacle(tensor):
            raise Error(f"tensor {name!r} {obstacle}")
        try:
            self.storage = tensor.untyped_storage()
            self.address: int = tensor.data_ptr()
        except (RuntimeError, ValueError) as error:
            raise Error(f"tensor {name!r} has no data: {error}") from error
        dtype, shape, strides = tensor.dtype, tuple(tensor.shape), tensor.stride()
        self.layout, is_dense, self.span = _measure(dtype, shape, strides)
        end = tensor.storage_offset() * dtype.itemsize + self.span
        if self.span and (not self.address or self.storage.nbytes() < end):
            raise Error(f"tensor {name!r} has no data: its storage has been freed or shrunk")

        lazy = (tensor.is_conj(), tensor.is_neg())
        self.tensor = tensor
        self.names = [name]
        self.is_dense = is_dense and not any(lazy)
        self.is_on_host: bool = tensor.is_cpu
        # Equal places hold the same elements.
        self.place = (tensor.device, self.address, dtype, shape, strides, lazy)
        # Whether its extent meets that of a tensor which is not tied to it.
        self.overlaps = False
        # The objects that carry its autograd versions.
        self.versioned = [tensor]

    def autograd_version(self) -> int:
        return sum(tensor._version for tensor in self.versioned if not tensor.is_inference())


class Source:
    """One call of the getter. It holds all the tensors, so that their addresses stay valid."""

    def __init__(self, getter: SourceGetter) -> None:
        with torch.no_grad():
            pairs = getter()
            if isinstance(pairs, Mapping):
                pairs = pairs.items()
            if not isinstance(pairs, Iterable):
                raise TypeError(f"source_getter returned a {type(pairs).__name__}, not pairs")
            # A generator may move one tensor while it makes the next.
            collected = list(pairs)

        self.yielded: dict[str, torch.Tensor] = {}
        self.by_name: dict[str, Live] = {}
        self.shardings: dict[str, Sharding] = {}
        self._by_place: dict[object, Live] = {}
        for pair in collected:
            self._add(*_unpack(pair))
        self.tensors = list(self._by_place.values())
        self.devices = {live.place[0] for live in self.tensors}
        self._find_overlaps()

    def _add(self, name: str, tensor: torch.Tensor) -> None:
        local = tensor
        if _is_dtensor(tensor):
            self.shardings[name] = Sharding(tensor)
            local = _local_shard(tensor)
        found = Live(name, local)
        live = self._by_place.setdefault(found.place, found)
        if self.by_name.setdefault(name, live) is not live:
            raise Error(f"source_getter yielded two different tensors named {name!r}")
        if live is not found:
            live.names.append(name)
            live.versioned.append(local)
        if local is not tensor:
            live.versioned.append(tensor)
        self.yielded[name] = tensor

    def _find_overlaps(self) -> None:
        # The host and its GPUs share one space of addresses. Elsewhere, too much is marked.
        furthest, end = None, 0
        for live in sorted(self.tensors, key=lambda live: live.address):
            if furthest and live.span and live.address < end:
                live.overlaps = furthest.overlaps = True
            if live.address + live.span > end:
                furthest, end = live, live.address + live.span

    def require_type(self, name: str, layout: Layout, sharding: Sharding | None, tag: str) -> None:
        """Fails unless the tensor is of the kind that `tag` has saved."""
        now, saved = self.by_name[name].layout, layout
        if not now.has_type_of(saved):
            raise Error(f"tensor {name!r} is {now}, but tag {tag!r} holds {saved}")
        if self.shardings.get(name) != sharding:
            raise Error(
                f"tensor {name!r} is {self.shardings.get(name, 'a plain tensor')}, "
                f"but tag {tag!r} holds {sharding or 'a plain tensor'}"
            )


def _unpack(pair: Any) -> tuple[str, torch.Tensor]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"source_getter yielded a {type(pair).__name__}, not (name, tensor)")
    name, tensor = pair
    if not isinstance(name, str):
        raise TypeError(f"source_getter yielded a name of type {type(name).__name__}, not str")
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"source_getter yielded a {type(tensor).__name__} for {name!r}")
    return name, tensor
