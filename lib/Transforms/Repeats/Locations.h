//===- Locations.h - The location of an op that stands for many -*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_REPEATS_LOCATIONS_H
#define BALLAST_LIB_TRANSFORMS_REPEATS_LOCATIONS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Location.h"

namespace ballast {

constexpr llvm::StringLiteral kRepeatedLocation = "ballast.repeated";

/// The location for an op that does the work of the op at `first`, and of its
/// repeats for other parameters.
inline mlir::Location markRepeated(mlir::Location first) {
  return mlir::NameLoc::get(
      mlir::StringAttr::get(first.getContext(), kRepeatedLocation), first);
}

inline bool isRepeated(mlir::Location loc) {
  auto name = loc->findInstanceOf<mlir::NameLoc>();
  return name && name.getName() == kRepeatedLocation;
}

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_REPEATS_LOCATIONS_H
