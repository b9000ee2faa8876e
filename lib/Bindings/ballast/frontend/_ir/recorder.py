"""Keeps track of what each traced tensor stands for in the IR.

The traced tensors are PyTorch's fake tensors, which have sizes and strides but no data. Each stands
for a `Storage` or for a view of one. The result of a pure op stays a plain SSA value until
something uses a view of it, or writes a part of it. Only then does it get a `ballast.var`:

    y = x + 1      %y = linalg.generic ...
                   %ref = ballast.var %y      (only because of the next line)
    y[0] = 5       %row = ballast.slice %ref[0] ...
                   ballast.inplace %row = %five

So code that never writes a temporary gives IR with few references to resolve.

A trace that *borrows* PyTorch's kernels also keeps each storage in the order that eager has in
memory, so that a kernel can work on it as it is. A result in `channels_last` is then a storage of
the shape NHWC, and the tensor is a transposed view of that. See `layouts` for the term "order".
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, in_kernel_invocation_manager
from torch.utils._python_dispatch import _disable_current_modes

from ballast.frontend._ir.builder import ELEMENTS, Builder, Type, Value
from ballast.frontend._ir.layouts import (
    Order,
    count_elements,
    find_order,
    in_order,
    invert,
    is_natural,
    order_of,
    term,
    terms,
)
from ballast.frontend._ir.references import References, type_of
from ballast.frontend._ir.scalars import Number, Scalar, Scalars, simplify
from ballast.frontend._ir.storages import Derive, Place, Storage, View
from ballast.frontend._source import UnsupportedError, located

# mypy does not look into PyTorch, so `Tensor` and `Op` serve only the reader.
Tensor = Any
Op = Any
aten = torch.ops.aten

_PASSED_ON = (
    "control flow returned a tensor from outside it or one tensor twice, or conj() or view(dtype) "
    "of booleans gave a view, and that is written afterwards; return a clone()"
)


def element_of(dtype: Any) -> str:
    if dtype not in ELEMENTS:
        raise UnsupportedError(f"it has elements of type {dtype}")
    return ELEMENTS[dtype]


def tensor_type(tensor: Tensor) -> Type:
    return type_of(tensor.shape, element_of(tensor.dtype))


class Recorder:
    """The state of one trace, and the reads and writes that every op is recorded with."""

    def __init__(self, *, borrows: bool = False) -> None:
        self.borrows = borrows
        # What runs each `ballast.invoke`, by name. It is complete once the IR has been rendered.
        self.kernels: dict[str, Callable[..., Any]] = {}
        # The generators that those kernels draw from, besides the default one.
        self.generators: list[Any] = []
        self.builder = Builder()
        self.scalars = Scalars(self.builder)
        self.references = References(self.builder, self.scalars)
        # What has been worked out about ops on certain layouts. A model's layers repeat a few.
        self.memo: dict[Any, Any] = {}
        self.fakes = FakeTensorMode(shape_env=self.scalars.shapes, allow_fallback_kernels=False)
        # While this is set, ops run on the fake tensors without being recorded.
        self.is_inferring = False
        # Whether the current op is a step inside another op, so that the model never sees its
        # result.
        self.is_decomposing = False
        self.writes = 0
        # The ids of the stand-ins for arguments and for the module's tensors.
        self.caller_owned: set[int] = set()
        # The key is a tensor's id. The entry keeps the tensor alive, so that the id is not reused.
        self._places: dict[int, tuple[Tensor, Place]] = {}

    def infer(
        self, function: Callable[..., Any], /, *args: Any, checks: bool = True, **kwargs: Any
    ) -> Any:
        """Calls `function` without recording its ops, to learn its results' sizes and strides.

        With `checks`, it then asserts what PyTorch has assumed about numbers from tensors.
        """
        before, self.is_inferring = self.is_inferring, True
        try:
            result = function(*args, **kwargs)
        finally:
            self.is_inferring = before
        if checks:
            self.scalars.check_assumptions()
        return result

    def count_unknowns(self) -> int:
        """How many symbols there are for numbers that depend on data."""
        return len(self.scalars.shapes.pending_fresh_unbacked_symbols)

    def duplicate(self, tensor: Tensor) -> Tensor:
        """Makes a fake tensor with the same layout and no history, far faster than any op could."""
        with in_kernel_invocation_manager(self.fakes), torch._C._AutoDispatchBelowADInplaceOrView():
            return FakeTensor(self.fakes, tensor, tensor.fake_device, requires_grad=False)

    def blank(self, sizes: Sequence[Number], dtype: Any) -> Tensor:
        """Makes a contiguous fake tensor that stands for nothing yet."""
        return self.infer(torch.empty, list(map(simplify, sizes)), dtype=dtype, device="cpu")

    def blank_like(self, tensor: Tensor) -> Tensor:
        return self.infer(torch.empty_like, tensor)

    def place(self, tensor: Tensor) -> Place:
        """What the tensor stands for. It is an error if that is unknown or out of scope."""
        if id(tensor) not in self._places:
            raise located(
                "a tensor that is neither an argument nor held by the module is used; "
                "register it as a buffer, or pass it to forward"
            )
        place = self._places[id(tensor)][1]
        if not self.builder.sees(place.block):
            raise located(
                "a tensor is used outside the branch or loop that made it; "
                "return it from there, or write it into another with copy_"
            )
        return place

    def put(self, tensor: Tensor, place: Place) -> Tensor:
        self._places[id(tensor)] = tensor, place
        return tensor

    def order_of(self, tensor: Tensor) -> Order | None:
        """The order to keep a new tensor's elements in, or None to keep them as its shape says."""
        return order_of(tensor) if self.borrows else None

    def _add_storage(self, tensor: Tensor, value: Value, order: Order | None) -> Storage:
        if tensor.device.type != "cpu" or tensor.layout != torch.strided:
            raise UnsupportedError("its result is not a dense tensor on the CPU")
        builder, layout, view = self.builder, self.duplicate(tensor), None
        if order is not None and not is_natural(order):
            layout = self.infer(aten.permute.default, layout, order)
            view = View(None, lambda ref: self.references.transpose(ref, invert(order)))
        value = builder.cast(value, tensor_type(layout))
        ref = Value(builder.name(), value.type)
        storage = Storage(value, ref, builder.block, builder.location(), layout)
        self.put(tensor, Place(storage, view, builder.block))
        return storage

    def define(self, tensor: Tensor, value: Value, order: Order | None = None) -> Tensor:
        """Makes `tensor` a new storage that holds `value`, whose dimensions are in `order`."""
        self._add_storage(tensor, value, order).is_temporary = True
        return tensor

    def define_argument(
        self, tensor: Tensor, name: str | None = None, order: Order | None = None
    ) -> Storage:
        """Makes `tensor` a new storage whose value no op defines: an argument or a parameter."""
        kind = type_of(in_order(tensor.shape, order), element_of(tensor.dtype))
        storage = self._add_storage(tensor, Value(name or self.builder.name(), kind), order)
        self.builder.block.entries.append(storage.render)
        return storage

    def define_view(
        self, tensor: Tensor, base: Tensor, view: Value | Derive | None, *, shift: Number | None = 0
    ) -> Tensor:
        """Makes `tensor` a view of `base`, or with None another name for the same elements.

        `view` is the view's reference, or a function that emits it from that of `base`.
        """
        old = self.place(base)
        shift = None if shift is None or old.shift is None else simplify(old.shift + shift)
        place = Place(old.storage, old.view, self.builder.block, shift)
        if view is None:
            return self.put(tensor, place)
        self.put(tensor, place)
        # A view of all elements follows from its strides, however long the chain that led to it.
        if (order := self.find_cover(tensor)) is not None:
            new = self._reshape_storage(old.storage, in_order(tensor.shape, order))
            if not is_natural(order):
                new = View(new, lambda ref: self.references.transpose(ref, invert(order)))
        else:
            new = View(old.view, view) if callable(view) else View(None, lambda _: view)
        return self.put(tensor, Place(old.storage, new, place.block, shift))

    def is_as_in_eager(self, tensor: Tensor) -> bool:
        """Whether the tensor's own offset and strides find its elements in its storage's buffer."""
        place = self.place(tensor)
        layout = place.storage.layout
        is_strided = place.shift is not None and layout.dtype == tensor.dtype
        return self.borrows and is_strided and is_natural(order_of(layout))

    def find_cover(self, tensor: Tensor, sizes: Sequence[Number] | None = None) -> Order | None:
        """The tensor's order, if it names each element of its storage once, with these sizes."""
        if not self.is_as_in_eager(tensor):
            return None
        own = terms(tensor.shape if sizes is None else sizes)
        stored = terms(self.place(tensor).storage.layout.shape)
        if 0 in own or count_elements(own) != count_elements(stored):
            return None
        return find_order(own, terms(tensor.stride()))

    def _reshape_storage(self, storage: Storage, sizes: Sequence[Number]) -> View | None:
        if (key := terms(sizes)) == terms(storage.layout.shape):
            return None
        view = View(None, lambda ref: self.references.reshape(ref, sizes))
        return storage.reshaped.setdefault(key, view)

    def empty(self, sizes: Sequence[Number], dtype: Any) -> Value:
        kind = type_of(sizes, element_of(dtype))
        pairs = zip(sizes, kind.shape, strict=True)
        dynamic = ", ".join(self.scalars.index(size) for size, static in pairs if static is None)
        return Value(self.builder.assign(f"tensor.empty({dynamic}) : {kind.tensor}"), kind)

    def define_empty(self, tensor: Tensor) -> Tensor:
        order = self.order_of(tensor)
        return self.define(tensor, self.empty(in_order(tensor.shape, order), tensor.dtype), order)

    def literal(self, real: Tensor) -> Tensor:
        """Records a real tensor, as from `torch.tensor([1, 2])`, as a constant."""
        with _disable_current_modes():
            if real.dtype == torch.bool:
                elements = json.dumps(real.tolist())
            else:
                data = real.detach().contiguous().view(-1).view(torch.uint8).numpy()
                elements = f'"0x{data.tobytes().hex()}"'
        tensor = self.blank(real.shape, real.dtype)
        if real.numel() == 0:
            return self.define_empty(tensor)
        kind = tensor_type(tensor)
        name = self.builder.assign(f"arith.constant dense<{elements}> : {kind.tensor}")
        return self.define(tensor, Value(name, kind))

    def _reference(self, storage: Storage, view: View | None) -> Value:
        self._note_use(storage)
        if not storage.is_referenced:
            storage.is_referenced = True
            # An op with regions is added after its regions are traced, so this comes before it.
            if storage.is_temporary:
                storage.block.entries += storage.render()
        builder, missing = self.builder, []
        while view and not (view.emitted and builder.sees(view.emitted[1])):
            missing.append(view)
            view = view.source
        ref = view.emitted[0] if view and view.emitted else storage.ref
        for each in reversed(missing):
            ref = each.derive(ref)
            each.emitted = ref, builder.block
        return ref

    def _holds_value(self, storage: Storage) -> bool:
        """Whether `storage.value` has the storage's contents at this point of the program."""
        # In a loop, a write that has not been traced yet runs before the next iteration's read, so
        # a storage from outside the loop is always read through its reference.
        is_in_loop = self.builder.repeats_within(storage.block)
        return not (storage.is_referenced or storage.parameter or is_in_loop)

    def _read(self, storage: Storage, view: View | None) -> Value:
        if view is None and self._holds_value(storage):
            self._note_use(storage)
            return storage.value
        ref = self._reference(storage, view)
        return Value(self.builder.assign(f"ballast.read {ref.name} : {ref.type.tensor}"), ref.type)

    def _write(self, tensor: Tensor, view: View | None, value: Value) -> None:
        storage = self.place(tensor).storage
        if storage.may_be_view:
            raise UnsupportedError(
                "it writes the result of a reshape or contiguous(), which is a view or a copy "
                "depending on data; clone that first"
            )
        is_local = storage.is_temporary and storage.block is self.builder.block
        if view is None and is_local and not storage.is_referenced:
            storage.value = self.builder.cast(value, storage.value.type)
        else:
            ref = self._reference(storage, view)
            value = self.builder.cast(value, ref.type)
            self.builder.add(f"ballast.inplace {ref.name} = {value.name} : {ref.type.tensor}")
        self.note_write(tensor)

    def ref(self, tensor: Tensor) -> Value:
        """The reference to the tensor's elements."""
        place = self.place(tensor)
        return self._reference(place.storage, place.view)

    def read(self, tensor: Tensor) -> Value:
        """The tensor's value at this point of the program."""
        place = self.place(tensor)
        return self._read(place.storage, place.view)

    def read_in_place(self, tensor: Tensor) -> tuple[Value, list[int | None]]:
        """Reads the tensor's elements as they lie in memory, if they are all of its storage.

        Returns the value, and for each of its dimensions the tensor's dimension that indexes it.
        That is None where the index is 0. So `x.t()[None].expand(3, -1, -1)` gives `x` and [2, 1].
        """
        pairs = zip(tensor.shape, terms(tensor.stride()), strict=True)
        sizes = [1 if stride == 0 else size for size, stride in pairs]
        if (order := self.find_cover(tensor, sizes)) is None:
            value = self.builder.cast(self.read(tensor), tensor_type(tensor))
            return value, list(range(tensor.dim()))
        storage, own = self.place(tensor).storage, terms(sizes)
        stored, spread = terms(storage.layout.shape), [dim for dim in order if own[dim] != 1]
        # Dimensions of size 1 are no reason to give a plain value a reference.
        shape = in_order(sizes, order)
        fits = terms(shape) != stored and [own[x] for x in spread] == [x for x in stored if x != 1]
        if fits and self._holds_value(storage):
            shape, dims = storage.layout.shape, [None if x == 1 else spread.pop(0) for x in stored]
        else:
            dims = [x if own[x] == term(tensor.shape[x]) else None for x in order]
        value = self._read(storage, self._reshape_storage(storage, shape))
        return self.builder.cast(value, type_of(shape, value.type.element)), dims

    def read_storage(self, tensor: Tensor) -> Value:
        """The value of all of the tensor's storage."""
        return self._read(self.place(tensor).storage, None)

    def write(self, tensor: Tensor, value: Value, order: Order | None = None) -> None:
        """Writes `value`. With the `order` from `find_cover`, that has its dimensions so."""
        place = self.place(tensor)
        view = place.view
        if order is not None:
            view = self._reshape_storage(place.storage, in_order(tensor.shape, order))
        self._write(tensor, view, value)

    def prepare_update(self, tensor: Tensor) -> None:
        """Comes before the read of an update, so that it goes through the view of the write."""
        place, order = self.place(tensor), self.find_cover(tensor)
        if order is None or self._reshape_storage(place.storage, in_order(tensor.shape, order)):
            self._reference(place.storage, None)

    def write_storage(self, tensor: Tensor, value: Value) -> None:
        self._write(tensor, None, value)

    def note_write(self, tensor: Tensor) -> None:
        """Counts a write, and refuses it if a copy that control flow made should have seen it."""
        storage, builder = self.place(tensor).storage, self.builder
        if storage.originals:
            raise UnsupportedError(_PASSED_ON)
        for copy in storage.copies:
            is_read_again = builder.sees(copy.block) and builder.repeats_within(copy.block)
            if copy.is_read_in_loop and is_read_again:
                raise UnsupportedError(_PASSED_ON)
            copy.is_stale = True
        self.writes += 1
        storage.last_write = self.writes

    def note_copy(self, tensor: Tensor, originals: Sequence[Storage]) -> None:
        """Notes that `tensor` is a copy, where eager may return one of `originals` itself."""
        storage = self.place(tensor).storage
        storage.originals = list(dict.fromkeys(x for y in originals for x in [y, *y.originals]))
        for original in storage.originals:
            original.copies.append(storage)

    def _note_use(self, storage: Storage) -> None:
        storage.is_used = True
        if storage.is_stale:
            raise UnsupportedError(_PASSED_ON)
        if storage.originals and self.builder.repeats_within(storage.block):
            storage.is_read_in_loop = True

    def item(self, tensor: Tensor) -> Number:
        """Records `tensor.item()`, and returns a symbolic number."""
        if tensor.is_complex():
            raise UnsupportedError("the number is complex")
        value = self.read(tensor)
        zeros = ", ".join(self.scalars.index(0) for _ in tensor.shape)
        name = self.builder.assign(f"tensor.extract {value.name}[{zeros}] : {value.type.tensor}")
        element = value.type.element
        if element not in ("i1", "i64", "f64"):
            is_float = tensor.is_floating_point()
            op = "extf" if is_float else "extsi" if tensor.dtype.is_signed else "extui"
            wide = "f64" if is_float else "i64"
            name, element = self.builder.assign(f"arith.{op} {name} : {element} to {wide}"), wide
        return self.scalars.unknown(Scalar(name, element))
