"""The step of rl_program.py in NumPy, to check a saved file bit for bit."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_program import COMPUTE_TYPES, DECAY, OLD_GAIN, REF_GAIN

# NumPy has no bfloat16, so its values are held as their bits.
STORED_TYPES = {"F16": "<f2", "BF16": "<u2", "F32": "<f4", "F64": "<f8"}


@dataclass(frozen=True)
class StoredTensor:
    dtype: str
    shape: list[int]
    data: NDArray[np.uint8]


def map_tensors(path: Path) -> dict[str, StoredTensor]:
    """Reads a file known to be valid, without Ballast. The result outlives its replacement."""
    file = np.memmap(path, np.uint8, mode="r")
    data_start = 8 + int.from_bytes(file[:8].tobytes(), "little")
    header = json.loads(file[8:data_start].tobytes())
    # Ballast stores the complex types that safetensors lacks as pairs of floats.
    notes = json.loads((header.pop("__metadata__", None) or {}).get("ballast", "{}"))
    for name in header.keys() & notes.get("tensors", {}):
        header[name]["dtype"] = notes["tensors"][name].get("dtype", header[name]["dtype"])
    data = file[data_start:]
    return {
        name: StoredTensor(entry["dtype"], entry["shape"], data[slice(*entry["data_offsets"])])
        for name, entry in header.items()
    }


def widen(stored: NDArray[Any], dtype: str) -> NDArray[Any]:
    if dtype == "BF16":
        return (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float32) if dtype == "F16" else stored


def narrow(wide: NDArray[Any], dtype: str) -> NDArray[Any]:
    """Rounds finite values to nearest, ties to even."""
    if dtype == "BF16":
        bits = wide.view(np.uint32)
        wide = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return wide.astype(STORED_TYPES[dtype], copy=False)


def peak(stored: NDArray[Any], dtype: str) -> Any:
    sizes = np.abs(widen(stored, dtype))
    return sizes.max(initial=0, where=np.isfinite(sizes))


def train(tensor: StoredTensor, steps: int) -> NDArray[np.uint8]:
    dtype = tensor.dtype
    if dtype not in COMPUTE_TYPES:
        return tensor.data
    ref = old = actor = tensor.data.view(STORED_TYPES[dtype])
    # What is computed from an infinity or a NaN is discarded.
    with np.errstate(invalid="ignore"):
        for _ in range(steps):
            shift = peak(ref, dtype) * REF_GAIN - peak(old, dtype) * OLD_GAIN
            old = actor
            wide = widen(actor, dtype)
            actor = np.where(np.isfinite(wide), narrow(wide - wide * DECAY + shift, dtype), actor)
    return actor.view(np.uint8)


def find_differences(
    start: dict[str, StoredTensor], saved: dict[str, StoredTensor], steps: int
) -> list[str]:
    """One line for each tensor that is not what `steps` steps make of `start`."""
    faults = [f"{name!r} is in only one of the files" for name in sorted(start.keys() ^ saved)]
    for name in sorted(start.keys() & saved):
        before, after = start[name], saved[name]
        if (before.dtype, before.shape) != (after.dtype, after.shape):
            faults.append(f"{name!r} became {after.dtype} {after.shape}")
        elif wrong := np.count_nonzero(train(before, steps) != after.data):
            faults.append(f"{name!r} differs in {wrong} of {after.data.size} bytes")
    return faults
