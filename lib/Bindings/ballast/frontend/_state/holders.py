"""Wrappers that remember the contents of a mutable Python object, one class for each kind.

A holder reads its `target` when it is made. It can later tell whether the target has changed, and
give it other contents. Entries are compared by identity, and nested objects have their own holders.

An entry has two names. Its *path* leads to it from a root, as "cache.layers.3.keys" does. Its
*role* is the same for all entries that are alike, as "StaticLayer.keys" is. What one call shows
about an entry, such as that it changes, is remembered by role, and so holds for other caches too.
"""

import array
import enum
import functools
import inspect
import json
import logging
import math
import operator
import pickle
import random
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

_Fact = TypeVar("_Fact")

# Stands for an entry, attribute or variable that does not exist.
MISSING = object()

# Values of these types are immutable, and are compared by their `repr`.
CONSTANTS = (
    *(type(None), bool, int, float, complex, str, bytes, range, enum.Enum, numpy.generic),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
)
# The class of a function under `functools.lru_cache`.
MEMOIZED = type(functools.cache(len))
# Objects of these types are not looked into, and are compared by identity.
_OPAQUE = (
    *(type, types.ModuleType, types.FunctionType, types.MethodType, types.BuiltinFunctionType),
    *(logging.Logger, weakref.ref, torch.Generator, torch.fx.Graph, ShapeEnv, FakeTensorMode),
    *(torch._ops.OperatorBase, torch._ops.OpOverloadPacket, MEMOIZED),
)
_OWN = ("ballast", "ballast.frontend", "ballast.frontend._state.store")
IMMUTABLE = (tuple, frozenset)
CONTAINERS = (list, dict, set, deque, *IMMUTABLE)

REGISTRIES = ("_parameters", "_buffers", "_modules")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
# These change only together with one of the above, so a call need not look at them.
_COMPANIONS = (
    *("_non_persistent_buffers_set", "_forward_hooks_always_called"),
    *("_forward_hooks_with_kwargs", "_forward_pre_hooks_with_kwargs"),
)
_BOOKKEEPING = frozenset(vars(torch.nn.Module())) - {"training", "_is_full_backward_hook"}


def _by_class(function: Callable[[type], _Fact]) -> Callable[[type], _Fact]:
    """Remembers the answer for the classes that were last asked about."""
    return functools.lru_cache(maxsize=1024)(function)


@_by_class
def is_opaque(kind: type) -> bool:
    """Whether objects of this class have no state that a trace keeps, as Ballast's own have not."""
    return issubclass(kind, _OPAQUE) or kind is object or kind.__module__ in _OWN


def is_number(value: Any) -> bool:
    """Whether a value can be symbolic. For each of those, `==` tells it from all others."""
    if type(value) is float:
        return math.isfinite(value) and (value != 0 or math.copysign(1, value) > 0)
    return type(value) is int and -(2**63) <= value < 2**63


def is_same(old: Any, new: Any) -> bool:
    """Whether the two are one object, or equal constants. Unlike `==`, it tells 0.0 from -0.0."""
    if old is new or type(old) is not type(new):
        return old is new
    if type(old) in (str, bytes):
        return bool(old == new)
    return isinstance(old, CONSTANTS) and repr(old) == repr(new)


def are_same(new: Iterable[Any], old: Iterable[Any]) -> bool:
    news, olds = list(new), list(old)
    return len(news) == len(olds) and all(map(operator.is_, news, olds))


def join(path: str, name: object) -> str:
    return f"{path}.{name}" if path and name != "" else f"{path}{name}"


def role_of(role: str, key: Any) -> str:
    """The role of an entry. All entries of a list have the same."""
    return join(role, key if isinstance(key, str) else "*")


def role_inside(value: Any, role: str, path: str) -> str:
    """What the roles of an object's entries start with, given its own role and path."""
    if isinstance(value, torch.nn.Module):
        return path
    return role if isinstance(value, (*CONTAINERS, torch.Tensor)) else type(value).__qualname__


class Holder:
    """Remembers a list, deque, set or tuple, and is the base of the other kinds."""

    # The snapshot sets these three. `is_fixed` is true inside a module, optimizer or tensor.
    path = role = ""
    is_fixed = False
    # Whether a call has to check the holder, and the keys that a snapshot does not follow.
    is_watched = True
    skipped: frozenset[str] = frozenset()

    def __init__(self, target: Any) -> None:
        self.target = target
        self.entries = self.read()

    def read(self) -> dict[Any, Any]:
        return dict(enumerate(self.target))

    def write(self, entries: dict[Any, Any]) -> None:
        self.target.clear()
        add = self.target.update if isinstance(self.target, set) else self.target.extend
        add(entries.values())

    def update(self, changes: dict[Any, Any]) -> None:
        """Sets some entries, or removes those whose value is `MISSING`."""
        self.write({key: x for key, x in (self.read() | changes).items() if x is not MISSING})

    def is_current(self) -> bool:
        if type(self) is Holder:
            return are_same(self.target, self.entries.values())
        new, old = self.read(), self.entries
        return are_same(new.values(), old.values()) and all(map(is_same, new, old))


class Log(Holder):
    """Stands for a list that calls only append to. A snapshot leaves out its entries."""

    is_watched = False

    def update(self, changes: dict[Any, Any]) -> None:
        self.target.extend(changes.values())


class Dictionary(Holder):
    """Remembers a dictionary, or the `__dict__` of an object. It calls no method of a subclass."""

    def __init__(self, target: Any) -> None:
        self._base: Any = OrderedDict if isinstance(target, OrderedDict) else dict
        super().__init__(target)

    def read(self) -> dict[Any, Any]:
        return dict(self._base.items(self.target))

    def write(self, entries: dict[Any, Any]) -> None:
        # Another thread may be reading the attributes, so those that stay are not removed.
        self.update(dict.fromkeys(self.read().keys() - entries.keys(), MISSING) | entries)
        if not all(map(is_same, self.read(), entries)):
            self._base.clear(self.target)
            self.update(entries)

    def update(self, changes: dict[Any, Any]) -> None:
        for key, value in changes.items():
            if value is not MISSING:
                self._base.__setitem__(self.target, key, value)
            elif dict.__contains__(self.target, key):
                self._base.__delitem__(self.target, key)


@_by_class
def slots_of(kind: type) -> dict[str, Any]:
    """The slots that Python code declared. A C type's member may give a new object each time."""
    slots = {
        name: slot
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, slot in vars(base).items()
        if isinstance(slot, types.MemberDescriptorType)
    }
    if issubclass(kind, defaultdict):
        slots["default_factory"] = inspect.getattr_static(defaultdict, "default_factory")
    return slots


class Slots(Holder):
    """Remembers the attributes of an object whose class has `__slots__`."""

    def read(self) -> dict[Any, Any]:
        values = ((x, getattr(self.target, x, MISSING)) for x in slots_of(type(self.target)))
        return {name: value for name, value in values if value is not MISSING}

    def write(self, entries: dict[Any, Any]) -> None:
        slots = slots_of(type(self.target))
        for name in self.read() | entries:
            if name in entries:
                slots[name].__set__(self.target, entries[name])
            else:
                slots[name].__delete__(self.target)


class Autograd(Holder):
    """Remembers what autograd keeps in a tensor: whether it requires a gradient."""

    # A snapshot checks all of its tensors at once.
    is_watched = False

    def read(self) -> dict[Any, Any]:
        return {"requires_grad": self.target.requires_grad}

    def write(self, entries: dict[Any, Any]) -> None:
        self.update(dict.fromkeys(self.read(), MISSING) | entries)

    def update(self, changes: dict[Any, Any]) -> None:
        # A call may also assign to "data", which is not an entry. The gradient has to fit that.
        for name in sorted(changes):
            value = None if changes[name] is MISSING else changes[name]
            if name == "data" or getattr(self.target, name) is not value:
                setattr(self.target, name, value)


class Gradient(Autograd):
    """Remembers a leaf tensor's gradient and hooks too. Only code that uses them needs this."""

    ATTRIBUTES = ("requires_grad", "grad", "_backward_hooks", "_post_accumulate_grad_hooks")

    def read(self) -> dict[Any, Any]:
        values = ((name, getattr(self.target, name)) for name in self.ATTRIBUTES)
        return {name: value for name, value in values if value is not None}


class Sealed(Holder):
    """Remembers an object with hidden state, such as a counter. A change cannot be undone."""

    def read(self) -> dict[Any, Any]:
        try:
            return {None: pickle.dumps(self.target)}
        except Exception:  # Classes that cannot be pickled raise various kinds.
            return {None: repr(self.target)}

    def write(self, entries: dict[Any, Any]) -> None:
        pass

    def is_current(self) -> bool:
        return self.read() == self.entries


class Array(Sealed):
    """Remembers a NumPy array or a similar buffer, by a copy of its elements."""

    KINDS = (numpy.ndarray, bytearray, array.array)

    def read(self) -> dict[Any, Any]:
        values = numpy.asarray(self.target)
        return {None: f"{values.dtype.str} {list(values.shape)}\0".encode() + values.tobytes()}

    @staticmethod
    def decode(entries: dict[Any, Any]) -> Any:
        """A new array with the elements that `read` gave."""
        head, _, data = entries[None].partition(b"\0")
        dtype, _, shape = head.decode().partition(" ")
        return numpy.frombuffer(data, dtype).reshape(json.loads(shape)).copy()

    def write(self, entries: dict[Any, Any]) -> None:
        target, data = self.target, entries[None].partition(b"\0")[2]
        if isinstance(target, bytearray):
            target[:] = data
        elif isinstance(target, array.array):
            target[:] = array.array(target.typecode, data)
        elif target.flags.writeable and not target.dtype.hasobject and self.fits(entries):
            target[...] = numpy.frombuffer(data, target.dtype).reshape(target.shape)

    def fits(self, entries: dict[Any, Any]) -> bool:
        """Whether those elements have the target's type and shape."""
        return bool(self.read()[None].startswith(entries[None].partition(b"\0")[0] + b"\0"))


def _open_module(module: Any) -> list[tuple[str, Holder]]:
    own = vars(module)
    # The entries of the registries are named as if they were attributes, as in a `state_dict`.
    holders: list[tuple[str, Holder]] = [("", Dictionary(own[name])) for name in REGISTRIES]
    holders += ((name, Dictionary(own[name])) for name in _HOOKS)
    for name in _COMPANIONS:
        holders.append((name, (Holder if isinstance(own[name], set) else Dictionary)(own[name])))
        holders[-1][1].is_watched = False
    attributes = Dictionary(own)
    attributes.skipped = _BOOKKEEPING
    # The rest of a graph's attributes are notes of the compiler that made it.
    if isinstance(module, torch.fx.GraphModule):
        used = {node.target.partition(".")[0] for node in module.graph.find_nodes(op="get_attr")}
        attributes.skipped = frozenset(own) - used - {"training"}
    return [*holders, ("", attributes)]


def holders_in(value: Any, *, with_grads: bool) -> list[tuple[str, Holder]]:
    """Makes the holders that together cover an object's own state, each with a suffix for paths."""
    if isinstance(value, torch.Tensor):
        kind = Gradient if with_grads and value.is_leaf else Autograd
        return [("", Dictionary(vars(value))), ("", kind(value))]
    if isinstance(value, Holder):
        return [("", type(value)(value.target))]
    if isinstance(value, torch.nn.Module):
        return _open_module(value)
    holders: list[Holder] = []
    if isinstance(value, dict):
        holders.append(Dictionary(value))
    elif isinstance(value, (list, deque, set, *IMMUTABLE)):
        holders.append(Holder(value))
    elif isinstance(value, functools.partial):
        holders.append(Holder((value.func, value.args, value.keywords)))
    elif isinstance(value, Array.KINDS):
        return [("", Array(value))]
    elif isinstance(value, random.Random):
        return [("", Sealed(value))]
    if type(value) is not OrderedDict and isinstance(getattr(value, "__dict__", None), dict):
        holders.append(Dictionary(vars(value)))
    if slots_of(type(value)):
        holders.append(Slots(value))
    return [("", holder) for holder in holders or [Sealed(value)]]


def find_maker(kind: Any, like: Any = None) -> Callable[[], Any] | None:
    """What makes an empty object of a class without running its code, if holders can fill it."""
    limit = like.maxlen if isinstance(like, deque) else None
    # A class that Python code defines has this flag.
    base = next(x for x in kind.__mro__ if not x.__flags__ & 1 << 9)
    known = (object, list, dict, set, deque, OrderedDict, defaultdict, types.SimpleNamespace)
    if base not in known or issubclass(kind, (functools.partial, random.Random)):
        return None

    def make() -> Any:
        made = base.__new__(kind)
        if isinstance(made, torch.nn.Module):
            torch.nn.Module.__init__(made)
        elif base is deque:
            deque.__init__(made, (), limit)
        return made

    return make


def rebuild(kind: Any, items: Iterable[Any]) -> Any:
    """Makes a tuple or a frozen set of this class."""
    return kind._make(items) if hasattr(kind, "_make") else kind(list(items))
