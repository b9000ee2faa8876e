"""Keeps the order of work that AOTAutograd loses when it replaces in-place ops by pure ones."""

from typing import Any

import torch
from torch.fx import GraphModule, Node

from ballast.frontend._ir.recorder import Tensor, aten


def _shares_memory(node: Node) -> bool:
    """Whether two tensors in the lists that the node is given have one storage."""
    listed = [x for each in node.args if isinstance(each, (list, tuple)) for x in each]
    values = [x.meta.get("example_value") for x in listed if isinstance(x, Node)]
    storages = [x.untyped_storage()._cdata for x in values if isinstance(x, torch.Tensor)]
    return len(set(storages)) < len(storages)


def split_list_updates(module: GraphModule) -> None:
    """Makes one op for each position of a `_foreach_*` update in Dynamo's graph, if they overlap.

    The pure form computes all positions from the old values, so `_foreach_add_([h, h], 1)` would
    add only once.
    """
    for node in list(module.graph.nodes):
        name = getattr(node.target, "__name__", "")
        if name.startswith("_foreach_") and name.endswith("_") and _shares_memory(node):
            for at in range(len(node.args[0])):
                with module.graph.inserting_before(node):
                    single = module.graph.node_copy(node)
                single.args = tuple(
                    [x[at]] if isinstance(x, (list, tuple)) else x for x in node.args
                )
            node.replace_all_uses_with(node.args[0])
            module.graph.erase_node(node)
            module.recompile()


def _draw_in_memory_order(like: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return torch.empty_like(like).bernoulli_(*args, **kwargs).contiguous()


def restore_draws(module: GraphModule) -> None:
    """`bernoulli_` draws in the order of memory, and the pure op that replaces it row by row."""
    for node in module.graph.find_nodes(op="call_function", target=aten.bernoulli.p):
        callers = [caller for _, caller in node.meta.get("source_fn_stack", ())]
        if callers[-1:] not in ([torch.bernoulli], ["bernoulli"]):
            node.target = _draw_in_memory_order
