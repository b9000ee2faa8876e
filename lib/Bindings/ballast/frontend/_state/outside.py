"""Watches the Python state outside a module that its code reads, which a trace takes as fixed.

    SCALE = 2.0
    def forward(self, x):
        return x * SCALE * config.gain

The IR has both factors as constants, so it is wrong once `SCALE` or `config.gain` changes. Python
has no hook for reading a variable. So before a function first runs, its bytecode is searched for
names. Each global that it names is watched, and so is each attribute of such a name in any object
that a watched value leads to. That errs towards tracing again too often.

Of an installed package's own state, only the attributes that the user's code names are watched.
What the code changes among the watched values is left to `Strays`.
"""

import contextlib
import contextvars
import dis
import functools
import gc
import importlib.util
import inspect
import itertools
import operator
import os
import sys
import threading
import types
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy
import torch
from torch._subclasses.fake_tensor import FakeTensor

from ballast import _store
from ballast._error import Error
from ballast.frontend._source import INSTALLED, is_installed, is_ours
from ballast.frontend._state.holders import (
    CONSTANTS,
    MEMOIZED,
    MISSING,
    Array,
    Sealed,
    is_opaque,
    is_same,
    slots_of,
)
from ballast.frontend._state.state import Call, Restart
from ballast.frontend._state.strays import Strays
from ballast.frontend._state.variables import MODELS, Roots, Variable

# Code calls these methods without naming them.
_IMPLIED = ("forward", "__call__", "__getattr__", "__getitem__", "__iter__", "__len__")
# Code that names one of these can read attributes that it does not name.
_REFLECTION = {
    *("vars", "dir", "globals", "__dict__", "__getattribute__", "attrgetter", "getmembers"),
    *("asdict", "astuple"),
}
# `Shadows` puts globals of these names in place for a while, so they are not watched.
_HIDDEN = ("type", "getattr", "hasattr", "setattr", "print")
_ASSIGNMENTS = {f"{x}_{y}" for x in ("STORE", "DELETE") for y in ("GLOBAL", "DEREF", "ATTR")}
_GENERATORS = (numpy.random.Generator, numpy.random.RandomState, numpy.random.BitGenerator)
_PER_THREAD = (threading.local, contextvars.ContextVar)
_UNSEEN = (*_PER_THREAD, types.GeneratorType)
GLOBAL_HOOKS = (
    torch.nn.modules.module._global_forward_pre_hooks,
    torch.nn.modules.module._global_forward_hooks,
)


def _list_names(code: types.CodeType) -> Iterator[tuple[str, bool]]:
    """Lists the names that the code uses, each with whether it is a global.

    String constants count too, since one may name an attribute, as for `getattr`.
    """
    for step in dis.get_instructions(code):
        if isinstance(step.argval, types.CodeType):
            yield from _list_names(step.argval)
        elif step.opcode in (*dis.hasname, *dis.hasconst) and isinstance(step.argval, str):
            yield step.argval, "GLOBAL" in step.opname


def _list_imports(code: types.CodeType, package: str | None) -> Iterator[str]:
    """Lists the modules that `import` statements inside the code bring in."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, step in zip(steps, steps[2:], strict=False):
        if step.opname == "IMPORT_NAME" and (package or not level.argval):
            name = importlib.util.resolve_name("." * level.argval + step.argval, package)
            yield from (name, name.partition(".")[0])


def _refer_weakly(value: Any) -> Callable[[], Any] | None:
    return weakref.ref(value) if type(value).__weakrefoffset__ else None


def _read_variable(variable: contextvars.ContextVar[Any]) -> Any:
    try:
        return variable.get()
    except LookupError:
        return MISSING


def _is_in_c(kind: type) -> bool:
    """Whether an iterator is implemented in C, so that no attribute shows its position."""
    return isinstance(inspect.getattr_static(kind, "__next__"), types.WrapperDescriptorType)


def _list_entries(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, Mapping) else [*container]


def _describe_tensor(tensor: Any) -> str:
    """All that a trace can learn about a tensor that is outside the module."""
    with torch._C.DisableTorchFunction():
        sizes = None if tensor.is_nested else tensor.shape
        return repr((sizes, tensor.dtype, tensor.device, tensor.requires_grad))


@dataclass
class _Namespace:
    """The attributes of a class, module, function or object, and which are watched so far."""

    # Any one of them.
    like: Variable
    # Whether to watch what the values hold, too.
    follows: bool
    # Whether it belongs to a plain object. Library code may be handed that, so its names count too.
    is_instance: bool = False
    watched: set[str] = field(default_factory=set)

    @property
    def entries(self) -> Mapping[str, Any]:
        return self.like.entries


class _Checks:
    """Checks that each read one dictionary. A call runs only those whose dictionary has changed."""

    def __init__(self) -> None:
        self._groups: dict[int, tuple[Any, list[Callable[[], bool]]]] = {}
        self._others: list[Callable[[], bool]] = []
        self._watch = _store.ContainerWatch([])
        self._watched: list[list[Callable[[], bool]]] = []

    def add(self, check: Callable[[], bool], entries: Any = None) -> None:
        # The attributes of a class are shown only through a proxy.
        if type(entries) is types.MappingProxyType:
            (entries,) = gc.get_referents(entries)
        if type(entries) is dict:
            self._groups.setdefault(id(entries), (entries, []))[1].append(check)
        else:
            self._others.append(check)

    def finish(self) -> None:
        """Comes after the last `add`. If a check fails now, all later calls fail."""
        self._watch = _store.ContainerWatch([entries for entries, _ in self._groups.values()])
        self._watched = [checks for _, checks in self._groups.values()]
        if not all(check() for checks in (self._others, *self._watched) for check in checks):
            self._others = [lambda: False]

    def hold(self) -> bool:
        changed = (check for at in self._watch.changed() for check in self._watched[at])
        return all(map(operator.call, itertools.chain(self._others, changed)))


class OutsideState:
    """Collects checks during a trace. After `finish`, `is_current` tells if the trace holds."""

    def __init__(self, call: Call, roots: Roots) -> None:
        """The call's scopes watch their own objects, and the variables of `roots`."""
        self._checks = _Checks()
        # The attribute names that the user's code uses, and those that any code uses.
        self._names, self._all_names = set(_IMPLIED), set(_IMPLIED)
        self._namespaces: list[_Namespace] = []
        self._roots, self._hidden = frozenset(roots.identities), set(roots.hidden)
        self._variables = set(self._roots)
        # The names of the variables that the user's code assigns to.
        self._assigned: set[str] = set()
        self._strays = Strays(self._roots)
        # The attributes that the tracer has replaced. They are watched once that is undone.
        self._patched: list[Variable] = []
        # The objects of the scopes that the code reaches in another way too, with their positions.
        self._shared: dict[tuple[int, int], Any] = {}
        self._call: Call | None = call
        self._imports: set[str] = set()
        # The code whose closures are watched already.
        self._known: set[types.CodeType] = set()
        self._generators: list[types.FrameType | None] = []
        self._sealed = [Sealed(numpy.random.mtrand._rand)]
        # The code of the functions under `lru_cache`.
        self.memoized: set[types.CodeType | None] = set()
        self._context: list[tuple[contextvars.ContextVar[Any], Any]] = []
        self._is_reflected, self._is_patched = False, True
        self._seen: dict[int, Any] = {}
        self._work: list[Any] = [*GLOBAL_HOOKS, *roots.functions]
        # The scopes do not cover classes and functions, nor generators and per-thread state.
        for scope in call.scopes:
            self._work += {type(value) for value, _, _ in scope.snapshot.objects}
            self._work += filter(callable, scope.snapshot.opaque)
            self._work += (x for x, _, _ in scope.snapshot.objects if issubclass(type(x), _UNSEEN))
        self._settle()

    def note_call(self, code: types.CodeType, scope: dict[str, Any]) -> None:
        """Watches what `code` can read. It is about to run, with `scope` as its globals."""
        if code.co_filename.startswith(INSTALLED):
            self._all_names.update(code.co_names)
        else:
            self._names.add(code.co_name)
            self._imports.update(_list_imports(code, scope.get("__package__")))
            self._visit_code(code, scope)
            stores = (x for x in dis.get_instructions(code) if x.opname in _ASSIGNMENTS)
            self._assigned.update(step.argval for step in stores)
            # No name leads to a closure that only a library holds, but the garbage collector does.
            if code.co_freevars and code not in self._known:
                self._work += (x for x in gc.get_referrers(code) if type(x) is types.FunctionType)
        self._settle()

    def note_name(self, name: str, code: types.CodeType, *, is_assigned: bool) -> None:
        """Watches an attribute that `code` is about to reach through `getattr` or the like."""
        names = self._all_names if code.co_filename.startswith(INSTALLED) else self._names
        if is_assigned:
            self._assigned.add(name)
        if name not in names:
            names.add(name)
            self._settle()

    def undo_changes(self) -> list[Variable]:
        """Undoes what the code has changed outside the scopes. Lists the variables concerned."""
        return self._strays.undo(self._assigned, self._all_names)

    def list_models(self) -> list[Variable]:
        """The variables that lead to tensors, modules and optimizers outside the scopes."""
        found = (x for x in self._seen.values() if issubclass(type(x), MODELS))
        return [self._strays.find_origin(x) for x in found if type(x) is not FakeTensor]

    def has(self, value: Any) -> bool:
        """Whether the code can reach the value from outside the call's scopes."""
        return id(value) in self._seen

    def list_shared(self) -> list[Any]:
        """The objects of the scopes that the code reaches from outside them too."""
        return list(self._shared.values())

    def has_generator(self, frame: types.FrameType) -> bool:
        """Whether the frame belongs to a generator that existed before the trace."""
        return frame in self._generators

    def finish(self) -> None:
        """Ends the trace, and refuses it if it changed something that a call cannot."""
        for each, old in self._context:
            if not is_same(old, _read_variable(each)):
                if old is not MISSING:
                    each.set(old)
                raise Error(
                    f"forward leaves the ContextVar {each.name!r} changed, which a call cannot "
                    "repeat; reset it, or set it outside"
                )
        for sealed in self._sealed:
            if not sealed.is_current():
                is_random = isinstance(sealed.target, _GENERATORS)
                name = type(sealed.target).__name__
                action = "draws random numbers from" if is_random else "changes"
                raise Error(
                    f"forward {action} a {name} outside the module, which a program cannot do; "
                    "pass the value as an argument"
                )
        self._settle()
        self._is_patched = False
        for variable in self._patched:
            self._watch_variable(variable, follows=False)
        variables = vars(os.environ)["_data"]
        self._checks.add(functools.partial(operator.eq, variables, dict(variables)), variables)
        for namespace in self._namespaces:
            self._checks.add(functools.partial(self._has_same_names, namespace), namespace.entries)
        # If something watched has changed and was not undone, as after an import, the trace is
        # used for this call alone.
        self._checks.finish()
        # A trace may outlive the call's tensors by far.
        self._call, self._seen, self._strays = None, {}, Strays(())

    def is_current(self, call: Call) -> bool:
        is_shared = all(call.get(*at) is value for at, value in self._shared.items())
        return is_shared and self._checks.hold()

    def _has_same_names(self, namespace: _Namespace) -> bool:
        """A new attribute counts as a change, since it may hide one of the class or of a base."""
        return len(self._list_named(namespace)) == len(namespace.watched)

    def _list_named(self, namespace: _Namespace) -> set[str]:
        """The attributes in the namespace that the code seen so far may read."""
        entries, place = namespace.entries, id(namespace.like.place)
        named = entries.keys() & (self._all_names if namespace.is_instance else self._names)
        if self._is_reflected and namespace.follows:
            named |= {x for x in entries if not str(x).startswith("__")}.difference(_HIDDEN)
        return {name for name in named if (place, name) not in self._roots}

    def _settle(self) -> None:
        """Follows new values and new names until there is nothing more to watch."""
        self._work += map(sys.modules.get, self._imports)
        while True:
            while self._work:
                self._visit(self._work.pop())
            self._all_names |= self._names
            for namespace in self._namespaces:
                for name in self._list_named(namespace) - namespace.watched:
                    namespace.watched.add(name)
                    variable = replace(namespace.like, name=name)
                    self._watch_variable(variable, follows=namespace.follows)
            if not self._work:
                break
        if named := self._hidden if self._is_reflected else self._hidden & self._all_names:
            raise Restart(lambda state: state.include_attributes(named))

    def _watch(self, read: Callable[[], Any], entries: Any = None, *, follows: bool = True) -> None:
        """Adds a check that `read` keeps its value. With `follows`, visits that value too."""
        old = read()
        self._checks.add(lambda: is_same(old, read()), entries)
        if follows:
            self._work.append(old)

    def _watch_variable(self, variable: Variable, *, follows: bool = True) -> None:
        if self._is_patched and is_ours(variable.get()):
            self._patched.append(variable)
            return
        is_cell = type(variable.place) is types.CellType
        self._watch(variable.get, None if is_cell else variable.entries, follows=follows)
        if follows:
            self._strays.note_origin(variable)

    def _add_namespace(self, value: Any, place: Any, *, follows: bool) -> None:
        like, is_module = Variable(place, "", _refer_weakly(value)), type(value) is types.ModuleType
        is_instance = not issubclass(type(value), (type, types.ModuleType, types.FunctionType))
        self._namespaces.append(_Namespace(like, follows, is_instance))
        if follows:
            self._strays.note_place(like, has_attributes=not is_module)

    def _watch_entries(self, read: Callable[[], Any], *, is_fixed: bool = False) -> None:
        """`is_fixed` says that `read` gives the same container in every thread."""
        old = _list_entries(read())

        def is_current() -> bool:
            new = _list_entries(read())
            return len(new) == len(old) and all(map(is_same, old, new))

        self._checks.add(is_current, read() if is_fixed else None)
        self._work += old

    def _visit(self, value: Any) -> None:
        """Watches the state of one value, and queues the values that it leads to."""
        # Unlike `isinstance`, a test of `type(value)` runs no code of a proxy or a lazy module.
        kind = type(value)
        if issubclass(kind, CONSTANTS) or id(value) in self._seen:
            return
        if self._call and not issubclass(kind, _UNSEEN) and (at := self._call.find(value)):
            self._shared[at] = value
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
        elif issubclass(kind, torch.Tensor):
            self._watch(functools.partial(_describe_tensor, value))
        elif kind is contextvars.ContextVar:
            self._watch(functools.partial(_read_variable, value))
            self._context.append((value, _read_variable(value)))
        elif issubclass(kind, threading.local):
            self._visit_local(value)
        elif kind is types.GeneratorType:
            self._generators.append(value.gi_frame)
        elif issubclass(kind, _GENERATORS) or (hasattr(kind, "__next__") and _is_in_c(kind)):
            self._sealed.append(Sealed(value))
        elif kind is types.BuiltinMethodType:
            self._work.append(value.__self__)
        elif issubclass(kind, Array.KINDS):
            self._checks.add(Array(value).is_current)
            self._strays.note_container(value)
        elif issubclass(kind, (dict, list, tuple, set, deque, types.MappingProxyType)):
            self._watch_entries(lambda: value, is_fixed=True)
            self._work.append(kind)
            if kind is not types.MappingProxyType:
                self._strays.note_container(value)
        elif issubclass(kind, type):
            self._add_namespace(value, value, follows=not is_installed(value))
            self._work += value.__bases__
        else:
            self._visit_object(value)

    def _visit_local(self, local: threading.local) -> None:
        roots = {name for place, name in self._roots if place == id(local)}
        self._watch_entries(lambda: {x: y for x, y in vars(local).items() if x not in roots})
        self._strays.note_place(Variable(local, "", weakref.ref(local)), has_attributes=True)
        self._work.append(type(local))

    def _visit_object(self, value: Any) -> None:
        self._work.append(kind := type(value))
        if kind is MEMOIZED:
            self.memoized.add(getattr(value.__wrapped__, "__code__", None))
            self._work += value.__wrapped__, *self._strays.note_memo(value)
        with contextlib.suppress(AttributeError):  # It has no dictionary.
            entries = object.__getattribute__(value, "__dict__")
            is_private = (
                is_installed(value) if issubclass(kind, types.ModuleType) else is_opaque(kind)
            )
            self._add_namespace(value, entries, follows=not is_private)
        for name in slots_of(kind):
            self._watch(functools.partial(getattr, value, name, MISSING))
        if slots_of(kind) and not is_opaque(kind):
            self._strays.note_container(value)

    def _visit_function(self, function: types.FunctionType) -> None:
        # An installed decorator may hold the user's function.
        if function.__code__.co_filename.startswith(INSTALLED):
            self._work.append(vars(function).get("__wrapped__"))
            return
        self._visit_code(function.__code__, function.__globals__)
        self._known.add(function.__code__)
        # A notebook that reloads a module gives its functions other code.
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            self._watch(functools.partial(getattr, function, name), follows=name != "__code__")
        self._add_namespace(function, vars(function), follows=True)
        for cell, name in zip(
            function.__closure__ or (), function.__code__.co_freevars, strict=True
        ):
            if (
                variable := Variable(cell, name, weakref.ref(function))
            ).identity not in self._roots:
                self._strays.note_place(variable)
                self._watch_variable(variable)

    def _visit_code(self, code: types.CodeType, scope: dict[str, Any]) -> None:
        self._known.update(x for x in code.co_consts if isinstance(x, types.CodeType))
        self._strays.note_place(Variable(scope, ""))
        for name, is_global in set(_list_names(code)):
            self._is_reflected |= name in _REFLECTION
            if name == "globals":
                self._work.append(sys.modules.get(scope.get("__name__", "")))
            if not is_global:
                self._names.add(name)
            elif name not in _HIDDEN and (id(scope), name) not in self._variables:
                self._variables.add((id(scope), name))
                self._watch_variable(Variable(scope, name))
