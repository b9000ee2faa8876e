"""Runs `forward` once on fake tensors, and returns the IR of what it did.

    def forward(self, x, n):        ballast.parameter @total : tensor<4xf32>
        if n > 0:                   func.func @forward(%x: tensor<4xf32>, %n: i64) {
            self.total += x           cf.assert ..., "the module was traced for n > 0"
                                      %total = ballast.get @total
                                      ...
                                      ballast.inplace %total = %sum
                                      return
                                    }

The tracer makes a stand-in for each of the module's tensors and each argument, and runs the module
under the modes. It then undoes any assignment to the module's attributes, and records those of
tensors as writes. The guards and the function's signature come last, because only then is it known
which branches were taken, and which arguments are written and so have to be references.
"""

import re
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree

from ballast._error import Error
from ballast._interop import span
from ballast.frontend._ir.builder import Value, symbol
from ballast.frontend._ir.recorder import Recorder, Storage, Tensor, tensor_type
from ballast.frontend._ir.scalars import SYMBOLIC, Expression
from ballast.frontend._ops.control import with_operands
from ballast.frontend._source import UnsupportedError, located, raising_lines
from ballast.frontend._state.holders import MISSING
from ballast.frontend._state.outside import OutsideState
from ballast.frontend._state.parameters import ModuleState
from ballast.frontend._state.snapshot import CONSTANTS, Change, Snapshot, is_same, reach_of_hooks
from ballast.frontend._tracing.arguments import Arguments, is_dynamic
from ballast.frontend._tracing.function_mode import FunctionMode
from ballast.frontend._tracing.op_mode import OpMode
from ballast.frontend._tracing.python_numbers import as_in_python
from ballast.frontend._tracing.results import Given, Results
from ballast.frontend._tracing.stand_ins import StandIns
from ballast.frontend._tracing.watch import PythonWatcher

# The function's name. Every module has a method `forward`, so no parameter can have this name.
ENTRY = "forward"

# One trace runs at a time, since torch-mlir's child process and the patches to PyTorch are global.
_tracing = threading.RLock()


@dataclass(frozen=True)
class Trace:
    """The IR of one run of `forward`, and the conditions under which it holds for another call."""

    ir: str
    # The output's template; see `results`.
    output: Any
    outside: OutsideState
    # The next three fields go by position among the arguments' leaves. `offsets` has the storage
    # offsets that the trace depends on, and `symbols` the symbol of each integer.
    written_arguments: list[int]
    offsets: dict[int, int]
    symbols: dict[int, Expression]
    # The conditions on `symbols` under which Python takes the same branches.
    guards: list[Expression]
    # Positions in `ModuleState.parameters`.
    written_parameters: list[int]
    # The names of the tensors that `forward` assigns to. The value is true for `x.data = ...`.
    assigned: dict[str, bool]

    def admits(self, leaves: Sequence[Any]) -> bool:
        """Whether the trace holds for these arguments, and for the state outside the module now."""
        values = {name: leaves[at] for at, name in self.symbols.items()}
        has_offsets = all(leaves[at].storage_offset() == x for at, x in self.offsets.items())
        holds = has_offsets and all(guard.xreplace(values) for guard in self.guards)
        return holds and self.outside.is_current()


def _is_same_constant(old: Any, new: Any) -> bool:
    """Whether an attribute was only set to an equal number or list, which is allowed."""
    (olds, before), (news, after) = pytree.tree_flatten(old), pytree.tree_flatten(new)
    return before == after and all(map(is_same, news, olds))


class _Tracer:
    def __init__(self, state: ModuleState) -> None:
        self._state = state
        self._recorder = Recorder()
        self._stand_ins = StandIns()
        self._outside = OutsideState(state.snapshot)
        self._results = Results(self._recorder)
        # The class of each argument, by the id of its stand-in.
        self._classes: dict[int, type] = {}
        self._parameters: list[Storage] = []
        # By the id of a real tensor: its name, its first stand-in, and how many share its memory.
        self._members: dict[int, tuple[str, Tensor, int]] = {}
        self._assigned: dict[str, bool] = {}

    def _imitate(self, real: Tensor) -> Tensor:
        """Makes a fake tensor with the sizes, strides and storage offset of a real one."""
        recorder, offset = self._recorder, real.storage_offset()
        memory = recorder.blank([offset + span(real)], real.dtype)
        fake = recorder.infer(lambda: memory.as_strided(real.shape, real.stride(), offset).detach())
        recorder.caller_owned.add(id(fake))
        return fake

    def _declare_parameters(self) -> None:
        recorder = self._recorder
        for parameter in self._state.parameters:
            whole = self._imitate(parameter.memory)
            storage = recorder.define_argument(whole)
            storage.parameter = symbol(parameter.name)
            self._parameters.append(storage)
            self._results.bases[storage] = Given(parameter.name, is_memory=True), whole
            members = {id(member.tensor): member for member in reversed(parameter.members)}
            for member in members.values():
                fake, view = self._imitate(member.tensor), None
                # Overlapping tensors may have different PyTorch storages, and so unrelated offsets.
                shift = whole.storage_offset() + (member.offset or 0) - fake.storage_offset()
                if member.offset is not None:
                    kind = tensor_type(fake)
                    get = f"ballast.get {symbol(member.name)} : {kind.ref}"
                    view = Value(recorder.builder.assign(get), kind)
                fake.requires_grad_(member.tensor.requires_grad)
                recorder.define_view(fake, whole, view, shift=shift * fake.element_size())
                self._stand_ins.set(member.tensor, fake)
                self._members[id(member.tensor)] = member.name, fake, len(members)
                self._results.tensors[id(fake)] = Given(member.name)

    def _declare_argument(self, position: int, name: str, leaf: Any) -> tuple[Any, Storage | str]:
        """Returns the argument's stand-in, with its storage, or for an integer its SSA name."""
        name = f"%arg{position}.{re.sub(r'[^A-Za-z0-9_]+', '_', name).strip('_')}"
        if not isinstance(leaf, torch.Tensor):
            return self._recorder.scalars.argument(name, leaf), name
        fake = self._imitate(leaf).requires_grad_(leaf.requires_grad)
        if taken := [key for key in vars(leaf) if hasattr(fake, key)]:
            raise Error(f"an argument's attribute {taken[0]!r} has a name that PyTorch uses")
        vars(fake).update(vars(leaf), _is_param=isinstance(leaf, torch.nn.Parameter))
        self._classes[id(fake)] = type(leaf)
        storage = self._recorder.define_argument(fake, f"{name}.value")
        storage.ref = Value(name, storage.ref.type)
        self._results.tensors[id(fake)] = given = Given(position)
        self._results.bases[storage] = given, fake
        return fake, storage

    def _list_assignments(self, changes: list[Change]) -> list[tuple[Tensor, Tensor]]:
        """Lists the module's tensors that `forward` replaced, each with its replacement.

        Any other change to the module is refused.
        """
        holders = Counter(id(tensor) for _, tensor in self._state.snapshot.tensors)
        assigned = {}
        for change in changes:
            old, new = change.old, change.new
            if isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor):
                if holders[id(old)] > 1:
                    raise Error(f"forward assigns to {change.path!r}, which is tied; use copy_")
                assigned[id(old)] = self._stand_ins.fake(new)
            elif any(isinstance(x, torch.Tensor) for x in pytree.tree_leaves([old, new])):
                raise Error(
                    f"forward adds or removes the tensor {change.path!r}; "
                    "allocate it beforehand, and update it in place"
                )
            elif old is MISSING:
                raise Error(
                    f"forward adds {change.path!r}, which is not a tensor, so the program cannot "
                    "add it; keep it in a buffer, or call the module once if that only sets it up"
                )
            elif not _is_same_constant(old, new):
                raise Error(
                    f"forward changes {change.path!r}, which is not a tensor, so the program "
                    "cannot change it; keep it in a buffer"
                )
        tensors = {id(tensor): tensor for _, tensor in self._state.snapshot.tensors}
        pairs = ((x, assigned.get(key, self._stand_ins.fake(x))) for key, x in tensors.items())
        return [(real, new) for real, new in pairs if new is not self._members[id(real)][1]]

    def _write_assignments(self, changes: list[Change]) -> None:
        """Records each `self.x = new` as a write to the parameter at the end of the function.

        That has the same effect unless it changes which tensors share memory, which is refused.
        """
        recorder, updates = self._recorder, []
        for real, new in self._list_assignments(changes):
            name, old, sharers = self._members[id(real)]
            if recorder.place(new) != recorder.place(old):
                updates.append((name, old, new, sharers))
                self._assigned[name] = all(change.old is not real for change in changes)
        holders = Counter(self._parameters)
        holders.subtract(recorder.place(old).storage for _, old, _, _ in updates)
        holders.update(recorder.place(new).storage for _, _, new, _ in updates)
        for name, old, new, sharers in updates:
            if (new.dtype, tensor_type(new)) != (old.dtype, tensor_type(old)):
                raise Error(
                    f"forward replaces {name!r}, a {old.dtype} tensor of shape {list(old.shape)}, "
                    f"by a {new.dtype} tensor of shape {list(new.shape)}; "
                    "a parameter keeps its type"
                )
            if sharers > 1 or holders[recorder.place(new).storage] > 1:
                raise Error(
                    f"forward assigns to {name!r}, and so changes which of the module's tensors "
                    "share memory; use copy_"
                )
        values = [recorder.read(new) for _, _, new, _ in updates]
        for (_, old, _, _), value in zip(updates, values, strict=True):
            recorder.write(old, value)
        # In the output, the old tensor no longer shares the module's memory, and the new one does.
        results = self._results
        for _, old, _, _ in updates:
            del results.tensors[id(old)], results.bases[recorder.place(old).storage]
        for name, old, new, _ in updates:
            results.tensors.setdefault(id(new), Given(name))
            place = recorder.place(new)
            if place.view is None and new.stride() == old.stride():
                results.bases.setdefault(place.storage, (Given(name), new))

    def _return(self, leaf: Any) -> Any:
        if isinstance(leaf, (torch.Tensor, *SYMBOLIC)):
            return self._results.add(self._stand_ins.fake(leaf))
        if isinstance(leaf, CONSTANTS) or self._state.snapshot.holds(leaf):
            return leaf
        raise Error(
            f"forward returns a {type(leaf).__name__}; return tensors, numbers, and lists or "
            "dictionaries of them"
        )

    def _run(self, module: Any, call: Any) -> tuple[Any, list[Change]]:
        """Runs the module. Returns its output, and the changes to its attributes, now undone."""
        recorder, stand_ins = self._recorder, self._stand_ins
        outside = Snapshot(reach_of_hooks(module))
        try:
            with (
                # With oneDNN, an LSTM would be a single op that has no decomposition.
                torch.backends.mkldnn.flags(False, None, None, None),
                # Without this, `torch.cond` hands its branches to Dynamo, which refuses many
                # writes.
                torch.compiler.set_stance("force_eager"),
                OpMode(recorder, stand_ins),
                FunctionMode(recorder, stand_ins, module),
                as_in_python(recorder.scalars),
            ):
                watch = PythonWatcher(self._outside, self._classes)
                output = watch.run(lambda: module(*call.args, **call.kwargs))
        except GuardOnDataDependentSymNode as error:
            raise located(
                "Python needs a value that depends on a tensor's data; use torch.cond for a "
                "branch, torch.while_loop for a loop, and item() for int() or float()",
                raising_lines(error),
            ) from None
        finally:
            changes = self._state.snapshot.roll_back()
            hooked = outside.roll_back()
        if hooked:
            raise Error(
                "a forward hook changes Python state outside the module, which a program cannot "
                "do; remove the hook, or let it write a buffer"
            )
        return output, changes

    def trace(
        self, module: Any, arguments: Arguments, tags: Sequence[str], *, shares: bool
    ) -> Trace:
        recorder = self._recorder
        builder, scalars = recorder.builder, recorder.scalars
        leaves, declared = list(arguments.leaves), dict[int, Storage | str]()
        returned = self._results.returned
        with recorder.fakes:
            self._declare_parameters()
            for at, name in enumerate(arguments.names):
                if is_dynamic(leaves[at]):
                    leaves[at], declared[at] = self._declare_argument(at, name, leaves[at])
            symbols = {at: leaves[at].node.expr for at, x in declared.items() if isinstance(x, str)}
            for at, first in arguments.twins.items():
                leaves[at] = leaves[first]
            start, call = len(builder.block.entries), arguments.rebuild(leaves)
            output, changes = self._run(module, call)
            arguments.require_unchanged(call, leaves)
            scalars.check_assumptions()
            output = pytree.tree_map(self._return, output)
            self._write_assignments(changes)
            if shares:
                output = self._results.share(output)
        self._outside.finish()
        builder.add(with_operands("return", returned))

        # The guards are known only now, but are asserted before any of the module's ops.
        guards = list(dict.fromkeys(guard.expr for guard in scalars.shapes.guards))
        rest, builder.block.entries[start:] = builder.block.entries[start:], []
        for guard in guards:
            text = str(guard)
            for at, name in symbols.items():
                text = re.sub(rf"\b{name}\b", arguments.names[at].replace("\\", r"\\"), text)
            scalars.require_expression(guard, f"the module was traced for {text}")
        builder.block.entries += rest

        storages = {at: x for at, x in declared.items() if isinstance(x, Storage)}
        for storage in storages.values():
            storage.by_reference = storage.last_write > 0
        formals = [(x, "i64") if isinstance(x, str) else x.argument for x in declared.values()]
        signature = ", ".join(f"{name}: {kind}" for name, kind in formals)
        lines = [
            *builder.render_locations(),
            *self._state.declarations,
            *(f"ballast.tag {symbol(tag)}" for tag in tags),
            f"func.func @{ENTRY}({signature}) -> ({', '.join(kind for _, kind in returned)}) {{",
            *builder.block.render(),
            "}\n",
        ]
        return Trace(
            ir="\n".join(lines),
            output=output,
            outside=self._outside,
            written_arguments=[at for at, storage in storages.items() if storage.by_reference],
            offsets={at: x.layout.storage_offset() for at, x in storages.items() if x.is_addressed},
            symbols=symbols,
            guards=guards,
            written_parameters=[at for at, x in enumerate(self._parameters) if x.last_write],
            assigned=self._assigned,
        )


def _check_tags(tags: Sequence[str], state: ModuleState) -> None:
    if isinstance(tags, str):
        raise Error(f"tags is a list of names; write tags=[{tags!r}]")
    taken = {ENTRY, *(parameter.name for parameter in state.parameters)}
    taken.update(member.name for parameter in state.parameters for member in parameter.members)
    for tag in tags:
        if not isinstance(tag, str) or not tag or "\0" in tag:
            raise Error(f"a tag's name is text that is not empty and has no zero byte, not {tag!r}")
        if tag in taken:
            raise Error(f"tag {tag!r} has the name of another tag, of a tensor or of the function")
        taken.add(tag)


def trace(
    module: Any,
    state: ModuleState,
    arguments: Arguments,
    tags: Sequence[str],
    *,
    shares: bool = False,
) -> Trace:
    """Traces `module` on the arguments, and leaves both as they were.

    With `shares`, the IR's function has the extra results that `Results.share` needs.
    """
    _check_tags(tags, state)
    with _tracing, torch.inference_mode(False), torch.no_grad():
        try:
            return _Tracer(state).trace(module, arguments, tags, shares=shares)
        except UnsupportedError as error:
            raise located(f"forward cannot be recorded: {error}", raising_lines(error)) from None
