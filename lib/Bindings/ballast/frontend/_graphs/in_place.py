"""Gives a functional graph its in-place updates back.

AOTAutograd and `run_decompositions` turn `cache[1].index_copy_(...)` into ops that copy the cache,
and one write of all of it at the end:

    layer = select(cache, 0, 1)                     layer = select(cache, 0, 1)
    new = index_copy(layer, ...)            =>      index_copy_(layer, ...)
    whole = select_scatter(cache, new, 0, 1)
    copy_(cache, whole)

From each such `copy_`, the *chain* of ops that made the value is followed back to the target. If
nothing reads a value after a later op of the chain would have overwritten it, they all run in the
target's memory. Otherwise the graph keeps its copies.

A value's *path* lists the views that lead from the target to the memory that it would be in.
"""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._higher_order_ops.auto_functionalize import (
    auto_functionalized,
    auto_functionalized_v2,
    get_mutable_args,
)
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ballast.frontend._ir.layouts import term, terms
from ballast.frontend._ir.recorder import Op, Tensor, aten

_Path = tuple[tuple[Any, ...], ...]

# The view that each of these ops writes.
_SCATTERS = {
    aten.diagonal_scatter.default: aten.diagonal.default,
    aten.select_scatter.default: aten.select.int,
    aten.slice_scatter.default: aten.slice.Tensor,
}
_RESHAPES = {aten.view.default, aten._unsafe_view.default}
_SQUEEZES = {aten.alias, aten.detach, aten.squeeze, aten.unsqueeze}
_TRANSPOSES = {aten.permute, aten.transpose, aten.t}
# For the ops that wrap a custom op: the argument that lists the operands to copy.
_WRAPPERS = {
    auto_functionalized: "_only_clone_these_tensors",
    auto_functionalized_v2: "_only_clone_these_bases",
}


@functools.cache
def _find_in_place_form(op: Any) -> Op | None:
    def inputs(overload: Op) -> list[str]:
        return [str(x.type) for x in overload._schema.arguments]

    if not isinstance(op, torch._ops.OpOverload) or op.namespace != "aten" or op.is_view:
        return None
    packet = getattr(aten, f"{op.overloadpacket.__name__}_", None)
    forms = (x for x in (packet.op_overloads() if packet else ()) if inputs(x) == inputs(op))
    return next((x for x in forms if torch.Tag.inplace_view not in x.tags), None)


def _type_of(node: Any) -> Any:
    value = node.meta.get("val") if isinstance(node, Node) else None
    return (value.dtype, terms(value.shape)) if isinstance(value, torch.Tensor) else None


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.args[0])
    return node.target in _RESHAPES or getattr(node.target, "is_view", False)


def _list_wrapped(node: Node) -> dict[Any, Any]:
    """The operands that a wrapped custom op writes. Their new values are its last results."""
    if node.target is auto_functionalized_v2:
        return dict(enumerate(node.kwargs["_all_bases"]))
    return {name: node.kwargs[name] for name in get_mutable_args(node.args[0])[0]}


def _find_wrapped(node: Node) -> tuple[Any, Any]:
    """If the node is the new value of such an operand, gives its key and its old value."""
    if node.target is not operator.getitem or node.args[0].target not in _WRAPPERS:
        return None, None
    wrapper, at = node.args
    written = list(_list_wrapped(wrapper).items())
    at -= len(wrapper.meta["val"]) - len(written)
    return written[at] if at >= 0 else (None, None)


def _name_step(view: Op, base: Node, args: Any, kwargs: Any) -> tuple[Any, ...]:
    """Describes a view of `base` in one way, however its arguments were spelled."""
    rest = view._schema.arguments[1 + len(args) :]
    every = [*args, *(kwargs.get(x.name, x.default_value) for x in rest)]
    every = [term(x.meta["val"]) if isinstance(x, Node) else x for x in every]
    if view is aten.select.int:
        (dim, index), sizes = every, _type_of(base)[1]
        every = [
            dim % len(sizes),
            index + sizes[dim] if type(index) is int and index < 0 else index,
        ]
    return view, *every


def _order_of(node: Node) -> list[int]:
    """The permutation that a transposing op applies."""
    order = list(range(node.meta["val"].dim()))
    if node.target is aten.permute.default:
        return [order[dim] for dim in node.args[1]]
    if order:
        first, second = node.args[1:] or (0, -1)
        order[first], order[second] = order[second], order[first]
    return order


def _extend(path: _Path, node: Node) -> _Path:
    """The path of a view. A view that undoes the last one shortens it."""
    op, last = node.target, path[-1] if path else (None,)
    if op in _RESHAPES or op.overloadpacket in _SQUEEZES:
        before = _type_of(node.args[0])
        path, before = (path[:-1], last[1]) if last[0] == "reshape" else (path, before)
        return path if before == _type_of(node) else (*path, ("reshape", before, _type_of(node)))
    if op.overloadpacket in _TRANSPOSES:
        order = _order_of(node)
        if last[0] == "permute":
            path, order = path[:-1], [last[1][dim] for dim in order]
        return path if order == sorted(order) else (*path, ("permute", order))
    return *path, _name_step(op, node.args[0], node.args[1:], node.kwargs)


def _stays_contiguous(path: _Path) -> bool:
    return all(x[0] == "reshape" or x[:2] == (aten.select.int, 0) for x in path)


@dataclass
class _Chain:
    """The nodes that would run in the target's memory."""

    target: Node
    # Whether the source of a scatter may be computed in the view that it is written to.
    is_nested: bool
    paths: dict[Node, _Path] = field(default_factory=dict)
    # For each update, the value that it overwrites.
    updates: dict[Node, Node] = field(default_factory=dict)
    # The scatters whose sources are where they belong already, with the paths of those.
    settled: dict[Node, _Path] = field(default_factory=dict)

    def _find_operand(self, node: Node) -> Node | None:
        """The value whose memory the node could use."""
        if (old := _find_wrapped(node)[1]) is not None:
            return old if isinstance(old, Node) else None
        if node.op != "call_function" or node.target is operator.getitem or not node.args:
            return None
        is_update = node.target in _SCATTERS or _find_in_place_form(node.target)
        fits = is_update and _type_of(node) and _type_of(node) == _type_of(node.args[0])
        return node.args[0] if fits or _is_view(node) else None

    def _follow(self, node: Node | None) -> dict[Node, _Path] | None:
        """The paths of a node and of what it comes from, in order, if that leads to the chain."""
        steps = []
        while node is not None and node not in self.paths:
            steps.append(node)
            node = self._find_operand(node)
        if node is None:
            return None
        found = {node: (path := self.paths[node])}
        for step in reversed(steps):
            if step.target in _RESHAPES and not _stays_contiguous(path):
                return None
            found[step] = path = _extend(path, step) if _is_view(step) else path
        return found

    def add(self, node: Node, wanted: _Path) -> bool:
        """Adds the ops that make `node`, if they would leave it at the path `wanted`."""
        if (found := self._follow(node)) is None or found[node] != wanted:
            return False
        steps = [step for step in found if step not in self.paths]
        self.paths |= found
        for step in steps:
            if not _is_view(step):
                self.updates[step] = self._find_operand(step)
            if step.target in _SCATTERS and self.is_nested:
                view = _name_step(_SCATTERS[step.target], step, step.args[2:], step.kwargs)
                if self.add(step.args[1], path := (*found[step], view)):
                    self.settled[step] = path
        return True

    def find_aliases(self, graph: Graph, end: Node) -> set[Node] | None:
        """The nodes that would be in the target's memory, or None if one would be read too late."""
        # Each value has the number of writes that it has seen.
        versions, writes = {self.target: 0}, list[_Path]()
        wrappers = {x.args[0]: x for x in self.updates if x.target is operator.getitem}
        for node in graph.nodes:
            operands = [x for x in node.all_input_nodes if x in versions]
            if not operands or node.target in (aten.sym_size.int, aten.sym_numel.default):
                continue
            # The elements around a value differ between the two forms of the graph.
            if "as_strided" in str(node.target) and any(versions[x] for x in operands):
                return None
            if _is_view(node):
                versions[node] = versions[operands[0]]
                continue
            if node in self.settled:
                path, later = self.settled[node], writes[versions[node.args[0]] :]
                if any(each[: len(path)] != path for each in later):
                    return None
            unread = node.args[0] if node in self.settled or node is end else None
            if any(versions[x] != len(writes) for x in operands if x is not unread):
                return None
            if (result := wrappers.get(node, node)) in self.updates:
                if node not in self.settled:
                    writes.append(self.paths[result])
                versions[result] = len(writes)
        return set(versions)


def _scatter(view: Op, base: Tensor, source: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
    view(base, *args, **kwargs).copy_(source)
    return base


def _rewrite(graph: Graph, chain: _Chain, aliases: set[Node], end: Node) -> None:
    def copy_operands(user: Node, is_copied: Callable[[Node], bool], tree: Any) -> Any:
        def copy(operand: Node) -> Node:
            if not is_copied(operand):
                return operand
            with graph.inserting_before(user):
                clone = graph.call_function(aten.clone.default, (operand,))
            clone.meta.update(operand.meta)
            return clone

        return map_arg(tree, copy)

    def copies_onto_itself(node: Node) -> bool:
        is_copy = node.target is aten.copy.default
        return is_copy and chain.paths.get(node.args[1]) == chain.paths[node]

    # A result must not change with the target, and a view may have relied on a copy's strides.
    output, changed = graph.output_node(), aliases - {chain.target}
    output.args = copy_operands(output, changed.__contains__, output.args)
    for node in aliases - chain.paths.keys():
        node.target = aten.reshape.default if node.target in _RESHAPES else node.target
    for node, old in chain.updates.items():
        if node.target is operator.getitem:
            wrapper, key = node.args[0], _find_wrapped(node)[0]
            name, every = _WRAPPERS[wrapper.target], tuple(_list_wrapped(wrapper))
            own = key if isinstance(key, str) else "_all_bases"
            named = copy_operands(wrapper, aliases.__contains__, dict(wrapper.kwargs) | {own: None})
            copied = tuple(x for x in named.get(name, every) if x != key)
            wrapper.kwargs = {**named, own: wrapper.kwargs[own], name: copied}
        elif node in chain.settled or copies_onto_itself(node):
            node.target, node.args, node.kwargs = aten.alias.default, (old,), {}
        else:
            rest, node.kwargs = copy_operands(
                node, aliases.__contains__, (node.args[1:], node.kwargs)
            )
            view = _SCATTERS.get(node.target)
            node.args = (view, old, *rest) if view else (old, *rest)
            node.target = _scatter if view else _find_in_place_form(node.target)
    end.replace_all_uses_with(chain.target)
    graph.erase_node(end)


def _undo(node: Any, op: Op) -> Any:
    """The arguments of a node, if it is a call of `op`."""
    if not isinstance(node, Node) or node.target is not op:
        raise LookupError
    return node.args


def _recompose_scatter(graph: Graph, node: Node) -> None:
    """Finds a `select_scatter` in its decomposition, which has a `where` over the whole tensor:

    where(arange(size).view(mask_shape) == index, source.unsqueeze(dim).expand(shape), base)
    """
    mask, spread, base = node.args
    try:
        positions, index = _undo(mask, aten.eq.Scalar)
        counted, shape = _undo(positions, aten.view.default)
        start, _, *step = _undo(counted, aten.arange.start_step)
        source, dim = _undo(_undo(spread, aten.expand.default)[0], aten.unsqueeze.default)
    except LookupError:
        return
    dtype, sizes = kind = _type_of(node)
    wanted = [-1 if at == dim else 1 for at in range(len(sizes))]
    if (start, step or [1], list(shape), _type_of(base)) != (0, [1], wanted, kind) or dim < 0:
        return
    size = node.meta["val"].shape[dim]
    is_inside = type(index) is int and index >= 0 and statically_known_true(index < size)
    is_row = _type_of(source) == (dtype, sizes[:dim] + sizes[dim + 1 :])
    if is_inside and is_row and _type_of(counted) == (torch.int64, (sizes[dim],)):
        node.target, node.args = aten.select_scatter.default, (base, source, dim, index)
        for each in (mask, positions, counted, spread, spread.args[0]):
            if not each.users:
                graph.erase_node(each)


def restore_updates(graph: Graph) -> None:
    """Rewrites a graph whose only writes are `copy_` ops at its end. Any other stays as it is."""
    nodes = list(graph.nodes)
    writes = [x for x in nodes if isinstance(x.target, torch._ops.OpOverload)]
    writes = [x for x in writes if x.target._schema.is_mutable]
    if any(x.target is not aten.copy_.default for x in writes):
        return
    last = {*writes, graph.output_node()}
    if set(nodes[-len(last) :]) != last or len({x.args[0] for x in writes}) < len(writes):
        return
    for node in nodes if writes else ():
        if node.target is aten.where.self:
            _recompose_scatter(graph, node)
    for end in writes:
        target, value = end.args[:2]
        for is_nested in (True, False) if target.op in ("placeholder", "get_attr") else ():
            chain = _Chain(target, is_nested, {target: ()})
            if chain.add(value, ()) and (aliases := chain.find_aliases(graph, end)):
                _rewrite(graph, chain, aliases, end)
                break
