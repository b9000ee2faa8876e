//===- CarriedBuffers.h - Branches and loops that carry buffers -*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_TOBUFFERS_CARRIEDBUFFERS_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_TOBUFFERS_CARRIEDBUFFERS_H

#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/IR/BuiltinOps.h"

namespace ballast {

/// Makes each `scf.if`, `scf.index_switch`, `scf.for` and `scf.while` carry
/// memrefs in place of tensors, in linear time. The ops around and in them stay
/// on tensors, behind `to_tensor` and `to_buffer`.
mlir::LogicalResult
carryBuffers(mlir::ModuleOp module,
             const mlir::bufferization::BufferizationOptions &options,
             const mlir::bufferization::BufferizationState &state);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_TOBUFFERS_CARRIEDBUFFERS_H
