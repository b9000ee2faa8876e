//===- Boundary.h - How a lowered module is called --------------*- C++ -*-===//

#ifndef BALLAST_LIB_CONVERSION_BALLASTTORUNTIME_BOUNDARY_H
#define BALLAST_LIB_CONVERSION_BALLASTTORUNTIME_BOUNDARY_H

#include "ballast/Runtime/Tensor.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"

namespace ballast {

/// These name the symbols that a lowered module exports, and that the embedder
/// passes to `ballastProgramLoad` and `ballastProgramCall`.
constexpr llvm::StringLiteral kManifestSymbol = "ballast_manifest";
constexpr llvm::StringLiteral kInitialValuesSymbol = "ballast_initial_values";
constexpr llvm::StringLiteral kEntryPrefix = "ballast_entry_";

/// This names the `int64_t` counter that `ballast-count-copies` adds to a
/// module.
constexpr llvm::StringLiteral kCopiedBytesSymbol = "ballast_copied_bytes";

/// Returns "FILE:LINE:COLUMN" as errors at run time show it, or an empty string
/// if `loc` has no position in a file. It says so if the op stands for several.
std::string describeLocation(mlir::Location loc);

/// The type of a scalar, tensor, dense buffer or reference, in the terms of the
/// runtime, which knows only element types and shapes.
struct BoundaryType {
  BallastElement element;
  bool signless;
  /// A dynamic size is -1.
  llvm::SmallVector<int64_t> shape;

  /// Returns nothing if values of `type` cannot be passed to or from the
  /// runtime.
  static std::optional<BoundaryType> get(mlir::Type type);
};

/// Returns an op in `module` that is not of the LLVM dialect, or null.
mlir::Operation *findUnloweredOp(mlir::ModuleOp module);

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_BALLASTTORUNTIME_BOUNDARY_H
