"""Switches Python's trace and profile hooks, which make all Python code several times slower."""

import sys
from typing import Any


class hooks:  # noqa: N801
    """Replaces this thread's hooks for a `with` block. With none, Python runs fast."""

    def __init__(self, trace: Any = None, profile: Any = None) -> None:
        self.trace, self._profile = trace, profile

    @staticmethod
    def are_on() -> bool:
        """Whether this thread is running the code that a trace watches."""
        return bool(getattr(sys.gettrace(), "is_watch", False))

    def __enter__(self) -> None:
        self._old: tuple[Any, Any] = sys.gettrace(), sys.getprofile()
        sys.settrace(self.trace)
        sys.setprofile(self._profile)

    def __exit__(self, *_: object) -> None:
        trace, profile = self._old
        if hasattr(profile, "enable"):  # cProfile's hook cannot be set as a function.
            profile.enable()
        else:
            sys.setprofile(profile)
        sys.settrace(trace)
