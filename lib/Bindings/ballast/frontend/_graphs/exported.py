"""Turns an `ExportedProgram` into a module, example arguments and `dynamic_shapes`.

The module holds the program's own tensors under their names. Its `forward` checks the arguments
against the program's placeholders, and then runs the graph. In a trace each check of a size becomes
a guard, which a compiled call tests and exported IR asserts.
"""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.export.unflatten import _assign_attr, _AttrKind
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from ballast._error import Error
from ballast.frontend._graphs.in_place import restore_updates
from ballast.frontend._graphs.interpreter import get_attribute, run_graph
from ballast.frontend._ir.layouts import Term, term, terms
from ballast.frontend._ir.recorder import aten
from ballast.frontend._ir.scalars import Number
from ballast.frontend._tracing.python_numbers import EAGER_TYPES

# The submodule in which PyTorch checks the conditions that the export has assumed.
_GUARDS = "_guards_fn"


def _check_sizes(sizes: Sequence[tuple[str, Number, Term]], ranges: Mapping[Term, Any]) -> None:
    """Each of `sizes` has a name, a size or an integer argument, and the program's term for it."""
    symbols: dict[Term, Number] = {}
    owners: dict[Term, str] = {}
    # A derived size, such as 2*n + 1, defines its symbol only if no plain one does.
    for name, size, wanted in sorted(sizes, key=lambda x: not getattr(x[2], "is_Symbol", True)):

        def refuse(need: str, name: str = name, size: Number = size) -> Error:
            return Error(f"{name} is {int(size)}, but the program needs {need}")

        if type(wanted) is int:
            if size != wanted:
                raise refuse(str(wanted))
            continue
        used = sorted(wanted.free_symbols, key=str)
        if (
            used[0] not in symbols
            and len(used) == 1
            and (factor := wanted.diff(used[0])).is_Integer
        ):
            offset, factor = int(wanted.subs(used[0], 0)), int(factor)
            if factor != 1 and (size - offset) % factor != 0:
                raise refuse(f"a size of the form {str(wanted).replace(str(used[0]), 'n')}")
            symbols[used[0]] = size if wanted.is_Symbol else (size - offset) // factor
            owners[used[0]] = name
        elif symbols.keys() >= set(used):
            value = sympy_interp(PythonReferenceAnalysis, symbols, wanted)
            if size != value:
                raise refuse(
                    f"{int(value)}, because of {' and '.join(map(owners.__getitem__, used))}"
                )
        if (bounds := ranges.get(wanted)) is not None:
            # As PyTorch does, this takes a lower bound of 2 to allow 0 and 1.
            if bounds.lower > 2 and size < int(bounds.lower):
                raise refuse(f"at least {bounds.lower}")
            if bounds.upper.is_Integer and size > int(bounds.upper):
                raise refuse(f"at most {bounds.upper}")


def _may_squeeze(node: Node) -> bool:
    """Whether the node drops a dimension if a dynamic size is 1."""
    if getattr(node.target, "overloadpacket", None) not in (aten.squeeze, aten.squeeze_):
        return False
    sizes = terms(node.args[0].meta["val"].shape)
    dims = pytree.tree_leaves((node.args[1:], node.kwargs)) or range(len(sizes))
    return any(type(sizes[dim]) is not int for dim in dims if sizes)


def _describe(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"a {value.dtype} tensor of rank {value.dim()}"
    return "an integer" if EAGER_TYPES.get(type(value), type(value)) is int else repr(value)


class Unlifted:
    """What `compile` and `export` take in place of a program.

    `example` has the module and its arguments, which are the given ones if there are any.
    """

    def __init__(
        self,
        program: ExportedProgram,
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None,
        dynamic_shapes: Any,
    ) -> None:
        if not isinstance(dynamic_shapes, bool | None):
            raise Error("an ExportedProgram has its own dynamic_shapes; give them to torch.export")
        self._graph, self._ranges = program.module(), program.range_constraints
        self._inputs, self._outputs = program.call_spec.in_spec, program.call_spec.out_spec
        self._wanted = [x.meta.get("val") for x in self._graph.graph.find_nodes(op="placeholder")]
        self._guards = getattr(self._graph, _GUARDS, None)
        for node in self._graph.graph.find_nodes(op="call_module"):
            if node.target == _GUARDS:
                self._graph.graph.erase_node(node)
        restore_updates(self._graph.graph)
        # Whether one function can serve a dynamic size of 1 too, as it can unless ranks change.
        graphs = (x.graph for x in self._graph.modules() if isinstance(x, GraphModule))
        self.allows_one = not any(_may_squeeze(node) for graph in graphs for node in graph.nodes)

        self._signature = inspect.signature(self._graph.forward)
        own = pytree.tree_unflatten(map(self._make_example, self._wanted), self._inputs)
        self._count, self._keywords = len(own[0]), list(own[1])
        named = dict(self._signature.bind(*own[0], **own[1]).arguments)
        paths = (path for path, _ in pytree.tree_leaves_with_path(named))
        self._names = [path[0].key + pytree.keystr(path[1:]) for path in paths]
        if not isinstance(args, (tuple, list)):
            raise Error(
                f"the example arguments are a tuple, as in (x,), not a {type(args).__name__}"
            )
        args, kwargs = (args, kwargs or {}) if args or kwargs else own
        self.example = self._make_module(program.state_dict), args, kwargs
        self.shapes = self._find_shapes(args, kwargs)

    def _make_example(self, wanted: Any) -> Any:
        """A program that was loaded or edited may have no examples, but it has their sizes."""
        if isinstance(wanted, torch.Tensor):
            sizes, strides = (
                list(map(self._make_example, x)) for x in (wanted.shape, wanted.stride())
            )
            return torch.empty_strided(sizes, strides, dtype=wanted.dtype, device=wanted.device)
        if not isinstance(wanted, torch.SymInt):
            return wanted
        known, values = wanted.node.shape_env.backed_var_to_val, {}
        for symbol in wanted.node.expr.free_symbols:
            # A trace would fix a size of 0 or 1.
            values[symbol] = max(known.get(symbol, 2), 2)
            if (bounds := self._ranges.get(symbol)) is not None:
                values[symbol] = min(max(values[symbol], bounds.lower), bounds.upper)
        return int(wanted.node.expr.subs(values))

    def _find_shapes(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The program's dynamic shapes, in the form that `compile` takes for these arguments."""
        dims = {
            id(x): [None if type(size) is int else Dim.AUTO for size in terms(wanted.shape)]
            for x, wanted in zip(self._flatten(args, kwargs), self._wanted, strict=True)
            if isinstance(wanted, torch.Tensor)
        }

        def convert(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                return dims.get(id(value), [])[: value.dim()]
            if isinstance(value, (list, tuple)):
                return list(map(convert, value))
            if not isinstance(value, Mapping) and type(value) not in pytree.SUPPORTED_NODES:
                return None
            entries = value if isinstance(value, Mapping) else vars(value)
            return {key: convert(each) for key, each in entries.items()}

        return convert(self._signature.bind(*args, **kwargs).arguments)

    def _make_module(self, state: Mapping[str, Any]) -> torch.nn.Module:
        """The graph stays outside the module, so that a call does not have to watch it."""
        module, graph = torch.nn.Module(), self._graph
        module._parameters.update(graph._parameters)
        module._buffers.update(graph._buffers)
        for name, value in (vars(graph) | graph._modules).items():
            is_state = isinstance(value, (torch.Tensor, torch.nn.Module))
            if is_state and name != _GUARDS and not isinstance(value, GraphModule):
                setattr(module, name, value)
        # A strict export's graph has only one name of each tied weight, and none of an unused one.
        known = module.state_dict(keep_vars=True)
        for name, tensor in state.items():
            if name not in known:
                is_weight = isinstance(tensor, torch.nn.Parameter)
                _assign_attr(
                    tensor, module, name, _AttrKind.PARAMETER if is_weight else _AttrKind.BUFFER
                )

        def fetch(owner: GraphModule, path: str) -> Any:
            return get_attribute(module if owner is graph else owner, path)

        def forward(*args: Any, **kwargs: Any) -> Any:
            self._check(leaves := self._flatten(args, kwargs))
            return pytree.tree_unflatten(run_graph(fetch, graph, *leaves), self._outputs)

        forward.__signature__ = self._signature  # type: ignore[attr-defined]
        module.forward = forward
        return module

    def _flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        try:
            named = self._signature.bind(*args, **kwargs).arguments
            args = tuple(named.values())[: self._count]
            kwargs = {name: named[name] for name in self._keywords}
            return list(self._inputs.flatten_up_to((args, kwargs)))
        except (TypeError, ValueError) as error:
            raise Error(f"the arguments do not fit the program: {error}") from None

    def _check(self, leaves: Sequence[Any]) -> None:
        sizes: list[tuple[str, Number, Term]] = []
        for name, leaf, wanted in zip(self._names, leaves, self._wanted, strict=True):
            # A float that has varied from call to call is symbolic.
            leaf = float(leaf) if type(leaf) is torch.SymFloat else leaf
            if _describe(leaf) != _describe(wanted):
                raise Error(
                    f"{name} is {_describe(leaf)}, but the program needs {_describe(wanted)}"
                )
            if isinstance(leaf, torch.Tensor):
                pairs = enumerate(zip(leaf.shape, terms(wanted.shape), strict=True))
                sizes += ((f"{name}.shape[{dim}]", *pair) for dim, pair in pairs)
            elif type(wanted) in (int, torch.SymInt):
                sizes.append((name, leaf, term(wanted)))
        _check_sizes(sizes, self._ranges)
        try:
            if self._guards is not None:
                self._guards(*leaves)
        except AssertionError as error:
            raise Error(f"the arguments do not fit the program: {error}") from None
