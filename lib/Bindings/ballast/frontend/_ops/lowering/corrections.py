"""Lists the ops that torch-mlir lowers, and rewrites the ops whose lowering differs from eager.

A rewrite takes the op's arguments and calls simpler ops, which are recorded like any others. It
returns the op's results, perhaps in a wider type that the caller narrows. It returns
`NotImplemented` to leave the op as it is.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils import _pytree as pytree

from ballast.frontend._ir.recorder import Op, Tensor, aten
from ballast.frontend._ops.elements import HALVES
from ballast.frontend._ops.lowering.kernels import Kernel

# Many of torch-mlir's lowerings differ from eager for some types or values, so only these ops use
# it. test/Bindings/Inputs/sweep compares them with eager. Any other op that the front end does not
# lower itself is decomposed or refused.
LOWERED = {
    *(aten.mm, aten.bmm, aten.convolution),
    *(aten.cat, aten.constant_pad_nd, aten.flip, aten.repeat, aten.roll),
    *(aten.avg_pool2d, aten.avg_pool3d, aten._adaptive_avg_pool3d),
    *(aten.max_pool2d_with_indices, aten.max_pool3d_with_indices),
    aten.upsample_nearest2d_backward,
}


def _widened(narrow: Sequence[Any], wide: Any, op: Op, arguments: Any) -> Any:
    """Calls `op` with its `narrow` tensors converted to `wide`, or declines if it has none."""

    def is_narrow(leaf: Any) -> bool:
        return isinstance(leaf, torch.Tensor) and leaf.dtype in narrow

    if not pytree.tree_any(is_narrow, arguments):
        return NotImplemented
    args, kwargs = pytree.tree_map(lambda x: x.to(wide) if is_narrow(x) else x, arguments)
    return op(*args, **kwargs)


def _cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Converts the tensors to their common type first."""
    dtype = functools.reduce(torch.promote_types, (x.dtype for x in tensors))
    if all(x.dtype == dtype for x in tensors):
        return NotImplemented
    return torch.cat([x.to(dtype) for x in tensors], dim)


def _pad(x: Tensor, pad: Sequence[int], value: Any = 0) -> Tensor:
    """torch-mlir cannot pad by a negative width, and converts the value differently from eager."""
    if any(statically_known_true(width < 0) for width in pad):
        for at, width in enumerate(pad):
            if width < 0:
                dim = -1 - at // 2
                x = x.narrow(dim, 0 if at % 2 else -width, x.shape[dim] + width)
        return aten.constant_pad_nd(x, [torch.sym_max(width, 0) for width in pad], value)
    if repr(value) in ("0", "0.0"):
        return NotImplemented
    is_inside = aten.constant_pad_nd(torch.ones_like(x, dtype=torch.bool), pad)
    padded = aten.constant_pad_nd(x, pad)
    return torch.where(is_inside, padded, torch.full_like(padded, value))


def _slice_scatter(x: Tensor, source: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    result = x.clone()
    aten.slice.Tensor(result, *args, **kwargs).copy_(source)
    return result


def _addbmm(x: Tensor, first: Tensor, second: Tensor, **factors: Any) -> Tensor:
    return torch.addmm(x, first.transpose(0, 1).flatten(1), second.flatten(0, 1), **factors)


def _is_among(
    number: Any, x: Tensor, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """`isin` for one number, which PyTorch's decomposition would round to `f32`."""
    return (x != number).all() if invert else (x == number).any()


def _require_finite(x: Tensor, *_: Any) -> Tensor:
    """Eager's margin losses skip a NaN, and PyTorch's decompositions do not."""
    torch._assert_async(x.isfinite().all(), "a margin loss has a score that is not finite")
    return NotImplemented


_REWRITES: dict[Op, Callable[..., Any]] = {
    aten.addbmm.default: _addbmm,
    aten.cat.default: _cat,
    aten.constant_pad_nd.default: _pad,
    aten.isin.Scalar_Tensor: _is_among,
    aten.multi_margin_loss.default: _require_finite,
    aten.multilabel_margin_loss_forward.default: _require_finite,
    aten.slice_scatter.default: _slice_scatter,
}


def correct(op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Records the op through its rewrite. Returns `NotImplemented` if it needs none."""
    result = _REWRITES[op](*args, **kwargs) if op in _REWRITES else NotImplemented
    # torch-mlir treats `uint8` as signed.
    if result is NotImplemented and op.overloadpacket in LOWERED:
        return _widened([torch.uint8], torch.int16, op, (args, kwargs))
    return result


def keep_precision(kernel: Kernel, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Records the op in a wider type if its kernel would be less precise than eager.

    Eager sums in blocks, and computes 16-bit floats in `f32`. A kernel that does neither would stop
    counting at 256 in `bf16`, and at 2**24 in `f32`.
    """
    steps: list[tuple[Sequence[Any], Any]] = [(HALVES, torch.float32)] if kernel.rounds else []
    if kernel.accumulates:
        steps = [((*HALVES, torch.float32), torch.float64), ([torch.complex64], torch.complex128)]
    for narrow, wide in steps:
        if (result := _widened(narrow, wide, op, (args, kwargs))) is not NotImplemented:
            return result
    return NotImplemented
