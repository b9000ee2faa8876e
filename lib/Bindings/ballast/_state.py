"""The class `Store`: parameters and tags that outlive calls.

The runtime holds the state, and most methods only convert their arguments for `_store.Store`. The
Python side adds care for PyTorch. Every op that touches a parameter's memory runs inside `_using`,
which follows tensors that have moved, waits for the current stream, and tells autograd of writes.
"""

import os
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeAlias, TypeVar

from ballast import _batch, _declaring, _dtypes, _files, _interop, _keys, _store, _streams
from ballast._error import Error
from ballast._following import BoundTensors, refuse_gathered
from ballast._keys import Key
from ballast._module import Module, Source
from ballast._open_tags import OpenTags
from ballast._patch import Patch
from ballast._program import Kernel, Program
from ballast._reading import Checkpoint, open_checkpoint
from ballast._reports import LoadReport, Merge, ParameterInfo, Stats, TagInfo
from ballast._saving import Save
from ballast._table import Table
from ballast._tensor import Tensor

Place: TypeAlias = Literal["host", "device", "disk"]
_Batch = TypeVar("_Batch")

_PLACES = ("host", "device", "disk")
# The first bytes of every timeline that the runtime writes.
_TRACE_START = b'[{"ph":'


def _require_no_other_file(trace: _files.FilePath) -> None:
    name = os.fsdecode(trace)
    if not os.access(name, os.R_OK) or not Path(name).is_file():
        return
    with Path(name).open("rb") as file:
        if not _TRACE_START.startswith(file.read(len(_TRACE_START))):
            raise Error(f"a trace would overwrite {name!r}, which is no trace; name another file")


def _number_place(place: Place) -> int:
    if place not in _PLACES:
        raise Error(f"a tag's place is 'host', 'device' or 'disk', not {place!r}")
    return _PLACES.index(place)


class Store:
    """Named parameters, and tags that hold snapshots of them. Any thread may use it.

    Args:
        device: "cpu", or "cuda" for the current CUDA device.
        threads: How many threads copy and compute on the CPU. By default, all usable cores.
        cuda_library: The CUDA runtime, if not the installed one.
        overwrite_in_place: Lets a backup on CUDA overwrite the tag's pinned memory, instead of
            filling a second buffer. That needs less memory, but a failure leaves the tag empty.
    """

    __module__ = "ballast"

    def __init__(
        self,
        device: str = "cpu",
        *,
        threads: int = 0,
        cuda_library: _files.FilePath | None = None,
        overwrite_in_place: bool = False,
    ) -> None:
        if str(device) == "cuda":
            library = None if cuda_library is None else os.fsencode(cuda_library)
            self._native = _store.Store.on_cuda(library)
        elif str(device) != "cpu":
            raise Error(f"a store's device is 'cpu', or 'cuda' for the current GPU, not {device!r}")
        elif cuda_library is not None:
            raise Error("cuda_library needs device='cuda'")
        else:
            self._native = _store.Store.on_host(threads)
        self._native.overwrite_in_place(bool(overwrite_in_place))
        self._movers = _store.MoverPool(self._native)
        self._follows_current_stream = self._native.device >= 0
        # Maps every name and alias to the parameter's canonical name.
        self._canonical: dict[str, str] = {}
        self._bound = BoundTensors(self._native, self._canonical)
        # What `tags` last gave. Only `has_backup` can have changed since.
        self._known_tags: dict[str, TagInfo] = {}
        self._open_tags = OpenTags(self._native)

    @property
    def device(self) -> str:
        """Either "cpu" or a name such as "cuda:0"."""
        return "cpu" if self._native.device < 0 else f"cuda:{self._native.device}"

    @property
    def parameters(self) -> dict[str, ParameterInfo]:
        """A description of each parameter now, in order of name."""
        return {
            name: ParameterInfo(
                _dtypes.NAMES[element],
                tuple(None if size < 0 else size for size in shape),
                tuple(aliases),
                *flags,
            )
            for name, aliases, element, shape, *flags in self._native.parameters()
        }

    @property
    def tags(self) -> dict[str, TagInfo]:
        return {
            name: TagInfo(tuple(covers), verify_only, has_backup)
            for name, covers, verify_only, has_backup in self._native.tags()
        }

    @property
    def stats(self) -> Stats:
        return Stats(*self._native.stats())

    # Declaring

    def load_program(
        self,
        source: Source | Module,
        *,
        pipeline: str | None = None,
        kernels: Mapping[str, Kernel] | None = None,
        torch_threads: bool = False,
    ) -> Program:
        """Compiles a program, and declares its parameters and tags. This needs MLIR.

        Parameters and tags that the store has already are shared by name. `pipeline` replaces the
        device's default passes; pass "" for a module that is lowered. A `Module` is not changed.

        `kernels` has a callable for each name that a `ballast.invoke` gives. With `torch_threads`,
        the program computes on PyTorch's threads, so that the store's do not compete with them.
        """
        module = source.copy() if isinstance(source, Module) else Module(source)
        if pipeline is None:
            pipeline = "ballast-host-pipeline" if self.device == "cpu" else "ballast-cuda-pipeline"
        if pipeline:
            module.run_passes(pipeline)
        executable = module._module.load(self._native)
        for canonical, aliases, *_ in self._native.parameters():
            self._canonical.update(dict.fromkeys([canonical, *aliases], canonical))
        return Program(executable, module.remarks, self._using, kernels or {}, torch_threads)

    def declare(
        self,
        name: str,
        dtype: object,
        shape: Iterable[int | None],
        *,
        aliases: Iterable[str] = (),
        trainable: bool = True,
    ) -> None:
        """Adds a parameter with no value yet. Its first value fixes each size that is None."""
        self._declare([_declaring.parameter(name, dtype, shape, aliases, trainable)])

    def declare_table(
        self,
        name: str,
        dtype: object,
        row_shape: Iterable[int] = (),
        *,
        keys: Iterable[Key] = (),
        fill: _interop.Value = 0,
    ) -> Table:
        """Adds a parameter with a row for each key. New rows get `fill`, a number or one row."""
        parameter = _declaring.parameter(name, dtype, [None, *row_shape], (), True)
        row = _declaring.fill_of(parameter, fill)
        self._native.declare_table(parameter, _keys.encode(keys)[0], row)
        self._canonical.setdefault(name, name)
        return self.table(name)

    def declare_tag(
        self,
        tag: str,
        covers: Iterable[str] | None = None,
        *,
        verify_only: bool = False,
        place: Place = "host",
    ) -> None:
        """Adds an empty tag over some parameters, or over all, even those that you bind later."""
        if isinstance(covers, str):
            raise TypeError(f"expected several names, but got {covers!r}; put it in a list")
        names = list(dict.fromkeys(self._canonical.values()) if covers is None else covers)
        if covers is None and not names:
            raise Error(f"tag {tag!r} would cover nothing; declare or adopt the parameters first")
        if covers is None:
            names = self._open_tags.covered(tag) or names
        self._native.declare_tag(tag, names, bool(verify_only), _number_place(place))
        if covers is None:
            self._open_tags.open(tag, names)

    def adopt(self, tensors: _interop.Named) -> None:
        """Declares and binds a parameter for each tensor of a `state_dict`. Ties become aliases."""
        named = _interop.by_name(tensors)
        for name in [x for x in named if str(x).endswith("_extra_state")]:
            if not hasattr(named[name], "__dlpack__"):
                kind = type(named.pop(name)).__name__
                warnings.warn(
                    f"left out {name!r}, a {kind}, since a store holds only tensors; "
                    "TensorBackuper.of covers such state",
                    stacklevel=2,
                )
        refuse_gathered(named)
        parts = _declaring.parts_of(named)
        plain = {name: tensor for name, (_, tensor) in parts.items()}
        self._declare(_declaring.like(plain, self._native.device))
        self._await_current_stream()
        self._bound.adopt(named, parts)
        self._extend_tags(parts)

    # Parameters

    def read(self, name: str) -> Tensor:
        """A copy of a parameter, on the host."""
        with self._using([name]) as native:
            return Tensor(native.read(name))

    def write(self, name: str, value: _interop.Value) -> None:
        """Copies a host tensor of the parameter's type, or a number for a scalar, into it."""
        element, _ = self._native.type_of(self._resolve(name))
        array = _interop.to_value(value, element, f"the value for {name!r}")
        with self._using([name], writes=[name]) as native:
            native.write(self._resolve(name), array)

    def bind(
        self, name: str, tensor: _interop.SupportsDLPack, *, reports_writes: bool = False
    ) -> None:
        """Makes a contiguous tensor on the store's device the parameter's memory.

        The store keeps the tensor alive, and follows a PyTorch tensor to any new memory. Each
        backup and restore reads it to find what has changed, unless `reports_writes` promises that
        `mark_written` or `mark_trained` follows each write from outside.
        """
        self._resolve(name)
        self._await_current_stream()
        self._bound.bind(name, tensor, bool(reports_writes))
        self._extend_tags([name])

    def stop_following(self, *names: str) -> None:
        """Leaves bound parameters in the memory that they last used, wherever their tensors go."""
        for name in names:
            self._bound.stop_following(self._resolve(name))

    def mark_written(self, *names: str) -> None:
        """Reports writes to bound parameters."""
        for name in names:
            self._native.mark_written(self._resolve(name))

    def mark_trained(self) -> None:
        """Reports an optimizer's step, which wrote every trainable parameter."""
        self._native.mark_trained()

    def swap(self, first: str, second: str) -> None:
        """Exchanges the values of two parameters. No byte moves unless one is bound."""
        with self._using([first, second], writes=[first, second]) as native:
            native.swap(first, second)

    def table(self, name: str) -> Table:
        name = self._resolve(name)
        self._native.find_rows(name, "[]", 0)  # Fails unless it is a table.
        return Table(self, name)

    def release_parameters(self) -> None:
        """Frees the parameters that are not bound, until they are restored or written."""
        self._native.release_parameters()

    # Tags

    def backup(self, tag: str) -> None:
        """Sets a tag to the values of its parameters. Only what differs is copied."""
        covers = self._describe_tag(tag).covers
        if not (added := self._open_tags.uncovered(tag)):
            with self._using(covers) as native:
                native.backup(tag)
            return
        with self._using([*covers, *added]):
            self._open_tags.backup(tag)
        self._known_tags = {}

    def restore(self, tag: str) -> None:
        """Sets a tag's parameters to its values, or checks them against a `verify_only` one."""
        info = self._describe_tag(tag)
        with self._using(info.covers, writes=() if info.verify_only else info.covers) as native:
            native.restore(tag)
        if added := self._open_tags.uncovered(tag):
            warnings.warn(
                f"{added[0]!r} was added after the backup of tag {tag!r}, and keeps its value; "
                "TensorBackuper.of can undo an optimizer's first step, and covers= says that a "
                "tag is not meant for everything",
                stacklevel=2,
            )

    def copy(self, source: str, target: str) -> None:
        """Sets the tag `target` to the tag `source`. They share the memory."""
        before = self._open_tags.uncovered(target)
        self._open_tags.copy(source, target, self._describe_tag(source).covers)
        if self._open_tags.uncovered(target) != before:
            self._known_tags = {}

    def drop(self, tag: str) -> None:
        """Empties a tag, and frees what only it held."""
        self._native.drop(tag)
        self._extend_tags([])

    def peek(self, tag: str, name: str) -> Tensor:
        """A copy of a parameter's value in a tag, on the host."""
        if not self._describe_tag(tag).verify_only:
            return Tensor(self._native.peek(tag, name))
        with self._using([name]) as native:  # Such a tag shows the live value, once verified.
            return Tensor(native.peek(tag, name))

    def changes(self, src_tag: str, dst_tag: str) -> Patch:
        """The patch that turns the values of one tag into those of another."""
        return Patch(_store.Patch.from_store(self._native, src_tag, dst_tag))

    def apply(self, patch: Patch) -> None:
        """Patches the parameters that `patch` names, as `Patch.apply` does, and leaves the rest."""
        if not isinstance(patch, Patch):
            raise TypeError(f"expected a Patch, not {type(patch).__name__}; see Patch.from_bytes")
        with self._using(list(patch.names), writes=list(patch.changed_names)) as native:
            patch._native.apply_to_store(native)

    def set_tag_budget(self, max_bytes: int | None, place: Place = "host") -> None:
        """A tag op that would make the tags in `place` hold more fails, and changes nothing.

        `load` has overwritten the parameters by the time that a saved tag does not fit.
        """
        if max_bytes is not None and max_bytes < 0:
            raise Error(f"a budget is 0 or more bytes, or None, and not {max_bytes}")
        self._native.set_tag_budget(_number_place(place), -1 if max_bytes is None else max_bytes)

    def set_tag_folder(self, path: _files.FilePath) -> None:
        """Says where tags on disk go from now on."""
        self._native.set_tag_folder(os.fsencode(path))

    def trace(self, path: _files.FilePath | None) -> None:
        """Starts a timeline of tag ops for Perfetto, or with None ends it.

        The only file with contents that it overwrites is an earlier timeline.
        """
        if path is not None:
            _require_no_other_file(path)
        self._native.trace(None if path is None else os.fsencode(path))

    # Checkpoints

    def load(
        self,
        checkpoint: Checkpoint | _files.FilePath,
        *,
        tag: str | None = None,
        cast: bool = False,
        strict: bool = True,
        rename: Mapping[str, str] | None = None,
        mmap: bool = False,
        verify: bool = False,
    ) -> LoadReport:
        """Loads the parameters, and the saved tags that the store declares too.

        Tables merge by key. If any tensor does not fit, nothing changes. Nor does a damaged file
        change bound tensors. After other failures, the store refuses to read what is half loaded.

        Args:
            tag: Loads the checkpoint's parameters into this tag, and leaves the live ones.
            cast: Converts each tensor to its parameter's type.
            strict: Makes a missing or unexpected name an error, and a missing tag too.
            rename: As for `open_checkpoint`, with a path.
            mmap: Leaves parameters in the page cache until they are written, if none is bound.
                If the file is then overwritten, they have to be restored or loaded again.
            verify: With `mmap`, checks the checksums all the same. Any other load does.
        """
        if not isinstance(checkpoint, Checkpoint):
            checkpoint = open_checkpoint(checkpoint, rename=rename)
        elif rename:
            raise Error("the checkpoint is open already; give `rename` to open_checkpoint")
        saved = {
            name: {self._canonical.get(x, x) for x in values.tensors}
            for name, values in checkpoint.tags.items()
        }
        lacking = self._open_tags.compare(saved) if tag is None else {}
        options = tag, bool(cast), bool(strict), bool(mmap), bool(verify)
        with self._using() as native, _files.rewording():
            if tag is None:
                self._bound.watch(None).discard_gathered()
            # No backup is given up for a file that turns out not to fit.
            if any(self.tags[name].has_backup for name in lacking):
                checkpoint._native.without_tags().load_into(native, *options)
            try:
                self._open_tags.make_room(lacking)
                report = checkpoint._native.load_into(native, *options)
            finally:
                self._extend_tags([])
        missing, unexpected, counts, text, missing_tags, notes = report
        if tag is None:
            self._bound.watch(set(self._canonical.values()) - set(missing)).note_writes()
        for warning in notes:
            warnings.warn(_files.reword(warning), stacklevel=2)
        merges = {name: Merge(*numbers) for name, *numbers in counts}
        return LoadReport(missing, unexpected, merges, _files.reword(text), missing_tags)

    def save(
        self,
        path: _files.FilePath,
        *,
        tags: bool = True,
        metadata: Mapping[str, str] | None = None,
        max_shard_bytes: int | None = None,
        repeat_ties: bool = False,
    ) -> None:
        """Writes the parameters, and the tags that hold a backup, as `ballast.save` does.

        If the store has loaded `path`, the tensors, tags and metadata that it did not use stay.
        """
        job = Save(path, max_shard_bytes, tags, repeat_ties, metadata)
        with self._using() as native:
            job.run(lambda: job.destination.write_store(native))

    def save_in_background(
        self,
        path: _files.FilePath,
        *,
        tags: bool = True,
        metadata: Mapping[str, str] | None = None,
        max_shard_bytes: int | None = None,
        repeat_ties: bool = False,
    ) -> Future[None]:
        """As `save`, but returns once it has a copy of what no tag holds yet."""
        job = Save(path, max_shard_bytes, tags, repeat_ties, metadata)
        with self._using() as native:
            return job.start(lambda: job.destination.start_writing_store(native))

    # Devices

    def move(self, batch: _Batch, dtype: object = None) -> _Batch:
        """Copies the host tensors in nested dicts, lists, tuples and dataclasses to the device.

        With `dtype`, floating-point tensors are cast to it. Each moved tensor has memory of its
        own, which is used again once the tensor is deleted.
        """
        moved: _Batch = _batch.move(self._movers, batch, dtype)
        return moved

    def use_stream(self, stream: int) -> None:
        """Runs on this `cudaStream_t`, and no longer waits for PyTorch's current stream."""
        if self.device == "cpu":
            raise Error("a store on the CPU has no CUDA stream")
        self._native.use_stream(stream)
        self._bound.stream, self._follows_current_stream = stream, False

    def __repr__(self) -> str:
        return f"<ballast.Store on {self.device} with {len(self.parameters)} parameters>"

    def _declare(self, parameters: list[_declaring.Declaration]) -> None:
        self._native.declare(parameters)
        for parameter in parameters:
            names = [parameter.name, *parameter.aliases]
            known = [self._canonical[name] for name in names if name in self._canonical]
            self._canonical.update(dict.fromkeys(names, (known or names)[0]))

    def _extend_tags(self, names: Iterable[str]) -> None:
        self._open_tags.extend(list(map(self._resolve, names)))
        self._known_tags = {}

    def _resolve(self, name: str) -> str:
        """The canonical name for a name or an alias."""
        if name not in self._canonical:
            raise Error(f"the store has no parameter {name!r}; declare it first")
        return self._canonical[name]

    def _describe_tag(self, tag: str) -> TagInfo:
        """An unknown tag covers nothing here, and is left for the runtime to refuse."""
        if tag not in self._known_tags:
            self._known_tags = self.tags
        return self._known_tags.get(tag, TagInfo((), verify_only=False, has_backup=False))

    def _await_current_stream(self) -> None:
        if self._follows_current_stream:
            _streams.await_current_stream(self._native.device)

    @contextmanager
    def _using(
        self, names: Collection[str] | None = None, *, writes: Iterable[str] = ()
    ) -> Iterator[_store.Store]:
        """Surrounds an op that touches the memory of the parameters `names`, or with None of any.

        `writes` are the parameters that the op may write. A list that is used again and again, such
        as a tag's, should be a tuple; see `BoundTensors.watch`.
        """
        self._bound.follow(names)
        written = self._bound.watch(writes)
        written.discard_gathered()
        self._await_current_stream()
        try:
            yield self._native
        finally:
            # Even an op that fails may have written the parameters.
            written.note_writes()
        for warning in self._native.take_warnings():
            warnings.warn(warning, stacklevel=4)
