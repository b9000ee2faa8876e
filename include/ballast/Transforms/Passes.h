//===- Passes.h - Passes on the dialect -------------------------*- C++ -*-===//

#ifndef BALLAST_TRANSFORMS_PASSES_H
#define BALLAST_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace ballast {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "ballast/Transforms/Passes.h.inc"

/// What `ballast-record-parameters` does.
mlir::LogicalResult recordParameters(mlir::ModuleOp module);

/// Reports an error if `module` holds captures, or names a parameter that only
/// recording would declare.
mlir::LogicalResult verifyRecorded(mlir::ModuleOp module);

/// Checks the sizes of one op's operands, as `ballast-insert-checks` would, but
/// nothing in its body.
void checkOperandSizes(mlir::Operation *op);

/// CSE, folding, and a short list of upstream's canonicalizations.
void simplify(mlir::ModuleOp module);

/// Rewrites each access on tensors as a copy to or from a buffer, with its
/// checks. A write goes by way of a buffer of its own unless `bufferizesNext`,
/// because CSE may merge two uses of a tensor's buffer across an update of it.
/// With `keepSwaps`, swaps stay as they are, for the runtime to check and do.
void copyAccessesThroughBuffers(mlir::ModuleOp module, bool bufferizesNext,
                                bool keepSwaps);

} // namespace ballast

#endif // BALLAST_TRANSFORMS_PASSES_H
