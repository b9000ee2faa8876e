"""Lowers for `export` the ops for which a compiled call borrows PyTorch's kernels.

`lower` emits an op's values in the first of these ways that applies:

1. The front end's own lowering, in `indexing` or `reductions`.
2. A rewrite into other ops, in `corrections` or `windows`.
3. A decomposition that torch-mlir expects.
4. torch-mlir's lowering, through `kernels`, if the op is in `LOWERED`.
5. Any decomposition that PyTorch has.

This is the only package that needs torch-mlir.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from torch._decomp import decomposition_table
from torch.utils import _pytree as pytree

from ballast.frontend._ir.builder import Value
from ballast.frontend._ir.recorder import Op, Recorder, Tensor, tensor_type
from ballast.frontend._ops.indexing import READS
from ballast.frontend._ops.lowering.corrections import LOWERED, correct, keep_precision
from ballast.frontend._ops.lowering.kernels import (
    NoKernelError,
    compute,
    decompositions,
    find_kernel,
)
from ballast.frontend._ops.lowering.windows import WINDOWS
from ballast.frontend._ops.reductions import REDUCTIONS
from ballast.frontend._source import UnsupportedError


def lower(
    recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any], result: Any
) -> Sequence[Value | None]:
    """Emits the value of each tensor in `result`. A result that was not computed gives None."""
    results = pytree.tree_leaves(result)

    def read_as(output: Tensor, like: Tensor) -> Value | None:
        # Some decompositions leave out results that only the backward pass uses.
        if len(results) > 1 and (
            output is None or tensor_type(output).shape != tensor_type(like).shape
        ):
            return None
        return recorder.read(output.to(like.dtype))

    def through(function: Callable[..., Any] | None) -> list[Value | None]:
        """Records the op as the ops that `function` calls. Returns no values if that declines."""
        outputs = NotImplemented if function is None else function(*args, **kwargs)
        if outputs is NotImplemented:
            return []
        pairs = zip(pytree.tree_leaves(outputs), results, strict=True)
        return [read_as(x, like) for x, like in pairs if like is not None]

    if own := READS.get(op) or REDUCTIONS.get(op):
        return through(functools.partial(own, recorder))
    if values := through(lambda *_, **__: correct(op, args, kwargs)):
        return values
    if op in WINDOWS:
        function, count = WINDOWS[op]
        if values := through(functools.partial(function, results[0].shape[-count:])):
            # torch-mlir computes the maxima correctly and much faster, but not their positions.
            if op.overloadpacket in LOWERED:
                with contextlib.suppress(NoKernelError):
                    values[0] = compute(recorder, op, args, kwargs, results)[0]
            return values
    if values := through(decompositions().get(op)):
        return values
    if op.overloadpacket not in LOWERED:
        if values := through(decomposition_table.get(op)):
            return values
        raise UnsupportedError("it has no lowering; only frontend.compile can run it")
    try:
        kernel = find_kernel(recorder, op, args, kwargs, results)
        with contextlib.suppress(UnsupportedError):
            if values := through(lambda *_, **__: keep_precision(kernel, op, args, kwargs)):
                return values
        return compute(recorder, op, args, kwargs, results)
    except NoKernelError:
        with contextlib.suppress(UnsupportedError):
            if values := through(decomposition_table.get(op)):
                return values
        raise
