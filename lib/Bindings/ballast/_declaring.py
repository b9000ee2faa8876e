"""Writes the manifest that a compiled module with some parameters would have."""

import json
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ballast import _dtypes, _interop, _keys
from ballast._error import Error
from ballast._keys import Key
from ballast._store import Array

Declaration = dict[str, Any]


def parameter(
    name: str, dtype: object, shape: Iterable[int | None], aliases: Iterable[str], trainable: bool
) -> Declaration:
    if isinstance(aliases, str):
        raise TypeError(f"expected several aliases, but got {aliases!r}; put it in a list")
    names = [name, *aliases]
    for each in names:
        if not isinstance(each, str):
            raise TypeError(f"a parameter's name has to be a string, not {each!r}")
        if "\0" in each or each.encode(errors="replace").decode() != each:
            raise Error(f"the name {each!r} has a zero byte or a surrogate")
    sizes = [None if size is None else operator.index(size) for size in shape]
    if any(size is not None and size < 0 for size in sizes):
        raise Error(f"parameter {name!r} has the shape {sizes}; a dynamic size is None")
    element = _dtypes.element_of(dtype)
    return {
        "name": name,
        "aliases": names[1:],
        "element": element,
        # As in MLIR's `i64`, so that a program can share the parameter.
        "signless": element.startswith("I"),
        "shape": [-1 if size is None else size for size in sizes],
        "trainable": bool(trainable),
    }


def table(
    declaration: Declaration, keys: Iterable[Key], fill: _interop.Value
) -> tuple[Declaration, Array]:
    """Adds keys and a fill to a parameter, and gives the initial values that hold the fill."""
    element, row_shape = declaration["element"], declaration["shape"][1:]
    subject = f"the fill of table {declaration['name']!r}"
    row = _interop.to_value(fill, element, subject).copy()
    if row.element != element or row.shape not in ([], row_shape):
        raise Error(
            f"{subject} is {_dtypes.NAMES[row.element]} {row.shape}, but has to be a number or "
            f"{_dtypes.NAMES[element]} {row_shape}"
        )
    place = {"offset": 0, "bytes": row.width * math.prod(row.shape)}
    return {**declaration, "keys": _keys.encode(keys)[0], "fill": place}, row


def like(tensors: Mapping[str, Any], device: int) -> list[tuple[Declaration, Any]]:
    """A parameter for each tensor, with the tensor. Names of the same memory become aliases."""
    tied: dict[object, tuple[Array, list[str]]] = {}
    for name, tensor in tensors.items():
        array = _interop.to_array(tensor, f"tensor {name!r}", shared=True)
        if not array.is_dense or array.is_read_only or array.device != device:
            raise Error(f"tensor {name!r} has to be contiguous, writable and on the store's device")
        place = (array.address, array.element, *array.shape)
        tied.setdefault(name if 0 in array.shape else place, (array, []))[1].append(name)
    end, last = 0, ""
    for array, names in sorted(tied.values(), key=lambda entry: entry[0].address):
        if size := array.width * math.prod(array.shape):
            if array.address < end:
                raise Error(f"tensors {last!r} and {names[0]!r} overlap, but are not one tensor")
            end, last = array.address + size, names[0]
    return [
        (parameter(names[0], array.element, array.shape, names[1:], True), tensors[names[0]])
        for array, names in tied.values()
    ]


def manifest(parameters: Sequence[Declaration], on_cuda: bool) -> str:
    device = "cuda" if on_cuda else "host"
    return json.dumps({"version": 1, "device": device, "parameters": parameters})
