"""Intercepts each Python call of PyTorch's API, such as `Tensor.__setitem__`, before any op runs.

It replaces the call's real tensors by their stand-ins, so that tracing cannot touch them. It also
handles what never becomes an ATen op: control flow, `.data`, and questions about a tensor's memory.
"""

import functools
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.overrides import TorchFunctionMode, redispatch_function
from torch.utils import _pytree as pytree

from ballast._error import Error
from ballast.frontend._ir.layouts import describe
from ballast.frontend._ir.recorder import Recorder, Tensor
from ballast.frontend._ops.control import record_cond, record_while
from ballast.frontend._source import is_model, located, unsupported
from ballast.frontend._state.state import Call
from ballast.frontend._tracing.autograd import BACKWARD, GRAD, HISTORY, Differentiation, Grad
from ballast.frontend._tracing.changes import Baseline
from ballast.frontend._tracing.fused import FUSED, call_fused
from ballast.frontend._tracing.hooks import hooks
from ballast.frontend._tracing.stand_ins import StandIns
from ballast.frontend._tracing.without_values import call_without_values

_NO_DATA = "tensors have no data while they are traced"
_REFUSED = {
    torch.Tensor.numpy: ("Tensor.numpy", _NO_DATA),
    torch.Tensor.__array__: ("Tensor.numpy", _NO_DATA),
    torch.Tensor.data_ptr: ("Tensor.data_ptr", _NO_DATA),
}
# PyTorch itself may ask a stand-in for these. The model may not: it would not get eager's answers.
_PRIVATE = {
    **{getattr(torch.Tensor, x).__get__: x for x in ("_version", "_base", "grad_fn", "is_leaf")},
    **{getattr(torch.Tensor, x): x for x in ("untyped_storage", "is_inference", "_is_view")},
}


def _runs_model_code(function: Any) -> bool:
    """Whether the function may run Python that is not PyTorch's, and so has to be watched."""
    if isinstance(function, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        return not str(function).startswith("aten.")
    return type(function) is types.FunctionType and is_model(function.__code__.co_filename)


class FunctionMode(TorchFunctionMode):  # type: ignore[misc]
    """Intercepts calls of PyTorch's Python API, before they become ATen ops."""

    def __init__(
        self, recorder: Recorder, stand_ins: StandIns, call: Call, autograd: Differentiation
    ) -> None:
        super().__init__()
        self._recorder, self._stand_ins = recorder, stand_ins
        self._call, self._autograd = call, autograd

    def __torch_function__(
        self, function: Any, kinds: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        watch = hooks(sys.gettrace(), sys.getprofile())
        with hooks():
            self._check(function, is_model(sys._getframe(1).f_code.co_filename), args)
            given, (args, kwargs) = args, self._stand_ins.fakes((args, kwargs or {}))
            assert kwargs is not None
            try:
                result = self._call_function(function, kinds, args, kwargs, watch)
            except (Error, GuardOnDataDependentSymNode):
                raise
            except RuntimeError as error:
                raise unsupported(getattr(function, "__name__", function), error) from error
            # `self.weight += 1` assigns the result to the module, so it has to be the real weight.
            is_given = bool(given) and result is args[0]
            if function in GRAD or (kwargs and result is kwargs.get("out")):
                return self._stand_ins.held(result)
            return given[0] if is_given else result

    def _check(self, function: Any, is_from_model: bool, args: Any) -> None:
        if function in _REFUSED:
            raise unsupported(*_REFUSED[function])
        if function in GRAD:
            self._autograd.note_grad(self._stand_ins.fake(args[0]))
        if not is_from_model:
            return
        if function in HISTORY:
            self._autograd.note_history()
        if function in _PRIVATE and not (function in HISTORY and self._autograd.grad is Grad.ON):
            reason = "a traced tensor has no memory and no history"
            raise unsupported(f"Tensor.{_PRIVATE[function]}", reason)
        if function is torch.Tensor.storage_offset:
            self._note_offset(self._stand_ins.fake(args[0]))

    def _call_function(
        self, function: Any, kinds: Any, args: Any, kwargs: dict[str, Any], watch: hooks
    ) -> Any:
        if function in BACKWARD:
            self._autograd.note_backward(function, args, kwargs)
            # The pass may run the model's code: hooks, custom Functions and checkpointed layers.
            # The trace hook turns the slower profile hook on if it does.
            with self, hooks(watch.trace):
                return redispatch_function(function, kinds, args, kwargs)
        if isinstance(function, torch._ops.HigherOrderOperator):
            return self._record_control(function, args, watch)
        if function == torch.Tensor.data.__set__:
            return self._set_data(*args)
        if function is torch.Tensor.register_hook:
            self._autograd.note_history()
        # These functions read data without any op, so `place` has to refuse an untraced tensor
        # here.
        if function in (torch.Tensor.tolist, torch.Tensor.__dlpack__) and not is_fake(args[0]):
            self._recorder.place(args[0])
        if function in FUSED:
            return call_fused(function, args, kwargs)
        if _runs_model_code(function):
            with watch:
                return function(*args, **kwargs)
        return call_without_values(function, args, kwargs)

    def _note_offset(self, tensor: Tensor) -> None:
        place = self._recorder.place(tensor)
        if not isinstance(place.shift, int):
            raise unsupported("Tensor.storage_offset", "it is known only at run time")
        place.storage.is_addressed = True

    def _set_data(self, tensor: Tensor, value: Tensor) -> None:
        """The stand-in stays one object, so that a backward pass still finds it."""
        recorder = self._recorder
        if recorder.builder.block.parent:
            raise unsupported("Tensor.data =", "it is inside control flow; use copy_")
        recorder.place(tensor)
        if describe(tensor) != describe(value):
            recorder.infer(torch.Tensor.data.__set__, tensor, value)
        recorder.put(tensor, recorder.place(value))
        self._stand_ins.moved.add(id(tensor))

    def _record_control(self, op: Any, args: Sequence[Any], watch: hooks) -> Any:
        record = {"cond": record_cond, "while_loop": record_while}.get(op.name())
        if record is None:
            raise unsupported(op.name(), "the higher-order ops are cond and while_loop")

        def traced(function: Callable[..., Any], *operands: Any) -> Any:
            before = Baseline(x for scope in self._call.scopes for x in scope.snapshot.holders)
            with self, watch:
                result = function(*operands)
            for change in before.roll_back():
                path = change.path_of(next(iter(change.updates)))
                raise located(f"{path!r} is assigned to inside {op.name()}; use copy_")
            result = self._stand_ins.fakes(result)
            if self._autograd.grad is Grad.ON and any(
                getattr(leaf, "requires_grad", False) for leaf in pytree.tree_leaves(result)
            ):
                raise unsupported(op.name(), "a gradient cannot pass through it; use torch.where")
            return result

        args = [functools.partial(traced, x) if callable(x) else x for x in args]
        return record(self._recorder, *args)  # type: ignore[operator]
