"""Hides some built-in and global names from the model's code while a trace runs.

No hook shows the arguments of a built-in function, and none can change its result. So before a
function of the model first runs, its module gets globals that take the place of those it names:

    type                gives the class of the real tensor or number that a stand-in stands for
    getattr, hasattr    tell `OutsideState` of attributes with computed names, as does setattr
    print               leaves the printing to each call
    int, float, math    keep a symbolic number symbolic, where the originals would fix its value
    min, max            do the same, where the originals would branch
"""

import builtins
import contextlib
import dis
import itertools
import math
import sys
import types
from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from ballast.frontend import _source
from ballast.frontend._state.holders import MISSING
from ballast.frontend._state.outside import OutsideState
from ballast.frontend._tracing.hooks import hooks
from ballast.frontend._tracing.messages import Messages
from ballast.frontend._tracing.python_numbers import EAGER_TYPES, Arithmetic


def _imitate_type() -> type:
    class Imitation(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            kind = type(*args, **kwargs)
            if kind is FakeTensor:
                return torch.nn.Parameter if getattr(args[0], "_is_param", False) else torch.Tensor
            return EAGER_TYPES.get(kind, kind)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, type)

        def __subclasscheck__(cls, kind: type) -> bool:
            return issubclass(kind, type)

    return Imitation("type", (type,), {})


def _only_calls(code: types.CodeType, name: str) -> bool:
    """Whether the code does nothing with a global but call it, unlike `dtype=float`."""
    steps = list(dis.get_instructions(code))
    return all(
        # The lowest bit of the argument prepares a call.
        (step.arg or 0) & 1 and following.opname != "LOAD_ATTR"
        for step, following in itertools.pairwise(steps)
        if step.opname == "LOAD_GLOBAL" and step.argval == name
    )


class Shadows(contextlib.ExitStack):
    """Takes the globals away again at its exit.

    `replace` gives what to put in the place of any other global's value, or None.
    """

    def __init__(
        self,
        outside: OutsideState,
        arithmetic: Arithmetic,
        replace: Callable[[Any], Any],
        messages: Messages | None,
    ) -> None:
        super().__init__()
        self._outside, self._arithmetic, self._replace = outside, arithmetic, replace
        self._builtins: dict[str, Callable[..., Any]] = {
            "type": _imitate_type(),
            "getattr": self._noting_name(builtins.getattr),
            "hasattr": self._noting_name(builtins.hasattr),
            "setattr": self._noting_name(builtins.setattr),
        }
        if messages:
            self._builtins["print"] = messages.print
        self._on_numbers = {x.__name__: arithmetic.wrap(x) for x in (int, float, min, max)}
        # Those of them that some code in a module needs as they are.
        self._needed: set[tuple[int, str]] = set()

    def _noting_name(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def noting(value: Any, name: str, /, *default: Any) -> Any:
            if hooks.are_on():
                with hooks():
                    code = sys._getframe(1).f_code
                    self._outside.note_name(name, code, is_assigned=function is builtins.setattr)
            return function(value, name, *default)

        return noting

    def _imitate_class(self) -> None:
        """Makes `x.__class__` agree with `type(x)`. It is slow, so it waits for code to use it."""

        def get(tensor: Any, name: str) -> Any:
            if name == "__class__" and _source.is_model(sys._getframe(1).f_code.co_filename):
                return self._builtins["type"](tensor)
            return object.__getattribute__(tensor, name)

        if "__getattribute__" not in vars(FakeTensor):
            FakeTensor.__getattribute__ = get
            self.callback(delattr, FakeTensor, "__getattribute__")

    def _imitate(self, value: Any) -> Any:
        if value is math:
            module = types.ModuleType("math")
            vars(module).update({x: self._imitate(y) or y for x, y in vars(math).items()})
            return module
        if type(value) is types.BuiltinFunctionType and value.__self__ is math:
            return self._arithmetic.wrap(value)
        return self._replace(value)

    def _set(self, scope: dict[str, Any], name: str, value: Any) -> None:
        def undo(old: Any) -> None:
            if scope.get(name) is value:
                scope.pop(name) if old is MISSING else scope.update({name: old})

        self.callback(undo, scope.get(name, MISSING))
        scope[name] = value

    def prepare(self, code: types.CodeType, scope: dict[str, Any]) -> None:
        """Comes before `code` first runs, with `scope` as its globals."""
        is_model = _source.is_model(code.co_filename)
        for name in code.co_names:
            if name in self._on_numbers and not _only_calls(code, name):
                self._needed.add((id(scope), name))
                if scope.get(name) is self._on_numbers[name]:
                    del scope[name]
            elif name in scope:
                if imitation := self._imitate(scope[name]):
                    self._set(scope, name, imitation)
            elif name in self._on_numbers and (id(scope), name) not in self._needed:
                self._set(scope, name, self._on_numbers[name])
            elif name in self._builtins and is_model:
                self._set(scope, name, self._builtins[name])
        # Libraries name it all the time, but for their modules.
        if "__class__" in code.co_names and not code.co_filename.startswith(_source.INSTALLED):
            self._imitate_class()
