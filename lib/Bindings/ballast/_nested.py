"""Takes nested state apart into named tensors and an outline of the rest, and puts it together.

    {"lr": 0.1, "state": {0: t}}    tensors  {"state.0": t}
                                    outline  ["dict", "lr", 0.1, "state", ["dict", 0, TENSOR]]

Here TENSOR is `["tensor", "state.0"]`. An outline shares nothing mutable with the state, and is
JSON apart from classes, bytes and objects of unknown kinds. Putting one together imports nothing,
and runs no constructor of a class that the outline names. docs/reference/formats.md has the forms.
"""

import argparse
import collections
import copy
import dataclasses
import datetime
import enum
import inspect
import io
import json
import pathlib
import sys
import types
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeAlias

from ballast import _interop
from ballast._error import Error

Outline: TypeAlias = Any

MAX_DEPTH = 64
CONSTANTS = frozenset({type(None), bool, int, float, str})
# The dense parts of each sparse layout, by the names of PyTorch's accessors.
SPARSE_PARTS = {
    "coo": ("indices", "values"),
    "csr": ("crow_indices", "col_indices", "values"),
    "bsr": ("crow_indices", "col_indices", "values"),
    "csc": ("ccol_indices", "row_indices", "values"),
    "bsc": ("ccol_indices", "row_indices", "values"),
}

_SEQUENCES: dict[str, Any] = {x.__name__: x for x in (list, tuple, set, frozenset)}
_FACTORIES: dict[str, Any] = {x.__name__: x for x in (dict, list, set, int, float, str)}
_MAPPINGS: dict[str, Any] = {
    x.__name__: x for x in (dict, collections.OrderedDict, collections.Counter)
}
# The kinds that a constructor makes again from a few arguments, and how to find those.
_SIMPLE: dict[str, tuple[Any, Callable[[Any], Iterable[Any]]]] = {
    kind.__name__: (kind, arguments)
    for kind, arguments in {
        complex: lambda x: (x.real, x.imag),
        range: lambda x: (x.start, x.stop, x.step),
        slice: lambda x: (x.start, x.stop, x.step),
        bytearray: lambda x: (bytes(x),),
        io.BytesIO: lambda x: (x.getvalue(),),
        collections.deque: lambda x: (list(x), x.maxlen),
        pathlib.PosixPath: lambda x: (str(x),),
        datetime.timedelta: lambda x: (x.days, x.seconds, x.microseconds),
    }.items()
}


def is_record(kind: type) -> bool:
    """Whether the instances of a class are nothing but their attributes."""
    return dataclasses.is_dataclass(kind) or kind in (types.SimpleNamespace, argparse.Namespace)


def attributes_of(record: Any) -> dict[str, Any]:
    fields = dataclasses.fields(record) if dataclasses.is_dataclass(record) else ()
    slots = {x.name: getattr(record, x.name) for x in fields if hasattr(record, x.name)}
    return slots | getattr(record, "__dict__", {})


def items_of(container: Any) -> Mapping[Any, Any]:
    """What a dictionary, list, tuple or record holds. Anything else holds nothing."""
    if isinstance(container, Mapping):
        return container
    if isinstance(container, list | tuple):
        return dict(enumerate(container))
    return attributes_of(container) if is_record(type(container)) else {}


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def sparse_tensor(layout: str, shape: Iterable[int], is_coalesced: bool, parts: list[Any]) -> Any:
    """Makes a sparse tensor that uses the memory of its dense parts, and does not read them."""
    import torch

    if layout == "coo":
        return torch.sparse_coo_tensor(
            *parts, list(shape), is_coalesced=is_coalesced, check_invariants=False
        )
    kind = getattr(torch, f"sparse_{layout}")
    return torch.sparse_compressed_tensor(*parts, list(shape), layout=kind, check_invariants=False)


@dataclasses.dataclass(frozen=True)
class Unknown:
    """A deep copy of a value that a tag can keep, and a file cannot."""

    name: str
    value: Any
    # The objects that copies of it refer to, and do not copy.
    shared: Collection[object]

    def copy(self) -> Any:
        if inspect.isroutine(self.value):
            return self.value
        return copy.deepcopy(self.value, {id(each): each for each in self.shared})


class Splitter:
    """Makes outlines, and collects their tensors.

    With `shared`, a value of an unknown kind is copied, apart from any of those objects in it.
    Without, such a value is an error.
    """

    def __init__(self, shared: Collection[object] | None = None) -> None:
        self.tensors: dict[str, Any] = {}
        # The name, layout and shape of each sparse tensor, and whether it is coalesced.
        self.sparse: list[tuple[str, str, list[int], bool]] = []
        self.unknown: list[Unknown] = []
        self._shared = shared

    def split(self, value: Any, name: str, depth: int = 0) -> Outline:
        kind = type(value)
        if kind in CONSTANTS:
            return value
        if depth > MAX_DEPTH:
            raise Error(f"{name[:80]!r} nests over {MAX_DEPTH} levels deep, or contains itself")
        if is_tensor(value):
            return self._split_tensor(value, name)
        if (form := self._split_container(value, name, depth + 1)) is not None:
            return form
        if kind is _SIMPLE.get(kind.__name__, (None,))[0]:
            arguments = _SIMPLE[kind.__name__][1](value)
            return [kind.__name__, *(self.split(x, name, depth + 1) for x in arguments)]
        if (form := _split_scalar(value)) is not None:
            return form
        if self._shared is None:
            raise unsavable(name, value)
        try:
            copied = Unknown(name, value, self._shared).copy()
        except TypeError as error:
            raise TypeError(
                f"{name!r} is a {kind.__name__} that cannot be copied: {error}"
            ) from None
        self.unknown.append(Unknown(name, copied, self._shared))
        return self.unknown[-1]

    def _split_tensor(self, value: Any, name: str) -> Outline:
        layout = str(value.layout).removeprefix("torch.sparse_") if _interop.is_torch(value) else ""
        if layout not in SPARSE_PARTS:
            if name in self.tensors:
                raise Error(f"two tensors are named {name!r}")
            self.tensors[name] = value
            return ["tensor", name]
        is_coo = layout == "coo"
        self.sparse.append((name, layout, list(value.shape), not is_coo or value.is_coalesced()))
        # The public accessors refuse a tensor that is not coalesced.
        parts = {x: getattr(value, f"_{x}" if is_coo else x)() for x in SPARSE_PARTS[layout]}
        outlines = [self._split_tensor(part, f"{name}.{key}") for key, part in parts.items()]
        return ["sparse", *self.sparse[-1][1:], *outlines]

    def _split_items(self, items: Collection[Any], name: str, depth: int) -> list[Outline]:
        if CONSTANTS.issuperset(map(type, items)):
            return list(items)
        return [self.split(item, f"{name}.{index}", depth) for index, item in enumerate(items)]

    def _split_pairs(self, mapping: Mapping[Any, Any], name: str, depth: int) -> list[Outline]:
        """Keys and values in turn."""
        outlines = []
        for key, value in mapping.items():
            count = len(self.tensors)
            outlines.append(self.split(key, name, depth))
            if len(self.tensors) > count:
                raise TypeError(f"{name!r} has a tensor as a key; use state_dict(), which has none")
            text = json.dumps(key, default=str) if isinstance(key, tuple) else key
            outlines.append(self.split(value, f"{name}.{text}", depth))
        return outlines

    def _split_container(self, value: Any, name: str, depth: int) -> Outline:
        kind = type(value)
        if kind is _MAPPINGS.get(kind.__name__):
            outline = [kind.__name__, *self._split_pairs(value, name, depth)]
            # A module's `state_dict` has the versions of its layers in an attribute.
            if attributes := getattr(value, "__dict__", None):
                return ["attributes", outline, *self._split_pairs(attributes, name, depth)]
            return outline
        if kind is _SEQUENCES.get(kind.__name__):
            # The order of a set differs from one process to the next.
            items = value if kind in (list, tuple) else sorted(value, key=repr)
            return [kind.__name__, *self._split_items(items, name, depth)]
        if kind is collections.defaultdict:
            return ["defaultdict", value.default_factory, *self._split_pairs(value, name, depth)]
        if _is_named_tuple(kind):
            return ["namedtuple", kind, *self._split_pairs(value._asdict(), name, depth)]
        if isinstance(value, dict):
            outline = ["dict of", kind, *self._split_pairs(value, name, depth)]
            attributes = getattr(value, "__dict__", {})
            # Some classes make their entries their attributes, by `self.__dict__ = self`.
            if attributes is not value:
                return ["attributes", outline, *self._split_pairs(attributes, name, depth)]
        elif is_record(kind):
            pairs = self._split_pairs(attributes_of(value), name, depth)
            return ["attributes", ["record", kind], *pairs]
        elif isinstance(value, Mapping) and self._shared is None:
            return ["dict", *self._split_pairs(value, name, depth)]
        return None


def is_tensor(value: Any) -> bool:
    """A NumPy array of objects, strings or times is none, nor is one with a mask."""
    if _interop.is_numpy(value):
        return value.dtype.kind not in "OSUMm" and not hasattr(value, "mask")
    return hasattr(type(value), "__dlpack__")


def _split_scalar(value: Any) -> Outline:
    kind, torch, numpy = type(value), sys.modules.get("torch"), sys.modules.get("numpy")
    if kind is bytes:
        return ["bytes", value]
    if isinstance(value, enum.Enum) and kind.__members__.get(value.name) is value:
        return ["enum", kind, value.name]
    if kind in (datetime.datetime, datetime.date):
        return [kind.__name__, value.isoformat()]
    if torch and kind in (torch.dtype, torch.device):
        return [kind.__name__, str(value).removeprefix("torch.")]
    if torch and kind is torch.Size:
        return ["Size", *value]
    if torch and kind is torch.torch_version.TorchVersion:
        return str(value)
    if numpy and kind in (numpy.str_, numpy.bytes_):
        return _split_scalar(bytes(value)) if kind is numpy.bytes_ else str(value)
    if (
        numpy
        and (isinstance(value, numpy.generic) or kind is numpy.ndarray)
        and value.dtype.kind not in "OV"
    ):
        shape = list(value.shape) if kind is numpy.ndarray else None
        return ["numpy", value.dtype.str, shape, value.tobytes()]
    return None


def unsavable(name: str, value: object) -> TypeError:
    advice = "its state_dict()" if hasattr(value, "state_dict") else "tensors and plain values"
    return TypeError(f"{name!r} is a {type(value).__name__}, which needs a pickle; save {advice}")


def to_json(value: object) -> str:
    """Encodes a value that has outlines in it. Fails if one has what a file cannot keep."""

    def encode(other: object) -> str:
        if isinstance(other, Unknown):
            raise unsavable(other.name, other.value)
        if isinstance(other, bytes):
            return other.hex()
        if not isinstance(other, type) or "<locals>" in other.__qualname__:
            raise TypeError(f"the state refers to {other!r}, which another process could not find")
        return f"{other.__module__}:{other.__qualname__}"

    return json.dumps(value, default=encode, separators=(",", ":"))


def find_class(name: type | str, fits: Callable[[type], bool]) -> Any:
    if isinstance(name, type):
        return name
    module, _, path = name.partition(":")
    # A script's classes have this module in a process that `multiprocessing` has started.
    found: Any = sys.modules.get("__main__" if module == "__mp_main__" else module)
    for attribute in path.split("."):
        found = getattr(found, "__dict__", {}).get(attribute)
    if not isinstance(found, type) or not fits(found):
        raise Error(f"the state has a {module}.{path}; import that class before loading")
    return found


def _to_bytes(data: bytes | str) -> bytes:
    return data if isinstance(data, bytes) else bytes.fromhex(data)


def put_together(outline: Outline, tensors: Mapping[str, Any]) -> Any:
    """Makes new state around these tensors."""
    try:
        return _Joiner(tensors).join(outline)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise Error(f"the saved state cannot be rebuilt: {error!r}") from error


class _Joiner:
    def __init__(self, tensors: Mapping[str, Any]) -> None:
        self._tensors = tensors

    def join(self, outline: Outline) -> Any:
        if type(outline) in CONSTANTS:
            return outline
        if isinstance(outline, Unknown):
            return outline.copy()
        kind, *rest = outline
        if kind == "tensor":
            return self._tensors[rest[0]]
        if kind in _MAPPINGS:
            return _MAPPINGS[kind](self._join_pairs(rest))
        if kind in _SEQUENCES:
            is_flat = CONSTANTS.issuperset(map(type, rest))
            return _SEQUENCES[kind](rest if is_flat else map(self.join, rest))
        if kind in _SIMPLE:
            arguments = list(map(self.join, rest))
            # A few bytes of a file must not ask for any amount of memory.
            if kind not in ("bytearray", "deque") or isinstance(arguments[0], bytes | list):
                return _SIMPLE[kind][0](*arguments)
        return self._join_other(outline)

    def _join_pairs(self, outlines: list[Outline]) -> dict[Any, Any]:
        values = list(map(self.join, outlines))
        return dict(zip(values[::2], values[1::2], strict=True))

    def _join_other(self, outline: Outline) -> Any:
        match outline:
            case ["attributes", inner, *pairs]:
                value = self.join(inner)
                if inner[0] not in ("OrderedDict", "Counter", "dict of", "record"):
                    raise ValueError(f"a {inner[0]} has no attributes")
                for name, attribute in self._join_pairs(pairs).items():
                    if inspect.ismemberdescriptor(getattr(type(value), name, None)):
                        object.__setattr__(value, name, attribute)
                    else:
                        vars(value)[name] = attribute
                return value
            case ["record", name]:
                kind = find_class(name, is_record)
                return (object.__new__ if dataclasses.is_dataclass(kind) else kind.__new__)(kind)
            case ["dict of", name, *pairs]:
                kind = find_class(name, lambda x: issubclass(x, dict))
                value = dict.__new__(kind)
                base = (
                    collections.OrderedDict if issubclass(kind, collections.OrderedDict) else dict
                )
                for key, item in self._join_pairs(pairs).items():
                    base.__setitem__(value, key, item)
                return value
            case ["defaultdict", factory, *pairs]:
                if isinstance(factory, str):
                    factory = _FACTORIES[factory.removeprefix("builtins:")]
                return collections.defaultdict(factory, self._join_pairs(pairs))
            case ["namedtuple", name, *pairs]:
                kind, fields = find_class(name, _is_named_tuple), self._join_pairs(pairs)
                return tuple.__new__(kind, [fields[field] for field in kind._fields])
            case ["sparse", layout, shape, is_coalesced, *parts] if layout in SPARSE_PARTS:
                return sparse_tensor(layout, shape, is_coalesced, list(map(self.join, parts)))
        return _join_scalar(outline)


def _join_scalar(outline: Outline) -> Any:
    match outline:
        case ["bytes", data]:
            return _to_bytes(data)
        case ["enum", name, member]:
            return find_class(name, lambda x: issubclass(x, enum.Enum)).__members__[member]
        case ["datetime" | "date" as kind, text]:
            return getattr(datetime, kind).fromisoformat(text)
        case ["numpy", dtype, shape, data]:
            import numpy

            flat = numpy.frombuffer(_to_bytes(data), dtype).copy()
            return flat[0] if shape is None else flat.reshape(shape)
        case ["Size" | "device" | "dtype" as kind, *arguments]:
            import torch

            if kind != "dtype":
                return torch.Size(arguments) if kind == "Size" else torch.device(*arguments)
            if isinstance(dtype := vars(torch)[arguments[0]], torch.dtype):
                return dtype
    raise ValueError(f"unknown form {str(outline)[:60]}")
