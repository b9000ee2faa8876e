"""Intercepts the ATen ops that `forward` runs, and hands each to a module of `_ops`.

Views and in-place ops arrive as they were written. For `x[0] += 1` the ops are:

    aten.select.int     _ops.views
    aten.add_.Tensor    _ops.updates, which runs aten.add.Tensor, for _ops.pure
    aten.copy_          _ops.updates
"""

import contextlib
import importlib
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils._python_dispatch import TorchDispatchMode

from ballast._error import Error
from ballast.frontend._ir.recorder import Op, Recorder, aten
from ballast.frontend._kernels import flatten
from ballast.frontend._ops.items import note_sum, record_item
from ballast.frontend._ops.pure import record_pure
from ballast.frontend._ops.updates import record_batch_norm, record_foreach, record_update
from ballast.frontend._ops.views import VIEWS
from ballast.frontend._source import UnsupportedError, unsupported
from ballast.frontend._tracing.hooks import hooks
from ballast.frontend._tracing.stand_ins import StandIns

# These ops only ask about a tensor's layout, so the fake tensor answers and nothing is recorded.
_METADATA = {
    torch.ops.prim.device,
    torch.ops.prim.layout,
    aten._assert_tensor_metadata,
    aten.dim,
    aten.is_contiguous,
    aten.is_non_overlapping_and_dense,
    aten.is_same_size,
    aten.is_strides_like_format,
    aten.sym_is_contiguous,
    aten.sym_numel,
    aten.sym_size,
    aten.sym_storage_offset,
    aten.sym_stride,
}
_BATCH_NORMS = {aten.native_batch_norm.default, aten._native_batch_norm_legit.default}


def _has_kernel(op: Op) -> bool:
    """Whether eager runs a kernel, even if the op is also defined by other ops."""
    keys = torch._C.DispatchKey.CPU, torch._C.DispatchKey.CompositeExplicitAutograd
    return any(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key) for key in keys)


class OpMode(TorchDispatchMode):  # type: ignore[misc]
    """Records each ATen op, and turns a failure into an error with the op and the user's line."""

    def __init__(self, recorder: Recorder, stand_ins: StandIns) -> None:
        super().__init__()
        self._recorder, self._stand_ins = recorder, stand_ins
        self._depth = 0
        if not recorder.borrows:
            # An import in the middle of a trace would have its own ops recorded.
            importlib.import_module("ballast.frontend._ops.lowering")
        # The `prims` ops that are being recorded right now.
        self._open_primitives: set[Op] = set()

    def __torch_dispatch__(
        self, op: Op, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        is_inert = op.overloadpacket in _METADATA or op.namespace == "profiler"
        if self._recorder.is_inferring or is_inert:
            return op(*args, **(kwargs or {}))
        args, kwargs = self._stand_ins.fakes((args, kwargs or {}))
        # An ATen op runs none of the model's Python, so the slow hooks of `watch` are turned off.
        unwatched = hooks() if op.namespace == "aten" else contextlib.nullcontext()
        self._depth += 1
        try:
            # An op may be recorded as other ops, which come back here.
            with torch._C.DisableTorchFunction(), self, unwatched:
                return self._record(op, args, kwargs or {})
        except (Error, GuardOnDataDependentSymNode):
            raise
        except Exception as error:  # PyTorch raises many kinds of exception.
            if self._depth > 1:
                raise
            raise unsupported(op, error) from None
        finally:
            self._depth -= 1

    def _record(self, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        recorder = self._recorder
        if op in (aten.lift_fresh.default, aten.lift_fresh_copy.default):
            is_real = type(args[0]) is torch.Tensor
            return recorder.literal(args[0]) if is_real else args[0]
        for leaf in flatten([args, [*kwargs.values()]]):
            if isinstance(leaf, torch.Tensor):
                recorder.place(leaf)
        if op in VIEWS:
            return VIEWS[op](recorder, op, *args, **kwargs)
        if op is aten._local_scalar_dense.default:
            return record_item(recorder, args[0])
        if op.overloadpacket is aten._assert_async:
            message = args[1] if len(args) > 1 else "an assertion on a tensor failed"
            return recorder.scalars.require(args[0].bool().item(), message)
        if op.namespace == "prims" and hasattr(op, "impl_aten"):
            return self._record_primitive(op, args, kwargs)
        if op in _BATCH_NORMS and not recorder.borrows:
            return record_batch_norm(args)
        if op.namespace == "aten" and op.__name__.startswith("_foreach_"):
            return record_foreach(op, args, kwargs)
        composite = torch._C.DispatchKey.CompositeImplicitAutograd
        if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), composite) and not (
            recorder.borrows and _has_kernel(op)
        ):
            return op._op_dk(composite, *args, **kwargs)
        # Attention ops have the tag because of their optional dropout. If that is used, it is
        # refused as an op of its own once the attention is decomposed.
        is_random = torch.Tag.nondeterministic_seeded in op.tags and "attention" not in op.__name__
        if is_random and not recorder.borrows:
            raise UnsupportedError("it draws random numbers; pass them to forward, or call eval()")
        if op._schema.is_mutable:
            return record_update(recorder, op, args, kwargs)
        if op.is_view:
            raise UnsupportedError("Ballast has no such view")
        result = record_pure(recorder, op, args, kwargs)
        note_sum(recorder, op, args, kwargs, result)
        return result

    def _record_primitive(self, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Records a `prims` op, which decompositions end in, as the ATen ops that it stands for.

        Those may decompose into the same primitive again, which means that the op has no lowering.
        """
        if op in self._open_primitives:
            raise UnsupportedError("it is not implemented")
        self._open_primitives.add(op)
        try:
            return op.impl_aten(*args, **kwargs)
        finally:
            self._open_primitives.remove(op)
