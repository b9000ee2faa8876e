"""Puts a snapshot and its parameters in the form that a trace's guards check.

That form is a `key`, which has to be equal, and a flat list of `values`: the snapshot's numbers,
and then the sizes, strides and offsets of its tensors. A trace takes each value as fixed or as
symbolic. For a module with `self.step = 7` and a 2x3 buffer, they are [7, 2, 3, 3, 1, 0].
"""

import bisect
import functools
from collections.abc import Iterator
from typing import Any

from ballast.frontend._ir.recorder import Tensor
from ballast.frontend._state.parameters import Parameter, overlap
from ballast.frontend._state.snapshot import Slot, Snapshot, Watch


class Scope:
    """Some objects and their tensors at one moment."""

    def __init__(self, snapshot: Snapshot, parameters: list[Parameter]) -> None:
        self.snapshot, self.parameters = snapshot, parameters
        # Where the sizes, strides and storage offset of each tensor are in `values`, by its id. For
        # a parameter with views, the number of its elements is followed by their offsets.
        self.starts: dict[int, int] = {}
        # The list stays the snapshot's own, in which a `Watch` updates the numbers.
        self.values: list[Any] = snapshot.numbers
        self.key = snapshot.key
        for tensor, _ in snapshot.list_tensors():
            self.starts[id(tensor)] = len(self.values)
            self.values += *tensor.shape, *tensor.stride(), tensor.storage_offset()
        for each in parameters:
            self.key.append([(member.name, member.offset is None) for member in each.members])
            if offsets := [x.offset for x in each.members if x.offset is not None]:
                self.starts[id(each)] = len(self.values)
                self.values += each.memory.numel(), *offsets

    @functools.cached_property
    def watch(self) -> Watch:
        return Watch(self.snapshot)

    @functools.cached_property
    def names(self) -> set[str]:
        """The names of the parameters and of their views."""
        return {name for each in self.parameters for name in each.names}

    @functools.cached_property
    def paths(self) -> set[str]:
        """The paths of the objects."""
        return {slot.path for _, _, slot in self.snapshot.objects}

    @functools.cached_property
    def _by_address(self) -> tuple[list[int], list[Parameter]]:
        ordered = sorted(
            filter(lambda x: x.addresses, self.parameters), key=lambda x: x.addresses[0]
        )
        return [each.addresses.stop for each in ordered], ordered

    def find_overlaps(self, addresses: range) -> Iterator[Parameter]:
        ends, ordered = self._by_address
        at = bisect.bisect_right(ends, addresses.start)
        while at < len(ordered) and overlap(ordered[at].addresses, addresses):
            yield ordered[at]
            at += 1

    def slot_of(self, tensor: Tensor) -> Slot:
        return self.snapshot.objects[self.snapshot.positions[id(tensor)]][2]
