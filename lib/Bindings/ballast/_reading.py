"""Opens checkpoints, and reads their tensors.

`Checkpoint.read` gives one tensor in memory of its own. `numpy` and `torch` also restore the
sharing that the file records, so that after `save({"a": x, "b": x[1:]}, path)` a write to "a" shows
in "b" again. They read each tensor separately first, and replace one by a view of its base only if
that has the same bits. So a record of sharing that is out of date cannot change any value.
"""

import functools
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ballast import _dtypes, _files, _keys, _nested
from ballast._error import Error
from ballast._keys import Key
from ballast._manifest import STATE, Leaf, Manifest
from ballast._saving import await_saves, note_read, stamp_of
from ballast._store import Array
from ballast._tensor import Tensor

if TYPE_CHECKING:
    import torch as pytorch
    from numpy.typing import NDArray

    from ballast import _checkpoint

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class TensorInfo:
    dtype: str
    shape: tuple[int, ...]
    has_data: bool
    """False for a meta tensor."""
    is_keyed: bool
    tied_to: str | None
    """The tensor that this one is another name for."""
    view_of: str | None
    """The tensor, or unnamed storage, that this one is a view of."""


class _Sharing(NamedTuple):
    """The file's record that a tensor is a tie to `base`, or a view of it, in elements."""

    base: str
    is_tie: bool
    # Whether both names read the same bytes of the file, so that one read serves both.
    has_data_of_base: bool
    base_elements: int
    offset: int
    strides: list[int]


class _Value(NamedTuple):
    """A tensor that was read: all of `storage`, or its view with this shape, strides and offset."""

    storage: Tensor
    view: tuple[tuple[int, ...], list[int], int] | None = None


def _make_meta(info: TensorInfo) -> "pytorch.Tensor":
    import torch

    if info.dtype == "float4_e2m1fn" and info.shape:
        shape = (*info.shape[:-1], info.shape[-1] // 2)
        return torch.empty(shape, dtype=torch.float4_e2m1fn_x2, device="meta")
    dtype = Tensor(Array.zeros(_dtypes.element_of(info.dtype), 1)).torch().dtype
    return torch.empty(info.shape, dtype=dtype, device="meta")


def _make_like(leaf: Leaf, tensor: "pytorch.Tensor") -> "pytorch.Tensor":
    """Gives a tensor the strides and the kind that it was saved with."""
    import torch

    if leaf.order and tensor.is_contiguous():
        strided = tensor.new_empty_strided(tensor.shape, leaf.strides_for(tensor.shape))
        tensor = strided.copy_(tensor)
    if leaf.kind == "tensor" or not (tensor.is_floating_point() or tensor.is_complex()):
        return tensor
    return (
        torch.nn.Parameter(tensor) if leaf.kind == "parameter" else tensor.detach().requires_grad_()
    )


class Checkpoint:
    """The result of `open_checkpoint`. Its files may be replaced or deleted while it is open."""

    __module__ = "ballast"

    def __init__(self, native: "_checkpoint.Checkpoint") -> None:
        self._native = native
        self._stamp = stamp_of(Path(os.fsdecode(native.files()[0])))
        self._sharing: dict[str, _Sharing] = {}
        tensors = {}
        for name, element, shape, has_data, is_keyed, shared in native.tensors():
            tied_to = view_of = None
            if shared:
                sharing = self._sharing[name] = _Sharing(*shared)
                tied_to, view_of = (sharing.base, None) if sharing.is_tie else (None, sharing.base)
            tensors[name] = TensorInfo(
                _dtypes.NAMES[element], tuple(shape), has_data, is_keyed, tied_to, view_of
            )
        self.tensors: Mapping[str, TensorInfo] = MappingProxyType(tensors)
        """In order of name. A sparse, quantized or nested tensor is listed as its dense parts."""
        self.metadata: Mapping[str, str] = MappingProxyType(native.metadata)
        self.tags: Mapping[str, Checkpoint] = MappingProxyType(
            {name: Checkpoint(values) for name, values in native.tags().items()}
        )
        """The tags that were saved with a store."""

    def read(self, name: str) -> Tensor:
        """One tensor, in contiguous memory of its own."""
        return Tensor(self._native.read(name))

    def row_keys(self, name: str) -> list[Key] | None:
        """The key of each row of a table, or None for any other tensor."""
        text = self._native.keys(name)
        return None if text is None else _keys.decode(text)

    def numpy(self) -> dict[str, "NDArray[Any]"]:
        """Every tensor. Tied names give one array, and views share their storage's memory."""
        arrays = {}
        whole: dict[int, Any] = {}
        for name, (storage, view) in self._read_all(self.tensors).items():
            if view:
                arrays[name] = Tensor(storage._array.view(*view)).numpy()
            else:
                arrays[name] = whole.setdefault(id(storage), storage.numpy())
        return self._in_order(arrays)

    def torch(self) -> dict[str, "pytorch.Tensor"]:
        """A `state_dict` with every tensor. Ties, views, sparse and meta tensors are kept."""
        tensors = self._read_parts()
        for name, layout, shape, is_coalesced, part_names in self._native.compounds():
            if layout in _nested.SPARSE_PARTS and all(
                part in tensors and not tensors[part].is_meta for part in part_names
            ):
                self._native.check_sparse(name)
                parts = [tensors.pop(part) for part in part_names]
                tensors[name] = _nested.sparse_tensor(layout, shape, is_coalesced, parts)
        return self._in_order(tensors)

    def state(self, rank: int = 0) -> dict[str, Any]:
        """What was saved, with its nesting and its plain values. Tensors are whole, on the host.

        Where the ranks that saved it differed, it is that of `rank`. A checkpoint that Ballast did
        not save from nested state gives what `torch` does.
        """
        manifest = Manifest.find(self.metadata)
        if manifest is None or manifest.live.entries is None:
            return self.torch()
        if not 0 <= rank < manifest.rank_count:
            raise Error(f"it was saved by {manifest.rank_count} ranks, and has no rank {rank}")
        numbers = {key: each[rank] for key, each in manifest.live.entries.items()}
        parts = {key: manifest.part(x) for key, x in numbers.items() if x is not None}
        leaves = {name: leaf for part in parts.values() for name, leaf in part.leaves.items()}
        holders = {name: x for x in (self.tags.get(STATE), self) if x for name in x.tensors}
        for compound in self._native.compounds():
            self._native.check_sparse(compound[0])
        note_read(self._stamp)

        read_parts = functools.cache(Checkpoint._read_parts)
        tensors: dict[str, Any] = {}
        # Tied names give one tensor.
        made: dict[object, Any] = {}
        for name, leaf in leaves.items():
            stored = manifest.name_in_file(name, manifest.live, rank)
            if (holder := holders.get(stored)) is None:
                raise Error(
                    f"the state needs the tensor {stored!r}, which was renamed, is a wrapper, or "
                    "is in a '.tag' file that is gone; torch() gives the tensors that there are"
                )
            if leaf.kind == "array":
                tensors[name] = holder.read(stored).numpy()
                continue
            read = read_parts(holder)[stored]
            if (key := (id(read), leaf.kind, str(leaf.order))) not in made:
                made[key] = _make_like(leaf, read)
            tensors[name] = made[key]
        return {key: _nested.put_together(part.outline, tensors) for key, part in parts.items()}

    def __repr__(self) -> str:
        return f"<ballast.Checkpoint with {len(self.tensors)} tensors>"

    def _read_parts(self) -> dict[str, "pytorch.Tensor"]:
        """As `torch`, but a sparse tensor stays in its dense parts."""
        tensors = {
            name: _make_meta(info) for name, info in self.tensors.items() if not info.has_data
        }
        whole: dict[int, Any] = {}
        values = self._read_all(name for name in self.tensors if name not in tensors)
        for name, (storage, view) in values.items():
            if view and storage.dtype == "float4_e2m1fn":  # Packing it makes a copy.
                tensors[name] = Tensor(storage._array.view(*view)).torch()
                continue
            tensor = whole.setdefault(id(storage), storage.torch())
            tensors[name] = tensor.as_strided(*view) if view else tensor
        return tensors

    def _in_order(self, values: dict[str, _Item]) -> dict[str, _Item]:
        """Sorts by name, but a tie follows its base, since a save writes under the first name."""

        def place(name: str) -> tuple[str, bool, str]:
            base = self.tensors[name].tied_to if name in self.tensors else None
            return max(name, base or name), base is not None, name

        return {name: values[name] for name in sorted(values, key=place)}

    def _read_all(self, wanted: Iterable[str]) -> dict[str, _Value]:
        """Reads tensors on several threads, and makes those that shared memory share it again."""
        note_read(self._stamp)
        names = list(wanted)
        bases = {name for name in names if name not in self._sharing}
        plain_ties = {
            name: sharing.base
            for name, sharing in self._sharing.items()
            if sharing.is_tie and sharing.has_data_of_base and sharing.base in bases
        }
        stored = [name for name in names if name not in plain_ties]
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 16)) as pool:
            read = dict(zip(stored, pool.map(self.read, stored), strict=True))

        values = {name: _Value(read[plain_ties.get(name, name)]) for name in names}
        sharers: dict[str, list[str]] = {}
        for name in stored:
            if name not in bases:
                sharers.setdefault(self._sharing[name].base, []).append(name)
        for base, group in sharers.items():
            values.update(self._share(read.get(base), {name: read[name] for name in group}))
        return values

    def _share(self, base: Tensor | None, group: dict[str, Tensor]) -> Iterator[tuple[str, _Value]]:
        """Yields each tensor of `group` that can be a view of `base` without changing its value.

        If `base` is None, the views are first written into a new storage, which serves as the base.
        """
        views = {
            name: (tensor.shape, sharing.strides, sharing.offset)
            for name, tensor in group.items()
            if not (sharing := self._sharing[name]).is_tie
        }

        def find(storage: Tensor, name: str) -> Array | None:
            try:
                return storage._array.view(*views[name]) if name in views else storage._array
            except Error:
                return None

        if base is None:
            if not views:
                return
            first = next(iter(views))
            element, size = group[first]._array.element, self._sharing[first].base_elements
            base = Tensor(Array.zeros(element, size))
            for name in views:
                if (view := find(base, name)) and view.element == group[name]._array.element:
                    view.assign(group[name]._array)
        for name, tensor in group.items():
            if (view := find(base, name)) and view.has_bits_of(tensor._array):
                yield name, _Value(base, views.get(name))


def open_checkpoint(
    path: _files.FilePath,
    *,
    rename: Mapping[str, str] | None = None,
    dtype: object = None,
    keys: Mapping[str, Iterable[Key]] | None = None,
    skip_unknown: bool = False,
    tags: bool = True,
) -> Checkpoint:
    """Opens a safetensors, PyTorch or NumPy file, an index of shards, or a folder with one.

    It reads no tensor yet, and never runs code from the file.

    Args:
        rename: New prefixes for old ones. The longest old one wins.
        dtype: The type to convert floating-point tensors to.
        keys: The key of each row of some tensors, by their new names.
        skip_unknown: Leaves out, with a warning, tensors that need unknown code or types.
        tags: Whether to open saved tags too.
    """
    native_checkpoint, _ = _files.library()
    await_saves(path)
    with _files.rewording():
        native = native_checkpoint.open(
            os.fsencode(path),
            bool(skip_unknown),
            bool(tags),
            list((rename or {}).items()),
            [(name, _keys.encode(rows)[0]) for name, rows in (keys or {}).items()],
            None if dtype is None else _dtypes.element_of(dtype),
        )
    for warning in native.warnings():
        warnings.warn(_files.reword(warning), stacklevel=2)
    return Checkpoint(native)
