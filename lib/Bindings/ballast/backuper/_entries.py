"""The entries of `TensorBackuper.of`: how each kind of object gives and takes its state.

`state_dict` and `load_state_dict` are not always inverses. An optimizer's casts its state to the
parameters' type, and a module's cannot add or remove a buffer. The classes here close those gaps.
"""

import contextlib
import itertools
import random
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

import torch

from ballast import _interop, _nested, _wrappers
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
        return {}

    def is_fixed(self, name: str, part: Part) -> bool:
        """Whether the tensor can only be written where it is, and not be replaced."""
        return False

    def owns(self, *, is_from_file: bool) -> bool:
        """Whether a restore may write its tensors, even those that it has got since the backup.

        An object might refer to others' memory, as a loader does to a sample of its dataset.
        """
        return False

    def parameter_of(self, name: str) -> torch.Tensor | None:
        """The parameter whose sharding a new tensor of this name follows."""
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


class ModuleEntry(Entry):
    turn = 0

    def __init__(self, key: str, module: Any) -> None:
        # These wrappers only add to the names, which would then fit no other run.
        parallel = torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel
        while isinstance(module, parallel) or "_orig_mod" in module._modules:
            module = module.module if isinstance(module, parallel) else module._orig_mod
        super().__init__(key, module)

    def _buffers(self) -> dict[str, torch.Tensor | None]:
        return {
            f"{prefix}.{name}" if prefix else name: buffer
            for prefix, module in self.holder.named_modules(remove_duplicate=False)
            for name, buffer in module._buffers.items()
            if name not in module._non_persistent_buffers_set
        }

    def _owner_of(self, path: str) -> tuple[torch.nn.Module, str]:
        prefix, _, name = path.rpartition(".")
        return self.holder.get_submodule(prefix), name

    def take_notes(self, state: Any) -> dict[str, Any]:
        """Says of each buffer whether it has a tensor."""
        buffers = self._buffers().items()
        return {"buffers": {x: x in state for x, tensor in buffers if tensor is None or x in state}}

    def is_buffer(self, name: str, part: Part) -> bool:
        return name[len(self.key) + 1 :] in part.notes.get("buffers", ())

    def is_fixed(self, name: str, part: Part) -> bool:
        return not self.is_buffer(name, part) and "._extra_state" not in name

    def owns(self, *, is_from_file: bool) -> bool:
        return True

    def device_for(self, name: str, leaf: Leaf, shape: tuple[int, ...]) -> torch.device:
        first = next(self.holder.parameters(), None)
        if first is None or "._extra_state" in name:
            return super().device_for(name, leaf, shape)
        return first.device

    def check(self, state: Any, live: Any, part: Part, subject: str, *, is_load: bool) -> None:
        if not isinstance(state, Mapping):
            raise Error(f"{self.key!r} is a module, but {subject} has no state_dict of that name")
        saved = part.notes.get("buffers", {})
        for path in state.keys() - live.keys():
            with contextlib.suppress(AttributeError):
                if path in saved and self._owner_of(path):
                    continue
            raise Error(f"{subject} has '{self.key}.{path}', which the module lacks")
        added = live.keys() - state.keys()
        if added and (stuck := added - (saved if is_load else self._buffers()).keys()):
            raise Error(f"the module has '{self.key}.{min(stuck)}', which {subject} lacks")

    def write(self, state: Any, live: Any, part: Part) -> None:
        saved = part.notes.get("buffers", {})
        for path in live.keys() - state.keys():
            owner, name = self._owner_of(path)
            if path in saved:
                owner._buffers[name] = None
            else:
                owner._buffers.pop(name, None)
        for path in saved.keys() & state.keys():
            if state[path] is not live.get(path):
                owner, name = self._owner_of(path)
                # Until now, the name may have been a plain attribute.
                vars(owner).pop(name, None)
                owner.register_buffer(name, state[path])
        self.holder.load_state_dict(state)


def _parameters_of(optimizer: Any) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


class OptimizerEntry(Entry):
    turn = 1

    def __init__(self, key: str, optimizer: Any) -> None:
        super().__init__(key, optimizer)
        self._parameters = _parameters_of(optimizer)
        base, kind = torch.optim.Optimizer, type(optimizer)
        hooks = (
            f"_optimizer_{x}state_dict_{y}_hooks" for x in ("", "load_") for y in ("pre", "post")
        )
        self._is_plain = (
            (kind.state_dict, kind.load_state_dict) == (base.state_dict, base.load_state_dict)
            and not vars(optimizer).keys() & {"state_dict", "load_state_dict"}
            and not any(getattr(optimizer, name, None) for name in hooks)
        )

    def take_notes(self, state: Any) -> dict[str, Any]:
        return {
            "shapes": [[list(x.shape) for x in each["params"]] for each in self.holder.param_groups]
        }

    def owns(self, *, is_from_file: bool) -> bool:
        return self._is_plain

    def parameter_of(self, name: str) -> torch.Tensor | None:
        index = name.removeprefix(f"{self.key}.state.").partition(".")[0]
        is_known = index.isdecimal() and int(index) < len(self._parameters)
        return self._parameters[int(index)] if is_known else None

    def device_for(self, name: str, leaf: Leaf, shape: tuple[int, ...]) -> torch.device:
        if (parameter := self.parameter_of(name)) is None:
            return super().device_for(name, leaf, shape)
        # A count of steps is on the host, unless the optimizer's kernels read it.
        is_count = not shape and (name.endswith(".step") or bool(parameter.shape))
        groups = self.holder.param_groups
        if (
            is_count
            and leaf.device == "cpu"
            and not any(x.get("fused") or x.get("capturable") for x in groups)
        ):
            return torch.device("cpu")
        return parameter.device

    def check(self, state: Any, live: Any, part: Part, subject: str, *, is_load: bool) -> None:
        shapes = self.take_notes(live)["shapes"]
        fits = part.notes.get("shapes", shapes) == shapes
        if fits and self._is_plain:
            try:
                sizes = [len(group["params"]) for group in state["param_groups"]]
                fits = sizes == list(map(len, shapes)) and isinstance(state["state"], dict)
            except (LookupError, TypeError):
                fits = False
        if not fits:
            raise Error(
                f"the optimizer {self.key!r} has other groups, or parameters of other shapes, than "
                f"in {subject}"
            )

    def write(self, state: Any, live: Any, part: Part) -> None:
        optimizer = self.holder
        if not self._is_plain:
            with getattr(torch.optim, "preserve_state_dtype_on_load", contextlib.nullcontext)():
                optimizer.load_state_dict(state)
            return
        numbers = itertools.chain.from_iterable(x["params"] for x in state["param_groups"])
        parameters = dict(zip(numbers, self._parameters, strict=True))
        optimizer.state.clear()
        optimizer.state.update({parameters.get(key, key): x for key, x in state["state"].items()})
        for group, saved in zip(optimizer.param_groups, state["param_groups"], strict=True):
            # A file from an older PyTorch lacks the newer options.
            for option in group.keys() - saved.keys() - optimizer.defaults.keys() - {"param_names"}:
                del group[option]
            group.update(saved, params=group["params"])


class GradientsEntry(Entry):
    """The gradients of an optimizer's parameters, or a bad step's would outlast a restore."""

    turn = 1
    is_saved = False

    def take_notes(self, state: Any) -> dict[str, Any]:
        return {"is_unsaved": True}

    def read(self) -> Any:
        gradients = (x.grad for x in _parameters_of(self.holder))
        return {index: each for index, each in enumerate(gradients) if each is not None}

    def write(self, state: Any, live: Any, part: Part) -> None:
        for index, parameter in enumerate(_parameters_of(self.holder)):
            parameter.grad = state.get(index)


def _has_bit_generator(value: Any) -> bool:
    """Whether this is a `numpy.random.Generator`."""
    return hasattr(type(value), "bit_generator")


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
        if type(state) is not type(live) or len(state) != len(live):
            raise Error(f"{subject} has the state of another kind of generator as {self.key!r}")

    def write(self, state: Any, live: Any, part: Part) -> None:
        if _has_bit_generator(self.holder):
            self.holder.bit_generator.state = state
        else:
            (getattr(self.holder, "set_state", None) or self.holder.setstate)(state)


class ValueEntry(Entry):
    """Tensors and plain values, which a restore assigns to `holder[index]`."""

    def __init__(self, key: str, holder: Any, index: object, original: object) -> None:
        super().__init__(key, holder)
        self._index, self._original = index, original

    def read(self) -> Any:
        is_gone = isinstance(self.holder, Mapping) and self._index not in self.holder
        return None if is_gone else self.holder[self._index]

    def take_notes(self, state: Any) -> dict[str, Any]:
        return {"is_value": True}

    def owns(self, *, is_from_file: bool) -> bool:
        return is_from_file

    def write(self, state: Any, live: Any, part: Part) -> None:
        # The user's own variable refers to the container that `of` was given.
        original: Any = self._original
        if type(state) is type(original) and _refill(original, state):
            state = original
        if not isinstance(self.holder, tuple) or state is not live:
            self.holder[self._index] = state

    def remove(self) -> None:
        del self.holder[self._index]


def _refill(container: Any, state: Any) -> bool:
    if isinstance(container, MutableMapping | set):
        container.clear()
        container.update(state)
    elif hasattr(container, "extend") and not _interop.is_torch(container):
        container.clear()
        container.extend(state)
    elif _nested.is_record(type(container)):
        getattr(container, "__dict__", {}).clear()
        for name, value in _nested.attributes_of(state).items():
            object.__setattr__(container, name, value)
    else:
        return False
    return True


def _kind_of(value: Any) -> type[Entry] | None:
    if isinstance(value, torch.nn.Module):
        return ModuleEntry
    if isinstance(value, torch.optim.Optimizer):
        return OptimizerEntry
    if isinstance(value, torch.amp.GradScaler):
        return ScalerEntry
    if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
        return Entry
    return (
        GeneratorEntry if not _wrappers.is_wrapper(value) and GeneratorEntry.fits(value) else None
    )


def _items_of(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return list(value.items())
    is_mixed = isinstance(value, list | tuple) and not _nested.CONSTANTS.issuperset(
        map(type, value)
    )
    return list(enumerate(value)) if is_mixed else []


def _has_objects(value: Any, depth: int) -> bool:
    return depth < _nested.MAX_DEPTH and any(
        _kind_of(item) or _has_objects(item, depth + 1)
        for _, item in _items_of(value)
        if type(item) not in _nested.CONSTANTS and not _interop.is_torch(item)
    )


def list_entries(
    container: Any, originals: Mapping[str, object], prefix: str = "", depth: int = 0
) -> Iterator[Entry]:
    """A list or dictionary with objects in it has an entry for each item, such as "models.0"."""
    for index, value in _items_of(container):
        key = f"{prefix}{index}"
        if kind := _kind_of(value):
            yield kind(key, value)
            if kind is OptimizerEntry:
                yield GradientsEntry(f"{key}.grad", value)
        elif _has_objects(value, depth):
            yield from list_entries(value, originals, f"{key}.", depth + 1)
        else:
            yield ValueEntry(key, container, index, originals.get(key))
