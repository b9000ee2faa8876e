"""Compiles a graph that needs gradients, as the forward and backward graphs of AOTAutograd.

Where an output gets no gradient, AOTAutograd passes zeros. A weight that only this output depends
on would then get zeros or NaNs, and an optimizer would decay it, while in eager its gradient stays
None. So there is a backward graph for each set of outputs that are left out.
"""

import copy
import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
import torch._inductor.config
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.schemas import OutputType
from torch._functorch.partitioners import default_partition
from torch._guards import TracingContext, tracing
from torch._subclasses import FakeTensorMode
from torch.fx import GraphModule, Node, map_arg
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree

from ballast._error import Error
from ballast.frontend._graphs.in_place import restore_updates
from ballast.frontend._graphs.order import restore_draws, split_list_updates
from ballast.frontend._ir.recorder import Tensor, aten
from ballast.frontend._state.parameters import addresses, overlap

_KEPT_LAYOUTS = 16

# Takes a list of arguments, which it may empty to free them early.
Boxed = Callable[[list[Any]], Any]

# The key of the tangents that are left out, in the metadata of an autograd node.
_ABSENT = "ballast.absent"
_DIFFERENTIABLE = (
    OutputType.non_alias,
    OutputType.unsafe_view_alias,
    OutputType.custom_function_view,
)


def _list_tangents(module: GraphModule) -> list[Node]:
    return [x for x in module.graph.find_nodes(op="placeholder") if x.name.startswith("tangents")]


def _find_unreached(module: GraphModule, absent: Collection[int]) -> set[Node]:
    """The values that eager would not compute, since no gradient reaches their autograd node."""
    tangents = _list_tangents(module)
    derived, groups = set(tangents), defaultdict(list)

    def group_of(node: Node) -> Any:
        is_alone = node.op == "placeholder" or node.meta.get("is_gradient_acc")
        return node if is_alone else node.meta.get("seq_nr")

    for node in module.graph.nodes:
        has_tensor = any(map(torch.is_tensor, pytree.tree_leaves(node.meta.get("val"))))
        if node.op != "output" and has_tensor and not derived.isdisjoint(node.all_input_nodes):
            derived.add(node)
    for node in derived:
        groups[group_of(node)].append(node)
    work = [node for at, node in enumerate(tangents) if at not in absent]
    while work:
        for node in groups.pop(group_of(work.pop()), ()):
            work += derived.intersection(node.users)
    return {node for group in groups.values() for node in group}


def _leave_out(module: GraphModule, absent: Collection[int]) -> GraphModule:
    """The backward graph for a pass in which the tangents at these positions are missing."""
    module = GraphModule(module, copy.deepcopy(module.graph))
    graph, unreached = module.graph, _find_unreached(module, absent)
    output = graph.output_node()
    output.args = map_arg(output.args, lambda node: None if node in unreached else node)
    for node in list(graph.nodes):
        if node in unreached and torch.is_tensor(node.meta["val"]):
            # Only the sizes of the value are read then, so the program does not compute it.
            with graph.inserting_after(node):
                zeros = graph.call_function(aten.zeros_like.default, (node,))
            node.replace_all_uses_with(
                zeros, lambda x, own=zeros: x not in unreached and x is not own
            )
    return module


def _partition(joint: GraphModule, *args: Any, **kwargs: Any) -> Sequence[GraphModule]:
    """PyTorch's partitioner, for a graph that still has the random ops whose results are unused."""
    for node in list(joint.graph.nodes):
        # The partitioner knows an op with several results only by its users.
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        if is_random and not node.users and isinstance(node.meta["val"], tuple):
            with joint.graph.inserting_after(node):
                first = joint.graph.call_function(operator.getitem, (node, 0))
            first.meta = node.meta | {"val": node.meta["val"][0]}
    forward, backward = default_partition(joint, *args, **kwargs)

    def is_forward(node: Node) -> bool:
        return bool(node.meta.get("partitioner_tag") == "is_forward")

    # It has copied each random op into both graphs, if both have the operands.
    forward.graph.eliminate_dead_code(lambda x: x.is_impure(impure_random=is_forward(x)))
    backward.graph.eliminate_dead_code(lambda x: x.is_impure(impure_random=not is_forward(x)))
    return forward, backward


def _make_plain(tangent: Tensor) -> Tensor:
    """Autograd may pass a gradient whose memory does not hold its values."""
    if not torch._C._has_storage(tangent):
        raise Error(
            "the backward pass got a batch of gradients, as from vmap or is_grads_batched=True; "
            "run one pass for each"
        )
    if tangent._is_zerotensor():
        return torch.zeros(tangent.shape, dtype=tangent.dtype)
    return tangent.resolve_conj().resolve_neg()


def _note_absent(metadata: dict[str, Any], slots: Sequence[int], grads: Sequence[Any]) -> None:
    metadata[_ABSENT] = tuple(at for at, slot in enumerate(slots) if grads[slot] is None)


def _list_slots(facts: Any) -> list[int]:
    """The position of each tangent among the outputs of AOTAutograd's `autograd.Function`."""
    written = (facts.input_info[at] for at in facts.mutated_inp_runtime_indices)
    has_tangent = [x.mutates_data and x.requires_grad for x in written]
    has_tangent += (
        x.output_type in _DIFFERENTIABLE and x.requires_grad_for_backward for x in facts.output_info
    )
    has_tangent += [True] * facts.num_intermediate_bases
    return [at for at, has in enumerate(has_tangent) if has]


def _watch_tangents(tensors: Sequence[Any], start: int) -> None:
    """Finds the autograd node that a call has made, and makes it note which tangents it lacks."""
    for tensor in tensors:
        work = [tensor.grad_fn] if isinstance(tensor, torch.Tensor) else []
        while work:
            if (node := work.pop()) is None or not start <= node._sequence_nr() < 2**63:
                continue
            if facts := getattr(getattr(node, "_forward_cls", None), "metadata", None):
                slots = _list_slots(facts)
                node.register_prehook(functools.partial(_note_absent, node.metadata, slots))
                return
            work += (following for following, _ in node.next_functions)


def _boxed(call: Boxed) -> Boxed:
    def run(args: list[Any]) -> list[Any]:
        # These graphs have their casts already.
        with torch.autocast("cpu", enabled=False):
            results = call(args)
        args.clear()
        # Autograd refuses a write to an output of a custom Function that is a view.
        return [x.detach() if torch.is_tensor(x) and x._is_view() else x for x in results]

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _overlaps(args: Sequence[Any], written: Sequence[int]) -> bool:
    """Whether one of the arguments at these positions shares memory with another."""
    if not written:
        return False
    by_storage = defaultdict(list)
    for at, x in enumerate(args):
        if isinstance(x, torch.Tensor):
            by_storage[x.untyped_storage()._cdata].append(at)
    pairs = (
        (x, y) for x in written for y in by_storage[args[x].untyped_storage()._cdata] if x != y
    )
    return any(overlap(addresses(args[x]), addresses(args[y])) for x, y in pairs)


def _describe_layout(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    # AOTAutograd replaces tensors that overlap by their base, or else by their whole storage.
    base = _describe_layout(value._base), value.untyped_storage().nbytes()
    return value.shape, value.stride(), value.storage_offset(), base


def _differentiate(
    module: GraphModule, examples: Sequence[Any], compile_graph: Callable[..., Boxed]
) -> tuple[Callable[..., Any], list[int] | None]:
    """Gives the function and the arguments that it writes, or None if it has merged arguments."""
    written: list[int] | None = None
    held = (
        *module.named_parameters(remove_duplicate=False),
        *module.named_buffers(remove_duplicate=False),
    )

    def compile_forward(forward: GraphModule, _: Any) -> Boxed:
        nonlocal written
        facts = TracingContext.get().fw_metadata
        # A program never writes the tensors that were saved for it, so `retain_graph` always works.
        facts.bw_donated_idxs = []
        # The module's own tensors come first. Examples that overlap have been merged into one.
        inputs = facts.input_info[len(held) :]
        if len(inputs) == len(examples):
            written = [at for at, each in enumerate(inputs) if each.mutates_data]
        restore_updates(forward.graph)
        restore_draws(forward)
        return _boxed(compile_graph(forward, is_guarded=True))

    def compile_backward(backward: GraphModule, _: Any) -> Boxed:
        tangents = list(
            map(backward.graph.find_nodes(op="placeholder").index, _list_tangents(backward))
        )

        @functools.cache
        def compile_without(absent: tuple[int, ...]) -> Boxed:
            graph = _leave_out(backward, absent) if absent else backward
            return compile_graph(graph, is_guarded=False)

        def run(args: list[Any]) -> Any:
            for at in tangents:
                args[at] = _make_plain(args[at])
            absent = torch._C._current_autograd_node().metadata.get(_ABSENT, ())
            return compile_without(absent)(args)

        return _boxed(run)

    # Outside of Dynamo, the graphs are for the examples' sizes only.
    own = TracingContext.try_get()
    context = own or TracingContext(FakeTensorMode(shape_env=ShapeEnv()))
    with (
        tracing(context),
        torch._functorch.config.patch(donated_buffer=False),
        # This keeps a random op whose result is unused, so that later ones draw eager's numbers.
        torch._inductor.config.patch(fallback_random=True),
    ):
        function = aot_autograd(
            fw_compiler=compile_forward,
            bw_compiler=compile_backward,
            partition_fn=_partition,
            keep_inference_input_mutations=True,
            ignore_shape_env=own is None,
        )(module, examples)
    return function, written


def compile_with_gradients(
    module: GraphModule, examples: Sequence[Any], compile_graph: Callable[..., Boxed]
) -> Callable[..., Any]:
    """`compile_graph` compiles a graph that needs none, and is told if its inputs are guarded."""
    split_list_updates(module)
    general, written = _differentiate(module, examples, compile_graph)
    # AOTAutograd takes arguments to overlap just as its examples do, at the same offsets. It guards
    # only that those which overlap go on doing so. So each way of overlapping gets its own graphs.
    special: dict[Any, Callable[..., Any]] = {}

    def choose(args: Sequence[Any]) -> Callable[..., Any]:
        if written is not None and not _overlaps(args, written):
            return general
        storages = [x.untyped_storage()._cdata if torch.is_tensor(x) else None for x in args]
        key = *map(_describe_layout, args), *map(storages.index, storages)
        function = special.pop(key, None) or _differentiate(module, args, compile_graph)[0]
        for old in list(special)[: 1 - _KEPT_LAYOUTS]:
            special.pop(old, None)
        special[key] = function
        return function

    def call(*args: Any) -> Any:
        start = torch.autograd._get_sequence_nr()
        results = choose(args)(*args)
        _watch_tangents([*results, *args], start)
        return results

    return call
