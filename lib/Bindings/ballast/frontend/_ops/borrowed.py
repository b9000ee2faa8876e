"""Records any op as a `ballast.invoke` of PyTorch's own kernel, which `_kernels` then runs.

Nothing here depends on the op. Its schema says which operands it writes, and its fake kernel gives
the results' types. Each operand's whole storage is passed, once, so operands that overlap in eager
do so for the kernel too. For `cache[0].exp_()`:

    %old = ballast.read %cache
    %new = ballast.invoke "aten.exp_.default($-1[4][1]+0) -> []" outs(%old)
    ballast.inplace %cache = %new

So Ballast sees the write like any other: it marks it for tags, and keeps it in place.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ballast.frontend._ir.builder import Value, quote
from ballast.frontend._ir.layouts import Order, describe, in_order, is_natural, order_of, term
from ballast.frontend._ir.recorder import Op, Recorder, Tensor, aten, element_of
from ballast.frontend._ir.references import type_of
from ballast.frontend._ir.scalars import SYMBOLIC, Number, simplify
from ballast.frontend._ir.storages import Storage
from ballast.frontend._kernels import Kernel, Passed, Strided, Taken, flatten
from ballast.frontend._ops.control import Typed
from ballast.frontend._ops.elementwise import copy_into
from ballast.frontend._ops.prediction import has_default_strides, predict_call
from ballast.frontend._source import UnsupportedError

# These ops write running statistics, although their schemas do not say so.
_UNDECLARED = {aten.native_batch_norm, aten.batch_norm_update_stats}
_NUMBER_TYPES = {
    **dict.fromkeys((bool, torch.SymBool), torch.bool),
    **dict.fromkeys((int, torch.SymInt), torch.int64),
    **dict.fromkeys((float, torch.SymFloat), torch.float64),
}


def list_operands(
    op: Op, args: Sequence[Any], kwargs: dict[str, Any]
) -> Iterator[tuple[Any, Tensor]]:
    """Lists each tensor that the op is given, with its argument in the schema."""
    for at, formal in enumerate(op._schema.arguments):
        given = args[at] if at < len(args) else kwargs.get(formal.name)
        yield from ((formal, x) for x in flatten(given) if isinstance(x, torch.Tensor))


def is_written(formal: Any) -> bool:
    return formal.alias_info is not None and bool(formal.alias_info.is_write)


def _list_written(op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
    is_training = op is not aten.native_batch_norm.default or args[5]
    updates = op.overloadpacket in _UNDECLARED and is_training
    return [
        tensor
        for formal, tensor in list_operands(op, args, kwargs)
        if is_written(formal) or (updates and formal.name.startswith("running_"))
    ]


def _has_effects(op: Op) -> bool:
    """Whether the op has to run, and in its turn, even if nothing uses what it gives."""
    is_random = torch.Tag.nondeterministic_seeded in op.tags
    return is_random or op.namespace != "aten" or not op._schema.returns


def _find_autocast(op: Op) -> Any:
    """The type that autocast gives to the ops inside a custom op, or None."""
    if op.namespace == "aten":
        return None
    # Autocast is off while an op is intercepted.
    with torch._C._RestorePythonTLSSnapshot():
        return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None


class _Invocation:
    """Collects what one `ballast.invoke` passes, and turns the op's arguments into templates."""

    def __init__(self, recorder: Recorder, written: Sequence[Tensor]) -> None:
        self._recorder = recorder
        # One tensor in each storage that is written. These are passed last, from position `-len`.
        self._written = list({recorder.place(x).storage: x for x in written}.values())
        self._ins: list[Typed] = []
        self._passed: dict[Any, Passed] = {
            recorder.place(x).storage: Passed(at, x.dtype)
            for at, x in enumerate(self._written, -len(self._written))
        }

    def _add(self, key: Any, operand: Typed, dtype: Any = None) -> None:
        self._passed[key] = Passed(len(self._ins), dtype)
        self._ins.append(operand)

    def _pass_number(self, number: Number) -> Any:
        if not isinstance(number := simplify(number), SYMBOLIC):
            return number
        if (key := (type(number), term(number))) not in self._passed:
            scalar = self._recorder.scalars.emit(number)
            self._add(key, (scalar.name, scalar.type))
        return self._passed[key]

    def _pass_tensor(self, tensor: Tensor) -> Passed | Strided:
        place = self._recorder.place(tensor)
        storage, layout = place.storage, place.storage.layout
        if storage not in self._passed:
            value = self._recorder.read_storage(tensor)
            self._add(storage, (value.name, value.type.tensor), layout.dtype)
        is_whole = term(place.shift) == 0 and describe(tensor) == describe(layout)
        if is_whole and has_default_strides(tensor):
            return self._passed[storage]
        offset = tensor.storage_offset() - layout.storage_offset() + place.shift // tensor.itemsize
        numbers = self.make_template([list(tensor.shape), list(tensor.stride()), offset])
        return Strided(self._passed[storage], *numbers)

    def make_template(self, argument: Any) -> Any:
        if isinstance(argument, (list, tuple)):
            return list(map(self.make_template, argument))
        if isinstance(argument, torch.Tensor):
            return self._pass_tensor(argument)
        if isinstance(argument, torch.Generator):
            self._recorder.generators.append(argument)
        elif isinstance(argument, (torch.ScriptObject, torch.UntypedStorage)):
            raise UnsupportedError(f"it takes a {type(argument).__name__}")
        return self._pass_number(argument)

    def _take(self, at: int, tensor: Tensor, order: Order | None) -> Taken:
        knows = self._recorder.scalars.knows

        def pass_size(size: Number) -> Any:
            is_known = isinstance(size, int) or all(map(knows, size.node.expr.free_symbols))
            return self._pass_number(size) if is_known else None

        sizes = [pass_size(simplify(size)) for size in tensor.shape]
        return Taken(at, tensor.dtype, sizes, None if is_natural(order) else order)

    def _learn_sizes(self, tensor: Tensor, result: Taken, value: Value) -> None:
        """Gives a value to each symbol that PyTorch made for a size that depends on data."""
        builder, scalars = self._recorder.builder, self._recorder.scalars
        for dim, size in enumerate(in_order(tensor.shape, result.order)):
            if getattr(symbol := term(size), "is_Symbol", False) and not scalars.knows(symbol):
                operands = f"{value.name}, {scalars.index(dim)} : {value.type.tensor}"
                scalars.bind_size(symbol, builder.assign(f"tensor.dim {operands}"))

    def emit(
        self, op: Op, args: list[Any], kwargs: dict[str, Any], fresh: dict[int, Tensor]
    ) -> None:
        """Emits the op. `fresh` has the new tensors that it returns, by their positions."""
        recorder, builder = self._recorder, self._recorder.builder
        args, kwargs = (
            self.make_template(args),
            {x: self.make_template(y) for x, y in kwargs.items()},
        )
        results = [self._take(at, x, order_of(x)) for at, x in fresh.items()]
        values = [
            Value(builder.name(), type_of(in_order(x.shape, y.order), element_of(x.dtype)))
            for x, y in zip(fresh.values(), results, strict=True)
        ]
        olds = [recorder.read_storage(x) for x in self._written]
        news = [Value(builder.name(), old.type) for old in olds]
        tensors = [x for x in self._passed.values() if x.dtype is not None]
        storages: list[Storage] = []
        location, autocast = builder.location(), _find_autocast(op)

        def render() -> list[str]:
            # Only now is it known which results are used. The others may be None, or of another
            # shape than the fake kernel says, as the statistics that `batch_norm` saves are.
            used = [at for at, storage in enumerate(storages) if storage.is_used]
            kernel = Kernel(op, args, kwargs, tensors, [results[at] for at in used], autocast)
            name = kernel.name
            if name not in recorder.kernels:
                recorder.kernels[name] = kernel.compile()
            outs, defined = (
                [(x.name, x.type.tensor) for x in olds],
                news + [values[x] for x in used],
            )
            words = [", ".join(x.name for x in defined), "="] if defined else []
            words += "ballast.invoke", *["ordered"] * _has_effects(op), quote(name)
            words += _list_typed("ins", self._ins) + _list_typed("outs", outs)
            words += ["->", ", ".join(x.type.tensor for x in defined)] if defined else []
            return [" ".join([*words, location])]

        builder.block.entries.append(render)
        for tensor, new in zip(self._written, news, strict=True):
            recorder.write_storage(tensor, new)
        for tensor, result, value in zip(fresh.values(), results, values, strict=True):
            if None in result.sizes:
                self._learn_sizes(tensor, result, value)
            storages.append(recorder.place(recorder.define(tensor, value, result.order)).storage)
            storages[-1].is_used = None in result.sizes


def _list_typed(word: str, operands: Sequence[Typed]) -> list[str]:
    if not operands:
        return []
    names, kinds = zip(*operands, strict=True)
    return [f"{word}({', '.join(names)} : {', '.join(kinds)})"]


def _replace(tree: Any, replacements: dict[int, Any]) -> Any:
    """Replaces the tensors among an op's arguments that have these ids."""
    if isinstance(tree, (list, tuple)):
        return [_replace(each, replacements) for each in tree]
    return replacements.get(id(tree), tree)


def _make_copy(recorder: Recorder, op: Op, tensor: Tensor) -> Tensor:
    """Copies an operand. For a random op it keeps gaps, since those change how `normal_` draws."""
    copy = recorder.blank_like(tensor)
    if torch.Tag.nondeterministic_seeded in op.tags and order_of(tensor) is None:
        flat = recorder.define_empty(recorder.blank([2 * tensor.numel()], tensor.dtype))
        copy = flat.as_strided(tensor.shape, [2 * stride for stride in copy.stride()])
    else:
        recorder.define_empty(copy)
    copy_into(recorder, copy, tensor)
    return copy


def record_borrowed(recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    result = predict_call(recorder, op, args, kwargs)
    operands = {id(x): x for _, x in list_operands(op, args, kwargs)}
    written = _list_written(op, args, kwargs)

    # An operand that no strides describe in its buffer, such as a bitcast, is passed as a copy.
    copies = {
        key: _make_copy(recorder, op, tensor)
        for key, tensor in operands.items()
        if not recorder.is_as_in_eager(tensor)
    }

    leaves = dict(enumerate(flatten(result)))
    # The fake kernel of a custom op may return any number in place of one that depends on data.
    numbers = {
        at: x for at, x in leaves.items() if type(x) in _NUMBER_TYPES and op.namespace != "aten"
    }
    fresh = {
        at: x for at, x in leaves.items() if isinstance(x, torch.Tensor) and id(x) not in operands
    }
    fresh |= {at: recorder.blank([], _NUMBER_TYPES[type(x)]) for at, x in numbers.items()}
    invocation = _Invocation(recorder, _replace(written, copies))
    named = {name: _replace(x, copies) for name, x in kwargs.items()}
    invocation.emit(op, _replace(args, copies), named, fresh)
    recorder.scalars.check_assumptions()

    for tensor in written:
        if id(tensor) in copies:
            copy_into(recorder, tensor, copies[id(tensor)])
    if not numbers:
        return result
    flat, structure = pytree.tree_flatten(result)
    flat = [recorder.item(fresh[at]) if at in numbers else x for at, x in enumerate(flat)]
    return pytree.tree_unflatten(flat, structure)
