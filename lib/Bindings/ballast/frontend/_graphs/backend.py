"""The backend of `torch.compile`, which Dynamo calls with each graph that it has captured.

A graph that needs no gradient is traced as Dynamo wrote it, with its views and its in-place ops.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends import registry
from torch.autograd import grad_mode
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from ballast._error import Error
from ballast.frontend._graphs.calls import GraphCall, Input
from ballast.frontend._graphs.gradients import Boxed, compile_with_gradients
from ballast.frontend._graphs.interpreter import call_at, get_attribute, run_graph
from ballast.frontend._source import located
from ballast.frontend._state.parameters import require_plain

_NAME = "ballast"
# These choose how Inductor tunes its kernels. Libraries pass them by default, and they do nothing.
_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def is_from_dynamo(module: Any) -> bool:
    return isinstance(module, GraphModule) and "dynamo_compile_id" in module.meta


def _example_of(node: Node) -> Any:
    return node.meta.get("example_value", node.meta.get("val"))


def _list_held(module: GraphModule) -> dict[Node, Any]:
    """The tensors that a graph and its subgraphs hold, such as constants, by the nodes for them."""
    graphs = (each for each in module.modules() if isinstance(each, GraphModule))
    held = {
        y: get_attribute(x, y.target) for x in graphs for y in x.graph.find_nodes(op="get_attr")
    }
    return {node: value for node, value in held.items() if isinstance(value, torch.Tensor)}


def _compile_graph(
    module: GraphModule, *, is_guarded: bool, in_place: bool, floats: Sequence[int] = ()
) -> Boxed:
    """The arguments at the positions `floats` are scalar tensors, which are passed as numbers."""
    placeholders = module.graph.find_nodes(op="placeholder")
    held = list({id(tensor): tensor for tensor in _list_held(module).values()}.values())

    def function(*args: Any) -> Any:
        stand_ins = dict(zip(map(id, held), args[len(placeholders) :], strict=True))
        operands = (
            _Float(x) if at in floats else x for at, x in enumerate(args[: len(placeholders)])
        )
        return run_graph(lambda *where: stand_ins[id(get_attribute(*where))], module, *operands)

    inputs = [Input.like(_example_of(node), is_guarded=is_guarded) for node in placeholders]
    call = GraphCall(function, inputs + [Input()] * len(held), in_place=in_place)

    def run(args: list[Any]) -> Any:
        for at in floats:
            args[at] = args[at].item()
        return call(args + held)

    return run


class _Float:
    """Dynamo passes a float that varies as a tensor, and the graph begins with its `item()`."""

    def __init__(self, number: Any) -> None:
        self.item = lambda: number


def _is_float(node: Node) -> bool:
    is_wrapped = getattr(node.meta.get("grapharg"), "pass_arg_as_tensor", False)
    return is_wrapped and all(user.target == "item" for user in node.users)


def _list_grad_modes(module: GraphModule) -> dict[Node, bool]:
    """Whether autograd is on after each node."""
    modes, is_enabled = dict[Node, bool](), torch.is_grad_enabled()
    for node in module.graph.nodes:
        if node.target is torch._C._set_grad_enabled:
            is_enabled = node.args[0]
        elif node.target is grad_mode._enter_inference_mode:
            is_enabled = not node.args[0]
        elif node.target is grad_mode._exit_inference_mode:
            is_enabled = modes.get(node.args[0].prev, torch.is_grad_enabled())
        modes[node] = is_enabled
    return modes


def _has_history(node: Node, *, is_enabled: bool) -> bool:
    """Whether autograd may record the node. A higher-order op can turn it on for its graph."""
    if node.op in ("placeholder", "get_attr"):
        return False
    is_nested = isinstance(node.target, torch._ops.HigherOrderOperator)
    nodes = [node, *node.all_input_nodes] if is_enabled else [node] * is_nested
    examples = pytree.tree_leaves(list(map(_example_of, nodes)))
    return any(isinstance(x, torch.Tensor) and x.requires_grad for x in examples)


def _check_tensor(name: str, tensor: Any) -> None:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        raise located(f"{name} is a {type(tensor).__name__}, which the front end does not support")
    try:
        require_plain(name, tensor)
    except Error as error:
        raise located(str(error)) from None


def _check_tensors(module: GraphModule, examples: Sequence[Any]) -> None:
    given = dict(zip(module.graph.find_nodes(op="placeholder"), examples, strict=True))
    for node, value in (given | _list_held(module)).items():
        if isinstance(value, torch.Tensor):
            source = getattr(node, "_dynamo_source", None)
            name = source.name if source else node.name
            call_at(next(iter(node.users), node), _check_tensor, f"the tensor {name}", value)


def _check_options(mode: str, options: Mapping[str, Any]) -> None:
    if mode not in _MODES:
        raise Error(f"the backend has no mode {mode!r}; it accepts {', '.join(_MODES)}")
    for name, value in options.items():
        if name != "in_place":
            raise Error(f"the backend has no option {name!r}; its only option is 'in_place'")
        if type(value) is not bool:
            raise Error(f"the option 'in_place' is True or False, not {value!r}")


def _raise(message: str, /, *_: Any) -> Any:
    raise Error(message)


def compile_dynamo_graph(
    module: GraphModule,
    examples: Sequence[Any],
    *,
    mode: str = "default",
    options: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """The backend. Dynamo would wrap an error from here, so the call raises it instead."""
    try:
        _check_options(mode, options or {})
        _check_tensors(module, examples)
    except Error as error:
        return functools.partial(_raise, str(error))
    compile_graph = functools.partial(
        _compile_graph, in_place=(options or {}).get("in_place", False)
    )
    modes, output = _list_grad_modes(module), module.graph.output_node()
    if any(_has_history(node, is_enabled=is_on) for node, is_on in modes.items()):
        return compile_with_gradients(module, examples, compile_graph)
    floats = [at for at, x in enumerate(module.graph.find_nodes(op="placeholder")) if _is_float(x)]
    run, leaves_on = compile_graph(module, is_guarded=True, floats=floats), modes[output]

    def call(*args: Any) -> Any:
        results = run(list(args))
        torch._C._set_grad_enabled(leaves_on)
        return results

    return call


def register() -> None:
    """Makes the backend's name work without the package's entry point, as in a build tree.

    If Dynamo knows the name, it has found the entry point, and will register the backend itself.
    """
    if _NAME not in registry._BACKENDS:
        registry.register_backend(compile_dynamo_graph, _NAME)
