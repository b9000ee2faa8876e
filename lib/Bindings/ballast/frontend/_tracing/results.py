"""Rebuilds the tensors that `forward` returns or stores, so that they share memory as in eager.

A program returns values, which share nothing. But in `return self.cache[0], y, y.t()`, the first
tensor has to be a view of the module's memory, and the third a view of the second. So each tensor
gets a template, which says how to make it:

    View(Memory(OWN, 0), ...), View(Result(3), ...), View(Result(3), ...)

`Results` makes these while tracing, and a `Replay` fills them in after each call.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ballast.frontend._ir.recorder import Recorder, Tensor
from ballast.frontend._ir.scalars import SYMBOLIC, Number, depends_on_data, simplify
from ballast.frontend._ir.storages import Place, Storage
from ballast.frontend._ops.control import Typed
from ballast.frontend._ops.prediction import has_default_strides
from ballast.frontend._state.state import Call
from ballast.frontend._tracing.prelude import Prelude


class Replay:
    """Fills in templates, from the program's `results` and the prelude's `numbers` in one call."""

    def __init__(self, call: Call, results: Sequence[Any], numbers: Sequence[Any]) -> None:
        self.call, self.results, self.numbers = call, results, numbers
        self.made: dict[Template, Any] = {}

    def get(self, template: Any) -> Any:
        """Makes each object only once. Anything that is not a template stands for itself."""
        if not isinstance(template, Template):
            return template
        if template not in self.made:
            self.made[template] = template.make(self)
        return self.made[template]


class Template:
    """Says how a call gets an object."""

    def make(self, replay: Replay) -> Any:
        raise NotImplementedError


@dataclass(eq=False)
class Held(Template):
    """An object that the caller has, by its position in one of the call's scopes."""

    level: int
    at: int

    def make(self, replay: Replay) -> Any:
        return replay.call.get(self.level, self.at)


class Memory(Held):
    """All the memory of the parameter at a position in a scope."""

    def make(self, replay: Replay) -> Any:
        return replay.call.scopes[self.level].parameters[self.at].memory


@dataclass(eq=False)
class _Computed(Template):
    """The prelude's number at a position."""

    at: int

    def make(self, replay: Replay) -> Any:
        return replay.numbers[self.at]


@dataclass(eq=False)
class _Result(Template):
    """The program's result at a position. For a number, `dtype` is None."""

    at: int
    dtype: Any
    # The strides that eager gives it, if views of it depend on them.
    strides: Sequence[Any] | None = None

    def make(self, replay: Replay) -> Any:
        tensor = torch.from_dlpack(replay.results[self.at])
        if self.dtype is None:
            return tensor.item()
        if tensor.numel() == 0:
            # The program's memory cannot grow, as an empty tensor that is given as `out=` has to.
            return torch.empty(tensor.shape, dtype=self.dtype)
        tensor = tensor if tensor.dtype == self.dtype else tensor.view(self.dtype)
        strides = None if self.strides is None else tuple(map(replay.get, self.strides))
        if strides in (None, tensor.stride()):
            return tensor
        return torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype).copy_(tensor)


@dataclass(eq=False)
class _View(Template):
    """A view of another tensor. Each of its numbers is an `int` or a template."""

    base: Template
    dtype: Any
    sizes: Sequence[Any]
    strides: Sequence[Any]
    # The offset is in bytes from the first element of the base.
    offset: Any

    def make(self, replay: Replay) -> Any:
        base, dtype = replay.get(self.base), self.dtype
        sizes, strides = list(map(replay.get, self.sizes)), list(map(replay.get, self.strides))
        start = (base.storage_offset() * base.itemsize + replay.get(self.offset)) // dtype.itemsize
        if 0 in sizes:
            return torch.empty(sizes, dtype=dtype)
        if dtype == base.dtype:
            return base.detach().as_strided(sizes, strides, start)
        return torch.empty(0, dtype=dtype).set_(base.untyped_storage(), start, sizes, strides)


class _Later(Template):
    """A tensor whose template depends on which others share its memory."""

    chosen: Template

    def make(self, replay: Replay) -> Any:
        return replay.get(self.chosen)


class Results:
    """Collects the operands of the function's `return`, and makes the templates of tensors."""

    def __init__(self, recorder: Recorder, prelude: Prelude) -> None:
        self._recorder, self._prelude = recorder, prelude
        self.returned: list[Typed] = []
        # For each storage that the caller will have: the tensor to view, and its fake tensor.
        self.bases: dict[Storage, tuple[Template, Tensor]] = {}
        self._pending: list[tuple[Tensor, _Later]] = []
        self._numbers: dict[int, _Computed] = {}

    def add(self, leaf: Any, strides: Sequence[Any] | None = None) -> Template:
        """Makes the function return a tensor's current value, or a symbolic number."""
        if isinstance(leaf, SYMBOLIC):
            scalar = self._recorder.scalars.emit(leaf)
            self.returned.append((scalar.name, scalar.type))
            return _Result(len(self.returned) - 1, None)
        value = self._recorder.read(leaf)
        self.returned.append((value.name, value.type.tensor))
        return _Result(len(self.returned) - 1, leaf.dtype, strides)

    def number(self, number: Number) -> Any:
        if not isinstance(number := simplify(number), SYMBOLIC):
            return number
        if depends_on_data(number):
            return self.add(number)
        at = self._prelude.output(number.node.expr, number.node.pytype)
        return self._numbers.setdefault(at, _Computed(at))

    def tensor(self, tensor: Tensor) -> Template:
        """The template of a new tensor, which is complete after `finish`."""
        self._recorder.place(tensor)
        self._pending.append((tensor, _Later()))
        return self._pending[-1][1]

    def finish(self) -> None:
        """Makes the function return the tensors, or their storages if those are shared."""
        recorder = self._recorder
        users = Counter(recorder.place(tensor).storage for tensor, _ in self._pending)
        for tensor, template in self._pending:
            place = recorder.place(tensor)
            storage = place.storage
            # A result that is not contiguous is also made as a view, which gives it eager's
            # strides.
            is_shared = users[storage] > 1 or not has_default_strides(tensor)
            if storage not in self.bases and is_shared and place.shift is not None:
                whole = recorder.put(storage.layout, Place(storage, None, storage.block))
                self.bases[storage] = self.add(whole, list(map(self.number, whole.stride()))), whole
            is_view = storage in self.bases and place.shift is not None
            template.chosen = self._view(tensor, place) if is_view else self.add(tensor)

    def _view(self, tensor: Tensor, place: Place) -> Template:
        base, first = self.bases[place.storage]
        start, origin = (x.storage_offset() * x.element_size() for x in (tensor, first))
        sizes, strides = (list(map(self.number, x)) for x in (tensor.shape, tensor.stride()))
        return _View(base, tensor.dtype, sizes, strides, self.number(start + place.shift - origin))
