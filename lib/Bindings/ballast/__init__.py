"""The state of ML models: parameters, their backups, and checkpoints.

Importing this package needs neither PyTorch nor MLIR.

The private modules give an interface to two extension modules. `_store` wraps the runtime's C API,
and opens the compiler on first use. `_checkpoint` wraps the checkpoint library. Every tensor
crosses into them as a `_store.Array`, which `_interop` makes, and comes back wrapped in a `Tensor`.
"""

import importlib
from typing import TYPE_CHECKING

from ballast._error import Error
from ballast._keys import Key
from ballast._module import Module, has_compiler
from ballast._patch import Patch
from ballast._program import Program, Signature, ValueType
from ballast._reading import Checkpoint, TensorInfo, open_checkpoint
from ballast._reports import LoadReport, Merge, ParameterInfo, Stats, TagInfo
from ballast._save_state import save, save_in_background
from ballast._state import Store
from ballast._store import version as __version__
from ballast._swap import swap
from ballast._table import Table
from ballast._tensor import Tensor

__all__ = [
    "Checkpoint",
    "Error",
    "Key",
    "LoadReport",
    "Merge",
    "Module",
    "ParameterInfo",
    "Patch",
    "Program",
    "Signature",
    "Stats",
    "Store",
    "Table",
    "TagInfo",
    "Tensor",
    "TensorInfo",
    "ValueType",
    "__version__",
    "has_compiler",
    "open_checkpoint",
    "save",
    "save_in_background",
    "swap",
]

# `frontend` and `TensorBackuper` need PyTorch, so they are imported on first use.
if TYPE_CHECKING:
    from ballast import frontend as frontend
    from ballast.backuper import TensorBackuper as TensorBackuper
else:

    def __getattr__(name: str) -> object:
        if name == "TensorBackuper":
            return importlib.import_module("ballast.backuper").TensorBackuper
        if name == "frontend":
            return importlib.import_module("ballast.frontend")
        raise AttributeError(f"module 'ballast' has no attribute {name!r}")
