"""Makes a stand-in for each tensor of a call, and a symbol for each number that varies.

A tensor of fixed sizes stays where it is, and the modes replace it in each op. Arguments, tensors
whose sizes vary, and numbers are replaced in their Python objects for as long as the trace runs.

An argument gets a symbol for each size. In the state, tensors of one role share the symbol for a
size that they agree on, so a cache of thirty layers has no more symbols than one of a single layer.
"""

import enum
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ballast._error import Error
from ballast.frontend._ir.builder import Value, symbol
from ballast.frontend._ir.layouts import Order, describe, is_natural, order_of
from ballast.frontend._ir.recorder import Recorder, Tensor, tensor_type
from ballast.frontend._ir.scalars import SYMBOLIC, Expression, Number, Scalar
from ballast.frontend._ir.storages import Storage
from ballast.frontend._state.holders import IMMUTABLE, Gradient, Holder, Log, rebuild
from ballast.frontend._state.parameters import Declaration, Parameter
from ballast.frontend._state.snapshot import Slot, Snapshot
from ballast.frontend._state.state import PASSED, Call
from ballast.frontend._state.varying import Varying
from ballast.frontend._tracing.logs import Sink
from ballast.frontend._tracing.prelude import Prelude
from ballast.frontend._tracing.stand_ins import StandIns


class Fixed(enum.Enum):
    """What a trace takes as fixed although it varies, since it failed with that symbolic."""

    NOTHING = enum.auto()
    SIZES = enum.auto()
    ALL = enum.auto()


@dataclass(frozen=True)
class Formal:
    """An argument of the IR's function: a tensor with its storage, or an integer with its name."""

    path: str
    # The tensor's position among the passed scope's objects.
    at: int = 0
    storage: Storage | None = None
    # How to permute the tensor into the order of its memory, unless it has that.
    order: Order | None = None
    name: str = ""
    symbol: Expression = None


@dataclass(frozen=True)
class Declared:
    """A parameter of the trace. `whole` is the fake tensor over all of it."""

    level: int
    at: int
    parameter: Parameter
    declaration: Declaration
    storage: Storage
    whole: Tensor


def _walk(snapshot: Snapshot) -> Iterator[tuple[Holder, Any]]:
    """Lists the entries depth first, which is the order of the function's arguments."""

    def walk(holder: Holder) -> Iterator[tuple[Holder, Any]]:
        for key in holder.entries:
            yield holder, key
            at = snapshot.inner.get((holder, key))
            for each in () if at is None else snapshot.objects[at][1]:
                yield from walk(each)

    return walk(snapshot.roots[0])


class Inputs:
    """The stand-ins of one trace."""

    def __init__(
        self, recorder: Recorder, prelude: Prelude, call: Call, varying: Varying, fixed: Fixed
    ) -> None:
        self._recorder, self._prelude, self._call, self._varying = recorder, prelude, call, varying
        self._fixed = fixed
        self.stand_ins = StandIns()
        self.parameters: list[Declared] = []
        self.formals: list[Formal] = []
        self.appended: dict[Log, list[Any]] = {}
        # What to call the arguments' symbols in a message.
        self.names: dict[str, str] = {}
        # What takes the place of some entries of each holder.
        self._replacements: dict[Holder, dict[Any, Any]] = defaultdict(dict)
        self._shared: dict[object, Number] = {}
        self._layouts: dict[object, Tensor] = {}
        for level, scope in enumerate(call.scopes[:PASSED]):
            for at, parameter in enumerate(scope.parameters):
                self._declare_parameter(level, at, parameter)
        self._declare_arguments()
        for level, scope in enumerate(call.scopes):
            for at, slot in enumerate(scope.snapshot.number_slots):
                if self._has_number(level, slot):
                    is_shared = level != PASSED and type(slot.value) is int
                    number = self._vary(level, at, slot.role if is_shared else None, is_size=False)
                    self._replacements[slot.holder][slot.key] = number
            for slot in scope.snapshot.tensor_slots:
                self._hand_over(slot, self.stand_ins.fake(slot.value))
            for slot, log in scope.snapshot.log_slots:
                sink = Sink(log, recorder.builder, self.appended.setdefault(log, []))
                self._replacements[slot.holder][slot.key] = sink

    def _has_number(self, level: int, slot: Slot) -> bool:
        """Whether the entry has a number that still needs a symbol."""
        is_done = slot.key in self._replacements.get(slot.holder, ())
        return (
            not is_done and self._fixed is not Fixed.ALL and self._varying.has_number(level, slot)
        )

    def _hand_over(self, slot: Slot, fake: Tensor) -> None:
        if isinstance(slot.holder, Gradient):
            self.stand_ins.fake(slot.holder.target).grad = fake
        elif id(fake) in self.stand_ins.placed:
            self._replacements[slot.holder][slot.key] = fake

    def _vary(self, level: int, at: int, role: object, *, is_size: bool = True) -> Number:
        """Makes a value symbolic. Equal ones share a symbol if they have the same `role`."""
        key = role, self._call.scopes[level].values[at]
        if role is not None and key in self._shared:
            return self._prelude.expect(level, at, self._shared[key])
        self._shared[key] = number = self._prelude.read(level, at, is_size=is_size)
        return number

    def _find_sizes(self, level: int, real: Tensor) -> list[bool]:
        if self._fixed is not Fixed.NOTHING:
            return [False] * real.dim()
        return self._varying.find_sizes(level, self._call.scopes[level], real)

    def _find_layout(self, level: int, real: Tensor, varies: list[bool]) -> tuple[Any, Any]:
        """The symbolic sizes and strides. A stride over another dimension is a product."""
        scope, rank = self._call.scopes[level], real.dim()
        start, slot = scope.starts[id(real)], scope.slot_of(real)
        sizes, strides = list(real.shape), list(real.stride())

        def vary(at: int) -> Number:
            assert self._varying is not None
            return self._vary(level, start + at, self._varying.name_size(level, slot, at))

        sizes = [vary(dim) if varies[dim] and x > 1 else x for dim, x in enumerate(sizes)]
        # The strides of leading dimensions of size 1 matter only for an image's memory format.
        leading = next((dim for dim, size in enumerate(real.shape) if size != 1), rank)
        leading = leading if level == PASSED and rank < 4 else 0
        steps: dict[int, Number] = {}
        step: Number = 1
        for dim in sorted(range(leading, rank), key=lambda dim: (real.stride(dim), -dim)):
            if (stride := real.stride(dim)) in steps:
                strides[dim] = self._prelude.expect(level, start + rank + dim, steps[stride])
            elif stride > 1:
                # An exported function is not told the strides of its arguments.
                strides[dim] = vary(rank + dim) if self._recorder.borrows else step
            if stride > 0 and real.shape[dim] > 1:
                step = steps[stride * real.shape[dim]] = strides[dim] * sizes[dim]
        for dim in range(leading):
            strides[dim] = step
            self._prelude.set_fixed(level, start + rank + dim, is_fixed=False)
        return sizes, strides

    def _make_fake(self, sizes: Any, strides: Any, offset: int, dtype: Any) -> Tensor:
        def make() -> Tensor:
            if offset == 0:
                return torch.empty_strided(sizes, strides, dtype=dtype, device="cpu")
            span = 1 + sum((size - 1) * step for size, step in zip(sizes, strides, strict=True))
            memory = torch.empty([offset + torch.sym_max(span, 0)], dtype=dtype, device="cpu")
            return memory.as_strided(sizes, strides, offset)

        if (key := describe([sizes, strides, offset, dtype])) not in self._layouts:
            self._layouts[key] = self._recorder.infer(make)
        return self._recorder.duplicate(self._layouts[key])

    def _imitate(self, level: int, real: Tensor) -> Tensor:
        """Makes the stand-in, with the real tensor's sizes, strides and storage offset."""
        varies = self._find_sizes(level, real)
        layout = (
            self._find_layout(level, real, varies) if any(varies) else (real.shape, real.stride())
        )
        fake = self._make_fake(*layout, real.storage_offset(), real.dtype)
        self._fix_offset(level, real, is_fixed=False)
        fake.requires_grad, fake._is_param = (
            real.requires_grad,
            isinstance(real, torch.nn.Parameter),
        )
        self._recorder.caller_owned.add(id(fake))
        self.stand_ins.set(real, fake)
        if level == PASSED or any(varies):
            self.stand_ins.placed.add(id(fake))
        return fake

    def _fix_offset(self, level: int, real: Tensor, *, is_fixed: bool) -> None:
        at = self._call.scopes[level].starts[id(real)] + 2 * real.dim()
        self._prelude.set_fixed(level, at, is_fixed=is_fixed)

    def _declare_parameter(self, level: int, at: int, parameter: Parameter) -> None:
        recorder, stand_ins = self._recorder, self.stand_ins
        declaration = parameter.declare(lambda tensor: self._find_sizes(level, tensor))
        for real in {id(x.tensor): x.tensor for x in parameter.members}.values():
            self._imitate(level, real)
        views = [member for member in parameter.members if member.offset is not None]
        covers = [stand_ins.fake(x.tensor) for x in parameter.members if x.offset is None]
        start = self._call.scopes[level].starts.get(id(parameter), 0)
        first = stand_ins.fake(parameter.members[0].tensor)
        count = parameter.memory.numel()
        if views and None in declaration.type.shape:
            is_filled = covers or (len(views) == 1 and order_of(first) is not None)
            if is_filled:
                count = self._prelude.expect(level, start, (covers or [first])[0].numel())
            else:
                count = self._vary(level, start, "count")
        whole = recorder.duplicate(covers[0]) if covers else recorder.blank([count], first.dtype)
        storage = recorder.define_argument(whole)
        storage.parameter = symbol(parameter.name)
        self.parameters.append(Declared(level, at, parameter, declaration, storage, whole))

        def define(fake: Tensor, view: Any, offset: Number) -> None:
            # Overlapping tensors may have different PyTorch storages, and so unrelated offsets.
            shift = whole.storage_offset() + offset - fake.storage_offset()
            recorder.define_view(fake, whole, view, shift=shift * fake.element_size())

        def define_strided(fake: Tensor, offset: Number) -> None:
            layout = offset, fake.shape, fake.stride()
            define(fake, lambda ref: recorder.references.strided(ref, *layout), offset)

        for fake in covers:
            for size, other in (
                zip(fake.shape, whole.shape, strict=True) if fake is not first else ()
            ):
                torch._check(size == other)
            define(fake, None, 0)
        for position, member in enumerate(views, start + 1):
            fake, offset = stand_ins.fake(member.tensor), member.offset
            if declaration.views:
                kind = tensor_type(fake)
                get = recorder.builder.assign(f"ballast.get {symbol(member.name)} : {kind.ref}")
                define(fake, Value(get, kind), offset)
            else:
                define_strided(
                    fake, offset and self._vary(level, position, "offset", is_size=False)
                )

    def _declare_arguments(self) -> None:
        snapshot = self._call.scopes[PASSED].snapshot
        tensors = {slot[:2]: slot for slot in snapshot.tensor_slots}
        numbers = {slot[:2]: (at, slot) for at, slot in enumerate(snapshot.number_slots)}
        # An output of transformers has each tensor both as an item and as an attribute.
        echoes = {
            x for value, (_, *rest), _ in snapshot.objects if isinstance(value, dict) for x in rest
        }
        for entry in _walk(snapshot):
            if slot := tensors.get(entry):
                at = snapshot.positions.get(id(slot.value))
                if at is not None and self.stand_ins.fake(slot.value) is slot.value:
                    self._declare_tensor(at, slot, self._imitate(PASSED, slot.value))
                elif not self._recorder.borrows and slot.holder not in echoes:
                    # An exported function takes a tensor as often as the example has it.
                    self._declare_tensor(
                        0, slot, self._recorder.duplicate(self.stand_ins.fake(slot.value))
                    )
            elif entry in numbers:
                self._declare_integer(*numbers[entry])

    def _name(self, slot: Slot) -> str:
        return f"%arg{len(self.formals)}.{re.sub(r'[^A-Za-z0-9_]+', '_', slot.path).strip('_')}"

    def _declare_integer(self, at: int, slot: Slot) -> None:
        if type(slot.value) is int and self._has_number(PASSED, slot):
            number, name = self._vary(PASSED, at, None, is_size=False), self._name(slot)
            self._recorder.scalars.bind(number.node.expr, Scalar(name, "i64"))
            self._replacements[slot.holder][slot.key] = number
            self.formals.append(Formal(slot.path, name=name, symbol=number.node.expr))
            self.names[str(number.node.expr)] = slot.path

    def _declare_tensor(self, at: int, slot: Slot, fake: Tensor) -> None:
        kind = type(slot.value)
        if kind not in (torch.Tensor, torch.nn.Parameter):
            raise Error(
                f"argument {slot.path!r} is a {kind.__name__}; pass its as_subclass(torch.Tensor)"
            )
        recorder, name = self._recorder, self._name(slot)
        order = None if is_natural(order := recorder.order_of(fake)) else order
        storage = recorder.define_argument(fake, f"{name}.value", order)
        storage.ref = Value(name, storage.ref.type)
        self.formals.append(Formal(slot.path, at, storage, order))
        for position, dim in enumerate(order or range(fake.dim())):
            if isinstance(size := fake.shape[dim], SYMBOLIC):
                self._read_size(storage, position, size)
                self.names[str(size.node.expr)] = f"{slot.path}.shape[{dim}]"

    def _read_size(self, storage: Storage, dim: int, size: Number) -> None:
        builder, scalars = self._recorder.builder, self._recorder.scalars
        index, position, value = builder.name(), scalars.index(dim), storage.value

        def render() -> list[str]:
            if storage.by_reference:
                return [f"{index} = ballast.dim {storage.ref.name}, {dim} : {value.type.ref}"]
            return [f"{index} = tensor.dim {value.name}, {position} : {value.type.tensor}"]

        builder.block.entries.append(render)
        scalars.bind_size(size.node.expr, index)

    def put_in_place(self) -> None:
        """Writes the stand-ins and symbols into the Python objects. The caller has to undo that."""
        replacements = self._replacements
        for scope in self._call.scopes:
            for value, holders, slot in reversed(scope.snapshot.objects):
                if isinstance(value, IMMUTABLE) and holders[0] in replacements:
                    items = holders[0].entries | replacements[holders[0]]
                    replacements[slot.holder][slot.key] = rebuild(type(value), items.values())
        for holder, changes in replacements.items():
            if not isinstance(holder.target, IMMUTABLE):
                holder.update(changes)
        for real, fake in self.list_placed():
            if taken := [
                name for name in vars(real) if hasattr(fake, name) and name != "_is_param"
            ]:
                raise Error(f"a tensor's attribute {taken[0]!r} has a name that PyTorch uses")
            fake.__dict__.update(vars(real))

    def list_tensors(self) -> Iterator[tuple[int, Tensor, Tensor]]:
        """Each tensor's scope, the tensor, and its stand-in."""
        for level, scope in enumerate(self._call.scopes):
            yield from (
                (level, x, self.stand_ins.fake(x)) for x, _ in scope.snapshot.list_tensors()
            )

    def list_placed(self) -> list[tuple[Tensor, Tensor]]:
        return [
            (x, fake) for _, x, fake in self.list_tensors() if id(fake) in self.stand_ins.placed
        ]

    def fix_addresses(self) -> None:
        """Makes the trace depend on the storage offsets that it has used."""
        for level, real, fake in self.list_tensors():
            if self._recorder.place(fake).storage.is_addressed:
                self._fix_offset(level, real, is_fixed=True)
