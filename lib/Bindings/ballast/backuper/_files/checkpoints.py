"""Saves a backuper's live state and tags, and loads them.

A save first backs the live state up into a tag of its own, and takes a second hold on every other
tag, which moves no bytes. Training may then go on, while a thread reads those tags from the engine.
A load works the other way round: it fills tags of its own (`loading`), and only when all ranks
have checked theirs does it restore one and rename the others.
"""

import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from pathlib import Path

from ballast import _files, _merging, _ranks
from ballast._error import Error
from ballast._manifest import STATE
from ballast._reading import open_checkpoint
from ballast._saving import Save, locate_head, save_with_ranks
from ballast.backuper._contents import Tag
from ballast.backuper._engine import Engine
from ballast.backuper._files.loading import Loading, Request
from ballast.backuper._patches import element_of
from ballast.backuper._run.modules import ModuleEntry
from ballast.backuper._run.tags import RunTags
from ballast.backuper._tags import DataTags


def _describe(engine: Engine, tag: Tag) -> _merging.State:
    from ballast._checkpoint import Value

    parts, unsaved = None, set()
    if tag.outlines:
        parts = {key: x for key, x in tag.outlines.parts.items() if not x.notes.get("is_unsaved")}
        unsaved = {
            name
            for x in tag.outlines.parts.values()
            if x.notes.get("is_unsaved")
            for name in x.leaves
        }
    shares: dict[str, _merging.Share] = {}
    tied: dict[object, _merging.Share] = {}
    for name in tag.contents.names:
        wrapping = tag.wrappings.get(name)
        for part in () if name in unsaved else wrapping.list_parts(name) if wrapping else [name]:
            track = tag.contents.tracks[part]
            dtype, shape, strides, _ = track.layout
            spec = wrapping and wrapping.spec_around(shape)
            if (track, spec) not in tied:
                held = engine.native.held_bytes(tag.number, track.handle)
                element = element_of(dtype)
                value = Value.of_tag(held, element, shape, strides)
                tied[track, spec] = _merging.Share.of(part, value, element, shape, spec)
            shares[part] = tied[track, spec]
    return _merging.State(shares, parts, bool(tag.outlines and tag.outlines.is_partial))


def _make_folder(path: _files.FilePath) -> None:
    """A path that does not look like a file is a folder, as for `save_pretrained`."""
    name = os.fsdecode(path)
    if not name or os.path.lexists(name) or os.path.lexists(f"{name}.index.json"):
        return
    is_file = name.endswith(
        (".safetensors", ".json", ".pt", ".pth", ".bin", ".ckpt", ".npy", ".npz")
    )
    try:
        (Path(name).parent if is_file else Path(name)).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot write {name!r}: {error.strerror}") from None


class Checkpoints:
    """`lock` gives the backuper's lock, which no thread may hold while it waits for a save."""

    def __init__(self, tags: DataTags, engine: Engine, lock: Callable[[], threading.RLock]) -> None:
        self._tags, self._engine, self._lock = tags, engine, lock
        # The last save, after the process that runs it.
        self._pending: tuple[int, Future[None]] | None = None
        # For each head that was loaded: its metadata, or None if the load left something out.
        self._loaded: dict[Path, Mapping[str, str] | None] = {}

    def _join(self, process_group: object, no_dist: bool) -> _ranks.Ranks:
        # Each save holds a copy of the state, so they must not pile up.
        if self._pending and self._pending[0] == os.getpid():
            wait([self._pending[1]])
        return _ranks.Ranks() if no_dist else _ranks.join(process_group)

    def _find_weights(self) -> str | None:
        entries = self._tags.run.entries().values() if isinstance(self._tags, RunTags) else ()
        modules = [entry.key for entry in entries if isinstance(entry, ModuleEntry)]
        return "model" if "model" in modules else next(iter(modules), None)

    def save(
        self,
        path: _files.FilePath,
        metadata: Mapping[str, str] | None,
        max_shard_bytes: int | None,
        process_group: object,
        no_dist: bool,
        in_background: bool,
    ) -> Future[None]:
        ranks = self._join(process_group, no_dist)
        held: dict[str, Tag] = {}

        def make_job() -> Save:
            _make_folder(path)
            kept = self._loaded.get(locate_head(path), {})
            if kept is None:
                raise Error(
                    f"cannot write {os.fsdecode(path)!r}: that would lose what the load of it left "
                    "out; save to another path"
                )
            return Save(path, max_shard_bytes, True, False, {**kept, **(metadata or {})})

        def release() -> None:
            with self._lock():
                # Memory that is new to the process would make the next stall ten times as long.
                self._tags.release(held, keeps_memory=in_background)

        def begin(job: Save) -> Callable[[], None]:
            self._pending = os.getpid(), job.future
            try:
                with self._lock():
                    self._tags.hold_all(held)
                    weights = self._find_weights()
                # This fails now, and not in the background, for what only a pickle could keep.
                for outlines in filter(None, (tag.outlines for tag in held.values())):
                    for part in outlines.parts.values():
                        _ = part.text
            except BaseException:
                release()
                raise
            return lambda: write(job, weights)

        def write(job: Save, weights: str | None) -> None:
            try:
                # The newest comes first, so that each tag can be a delta from the next newer.
                newest_first = sorted(held, key=lambda name: -held[name].age)
                with ranks.telling_of_failure():
                    states = {name: _describe(self._engine, held[name]) for name in newest_first}
                live, order = states.pop(STATE), [name for name in held if name != STATE]
                checkpoint = _merging.merge(
                    ranks, job.path, live, states, weights=weights, order=order
                )
                job.destination.write_with_ranks(checkpoint, ranks.native)
            finally:
                release()

        return save_with_ranks(ranks, make_job, begin, in_background)

    def load(
        self, path: _files.FilePath, request: Request, process_group: object, no_dist: bool
    ) -> dict[str, str]:
        ranks = self._join(process_group, no_dist)
        held: dict[str, Tag] = {}
        try:
            with ranks.telling_of_failure():
                checkpoint = open_checkpoint(path)
            with self._lock():
                try:
                    with ranks.telling_of_failure():
                        loading = Loading(self._tags, checkpoint, ranks, request)
                    loading.compare_generators()
                    with ranks.telling_of_failure():
                        names = loading.fill(held)
                        restore = self._tags.prepare_restore(held[STATE], STATE)
                    loading.agree()
                except Error as error:
                    raise Error(f"cannot load {os.fsdecode(path)!r}: {error}") from error.__cause__
                ranks.gather(restore)
                self._tags.take_over(held, names)
        finally:
            with self._lock():
                self._tags.release(held)
        metadata = {k: v for k, v in checkpoint.metadata.items() if k not in (STATE, "format")}
        self._loaded[locate_head(path)] = metadata if loading.is_complete else None
        return dict(metadata)
