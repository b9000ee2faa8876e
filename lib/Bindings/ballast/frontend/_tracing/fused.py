"""Lets a fused optimizer take numbers that vary from call to call, such as its learning rate.

PyTorch fixes the value of a symbolic number that an op takes as a `float`, but not as a `Scalar`.
So each fused op gets a twin that takes the latter, and runs the op.
"""

import functools
import re
from typing import Any

import torch

_LIBRARY = torch.library.Library("ballast", "FRAGMENT")
_NAMES = ("_fused_adam_", "_fused_adamw_", "_fused_adagrad_", "_fused_sgd_")
FUSED = {getattr(torch, name): name for name in _NAMES}


@functools.cache
def _define_twin(name: str, overload: str) -> Any:
    op = getattr(getattr(torch.ops.aten, name), overload)
    formals = re.sub(r"\bfloat\b", "Scalar", str(op._schema).partition("(")[2])
    twin = _LIBRARY.define(f"{name[1:]}{overload}({formals}")
    _LIBRARY.impl(twin, op, "CompositeExplicitAutograd")
    _LIBRARY.impl(twin, lambda *args, **kwargs: None, "Meta")
    return getattr(torch.ops.ballast, twin).default


def call_fused(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if any(type(value) is torch.SymFloat for value in kwargs.values()):
        overload = "tensor_lr" if isinstance(kwargs.get("lr"), torch.Tensor) else "default"
        function = _define_twin(FUSED[function], overload)
    return function(*args, **kwargs)
