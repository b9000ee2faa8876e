"""Writes an outline as JSON for a checkpoint's metadata, and reads it back.

Only the entries that calls change are written, with the objects that lead to them. A value is a
JSON constant, or a list that starts with its kind, as `["torch", "float32"]` or `["at",
"fc.weight"]`. Reading runs no code and imports nothing. docs/reference/formats.md has the format.
"""

import enum
import json
from collections.abc import Collection, Iterator
from typing import Any

import numpy
import torch

from ballast._error import Error
from ballast.frontend._state.holders import role_of
from ballast.frontend._state.outline import (
    Kept,
    Outline,
    Part,
    Reference,
    Unsaved,
    describe_unsaved,
    name_of,
)

_VERSION = 1


def _encode(value: Any, path: str) -> Any:
    if type(value) in (type(None), bool, int, float, str):
        return value
    if isinstance(value, Reference):
        return ["at", value.path]
    if isinstance(value, torch.dtype):
        return ["torch", str(value).removeprefix("torch.")]
    if isinstance(value, torch.device):
        return ["device", str(value)]
    if type(value) in (tuple, list, dict):
        items = value.items() if type(value) is dict else value
        return [type(value).__name__, *(_encode(item, path) for item in items)]
    # Only a list that calls append to has tensors that are not in the store.
    if type(value) is torch.Tensor:
        data = value.detach().flatten().contiguous().view(torch.uint8).numpy().tobytes()
        return ["tensor", *(_encode(x, path) for x in (value.dtype, tuple(value.shape), data))]
    if type(value) is bytes:
        return ["bytes", value.hex()]
    if isinstance(value, enum.Enum):
        return ["enum", path, name_of(type(value)), value.name]
    if isinstance(value, (numpy.number, numpy.bool_)):
        return ["numpy", value.dtype.str, value.tobytes().hex()]
    if type(value) is complex:
        return ["complex", value.real, value.imag]
    if isinstance(value, (int, float)):
        return float(value) if isinstance(value, float) else int(value)
    if isinstance(value, Unsaved):
        return ["other", value.path, value.kind]
    return ["other", path, describe_unsaved(value)]


def _encode_part(part: Part, changed: Collection[str], *, is_whole: bool) -> list[Any]:
    entries = []
    for key, value in part.entries:
        is_state = is_whole or role_of(part.role, key) in changed
        if isinstance(value, Outline):
            parts = [_encode_part(each, changed, is_whole=is_state) for each in value.parts]
            layout = value.layout and _encode(value.layout, value.path)
            # An object with no such entries now still has to lose those that appear later.
            if is_state or any(kept or f"{role}." in changed for _, role, kept in parts):
                outline = ["object", value.path, name_of(value.kind), layout, parts]
                entries.append([_encode(key, part.path), outline])
        elif is_state:
            entries.append([_encode(key, part.path), _encode(value, part.path)])
    return [part.path, part.role, entries]


def write(kept: Kept) -> str:
    # The role of a holder that has a changed entry is added with a dot.
    changed = {*kept.changed, *(role.rpartition(".")[0] + "." for role in kept.changed)}
    changed.update(kept.settings)
    parts = [_encode_part(x, changed, is_whole=False) for x in (kept.variables, kept.objects)]
    roles = sorted(kept.changed), sorted(kept.settings)
    return json.dumps([_VERSION, *parts, *roles], separators=(",", ":"))


def _list_enums(base: Any) -> Iterator[Any]:
    """The classes that are defined already. One that replaces another of its name comes first."""
    for kind in reversed(base.__subclasses__()):
        yield kind
        yield from _list_enums(kind)


def _decode(value: Any) -> Any:
    match value:
        case None | bool() | int() | float() | str():
            return value
        case ["at", str(path)]:
            return Reference(path)
        case ["torch", str(name)] if isinstance(vars(torch).get(name), torch.dtype):
            return vars(torch)[name]
        case ["device", str(name)]:
            return torch.device(name)
        case ["tuple" | "list" | "dict" as kind, *items]:
            return {"tuple": tuple, "list": list, "dict": dict}[kind](map(_decode, items))
        case ["tensor", dtype, shape, data]:
            elements = torch.tensor(list(_decode(data)), dtype=torch.uint8)
            return elements.view(_decode(dtype)).reshape(_decode(shape))
        case ["bytes", str(digits)]:
            return bytes.fromhex(digits)
        case ["enum", str(path), str(kind), name]:
            members = (
                x.__members__.get(name) for x in _list_enums(enum.Enum) if name_of(x) == kind
            )
            return next((x for x in members if x is not None), Unsaved(path, f"{kind} {name}"))
        case ["numpy", str(dtype), str(digits)]:
            return numpy.frombuffer(bytes.fromhex(digits), dtype, count=1)[0]
        case ["complex", float(real), float(imaginary)]:
            return complex(real, imaginary)
        case ["other", str(path), str(kind)]:
            return Unsaved(path, kind)
        case ["object", str(path), str(kind), layout, [_, *_] as parts]:
            return Outline(path, kind, parts=list(map(_decode_part, parts)), layout=_decode(layout))
    raise ValueError(value)


def _decode_part(part: Any) -> Part:
    path, role, entries = part
    return Part(str(path), str(role), [(_decode(key), _decode(value)) for key, value in entries])


def read(text: str) -> Kept:
    try:
        version, *members = json.loads(text)
        if type(version) is int and version > _VERSION:
            raise Error(f"the Python state in the checkpoint has version {version}; update Ballast")
        variables, objects, changed, settings = members
        return Kept(_decode_part(variables), _decode_part(objects), set(changed), set(settings))
    except Error:
        raise
    except (ValueError, TypeError, RuntimeError) as error:
        raise Error(f"the Python state in the checkpoint is damaged: {error}") from None
