"""Backups and restores of a whole run.

A backup takes each entry's state apart. The tensors go to the engine like any others, and the tag
keeps an outline of the rest. A restore picks memory for each tensor of the tag, has the engine fill
it, and hands each entry its state around that memory.
"""

import weakref
from collections.abc import Callable
from typing import Any

from ballast import _interop, _nested
from ballast._error import Error
from ballast._manifest import STATE, Leaf, Part
from ballast.backuper._contents import Tag
from ballast.backuper._engine import Engine
from ballast.backuper._promises import Promises
from ballast.backuper._run.entries import Entry
from ballast.backuper._run.mapping import Run, as_torch, describe_leaf, is_within
from ballast.backuper._run.optimizers import GradientsEntry
from ballast.backuper._run.targets import Outlines, Targets
from ballast.backuper._run.values import ValueEntry, list_containers, reuse
from ballast.backuper._source import Reader, Source
from ballast.backuper._tags import DataTags, Only, describe_tag


class RunTags(DataTags):
    def __init__(self, run: Run, reader: Reader, engine: Engine, promises: Promises) -> None:
        super().__init__(reader, engine, promises)
        self.run = run

    def read_live(self, only: Only, *, to_save: bool = False) -> tuple[Source, Outlines]:
        entries = [x for x in self.run.entries(only).values() if x.is_saved or not to_save]
        readings = self.run.read_all(entries)
        values: dict[str, Any] = {}
        for reading in readings.values():
            if not values.keys().isdisjoint(reading.tensors):
                raise Error(f"two tensors are named {min(values.keys() & reading.tensors)!r}")
            values.update(reading.tensors)
        source = self._reader.read_these({name: as_torch(name, x) for name, x in values.items()})

        def describe(name: str, entry: Entry) -> Leaf:
            leaf, wrapping = describe_leaf(name, values[name]), source.wrappings.get(name)
            # A run that resumes has its parameters, but has to make other wrappers anew.
            is_needed = wrapping and not entry.is_fixed(name)
            return leaf._replace(wrapper=wrapping.describe()) if wrapping and is_needed else leaf

        parts, containers = {}, {}
        for entry in entries:
            state, outline, tensors = readings[entry.key]
            leaves = {name: describe(name, entry) for name in tensors}
            parts[entry.key] = Part(outline, leaves, entry.take_notes(state))
            if isinstance(entry, ValueEntry):
                containers[entry.key] = list_containers(state)
        arrays = {name: weakref.ref(x) for name, x in values.items() if _interop.is_numpy(x)}
        return source, Outlines(parts, only is not None, source.survey, arrays, containers)

    def _match(self, outlines: Outlines, name: str) -> tuple[list[tuple[Entry, Part]], list[Any]]:
        """The entry for each part, in turn, and the slots of the values that are to go away."""
        entries, matched = self.run.entries(), []
        for key, part in outlines.parts.items():
            entry = entries.pop(key, None)
            if "path" in part.notes and not isinstance(entry, ValueEntry):
                if entry and name == STATE:
                    raise Error(f"entry {key!r} is an object, but the checkpoint has a plain value")
                entry = self.run.vacant_entry(key, part.notes["path"])
                entries = {each: x for each, x in entries.items() if not is_within(each, [key])}
            elif part.notes.get("is_object") and (entry is None or isinstance(entry, ValueEntry)):
                raise Error(
                    f"{describe_tag(name)} has the state of {key!r}, but that object is gone"
                )
            matched += [(entry, part)] if entry else []
        added = []
        for key, entry in entries.items():
            if isinstance(entry, GradientsEntry):
                # A file has no gradients.
                if key.removesuffix(".grad") in outlines.parts:
                    matched.append((entry, Part(["dict"], {})))
            elif not outlines.is_partial:
                if not isinstance(entry, ValueEntry):
                    raise Error(f"entry {key!r} was not there when {name!r} was backed up")
                added.append(entry.slot)
        return sorted(matched, key=lambda pair: pair[0].turn), added

    def prepare_restore(self, tag: Tag, name: str) -> Callable[[], None]:
        outlines, subject = tag.outlines or Outlines({}, True), describe_tag(name)
        matched, added = self._match(outlines, name)
        readings = self.run.read_all(entry for entry, _ in matched)
        targets, states = Targets(tag, outlines, subject), {}
        for entry, part in matched:
            for each, leaf in part.leaves.items():
                targets.keep(each, leaf, readings[entry.key].tensors.get(each), entry)
        for entry, part in matched:
            live = readings[entry.key]
            tensors = {
                each: targets.pick(each, leaf, live.tensors.get(each), entry)
                for each, leaf in part.leaves.items()
            }
            states[entry.key] = _nested.put_together(part.outline, tensors)
            entry.check(states[entry.key], live.state, part, subject, is_load=name == STATE)
        source = self._reader.read_these(targets.tensors)
        containers = outlines.containers if outlines.survey else self.run.find_given(readings)

        def hand_over() -> None:
            for entry, part in matched:
                state = reuse(states[entry.key], containers.get(entry.key, {}))
                entry.write(state, readings[entry.key].state, part)
            for slot in reversed(added):
                slot.clear()
            self._engine.wait()

        return self._prepare_writes(source, tag, name, hand_over)
