"""Refuses the numbers that eager refuses, such as 300 in `fill_` of an `int8` tensor.

Whether a number wraps around or is an error differs from op to op, and only eager's kernels know.
So the op is run for real, on tiny tensors of ones.
"""

import bisect
import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

from ballast.frontend._ir.recorder import Op, Recorder
from ballast.frontend._ir.scalars import SYMBOLIC, simplify
from ballast.frontend._kernels import flatten

_LARGEST = 2**63 - 1


def _stand_in(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        sizes = [min(x, 2) if isinstance(x, int) else 2 for x in map(simplify, leaf.shape)]
        return torch.ones(sizes, dtype=leaf.dtype)
    return dict(zip(SYMBOLIC, (1, 1.0, True), strict=True)).get(type(leaf), leaf)


def _find_limits(op: Op, leaves: list[Any], structure: Any) -> list[tuple[int, int]]:
    """Lists each run-time integer that can be refused, by position, with the first such value."""
    with _disable_current_modes():
        reals = [_stand_in(leaf) for leaf in leaves]

    def run(operands: list[Any]) -> None:
        args, kwargs = pytree.tree_unflatten(operands, structure)
        with _disable_current_modes():
            op(*args, **kwargs)

    def is_refused(at: int, sign: int, size: int) -> bool:
        try:
            run([*reals[:at], sign * size, *reals[at + 1 :]])
        except RuntimeError:
            return True
        return False

    run(reals)
    limits = []
    for at, leaf in enumerate(leaves):
        for sign in (1, -1) if isinstance(leaf, torch.SymInt) else ():
            if (refuses := functools.partial(is_refused, at, sign))(_LARGEST):
                limits.append(
                    (at, sign * bisect.bisect_left(range(_LARGEST), True, lo=1, key=refuses))
                )
    return limits


def _describe(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return leaf.dtype, leaf.dim()
    return type(leaf) if isinstance(leaf, SYMBOLIC) else repr(leaf)


def check_numbers(recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """Raises eager's error for a constant, and emits a range check for a run-time integer.

    The op's tensors have to broadcast, since each of their sizes is cut to at most 2.
    """
    key = "limits", op, *kwargs, *map(_describe, flatten([args, [*kwargs.values()]]))
    if key not in recorder.memo:
        recorder.memo[key] = _find_limits(op, *pytree.tree_flatten((args, kwargs)))
    for at, limit in recorder.memo[key]:
        leaf, side = pytree.tree_leaves((args, kwargs))[at], "large" if limit > 0 else "small"
        is_inside = leaf < limit if limit > 0 else leaf > limit
        recorder.scalars.require(is_inside, f"a number is too {side} for the tensor's type")
