"""Seeded random programs that are valid and terminate. Only the feature `errors` lets one fail.

The generator knows each true shape, and hides it from the compiler at random, behind the
argument %zero. Floats are only moved and converted, so every result is exact.
"""

from .program import FEATURES, Program

__all__ = ["FEATURES", "Program"]
