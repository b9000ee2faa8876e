"""The future of a background save, which makes sure that a failure does not go unnoticed."""

import os
import sys
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ballast._checkpoint import Alarm


class SaveFuture(Future[None]):
    """If the save fails and nobody calls `result` or `exception`, the process exits with 1."""

    def __init__(self) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()
        self._alarm: Alarm | None = None

    def raise_alarm(self, error: BaseException) -> None:
        """Arranges for that exit. It comes before `set_exception`, which wakes the waiters."""
        from ballast._checkpoint import Alarm

        self._alarm = Alarm(str(error).encode(errors="backslashreplace").decode())

    def result(self, timeout: float | None = None) -> None:
        self.exception(timeout)
        super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        if alarm := self._alarm:
            alarm.dismiss()
            self._alarm = None
        return error

    def watch_in_child(self) -> None:
        """Covers a child of `multiprocessing`, whose `os._exit` would skip the alarm."""
        multiprocessing = sys.modules.get("multiprocessing")
        if multiprocessing and multiprocessing.parent_process():
            from multiprocessing.util import Finalize

            Finalize(None, self._exit_if_unseen, exitpriority=-sys.maxsize)

    def _exit_if_unseen(self) -> None:
        wait([self])
        if self._alarm:
            print(f"error: a background save failed: {self.exception()}", file=sys.stderr)
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(1)
