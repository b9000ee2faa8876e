"""Runs the nodes of an FX graph during a trace, each as if from the user's line that made it.

The front end finds the user's lines on Python's stack, and a node has them only as text. So each
line gets a function whose code claims to be on that line, and the node is called through those.
Locations, errors and tracebacks are then the same as when the user's own code is traced.
"""

import functools
import re
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch.fx import GraphModule, Node, map_arg

from ballast.frontend._graphs.higher_order import find_stand_in
from ballast.frontend._ir.recorder import Tensor, aten
from ballast.frontend._ir.scalars import Number, depends_on_data
from ballast.frontend._source import Line, located

_FRAME = re.compile(r'^\s*File "(.+)", line (\d+), in ', re.MULTILINE)
_CALL = eval("lambda function, /, *args, **kwargs: function(*args, **kwargs)").__code__


def list_lines(node: Node) -> list[Line]:
    """The lines of the calls that led to a node, outermost first."""
    return [(file, int(number)) for file, number in _FRAME.findall(node.stack_trace or "")]


@functools.lru_cache(maxsize=4096)
def _make_caller(file: str, number: int) -> Callable[..., Any]:
    return FunctionType(_CALL.replace(co_filename=file, co_firstlineno=number), {})


def call_at(node: Node, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls `function` with the node's lines on the stack."""
    first, *rest = *(_make_caller(*line) for line in list_lines(node)), function
    return first(*rest, *args, **kwargs)


def _assert(condition: Number, message: str) -> None:
    """The trace has to learn the fact too, since later nodes may rely on it."""
    if depends_on_data(condition):
        aten._assert_async.msg(torch.full([], condition, dtype=torch.bool), message)
        torch._check(condition)
    elif not condition:
        raise located(message)


def _constrain(number: Number, *, min: int | None = None, max: int | None = None) -> None:
    if min is not None:
        _assert(number >= min, f"a number is less than {min}")
    if max is not None:
        _assert(number <= max, f"a number is greater than {max}")


def _set_data(tensor: Tensor, value: Tensor) -> Tensor:
    tensor.data = value
    return tensor


_STAND_INS: dict[Any, Callable[..., Any]] = {
    aten._assert_scalar.default: _assert,
    aten.sym_constrain_range.default: _constrain,
    aten.sym_constrain_range_for_size.default: functools.partial(_constrain, min=0),
    # The graph keeps its constant, which a later write must not reach.
    aten.lift_fresh_copy.default: aten.clone.default,
    aten.shallow_copy_data_: _set_data,
    aten.shallow_copy_data_.default: _set_data,
    torch._C._autograd._get_data_attr: aten.detach.default,
}


def get_attribute(module: Any, path: str) -> Any:
    return functools.reduce(getattr, path.split("."), module)


# Gives the tensor that a graph's module has at a path.
Fetch = Callable[[GraphModule, str], Any]


def run_graph(fetch: Fetch, module: GraphModule, /, *args: Any) -> Any:
    """Returns the operands of the graph's output. Each of `args` is for one placeholder."""
    values = dict(zip(module.graph.find_nodes(op="placeholder"), args, strict=True))

    def get(path: str) -> Any:
        value = get_attribute(module, path)
        if isinstance(value, GraphModule):
            return functools.partial(run_graph, fetch, value)
        return fetch(module, path) if isinstance(value, torch.Tensor) else value

    for node in module.graph.nodes:
        operands, named = _fill(node.args, values), _fill(node.kwargs, values)
        if node.op == "output":
            return operands[0]
        if node.op == "get_attr":
            values[node] = get(node.target)
        elif node.op == "call_method":
            values[node] = call_at(node, getattr(operands[0], node.target), *operands[1:], **named)
        elif node.op != "placeholder":
            function = get(node.target) if node.op == "call_module" else node.target
            if isinstance(function, torch._ops.HigherOrderOperator):
                function = find_stand_in(function)
            values[node] = call_at(node, _STAND_INS.get(function, function), *operands, **named)
    return None


def _fill(tree: Any, values: dict[Node, Any]) -> Any:
    """Replaces the nodes among some arguments, and FX's immutable containers by plain ones."""
    if isinstance(tree, list) or type(tree) is tuple:
        return (list if isinstance(tree, list) else tuple)(_fill(each, values) for each in tree)
    if isinstance(tree, dict):
        return {key: _fill(each, values) for key, each in tree.items()}
    return map_arg(tree, values.__getitem__)
