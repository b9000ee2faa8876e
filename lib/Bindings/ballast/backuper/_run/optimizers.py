"""An optimizer as an entry.

Its `load_state_dict` is not the inverse of `state_dict`: it casts the state to the parameters'
type, and replaces the groups. So unless a subclass or a hook has a say, the state is assigned.
"""

import contextlib
import itertools
from typing import Any

import torch

from ballast import _wrappers
from ballast._error import Error
from ballast._manifest import Leaf, Part
from ballast.backuper._run.entries import Entry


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
        return super().take_notes(state) | {
            "class": type(self.holder).__name__,
            "shapes": [
                [list(x.shape) for x in each["params"]] for each in self.holder.param_groups
            ],
            "is_sharded": any(map(_wrappers.is_dtensor, self._parameters)),
        }

    def owns(self, name: str, live: Any, *, is_from_file: bool, has_moved: bool) -> bool:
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
        notes = self.take_notes(live)
        fits = part.notes.get("shapes", notes["shapes"]) == notes["shapes"]
        lacks_options = False
        if fits and self._is_plain:
            try:
                groups = state["param_groups"]
                sizes = [len(group["params"]) for group in groups]
                fits = sizes == list(map(len, notes["shapes"])) and isinstance(state["state"], dict)
                lacks_options = any(self.holder.defaults.keys() - group.keys() for group in groups)
            except (LookupError, TypeError):
                fits = False
        # A class may have been renamed, or have gained an option, but not both.
        if lacks_options and (saved := part.notes.get("class", notes["class"])) != notes["class"]:
            raise Error(
                f"the optimizer {self.key!r} is {notes['class']}, but {subject} has {saved}"
            )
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
            # That has copied the options, though others may refer to a rate that is a tensor.
            saved_groups = state.get("param_groups", ()) if isinstance(state, dict) else ()
            for group, saved in zip(optimizer.param_groups, saved_groups, strict=False):
                group.update({key: x for key, x in saved.items() if isinstance(x, torch.Tensor)})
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
