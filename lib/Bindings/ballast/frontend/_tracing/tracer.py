"""Runs `forward` once on fake tensors, and returns the IR of what it did.

    def forward(self, x, n):        ballast.parameter @total : tensor<4xf32>
        if n > 0:                   func.func @forward(%x: tensor<4xf32>, %n: i64) {
            self.total += x           %total = ballast.get @total
            self.count += n           ...
                                      ballast.inplace %total = %sum
                                      return
                                    }

The tracer makes the stand-ins, runs the function under the modes, and undoes what that changed in
Python objects. For `compile`, the guard `n > 0` goes into the prelude, and the change to `count`
becomes a template. For `export`, the guard becomes an assertion, and the change is refused.

The function's signature comes last, because only then is it known which numbers it needs, and which
arguments are written and so have to be references.
"""

import contextlib
import re
import sys
import types
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch._subclasses import fake_tensor
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree

from ballast._error import Error
from ballast.frontend._ir.builder import symbol
from ballast.frontend._ir.layouts import Order, term
from ballast.frontend._ir.recorder import Recorder
from ballast.frontend._ir.scalars import SYMBOLIC
from ballast.frontend._ops.control import with_operands
from ballast.frontend._source import UnsupportedError, is_optimizer, located, raising_lines
from ballast.frontend._state.holders import CONSTANTS, Dictionary, Holder, role_of
from ballast.frontend._state.outside import GLOBAL_HOOKS, OutsideState
from ballast.frontend._state.parameters import Declaration
from ballast.frontend._state.snapshot import Snapshot
from ballast.frontend._state.state import PASSED, Call, Restart, State
from ballast.frontend._state.variables import read_cell
from ballast.frontend._state.varying import Varying
from ballast.frontend._tracing import scans
from ballast.frontend._tracing.assignments import Assignments
from ballast.frontend._tracing.autograd import Differentiation, Grad
from ballast.frontend._tracing.changes import Baseline, Change
from ballast.frontend._tracing.dims import Dims
from ballast.frontend._tracing.function_mode import FunctionMode
from ballast.frontend._tracing.generators import recording_generator
from ballast.frontend._tracing.inputs import Fixed, Inputs
from ballast.frontend._tracing.messages import Message, Messages
from ballast.frontend._tracing.op_mode import OpMode
from ballast.frontend._tracing.prelude import Guards, Prelude, list_guards
from ballast.frontend._tracing.python_numbers import EAGER_TYPES, Arithmetic
from ballast.frontend._tracing.results import Held, Memory, Results
from ballast.frontend._tracing.shadows import Shadows
from ballast.frontend._tracing.templates import Describer, Update
from ballast.frontend._tracing.watch import PythonWatcher

# The name of the IR's function.
ENTRY = "forward"
# The refusals that go away if the state has the tensor or the optimizer.
_UNHELD = re.compile("neither an argument nor held by the module|state cannot be found")


@dataclass(frozen=True)
class Operand:
    """Where a call finds an argument of the program."""

    path: str
    # A tensor's position among the passed scope's objects, or a number's among the prelude's.
    at: int
    is_tensor: bool = False
    is_written: bool = False
    order: Order | None = None


@dataclass(frozen=True)
class Trace:
    """The IR of one run of `forward`, what else a call does, and when it holds for another call."""

    ir: str
    kernels: Mapping[str, Any]
    generators: Sequence[Any]
    declarations: Mapping[str, Declaration]
    operands: list[Operand]
    written_parameters: set[str]
    guards: Guards
    outside: OutsideState
    output: Any
    updates: list[Update]
    # What the call prints and logs, with the templates of the arguments.
    messages: list[Message]
    # The roles of the entries that the call changes, and the classes of the objects that it makes.
    changed: set[str]
    kinds: set[type]
    # The roles of the lists that it only appends to.
    logs: list[str]


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    """Tells libraries that they are being compiled, so that they do not look at a tensor's data.

    Optimizers are not told, since they would compute in tensors what eager does in Python's floats.
    Nor is it an export, for which transformers would build masks that eager does without.
    """
    is_set = torch.compiler._IS_KEY_IN_TLS

    def is_set_for_caller(key: str) -> bool:
        return bool(is_set(key)) and not is_optimizer(sys._getframe(2).f_code.co_filename)

    with (
        torch.compiler._compile_session_context(),
        mock.patch.object(torch.compiler, "_IS_KEY_IN_TLS", is_set_for_caller),
        # Without this, `torch.cond` hands its branches to Dynamo, which refuses many writes.
        torch.compiler.set_stance("force_eager"),
    ):
        yield


def _list_reach_of_hooks(call: Call) -> list[Holder]:
    """The holders outside the call's scopes that forward hooks can change."""
    snapshots, found = [scope.snapshot for scope in call.scopes], []
    modules = [x for y in snapshots for x, _, _ in y.objects if isinstance(x, torch.nn.Module)]
    own = [x for each in modules for x in (each._forward_pre_hooks, each._forward_hooks)]
    for hook in [hook for hooks in (*GLOBAL_HOOKS, *own) for hook in hooks.values()]:
        found.append(getattr(hook, "__self__", None))
        if isinstance(hook, types.FunctionType):
            found += map(hook.__globals__.get, hook.__code__.co_names)
            found += map(read_cell, hook.__closure__ or ())
    return Snapshot([Holder(found)], snapshots).holders


def _learn(varying: Varying, changes: Sequence[Change], symbolic: Sequence[Any]) -> bool:
    """Notes what the call changes. Says if that is news, and the next call would else be alike."""
    is_news, is_alike = False, True
    for change in changes:
        for key in change.keys:
            role, old, new = role_of(change.holder.role, key), *change.sides_of(key)
            if isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor):
                is_alike &= old.dim() == new.dim()
                for dim, (before, after) in enumerate(zip(old.shape, new.shape, strict=False)):
                    if type(before) is int and term(after) != before:
                        is_news |= varying.add(role, dim) and before > 1
            elif type(old) in (int, float) and EAGER_TYPES.get(type(new), type(new)) is type(old):
                is_news |= varying.add(role)
            else:
                is_alike &= type(old) in SYMBOLIC
    for role, dim in symbolic:
        varying.add(role, dim)
    return is_news and is_alike


class Tracer:
    """One run of the function. `borrows` is true for `compile`, and false for `export`."""

    def __init__(
        self, state: State, call: Call, varying: Varying, grad: Grad, fixed: Fixed, *, borrows: bool
    ) -> None:
        self._state, self.call, self._varying, self._grad = state, call, varying, grad
        self._fixed = fixed
        self._recorder = Recorder(borrows=borrows)
        self._prelude = Prelude(self._recorder.scalars, call.scopes)
        self._results = Results(self._recorder, self._prelude)
        self._arithmetic = Arithmetic(self._recorder.scalars, self._prelude if borrows else None)
        self._outside = OutsideState(call, state.roots)
        self._messages = Messages(self._recorder.builder, call, self._outside)
        self._autograd: Differentiation | None = None
        # Whether the next call would not fit the trace, only because this one changes a number.
        self.is_outdated = False

    @property
    def has_differentiated(self) -> bool:
        return self._autograd is not None and self._autograd.has_run

    @property
    def fallback(self) -> Fixed | None:
        """What to fix in another attempt if this one fails, or None if nothing was symbolic."""
        scalars = self._recorder.scalars
        if scalars.sizes:
            return Fixed.SIZES
        return Fixed.ALL if scalars.shapes.backed_var_to_val else None

    @contextlib.contextmanager
    def _recording(self) -> Iterator[Inputs]:
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            self._recorder.fakes,
            self._arithmetic.as_in_python(),
            # It would print each error that it raises, also those of an attempt that is repeated.
            mock.patch.object(fake_tensor.log, "disabled", True),
        ):
            try:
                yield Inputs(self._recorder, self._prelude, self.call, self._varying, self._fixed)
            except GuardOnDataDependentSymNode as error:
                raise located(
                    "Python needs a value that depends on a tensor's data; use torch.cond for a "
                    "branch, torch.while_loop for a loop, and item() for int() or float()",
                    raising_lines(error),
                ) from None
            except UnsupportedError as error:
                message = f"forward cannot be recorded: {error}"
                raise located(message, raising_lines(error)) from None
        self._outside.finish()

    def _run_in_modes(self, inputs: Inputs, autograd: Differentiation) -> Any:
        recorder, call, stand_ins = self._recorder, self.call, inputs.stand_ins
        messages = self._messages if recorder.borrows else None
        scan = scans.make_scan(recorder)

        def replace(value: Any) -> Any:
            if value is scans.ORIGINAL:
                return scan
            owner = value.__self__ if type(value) is types.BuiltinMethodType else None
            is_apply = type(owner) is type(torch.autograd.Function) and value.__name__ == "apply"
            return autograd.wrap_apply(value) if is_apply else None

        shadows = Shadows(self._outside, self._arithmetic, replace, messages)
        watcher = PythonWatcher(self._outside, shadows)
        with (
            recording_generator()
            if recorder.borrows
            # With oneDNN, an LSTM would be a single op that has no decomposition.
            else torch.backends.mkldnn.flags(False, None, None, None),
            _compiling(),
            mock.patch.object(scans.MODULE, "associative_scan", scan),
            autograd.running(),
            messages.taking_logs() if messages else contextlib.nullcontext(),
            OpMode(recorder, stand_ins),
            FunctionMode(recorder, stand_ins, call, autograd),
        ):
            return watcher.run(lambda: call.arguments.pass_to(self._state.function))

    def _run(self, inputs: Inputs) -> tuple[Any, list[Change]]:
        """Runs the function. Returns its output, and its changes to Python objects, now undone."""
        call, recorder = self.call, self._recorder
        autograd = self._autograd = Differentiation(recorder, call, inputs, self._grad)
        holders = [holder for scope in call.scopes for holder in scope.snapshot.holders]
        real, hooked = Baseline(holders), Baseline(_list_reach_of_hooks(call))
        try:
            inputs.put_in_place()
            traced = Baseline(holders)
            placed = [(x, Baseline([Dictionary(vars(fake))])) for x, fake in inputs.list_placed()]
            output = self._run_in_modes(inputs, autograd)
            # An attribute that was set on a stand-in is meant for its tensor.
            for tensor, change in [(x, y) for x, before in placed for y in before.roll_back()]:
                public = {x: y for x, y in change.updates.items() if not x.startswith("_")}
                Dictionary(vars(tensor)).update(public)
            changes = traced.roll_back()
        except Error as error:
            is_unheld = recorder.borrows and _UNHELD.search(str(error))
            if is_unheld and (models := self._outside.list_models()):
                raise Restart(lambda state: state.include_variables(models)) from None
            raise
        finally:
            real.roll_back()
            # An export cannot repeat a change, and what a hook collects would be missed.
            by_hooks = [] if recorder.borrows else hooked.roll_back()
            strays = self._outside.undo_changes()
            by_hooks += hooked.roll_back()
        if strays and recorder.borrows:
            raise Restart(lambda state: state.include_variables(strays))
        if by_hooks:
            raise Error(
                "a forward hook changes Python state outside the module, which a program cannot "
                "do; remove the hook, or let the module hold what it changes"
            )
        known = [torch.default_generator, *(x for y in call.scopes for x in y.snapshot.opaque)]
        for generator in recorder.generators:
            if not self._outside.has(generator) and not any(x is generator for x in known):
                raise Error("forward makes a torch.Generator; make it beforehand, and pass it in")
        # A list that the code reaches in another way has no sink there.
        reached = {*map(id, self._outside.list_shared()), *(id(x.holder.target) for x in changes)}
        if roles := [log.role for log in inputs.appended if id(log.target) in reached]:
            raise Restart(lambda state: state.remove_logs(roles))
        changes += (Change(x, {}, dict(enumerate(y))) for x, y in inputs.appended.items() if y)
        recorder.scalars.check_assumptions()
        return output, [*changes, *autograd.list_changes()]

    def _render(self, inputs: Inputs, declarations: Sequence[str] = ()) -> str:
        builder, returned = self._recorder.builder, self._results.returned
        self._recorder.scalars.assert_deferred()
        builder.add(with_operands("return", returned))
        for formal in inputs.formals:
            if formal.storage:
                formal.storage.by_reference = formal.storage.last_write > 0
        formals = [x.storage.argument if x.storage else (x.name, "i64") for x in inputs.formals]
        formals += ((x.name, x.type) for x in self._recorder.scalars.passed.values())
        signature = ", ".join(f"{name}: {kind}" for name, kind in formals)
        lines = [
            *builder.render_locations(),
            *(line for each in inputs.parameters for line in each.declaration.render()),
            *declarations,
            f"func.func @{ENTRY}({signature}) -> ({', '.join(kind for _, kind in returned)}) {{",
            *builder.block.render(),
            "}\n",
        ]
        return "\n".join(lines)

    def _list_operands(self, inputs: Inputs) -> list[Operand]:
        operands = []
        for x in inputs.formals:
            if x.storage:
                operands.append(Operand(x.path, x.at, True, x.storage.by_reference, x.order))
            else:
                operands.append(Operand(x.path, self._prelude.output(x.symbol, int)))
        for name, scalar in self._recorder.scalars.passed.items():
            at = self._prelude.output(name, int if scalar.type == "i64" else float)
            operands.append(Operand("", at))
        return operands

    def trace(self) -> Trace:
        """Traces for `compile`, and learns what varies from what the call changes."""
        call, recorder, results = self.call, self._recorder, self._results
        with self._recording() as inputs:
            for each in inputs.parameters:
                results.bases[each.storage] = Memory(each.level, each.at), each.whole
            for formal in inputs.formals:
                if formal.storage:
                    results.bases[formal.storage] = Held(PASSED, formal.at), formal.storage.layout
            output, changes = self._run(inputs)
            inputs.fix_addresses()
            describer = Describer(call, inputs.stand_ins, results, self._outside)
            output, updates = describer.describe(output), describer.describe_changes(changes)
            messages = [(say, describer.describe(args)) for say, args in self._messages.found]
            results.finish()
            self.is_outdated = _learn(self._varying, changes, describer.symbolic)
            ir = self._render(inputs)
        operands = self._list_operands(inputs)
        return Trace(
            ir=ir,
            kernels=recorder.kernels,
            generators=recorder.generators,
            declarations={x.declaration.name: x.declaration for x in inputs.parameters},
            operands=operands,
            written_parameters={
                x.parameter.name for x in inputs.parameters if x.storage.last_write
            },
            guards=self._prelude.finish(),
            outside=self._outside,
            output=output,
            updates=updates,
            messages=messages,
            changed={role_of(x.holder.role, key) for x in changes for key in x.keys},
            kinds=describer.kinds,
            logs=[change.holder.role for change in changes if change.is_logging],
        )

    def export(self, tags: Mapping[str, Sequence[str] | None]) -> str:
        """Traces for `export`. `tags` has the parameters that each tag covers, or None for all."""
        builder, scalars = self._recorder.builder, self._recorder.scalars
        with self._recording() as inputs:
            start = len(builder.block.entries)
            assignments = Assignments(self._recorder, self.call, inputs)
            dims = Dims(self.call, self._varying, inputs.stand_ins)
            output, changes = self._run(inputs)
            dims.require_dynamic()
            for leaf in pytree.tree_leaves(output):
                if isinstance(leaf, (torch.Tensor, *SYMBOLIC)):
                    self._results.add(inputs.stand_ins.fake(leaf))
                elif not isinstance(leaf, CONSTANTS) and not self.call.find(leaf):
                    raise Error(
                        f"forward returns a {type(leaf).__name__}, which exported IR cannot; use "
                        "frontend.compile, or return tensors, numbers, and lists or dictionaries"
                    )
            assignments.write(changes)

            # The guards are known only now, but are asserted before any of the module's ops.
            rest, builder.block.entries[start:] = builder.block.entries[start:], []
            scalars.forget_emitted()
            for guard in list_guards(scalars):
                text = re.sub(r"\w+", lambda word: inputs.names.get(word[0], word[0]), str(guard))
                scalars.require_expression(guard, f"the module was traced for {text}")
            builder.block.entries += rest
            return self._render(inputs, [_declare_tag(*each) for each in tags.items()])


def _declare_tag(tag: str, covers: Sequence[str] | None) -> str:
    rest = "" if covers is None else f" covers [{', '.join(map(symbol, covers))}]"
    return f"ballast.tag {symbol(tag)}{rest}"
