//===- Verifiers.h - Checks that several ops share --------------*- C++ -*-===//

#ifndef BALLAST_LIB_IR_VERIFIERS_H
#define BALLAST_LIB_IR_VERIFIERS_H

#include "ballast/IR/Dialect.h"

namespace ballast {

mlir::LogicalResult verifyPublicSymbol(mlir::SymbolOpInterface op);

/// The parameter `name`, or null if it is still to be recorded.
mlir::FailureOr<ParameterOp>
findParameter(mlir::Operation *user, mlir::FlatSymbolRefAttr name,
              mlir::SymbolTableCollection &symbols);

/// Checks the keys and the fill, if there are any.
mlir::LogicalResult verifyTable(ParameterOp parameter);

} // namespace ballast

#endif // BALLAST_LIB_IR_VERIFIERS_H
