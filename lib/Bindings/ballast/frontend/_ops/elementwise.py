"""Records ops that compute each element from the operands' elements at the same position.

torch-mlir promotes types and converts numbers differently from eager, and treats `uint8` as signed.
So these ops are lowered here, each to one `linalg.generic`. As in eager, every operand is first
converted to the common type, and 16-bit floats are then computed in `f32`. For `x + 0.1` in `bf16`,
the body is:

    %wide = arith.extf %x : bf16 to f32
    %tenth = arith.constant 0.10009765625 : f32      (0.1, rounded to bf16 first)
    %sum = arith.addf %wide, %tenth : f32
    %result = arith.truncf %sum : f32 to bf16

To add an op, give `_OPS` a function of `Element`s. PyTorch's own decompositions reduce the other
elementwise ops to those in `_OPS`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ballast.frontend._ir.builder import Value
from ballast.frontend._ir.layouts import Order, terms
from ballast.frontend._ir.recorder import Op, Recorder, Tensor
from ballast.frontend._ir.scalars import SYMBOLIC
from ballast.frontend._ops.elements import HALVES, Body, Element
from ballast.frontend._source import UnsupportedError

_NUMBERS = (bool, int, float, complex, *SYMBOLIC)


def _scaled(x: Element, alpha: Element | None) -> Element:
    return x if alpha is None or alpha.known == 1 else x * alpha


def _integer_division(name: str, x: Element, y: Element) -> Element:
    """Emits "div" or "rem" so that the processor never traps.

    A divisor of zero is an error. A divisor of -1 negates, since the least integer would overflow.
    """
    if y.known not in (None, 0, -1):
        return x.apply(name, y)
    is_zero = y.compare("eq", 0)
    x.body.require(~is_zero, "integer division by zero")
    if x.kind != "signed":
        return x.apply(name, is_zero.choose(y.like(1), y))
    negates = y.compare("eq", -1)
    return negates.choose(-x, x).apply(name, (is_zero | negates).choose(y.like(1), y))


def _fmod(x: Element, y: Element) -> Element:
    return x.apply("rem", y) if x.kind == "float" else _integer_division("rem", x, y)


def _has_other_sign(rest: Element, y: Element) -> Element:
    return rest.compare("ne", 0) & ((rest < 0) ^ (y < 0))


def _remainder(x: Element, y: Element) -> Element:
    rest = _fmod(x, y)
    return _has_other_sign(rest, y).choose(rest + y, rest)


def _floor_divide(x: Element, y: Element) -> Element:
    """Divides as Python does, from the exact remainder, so that `1.0 // 0.1` is 9 and not 10."""
    rest = _fmod(x, y)
    excess = _has_other_sign(rest, y).to(x.dtype)
    if x.kind != "float":
        return _integer_division("div", x, y) - excess
    quotient = (x - rest) / y - excess
    floor = quotient.apply("floor")
    floor = (floor + (quotient - floor > 0.5).to(x.dtype)).apply("copysign", x / y)
    return y.compare("eq", 0).choose(x / y, floor)


def _divide(x: Element, y: Element, rounding_mode: str | None = None) -> Element:
    if rounding_mode == "floor":
        return _floor_divide(x, y)
    if x.kind not in ("float", "complex"):
        return _integer_division("div", x, y)
    return (x / y).apply("trunc") if rounding_mode else x / y


def _complex_power(x: Element, y: Element) -> Element:
    """As in C, zero to the zeroth is NaN, and a real power that overflows stays real."""
    power = x.apply("pow", y)
    is_real = (
        (x.component("re") > 0)
        & x.component("im").compare("eq", 0)
        & y.component("im").compare("eq", 0)
    )
    power = is_real.choose(power.component("re").with_imaginary(0), power)
    is_undefined = x.compare("eq", 0) & y.compare("eq", 0)
    return is_undefined.choose(x.like(complex(math.nan, math.nan)), power)


def _power(x: Element, y: Element) -> Element:
    if x.kind == "bool":
        return x | ~y
    if x.kind in ("signed", "unsigned"):
        # For a negative exponent `math.ipowi` divides, perhaps by zero. Eager gives 0, unless the
        # base is 1 or -1.
        base, exponent = x.to(torch.int64), y.to(torch.int64)
        is_negative = exponent < 0
        power = base.apply("pow", is_negative.choose(exponent & 1, exponent))
        is_fraction = is_negative & (base.compare("ne", 1) & base.compare("ne", -1))
        return is_fraction.choose(power.like(0), power)
    # Eager treats these exponents specially too. For -0.0 and -inf, that changes the result.
    match y.known:
        case 0:
            return x.like(1)
        case 0.5:
            return x.apply("sqrt")
        case -0.5:
            return x.like(1) / x.apply("sqrt")
        case 1:
            return x
        case 2:
            return x * x
        case 3:
            return x * x * x
    return _complex_power(x, y) if x.kind == "complex" else x.apply("pow", y)


def _shift(name: str) -> Callable[[Element, Element], Element]:
    def shift(x: Element, count: Element) -> Element:
        """The IR leaves a shift by the width or more undefined. Eager shifts every bit out."""
        last = 8 * x.dtype.itemsize - 1
        is_far = (count < 0) | (count > last)
        result = x.apply(name, is_far.choose(count.like(last), count))
        return result if name == "shr" and x.kind == "signed" else is_far.choose(x.like(0), result)

    return shift


def _clamp(x: Element, min: Element | None = None, max: Element | None = None) -> Element:
    # A bound may be wider than an integer `x`.
    for name, bound in (("max", min), ("min", max)):
        if bound is not None:
            x = x.to(torch.promote_types(x.dtype, bound.dtype)).apply(name, bound)
    return x


def _abs(x: Element) -> Element:
    if x.kind == "complex":
        return x.component("abs")
    return x.apply("absf") if x.kind == "float" else (x < 0).choose(-x, x)


def _sign(x: Element) -> Element:
    if x.kind == "complex":
        return x.compare("eq", 0).choose(x, x / _abs(x))
    return x if x.kind == "bool" else (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


def _signbit(x: Element) -> Element:
    return (x.like(1).apply("copysign", x) if x.kind == "float" else x) < 0


def _angle(x: Element) -> Element:
    if x.kind == "complex":
        return x.component("angle")
    return x.compare("ne", x).choose(x, _signbit(x).choose(x.like(math.pi), 0))


def _expm1(x: Element) -> Element:
    """LLVM would compute `exp(x) - 1`, which loses the digits of small results."""
    return (x / 2).apply("tanh") * (x.apply("exp") + 1)


def _hypot(x: Element, y: Element) -> Element:
    x, y = _abs(x), _abs(y)
    large, small = x.apply("max", y), x.apply("min", y)
    ratio = small.compare("eq", 0).choose(small, small / large)
    is_infinite = x.compare("eq", math.inf) | y.compare("eq", math.inf)
    return is_infinite.choose(x.like(math.inf), large * (ratio * ratio + 1).apply("sqrt"))


def _lerp(x: Element, y: Element, weight: Element) -> Element:
    is_near = _abs(weight) < 0.5
    return is_near.choose(x, y) + is_near.choose(weight, weight - 1) * (y - x)


def _rounding(name: str) -> Callable[..., Element]:
    def rounding(x: Element, decimals: int = 0) -> Element:
        if x.kind != "float":
            return x
        if decimals < 0:
            return (x / 10.0**-decimals).apply(name) * 10.0**-decimals
        return (x * 10.0**decimals).apply(name) / 10.0**decimals if decimals else x.apply(name)

    return rounding


def _applying(name: str) -> Callable[..., Element]:
    return lambda x, *others: x.apply(name, *others)


def _comparing(predicate: str) -> Callable[[Element, Element], Element]:
    return lambda x, y: x.compare(predicate, y)


def _logical(name: str) -> Callable[[Element, Element], Element]:
    return lambda x, y: x.to(torch.bool).apply(name, y)


def _skipping_nan(name: str) -> Callable[[Element, Element], Element]:
    return lambda x, y: x.compare("ne", x).choose(y, y.compare("ne", y).choose(x, x.apply(name, y)))


_FUNCTIONS = (
    *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "copysign", "cos", "cosh", "erf"),
    *("erfc", "exp", "exp2", "log", "log10", "log1p", "log2", "sin", "sinh", "sqrt", "tan", "tanh"),
)
# The key is the name of an ATen op, and covers all of its overloads.
_OPS: dict[str, Callable[..., Element]] = {
    **{name: _applying(name) for name in (*_FUNCTIONS, "mul")},
    **{name: _comparing(name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{name: _rounding(name) for name in ("ceil", "floor", "trunc")},
    **{f"bitwise_{name}": _applying(name) for name in ("and", "or", "xor")},
    **{f"logical_{name}": _logical(name) for name in ("and", "or", "xor")},
    **dict.fromkeys(("bitwise_left_shift", "__lshift__"), _shift("shl")),
    **dict.fromkeys(("bitwise_right_shift", "__rshift__"), _shift("shr")),
    **dict.fromkeys(("clamp", "clamp_min"), _clamp),
    **dict.fromkeys(("sgn", "sign"), _sign),
    "_conj_physical": lambda x: x.component("re").with_imaginary(-x.component("im")),
    "abs": _abs,
    "add": lambda x, y, alpha=None: x + _scaled(y, alpha),
    "addcdiv": lambda x, y, z, value=None: x + _scaled(y, value) / z,
    "addcmul": lambda x, y, z, value=None: x + _scaled(y, value) * z,
    "angle": _angle,
    "bitwise_not": lambda x: ~x,
    "clamp_max": lambda x, max: _clamp(x, None, max),
    "complex": lambda x, y: x.component("re").with_imaginary(y),
    "div": _divide,
    "expm1": _expm1,
    "floor_divide": _floor_divide,
    "fmax": _skipping_nan("max"),
    "fmin": _skipping_nan("min"),
    "fmod": _fmod,
    "hypot": _hypot,
    "isnan": lambda x: x.compare("ne", x),
    "lerp": _lerp,
    "logical_not": lambda x: ~x.to(torch.bool),
    "masked_fill": lambda x, mask, value: mask.choose(value, x),
    "maximum": _applying("max"),
    "minimum": _applying("min"),
    "neg": lambda x: -x,
    "pow": _power,
    "reciprocal": lambda x: x.like(1) / x,
    "relu": lambda x: (x < 0).choose(x.like(0), x),
    "remainder": _remainder,
    "round": _rounding("roundeven"),
    "rsqrt": lambda x: x.like(1) / x.apply("sqrt"),
    "rsub": lambda x, y, alpha=None: y - _scaled(x, alpha),
    "sigmoid": lambda x: x.like(1) / ((-x).apply("exp") + 1),
    "signbit": _signbit,
    "sub": lambda x, y, alpha=None: x - _scaled(y, alpha),
    "threshold": lambda x, threshold, value: x.compare("le", threshold).choose(value, x),
    "where": lambda condition, x, y: condition.choose(x, y),
}
_COSTLY = {*_FUNCTIONS, "angle", "complex", "expm1", "hypot", "sigmoid"} - {"copysign", "sqrt"}
# These ops only select one of their operands, so they need no wider type.
_CHOOSING = {"masked_fill", "where"}


def is_elementwise(op: Op) -> bool:
    return op.namespace == "aten" and op.overloadpacket.__name__ in _OPS


def is_cheap(op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether the op is a few instructions for each element, which a loop of Ballast's can fuse.

    PyTorch's kernels are faster for the others, and round them in their own way.
    """
    if not is_elementwise(op):
        return False
    name, tensors = op.overloadpacket.__name__, [x for x in args if isinstance(x, torch.Tensor)]
    if any(isinstance(x, complex) for x in args) or any(x.is_complex() for x in tensors):
        return False
    if name == "pow":
        return type(args[1]) in (int, float) and args[1] in (-0.5, 0.5, 1, 2, 3)
    if name in ("floor_divide", "fmod", "remainder") or kwargs.get("rounding_mode"):
        return not any(x.is_floating_point() for x in tensors)
    return name not in _COSTLY


def _is_rounded_late(name: str, formal: Any, operand: Any) -> bool:
    """Whether eager converts the operand straight to `f32`, and not first to 16 bits."""
    is_number = not isinstance(operand, torch.Tensor)
    if name in ("mul", "div", "floor_divide") and formal.name == "other":
        return is_number or statically_known_true(operand.numel() == 1)
    return is_number and name in ("addcdiv", "addcmul", "lerp", "threshold")


def record_elementwise(
    recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any], result: Tensor
) -> Value:
    """Emits the value of the op's fake `result`, in the order that the recorder gives that."""
    name, formals = op.overloadpacket.__name__, op._schema.arguments
    common = result.dtype
    if common is torch.bool or any(isinstance(x, torch.Tensor) and x.is_complex() for x in args):
        kind = ELEMENTWISE_TYPE_PROMOTION_KIND.NO_OPMATH
        common = elementwise_dtypes(*args, type_promotion_kind=kind)[1]
    wide = torch.float32 if common in HALVES and name not in _CHOOSING else common
    body = Body(recorder, result.shape, recorder.order_of(result))

    def convert(formal: Any, operand: Any) -> Any:
        if formal.name == "decimals" or not isinstance(operand, (torch.Tensor, *_NUMBERS)):
            return operand
        is_tensor = isinstance(operand, torch.Tensor)
        element = body.input(operand) if is_tensor else body.number(operand)
        if formal.name in ("condition", "mask"):
            return element.to(torch.bool)
        if name.startswith("clamp") and not is_tensor and not common.is_floating_point:
            return element.to(torch.int64)
        if not _is_rounded_late(name, formal, operand):
            element = element.to(common)
        return element.to(wide)

    named = {x.name: convert(x, kwargs[x.name]) for x in formals if x.name in kwargs}
    value = _OPS[name](*map(convert, formals, args), **named)
    return body.finish(value.to(result.dtype))


def record_copy(recorder: Recorder, source: Any, like: Tensor, order: Order | None) -> Value:
    """Emits a tensor or a number, converted and broadcast to the type and shape of `like`.

    It broadcasts in a `linalg.generic` and not through a view, because that fuses with a write.
    """
    body = Body(recorder, like.shape, order)
    if not isinstance(source, torch.Tensor):
        return body.finish(body.number(source).to(like.dtype))
    is_alike = source.dtype == like.dtype and terms(source.shape) == terms(like.shape)
    if order is None:
        return recorder.read(source) if is_alike else body.finish(body.input(source).to(like.dtype))
    value, dims = recorder.read_in_place(source)
    if is_alike and dims == list(order):
        return value
    return body.finish(body.input_as_read(source, value, dims).to(like.dtype))


def copy_into(recorder: Recorder, target: Tensor, source: Tensor) -> None:
    """Emits `target.copy_(source)`."""
    order = recorder.find_cover(target)
    recorder.write(target, record_copy(recorder, source, target, order), order)


def record_range(recorder: Recorder, start: Any, step: Any, result: Tensor) -> Value:
    """Emits the value of an `arange`."""
    if result.is_complex():
        raise UnsupportedError(f"it is not implemented for {result.dtype}")
    wide = torch.float64 if result.is_floating_point() else torch.int64
    body = Body(recorder, result.shape)
    position = body.position(0).to(torch.float32 if result.dtype in HALVES else wide)
    return body.finish((position * step + start).to(result.dtype))
