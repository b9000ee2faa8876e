//===- Executable.h - Compiling and calling in one process ------*- C++ -*-===//

#ifndef BALLAST_LIB_EXECUTION_EXECUTABLE_H
#define BALLAST_LIB_EXECUTION_EXECUTABLE_H

#include "ballast/Runtime/Program.h"
#include "ballast/Support/Result.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

#include <span>

namespace mlir {
class ExecutionEngine;
} // namespace mlir

namespace ballast {

/// Loads a CBLAS library with 32-bit integers, for all executables that are
/// loaded later. It is never unloaded, since it may have started threads.
Result<> loadBlas(const std::string &library);

/// Compiles a lowered module to a position-independent object file for this
/// machine.
Result<> writeObject(mlir::ModuleOp lowered, llvm::raw_ostream &stream);

/// A module that is compiled to machine code and loaded into a store.
class Executable {
public:
  using Results =
      std::unique_ptr<BallastResults, decltype(&ballastResultsRelease)>;

  /// Compiles `lowered`, which has been through the pipeline for the store's
  /// device, and declares its parameters and tags in `store`. Without
  /// `optimize`, LLVM compiles several times faster, to slower code.
  static Result<std::unique_ptr<Executable>>
  load(mlir::ModuleOp lowered, BallastStore *store, bool optimize = true);
  ~Executable();

  /// Calls a public function of the module, through `ballastProgramCall`.
  Result<Results> call(const std::string &function,
                       std::span<const BallastTensor> arguments);

  /// `getProgram` and `findEntry` give the arguments that the runtime's other
  /// call functions need, such as `ballastProgramCallDLPack`.
  BallastProgram *getProgram() const { return program; }
  Result<BallastEntry> findEntry(const std::string &function) const;

  /// The JSON that describes the module. It lives as long as this object.
  const char *getManifest() const { return manifest; }

  /// The bytes that all calls so far have copied, if the module went through
  /// `ballast-count-copies`.
  std::optional<int64_t> getCopiedBytes() const;

private:
  Executable();

  std::unique_ptr<mlir::ExecutionEngine> engine;
  /// The address of each entry, by its function's name. Asking the JIT takes
  /// longer than a short call does.
  llvm::StringMap<BallastEntry> entries;
  const char *manifest = nullptr;
  BallastProgram *program = nullptr;
};

} // namespace ballast

#endif // BALLAST_LIB_EXECUTION_EXECUTABLE_H
