//===- Kernels.h - Linalg ops as jobs of CUDA kernels -----------*- C++ -*-===//

#ifndef BALLAST_LIB_CONVERSION_COMPUTETOCUDA_KERNELS_H
#define BALLAST_LIB_CONVERSION_COMPUTETOCUDA_KERNELS_H

#include "KernelModule.h"
#include "KernelNest.h"

namespace ballast {

/// Returns an op in the body of `op` that cannot run in a kernel, or null.
mlir::Operation *findHostOnlyOp(mlir::linalg::LinalgOp op);
/// Emits an error unless `op` can run in a kernel.
mlir::LogicalResult verifyKernel(mlir::linalg::LinalgOp op);

// In the rest, `flag` is the op's failure flag (KernelChecks.h), or null. They
// build at the insertion point of `kernels.calls`, and keep the op.

/// Queues the jobs that do the work of `op`.
void queueJobs(KernelModule &kernels, mlir::linalg::LinalgOp op,
               mlir::Value flag);

/// Queues one job, in which a thread runs all the reduction loops of a point.
void queueByPoints(KernelModule &kernels, const KernelNest &nest,
                   mlir::Value flag);

/// Returns whether the reductions of `nest` give the same in any order, up to
/// rounding, and are worth splitting if they are long.
bool canSplitReductions(const KernelNest &nest);
/// Queues jobs in which many threads share the reduction loops of a point.
void queueSplitReductions(KernelModule &kernels, const KernelNest &nest,
                          mlir::Value flag);

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_COMPUTETOCUDA_KERNELS_H
