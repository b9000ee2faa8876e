"""Finds and undoes what a trace has changed outside the state, so that it can become state too.

    def count(x):
        global CALLS
        CALLS += 1

If only a submodule calls this, nothing says beforehand that `CALLS` is state. `OutsideState` meets
it before the code runs, and its value is noted here. A trace that has changed it is undone, and
starts again with the variable among the roots.
"""

import gc
import sys
import types
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from ballast.frontend._ir.scalars import SYMBOLIC
from ballast.frontend._source import is_installed
from ballast.frontend._state.holders import MISSING, Dictionary, Holder, holders_in, is_same
from ballast.frontend._state.variables import Variable


def _is_alike(old: dict[Any, Any], new: dict[Any, Any]) -> bool:
    return len(old) == len(new) and all(map(is_same, (*old, *old.values()), (*new, *new.values())))


def hides_stand_ins(value: Any, depth: int = 4) -> bool:
    """Whether an object that no holder can read, such as a closure, has a stand-in or a symbol."""
    if isinstance(value, (FakeTensor, *SYMBOLIC)):
        return True
    if depth == 0 or isinstance(value, (type, types.ModuleType, torch.nn.Module)):
        return False
    is_function = type(value) is types.FunctionType
    inner = [value.__closure__, value.__defaults__] if is_function else gc.get_referents(value)
    return any(hides_stand_ins(each, depth - 1) for each in inner)


class Strays:
    """What some variables and containers had before the traced code ran.

    `roots` has the identities of the variables that are state already.
    """

    def __init__(self, roots: Collection[tuple[int, str]]) -> None:
        self._roots = roots
        # By the id of a cell, of globals, or of the attributes of a class or object: any variable
        # there, the values of all, and whether they are attributes.
        self._places: dict[int, tuple[Variable, dict[str, Any], bool]] = {}
        self._containers: list[tuple[Holder, Variable]] = []
        self._memos: list[tuple[Any, dict[Any, Any], set[Any]]] = []
        # The variable that leads to a value, by the id of that.
        self._origins: dict[int, Variable] = {}
        self._modules = set(sys.modules)

    def note_place(self, variable: Variable, *, has_attributes: bool = False) -> None:
        """Notes the variable and all others in its place."""
        if id(variable.place) not in self._places:
            self._places[id(variable.place)] = variable, dict(variable.entries), has_attributes

    def note_origin(self, variable: Variable) -> None:
        self._origins.setdefault(id(variable.get()), variable)

    def find_origin(self, value: Any) -> Variable:
        """A variable that leads to the value. It is a new one if none is known."""
        return self._origins.get(id(value)) or Variable({"outside": value}, "outside")

    def note_container(self, value: Any) -> None:
        origin = self.find_origin(value)
        for _, holder in holders_in(value, with_grads=False):
            self._containers.append((holder, origin))
            for inner in holder.entries.values():
                self._origins.setdefault(id(inner), origin)

    def note_memo(self, function: Any) -> list[Any]:
        """Notes a function under `lru_cache`, which must keep no stand-in. Lists what it has."""
        inner = [x for x in gc.get_referents(function) if x is not vars(function)]
        # A cache with a limit lists its results first, and then the dictionary that finds them.
        memo = next(x for x in reversed(inner) if type(x) is dict)
        self._memos.append((function, memo, set(memo)))
        return [*memo.values(), *(x for x in inner if x is not memo)]

    def undo(self, assigned: Collection[str], named: Collection[str]) -> list[Variable]:
        """Lists the variables that lead to a change.

        The code can have changed only the variables in `assigned` and the attributes in `named`.
        Any other difference is another thread's doing.
        """
        for function, memo, keys in self._memos:
            if (new := memo.keys() - keys) and hides_stand_ins(function, depth=6):
                Dictionary(memo).update(dict.fromkeys(new, MISSING))
        # What an import has done would not happen again in the next attempt.
        imported = map(sys.modules.get, sys.modules.keys() - self._modules)
        if not all(is_installed(x) for x in imported if isinstance(x, types.ModuleType)):
            return []
        changed = []
        for like, olds, has_attributes in self._places.values():
            names = named if has_attributes else assigned
            for name in [x for x in olds | dict(like.entries) if x in names]:
                variable, old = replace(like, name=name), olds.get(name, MISSING)
                if variable.identity not in self._roots and not is_same(old, variable.get()):
                    variable.set(old)
                    changed.append(variable)
        for holder, origin in self._containers:
            if not _is_alike(holder.entries, holder.read()):
                holder.write(holder.entries)
                changed.append(origin)
        return changed
