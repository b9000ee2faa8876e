//===- BufferLife.h - When a buffer is written and needed -------*- C++ -*-===//
//
// All uses of a buffer are found by following its views. So it has to be memory
// that has no other name, such as an allocation or an argument of an entry.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CONVERSION_COMPUTE_BUFFERLIFE_H
#define BALLAST_LIB_CONVERSION_COMPUTE_BUFFERLIFE_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"

namespace ballast {

/// What happens to a buffer, or to a variable, around one op, the copy.
struct Life {
  /// Whether this buffer changes while `other` is still needed.
  bool disturbs(const Life &other) const {
    return firstWrite &&
           (other.escapes ||
            (other.lastUse && !other.lastUse->isBeforeInBlock(firstWrite)));
  }

  /// Whether an op before the copy uses the elements, or makes a view of them.
  bool isUsedBefore = false;
  bool isWrittenBefore = false;
  /// Whether it gets a name that is not followed, such as the result of a loop.
  /// It may then be read and written at any later time.
  bool escapes = false;
  /// The ops after the copy that write it first, and that use it last.
  mlir::Operation *firstWrite = nullptr, *lastUse = nullptr;
  /// The uses after the copy, other than by views, in no order.
  llvm::SmallVector<mlir::OpOperand *> laterUses = {};
};

/// Time is counted in ops of the block that holds `copy`.
Life findLife(mlir::Value root, mlir::Operation *copy);

/// Whether deallocation leaves `allocation` alone. It may be null.
bool isFreedByHand(mlir::Operation *allocation);

/// Whether `view` may be all of `root`, rather than a small part that would
/// keep the rest alive.
bool mayBeWhole(mlir::MemRefType view, mlir::MemRefType root);

/// Whether `op` is elementwise, and reads memory only through its operands.
bool onlyComputesElements(mlir::Operation *op);

/// Computes elementwise results of `block` again for their late uses, where
/// that frees memory for the kernels in between. See Recompute.cpp.
void recomputeForLateUses(mlir::Block &block);

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_COMPUTE_BUFFERLIFE_H
