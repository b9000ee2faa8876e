"""Lets a lowering describe a `linalg.generic` by Python arithmetic on single elements.

    body = Body(recorder, x.shape)
    value = body.finish(body.input(x) * 2)

For an `f32` tensor, this records:

    linalg.generic {...} ins(%x : tensor<4xf32>) outs(%empty : tensor<4xf32>) {
    ^bb0(%in: f32, %out: f32):
      %two = arith.constant 2.0 : f32
      %product = arith.mulf %in, %two : f32
      linalg.yield %product : f32
    }

The IR's integers are signless, so each `Element` remembers its PyTorch dtype, which chooses between
signed and unsigned ops.
"""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.utils._python_dispatch import _disable_current_modes

from ballast.frontend._ir.builder import Value, quote
from ballast.frontend._ir.layouts import Order, in_order, invert, term
from ballast.frontend._ir.recorder import Recorder, Tensor, element_of, tensor_type
from ballast.frontend._ir.scalars import SYMBOLIC, Number
from ballast.frontend._source import UnsupportedError

HALVES = (torch.float16, torch.bfloat16)

# For each operation, the op for each of `_KINDS` in that order, or None if there is none.
_ARITHMETIC = {
    "add": ("arith.addf", "complex.add", "arith.addi", "arith.addi", "arith.ori"),
    "sub": ("arith.subf", "complex.sub", "arith.subi", "arith.subi", None),
    "mul": ("arith.mulf", "complex.mul", "arith.muli", "arith.muli", "arith.andi"),
    "div": ("arith.divf", "complex.div", "arith.divsi", "arith.divui", None),
    "rem": ("arith.remf", None, "arith.remsi", "arith.remui", None),
    "max": ("arith.maximumf", None, "arith.maxsi", "arith.maxui", "arith.ori"),
    "min": ("arith.minimumf", None, "arith.minsi", "arith.minui", "arith.andi"),
    "and": (None, None, "arith.andi", "arith.andi", "arith.andi"),
    "or": (None, None, "arith.ori", "arith.ori", "arith.ori"),
    "xor": (None, None, "arith.xori", "arith.xori", "arith.xori"),
    "shl": (None, None, "arith.shli", "arith.shli", None),
    "shr": (None, None, "arith.shrsi", "arith.shrui", None),
    "neg": ("arith.negf", "complex.neg", None, None, None),
    "pow": ("math.powf", "complex.pow", "math.ipowi", None, None),
    **{
        name: (f"math.{name}", f"complex.{name}", None, None, None)
        for name in ("cos", "exp", "log", "log1p", "sin", "sqrt", "tan", "tanh")
    },
}
_KINDS = ("float", "complex", "signed", "unsigned", "bool")


def kind_of(dtype: Any) -> str:
    if dtype.is_floating_point or dtype.is_complex:
        return "complex" if dtype.is_complex else "float"
    return "bool" if dtype is torch.bool else "signed" if dtype.is_signed else "unsigned"


def _type_of_number(number: Number) -> Any:
    if isinstance(number, (bool, torch.SymBool)):
        return torch.bool
    if isinstance(number, (int, torch.SymInt)):
        return torch.int64
    return torch.complex128 if isinstance(number, complex) else torch.float64


@dataclass(frozen=True, eq=False)
class Element:
    """A scalar value inside a `Body`. Each method or operator adds an op to that body.

    The other operand is an element or a number, and is first converted to this element's type.
    """

    body: "Body"
    name: str
    dtype: Any
    # The element's value, if it is a constant.
    known: bool | int | float | complex | None = None

    @property
    def kind(self) -> str:
        return kind_of(self.dtype)

    @property
    def type(self) -> str:
        return element_of(self.dtype)

    def like(self, other: "Element | Number") -> "Element":
        """Converts `other` to this element's type."""
        return (other if isinstance(other, Element) else self.body.number(other)).to(self.dtype)

    def apply(self, name: str, *others: "Element | Number") -> "Element":
        """Applies an operation of `_ARITHMETIC`, or a function of the `math` dialect to a float."""
        op = _ARITHMETIC.get(name, (f"math.{name}", *[None] * 4))[_KINDS.index(self.kind)]
        if op is None:
            raise UnsupportedError(f"it is not implemented for {self.dtype}")
        operands = ", ".join(x.name for x in (self, *map(self.like, others)))
        return self.body.assign(f"{op} {operands} : {self.type}", self.dtype)

    def compare(self, predicate: str, other: "Element | Number") -> "Element":
        """Compares by "eq", "ne", "lt", "le", "gt" or "ge". With a NaN, only "ne" is true."""
        is_equality = predicate in ("eq", "ne")
        if self.kind == "complex":
            if not is_equality:
                raise UnsupportedError("complex numbers have no order")
            op = "complex.eq" if predicate == "eq" else "complex.neq"
        elif self.kind == "float":
            op = f"arith.cmpf {'u' if predicate == 'ne' else 'o'}{predicate},"
        else:
            op = f"arith.cmpi {'' if is_equality else 'us'[self.kind == 'signed']}{predicate},"
        text = f"{op} {self.name}, {self.like(other).name} : {self.type}"
        return self.body.assign(text, torch.bool)

    def choose(self, if_true: "Element", if_false: "Element | Number") -> "Element":
        """Selects one of two values, with this element as the condition."""
        operands = f"{self.name}, {if_true.name}, {if_true.like(if_false).name}"
        return self.body.assign(f"arith.select {operands} : {if_true.type}", if_true.dtype)

    def component(self, name: str) -> "Element":
        """The `re`, `im`, `abs` or `angle` of a complex number."""
        return self.body.assign(f"complex.{name} {self.name} : {self.type}", self.dtype.to_real())

    def with_imaginary(self, imaginary: "Element | Number") -> "Element":
        dtype = self.dtype.to_complex()
        operands = f"{self.name}, {self.like(imaginary).name}"
        return self.body.assign(f"complex.create {operands} : {element_of(dtype)}", dtype)

    def to(self, dtype: Any) -> "Element":
        """Converts to another type, by the same steps and so with the same rounding as eager."""
        if dtype is self.dtype:
            return self
        if self.known is not None:
            return self.body.convert_constant(self.known, self.dtype, dtype)
        if dtype is torch.bool:
            return self.compare("ne", 0)
        if dtype.is_complex:
            real = dtype.to_real()
            if self.kind != "complex":
                return self.to(real).with_imaginary(0)
            return self.component("re").to(real).with_imaginary(self.component("im"))
        if self.kind == "complex":
            return self.component("re").to(dtype)
        if self.dtype in HALVES and dtype is not torch.float32:
            return self.to(torch.float32).to(dtype)
        if self.kind == "float":
            if not dtype.is_floating_point:
                return self._truncate(dtype)
            return self._cast("extf" if dtype.itemsize > self.dtype.itemsize else "truncf", dtype)
        if dtype in HALVES:
            return self.to(torch.float32).to(dtype)
        sign = "s" if self.kind == "signed" else "u"
        if dtype.is_floating_point:
            return self._cast(f"{sign}itofp", dtype)
        if self.type == element_of(dtype):
            return Element(self.body, self.name, dtype)
        narrows = dtype.itemsize < self.dtype.itemsize
        return self._cast("trunci" if narrows else f"ext{sign}i", dtype)

    def _cast(self, op: str, dtype: Any) -> "Element":
        text = f"arith.{op} {self.name} : {self.type} to {element_of(dtype)}"
        return self.body.assign(text, dtype)

    def _truncate(self, dtype: Any) -> "Element":
        """Converts a float to an integer.

        `arith.fptosi` is undefined for a float that is out of range. Eager on x86 then gives the
        least integer of 32 or 64 bits and narrows that, so this does the same.
        """
        wide = torch.int64 if dtype in (torch.int64, torch.uint8) else torch.int32
        least = float(torch.iinfo(wide).min)
        fits = (self > least) & (self < -least)
        return fits.choose(self, least)._cast("fptosi", wide).to(dtype)

    def __neg__(self) -> "Element":
        return self.apply("neg") if self.kind in ("float", "complex") else self.like(0) - self

    def __invert__(self) -> "Element":
        return self ^ -1

    __add__ = partialmethod(apply, "add")
    __sub__ = partialmethod(apply, "sub")
    __mul__ = partialmethod(apply, "mul")
    __truediv__ = partialmethod(apply, "div")
    __and__ = partialmethod(apply, "and")
    __or__ = partialmethod(apply, "or")
    __xor__ = partialmethod(apply, "xor")
    __lt__ = partialmethod(compare, "lt")
    __gt__ = partialmethod(compare, "gt")


class Body:
    """The body of a `linalg.generic` with loops of these sizes, for `finish` or `reduce`.

    With an `order`, the loops and the dimensions of the result are in that order, and inputs are
    read as they lie in memory.
    """

    def __init__(
        self, recorder: Recorder, sizes: Sequence[Number], order: Order | None = None
    ) -> None:
        self._recorder, self._sizes, self._order = recorder, sizes, order
        # The loop for each dimension.
        self._loops = invert(order or range(len(sizes)))
        self._prefix = recorder.builder.name()
        self._lines: list[str] = []
        # For each input: the tensor, the name of its block argument, and its indexing map's
        # results.
        self._inputs: list[tuple[Value, str, list[str]]] = []
        # While every position has the same value, a `linalg.fill` is enough.
        self._is_uniform = True

    def assign(self, op: str, dtype: Any, known: Any = None) -> Element:
        name = f"{self._prefix}.{len(self._lines)}"
        self._lines.append(f"{name} = {op}")
        return Element(self, name, dtype, known)

    def require(self, condition: Element, message: str) -> None:
        location = self._recorder.builder.location()
        self._lines.append(f"cf.assert {condition.name}, {quote(message)} {location}")
        self._is_uniform = False

    def number(self, number: Number) -> Element:
        dtype = _type_of_number(number)
        if isinstance(number, SYMBOLIC):
            return Element(self, self._recorder.scalars.emit(number).name, dtype)
        # No op is emitted until `to` tells in which type the constant is used.
        return _Number(self, "", dtype, number)

    def convert_constant(self, number: Any, old: Any, new: Any) -> Element:
        """Emits a constant of type `new`. Eager converts it from `old`, so that it rounds alike."""
        with _disable_current_modes():
            old = torch.uint64 if old is torch.int64 and number >= 2**63 else old
            value = torch.tensor(number, dtype=old).to(new).item()
        element = element_of(new)
        if new.is_complex:
            real = self.convert_constant(value.real, torch.float64, new.to_real())
            return Element(self, real.with_imaginary(value.imag).name, new, value)
        if new is torch.bool:
            return self.assign(f"arith.constant {str(value).lower()}", new, value)
        # MLIR needs a decimal point in a float, which `repr` may leave out. It has no spelling for
        # infinities and NaNs other than their bits.
        text = f"{value:.17e}" if new.is_floating_point else str(value)
        if text in ("inf", "-inf", "nan"):
            bits = struct.pack({"f16": ">e", "f64": ">d"}.get(element, ">f"), value)
            text = f"0x{bits[: new.itemsize].hex()}"
        return self.assign(f"arith.constant {text} : {element}", new, value)

    def input(self, tensor: Tensor) -> Element:
        """Adds an input, broadcast to the loops, and returns its current element."""
        recorder = self._recorder
        if self._order is not None:
            return self.input_as_read(tensor, *recorder.read_in_place(tensor))
        value = recorder.builder.cast(recorder.read(tensor), tensor_type(tensor))
        return self.input_as_read(tensor, value, range(tensor.dim()))

    def input_as_read(self, tensor: Tensor, value: Value, dims: Iterable[int | None]) -> Element:
        """Does the same for what `Recorder.read_in_place` has returned."""
        sizes, skipped = tensor.shape, len(self._sizes) - tensor.dim()

        def index(dim: int | None) -> str:
            if dim is None:
                return "0"
            size, full = sizes[dim], self._sizes[dim + skipped]
            may_repeat = term(size) != term(full) and guard_or_false(size == 1)
            repeats = may_repeat and not guard_or_false(full == 1)
            return "0" if repeats else f"d{self._loops[dim + skipped]}"

        name, indices = f"{self._prefix}.in{len(self._inputs)}", list(map(index, dims))
        self._inputs.append((value, name, indices))
        self._is_uniform = False
        return Element(self, name, tensor.dtype)

    def position(self, dim: int) -> Element:
        """The counter of one loop, as an `int64`."""
        self._is_uniform = False
        index = self.assign(f"linalg.index {self._loops[dim]} : index", None)
        return self.assign(f"arith.index_cast {index.name} : index to i64", torch.int64)

    def total(self, dtype: Any) -> Element:
        """In a reduction, the result so far."""
        return Element(self, f"{self._prefix}.out", dtype)

    def finish(self, result: Element) -> Value:
        """Emits the op, and returns the tensor that has `result` at each position."""
        builder = self._recorder.builder
        empty = self._recorder.empty(in_order(self._sizes, self._order), result.dtype)
        if not self._is_uniform:
            return self.reduce(result, empty, [f"d{dim}" for dim in range(len(self._sizes))])
        builder.add(*self._lines)
        kind = empty.type.tensor
        fill = f"linalg.fill ins({result.name} : {result.type}) outs({empty.name} : {kind})"
        return Value(builder.assign(f"{fill} -> {kind}"), empty.type)

    def reduce(self, result: Element, initial: Value, indices: list[str]) -> Value:
        """Emits the op with `initial` as its output, indexed by `indices`, such as `["d0"]`.

        Each loop that `indices` leaves out is a reduction.
        """
        loops = [f"d{dim}" for dim in range(len(self._sizes))]
        operands = [*self._inputs, (initial, f"{self._prefix}.out", indices)]
        maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(x)})>" for _, _, x in operands)
        kinds = ('"parallel"' if loop in indices else '"reduction"' for loop in loops)
        head = f"indexing_maps = [{', '.join(maps)}], iterator_types = [{', '.join(kinds)}]"
        names = ", ".join(value.name for value, _, _ in self._inputs)
        types = ", ".join(value.type.tensor for value, _, _ in self._inputs)
        ins = f"ins({names} : {types}) " if names else ""
        lines = [
            f"linalg.generic {{{head}}} {ins}outs({initial.name} : {initial.type.tensor}) {{",
            f"^bb0({', '.join(f'{name}: {value.type.element}' for value, name, _ in operands)}):",
            *(f"  {line}" for line in self._lines),
            f"  linalg.yield {result.name} : {result.type}",
            f"}} -> {initial.type.tensor}",
        ]
        return Value(self._recorder.builder.assign("\n".join(lines)), initial.type)


class _Number(Element):
    """A constant that has not been emitted yet. It is usable only after `to`."""

    def to(self, dtype: Any) -> Element:
        return self.body.convert_constant(self.known, self.dtype, dtype)
