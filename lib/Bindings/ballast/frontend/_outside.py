"""The Python state outside a module that its code can read, and that a trace takes to be constant.

That is what the names in `forward`, and in the functions that those lead to, stand for: globals,
variables of closures, and attributes of classes, modules and other objects. Of installed
packages, only the attributes that the user's code names are watched.
"""

import contextlib
import dis
import functools
import operator
import site
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from ballast.frontend._attributes import CONSTANTS, Snapshot
from ballast.frontend._holders import MISSING, Array, slots_of

_INSTALLED = (
    *(*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")),
    *(str(Path(__file__).parents[1]), "<frozen"),
)
# Python calls these without their being named.
_IMPLIED = ("forward", "__call__", "__getattr__", "__getitem__", "__iter__", "__len__")


def _list_names(code: types.CodeType) -> Iterator[tuple[str, bool]]:
    """Each with whether it is a global. A string may name an attribute, as for `getattr`."""
    for step in dis.get_instructions(code):
        if isinstance(step.argval, types.CodeType):
            yield from _list_names(step.argval)
        elif step.opcode in (*dis.hasname, *dis.hasconst) and isinstance(step.argval, str):
            yield step.argval, step.opname == "LOAD_GLOBAL"


def _is_installed(value: Any) -> bool:
    """Whether a module or class is. One without a file is built in, unless it is the script."""
    module = sys.modules.get(value.__module__) if issubclass(type(value), type) else value
    about = vars(module) if module is not None else {"__name__": "__main__"}
    file = about.get("__file__")
    return str(file).startswith(_INSTALLED) if file else about.get("__name__") != "__main__"


def _read_cell(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # It is not set yet.
        return MISSING


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (isinstance(old, CONSTANTS) and repr(old) == repr(new))


def _list_entries(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


class Outside:
    def __init__(self, snapshot: Snapshot) -> None:
        self._checks: list[Callable[[], bool]] = []
        self._names = set(_IMPLIED)
        # Each with the names that are watched already, and whether to follow their values.
        self._namespaces: list[tuple[Mapping[str, Any], set[str], bool]] = []
        # The snapshot watches the module's own objects, though not their classes and functions.
        self._seen = {id(each): each for each in snapshot.objects}
        self._work: list[Any] = [x for _, x in snapshot.settings if callable(x)]
        while self._work:
            while self._work:
                self._visit(self._work.pop())
            for namespace, watched, follows in self._namespaces:
                for name in (self._names & namespace.keys()) - watched:
                    watched.add(name)
                    self._watch(functools.partial(namespace.get, name, MISSING), follows=follows)

    def is_current(self) -> bool:
        # A new attribute may hide that of a class or its base.
        counts = (len(self._names & x.keys()) == len(watched) for x, watched, _ in self._namespaces)
        return all(map(operator.call, self._checks)) and all(counts)

    def _watch(self, read: Callable[[], Any], *, follows: bool = True) -> None:
        old = read()
        self._checks.append(lambda: _is_same(old, read()))
        if follows:
            self._work.append(old)

    def _watch_entries(self, container: Any) -> None:
        old = _list_entries(container)

        def is_current() -> bool:
            new = _list_entries(container)
            return len(new) == len(old) and all(map(_is_same, old, new))

        self._checks.append(is_current)
        self._work += old

    def _visit(self, value: Any) -> None:
        # Unlike `isinstance`, this runs no code of a proxy or a lazy module.
        kind = type(value)
        if issubclass(kind, (*CONSTANTS, torch.Tensor)) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if kind is types.FunctionType:
            self._visit_function(value)
        elif kind is types.MethodType:
            self._work += value.__func__, value.__self__
        elif kind in (staticmethod, classmethod, property):
            self._work.append(value.fget if kind is property else value.__func__)
        elif kind is functools.partial:
            self._work += value.func, value.args, value.keywords
        elif issubclass(kind, Array.KINDS):
            self._checks.append(Array("", value).is_current)
        elif issubclass(kind, (dict, list, tuple, set, deque)):
            self._watch_entries(value)
        elif issubclass(kind, type):
            self._namespaces.append((vars(value), set(), not _is_installed(value)))
            self._work += value.__bases__
        else:
            self._work.append(kind)
            with contextlib.suppress(AttributeError):  # It has no dictionary.
                follows = not (issubclass(kind, types.ModuleType) and _is_installed(value))
                self._namespaces.append(
                    (object.__getattribute__(value, "__dict__"), set(), follows)
                )
            for name in slots_of(kind):
                self._watch(functools.partial(getattr, value, name, MISSING))

    def _visit_function(self, function: types.FunctionType) -> None:
        # An installed decorator may hold the user's function.
        if function.__code__.co_filename.startswith(_INSTALLED):
            self._work.append(vars(function).get("__wrapped__"))
            return
        names = set(_list_names(function.__code__))
        self._names.update(name for name, is_global in names if not is_global)
        self._work += function.__defaults__, function.__kwdefaults__
        for name in (name for name, is_global in names if is_global):
            self._watch(functools.partial(function.__globals__.get, name, MISSING))
        for cell in function.__closure__ or ():
            self._watch(functools.partial(_read_cell, cell))
