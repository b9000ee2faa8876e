//===- ReuseBuffers.cpp - A buffer in place of its copy -------------------===//
//
// A variable has a buffer of its own, and its first value is copied there
// unless an op can compute it there. A kernel's result and an argument cannot.
// But such a copy is needed only if one of the two buffers is written while the
// other is still in use:
//
//   %y = ballast.invoke_on_buffers "f"      %y = ballast.invoke_on_buffers "f"
//   %v = memref.alloc()                 =>  linalg.fill outs(%y)
//   memref.copy %y, %v
//   linalg.fill outs(%v)
//
// The runtime has to know a variable that has a list of rows among its views,
// or whose reference is passed on. That copy becomes a `ballast.hand_over`.
//
// Likewise an elementwise op that is the last to read a kernel's result writes
// its own there, while that memory is still in the processor's cache.
//
// In a block with kernels, two more steps lower the peak of memory: cheap
// results are computed again instead of being kept (Recompute.cpp), and each
// allocation waits until it is needed.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Traversal.h"
#include "BufferLife.h"
#include "BufferOverlap.h"
#include "Conversion/LoweringDialects.h"
#include "Transforms/Support/Destinations.h"
#include "ballast/Conversion/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace ballast {
#define GEN_PASS_DEF_REUSEBUFFERS
#include "ballast/Conversion/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

namespace {
struct Reuser {
  void visit(memref::CopyOp copy) const;

  /// The arguments of entries. Nothing else changes them during a call.
  DenseSet<Value> arguments = {};
  /// A swap could make a variable's buffer that of a parameter, which has to be
  /// the store's own memory.
  bool hasSwaps = false;
};
} // namespace

void Reuser::visit(memref::CopyOp copy) const {
  Value source = copy.getSource(), target = copy.getTarget();
  auto type = dyn_cast<MemRefType>(source.getType());
  Value root = getViewedBuffer(source);
  bool isArgument = arguments.contains(root);
  if (!type || !type.getLayout().isIdentity() ||
      !memref::CastOp::areCastCompatible(type, target.getType()) ||
      (!isArgument && !isa_and_present<memref::AllocOp, InvokeOnBuffersOp>(
                          root.getDefiningOp())))
    return;
  auto buffer = target.getDefiningOp<BufferOp>();
  Operation *allocation = (buffer ? buffer.getRef() : target).getDefiningOp();
  if (!isa_and_present<memref::AllocOp, AllocOp>(allocation) ||
      allocation->getBlock() != copy->getBlock() ||
      allocation == root.getDefiningOp())
    return;

  if (isFreedByHand(allocation) || isFreedByHand(root.getDefiningOp()))
    return;

  Life old = findLife(root, copy);
  Life fresh = findLife(allocation->getResult(0), copy);
  // An argument is needed by the caller, and the buffer of an outer block by
  // the next trip of a loop.
  old.escapes |= isArgument || root.getParentBlock() != copy->getBlock();
  if (fresh.isUsedBefore || old.disturbs(fresh) || fresh.disturbs(old))
    return;

  IRRewriter rewriter(copy);
  if (!buffer) {
    Value same = rewriter.createOrFold<memref::CastOp>(
        copy.getLoc(), target.getType(), source);
    copy.erase();
    return rewriter.replaceOp(allocation, same);
  }
  if (hasSwaps || type != target.getType() ||
      (!isArgument && (old.escapes || old.lastUse)))
    return;
  auto handOver =
      HandOverOp::create(rewriter, copy.getLoc(), source, buffer.getRef());
  for (Operation *user : allocation->getUsers())
    if (isa<BufferOp>(user) && user->getBlock() == copy->getBlock() &&
        user->isBeforeInBlock(handOver))
      user->moveAfter(handOver);
  copy.erase();
}

/// Makes `op` write `output`, a new buffer, over an input that ends there.
static void overwriteInput(linalg::LinalgOp op, OpOperand &output) {
  auto allocation = output.get().getDefiningOp<memref::AllocOp>();
  if (!allocation || allocation->getBlock() != op->getBlock() ||
      isFreedByHand(allocation) || !isOverwritten(output) ||
      llvm::count(op->getOperands(), output.get()) != 1)
    return;
  AffineMap map = op.getMatchingIndexingMap(&output);
  for (Value input : op.getDpsInputs()) {
    Value root = getViewedBuffer(input);
    auto isInStep = [&](OpOperand &other) {
      return getViewedBuffer(other.get()) != root ||
             (other.get() == input && op.isDpsInput(&other) &&
              op.getMatchingIndexingMap(&other) == map);
    };
    if (input.getType() != allocation.getType() ||
        !root.getDefiningOp<InvokeOnBuffersOp>() ||
        root.getParentBlock() != op->getBlock() ||
        !mayBeWhole(allocation.getType(), cast<MemRefType>(root.getType())) ||
        !llvm::all_of(op->getOpOperands(), isInStep))
      continue;
    if (Life old = findLife(root, op); old.escapes || old.lastUse)
      continue;
    if (!findLife(allocation, op).isUsedBefore)
      IRRewriter(op).replaceOp(allocation, input);
    return;
  }
}

/// Whether `op` gives each element of its outputs the value that it has, as a
/// copy does once it writes over its input.
static bool changesNothing(linalg::LinalgOp op) {
  return llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &output) {
    return llvm::any_of(op.getDpsInputOperands(), [&](OpOperand *input) {
      return input->get() == output.get() &&
             op.getMatchingIndexingMap(input) ==
                 op.getMatchingIndexingMap(&output) &&
             op.getMatchingBlockArgument(input) ==
                 op.getMatchingYieldValue(&output)->get();
    });
  });
}

/// Moves each allocation down past the kernels that run before its first use.
/// CSE merges equal empty tensors, so a buffer that a backward pass needs may
/// otherwise be allocated in the forward pass. No allocation passes a tag op or
/// a call, since running out of memory has to keep those from running.
static void allocateLate(Block *block) {
  // For each allocation that is still unused, the last kernel before it.
  DenseMap<Operation *, Operation *> unused;
  Operation *lastKernel = nullptr;
  for (Operation &op : *block) {
    op.walk([&](Operation *nested) {
      if (isa<BackupOp, CopyOp, DropOp, RestoreOp, CallOpInterface>(nested))
        unused.clear();
      for (Value operand : nested->getOperands()) {
        auto found = unused.find(operand.getDefiningOp());
        if (found == unused.end())
          continue;
        if (found->second != lastKernel)
          found->first->moveBefore(&op);
        unused.erase(found);
      }
    });
    if (isa<InvokeOnBuffersOp>(op))
      lastKernel = &op;
    else if (isa<memref::AllocOp>(op))
      unused[&op] = lastKernel;
  }
}

namespace {
struct ReuseBuffersPass : ballast::impl::ReuseBuffersBase<ReuseBuffersPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    Reuser reuser;
    FunctionUses uses(module);
    for (auto function : module.getOps<func::FuncOp>())
      if (function.isPublic() && !function.isExternal() &&
          !uses.isUsed(function))
        reuser.arguments.insert_range(function.getArguments());
    SmallVector<memref::CopyOp> copies;
    SetVector<Block *> withKernels;
    module.walk([&](Operation *op) {
      reuser.hasSwaps |= isa<SwapOp>(op);
      if (isa<InvokeOnBuffersOp>(op))
        withKernels.insert(op->getBlock());
      else if (auto copy = dyn_cast<memref::CopyOp>(op))
        copies.push_back(copy);
    });
    for (memref::CopyOp copy : copies)
      reuser.visit(copy);
    for (Block *block : withKernels) {
      recomputeForLateUses(*block);
      for (auto op :
           llvm::make_early_inc_range(block->getOps<linalg::LinalgOp>())) {
        if (!onlyComputesElements(op))
          continue;
        for (OpOperand &output : op.getDpsInitsMutable())
          overwriteInput(op, output);
        if (changesNothing(op))
          op->erase();
      }
      allocateLate(block);
    }
  }
};
} // namespace
