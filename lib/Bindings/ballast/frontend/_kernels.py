"""Runs PyTorch's own kernels for a compiled program, on the program's buffers.

The program hands a `Kernel` whole storages and run-time numbers. The kernel makes the views that
eager would have passed, with the same strides, and calls the op. The program then owns the results.
For `x @ w.t()` with a run-time number of rows, the op in the IR is:

    ballast.invoke "aten.mm.default($0, $1[4, 8][1, 4]+0) -> [#0: torch.float32[$2, 8]]"
        ins(%x, %w, %rows : ...)

The name spells out all that the kernel does, so equal names are equal kernels. `$0` is the op's
first operand as it is, and `$1[4, 8][1, 4]+0` the second with these sizes, strides and offset.
The `outs` come last, and are counted from the end, as in `$-1`.
"""

import contextlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ballast._error import Error

# Makes an argument of the op from the values that the program has passed.
_Maker = Callable[[list[Any]], Any]


@dataclass(frozen=True)
class Passed:
    """The tensor or number that the program passes at this position."""

    at: int

    def __repr__(self) -> str:
        return f"${self.at}"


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


def _is_constant(template: Any) -> bool:
    if isinstance(template, (list, tuple)):
        return all(map(_is_constant, template))
    return not isinstance(template, (Passed, Strided))


def _prepare(template: Any) -> _Maker:
    if _is_constant(template):
        return lambda _: template
    if isinstance(template, Passed):
        return lambda values: values[template.at]
    if not isinstance(template, Strided):
        makers = list(map(_prepare, template))
        return lambda values: [make(values) for make in makers]
    at, layout = template.storage.at, (template.sizes, template.strides, template.offset)
    make_layout = _prepare(layout)
    return lambda values: values[at].as_strided(*make_layout(values))


def flatten(results: Any) -> list[Any]:
    """Lists an op's results, some of which may be lists."""
    if not isinstance(results, (list, tuple)):
        return [results]
    return [leaf for each in results for leaf in flatten(each)]


def _count_users(storage: Any) -> int:
    """How many tensors have the storage. Its Python object counts as a user too."""
    return int(torch._C._storage_Use_Count(storage._cdata)) - 1


def _give_up(values: list[Any]) -> None:
    """Gives a copy to any tensor that still has one of the program's buffers, which it reuses."""
    storages = [x.untyped_storage() for x in values if isinstance(x, torch.Tensor)]
    values.clear()
    for storage in storages:
        if _count_users(storage):
            storage._swap_data_ptr_(storage.clone())


class Kernel:
    """One way of calling an op.

    `unsigned` lists the passed tensors that are `uint8`, which the IR's signless integers do not
    tell. `autocast` is the type that the op's own calls of other ops are cast to.
    """

    def __init__(
        self,
        op: Any,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        results: Sequence[Taken],
        unsigned: Sequence[Passed],
        autocast: Any,
    ) -> None:
        self._op, self._unsigned, self._autocast = op, unsigned, autocast
        self._make_args = _prepare(args)
        self._make_kwargs = [(name, _prepare(x)) for name, x in kwargs.items()]
        self._results = [(result, _prepare(result.sizes)) for result in results]
        self._is_foreign = op.namespace != "aten"
        operands = [*map(repr, args), *(f"{name}={x!r}" for name, x in kwargs.items())]
        self.name = f"{op}({', '.join(operands)}) -> {list(results)}"
        if unsigned:
            self.name += f" with unsigned {unsigned}"
        if autocast:
            self.name += f" under autocast to {autocast}"

    def __call__(self, *passed: Any) -> list[Any]:
        values = [x if isinstance(x, (int, float)) else torch._C._from_dlpack(x) for x in passed]
        for each in self._unsigned:
            values[each.at] = values[each.at].view(torch.uint8)
        try:
            results = self._run(values)
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)
            _give_up(values)
            raise
        if self._is_foreign:
            _give_up(values)
        return results

    def _call(self, values: list[Any]) -> Any:
        kwargs = {name: make(values) for name, make in self._make_kwargs}
        if not self._autocast:
            return self._op(*self._make_args(values), **kwargs)
        with torch.autocast("cpu", self._autocast):
            return self._op(*self._make_args(values), **kwargs)

    def _run(self, values: list[Any]) -> list[Any]:
        leaves = flatten(self._call(values))
        taken = [self._take(leaves[x.at], x, sizes(values)) for x, sizes in self._results]
        del leaves
        # The program may write a result, so that must not be a tensor which a custom op has kept.
        # The runtime itself copies one that overlaps an operand or another result.
        for at, tensor in enumerate(taken) if self._is_foreign else ():
            if _count_users(tensor.untyped_storage()) > 1:
                taken[at] = tensor.clone()
        return list(map(torch._C._to_dlpack, taken))

    def _take(self, leaf: Any, result: Taken, sizes: list[int | None]) -> Any:
        """Returns the result as a contiguous tensor, which is a view of it if it can be."""
        if isinstance(leaf, (bool, int, float)):
            return torch.tensor(leaf, dtype=result.dtype, device="cpu")
        if leaf is None or leaf.dtype is not result.dtype or not _fits(leaf.shape, sizes):
            found = "None" if leaf is None else f"a {leaf.dtype} tensor of shape {list(leaf.shape)}"
            raise Error(
                f"result {result.at} of {self._op} is {found}, but its fake kernel gave a "
                f"{result.dtype} tensor of shape {sizes}"
            )
        if self._is_foreign or result.dtype.is_complex:
            # With a tensor of its own here, any other user of the storage shows in its count.
            leaf = leaf.resolve_conj().resolve_neg().detach()
        return (leaf if result.order is None else leaf.permute(result.order)).contiguous()


def _fits(shape: Sequence[int], sizes: list[int | None]) -> bool:
    if list(shape) == sizes:
        return True
    return len(shape) == len(sizes) and all(
        y in (x, None) for x, y in zip(shape, sizes, strict=True)
    )


@contextlib.contextmanager
def running() -> Iterator[None]:
    """Surrounds a call of a program. Its trace has what autograd and autocast would add."""
    with torch.no_grad(), torch.autocast("cpu", enabled=False), torch._C.DisableTorchFunction():
        yield
