"""Lowers one pure op to `linalg` through torch-mlir, and inlines the result into the trace.

The op becomes an FX graph with a single call, which torch-mlir imports and `kernel_process` lowers.
That takes a few milliseconds, and the result is cached by op and types, of which a model has few.
Each op is lowered as it is met, so that a failure is raised while the user's line is on the stack.
"""

import functools
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ballast._error import Error
from ballast.frontend._ir.builder import Builder, Type, Value
from ballast.frontend._ir.recorder import Op, Recorder, tensor_type
from ballast.frontend._ir.scalars import SYMBOLIC, simplify
from ballast.frontend._ops.lowering.kernel_process import Lowering
from ballast.frontend._source import UnsupportedError

try:
    from torch_mlir import ir
    from torch_mlir.dialects import torch as torch_dialect
    from torch_mlir.extras.fx_decomp_util import get_decomposition_table
    from torch_mlir.extras.fx_importer import FxImporter
except ImportError as error:
    raise Error(f"frontend.export needs the package torch-mlir: {error}") from error

# These keyword arguments are dropped, since a tensor value has no strides and no device.
_PLACEMENT = {"memory_format", "layout", "device", "pin_memory", "non_blocking"}


@dataclass(frozen=True)
class Kernel:
    """The function that torch-mlir made of an op: its arguments' names, ops' texts and results."""

    arguments: list[str]
    ops: list[str]
    results: list[Value]

    @functools.cached_property
    def rounds(self) -> bool:
        """Whether the kernel does arithmetic on floats, other than in a matrix product."""
        return any(re.search(r"arith\.(add|sub|mul|div)f|complex\.|math\.", op) for op in self.ops)

    @functools.cached_property
    def accumulates(self) -> bool:
        """Whether the kernel adds or multiplies many floats in the type of its result."""
        pattern = r'(?s)"reduction".*(arith\.(add|mul)f|complex\.(add|mul))|linalg\.pooling\w*_sum'
        return any(re.search(pattern, op) for op in self.ops)

    def inline(self, builder: Builder, operands: Sequence[str]) -> list[Value]:
        """Adds the ops to the current block, with fresh names and with `operands` as arguments."""
        prefix, given = builder.name(), dict(zip(self.arguments, operands, strict=True))

        def rename(text: str) -> str:
            return re.sub(r"%([\w$.-]+)", lambda x: given.get(x[0], f"{prefix}.{x[1]}"), text)

        def locate(text: str) -> str:
            """Gives nested assertions a location. No other nested op is ever reported."""
            return re.sub(r"(?<=\n) +cf\.assert .*", lambda x: f"{x[0]} {builder.location()}", text)

        builder.add(*(locate(rename(op)) for op in self.ops))
        return [Value(rename(result.name), result.type) for result in self.results]


# The kernels so far, by op and types. None means that torch-mlir cannot lower the op.
_kernels: dict[str, Kernel | None] = {}
_lowering = Lowering()


# Returns the decompositions that torch-mlir expects PyTorch to have applied, by op.
decompositions = get_decomposition_table


@functools.cache
def _context() -> Any:
    context = ir.Context()
    context.enable_multithreading(False)
    torch_dialect.register_dialect(context)
    return context


def _lower(graph: Any) -> Kernel | None:
    importer = FxImporter(context=_context())
    try:
        importer.import_stateless_graph(graph)
    except Exception:  # The importer raises many kinds, even `AssertionError`.
        return None
    try:
        body = _lowering.lower(importer.module.operation.get_asm())
    except OSError as error:
        raise Error(f"cannot run torch-mlir's passes: {error}") from error
    if body is None:
        return None
    results = [
        Value(name, Type(tuple(size if size >= 0 else None for size in shape), element))
        for name, shape, element in body["results"]
    ]
    return Kernel(body["arguments"], body["ops"], results)


def _is_operand(leaf: Any) -> bool:
    return isinstance(leaf, (torch.Tensor, *SYMBOLIC))


def _make_graph(recorder: Recorder, op: Op, arguments: Any, results: list[Any]) -> Any:
    """Makes an FX graph that calls `op`, with a placeholder for each tensor and symbolic number."""
    graph = torch.fx.Graph()

    def annotate(node: Any, value: Any) -> Any:
        blank = functools.partial(pytree.tree_map_only, torch.Tensor)
        node.meta["val"] = blank(lambda x: recorder.blank(x.shape, x.dtype), value)
        return node

    def stand_in(leaf: Any) -> Any:
        if not _is_operand(leaf):
            return leaf
        return annotate(graph.placeholder(f"x{len(graph.nodes)}"), leaf)

    call = graph.call_function(op, *pytree.tree_map(stand_in, arguments))
    if len(op._schema.returns) == 1:
        graph.output([annotate(call, results[0])])
        return graph
    annotate(call, tuple(results))
    items = [graph.call_function(operator.getitem, (call, at)) for at in range(len(results))]
    graph.output([annotate(*pair) for pair in zip(items, results, strict=True)])
    return graph


def _operands(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    kwargs = {name: value for name, value in kwargs.items() if name not in _PLACEMENT}
    return pytree.tree_map(simplify, (tuple(args), kwargs))


def find_kernel(
    recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any], results: list[Any]
) -> Kernel:
    """Finds or makes the op's kernel, without recording it. `results` are the op's fake results."""
    arguments = _operands(args, kwargs)

    def describe(leaf: Any) -> str:
        if isinstance(leaf, torch.Tensor):
            return f"{tensor_type(leaf)} {leaf.dtype}"
        return type(leaf).__name__ if isinstance(leaf, SYMBOLIC) else repr(leaf)

    key = f"{op}{pytree.tree_map(describe, (arguments, results))}"
    if key not in _kernels:
        _kernels[key] = recorder.infer(_lower, _make_graph(recorder, op, arguments, results))
    kernel = _kernels[key]
    if kernel is None:
        kinds = (x.dtype for x in pytree.tree_leaves(arguments) if isinstance(x, torch.Tensor))
        raise NoKernelError(f"torch-mlir cannot lower {op}({', '.join(map(str, kinds))}) to linalg")
    return kernel


def compute(
    recorder: Recorder, op: Op, args: Sequence[Any], kwargs: dict[str, Any], results: list[Any]
) -> list[Value]:
    """Records the op's kernel, and returns the value of each of `results`."""
    kernel = find_kernel(recorder, op, args, kwargs, results)

    def emit(leaf: Any) -> str:
        if isinstance(leaf, torch.Tensor):
            return recorder.builder.cast(recorder.read(leaf), tensor_type(leaf)).name
        return recorder.scalars.emit(leaf).name

    leaves = pytree.tree_leaves(_operands(args, kwargs))
    return kernel.inline(recorder.builder, [emit(leaf) for leaf in leaves if _is_operand(leaf)])


class NoKernelError(UnsupportedError):
    """torch-mlir cannot lower the op. Nothing has been recorded, so another way may be tried."""
