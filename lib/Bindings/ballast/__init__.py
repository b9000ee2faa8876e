"""The state of ML models: parameters, their backups, and checkpoints.

Importing this package needs neither PyTorch nor MLIR.
"""

import importlib
from typing import TYPE_CHECKING

from ballast._error import Error

if TYPE_CHECKING:
    from ballast import frontend as frontend
    from ballast.backuper import TensorBackuper as TensorBackuper

__all__ = ["Error"]


def __getattr__(name: str) -> object:
    # These two import PyTorch.
    if name == "TensorBackuper":
        return importlib.import_module("ballast.backuper").TensorBackuper
    if name == "frontend":
        return importlib.import_module("ballast.frontend")
    raise AttributeError(f"module 'ballast' has no attribute {name!r}")
