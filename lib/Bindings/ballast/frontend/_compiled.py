"""The callable that `compile` returns. It runs traced programs on the state's own memory.

A trace holds only while the things that it took to be fixed stay the same, so a `Compiled` keeps
several variants and traces again when none fits. All variants share one store.
"""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import torch

from ballast import Error, Program, Store
from ballast.frontend._kernels import running
from ballast.frontend._ops.overlap import may_repeat
from ballast.frontend._source import located
from ballast.frontend._state.arguments import Arguments, Signature
from ballast.frontend._state.holders import are_same
from ballast.frontend._state.parameters import addresses, overlap
from ballast.frontend._state.state import PASSED, Call, State
from ballast.frontend._state.store import StateStore
from ballast.frontend._state.varying import Varying
from ballast.frontend._tracing.attempts import Attempts
from ballast.frontend._tracing.hooks import hooks
from ballast.frontend._tracing.inputs import Fixed
from ballast.frontend._tracing.results import Replay
from ballast.frontend._tracing.templates import repeat
from ballast.frontend._tracing.tracer import ENTRY, Operand, Trace, Tracer

Tags = Sequence[str] | Mapping[str, Sequence[str] | None]

_KEPT_PROGRAMS = 16


def list_tags(tags: Tags, taken: Collection[str]) -> dict[str, tuple[str, ...] | None]:
    """The names that each tag covers, or None if it covers everything."""
    if isinstance(tags, str):
        raise Error(f"tags is a list of names; write tags=[{tags!r}]")
    listed: dict[str, tuple[str, ...] | None] = {}
    for tag in tags:
        if not isinstance(tag, str) or not tag or "\0" in tag:
            raise Error(f"a tag's name is text that is not empty and has no zero byte, not {tag!r}")
        if tag in taken or tag in listed:
            raise Error(f"tag {tag!r} has the name of another tag, of a tensor or of the function")
        names = tags[tag] if isinstance(tags, Mapping) else None
        if isinstance(names, str):
            raise Error(f"a tag covers a list of names; write tags={{{tag!r}: [{names!r}]}}")
        listed[tag] = None if names is None else tuple(names)
    return listed


@dataclass
class _Variant:
    """A trace and its program. `key` describes the scopes and modes that it is for."""

    key: tuple[Any, ...]
    # Whether the caller's autograd was on, if that matters, as it does for a backward pass.
    has_grad: bool | None
    trace: Trace
    program: Program


def _key_of(call: Call) -> tuple[Any, ...]:
    autocast = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")
    modes = autocast, torch.get_default_dtype(), call.arguments.form
    return modes, *(scope.key for scope in reversed(call.scopes))


def _refuse_overlaps(call: Call, trace: Trace) -> None:
    """Fails if an argument shares memory with another tensor, and `forward` writes either.

    The trace assumed that each argument is a storage of its own.
    """

    def refuse(operand: Operand, other: str) -> None:
        raise Error(
            f"argument {operand.path!r} overlaps {other}, and forward writes one of them; "
            "pass a clone"
        )

    given = [(x, addresses(call.get(PASSED, x.at))) for x in trace.operands if x.is_tensor]
    written = [each for each in given if each[0].is_written]
    for operand, memory in given:
        for other, theirs in written:
            if other is not operand and overlap(memory, theirs):
                refuse(operand, f"argument {other.path!r}")
        for scope in call.scopes[:PASSED]:
            for parameter in scope.find_overlaps(memory):
                if operand.is_written or parameter.name in trace.written_parameters:
                    refuse(operand, f"the tensor {parameter.members[0].name!r}")
    for operand, _ in written:
        if may_repeat(call.get(PASSED, operand.at)):
            raise Error(
                f"argument {operand.path!r} overlaps itself, and forward writes it; pass a clone"
            )


def _run(variant: _Variant, call: Call, numbers: Sequence[Any]) -> Sequence[Any]:
    """Calls the program. An argument that had to be copied is copied back if it is written."""
    values, copied = [], []
    for operand in variant.trace.operands:
        if not operand.is_tensor:
            values.append(numbers[operand.at])
            continue
        tensor = call.get(PASSED, operand.at)
        tensor = tensor if operand.order is None else tensor.detach().permute(operand.order)
        if tensor.is_contiguous() and tensor.data_ptr() % tensor.itemsize == 0:
            values.append(tensor)
            continue
        values.append(tensor.detach().clone(memory_format=torch.contiguous_format))
        if operand.is_written:
            copied.append((tensor, values[-1]))
    try:
        with running():
            return variant.program.call(ENTRY, *values)
    finally:
        for tensor, value in copied:
            tensor.detach().copy_(value)


class Compiled:
    """A compiled module or function, from `ballast.frontend.compile`. Call it as you would that."""

    __module__ = "ballast.frontend"

    def __init__(
        self,
        module: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        tags: Tags,
        *,
        dynamic_shapes: Any = True,
        in_place: bool = False,
    ) -> None:
        self._signature = Signature(module)
        arguments = self._signature.bind(args, kwargs)
        self._state = State(module, self._signature.names, aligns=True)
        self._varying = Varying(self._signature, arguments, dynamic_shapes, learns=True)
        self._attempts = Attempts(self._state, self._varying, borrows=True)
        self._pipeline = "ballast-host-pipeline" + "{in-place}" * bool(in_place)
        self._store = StateStore(self._state, self._varying)
        # The most recently used variant comes first.
        self._variants: list[_Variant] = []
        self._has_warned = False
        scopes = self._state.enter(arguments).scopes
        listed = list_tags(tags, {ENTRY}.union(*(scope.names for scope in scopes)))
        for tag, names in listed.items():
            self._state.check_prefixes(tag, names or ())
        variant, call, _ = self._choose(arguments)
        _refuse_overlaps(call, variant.trace)
        for tag, names in listed.items():
            self._store.declare_tag(tag, names)

    @property
    def store(self) -> Store:
        """The store with the tags, bound to the tensors that the state has now."""
        return self._store

    @property
    def ir(self) -> str:
        """The IR of the last call, or of the example."""
        return self._variants[0].trace.ir

    @property
    def remarks(self) -> list[str]:
        """What the passes said of that IR, such as why an update needs a copy."""
        return self._variants[0].program.remarks

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Compiled cannot be copied or pickled; copy the module, and compile that")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if hooks.are_on():
            raise located("forward calls something that is compiled already; call the original")
        arguments = self._signature.bind(args, kwargs)
        with self._store._lock:
            variant, call, numbers = self._choose(arguments)
            trace = variant.trace
            _refuse_overlaps(call, trace)
            with self._store._prepared(call, trace.declarations):
                replay = Replay(call, _run(variant, call, numbers), numbers)
            output = replay.get(trace.output)
            repeat(trace.updates, replay)
            self._state.add_logs(trace.logs)
            for say, template in trace.messages:
                say(*replay.get(template))
            return output

    def _choose(self, arguments: Arguments) -> tuple[_Variant, Call, Sequence[Any]]:
        """Finds a variant that fits this call, or makes one. Gives the prelude's numbers too."""
        call = self._state.enter(arguments)
        key = _key_of(call)
        for at, variant in enumerate(self._variants):
            if variant.key != key or variant.has_grad not in (None, torch.is_grad_enabled()):
                continue
            numbers = variant.trace.guards.evaluate(call.scopes)
            if numbers is not None and variant.trace.outside.is_current(call):
                # Comparing the very same lists again takes no time.
                variant.key = key
                self._variants.insert(0, self._variants.pop(at))
                return variant, call, numbers
        found = self._attempts.fall_back(lambda fixed: self._add_variant(arguments, fixed))
        if len(self._variants) == _KEPT_PROGRAMS and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"the module has been traced more than {_KEPT_PROGRAMS} times; something keeps "
                "changing that a trace has to take as fixed, such as a string, the length of a "
                "list, or a number that Python needs",
                stacklevel=3,
            )
        self._variants = [found[0], *self._variants][:_KEPT_PROGRAMS]
        return found

    def _add_variant(
        self, arguments: Arguments, fixed: Fixed
    ) -> tuple[_Variant, Call, Sequence[Any]]:
        def use(tracer: Tracer) -> tuple[Trace, Tracer]:
            return tracer.trace(), tracer

        trace, tracer = self._attempts.trace(arguments, use, fixed)
        if tracer.is_outdated and fixed is not Fixed.ALL:
            trace, tracer = self._attempts.trace(arguments, use, fixed)
        call = tracer.call
        if (numbers := trace.guards.evaluate(call.scopes)) is None:
            raise Error("the conditions of a trace do not hold for its own call")
        program = None
        for old in self._variants:
            if old.trace.declarations == trace.declarations:
                # The store tells by identity that it need not change.
                trace = replace(trace, declarations=old.trace.declarations)
            # A new trace often gives the same IR as an old one, whose program is then reused.
            if old.trace.ir == trace.ir and are_same(old.trace.generators, trace.generators):
                program = old.program
        with self._store._prepared(call, trace.declarations):
            program = program or self._store.load_program(
                trace.ir, pipeline=self._pipeline, kernels=trace.kernels, torch_threads=True
            )
        self._store._note_changes(trace.changed, trace.kinds)
        # With autograd off, a trace does not show what the code would do with it.
        is_enabled = torch.is_grad_enabled()
        has_grad = is_enabled if tracer.has_differentiated or not is_enabled else None
        return _Variant(_key_of(call), has_grad, trace, program), call, numbers
