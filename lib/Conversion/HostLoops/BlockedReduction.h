//===- BlockedReduction.h - Long reductions in a fixed order ----*- C++ -*-===//

#ifndef BALLAST_LIB_CONVERSION_HOSTLOOPS_BLOCKEDREDUCTION_H
#define BALLAST_LIB_CONVERSION_HOSTLOOPS_BLOCKEDREDUCTION_H

#include "LoopNest.h"
#include "Tasks.h"

namespace ballast {

/// Returns the op of the body that adds a term to the one result of `op`, if it
/// is associative and commutative but for rounding, and else null.
mlir::Operation *findCombiner(mlir::linalg::LinalgOp op);

/// Builds the reduction that `nest` describes, whose op has that `combiner`.
/// Each result must have at least one term. `worthThread` is the number of
/// terms for which to wake a thread.
void buildBlockedReduction(const LoopNest &nest, mlir::Operation *combiner,
                           Tasks &tasks, int64_t worthThread);

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_HOSTLOOPS_BLOCKEDREDUCTION_H
