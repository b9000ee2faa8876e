//===- Shield.h - Output that a stock canonicalize keeps right --*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_SHIELD_H
#define BALLAST_LIB_TRANSFORMS_SHIELD_H

#include "mlir/IR/BuiltinOps.h"

namespace ballast {

/// Respells what MLIR 22's canonicalization is known to miscompile.
void shieldFromCanonicalization(mlir::ModuleOp module);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_SHIELD_H
