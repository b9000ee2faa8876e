"""The tags of a `Store` that were declared over all parameters, and so cover later ones too.

A tag that holds a backup has no value for a parameter that is bound afterwards. Such a parameter is
*uncovered* until the tag's next backup.
"""

from collections.abc import Collection, Iterable, Mapping

from ballast import _store


class OpenTags:
    def __init__(self, native: _store.Store) -> None:
        self._native = native
        # For each tag: what it covered when it was declared, and what was bound later.
        self._first: dict[str, list[str]] = {}
        self._later: dict[str, dict[str, None]] = {}
        self._uncovered: dict[str, list[str]] = {}

    def open(self, tag: str, covers: list[str]) -> None:
        if tag not in self._first:
            self._first[tag], self._later[tag], self._uncovered[tag] = covers, {}, []

    def uncovered(self, tag: str) -> list[str]:
        return self._uncovered.get(tag, [])

    def covered(self, tag: str) -> list[str] | None:
        """None for a tag that is not open."""
        return self._all_but(tag, self._uncovered[tag]) if tag in self._first else None

    def _all_but(self, tag: str, lacking: Iterable[str]) -> list[str]:
        left_out = set(lacking)
        return [name for name in (*self._first[tag], *self._later[tag]) if name not in left_out]

    def extend(self, names: Collection[str] = ()) -> None:
        """Adds parameters. A tag that holds no backup covers all of its own at once."""
        for tag, _, _, has_backup in self._native.tags() if self._first else ():
            if tag in self._first:
                known = {*self._first[tag], *self._later[tag]}
                added = [name for name in dict.fromkeys(names) if name not in known]
                self._later[tag].update(dict.fromkeys(added))
                self._uncovered[tag] += added
                if self._uncovered[tag] and not has_backup:
                    self._cover_all_but(tag, [])

    def _cover_all_but(self, tag: str, lacking: list[str]) -> None:
        self._native.cover(self._all_but(tag, lacking), tag)
        self._uncovered[tag] = lacking

    def backup(self, tag: str) -> None:
        """For a tag that has uncovered parameters."""
        self._native.backup_over(self._all_but(tag, []), tag)
        self._uncovered[tag] = []

    def copy(self, source: str, target: str, offered: Collection[str]) -> None:
        """The target gets those of its later parameters that are `offered`."""
        has = set(offered)
        lacking = [name for name in self._later.get(target, ()) if name not in has]
        if source == target or lacking == self.uncovered(target):
            self._native.copy(source, target)
            return
        self._native.copy_over(self._all_but(target, lacking), source, target)
        self._uncovered[target] = lacking

    def compare(self, saved: Mapping[str, Collection[str]]) -> dict[str, list[str]]:
        """What each saved tag leaves uncovered, where that is not what the store's does now."""
        lacking = {
            tag: [name for name in self._later[tag] if name not in names]
            for tag, names in saved.items()
            if tag in self._first
        }
        return {tag: names for tag, names in lacking.items() if names != self._uncovered[tag]}

    def make_room(self, lacking: Mapping[str, list[str]]) -> None:
        """Empties the tags of `compare`, and has them cover what the saved ones do."""
        for tag, names in lacking.items():
            self._native.drop(tag)
            self._cover_all_but(tag, names)
