"""Calls compiled functions. Their signatures come from the JSON manifest of the program."""

import ctypes
import functools
import importlib
import json
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Literal, TypeAlias

from ballast import _dtypes, _interop
from ballast._error import Error
from ballast._store import Array, CallArguments, Executable
from ballast._tensor import Tensor

Kernel: TypeAlias = Callable[..., Sequence[object] | None]


@dataclass(frozen=True)
class ValueType:
    """The type of an argument or a result. A dynamic size is None."""

    kind: Literal["tensor", "scalar", "reference"]
    dtype: str
    shape: tuple[int | None, ...]
    signless: bool = field(default=False, repr=False)


@dataclass(frozen=True)
class Signature:
    arguments: tuple[ValueType, ...]
    results: tuple[ValueType, ...]


def _parse_types(values: list[dict[str, Any]]) -> tuple[ValueType, ...]:
    return tuple(
        ValueType(
            value["kind"],
            _dtypes.NAMES[value["element"]],
            tuple(None if size < 0 else size for size in value.get("shape", ())),
            value.get("signless", False),
        )
        for value in values
    )


def _to_argument(value: object, wanted: ValueType, subject: str) -> Array:
    if wanted.kind == "reference":
        return _interop.to_array(value, subject, shared=True)
    element = _dtypes.element_of(wanted.dtype)
    array = _interop.to_value(value, element, subject, signless=wanted.signless)
    if wanted.kind == "scalar" and array.device >= 0:
        raise Error(f"{subject} is a scalar, which has to be a number or in host memory")
    return array


def _choose_kernels(names: list[str], kernels: Mapping[str, Kernel]) -> tuple[Kernel, ...]:
    for name in names:
        if name not in kernels:
            raise Error(f"the program invokes kernel {name!r}, which `kernels` lacks")
        if not callable(kernels[name]):
            raise TypeError(f"kernel {name!r} is not callable")
    return tuple(kernels[name] for name in names)


@functools.cache
def _find_torch_parallel_for() -> int:
    # A library's handle also finds the symbols of the libraries that it needs.
    library = ctypes.CDLL(importlib.import_module("torch._C").__file__)
    if not hasattr(library, "torch_parallel_for"):
        raise Error("this PyTorch cannot lend its threads; it needs version 2.10 or later")
    return ctypes.cast(library.torch_parallel_for, ctypes.c_void_p).value or 0


def _forget_operands(raised: BaseException) -> None:
    """Clears the variables of a failed kernel, whose tensors point to memory that is freed."""
    pending: list[BaseException | None] = [raised]
    seen = set()
    while pending:
        if (error := pending.pop()) is not None and id(error) not in seen:
            seen.add(id(error))
            traceback.clear_frames(error.__traceback__)
            pending += [error.__cause__, error.__context__]


class Program:
    """Machine code whose parameters and tags are in a store. `Store.load_program` makes one."""

    __module__ = "ballast"

    def __init__(
        self,
        executable: Executable,
        remarks: list[str],
        using_store: Callable[..., AbstractContextManager[object]],
        kernels: Mapping[str, Kernel],
        torch_threads: bool,
    ) -> None:
        self._kernels = _choose_kernels(executable.kernels(), kernels)
        if torch_threads:
            executable.use_torch_threads(_find_torch_parallel_for())
        manifest = json.loads(executable.manifest())
        entries = manifest.get("entries", [])
        names = self._parameters = tuple(each["name"] for each in manifest.get("parameters", []))
        # The parameters that each function may write, so that autograd can be told after a call.
        self._writes = {
            entry["name"]: tuple(names[at] for at in entry.get("writes", range(len(names))))
            for entry in entries
        }
        self._executable = executable
        self._using_store = using_store
        self.remarks = remarks
        """The warnings and remarks of the passes that compiled the program."""
        self.functions: Mapping[str, Signature] = MappingProxyType(
            {
                entry["name"]: Signature(
                    _parse_types(entry.get("arguments", [])), _parse_types(entry.get("results", []))
                )
                for entry in entries
            }
        )
        """The signature of each public function, by name."""
        self._refs = {
            name: [at for at, kind in enumerate(each.arguments) if kind.kind == "reference"]
            for name, each in self.functions.items()
        }

    def call(self, function: str, /, *arguments: _interop.Value) -> list[Tensor]:
        """Runs a function. References are written in place, and results are on the host."""
        if function not in self.functions:
            raise Error(f"the program has no function {function!r}; it has {list(self.functions)}")
        types = self.functions[function].arguments
        if len(arguments) != len(types):
            raise Error(
                f"function {function!r} takes {len(types)} argument{'s' * (len(types) != 1)}, "
                f"but was given {len(arguments)}"
            )

        def convert(index: int) -> Array:
            return _to_argument(arguments[index], types[index], f"argument {index} of {function!r}")

        torch = sys.modules.get("torch")
        arrays = CallArguments(
            arguments, (torch.Tensor, torch.nn.Parameter) if torch else (), convert
        )
        refs = self._refs[function]
        raised: list[BaseException] = []
        try:
            with self._using_store(self._parameters, writes=self._writes[function]):
                results = self._executable.call(function, arrays, refs, self._kernels, raised)
        except Error as error:
            if not raised:
                raise
            _forget_operands(raised[0])
            if not isinstance(raised[0], Exception):
                raise raised.pop() from None
            raise error from raised.pop()
        finally:
            _interop.note_writes(arguments[index] for index in refs)
        return [Tensor(result) for result in results]
