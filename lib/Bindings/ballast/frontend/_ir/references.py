"""Emits Ballast's view ops, each of which takes a reference and gives another."""

from collections.abc import Sequence
from dataclasses import replace

from ballast.frontend._ir.builder import Builder, Type, Value
from ballast.frontend._ir.layouts import is_natural
from ballast.frontend._ir.scalars import Number, Scalars, simplify


def type_of(sizes: Sequence[Number], element: str) -> Type:
    return Type(tuple(x if isinstance(x, int) else None for x in map(simplify, sizes)), element)


class References:
    """The view ops of one trace. An op that would change nothing is left out."""

    def __init__(self, builder: Builder, scalars: Scalars) -> None:
        self._builder, self._scalars = builder, scalars

    def _view(self, op: str, source: Value, operands: str, result: Type) -> Value:
        text = f"ballast.{op} {source.name}{operands} : {source.type.ref} to {result.ref}"
        return Value(self._builder.assign(text), result)

    def _lists(self, *lists: Sequence[Number]) -> str:
        """Spells lists of offsets, sizes or strides, as in `[%i, 0] [1, 4] [1, 1]`."""

        def spell(number: Number) -> str:
            return str(number) if isinstance(number, int) else self._scalars.index(number)

        return " ".join(f"[{', '.join(spell(simplify(x)) for x in each)}]" for each in lists)

    def reshape(self, source: Value, sizes: Sequence[Number]) -> Value:
        result = type_of(sizes, source.type.element)
        if result == source.type and result.shape.count(None) <= 1 and 0 not in result.shape:
            return source
        dynamic = [size for size, static in zip(sizes, result.shape, strict=True) if static is None]
        return self._view("reshape", source, f" {self._lists(dynamic)}" if dynamic else "", result)

    def transpose(self, source: Value, order: Sequence[int]) -> Value:
        if is_natural(order):
            return source
        result = replace(source.type, shape=tuple(source.type.shape[dim] for dim in order))
        return self._view("transpose", source, f" {list(order)}", result)

    def slice(
        self,
        source: Value,
        offsets: Sequence[Number],
        sizes: Sequence[Number],
        steps: Sequence[Number],
        kept: Sequence[Number],
    ) -> Value:
        """`kept` has the result's sizes, which may lack a dimension of size 1."""
        operands = self._lists(offsets, sizes, steps)
        return self._view("slice", source, operands, type_of(kept, source.type.element))

    def strided(
        self, source: Value, offset: Number, sizes: Sequence[Number], strides: Sequence[Number]
    ) -> Value:
        operands = self._lists([offset], sizes, strides)
        return self._view("strided", source, operands, type_of(sizes, source.type.element))

    def rows(self, source: Value, indices: Value) -> Value:
        result = replace(source.type, shape=(*indices.type.shape, *source.type.shape[1:]))
        return self._view("rows", source, f"[{indices.name} : {indices.type.tensor}]", result)

    def bitcast(self, source: Value, result: Type) -> Value:
        return source if result == source.type else self._view("bitcast", source, "", result)
