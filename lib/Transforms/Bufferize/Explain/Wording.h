//===- Wording.h - What users are told about a copy -------------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_EXPLAIN_WORDING_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_EXPLAIN_WORDING_H

#include "BufferOrigins.h"
#include "CopyReason.h"

namespace ballast {

/// All that is known of one copy.
struct Finding {
  mlir::Operation *op;
  /// The type of a buffer, a reference or an element of the copy's size.
  mlir::Type measure;
  CopyReason reason;
  std::optional<BufferOrigins::State> source, target;
  /// Whether the copy brings the new value of `target` from a temporary.
  bool isAside = false;
  /// The op that forbids the copy, the module if an option does, or null.
  mlir::Operation *demand = nullptr;
};

/// Sends the remark to MLIR's remark engine if that takes missed optimizations
/// of the category `ballast`. Otherwise emits it as a diagnostic.
void emitCopyRemark(const Finding &finding);

/// Emits an error that shows the write, the read that conflicts with it, the
/// demand, and what to change.
void emitCopyError(const Finding &finding);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_EXPLAIN_WORDING_H
