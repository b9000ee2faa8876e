//===- Export.h - IR as JSON, for the interpreter ---------------*- C++ -*-===//

#ifndef BALLAST_TEST_EXECUTION_RANDOM_EXPORT_H
#define BALLAST_TEST_EXECUTION_RANDOM_EXPORT_H

#include "llvm/Support/JSON.h"

namespace mlir {
class Operation;
} // namespace mlir

namespace ballast {

/// The op and all that it holds, with the fields of `interpreter.Op`. Values
/// and blocks are numbers, and dense elements are their bytes in hexadecimal.
llvm::json::Value exportOp(mlir::Operation *op);

} // namespace ballast

#endif // BALLAST_TEST_EXECUTION_RANDOM_EXPORT_H
