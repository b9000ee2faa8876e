"""The store of a compiled function, whose parameters follow the state and whose tags cover it.

A tag here covers paths, and so whichever tensors those have at a backup. It consists of:

    the runtime's tag     the elements of those tensors
    an outline            the Python entries that calls change
    set-aside values      the elements of tensors that have since left the store or changed shape

A restore first brings back the outline, which gives the store its old parameters again.
"""

import functools
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ballast import _files, _store
from ballast._error import Error
from ballast._patch import Patch
from ballast._reading import Checkpoint, open_checkpoint
from ballast._reports import LoadReport, ParameterInfo, Stats, TagInfo
from ballast._state import Place, Store
from ballast._tensor import Tensor
from ballast.frontend._state import outline, outline_text
from ballast.frontend._state.bindings import Bindings, fits
from ballast.frontend._state.holders import Dictionary, role_of
from ballast.frontend._state.outline import Kept, Prefixes, Return
from ballast.frontend._state.parameters import Declaration, Parameter
from ballast.frontend._state.scope import Scope
from ballast.frontend._state.state import PASSED, Call, State
from ballast.frontend._state.variables import Variables
from ballast.frontend._state.varying import Varying

# The key of the Python state in a checkpoint's metadata. That of a tag has its name appended.
_METADATA = "ballast.frontend.state"


@dataclass(frozen=True)
class _Backup:
    """What a tag holds besides the runtime's part."""

    kept: Kept | None
    # The element type and the shape of each parameter.
    types: dict[str, tuple[Any, ...]]
    # A tag that is `verify_only` has None for a tensor that has left.
    aside: dict[str, _store.Array | None] = field(default_factory=dict)


def _type_of(parameter: Parameter) -> tuple[Any, ...]:
    return parameter.memory.dtype, list(parameter.memory.shape)


def _has_numbers(value: Any) -> bool:
    """Whether the value is a number, or a tuple of them such as Adam's `betas`."""
    items = value if type(value) is tuple else [value]
    return all(type(item) in (int, float) or isinstance(item, float) for item in items)


def _spell(kind: tuple[Any, ...] | None) -> str:
    return "missing" if kind is None else f"a {kind[0]} tensor of shape {kind[1]}"


class StateStore(Store):
    """A `Store` over the state of a compiled function."""

    def __init__(self, state: State, varying: Varying) -> None:
        super().__init__()
        self._state, self._varying, self._bindings = state, varying, Bindings()
        # Calls and the ops of this store take this, since both change the Python objects.
        self._lock = threading.RLock()
        self._is_in_call = False
        self._scopes: tuple[Scope, ...] = ()
        self._declarations: Mapping[str, Declaration] | None = None
        self._prefixes: dict[str, Prefixes] = {}
        self._backups: dict[str, _Backup] = {}
        # The roles of the entries that calls change, and the classes of the objects that they make.
        self._changed: set[str] = set()
        self._kinds: set[type] = set()
        # For each trace: the roles that it was the first to change, and the text of an outline of
        # their entries until then. A checkpoint from before that does not have them.
        self._firsts: list[tuple[set[str], str]] = []
        # How many of the roots that were added later the outlines of the backups have.
        self._extended = 0
        self._restored_aside = 0

    # Following the state

    def _arrange(self, scopes: tuple[Scope, ...], given: Mapping[str, Declaration] | None) -> None:
        """Makes the parameters those of the scopes, declared as `given` if a program needs that."""
        if scopes == self._scopes and (given is None or given is self._declarations):
            return
        live, wanted = self._bindings.live, {}
        for level, scope in enumerate(scopes):
            for each in scope.parameters:
                old = live.get(each.name)
                if given is not None:
                    wanted[each.name] = given[each.name], each
                elif old and old[1] is each:
                    wanted[each.name] = old
                else:
                    new = each.declare(functools.partial(self._varying.find_sizes, level, scope))
                    wanted[each.name] = old[0] if old and fits(old[0], each, new) else new, each
        self._scopes = ()
        self._bindings.arrange(self, wanted, self._set_aside)
        self._scopes, self._declarations = scopes, given

    def _follow(self) -> None:
        with self._lock:
            if not self._is_in_call:
                self._arrange(self._state.follow(), None)

    def _set_aside(self, names: Collection[str]) -> None:
        for tag, covers, verify_only, has_backup in self._native.tags():
            if tag in self._prefixes and (leaving := [x for x in covers if x in names]):
                for name in leaving if has_backup else ():
                    value = None if verify_only else self._native.peek(tag, name)
                    self._backups[tag].aside[name] = value
                self._native.cover([x for x in covers if x not in names], tag)
        self._known_tags = {}

    def _list_covered(self, tag: str) -> list[str]:
        prefixes, live = self._prefixes[tag], self._bindings.live
        names = list(self._canonical.items())
        names += ((x.name, name) for name, (_, each) in live.items() for x in each.members)
        return list(dict.fromkeys(name for path, name in names if prefixes.covers(path)))

    def _list_types(self, names: Iterable[str]) -> dict[str, tuple[Any, ...]]:
        live = self._bindings.live
        return {name: _type_of(live[name][1]) for name in names if name in live}

    def _list_settings(self, *, with_optimizers: bool) -> set[str]:
        """The roles of the numbers in the arguments' objects, and in optimizers' groups."""
        given, roles = Prefixes(tuple(self._state.objects)), set[str]()
        for holder in (x for scope in self._scopes for x in scope.snapshot.holders):
            is_group = with_optimizers and holder.role.endswith(".param_groups.*")
            if is_group or (not holder.is_fixed and given.covers(holder.path)):
                named = ((key, x) for key, x in holder.entries.items() if type(key) is str)
                roles.update(role_of(holder.role, key) for key, x in named if _has_numbers(x))
        return roles

    def _outline(self, prefixes: Prefixes, settings: Collection[str] = ()) -> Kept:
        snapshots = [scope.snapshot for scope in self._scopes]
        return replace(outline.take(snapshots, prefixes, self._changed), settings=settings)

    @contextmanager
    def _returning(self, kept: Kept | None, prefixes: Prefixes) -> Iterator[None]:
        """Brings back the Python state, and undoes that if the block fails."""
        self._follow()
        with ExitStack() as undo:
            for each in (*self._list_lacking(kept), kept) if kept else ():
                undo.enter_context(self._applying(each, prefixes))
            yield

    def _list_lacking(self, kept: Kept) -> Iterator[Kept]:
        """Outlines of the entries that calls began to change only after `kept` was saved."""
        # One that lacks even what the example changes is from another function.
        if self._firsts[0][0].issubset(kept.changed):
            for roles, text in reversed(self._firsts):
                if lacking := roles.difference(kept.changed):
                    yield replace(outline_text.read(text), changed=lacking)

    @contextmanager
    def _applying(self, kept: Kept, prefixes: Prefixes) -> Iterator[None]:
        state, snapshots = self._state, [scope.snapshot for scope in self._state.follow()]
        roots = Variables(state.roots.variables.target), Dictionary(state.objects)
        change = Return(kept, prefixes, roots, snapshots, self._kinds, with_grads=state.with_grads)
        try:
            change.apply()
            yield
        except BaseException:
            change.undo()
            raise

    def _resolve(self, name: str) -> str:
        self._follow()
        return super()._resolve(name)

    @contextmanager
    def _using(
        self, names: Collection[str] | None = None, *, writes: Iterable[str] = ()
    ) -> Iterator[_store.Store]:
        with self._lock:
            self._follow()
            try:
                with super()._using(names, writes=writes) as native:
                    yield native
            finally:
                self._bindings.note_writes(writes, self._canonical)

    @contextmanager
    def _prepared(self, call: Call, declarations: Mapping[str, Declaration]) -> Iterator[None]:
        """Surrounds the loading or the call of a program that has these declarations."""
        self._arrange(call.scopes[:PASSED], declarations)
        self._is_in_call = True
        try:
            yield
        finally:
            self._is_in_call = False

    def _note_changes(self, roles: Iterable[str], kinds: Iterable[type]) -> None:
        """Comes between a trace and its first call."""
        new, added = set(roles) - self._changed, self._state.roots.added[self._extended :]
        if not self._firsts:
            self._firsts.append((new, ""))
        elif new or added:
            fresh = self._outline(Prefixes(None))
            self._firsts.append((new, outline_text.write(replace(fresh, changed=new))))
            for kept in (backup.kept for backup in self._backups.values() if backup.kept):
                outline.extend(kept, fresh, added)
        self._extended += len(added)
        self._changed.update(new)
        self._kinds.update(kinds)

    @property
    def parameters(self) -> dict[str, ParameterInfo]:
        self._follow()
        return super().parameters

    @property
    def tags(self) -> dict[str, TagInfo]:
        with self._lock:
            self._follow()
            tags = super().tags
            for tag in self._prefixes:
                backup, info = self._backups.get(tag), tags[tag]
                covers = (*info.covers, *backup.aside) if backup else self._list_covered(tag)
                tags[tag] = replace(info, covers=tuple(covers))
            return tags

    @property
    def stats(self) -> Stats:
        stats = super().stats
        return replace(stats, restore_bytes=stats.restore_bytes + self._restored_aside)

    # Tags

    def declare_tag(
        self,
        tag: str,
        covers: Iterable[str] | None = None,
        *,
        verify_only: bool = False,
        place: Place = "host",
    ) -> None:
        """As for any store, but a name covers all that is below it, also what appears later."""
        if isinstance(covers, str):
            raise TypeError(f"expected several names, but got {covers!r}; put it in a list")
        prefixes = Prefixes(None if covers is None else tuple(covers))
        with self._lock:
            self._follow()
            self._state.check_prefixes(
                tag, [x for x in prefixes.names or () if x not in self._canonical]
            )
            if self._prefixes.get(tag, prefixes) != prefixes:
                raise Error(f"tag {tag!r} is declared already, and covers other names")
            known = super().tags.get(tag) if tag in self._prefixes else None
            super().declare_tag(
                tag, known.covers if known else [], verify_only=verify_only, place=place
            )
            self._prefixes[tag] = prefixes

    def backup(self, tag: str) -> None:
        if tag not in self._prefixes:
            super().backup(tag)
            return
        with self._using() as native:
            names, is_verified = self._list_covered(tag), self._describe_tag(tag).verify_only
            settings = self._list_settings(with_optimizers=False)
            kept = None if is_verified else self._outline(self._prefixes[tag], settings)
            native.backup_over(names, tag)
            self._backups[tag] = _Backup(kept, self._list_types(names))

    def _require_types(self, tag: str, backup: _Backup) -> None:
        now = {x.name: x for scope in self._state.follow() for x in scope.parameters}
        for name, old in backup.types.items():
            new = _type_of(now[name]) if name in now else None
            if new != old:
                raise Error(
                    f"tag {tag!r} holds {name!r} as {_spell(old)}, but something other than a call "
                    f"has made it {_spell(new)}"
                )
            if name in backup.aside and backup.aside[name] is None:
                raise Error(f"tag {tag!r} is verify_only, and {name!r} has been replaced since")

    def restore(self, tag: str) -> None:
        with self._lock:
            if (backup := self._backups.get(tag)) is None:
                super().restore(tag)
                return
            with self._returning(backup.kept, self._prefixes[tag]):
                self._require_types(tag, backup)
                self._follow()
            self._known_tags = {}
            super().restore(tag)
            with self._using(writes=list(backup.aside)) as native:
                for name, value in backup.aside.items():
                    assert value is not None
                    native.write(name, value)
                    self._restored_aside += self._bindings.live[name][1].memory.nbytes

    def copy(self, source: str, target: str) -> None:
        with self._lock:
            backup = self._backups.get(source)
            if target not in self._prefixes or source == target:
                super().copy(source, target)
                return
            self._follow()
            tags, wanted = super().tags, self._list_covered(target)
            if backup is None:
                self._native.copy_over(wanted, source, target)
                self._backups[target] = _Backup(None, self._list_types(wanted))
                return
            if lacking := set(wanted) - set(self._list_covered(source)):
                raise Error(
                    f"tag {source!r} does not cover {min(lacking)!r}, which {target!r} does"
                )
            prefixes = self._prefixes[target]

            def select(values: Mapping[str, Any]) -> dict[str, Any]:
                return {x: y for x, y in values.items() if x in wanted or prefixes.covers(x)}

            names = list(select(dict.fromkeys(tags[source].covers)))
            self._native.copy_over(names, source, target)
            aside, kept = select(backup.aside), backup.kept
            if tags[target].verify_only:
                aside, kept = dict.fromkeys(aside), None
            self._backups[target] = _Backup(kept, select(backup.types), aside)

    def drop(self, tag: str) -> None:
        with self._lock:
            super().drop(tag)
            self._backups.pop(tag, None)

    def peek(self, tag: str, name: str) -> Tensor:
        with self._lock:
            self._follow()
            value = self._backups[tag].aside.get(name) if tag in self._backups else None
            return super().peek(tag, name) if value is None else Tensor(value.copy())

    def _require_nothing_aside(self, tags: Iterable[str], advice: str) -> None:
        self._follow()
        for tag in tags:
            for name in self._backups[tag].aside if tag in self._backups else ():
                raise Error(
                    f"tag {tag!r} holds {name!r} from before it changed its shape or left; {advice}"
                )

    def changes(self, src_tag: str, dst_tag: str) -> Patch:
        with self._lock:
            self._require_nothing_aside((src_tag, dst_tag), "a patch cannot say that")
            return super().changes(src_tag, dst_tag)

    # Checkpoints

    def _add_metadata(self, options: dict[str, Any]) -> dict[str, Any]:
        tags = list(self._backups) if options.get("tags", True) else []
        self._require_nothing_aside(tags, "drop the tag, or save with tags=False")
        # As an optimizer's `state_dict` does, a checkpoint has the rate, whoever schedules that.
        settings = self._list_settings(with_optimizers=True)
        if not self._changed and not settings:
            return options
        outlines = {f"{_METADATA}.{tag}": self._backups[tag].kept for tag in tags}
        outlines[_METADATA] = self._outline(Prefixes(None), settings)
        texts = {key: outline_text.write(kept) for key, kept in outlines.items() if kept}
        return options | {"metadata": {**(options.get("metadata") or {}), **texts}}

    def save(self, path: _files.FilePath, **options: Any) -> None:
        with self._lock:
            super().save(path, **self._add_metadata(options))

    def save_in_background(self, path: _files.FilePath, **options: Any) -> Future[None]:
        with self._lock:
            return super().save_in_background(path, **self._add_metadata(options))

    def _prepare_to_load(self, tag: str, names: Sequence[str]) -> None:
        info, backup = super().tags[tag], self._backups.get(tag)
        if backup and (backup.aside or set(names) != set(info.covers)):
            raise Error(
                f"tag {tag!r} holds other tensors than the checkpoint has for it; drop it first"
            )
        self._native.cover(names, tag)

    def load(self, checkpoint: Checkpoint | _files.FilePath, **options: Any) -> LoadReport:
        if not isinstance(checkpoint, Checkpoint):
            checkpoint = open_checkpoint(checkpoint, rename=options.pop("rename", None))
        metadata, into = checkpoint.metadata, options.get("tag")

        def read(key: str) -> Kept | None:
            return outline_text.read(metadata[key]) if key in metadata else None

        kept = read(_METADATA)
        with self._lock, ExitStack() as undo:
            self._follow()
            # Later backups and checkpoints need what calls have changed in an earlier run too.
            self._note_changes(kept.changed if kept else (), ())
            undo.enter_context(self._returning(kept if into is None else None, Prefixes(None)))
            self._follow()
            saved = {into: checkpoint} if into is not None else checkpoint.tags
            filled = {}
            for tag in saved.keys() & self._prefixes.keys():
                names = [x for x in self._list_covered(tag) if into or x in saved[tag].tensors]
                self._prepare_to_load(tag, names)
                filled[tag] = _Backup(
                    kept if into else read(f"{_METADATA}.{tag}"), self._list_types(names)
                )
            report = super().load(checkpoint, **options)
            self._backups.update({x: y for x, y in filled.items() if x not in report.missing_tags})
            if into is None:
                self._bindings.note_writes(
                    set(self._bindings.live) - set(report.missing), self._canonical
                )
            return report
