"""Records ops that write nothing and return new tensors."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils import _pytree as pytree

from ballast.frontend._builder import Value
from ballast.frontend._corrections import DIVISIONS, as_tensor, correct, keep_precision
from ballast.frontend._indexing import READS, refuse_masks
from ballast.frontend._kernels import NoKernelError, compute, decompositions, find_kernel
from ballast.frontend._recorder import Op, Recorder, Tensor, tensor_type
from ballast.frontend._scalars import SYMBOLIC, depends_on_data
from ballast.frontend._source import UnsupportedError

aten = torch.ops.aten

_EMPTY = {
    aten.empty,
    aten.empty_like,
    aten.empty_permuted,
    aten.empty_strided,
    aten.new_empty,
    aten.new_empty_strided,
}
# torch-mlir takes a number as the second operand of these.
_TAKE_NUMBERS = {aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor}
_NUMBERS = (bool, int, float, complex, *SYMBOLIC)


def _numbers_as_tensors(op: Op, args: Sequence[Any]) -> list[Any]:
    """torch-mlir's importer would round a number that stands for a tensor to `f32`."""
    args = list(args)
    for at, (formal, actual) in enumerate(zip(op._schema.arguments, args, strict=False)):
        is_number = isinstance(formal.type, torch.TensorType) and isinstance(actual, _NUMBERS)
        if is_number and not (at == 1 and op in _TAKE_NUMBERS):
            other = next((x for x in args if isinstance(x, torch.Tensor)), actual)
            args[at] = as_tensor(actual, other)
    return args


def _safe_divisor(recorder: Recorder, divisor: Any) -> Any:
    """Dividing an integer by zero would end the process."""
    is_zero, message = divisor == 0, "integer division by zero"
    if isinstance(divisor, torch.Tensor):
        recorder.scalars.require(is_zero.sum().item() == 0, message)
        return divisor + is_zero
    if not isinstance(divisor, SYMBOLIC) and not is_zero:
        return divisor
    recorder.scalars.require(divisor != 0, message)
    return torch.sym_ite(is_zero, divisor + 1, divisor)


def _values(
    recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any], result: Any
) -> Sequence[Value | None]:
    results = pytree.tree_leaves(result)

    def read_as(part: Tensor, like: Tensor) -> Value | None:
        # Some decompositions leave out results that only the backward pass uses.
        if len(results) > 1 and (
            part is None or tensor_type(part).shape != tensor_type(like).shape
        ):
            return None
        return recorder.read(part.to(like.dtype))

    def through(function: Callable[..., Any] | None) -> list[Value | None]:
        parts = NotImplemented if function is None else function(*args, **kwargs)
        if parts is NotImplemented:
            return []
        pairs = zip(pytree.tree_leaves(parts), results, strict=True)
        return [read_as(x, like) for x, like in pairs if like is not None]

    if op in (aten.clone.default, aten._to_copy.default) and args[0].dtype == result.dtype:
        return [recorder.read(args[0])]
    if op in READS:
        return through(lambda *a, **k: READS[op](recorder, *a, **k))
    if values := through(lambda *_, **__: correct(op, args, kwargs, result)):
        return values
    if op is not aten._to_copy.default and (values := through(decompositions().get(op))):
        return values
    if op.overloadpacket in DIVISIONS and not (result.is_floating_point() or result.is_complex()):
        args = [args[0], _safe_divisor(recorder, args[1]), *args[2:]]
    try:
        operands = _numbers_as_tensors(op, args)
        kernel = find_kernel(recorder, op, operands, kwargs, results)
        with contextlib.suppress(UnsupportedError):
            if values := through(lambda *_, **__: keep_precision(kernel, op, args, kwargs)):
                return values
        return compute(recorder, op, operands, kwargs, results)
    except NoKernelError:
        with contextlib.suppress(UnsupportedError):
            if values := through(decomposition_table.get(op)):
                return values
        raise


def record_pure(recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if torch.Tag.dynamic_output_shape in op.tags and op not in READS:
        raise UnsupportedError("the shape of its result depends on data")
    if torch.Tag.data_dependent_output in op.tags:
        raise UnsupportedError("it returns a Python value that depends on data")
    if op is aten.index.Tensor:
        refuse_masks(args[1])
    # The results get the strides of the op itself, however their values are computed. Strides
    # decide whether a later `reshape` or `contiguous` is a view or a copy.
    result = recorder.infer(op, *args, **kwargs)
    tensors: list[Tensor] = [x for x in pytree.tree_leaves(result) if x is not None]
    if not tensors or not all(isinstance(tensor, torch.Tensor) for tensor in tensors):
        raise UnsupportedError("it does not return tensors")
    if op.overloadpacket in _EMPTY or all(0 in tensor_type(x).shape for x in tensors):
        for tensor in tensors:
            recorder.define_empty(tensor)
        return result
    for tensor, value in zip(tensors, _values(recorder, op, args, kwargs, result), strict=True):
        if value is not None:
            recorder.define(tensor, value)
    if op is aten.clone.default and kwargs.get("memory_format") == torch.contiguous_format:
        recorder.place(result).storage.may_be_view = any(map(depends_on_data, result.shape))
    return result
