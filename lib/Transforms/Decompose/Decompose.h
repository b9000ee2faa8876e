//===- Decompose.h - Spelling ops out in simpler ones -----------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_DECOMPOSE_DECOMPOSE_H
#define BALLAST_LIB_TRANSFORMS_DECOMPOSE_DECOMPOSE_H

#include "mlir/IR/Operation.h"

namespace ballast {

/// Replaces `op` if it is a `tensor.gather`, `tensor.scatter`, `linalg.pack` or
/// `linalg.unpack`, and returns whether it was.
bool decomposeTensorOp(mlir::Operation *op);

/// Rewrites an op of the `vector` dialect, if it is not among the few that
/// VectorOps.cpp lists. An op in a `vector.mask` is rewritten with that mask,
/// and must not be passed by itself.
mlir::LogicalResult decomposeVectorOp(mlir::Operation *op);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_DECOMPOSE_DECOMPOSE_H
