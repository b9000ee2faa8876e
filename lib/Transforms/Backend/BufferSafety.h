//===- BufferSafety.h - Keeping a back end from sharing buffers -*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_BACKEND_BUFFERSAFETY_H
#define BALLAST_LIB_TRANSFORMS_BACKEND_BUFFERSAFETY_H

#include "Transforms/Support/IndexMath.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace ballast {

/// Turns each choice between two tensors whose dynamic sizes may differ into an
/// `scf.if` that no canonicalization can turn into an `arith.select`.
void branchOnUnevenChoices(mlir::ModuleOp module);

/// Makes the public functions of a functionalized module safe on a back end
/// that may overwrite arguments and may return equal values in one buffer. If
/// the caller passes a separate buffer for each piece of state, the function
/// returns separate buffers too, and overwrites only parameters that it writes.
void separateState(mlir::ModuleOp module);

/// Gives an update a copy of its destination wherever the old value may still
/// be needed. A back end is then right even if it runs every update in place.
void copySharedDestinations(mlir::ModuleOp module);

/// Labels each written argument of a public function with the result that
/// replaces it, and lets IREE update state in its own buffer where that is
/// safe. It relies on the two steps above.
void keepStateInPlace(mlir::ModuleOp module);

/// For each result of `function`, the argument that holds the old value of the
/// same state, or null.
llvm::SmallVector<mlir::BlockArgument>
findReplacedArguments(mlir::func::FuncOp function);

/// If `result` is a reshape or a partial update of a tensor, returns that
/// tensor. It is a step for `Origins`.
mlir::Value findUpdated(mlir::OpResult result);

/// Builds a condition on `number` that always holds, although no MLIR folder
/// can tell.
mlir::Value buildHiddenTruth(const IndexMath &math, mlir::Value number,
                             unsigned salt = 0);

/// Builds a copy of the tensor `value` that no folder recognizes as a copy.
/// `hasDigest` must accept its type. CSE never merges copies whose `salt`
/// differs.
mlir::Value buildHiddenCopy(const IndexMath &math, mlir::Value value,
                            unsigned salt = 0);

/// Builds a hidden copy of `value` that also seems to depend on `old`, a tensor
/// of the same shape. Copies for different `old` tensors are therefore never
/// merged, even if `value` is a constant.
mlir::Value buildHiddenCopy(const IndexMath &math, mlir::Value value,
                            mlir::Value old);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BACKEND_BUFFERSAFETY_H
