//===- UpstreamWorkarounds.h - Around faults of bufferization ---*- C++ -*-===//
//
// Each function here avoids a case in which upstream's rewrite from tensors to
// memrefs, or the lowering of those memrefs, gives a wrong result, crashes or
// takes quadratic time.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_UPSTREAMWORKAROUNDS_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_UPSTREAMWORKAROUNDS_H

#include "mlir/IR/BuiltinOps.h"

namespace ballast {

/// Replaces each slice of a tensor that may have a negative stride by a slice
/// with positive strides and a reversal of its elements. Call it before
/// bufferization: the lowering of a memref takes its strides to be positive.
void turnReversedSlices(mlir::ModuleOp module);

/// Splits each `memref.subview` that could be dropping any of several
/// dimensions into a subview that keeps all dimensions and a
/// `memref.reinterpret_cast` that drops some. Upstream would guess the dropped
/// dimensions from the strides of the source, and can crash.
void dropDimsAfterSubviews(mlir::ModuleOp module);

/// Runs `bufferize`, and replaces the wrong casts that it has made by copies.
/// At calls and returns, upstream casts a strided memref to a dense type if
/// that type has dynamic strides, even though the rows may not be adjacent.
/// Casts that the program had before stay as they are.
mlir::LogicalResult
copyWhereCastsAreNotDense(mlir::ModuleOp module,
                          llvm::function_ref<mlir::LogicalResult()> bufferize);

/// Runs `bufferize` with the declarations of parameters out of its sight. For
/// each result of each call, upstream builds a table of all the module's
/// symbols, and a model has thousands of both.
mlir::LogicalResult
hideParameters(mlir::ModuleOp module,
               llvm::function_ref<mlir::LogicalResult()> bufferize);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_UPSTREAMWORKAROUNDS_H
