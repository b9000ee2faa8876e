//===- Stretches.h - Where ops may change places ----------------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_REPEATS_STRETCHES_H
#define BALLAST_LIB_TRANSFORMS_REPEATS_STRETCHES_H

#include "ballast/IR/Dialect.h"

#include "llvm/ADT/SetVector.h"

namespace ballast {

/// Consecutive ops of a block that only compute, and access storage that is
/// known by name. Two of them may change places unless one uses the other's
/// result, or writes storage that the other accesses. Leaves are not listed.
struct Stretch {
  llvm::SmallVector<mlir::Operation *> ops;
  /// The ops that collect one number from each of many tensors, as the
  /// additions of a global norm do. They are not in `ops`, and no op in `ops`
  /// uses their results. If there are any, the last one ends the stretch.
  llvm::SetVector<mlir::Operation *> collectors;
};

/// Divides `block` into stretches. Collectors are recognized if they combine at
/// least `many` numbers. A parameter whose value is used both before and after
/// them is read again, so that the two stretches do not share that value.
llvm::SmallVector<Stretch> findStretches(mlir::Block &block, unsigned many);

/// Whether `op` makes a value out of nothing, as a constant, a `tensor.empty`
/// and a `ballast.get` do. A copy of such an op is valid anywhere.
bool isLeaf(mlir::Operation *op);

/// Whether `value` has so many uses that it belongs to no single update.
inline bool isShared(mlir::Value value) { return value.hasNUsesOrMore(8); }

/// Whether `op` gives a tensor of one element, and can be made to compute it in
/// any place.
bool canFillSlot(mlir::Operation *op);

/// Identifies a parameter by its name, or a variable by its op.
using StorageKey = llvm::PointerUnion<mlir::Attribute, mlir::Operation *>;

/// Calls `visit` for each access that `op` is or holds. `op` is in a stretch.
void forEachAccess(mlir::Operation *op,
                   llvm::function_ref<void(StorageKey, bool writes)> visit);

/// Calls `visit` for each value that `op` or an op in its regions uses.
inline void forEachUsedValue(mlir::Operation *op,
                             llvm::function_ref<void(mlir::Value)> visit) {
  op->walk([&](mlir::Operation *user) {
    llvm::for_each(user->getOperands(), visit);
  });
}

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_REPEATS_STRETCHES_H
