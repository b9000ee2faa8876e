"""Holds an export to what its `dynamic_shapes` say about the sizes of the arguments.

A `Dim` may have bounds, stand for several sizes, or be derived from another, as `2 * n + 1` is.
Each of those becomes a guard, which the IR asserts. A size that has to stay dynamic, and that the
trace fixes, is an error, as in `torch.export`.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch.export.dynamic_shapes import Dim, _DimHint, _DimHintType

from ballast._error import Error
from ballast.frontend._ir.scalars import Number, simplify
from ballast.frontend._state.state import PASSED, Call
from ballast.frontend._state.varying import Varying
from ballast.frontend._tracing.stand_ins import StandIns


def _list_conditions(dim: Any, size: Number, roots: dict[str, Number]) -> Iterator[Any]:
    if type(dim) is int:
        yield size == dim
    if not isinstance(dim, (Dim, _DimHint)):
        return
    if type(dim.min) is int:
        yield size >= dim.min
    if type(dim.max) is int:
        yield size <= dim.max
    if isinstance(dim, Dim):
        root, derive = getattr(dim, "root", dim), getattr(dim, "fn", lambda size: size)
        offset, factor = derive(0), derive(1) - derive(0)
        value = size if root is dim else (size - offset) // factor
        yield size == derive(roots.setdefault(root.__name__, value))


class Dims:
    """Made before `forward` runs, when it adds the guards."""

    def __init__(self, call: Call, varying: Varying, stand_ins: StandIns) -> None:
        self._sizes = [
            (f"{slot.path}.shape[{at}]", dim, stand_ins.fake(real).shape[at])
            for real, slot in call.scopes[PASSED].snapshot.list_tensors()
            for at, dim in enumerate(varying.find_dims(PASSED, slot, real.dim()) or ())
        ]
        roots: dict[str, Number] = {}
        for name, dim, size in self._sizes:
            example = size.node.hint if isinstance(size, torch.SymInt) else size
            # Asking for the truth of a condition makes it a guard.
            if not all(_list_conditions(dim, size, roots)):
                raise Error(f"{name} is {example} in the example, which does not fit {dim!r}")

    def require_dynamic(self) -> None:
        for name, dim, size in self._sizes:
            is_hint = isinstance(dim, _DimHint)
            is_meant = dim.type == _DimHintType.DYNAMIC if is_hint else isinstance(dim, Dim)
            if (
                is_meant
                and (is_hint or dim.min != dim.max)
                and type(fixed := simplify(size)) is int
            ):
                why = "the example has that size" if fixed < 2 else "forward needs that size"
                raise Error(
                    f"{name} is to be dynamic, but is fixed to {fixed}, because {why}; "
                    "Dim.AUTO allows that"
                )
