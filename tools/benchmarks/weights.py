"""A model's weights with named snapshots, kept by PyTorch or by Ballast."""

import ctypes
import json
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors import safe_open

TAGS = ("ref", "old", "actor")


class Model:
    """The tensors of a safetensors file, and the file's names for their types."""

    def __init__(self, path: Path) -> None:
        self.tensors: dict[str, torch.Tensor] = {}
        self.elements: dict[str, str] = {}
        with safe_open(path, framework="pt") as file:
            for name in sorted(file.keys()):
                self.tensors[name] = file.get_tensor(name).clone()
                self.elements[name] = file.get_slice(name).get_dtype()
        self.size = sum(tensor.nbytes for tensor in self.tensors.values())


def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.reshape(-1).view(torch.uint8)


def change(tensor: torch.Tensor, updates: int = 1) -> torch.Tensor:
    """Stands for optimizer steps. Each changes every byte, whatever the type."""
    if tensor.dtype == torch.bool:
        return tensor.logical_not_() if updates % 2 else tensor
    as_bytes(tensor).add_(updates % 256)
    return tensor


class Weights(Protocol):
    def backup(self, tag: str) -> None: ...

    def restore(self, tag: str) -> None: ...

    def update(self) -> None: ...

    def read(self, name: str) -> torch.Tensor: ...


class TorchWeights:
    """The usual way: a dict of CPU tensors for each tag, and a loop of `copy_`."""

    def __init__(self, model: Model) -> None:
        self.live = {name: tensor.clone() for name, tensor in model.tensors.items()}
        self.tags = {
            tag: {name: torch.empty_like(tensor) for name, tensor in self.live.items()}
            for tag in TAGS
        }

    def backup(self, tag: str) -> None:
        snapshot = self.tags[tag]
        for name, tensor in self.live.items():
            snapshot[name].copy_(tensor)

    def restore(self, tag: str) -> None:
        snapshot = self.tags[tag]
        for name, tensor in self.live.items():
            tensor.copy_(snapshot[name])

    def update(self) -> None:
        for tensor in self.live.values():
            change(tensor)

    def read(self, name: str) -> torch.Tensor:
        return self.live[name]


class BallastTensor(ctypes.Structure):
    _fields_ = (
        ("element", ctypes.c_int),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("data", ctypes.c_void_p),
    )


class BallastStats(ctypes.Structure):
    _fields_ = (
        ("backup_bytes", ctypes.c_int64),
        ("restore_bytes", ctypes.c_int64),
        ("copy_bytes", ctypes.c_int64),
        ("snapshot_peak_bytes", ctypes.c_int64),
        ("transfer_nanoseconds", ctypes.c_int64),
    )


def manifest(model: Model) -> bytes:
    parameters = [
        {"name": name, "element": model.elements[name], "shape": list(tensor.shape)}
        for name, tensor in model.tensors.items()
    ]
    tags = [{"name": tag, "covers": list(range(len(parameters)))} for tag in TAGS]
    return json.dumps(
        {"version": 1, "device": "host", "parameters": parameters, "tags": tags}
    ).encode()


class BallastWeights:
    """A host store, through the runtime's C interface."""

    def __init__(self, model: Model, build: Path, threads: int) -> None:
        self.model = model
        self.library = ctypes.CDLL(str(build.resolve() / "lib" / "libBallastRuntime.so"))
        self.library.ballastStatusMessage.restype = ctypes.c_char_p
        self.library.ballastElementFromName.restype = ctypes.c_bool
        self.library.ballastStoreStats.restype = BallastStats

        self.store = ctypes.c_void_p()
        program = ctypes.c_void_p()
        self.call("ballastStoreCreateHost", threads, ctypes.byref(self.store))
        self.call("ballastProgramLoad", self.store, manifest(model), None, ctypes.byref(program))
        self.library.ballastProgramRelease(program)
        for name, tensor in model.tensors.items():
            self.write(name, tensor)

    def close(self) -> None:
        self.library.ballastStoreRelease(self.store)

    def call(self, name: str, *arguments: Any) -> None:
        function = getattr(self.library, name)
        function.restype = ctypes.c_void_p
        if status := ctypes.c_void_p(function(*arguments)):
            message = self.library.ballastStatusMessage(status).decode()
            self.library.ballastStatusRelease(status)
            raise RuntimeError(message)

    def backup(self, tag: str) -> None:
        self.call("ballastStoreBackup", self.store, tag.encode())

    def restore(self, tag: str) -> None:
        self.call("ballastStoreRestore", self.store, tag.encode())

    def update(self) -> None:
        for name in self.model.tensors:
            self.write(name, change(self.read(name)))

    def read(self, name: str) -> torch.Tensor:
        shown = BallastTensor()
        self.call("ballastStoreRead", self.store, name.encode(), ctypes.byref(shown))
        tensor = torch.empty_like(self.model.tensors[name])
        ctypes.memmove(tensor.data_ptr(), shown.data, tensor.nbytes)
        return tensor

    def write(self, name: str, tensor: torch.Tensor) -> None:
        element = ctypes.c_int()
        self.library.ballastElementFromName(
            self.model.elements[name].encode(), ctypes.byref(element)
        )
        shape = (ctypes.c_int64 * tensor.dim())(*tensor.shape)
        value = BallastTensor(element, tensor.dim(), shape, tensor.data_ptr())
        self.call("ballastStoreWrite", self.store, name.encode(), ctypes.byref(value))

    def bytes_moved(self) -> int:
        stats = self.library.ballastStoreStats(self.store)
        return int(stats.backup_bytes + stats.restore_bytes)
