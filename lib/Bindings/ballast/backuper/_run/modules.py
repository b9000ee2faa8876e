"""A module as an entry.

Its `load_state_dict` cannot add, remove or resize a buffer, so that is done here first. The *paths*
of its tensors leave out wrappers such as DDP's and `torch.compile`'s, which would otherwise make a
checkpoint fit only a run that is wrapped in the same way, and not `from_pretrained`.
"""

import collections
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch

from ballast import _interop, _wrappers
from ballast._error import Error
from ballast._manifest import Leaf, Part
from ballast.backuper._run.entries import Entry

_WRAPPERS = ("_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module")


def _unwrap(path: str) -> str:
    if not any(wrapper in path for wrapper in _WRAPPERS):
        return path
    return ".".join(step for step in path.split(".") if step not in _WRAPPERS)


def _rename(state: Any, names: Mapping[str, str], versions: Any) -> Any:
    renamed: Any = collections.OrderedDict((names.get(key, key), x) for key, x in state.items())
    if versions is not None:
        renamed._metadata = versions
    return renamed


class ModuleEntry(Entry):
    turn = 0

    def __init__(self, key: str, module: Any) -> None:
        parallel = torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel
        while isinstance(module, parallel) or "_orig_mod" in module._modules:
            module = module.module if isinstance(module, parallel) else module._orig_mod
        super().__init__(key, module)
        self._is_renamed = False

    @cached_property
    def _owners(self) -> dict[str, torch.nn.Module]:
        """The submodules by path. What a wrapper wraps comes later, and takes its place."""
        named = self.holder.named_modules(remove_duplicate=False)
        return {_unwrap(prefix): module for prefix, module in named}

    def _locate(self, path: str) -> tuple[Any, str]:
        """The submodule, or None, and the attribute."""
        prefix, _, name = path.rpartition(".")
        return self._owners.get(prefix), name

    def _has_buffer(self, path: str) -> bool:
        owner, name = self._locate(path)
        return owner is not None and name in owner._buffers

    def _shows_buffer(self, path: str, given: Any) -> bool:
        """Whether `state_dict` gave a buffer itself, and not a copy that a hook has made."""
        owner, name = self._locate(path)
        buffer = owner._buffers.get(name) if owner is not None else None
        if buffer is None or not _interop.is_torch(given) or buffer.layout != torch.strided:
            return buffer is not None
        ours, theirs = (_wrappers.flatten(path, x)[0][1] for x in (buffer, given))
        return bool((ours.data_ptr(), ours.dtype) == (theirs.data_ptr(), theirs.dtype))

    def read(self) -> Any:
        state = self.holder.state_dict()
        names = {key: path for key in state if (path := _unwrap(key)) != key}
        self._is_renamed = bool(names)
        return _rename(state, names, None) if names else state

    def take_notes(self, state: Any) -> dict[str, Any]:
        """Lists the buffers, with those that are None."""
        buffers = [
            path
            for prefix, module in self._owners.items()
            for name, buffer in module._buffers.items()
            if (path := f"{prefix}.{name}" if prefix else name) in state or buffer is None
        ]
        return super().take_notes(state) | {"buffers": dict.fromkeys(buffers)}

    def path_of(self, name: str) -> str:
        return name[len(self.key) + 1 :]

    def is_fixed(self, name: str) -> bool:
        """A parameter cannot be replaced, since optimizers refer to it."""
        owner, attribute = self._locate(self.path_of(name))
        return owner is not None and owner._parameters.get(attribute) is not None

    def owns(self, name: str, live: Any, *, is_from_file: bool, has_moved: bool) -> bool:
        """A buffer that has moved may be an input that the module has kept."""
        return is_from_file and not has_moved and self._has_buffer(self.path_of(name))

    def device_for(self, name: str, leaf: Leaf, shape: tuple[int, ...]) -> torch.device:
        first = next(self.holder.parameters(), None)
        if first is None or "._extra_state" in name:
            return super().device_for(name, leaf, shape)
        return first.device

    def check(self, state: Any, live: Any, part: Part, subject: str, *, is_load: bool) -> None:
        if not isinstance(state, Mapping):
            raise Error(f"{self.key!r} is a module, but {subject} has no state_dict of that name")
        saved = part.notes.get("buffers", {})
        for path in state:
            if path not in live and (path not in saved or self._locate(path)[0] is None):
                raise Error(f"{subject} has '{self.key}.{path}', which the module lacks")
        for path in live:
            # A buffer that a file knows nothing of is more likely from newer code than from a step.
            if path not in state and not (
                self._has_buffer(path) and (path in saved or not is_load)
            ):
                raise Error(f"the module has '{self.key}.{path}', which {subject} lacks")

    def write(self, state: Any, live: Any, part: Part) -> None:
        saved = part.notes.get("buffers", {})
        for path in live.keys() - state.keys():
            owner, name = self._locate(path)
            if path in saved:
                owner._buffers[name] = None
            else:
                del owner._buffers[name]
        for path, value in state.items():
            is_new = _interop.is_torch(value) and value is not live.get(path)
            if is_new and (path not in live or self._shows_buffer(path, live[path])):
                owner, name = self._locate(path)
                # Until now, the name may have been a plain attribute.
                vars(owner).pop(name, None)
                owner.register_buffer(name, value)
        if self._is_renamed:
            own = self.holder.state_dict()
            names = {_unwrap(key): key for key in own}
            state = _rename(state, names, getattr(own, "_metadata", None))
        # `check` has compared the names with those of `state_dict`, which a hook may have cut.
        self.holder.load_state_dict(state, strict=False)
