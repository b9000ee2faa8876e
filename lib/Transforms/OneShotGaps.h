//===- OneShotGaps.h - What One-Shot Bufferize overlooks --------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_ONESHOTGAPS_H
#define BALLAST_LIB_TRANSFORMS_ONESHOTGAPS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::bufferization {
class OneShotAnalysisState;
} // namespace mlir::bufferization

namespace ballast {

/// One-Shot Bufferize does not know that the body of an `scf.parallel`, a
/// `tensor.generate` or a `linalg` op repeats, and would update a tensor from
/// outside it on every iteration. This makes such tensors read-only there.
void protectFromRepeatedWrites(mlir::ModuleOp module);

/// One-Shot Bufferize takes a destination whose elements the payload ignores to
/// be overwritten, even if the op reaches only some, such as a diagonal. This
/// gives those a use, which the next folding removes.
void keepPartlyWrittenDestinations(mlir::ModuleOp module);

/// One-Shot Bufferize takes whatever derives from a slice to be in place when
/// it is inserted there, even its reversal. This copies slices that may run
/// backwards.
void copyReversedSlices(mlir::ModuleOp module);

/// One-Shot Bufferize takes each argument of a loop's body, and each result of
/// a call, to be a writable buffer of its own. It does not make that so when
/// one tensor is yielded twice, when a constant is, or on the back edge of an
/// `scf.while`. This inserts the missing copies, after it has inserted its own.
void separateYieldedBuffers(
    mlir::ModuleOp module,
    const mlir::bufferization::OneShotAnalysisState &state);

/// One-Shot Bufferize casts a strided buffer to a dense type whose strides are
/// dynamic, at calls and returns, although its rows are not adjacent. This runs
/// `bufferize`, and turns the casts of that kind that it made into copies.
mlir::LogicalResult
copyWhereCastsAreNotDense(mlir::ModuleOp module,
                          llvm::function_ref<mlir::LogicalResult()> bufferize);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_ONESHOTGAPS_H
