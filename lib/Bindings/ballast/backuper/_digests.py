"""The single tag that keeps hashes and no data."""

from dataclasses import dataclass
from typing import NoReturn

import torch

from ballast import _wrappers
from ballast._error import Error
from ballast.backuper._engine import Engine
from ballast.backuper._promises import Promises
from ballast.backuper._source import Reader, Source, require_names
from ballast.backuper._survey import Layout
from ballast.backuper._tags import Only, require_whole


@dataclass(frozen=True)
class _Saved:
    names: dict[str, None]
    wrappings: dict[str, _wrappers.Wrapping]
    # By part.
    layouts: dict[str, Layout]
    digests: dict[str, int]


class DigestTag:
    def __init__(
        self, tag: str, reader: Reader, engine: Engine, promises: Promises, check_skipped: bool
    ) -> None:
        self._tag = tag
        self._reader = reader
        self._engine = engine
        self._promises = promises
        self._check_skipped = check_skipped
        self._saved: _Saved | None = None
        # The digest of each part at the last op.
        self._last: dict[str, int] = {}

    def names(self) -> list[str]:
        # Trainers look their tag up here before its first backup.
        return [self._tag]

    def stats(self) -> tuple[int, int, int, int, int]:
        return self._engine.native.stats()

    def backup(self, tag: str, only: Only = None) -> None:
        require_whole(only)
        self._require(tag)
        source = self._reader.read()
        layouts = {part: slot.place.layout for part, slot in source.survey.by_name.items()}
        digests = self._digests(source)
        self._saved = _Saved(dict.fromkeys(source.names), source.wrappings, layouts, digests)

    def restore(self, tag: str) -> None:
        self._verify(tag)

    def get(self, tag: str, read_only: bool, only: Only = None) -> dict[str, torch.Tensor]:
        require_whole(only)
        source = self._verify(tag)
        return {name: x.detach() for name, x in zip(source.names, source.yielded, strict=True)}

    def copy(self, src_tag: str, dst_tag: str) -> None:
        self._require(src_tag)
        self._require(dst_tag)

    def changes(self, src_tag: str, dst_tag: str, only: Only = None) -> NoReturn:
        raise Error(f"a patch needs two tags, but the single_tag {self._tag!r} keeps no data")

    def drop(self, tag: str) -> None:
        self._require(tag)
        self._saved = None

    def _require(self, tag: str) -> None:
        if tag != self._tag:
            raise Error(f"unknown tag {tag!r}; this backuper has the single tag {self._tag!r}")

    def _verify(self, tag: str) -> Source:
        self._require(tag)
        saved = self._saved
        if saved is None:
            raise Error(f"tag {tag!r} holds no backup; call backup({tag!r}) first")
        source = self._reader.read()
        require_names(source.names, saved.names, tag)
        if left := saved.names.keys() - source.names:
            raise Error(f"tensor {min(left)!r} has left the source since {tag!r} was backed up")
        source.require_wrappings(saved.wrappings, tag)
        for part, layout in saved.layouts.items():
            source.require_type(part, layout, tag)

        changed = [x for x, digest in self._digests(source).items() if digest != saved.digests[x]]
        if changed:
            others = f" and {len(changed) - 1} more have" if changed[1:] else " has"
            raise Error(
                f"tensor {changed[0]!r}{others} changed since {tag!r} was backed up, and with "
                "single_tag there is no data to bring back"
            )
        return source

    def _digests(self, source: Source) -> dict[str, int]:
        slots = source.survey.slots
        claim = self._promises.claim(source)
        known = {slots[at]: self._last[slots[at].names[0]] for at in claim.unchanged}
        hashed = [slot for slot in slots if self._check_skipped or slot not in known]
        tensors = [(x.names[0], source.tensors[x.indices[0]], x.place) for x in hashed]
        digests = dict(zip(hashed, self._engine.hash(tensors), strict=True))
        for slot, digest in known.items():
            if digests.setdefault(slot, digest) != digest:
                raise Error(
                    f"tensor {slot.names[0]!r} was written without a report; "
                    "pass it to mark_written"
                )
        self._last = {part: digests[slot] for part, slot in source.survey.by_name.items()}
        self._promises.record(source, claim)
        return self._last
