"""Traces a call, and starts again when the trace shows that it began with a wrong guess.

Nothing says beforehand whether a function differentiates, touches gradients, changes a number that
was taken as fixed, or cannot be traced with symbolic sizes.
"""

import threading
from collections.abc import Callable
from typing import TypeVar

import torch

from ballast._error import Error
from ballast.frontend._state.arguments import Arguments
from ballast.frontend._state.state import Restart, State
from ballast.frontend._state.varying import Varying
from ballast.frontend._tracing.autograd import Grad, NeedsAutograd
from ballast.frontend._tracing.inputs import Fixed
from ballast.frontend._tracing.logs import Sink
from ballast.frontend._tracing.tracer import Tracer

_Result = TypeVar("_Result")

# One trace runs at a time, since torch-mlir's child process and the patches to PyTorch are global.
_tracing = threading.RLock()
_MOST_RESTARTS = 100


class Attempts:
    """Traces one function. Each trace starts from what the last one found."""

    def __init__(self, state: State, varying: Varying, *, borrows: bool) -> None:
        self._state, self._varying, self._borrows = state, varying, borrows
        # Such code may ask whether autograd is on before it shows any sign of wanting it.
        self._names_autograd = not state.roots.names.isdisjoint(("backward", "autograd"))
        self._differentiates = self._names_autograd
        # What is known of the last attempt, even if it failed; see `Tracer`.
        self._fallback: Fixed | None = None
        self._has_differentiated = False

    def _attempt(
        self, arguments: Arguments, use: Callable[[Tracer], _Result], grad: Grad, fixed: Fixed
    ) -> _Result:
        state = self._state
        if grad is Grad.ON:
            state.include_grads()
        for _ in range(_MOST_RESTARTS):
            self._fallback, self._has_differentiated = None, False
            call = state.enter(arguments)
            self._varying.compare(call)
            try:
                tracer = Tracer(state, call, self._varying, grad, fixed, borrows=self._borrows)
                try:
                    return use(tracer)
                finally:
                    self._fallback = tracer.fallback
                    self._has_differentiated = tracer.has_differentiated
            except Restart as restart:
                restart.widen(state)
            except Exception as error:
                # Code in C may refuse a sink without asking it anything.
                logs = [log for scope in call.scopes for _, log in scope.snapshot.log_slots]
                if not logs or Sink.__name__ not in str(error):
                    raise
                state.remove_logs(log.role for log in logs)
        self._fallback = None
        raise Error("each trace of forward changes other objects that the module does not hold")

    def trace(
        self, arguments: Arguments, use: Callable[[Tracer], _Result], fixed: Fixed = Fixed.NOTHING
    ) -> _Result:
        """Gives what `use` makes of a tracer, with autograd on just if the code differentiates."""
        with _tracing:
            return self._trace(arguments, use, fixed)

    def _trace(
        self, arguments: Arguments, use: Callable[[Tracer], _Result], fixed: Fixed
    ) -> _Result:
        if not torch.is_grad_enabled():
            return self._attempt(arguments, use, Grad.DISABLED, fixed)
        if not self._differentiates:
            try:
                return self._attempt(arguments, use, Grad.UNKNOWN, fixed)
            except NeedsAutograd:
                self._differentiates = True
        failure: Exception = Error("forward calls backward only when autograd is off")
        try:
            result = self._attempt(arguments, use, Grad.ON, fixed)
        except Exception as error:
            if self._has_differentiated:
                raise
            failure = error
        else:
            if self._has_differentiated:
                return result
        try:
            result = self._attempt(arguments, use, Grad.OFF, fixed)
        except NeedsAutograd:
            raise failure from None
        self._differentiates = self._names_autograd
        return result

    def fall_back(self, attempt: Callable[[Fixed], _Result]) -> _Result:
        """Repeats an attempt that traces and fails, with more fixed each time."""
        fixed = Fixed.NOTHING
        while True:
            try:
                return attempt(fixed)
            except Exception:
                # The error of an attempt with nothing symbolic has the true cause.
                if self._fallback is None:
                    raise
                fixed = self._fallback
