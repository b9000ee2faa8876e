//===- FloatFormat.cpp - Bit patterns of floating-point types -------------===//

#include "FloatFormat.h"

#include <algorithm>
#include <cmath>
#include <limits>

using namespace ballast;

FloatFormat::FloatFormat(BallastElement element) {
  auto set = [&](int exponent, int fraction, Range values = Range::Ieee) {
    exponentBits = exponent;
    fractionBits = fraction;
    range = values;
  };
  switch (element) {
  case BallastElementF8E4M3:
    set(4, 3, Range::Finite);
    break;
  case BallastElementF8E5M2:
    set(5, 2);
    break;
  case BallastElementF8E8M0:
    set(8, 0, Range::PowersOfTwo);
    break;
  case BallastElementF16:
    set(5, 10);
    break;
  case BallastElementBF16:
    set(8, 7);
    break;
  case BallastElementF32:
    set(8, 23);
    break;
  default:
    break;
  }
}

double FloatFormat::decode(uint64_t bits) const {
  double sign = bits & signBit() ? -1 : 1;
  uint64_t magnitude = bits & (signBit() - 1);
  if (range == Range::Ieee && magnitude == firstNonFinite())
    return sign * std::numeric_limits<double>::infinity();
  if (magnitude >= firstNonFinite())
    return std::numeric_limits<double>::quiet_NaN();

  int exponent = static_cast<int>(magnitude >> fractionBits) - bias();
  uint64_t one = uint64_t{1} << fractionBits;
  uint64_t significand =
      (magnitude & (one - 1)) + (exponent < leastExponent() ? 0 : one);
  return sign * std::ldexp(static_cast<double>(significand),
                           std::max(exponent, leastExponent()) - fractionBits);
}

std::optional<uint64_t> FloatFormat::encode(const Decimal &number) const {
  double nearest = number.nearestMagnitude();
  if (std::isinf(nearest))
    return std::nullopt;
  int exponent = nearest == 0 ? leastExponent()
                              : std::max(std::ilogb(nearest), leastExponent());
  double units = std::ldexp(nearest, fractionBits - exponent);
  auto significand = static_cast<uint64_t>(units);

  // The double is already rounded. That can mislead only by landing exactly
  // halfway between two values, and then the written digits decide.
  double rest = units - static_cast<double>(significand);
  std::partial_ordering side =
      rest == 0.5 ? std::partial_ordering(number.compareMagnitude(nearest))
                  : rest <=> 0.5;
  if (std::is_gt(side) || (std::is_eq(side) && significand % 2 == 1))
    ++significand;
  if (range == Range::PowersOfTwo && (number.negative || significand == 0))
    return std::nullopt;

  // Adding the leading one to the exponent field handles subnormals, and a
  // significand that rounded up to the next power of two.
  uint64_t bits = (static_cast<uint64_t>(exponent + bias()) << fractionBits) +
                  significand - (uint64_t{1} << fractionBits);
  if (bits >= firstNonFinite())
    return std::nullopt;
  return number.negative ? bits | signBit() : bits;
}

std::optional<uint64_t> FloatFormat::infinity(bool negative) const {
  if (range != Range::Ieee)
    return std::nullopt;
  return firstNonFinite() | (negative ? signBit() : 0);
}

uint64_t FloatFormat::quietNan() const {
  if (range != Range::Ieee)
    return firstNonFinite();
  return firstNonFinite() | uint64_t{1} << (fractionBits - 1);
}
