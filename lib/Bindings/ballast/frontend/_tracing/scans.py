"""Records PyTorch's `associative_scan` as a loop, so that one program serves every length.

Libraries choose that scan when they are compiled, as Mamba does in place of its Python loop.
PyTorch would trace it as a tree, whose shape depends on the length. The loop combines from left to
right, as the eager code does.
"""

import importlib
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ballast.frontend._ir.recorder import Recorder, Tensor
from ballast.frontend._ops.control import counting

MODULE = importlib.import_module("torch._higher_order_ops.associative_scan")
ORIGINAL = MODULE.associative_scan


def make_scan(recorder: Recorder) -> Callable[..., Any]:
    thread = threading.get_ident()

    def scan(
        combine_fn: Callable[[Any, Any], Any],
        xs: Any,
        dim: int,
        reverse: bool = False,
        combine_mode: str = "pointwise",
    ) -> Any:
        if threading.get_ident() != thread:
            return ORIGINAL(combine_fn, xs, dim, reverse, combine_mode)
        leaves, structure = pytree.tree_flatten(xs)
        leaves = [leaf.flip(dim) if reverse else leaf for leaf in leaves]

        def combine(left: list[Tensor], at: Any) -> list[Tensor]:
            sides = left, [leaf.select(dim, at) for leaf in leaves]
            return list(pytree.tree_leaves(combine_fn(*map(structure.unflatten, sides))))

        length = leaves[0].shape[dim]
        # Autograd cannot go back through a loop of the IR, so for it the loop is unrolled.
        if torch.is_grad_enabled() and length > 0:
            steps = [[leaf.select(dim, 0) for leaf in leaves]]
            for at in range(1, length):
                steps.append(combine(steps[-1], at))
            results = [torch.stack(each, dim) for each in zip(*steps, strict=True)]
        else:
            results = [leaf.clone() for leaf in leaves]
            with counting(recorder, 1, length) as at:
                news = combine([result.select(dim, at - 1) for result in results], at)
                for result, new in zip(results, [new.clone() for new in news], strict=True):
                    result.select(dim, at).copy_(new)
        return structure.unflatten([x.flip(dim) if reverse else x for x in results])

    return scan
