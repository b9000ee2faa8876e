"""Makes PyTorch's symbolic numbers behave like Python's own, when the model's code uses them.

During a trace, an `int` argument is a `torch.SymInt`. The model must not notice: `isinstance(n,
int)` has to be true, and `f"{n}"` has to give digits. So methods of the symbolic classes are
replaced for the duration. PyTorch itself has to tell symbolic numbers from real ones, so each
replacement looks at who is calling, and leaves any other caller to the original method.

SymPy would treat floats as exact real numbers, and cancel or reorder them. So each operator on
floats is recorded as it comes: in the prelude, or in the IR if an operand depends on data.
"""

import contextlib
import functools
import math
import operator
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

from ballast.frontend._ir.scalars import SYMBOLIC, Number, Scalars, depends_on_data
from ballast.frontend._source import has_plain_numbers, is_standard
from ballast.frontend._tracing.hooks import hooks
from ballast.frontend._tracing.prelude import Prelude

EAGER_TYPES: dict[type, type] = dict(zip(SYMBOLIC, (int, float, bool), strict=True))

# The function that `Shadows` puts in place of `getattr` and `hasattr`.
_GETATTR = "Shadows._noting_name.<locals>.noting"
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_EXTREMES: dict[Any, Any] = {min: torch.sym_min, max: torch.sym_max}
_UNARY: dict[str, Callable[..., Any]] = {
    **{"neg": operator.neg, "pos": operator.pos, "abs": abs, "bool": bool, "round": round},
    **{"floor": math.floor, "ceil": math.ceil, "trunc": math.trunc},
}


def _is_called_by_model() -> bool:
    """Whether the model's code called the replaced method.

    It looks past the standard library, as for `isinstance(x, numbers.Real)`, and past `_GETATTR`.
    """
    frame = sys._getframe(2)
    while frame.f_back and (
        is_standard(frame.f_code.co_filename) or frame.f_code.co_qualname == _GETATTR
    ):
        frame = frame.f_back
    return has_plain_numbers(frame.f_code.co_filename)


def _value_of(number: Number) -> Any:
    """The number's example value. A guard then limits the trace to that value.

    A number that depends on data has no example, and is refused.
    """
    return EAGER_TYPES[type(number)](number) if type(number) in EAGER_TYPES else number


def _kind_of(number: Any) -> type:
    return EAGER_TYPES.get(type(number), type(number))


def _are_numbers(operands: Any) -> bool:
    return all(issubclass(_kind_of(each), (int, float)) for each in operands)


def _get_attribute(number: Number, name: str) -> Any:
    if name != "node" and hooks.are_on() and _is_called_by_model():
        kind = EAGER_TYPES[type(number)]
        if name == "__class__":
            return kind
        if hasattr(kind, name) and not hasattr(type(number), name):
            return getattr(_value_of(number), name)
    return object.__getattribute__(number, name)


def _is_among(counter: Counter[Any], key: Any) -> bool:
    """Finds a step among a scheduler's milestones without hashing it, which would fix its value."""
    if type(key) is torch.SymInt and all(type(each) is int for each in counter):
        return any(key == each for each in counter)
    return dict.__contains__(counter, key)


class Arithmetic:
    """The operators of one trace. An export has no prelude, and uses SymPy instead."""

    def __init__(self, scalars: Scalars, prelude: Prelude | None) -> None:
        self._scalars, self._prelude = scalars, prelude
        # The numbers that the model has hashed, by id. They may be keys of its dictionaries.
        self._hashed: dict[int, Number] = {}

    def _hash(self, number: Number) -> int:
        value = _value_of(number)
        self._hashed[id(number)] = number
        return hash(value)

    def _compute(self, function: Callable[..., Any], *operands: Number) -> Any:
        if (
            self._prelude is None
            or not _are_numbers(operands)
            or any(map(depends_on_data, operands))
        ):
            return NotImplemented
        plain = (bool(x) if type(x) is torch.SymBool else x for x in operands)
        return self._prelude.compute(function, *plain)

    def _apply(self, name: str, *operands: Number) -> Any:
        is_float = name == "truediv" or any(issubclass(_kind_of(x), float) for x in operands)
        if not is_float or not _are_numbers(operands):
            return NotImplemented
        if any(map(depends_on_data, operands)):
            is_emitted = name in _ARITHMETIC and len(operands) == 2
            return self._scalars.compute_float(name, *operands) if is_emitted else NotImplemented
        if self._prelude is None and name in ("floordiv", "mod"):
            return getattr(operator, name)(*map(_value_of, operands))
        return self._compute(_UNARY.get(name) or getattr(operator, name), *operands)

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Makes a built-in function of numbers, such as `math.cos`, take symbolic ones."""

        def call(*args: Any, **kwargs: Any) -> Any:
            if kwargs or not any(type(x) in EAGER_TYPES for x in args):
                return function(*args, **kwargs)
            if function is _kind_of(args[0]) and len(args) == 1:
                return args[0]
            with hooks():
                if function in _EXTREMES and len(args) > 1 and {*map(_kind_of, args)} == {int}:
                    return functools.reduce(_EXTREMES[function], args)
                result = self._compute(function, *args)
                return function(*args) if result is NotImplemented else result

        return call

    def _list_methods(self) -> dict[str, Callable[..., Any]]:
        """The replacements, by name. Each returns `NotImplemented` to use PyTorch's own method."""

        def method(name: str, order: int) -> Callable[..., Any]:
            return lambda *operands: self._apply(name, *operands[::order])

        return {
            "__repr__": lambda number: repr(_value_of(number)),
            "__format__": lambda number, spec: format(_value_of(number), spec),
            "__hash__": self._hash,
            **{f"__{name}__": method(name, 1) for name in (*_ARITHMETIC, *_COMPARISONS, *_UNARY)},
            **{f"__r{name}__": method(name, -1) for name in _ARITHMETIC},
        }

    @contextlib.contextmanager
    def as_in_python(self) -> Iterator[None]:
        """Replaces the methods while it lasts. They act only on code that the trace watches."""

        def choose(ours: Callable[..., Any], theirs: Any) -> Callable[..., Any]:
            def method(*args: Any) -> Any:
                if id(args[0]) in self._hashed and ours == self._hash:
                    return hash(_value_of(args[0]))
                if not hooks.are_on():
                    return theirs(*args)
                is_ours = _is_called_by_model()
                with hooks():
                    result = ours(*args) if is_ours else NotImplemented
                    return theirs(*args) if result is NotImplemented else result

            return method

        with contextlib.ExitStack() as undo:
            for kind in SYMBOLIC:
                methods = {
                    name: choose(ours, getattr(kind, name, None) or (lambda *_: NotImplemented))
                    for name, ours in self._list_methods().items()
                    if hasattr(kind, name) or name.strip("_") not in _UNARY
                }
                for name, method in (*methods.items(), ("__getattribute__", _get_attribute)):
                    undo.enter_context(mock.patch.object(kind, name, method, create=True))
            undo.enter_context(mock.patch.object(Counter, "__contains__", _is_among, create=True))
            yield
