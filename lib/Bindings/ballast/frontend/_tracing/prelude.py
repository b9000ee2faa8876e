"""Writes the Python function that runs before each call, to check guards and compute numbers.

Floats that are known before the call are computed here, and not by SymPy or the program, so their
arithmetic is Python's own. For `if self.step > 0: x * (self.lr / self.step)` it is roughly:

    def prelude(v0, v1, v2):             # The values of the three scopes.
        s1 = v0[4]
        zf2 = v0[5]
        zf3 = f0(zf2, s1)                # operator.truediv
        if type(zf3) is not float: return None
        if not (s1 > 0): return None
        return [zf3]                     # The program takes this as an argument.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy  # type: ignore[import-untyped]
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

from ballast.frontend._ir.scalars import SYMBOLIC, Expression, Number, Scalars
from ballast.frontend._state.holders import is_number
from ballast.frontend._state.scope import Scope


class _Printer(PythonPrinter):  # type: ignore[misc]
    def _print_Float(self, expression: Expression) -> str:  # noqa: N802
        return f"({float(expression)!r})"

    def _print_Not(self, expression: Expression) -> str:  # noqa: N802
        return f"(not ({self._print(expression.args[0])}))"


def list_guards(scalars: Scalars) -> list[Expression]:
    """All that the trace has assumed about the numbers that are known before the call."""
    shapes, known = scalars.shapes, scalars.shapes.backed_var_to_val
    guards = [guard.expr for guard in shapes.guards if not scalars.is_waived(guard.expr)]
    for symbol in known:
        if symbol in shapes.replacements:
            guards.append(sympy.Eq(symbol, shapes.replacements[symbol], evaluate=False))
        if symbol.is_integer:
            bounds = shapes.var_to_range[symbol]
            limits = ((sympy.Ge, bounds.lower), (sympy.Le, bounds.upper))
            guards += (test(symbol, x, evaluate=False) for test, x in limits if x.is_Integer)
    return [guard for guard in dict.fromkeys(guards) if guard.free_symbols <= known.keys()]


@dataclass(frozen=True)
class Guards:
    """Tells whether a trace holds for the values of scopes that have the trace's keys."""

    # For each scope: which of its values are fixed, and what they are.
    masks: list[list[bool]]
    fixed: list[list[Any]]
    function: Callable[..., list[Any] | None]
    # The stamp that each scope's snapshot had when its fixed values last were right.
    approved: list[object] = field(default_factory=lambda: [None] * 3)

    def evaluate(self, scopes: Sequence[Scope]) -> list[Any] | None:
        """The numbers that the call needs, or None if the trace does not hold."""
        for at, scope in enumerate(scopes):
            if scope.snapshot.stamp is not self.approved[at]:
                if list(itertools.compress(scope.values, self.masks[at])) != self.fixed[at]:
                    return None
                self.approved[at] = scope.snapshot.stamp
        return self.run_prelude([scope.values for scope in scopes])

    def run_prelude(self, values: Sequence[Sequence[Any]]) -> list[Any] | None:
        """As `evaluate`, for values of the scopes whose fixed ones are known to be right."""
        try:
            return self.function(*values)
        except (ArithmeticError, TypeError, ValueError):
            # A new trace takes another branch, or else raises this at the user's line.
            return None


class Prelude:
    """Collects the function's lines during a trace."""

    def __init__(self, scalars: Scalars, scopes: Sequence[Scope]) -> None:
        self._scalars, self._values = scalars, [list(scope.values) for scope in scopes]
        self._masks = [[True] * len(values) for values in self._values]
        self._lines: list[str] = []
        self._globals = dict(SYMPY_INTERP)
        self._computed: dict[object, Number] = {}
        self._outputs: dict[str, int] = {}
        self._print = _Printer().doprint

    def _spell(self, number: Number) -> str:
        return (
            str(self._print(number.node.expr)) if type(number) in SYMBOLIC else self._hold(number)
        )

    def _hold(self, value: Any) -> str:
        self._globals[name := f"c{len(self._globals)}"] = value
        return name

    def _require(self, condition: str) -> None:
        self._lines.append(f"if not ({condition}): return None")

    def set_fixed(self, level: int, at: int, *, is_fixed: bool) -> None:
        """Says whether one value of a scope has to stay as it is. At first all have to."""
        self._masks[level][at] = is_fixed

    def read(self, level: int, at: int, *, is_size: bool) -> Number:
        """Makes one value of a scope symbolic."""
        number = self._scalars.variable(self._values[level][at], is_size=is_size)
        self._masks[level][at] = False
        self._lines.append(f"{number.node.expr} = v{level}[{at}]")
        return number

    def expect(self, level: int, at: int, number: Number) -> Number:
        """Makes one value of a scope equal to a number that may be symbolic, and returns that."""
        if type(number) in SYMBOLIC:
            self._masks[level][at] = False
            self._require(f"v{level}[{at}] == {self._spell(number)}")
        return number

    def compute(self, function: Callable[..., Any], *operands: Number) -> Any:
        """Applies a function to numbers with examples. A result that is no number is guarded."""
        key = function, *(x.node.expr if type(x) in SYMBOLIC else repr(x) for x in operands)
        if key in self._computed:
            return self._computed[key]
        result = function(*(x.node.hint if type(x) in SYMBOLIC else x for x in operands))
        call = f"{self._hold(function)}({', '.join(map(self._spell, operands))})"
        if is_number(result):
            kind, result = type(result).__name__, self._scalars.variable(result)
            self._lines.append(f"{result.node.expr} = {call}")
            self._require(f"type({result.node.expr}) is {kind}")
        else:
            self._require(f"repr({call}) == {self._hold(repr(result))}")
        self._computed[key] = result
        return result

    def output(self, expression: Expression, kind: type) -> int:
        """Makes the function return a number of this type, and gives its position."""
        text = f"{kind.__name__}({self._print(expression)})"
        return self._outputs.setdefault(text, len(self._outputs))

    def finish(self) -> Guards:
        for guard in list_guards(self._scalars):
            self._require(self._print(guard))
        head = f"def prelude({', '.join(f'v{at}' for at in range(len(self._values)))}):"
        text = "\n    ".join([head, *self._lines, f"return [{', '.join(self._outputs)}]"])
        exec(compile(text, "<ballast prelude>", "exec"), self._globals)
        fixed = list(map(list, map(itertools.compress, self._values, self._masks)))
        return Guards(self._masks, fixed, self._globals.pop("prelude"))
