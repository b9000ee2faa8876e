"""Makes a patch from two tags, and describes PyTorch's tensors to `ballast._patching`.

A patch is applied to the same memory that a restore would write: the plain tensors inside wrappers,
and FSDP2's shards and not its gathered copies.
"""

from dataclasses import dataclass, replace
from typing import Any

import torch

from ballast import _dtypes, _store
from ballast._error import Error
from ballast._patch import Patch
from ballast._patching import Memory, Receiver, require_names
from ballast.backuper import _engine
from ballast.backuper._contents import Tag, Track
from ballast.backuper._promises import Promises
from ballast.backuper._source import Reader
from ballast.backuper._survey import Slot, row_major


def element_of(dtype: torch.dtype) -> str:
    """A type that the runtime has no name for, such as packed 4-bit floats, counts as bits."""
    try:
        return _dtypes.element_of(dtype)
    except Error:
        return f"U{8 * dtype.itemsize}"


def find_changes(native: _store.Backuper, tags: list[tuple[str, Tag]]) -> Patch:
    """`tags` are the base and the target, each after its name."""
    for (name, tag), (other_name, other) in (tags, tags[::-1]):
        for each in tag.contents.names:
            if each not in other.contents.names:
                raise Error(f"tensor {each!r} is in tag {name!r}, but not in tag {other_name!r}")
    (base_name, base), (target_name, target) = tags

    def refusal(name: str, before: object, after: object) -> Error:
        return Error(
            f"tensor {name!r} is {before or 'a plain tensor'} in tag {base_name!r}, "
            f"but {after or 'a plain tensor'} in tag {target_name!r}"
        )

    for name in {**base.wrappings, **target.wrappings}:
        if base.wrappings.get(name) != target.wrappings.get(name):
            raise refusal(name, base.wrappings.get(name), target.wrappings.get(name))
    require_names(base.contents.tracks)
    # Names are tied in the patch if they are tied in both tags.
    ties: dict[tuple[Track, Track], list[str]] = {}
    for part, before in base.contents.tracks.items():
        after = target.contents.tracks[part]
        if not before.layout.has_type_of(after.layout):
            raise refusal(part, before.layout, after.layout)
        ties.setdefault((before, after), []).append(part)
    tensors = [
        (names, element_of(before.layout.dtype), before.handle, after.handle)
        for (before, after), names in ties.items()
    ]
    return Patch(native.changes(base.number, target.number, tensors))


@dataclass(eq=False)
class _TorchReceiver(Receiver):
    tensor: torch.Tensor
    slot: Slot
    temporaries: _engine.Temporaries

    def copy(self) -> Memory:
        place = self.slot.place
        layout = row_major(place.layout.dtype, place.layout.shape)
        address, device = self.temporaries.add(self.names[0], layout, place.device)
        copy = self.temporaries.tensors.pop()
        _engine.copy_bits(copy, self.tensor)
        return Memory(address, device, copy)

    def assign(self, copy: Memory) -> None:
        _engine.copy_bits(self.tensor, copy.owner)

    def has_bits_of(self, copy: Memory) -> bool:
        sides = (x.owner.flatten().view(torch.uint8).cpu() for x in (self.copy(), copy))
        return bool(torch.equal(*sides))


def _alias(tensor: torch.Tensor) -> torch.Tensor:
    """A plain tensor with this one's storage and autograd version, which does not keep it alive."""
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunctionSubclass():
        return tensor.detach()


class TorchReceivers:
    """PyTorch's tensors, for the length of one `Patch.apply`. It first waits for their devices."""

    def __init__(self, named: dict[str, Any], names: list[str]) -> None:
        """Takes `names` out of `named`."""
        pairs = [(name, named.pop(name)) for name in names]
        self.cuda_library = _engine.CUDA_LIBRARY
        self._engine = _engine.Engine(
            threads=1, all_streams=True, check_skipped=False, overwrite_in_place=False
        )
        source = Reader(pairs.copy, self._engine, Promises(None, reports_writes=False)).read()
        # A temporary dies here, and leaves its alias as the only user of its storage.
        tensors = list(map(_alias, source.tensors))
        yielded = list(map(_alias, source.yielded)) if source.wrappings else tensors
        self._source = replace(source, tensors=tensors, yielded=yielded)
        self.aliases = dict(zip(source.survey.parts, tensors, strict=True))
        temporaries = _engine.Temporaries()
        self.receivers = [self._receive(slot, temporaries) for slot in self._source.survey.slots]

    def _receive(self, slot: Slot, temporaries: _engine.Temporaries) -> _TorchReceiver:
        place, (dtype, shape, *_) = slot.place, slot.place.layout
        device = _engine.device_number(place.device)
        is_direct = _engine.is_direct(place, row_major(dtype, shape))
        return _TorchReceiver(
            slot.names,
            element_of(dtype),
            shape,
            place.strides,
            range(place.address, place.address + place.span),
            Memory(place.address, device) if is_direct and device is not None else None,
            self._source.tensors[slot.indices[0]],
            slot,
            temporaries,
        )

    def prepare(self) -> None:
        """Call this last before the patch is applied."""
        self._source.gathered.discard(self._source.survey.parts, self._source.tensors)
        self.wait()

    def wait(self) -> None:
        self._engine.wait()

    def note_writes(self, written: set[Receiver]) -> None:
        """Tells autograd, which may have saved these tensors for a backward pass."""
        slots = [receiver.slot for receiver in self.receivers if receiver in written]
        torch.autograd.graph.increment_version(
            [tensor for slot in slots for tensor in self._source.versioned(slot)]
        )
