"""Traces a call, and starts again when the trace shows that it began with a wrong guess.

Nothing says beforehand whether a function differentiates, touches gradients, changes a number that
was taken as fixed, or cannot be traced with symbolic sizes.
"""

from collections.abc import Callable
from typing import TypeVar

import torch

from ballast._error import Error
from ballast.frontend._state.arguments import Arguments
from ballast.frontend._state.state import State
from ballast.frontend._state.varying import Varying
from ballast.frontend._tracing.autograd import Grad, NeedsAutograd, NeedsGrads
from ballast.frontend._tracing.logs import NeedsEntries, Sink
from ballast.frontend._tracing.tracer import Tracer

_Result = TypeVar("_Result")


class Attempts:
    """Traces one function. Each trace starts from what the last one found."""

    def __init__(self, state: State, varying: Varying, *, borrows: bool) -> None:
        self._state, self._varying, self._borrows = state, varying, borrows
        self._differentiates = "backward" in state.roots.names
        # What is known of the last attempt, even if it failed.
        self.had_symbols = self._has_differentiated = False

    def _attempt(
        self, arguments: Arguments, use: Callable[[Tracer], _Result], grad: Grad, *, is_fixed: bool
    ) -> _Result:
        if grad is Grad.ON and "backward" in self._state.roots.names:
            self._state.include_grads()
        while True:
            call = self._state.enter(arguments)
            self._varying.compare(call)
            varying = None if is_fixed else self._varying
            tracer = Tracer(self._state, call, varying, grad, borrows=self._borrows)
            try:
                return use(tracer)
            except NeedsGrads:
                self._state.include_grads()
            except NeedsEntries as needed:
                self._state.remove_logs(needed.args)
            except Exception as error:
                # Code in C may refuse a sink without asking it anything.
                logs = [log for scope in call.scopes for _, log in scope.snapshot.log_slots]
                if not logs or Sink.__name__ not in str(error):
                    raise
                self._state.remove_logs(log.role for log in logs)
            finally:
                self.had_symbols = tracer.has_symbols
                self._has_differentiated = tracer.has_differentiated

    def trace(
        self, arguments: Arguments, use: Callable[[Tracer], _Result], *, is_fixed: bool = False
    ) -> _Result:
        """Gives what `use` makes of a tracer. With `is_fixed`, nothing is symbolic."""
        if not torch.is_grad_enabled():
            return self._attempt(arguments, use, Grad.DISABLED, is_fixed=is_fixed)
        if not self._differentiates:
            try:
                return self._attempt(arguments, use, Grad.UNKNOWN, is_fixed=is_fixed)
            except NeedsAutograd:
                self._differentiates = True
        failure: Exception = Error("forward calls backward only when autograd is off")
        try:
            result = self._attempt(arguments, use, Grad.ON, is_fixed=is_fixed)
        except Exception as error:
            if self._has_differentiated:
                raise
            failure = error
        else:
            if self._has_differentiated:
                return result
        try:
            result = self._attempt(arguments, use, Grad.OFF, is_fixed=is_fixed)
        except NeedsAutograd:
            raise failure from None
        self._differentiates = False
        return result
