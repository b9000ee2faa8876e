"""Rewrites of ops that torch-mlir computes differently from eager, or lacks.

Each takes the op and its arguments. It returns the results, or `NotImplemented` to leave the op to
torch-mlir. The ops that it uses are recorded like any others.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ballast.frontend._kernels import Kernel
from ballast.frontend._recorder import Op, Tensor

aten = torch.ops.aten

_HALVES = (torch.float16, torch.bfloat16)
DIVISIONS = {aten.div, aten.floor_divide, aten.fmod, aten.remainder}
_ORDERED = {
    *DIVISIONS,
    *(aten.lt, aten.le, aten.gt, aten.ge, aten.clamp, aten.maximum, aten.minimum, aten.abs),
    *(aten.max, aten.min, aten.amax, aten.amin, aten.argmax, aten.argmin, aten.sum),
}


def _widened(narrow: Sequence[Any], wide: Any, op: Op, arguments: Any) -> Any:
    def widen(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor) and leaf.dtype in narrow:
            return leaf.to(wide)
        return wide if isinstance(leaf, torch.dtype) and leaf in narrow else leaf

    args, kwargs = pytree.tree_map(widen, arguments)
    return op(*args, **kwargs)


def _has_any(dtypes: Sequence[Any], arguments: Any) -> bool:
    types = [getattr(leaf, "dtype", leaf) for leaf in pytree.tree_leaves(arguments)]
    return any(x is each for x in types for each in dtypes)


def _promote(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    x = x if isinstance(x, torch.Tensor) else as_tensor(x, y)
    y = y if isinstance(y, torch.Tensor) else as_tensor(y, x)
    dtype = torch.result_type(x, y)
    return x.to(dtype), y.to(dtype)


def _keeping_nan(prefers: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def choose(x: Tensor, y: Any) -> Tensor:
        x, y = _promote(x, y)
        return torch.where(
            prefers(x, y) | (x != x) if x.is_floating_point() else prefers(x, y), x, y
        )

    return choose


_maximum, _minimum = _keeping_nan(torch.ge), _keeping_nan(torch.le)


def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    x = x if min is None else _maximum(x, min)
    return x if max is None else _minimum(x, max)


def _fmod(x: Tensor, y: Any) -> Tensor:
    """torch-mlir's goes through a rounded quotient."""
    x, y = _promote(x, y)
    if not x.is_floating_point():
        return x - x.div(y, rounding_mode="trunc") * y
    rest = x.abs() % y.abs()
    return torch.where(x < 0, -rest, rest)


def _floor_divide(x: Tensor, y: Any) -> Tensor:
    """So does this, even for integers. In eager, as in Python, `1.0 // 0.1` is 9."""
    x, y = _promote(x, y)
    rest = _fmod(x, y)
    too_large = ((rest != 0) & ((rest < 0) != (y < 0))).to(x.dtype)
    if not x.is_floating_point():
        return x.div(y, rounding_mode="trunc") - too_large
    return torch.where(y == 0, x / y, ((x - rest) / y - too_large).round())


def _divide(x: Tensor, y: Any, *, rounding_mode: str | None) -> Tensor:
    return _floor_divide(x, y) if rounding_mode == "floor" else NotImplemented


def _power(x: Tensor, exponent: Any) -> Tensor:
    if x.is_floating_point() or x.is_complex():
        return NotImplemented
    if not isinstance(exponent, int):
        return (
            _promote(x, exponent)[0] ** exponent if isinstance(exponent, float) else NotImplemented
        )
    result = torch.ones_like(x, dtype=torch.result_type(x, exponent))
    for bit in f"{exponent:b}":
        result = result * result * x if bit == "1" else result * result
    return result


def _expm1(x: Tensor) -> Tensor:
    return (x / 2).tanh() * (x.exp() + 1)


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return torch.where(x > 0, x * scale, _expm1(x * input_scale) * (alpha * scale))


def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate != "tanh":
        return NotImplemented
    return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).tanh())


def _position_of(extreme: Op) -> Callable[..., Tensor]:
    """The first NaN counts as the extreme."""

    def position(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        if not x.is_floating_point():
            return NotImplemented
        best = extreme(x, [] if dim is None else [dim], True)
        return ((x == best) | (x != x)).int().argmax(dim, keepdim)

    return position


def _with_position(extreme: Op) -> Callable[..., Any]:
    def both(x: Tensor, dim: int, keepdim: bool = False) -> Any:
        position = _position_of(extreme)(x, dim, keepdim)
        return position if position is NotImplemented else (extreme(x, [dim], keepdim), position)

    return both


def as_tensor(number: Any, other: Any) -> Tensor:
    """The number in the type in which eager would combine it with `other`."""
    kind = torch._prims_common.ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
    _, dtype = torch._prims_common.elementwise_dtypes(other, number, type_promotion_kind=kind)
    return torch.scalar_tensor(number, dtype=dtype)


def _on_tensors(op: Op) -> Callable[..., Tensor]:
    return lambda x, number: op(x, as_tensor(number, x))


_REWRITES: dict[Op, Callable[..., Any]] = {
    # torch-mlir's asserts that no element is zero.
    aten.reciprocal.default: lambda x: torch.div(as_tensor(1, x), x),
    # torch-mlir's goes through a float.
    aten.neg.default: lambda x: NotImplemented if x.is_floating_point() else x * -1,
    # torch-mlir's subtracts from a rounded exponential, which loses small results.
    aten.expm1.default: lambda x: NotImplemented if x.is_complex() else _expm1(x),
    aten.elu.default: _elu,
    aten.celu.default: lambda x, alpha=1: _elu(x, alpha, 1, 1 / alpha),
    # torch-mlir's rounds its constants to four digits.
    aten.gelu.default: _gelu,
    aten.maximum.default: _maximum,
    aten.minimum.default: _minimum,
    aten.clamp.default: _clamp,
    aten.clamp.Tensor: _clamp,
    aten.hardtanh.default: lambda x, min_val=-1, max_val=1: _clamp(x, min_val, max_val),
    aten.fmod.Scalar: _fmod,
    aten.fmod.Tensor: _fmod,
    aten.floor_divide.default: _floor_divide,
    aten.floor_divide.Scalar: _floor_divide,
    aten.div.Scalar_mode: _divide,
    aten.div.Tensor_mode: _divide,
    aten.pow.Tensor_Scalar: _power,
    aten.argmax.default: _position_of(aten.amax),
    aten.argmin.default: _position_of(aten.amin),
    aten.max.dim: _with_position(aten.amax),
    aten.min.dim: _with_position(aten.amin),
    **{
        op.Scalar: _on_tensors(op.Tensor)
        for op in (aten.bitwise_and, aten.bitwise_or, aten.bitwise_xor)
    },
    **{
        op.Tensor_Scalar: _on_tensors(op.Tensor)
        for op in (aten.bitwise_left_shift, aten.bitwise_right_shift)
    },
}


def correct(op: Op, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> Any:
    """A result may be of a wider type than the op's own."""
    # Eager computes these in `f32`, numbers included, where torch-mlir rounds at every step.
    if (
        torch.Tag.pointwise in op.tags
        and isinstance(result, torch.Tensor)
        and result.dtype in _HALVES
    ):
        return _widened(_HALVES, torch.float32, op, (args, kwargs))
    # torch-mlir takes bytes for signed in many ops, and booleans in those that order them.
    narrow = (torch.uint8, torch.bool) if op.overloadpacket in _ORDERED else (torch.uint8,)
    if op is not aten._to_copy.default and _has_any(narrow, (args, kwargs)):
        return _widened(narrow, torch.int16, op, (args, kwargs))
    return _REWRITES[op](*args, **kwargs) if op in _REWRITES else NotImplemented


def keep_precision(kernel: Kernel, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Eager sums in blocks, and computes 16-bit floats in `f32`. A kernel that did neither would
    stop counting at 256 in `bf16`, and at 2**24 in `f32`."""
    steps: list[tuple[Sequence[Any], Any]] = [(_HALVES, torch.float32)] if kernel.rounds else []
    if kernel.accumulates:
        steps = [((*_HALVES, torch.float32), torch.float64), ([torch.complex64], torch.complex128)]
    for narrow, wide in steps:
        if op is not aten._to_copy.default and _has_any(narrow, (args, kwargs)):
            return _widened(narrow, wide, op, (args, kwargs))
    return NotImplemented
