"""Keeps the scopes of a compiled function up to date from call to call.

A call has three, because they change at different rates, and a snapshot takes time:

    own      what the function or module holds          changes rarely
    given    the objects among the arguments            changes with the cache
    passed   the other arguments                        is new in each call
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ballast._error import Error
from ballast.frontend._state.arguments import Arguments, is_object
from ballast.frontend._state.holders import Dictionary, Holder, are_same, join
from ballast.frontend._state.parameters import Parameter, find_parameters, require_plain
from ballast.frontend._state.scope import Scope
from ballast.frontend._state.snapshot import Snapshot
from ballast.frontend._state.variables import Roots, Variable, Variables

# The position of each scope in a call.
OWN, GIVEN, PASSED = range(3)


class Restart(BaseException):
    """Ends a trace that needs more of the state than its scopes have, which `widen` adds.

    It is no `Exception`, so that an `except` in the model does not catch it.
    """

    def __init__(self, widen: Callable[["State"], None]) -> None:
        self.widen = widen


@dataclass(frozen=True)
class Call:
    arguments: Arguments
    scopes: tuple[Scope, Scope, Scope]
    with_grads: bool

    def find(self, value: Any) -> tuple[int, int] | None:
        """The scope that has an object, and its position there."""
        for level, scope in enumerate(self.scopes):
            if (at := scope.snapshot.positions.get(id(value))) is not None:
                return level, at
        return None

    def get(self, level: int, at: int) -> Any:
        return self.scopes[level].snapshot.objects[at][0]


class State:
    """What outlives a call: all that the function holds, and the objects that it was last given.

    With `aligns`, a tensor is moved if a program could not use its memory.
    """

    def __init__(self, function: Any, names: Iterable[str], *, aligns: bool) -> None:
        self.function, self.roots, self._aligns = function, Roots(function), aligns
        # The objects among the arguments, by path.
        self.objects: dict[str, Any] = {}
        self.with_grads = False
        # The `names` of the signature, and those of any other arguments that calls have had.
        self._arguments = set(names)
        # The roles of the lists that calls only append to, and of those that they have read too.
        self._logs: set[str] = set()
        self._read_logs: set[str] = set()
        self._own: Scope | None = None
        self._given: Scope | None = None
        # Whether the given objects are in the own scope, since they share memory with it.
        self._is_merged = False

    def include_grads(self) -> None:
        """Makes gradients state, from now on."""
        if not self.with_grads:
            self.with_grads, self._own = True, None

    def include_attributes(self, names: Collection[str]) -> None:
        """Makes these attributes of a method's object state, from now on."""
        self.roots.names.update(names)
        self.roots.added += names
        self._own = None

    def include_variables(self, variables: Iterable[Variable]) -> None:
        """Makes these variables state, from now on."""
        self.roots.include(variables)
        self._own = None

    def add_logs(self, roles: Iterable[str]) -> None:
        if new := set(roles) - self._read_logs - self._logs:
            self._logs, self._own = self._logs | new, None

    def remove_logs(self, roles: Iterable[str]) -> None:
        self._read_logs.update(roles)
        self._logs, self._own = self._logs - self._read_logs, None

    def _take(
        self, roots: list[Holder], earlier: Sequence[Snapshot], stops: Any = None
    ) -> Snapshot:
        return Snapshot(
            roots,
            earlier,
            with_grads=self.with_grads,
            logs=self._logs,
            hide=self.roots.hide_unnamed,
            stops=stops,
        )

    def _look(self, roots: list[Holder], own: Scope | None = None) -> Scope:
        while True:
            snapshot = self._take(roots, [own.snapshot] if own else [])
            parameters = find_parameters(snapshot, own.names if own else ())
            if not self._aligns or not sum(map(Parameter.align, parameters)):
                scope = Scope(snapshot, parameters)
                _ = scope.watch
                return scope

    def _follow_own(self) -> Scope:
        if self._own is None or not self._own.watch.refresh():
            self._own, self._given, self._is_merged = None, None, False
            self._own = self._look([Variables(self.roots.variables.target)])
        return self._own

    def _follow_given(self, own: Scope) -> tuple[Scope, Scope]:
        if self._given is None or not self._given.watch.refresh():
            self._given = None
            given = self._look([Dictionary(self.objects)], own)
            if any(True for x in given.parameters for _ in own.find_overlaps(x.addresses)):
                roots = [Variables(self.roots.variables.target), Dictionary(self.objects)]
                own = self._own = self._look(roots)
                given, self._is_merged = self._look([Dictionary({})], own), True
            self._given = given
        return own, self._given

    def follow(self) -> tuple[Scope, Scope]:
        """The own and the given scope now. One that has not changed stays the same object."""
        return self._follow_given(self._follow_own())

    def check_prefixes(self, tag: str, prefixes: Iterable[str]) -> None:
        """Refuses a name that leads nowhere, since a tag over nothing would undo nothing."""
        if not (wanted := list(prefixes)):
            return
        paths = {*self._arguments}
        for scope in self.follow():
            paths |= scope.names
            paths.update(
                join(x.path, key)
                for x in scope.snapshot.holders
                for key in x.entries
                if type(key) in (str, int)
            )
        for prefix in wanted:
            if prefix not in paths and str(prefix).partition(".")[0] not in self._arguments:
                raise Error(
                    f"tag {tag!r} covers {prefix!r}, which is no argument, attribute or tensor"
                )

    def enter(self, arguments: Arguments) -> Call:
        """Makes the objects among the arguments the given ones."""
        self._arguments.update(arguments.named)
        if self._is_merged:
            self._own = None
        own = self._follow_own()

        def look(*earlier: Snapshot) -> Snapshot:
            return self._take([Dictionary(arguments.named)], earlier, is_object)

        passed = look(own.snapshot)
        # An argument may be named like an attribute or a variable that holds another object.
        objects = {
            join(slot.path, "given" if slot.path in own.paths else ""): slot.value
            for slot in passed.frontier
        }
        old = self.objects
        if list(objects) != list(old) or not are_same(objects.values(), old.values()):
            self.objects, self._given = objects, None
        try:
            own, given = self._follow_given(own)
            if self._is_merged or not given.snapshot.positions.keys().isdisjoint(passed.positions):
                passed = look(own.snapshot, given.snapshot)
            for tensor, slot in passed.list_tensors():
                require_plain(f"argument {slot.path!r}", tensor)
        except Exception:
            self.objects, self._given = old, None
            raise
        return Call(arguments, (own, given, Scope(passed, [])), self.with_grads)
