"""Records `torch.cond` and `torch.while_loop` as `scf.if` and `scf.while`.

Their functions are traced like any other code, but into a region. A write to a tensor from outside
goes through its reference, so the op needs no result for it. Ballast's resolution adds those later.
With `def bump(): self.count += 1`, `torch.cond(flag, bump, ...)` becomes roughly:

    scf.if %flag {
      %old = ballast.read %count
      %new = linalg.generic ...
      ballast.inplace %count = %new
    } else { ... }

A tensor that a region yields is a value, and so a copy. Eager passes on the tensor itself, so
`Recorder.note_copy` is told of each result for which a later write could show the difference.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ballast.frontend._ir.builder import Block, Value
from ballast.frontend._ir.recorder import Recorder, Tensor, tensor_type
from ballast.frontend._ir.scalars import Number, Scalar
from ballast.frontend._ir.storages import Storage
from ballast.frontend._source import located

# An SSA name and its type.
Typed = tuple[str, str]


def _names(values: Sequence[Typed]) -> str:
    return ", ".join(name for name, _ in values)


def _types(values: Sequence[Typed]) -> str:
    return ", ".join(kind for _, kind in values)


def with_operands(op: str, values: Sequence[Typed]) -> str:
    """The text of a terminator, such as `scf.yield %a, %b : i64, i64`."""
    return f"{op} {_names(values)} : {_types(values)}" if values else op


def _results(name: str, count: int) -> str:
    return f"{name}:{count} = " if count else ""


def _describe(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"a {value.dtype} tensor of shape {list(value.shape)}"
    if isinstance(value, (int, torch.SymInt)) and not isinstance(value, bool):
        return "an integer"
    if value is None:
        return "None"
    raise located(f"control flow passes on tensors and integers, not {type(value).__name__}")


def _require_alike(what: str, first: Any, second: Any) -> None:
    first, second = (pytree.tree_map(_describe, values) for values in (first, second))
    if first != second:
        raise located(f"{what} differ: {first} and {second}")


def _condition(recorder: Recorder, predicate: Any) -> str:
    if isinstance(predicate, torch.Tensor):
        predicate = predicate.bool().item()
    return recorder.scalars.emit(predicate).name


def _pass_on(recorder: Recorder, value: Any, *, by_reference: bool = False) -> Typed:
    """Emits an operand that carries a tensor or an integer into or out of a region."""
    if not isinstance(value, torch.Tensor):
        return recorder.scalars.emit(value).name, "i64"
    if by_reference:
        recorder.note_write(value)
        ref = recorder.ref(value)
        return ref.name, ref.type.ref
    tensor = recorder.builder.cast(recorder.read(value), tensor_type(value))
    return tensor.name, tensor.type.tensor


def _receive(recorder: Recorder, name: str, like: Any, *, is_argument: bool = False) -> Any:
    """Makes the traced tensor or integer for a block argument or a result of the op."""
    if not isinstance(like, torch.Tensor):
        return recorder.scalars.unknown(Scalar(name, "i64"))
    tensor = recorder.blank_like(like)
    if is_argument:
        recorder.define_argument(tensor, name)
        return tensor
    return recorder.define(tensor, Value(name, tensor_type(like)))


def _list_storages(recorder: Recorder, values: Sequence[Any]) -> list[Storage | None]:
    return [recorder.place(x).storage if isinstance(x, torch.Tensor) else None for x in values]


def _list_shared(recorder: Recorder, leaves: Sequence[Any]) -> list[list[Storage]]:
    """For each value that the current block yields, lists the storages that have another name too.

    Those are the storages from outside the block, and those that the block yields more than once.
    """
    storages = _list_storages(recorder, leaves)
    found = [[storage, *storage.originals] if storage else [] for storage in storages]
    counts = Counter(storage for each in found for storage in each)
    block = recorder.builder.block
    return [[x for x in each if counts[x] > 1 or block not in x.block.outwards()] for each in found]


def _note_copies(recorder: Recorder, results: Sequence[Any], shared: list[list[Storage]]) -> None:
    for result, originals in zip(results, shared, strict=True):
        if originals:
            recorder.note_copy(result, originals)


@contextmanager
def counting(recorder: Recorder, start: Number, end: Number) -> Iterator[Number]:
    """Records the `with` body inside an `scf.for` that carries no values, and gives the counter."""
    builder, scalars = recorder.builder, recorder.scalars
    first, last, step = (scalars.emit(number).name for number in (start, end, 1))
    counter, body = builder.name(), Block(builder.block, repeats=True)
    with builder.inside(body):
        yield scalars.unknown(Scalar(counter, "i64"))
    head = f"scf.for {counter} = {first} to {last} step {step} : i64 {{"
    builder.add_with_regions(head, body, "}")


def record_cond(
    recorder: Recorder,
    predicate: Any,
    if_true: Callable[..., Any],
    if_false: Callable[..., Any],
    operands: Sequence[Any],
) -> Any:
    builder, scalars = recorder.builder, recorder.scalars
    condition, assumed = _condition(recorder, predicate), scalars.count_assumptions()
    blocks, outputs = (Block(builder.block), Block(builder.block)), []
    shared = []
    for block, branch in zip(blocks, (if_true, if_false), strict=True):
        with builder.inside(block):
            outputs.append(branch(*operands))
            _require_alike("the results of the branches", outputs[0], outputs[-1])
            scalars.check_assumptions()
            leaves = pytree.tree_leaves(outputs[-1])
            shared.append(_list_shared(recorder, leaves))
            yielded = [_pass_on(recorder, leaf) for leaf in leaves if leaf is not None]
            builder.add(with_operands("scf.yield", yielded))
    name = builder.name()
    head = f"{_results(name, len(yielded))}scf.if {condition} -> ({_types(yielded)}) {{"
    builder.add_with_regions(head, blocks[0], "} else {", blocks[1], "}")
    scalars.recheck_assumptions(assumed)
    results = (f"{name}#{at}" for at in range(len(yielded)))
    output = pytree.tree_map(
        lambda like: None if like is None else _receive(recorder, next(results), like), outputs[0]
    )
    _note_copies(recorder, pytree.tree_leaves(output), list(map(operator.add, *shared)))
    return output


class _LoopRegion:
    """The condition or the body of a `while_loop`, traced into a block.

    The block has no terminator yet. That has to wait until both regions have shown whether the loop
    carries values or references.
    """

    def __init__(self, recorder: Recorder, function: Callable[..., Any], like: Sequence[Any]):
        builder = recorder.builder
        self.block = Block(builder.block, repeats=True)
        self._names = [builder.name() for _ in like]
        with builder.inside(self.block):
            pairs = zip(self._names, like, strict=True)
            carried = [_receive(recorder, *pair, is_argument=True) for pair in pairs]
            self._storages = _list_storages(recorder, carried)
            self.storages = list(filter(None, self._storages))
            self.result = function(*carried)
            recorder.scalars.check_assumptions()

    @property
    def arguments(self) -> list[Typed]:
        pairs = zip(self._storages, self._names, strict=True)
        return [storage.argument if storage else (name, "i64") for storage, name in pairs]


def record_while(
    recorder: Recorder,
    goes_on: Callable[..., Any],
    step: Callable[..., Any],
    initial: Sequence[Any],
    fixed: Sequence[Any],
) -> tuple[Any, ...]:
    builder, scalars = recorder.builder, recorder.scalars

    def storages(values: Sequence[Tensor]) -> list[Storage]:
        return list(filter(None, _list_storages(recorder, values)))

    assumed, start = scalars.count_assumptions(), recorder.writes
    test = _LoopRegion(recorder, lambda *carried: goes_on(*carried, *fixed), initial)
    body = _LoopRegion(recorder, lambda *carried: step(*carried, *fixed), initial)
    following = pytree.tree_leaves(body.result)
    _require_alike("the values before and after the loop's body", list(initial), following)

    # The loop carries tensors as values, unless it may write one of them under any of its names.
    # Then it carries all of them as references.
    with builder.inside(body.block):
        yielded = storages(following)
        shared = _list_shared(recorder, following)
        # If the body yields one of its own arguments, then after enough iterations that result may
        # be any tensor that the loop began with or yields.
        anything = [*storages(initial), *(x for each in shared for x in each)]
        for originals, value in zip(shared, following, strict=True):
            if any(x in body.storages for y in storages([value]) for x in [y, *y.originals]):
                originals += anything
    outer = storages(initial) + [x for x in yielded if x.block is not body.block]
    by_reference = any(x.last_write > start for x in [*outer, *test.storages, *body.storages])
    for storage in [*test.storages, *body.storages]:
        storage.by_reference = by_reference

    with builder.inside(test.block):
        condition = _condition(recorder, test.result)
        builder.add(with_operands(f"scf.condition({condition})", test.arguments))
    with builder.inside(body.block):
        passed = [_pass_on(recorder, value, by_reference=by_reference) for value in following]
        builder.add(with_operands("scf.yield", passed))
    passed = [_pass_on(recorder, value, by_reference=by_reference) for value in initial]
    starts = ", ".join(f"{a} = {b}" for (a, _), (b, _) in zip(test.arguments, passed, strict=True))
    name, kinds = builder.name(), _types(passed)
    builder.add_with_regions(
        f"{_results(name, len(passed))}scf.while ({starts}) : ({kinds}) -> ({kinds}) {{",
        test.block,
        "} do {",
        f"^body({', '.join(f'{argument}: {kind}' for argument, kind in body.arguments)}):",
        body.block,
        "}",
    )
    scalars.recheck_assumptions(assumed)

    def receive(at: int, like: Any) -> Any:
        result = f"{name}#{at}"
        if by_reference and isinstance(like, torch.Tensor):
            result = builder.assign(f"ballast.read {result} : {tensor_type(like).tensor}")
        return _receive(recorder, result, like)

    results = tuple(receive(at, like) for at, like in enumerate(initial))
    _note_copies(recorder, results, shared)
    return results
