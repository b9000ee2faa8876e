"""Compiles an `nn.Module` whose `forward` updates its buffers and arguments in place.

This needs PyTorch and torch-mlir. `export` needs nothing else; `compile` needs Ballast's compiler.

The front end runs `forward` once on fake tensors, which have sizes and strides but no data, and
writes down each op that it meets. Roughly, `self.keys[2] = key` becomes:

    %keys = ballast.get @keys : !ballast.ref<4x3xf32>
    %row = ballast.slice %keys[2, 0] [1, 3] [1, 1] : !ballast.ref<4x3xf32> to !ballast.ref<3xf32>
    ballast.inplace %row = %key : tensor<3xf32>

A call of a compiled module goes through the packages in this order:

1. `_compiled` flattens the arguments (`_tracing.arguments`), and asks `_state` whether the module
   and the Python state around it are still as they were. If an earlier trace fits, it goes on at
   step 5.
2. `_tracing.tracer` makes a fake stand-in for each of the module's tensors and each argument, and
   runs `forward`. `_tracing.op_mode` intercepts the ops.
3. `_ops` turns each op into views, reads, `linalg` ops and writes.
4. `_ir` keeps track of the IR value that each fake tensor stands for, and collects the text.
   `export` ends here.
5. `_compiled` loads the IR into a `Store` that is bound to the module's memory, and runs it.
   `_tracing.results` rebuilds the output of `forward` from what the program returns.

Every step uses `_source` to find the user's line for a location or an error. Throughout, "eager" is
PyTorch running the same code directly, which defines the right result.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from ballast.frontend._compiled import Compiled
from ballast.frontend._state.parameters import ModuleState
from ballast.frontend._tracing.arguments import Arguments, signature_of
from ballast.frontend._tracing.tracer import trace

__all__ = ["Compiled", "compile", "export"]


def export(
    module: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    tags: Sequence[str] = (),
) -> str:
    """Returns the IR of `module(*args, **kwargs)` as the function `@forward`, and changes nothing.

    Args:
        module: An `nn.Module` on the CPU. Its tensors become parameters, without their values.
        args: Example arguments. Their tensors fix the shapes; their integers stay arguments.
        kwargs: Example arguments that are passed by name.
        tags: Tags to declare, each over all parameters.
    """
    arguments = Arguments(signature_of(module, args), args, kwargs or {})
    return trace(module, ModuleState(module), arguments, tags).ir


def compile(
    module: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    tags: Sequence[str] = (),
) -> Compiled:
    """Compiles the IR that `export` gives into a callable that runs on the module's own tensors."""
    return Compiled(module, args, kwargs or {}, tags)
