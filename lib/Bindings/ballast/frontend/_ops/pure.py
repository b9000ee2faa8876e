"""Records ops that write nothing and return new tensors.

Fills, copies and elementwise ops become `linalg` ops here. A compiled call leaves every other op to
`borrowed`, and costly elementwise ones too. An export leaves them to `lowering`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ballast.frontend._ir.builder import Value
from ballast.frontend._ir.layouts import terms
from ballast.frontend._ir.recorder import Op, Recorder, Tensor, aten
from ballast.frontend._ir.scalars import depends_on_data
from ballast.frontend._kernels import flatten
from ballast.frontend._ops import elementwise
from ballast.frontend._ops.borrowed import record_borrowed
from ballast.frontend._ops.indexing import READS, refuse_masks
from ballast.frontend._ops.number_limits import check_numbers
from ballast.frontend._ops.prediction import predict, predict_call
from ballast.frontend._source import UnsupportedError

_EMPTY = {
    aten.empty,
    aten.empty_like,
    aten.empty_permuted,
    aten.empty_strided,
    aten.new_empty,
    aten.new_empty_strided,
}
# The result of each of these ops is one tensor or number, converted and broadcast. The function
# gives that source from the op's arguments.
_COPIES: dict[Op, Callable[..., Any]] = {
    **dict.fromkeys((aten.clone, aten._to_copy, aten.scalar_tensor), lambda *args: args[0]),
    **dict.fromkeys((aten.copy, aten.fill, aten.full, aten.full_like), lambda *args: args[1]),
    **dict.fromkeys((aten.zero, aten.zeros, aten.zeros_like, aten.new_zeros), lambda *_: 0),
    **dict.fromkeys((aten.ones, aten.ones_like, aten.new_ones), lambda *_: 1),
    aten.new_full: lambda *args: args[2],
}


def is_own(op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether Ballast computes this pure op itself, even where it could borrow a kernel."""
    packet = op.overloadpacket
    is_simple = packet in _EMPTY or packet in _COPIES or packet is aten.arange
    return is_simple or elementwise.is_cheap(op, args, kwargs)


def _clones_state(recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether the op only clones an argument or a parameter, which is then left to a kernel.

    In the IR it would be a mere read, and the in-place guarantee would forbid the copy that the
    user has asked for. A clone that repeats elements is more than a read.
    """
    if op.overloadpacket not in (aten.clone, aten._to_copy):
        return False
    source = args[0]
    if recorder.place(source).storage.is_temporary or not recorder.is_as_in_eager(source):
        return False
    return kwargs.get("dtype") in (None, source.dtype) and 0 not in terms(source.stride())


def _emit_own(
    recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any], result: Tensor
) -> Value | None:
    """Emits the value of a fill, a copy or an elementwise op. Returns None for any other op."""
    if op.overloadpacket in _COPIES:
        source = _COPIES[op.overloadpacket](*args)
        if not isinstance(source, torch.Tensor):
            check_numbers(recorder, aten.fill.Scalar, (result, source), {})
        return elementwise.record_copy(recorder, source, result, recorder.order_of(result))
    if op.overloadpacket is aten.arange:
        start, step = args[0] if len(args) > 1 else 0, args[2] if len(args) > 2 else 1
        return elementwise.record_range(recorder, start, step, result)
    if elementwise.is_elementwise(op) or torch.Tag.pointwise in op.tags:
        check_numbers(recorder, op, args, kwargs)
    if elementwise.is_elementwise(op):
        return elementwise.record_elementwise(recorder, op, args, kwargs, result)
    return None


def _lower(
    recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any], result: Any
) -> Sequence[Value | None]:
    # This needs torch-mlir, which a compiled call does without.
    from ballast.frontend._ops.lowering import lower

    is_inner, recorder.is_decomposing = recorder.is_decomposing, True
    try:
        if op.overloadpacket in (aten.var_mean, aten.std_mean) and not is_inner:
            # With an infinite element, eager's mean is infinite or NaN depending on the order in
            # which its threads add, so there is no one right result.
            torch._assert_async(~args[0].isinf().any(), f"{op} has an infinite element")
        return lower(recorder, op, args, kwargs, result)
    finally:
        recorder.is_decomposing = is_inner


def _note_contiguous(recorder: Recorder, op: Op, kwargs: dict[str, Any], result: Any) -> Any:
    """For some sizes that depend on data, eager's `contiguous()` would have made no copy."""
    if op is aten.clone.default and kwargs.get("memory_format") == torch.contiguous_format:
        recorder.place(result).storage.may_be_view = any(map(depends_on_data, result.shape))
    return result


def record_pure(recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if op is aten._efficientzerotensor.default:
        # Autograd's stand-in for zeros has no memory.
        return torch.zeros(*args, **kwargs)
    if op is aten.slice_backward.default and terms(args[0].shape) == terms(args[1]):
        # Eager skips a slice that is everything, but only if the size is not symbolic.
        return args[0].clone()
    if torch.Tag.data_dependent_output in op.tags:
        raise UnsupportedError("it returns a Python value that depends on data")
    if recorder.borrows and (
        _clones_state(recorder, op, args, kwargs) or not is_own(op, args, kwargs)
    ):
        return _note_contiguous(recorder, op, kwargs, record_borrowed(recorder, op, args, kwargs))
    if torch.Tag.dynamic_output_shape in op.tags and op not in READS:
        raise UnsupportedError("the shape of its result depends on data")
    if op is aten.index.Tensor:
        refuse_masks(args[1])
    # The results get the strides of the op itself, whichever ops compute their values. Strides
    # decide whether a later `reshape` or `contiguous` is a view or a copy.
    if recorder.is_decomposing:
        result = predict(recorder, op, *args, **kwargs)
    else:
        result = predict_call(recorder, op, args, kwargs)
    tensors: list[Tensor] = [x for x in flatten(result) if x is not None]
    if not tensors or not all(isinstance(tensor, torch.Tensor) for tensor in tensors):
        raise UnsupportedError("it does not return tensors")
    if op.overloadpacket in _EMPTY or all(0 in terms(x.shape) for x in tensors):
        for tensor in tensors:
            recorder.define_empty(tensor)
    elif (own := _emit_own(recorder, op, args, kwargs, result)) is not None:
        recorder.define(result, own, recorder.order_of(result))
    else:
        for tensor, value in zip(tensors, _lower(recorder, op, args, kwargs, result), strict=True):
            if value is not None:
                recorder.define(tensor, value)
    return _note_contiguous(recorder, op, kwargs, result)
