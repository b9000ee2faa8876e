"""Keeps a store's parameters the same as the tensors that the state has now.

Tensors appear, vanish and change their sizes, while a parameter's shape is fixed once it has a
value. So a parameter that no longer fits is *withdrawn* from the store. If it is needed again, also
with other dynamic sizes, it is reinstated, and the programs that use it work as before.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import torch
from torch.utils.dlpack import to_dlpack

from ballast import _declaring
from ballast._state import Store
from ballast._store import Array
from ballast.frontend._ir.recorder import Tensor
from ballast.frontend._state.parameters import Declaration, Parameter


def fits(declaration: Declaration, parameter: Parameter, like: Declaration) -> bool:
    """Whether the parameter can have `declaration`, given that it can have `like`."""
    shape, wanted = parameter.memory.shape, declaration.type.shape
    if (declaration.aliases, declaration.views) != (like.aliases, like.views):
        return False
    if declaration.type.element != like.type.element or len(wanted) != len(shape):
        return False
    return all(size in (None, actual) for size, actual in zip(wanted, shape, strict=True))


class Bindings:
    """The parameters of a store that belong to a compiled function."""

    def __init__(self) -> None:
        self.live: dict[str, tuple[Declaration, Parameter]] = {}
        self._withdrawn: dict[Declaration, int] = {}
        self._written: dict[tuple[str, ...], list[Tensor]] = {}

    def arrange(
        self,
        store: Store,
        wanted: Mapping[str, tuple[Declaration, Parameter]],
        before_leaving: Callable[[Collection[str]], None],
    ) -> None:
        """`before_leaving` is told the names of the parameters that are about to be withdrawn."""
        native, live = store._native, self.live
        self._written = {}

        def describe(entry: tuple[Declaration, Parameter] | None) -> object:
            return entry and (entry[1].memory.shape, entry[1].memory.dtype, entry[0])

        changed = [name for name, entry in live.items() if wanted.get(name) != entry]
        leaving = {name for name in changed if describe(wanted.get(name)) != describe(live[name])}
        if leaving:
            before_leaving(leaving)
        # The store refuses bindings that overlap. Two tensors may have traded places, so each
        # parameter that has moved first leaves its old place.
        unbound = set()
        for name in changed:
            declaration, old = live[name]
            if name in leaving:
                self._withdrawn[declaration] = native.withdraw(name)
                del live[name]
                for each in (name, *declaration.aliases):
                    del store._canonical[each]
            elif old.addresses != wanted[name][1].addresses or not old.addresses:
                native.unbind(name)
                unbound.add(name)
            else:
                live[name] = wanted[name]
        entering = [entry for name, entry in wanted.items() if name not in live]
        self._declare(store, entering)
        for name in (*unbound, *(declaration.name for declaration, _ in entering)):
            live[name] = wanted[name]
            native.bind(name, Array.from_capsule(to_dlpack(wanted[name][1].memory)), False)

    def _declare(self, store: Store, entering: Sequence[tuple[Declaration, Parameter]]) -> None:
        plain, with_views = [], []
        for each, parameter in entering:
            if (known := self._withdrawn.pop(each, None)) is not None:
                store._native.reinstate(known)
            elif each.views:
                with_views += each.render()
            else:
                # The IR's integers are signless.
                dtype = torch.int8 if (dtype := parameter.memory.dtype) == torch.uint8 else dtype
                facts = each.name, dtype, each.type.shape, each.aliases, each.trainable
                plain.append(_declaring.parameter(*facts))
        if plain:
            store._native.declare(plain)
        if with_views:  # Only a program can declare those.
            Store.load_program(store, "\n".join(with_views))
        for each, _ in entering:
            store._canonical.update(dict.fromkeys((each.name, *each.aliases), each.name))

    def note_writes(self, names: Iterable[str], canonical: Mapping[str, str]) -> None:
        """Tells autograd of writes, so that it refuses a stale backward pass."""
        if (key := tuple(names)) not in self._written:
            own = (canonical[name] for name in key if canonical.get(name) in self.live)
            members = (member for name in own for member in self.live[name][1].members)
            self._written[key] = list({id(x.tensor): x.tensor for x in members}.values())
        if tensors := self._written[key]:
            torch.autograd.graph.increment_version(tensors)
