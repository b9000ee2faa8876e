"""Runs a generated program with NumPy.

The reference lowering shares the bufferization of compute with the compiled paths, so a fault
there would hit them alike. This shares nothing with them but the parser.

Every element is its bits, as an unsigned integer. A scalar is a Python int, a tensor is an array
that never changes, and a reference is a `Reference`.
"""

from . import compute, control, state
from .machine import Interpreter

__all__ = ["Interpreter", "compute", "control", "state"]
