//===- FloatFormat.h - Bit patterns of floating-point types -----*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_FLOATFORMAT_H
#define BALLAST_LIB_CHECKPOINT_FLOATFORMAT_H

#include "Decimal.h"
#include "ballast/Runtime/Tensor.h"

namespace ballast {

/// Converts between numbers and the bits of one floating-point element type.
class FloatFormat {
public:
  explicit FloatFormat(BallastElement element);

  /// Exact, since a double holds every value of every format.
  double decode(uint64_t bits) const;

  /// Rounds to nearest, ties to even. Empty if the result is out of range.
  std::optional<uint64_t> encode(const Decimal &number) const;
  /// Empty if the format has no infinities.
  std::optional<uint64_t> infinity(bool negative) const;
  uint64_t quietNan() const;

private:
  enum class Range : uint8_t {
    /// The largest exponent is for infinities and NaNs.
    Ieee,
    /// No infinities; the one NaN has every bit set.
    Finite,
    /// Like `Finite`, and also no sign, zero or subnormals.
    PowersOfTwo,
  };

  int bias() const { return (1 << (exponentBits - 1)) - 1; }
  int leastExponent() const {
    return (range == Range::PowersOfTwo ? 0 : 1) - bias();
  }
  uint64_t signBit() const {
    return uint64_t{1} << (exponentBits + fractionBits);
  }
  /// The least magnitude, as bits, that is not a finite number.
  uint64_t firstNonFinite() const {
    return signBit() - (range == Range::Ieee ? uint64_t{1} << fractionBits : 1);
  }

  int exponentBits = 11;
  int fractionBits = 52;
  Range range = Range::Ieee;
};

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_FLOATFORMAT_H
