"""The memory of the backuper's tags, and how values get into and out of it."""

import ctypes
import functools
import math
import weakref
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import torch

from ballast._backuper import Allocation, Host

# Every strided copy has a kernel for these, and none of them changes a bit.
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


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


class Block:
    """Uninitialised host memory. What is pinned comes from PyTorch's allocator."""

    __slots__ = ("_owner", "address", "is_pinned", "nbytes")

    def __init__(self, nbytes: int, is_pinned: bool) -> None:
        self.nbytes = nbytes
        self.is_pinned = is_pinned
        self._owner: object
        self.address: int
        if is_pinned:
            pinned = torch.empty(max(nbytes, 1), dtype=torch.uint8, device="cpu", pin_memory=True)
            self._owner, self.address = pinned, pinned.data_ptr()
        else:
            allocation = Allocation(nbytes)
            self._owner, self.address = allocation, allocation.address

    def window(self) -> object:
        """A buffer that keeps this block alive. A tensor made from it keeps it alive in turn, as
        does every view of that tensor, so a weak reference to it tells whether any is left."""
        window = (ctypes.c_ubyte * self.nbytes).from_address(self.address)
        vars(window)["block"] = self
        return window


def _view(window: object, layout: Layout) -> torch.Tensor:
    if layout.nbytes == 0:
        return torch.empty(layout.shape, dtype=layout.dtype, device="cpu")
    return torch.frombuffer(window, dtype=layout.dtype).as_strided(layout.shape, layout.strides)


class Entry:
    """One tensor's value in one or more tags. Equal versions mean equal values.

    While it is lent for writing it belongs to one tag. It is in doubt from then until it has been
    looked at after the loan: its version is what it had before, and may no longer be true.
    """

    __slots__ = ("_counter", "_readers", "_writers", "block", "is_in_doubt", "layout", "version")

    is_dense = True
    is_on_host = True

    def __init__(self, block: Block, layout: Layout, version: object) -> None:
        self.block = block
        self.layout = layout
        self.version = version
        self.is_in_doubt = False
        self._readers: weakref.ref[object] | None = None
        self._writers: weakref.ref[object] | None = None
        # An empty tensor with the autograd version of all that are lent for writing.
        self._counter: torch.Tensor | None = None

    @property
    def address(self) -> int:
        return self.block.address

    @property
    def tensor(self) -> torch.Tensor:
        return _view(self.block.window(), self.layout)

    @property
    def has_readers(self) -> bool:
        return self._readers is not None and self._readers() is not None

    @property
    def has_writers(self) -> bool:
        return self._writers is not None and self._writers() is not None

    def lend(self, read_only: bool) -> torch.Tensor:
        loan = self._readers if read_only else self._writers
        window = loan() if loan else None
        if window is None:
            window = self.block.window()
        if read_only:
            self._readers = weakref.ref(window)
            return _view(window, self.layout)
        self._writers = weakref.ref(window)
        self.is_in_doubt = True
        with torch.inference_mode(False):
            if self._counter is None:
                self._counter = torch.empty(0, dtype=self.layout.dtype, device="cpu")
            tensor = self._counter.detach()
            tensor.data = _view(window, self.layout)
        return tensor

    def note_overwrite(self) -> None:
        """Tells autograd, which may have saved a borrower's tensor for a backward pass."""
        if self._counter is not None:
            torch.autograd.graph.increment_version(self._counter)

    def move_to(self, block: Block) -> None:
        """Leaves the present block to its borrowers. `block` has the same bytes."""
        self.block, self._readers, self._writers, self._counter = block, None, None, None


class Region(Protocol):
    """An entry or a live tensor."""

    @property
    def layout(self) -> Layout: ...
    @property
    def is_dense(self) -> bool:
        """Whether the bytes at `address` are the value, in `layout`."""

    @property
    def is_on_host(self) -> bool: ...
    @property
    def address(self) -> int: ...
    @property
    def tensor(self) -> torch.Tensor: ...


def have_same_form(left: Region, right: Region) -> bool:
    return left.is_dense and right.is_dense and left.layout == right.layout


def are_plain(left: Region, right: Region) -> bool:
    """Whether the host can copy or compare the two as ranges of bytes."""
    return left.is_on_host and right.is_on_host and have_same_form(left, right)


def _copy_with_torch(target: Region, source: Region) -> None:
    # This mode may write inference tensors and leaves that require a gradient alike.
    with torch.inference_mode():
        to, origin = target.tensor, source.tensor
        if not target.is_dense:
            # `copy_` refuses an expanded target, and one of its repeats is all of them.
            first = tuple(slice(1) if stride == 0 else slice(None) for stride in to.stride())
            to, origin = to[first], origin[first]
        bits = _INTEGERS.get(to.element_size())
        if bits and not any(side.is_conj() or side.is_neg() for side in (to, origin)):
            to, origin = to.view(bits), origin.view(bits)
        # Between other forms PyTorch may finish the copy on the host, from a temporary.
        to.copy_(origin, non_blocking=have_same_form(target, source))


class Mover:
    """Copies, compares and hashes regions, and waits for their devices."""

    def __init__(self, threads: int, all_streams: bool) -> None:
        self._host = Host(threads)
        self._all_streams = all_streams
        self._devices: set[torch.device] = set()

    def involve(self, devices: Iterable[torch.device]) -> None:
        self._devices.update(device for device in devices if device.type != "cpu")
        # A GPU may be copying into or out of a tensor that is on the host.
        if not self._devices and torch.cuda.is_initialized():
            self._devices.add(torch.device("cuda", torch.cuda.current_device()))

    def wait(self) -> None:
        for device in self._devices:
            backend = torch.get_device_module(device)
            if self._all_streams:
                backend.synchronize(device)
            else:
                backend.current_stream(device).synchronize()

    def copy(self, pairs: Iterable[tuple[Region, Region]], in_order: bool = False) -> int:
        """Copies the second of each pair to the first, and returns the bytes. Targets may overlap
        only if `in_order`. Nothing is in flight afterwards, even on failure."""
        ranges = []
        total = 0
        uses_device = False
        try:
            for target, source in pairs:
                total += (nbytes := target.layout.nbytes)
                if not in_order and are_plain(target, source):
                    ranges.append((target.address, source.address, nbytes))
                elif nbytes:
                    uses_device |= not (target.is_on_host and source.is_on_host)
                    _copy_with_torch(target, source)
            # The devices' copies go on meanwhile.
            self._host.copy(ranges)
        finally:
            if uses_device:
                self.wait()
        return total

    def equal(self, pairs: Sequence[tuple[Region, Region]]) -> list[bool]:
        """Whether each pair has the same bits. The two of a pair have one type and shape."""
        plain = [are_plain(left, right) for left, right in pairs]
        ranges = [
            (left.address, right.address, left.layout.nbytes)
            for (left, right), is_plain in zip(pairs, plain, strict=True)
            if is_plain
        ]
        results = iter(self._host.equal(ranges))
        return [
            next(results) if is_plain else self.equal([(self._stage(left), self._stage(right))])[0]
            for (left, right), is_plain in zip(pairs, plain, strict=True)
        ]

    def hash(self, regions: Sequence[Region]) -> list[int]:
        """The digest of each one's elements in row-major order, wherever and however it lies."""
        plain = [_is_row_major_on_host(region) for region in regions]
        ranges = [
            (region.address, region.layout.nbytes)
            for region, is_plain in zip(regions, plain, strict=True)
            if is_plain
        ]
        digests = iter(self._host.hash(ranges))
        return [
            next(digests) if is_plain else self.hash([self._stage(region)])[0]
            for region, is_plain in zip(regions, plain, strict=True)
        ]

    def _stage(self, region: Region) -> Region:
        if _is_row_major_on_host(region):
            return region
        layout = row_major(region.layout.dtype, region.layout.shape)
        staged = Entry(Block(layout.nbytes, is_pinned=False), layout, None)
        self.copy([(staged, region)])
        return staged


def _is_row_major_on_host(region: Region) -> bool:
    layout = region.layout
    return region.is_on_host and region.is_dense and layout == row_major(layout.dtype, layout.shape)
