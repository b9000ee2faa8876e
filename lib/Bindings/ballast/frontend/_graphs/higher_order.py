"""Spells out the ops that take graphs or other ops, in terms of what a trace can record.

Only `cond` and `while_loop` stay as they are. No gradient is asked of a graph that is traced, so an
op that only matters to autograd, such as a checkpoint, just runs its body.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._higher_order_ops.base_hop import BaseHOP
from torch._higher_order_ops.scan import generic_scan
from torch._higher_order_ops.while_loop import while_loop_op

from ballast.frontend._ir.recorder import Op, Tensor

_Body = Callable[..., Any]


def _run_body(body: _Body, /, *operands: Any, **_: Any) -> Any:
    return body(*operands)


def _run_saving_generator(op: Op, /, *args: Any, **kwargs: Any) -> Any:
    return torch.get_rng_state(), op(*args, **kwargs)


def _run_with_generator(state: Tensor, op: Op, /, *args: Any, **kwargs: Any) -> Any:
    current = torch.get_rng_state()
    torch.set_rng_state(state)
    result = op(*args, **kwargs)
    torch.set_rng_state(current)
    return result


def _stack_iterations(
    goes_on: _Body, step: _Body, initial: Sequence[Tensor], fixed: Sequence[Any], **_: Any
) -> Sequence[Tensor]:
    """Gives the values after each iteration, for a backward pass, or else the initial ones.

    A first run of the loop counts the rows to allocate, and a second one fills them.
    """
    rows: list[Tensor] = []

    def advance(count: Any, *carried: Tensor) -> Any:
        following = step(*carried, *fixed)
        for stacked, value in zip(rows, following, strict=False):
            stacked.select(0, count).copy_(value)
        return count + 1, *following

    def run() -> Any:
        return while_loop_op(lambda _, *x: goes_on(*x, *fixed), advance, (0, *initial), ())[0]

    state, count = torch.get_rng_state(), run()
    torch.set_rng_state(state)
    rows += (x.expand(torch.sym_max(count, 1), *x.shape).clone() for x in initial)
    run()
    return rows


_STAND_INS: dict[str, _Body] = {
    "autograd_function_apply": lambda forward, _, *operands, **__: forward(*operands)[0],
    "invoke_subgraph": lambda body, _, *operands: body(*operands),
    "run_and_save_rng_state": _run_saving_generator,
    "run_with_rng_state": _run_with_generator,
    "scan": lambda step, initial, inputs, fixed, **_: generic_scan(step, initial, inputs, 0, fixed),
    "strict_mode": lambda body, operands: body(*operands),
    "tag_activation_checkpoint": _run_body,
    "while_loop_stack_output": _stack_iterations,
    "wrap_activation_checkpoint": _run_body,
}


def find_stand_in(op: Op) -> _Body:
    """What to call in place of a higher-order op. Most have a plain definition in Python."""
    if op.name() in ("cond", "while_loop"):
        return op  # type: ignore[no-any-return]
    plain = op.py_kernels.get(torch._C.DispatchKey.CompositeExplicitAutograd, op)
    return _run_body if isinstance(op, BaseHOP) else _STAND_INS.get(op.name(), plain)
