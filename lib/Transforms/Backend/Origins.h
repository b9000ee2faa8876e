//===- Origins.h - Tracing tensors back through control flow ----*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_BACKEND_ORIGINS_H
#define BALLAST_LIB_TRANSFORMS_BACKEND_ORIGINS_H

#include "mlir/IR/BuiltinOps.h"

namespace ballast {

/// Traces a transitive relation, such as "has the same shape as", backwards.
/// The origin of a value is the earliest value that it is related to on every
/// path. The caller says how to step over one op, and this class steps over
/// `arith.select`, `scf.if`, loops and calls, in one walk of the module.
class Origins {
public:
  /// Returns an earlier value that the given result is related to, or null.
  using Step = llvm::function_ref<mlir::Value(mlir::OpResult)>;

  Origins(mlir::ModuleOp module, Step step);

  /// A value that is related to no earlier one is its own origin.
  mlir::Value get(mlir::Value value) const {
    return origins.lookup_or(value, value);
  }

private:
  mlir::Value findThroughControlFlow(mlir::OpResult result);

  llvm::DenseMap<mlir::Value, mlir::Value> origins;
  mlir::SymbolTableCollection symbols;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BACKEND_ORIGINS_H
