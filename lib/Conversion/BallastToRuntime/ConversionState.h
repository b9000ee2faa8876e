//===- ConversionState.h - What the steps of a lowering share ---*- C++ -*-===//

#ifndef BALLAST_LIB_CONVERSION_BALLASTTORUNTIME_CONVERSIONSTATE_H
#define BALLAST_LIB_CONVERSION_BALLASTTORUNTIME_CONVERSIONSTATE_H

#include "RuntimeCalls.h"
#include "ballast/Conversion/BallastToRuntime.h"

namespace ballast {

enum class Target : uint8_t { Reference, Host, Cuda };

struct RuntimeConversion::State {
  /// Returns the position of a parameter or a tag in the manifest.
  int64_t getPosition(mlir::FlatSymbolRefAttr name) const {
    return positions.at(name.getAttr());
  }
  /// Returns the sizes of the grid over which `sharding` distributes a tensor.
  llvm::ArrayRef<int64_t> getGridShape(ShardingAttr sharding) const;

  mlir::ModuleOp module;
  /// Each `populate` function appends its target, and `apply` needs exactly
  /// one.
  llvm::SmallVector<Target, 1> targets;
  /// `apply` creates this, once the module's symbols are final.
  std::optional<RuntimeCalls> calls;
  llvm::DenseMap<mlir::StringAttr, int64_t> positions;
  /// The position of each `ballast.invoke_on_buffers` among the manifest's
  /// invocations.
  llvm::DenseMap<mlir::Operation *, int64_t> invocations;
  /// The functions of CudaCalls.h, which are null until an op needs them.
  mlir::func::FuncOp startTransfers, awaitTransfers;
  /// Whether the conversion driver hears of the ops that the patterns build, so
  /// that other patterns can convert them in turn. Ballast's own passes turn
  /// this off, because they have no other patterns and the driver's bookkeeping
  /// takes much of the time.
  bool reportsNewOps = true;
};

/// Adds the constants `ballast_manifest` and `ballast_initial_values` to the
/// module, marks its entries with `kEntryAttr`, and fills `state.positions` and
/// `state.invocations`.
mlir::LogicalResult exportManifest(RuntimeConversion::State &state);

/// Builds the call of the runtime that stands for `op`, and returns its
/// results.
llvm::SmallVector<mlir::Value>
lowerInvocation(InvokeOnBuffersOp op, int64_t position, RuntimeCalls &calls);

/// Inserts the retains and releases of the references in `function`.
void countRefs(mlir::func::FuncOp function, Target target, RuntimeCalls &calls);

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_BALLASTTORUNTIME_CONVERSIONSTATE_H
