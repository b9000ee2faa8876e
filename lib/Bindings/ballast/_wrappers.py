"""Takes apart the subclasses of PyTorch's tensor that wrap other tensors, and rebuilds them.

An FP8 or a torchao weight has no memory of its own. Its `__tensor_flatten__` names the attributes
that do, and Ballast calls each of them NAME.ATTRIBUTE: "w" becomes "w._data" and "w._scale". A
`DTensor` adds nothing to the name, so its local shard is "w" too. Wrappers may be nested.
"""

import sys
from collections.abc import Mapping
from typing import Any

from ballast import _interop, _nested


def is_wrapper(value: object) -> bool:
    return hasattr(type(value), "__tensor_flatten__") and _interop.is_torch(value)


def is_dtensor(value: object) -> bool:
    # There is none until its module has been imported, which takes a second.
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(value, module.DTensor)


def awaited(tensor: Any) -> Any:
    """The result of a collective, which PyTorch wraps for as long as it may be in flight."""
    module = sys.modules.get("torch.distributed._functional_collectives")
    return tensor.wait() if module and isinstance(tensor, module.AsyncCollectiveTensor) else tensor


def _attributes(wrapper: Any) -> tuple[dict[str, Any], object]:
    """The attributes that a wrapper lists, of which not all need be tensors, and its context."""
    names, context = wrapper.__tensor_flatten__()
    return {name: getattr(wrapper, name) for name in names}, context


def inner_tensors(wrapper: Any) -> list[Any]:
    """The tensors that a wrapper holds directly, which may be wrappers themselves."""
    return list(filter(_interop.is_torch, _attributes(wrapper)[0].values()))


def flatten(name: str, tensor: Any) -> list[tuple[str, Any]]:
    """The plain tensors that hold a tensor's data, by name. What is no wrapper stands alone."""
    if not is_wrapper(tensor) or not is_wrapper(tensor := awaited(tensor)):
        return [(name, tensor)]
    if is_dtensor(tensor):
        return flatten(name, tensor._local_tensor)
    return [
        part
        for attribute, inner in _attributes(tensor)[0].items()
        if _interop.is_torch(inner)
        for part in flatten(f"{name}.{attribute}", inner)
    ]


def _copy_containers(context: Any) -> Any:
    """Copies a context, since a wrapper may hand out a dictionary that it changes later."""
    if type(context) is dict:
        return {key: _copy_containers(value) for key, value in context.items()}
    if type(context) in (list, tuple):
        return type(context)(map(_copy_containers, context))
    return context


def _are_equal(first: Any, second: Any) -> bool:
    """Compares contexts, which may hold tensors, for which `==` gives no truth value."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(_are_equal(first[x], second[x]) for x in first)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_are_equal, first, second))
    return bool(first.equal(second) if _interop.is_torch(first) else first == second)


def wrapping_of(tensor: Any) -> "Wrapping | None":
    """What `flatten` leaves out of a tensor, or None for a plain one."""
    is_wrapped = is_wrapper(tensor) and is_wrapper(tensor := awaited(tensor))
    return Wrapping(tensor) if is_wrapped else None


class Wrapping:
    """A wrapper without its data. Equal wrappings give the same meaning to the same inner bytes."""

    def __init__(self, wrapper: Any) -> None:
        self._type, self._dtype = type(wrapper), wrapper.dtype
        self._shape, self._strides = wrapper.shape, wrapper.stride()
        self._spec = wrapper._spec if is_dtensor(wrapper) else None
        if self._spec is None:
            attributes, context = _attributes(wrapper)
        else:
            # A DTensor's own context has `requires_grad`, which says nothing about the bytes.
            attributes = {"_local_tensor": wrapper._local_tensor}
            context = self._spec.placements, self._spec.mesh
        self._context = _copy_containers(context)
        self._inner = {key: wrapping_of(x) for key, x in attributes.items() if _interop.is_torch(x)}
        self._others = {key: x for key, x in attributes.items() if key not in self._inner}

    def describe(self) -> _nested.Outline:
        """The outline of its shape, and of what a `DTensor` has inside or else of itself.

        It is None for a `DTensor` around a plain tensor, and if only a pickle could keep it.
        """

        def describe(wrapping: Wrapping) -> dict[str, Any]:
            return {
                "class": f"{wrapping._type.__module__}:{wrapping._type.__qualname__}",
                "shape": wrapping._shape,
                "strides": wrapping._strides,
                "context": wrapping._context,
                "others": wrapping._others,
                "inner": {key: x and describe(x) for key, x in wrapping._inner.items()},
            }

        if (own := self if self._spec is None else self._inner["_local_tensor"]) is None:
            return None
        splitter = _nested.Splitter(())
        try:
            outline = splitter.split([self._shape, describe(own)], "")
            _nested.to_json(outline)
        except TypeError:
            return None
        return None if splitter.tensors else outline

    def list_parts(self, name: str) -> list[str]:
        """The names that `flatten` gives."""
        parts = []
        for attribute, inner in self._inner.items():
            part = f"{name}.{attribute}" if self._spec is None else name
            parts += inner.list_parts(part) if inner else [part]
        return parts

    def spec_around(self, part_shape: tuple[int, ...]) -> Any:
        """The spec of the `DTensor` that a part of this shape is a shard of, or None.

        A shard that is itself a wrapper may have other parts too, such as one scale.
        """
        inner = self._inner.get("_local_tensor")
        return None if inner and tuple(inner._shape) != part_shape else self._spec

    def rebuild(self, name: str, parts: Mapping[str, Any]) -> Any:
        """Makes such a wrapper around `parts`, which has the names that `flatten` gives."""
        attributes = dict(self._others)
        for attribute, inner in self._inner.items():
            part = f"{name}.{attribute}" if self._spec is None else name
            attributes[attribute] = parts[part] if inner is None else inner.rebuild(part, parts)
        if self._spec is not None:
            # `from_local` would copy the shard to the mesh's device.
            return self._type(attributes["_local_tensor"], self._spec, requires_grad=False)
        context = _copy_containers(self._context)
        return self._type.__tensor_unflatten__(attributes, context, self._shape, self._strides)

    def _key(self) -> tuple[object, ...]:
        return self._type, self._dtype, self._shape, self._context, self._inner, self._others

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Wrapping) and _are_equal(self._key(), other._key())

    def __str__(self) -> str:
        if self._spec is None:
            text = f"a {self._type.__name__} of {self._dtype} {list(self._shape)}"
            text += "" if self._context is None else f" with {self._context}"
        else:
            spec = self._spec
            text = f"a {self._dtype} shard of {list(spec.shape)}"
            text += f" with {list(spec.placements)} on {spec.mesh}"
        return text + "".join(f", around {inner}" for inner in self._inner.values() if inner)
