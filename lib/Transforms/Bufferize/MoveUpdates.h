//===- MoveUpdates.h - Moving elementwise ops near a write ------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_MOVEUPDATES_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_MOVEUPDATES_H

#include "ballast/IR/Dialect.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace ballast {

/// An op moves up to an update, or down into its user, past at most this many
/// others.
constexpr size_t kMaxCrossedOps = 256;

/// Returns `op` if it computes each element of its one result separately, and
/// else null. An op with a `library_call` does not count, because it stands for
/// a kernel of the embedder's.
mlir::linalg::LinalgOp asElementwise(mlir::Operation *op);

/// Whether `user` runs at most once for each time that `op` does.
bool runsNoMoreOften(mlir::Operation *user, mlir::Operation *op);

/// Moves the op that computes the written value down to `write`, if it is in an
/// outer block or comes before the definition of the reference. An update can
/// be computed in place only where its reference exists and its write is sure
/// to follow.
void sinkToWrite(InplaceOp write);

/// Moves the elementwise ops that need the old value of the written reference
/// ahead of the op that computes the new value. That op can then overwrite the
/// old value.
void hoistReaders(InplaceOp write);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_MOVEUPDATES_H
