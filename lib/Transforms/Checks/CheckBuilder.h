//===- CheckBuilder.h - Building few checks, outside loops ------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_CHECKS_CHECKBUILDER_H
#define BALLAST_LIB_TRANSFORMS_CHECKS_CHECKBUILDER_H

#include "KnownBounds.h"

namespace ballast {

/// Builds the `cf.assert` ops that guard an op; `moveTo` selects the op. No
/// check is built for a requirement that is known to hold. If one check can
/// stand for all iterations of the loop around the op, the check goes before
/// that loop. That is done only for a loop without side effects, as the earlier
/// error would skip the effects of the first iterations.
class CheckBuilder {
public:
  /// Notes which ops under `root` have side effects. Checks that are added
  /// later do not count as such.
  explicit CheckBuilder(mlir::Operation *root);
  /// Erases the arithmetic that no check uses. Replaces each op whose sizes are
  /// known to disagree by empty tensors, and keeps the check, which will fail.
  ~CheckBuilder();

  /// Makes `op` the op that the next checks guard. Returns an `IndexMath` that
  /// builds just before `op`.
  IndexMath moveTo(mlir::Operation *op);

  /// Each of these makes the call fail with `message`, before the guarded op
  /// runs, unless the requirement holds. `requireBelow` also refuses a negative
  /// index.
  void requireEqual(mlir::OpFoldResult lhs, mlir::OpFoldResult rhs,
                    const llvm::Twine &message);
  void requireBelow(mlir::Value index, mlir::OpFoldResult size,
                    const llvm::Twine &message);
  void requireNonNegative(mlir::OpFoldResult number,
                          const llvm::Twine &message);
  void requireNonZero(mlir::Value number, const llvm::Twine &message);

  KnownBounds &getKnown() { return known; }

private:
  using Condition = llvm::function_ref<mlir::Value(mlir::Value)>;
  mlir::Value evaluateOutside(mlir::Value value, bool isLast,
                              unsigned &counters, unsigned depth);
  bool hoist(mlir::Value subject, unsigned maxCounters, Condition holds,
             const llvm::Twine &message);

  ThriftyBuilder builder;
  IndexMath math;
  KnownBounds known;
  mlir::Operation *guarded = nullptr;
  /// The ops with two constant sizes that should be equal and are not.
  llvm::SetVector<mlir::Operation *> mismatched;
  /// The ops that have a side effect somewhere in their regions.
  llvm::DenseSet<mlir::Operation *> withSideEffects;
};

/// Builds the checks of the sizes and indices that `op` uses. Ops in its
/// regions are not checked.
void checkSizes(CheckBuilder &checks, mlir::Operation *op);

/// Builds the checks of `op`, if it reads or writes a vector.
void checkVectorAccess(CheckBuilder &checks, mlir::Operation *op);
/// Whether `condition`, a scalar or a vector, is true throughout.
mlir::Value holdsInAllLanes(const IndexMath &math, mlir::Value condition);
/// Builds the checks of an op for which `isDivision` holds. Call
/// `prepareDivisions` first.
void checkDivision(CheckBuilder &checks, mlir::Operation *op);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_CHECKS_CHECKBUILDER_H
