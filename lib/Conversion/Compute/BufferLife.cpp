//===- BufferLife.cpp - When a buffer is written and needed ---------------===//

#include "BufferLife.h"

#include "Conversion/LoweringDialects.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace ballast;

/// A buffer with more uses than this is taken to escape, so that the time of a
/// pass stays linear.
static constexpr size_t kMaxUses = 1024;

/// Whether the results of `user` are other names for the memory of `use`.
static bool isRenamed(OpOperand &use) {
  Operation *user = use.getOwner();
  auto view = dyn_cast<ViewLikeOpInterface>(user);
  return isa<BufferOp, StridedBufferOp>(user) ||
         (isView(user) && use.getOperandNumber() == 0) ||
         (view && view.getViewSource() == use.get());
}

/// Whether `user` does nothing with `memory` that its effects do not declare.
static bool declaresUse(Operation *user, Value memory) {
  auto effects = dyn_cast<MemoryEffectOpInterface>(user);
  if (isa<memref::DimOp, DimOp, RequireOp, linalg::LinalgOp>(user))
    return true;
  return effects && (effects.getEffectOnValue<MemoryEffects::Read>(memory) ||
                     effects.getEffectOnValue<MemoryEffects::Write>(memory));
}

Life ballast::findLife(Value root, Operation *copy) {
  Life life;
  auto noteWrite = [&](Operation *op) {
    if (!life.firstWrite || op->isBeforeInBlock(life.firstWrite))
      life.firstWrite = op;
  };
  size_t count = 0;
  SmallVector<Value> worklist = {root};
  while (!worklist.empty()) {
    for (OpOperand &use : worklist.pop_back_val().getUses()) {
      Operation *user = use.getOwner();
      if (++count > kMaxUses)
        return {true, true, true, copy, copy};
      if (user == copy)
        continue;
      Operation *op = copy->getBlock()->findAncestorOpInBlock(*user);
      bool isAfter = op && copy->isBeforeInBlock(op);
      life.isUsedBefore |= !isAfter && !isa<BufferOp>(user);
      if (isRenamed(use)) {
        llvm::append_range(
            worklist,
            llvm::make_filter_range(user->getResults(), [](Value result) {
              return isa<BaseMemRefType, RefType>(result.getType());
            }));
        continue;
      }
      if (!declaresUse(user, use.get())) {
        life.escapes = true;
        // In a loop, the name from one trip may be written in the next.
        bool isLocal = root.getParentBlock() == copy->getBlock();
        noteWrite(isAfter && isLocal ? op : copy);
      } else if (hasEffect<MemoryEffects::Write>(user, use.get())) {
        life.isWrittenBefore |= !isAfter;
        if (isAfter)
          noteWrite(op);
      }
      if (isAfter)
        life.laterUses.push_back(&use);
      if (isAfter && (!life.lastUse || life.lastUse->isBeforeInBlock(op)))
        life.lastUse = op;
    }
  }
  return life;
}

bool ballast::isFreedByHand(Operation *allocation) {
  return allocation &&
         allocation->hasAttr(
             bufferization::BufferizationDialect::kManualDeallocation);
}

bool ballast::mayBeWhole(MemRefType view, MemRefType root) {
  auto countStatic = [](MemRefType type) {
    uint64_t count = 1;
    for (int64_t size : type.getShape())
      count *= ShapedType::isDynamic(size) ? 1 : size;
    return count;
  };
  return view.hasStaticShape() == root.hasStaticShape() &&
         countStatic(view) == countStatic(root);
}

bool ballast::onlyComputesElements(Operation *op) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  return structured && structured.hasPureBufferSemantics() &&
         !op->hasAttr("library_call") &&
         structured.getNumReductionLoops() == 0 &&
         llvm::all_of(llvm::make_pointer_range(*structured.getBlock()),
                      isMemoryEffectFree);
}
