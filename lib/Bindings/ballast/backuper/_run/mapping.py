"""Finds the entries in the dictionary that `TensorBackuper.of` was given, and reads them."""

import inspect
import weakref
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

import torch

from ballast import _interop, _nested, _wrappers
from ballast._error import Error
from ballast._manifest import Leaf
from ballast.backuper import _survey
from ballast.backuper._run.entries import Entry, GeneratorEntry, ScalerEntry
from ballast.backuper._run.modules import ModuleEntry
from ballast.backuper._run.optimizers import GradientsEntry, OptimizerEntry
from ballast.backuper._run.values import (
    Containers,
    Slot,
    ValueEntry,
    is_refillable,
    list_containers,
)
from ballast.backuper._tags import Only


def as_torch(name: str, value: Any) -> torch.Tensor:
    """A NumPy array is shared if PyTorch can write it, and else copied."""
    if isinstance(value, torch.Tensor):
        return value
    if not _interop.is_numpy(value):
        raise TypeError(f"{name!r} is a {type(value).__name__}; give PyTorch's or NumPy's tensors")
    if not is_shareable(value):
        value = value.astype(value.dtype.newbyteorder("="), order="C")
    try:
        return torch.from_numpy(value)
    except TypeError:
        raise TypeError(f"{name!r} is an array of {value.dtype}, which PyTorch lacks") from None


def is_shareable(array: Any) -> bool:
    has_strides = all(x >= 0 and x % array.itemsize == 0 for x in array.strides)
    return bool(array.flags.writeable and array.dtype.isnative and has_strides)


def find_window(value: Any) -> list[int] | None:
    """Where a plain tensor lies in its storage, unless it is all of it."""
    if not isinstance(value, torch.Tensor) or _wrappers.is_wrapper(value):
        return None
    size = value.untyped_storage().nbytes()
    return [value.storage_offset(), size] if size > value.nbytes > 0 else None


def place_of(name: str, tensor: torch.Tensor) -> object:
    """Equal for tensors that are tied."""
    return _wrappers.flatten(name, tensor)[0][1].data_ptr(), tensor.shape, tensor.stride()


def describe_leaf(name: str, value: Any) -> Leaf:
    if not _interop.is_torch(value):
        return Leaf.of(value)
    is_plain = type(value) is torch.Tensor
    device = str(_survey.device_of(value if is_plain else _wrappers.flatten(name, value)[0][1]))
    if is_plain and not value.requires_grad and value.is_contiguous():
        return Leaf("tensor", device, window=find_window(value))
    return Leaf.of(value)._replace(device=device, window=find_window(value))


def is_within(name: str, keys: Iterable[str]) -> bool:
    return any(name == key or name.startswith(f"{key}.") for key in keys)


def _kind_of(value: Any) -> type[Entry] | None:
    if type(value) in _nested.CONSTANTS or isinstance(value, torch.Tensor | type):
        return None
    if isinstance(value, torch.nn.Module):
        return ModuleEntry
    if isinstance(value, torch.optim.Optimizer):
        return OptimizerEntry
    if isinstance(value, torch.amp.GradScaler):
        return ScalerEntry
    if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
        return Entry
    return GeneratorEntry if GeneratorEntry.fits(value) else None


def _has_objects(value: Any, within: tuple[int, ...] = ()) -> bool:
    if id(value) in within or len(within) > _nested.MAX_DEPTH:
        return False
    items = value if isinstance(value, list | tuple) else _nested.items_of(value).values()
    return not _nested.CONSTANTS.issuperset(map(type, items)) and any(
        _kind_of(item) or _has_objects(item, (*within, id(value))) for item in items
    )


class Reading(NamedTuple):
    """An entry, as it is now."""

    state: Any
    outline: _nested.Outline
    tensors: dict[str, Any]


class Run:
    """The user's dictionary, which is looked at anew for each op."""

    def __init__(self, mapping: Mapping[str, Any]) -> None:
        if not isinstance(mapping, MutableMapping):
            raise TypeError(
                f'expected a dictionary such as {{"model": model}}, not a {type(mapping).__name__}'
            )
        self._mapping = mapping
        self._given: dict[str, weakref.ref[Any]] = {}
        values = self.read_all(x for x in self.entries().values() if isinstance(x, ValueEntry))
        for reading in values.values():
            for name, value in reading.tensors.items():
                as_torch(name, value)
                self._given[name] = weakref.ref(value)
        # The user's own variables probably refer to these.
        self._containers = {key: list_containers(x.state) for key, x in values.items()}

    def _list_entries(self, container: Any, path: tuple[Any, ...]) -> Iterator[Entry]:
        """A container with objects in it has an entry for each item, such as "models.0"."""
        if len(path) > _nested.MAX_DEPTH:
            raise Error(
                f"{path[0]!r} nests over {_nested.MAX_DEPTH} levels deep, or contains itself"
            )
        for index, value in _nested.items_of(container).items():
            slot = Slot(container, (*path, index))
            key = ".".join(map(str, slot.path))
            if kind := _kind_of(value):
                yield kind(key, value)
                if kind is OptimizerEntry:
                    yield GradientsEntry(f"{key}.grad", value)
            elif _has_objects(value):
                yield from self._list_entries(value, slot.path)
            else:
                yield ValueEntry(key, value, slot, self._given)

    def entries(self, only: Only = None) -> dict[str, Entry]:
        """In the order in which they are read and written."""
        for key in self._mapping:
            if not isinstance(key, str):
                raise TypeError(f"an entry's key has to be a string, not {key!r}")
        found = sorted(self._list_entries(self._mapping, ()), key=lambda entry: entry.turn)
        entries = {entry.key: entry for entry in found}
        if len(entries) < len(found):
            twice = next(entry.key for entry in found if entries[entry.key] is not entry)
            raise Error(f"two entries have the key {twice!r}")
        if only is None:
            return entries
        keys = [only] if isinstance(only, str) else list(only)
        for key in keys:
            if not any(is_within(each, [key]) for each in entries):
                raise Error(f"there is no entry {key!r}; the entries are {list(self._mapping)}")
        return {key: entry for key, entry in entries.items() if is_within(key, keys)}

    def vacant_entry(self, key: str, path: list[Any] | None) -> ValueEntry:
        """For a value that is to come back to a place which is empty, or has objects now."""
        container: Any = self._mapping
        for index in (path or [])[:-1]:
            container = _nested.items_of(container).get(index)
        if not path or not is_refillable(container):
            raise Error(f"{key!r} cannot come back, since what held it is gone")
        return ValueEntry(key, None, Slot(container, tuple(path)), self._given)

    def find_given(self, readings: Mapping[str, Reading]) -> dict[str, Containers]:
        """The containers that `of` was given and that are still in their places, each once."""
        found: dict[str, Containers] = {}
        seen = set()
        for key in (x for x in readings if x in self._containers):
            for path, container in list_containers(readings[key].state).items():
                if self._containers[key].get(path) is container and id(container) not in seen:
                    found.setdefault(key, {})[path] = container
                    seen.add(id(container))
        return found

    def read_all(self, entries: Iterable[Entry]) -> dict[str, Reading]:
        # A copy of an unknown object goes on referring to these, and does not copy them.
        objects = [x.holder for x in self.entries().values() if not isinstance(x, ValueEntry)]
        readings = {}
        for entry in entries:
            splitter, state = _nested.Splitter(objects), entry.read()
            readings[entry.key] = Reading(state, splitter.split(state, entry.key), splitter.tensors)
            # A restore could only put a copy in its place, and the user would go on with the other.
            for each in splitter.unknown if isinstance(entry, ValueEntry) else ():
                if not inspect.isroutine(each.value) and not inspect.isclass(each.value):
                    raise TypeError(
                        f"{each.name!r} is a {type(each.value).__name__}, which is no generator, "
                        "tensor or plain value, and has no state_dict and load_state_dict"
                    )
            for name, value in splitter.tensors.items():
                if torch.nn.parameter.is_lazy(value):
                    raise Error(f"tensor {name!r} is not initialized; call its module once first")
        return readings

    def named_tensors(self) -> list[tuple[str, torch.Tensor]]:
        readings = self.read_all(self.entries().values()).values()
        return [(name, as_torch(name, x)) for each in readings for name, x in each.tensors.items()]
