"""Checks the arguments that declare a parameter, and turns them into a `Declaration`."""

import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ballast import _dtypes, _interop, _wrappers
from ballast._error import Error
from ballast._store import Array


class Declaration(NamedTuple):
    """A parameter for `ballastStoreDeclare`. DefineStore.cpp reads the fields by position."""

    name: str
    aliases: list[str]
    element: str
    # A dynamic size is -1.
    shape: list[int]
    trainable: bool


def is_text(name: str) -> bool:
    try:
        return b"\0" not in name.encode()
    except UnicodeEncodeError:
        return False


def require_text(name: str) -> None:
    if not is_text(name):
        raise Error(f"the name {name!r} has a zero byte or a surrogate")


def parameter(
    name: str, dtype: object, shape: Iterable[int | None], aliases: Iterable[str], trainable: bool
) -> Declaration:
    if isinstance(aliases, str):
        raise TypeError(f"expected several aliases, but got {aliases!r}; put it in a list")
    names = [name, *aliases]
    for each in names:
        if not isinstance(each, str):
            raise TypeError(f"a parameter's name has to be a string, not {each!r}")
        require_text(each)
    sizes = [None if size is None else operator.index(size) for size in shape]
    if any(size is not None and size < 0 for size in sizes):
        raise Error(f"parameter {name!r} has the shape {sizes}; a dynamic size is None")
    if any(size is not None and size >= 2**63 for size in sizes):
        raise Error(f"parameter {name!r} has the shape {sizes}, which is too large")
    fixed = [-1 if size is None else size for size in sizes]
    return Declaration(name, names[1:], _dtypes.element_of(dtype), fixed, bool(trainable))


def fill_of(declaration: Declaration, fill: _interop.Value) -> Array:
    """Checks and converts the value of a table's new rows."""
    element, row_shape = declaration.element, declaration.shape[1:]
    subject = f"the fill of table {declaration.name!r}"
    row = _interop.to_value(fill, element, subject).copy()
    if row.element != element or row.shape not in ([], row_shape):
        raise Error(
            f"{subject} is {_dtypes.NAMES[row.element]} {row.shape}, but has to be a number or "
            f"{_dtypes.NAMES[element]} {row_shape}"
        )
    return row


def parts_of(tensors: Mapping[str, Any]) -> dict[str, tuple[str, Any]]:
    """Maps the name of each plain tensor among or inside these to the outer name and the tensor."""
    parts: dict[str, tuple[str, Any]] = {}
    for whole, tensor in tensors.items():
        for name, part in _wrappers.flatten(whole, tensor):
            if name in parts:
                raise Error(f"two tensors are named {name!r}")
            parts[name] = whole, part
    return parts


def like(tensors: Mapping[str, Any], device: int) -> list[Declaration]:
    """Describes a parameter for each tensor. Further names of the same memory become aliases."""
    tied: dict[object, tuple[Array, list[str]]] = {}
    for name, tensor in tensors.items():
        array = _interop.to_array(tensor, f"tensor {name!r}", shared=True)
        if not array.is_dense or array.is_read_only or array.device != device:
            raise Error(
                f"tensor {name!r} has to be contiguous, writable and on the store's device; change "
                "it in the model itself, since a restore into a copy would not reach the model"
            )
        place = (array.address, array.element, *array.shape)
        tied.setdefault(name if 0 in array.shape else place, (array, []))[1].append(name)
    end, last = 0, ""
    for array, names in sorted(tied.values(), key=lambda entry: entry[0].address):
        if size := array.width * math.prod(array.shape):
            if array.address < end:
                raise Error(f"tensors {last!r} and {names[0]!r} overlap, but are not one tensor")
            end, last = array.address + size, names[0]
    return [parameter(name, x.element, x.shape, rest, True) for x, (name, *rest) in tied.values()]
