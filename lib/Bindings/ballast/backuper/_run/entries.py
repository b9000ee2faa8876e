"""How an object gives and takes its state. The other kinds of entries derive from `Entry`."""

import random
from typing import Any

import torch

from ballast._error import Error
from ballast._manifest import Leaf, Part


class Entry:
    """An object with `state_dict` and `load_state_dict`, of which nothing else is known."""

    # Entries are read and written in this order. A data loader may draw random numbers meanwhile.
    turn = 2
    is_saved = True

    def __init__(self, key: str, holder: Any) -> None:
        self.key, self.holder = key, holder

    def read(self) -> Any:
        return self.holder.state_dict()

    def take_notes(self, state: Any) -> dict[str, Any]:
        """What `write` needs to know beside the state, as JSON."""
        return {"is_object": True}

    def is_fixed(self, name: str) -> bool:
        """Whether the tensor can only be written where it is, and not be replaced."""
        return False

    def owns(self, name: str, live: Any, *, is_from_file: bool, has_moved: bool) -> bool:
        """Whether a restore may write this tensor, though it is not the one that was backed up.

        An object might refer to others' memory, as a loader does to a sample of its dataset.
        `has_moved` says that it was a part of a storage, and is now another part of one.
        """
        return False

    def parameter_of(self, name: str) -> torch.Tensor | None:
        """The parameter whose sharding and strides a new tensor of this name follows."""
        return None

    def device_for(self, name: str, leaf: Leaf, shape: tuple[int, ...]) -> torch.device:
        """Where a tensor from a file goes, if the entry has none of that name."""
        current = torch.accelerator.current_accelerator(check_available=True)
        if current is None or current.type != leaf.device:
            return torch.device("cpu")
        return torch.device(current.type, torch.accelerator.current_device_index())

    def check(self, state: Any, live: Any, part: Part, subject: str, *, is_load: bool) -> None:
        """Fails if `write` would, while nothing has changed yet. `live` is from `read`."""

    def write(self, state: Any, live: Any, part: Part) -> None:
        self.holder.load_state_dict(state)
        # A data loader acts on the state at its next use, and draws a seed then. That has to come
        # before the generators are restored.
        self.holder.state_dict()


class ScalerEntry(Entry):
    def write(self, state: Any, live: Any, part: Part) -> None:
        self.holder.load_state_dict(state)
        # A step that was given up after `unscale_` would make the next one fail.
        getattr(self.holder, "_per_optimizer_states", {}).clear()


def _has_bit_generator(value: Any) -> bool:
    """Whether this is a `numpy.random.Generator`."""
    return hasattr(type(value), "bit_generator")


def _describe_algorithm(state: Any) -> object:
    """What all states of one kind of generator have in common."""
    if isinstance(state, dict):
        return list(state), state.get("bit_generator")
    if isinstance(state, tuple):
        return len(state), [x for x in state[:1] if isinstance(x, str)]
    return type(state), getattr(state, "shape", None)


class GeneratorEntry(Entry):
    """A generator of PyTorch, NumPy or Python, or the module `random` or `numpy.random`."""

    turn = 3

    @staticmethod
    def fits(value: Any) -> bool:
        return (
            value is random
            or isinstance(value, random.Random)
            or _has_bit_generator(value)
            or (hasattr(value, "get_state") and hasattr(value, "set_state"))
        )

    def read(self) -> Any:
        if _has_bit_generator(self.holder):
            return self.holder.bit_generator.state
        return (getattr(self.holder, "get_state", None) or self.holder.getstate)()

    def check(self, state: Any, live: Any, part: Part, subject: str, *, is_load: bool) -> None:
        if _describe_algorithm(state) != _describe_algorithm(live):
            raise Error(f"{subject} has the state of another kind of generator as {self.key!r}")

    def write(self, state: Any, live: Any, part: Part) -> None:
        if _has_bit_generator(self.holder):
            self.holder.bit_generator.state = state
        else:
            (getattr(self.holder, "set_state", None) or self.holder.setstate)(state)
