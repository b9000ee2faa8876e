//===- Partitioner.h - Shardings through control flow and calls -*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_PARTITION_PARTITIONER_H
#define BALLAST_LIB_TRANSFORMS_PARTITION_PARTITIONER_H

#include "Grids.h"

namespace ballast {

/// Rewrites the functions of a module whose parameters are parts already.
/// Returns null, or the op at which a reference could not be followed, and the
/// module is then not valid. `isResolved` says that no second try would do
/// better.
mlir::Operation *partitionFunctions(mlir::ModuleOp module, const Grids &grids,
                                    bool isResolved);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_PARTITION_PARTITIONER_H
