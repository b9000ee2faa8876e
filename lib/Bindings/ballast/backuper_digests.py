"""The single tag that keeps hashes and no data."""

from collections import Counter

import torch

from ballast._error import Error
from ballast.backuper_hints import History, broken_promise
from ballast.backuper_memory import Layout, Mover
from ballast.backuper_source import Live, Sharding, Source


class DigestTag:
    """A live tensor's version is its digest."""

    def __init__(self, tag: str, mover: Mover, history: History, check_skipped: bool) -> None:
        self._tag = tag
        self._mover = mover
        self._history = history
        self._check_skipped = check_skipped
        self._saved: dict[str, tuple[object, Layout, Sharding | None]] | None = None
        self.totals: Counter[str] = Counter()

    def names(self) -> list[str]:
        # Trainers look their tag up here before its first backup.
        return [self._tag]

    def held_bytes(self) -> int:
        return 0

    def backup(self, tag: str, source: Source) -> None:
        self._require(tag)
        digests = self._digests(source)
        self._saved = {
            name: (digests[live], live.layout, source.shardings.get(name))
            for name, live in source.by_name.items()
        }

    def restore(self, tag: str, source: Source) -> None:
        self._require(tag)
        if self._saved is None:
            raise Error(f"tag {tag!r} holds no backup; call backup({tag!r}) first")
        for name in source.by_name:
            if name not in self._saved:
                raise Error(f"tensor {name!r} was not in the source when {tag!r} was backed up")
        for name, (_, layout, sharding) in self._saved.items():
            if name not in source.by_name:
                raise Error(f"tensor {name!r} has left the source since {tag!r} was backed up")
            source.require_type(name, layout, sharding, tag)

        digests = self._digests(source)
        changed = [
            name for name, live in source.by_name.items() if digests[live] != self._saved[name][0]
        ]
        if changed:
            others = f" and {len(changed) - 1} more have" if changed[1:] else " has"
            raise Error(
                f"tensor {changed[0]!r}{others} changed since {tag!r} was backed up, and with "
                "single_tag there is no data to bring back"
            )

    def get(self, tag: str, source: Source) -> dict[str, torch.Tensor]:
        self.restore(tag, source)
        return {name: tensor.detach() for name, tensor in source.yielded.items()}

    def copy(self, src_tag: str, dst_tag: str) -> None:
        self._require(src_tag)
        self._require(dst_tag)

    def drop(self, tag: str) -> None:
        self._require(tag)
        self._saved = None

    def _require(self, tag: str) -> None:
        if tag != self._tag:
            raise Error(f"unknown tag {tag!r}; this backuper has the single tag {self._tag!r}")

    def _digests(self, source: Source) -> dict[Live, object]:
        promised = self._history.promised(source)
        known = self._history.unchanged(promised)
        hashed = [live for live in source.tensors if self._check_skipped or live not in known]
        digests: dict[Live, object] = dict(zip(hashed, self._mover.hash(hashed), strict=True))
        self.totals["hashed"] += sum(live.layout.nbytes for live in hashed)
        for live, digest in known.items():
            if digests.setdefault(live, digest) != digest:
                self._history.mark_written()
                raise broken_promise(live.names[0])
        self._history.record(digests, promised)
        return digests
