"""Runs one graph of `torch.compile`, whose arguments are all of its tensors and numbers.

Dynamo has checked the Python state and the fixed layouts before each call, and a graph has no
state. So a call looks only at the numbers, at the layouts that vary, and at where tensors lie.

A trace takes each tensor as memory of its own. If a call writes one that overlaps another, the
tensors in that storage are replaced by the storage, and a second program makes the views:

    graph(x[:4], x[2:])    =>    graph(x.as_strided([4], [1], i), x.as_strided([4], [1], j))
"""

import functools
import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ballast import Error, Program, Store
from ballast.frontend._ir.layouts import order_of, terms
from ballast.frontend._ir.recorder import Tensor
from ballast.frontend._kernels import running
from ballast.frontend._state.arguments import Arguments, Signature
from ballast.frontend._state.holders import Autograd, is_number
from ballast.frontend._state.parameters import addresses
from ballast.frontend._state.scope import Scope
from ballast.frontend._state.snapshot import Slot
from ballast.frontend._state.state import PASSED, Call, State
from ballast.frontend._state.varying import Varying
from ballast.frontend._tracing.attempts import Attempts
from ballast.frontend._tracing.results import Replay
from ballast.frontend._tracing.tracer import ENTRY, Trace

_KEPT_PROGRAMS = 16


@dataclass(frozen=True)
class Input:
    """What is known of one argument before any call."""

    # A tensor's sizes as terms, or None for a tensor of fixed sizes and for anything else.
    sizes: tuple[Any, ...] | None = None
    # Whether Dynamo's guards keep a tensor's sizes and strides the same.
    is_guarded: bool = False

    @staticmethod
    def like(example: Any, *, is_guarded: bool) -> "Input":
        if not isinstance(example, torch.Tensor):
            return Input()
        sizes = terms(example.shape)
        is_fixed = all(type(x) is int for x in (*sizes, *terms(example.stride())))
        return Input(None, is_guarded) if is_fixed else Input(sizes)


class _GraphVarying(Varying):
    """Makes all numbers symbolic, and the sizes that are in the graph."""

    def __init__(self, signature: Signature, arguments: Arguments, inputs: Sequence[Input]) -> None:
        super().__init__(signature, arguments, False, learns=False)
        self._inputs = inputs

    def has_number(self, level: int, slot: Slot) -> bool:
        return level == PASSED

    def find_sizes(self, level: int, scope: Scope, tensor: Tensor) -> list[bool]:
        sizes = self._inputs[scope.slot_of(tensor).key].sizes or tensor.shape
        return [type(size) is not int for size in sizes]

    def name_size(self, level: int, slot: Slot, dim: int) -> object:
        sizes = self._inputs[slot.key].sizes or ()
        return sizes[dim] if dim < len(sizes) else None


@dataclass(frozen=True)
class _Passed:
    """Stands for the `Call` in a replay, whose templates refer only to the arguments."""

    args: Sequence[Any]
    positions: dict[int, int]

    def get(self, level: int, at: int) -> Any:
        return self.args[self.positions[at]]


class _Variant:
    """A trace, with all that a call has to do for it worked out. `key` has the constants."""

    def __init__(self, trace: Trace, call: Call, inputs: Sequence[Input], key: list[Any]) -> None:
        scope, self.trace, self.key = call.scopes[PASSED], trace, key
        self.program: Program | None = None
        self._values = [list(each.values) for each in call.scopes]
        self._numbers = [slot.key for slot in scope.snapshot.number_slots]
        # The position among the arguments of each of the scope's tensors.
        self._positions = {at: scope.snapshot.objects[at][2].key for at in scope.snapshot.tensors}
        # The tensors whose layouts a call has to read, and where those go among the values.
        self._inspected = []
        for tensor, slot in scope.snapshot.list_tensors():
            start = scope.starts[id(tensor)]
            is_addressed = trace.guards.masks[PASSED][start + 2 * tensor.dim()]
            if is_addressed or not inputs[slot.key].is_guarded:
                self._inspected.append((slot.key, slice(start, start + 2 * tensor.dim() + 1)))
        # A graph may assign to a tensor's `data` or `requires_grad`.
        keys = {id(tensor): slot.key for tensor, slot in scope.snapshot.list_tensors()}
        self._assigned = [
            (keys[id(scope.snapshot.holders[x.at].target)], x.entries) for x in trace.updates
        ]
        # A call appends the prelude's numbers to the arguments.
        self._sources = [
            self._positions[x.at] if x.is_tensor else len(inputs) + x.at for x in trace.operands
        ]
        self._permuted = [(at, x.order) for at, x in enumerate(trace.operands) if x.order]

        tensors = list(scope.snapshot.list_tensors())
        self._tensors = [slot.key for _, slot in tensors]
        self._lengths = np.array([len(addresses(tensor)) for tensor, _ in tensors], np.int64)
        self._unsized = [at for at, x in enumerate(self._tensors) if not inputs[x].is_guarded]
        written = {x.at for x in trace.operands if x.is_tensor and x.is_written}
        self._is_written = np.array([at in written for at in scope.snapshot.tensors], bool)
        self._writes = bool(written)
        # The program would work on a copy of each of these, or refuse it.
        self._scattered = {
            slot.key
            for (tensor, slot), is_written in zip(tensors, self._is_written, strict=True)
            if is_written and order_of(tensor) is None
        }

    def evaluate(self, args: Sequence[Any]) -> list[Any] | None:
        """The numbers that the call needs, or None if the trace does not hold."""
        guards, values = self.trace.guards, self._values[PASSED]
        values[: len(self._numbers)] = map(args.__getitem__, self._numbers)
        for at, where in self._inspected:
            tensor = args[at]
            values[where] = *tensor.shape, *tensor.stride(), tensor.storage_offset()
        if list(itertools.compress(values, guards.masks[PASSED])) != guards.fixed[PASSED]:
            return None
        return guards.run_prelude(self._values)

    def find_entangled(self, args: Sequence[Any]) -> set[int]:
        """One tensor of each pair that overlaps and is written, and written ones with gaps."""
        if not self._writes:
            return set()
        tensors = list(map(args.__getitem__, self._tensors))
        starts = np.fromiter(map(torch.Tensor.data_ptr, tensors), np.int64, len(tensors))
        self._lengths[self._unsized] = [len(addresses(tensors[at])) for at in self._unsized]
        order = starts.argsort()
        order = order[self._lengths[order] > 0]
        starts, is_written = starts[order], self._is_written[order]
        ends = starts + self._lengths[order]
        # In order of address, a tensor overlaps any earlier one that ends after its start.
        follows_any = starts[1:] < np.maximum.accumulate(ends)[:-1]
        follows_written = starts[1:] < np.maximum.accumulate(ends * is_written)[:-1]
        found = order[1:][follows_written | (follows_any & is_written[1:])]
        return self._scattered.union(self._tensors[at] for at in found)

    def run(self, args: list[Any], numbers: list[Any]) -> Any:
        assert self.program is not None
        values = list(map((args + numbers).__getitem__, self._sources))
        with running():
            for at, order in self._permuted:
                values[at] = values[at].permute(order)
            results = self.program.call(ENTRY, *values)
            passed: Any = _Passed(args, self._positions)
            replay = Replay(passed, results, numbers)
            output = replay.get(self.trace.output)
            made = [(at, {x: replay.get(y) for x, y in each}) for at, each in self._assigned]
            for at, entries in made:
                Autograd(args[at]).update(entries)
            return output


class GraphCall:
    """Compiles `function` when it is first called, and again only if a guard of the trace fails."""

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Sequence[Input],
        *,
        in_place: bool,
        shares: bool = False,
    ) -> None:
        """`shares` says that `function` makes views of storages, for another `GraphCall`."""
        self._function, self._inputs = function, inputs
        self._in_place, self._shares = in_place, shares
        self._others: list[int] | None = None
        self._variants: list[_Variant] = []
        self._sharing: dict[Any, GraphCall] = {}
        self._lock = threading.RLock()

    def __call__(self, args: list[Any]) -> Any:
        with self._lock:
            variant, numbers = self._choose(args)
            if entangled := variant.find_entangled(args):
                return self._call_on_storages(args, entangled)
            variant.program = variant.program or self._load(variant.trace)
            return variant.run(args, numbers)

    def _choose(self, args: list[Any]) -> tuple[_Variant, list[Any]]:
        if self._others is None:
            self._others = [at for at, x in enumerate(args) if not isinstance(x, torch.Tensor)]
        key = [type(x) if is_number(x) else repr(x) for x in map(args.__getitem__, self._others)]
        for variant in self._variants:
            if variant.key == key and (numbers := variant.evaluate(args)) is not None:
                return variant, numbers
        variant = _Variant(*self._trace(args), self._inputs, key)
        if (numbers := variant.evaluate(args)) is None:
            raise Error("the conditions of a trace do not hold for its own call")
        self._variants = [variant, *self._variants][:_KEPT_PROGRAMS]
        return variant, numbers

    def _trace(self, args: list[Any]) -> tuple[Trace, Call]:
        def set_apart(x: Tensor) -> Tensor:
            """A later call may pass two tensors where this one passes one twice."""
            return x.detach().requires_grad_(x.requires_grad and not x.is_inference())

        def function(*args: Any) -> Any:
            return self._function(*args)

        signature = Signature(function)
        arguments = signature.bind([set_apart(x) if torch.is_tensor(x) else x for x in args], {})
        varying = _GraphVarying(signature, arguments, self._inputs)
        attempts = Attempts(State(function, ["args"], aligns=False), varying, borrows=True)
        trace = functools.partial(attempts.trace, arguments, lambda x: (x.trace(), x.call))
        with torch.no_grad():
            return attempts.fall_back(trace)

    def _load(self, trace: Trace) -> Program:
        for old in self._variants:
            if old.program and old.trace.ir == trace.ir:
                return old.program
        pipeline = "ballast-host-pipeline" + "{in-place}" * self._in_place
        return Store().load_program(
            trace.ir, pipeline=pipeline, kernels=trace.kernels, torch_threads=True
        )

    def _call_on_storages(self, args: list[Any], entangled: set[int]) -> Any:
        if self._shares:
            raise Error(
                "the graph writes a tensor whose memory another has too, with another element type "
                "or as another storage; pass a clone"
            )
        by_storage = defaultdict(list)
        for at, x in enumerate(args):
            if isinstance(x, torch.Tensor) and x.numel():
                by_storage[x.untyped_storage()._cdata, x.dtype].append(at)
        groups = tuple(tuple(x) for x in by_storage.values() if not entangled.isdisjoint(x))
        passed, layouts = list(args), {}
        for group in groups:
            first = args[group[0]]
            count = first.untyped_storage().nbytes() // first.itemsize
            passed.append(first.detach().as_strided([count], [1], 0))
            for at in group:
                x, sizes = args[at], self._inputs[at].sizes
                passed[at], layouts[at] = (
                    x.storage_offset(),
                    None if sizes else (x.shape, x.stride()),
                )
        for at, layout in layouts.items():
            passed += (*args[at].shape, *args[at].stride()) if layout is None else ()
        if (key := (groups, *layouts.values())) not in self._sharing:
            ranks = {at: args[at].dim() for at in layouts}
            self._sharing[key] = self._make_sharing(groups, layouts, ranks, len(passed))
        return self._sharing[key](passed)

    def _make_sharing(
        self, groups: Sequence[Sequence[int]], layouts: Any, ranks: dict[int, int], total: int
    ) -> "GraphCall":
        """It takes offsets for the groups' tensors, then the storages, then layouts that vary."""
        count = len(self._inputs)

        def function(*passed: Any) -> Any:
            args, numbers = list(passed[:count]), iter(passed[count + len(groups) :])
            for group, storage in zip(groups, passed[count:], strict=False):
                for at in group:
                    read = (list(itertools.islice(numbers, ranks[at])) for _ in range(2))
                    args[at] = storage.as_strided(*(layouts[at] or read), args[at])
            return self._function(*args)

        inputs = [Input() if at in layouts else x for at, x in enumerate(self._inputs)]
        inputs += (Input((f"storage{at}",)) for at in range(len(groups)))
        inputs += [Input()] * (total - len(inputs))
        return GraphCall(function, inputs, in_place=self._in_place, shares=True)
