"""Rebuilds the output of `forward` after a call, so that its tensors share memory as in eager.

A program returns values, which share nothing. But in `return self.cache[0], y, y.t()`, the first
tensor has to be a view of the module's memory, and the third a view of the second. So a trace
stores its output as a template, whose leaves say how to make each tensor:

    View(Given("cache"), ...), View(Result(3), ...), View(Result(3), ...)

`Results` makes the template while tracing, and `OutputBuilder` fills it in after each call.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ballast.frontend._ir.recorder import Place, Recorder, Storage, Tensor
from ballast.frontend._ir.scalars import SYMBOLIC, Number, simplify
from ballast.frontend._ops.control import Typed
from ballast.frontend._ops.prediction import has_default_strides
from ballast.frontend._state.parameters import ModuleState


@dataclass(frozen=True, eq=False)
class Result:
    """The program's result at position `at`. For a number, `dtype` is None."""

    at: int
    dtype: Any
    # The strides that eager gives it, if views of it depend on them.
    strides: Sequence[Any] | None = None


@dataclass(frozen=True, eq=False)
class Given:
    """A tensor that the caller has: an argument by position, or one of the module's by name."""

    key: int | str
    # Whether `key` names a parameter and means all of its memory, and not one of its tensors.
    is_memory: bool = False


@dataclass(frozen=True, eq=False)
class View:
    """A view of another leaf. Each of its numbers is an `int`, or a `Result` that computes it."""

    base: Result | Given
    dtype: Any
    sizes: Sequence[Any]
    strides: Sequence[Any]
    # The offset is in bytes from the first element of the base.
    offset: Any


class Results:
    """Collects the operands of the function's `return`, and makes the template of the output."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.returned: list[Typed] = []
        # The leaf for each fake tensor that the caller will have, by the tensor's id.
        self.tensors: dict[int, Result | Given | View] = {}
        # For each storage that the caller will have: the leaf to view, and that leaf's fake tensor.
        self.bases: dict[Storage, tuple[Result | Given, Tensor]] = {}
        self._leaves: dict[Result, Tensor] = {}

    def add(self, leaf: Any, strides: Sequence[Any] | None = None) -> Result:
        """Makes the function return a tensor's current value, or a symbolic number."""
        if isinstance(leaf, SYMBOLIC):
            scalar = self._recorder.scalars.emit(leaf)
            self.returned.append((scalar.name, scalar.type))
            return Result(len(self.returned) - 1, None)
        value = self._recorder.read(leaf)
        self.returned.append((value.name, value.type.tensor))
        result = Result(len(self.returned) - 1, leaf.dtype, strides)
        self._leaves[result] = leaf
        return result

    def share(self, output: Any) -> Any:
        """Replaces the leaves of the template that share memory by `Given` and `View` leaves.

        The function then also returns their bases, and any run-time sizes, strides and offsets.
        """
        recorder, leaves = self._recorder, dict(self._leaves)
        distinct = {id(x): x for x in leaves.values()}.values()
        users = Counter(recorder.place(x).storage for x in distinct)

        def replace(result: Result) -> Any:
            if (tensor := leaves.get(result)) is None:
                return result
            place = recorder.place(tensor)
            storage = place.storage
            # A result that is not contiguous is also made as a view, which gives it eager's
            # strides.
            if storage not in self.bases and (
                users[storage] > 1 or not has_default_strides(tensor)
            ):
                whole = recorder.put(storage.layout, Place(storage, None, storage.block))
                self.bases[storage] = self.add(whole, self._numbers(whole.stride())), whole
            if id(tensor) not in self.tensors:
                is_view = storage in self.bases and place.shift is not None
                self.tensors[id(tensor)] = self._view(tensor, place) if is_view else result
            return self.tensors[id(tensor)]

        return pytree.tree_map_only(Result, replace, output)

    def _numbers(self, numbers: Sequence[Number]) -> list[Any]:
        return [x if isinstance(x, int) else self.add(x) for x in map(simplify, numbers)]

    def _view(self, tensor: Tensor, place: Place) -> View:
        base, first = self.bases[place.storage]
        start, origin = (x.storage_offset() * x.element_size() for x in (tensor, first))
        sizes, strides = self._numbers(tensor.shape), self._numbers(tensor.stride())
        (offset,) = self._numbers([start + place.shift - origin])
        return View(base, tensor.dtype, sizes, strides, offset)


def _view_of(base: Tensor, dtype: Any, sizes: list[int], strides: list[int], offset: int) -> Tensor:
    start = (base.storage_offset() * base.element_size() + offset) // dtype.itemsize
    if 0 in sizes:
        return torch.empty(sizes, dtype=dtype)
    if dtype == base.dtype:
        return base.detach().as_strided(sizes, strides, start)
    return torch.empty(0, dtype=dtype).set_(base.untyped_storage(), start, sizes, strides)


class OutputBuilder:
    """Makes the tensor or number for each leaf of a template, from the `values` of one call."""

    def __init__(self, values: Sequence[Any], arguments: Sequence[Any], state: ModuleState) -> None:
        self._values, self._arguments, self._parameters = values, arguments, state.parameters
        self._made: dict[Result | Given | View, Any] = {}

    def get(self, leaf: Any) -> Any:
        """Makes each leaf only once, so that a tensor which is returned twice is one object."""
        if not isinstance(leaf, (Result, Given, View)):
            return leaf
        if leaf not in self._made:
            self._made[leaf] = self._make(leaf)
        return self._made[leaf]

    def _make(self, leaf: Result | Given | View) -> Any:
        if isinstance(leaf, View):
            sizes, strides = list(map(self.get, leaf.sizes)), list(map(self.get, leaf.strides))
            return _view_of(self.get(leaf.base), leaf.dtype, sizes, strides, self.get(leaf.offset))
        if isinstance(leaf, Result):
            return self._make_result(leaf)
        if isinstance(leaf.key, int):
            return self._arguments[leaf.key]
        if leaf.is_memory:
            return next(x.memory for x in self._parameters if x.name == leaf.key)
        return next(y.tensor for x in self._parameters for y in x.members if y.name == leaf.key)

    def _make_result(self, result: Result) -> Any:
        tensor = torch.from_dlpack(self._values[result.at])
        if result.dtype is None:
            return tensor.item()
        tensor = tensor.view(result.dtype)
        strides = None if result.strides is None else tuple(map(self.get, result.strides))
        if strides in (None, tensor.stride()):
            return tensor
        return torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype).copy_(tensor)
