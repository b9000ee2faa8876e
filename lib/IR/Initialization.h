//===- Initialization.h - What loading the dialect adds ---------*- C++ -*-===//

#ifndef BALLAST_LIB_IR_INITIALIZATION_H
#define BALLAST_LIB_IR_INITIALIZATION_H

#include "ballast/IR/Dialect.h"

namespace ballast {

/// Gives the dialect its versioned bytecode encoding.
void addBytecodeInterface(BallastDialect &dialect);

/// Attaches `CarrierOpInterface` to the upstream ops that need it, whether
/// their dialects are loaded already or only later.
void addCarrierModels(mlir::MLIRContext &context);

/// Tells bufferization about `ballast.invoke`.
void addKernelModels(mlir::MLIRContext &context);

} // namespace ballast

#endif // BALLAST_LIB_IR_INITIALIZATION_H
