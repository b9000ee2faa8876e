"""Tells how a traced tensor's elements lie in memory, also when its sizes are symbolic.

A tensor is *dense* if its elements fill a range of memory, in any order of its dimensions. Its
*order* lists those dimensions from the outermost in memory to the innermost. A transposed matrix
has the order (1, 0), and an image in `channels_last` has (0, 2, 3, 1).

Sizes and strides are compared as *terms*, which are integers or SymPy expressions. That is far
faster than PyTorch's symbolic numbers, and adds no guard. Two terms that are equal only for some
values count as different.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch
from torch.utils._sympy.functions import Max

from ballast.frontend._ir.scalars import SYMBOLIC, Number

Term = Any
Order = tuple[int, ...]


def term(number: Number) -> Term:
    if not isinstance(number, SYMBOLIC):
        return number
    expression = number.node.expr
    return int(expression) if expression.is_Integer else expression


def terms(numbers: Iterable[Number]) -> tuple[Term, ...]:
    return tuple(map(term, numbers))


def describe(value: Any) -> Any:
    """Makes a key that is equal for operands which differ at most in their tensors' elements."""
    if isinstance(value, torch.Tensor):
        return value.dtype, terms(value.shape), terms(value.stride()), term(value.storage_offset())
    if isinstance(value, (list, tuple)):
        return tuple(map(describe, value))
    if isinstance(value, dict):
        return tuple(value), describe([*value.values()])
    # The text tells 0.0 from -0.0, and makes a NaN equal to itself.
    return type(value), repr(value) if isinstance(value, (float, complex)) else term(value)


@functools.lru_cache(maxsize=4096)
def _normalize(size: Term) -> Term:
    """PyTorch multiplies strides by `max(1, size)`, which matters only if there is no element."""
    if isinstance(size, int):
        return size
    plain = size.replace(
        lambda x: isinstance(x, (Max, sympy.Max)) and len(x.args) == 2 and 1 in x.args,
        lambda x: next(each for each in x.args if each != 1),
    )
    return sympy.expand(plain)


@functools.lru_cache(maxsize=4096)
def count_elements(sizes: tuple[Term, ...]) -> Term:
    return _normalize(math.prod(sizes))


@functools.lru_cache(maxsize=4096)
def find_order(sizes: tuple[Term, ...], strides: tuple[Term, ...]) -> Order | None:
    """The order of a dense tensor, or None for any other."""
    left = [] if 0 in sizes else [dim for dim, size in enumerate(sizes) if size != 1]
    order: list[int] = []
    while left:
        step = count_elements(tuple(sizes[dim] for dim in order))
        inner = next((dim for dim in left[::-1] if _normalize(strides[dim]) == step), None)
        if inner is None:
            return None
        left.remove(inner)
        order.insert(0, inner)
    # A dimension of size 1 fits anywhere, so it stays behind the one that it follows in the shape.
    for dim in range(len(sizes)):
        if dim not in order:
            order.insert(order.index(dim - 1) + 1 if dim else 0, dim)
    return tuple(order)


def order_of(tensor: Any) -> Order | None:
    return find_order(terms(tensor.shape), terms(tensor.stride()))


def is_natural(order: Sequence[int] | None) -> bool:
    """Whether a tensor with this order is contiguous."""
    return order is not None and list(order) == sorted(order)


def invert(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def in_order(sizes: Sequence[Number], order: Order | None) -> list[Number]:
    return list(sizes) if order is None else [sizes[dim] for dim in order]
