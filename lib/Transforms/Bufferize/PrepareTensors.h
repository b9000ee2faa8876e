//===- PrepareTensors.h - What later phases may rely on ---------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_PREPARETENSORS_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_PREPARETENSORS_H

#include "mlir/IR/BuiltinOps.h"

namespace ballast {

/// Reports an error unless `module` is recorded, its tensors are dense, and
/// they cross no control flow but that of `scf`. The passes that decide what is
/// in place are right only then.
mlir::LogicalResult verifyPrepared(mlir::ModuleOp module);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_PREPARETENSORS_H
