"""Writes MLIR as text.

torch-mlir brings a copy of MLIR that is separate from Ballast's, so the two can exchange only text.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

from ballast.frontend._source import Line, current_lines

# The IR's element type for each dtype. Integers are signless, as torch-mlir makes them, so the
# choice of op carries the sign, as in `arith.divsi` and `arith.divui`.
ELEMENTS = {
    torch.bool: "i1",
    torch.uint8: "i8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.complex64: "complex<f32>",
    torch.complex128: "complex<f64>",
}


@functools.lru_cache(maxsize=4096)
def quote(text: str) -> str:
    """The text as an MLIR string literal, which escapes each special byte as two hex digits."""
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in text.encode())
    return f'"{"".join(plain)}"'


def symbol(name: str) -> str:
    """The name as an MLIR symbol, such as `@fc.weight` or `@"0.weight"`."""
    return f"@{name if name.isascii() and name.replace('.', '_').isidentifier() else quote(name)}"


@dataclass(frozen=True)
class Type:
    """The shape and element type of a tensor, or of a reference to one. A dynamic size is None."""

    shape: tuple[int | None, ...]
    element: str

    def __str__(self) -> str:
        return "".join(f"{'?' if size is None else size}x" for size in self.shape) + self.element

    @property
    def tensor(self) -> str:
        return f"tensor<{self}>"

    @property
    def ref(self) -> str:
        return f"!ballast.ref<{self}>"


@dataclass(frozen=True)
class Value:
    """A tensor or a reference in the IR."""

    name: str
    type: Type


@dataclass(eq=False)
class Block:
    """The ops of one block. `repeats` is true for the body of a loop.

    An entry is the text of an op, or a function that gives such texts when the trace is over. For
    example, whether a tensor needs a `ballast.var` depends on what happens to it later.
    """

    parent: "Block | None" = None
    repeats: bool = False
    entries: list[str | Callable[[], list[str]]] = field(default_factory=list)

    def outwards(self) -> Iterator["Block"]:
        """This block, and then each block that encloses it."""
        block: Block | None = self
        while block is not None:
            yield block
            block = block.parent

    def render(self) -> list[str]:
        ops = (op for entry in self.entries for op in (entry() if callable(entry) else [entry]))
        return [f"  {line}" for op in ops for line in op.split("\n")]


class Builder:
    """Appends ops to the current block, each located at the user's current line."""

    def __init__(self) -> None:
        self.block = Block()
        self._numbers = itertools.count()
        self._locations: dict[str, str] = {}
        self._stacks: dict[tuple[Line, ...], str] = {}

    def name(self) -> str:
        """A fresh SSA name."""
        return f"%v{next(self._numbers)}"

    def location(self) -> str:
        """The `loc(...)` for the user's current line and the calls that led there."""
        lines = current_lines()
        if lines not in self._stacks:
            self._stacks[lines] = f"loc({self._alias_calls(lines) if lines else 'unknown'})"
        return self._stacks[lines]

    def _alias_calls(self, lines: tuple[Line, ...]) -> str:
        def alias(text: str) -> str:
            return self._locations.setdefault(text, f"#loc{len(self._locations)}")

        *inner, result = (alias(f"{quote(file)}:{number}:0") for file, number in lines)
        for callee in reversed(inner):
            result = alias(f"callsite({callee} at {result})")
        return result

    def render_locations(self) -> list[str]:
        """The definitions of the `#loc` aliases, which go at the top of the module."""
        return [f"{alias} = loc({text})" for text, alias in self._locations.items()]

    def add(self, *ops: str) -> None:
        location = self.location()
        self.block.entries.extend(f"{op} {location}" for op in ops)

    def assign(self, op: str) -> str:
        """Adds an op that has one result, and returns the result's name."""
        name = self.name()
        self.add(f"{name} = {op}")
        return name

    def add_with_regions(self, *pieces: str | Block) -> None:
        """Adds one op, given as its lines of text with the blocks of its regions between them."""
        location = self.location()

        def render() -> list[str]:
            lines = [y for x in pieces for y in ([x] if isinstance(x, str) else x.render())]
            return [*lines[:-1], f"{lines[-1]} {location}"]

        self.block.entries.append(render)

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        outer, self.block = self.block, block
        try:
            yield
        finally:
            self.block = outer

    def sees(self, block: Block) -> bool:
        """Whether values that are defined in `block` can be used in the current block."""
        return block in self.block.outwards()

    def repeats_within(self, block: Block) -> bool:
        """Whether the current block may run several times for each time that `block` does."""
        between = itertools.takewhile(lambda inner: inner is not block, self.block.outwards())
        return any(inner.repeats for inner in between)

    def cast(self, value: Value, wanted: Type) -> Value:
        """Changes which of a tensor's sizes are static."""
        if value.type == wanted:
            return value
        op = f"tensor.cast {value.name} : {value.type.tensor} to {wanted.tensor}"
        return Value(self.assign(op), wanted)
