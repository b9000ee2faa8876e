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

/// One-Shot Bufferize does not know that a result of an `scf.index_switch` is
/// the buffer that was yielded, and would write to a constant. This makes each
/// switch that has tensor results a balanced tree of `scf.if`.
void replaceSwitchesOfTensors(mlir::ModuleOp module);

/// One-Shot Bufferize takes whatever derives from a slice to be in place when
/// it is inserted there, even its reversal, and the lowering of a buffer takes
/// its strides to be positive. This makes each slice that may run backwards a
/// forward one and a reversal of its elements.
void turnReversedSlices(mlir::ModuleOp module);

/// Where a subview could drop any of several dimensions, upstream guesses by
/// the strides of its source, and can crash. This splits those into a subview
/// that keeps all dimensions and a cast that drops some.
void dropDimsAfterSubviews(mlir::ModuleOp module);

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
