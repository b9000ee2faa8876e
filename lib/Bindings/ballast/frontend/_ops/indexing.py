"""Records ops that address elements through tensors of indices, and scans such as `cumsum`.

Every indexing op becomes a `ballast.rows` view. The indexed dimensions are moved to the front and
merged into one, and the indices are combined into row numbers. For `x[:, i, j] = v`, where `x` has
the shape [2, 3, 4], that is roughly:

    %moved = ballast.transpose %x [1, 2, 0]      (3x4x2)
    %matrix = ballast.reshape %moved             (12x2)
    %chosen = ballast.rows %matrix[%numbers]     (%numbers is i * 4 + j)
    ballast.inplace %chosen = %v

So a write touches only its own elements, and a bad index is an error. torch-mlir would check few
indices, and would lower scatters and scans to a dialect of its own.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ballast.frontend._ir.layouts import invert
from ballast.frontend._ir.recorder import Op, Recorder, Tensor, aten, tensor_type
from ballast.frontend._ops.control import counting
from ballast.frontend._ops.elements import HALVES
from ballast.frontend._ops.reductions import REDUCTIONS
from ballast.frontend._source import UnsupportedError

Indices = Sequence[Tensor | None]


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def refuse_masks(indices: Indices) -> None:
    if any(map(_is_mask, indices)):
        raise UnsupportedError("how many elements a mask selects depends on data; use torch.where")


class _Selection:
    """The elements `base[indices]`, as rows of a matrix view of `base`.

    With `wraps`, a negative index counts from the end.
    """

    def __init__(self, recorder: Recorder, base: Tensor, indices: Indices, *, wraps: bool) -> None:
        self._recorder = recorder
        given = {dim: index for dim, index in enumerate(indices) if index is not None}
        self._rest = [size for dim, size in enumerate(base.shape) if dim not in given]

        rows = None
        for dim, index in given.items():
            size, index = base.shape[dim], index.long()
            if wraps:
                index = torch.where(index < 0, index + size, index)
            outside = REDUCTIONS[aten.sum.default](recorder, (index < 0) | (index >= size)).item()
            message = f"an index is out of bounds for dimension {dim} with size {size}"
            recorder.scalars.require(outside == 0, message)
            rows = index if rows is None else rows * size + index
        assert rows is not None
        self._sizes, self._rows = list(rows.shape), rows.reshape(-1)

        others = [dim for dim in range(base.dim()) if dim not in given]
        sizes = [math.prod(base.shape[dim] for dim in given), *self._rest]
        view = recorder.references.transpose(recorder.ref(base), [*given, *others])
        self._matrix = self._name(base, recorder.references.reshape(view, sizes), sizes)

        # As in NumPy, the indices' dimensions take the place of the indexed ones if those are
        # adjacent, and else come first. `_order` permutes the rows' dimensions into that order.
        ahead = min(given) if max(given) - min(given) < len(given) else 0
        count = len(self._sizes)
        self._order = [*range(count, count + ahead), *range(count)]
        self._order += range(count + ahead, count + len(self._rest))

    def _name(self, base: Tensor, view: Any, sizes: list[Any]) -> Tensor:
        """Makes a traced tensor for a view of `base`, so that ordinary ops can be used on it."""
        tensor = self._recorder.blank(sizes, base.dtype)
        return self._recorder.define_view(tensor, base, view, shift=None)

    def _view_rows(self, matrix: Tensor) -> Tensor:
        recorder = self._recorder
        view = recorder.references.rows(recorder.ref(matrix), recorder.read(self._rows))
        return self._name(matrix, view, [self._rows.shape[0], *self._rest])

    def _as_rows(self, values: Tensor) -> Tensor:
        """Broadcasts `values` to the shape of `base[indices]`, and arranges them as rows."""
        sizes = [*self._sizes, *self._rest]
        values = values.expand([sizes[dim] for dim in self._order])
        return values.permute(invert(self._order)).reshape([self._rows.shape[0], *self._rest])

    def read(self) -> Tensor:
        rows = self._view_rows(self._matrix).clone()
        return rows.view([*self._sizes, *self._rest]).permute(self._order)

    def write(self, values: Tensor) -> None:
        self._view_rows(self._matrix).copy_(values if values.dim() == 0 else self._as_rows(values))

    def add(self, values: Tensor, *, alpha: Any = 1, rounds_once: bool = False) -> None:
        """Adds `values` to the elements. An index may repeat, so a loop adds one row at a time.

        With `rounds_once`, the sums of 16-bit floats are kept in `f32` until the end.
        """
        values, totals = self._as_rows(values.clone()), self._matrix
        if 0 in tensor_type(self._rows).shape:
            return
        if rounds_once and totals.dtype in HALVES:
            totals = torch.empty(totals.shape, dtype=torch.float32)
            self._view_rows(totals).copy_(self._view_rows(self._matrix))
        with counting(self._recorder, 0, self._rows.shape[0]) as at:
            row = self._rows.select(0, at).item()
            totals.select(0, row).add_(values.select(0, at), alpha=alpha)
        if totals is not self._matrix:
            self._view_rows(self._matrix).copy_(self._view_rows(totals))


def _along(recorder: Recorder, base: Tensor, dim: int, index: Tensor, *, wraps: bool) -> _Selection:
    """Selects whole slices along `dim`, as `index_select` and `index_copy_` do."""
    base = torch.atleast_1d(base)
    indices = [*[None] * (dim % base.dim()), index.reshape(-1)]
    return _Selection(recorder, base, indices, wraps=wraps)


def _varies_only_along(recorder: Recorder, index: Tensor, dim: int) -> bool:
    """Whether `index` is one list along `dim`, which `forward` itself has expanded.

    An argument that happens to be expanded in the example need not be in the next call.
    """
    stored = recorder.place(index).storage.layout
    return all(statically_known_true(stride != 0) for stride in stored.stride()) and all(
        at == dim or statically_known_true((size == 1) | ((size > 0) & (stride == 0)))
        for at, (size, stride) in enumerate(zip(index.shape, index.stride(), strict=True))
    )


def _each(recorder: Recorder, base: Tensor, dim: int, index: Tensor) -> _Selection:
    """Selects one element for each element of `index`, as `gather` and `scatter` do."""
    base, index = torch.atleast_1d(base), torch.atleast_1d(index)
    dim %= base.dim()
    if index.dim() == base.dim() and _varies_only_along(recorder, index, dim):
        # Whole slices are selected, as when a cache is appended to, and they can move as slices.
        for at, size in enumerate(index.shape):
            if at != dim:
                base, index = base.narrow(at, 0, size), index.narrow(at, 0, 1)
        return _along(recorder, base, dim, index, wraps=False)
    indices = [
        torch.arange(size).view([size, *[1] * (index.dim() - at - 1)])
        for at, size in enumerate(index.shape)
    ]
    indices[dim] = index
    return _Selection(recorder, base, indices, wraps=False)


def _corner(source: Tensor, index: Tensor) -> Tensor:
    """Cuts `source` to the shape of `index`, since a scatter ignores the rest."""
    for dim, size in enumerate(index.shape):
        source = torch.atleast_1d(source).narrow(dim, 0, size)
    return source


def _as_tensor(value: Any, like: Tensor) -> Tensor:
    return value if isinstance(value, torch.Tensor) else like.new_full([], value)


def _index_put(
    recorder: Recorder,
    base: Tensor,
    indices: Indices,
    values: Tensor,
    accumulate: bool = False,
    unsafe: bool = False,
) -> None:
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    if len(given) == 1 and _is_mask(given[0][1]) and values.numel() == 1:
        ((dim, mask),), value = given, values.reshape([])
        mask = mask.bool().reshape([*mask.shape, *[1] * (base.dim() - dim - mask.dim())])
        base.copy_(torch.where(mask, base + value if accumulate else value, base))
        return
    refuse_masks(indices)
    selection = _Selection(recorder, base, indices, wraps=True)
    (selection.add if accumulate else selection.write)(values)


def _index_copy(recorder: Recorder, base: Tensor, dim: int, index: Tensor, source: Tensor) -> None:
    _along(recorder, base, dim, index, wraps=False).write(source)


def _index_fill(recorder: Recorder, base: Tensor, dim: int, index: Tensor, value: Any) -> None:
    _along(recorder, base, dim, index, wraps=True).write(_as_tensor(value, base))


def _index_add(
    recorder: Recorder, base: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Any = 1
) -> None:
    # Eager hands these cases to `scatter_add`, which rounds once. Otherwise it rounds every sum.
    is_outer = base.dim() > 1 and dim % base.dim() in (0, base.dim() - 1)
    rounds_once = is_outer and index.dtype == torch.int64 and statically_known_true(alpha == 1)
    selection = _along(recorder, base, dim, index, wraps=False)
    selection.add(source, alpha=alpha, rounds_once=rounds_once)


def _scatter(recorder: Recorder, base: Tensor, dim: int, index: Tensor, source: Any) -> None:
    is_tensor = isinstance(source, torch.Tensor)
    values = _corner(source, index) if is_tensor else _as_tensor(source, base)
    _each(recorder, base, dim, index).write(values)


def _scatter_add(recorder: Recorder, base: Tensor, dim: int, index: Tensor, source: Tensor) -> None:
    _each(recorder, base, dim, index).add(_corner(source, index), rounds_once=True)


# Each entry has a function that updates its first tensor, the in-place op that it records, and the
# pure op that it records when it is applied to a copy.
_UPDATES: list[tuple[Callable[..., None], Op, Op]] = [
    (_index_put, aten.index_put_.default, aten.index_put.default),
    (_index_put, aten._index_put_impl_.default, aten._unsafe_index_put.default),
    (_index_copy, aten.index_copy_.default, aten.index_copy.default),
    (_index_fill, aten.index_fill_.int_Scalar, aten.index_fill.int_Scalar),
    (_index_fill, aten.index_fill_.int_Tensor, aten.index_fill.int_Tensor),
    (_index_add, aten.index_add_.default, aten.index_add.default),
    (_scatter, aten.scatter_.src, aten.scatter.src),
    (_scatter, aten.scatter_.value, aten.scatter.value),
    (_scatter_add, aten.scatter_add_.default, aten.scatter_add.default),
]
WRITES = {in_place: update for update, in_place, _ in _UPDATES}


def is_plain_write(op: Op, args: Sequence[Any]) -> bool:
    """Whether the op of `WRITES` only puts values at positions, with no sum and no mask."""
    if WRITES[op] is _index_put:
        return not any(map(_is_mask, args[1])) and not any(args[3:4])
    return WRITES[op] not in (_index_add, _scatter_add)


def _on_a_copy(update: Callable[..., None]) -> Callable[..., Tensor]:
    def read(recorder: Recorder, base: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        copy = base.clone()
        update(recorder, copy, *args, **kwargs)
        return copy

    return read


def _index(recorder: Recorder, base: Tensor, indices: Indices) -> Tensor:
    return _Selection(recorder, base, indices, wraps=True).read()


def _index_select(recorder: Recorder, base: Tensor, dim: int, index: Tensor) -> Tensor:
    result = _along(recorder, base, dim, index, wraps=False).read()
    return result if base.dim() else result.reshape([])


def _embedding(recorder: Recorder, weight: Tensor, index: Tensor, *_: Any) -> Tensor:
    return _Selection(recorder, weight, [index], wraps=False).read()


def _gather(recorder: Recorder, base: Tensor, dim: int, index: Tensor, **_: Any) -> Tensor:
    return _each(recorder, base, dim, index).read().reshape(index.shape)


def _scan(step: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def scan(recorder: Recorder, base: Tensor, dim: int, dtype: Any = None) -> Tensor:
        base = base.to(dtype or base.dtype)
        # Eager keeps the running value of `f32` in `f64`.
        wide = torch.float64 if base.is_floating_point() else torch.int64
        result = base.to(torch.promote_types(base.dtype, wide), copy=True)
        if base.dim():
            with counting(recorder, 1, base.shape[dim]) as at:
                step(result.select(dim, at), result.select(dim, at - 1).clone())
        return result

    return scan


# Each function returns the op's result, perhaps in a wider type that the caller narrows.
READS: dict[Op, Callable[..., Tensor]] = {
    aten.index.Tensor: _index,
    aten._unsafe_index.Tensor: _index,
    aten.index_select.default: _index_select,
    aten.embedding.default: _embedding,
    aten.gather.default: _gather,
    aten.cumsum.default: _scan(torch.Tensor.add_),
    aten.cumprod.default: _scan(torch.Tensor.mul_),
    **{pure: _on_a_copy(update) for update, _, pure in _UPDATES},
}
