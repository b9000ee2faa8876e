"""Lets a trace append to a list without depending on what the list has.

`self.losses.append(loss.item())` gives each call a longer list, and so would need a new trace each
time. Once a trace has only appended to a list, later snapshots leave out its entries, and later
traces get a `Sink` in its place. Any other use of that ends the trace, and the list is state like
any other from then on.
"""

from typing import Any, NoReturn

from ballast.frontend._ir.builder import Builder
from ballast.frontend._state.holders import Log
from ballast.frontend._state.state import Restart


class Sink:
    """Stands in for the list of `holder`, and collects what is appended in `added`."""

    def __init__(self, holder: Log, builder: Builder, added: list[Any]) -> None:
        self._holder, self._builder, self._added = holder, builder, added

    def append(self, item: Any) -> None:
        # A branch or a loop of the IR is traced once, however often it runs.
        if self._builder.block.parent:
            self._refuse()
        self._added.append(item)

    def extend(self, items: Any) -> None:
        for item in items:
            self.append(item)

    def __iadd__(self, items: Any) -> "Sink":  # type: ignore[misc]
        self.extend(items)
        return self

    def _refuse(self, *_: Any) -> NoReturn:
        raise Restart(lambda state: state.remove_logs([self._holder.role]))

    __getattr__ = __len__ = __iter__ = __getitem__ = __setitem__ = __delitem__ = _refuse
    __add__ = __radd__ = __mul__ = __eq__ = __ne__ = __repr__ = __format__ = __hash__ = _refuse
    __class__ = property(_refuse)
