"""Replaces the PyTorch functions that would ask for a traced value before they run any op.

For example, `x[i]` with a scalar tensor `i` calls `int(i)`, which fails on a fake tensor. Here it
becomes `x.select(0, i.item())`, which can be recorded.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ballast.frontend._ir.recorder import Tensor, aten
from ballast.frontend._ir.scalars import SYMBOLIC, depends_on_data


def _positions_as_numbers(index: Any) -> Any:
    """Replaces each scalar integer tensor in an index, and each slice bound, by its `item()`."""
    if isinstance(index, tuple):
        return tuple(map(_positions_as_numbers, index))
    if isinstance(index, slice):
        items = (index.start, index.stop, index.step)
        return slice(*(x.item() if isinstance(x, torch.Tensor) else x for x in items))
    is_position = isinstance(index, torch.Tensor) and index.dim() == 0
    is_integer = is_position and index.dtype in (torch.int8, torch.int16, torch.int32, torch.int64)
    return index.item() if is_integer else index


def _select_positions(base: Tensor, index: Any) -> tuple[Tensor, Any]:
    """Applies the run-time positions in an index, and returns the view and the rest of the index.

    PyTorch would assume that the positions are in bounds, even outside a branch that tests that.
    """
    if isinstance(index, torch.Tensor) and index.dim() == 0 and index.dtype is torch.bool:
        # A scalar mask adds a dimension of one element or none. PyTorch would ask which.
        return base[None], index[None]
    items = list(index) if isinstance(index, tuple) else [index]
    if not any(isinstance(item, torch.SymInt) for item in items):
        return base, index

    def count_dims(item: Any) -> int:
        if isinstance(item, torch.Tensor) and item.dtype in (torch.bool, torch.uint8):
            return int(item.dim())
        return 0 if item is None or item is Ellipsis or isinstance(item, bool) else 1

    elided, dim, rest = base.dim() - sum(map(count_dims, items)), 0, []
    for item in items:
        if isinstance(item, torch.SymInt):
            base = aten.select.int(base, dim, item)
        else:
            rest.append(item)
            dim += elided if item is Ellipsis else count_dims(item)
    return base, tuple(rest)


def _is_traced(data: Any) -> bool:
    """Whether a number or nested list holds something that has no value yet."""
    leaves = [] if isinstance(data, torch.Tensor) else pytree.tree_leaves(data)
    return any(isinstance(leaf, (torch.Tensor, *SYMBOLIC)) for leaf in leaves)


def _stack(data: Any, dtype: Any) -> Tensor:
    """Builds `torch.tensor(data)` by ops, since that would ask each element for its value."""
    if isinstance(data, (list, tuple)):
        return torch.stack([_stack(each, dtype) for each in data])
    if isinstance(data, torch.Tensor):
        return data.reshape([]).to(dtype or data.dtype)
    return torch.full([], data, dtype=dtype)


def _one_hot(input: Tensor, num_classes: Any = -1) -> Tensor:
    """Adds the check of the classes that PyTorch skips for a tensor without data."""
    result = torch.nn.functional.one_hot(input, num_classes)
    outside = ((input < 0) | (input >= result.shape[-1])).sum()
    torch._assert_async(outside == 0, "a class of one_hot is out of bounds")
    return result


def _equal(input: Tensor, other: Tensor) -> Any:
    return input.shape == other.shape and (input == other).all().item()


def _allclose(*args: Any, **kwargs: Any) -> Any:
    return torch.isclose(*args, **kwargs).all().item()


def _lstm(*args: Any) -> Any:
    """Does without oneDNN's layer in training, whose fake kernel does not know its workspace."""
    with torch.backends.mkldnn.flags(
        torch.backends.mkldnn.enabled and not torch.is_grad_enabled(), None, None, None
    ):
        return torch.lstm(*args)


_REPLACED: dict[Any, Callable[..., Any]] = {
    torch.nn.functional.one_hot: _one_hot,
    torch.lstm: _lstm,
    torch.equal: _equal,
    torch.Tensor.equal: _equal,
    torch.allclose: _allclose,
    torch.Tensor.allclose: _allclose,
}


def call_without_values(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if function in (torch.tensor, torch.as_tensor) and args and _is_traced(args[0]):
        return _stack(args[0], kwargs.get("dtype")).clone()
    if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
        args = (*_select_positions(args[0], _positions_as_numbers(args[1])), *args[2:])
    elif function in (torch.select, torch.Tensor.select):
        args = (args[0], *_positions_as_numbers(tuple(args[1:])))
    elif function in (torch.narrow, torch.Tensor.narrow) and len(args) == 4:
        dim, start, length = _positions_as_numbers(tuple(args[1:]))
        if depends_on_data(start) or depends_on_data(length):
            start = torch.sym_ite(start < 0, start + args[0].shape[dim], start)
            return aten.slice.Tensor(args[0], dim, start, start + length)
    return _REPLACED.get(function, function)(*args, **kwargs)
