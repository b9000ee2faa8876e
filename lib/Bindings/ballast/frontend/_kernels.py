"""Runs PyTorch's own kernels for a compiled program, on the program's buffers.

The program hands a `Kernel` whole storages and run-time numbers. The kernel makes the views that
eager would have passed, with the same strides, and calls the op. The program then owns the results.
For `x @ w.t()` with a run-time number of rows, the op in the IR is:

    ballast.invoke "aten.mm.default($0, $1[4, 8][1, 4]+0) -> [#0: torch.float32[%2, 8]]"
        ins(%x, %w, %rows : ...)

The name spells out all that the kernel does, so equal names are equal kernels. `$0` is the op's
first operand as it is, and `$1[4, 8][1, 4]+0` the second with these sizes, strides and offset.
`%2` is a number. The `outs` come last, and are counted from the end, as in `$-1`.

A kernel runs with cold caches, right after another has streamed its weights through them, and there
every Python call counts. So each kernel is compiled to one function, here roughly:

    def run(*p):
        t0 = receive(p[0])
        t1 = receive(p[1])
        r = [op(t0, t1.as_strided([4, 8], [1, 4], 0))]
        return [give(check(r[0], [p[2], 8]).contiguous())]

It takes any count of operands, since the sizes of an unused result are passed but not in the name.
"""

import contextlib
import functools
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ballast._error import Error

# Python's own bindings of the commonest ops are faster than the dispatcher's general way.
_BINDINGS = {getattr(torch.ops.aten, x).default: getattr(torch, x) for x in ("mm", "addmm", "bmm")}


@dataclass(frozen=True)
class Passed:
    """The tensor or number that the program passes at this position."""

    at: int
    # The type of a tensor's elements. The IR's signless integers do not tell `uint8` from `int8`.
    dtype: Any = None

    def __repr__(self) -> str:
        sign = "%" if self.dtype is None else "$"
        return f"{sign}{self.at}" + "u" * (self.dtype is torch.uint8)


@dataclass(frozen=True)
class Strided:
    """A view of a passed storage. Each of its numbers is an `int` or a `Passed`."""

    storage: Passed
    sizes: list[Any]
    strides: list[Any]
    offset: Any

    def __repr__(self) -> str:
        return f"{self.storage}{self.sizes}{self.strides}+{self.offset}"


@dataclass(frozen=True)
class Taken:
    """A result that the program uses, by its position among the op's flattened results."""

    at: int
    dtype: Any
    # Each is an `int`, a `Passed`, or None if it depends on data.
    sizes: list[Any]
    # The order in which the program wants the dimensions, or None for their own.
    order: tuple[int, ...] | None

    def __repr__(self) -> str:
        order = "" if self.order is None else f" in order {list(self.order)}"
        return f"#{self.at}: {self.dtype}{self.sizes}{order}"

    def check(self, leaf: Any, sizes: list[int | None]) -> Any:
        """Returns the real result, if it is as the fake kernel has said."""
        if leaf is not None and leaf.dtype is self.dtype and len(shape := leaf.shape) == len(sizes):
            pairs = zip(shape, sizes, strict=True)
            if list(shape) == sizes or all(wanted in (size, None) for size, wanted in pairs):
                return leaf
        found = "None" if leaf is None else f"a {leaf.dtype} tensor of shape {list(leaf.shape)}"
        raise Error(
            f"result {self.at} is {found}, but its fake kernel gave a {self.dtype} tensor of shape "
            f"{sizes}"
        )


def flatten(results: Any) -> list[Any]:
    """Lists an op's results, some of which may be lists."""
    if not isinstance(results, (list, tuple)):
        return [results]
    return [leaf for each in results for leaf in flatten(each)]


def _count_users(storage: Any) -> int:
    """How many tensors have the storage. Its Python object counts as a user too."""
    return int(torch._C._storage_Use_Count(storage._cdata)) - 1


def _call_custom(op: Any, autocast: Any, /, *args: Any, **kwargs: Any) -> list[Any]:
    """Calls a custom op, and returns its results as tensors that nothing else holds.

    The program may write a result, while the op may have returned a tensor that it keeps, or one
    over memory that is not PyTorch's, such as a NumPy array's. Only that cannot be resized.
    """

    def is_shared(storage: Any) -> bool:
        return _count_users(storage) > 1 or not storage.resizable()

    def separate(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return leaf.resolve_conj().resolve_neg().detach()
        kind = torch.float64 if isinstance(leaf, float) else None
        return torch.tensor(leaf, dtype=kind) if isinstance(leaf, (int, float)) else None

    with torch.autocast("cpu", autocast, enabled=autocast is not None):
        leaves = list(map(separate, flatten(op(*args, **kwargs))))
    return [x.clone() if x is not None and is_shared(x.untyped_storage()) else x for x in leaves]


def _lend(run: Callable[..., Any], /, *passed: Any) -> Any:
    """Runs a custom op's function. An operand that it keeps gets a copy of the program's buffer."""
    values = [x if isinstance(x, (int, float)) else torch._C._from_dlpack(x) for x in passed]
    storages = [x.untyped_storage() for x in values if isinstance(x, torch.Tensor)]
    try:
        return run(*values)
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)
        raise
    finally:
        values.clear()
        for storage in filter(_count_users, storages):
            storage._swap_data_ptr_(storage.clone())


@dataclass(frozen=True)
class Kernel:
    """One way of calling an op. `autocast` is the type for the ops that it calls in turn."""

    op: Any
    args: list[Any]
    kwargs: dict[str, Any]
    tensors: list[Passed]
    results: list[Taken]
    autocast: Any

    @property
    def name(self) -> str:
        operands = [*map(repr, self.args), *(f"{name}={x!r}" for name, x in self.kwargs.items())]
        name = f"{self.op}({', '.join(operands)}) -> {self.results}"
        return f"{name} under autocast to {self.autocast}" if self.autocast else name

    def compile(self) -> Callable[..., Any]:
        """Makes the function that `Store.load_program` takes."""
        op, is_custom = self.op, self.op.namespace != "aten"
        names = {each.at: f"t{at}" for at, each in enumerate(self.tensors)}
        scope = {"receive": torch._C._from_dlpack, "give": torch._C._to_dlpack, "flatten": flatten}
        custom = functools.partial(_call_custom, op, self.autocast)
        scope["op"] = custom if is_custom else _BINDINGS.get(op, op._op)

        def spell(template: Any) -> str:
            """Any constant but an integer becomes a global, so that no user's text is code."""
            if isinstance(template, Passed):
                return names.get(template.at, f"p[{template.at}]")
            if isinstance(template, Strided):
                layout = map(spell, (template.sizes, template.strides, template.offset))
                return f"{spell(template.storage)}.as_strided({', '.join(layout)})"
            if isinstance(template, list):
                return f"[{', '.join(map(spell, template))}]"
            if type(template) is int:
                return str(template)
            scope[name := f"c{len(scope)}"] = template
            return name

        def give(result: Taken) -> str:
            text = f"{spell(result.check)}(r[{result.at}], {spell(result.sizes)})"
            text += ".resolve_conj()" * result.dtype.is_complex
            text += "" if result.order is None else f".permute({result.order})"
            return f"give({text}.contiguous())"

        lines = ["def run(*p):"]
        for each in self.tensors:
            operand = f"p[{each.at}]" if is_custom else f"receive(p[{each.at}])"
            lines.append(f"{spell(each)} = {operand}")
            if each.dtype is torch.uint8:
                lines.append(f"{spell(each)} = {spell(each)}.view({spell(torch.uint8)})")
        # An argument's name may be one of Python's keywords, such as `from`.
        named = ", ".join(f"{spell(name)}: {spell(x)}" for name, x in self.kwargs.items())
        call = f"op({', '.join([*map(spell, self.args), *[f'**{{{named}}}'] * bool(named)])})"
        is_single = [str(x.type) for x in op._schema.returns] == ["Tensor"] and not is_custom
        lines.append(f"r = [{call}]" if is_single else f"r = flatten({call})")
        lines.append(f"return [{', '.join(map(give, self.results))}]")
        exec("\n    ".join(lines), scope)
        run: Callable[..., Any] = scope.pop("run")
        return functools.partial(_lend, run) if is_custom else run


@contextlib.contextmanager
def running() -> Iterator[None]:
    """Surrounds a call of a program. Its trace has what autograd and autocast would add."""
    with (
        torch.no_grad(),
        torch._C._AutoDispatchBelowADInplaceOrView(),
        torch._C._DisableAutocast(),
        torch._C.DisableTorchFunction(),
    ):
        yield
