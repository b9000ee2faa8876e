"""Runs the IR that `frontend.export` would give, behind the interface of `frontend.compile`."""

from unittest import mock

from ballast.frontend import _compiled
from ballast.frontend._tracing.attempts import Attempts


def compile_lowered(module, args=()):
    def lowering(*operands, borrows):
        return Attempts(*operands, borrows=False)

    with mock.patch.object(_compiled, "Attempts", lowering):
        return _compiled.Compiled(module, args, {}, (), dynamic_shapes=False)
