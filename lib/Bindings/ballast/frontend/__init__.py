"""Compiles an `nn.Module` or a function that updates its state in place.

This needs PyTorch and torch-mlir. `export` needs nothing else; `compile` needs Ballast's compiler.

The front end runs `forward` once on fake tensors, which have sizes and strides but no data, and
writes down each op that it meets. Roughly, `self.keys[2] = key` becomes:

    %keys = ballast.get @keys : !ballast.ref<4x3xf32>
    %row = ballast.slice %keys[2, 0] [1, 3] [1, 1] : !ballast.ref<4x3xf32> to !ballast.ref<3xf32>
    ballast.inplace %row = %key : tensor<3xf32>

A call of a compiled module goes through the packages in this order:

1. `_compiled` asks `_state` what the module and the arguments hold now. If an earlier trace fits,
   it goes on at step 5.
2. `_tracing.tracer` makes a fake stand-in for each of those tensors, and runs `forward`.
   `_tracing.op_mode` intercepts the ops.
3. `_ops` turns each op into views, reads, `linalg` ops and writes.
4. `_ir` keeps track of the IR value that each fake tensor stands for, and collects the text.
   `export` ends here.
5. `_compiled` loads the IR into a `Store` that is bound to the tensors' memory, and runs it.
   `_tracing.templates` then makes the output, and repeats what `forward` changed in Python objects.

`_graphs` brings in what `torch.compile` and `torch.export` have captured.

Every step uses `_source` to find the user's line for a location or an error. Throughout, "eager" is
PyTorch running the same code directly, which defines the right result.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx.experimental import _config
from torch.utils import _pytree as pytree

from ballast._error import Error
from ballast.frontend._compiled import Compiled, Tags, list_tags
from ballast.frontend._graphs import backend
from ballast.frontend._graphs.exported import Unlifted
from ballast.frontend._state.arguments import Signature
from ballast.frontend._state.outline import Prefixes
from ballast.frontend._state.state import State
from ballast.frontend._state.varying import Varying
from ballast.frontend._tracing.attempts import Attempts
from ballast.frontend._tracing.tracer import ENTRY

__all__ = ["Compiled", "compile", "export"]

backend.register()


def export(
    module: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    tags: Tags = (),
    dynamic_shapes: Any = False,
) -> str:
    """Returns the IR of `module(*args, **kwargs)` as the function `@forward`, and changes nothing.

    Args:
        module: An `nn.Module`, a function or a method. The tensors that it holds or names become
            parameters, without their values. They have to be on the CPU. An `ExportedProgram`
            brings its own example and dynamic shapes.
        args: Example arguments. Their tensors and integers stay arguments, but the tensors in an
            object become parameters.
        kwargs: Example arguments that are passed by name.
        tags: Tags to declare over all parameters, or a mapping from each tag to the names that it
            covers, with all that is below them.
        dynamic_shapes: True to make every size of the arguments dynamic, or which ones, as
            `torch.export` takes that.
    """
    if isinstance(module, ExportedProgram):
        program = Unlifted(module, args, kwargs, dynamic_shapes)
        with _config.patch(backed_size_oblivious=program.allows_one):
            return export(*program.example, tags=tags, dynamic_shapes=program.shapes)
    signature = Signature(module)
    state = State(module, signature.names, aligns=False)
    # An argument stays one, even if the example is one of the module's own tensors.
    held, aliases = state.follow()[0].snapshot, dict[int, Any]()

    def set_apart(tensor: Any) -> Any:
        return aliases.setdefault(id(tensor), tensor.detach()) if held.find(tensor) else tensor

    if any(map(held.find, pytree.tree_leaves((args, kwargs)))):
        args, kwargs = pytree.tree_map_only(torch.Tensor, set_apart, (args, kwargs))
    arguments = signature.bind(args, kwargs or {})
    scopes, covered = state.enter(arguments).scopes, {}
    for tag, names in list_tags(tags, {ENTRY}.union(*(scope.names for scope in scopes))).items():
        state.check_prefixes(tag, names or ())
        prefixes = Prefixes(names)
        parameters = (each for scope in scopes for each in scope.parameters)
        own = [x.name for x in parameters if any(map(prefixes.covers, x.names))]
        if names is not None and not own:
            raise Error(f"tag {tag!r} would cover no tensor")
        covered[tag] = None if names is None else own
    varying = Varying(signature, arguments, dynamic_shapes or False, learns=False)
    return Attempts(state, varying, borrows=False).trace(arguments, lambda x: x.export(covered))


def compile(
    module: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    tags: Tags = (),
    dynamic_shapes: Any = True,
    in_place: bool = False,
) -> Compiled:
    """Compiles a module or a function into a callable that runs on its own tensors.

    The arguments are those of `export`, but every size is dynamic unless `dynamic_shapes` says
    otherwise. With `in_place`, an update that would need a copy of a tensor is an error.

    For a graph of `torch.compile`, this is the backend "ballast", which gives a plain function.
    """
    if backend.is_from_dynamo(module):
        if tags:
            raise Error("a graph of torch.compile has no state for tags; compile the model itself")
        function: Any = backend.compile_dynamo_graph(module, args, options={"in_place": in_place})
        return function  # type: ignore[no-any-return]
    if isinstance(module, ExportedProgram):
        program = Unlifted(module, args, kwargs, dynamic_shapes)
        return compile(
            *program.example, tags=tags, dynamic_shapes=program.shapes, in_place=in_place
        )
    shapes = True if dynamic_shapes is None else dynamic_shapes
    return Compiled(module, args, kwargs or {}, tags, dynamic_shapes=shapes, in_place=in_place)
