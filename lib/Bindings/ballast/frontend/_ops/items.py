"""Records `item()` so that the trace knows how two integers from tensors are related.

With a tensor `p`, the bounds of `x[p : p + 1]` are the items of two tensors. If each had a symbol
of its own, the slice's length would be unknown, and it could not be broadcast. So an integer that
is read again keeps its symbol, and the item of `p + 1` is that symbol plus one.
"""

from collections.abc import Sequence
from typing import Any

import torch

from ballast.frontend._ir.recorder import Op, Recorder, Tensor, aten
from ballast.frontend._ir.scalars import Number

_POSITION = 0, torch.int64
_SIGNS = {aten.add: 1, aten.sub: -1}
# Python's integers are checked for overflow, while a tensor's wrap around, as those of a hash do.
_MAX_STEP = 2**31


def _name_contents(recorder: Recorder, tensor: Tensor) -> tuple[Any, ...]:
    """A key that holds until the tensor is written.

    It holds in one block only, since what a branch assumes of a number need not be true outside.
    """
    place = recorder.place(tensor)
    storage = place.storage
    return id(tensor), place, storage.last_write, storage.is_stale, recorder.builder.block


def note_sum(
    recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any], result: Any
) -> None:
    """Remembers the operands, if the op adds a Python integer to a scalar integer tensor."""
    if op.overloadpacket not in _SIGNS or len(args) != 2 or kwargs:
        return
    source, step = args
    is_step = type(step) is torch.SymInt or (type(step) is int and abs(step) < _MAX_STEP)
    if is_step and isinstance(source, torch.Tensor) and (source.dim(), source.dtype) == _POSITION:
        parts = source, _name_contents(recorder, source), _SIGNS[op.overloadpacket] * step
        recorder.memo["sum", _name_contents(recorder, result)] = parts


def record_item(recorder: Recorder, tensor: Tensor) -> Number:
    if (tensor.dim(), tensor.dtype) != _POSITION:
        return recorder.item(tensor)
    memo, contents, total = recorder.memo, _name_contents(recorder, tensor), 0
    while ("item", contents) not in memo:
        source, before, step = memo.get(("sum", contents), (None, None, 0))
        if source is None or before != _name_contents(recorder, source):
            memo["item", contents] = recorder.item(tensor)
        else:
            tensor, contents, total = source, before, total + step
    return memo["item", contents] + total
