"""Watches the Python code that a trace runs, for the things that PyTorch's modes never see.

It uses Python's hooks for debuggers and profilers, for three purposes:

- Each function that runs is reported to `OutsideState`, which watches what the function can read.
- A refusal is remembered, so that a `try` in the model cannot hide an op that was not recorded.
- A call such as `time.time()` or `random.random()` is refused, since its result would become a
  constant of the program.

The first hook also sets up the `Shadows` for each function.
"""

import _thread
import datetime
import functools
import io
import random
import re
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from ballast._error import Error
from ballast.frontend import _source
from ballast.frontend._state.outside import OutsideState
from ballast.frontend._tracing.hooks import hooks
from ballast.frontend._tracing.shadows import Shadows

_REFUSALS = (Error, GuardOnDataDependentSymNode, _source.UnsupportedError)
_RANDOM = random.Random.seed.__code__.co_filename
_STAND_IN = re.compile(r"Sym(Int|Float|Bool)|FakeTensor")
# These packages read files and the clock to import or to log. That is no input of the model.
_CHORES = {"importlib", "_frozen_importlib", "logging", "warnings", "linecache"}
# These functions of the time, operating system and file modules return nothing that varies.
_HARMLESS = {"sleep", "fspath", "putenv", "unsetenv", "write"}


def _describe_input(function: Any) -> str | None:
    """Says how a C function's result varies from call to call, or gives None if it does not."""
    owner, name = function.__self__, function.__name__
    module, kind = function.__module__, type(owner)
    if name in _HARMLESS:
        return None
    if issubclass(kind, random.Random) or name in ("urandom", "getrandom"):
        return "draws random numbers"
    if kind is torch.Generator:
        return "reads or sets the state of a torch.Generator"
    is_date = kind is type and issubclass(owner, datetime.date)
    if module == "time" or (is_date and name in ("now", "utcnow", "today")):
        return "reads the clock"
    is_file = name.startswith("read") and issubclass(kind, io.IOBase)
    if is_file or module in ("posix", "io", "_io") or name in ("input", "fromfile", "recv"):
        return "reads a file, or asks the operating system"
    return None


def _writes_file(function: Any) -> bool:
    owner = function.__self__
    is_file = isinstance(owner, (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO))
    is_console = owner is sys.stdout or owner is sys.stderr
    return is_file and not is_console and function.__name__.startswith("write")


@functools.cache
def _is_watched(file: str) -> bool:
    return _source.has_plain_numbers(file) or _source.is_layer(file)


def _is_chore(frame: FrameType) -> bool:
    modules = (str(each.f_globals.get("__name__")) for each in _source.traced_frames(frame))
    return any(module.split(".")[0] in _CHORES for module in modules)


class PythonWatcher:
    """The hooks of one trace."""

    def __init__(self, outside: OutsideState, shadows: Shadows) -> None:
        self._outside, self._shadows = outside, shadows
        self._refusal: BaseException | None = None
        self._seen: dict[int, CodeType] = {}
        # The random generators that the model makes from a seed. They repeat in every call.
        self._seeded: dict[int, random.Random] = {}

    def run(self, function: Callable[[], Any]) -> Any:
        """Calls `function` under the hooks. Raises the first refusal, even one that was caught."""
        try:
            with self._shadows, hooks(self._on_call, self._on_profile):
                result = function()
        except Exception:
            if self._refusal is None:
                raise
        if self._refusal is not None:
            raise self._refusal
        return result

    def _refuse(self, error: BaseException) -> None:
        self._refusal = self._refusal or error

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        """The trace hook. Python calls it at the start of each Python function."""
        code = frame.f_code
        if not _is_watched(code.co_filename):
            return None
        if sys.getprofile() is None:
            sys.setprofile(self._on_profile)
        if self._outside.has_generator(frame):
            self._refuse(
                _source.located("forward advances a generator; pass its value as an argument")
            )
        if id(code) not in self._seen and not _is_chore(frame):
            self._seen[id(code)] = code
            self._outside.note_call(code, frame.f_globals)
            if _source.has_plain_numbers(code.co_filename):
                self._shadows.prepare(code, frame.f_globals)
        frame.f_trace_lines = False
        return self._on_event if _source.is_model(code.co_filename) else None

    # By this mark, `hooks` tells the hook from a debugger's.
    _on_call.is_watch = True  # type: ignore[attr-defined]

    def _on_event(self, frame: FrameType, event: str, about: Any) -> Any:
        """The trace hook inside the model's functions, where it sees each exception pass."""
        if event == "exception":
            error = about[1].with_traceback(about[2])
            if isinstance(error, _REFUSALS):
                self._refuse(error)
            elif isinstance(error, TypeError) and _STAND_IN.search(str(error)):
                message = f"Python needs a value that is known only at run time: {error}"
                self._refuse(_source.located(message, _source.raising_lines(error)))
        return self._on_event

    def _note_seed(self, frame: FrameType) -> None:
        if frame.f_code is random.Random.__init__.__code__:
            self._seeded[id(frame.f_locals["self"])] = frame.f_locals["self"]
        if frame.f_code is random.Random.seed.__code__ and frame.f_locals["a"] is None:
            self._seeded.pop(id(frame.f_locals["self"]), None)

    def _on_profile(self, frame: FrameType, event: str, function: Any) -> None:
        """The profile hook, which unlike the trace hook also sees calls of C functions."""
        if event != "c_call":
            if event == "call" and frame.f_code.co_filename == _RANDOM:
                self._note_seed(frame)
            return
        if id(function.__self__) in self._seeded:
            return
        if action := _describe_input(function):
            advice = "pass the value as an argument"
        elif function is _thread.start_new_thread:
            action, advice = "starts a thread", "do its work directly"
        elif _writes_file(function):
            action, advice = "writes a file", "use print(..., file=...), or return the values"
        else:
            return
        files = (each.f_code.co_filename for each in _source.traced_frames(frame))
        caller = next((file for file in files if not _source.is_standard(file)), None)
        if caller and _source.is_model(caller) and not _is_chore(frame):
            message = f"forward {action}, which a program cannot do; {advice}"
            self._refuse(_source.located(message))
