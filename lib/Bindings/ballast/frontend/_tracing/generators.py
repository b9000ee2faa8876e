"""Records the functions that read or set the default random generator, as ops of their own.

The kernels of a compiled call draw from that generator when the call runs. So `torch.manual_seed`
has to happen then too, and so does what `torch.utils.checkpoint` does to draw a dropout mask again.
While a trace runs, those functions are replaced by custom ops, which are borrowed like any other.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

_LIBRARY = torch.library.Library("ballast", "FRAGMENT")
_STATE_BYTES = torch.get_rng_state().numel()


def _define(schema: str, real: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    name = _LIBRARY.define(schema)
    _LIBRARY.impl(name, real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"ballast::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.ballast, name).default


def _discarding(function: Callable[..., Any]) -> Callable[..., None]:
    def call(*args: Any) -> None:
        function(*args)

    return call


_GET = _define(
    "get_rng_state() -> Tensor",
    torch.get_rng_state,
    lambda: torch.empty(_STATE_BYTES, dtype=torch.uint8),
)
_SET = _define("set_rng_state(Tensor new_state) -> ()", torch.set_rng_state, lambda _: None)
_SEED = _define("manual_seed(SymInt seed) -> ()", _discarding(torch.manual_seed), lambda _: None)


def _manual_seed(seed: Any) -> Any:
    _SEED(seed)
    return torch.default_generator


_RECORDED = {"get_rng_state": _GET, "set_rng_state": _SET, "manual_seed": _manual_seed}


@contextlib.contextmanager
def recording_generator() -> Iterator[None]:
    """Replaces the functions while it lasts. Other threads keep PyTorch's."""
    thread = threading.get_ident()

    def choose(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: (ours if threading.get_ident() == thread else theirs)(
            *args, **kwargs
        )

    with contextlib.ExitStack() as undo:
        for module in (torch, torch.random):
            for name, ours in _RECORDED.items():
                undo.enter_context(
                    mock.patch.object(module, name, choose(ours, getattr(module, name)))
                )
        yield
