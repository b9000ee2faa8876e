"""Intercepts each Python call of PyTorch's API, such as `Tensor.__setitem__`, before any op runs.

It replaces the module's real tensors by their stand-ins, so that tracing cannot touch them. It also
handles what never becomes an ATen op: control flow, `.data`, and questions about a tensor's memory.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.overrides import TorchFunctionMode

from ballast._error import Error
from ballast.frontend._ir.recorder import Recorder, Tensor
from ballast.frontend._ops.control import record_cond, record_while
from ballast.frontend._source import is_model, located, unsupported
from ballast.frontend._state.snapshot import Snapshot
from ballast.frontend._tracing.stand_ins import StandIns
from ballast.frontend._tracing.without_values import call_without_values

_AUTOGRAD = "the program runs without autograd"
_NO_DATA = "tensors have no data while they are traced"
_REFUSED = {
    torch.Tensor.backward: ("Tensor.backward", _AUTOGRAD),
    torch.autograd.backward: ("torch.autograd.backward", _AUTOGRAD),
    torch.Tensor.grad.__get__: ("Tensor.grad", _AUTOGRAD),
    torch.Tensor.grad.__set__: ("Tensor.grad", _AUTOGRAD),
    torch.Tensor.numpy: ("Tensor.numpy", _NO_DATA),
    torch.Tensor.__array__: ("Tensor.numpy", _NO_DATA),
    torch.Tensor.data_ptr: ("Tensor.data_ptr", _NO_DATA),
}
# PyTorch itself may ask a stand-in for these. The model may not: it would not get eager's answers.
_HISTORY = {
    **{getattr(torch.Tensor, x).__get__: x for x in ("_version", "_base", "grad_fn", "is_leaf")},
    **{getattr(torch.Tensor, x): x for x in ("untyped_storage", "is_inference", "_is_view")},
}


def _is_called_by_model() -> bool:
    """Whether the model's own code made the call that the caller of this function intercepted."""
    return is_model(sys._getframe(2).f_code.co_filename)


class FunctionMode(TorchFunctionMode):  # type: ignore[misc]
    """Intercepts calls of PyTorch's Python API, before they become ATen ops."""

    def __init__(self, recorder: Recorder, stand_ins: StandIns, module: Any) -> None:
        super().__init__()
        self._recorder, self._stand_ins, self._module = recorder, stand_ins, module

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if function in _REFUSED:
            raise unsupported(*_REFUSED[function])
        if function in _HISTORY and _is_called_by_model():
            reason = "a traced tensor has no memory and no history"
            raise unsupported(f"Tensor.{_HISTORY[function]}", reason)
        if function == torch.Tensor.data.__set__:
            return self._set_data(*args)
        args, kwargs = self._stand_ins.fakes((args, kwargs or {}))
        assert kwargs is not None
        if isinstance(function, torch._ops.HigherOrderOperator):
            return self._record_control(function, args)
        # These functions read data without any op, so `place` has to refuse an untraced tensor
        # here.
        if function in (torch.Tensor.tolist, torch.Tensor.__dlpack__) and not is_fake(args[0]):
            self._recorder.place(args[0])
        if function is torch.Tensor.storage_offset and _is_called_by_model():
            self._note_offset(args[0])
        if function == torch.Tensor.data.__get__:
            return args[0].detach()
        try:
            result = call_without_values(function, args, kwargs)
        except (Error, GuardOnDataDependentSymNode):
            raise
        except RuntimeError as error:
            raise unsupported(getattr(function, "__name__", function), error) from error
        # `self.weight += 1` assigns the result to the module, so that has to be the real parameter.
        return self._stand_ins.real(result)

    def _note_offset(self, tensor: Tensor) -> None:
        place = self._recorder.place(tensor)
        if not isinstance(place.shift, int):
            raise unsupported("Tensor.storage_offset", "it is known only at run time")
        place.storage.is_addressed = True

    def _set_data(self, tensor: Tensor, value: Tensor) -> None:
        if self._stand_ins.fake(tensor) is tensor or self._recorder.builder.block.parent:
            reason = "it is recorded only for the module's tensors, outside control flow; use copy_"
            raise unsupported("Tensor.data =", reason)
        self._stand_ins.set(tensor, self._stand_ins.fake(value).detach())

    def _record_control(self, op: Any, args: Sequence[Any]) -> Any:
        record = {"cond": record_cond, "while_loop": record_while}.get(op.name())
        if record is None:
            raise unsupported(op.name(), "the higher-order ops are cond and while_loop")

        def traced(function: Callable[..., Any], *operands: Any) -> Any:
            before = Snapshot(self._module)
            with self:
                result = function(*operands)
            for change in before.roll_back():
                raise located(f"{change.path!r} is assigned to inside {op.name()}; use copy_")
            return self._stand_ins.fakes(result)

        args = [functools.partial(traced, x) if callable(x) else x for x in args]
        return record(self._recorder, *args)  # type: ignore[operator]
