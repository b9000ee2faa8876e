"""The functions `save` and `save_in_background`, which take tensors or nested state."""

import itertools
import sys
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from ballast import _files, _interop, _keys, _merging, _nested, _ranks, _wrappers
from ballast._error import Error
from ballast._keys import Key
from ballast._manifest import STATE, Leaf, Listing, Manifest, Part
from ballast._saving import Save, save_with_ranks
from ballast._store import Array

if TYPE_CHECKING:
    from ballast import _checkpoint

Nested: TypeAlias = _interop.Named | Mapping[str, Any]


class _Contents:
    """The argument of `save`, taken apart."""

    def __init__(self, state: dict[Any, Any]) -> None:
        self._splitter = splitter = _nested.Splitter()
        self._fetched: dict[object, Array] = {}
        numpy = sys.modules.get("numpy")
        scalars = (numpy.number, numpy.bool_) if numpy else ()
        # Tensors by name need no outline. Among them, a scalar of NumPy is a tensor too.
        is_flat = all(_nested.is_tensor(x) or isinstance(x, scalars) for x in state.values())
        parts = {}
        for key, value in state.items():
            if not isinstance(key, str):
                raise TypeError(f"a tensor's name has to be a string, not {key!r}")
            is_scalar = numpy and is_flat and isinstance(value, scalars)
            count = len(splitter.tensors)
            outline = splitter.split(numpy.asarray(value) if numpy and is_scalar else value, key)
            added = itertools.islice(
                reversed(splitter.tensors.items()), len(splitter.tensors) - count
            )
            if not is_flat:
                parts[key] = Part(outline, {name: Leaf.of(x) for name, x in [*added][::-1]})
        self._parts = None if is_flat else parts

    def _on_host(self, name: str, value: Any) -> Array:
        subject = f"tensor {name!r}"
        if not _interop.is_torch(value) or value.is_cpu or value.is_meta:
            return _interop.to_array(value, subject)
        _interop.require_storage(value, subject)
        # Tied tensors are fetched once, and so stay tied.
        place = (value.device, value.data_ptr() or name, value.dtype, value.shape, value.stride())
        if (same := (place, value.is_conj(), value.is_neg())) not in self._fetched:
            self._fetched[same] = _interop.to_array(value.detach().cpu(), subject)
        return self._fetched[same]

    def describe(self, keys: Mapping[str, Iterable[Key]], copy: bool) -> "_checkpoint.Checkpoint":
        """Makes a checkpoint in memory. With `copy`, later writes to the tensors do not show."""
        tensors = self._splitter.tensors
        if unknown := keys.keys() - tensors.keys():
            raise Error(f"there are keys for {min(unknown)!r}, but no such tensor")
        arrays = [
            (
                name,
                self._on_host(name, value),
                _keys.encode(keys[name])[0] if name in keys else None,
            )
            for name, value in tensors.items()
        ]
        checkpoint = _files.library()[0].of_arrays(arrays, self._splitter.sparse, copy)
        if self._parts is not None:
            live = Listing({key: [number] for number, key in enumerate(self._parts)})
            texts = [part.text for part in self._parts.values()]
            checkpoint.metadata = {STATE: Manifest(parts=texts, live=live).to_text()}
        return checkpoint

    def describe_shares(self, copy: bool) -> _merging.State:
        from ballast._checkpoint import Value

        shares: dict[str, _merging.Share] = {}
        # The arrays are kept, so that no other gets the address of one.
        tied: dict[object, tuple[Array, _merging.Share]] = {}
        for name, tensor in self._splitter.tensors.items():
            spec = tensor._spec if _wrappers.is_dtensor(tensor) else None
            local = tensor if spec is None else _wrappers.awaited(tensor._local_tensor)
            array = self._on_host(name, local)
            whole, shape = (name if 0 in array.shape else array.address), tuple(array.shape)
            if (place := (whole, array.element, shape, *array.strides, spec)) not in tied:
                value = Value.of_array(array, copy)
                tied[place] = array, _merging.Share.of(name, value, array.element, shape, spec)
            shares[name] = tied[place][1]
        return _merging.State(shares, self._parts)


def _has_dtensor(value: Any) -> bool:
    """This cannot fail, so that a rank with bad state still knows to tell the others."""
    pending, seen = [value], set()
    while pending:
        if _wrappers.is_dtensor(value := pending.pop()):
            return True
        if id(value) not in seen:
            seen.add(id(value))
            pending += (
                x for x in _nested.items_of(value).values() if type(x) not in _nested.CONSTANTS
            )
    return False


def _save(
    state: Nested,
    make_job: Callable[[], Save],
    keys: Mapping[str, Iterable[Key]],
    process_group: object,
    in_background: bool,
) -> Future[None]:
    entries = _interop.to_dictionary(state)
    is_collective = process_group is not None or _has_dtensor(entries)
    ranks = _ranks.join(process_group) if is_collective else _ranks.Ranks()

    def begin(job: Save) -> Callable[[], None]:
        contents = _Contents(entries)
        if not is_collective:
            checkpoint = contents.describe(keys, copy=in_background)
            if in_background:
                job.destination.check(checkpoint)
            return job.prepare(checkpoint)
        if keys:
            raise Error("ranks cannot save keys together; save the tables from one rank")
        own = contents.describe_shares(copy=in_background)
        return lambda: job.destination.write_with_ranks(
            _merging.merge(ranks, job.path, own, {}), ranks.native
        )

    return save_with_ranks(ranks, make_job, begin, in_background)


def save(
    tensors: Nested,
    path: _files.FilePath,
    *,
    keys: Mapping[str, Iterable[Key]] | None = None,
    metadata: Mapping[str, str] | None = None,
    max_shard_bytes: int | None = None,
    repeat_ties: bool = False,
    process_group: object = None,
) -> None:
    """Writes tensors as safetensors. What `path` holds is replaced whole or not at all.

    They may be nested in dictionaries and lists, beside plain values. `Checkpoint.state` gives all
    of that back. If `torch()` or `numpy()` has read the old file, its tags, metadata, keys and
    attributes stay.

    Args:
        keys: The key of each row of some tensors, which makes them tables.
        max_shard_bytes: More data than this goes into shards, which PATH.index.json lists.
        repeat_ties: Writes a tied tensor under each of its names, for readers that need that.
            Otherwise it is written under its first name only, as by `save_pretrained`.
        process_group: The ranks that save together, all of which have to call this. By default
            that is all ranks if there is a `DTensor`, and otherwise this process alone.
    """
    make_job = partial(Save, path, max_shard_bytes, True, repeat_ties, metadata)
    _save(tensors, make_job, keys or {}, process_group, in_background=False)


def save_in_background(
    tensors: Nested,
    path: _files.FilePath,
    *,
    keys: Mapping[str, Iterable[Key]] | None = None,
    metadata: Mapping[str, str] | None = None,
    max_shard_bytes: int | None = None,
    repeat_ties: bool = False,
    process_group: object = None,
) -> Future[None]:
    """As `save`, but returns once it has a copy of the tensors.

    If it fails and nobody asks the future for its result or exception, the process exits with 1.
    """
    make_job = partial(Save, path, max_shard_bytes, True, repeat_ties, metadata)
    return _save(tensors, make_job, keys or {}, process_group, in_background=True)
