"""Decides which numbers and sizes a trace takes as symbolic, so that one program serves them all.

The sizes and integers among the arguments are symbolic from the start. Anything else becomes so
once it has been seen to change: from one trace to the next, or by `forward` itself.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export.dynamic_shapes import Dim, _DimHint, _DimHintType, _StaticDim
from torch.utils import _pytree as pytree

from ballast._error import Error
from ballast.frontend._ir.recorder import Tensor
from ballast.frontend._state.arguments import Arguments, Signature
from ballast.frontend._state.holders import join
from ballast.frontend._state.scope import Scope
from ballast.frontend._state.snapshot import Slot
from ballast.frontend._state.state import OWN, PASSED, Call

# A scheduler may keep a learning rate for a long time before it first changes it.
_LEARNING_RATE = ".param_groups.*.lr"


def _is_dynamic(dim: Any) -> bool:
    if isinstance(dim, _DimHint):
        return bool(dim.type != _DimHintType.STATIC)
    if dim is None or type(dim) is int or isinstance(dim, Dim):
        return isinstance(dim, Dim) and not isinstance(dim, _StaticDim)
    raise Error(f"dynamic_shapes has {dim!r} for a dimension; give a Dim, an integer or None")


def _match(path: str, value: Any, given: Any) -> Iterator[tuple[str, Any]]:
    """Pairs each path among the arguments with the list of its dimensions, or with one for all."""
    if isinstance(given, (dict, list, tuple)):
        entries = given if isinstance(given, dict) else dict(enumerate(given))
        if isinstance(value, torch.Tensor):
            rank = value.dim()
            if not all(type(dim) is int and -rank <= dim < rank for dim in entries):
                raise Error(f"dynamic_shapes has {given!r} for {path!r}, which has rank {rank}")
            yield path, [entries.get(dim, entries.get(dim - rank)) for dim in range(rank)]
            return
        held = dict(enumerate(value)) if isinstance(value, (list, tuple)) else value
        if not isinstance(held, Mapping) and type(value) in pytree.SUPPORTED_NODES:
            held = vars(value)
            entries = entries if isinstance(given, dict) else dict(zip(held, given, strict=False))
        if not isinstance(held, Mapping) or not entries.keys() <= held.keys():
            raise Error(f"dynamic_shapes has {given!r} for {path or 'the arguments'}, which differ")
        for key, each in held.items():
            yield from _match(join(path, key), each, entries.get(key))
    else:
        _is_dynamic(given)
        yield path, given


def _by_name(signature: Signature, arguments: Arguments, shapes: Sequence[Any]) -> Any:
    """Turns a tuple with an entry for each argument into a dictionary."""
    if len(shapes) == len(arguments.named):
        return dict(zip(arguments.named, shapes, strict=True))
    # `forward(self, *args)` may have an entry for each of `args`.
    try:
        return signature.bind(shapes, {}).named
    except Error:
        raise Error(
            f"dynamic_shapes has {len(shapes)} entries, not one for each argument"
        ) from None


class Varying:
    """What is symbolic in the traces of one function.

    `shapes` is true or false for all arguments, or says it for each as `torch.export` does. With
    `learns`, whatever changes becomes symbolic too.
    """

    def __init__(
        self, signature: Signature, arguments: Arguments, shapes: Any, *, learns: bool
    ) -> None:
        self._learns, self._default = learns, shapes is True
        self._has_fixed_sizes = shapes is False
        # What `dynamic_shapes` says, by the path of a tensor or of anything that holds some.
        self._given: dict[str, Any] = {}
        if isinstance(shapes, (tuple, list)):
            shapes = _by_name(signature, arguments, shapes)
        if isinstance(shapes, dict):
            self._given = dict(_match("", arguments.named, shapes))
        elif not isinstance(shapes, bool):
            raise Error(f"dynamic_shapes is a bool, a tuple or a dictionary, not {shapes!r}")
        # The roles of the numbers that vary, and with a dimension those of the sizes.
        self._roles: set[tuple[str, int | None]] = set()
        self._last: dict[tuple[int, str, int | None], Any] = {}

    def add(self, role: str, dim: int | None = None) -> bool:
        """Notes that a number or a size varies, and says whether that is new."""
        count = len(self._roles)
        self._roles.add((role, dim))
        return len(self._roles) > count

    def compare(self, call: Call) -> None:
        """Learns from what differs between this call and the last one that was traced."""

        def note(level: int, slot: Slot, dim: int | None, value: Any) -> None:
            if self._last.setdefault(key := (level, slot.path, dim), value) != value:
                self._last[key] = value
                self.add(slot.role, dim)

        for level, scope in enumerate(call.scopes):
            for slot, number in zip(scope.snapshot.number_slots, scope.values, strict=False):
                note(level, slot, None, number)
            for tensor, slot in scope.snapshot.list_tensors():
                for dim, size in enumerate(tensor.shape):
                    note(level, slot, dim, size)

    def has_number(self, level: int, slot: Slot) -> bool:
        if level == PASSED and type(slot.value) is int and not slot.holder.is_fixed:
            return True
        role = slot.role
        return self._learns and ((role, None) in self._roles or role.endswith(_LEARNING_RATE))

    def name_size(self, level: int, slot: Slot, at: int) -> object:
        """Equal sizes with one name share a symbol, unless it is None. Strides follow sizes."""
        return None if level == PASSED else (slot.role, at)

    def find_dims(self, level: int, slot: Slot, rank: int) -> list[Any] | None:
        """What `dynamic_shapes` has for each dimension of a tensor, if it speaks of it."""
        path = slot.path if level != OWN and self._given else ""
        while path and path not in self._given:
            path = path.rpartition(".")[0]
        if not path:
            return None
        dims = self._given[path]
        return (dims + [None] * rank)[:rank] if isinstance(dims, list) else [dims] * rank

    def find_sizes(self, level: int, scope: Scope, tensor: Tensor) -> list[bool]:
        """Says for each dimension whether its size varies. PyTorch fixes the sizes 0 and 1."""
        slot, dims = scope.slot_of(tensor), range(tensor.dim())
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
        if self._has_fixed_sizes or not is_plain or not (self._learns or level == PASSED):
            return [False for _ in dims]
        if (given := self.find_dims(level, slot, len(dims))) is not None:
            varies = list(map(_is_dynamic, given))
        else:
            is_weight = slot.holder.is_fixed or isinstance(tensor, torch.nn.Parameter)
            role, marked = slot.role, getattr(tensor, "_dynamo_static_indices", ())
            is_default = self._default and level != OWN and not is_weight
            varies = [x not in marked and (is_default or (role, x) in self._roles) for x in dims]
        # An argument's strides may vary even if its sizes do not.
        return [varies[x] and (level == PASSED or tensor.shape[x] > 1) for x in dims]
