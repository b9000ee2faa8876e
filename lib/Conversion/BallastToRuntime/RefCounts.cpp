//===- RefCounts.cpp - Keeping storage alive ------------------------------===//
//
// A view or a variable is an object in the runtime, which is freed when its
// count reaches 0. This file inserts the calls that change the counts:
//
//   %v = ballast.transpose %r ...      // %v starts with a count of 1.
//   call @ballastRefRetain(%call, %v)  // The caller gets a count of its own.
//   call @ballastRefRelease(%call, %v) // The block that defines %v ends.
//   return %v
//
// Each SSA value of reference type owns one count, and releases it at the end
// of its block. Passing a reference to a block argument or a result therefore
// retains it. The exception is a function's argument, which relies on the
// caller's count.
//
// On the host, a variable and its views are released after their last use
// instead, as a model's step is one long block.
//
// A reference is not released if another block uses it, or could use a buffer
// taken from it. It then lives until the call ends, when the runtime frees all
// that is left.
//
//===----------------------------------------------------------------------===//

#include "ConversionState.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace ballast;

/// A reference to a whole parameter belongs to the store, and is not counted.
static bool isCounted(Value value) {
  return isRef(value.getType()) &&
         !isa_and_present<GetOp, PickOp>(value.getDefiningOp());
}

/// Returns the references from which a buffer is taken, directly or through
/// views.
static DenseSet<Value> findBufferSources(func::FuncOp function) {
  DenseSet<Value> sources;
  function.walk([&](Operation *op) {
    if (!isa<BufferOp, StridedBufferOp>(op))
      return;
    while (sources.insert(op->getOperand(0)).second) {
      op = op->getOperand(0).getDefiningOp();
      if (!op || !isView(op))
        return;
    }
  });
  return sources;
}

/// Whether `ref` is a variable, or a view of one through at most a few others.
static bool viewsVariable(Value ref) {
  constexpr unsigned kMaxViews = 16;
  Operation *op = ref.getDefiningOp();
  for (unsigned views = 0; op && isView(op) && views != kMaxViews; ++views)
    op = op->getOperand(0).getDefiningOp();
  return isa_and_present<AllocOp>(op);
}

/// The op of `block` that is the last to need `ref`, its views or their
/// buffers. That is the terminator if one of them is passed on.
static Operation *findLastUser(Value ref, Block &block) {
  Operation *last = ref.getDefiningOp();
  SmallVector<Value> worklist = {ref};
  while (!worklist.empty()) {
    Value value = worklist.pop_back_val();
    for (Operation *user : value.getUsers()) {
      Operation *op = block.findAncestorOpInBlock(*user);
      if (!op)
        return &block.back();
      if (last->isBeforeInBlock(op))
        last = op;
      bool isIndices = isa<RowsFromOp>(user) && !isRef(value.getType());
      if (!isIndices &&
          isa<BufferOp, RowsFromOp, StridedBufferOp, ViewLikeOpInterface>(user))
        worklist.push_back(user->getResult(0));
      else if (!isa<DimOp, HasValueOp, HandOverOp, InvokeOnBuffersOp, LoadOp,
                    MarkWrittenOp, RequireOp, RowsFromOp, StoreOp,
                    linalg::LinalgOp, memref::CopyOp, memref::DimOp,
                    memref::LoadOp, memref::StoreOp>(user))
        return &block.back();
    }
  }
  return last;
}

static void countRefsIn(Block &block, const DenseSet<Value> &bufferSources,
                        bool releasesEarly, RuntimeCalls &calls) {
  auto retain = [&](ValueRange values) {
    for (Value value : llvm::make_filter_range(values, isCounted))
      calls.call("ballastRefRetain", {}, value);
  };

  SmallVector<Value> owned;
  if (!block.isEntryBlock() || !isa<func::FuncOp>(block.getParentOp()))
    llvm::copy_if(block.getArguments(), std::back_inserter(owned), isCounted);
  for (Operation &op : llvm::make_early_inc_range(block)) {
    calls.moveTo(&op);
    if (op.hasTrait<OpTrait::IsTerminator>() || op.getNumRegions() != 0) {
      retain(op.getOperands());
    } else if (!isView(&op) && !isa<AllocOp, CallOpInterface>(op)) {
      // Views, allocations and calls return a new count. Any other op, such as
      // `arith.select`, is taken to return a reference that exists already.
      calls.setInsertionPointAfter(&op);
      retain(op.getResults());
    }
    llvm::copy_if(op.getResults(), std::back_inserter(owned), isCounted);
  }

  // Inserting a release makes the block number its ops anew, so the places are
  // all found first.
  auto places = llvm::map_to_vector(owned, [&](Value value) {
    Operation *last = releasesEarly && viewsVariable(value)
                          ? findLastUser(value, block)
                          : &block.back();
    return last == &block.back() ? last : last->getNextNode();
  });
  for (auto [value, place] : llvm::zip_equal(owned, places)) {
    if (!block.hasNoSuccessors() && bufferSources.contains(value))
      continue;
    calls.moveTo(place);
    if (llvm::all_of(value.getUsers(), [&](Operation *user) {
          return block.findAncestorOpInBlock(*user);
        }))
      calls.call("ballastRefRelease", {}, value);
  }
}

void ballast::countRefs(func::FuncOp function, Target target,
                        RuntimeCalls &calls) {
  DenseSet<Value> bufferSources = findBufferSources(function);
  function.walk([&](Block *block) {
    countRefsIn(*block, bufferSources, target == Target::Host, calls);
  });
}
