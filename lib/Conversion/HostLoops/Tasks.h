//===- Tasks.h - Code that runs on the runtime's threads --------*- C++ -*-===//

#ifndef BALLAST_LIB_CONVERSION_HOSTLOOPS_TASKS_H
#define BALLAST_LIB_CONVERSION_HOSTLOOPS_TASKS_H

#include "Conversion/BallastToRuntime/RuntimeCalls.h"
#include "Conversion/Compute/SameBody.h"

#include "llvm/ADT/MapVector.h"

namespace ballast {

/// Builds loops whose iterations, or units, run on several threads.
class Tasks {
public:
  explicit Tasks(RuntimeCalls &calls) : calls(calls) {}

  /// Builds, at the position of `calls`, a loop over the units below `count`,
  /// of which `grain` are worth a thread. `buildUnit` builds the body with
  /// `calls` too. It may use values from around the loop that have a type in
  /// LLVM, and must not call the runtime.
  void forEach(mlir::Value count, mlir::Value grain,
               llvm::function_ref<void(mlir::Value)> buildUnit);

  /// Adds the loops' functions to the module. Call it once, at the end.
  void finish();

private:
  mlir::Value passCaptures(mlir::func::FuncOp task);

  RuntimeCalls &calls;
  /// Each distinct function, with the ops that take its address.
  llvm::MapVector<mlir::Operation *, llvm::SmallVector<mlir::func::ConstantOp>,
                  llvm::DenseMap<mlir::Operation *, unsigned, SameBody>>
      addresses;
};

/// Builds an `scf.for` from `begin` up to `end`, in steps of `step`.
void buildLoop(mlir::ImplicitLocOpBuilder &builder, mlir::Value begin,
               mlir::Value end, int64_t step,
               llvm::function_ref<void(mlir::Value)> buildBody);

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_HOSTLOOPS_TASKS_H
