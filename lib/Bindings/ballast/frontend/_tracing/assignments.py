"""Records what an exported `forward` changes in Python objects, as far as IR can say it.

Nothing runs beside an exported function that could repeat a change. But `self.mean = new` has the
effect of a write to the parameter at the end of the function, unless it changes the tensor's type
or which tensors share memory. Any other change is refused.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ballast._error import Error
from ballast.frontend._ir.recorder import Recorder, Tensor, tensor_type
from ballast.frontend._state.holders import MISSING, Autograd, is_same
from ballast.frontend._state.state import PASSED, Call
from ballast.frontend._tracing.changes import Change
from ballast.frontend._tracing.inputs import Inputs

_INSTEAD = "which exported IR cannot do; use frontend.compile, or"


def _is_same_constant(old: Any, new: Any) -> bool:
    """Whether an attribute was only set to an equal number or list, which is allowed."""
    (olds, before), (news, after) = pytree.tree_flatten(old), pytree.tree_flatten(new)
    return before == after and all(map(is_same, news, olds))


def _refuse(path: str, old: Any, new: Any) -> None:
    if any(isinstance(x, torch.Tensor) for x in pytree.tree_leaves([old, new])):
        raise Error(
            f"forward adds or removes the tensor {path!r}, {_INSTEAD} allocate it beforehand and "
            "update it in place"
        )
    if old is MISSING:
        raise Error(f"forward adds {path!r}, {_INSTEAD} call the module once if that sets it up")
    if not _is_same_constant(old, new):
        raise Error(
            f"forward changes {path!r}, which is not a tensor, {_INSTEAD} keep it in a buffer"
        )


class Assignments:
    """Made before `forward` runs, since an assignment to `data` changes what a stand-in is."""

    def __init__(self, recorder: Recorder, call: Call, inputs: Inputs) -> None:
        self._recorder, self._call, self._inputs = recorder, call, inputs
        # By the id of a real tensor: its name, a fake of its memory, and how many share that.
        self._members: dict[int, tuple[str, Tensor, int]] = {}
        for declared in inputs.parameters:
            members = {id(x.tensor): x for x in reversed(declared.parameter.members)}
            for key, member in members.items():
                fake = inputs.stand_ins.fake(member.tensor)
                old = recorder.put(recorder.duplicate(fake), recorder.place(fake))
                self._members[key] = member.name, old, len(members)

    def _list(self, changes: Sequence[Change]) -> dict[int, Tensor]:
        """The new value for each real tensor that was replaced, by its id."""
        scopes, assigned = self._call.scopes, dict[int, Tensor]()
        holders = Counter(id(x.value) for scope in scopes for x in scope.snapshot.tensor_slots)
        for change in changes:
            if change.holder in scopes[PASSED].snapshot.holders:
                raise Error(
                    f"forward changes the entries of argument {change.holder.path!r}, {_INSTEAD} "
                    "let it work on a copy"
                )
            for key in change.keys:
                old, new = change.sides_of(key)
                if isinstance(change.holder, Autograd) and key == "data":
                    assigned.setdefault(id(change.holder.target), new)
                elif not (isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor)):
                    _refuse(change.path_of(key), old, new)
                elif old is not new and holders[id(old)] > 1:
                    path = change.path_of(key)
                    raise Error(f"forward assigns to {path!r}, which is tied; use copy_")
                else:
                    assigned[id(old)] = self._inputs.stand_ins.fake(new)
        return assigned

    def write(self, changes: Sequence[Change]) -> None:
        recorder, place = self._recorder, self._recorder.place
        updates = [(*self._members[key], new) for key, new in self._list(changes).items()]
        updates = [(name, x, count, y) for name, x, count, y in updates if place(x) != place(y)]
        holders = Counter(declared.storage for declared in self._inputs.parameters)
        holders.subtract(place(old).storage for _, old, _, _ in updates)
        holders.update(place(new).storage for _, _, _, new in updates)
        for name, old, sharers, new in updates:
            if (new.dtype, tensor_type(new)) != (old.dtype, tensor_type(old)):
                raise Error(
                    f"forward replaces {name!r}, a {old.dtype} tensor of shape {list(old.shape)}, "
                    f"by a {new.dtype} tensor of shape {list(new.shape)}; "
                    "a parameter keeps its type in exported IR"
                )
            if sharers > 1 or holders[place(new).storage] > 1:
                raise Error(
                    f"forward assigns to {name!r}, and so changes which of the module's tensors "
                    "share memory; use copy_"
                )
        values = [recorder.read(new) for _, _, _, new in updates]
        for (_, old, _, _), value in zip(updates, values, strict=True):
            recorder.write(old, value)
