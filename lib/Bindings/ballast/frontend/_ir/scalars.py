"""Emits the numbers that are known only at run time.

These are sizes, numbers that vary from call to call, results of `item()`, and integers that come
out of control flow. PyTorch gives each a SymPy symbol and does arithmetic on it symbolically, so
nothing is recorded until an op takes such a number. Its expression then becomes `arith` ops, once.
For `x[position + 1]`:

    %one = arith.constant 1 : i64
    %sum = arith.addi %one, %position : i64

A check for overflow follows, since Python's integers never wrap around.

A number that is known before the call has an example value, which PyTorch calls its hint. Python
may branch on it, and the branch taken becomes a guard of the trace. A number that comes from
a tensor's data has no hint, and a branch on it is refused.
"""

import functools
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch._dynamo.source import ConstantSource
from torch.fx.experimental import _config
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._sympy.numbers import int_oo

from ballast.frontend._ir.builder import Block, Builder, quote
from ballast.frontend._source import UnsupportedError, located

# A SymPy expression.
Expression = Any
# A Python number, or an instance of one of the `SYMBOLIC` classes.
Number = Any
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

# These maps go by the name of a SymPy function. A pair has the op for integers, then that for
# floats.
_FOLDS = {
    "Max": ("arith.maxsi", "arith.maximumf"),
    "Min": ("arith.minsi", "arith.minimumf"),
    "And": ("arith.andi", ""),
    "Or": ("arith.ori", ""),
    "BitwiseFn_bitwise_and": ("arith.andi", ""),
    "BitwiseFn_bitwise_or": ("arith.ori", ""),
}
# On integers these functions can overflow, so their results are checked.
_GROWING = {
    "Add": ("arith.addi", "arith.addf"),
    "Mul": ("arith.muli", "arith.mulf"),
    "Pow": ("math.ipowi", "math.powf"),
    "PowByNatural": ("math.ipowi", "math.powf"),
}
_OVERFLOW = "an integer overflows 64 bits"
_COMPARISONS = {
    "==": ("eq", "oeq"),
    "!=": ("ne", "une"),
    "<": ("slt", "olt"),
    "<=": ("sle", "ole"),
    ">": ("sgt", "ogt"),
    ">=": ("sge", "oge"),
}
_ON_FLOATS = {
    "IntTrueDiv": "arith.divf",
    "FloatTrueDiv": "arith.divf",
    "FloatPow": "math.powf",
    **{f"OpaqueUnaryFn_{name}": f"math.{name}" for name in ("sqrt", "exp", "log", "sin", "cos")},
}
_ROUNDINGS = {
    "TruncToInt": "math.trunc",
    "FloorToInt": "math.floor",
    "CeilToInt": "math.ceil",
    "RoundToInt": "math.roundeven",
}


@dataclass(frozen=True)
class Scalar:
    """An IR value of type `i1`, `i64` or `f64`."""

    name: str
    type: str


def simplify(size: Number) -> Number:
    """Makes a symbolic size an `int`, if the trace's guards leave only one value for it."""
    if not isinstance(size, torch.SymInt):
        return size
    expression = size.node.expr
    if expression.is_number:
        return int(expression)
    bounds = size.node.shape_env.bound_sympy(expression)
    return int(bounds.lower) if bounds.is_singleton() else size


def depends_on_data(number: Number) -> bool:
    """Whether the number has no example value, so that Python cannot branch on it."""
    return isinstance(number, SYMBOLIC) and not number.node.has_hint()


def _is_positive_constant(expression: Expression) -> bool:
    return bool(expression.is_Integer and expression > 0)


class Scalars:
    """Maps PyTorch's symbols to IR values, and emits the expressions that are built from them."""

    def __init__(self, builder: Builder) -> None:
        self.shapes = ShapeEnv()
        self._builder = builder
        self._symbols: dict[Expression, tuple[Scalar, Block]] = {}
        self._assumed: dict[Expression, None] = {}
        # The symbols that the caller can pass if the program needs them, and those that it does.
        self._offered: set[Expression] = set()
        self.passed: dict[Expression, Scalar] = {}
        self._deferred: dict[str, Scalar] = {}
        self.sizes: set[Expression] = set()
        # What has been emitted for an expression, a constant or a conversion, and in which block.
        self._emitted: dict[object, tuple[Scalar, Block]] = {}

    def variable(self, example: float, *, is_size: bool = False) -> Number:
        """Makes a symbol whose branches follow `example`, and add guards. A size is at least 2.

        Unless `bind` gives it a value, it becomes a further argument of the function.
        """
        shapes, source = self.shapes, ConstantSource(f"variable{len(self._offered)}")
        create = shapes.create_symbol if is_size else shapes.create_unspecified_symbol
        if is_size and _config.backed_size_oblivious:
            symbol = create(example, source, DimDynamic.DYNAMIC, do_not_specialize_zero_one=True)
            shapes.constrain_symbol_range(symbol, 1, int_oo)
        else:
            symbol = create(example, source, DimDynamic.DYNAMIC)
        self._offered.add(symbol)
        if is_size:
            self.sizes.add(symbol)
        wrap = shapes.create_symintnode if type(example) is int else shapes.create_symfloatnode
        return wrap(symbol, hint=example, source=source)

    def is_waived(self, guard: Expression) -> bool:
        """Whether a guard only says that sizes are not 1, in a trace that lets them be.

        PyTorch's `backed_size_oblivious` turns that on. An op asks so as to choose strides or a
        shortcut, and its general way is right for 1 too. An `ExportedProgram` relies on the same.
        """
        if not _config.backed_size_oblivious or getattr(guard, "rel_op", None) != "!=":
            return False
        factor, rest = guard.lhs.as_coeff_Mul()
        return bool(guard.rhs == factor) and self.sizes.issuperset(rest.as_ordered_factors())

    def bind(self, symbol: Expression, scalar: Scalar) -> None:
        """Gives a symbol its value, in the current block."""
        self._symbols[symbol] = scalar, self._builder.block

    def knows(self, symbol: Expression) -> bool:
        return symbol in self._symbols or symbol in self._offered

    def forget_emitted(self) -> None:
        """Comes before emitting ops that will be moved in front of the earlier ones."""
        self._emitted.clear()

    def unknown(self, scalar: Scalar) -> Number:
        """Makes a symbol for an IR value. It has no example, so Python cannot branch on it."""
        if scalar.type == "i1":
            return self.unknown(self._convert(scalar, "i64")) == 1
        shapes = self.shapes
        is_float = scalar.type == "f64"
        number = shapes.create_unbacked_symfloat() if is_float else shapes.create_unbacked_symint()
        self.bind(number.node.expr, scalar)
        return number

    def emit(self, number: Number) -> Scalar:
        """Adds the ops that compute the number to the current block."""
        if not isinstance(number, SYMBOLIC):
            return self._constant(number)
        kind = dict(zip(SYMBOLIC, ("i64", "f64", "i1"), strict=True))[type(number)]
        return self._convert(self._emit(number.node.expr), kind)

    def compute_float(self, name: str, left: Number, right: Number) -> Number:
        """Emits a Python operator on floats. `name` is its name in the module `operator`."""
        x, y = (self._convert(self.emit(each), "f64") for each in (left, right))
        if name in ("add", "sub", "mul"):
            return self.unknown(self._op(f"arith.{name}f", x, y))
        if name == "pow":
            # Python raises an error or gives a complex number just where C gives no finite one.
            power = self._op("math.powf", x, y)
            holds = self._op("math.isfinite", power, result="i1")
            for number, operand in ((left, x), (right, y)):
                if isinstance(number, SYMBOLIC) or not math.isfinite(number):
                    is_finite = self._op("math.isfinite", operand, result="i1")
                    holds = self._op("arith.select", is_finite, holds, self._constant(True))
            self._assert_later(
                holds, "a power of floats is too large, complex, or a division by zero"
            )
            return self.unknown(power)
        zero, one = self._constant(0.0), self._constant(1.0)
        if isinstance(right, SYMBOLIC) or right == 0:
            self._assert_later(self._compare("une", y, zero), "float division by zero")
        if name == "truediv":
            return self.unknown(self._op("arith.divf", x, y))
        # Python derives `%` and `//` from C's `fmod`, which is exact and has the dividend's sign.
        # Where that differs from the divisor's sign, both results are moved by one step.
        rest = self._op("arith.remf", x, y)
        has_rest = self._compare("une", rest, zero)
        signs = self._op("arith.xori", *(self._compare("olt", each, zero) for each in (y, rest)))
        is_over = self._op("arith.andi", has_rest, signs)
        if name == "mod":
            rest = self._op("arith.select", is_over, self._op("arith.addf", rest, y), rest)
            return self.unknown(self._op("math.copysign", rest, y))
        whole = self._op("arith.divf", self._op("arith.subf", x, rest), y)
        whole = self._op("arith.select", is_over, self._op("arith.subf", whole, one), whole)
        floor = self._op("math.floor", whole)
        is_up = self._compare("ogt", self._op("arith.subf", whole, floor), self._constant(0.5))
        whole = self._op("arith.select", is_up, self._op("arith.addf", floor, one), floor)
        return self.unknown(self._op("math.copysign", whole, self._op("arith.divf", x, y)))

    def index(self, number: Number) -> str:
        if not isinstance(number, SYMBOLIC):
            return self._assign_once(f"arith.constant {number} : index", "index").name
        scalar = self.emit(number)
        return self._assign_once(f"arith.index_cast {scalar.name} : i64 to index", "index").name

    def bind_size(self, symbol: Expression, index: str) -> None:
        """Gives a symbol the value of an `index`, which `index` then returns as it is."""
        scalar = Scalar(self._builder.assign(f"arith.index_cast {index} : index to i64"), "i64")
        self.bind(symbol, scalar)
        self._once(f"arith.index_cast {scalar.name} : i64 to index", lambda: Scalar(index, "index"))

    def require(self, condition: Number, message: str) -> None:
        """Emits an assertion, which fails the call with `message` unless `condition` holds."""
        self._assert(self.emit(condition), message)

    def require_expression(self, condition: Expression, message: str) -> None:
        self._assert(self._emit(condition), message)

    def check_assumptions(self) -> None:
        """Emits an assertion for each new assumption of PyTorch's about a number from a tensor."""
        for assumptions in self.shapes.deferred_runtime_asserts.values():
            for assumption in assumptions:
                if assumption.expr not in self._assumed:
                    self._assumed[assumption.expr] = None
                    self._check(assumption.expr)

    def count_assumptions(self) -> int:
        """Returns a mark to give to `recheck_assumptions` after a branch or loop."""
        self.check_assumptions()
        return len(self._assumed)

    def recheck_assumptions(self, since: int) -> None:
        """Asserts again, after a region, the assumptions that were made inside it.

        PyTorch goes on relying on them, although the region with their assertions may not have run.
        """
        for condition in list(self._assumed)[since:]:
            if all(self._sees(symbol) for symbol in condition.free_symbols):
                self._check(condition)

    def _check(self, condition: Expression) -> None:
        message = f"a number from a tensor is out of bounds, which are {condition}"
        self.require_expression(condition, message)

    def _sees(self, symbol: Expression) -> bool:
        if symbol in self._symbols:
            return self._builder.sees(self._symbols[symbol][1])
        return symbol in self._offered

    def _once(self, key: object, emit: Callable[[], Scalar]) -> Scalar:
        known = self._emitted.get(key)
        if known is None or not self._builder.sees(known[1]):
            known = self._emitted[key] = emit(), self._builder.block
        return known[0]

    def _assign_once(self, op: str, kind: str) -> Scalar:
        return self._once(op, lambda: Scalar(self._builder.assign(op), kind))

    def _op(self, name: str, *operands: Scalar, result: str | None = None) -> Scalar:
        kind = operands[-1].type
        text = f"{name} {', '.join(operand.name for operand in operands)} : {kind}"
        return Scalar(self._builder.assign(text), result or kind)

    def _compare(self, predicate: str, left: Scalar, right: Scalar) -> Scalar:
        return self._op(f"arith.cmpf {predicate},", left, right, result="i1")

    def _assert(self, condition: Scalar, message: str) -> None:
        self._builder.add(f"cf.assert {condition.name}, {quote(message)}")

    def _assert_later(self, condition: Scalar, message: str) -> None:
        """Adds to one check for each line, at the end of the function. No access depends on it.

        An optimizer has several for each weight, and loops are not fused across a check.
        """
        if self._builder.block.parent:
            self._assert(condition, message)
            return
        key = f"{quote(message)} {self._builder.location()}"
        earlier = self._deferred.get(key)
        self._deferred[key] = self._op("arith.andi", earlier, condition) if earlier else condition

    def assert_deferred(self) -> None:
        """Comes at the end of the function."""
        self._builder.block.entries += (
            f"cf.assert {x.name}, {y}" for y, x in self._deferred.items()
        )

    def _exact(self, on_integers: str, on_floats: str, *operands: Scalar) -> Scalar:
        """Emits an op on floats, or an op on integers with a check for overflow.

        The check repeats the op in `f64`. An integer result that has wrapped around is about 2**64
        or more away from that estimate, which is far more than any rounding error.
        """
        if operands[0].type == "f64":
            return self._op(on_floats, *operands)
        result = self._op(on_integers, *operands)
        estimate = self._op(on_floats, *(self._convert(x, "f64") for x in operands))
        difference = self._op("arith.subf", estimate, self._convert(result, "f64"))
        error = self._op("math.absf", difference)
        self._assert(self._compare("olt", error, self._constant(2.0**62)), _OVERFLOW)
        return result

    def _round(self, op: str, number: Scalar) -> Scalar:
        if number.type != "f64":
            return self._convert(number, "i64")
        whole = self._op(op, number)
        self._assert(self._compare("oge", whole, self._constant(-(2.0**63))), _OVERFLOW)
        self._assert(self._compare("olt", whole, self._constant(2.0**63)), _OVERFLOW)
        return self._convert(whole, "i64")

    def _constant(self, number: bool | int | float) -> Scalar:
        if isinstance(number, bool):
            return self._assign_once(f"arith.constant {str(number).lower()}", "i1")
        if isinstance(number, int):
            if not -(2**63) <= number < 2**63:
                raise located(f"the integer {number} does not fit 64 bits")
            return self._assign_once(f"arith.constant {number} : i64", "i64")
        bits = struct.pack(">d", number).hex()
        return self._assign_once(f"arith.constant 0x{bits} : f64", "f64")

    def _convert(self, scalar: Scalar, kind: str) -> Scalar:
        if scalar.type == kind:
            return scalar
        op = {
            ("i1", "i64"): "extui",
            ("i1", "f64"): "uitofp",
            ("i64", "f64"): "sitofp",
            ("f64", "i64"): "fptosi",
        }[scalar.type, kind]
        return self._assign_once(f"arith.{op} {scalar.name} : {scalar.type} to {kind}", kind)

    def _promote(self, operands: list[Scalar]) -> list[Scalar]:
        kind = max((operand.type for operand in operands), key=["i1", "i64", "f64"].index)
        return [self._convert(operand, kind) for operand in operands]

    def _floor_divide(self, dividend: Scalar, divisor: Scalar) -> Scalar:
        """Emits `//`. The divisor is made nonzero, since the op may be hoisted above its check."""
        nonzero = self._op("arith.cmpi ne,", divisor, self._constant(0), result="i1")
        self._assert(nonzero, "integer division by zero")
        safe = self._op("arith.select", nonzero, divisor, self._constant(1))
        return self._exact("arith.floordivsi", "arith.divf", dividend, safe)

    def _is_extent(self, expression: Expression) -> bool:
        """Whether it is a sum or product of sizes and small integers, which cannot overflow."""
        if expression.is_Add or expression.is_Mul:
            return all(map(self._is_extent, expression.args))
        return expression in self.sizes or bool(expression.is_Integer and abs(expression) < 2**31)

    def _emit(self, expression: Expression) -> Scalar:
        if not expression.is_Symbol:
            return self._once((type(expression), expression), lambda: self._compute(expression))
        if not self._sees(expression):
            raise located("a number is used outside the branch or loop that computed it")
        if expression in self._symbols:
            return self._symbols[expression][0]
        fresh = Scalar(f"%number{len(self.passed)}", "i64" if expression.is_integer else "f64")
        return self.passed.setdefault(expression, fresh)

    def _compute(self, expression: Expression) -> Scalar:
        function = type(expression).__name__
        if function in ("BooleanTrue", "BooleanFalse"):
            return self._constant(bool(expression))
        # PyTorch gives an infinity for a constant power or shift that is too large.
        if function in ("IntInfinity", "NegativeIntInfinity"):
            raise located(_OVERFLOW)
        if expression.is_Number:
            return self._constant(int(expression) if expression.is_Integer else float(expression))
        if function == "Piecewise":
            values = self._promote([self._emit(value) for value, _ in expression.args])
            result = values.pop()
            for (_, condition), value in reversed(list(zip(expression.args, values, strict=False))):
                result = self._op("arith.select", self._emit(condition), value, result)
            return result

        operands = self._promote([self._emit(operand) for operand in expression.args])
        first, is_float = operands[0], operands[0].type == "f64"
        if function in _GROWING and self._is_extent(expression):
            return functools.reduce(functools.partial(self._op, _GROWING[function][0]), operands)
        if function in _GROWING:
            return functools.reduce(functools.partial(self._exact, *_GROWING[function]), operands)
        if function in _FOLDS:
            fold = functools.partial(self._op, _FOLDS[function][is_float])
            return functools.reduce(fold, operands)
        if expression.is_Relational:
            predicate = _COMPARISONS[expression.rel_op][is_float]
            return self._op(f"arith.cmp{'if'[is_float]} {predicate},", *operands, result="i1")
        if function in _ON_FLOATS:
            return self._op(_ON_FLOATS[function], *(self._convert(x, "f64") for x in operands))
        if function in _ROUNDINGS:
            return self._round(_ROUNDINGS[function], first)
        match function:
            case "Identity":
                return first
            case "ToFloat":
                return self._convert(first, "f64")
            case "Not":
                return self._op("arith.xori", first, self._constant(True))
            case "Abs":
                return self._exact("math.absi", "math.absf", first)
            case "FloorDiv" | "CleanDiv" if not is_float and _is_positive_constant(
                expression.args[1]
            ):
                return self._op("arith.floordivsi", *operands)
            case "FloorDiv" | "CleanDiv" if not is_float:
                return self._floor_divide(*operands)
            case "Mod" | "PythonMod" if not is_float:
                whole = self._op("arith.muli", self._floor_divide(*operands), operands[1])
                return self._op("arith.subi", first, whole)
        raise UnsupportedError(f"it takes a number that is computed with {function}")
