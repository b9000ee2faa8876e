"""Turns other libraries' tensors, and Python's numbers, into the `Array` that the C++ code takes.

Tensors come in through DLPack, without a copy where possible. The code for PyTorch and NumPy covers
what their DLPack export refuses or gets wrong, such as bfloat16 in NumPy or a conjugated view in
PyTorch. Neither library is imported here: a program that has one's tensors has imported it already.

A `subject`, such as "tensor 'w'", names the value in error messages.
"""

import struct
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeAlias

from ballast import _dtypes
from ballast._error import Error
from ballast._store import Array
from ballast._tensor import Tensor


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> tuple[int, int]: ...


Value: TypeAlias = SupportsDLPack | bool | int | float | complex
Named: TypeAlias = Mapping[str, SupportsDLPack] | Iterable[tuple[str, SupportsDLPack]]


def by_name(tensors: Named) -> dict[str, SupportsDLPack]:
    """As `to_dictionary`, without the None that a `state_dict()` may have as `_extra_state`."""
    return {name: each for name, each in to_dictionary(tensors).items() if each is not None}


def to_dictionary(tensors: Named | Mapping[str, Any]) -> dict[str, Any]:
    """Makes a dictionary of a `state_dict()`, or of pairs as from `named_parameters()`."""
    if isinstance(tensors, Mapping):
        return dict(tensors)
    refusal = TypeError(
        "expected tensors by name, as from state_dict() or named_parameters(), "
        f"but got a {type(tensors).__name__}"
    )
    if not isinstance(tensors, Iterable) or hasattr(tensors, "__dlpack__"):
        raise refusal
    named: dict[str, SupportsDLPack] = {}
    for pair in tensors:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise refusal
        name, tensor = pair
        if name in named:
            raise Error(f"two tensors are named {name!r}")
        named[name] = tensor
    return named


def _is_instance(value: object, package: str, kind: str) -> bool:
    module = sys.modules.get(package)
    return module is not None and isinstance(value, getattr(module, kind))


def is_torch(value: object) -> bool:
    return _is_instance(value, "torch", "Tensor")


def is_parameter(value: object) -> bool:
    return _is_instance(value, "torch.nn", "Parameter")


def is_numpy(value: object) -> bool:
    return _is_instance(value, "numpy", "ndarray")


def _export(value: Any) -> Any:
    if is_torch(value):
        # `__dlpack__` refuses a tensor that is not on the thread's current GPU, and a new thread's
        # is GPU 0. This function neither asks for the current device nor changes it.
        return sys.modules["torch"].utils.dlpack.to_dlpack(value)
    try:
        return value.__dlpack__(max_version=(1, 1))
    except TypeError:  # A library from before DLPack 1.0 has no `max_version`.
        return value.__dlpack__()


def _from_dlpack(value: Any) -> Array:
    try:
        capsule = _export(value)
    except (BufferError, RuntimeError, ValueError) as error:
        raise Error(f"DLPack cannot describe it: {error}") from error
    return Array.from_capsule(capsule)


def span(tensor: Any) -> int:
    """The number of elements in memory from a PyTorch tensor's first element to its last."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return int(1 + sum((size - 1) * stride for size, stride in steps)) if tensor.numel() else 0


def bytes_needed(tensor: Any) -> int:
    """The least size that the storage of a PyTorch tensor has to have."""
    count = span(tensor)
    return int((tensor.storage_offset() + count) * tensor.element_size()) if count else 0


def _require_storage(tensor: Any) -> None:
    """FSDP frees a storage with `resize_`, which leaves the tensors in it with their old shapes."""
    needed = bytes_needed(tensor)
    if needed and (held := tensor.untyped_storage().nbytes()) < needed:
        raise Error(f"its storage has been freed or shrunk: it has {held} of {needed} bytes")


def has_plain_memory(tensor: Any) -> bool:
    """Whether a PyTorch tensor has a storage and strides of its own."""
    torch = sys.modules["torch"]
    return bool(
        type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and not torch.nn.parameter.is_lazy(tensor)
        and tensor.layout == torch.strided
        and not tensor.is_nested
        and torch._C._has_storage(tensor)
    )


def require_storage(tensor: Any, subject: str) -> None:
    """Refuses a tensor whose storage was freed. Not all of PyTorch's own ops check for that."""
    if has_plain_memory(tensor):
        try:
            _require_storage(tensor)
        except Error as error:
            raise Error(f"{subject}: {error}") from None


def _from_torch(tensor: Any, shared: bool) -> Array:
    torch = sys.modules["torch"]
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise Error(f"a {type(tensor).__name__} has no memory of its own; give a plain tensor")
    if tensor.is_meta:
        raise Error("a meta tensor has no data")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise Error("it is sparse, nested or quantized; give its dense parts")
    tensor = tensor.detach()
    if tensor._is_zerotensor():
        if shared:
            raise Error("a ZeroTensor has no memory, and cannot be written in place")
        tensor = torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    _require_storage(tensor)
    if tensor.numel() and not tensor.data_ptr():
        raise Error("it has no memory of its own; give a plain tensor")
    if tensor.is_conj() or tensor.is_neg():
        if shared:
            raise Error("it is a conjugated or negated view, which cannot be written in place")
        tensor = tensor.resolve_conj().resolve_neg()
    if str(tensor.dtype) == "torch.float4_e2m1fn_x2":
        if shared:
            raise Error("its 4-bit floats are packed, and cannot be written in place")
        pairs = torch.atleast_1d(tensor.view(torch.uint8))
        return _from_dlpack(torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2)).reinterpret("F4")
    element = _dtypes.element_of(tensor.dtype)
    if element.startswith("F8_"):
        return _from_dlpack(tensor.view(torch.uint8)).reinterpret(element)
    return _from_dlpack(tensor)


def _from_numpy(array: Any, shared: bool) -> Array:
    element = _dtypes.element_of(array.dtype.name)
    # A field of a record array has strides that are not whole elements.
    if not array.dtype.isnative or any(stride % array.itemsize for stride in array.strides):
        if shared:
            raise Error("its byte order or strides do not let it be written in place")
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if element in _dtypes.NOT_IN_NUMPY:
        return _from_dlpack(array.view(f"u{array.itemsize}")).reinterpret(element)
    return _from_dlpack(array)


def to_array(value: object, subject: str, *, shared: bool = False) -> Array:
    """Views a tensor's memory, or copies a tensor that cannot be viewed.

    With `shared`, the caller will write through the result, so a copy is an error.
    """
    try:
        if isinstance(value, Tensor):
            return value._array
        if is_torch(value):
            return _from_torch(value, shared)
        if is_numpy(value):
            return _from_numpy(value, shared)
        if _is_instance(value, "numpy", "generic") and not shared:
            return _from_numpy(sys.modules["numpy"].asarray(value), shared)
        if hasattr(value, "__dlpack__"):
            return _from_dlpack(value)
    except Error as error:
        raise Error(f"{subject}: {error}") from error.__cause__
    raise TypeError(f"{subject} has to be a tensor with DLPack, not {type(value).__name__}")


def _from_integer(number: int, element: str, signless: bool, subject: str) -> Array:
    """Makes a scalar. A signless type takes both the signed and the unsigned range of its width."""
    bits = 1 if element == "BOOL" else int(element[1:])
    least = -(1 << bits - 1) if element.startswith("I") else 0
    end = (1 << bits) + (0 if signless else least)
    if not least <= number < end:
        raise Error(f"{subject} is {_dtypes.NAMES[element]}, which cannot hold {number}")
    data = (number % (1 << bits)).to_bytes(max(bits // 8, 1), sys.byteorder)
    return Array.scalar(element, data)


def to_value(value: object, element: str, subject: str, *, signless: bool = False) -> Array:
    """As `to_array`, but a Python number becomes a scalar of type `element`."""
    if not isinstance(value, int | float | complex):
        return to_array(value, subject)
    if element.startswith("C"):
        return Array.scalar("C128", struct.pack("dd", value.real, value.imag)).cast(element)
    if _dtypes.is_float(element) and not isinstance(value, complex):
        return Array.scalar("F64", struct.pack("d", float(value))).cast(element)
    if not isinstance(value, int):
        raise Error(f"{subject} is {_dtypes.NAMES[element]}, which cannot hold {value!r}")
    return _from_integer(value, element, signless, subject)


def note_writes(values: Iterable[object]) -> None:
    """Tells autograd that these tensors were written, so that it refuses a stale backward pass."""
    torch = sys.modules.get("torch")
    if torch and (tensors := [value for value in values if isinstance(value, torch.Tensor)]):
        torch.autograd.graph.increment_version(tensors)
