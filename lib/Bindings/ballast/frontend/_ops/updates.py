"""Records ops that write their operands: in-place ops, `out=` and `_foreach_*`.

Most become the op's pure overload, followed by a write. `x.add_(y)` is recorded as `x.copy_(x +
y)`:

    %old = ballast.read %x
    %new = linalg.generic ... ins(%old, %y)
    ballast.inplace %x = %new

So each op needs only one lowering, and Ballast's bufferization later removes the temporary. Indexed
writes go to `indexing` instead, so that they touch only their own elements.

A compiled call does this only for the ops that Ballast computes itself, and only if the operands do
not overlap. PyTorch's kernel does any other update, and so does with an overlap what eager does.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._subclasses.fake_tensor import UnsupportedOperatorException
from torch.utils import _pytree as pytree

from ballast.frontend._ir.layouts import describe, term, terms
from ballast.frontend._ir.recorder import Op, Recorder, Tensor, aten
from ballast.frontend._ops.borrowed import is_written, list_operands, record_borrowed
from ballast.frontend._ops.elementwise import copy_into, is_elementwise
from ballast.frontend._ops.indexing import WRITES, is_plain_write
from ballast.frontend._ops.overlap import is_distinct, require_apart, require_distinct
from ballast.frontend._ops.prediction import predict, predict_call
from ballast.frontend._ops.pure import is_own
from ballast.frontend._source import UnsupportedError


@functools.cache
def _pure_form(op: Op) -> Op | None:
    """Finds the overload that returns what an in-place or `out=` op writes, as `add` for `add_`."""

    def inputs(overload: Op) -> list[str]:
        return [str(x.type) for x in overload._schema.arguments if not x.is_out]

    name = op.overloadpacket.__name__
    # The operators `<<=` and `>>=` are `__ilshift__` and `__irshift__`.
    name = name.replace("__i", "__", 1) if name.startswith("__i") else name.removesuffix("_")
    packet = getattr(getattr(torch.ops, op.namespace), name, None)
    for overload in packet.op_overloads() if packet is not None else ():
        is_pure = not overload._schema.is_mutable
        if is_pure and inputs(overload) == inputs(op):
            return overload
    return None


def _copy(recorder: Recorder, target: Tensor, source: Tensor) -> None:
    if terms(source.shape) != terms(target.shape):
        predict(recorder, aten.expand.default, source, target.shape)
    if 0 not in terms(target.shape):
        copy_into(recorder, target, source)


def _refuse_overlaps(
    recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any]
) -> None:
    formals, name = op._schema.arguments, op.overloadpacket.__name__
    operands = list(list_operands(op, args, kwargs))
    pure = _pure_form(op)
    is_pointwise = name == "copy_" or torch.Tag.pointwise in op.tags
    is_pointwise = is_pointwise or (pure is not None and is_elementwise(pure))
    for written, target in operands:
        if not is_written(written):
            continue
        if name not in ("fill_", "zero_"):
            require_distinct(recorder, target)
        for formal, source in operands:
            # Eager reads the value of a fill before it writes anything.
            if formal is written or ("fill" in name and formal.name == "value"):
                continue
            # If `out` is also the first operand, the op acts like its in-place form.
            is_in_place = formal is formals[0] and hasattr(aten, f"{name}_")
            in_step = is_pointwise or is_in_place
            require_apart(recorder, target, source, may_be_same=in_step, elementwise=is_pointwise)


def _with_type(pure: Op, kwargs: dict[str, Any], target: Tensor) -> dict[str, Any]:
    """Makes an op with a `dtype` argument compute in the type of the tensor that it writes."""
    takes_type = any(x.name == "dtype" and x.kwarg_only for x in pure._schema.arguments)
    return {**kwargs, "dtype": kwargs.get("dtype") or target.dtype} if takes_type else kwargs


def _assign(recorder: Recorder, target: Tensor, result: Tensor) -> None:
    if not torch.can_cast(result.dtype, target.dtype):
        raise UnsupportedError(f"a result of type {result.dtype} does not fit {target.dtype}")
    _copy(recorder, target, result)


def _require_temporary(recorder: Recorder, tensor: Tensor) -> None:
    place = recorder.place(tensor)
    if place.block is not recorder.builder.block:
        raise UnsupportedError("it changes the shape of a tensor from outside this branch or loop")
    if id(tensor) in recorder.caller_owned:
        raise UnsupportedError("it changes the shape of an argument or of the module's tensor")


def _change_view(recorder: Recorder, op: Op, tensor: Tensor, *args: Any, **kwargs: Any) -> None:
    """Records an op such as `unsqueeze_`, after which the tensor is another view of its storage."""
    pure = _pure_form(op)
    if pure is None or not pure.is_view:
        raise UnsupportedError("it gives a tensor other storage")
    _require_temporary(recorder, tensor)
    view = pure(tensor, *args, **kwargs)
    recorder.infer(tensor.as_strided_, view.shape, view.stride(), view.storage_offset())
    recorder.put(tensor, recorder.place(view))


def _write_out(recorder: Recorder, target: Tensor, result: Tensor) -> None:
    """Writes `result` to an `out=` tensor. As in eager, an empty one is resized first."""
    if target.shape != result.shape:
        if target.numel() != 0:
            raise UnsupportedError(f"out= has shape {list(target.shape)}, not {list(result.shape)}")
        _require_temporary(recorder, target)
        recorder.infer(target.resize_, result.shape)
        recorder.infer(target.as_strided_, result.shape, recorder.blank_like(result).stride())
        recorder.define_empty(target)
    _assign(recorder, target, result)


def _with_out(recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    names = [argument.name for argument in op._schema.arguments if argument.is_out]
    targets = [kwargs[name] for name in names]
    inputs = {name: value for name, value in kwargs.items() if name not in names}
    pure = _pure_form(op)
    if pure is None:
        # An op with no tensor operand, such as `arange`, takes its element type from `out`.
        pure, inputs = op.overloadpacket, {"dtype": targets[0].dtype, **inputs}
    else:
        inputs = _with_type(pure, inputs, targets[0])
    if pure is aten.cat.default and all(torch.can_cast(x.dtype, targets[0].dtype) for x in args[0]):
        # Eager converts each piece straight to the type of `out`.
        args = [[piece.to(targets[0].dtype) for piece in args[0]], *args[1:]]
    results = pure(*args, **inputs)
    for target, result in zip(targets, [results] if len(targets) == 1 else results, strict=True):
        _write_out(recorder, target, result)
    return targets[0] if len(targets) == 1 else tuple(targets)


def record_foreach(op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Records a `_foreach_*` op as one ordinary op for each position in its lists."""
    name = op.overloadpacket.__name__.removeprefix("_foreach_")
    renamed = {"maximum": "clamp_min", "minimum": "clamp_max", "norm": "linalg_vector_norm"}
    stem = name.removesuffix("_")
    single = getattr(aten, renamed.get(stem, stem) + name[len(stem) :])
    count = next(len(argument) for argument in args if isinstance(argument, (list, tuple)))
    args = list(args)
    scales = stem in ("addcmul", "addcdiv") and len(args) == 4
    if scales and isinstance(args[3], torch.Tensor):
        args[3] = [scale.item() for scale in args[3].unbind()]
    results = []
    for at in range(count):
        each = [x[at] if isinstance(x, (list, tuple)) else x for x in args]
        extra = {"value": each.pop()} if scales else {}
        results.append(single(*each, **kwargs, **extra))
    return results if op._schema.returns else None


def record_batch_norm(args: Sequence[Any]) -> Any:
    """Records `native_batch_norm`, whose schema omits its writes to the running statistics."""
    value, weight, bias, mean, variance, is_training, momentum, epsilon = args
    if mean is None:
        pure = aten._native_batch_norm_legit.no_stats
        return pure(value, weight, bias, is_training, momentum, epsilon)
    *results, new_mean, new_variance = aten._native_batch_norm_legit_functional.default(*args)
    if is_training:
        mean.copy_(new_mean)
        variance.copy_(new_variance)
    return tuple(results)


def _is_alone(recorder: Recorder, target: Tensor, sources: list[Tensor]) -> bool:
    """Whether `target` names no element twice, and each of `sources` is it or in other storage."""
    place = recorder.place(target)

    def interferes(source: Tensor) -> bool:
        other = recorder.place(source)
        if source is target or other.storage is not place.storage:
            return False
        return (describe(source), term(other.shift)) != (describe(target), term(place.shift))

    return is_distinct(target) and not any(map(interferes, sources))


def _is_own_update(recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether Ballast carries out the update itself, even where it could borrow a kernel."""
    operands = list(list_operands(op, args, kwargs))
    targets = [tensor for formal, tensor in operands if is_written(formal)]
    if len(targets) != 1 or not _is_alone(recorder, targets[0], [x for _, x in operands]):
        return False
    if op in WRITES:
        # The rows of state are marked one by one for tags. A temporary needs no marks.
        storage = recorder.place(targets[0]).storage
        shares = sum(recorder.place(x).storage is storage for _, x in operands) > 1
        return is_plain_write(op, args) and not storage.is_temporary and not shares
    pure = _pure_form(op)
    return op is aten.copy_.default or (pure is not None and is_own(pure, args, kwargs))


def _keeps_shapes(recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether the op's `out=` tensors have the shapes of its results, and so are not resized."""
    outs = {x.name: kwargs[x.name] for x in op._schema.arguments if x.is_out}
    if not outs:
        return True
    if torch.Tag.dynamic_output_shape in op.tags:
        return False
    blanks = pytree.tree_map(lambda x: recorder.blank([0], x.dtype), outs)
    try:
        recorder.infer(op, *args, **{**kwargs, **blanks})
    except (UnsupportedOperatorException, NotImplementedError):
        return False
    pairs = zip(pytree.tree_leaves(blanks), pytree.tree_leaves(outs), strict=True)
    return all(new.shape == old.shape for new, old in pairs)


def _borrow(recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    operands = list(list_operands(op, args, kwargs))
    written = {recorder.place(x).storage for formal, x in operands if is_written(formal)}
    # Such an operand is passed as a copy, so the kernel would not see what it overlaps.
    if any(
        recorder.place(x).storage in written and not recorder.is_as_in_eager(x) for _, x in operands
    ):
        _refuse_overlaps(recorder, op, args, kwargs)
    return record_borrowed(recorder, op, args, kwargs)


def record_update(recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    formals = op._schema.arguments
    if torch.Tag.inplace_view in op.tags:
        _change_view(recorder, op, *args, **kwargs)
        return args[0]
    if recorder.borrows and _is_own_update(recorder, op, args, kwargs):
        target = next(x for formal, x in list_operands(op, args, kwargs) if is_written(formal))
        recorder.prepare_update(target)
    elif recorder.borrows and _keeps_shapes(recorder, op, args, kwargs):
        return _borrow(recorder, op, args, kwargs)
    else:
        _refuse_overlaps(recorder, op, args, kwargs)
    if any(formal.is_out for formal in formals):
        return _with_out(recorder, op, args, kwargs)
    written = [at for at, formal in enumerate(formals) if is_written(formal)]
    writes_first_only = written == [0] and isinstance(args[0], torch.Tensor)
    if op is aten.copy_.default:
        _copy(recorder, args[0], args[1])
    elif op in WRITES:
        predict_call(recorder, op, args, kwargs)
        WRITES[op](recorder, *args, **kwargs)
    elif writes_first_only and (pure := _pure_form(op)) is not None:
        _assign(recorder, args[0], pure(*args, **_with_type(pure, kwargs, args[0])))
    elif op in decomposition_table:
        return decomposition_table[op](*args, **kwargs)
    else:
        raise UnsupportedError("it writes its operands, and has no pure form")
    return args[0] if op._schema.returns else None
