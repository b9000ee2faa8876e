"""Tells the user's code from PyTorch's, Python's and Ballast's, by the file that it is in.

The answer gives each op its location and each error its line. It also decides which code gets the
imitation of real tensors and numbers that `_tracing` provides.
"""

import contextlib
import functools
import inspect
import itertools
import linecache
import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType, FunctionType, MethodType
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch

from ballast import _error
from ballast._error import Error

# A file name and a line number.
Line = tuple[str, int]

_TRACER = str(Path(__file__).parent / "_tracing" / "tracer.py")
# Frames in these files are left out of locations.
_PLUMBING = (*(f"{Path(file).parent}{os.sep}" for file in (__file__, torch.__file__)), "<frozen")
_LAYERS = f"{Path(torch.nn.modules.__file__).parent}{os.sep}"
_OPTIMIZERS = f"{Path(torch.optim.__file__).parent}{os.sep}"
_MODULE_BASE = torch.nn.modules.module.__file__
_CONTEXTS = contextlib.__file__
_PACKAGES = (*site.getsitepackages(), site.getusersitepackages())
_STANDARD = (sysconfig.get_path("stdlib"), "<frozen")
# Code in these files has to see fake tensors and symbolic numbers as what they are.
_MACHINERY = (*_PLUMBING, *(f"{Path(x).parent}{os.sep}" for x in (sympy.__file__, _error.__file__)))
# Code under these paths is a library's. A trace does not watch its private state.
INSTALLED = (*_PACKAGES, *_STANDARD, str(Path(__file__).parents[1]))


@functools.cache
def is_standard(file: str) -> bool:
    """Whether the file belongs to Python's standard library."""
    return file.startswith(_STANDARD) and not file.startswith(_PACKAGES)


@functools.cache
def is_model(file: str) -> bool:
    """Whether the file is the user's or a library's, and not Python's, PyTorch's or Ballast's."""
    return not is_standard(file) and not file.startswith(_MACHINERY)


@functools.cache
def has_plain_numbers(file: str) -> bool:
    """Whether code in the file has to compute with symbolic numbers as with Python's own."""
    return is_model(file) or is_optimizer(file)


def is_optimizer(file: str) -> bool:
    """Whether the file defines one of PyTorch's optimizers or schedulers."""
    return file.startswith(_OPTIMIZERS)


def is_installed(value: Any) -> bool:
    """Whether a module or class is a library's. One with no file is, unless it is the script's."""
    module = sys.modules.get(value.__module__) if issubclass(type(value), type) else value
    about = vars(module) if module is not None else {"__name__": "__main__"}
    file = about.get("__file__")
    return str(file).startswith(INSTALLED) if file else about.get("__name__") != "__main__"


def is_ours(value: Any) -> bool:
    """Whether the value is a function or a method that the front end defines."""
    function = value.__func__ if type(value) in (classmethod, MethodType) else value
    return type(function) is FunctionType and function.__code__.co_filename.startswith(_PLUMBING[0])


def is_layer(file: str) -> bool:
    """Whether the file defines one of PyTorch's own layers, such as `nn.Linear`."""
    return file.startswith(_LAYERS)


def _until_tracer(frames: Iterable[tuple[FrameType, int]]) -> Iterator[tuple[FrameType, int]]:
    return itertools.takewhile(lambda entry: entry[0].f_code.co_filename != _TRACER, frames)


def traced_frames(frame: FrameType) -> Iterator[FrameType]:
    """The calls that lead from the tracer to `frame`, innermost first."""
    return (each for each, _ in _until_tracer(traceback.walk_stack(frame)))


def _select(
    frames: Iterable[tuple[FrameType, int]], *, with_optimizer: bool = False
) -> tuple[Line, ...]:
    lines = [(frame.f_code.co_filename, number) for frame, number in _until_tracer(frames)]
    own = [line for line in lines if not line[0].startswith(_PLUMBING) and line[0] != _CONTEXTS]
    # The user's line would only say `step()`.
    inside = itertools.takewhile(lambda line: line not in own, lines)
    own = [line for line in inside if with_optimizer and is_optimizer(line[0])][:1] + own
    # A model that consists of PyTorch's own layers has no lines of the user's, so the layers' are
    # used.
    return tuple(own or [x for x in lines if x[0].startswith(_LAYERS) and x[0] != _MODULE_BASE])


def current_lines() -> tuple[Line, ...]:
    """The lines of the calls that lead from `forward` to here, innermost first."""
    return _select(traceback.walk_stack(inspect.currentframe()))


def raising_lines(error: BaseException) -> tuple[Line, ...]:
    """The lines of the calls that led from `forward` to the error, innermost first."""
    return _select(reversed(list(traceback.walk_tb(error.__traceback__))), with_optimizer=True)


def located(message: str, lines: tuple[Line, ...] | None = None) -> Error:
    """Makes an error that shows the innermost line, and the outermost if its file differs."""
    lines = current_lines() if lines is None else lines
    if not lines:
        return Error(message)
    (file, number), (caller, call) = lines[0], lines[-1]
    text = f"{file}:{number}: {message}"
    if code := linecache.getline(file, number).strip():
        text += f"\n    {code}"
    if caller != file:
        text += f"\n  called from {caller}:{call}"
    return Error(text)


def unsupported(op: object, reason: object) -> Error:
    return located(f"unsupported op {op}: {reason}")


class UnsupportedError(Exception):
    """An op cannot be recorded. The message gives the reason; `OpMode` adds the op and the line."""
