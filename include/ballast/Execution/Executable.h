//===- Executable.h - Compiling and calling in one process ------*- C++ -*-===//

#ifndef BALLAST_EXECUTION_EXECUTABLE_H
#define BALLAST_EXECUTION_EXECUTABLE_H

#include "ballast/Checkpoint/Result.h"
#include "ballast/Runtime/Program.h"

#include "mlir/IR/BuiltinOps.h"

#include <span>

namespace mlir {
class ExecutionEngine;
} // namespace mlir

namespace ballast {

/// Consumes a status of the runtime.
Result<> asResult(BallastStatus *status);

/// A module that is compiled to machine code and loaded into a store.
class Executable {
public:
  using Results =
      std::unique_ptr<BallastResults, decltype(&ballastResultsRelease)>;

  /// `lowered` has been through the pipeline for the store's device. Without
  /// `optimize`, LLVM compiles it several times faster, to slower code.
  static Result<std::unique_ptr<Executable>>
  load(mlir::ModuleOp lowered, BallastStore *store, bool optimize = true);
  ~Executable();

  /// As `ballastProgramCall`.
  Result<Results> call(const std::string &function,
                       std::span<const BallastTensor> arguments);

private:
  Executable();

  std::unique_ptr<mlir::ExecutionEngine> engine;
  BallastProgram *program = nullptr;
};

} // namespace ballast

#endif // BALLAST_EXECUTION_EXECUTABLE_H
