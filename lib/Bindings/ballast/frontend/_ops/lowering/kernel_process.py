"""Runs torch-mlir's passes in a child process, because they crash or hang on some operands.

The child runs this file as a script, so it imports neither Ballast nor PyTorch. Each request and
each answer is one line of JSON. The child exits when its input ends.
"""

import atexit
import contextlib
import io
import json
import os
import signal
import subprocess
import sys
from typing import Any

_PIPELINE = (
    "builtin.module(torchdynamo-export-to-torch-backend-pipeline,"
    "torch-backend-to-linalg-on-tensors-backend-pipeline)"
)
# A lowering counts as successful only if all its ops are in these upstream dialects.
_DIALECTS = {"affine", "arith", "cf", "complex", "func", "linalg", "math", "scf", "tensor"}
_READY = "ready\n"
# An op takes milliseconds, unless the passes never end.
_MOST_CPU_SECONDS = 10


class Lowering:
    """The parent's end of the pipes. One thread may use it at a time.

    The child starts when it is first needed, and again after a crash or a fork.
    """

    def __init__(self) -> None:
        self._child: subprocess.Popen[str] | None = None
        self._parent = 0
        atexit.register(self._stop)

    def lower(self, source: str) -> dict[str, Any] | None:
        """Lowers a module, and returns its function's `arguments`, `ops` and `results`, or None."""
        answer = ""
        try:
            child = self._start()
            assert child.stdin and child.stdout
            print(json.dumps(source), file=child.stdin, flush=True)
            answer = child.stdout.readline()
        finally:
            # After an interrupt, this request's answer would be taken for the next one's.
            if not answer:
                self._stop()
        return json.loads(answer) if answer else None

    def _start(self) -> "subprocess.Popen[str]":
        if self._child and self._parent == os.getpid() and self._child.poll() is None:
            return self._child
        self._stop()
        self._parent = os.getpid()
        self._child = subprocess.Popen(
            [sys.executable, "-P", __file__, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )
        assert self._child.stdout
        if self._child.stdout.readline() != _READY:
            raise OSError(f"{sys.executable} could not load torch-mlir")
        return self._child

    def _stop(self) -> None:
        child, self._child = self._child, None
        if child and self._parent == os.getpid():
            with contextlib.suppress(BrokenPipeError), child:
                child.kill()


def _is_portable(op: Any) -> bool:
    inner = (x.operation for region in op.regions for block in region for x in block)
    return op.name.split(".")[0] in _DIALECTS and all(map(_is_portable, inner))


def _describe(function: Any, state: Any) -> dict[str, Any]:
    def spell(op: Any) -> str:
        text = io.StringIO()
        op.operation.print(state, file=text)
        return text.getvalue()

    *ops, last = function.entry_block.operations
    return {
        "arguments": [argument.get_name(state) for argument in function.arguments],
        "ops": [spell(op) for op in ops],
        "results": [
            (x.get_name(state), list(x.type.shape), str(x.type.element_type)) for x in last.operands
        ],
    }


def _serve() -> None:
    from torch_mlir import ir
    from torch_mlir.dialects import torch
    from torch_mlir.passmanager import PassManager

    # Standard output is redirected, so that what a pass prints is not taken for an answer.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    context = ir.Context()
    context.enable_multithreading(False)
    torch.register_dialect(context)
    passes = PassManager.parse(_PIPELINE, context)
    print(_READY, end="", file=answers, flush=True)
    for request in sys.stdin:
        answer = None
        # If the passes hang, the timer's signal ends this process.
        signal.setitimer(signal.ITIMER_VIRTUAL, _MOST_CPU_SECONDS)
        with contextlib.suppress(ir.MLIRError):
            module = ir.Module.parse(json.loads(request), context)
            passes.run(module.operation)
            function, *others = module.body.operations
            if not others and _is_portable(function.operation):
                answer = _describe(function, ir.AsmState(function.operation, use_local_scope=True))
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    sys.path[:] = sys.argv[1:]
    _serve()
