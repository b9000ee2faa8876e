//===- FailureLocations.h - Which op a failure names ------------*- C++ -*-===//
//
// Equal ops share one function, whose body has the locations of the first of
// them. A failure in there has to name the op that was running, so each call
// passes the locations that the function may report.
//
// Until `ballast-lower-calls` adds those arguments, the facts are kept in the
// metadata of locations, which every conversion preserves.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CONVERSION_BALLASTTORUNTIME_FAILURELOCATIONS_H
#define BALLAST_LIB_CONVERSION_BALLASTTORUNTIME_FAILURELOCATIONS_H

#include "RuntimeCalls.h"

namespace ballast {

/// Records that `function` does the work of several ops, and numbers the checks
/// that it has now. Any other failure in it names the call.
void markShared(mlir::func::FuncOp function);

/// The location for a call of a shared function that takes the place of `op`.
/// It lists the locations of the checks in `op`.
mlir::Location locateSharedCall(mlir::Operation *op);

/// Builds the locations that failures report, as addresses of C strings.
class FailureLocations {
public:
  FailureLocations(mlir::ModuleOp module, RuntimeCalls &calls);

  /// Returns what to report for a failure at `loc`, at the insertion point of
  /// `calls`. In a shared function that is an argument, which this adds to the
  /// function and to its calls.
  mlir::Value build(mlir::Location loc);

private:
  RuntimeCalls &calls;
  llvm::DenseMap<llvm::StringRef, llvm::SmallVector<mlir::func::CallOp>> sites;
  /// The arguments that were added, by the function and the check's number.
  llvm::DenseMap<std::pair<mlir::Operation *, mlir::Attribute>, mlir::Value>
      arguments;
};

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_BALLASTTORUNTIME_FAILURELOCATIONS_H
