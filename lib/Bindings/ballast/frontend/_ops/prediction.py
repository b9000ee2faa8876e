"""Predicts the types, sizes and strides of an op's results, as fake tensors.

PyTorch's fake kernels do most of that, but slowly, so each answer is remembered for operands of the
same layouts. They also often get the strides wrong when an operand is not contiguous, and strides
decide whether a later `reshape` or `contiguous` is a view or a copy. And they get types wrong when
the operands' floats are of several widths, as for a norm under autocast. In those cases, or if
there is no fake kernel, one of PyTorch's own ops is run for real, on dummy tensors.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._prims_common import make_contiguous_strides_for
from torch._subclasses.fake_tensor import (
    DynamicOutputShapeException,
    UnsupportedOperatorException,
)
from torch.fx.experimental.symbolic_shapes import _constrain_range_for_size
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

from ballast.frontend._ir.layouts import describe
from ballast.frontend._ir.recorder import Op, Recorder, Tensor, aten
from ballast.frontend._ir.scalars import SYMBOLIC, Number
from ballast.frontend._source import UnsupportedError

# Matrix products are not run: their results are always contiguous, and they would take long.
_PRODUCTS = {aten.mm, aten.bmm, aten.addmm, aten.baddbmm}
# The value used for a number that depends on data. A size of 0 or 1 would hide the dimensions'
# order.
_ANY_SIZE = 2
_NO_FAKE_KERNEL = (
    DynamicOutputShapeException,
    UnsupportedOperatorException,
)


def _example(number: Number) -> Any:
    """A concrete value for a number that may be symbolic."""
    if not isinstance(number, SYMBOLIC):
        return number
    if number.node.has_hint():
        return number.node.hint
    expression = number.node.expr
    return number.node.pytype(expression.subs(dict.fromkeys(expression.free_symbols, _ANY_SIZE)))


def _layout(tensor: Tensor) -> tuple[list[int], list[int]]:
    return [max(_example(x), 0) for x in tensor.shape], [*map(_example, tensor.stride())]


def _order(sizes: Sequence[int], strides: Sequence[int]) -> list[int]:
    return sorted(range(len(sizes)), key=lambda dim: (-strides[dim], -sizes[dim]))


def has_default_strides(tensor: Tensor) -> bool:
    """Stricter than `is_contiguous`, which ignores the stride of a dimension of size 1."""
    sizes, strides = _layout(tensor)
    return tuple(strides) == tuple(make_contiguous_strides_for(tuple(sizes)))


def _run(op: Op, arguments: Any) -> Any:
    """Runs the op on zeros, which are valid indices, and else on ones, which are valid divisors.

    Returns None if the op fails on both.
    """

    def stand_in(leaf: Any, value: int) -> Any:
        if isinstance(leaf, torch.Generator):
            return torch.Generator()
        if not isinstance(leaf, torch.Tensor):
            return _example(leaf)
        return torch.empty_strided(*_layout(leaf), dtype=leaf.dtype).fill_(value)

    leaves, structure = pytree.tree_flatten(arguments)
    for value in (0, 1):
        with _disable_current_modes(), contextlib.suppress(RuntimeError, IndexError):
            args, kwargs = pytree.tree_unflatten([stand_in(x, value) for x in leaves], structure)
            if torch.Tag.nondeterministic_seeded not in op.tags:
                return op(*args, **kwargs)
            drawn = torch.default_generator.get_state()
            try:
                return op(*args, **kwargs)
            finally:
                torch.default_generator.set_state(drawn)
    return None


def _lay_out(recorder: Recorder, op: Op, arguments: Any, result: Any) -> Any:
    """Returns the fake `result`, with any tensor whose strides or type are not eager's replaced."""
    operands = [x for x in pytree.tree_leaves(arguments) if isinstance(x, torch.Tensor)]
    fakes, structure = pytree.tree_flatten(result)
    # A custom op is never run, since it may have effects.
    if op.overloadpacket in _PRODUCTS or op.namespace != "aten":
        return result
    widths = {x.dtype for x in operands if x.is_floating_point()}
    doubts_types = recorder.borrows and len(widths) > 1 and torch.Tag.pointwise not in op.tags
    has_order = any(isinstance(x, torch.Tensor) and x.dim() > 1 for x in fakes)
    doubts_strides = has_order and not all(map(has_default_strides, operands))
    if not (doubts_types or doubts_strides) or (reals := _run(op, arguments)) is None:
        return result

    def like(fake: Tensor, real: Tensor) -> Tensor:
        if (
            not isinstance(fake, torch.Tensor)
            or real is None
            or _layout(fake)[0] != list(real.shape)
        ):
            return fake
        dtype = real.dtype if doubts_types else fake.dtype
        if (_layout(fake), fake.dtype) == (_layout(real), dtype):
            return fake
        if all(isinstance(size, int) for size in fake.shape):
            return recorder.infer(torch.empty_strided, fake.shape, real.stride(), dtype=dtype)
        order = _order(*_layout(real))
        return recorder.infer(torch.empty_permuted, fake.shape, order, dtype=dtype)

    return pytree.tree_unflatten(list(map(like, fakes, pytree.tree_leaves(reals))), structure)


def _learn_by_running(recorder: Recorder, op: Op, arguments: Any) -> Any:
    """Predicts the results of an op that has no fake kernel. They hold for these sizes only."""
    if op.namespace != "aten":
        raise UnsupportedError(
            "it has no fake kernel; give it one with torch.library.register_fake"
        )
    shapes, is_open = recorder.scalars.shapes, torch.Tag.dynamic_output_shape in op.tags
    for leaf in pytree.tree_leaves(arguments):
        for number in leaf.shape if isinstance(leaf, torch.Tensor) else [leaf]:
            if isinstance(number, torch.SymInt) and not is_open:
                int(number)  # This adds a guard.
    if (reals := _run(op, arguments)) is None:
        raise UnsupportedError("it has no fake kernel, and fails on tensors of zeros and of ones")

    def unknown_size() -> Number:
        _constrain_range_for_size(size := shapes.create_unbacked_symint())
        return size

    def imitate(real: Any) -> Any:
        if real is None:
            return None
        if real.layout != torch.strided or real.is_quantized:
            raise UnsupportedError("its result is not a dense tensor on the CPU")
        if is_open:
            return torch.empty([unknown_size() for _ in real.shape], dtype=real.dtype)
        return torch.empty_strided(real.shape, real.stride(), dtype=real.dtype)

    return recorder.infer(pytree.tree_map, imitate, reals, checks=False)


def _infer(recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    # A convolution asks about its sizes to choose a backend, which matters only to the strides of
    # the result, and only if an operand is not contiguous. Guards on that would compile again.
    is_convolution = op.overloadpacket in (aten.convolution, aten.convolution_backward)
    tensors = (x for x in args if isinstance(x, torch.Tensor))
    is_idle = recorder.borrows and is_convolution and all(map(has_default_strides, tensors))
    guards = recorder.scalars.shapes.suppress_guards() if is_idle else contextlib.nullcontext()
    with enable_python_dispatcher(), guards:
        return recorder.infer(op, *args, checks=False, **kwargs)


def _map_tensors(function: Callable[[Tensor], Any], results: Any) -> Any:
    if isinstance(results, (list, tuple)):
        items = [_map_tensors(function, each) for each in results]
        return items if isinstance(results, list) else tuple(items)
    return function(results) if isinstance(results, torch.Tensor) else results


def _recall(recorder: Recorder, key: Any, work_out: Callable[[], Any]) -> Any:
    """Returns new fake tensors like those that `work_out` gave for this key."""
    if key not in recorder.memo:
        count = recorder.count_unknowns()
        results = work_out()
        # A size that depends on data is another one each time.
        if recorder.count_unknowns() != count:
            return results
        recorder.scalars.check_assumptions()
        recorder.memo[key] = results
    return _map_tensors(recorder.duplicate, recorder.memo[key])


def predict(recorder: Recorder, op: Op, *args: Any, **kwargs: Any) -> Any:
    """The results of a view op or pure op, as its fake kernel gives them."""
    key = op, describe(args), describe(kwargs)
    return _recall(recorder, key, lambda: _infer(recorder, op, args, kwargs))


def _name_memory(formal: Any) -> Any:
    return formal.alias_info and formal.alias_info.before_set


def _list_returned_operands(op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The results of an op that returns the operands which it writes, as `add_` does."""
    formals = op._schema.arguments
    given = {**dict(zip((x.name for x in formals), args, strict=False)), **kwargs}
    results = tuple(
        next(given[x.name] for x in formals if _name_memory(x) == _name_memory(result))
        for result in op._schema.returns
    )
    return results[0] if len(results) == 1 else results or None


def predict_call(recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The results of any op but a view, with eager's strides.

    A size that depends on data is a new symbol, which the caller has to give a value.
    """
    if torch.Tag.pointwise in op.tags:
        # No size depends on these floats, and each would make a key of its own.
        args = [1.0 if isinstance(x, torch.SymFloat) else x for x in args]
        kwargs = {name: 1.0 if isinstance(x, torch.SymFloat) else x for name, x in kwargs.items()}
    returns_operands = op._schema.is_mutable and all(x.alias_info for x in op._schema.returns)

    def work_out() -> Any:
        # Without this, `nonzero` would give an earlier symbol again, even after a write.
        recorder.fakes.epoch += torch.Tag.dynamic_output_shape in op.tags
        try:
            results = _infer(recorder, op, args, kwargs)
        except _NO_FAKE_KERNEL:
            return None if returns_operands else _learn_by_running(recorder, op, (args, kwargs))
        if returns_operands:
            return None
        # A decomposition that serves as a fake kernel may return its operand.
        results = _map_tensors(recorder.duplicate, results)
        return _lay_out(recorder, op, (args, kwargs), results)

    results = _recall(recorder, ("call", op, describe(args), describe(kwargs)), work_out)
    return _list_returned_operands(op, args, kwargs) if returns_operands else results
