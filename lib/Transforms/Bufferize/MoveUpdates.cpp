//===- MoveUpdates.cpp - Moving elementwise ops near a write --------------===//
//
// An update can run in place only if its write follows, and nothing needs the
// old value afterwards. These steps of `ballast-fuse-updates` reorder ops so:
//
//   %new = sub %old, %g               %square = mul %old, %old
//   %square = mul %old, %old     =>   %new = sub %old, %g
//   ballast.inplace %w = %new         ballast.inplace %w = %new
//
//===----------------------------------------------------------------------===//

#include "MoveUpdates.h"

#include "Transforms/Checks/Divisions.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace ballast;
using linalg::LinalgOp;

LinalgOp ballast::asElementwise(Operation *op) {
  auto structured = dyn_cast_if_present<LinalgOp>(op);
  if (!structured || op->getNumResults() != 1 || op->hasAttr("library_call") ||
      !structured.hasPureTensorSemantics() ||
      structured.getNumParallelLoops() != structured.getNumLoops() ||
      !structured.getMatchingIndexingMap(structured.getDpsInitOperand(0))
           .isPermutation() ||
      !isMemoryEffectFree(op))
    return {};
  return structured;
}

bool ballast::runsNoMoreOften(Operation *user, Operation *op) {
  while (user->getBlock() != op->getBlock() &&
         isa<scf::IfOp, scf::IndexSwitchOp>(user->getParentOp()))
    user = user->getParentOp();
  return user->getBlock() == op->getBlock();
}

void ballast::sinkToWrite(InplaceOp write) {
  Operation *update = write.getValue().getDefiningOp();
  if (!asElementwise(update) || !update->hasOneUse() ||
      !runsNoMoreOften(write, update))
    return;
  Operation *view = write.getRef().getDefiningOp();
  if (update->getBlock() != write->getBlock() ||
      (view && view->getBlock() == update->getBlock() &&
       update->isBeforeInBlock(view)))
    update->moveBefore(write);
}

/// Whether `op` may rely on an earlier check of sizes, indices or divisors.
static bool mayNeedGuard(LinalgOp op) {
  auto isSafe = [](Operation *inner) {
    return WalkResult(success(isSafeAnywhere(inner)));
  };
  return op.hasDynamicShape() || !op.hasOnlyProjectedPermutations() ||
         op.getBlock()->walk(isSafe).wasInterrupted();
}

/// Whether `reader` may move up to just before `update`. The reader must not
/// pass a check that it may rely on. Nor may it pass a tag op or a call: the
/// reader may run out of memory, and a backup that the program puts ahead of
/// that error has to have run.
static bool mayPrecede(LinalgOp reader, Operation *update) {
  bool needsGuard = mayNeedGuard(reader);
  size_t steps = 0;
  for (Operation *op = update; op != reader; op = op->getNextNode()) {
    bool isHarmless = isa<ReadOp, InplaceOp>(op) || isMemoryEffectFree(op) ||
                      (isa<cf::AssertOp>(op) && !needsGuard);
    if (!isHarmless || ++steps > kMaxCrossedOps)
      return false;
  }
  return true;
}

void ballast::hoistReaders(InplaceOp write) {
  LinalgOp update = asElementwise(write.getValue().getDefiningOp());
  if (!update)
    return;
  auto isLater = [&](Operation *op) {
    return op && op->getBlock() == update->getBlock() &&
           !op->isBeforeInBlock(update);
  };
  for (Value old : update.getDpsInputs()) {
    auto read = old.getDefiningOp<ReadOp>();
    if (!read || read.getRef() != write.getRef())
      continue;
    for (Operation *reader : llvm::to_vector(old.getUsers())) {
      if (reader == update || !asElementwise(reader) || !isLater(reader) ||
          !mayPrecede(asElementwise(reader), update))
        continue;
      SetVector<Value> needed(llvm::from_range, reader->getOperands());
      getUsedValuesDefinedAbove(reader->getRegions(), needed);
      // Constants and empty tensors that the reader needs move with it. If it
      // needs any other value that is defined after the update, it stays.
      SmallVector<Operation *> moved;
      for (Value value : needed)
        if (isLater(value.getDefiningOp()))
          moved.push_back(value.getDefiningOp());
      if (!llvm::all_of(moved, [](Operation *op) {
            return op->getNumOperands() + op->getNumRegions() == 0 &&
                   isPure(op);
          }))
        continue;
      moved.push_back(reader);
      for (Operation *op : moved)
        op->moveBefore(update);
    }
  }
}
