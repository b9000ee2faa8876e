"""What a traced tensor can stand for: a storage, or a view of one. `recorder` keeps these."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ballast.frontend._ir.builder import Block, Value
from ballast.frontend._ir.scalars import Number

# Emits the ops that make one reference from another.
Derive = Callable[[Value], Value]


@dataclass(eq=False)
class View:
    """A reference that is emitted only where something uses it. Most views never are."""

    # The view that this one is derived from, or None for the storage itself.
    source: "View | None"
    derive: Derive
    # The reference as it was last emitted, and the block that has it.
    emitted: tuple[Value, Block] | None = None


@dataclass(eq=False)
class Storage:
    """The memory of a parameter, an argument or a temporary, which its views share."""

    # The contents until the storage is referenced, and the reference.
    value: Value
    ref: Value
    block: Block
    location: str
    # A fake tensor over all of the storage, for the ops that address it by strides.
    layout: Any
    # The parameter's symbol, if the storage is a parameter.
    parameter: str | None = None
    # Whether the block's argument is the reference, and not the value.
    by_reference: bool = False
    # Whether an op of the trace made it. Writing all of such a storage only replaces `value`.
    is_temporary: bool = False
    # Whether any op reads or writes it.
    is_used: bool = False
    # Its views in other shapes, by their sizes. A read and a write share one, to stay in place.
    reshaped: dict[tuple[Any, ...], View] = field(default_factory=dict)
    # Whether any op uses `ref`. From then on `value` may be out of date.
    is_referenced: bool = False
    # Whether the trace depends on the storage offset, as after `as_strided`.
    is_addressed: bool = False
    # Whether it was recorded as a copy, although eager gives a view for some run-time sizes.
    may_be_view: bool = False
    # The value of `Recorder.writes` after the last write to this storage, or 0 if there was none.
    last_write: int = 0
    # `cond`, `while_loop` and `conj` return copies in the IR, where eager returns the same memory.
    # For such a copy, these are the storages that eager might have returned. A write that would
    # show the difference is refused.
    originals: list["Storage"] = field(default_factory=list)
    # The storages that have this one among their `originals`.
    copies: list["Storage"] = field(default_factory=list)
    # For a copy: whether an original has been written since, and whether a loop reads the copy.
    is_stale: bool = False
    is_read_in_loop: bool = False

    def render(self) -> list[str]:
        """The op that defines `ref` from `value`, or `value` from `ref`, if one is needed."""
        value, ref, kind = self.value.name, self.ref.name, self.value.type
        if self.by_reference:
            return [f"{value} = ballast.read {ref} : {kind.tensor} {self.location}"]
        if not self.is_referenced:
            return []
        if self.parameter:
            return [f"{ref} = ballast.get {self.parameter} : {kind.ref} {self.location}"]
        return [f"{ref} = ballast.var {value} : {kind.tensor} {self.location}"]

    @property
    def argument(self) -> tuple[str, str]:
        """The name and type of the block argument that this storage comes from."""
        kind = self.value.type
        return (self.ref.name, kind.ref) if self.by_reference else (self.value.name, kind.tensor)


@dataclass(frozen=True)
class Place:
    """What one traced tensor stands for: a storage, or a view of it."""

    storage: Storage
    # None if the tensor is the whole storage.
    view: View | None
    block: Block
    # The bytes to add to the fake tensor's storage offset, which leaves out run-time positions. It
    # is None if a tensor of indices chooses the elements.
    shift: Number | None = field(default=0, compare=False)
