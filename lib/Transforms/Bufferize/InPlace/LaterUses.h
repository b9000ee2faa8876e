//===- LaterUses.h - The uses of a tensor that are to come ------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_LATERUSES_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_LATERUSES_H

#include "BufferUses.h"
#include "Transforms/Bufferize/ProgramOrder.h"

namespace ballast {

/// Whether each region of `op` runs at most once each time that `op` runs.
bool runsRegionsOnce(mlir::Operation *op);

/// Where a walk in program order stands.
struct WalkPosition {
  /// The time of the current op.
  unsigned now = 0;
  /// For each `scf.if` or switch around the current op, outermost first, the
  /// span of its later branches. Their ops come later in program order, but do
  /// not run after the current op.
  llvm::SmallVector<ProgramOrder::Span> notTaken = {};
};

/// The uses of one tensor, sorted by the last time at which each may run. If
/// the tensor is defined outside a loop, then a use in that loop has the time
/// of the loop's end, because the next iteration repeats it.
class LaterUses {
public:
  struct Use {
    unsigned time;
    mlir::OpOperand *operand;
  };

  /// If the tensor `isBlank`, its elements are unspecified, so no use needs
  /// them.
  LaterUses(mlir::Value tensor, bool isBlank, const ProgramOrder &order,
            const BufferUses &uses);

  using Filter = llvm::function_ref<bool(const Use &)>;
  /// The op of a use that passes `filter`, may run at or after `position`, and
  /// needs the tensor's elements. Null if there is none.
  mlir::Operation *findNeed(const WalkPosition &position, Filter filter) const {
    return find(needs, position, filter);
  }
  /// Like `findNeed`, but looks for a claim: a use that wants the tensor's
  /// buffer only to overwrite it.
  mlir::Operation *findClaim(const WalkPosition &position,
                             Filter filter) const {
    return find(claims, position, filter);
  }
  bool isEverNeeded() const { return !needs.empty(); }
  /// Whether all uses, other than those that ask for the shape, are before
  /// `time`.
  bool isOver(unsigned time) const { return last < time; }

  /// Makes the uses at `time` and later use `copy` instead, and returns the
  /// `LaterUses` of `copy`. This object has no later uses from then on.
  LaterUses moveTo(mlir::Value copy, unsigned time);

private:
  mlir::Operation *find(llvm::ArrayRef<Use> list, const WalkPosition &position,
                        Filter filter) const;

  mlir::Value tensor;
  llvm::SmallVector<Use, 2> needs;
  llvm::SmallVector<Use, 0> claims;
  unsigned last = 0;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_LATERUSES_H
