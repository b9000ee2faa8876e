//===- InPlace.h - Deciding which writes need a copy ------------*- C++ -*-===//
//
// Upstream's rewrite to memrefs gives each op the buffers of its operands, so
// every op writes in place. That is right only if no op overwrites a tensor
// that is still needed. `copyOnConflict` ensures that, by inserting
// `bufferization.alloc_tensor` copies. Tensors must not be operands of branches
// between blocks.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_INPLACE_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_INPLACE_H

#include "BufferUses.h"

#include "mlir/IR/BuiltinOps.h"

namespace ballast {

/// Copies only where a write would destroy elements that are still needed, or
/// where the buffer must not be written. Records in `uses` what each function
/// does with its arguments.
mlir::LogicalResult copyOnConflict(mlir::ModuleOp module, BufferUses &uses);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_INPLACE_H
