//===- PrepareAccesses.cpp - Preparing variables and swaps for loans ------===//
//
// Two rewrites run before lending. A variable gets an ordinary write of its
// first value, which can then be computed in the variable's buffer:
//
//                               %v = ballast.alloc()
//   %x = linalg.fill ...   =>   %x = linalg.fill ...
//   %v = ballast.var %x         ballast.inplace unchecked %v = %x
//
// And `ballast-recover-swaps` makes a swap of two writes that exchange the
// values of parameters:
//
//   %x = ballast.read %a
//   %y = ballast.read %b
//   ballast.inplace %a = %y   =>   ballast.swap %a, %b
//   ballast.inplace %b = %x
//
//===----------------------------------------------------------------------===//

#include "FunctionLoans.h"
#include "Transforms/Support/Destinations.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace ballast {
#define GEN_PASS_DEF_RECOVERSWAPS
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

static void split(VarOp var) {
  IRRewriter rewriter(var);
  Value init = var.getInit();
  if (llvm::all_of(var->getUsers(), llvm::IsaPred<ReadOp>)) {
    for (Operation *read : llvm::make_early_inc_range(var->getUsers()))
      rewriter.replaceOp(read, init);
    return var.erase();
  }

  // An op can compute in the variable's buffer only if the allocation comes
  // first. The first value does not exist yet at that point, so the sizes are
  // taken from the op's destination.
  Value shaped = init;
  Destinations destinations = Destinations::find(
      init, [&](Operation *op) { return op->getBlock() == var->getBlock(); });
  if (destinations.free.size() == 1) {
    rewriter.setInsertionPoint(destinations.free.front()->getOwner());
    shaped = destinations.free.front()->get();
  }
  Sizes sizes = getSizesOf({rewriter, var.getLoc()}, shaped);
  Value ref = AllocOp::create(rewriter, var.getLoc(), var.getType(),
                              decomposeMixedValues(sizes).second);
  rewriter.setInsertionPoint(var);
  InplaceOp::create(rewriter, var.getLoc(), ref, init, /*unchecked=*/true);
  rewriter.replaceOp(var, ref);
}

void ballast::splitVariables(ModuleOp module) {
  SmallVector<VarOp> variables;
  module.walk([&](VarOp var) { variables.push_back(var); });
  llvm::for_each(variables, split);
}

namespace {
/// Describes a write as one half of a possible swap. The write stores the old
/// value of the reference `other`. With a `condition`, it does so only if the
/// condition holds, and otherwise stores its own old value back. `other` is
/// null if the write has neither form.
struct Exchange {
  Value other = {};
  Value condition = {};
};
} // namespace

/// Finds the swaps among `writes`, which are consecutive writes of parameters.
/// `reads` holds the results of earlier reads, after which nothing has been
/// written. Does nothing if a reference is written twice.
static void recoverSwapsIn(ArrayRef<InplaceOp> writes,
                           const DenseSet<Value> &reads) {
  auto getRef = [&](Value tensor) {
    return reads.contains(tensor) ? tensor.getDefiningOp()->getOperand(0)
                                  : Value();
  };
  auto getExchange = [&](InplaceOp write) -> Exchange {
    auto select = write.getValue().getDefiningOp<arith::SelectOp>();
    if (!select)
      return {getRef(write.getValue())};
    if (getRef(select.getFalseValue()) != write.getRef())
      return {};
    return {getRef(select.getTrueValue()), select.getCondition()};
  };

  llvm::MapVector<Value, InplaceOp> writeOfRef;
  for (InplaceOp write : writes)
    if (!writeOfRef.insert({write.getRef(), write}).second)
      return;
  OpBuilder builder(writes.back()->getBlock(),
                    std::next(writes.back()->getIterator()));
  for (auto &[ref, write] : writeOfRef) {
    Exchange own = write ? getExchange(write) : Exchange();
    InplaceOp partner = writeOfRef.lookup(own.other);
    if (!partner || partner == write || getExchange(partner).other != ref ||
        getExchange(partner).condition != own.condition ||
        !write.getValue().getType().hasStaticShape())
      continue;
    OpBuilder::InsertionGuard restorePosition(builder);
    if (own.condition)
      builder.setInsertionPointToStart(
          scf::IfOp::create(builder, write.getLoc(), own.condition)
              .thenBlock());
    SwapOp::create(builder, write.getLoc(), ref, own.other);
    std::exchange(write, {}).erase();
    std::exchange(writeOfRef[own.other], {}).erase();
  }
}

/// Whether `op` only reads, computes or checks. Resolution leaves such ops
/// between the reads and the writes of a swap.
static bool writesNothing(Operation *op) {
  if (isa<ReadOp, RequireOp, cf::AssertOp>(op))
    return true;
  if (!isa<scf::IfOp>(op))
    return (op->getNumRegions() == 0 || isa<linalg::LinalgOp>(op)) &&
           isMemoryEffectFree(op);
  return llvm::all_of(op->getRegions(), [](Region &region) {
    return llvm::all_of(region.getOps(), [](Operation &nested) {
      return isa<RequireOp, scf::YieldOp>(nested);
    });
  });
}

static void recoverSwaps(ModuleOp module) {
  module.walk([](Block *block) {
    DenseSet<Value> reads;
    SmallVector<InplaceOp> writes;
    for (Operation &op : llvm::make_early_inc_range(*block)) {
      auto write = dyn_cast<InplaceOp>(op);
      // Different references from these ops are different parameters.
      Operation *source = write ? write.getRef().getDefiningOp() : nullptr;
      Operation *last =
          writes.empty() ? source : writes.back().getRef().getDefiningOp();
      if (source &&
          (isa<GetOp>(source) ? isa<GetOp>(last)
                              : isa<PickOp>(source) && source == last)) {
        writes.push_back(write);
        continue;
      }
      if (writes.size() > 1)
        recoverSwapsIn(writes, reads);
      if (!writes.empty() || !writesNothing(&op))
        reads.clear();
      writes.clear();
      if (auto read = dyn_cast<ReadOp>(op))
        reads.insert(read);
    }
  });
}

namespace {
struct RecoverSwapsPass : ballast::impl::RecoverSwapsBase<RecoverSwapsPass> {
  void runOnOperation() override { recoverSwaps(getOperation()); }
};
} // namespace
