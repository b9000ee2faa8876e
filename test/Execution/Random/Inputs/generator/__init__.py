"""Seeded random programs that are valid, terminate, and raise no error.

The generator knows each true shape, and hides it from the compiler at random, behind the
argument %zero. Arithmetic is on integers only, so every result is exact.
"""

from .program import FEATURES, Program

__all__ = ["FEATURES", "Program"]
