"""Turns the tensors of a snapshot into Ballast's parameters.

Tensors whose memory overlaps become one parameter, so that a write to one shows in the others. Each
tensor that covers all of that memory is a name of the parameter, and the others are named views. If
`head` is tied to `embed`, and `first` is `embed[0]`:

    ballast.parameter @embed : tensor<8x4xf32> attributes {aliases = ["head"]}
    ballast.view @first of @embed [0] [4] [1] : tensor<4xf32>

If no tensor covers the memory, the parameter is a flat one named `NAME.storage`. A named view
has fixed sizes, so the tensors in a parameter whose sizes vary get no names.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from ballast._error import Error
from ballast._interop import span
from ballast.frontend._ir.builder import ELEMENTS, Type, quote, symbol
from ballast.frontend._ir.recorder import Tensor
from ballast.frontend._state.holders import join
from ballast.frontend._state.snapshot import Snapshot


def _end_of(storage: Any) -> int:
    return int(storage.data_ptr() + storage.nbytes())


def require_plain(what: str, tensor: Tensor) -> None:
    """Refuses a tensor that is not ordinary dense memory on the CPU. `what` names it."""
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        problem = f"is a {type(tensor).__name__}"
    elif torch.nn.parameter.is_lazy(tensor):
        problem = "is not initialized"
    elif not tensor.is_cpu:
        problem = f"is on {tensor.device}"
    elif tensor.layout != torch.strided or tensor.is_nested:
        problem = "is not dense"
    elif tensor.is_conj() or tensor.is_neg():
        problem = "is a conjugated or negated view"
    elif tensor.dtype not in ELEMENTS:
        problem = f"has elements of type {tensor.dtype}"
    elif tensor._is_zerotensor():
        problem = "has no memory"
    elif (used := addresses(tensor)) and used.stop > _end_of(tensor.untyped_storage()):
        problem = "is larger than its storage"
    else:
        return
    raise Error(f"{what} {problem}, which the front end does not support")


def addresses(tensor: Tensor) -> range:
    """The bytes from the tensor's first element to the end of its last."""
    start = tensor.data_ptr()
    if tensor.is_contiguous():
        return range(start, start + tensor.nbytes)
    return range(start, start + span(tensor) * tensor.element_size())


def overlap(first: range, second: range) -> bool:
    return max(first.start, second.start) < min(first.stop, second.stop)


@dataclass(frozen=True)
class Member:
    """One of the state's tensors, as a name for some or all of a parameter."""

    name: str
    tensor: Tensor
    # Where the tensor starts in the parameter, in elements. None if it is the whole parameter.
    offset: int | None


@dataclass(frozen=True)
class Declaration:
    """What a program and the store have to agree on to share a parameter."""

    name: str
    type: Type
    aliases: tuple[str, ...]
    # The lines of IR that declare the named views.
    views: tuple[str, ...]
    trainable: bool = field(compare=False)

    def render(self) -> list[str]:
        attributes = [f"aliases = [{', '.join(map(quote, self.aliases))}]"] if self.aliases else []
        attributes += [] if self.trainable else ["trainable = false"]
        text = f"ballast.parameter {symbol(self.name)} : {self.type.tensor}"
        return [
            f"{text} attributes {{{', '.join(attributes)}}}" if attributes else text,
            *self.views,
        ]


@dataclass(frozen=True, eq=False)
class Parameter:
    """A range of memory, and the tensors that lie in it."""

    name: str
    # A contiguous tensor over that memory, and its addresses.
    memory: Tensor
    addresses: range
    members: list[Member]

    @property
    def names(self) -> list[str]:
        return [self.name, *(member.name for member in self.members)]

    def align(self) -> bool:
        """Moves the tensors to new memory if theirs is not aligned, as in some mapped files."""
        if self.addresses.start % self.memory.element_size() == 0:
            return False
        memory = self.memory.clone()
        for each in self.members:
            tensor = each.tensor
            tensor.data = memory.as_strided(tensor.shape, tensor.stride(), each.offset or 0)
        return True

    def declare(self, find_varying: Callable[[Tensor], Sequence[bool]]) -> Declaration:
        """`find_varying` says for each dimension of a tensor whether its size may vary."""
        varying = [find_varying(member.tensor) for member in self.members]
        is_dynamic = any(map(any, varying))
        pairs = zip(self.members, varying, strict=True)
        mask = next((dims for member, dims in pairs if member.offset is None), [is_dynamic])
        sizes = zip(self.memory.shape, mask, strict=True)
        element = ELEMENTS[self.memory.dtype]
        views = (
            f"ballast.view {symbol(x.name)} of {symbol(self.name)} [{x.offset}]"
            f" {list(x.tensor.shape)} {list(x.tensor.stride())}"
            f" : {Type(tuple(x.tensor.shape), element).tensor}"
            for x in self.members
            if x.offset is not None and not is_dynamic
        )
        return Declaration(
            self.name,
            Type(tuple(None if varies and size > 1 else size for size, varies in sizes), element),
            tuple(x.name for x in self.members if x.offset is None and x.name != self.name),
            tuple(views),
            any(member.tensor.requires_grad for member in self.members),
        )


def _name_tensors(snapshot: Snapshot, taken: Any) -> dict[str, Tensor]:
    """Names each tensor as `state_dict` does, or by its path if it is no parameter or buffer."""
    named: dict[str, Tensor] = {}

    def add(name: str, tensor: Tensor) -> None:
        while name in taken or named.get(name, tensor) is not tensor:
            name += "_"
        if id(tensor) in snapshot.positions:
            named[name] = tensor

    inner: set[int] = set()
    for value, _, slot in snapshot.objects:
        if isinstance(value, torch.nn.Module) and id(value) not in inner:
            modules = list(torch.nn.Module.named_modules(value, None, slot.path, False))
            inner.update(id(module) for _, module in modules)
            for registry in ("_parameters", "_buffers"):
                for path, module in modules:
                    for name, tensor in vars(module)[registry].items():
                        add(join(path, name), tensor)
    known = set(map(id, named.values()))
    for tensor, slot in snapshot.list_tensors():
        if id(tensor) not in known:
            add(slot.path, tensor)
    return named


def _make_parameter(tensors: dict[str, Tensor]) -> Parameter:
    """Makes one parameter of tensors whose memory overlaps."""
    first_name, first = next(iter(tensors.items()))
    if len(tensors) == 1 and first.is_contiguous():
        members = [Member(first_name, first, None)]
        return Parameter(first_name, first.detach(), addresses(first), members)
    size = first.element_size()
    lowest = min(tensors.values(), key=lambda tensor: tensor.data_ptr())
    offsets = {}
    for name, tensor in tensors.items():
        offsets[name], rest = divmod(tensor.data_ptr() - lowest.data_ptr(), size)
        if tensor.dtype != first.dtype or rest:
            raise Error(f"{first_name!r} and {name!r} share memory, but not their elements' type")
    count = max(offsets[name] + span(tensor) for name, tensor in tensors.items())
    covering = [name for name, x in tensors.items() if x.is_contiguous() and x.numel() == count]
    if covering:
        name, memory = covering[0], tensors[covering[0]].detach()
    else:
        name, memory = f"{first_name}.storage", lowest.detach().as_strided([count], [1])
    members = [
        Member(each, x, None if each in covering and x.shape == memory.shape else offsets[each])
        for each, x in tensors.items()
    ]
    return Parameter(name, memory, addresses(memory), members)


def find_parameters(snapshot: Snapshot, taken: Any = ()) -> list[Parameter]:
    """No parameter or view gets a name that is in `taken`."""
    named = _name_tensors(snapshot, taken)
    for name, tensor in named.items():
        require_plain(f"the tensor {name!r}", tensor)
    # A sweep in order of address gives each tensor the name of the first one in its run of
    # overlaps.
    leaders, leader, end = {}, "", 0
    for name in sorted(named, key=lambda name: named[name].data_ptr()):
        memory = addresses(named[name])
        if memory and memory.start >= end:
            leader = name
        leaders[name], end = leader if memory else name, max(end, memory.stop if memory else 0)
    groups: dict[str, dict[str, Tensor]] = {}
    for name, tensor in named.items():
        groups.setdefault(leaders[name], {})[name] = tensor
    return [_make_parameter(group) for group in groups.values()]
