"""Named backups of a model's tensors, or of a whole run, behind the interface that RL trainers use.

The runtime's tag engine keeps and moves the bytes. This package tells it where they are:

    _source     calls the getter, and catches temporaries and reused staging buffers
    _survey     finds the layouts, ties and overlaps of the source's tensors
    _promises   knows which tensors need not be read
    _engine     hands tensors to the runtime, and waits for their devices
    _contents   describes a tag: its names, types and tracks
    _tags       runs the ops on tags
    _loans      makes the tensors that `get` returns
    _patches    makes patches from tags, and describes the tensors that take one
    _digests    stands in for `_tags` if there is a `single_tag`

`_run` builds `TensorBackuper.of` on those, and `_files` builds `save` and `load`.
"""

import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from ballast._error import Error
from ballast._files import FilePath
from ballast._patch import Patch
from ballast.backuper._digests import DigestTag
from ballast.backuper._engine import Engine
from ballast.backuper._files.checkpoints import Checkpoints
from ballast.backuper._files.loading import Request
from ballast.backuper._promises import Frozen, Promises, as_names
from ballast.backuper._run.mapping import Run
from ballast.backuper._run.tags import RunTags
from ballast.backuper._source import Reader, SourceGetter
from ballast.backuper._tags import DataTags, Only

__all__ = ["BackuperStats", "TensorBackuper"]

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class BackuperStats:
    """Bytes of payload. All but `held_bytes` are totals since the backuper was created."""

    backup_bytes: int
    restore_bytes: int
    # Between tags and the tensors from `get`.
    copy_bytes: int
    hashed_bytes: int
    # What tags hold now, as dense bytes or as deltas, and the buffers kept for the next backup.
    held_bytes: int


class _Turns:
    """Lets one thread at a time use a backuper.

    If the process forks during another thread's turn, that turn never ends in the child.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._is_orphaned = False
        _ALL_TURNS.add(self)

    def lock(self) -> "threading.RLock":
        if self._is_orphaned:
            raise Error("another thread was using the backuper when the process forked")
        return self._lock

    @staticmethod
    def notice_fork() -> None:
        for turns in _ALL_TURNS:
            if turns._lock.acquire(blocking=False):
                turns._lock.release()
            else:
                turns._is_orphaned = True


_ALL_TURNS: weakref.WeakSet[_Turns] = weakref.WeakSet()
os.register_at_fork(after_in_child=_Turns.notice_fork)


class TensorBackuper:
    """Keeps snapshots in host memory, each under a tag.

    `create` makes one for some tensors, and `of` one for all the state of a training run.

    Any thread may use it. Its methods run one at a time, and are finished when they return.
    """

    def __init__(
        self, reader: Reader, tags: DataTags | DigestTag, engine: Engine, promises: Promises
    ) -> None:
        self._reader = reader
        self._tags = tags
        self._engine = engine
        self._promises = promises
        self._turns = _Turns()
        # A single tag keeps no data, so saves and loads then need tags of their own.
        data = (
            tags if isinstance(tags, DataTags) else DataTags(reader, engine, Promises(None, False))
        )
        self._checkpoints = Checkpoints(data, engine, self._turns.lock)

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
        overwrite_in_place: bool = False,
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
            threads: For host memory; by default as many as PyTorch uses now, and at least this
                rank's share of the CPUs, up to 16, if PyTorch has initialized CUDA.
            overwrite_in_place: Lets a backup from a GPU overwrite the tag's pinned memory, and so
                need less of it. If such a backup fails, the tag is gone.
        """
        if not callable(source_getter) or isinstance(source_getter, torch.nn.Module):
            raise TypeError(
                f"source_getter is a {type(source_getter).__name__}; pass a function, "
                "such as model.named_parameters without the call"
            )
        promises = Promises(frozen, reports_writes)
        engine = Engine(threads, all_streams, check_skipped, overwrite_in_place)
        reader = Reader(source_getter, engine, promises)
        tags = (
            DataTags(reader, engine, promises)
            if single_tag is None
            else DigestTag(single_tag, reader, engine, promises, check_skipped)
        )
        return TensorBackuper(reader, tags, engine, promises)

    @staticmethod
    def of(
        state: Mapping[str, Any],
        *,
        frozen: Frozen | None = None,
        reports_writes: bool = False,
        check_skipped: bool = False,
        all_streams: bool = True,
        threads: int | None = None,
        overwrite_in_place: bool = False,
    ) -> "TensorBackuper":
        """Makes a backuper for a dictionary such as `{"model": model, "optimizer": optimizer}`.

        An *entry* may be anything with `state_dict` and `load_state_dict`, a random generator, or
        tensors and plain values. The backuper keeps the dictionary, and a restore assigns plain
        values to it. Tensors have dotted names, such as "model.bias". The options are `create`'s.
        """
        run, promises = Run(state), Promises(frozen, reports_writes)
        engine = Engine(threads, all_streams, check_skipped, overwrite_in_place)
        reader = Reader(run.named_tensors, engine, promises)
        return TensorBackuper(reader, RunTags(run, reader, engine, promises), engine, promises)

    @property
    def backup_tags(self) -> list[str]:
        """The tags that hold a backup, oldest first; with `single_tag`, always that one."""
        with self._turns.lock():
            return self._tags.names()

    @property
    def stats(self) -> BackuperStats:
        return BackuperStats(*self._run(self._tags.stats))

    def backup(self, tag: str, *, only: Only = None) -> None:
        """Sets the tag to the source's names and values.

        `only` is the key of one entry, or several keys. A restore then leaves the others alone.
        """
        self._run(self._tags.backup, tag, only)

    def restore(self, tag: str) -> None:
        """Writes the tag's values into the source's tensors, and bumps their autograd versions."""
        self._run(self._tags.restore, tag)

    def copy(self, *, src_tag: str, dst_tag: str) -> None:
        """Sets `dst_tag`, which may be new, to the names and values of `src_tag`."""
        self._run(self._tags.copy, src_tag, dst_tag)

    def changes(self, *, src_tag: str, dst_tag: str, only: str | None = None) -> Patch:
        """The patch that turns the values of `src_tag` into those of `dst_tag`, in any process.

        With `only`, it has the tensors of that entry, under the names of its own `state_dict`.
        """
        return self._run(self._tags.changes, src_tag, dst_tag, only)

    def get(
        self, tag: str, *, read_only: bool = False, only: str | None = None
    ) -> dict[str, torch.Tensor]:
        """The tag's tensors, on the host; with `single_tag`, the live tensors.

        Writing them changes this tag and no other. They show later backups and copies into the
        tag, and outlive a `drop`.

        `read_only` is a promise not to write them, which spares later ops the search for writes.
        They then keep their values when the tag changes. `only` is as for `changes`.
        """
        return self._run(self._tags.get, tag, read_only, only)

    def drop(self, tag: str) -> None:
        """Forgets the tag, and frees the memory that only it held."""
        self._run(self._tags.drop, tag)

    def save(
        self,
        path: FilePath,
        *,
        metadata: Mapping[str, str] | None = None,
        max_shard_bytes: int | None = None,
        process_group: object = None,
        no_dist: bool = False,
    ) -> None:
        """Writes the live state and all tags. What `path` holds is replaced whole or not at all.

        A path that does not end in ".safetensors" is a folder. Once `torch.distributed` has been
        initialized, all ranks have to call this, or all of `process_group`; with `no_dist`, this
        process saves alone.
        """
        self._checkpoints.save(path, metadata, max_shard_bytes, process_group, no_dist, False)

    def save_in_background(
        self,
        path: FilePath,
        *,
        metadata: Mapping[str, str] | None = None,
        max_shard_bytes: int | None = None,
        process_group: object = None,
        no_dist: bool = False,
    ) -> Future[None]:
        """As `save`, but returns after one backup of the live state. It first awaits the last save.

        If it fails and nobody asks the future for the outcome, the process exits with 1.
        """
        return self._checkpoints.save(path, metadata, max_shard_bytes, process_group, no_dist, True)

    def load(
        self,
        path: FilePath,
        *,
        only: Only = None,
        tags: bool = True,
        rank: int | None = None,
        process_group: object = None,
        no_dist: bool = False,
    ) -> dict[str, str]:
        """Sets the live state and the saved tags, and returns the metadata.

        The ranks are those of `save`, and any number can load what any number has saved. If the
        files are damaged or do not fit, on any rank, nothing changes.

        Args:
            only: The key of one entry, or several keys. The others are left alone.
            tags: Whether to load the tags too.
            rank: With another number of ranks, whose state to take where the saved ones differ.
        """
        single = self._tags.names()[0] if isinstance(self._tags, DigestTag) else None
        only = only if only is None or isinstance(only, str) else list(only)
        request = Request(only, tags and single is None, rank)
        metadata = self._checkpoints.load(path, request, process_group, no_dist)
        if single is not None:
            self.mark_written()
            self.backup(single)
        return metadata

    def mark_written(self, names: Iterable[str] | None = None) -> None:
        """Reports writes since the last op: to these tensors, or by default to all."""
        with self._turns.lock():
            marked = None if names is None else as_names(names, "mark_written")
            # A misspelt name would hide a write.
            if unseen := self._promises.mark_written(marked):
                source = self._reader.read()
                if unknown := unseen.difference(source.names, source.survey.parts):
                    raise Error(f"mark_written of {min(unknown)!r}, which is not in the source")
                # A new name may be a view of an old one.
                self._promises.mark_written()

    def _run(self, op: Callable[..., _Result], *arguments: object) -> _Result:
        with self._turns.lock():
            result = op(*arguments)
            self._engine.native.close_unused_tracks()
            messages = self._engine.native.take_warnings()
        for message in messages:
            warnings.warn(message, stacklevel=3)
        return result
