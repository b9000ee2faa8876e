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
// A reference is not released if another block uses it, or could use a buffer
// taken from it. It then lives until the call ends, when the runtime frees all
// that is left.
//
//===----------------------------------------------------------------------===//

#include "ConversionState.h"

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

static void countRefsIn(Block &block, const DenseSet<Value> &bufferSources,
                        RuntimeCalls &calls) {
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

  for (Value value : owned) {
    if (!block.hasNoSuccessors() && bufferSources.contains(value))
      continue;
    calls.moveTo(&block.back());
    if (llvm::all_of(value.getUsers(), [&](Operation *user) {
          return block.findAncestorOpInBlock(*user);
        }))
      calls.call("ballastRefRelease", {}, value);
  }
}

void ballast::countRefs(func::FuncOp function, RuntimeCalls &calls) {
  DenseSet<Value> bufferSources = findBufferSources(function);
  function.walk(
      [&](Block *block) { countRefsIn(*block, bufferSources, calls); });
}
