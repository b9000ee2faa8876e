"""Hands tensors to the runtime's tag engine, and waits for their devices.

The engine takes plain bytes, on the host or on a CUDA device. Any other tensor goes through a
*temporary*, which `copy_` fills or empties.
"""

import os
from collections.abc import Iterable, Sequence

import torch

from ballast import _store
from ballast.backuper._survey import Layout, Place, row_major

# The CUDA runtime. None finds the one that PyTorch has loaded.
CUDA_LIBRARY: bytes | None = None
# The temporaries of one op take at most this much GPU memory. The rest are on the host.
MAX_GPU_TEMPORARIES = 256 << 20
# To copy a strided tensor between devices, PyTorch makes a temporary of its own, of this size.
MAX_PIECE = 64 << 20
# The default gives a rank no more of the host's threads than this, unless PyTorch has more.
MAX_THREADS_FOR_GPU = 16

HOST = torch.device("cpu")

# DLPack's codes, for the types that every release of PyTorch takes from it.
DLPACK_CODES = {
    **dict.fromkeys([torch.int8, torch.int16, torch.int32, torch.int64], 0),
    torch.uint8: 1,
    **dict.fromkeys([torch.float16, torch.float32, torch.float64], 2),
    torch.bfloat16: 4,
    **dict.fromkeys([torch.complex64, torch.complex128], 5),
    torch.bool: 6,
}

# Every strided copy has a kernel for these, and none of them changes a bit.
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def device_number(device: torch.device) -> int | None:
    """What the engine calls the device, or None if it cannot reach it."""
    if device.type == "cpu":
        return -1
    # PyTorch calls AMD's GPUs "cuda" too.
    return device.index if device.type == "cuda" and not torch.version.hip else None


def _gpus_in_use() -> list[torch.device]:
    """Those with a context. Waiting for another would make one, which takes much of its memory."""
    count = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    return [torch.device("cuda", x) for x in range(count) if torch._C._cuda_hasPrimaryContext(x)]


def default_threads() -> int:
    """`torchrun` gives PyTorch one thread, which cannot encode deltas as fast as a GPU copies."""
    if not torch.cuda.is_initialized():
        return int(torch.get_num_threads())
    stated = os.environ.get("LOCAL_WORLD_SIZE", "")
    ranks = int(stated) if stated.isdecimal() else torch.cuda.device_count()
    share = _store.Backuper.usable_cpus() // max(ranks, 1)
    return int(max(torch.get_num_threads(), min(share, MAX_THREADS_FOR_GPU)))


def is_direct(place: Place, layout: Layout) -> bool:
    """Whether the engine finds a tensor's value, in `layout`, in the tensor's own memory."""
    return place.is_dense and place.layout == layout and device_number(place.device) is not None


def allocate(layout: Layout, device: torch.device) -> torch.Tensor:
    return torch.empty_strided(layout.shape, layout.strides, dtype=layout.dtype, device=device)


def copy_bits(target: torch.Tensor, source: torch.Tensor) -> None:
    # This mode may write inference tensors and leaves that require a gradient alike.
    with torch.inference_mode():
        # `copy_` refuses an expanded target, and one of its repeats is all of them.
        first = tuple(slice(1) if stride == 0 else slice(None) for stride in target.stride())
        target, source = target[first], source[first]
        bits = _INTEGERS.get(target.element_size())
        if bits and not any(side.is_conj() or side.is_neg() for side in (target, source)):
            target, source = target.view(bits), source.view(bits)
        _copy_in_pieces(target, source)


def _copy_in_pieces(target: torch.Tensor, source: torch.Tensor) -> None:
    if target.nbytes <= MAX_PIECE or target.numel() == 1:
        target.copy_(source)
        return
    axis = next(axis for axis, size in enumerate(target.shape) if size > 1)
    for halves in zip(target.chunk(2, axis), source.chunk(2, axis), strict=True):
        _copy_in_pieces(*halves)


def _too_large(name: str, layout: Layout) -> MemoryError:
    return MemoryError(f"cannot allocate {layout.nbytes} bytes for a copy of tensor {name!r}")


class Temporaries:
    """Allocates the temporaries of one op, and keeps them alive."""

    def __init__(self) -> None:
        self.tensors: list[torch.Tensor] = []
        self._gpu_bytes = 0

    def add(self, name: str, layout: Layout, near: torch.device) -> tuple[int, int]:
        """Returns the address and the device number of a new temporary."""
        number = device_number(near)
        if number not in (None, -1) and self._gpu_bytes + layout.nbytes <= MAX_GPU_TEMPORARIES:
            try:
                self.tensors.append(allocate(layout, near))
                self._gpu_bytes += layout.nbytes
                return self.tensors[-1].data_ptr(), near.index
            except torch.cuda.OutOfMemoryError:
                pass
        try:
            self.tensors.append(allocate(layout, HOST))
        except RuntimeError as error:
            raise _too_large(name, layout) from error
        return self.tensors[-1].data_ptr(), -1


class Engine:
    def __init__(
        self, threads: int | None, all_streams: bool, check_skipped: bool, overwrite_in_place: bool
    ) -> None:
        if threads is None:
            threads = default_threads()
        if threads < 1:
            raise ValueError(f"threads has to be at least 1, not {threads}")
        self.native = _store.Backuper(threads, check_skipped, overwrite_in_place, CUDA_LIBRARY)
        self._all_streams = all_streams
        self._devices: set[torch.device] = set()

    def wait(self, devices: Iterable[torch.device] = ()) -> None:
        """Waits for PyTorch's work on these devices, and on all that were given before."""
        self._devices.update(device for device in devices if device.type != "cpu")
        # Even if all tensors are on the host, a GPU may be copying into or out of one.
        for device in self._devices or _gpus_in_use():
            backend = torch.get_device_module(device)
            if self._all_streams:
                backend.synchronize(device)
            else:
                backend.current_stream(device).synchronize()

    def open_track(self, name: str, layout: Layout) -> _store.Track:
        # The runtime's messages have the name as Python would show it, on one line.
        shown = repr(name)[1:-1].encode()
        code = DLPACK_CODES.get(layout.dtype, 0)
        width = layout.dtype.itemsize
        try:
            return self.native.open_track(shown, width, layout.shape, layout.strides, code)
        except MemoryError as error:
            raise _too_large(name, layout) from error

    def hash(self, tensors: Sequence[tuple[str, torch.Tensor, Place]]) -> list[int]:
        """The digest of each tensor's elements in row-major order, wherever and however they lie.

        The caller has waited for the devices.
        """
        digests: dict[int, int] = {}
        direct: dict[int, tuple[_store.Track, None, int, int]] = {}
        for index, (name, tensor, place) in enumerate(tensors):
            layout = row_major(place.layout.dtype, place.layout.shape)
            track, number = self.open_track(name, layout), device_number(place.device)
            if number is not None and is_direct(place, layout):
                direct[index] = track, None, place.address, number
                continue
            temporaries = Temporaries()
            batch = _store.Batch([(track, None, *temporaries.add(name, layout, place.device))])
            copy_bits(temporaries.tensors[0], tensor)
            self.wait()
            digests[index] = self.native.hash(batch)[0]
        batch = _store.Batch(list(direct.values()))
        digests.update(zip(direct, self.native.hash(batch), strict=True))
        return [digests[index] for index in range(len(tensors))]
