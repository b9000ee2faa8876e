"""The runtime's C interface, through ctypes alone."""

import ctypes
import json
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import Any


class Tensor(ctypes.Structure):
    _fields_ = (
        ("element", ctypes.c_int),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("data", ctypes.c_void_p),
    )


class Stats(ctypes.Structure):
    _fields_ = (
        ("backup_bytes", ctypes.c_int64),
        ("restore_bytes", ctypes.c_int64),
        ("copy_bytes", ctypes.c_int64),
        ("snapshot_peak_bytes", ctypes.c_int64),
        ("transfer_nanoseconds", ctypes.c_int64),
    )


class Store:
    """A store of the runtime in `build`. Failures raise RuntimeError."""

    def __init__(
        self, build: Path, device: str = "cpu", threads: int = 0, cuda_library: Path | None = None
    ) -> None:
        # Global, since programs that were compiled ahead of time call it.
        path = build.resolve() / "lib" / "libBallastRuntime.so"
        self.library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
        self.library.ballastStatusMessage.restype = ctypes.c_char_p
        self.library.ballastElementName.restype = ctypes.c_char_p
        self.library.ballastElementBytes.restype = ctypes.c_int64
        self.library.ballastElementFromName.restype = ctypes.c_bool
        self.library.ballastStoreMarkWritten.restype = ctypes.c_void_p
        self.library.ballastStoreStats.restype = Stats
        self.library.ballastResultsGet.restype = Tensor

        self.device = "cuda" if device == "cuda" else "host"
        self.handle = ctypes.c_void_p()
        if device == "cuda":
            library = bytes(cuda_library) if cuda_library else None
            self.call("ballastStoreCreateCuda", library, ctypes.byref(self.handle))
        else:
            self.call("ballastStoreCreateHost", threads, ctypes.byref(self.handle))

    def close(self) -> None:
        self.library.ballastStoreRelease(self.handle)

    def check(self, status: int | None) -> None:
        if status:
            message = self.library.ballastStatusMessage(ctypes.c_void_p(status)).decode()
            self.library.ballastStatusRelease(ctypes.c_void_p(status))
            raise RuntimeError(message)

    def call(self, name: str, *arguments: Any) -> None:
        function = getattr(self.library, name)
        function.restype = ctypes.c_void_p
        self.check(function(*arguments))

    def declare(
        self,
        parameters: dict[str, tuple[str, Sequence[int]]],
        tags: Iterable[str],
        *,
        frozen: Container[str] = (),
        verify_only: bool = False,
    ) -> None:
        """Takes each parameter's element type and shape. The tags cover them all."""
        covers = list(range(len(parameters)))
        manifest = {
            "version": 1,
            "device": self.device,
            "parameters": [
                {
                    "name": name,
                    "element": element,
                    "shape": list(shape),
                    "trainable": name not in frozen,
                }
                for name, (element, shape) in parameters.items()
            ],
            "tags": [{"name": tag, "covers": covers, "verify_only": verify_only} for tag in tags],
        }
        program = ctypes.c_void_p()
        text = json.dumps(manifest).encode()
        self.call("ballastProgramLoad", self.handle, text, None, ctypes.byref(program))
        self.library.ballastProgramRelease(program)

    def describe(self, element: str, shape: Sequence[int], address: int) -> Tensor:
        number = ctypes.c_int()
        if not self.library.ballastElementFromName(element.encode(), ctypes.byref(number)):
            raise RuntimeError(f"Ballast has no element type {element}")
        return Tensor(number, len(shape), (ctypes.c_int64 * len(shape))(*shape), address)

    def write(self, name: str, value: Tensor) -> None:
        self.call("ballastStoreWrite", self.handle, name.encode(), ctypes.byref(value))

    def bind(self, name: str, value: Tensor) -> None:
        """Writes to the memory have to be reported."""
        self.call("ballastStoreBind", self.handle, name.encode(), ctypes.byref(value), True)

    def read(self, name: str) -> int:
        """The address of the value in host memory, until the store is next used."""
        shown = Tensor()
        self.call("ballastStoreRead", self.handle, name.encode(), ctypes.byref(shown))
        return int(shown.data or 0)

    def prepare_report(self, name: str, offset: int, size: int) -> tuple[Any, ...]:
        return self.handle, name.encode(), ctypes.c_int64(offset), ctypes.c_int64(size)

    def report_writes(self, reports: Iterable[tuple[Any, ...]]) -> None:
        mark = self.library.ballastStoreMarkWritten
        for report in reports:
            if status := mark(*report):
                self.check(status)

    def report_training(self) -> None:
        self.library.ballastStoreMarkTrained(self.handle)

    def backup(self, tag: str) -> None:
        self.call("ballastStoreBackup", self.handle, tag.encode())

    def restore(self, tag: str) -> None:
        self.call("ballastStoreRestore", self.handle, tag.encode())

    def copy(self, source: str, target: str) -> None:
        self.call("ballastStoreCopy", self.handle, source.encode(), target.encode())

    def drop(self, tag: str) -> None:
        self.call("ballastStoreDrop", self.handle, tag.encode())

    def stats(self) -> Stats:
        stats: Stats = self.library.ballastStoreStats(self.handle)
        return stats

    def bytes_moved(self) -> int:
        stats = self.stats()
        return int(stats.backup_bytes + stats.restore_bytes + stats.copy_bytes)
