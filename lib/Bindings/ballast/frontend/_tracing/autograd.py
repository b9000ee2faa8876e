"""Lets PyTorch's own autograd run on the stand-ins, so that a backward pass is recorded too.

A trace runs as under `no_grad`, unless the code turns out to ask for gradients. It then starts
again with autograd on. Likewise the tensors' gradients become state only once the code touches one.
Autograd must never reach a real tensor, whose gradient would then be a fake one.
"""

import contextlib
import enum
import threading
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch._C._functorch import is_functorch_wrapped_tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils import _pytree as pytree

from ballast._error import Error
from ballast.frontend._ir.recorder import Recorder, Tensor
from ballast.frontend._source import located
from ballast.frontend._state.holders import MISSING, Autograd, Gradient
from ballast.frontend._state.state import Call, Restart, State
from ballast.frontend._tracing.changes import Change
from ballast.frontend._tracing.inputs import Inputs

BACKWARD = {torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad}
GRAD = {getattr(torch.Tensor.grad, name) for name in ("__get__", "__set__", "__delete__")}
# These make sense only for a tensor with a history.
HISTORY = {
    *(torch.Tensor.register_hook, torch.Tensor.retain_grad),
    *(torch.Tensor.grad_fn.__get__, torch.Tensor.is_leaf.__get__),
}
_HOOKS = {
    "_backward_hooks": torch.Tensor.register_hook,
    "_post_accumulate_grad_hooks": torch.Tensor.register_post_accumulate_grad_hook,
}


class Grad(enum.Enum):
    """Whether a trace runs with autograd."""

    ON = enum.auto()
    # It is off, but any sign that the code wants it ends the trace.
    UNKNOWN = enum.auto()
    # It is off, and only a backward pass ends the trace.
    OFF = enum.auto()
    # The caller has turned it off, so it stays off.
    DISABLED = enum.auto()


class NeedsAutograd(BaseException):
    """Ends a trace that has to start again with autograd. A model's `except` does not catch it."""


class Differentiation:
    """What one trace knows of autograd."""

    def __init__(self, recorder: Recorder, call: Call, inputs: Inputs, grad: Grad) -> None:
        self._recorder, self._call, self._inputs, self.grad = recorder, call, inputs, grad
        self._stand_ins = inputs.stand_ins
        self.has_run = False
        for _, real, fake in inputs.list_tensors() if call.with_grads else ():
            if real.requires_grad and real.is_leaf:
                self._copy_hooks(real, fake)

    def _copy_hooks(self, real: Tensor, fake: Tensor) -> None:
        held = self._stand_ins.held

        def passing_held(hook: Callable[[Tensor], Any]) -> Callable[[Tensor], Any]:
            return lambda tensor: self._stand_ins.fake(hook(held(tensor)))

        for name, register in _HOOKS.items():
            for hook in (getattr(real, name) or {}).values():
                register(fake, passing_held(hook))

    def note_history(self) -> None:
        if self.grad is Grad.UNKNOWN:
            raise NeedsAutograd

    def note_grad(self, tensor: Tensor) -> None:
        if not self._call.with_grads and id(tensor) in self._recorder.caller_owned:
            raise Restart(State.include_grads)

    def note_backward(self, function: Any, args: Any, kwargs: Any) -> None:
        """Comes before a backward pass, whose arguments have their stand-ins."""
        tensors = [x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        # `torch.func` makes and uses a graph of its own.
        if any(map(is_functorch_wrapped_tensor, tensors)):
            return
        if self.grad in (Grad.UNKNOWN, Grad.OFF):
            raise NeedsAutograd
        accumulates = function is not torch.autograd.grad
        if not self._call.with_grads:
            raise Restart(State.include_grads)
        self.has_run = True
        work = (
            [tensor.grad_fn for tensor in tensors] if function is not torch.Tensor.backward else []
        )
        seen = set()
        while work:
            if (node := work.pop()) is not None and node not in seen:
                seen.add(node)
                work += (following for following, _ in node.next_functions)
                if node.name() == "torch::autograd::AccumulateGrad":
                    self._check_leaf(node.variable, accumulates=accumulates)

    def _check_leaf(self, leaf: Tensor, *, accumulates: bool) -> None:
        real = self._stand_ins.real(leaf)
        found = self._call.find(real)
        name = found and self._call.scopes[found[0]].slot_of(real).path
        if not isinstance(leaf, FakeTensor):
            self._recorder.place(self._stand_ins.fake(leaf))
            raise located(
                f"{name!r} went into an autograd Function through an `apply` that was stored "
                "before the trace; call it on the Function's class"
            )
        if accumulates and not real.is_leaf:
            raise located(
                f"the gradient would have to go on through {name!r}, into a graph from before the "
                "call; detach() that tensor, or compute it inside"
            )

    def wrap_apply(self, apply: Callable[..., Any]) -> Callable[..., Any]:
        """No mode sees the arguments of a custom Function, so this replaces them."""
        fakes = self._stand_ins.fakes
        return lambda *args, **kwargs: apply(*fakes(args), **fakes(kwargs))

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        original = vars(torch.autograd.Function)["apply"]
        thread = threading.get_ident()

        def apply(kind: type, /, *args: Any, **kwargs: Any) -> Any:
            bound = original.__get__(None, kind)
            return (self.wrap_apply(bound) if threading.get_ident() == thread else bound)(
                *args, **kwargs
            )

        def check_optimizer(optimizer: Any, *_: Any) -> None:
            if threading.get_ident() == thread and not self._call.find(optimizer):
                raise located(
                    "this optimizer's state cannot be found; make the optimizer an argument, an "
                    "attribute, or a variable that the compiled function names"
                )

        with (
            mock.patch.object(torch.autograd.Function, "apply", classmethod(apply)),
            register_optimizer_step_pre_hook(check_optimizer),
            torch.set_grad_enabled(self.grad is Grad.ON),
        ):
            yield

    def list_changes(self) -> Iterator[Change]:
        """What the code has changed in the stand-ins, as changes to the real tensors' holders."""
        stand_ins, recorder = self._stand_ins, self._recorder
        holders = (x for scope in self._call.scopes for x in scope.snapshot.holders)
        for holder in (x for x in holders if isinstance(x, Autograd)):
            fake, old, updates = stand_ins.fake(holder.target), holder.entries, {}
            if id(fake) in stand_ins.moved:
                updates["data"] = recorder.put(recorder.duplicate(fake), recorder.place(fake))
            # A tensor that a call has written with autograd on does not keep that history.
            if fake.is_leaf and fake.requires_grad != old["requires_grad"]:
                updates["requires_grad"] = fake.requires_grad
            if isinstance(holder, Gradient) and fake.is_leaf:
                if stand_ins.real(fake.grad) is not old.get("grad"):
                    updates["grad"] = MISSING if fake.grad is None else fake.grad
                if any(len(getattr(fake, x) or ()) > len(old.get(x, ())) for x in _HOOKS):
                    raise Error(
                        f"forward leaves a hook on {holder.path!r}; register it before compiling, "
                        "or remove it again"
                    )
            if updates:
                yield Change(holder, old, updates)
