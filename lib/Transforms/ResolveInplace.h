//===- ResolveInplace.h - References become values --------------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_RESOLVEINPLACE_H
#define BALLAST_LIB_TRANSFORMS_RESOLVEINPLACE_H

#include "ballast/Analysis/ParameterEffects.h"

namespace ballast {

/// How resolved code reaches parameters and reference arguments.
enum class Boundary : uint8_t {
  /// By `read` and `inplace`, as few as will do. Any pass may follow.
  Values,
  /// By `borrow` and `write_back`. Only bufferization may follow, as accesses
  /// are not guarded against being hoisted above their checks.
  Loans,
};

/// What `ballast-resolve-inplace` does, to a recorded module. Cannot fail.
void resolveInplace(mlir::ModuleOp module, const ParameterEffects &effects,
                    Boundary boundary);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_RESOLVEINPLACE_H
