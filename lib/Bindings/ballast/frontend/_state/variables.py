"""Finds the variables of a compiled function: those of its closure, and the globals that it names.

    def step(x):
        model(x).sum().backward()
        optimizer.step()

They are to a function what attributes are to a module, so `model.fc.weight` becomes a parameter.
The variables of the user's functions and methods that it names count too, and so does any other
once a trace has changed it or has needed a tensor in it.
"""

import contextvars
import dis
import functools
import inspect
import threading
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy
import torch

from ballast.frontend._source import INSTALLED
from ballast.frontend._state.holders import MISSING, REGISTRIES, Dictionary, Holder, is_opaque

# `outside` watches variables that hold these, whose state no holder can read.
_UNREADABLE = (
    *(threading.local, contextvars.ContextVar, Iterator),
    *(numpy.random.Generator, numpy.random.RandomState),
)
MODELS = (torch.nn.Module, torch.optim.Optimizer, torch.Tensor)


def read_cell(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The closure's variable is not assigned yet.
        return MISSING


@dataclass(frozen=True, eq=False)
class Variable:
    """The entry `name` of some globals, of an object's `__dict__` or of a class, or a cell."""

    place: Any
    name: str
    # A weak reference to the function or object that it belongs to, if that may go away.
    owner: Callable[[], Any] | None = None

    @property
    def identity(self) -> tuple[int, str]:
        return id(self.place), "" if type(self.place) is types.CellType else self.name

    @property
    def entries(self) -> Mapping[str, Any]:
        """The values of all the variables in its place."""
        if type(self.place) is types.CellType:
            return {self.name: read_cell(self.place)}
        return self.place if isinstance(self.place, dict) else vars(self.place)

    def get(self) -> Any:
        return self.entries.get(self.name, MISSING)

    def set(self, value: Any) -> None:
        if value is self.get():
            return
        if isinstance(self.place, dict):
            Dictionary(self.place).update({self.name: value})
            return
        name = "cell_contents" if type(self.place) is types.CellType else self.name
        if value is MISSING:
            delattr(self.place, name)
        else:
            setattr(self.place, name, value)


class Variables(Holder):
    """Remembers some variables. Its target maps the first part of their paths to them."""

    def read(self) -> dict[Any, Any]:
        values = ((name, variable.get()) for name, variable in self.target.items())
        return {name: value for name, value in values if value is not MISSING}

    def write(self, entries: dict[Any, Any]) -> None:
        for name, variable in self.target.items():
            variable.set(entries.get(name, MISSING))


def _list_steps(code: types.CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, types.CodeType):
            yield from _list_steps(step.argval)
        elif step.opcode in dis.hasname:
            yield step


def _find_entry(function: Any) -> Any:
    """The code that a callable object starts with."""
    if isinstance(function, torch.nn.Module):
        return function.forward
    return function if inspect.isroutine(function) else type(function).__call__


class Roots:
    """Where the state of a callable starts. `names` has the attributes that its code names."""

    def __init__(self, function: Any) -> None:
        self._variables: dict[str, Variable] = {}
        self._owner: Any = None
        self.identities: set[tuple[int, str]] = set()
        self.names: set[str] = set()
        # The attributes that the last snapshot skipped.
        self.hidden: set[str] = set()
        # The variables and attributes that have become state later than the others.
        self.added: list[str] = []
        while isinstance(function, functools.partial):
            for name, value in (*enumerate(function.args), *function.keywords.items()):
                self._add(str(name), Variable({"": value}, ""))
            function = function.func
        entry = _find_entry(function)
        self._owner = getattr(function, "__self__", None if entry is function else function)
        if self._owner is not None:
            # The owner comes first, and its attributes' paths have no prefix.
            self._variables = {"": Variable({"": self._owner}, "")} | self._variables
        self.functions: set[types.FunctionType] = set()
        work = [entry]
        while work:
            each = getattr(each := work.pop(0), "__func__", each)
            if type(each) is types.FunctionType and each not in self.functions:
                self.functions.add(each)
                work += self._open(each)
        self.variables = Variables(self._variables)

    def include(self, variables: Iterable[Variable]) -> None:
        """Adds variables that a trace has changed, and lets go of those whose owner is gone."""
        for name, variable in list(self._variables.items()):
            if variable.owner and variable.owner() is None:
                self.identities.remove(self._variables.pop(name).identity)
        for variable in variables:
            is_class = isinstance(variable.place, type)
            prefix = f"{variable.place.__name__}_" if is_class else ""
            self.added += self._add(prefix + variable.name, variable)

    def hide_unnamed(self, value: Any, holder: Holder) -> None:
        """Makes a snapshot skip the attributes of a method's object that the code does not name.

        A trainer also holds data loaders, writers and logs, which change all the time.
        """
        # There are no names if the code is a library's.
        is_plain = value is self._owner and not isinstance(value, (*MODELS, dict))
        if is_plain and self.names and isinstance(holder, Dictionary):
            unnamed = holder.entries.keys() - self.names
            self.hidden = {x for x in unnamed if not isinstance(holder.entries[x], MODELS)}
            holder.skipped = frozenset(self.hidden)

    def _open(self, function: types.FunctionType) -> Iterator[Any]:
        """Adds a function's variables, and lists the functions that it may call."""
        code = function.__code__
        yield vars(function).get("__wrapped__")
        if code.co_filename.startswith(INSTALLED):
            return
        steps = list(_list_steps(code))
        self.names.update(step.argval for step in steps)
        yield from (inspect.getattr_static(type(self._owner), x.argval, None) for x in steps)
        variables = list(map(Variable, function.__closure__ or (), code.co_freevars))
        variables += (
            Variable(function.__globals__, x.argval) for x in steps if "GLOBAL" in x.opname
        )
        assigned = {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
        formals = code.co_varnames[: code.co_argcount][::-1]
        defaults = dict(zip(formals, (function.__defaults__ or ())[::-1], strict=False))
        defaults |= function.__kwdefaults__ or {}
        # Nothing can be assigned to a default, but the objects among them can change.
        objects = (name for name, value in defaults.items() if hasattr(value, "__dict__"))
        for variable in (*variables, *(Variable(defaults, name) for name in objects)):
            kind = type(value := variable.get())
            if kind in (types.FunctionType, types.MethodType):
                yield value
            elif variable.name in assigned or not (
                is_opaque(kind) or issubclass(kind, _UNREADABLE)
            ):
                self._add(variable.name, variable)

    def _add(self, name: str, variable: Variable) -> list[str]:
        """Gives the variable's name in paths, if it is new."""
        if variable.identity in self.identities:
            return []
        self.identities.add(variable.identity)
        # The owner's attributes have paths of one part too, and a path leads to one object.
        own = dict(getattr(self._owner, "__dict__", {}))
        for registry in REGISTRIES:
            own |= own.get(registry, {})
        while name in self._variables or own.get(name, variable.get()) is not variable.get():
            name += "_"
        self._variables[name] = variable
        return [name]
