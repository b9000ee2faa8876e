"""Records PyTorch's view ops as Ballast's.

    x[1:3]            ballast.slice %x[1, 0] [2, 4] [1, 1]
    x.t()             ballast.transpose %x [1, 0]
    x.view(-1)        ballast.reshape %x
    x.diagonal()      ballast.strided %x[0] [4] [5]      (for a 4x4 tensor)

A Ballast view counts its operand's own elements in row-major order, whatever the operand's strides
are. So does every view op of PyTorch but `as_strided`, which counts the elements of the storage.

Each function in `VIEWS` predicts the result's sizes and strides, and tells the recorder how to emit
the view, should anything use it. A borrowed kernel does not, since it takes the whole storage.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ballast.frontend._ir.builder import Type, Value
from ballast.frontend._ir.layouts import terms
from ballast.frontend._ir.recorder import Op, Recorder, Tensor, aten, element_of
from ballast.frontend._ir.scalars import Number, depends_on_data, simplify
from ballast.frontend._ir.storages import Place
from ballast.frontend._ops.prediction import predict
from ballast.frontend._source import UnsupportedError


def _require_inside(recorder: Recorder, condition: Any, dim: int) -> None:
    """Checks a run-time position here, since no `ballast.slice` may ever be emitted to do that."""
    if recorder.borrows and not statically_known_true(condition):
        recorder.scalars.require(condition, f"a position is out of bounds for dimension {dim}")


def _range(
    recorder: Recorder, base: Tensor, result: Tensor, dim: int, start: Number, step: Number
) -> Tensor:
    """Makes `result` a slice of `base` along `dim`, or one position if it lacks that dimension."""
    offsets, sizes, steps, kept = [0] * base.dim(), list(base.shape), [1] * base.dim(), result.shape
    offsets[dim], steps[dim] = start, step
    sizes[dim] = kept[dim] if result.dim() == base.dim() else 1
    shift = base.storage_offset() + start * base.stride(dim) - result.storage_offset()
    return recorder.define_view(
        result,
        base,
        lambda ref: recorder.references.slice(ref, offsets, sizes, steps, kept),
        shift=shift * base.element_size(),
    )


def _reshaped(recorder: Recorder, op: Op, base: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Records an op whose result has the operand's elements in the same order."""
    result = predict(recorder, op, base, *args, **kwargs)
    if terms(sizes := result.shape) == terms(base.shape):
        return recorder.define_view(result, base, None)
    return recorder.define_view(result, base, lambda ref: recorder.references.reshape(ref, sizes))


def _has_sizes(tensor: Tensor, sizes: Sequence[Number]) -> bool:
    pairs = zip(tensor.shape, sizes, strict=False)
    return tensor.dim() == len(sizes) and all(statically_known_true(a == b) for a, b in pairs)


def _permuted(recorder: Recorder, base: Tensor, result: Tensor, order: Sequence[int]) -> Tensor:
    return recorder.define_view(result, base, lambda ref: recorder.references.transpose(ref, order))


def _permute(recorder: Recorder, op: Op, base: Tensor, order: Sequence[int]) -> Tensor:
    result = predict(recorder, op, base, order)
    return _permuted(recorder, base, result, [dim % base.dim() for dim in order])


def _transpose(recorder: Recorder, op: Op, base: Tensor, *dims: int) -> Tensor:
    result = predict(recorder, op, base, *dims)
    order, (first, second) = list(range(base.dim())), dims or (0, -1)
    if order:
        order[first], order[second] = order[second], order[first]
    return _permuted(recorder, base, result, order)


def _select(recorder: Recorder, op: Op, base: Tensor, dim: int, index: Number) -> Tensor:
    index = simplify(index)
    # Ballast checks a run-time index itself. PyTorch is given 0, so that it adds no guard on it.
    result = predict(recorder, op, base, dim, index if isinstance(index, int) else 0)
    size = base.shape[dim]
    if isinstance(index, int):
        index = index + size if index < 0 else index
    elif not statically_known_true(index >= 0):
        index = torch.sym_ite((index < 0) & (index + size >= 0), index + size, index)
    _require_inside(recorder, (index >= 0) & (index < size), dim)
    return _range(recorder, base, result, dim, index, 1)


def _slice(
    recorder: Recorder,
    op: Op,
    base: Tensor,
    dim: int = 0,
    start: Number = None,
    end: Number = None,
    step: Number = 1,
) -> Tensor:
    whole = predict(recorder, op, base, dim, None, None, step)
    size = base.shape[dim]

    def clamp(bound: Number, default: Number) -> Number:
        if bound is None:
            return default
        if isinstance(bound, int) and bound >= sys.maxsize:
            return size
        # A bound from a tensor is not clamped, or `i : i + 1` would have no static length. Ballast
        # checks it instead.
        if depends_on_data(bound):
            return bound
        if depends_on_data(size):
            return bound + size if bound < 0 else bound
        if bound < 0:
            bound = bound + size
            return 0 if bound < 0 else bound
        return size if bound > size else bound

    start, end = simplify(clamp(start, 0)), clamp(end, size)
    length = simplify(end - start if step == 1 else (end - start + step - 1) // step)
    if depends_on_data(length):
        torch._check(length >= 0)
    elif length < 0:
        length = 0
    if any(map(depends_on_data, (start, end, size))):
        reach = start + torch.sym_max((length - 1) * step + 1, 0)
        _require_inside(recorder, (start >= 0) & (reach <= size), dim)
    sizes = list(base.shape)
    sizes[dim] = length
    offset = base.storage_offset() + (start * base.stride(dim) if isinstance(start, int) else 0)
    result = predict(recorder, aten.as_strided.default, base, sizes, whole.stride(), offset)
    if isinstance(start, int) and start == 0 and _has_sizes(result, base.shape):
        return recorder.define_view(result, base, None)
    return _range(recorder, base, result, dim, start, step)


def _unbind(recorder: Recorder, op: Op, base: Tensor, dim: int = 0) -> list[Tensor]:
    pieces = predict(recorder, op, base, dim)
    return [_range(recorder, base, piece, dim, index, 1) for index, piece in enumerate(pieces)]


def _split(recorder: Recorder, op: Op, base: Tensor, sizes: Any, dim: int = 0) -> list[Tensor]:
    pieces, start = list(predict(recorder, op, base, sizes, dim)), 0
    for piece in pieces:
        _range(recorder, base, piece, dim, start, 1)
        start = start + piece.shape[dim]
    return pieces


def _restrided(recorder: Recorder, op: Op, base: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Records an op such as `diagonal` or `unfold` as `ballast.strided`.

    The op is also run on a contiguous tensor, where its strides count elements as Ballast does.
    """
    result, sizes, dtype = predict(recorder, op, base, *args, **kwargs), base.shape, base.dtype

    def derive(ref: Value) -> Value:
        like = recorder.infer(op, recorder.blank(sizes, dtype), *args, **kwargs)
        return recorder.references.strided(ref, like.storage_offset(), like.shape, like.stride())

    return recorder.define_view(result, base, derive)


def _expand(recorder: Recorder, op: Op, base: Tensor, sizes: Any, **kwargs: Any) -> Tensor:
    result = predict(recorder, op, base, sizes, **kwargs)
    repeats = not _has_sizes(result, [*[1] * (result.dim() - base.dim()), *base.shape])
    return (_restrided if repeats else _reshaped)(recorder, op, base, sizes, **kwargs)


def _as_strided(
    recorder: Recorder, op: Op, base: Tensor, sizes: Any, strides: Any, start: Number = None
) -> Tensor:
    """Records `as_strided` as a view of the whole storage, taken in the order of its memory."""
    place = recorder.place(base)
    layout = place.storage.layout
    order = sorted(range(layout.dim()), key=lambda dim: -layout.stride(dim))
    if not isinstance(place.shift, int) or place.shift:
        raise UnsupportedError("its operand starts at a position that is known only at run time")
    if layout.dtype != base.dtype or not recorder.infer(layout.permute, order).is_contiguous():
        raise UnsupportedError("its operand's storage has gaps, repeats or another element type")
    result = recorder.infer(
        op, layout, sizes, strides, base.storage_offset() if start is None else start
    )
    offset = result.storage_offset() - layout.storage_offset()
    steps = zip(result.shape, result.stride(), strict=True)
    last = sum((size - 1) * stride for size, stride in steps)
    if result.numel() != 0 and (offset < 0 or offset + last >= layout.numel()):
        raise UnsupportedError("it reaches outside the argument or parameter that it views")
    place.storage.is_addressed = True
    whole = recorder.put(recorder.duplicate(layout), Place(place.storage, None, place.block))
    emit = recorder.references
    return recorder.define_view(
        result, whole, lambda ref: emit.strided(emit.transpose(ref, order), offset, sizes, strides)
    )


def _as_copy(recorder: Recorder, copy: Tensor, base: Tensor) -> Tensor:
    """Lets a copy stand for a view that the IR lacks. A write that would show that is refused."""
    recorder.note_copy(copy, [recorder.place(base).storage])
    return copy


def _bitcast(recorder: Recorder, op: Op, base: Tensor, *args: Any) -> Tensor:
    """Records a view with another element type. A change of width adds or drops a dimension."""
    result = recorder.infer(op, base, *args)
    if base.dtype == result.dtype:
        return recorder.define_view(result, base, None)
    # The IR's booleans have one bit. Eager's are bytes of 0 or 1, which is what they convert to.
    if base.dtype is torch.bool and result.dtype in (torch.int8, torch.uint8):
        return _as_copy(recorder, base.to(result.dtype), base)
    if torch.bool in (base.dtype, result.dtype):
        raise UnsupportedError("booleans can only be viewed as bytes, and nothing as booleans")
    element, sizes, emit = element_of(result.dtype), result.shape, recorder.references
    old, new = base.element_size(), result.element_size()

    def derive(ref: Value) -> Value:
        if new > old:
            ref = emit.reshape(ref, [*sizes, new // old])
        shape = ref.type.shape
        shape = shape[:-1] if new > old else (*shape, old // new) if new < old else shape
        return emit.reshape(emit.bitcast(ref, Type(shape, element)), sizes)

    return recorder.define_view(result, base, derive)


def _conjugate(recorder: Recorder, op: Op, base: Tensor) -> Tensor:
    return _as_copy(recorder, torch.conj_physical(base), base)


VIEWS: dict[Op, Callable[..., Any]] = {
    aten.alias.default: _reshaped,
    aten.detach.default: _reshaped,
    aten.view.default: _reshaped,
    aten._unsafe_view.default: _reshaped,
    aten._reshape_alias.default: _reshaped,
    aten.squeeze.default: _reshaped,
    aten.squeeze.dim: _reshaped,
    aten.squeeze.dims: _reshaped,
    aten.unsqueeze.default: _reshaped,
    aten.permute.default: _permute,
    aten.transpose.int: _transpose,
    aten.t.default: _transpose,
    aten.select.int: _select,
    aten.slice.Tensor: _slice,
    aten.unbind.int: _unbind,
    aten.split.Tensor: _split,
    aten.unsafe_split.Tensor: _split,
    aten.split_with_sizes.default: _split,
    aten.unsafe_split_with_sizes.default: _split,
    aten.expand.default: _expand,
    aten.diagonal.default: _restrided,
    aten.unfold.default: _restrided,
    aten.as_strided.default: _as_strided,
    aten._conj.default: _conjugate,
    aten.view.dtype: _bitcast,
    aten.view_as_real.default: _bitcast,
    aten.view_as_complex.default: _bitcast,
}
