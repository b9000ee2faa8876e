//===- ReuseBuffers.cpp - A buffer in place of its copy -------------------===//
//
// A variable has a buffer of its own, and its first value is copied there
// unless an op can compute it there. A kernel's result and an argument cannot.
// But such a copy is needed only if one of the two buffers is written while the
// other is still in use:
//
//   %y = ballast.invoke_on_buffers "f"        %y = ballast.invoke_on_buffers
//   "f" %v = memref.alloc()                  =>   linalg.fill outs(%y)
//   memref.copy %y, %v
//   linalg.fill outs(%v)
//
// The runtime has to know a variable that has a list of rows among its views,
// or whose reference is passed on. That copy becomes a `ballast.hand_over`.
//
// Likewise an elementwise op that is the last to read a kernel's result writes
// its own there, while that memory is still in the processor's cache.
//
// All uses of a buffer are found by following its views. So the source has to
// be memory that has no other name: an allocation, or an argument of an entry.
// Time is counted in ops of the block that holds the copy.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Traversal.h"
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

/// A buffer with more uses than this keeps its copies, so that the time of the
/// pass stays linear.
static constexpr size_t kMaxUses = 1024;

namespace {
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
  /// Whether it gets a name that is not followed, such as the result of a loop.
  /// It may then be read and written at any later time.
  bool escapes = false;
  /// The ops after the copy that write it first, and that use it last.
  Operation *firstWrite = nullptr, *lastUse = nullptr;
};
} // namespace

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

static Life findLife(Value root, Operation *copy) {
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
        return {true, true, copy, copy};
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
      } else if (isAfter && hasEffect<MemoryEffects::Write>(user, use.get())) {
        noteWrite(op);
      }
      if (isAfter && (!life.lastUse || life.lastUse->isBeforeInBlock(op)))
        life.lastUse = op;
    }
  }
  return life;
}

static bool isFreedByHand(Operation *allocation) {
  return allocation &&
         allocation->hasAttr(
             bufferization::BufferizationDialect::kManualDeallocation);
}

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

/// Whether `view` may be all of `root`, rather than a small part that would
/// keep the rest alive.
static bool mayBeWhole(MemRefType view, MemRefType root) {
  auto countStatic = [](MemRefType type) {
    uint64_t count = 1;
    for (int64_t size : type.getShape())
      count *= ShapedType::isDynamic(size) ? 1 : size;
    return count;
  };
  return view.hasStaticShape() == root.hasStaticShape() &&
         countStatic(view) == countStatic(root);
}

/// Whether `op` is elementwise, and reads memory only through its operands.
static bool onlyComputesElements(Operation *op) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  return structured && structured.hasPureBufferSemantics() &&
         !op->hasAttr("library_call") &&
         structured.getNumReductionLoops() == 0 &&
         llvm::all_of(llvm::make_pointer_range(*structured.getBlock()),
                      isMemoryEffectFree);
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
    SmallVector<Operation *> ops;
    SetVector<Block *> withKernels;
    module.walk([&](Operation *op) {
      reuser.hasSwaps |= isa<SwapOp>(op);
      if (isa<InvokeOnBuffersOp>(op))
        withKernels.insert(op->getBlock());
      if (isa<memref::CopyOp>(op) || onlyComputesElements(op))
        ops.push_back(op);
    });
    for (Operation *op : ops) {
      if (auto copy = dyn_cast<memref::CopyOp>(op)) {
        reuser.visit(copy);
        continue;
      }
      auto elementwise = cast<linalg::LinalgOp>(op);
      for (OpOperand &output : elementwise.getDpsInitsMutable())
        overwriteInput(elementwise, output);
      if (changesNothing(elementwise))
        op->erase();
    }
    llvm::for_each(withKernels, allocateLate);
  }
};
} // namespace
