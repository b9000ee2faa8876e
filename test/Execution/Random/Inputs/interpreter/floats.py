"""IEEE floats other than NaN, as exact fractions."""

import math
from dataclasses import dataclass
from fractions import Fraction

# The values of `arith.truncf`'s attribute.
NEAREST_EVEN, DOWNWARD, UPWARD, TOWARD_ZERO, NEAREST_AWAY = range(5)


@dataclass(frozen=True)
class Format:
    exponent_bits: int
    fraction_bits: int

    @property
    def sign(self):
        return 1 << (self.exponent_bits + self.fraction_bits)

    @property
    def infinity(self):
        return self.sign - (1 << self.fraction_bits)

    @property
    def smallest(self):
        return Fraction(2) ** (2 - 2 ** (self.exponent_bits - 1) - self.fraction_bits)

    def decode(self, bits):
        """Whether it is negative, and its magnitude."""
        is_negative, rest = divmod(bits, self.sign)
        if rest > self.infinity:
            raise ValueError("the bits of a converted NaN are unspecified")
        if rest == self.infinity:
            return is_negative, math.inf
        exponent, fraction = divmod(rest, 1 << self.fraction_bits)
        if exponent:
            fraction = (fraction + (1 << self.fraction_bits)) << (exponent - 1)
        return is_negative, fraction * self.smallest

    def encode(self, is_negative, magnitude, mode=NEAREST_EVEN):
        sign = self.sign * is_negative
        if magnitude == math.inf:
            return sign + self.infinity
        # Magnitudes are in the order of their bits, so the next one is always `below + 1`.
        units = magnitude / self.smallest
        shift = max(int(units).bit_length() - self.fraction_bits - 1, 0)
        kept, lost = divmod(units / 2**shift, 1)
        below = (shift << self.fraction_bits) + kept
        if mode == TOWARD_ZERO or mode == (UPWARD if is_negative else DOWNWARD):
            return sign + min(below, self.infinity - 1)
        if mode in (UPWARD, DOWNWARD):
            grows = lost > 0
        else:
            grows = 2 * lost > 1 or (2 * lost == 1 and (mode == NEAREST_AWAY or below % 2 == 1))
        return sign + min(below + grows, self.infinity)


FORMATS = {"f64": Format(11, 52), "f32": Format(8, 23), "f16": Format(5, 10), "bf16": Format(8, 7)}
