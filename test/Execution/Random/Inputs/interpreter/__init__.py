"""Runs a generated program with NumPy.

The reference lowering shares the lowering of compute with the compiled paths, so a fault
there would hit them alike. This shares nothing with them but the parser.

Every element is its bits, as an unsigned integer, except that a scalar `index` has a sign. A scalar
is a Python int, a tensor is an array that never changes, and a reference is a `Reference`.
"""

from . import arithmetic, compute, control, state
from .bits import ProgramError
from .machine import Interpreter

__all__ = ["Interpreter", "ProgramError", "arithmetic", "compute", "control", "state"]
