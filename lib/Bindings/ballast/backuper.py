"""Named backups of a model's tensors, behind the interface that RL trainers use."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass

import torch

from ballast._error import Error
from ballast.backuper_digests import DigestTag
from ballast.backuper_hints import Frozen, History, as_names
from ballast.backuper_memory import Mover
from ballast.backuper_source import Source, SourceGetter
from ballast.backuper_tags import DataTags

__all__ = ["BackuperStats", "TensorBackuper"]


@dataclass(frozen=True)
class BackuperStats:
    """Bytes of payload. All but `held_bytes` are totals since the backuper was created."""

    backup_bytes: int
    restore_bytes: int
    # From tag to tag: by `copy`, or later by the `get` that ends their sharing.
    copy_bytes: int
    hashed_bytes: int
    # What tags hold now, shared entries once, and the buffers kept for the next backup.
    held_bytes: int


class TensorBackuper:
    """Keeps snapshots of some tensors in host memory, each under a tag. Make one with `create`.

    Any thread may use it. Its methods run one at a time, and are finished when they return.
    """

    def __init__(
        self, getter: SourceGetter, tags: DataTags | DigestTag, mover: Mover, history: History
    ) -> None:
        self._getter = getter
        self._tags = tags
        self._mover = mover
        self._history = history
        self._lock = threading.RLock()
        self._has_had_tensors = False

    @staticmethod
    def create(
        source_getter: SourceGetter,
        single_tag: str | None = None,
        *,
        frozen: Frozen | None = None,
        reports_writes: bool = False,
        check_skipped: bool = False,
        all_streams: bool = True,
        threads: int | None = None,
    ) -> "TensorBackuper":
        """Makes a backuper with no backups. It does not call `source_getter` yet.

        Args:
            source_getter: Yields `(name, tensor)` pairs afresh on each call.
            single_tag: If set, the only tag. It keeps hashes and no data, so `restore` and `get`
                check that the tensors have not changed.
            frozen: Names, or a predicate on a name and its tensor. A promise that each write to
                these tensors, other than by `restore`, is reported to `mark_written`.
            reports_writes: The same promise for all tensors.
            check_skipped: Reads what a promise would skip, and fails if it was broken.
            all_streams: Waits for every stream of each device involved. If false, only for the
                current one.
            threads: For host memory; by default as many as PyTorch uses now.
        """
        if not callable(source_getter) or isinstance(source_getter, torch.nn.Module):
            raise TypeError(
                f"source_getter is a {type(source_getter).__name__}; pass a function, "
                "such as model.named_parameters without the call"
            )
        if threads is None:
            threads = torch.get_num_threads()
        if threads < 1:
            raise ValueError(f"threads has to be at least 1, not {threads}")
        mover = Mover(threads, all_streams)
        history = History(frozen, reports_writes)
        tags = (
            DataTags(mover, history, check_skipped)
            if single_tag is None
            else DigestTag(single_tag, mover, history, check_skipped)
        )
        return TensorBackuper(source_getter, tags, mover, history)

    @property
    def backup_tags(self) -> list[str]:
        """The tags that hold a backup, oldest first; with `single_tag`, always that one."""
        with self._lock:
            return self._tags.names()

    @property
    def stats(self) -> BackuperStats:
        with self._lock:
            totals = self._tags.totals
            return BackuperStats(
                backup_bytes=totals["backup"],
                restore_bytes=totals["restore"],
                copy_bytes=totals["copy"],
                hashed_bytes=totals["hashed"],
                held_bytes=self._tags.held_bytes(),
            )

    def backup(self, tag: str) -> None:
        """Sets the tag to the source's names and values."""
        with self._lock:
            self._tags.backup(tag, self._read_source())

    def restore(self, tag: str) -> None:
        """Writes the tag's values into the source's tensors, and bumps their autograd versions."""
        with self._lock:
            self._tags.restore(tag, self._read_source())

    def copy(self, *, src_tag: str, dst_tag: str) -> None:
        """Sets `dst_tag`, which may be new, to the names and values of `src_tag`."""
        with self._lock:
            self._tags.copy(src_tag, dst_tag)

    def get(self, tag: str, *, read_only: bool = False) -> dict[str, torch.Tensor]:
        """The tag's own memory, as tensors on the host; with `single_tag`, the live tensors.

        Writing them changes this tag and no other. They show later backups and copies into the
        tag, and outlive a `drop`.

        `read_only` is a promise not to write them, which lets the tag go on sharing memory with
        others. They then keep their values when the tag changes.
        """
        with self._lock:
            if isinstance(self._tags, DigestTag):
                return self._tags.get(tag, self._read_source())
            return self._tags.get(tag, read_only)

    def drop(self, tag: str) -> None:
        """Forgets the tag, and frees the memory that only it held."""
        with self._lock:
            self._tags.drop(tag)

    def mark_written(self, names: Iterable[str] | None = None) -> None:
        """Reports writes since the last op: to these tensors, or by default to all."""
        with self._lock:
            marked = None if names is None else as_names(names, "mark_written")
            # A misspelt name would hide a write.
            if unseen := self._history.mark_written(marked):
                source = Source(self._getter)
                if unknown := set(unseen) - source.by_name.keys():
                    raise Error(f"mark_written of {min(unknown)!r}, which is not in the source")
                # A new name may be a view of an old one.
                self._history.mark_written()

    def _read_source(self) -> Source:
        source = Source(self._getter)
        if self._has_had_tensors and not source.tensors:
            raise Error(
                "source_getter yielded nothing this time; it has to start afresh at each call, "
                "and not return a generator that is spent"
            )
        self._has_had_tensors = bool(source.tensors)
        self._mover.involve(source.devices)
        self._mover.wait()
        return source
