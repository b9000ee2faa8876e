"""Puts off what the traced code prints or logs, so that each call says it, with its own values.

    print("loss", loss.item())
    logger.info("step %d", self.step)

A library's log stays as it is, since most of that is meant to appear once. So does whatever a
function under `lru_cache` says.
"""

import builtins
import contextlib
import functools
import logging
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch.utils import _pytree as pytree

from ballast.frontend._ir.builder import Builder
from ballast.frontend._source import INSTALLED, is_standard, traced_frames
from ballast.frontend._state.outside import OutsideState
from ballast.frontend._state.state import Call
from ballast.frontend._tracing.hooks import hooks

# A function, and the arguments that a call gives it.
Message = tuple[Callable[..., None], tuple[Any, ...]]

_LEVELS = ("debug", "info", "warning", "error", "critical")


def _print(values: tuple[Any, ...], options: dict[str, Any], **fixed: Any) -> None:
    builtins.print(*values, **options, **fixed)


def _log(logger: logging.Logger, level: int, line: tuple[str, int, str], *parts: Any) -> None:
    if logger.isEnabledFor(level):
        (file, number, function), (text, values, extra) = line, parts
        logger.handle(
            logger.makeRecord(logger.name, level, file, number, text, values, None, function, extra)
        )


class Messages:
    """Collects the messages of one trace in `found`."""

    def __init__(self, builder: Builder, call: Call, outside: OutsideState) -> None:
        self._builder, self._call, self._outside = builder, call, outside
        self.found: list[Message] = []

    def _can_wait(self) -> bool:
        # A branch or a loop of the IR is traced once, however often it runs.
        if not hooks.are_on() or self._builder.block.parent:
            return False
        return all(x.f_code not in self._outside.memoized for x in traced_frames(sys._getframe()))

    def _add(self, function: Callable[..., None], *args: Any) -> None:
        # The code may go on to change a tensor or a list.
        copies = pytree.tree_map_only(
            torch.Tensor, lambda x: x.detach().clone(), args, lambda x: type(x) is torch.Size
        )
        self.found.append((function, copies))

    def print(self, *values: Any, **options: Any) -> None:
        if not self._can_wait():
            builtins.print(*values, **options)
        elif self._call.find(file := options.get("file")):
            self._add(_print, values, options)
        elif file in (None, sys.stdout, sys.stderr) or hasattr(file, "name"):
            options.pop("file", None)
            file = None if file is sys.stdout else file
            self._add(functools.partial(_print, file=file), values, options)
        else:  # The code may read its own `StringIO` again.
            builtins.print(*values, **options)

    def _wrap(self, name: str) -> Callable[..., None]:
        original, level = getattr(logging.Logger, name), getattr(logging, name.upper())

        def log(logger: logging.Logger, msg: Any, *values: Any, **options: Any) -> None:
            frame = sys._getframe(1)
            while frame.f_back and is_standard(frame.f_code.co_filename):
                frame = frame.f_back
            file = frame.f_code.co_filename
            if self._can_wait() and not file.startswith(INSTALLED) and options.keys() <= {"extra"}:
                line = file, frame.f_lineno, frame.f_code.co_name
                function = functools.partial(_log, logger, level, line)
                self._add(function, msg, values, options.get("extra"))
            else:
                # This function is no part of the record's location.
                options["stacklevel"] = options.get("stacklevel", 1) + 1
                original(logger, msg, *values, **options)

        return log

    @contextlib.contextmanager
    def taking_logs(self) -> Iterator[None]:
        methods: dict[str, Any] = {name: self._wrap(name) for name in _LEVELS}
        with mock.patch.multiple(logging.Logger, **methods):
            yield
