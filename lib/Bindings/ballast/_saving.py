"""Writes checkpoints, at once or in the background.

The C++ library writes the files. This module adds what depends on the Python process:

- Saves to one path run in the order in which they were started, and opening a checkpoint waits for
  the saves to it.
- In `save(open_checkpoint(path).torch(), path)`, the dictionary cannot carry the file's tags,
  metadata and keys. So the files that were read whole are remembered, and a save over one keeps
  those extras.

The "head" of a checkpoint is its only file, or the index of its shards.
"""

import logging
import os
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ballast import _files, _ranks
from ballast._error import Error
from ballast._outcome import SaveFuture

if TYPE_CHECKING:
    from ballast import _checkpoint

# The save that is under way for each path. A fork clears this, since the child has no such threads.
_latest: dict[Path, Future[None]] = {}
_latest_lock = threading.Lock()

Stamp: TypeAlias = tuple[int, int, int] | None
# The heads that `torch()` or `numpy()` has read, and those that `save` has written in their place.
_read_whole: set[Stamp] = set()


def _forget_saves() -> None:
    global _latest_lock
    _latest.clear()
    _latest_lock = threading.Lock()


os.register_at_fork(after_in_child=_forget_saves)


def stamp_of(head: Path) -> Stamp:
    """Identifies a file, as distinct from any that later replaces it. None if there is no file."""
    try:
        status = head.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_mtime_ns


def note_read(stamp: Stamp) -> None:
    """Makes a later `save` over this head keep its tags, metadata, keys and attributes."""
    if stamp:
        _read_whole.add(stamp)


def _locate(path: Path) -> Path:
    """A canonical path. A link to a file is not followed, since a save replaces the link itself."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def locate_head(path: _files.FilePath) -> Path:
    """The one name of the checkpoint that a save to `path` replaces, sharded or not."""
    resolved = _locate(Path(os.fsdecode(path).removesuffix(".index.json")))
    return resolved / "model.safetensors" if resolved.is_dir() else resolved


def await_saves(path: _files.FilePath) -> None:
    """Waits for this process's saves to the file, its index or shards, or into the folder."""
    if not _latest:
        return
    place, seen = Path(os.fsdecode(path)), set()
    while (place := _locate(place)) not in seen:
        seen.add(place)
        with _latest_lock:
            latest = list(_latest.items())
        wait(
            [
                future
                for saved, future in latest
                if saved.parent == place
                or (saved.parent == place.parent and place.name.startswith(saved.stem))
            ]
        )
        with suppress(OSError):  # The path is not a link.
            place = place.parent / place.readlink()


def _may_be_terminated() -> bool:
    """Whether this is a daemon process, such as a `Pool` worker, which a signal may end."""
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(multiprocessing and multiprocessing.current_process().daemon)


class Save:
    """One save. It waits for any earlier save to its path, which could otherwise finish last."""

    def __init__(
        self,
        path: _files.FilePath,
        max_shard_bytes: int | None,
        tags: bool,
        repeat_ties: bool,
        metadata: Mapping[str, str] | None,
    ) -> None:
        if max_shard_bytes is not None and max_shard_bytes < 1:
            raise Error(f"max_shard_bytes has to be 1 or more, not {max_shard_bytes}")
        entries = dict(metadata or {})
        for key, value in entries.items():
            if not isinstance(key, str) or not isinstance(value, str):
                raise TypeError(f"metadata maps strings to strings, but has {key!r}: {value!r}")
        _, destination = _files.library()
        # The working directory may change before a background save ends.
        absolute = os.fspath(path) and os.path.join(Path.cwd(), path)  # noqa: PTH118
        self.destination = destination(
            os.fsencode(absolute), int(max_shard_bytes or 0), bool(tags), bool(repeat_ties), entries
        )
        self.path = locate_head(absolute)
        self.future = SaveFuture()

    def run(self, write: Callable[[], None]) -> Future[None]:
        try:
            self._take_path()
            write()
        except BaseException as error:
            self._end(error)
            raise
        self._end(None)
        return self.future

    def start(self, begin: Callable[[], Callable[[], None]]) -> Future[None]:
        """Calls `begin` now, and the function that it returns on a background thread.

        The process waits for that thread as it exits. If it could not, the whole save happens now.
        """
        if _may_be_terminated():
            return self.run(lambda: begin()())

        rest: Callable[[], None] | None = None
        # A new thread keeps the GIL, and so the caller, until it first waits for something.
        may_finish = threading.Event()
        # After an interrupt the thread may or may not have started. Whoever takes this finishes.
        duty = threading.Lock()

        def finish() -> None:
            may_finish.wait()
            if rest is None or not duty.acquire(blocking=False):
                return
            try:
                rest()
            except BaseException as error:
                logging.getLogger("ballast").error("a background save failed: %s", error)
                self.future.raise_alarm(error)
                self._end(error)
            else:
                self._end(None)

        try:
            self._take_path()
            rest = begin()
            # In a handler of `atexit`, Python has already joined its threads and would not wait.
            if is_threaded := threading.main_thread().is_alive():
                threading.Thread(target=finish, name="ballast-save", daemon=False).start()
            may_finish.set()
            if not is_threaded:
                finish()
        except BaseException as error:
            may_finish.set()
            if rest is None:
                self._end(error)
            finish()
            raise
        self.future.watch_in_child()
        return self.future

    def prepare(self, checkpoint: "_checkpoint.Checkpoint") -> Callable[[], None]:
        """Returns a function that writes `checkpoint`, with the extras of a head that was read."""
        heads = [self.path, Path(f"{self.path}.index.json")]
        read = next((head for head in heads if stamp_of(head) in _read_whole), None)
        if read:
            checkpoint.keep_extras(os.fsencode(read))

        def write() -> None:
            self.destination.write(checkpoint)
            if read:
                for head in heads:
                    note_read(stamp_of(head))

        return write

    def _take_path(self) -> None:
        """Waits until this save has the path to itself."""
        while True:
            with _latest_lock:
                earlier = _latest.setdefault(self.path, self.future)
            if earlier is self.future:
                return
            wait([earlier])

    def _end(self, error: BaseException | None) -> None:
        with _latest_lock:
            if _latest.get(self.path) is self.future:
                del _latest[self.path]
        if error is None:
            self.future.set_result(None)
        else:
            self.future.set_exception(error)


def save_with_ranks(
    ranks: _ranks.Ranks,
    make_job: Callable[[], Save],
    begin: Callable[[Save], Callable[[], None]],
    in_background: bool,
) -> Future[None]:
    """Collective. Runs a save whose `begin` works alone, and returns the collective rest."""

    def begin_or_tell() -> Callable[[], None]:
        with ranks.telling_of_failure():
            return begin(job)

    with ranks.telling_of_failure():
        job = make_job()
    try:
        return job.start(begin_or_tell) if in_background else job.run(lambda: begin_or_tell()())
    finally:
        ranks.pending = job.future
