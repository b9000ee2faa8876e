"""Refuses updates whose result depends on the order in which eager visits memory.

A program reads all of an op's operands, and then writes. Eager reads and writes element by element,
so it sees its own writes if the target repeats an element or shares one with another operand:

    x[:, :-1] = x[:, 1:]      is recorded, since eager reads each element before it writes it
    x[:, 1:] = x[:, :-1]      is refused, since eager would read what it has just written

Overlap is judged from offsets, sizes and strides. If one of them is known only at run time, the
condition becomes an assertion in the program.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ballast.frontend._ir.layouts import order_of
from ballast.frontend._ir.recorder import Recorder, Tensor
from ballast.frontend._ir.scalars import Number, simplify
from ballast.frontend._source import UnsupportedError

# A `bool` or a `torch.SymBool`. Combine these with `&` and `|`, since `and` and `or` would branch.
Truth = Any


def _typical(stride: Number) -> int:
    """A plausible value of a stride, to sort by. A wrong order only makes a check stricter."""
    if isinstance(stride, int):
        return stride
    expression = stride.node.expr
    return int(expression.xreplace(dict.fromkeys(expression.free_symbols, 1000)))


@dataclass(frozen=True)
class _Layout:
    """Where a tensor's elements are in its storage."""

    offset: Number
    # Each dimension's stride and size.
    dims: list[tuple[Number, Number]]

    @staticmethod
    def of(tensor: Tensor, shift: Number, unit: int) -> "_Layout":
        """Describes a tensor that is `shift` bytes past its offset, in units of `unit` bytes."""
        width = tensor.element_size() // unit
        offset = tensor.storage_offset() * width + shift // unit
        pairs = zip(tensor.stride(), tensor.shape, strict=True)
        dims = [(simplify(stride * width), simplify(size)) for stride, size in pairs]
        return _Layout(simplify(offset), dims + [(1, width)] * (width > 1))

    @property
    def steps(self) -> list[tuple[Number, Number]]:
        """The dimensions whose size may be other than 1, in order of rising stride."""
        dims = [dim for dim in self.dims if not statically_known_true(dim[1] == 1)]
        return sorted(dims, key=lambda dim: _typical(dim[0]))

    @property
    def is_static(self) -> bool:
        return all(isinstance(x, int) for x in (self.offset, *(y for x in self.dims for y in x)))

    @property
    def is_empty(self) -> Truth:
        return math.prod(size for _, size in self.dims) == 0

    @property
    def is_dense(self) -> bool:
        count = 1
        for stride, size in self.steps:
            if not statically_known_true(stride == count):
                return False
            count = count * size
        return True

    @property
    def end(self) -> Number:
        return self.offset + 1 + sum(stride * (size - 1) for stride, size in self.dims)

    def list_addresses(self) -> Any:
        addresses = np.array(self.offset)
        for stride, size in self.dims:
            addresses = addresses[..., None] + np.arange(size) * stride
        return addresses


def _are_distinct(layout: _Layout) -> Truth:
    """Whether no two elements share an address. Strides that interleave may give a wrong no."""
    result, reach = True, 0
    for stride, size in layout.steps:
        result = result & ((size <= 1) | (stride > reach))
        reach = reach + stride * (size - 1)
    return result | layout.is_empty


def may_repeat(tensor: Tensor) -> bool:
    """Whether a tensor of fixed sizes may have two elements at one address."""
    return not (tensor.is_contiguous() or _are_distinct(_Layout.of(tensor, 0, tensor.itemsize)))


def is_distinct(tensor: Tensor) -> bool:
    """Whether a traced tensor is known to have no two elements at one address."""
    if order_of(tensor) is not None:
        return True
    return bool(statically_known_true(_are_distinct(_Layout.of(tensor, 0, tensor.itemsize))))


def _are_apart(first: _Layout, second: _Layout) -> Truth:
    """Whether two tensors share no element. Strides that interleave may give a wrong no.

    Two elements meet if the distance between the offsets is a sum of multiples of the strides, with
    each multiple in the range that the sizes allow. The search goes from the largest stride down.
    If all the smaller strides together reach less far than one step of the current stride, only two
    multiples of it can work: those just below and just above the remaining distance.
    """
    # For each stride: how many steps `second` can take, and how many `first` can.
    ranges: dict[str, tuple[Number, Number, Number]] = {}
    for layout, is_first in ((first, 1), (second, 0)):
        for stride, size in layout.steps:
            if not statically_known_true(stride == 0):
                _, back, ahead = ranges.get(str(stride), (stride, 0, 0))
                back, ahead = back + (size - 1) * (1 - is_first), ahead + (size - 1) * is_first
                ranges[str(stride)] = stride, back, ahead
    steps = sorted(ranges.values(), key=lambda step: _typical(step[0]))

    def misses(distance: Number, count: int) -> Truth:
        """Whether no sum of multiples of the `count` smallest strides equals `distance`."""
        if count == 0:
            return distance != 0
        (stride, back, ahead), rest = steps[count - 1], steps[: count - 1]
        result: Truth = True
        for side in (1, 2):
            result = result & (sum(x[0] * x[side] for x in rest) < stride)
        whole = distance // torch.sym_max(stride, 1)
        for k in (whole, whole + 1) if rest else (whole,):
            result = result & ((k < -back) | (k > ahead) | misses(distance - k * stride, count - 1))
        return result

    apart = (first.end <= second.offset) | (second.end <= first.offset)
    is_empty = first.is_empty | second.is_empty
    return apart | is_empty | misses(second.offset - first.offset, len(steps))


def _reads_no_new_value(target: _Layout, source: _Layout) -> bool:
    """Whether each element is read before it is written. Eager writes in order of address."""
    written, read = np.broadcast_arrays(target.list_addresses(), source.list_addresses())
    return not np.isin(read[read < written], written).any()


def _require(recorder: Recorder, condition: Truth, message: str) -> None:
    """Refuses the op if `condition` is false, or asserts it if it is known only at run time."""
    if statically_known_true(condition):
        return
    if isinstance(condition, bool):
        raise UnsupportedError(message)
    recorder.scalars.require(condition, f"an op cannot run, since {message}")


def require_distinct(recorder: Recorder, target: Tensor) -> None:
    """Refuses to write a view that names one element twice, as one from `expand` does."""
    # A whole argument is checked at each call, when its strides are known.
    if id(target) in recorder.caller_owned and recorder.place(target).view is None:
        return
    layout = _Layout.of(target, 0, target.element_size())
    are_distinct = _are_distinct(layout)
    if layout.is_static and not are_distinct and all(stride for stride, _ in layout.steps):
        addresses = layout.list_addresses()
        are_distinct = len(np.unique(addresses)) == addresses.size
    _require(recorder, are_distinct, "it writes a view that has one element twice; write a clone()")


def require_apart(
    recorder: Recorder, target: Tensor, source: Tensor, *, may_be_same: bool, elementwise: bool
) -> None:
    """Refuses an op that writes `target` and reads `source`, if eager would see its own writes.

    With `may_be_same`, `source` may be exactly the elements of `target`, in the same order. With
    `elementwise`, it may also lie ahead of `target` in memory.
    """
    places = recorder.place(target), recorder.place(source)
    if places[0].storage is not places[1].storage or any(x.shift is None for x in places):
        return
    unit = min(target.element_size(), source.element_size())
    written, read = (
        _Layout.of(x, y.shift, unit) for x, y in zip((target, source), places, strict=True)
    )
    # Reading ahead of the writes is safe in an elementwise op, but eager refuses even that for two
    # dense tensors that overlap in part.
    is_ordered = elementwise and target.element_size() == source.element_size()
    is_ordered = is_ordered and not (written.is_dense and read.is_dense)
    is_safe: Truth = False
    if may_be_same and _list_spacing(target) == _list_spacing(source):
        is_safe = read.offset >= written.offset if is_ordered else read.offset == written.offset
    if not statically_known_true(is_safe):
        is_safe = is_safe | _are_apart(written, read)
    if is_safe is False and written.is_static and read.is_static:
        if is_ordered:
            is_safe = _reads_no_new_value(written, read)
        else:
            is_safe = not np.isin(read.list_addresses(), written.list_addresses()).any()
    _require(recorder, is_safe, "it reads elements that it also writes; clone() what it reads")


def _list_spacing(tensor: Tensor) -> list[Any]:
    """The lists of two tensors are equal if, once broadcast, they differ only in offset."""
    pairs = enumerate(zip(tensor.stride()[::-1], tensor.shape[::-1], strict=True))
    dims = [(at, str(x), str(y)) for at, (x, y) in pairs if not statically_known_true(y == 1)]
    return [tensor.element_size(), *dims]
