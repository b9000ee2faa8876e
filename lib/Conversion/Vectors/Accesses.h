//===- Accesses.h - Reading and writing the lanes of a vector ---*- C++ -*-===//

#ifndef BALLAST_LIB_CONVERSION_VECTORS_ACCESSES_H
#define BALLAST_LIB_CONVERSION_VECTORS_ACCESSES_H

#include "Lanes.h"

namespace ballast {

/// Builds what is to be done with an element that has been read for a lane.
using Receiver = llvm::function_ref<void(mlir::Value, const Lane &)>;

/// Builds the loops of a transfer, a gather or a scatter on a buffer. If the op
/// reads, `receive` gets the elements of its result.
void buildAccess(const IndexMath &math, Lanes &lanes, mlir::Operation *op,
                 Receiver receive);

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_VECTORS_ACCESSES_H
