//===- BufferOverlap.h - Which buffers may share memory ---------*- C++ -*-===//

#ifndef BALLAST_LIB_CONVERSION_COMPUTE_BUFFEROVERLAP_H
#define BALLAST_LIB_CONVERSION_COMPUTE_BUFFEROVERLAP_H

#include "Analysis/Aliases.h"

namespace ballast {

/// Whether two buffers are known to be the same view of the same memory, at a
/// point where both are valid.
bool isSameBuffer(mlir::Value lhs, mlir::Value rhs);

/// Returns the buffer that `buffer` is a view of, or else `buffer` itself.
mlir::Value getViewedBuffer(mlir::Value buffer);

/// Whether a write to one of two buffers of a bufferized function may change
/// the other.
bool mayOverlap(mlir::Value lhs, mlir::Value rhs, const Aliases &aliases);

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_COMPUTE_BUFFEROVERLAP_H
