//===- DLPackTypes.cpp - Element types in DLPack's terms ------------------===//

#include "DLPackTypes.h"

#include "Bindings/Interop/Errors.h"

#include <array>

namespace nb = nanobind;
using Code = nb::dlpack::dtype_code;

/// DLPack's code for each element type. DLPack packs floats of 4 and 6 bits,
/// while Ballast gives each a whole byte, so those have no code.
static constexpr std::array<std::pair<BallastElement, Code>, 21> codes{{
    {BallastElementBool, Code::Bool},
    {BallastElementI8, Code::Int},
    {BallastElementI16, Code::Int},
    {BallastElementI32, Code::Int},
    {BallastElementI64, Code::Int},
    {BallastElementU8, Code::UInt},
    {BallastElementU16, Code::UInt},
    {BallastElementU32, Code::UInt},
    {BallastElementU64, Code::UInt},
    {BallastElementF8E4M3, Code::Float8_E4M3FN},
    {BallastElementF8E4M3FNUZ, Code::Float8_E4M3FNUZ},
    {BallastElementF8E5M2, Code::Float8_E5M2},
    {BallastElementF8E5M2FNUZ, Code::Float8_E5M2FNUZ},
    {BallastElementF8E8M0, Code::Float8_E8M0FNU},
    {BallastElementF16, Code::Float},
    {BallastElementBF16, Code::Bfloat},
    {BallastElementF32, Code::Float},
    {BallastElementF64, Code::Float},
    {BallastElementC32, Code::Complex},
    {BallastElementC64, Code::Complex},
    {BallastElementC128, Code::Complex},
}};

nb::dlpack::dtype ballast::python::toDLPack(BallastElement element) {
  for (auto [known, code] : codes)
    if (known == element)
      return {static_cast<uint8_t>(code),
              static_cast<uint8_t>(8 * ballastElementBytes(element)), 1};
  throw nb::buffer_error("DLPack has no type for a float in part of a byte");
}

BallastElement ballast::python::fromDLPack(nb::dlpack::dtype type) {
  for (auto [element, code] : codes)
    if (static_cast<uint8_t>(code) == type.code && toDLPack(element) == type)
      return element;
  throw Error("Ballast has no element type for DLPack's code " +
              std::to_string(type.code) + " with " +
              std::to_string(type.lanes) + " lanes of " +
              std::to_string(type.bits) + " bits");
}
