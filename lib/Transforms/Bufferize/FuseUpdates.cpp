//===- FuseUpdates.cpp - One loop for each elementwise update -------------===//
//
// An optimizer's step is a chain of elementwise ops, each of which would need a
// temporary as large as the parameter. Fused into one op, the chain can be
// computed in the parameter's own buffer. With the `linalg` ops abbreviated:
//
//   %old = ballast.read %w            %old = ballast.read %w
//   %step = mul %g, %rate        =>   %new = linalg.generic ins(%g, %old)
//   %new = sub %old, %step                { yield old - g * rate }
//   ballast.inplace %w = %new         ballast.inplace %w = %new
//
// Fusion works backwards from each value that is stored, and leaves other
// compute alone. Two further steps reorder ops so that the update can run in
// place: `sinkToWrite` moves the update down to its write, and `hoistReaders`
// moves other readers of the old value above the update.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Traversal.h"
#include "Transforms/Checks/Divisions.h"
#include "Transforms/Support/Destinations.h"
#include "Transforms/Support/Tensors.h"
#include "Transforms/TensorDialects.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"

namespace ballast {
#define GEN_PASS_DEF_FUSEUPDATES
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;
using linalg::GenericOp;
using linalg::LinalgOp;

/// A fused body has at most this many ops, which keeps fusion linear in time.
static constexpr size_t kMaxFusedOps = 64;
/// A value with several users is computed again in each of them only if its
/// body has at most this many ops. A value with more uses than this is not
/// fused either.
static constexpr size_t kMaxRepeatedOps = 8;
/// `hoistReaders` moves an op up past at most this many others.
static constexpr size_t kMaxCrossedOps = 256;

static size_t countOps(LinalgOp op) {
  return op.getBlock()->getOperations().size();
}

/// Returns `op` if it computes each element of its one result separately, and
/// else null. An op with a `library_call` does not count, because it stands for
/// a kernel of the embedder's.
static LinalgOp asElementwise(Operation *op) {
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

/// Whether `user` runs at most once for each time that `op` does.
static bool runsNoMoreOften(Operation *user, Operation *op) {
  while (user->getBlock() != op->getBlock() &&
         isa<scf::IfOp, scf::IndexSwitchOp>(user->getParentOp()))
    user = user->getParentOp();
  return user->getBlock() == op->getBlock();
}

namespace {
struct Fuser {

  /// Fuses the ops that lead to `written`, an operand that is stored.
  void fuseBefore(OpOperand &written);
  LinalgOp convertSelect(arith::SelectOp select);

  GenericOp generalize(LinalgOp op);
  bool mayAbsorb(LinalgOp consumer, OpOperand &input) const;
  LinalgOp absorb(LinalgOp consumer, unsigned input);
  LinalgOp inlineSplats(LinalgOp op);

  IRRewriter rewriter;
  /// The ops that have been visited or have failed to fuse. No consumer absorbs
  /// them.
  DenseSet<Operation *> finished = {};
};
} // namespace

GenericOp Fuser::generalize(LinalgOp op) {
  if (auto generic = dyn_cast<GenericOp>(*op))
    return generic;
  rewriter.setInsertionPoint(op);
  return linalg::generalizeNamedOp(rewriter, op).value_or(GenericOp());
}

/// Turns a select of whole tensors into an elementwise op, if an elementwise op
/// computes one of them. The two can then be fused, so that a conditional
/// update needs no temporary. Returns null if the select stays.
LinalgOp Fuser::convertSelect(arith::SelectOp select) {
  auto type = cast<RankedTensorType>(select.getType());
  ValueRange choices = select->getOperands().drop_front();
  if (!type.hasStaticShape() || llvm::none_of(choices, [&](Value value) {
        return asElementwise(value.getDefiningOp()) &&
               runsNoMoreOften(select, value.getDefiningOp());
      }))
    return {};
  rewriter.setInsertionPoint(select);
  IndexMath math{rewriter, select.getLoc()};
  Value chosen = mapElements(math, type, choices, {}, [&](ValueRange both) {
    return arith::SelectOp::create(rewriter, math.loc, select.getCondition(),
                                   both[0], both[1]);
  });
  rewriter.replaceOp(select, chosen);
  return chosen.getDefiningOp<LinalgOp>();
}

/// Whether the op that computes `input` can be fused into `consumer`, and that
/// is worthwhile.
bool Fuser::mayAbsorb(LinalgOp consumer, OpOperand &input) const {
  LinalgOp producer = asElementwise(input.get().getDefiningOp());
  if (!producer || finished.contains(producer) ||
      !isOverwritten(*producer.getDpsInitOperand(0)) ||
      !consumer.getMatchingIndexingMap(&input).isPermutation() ||
      countOps(producer) + countOps(consumer) > kMaxFusedOps ||
      !runsNoMoreOften(consumer, producer))
    return false;
  // A broadcast of scalars is always absorbed. To repeat it in each user costs
  // less than to keep its result in memory.
  if (countOps(producer) <= kMaxRepeatedOps &&
      producer.getNumDpsInputs() != 0 && !producer.hasIndexSemantics() &&
      llvm::all_of(producer.getDpsInputOperands(), [&](OpOperand *each) {
        return producer.getRank(each) == 0;
      }))
    return true;
  // Otherwise every user has to be able to absorb the producer, or its result
  // would be needed all the same.
  size_t uses = 0;
  return llvm::all_of(input.get().getUses(), [&](OpOperand &use) {
    auto user = dyn_cast<LinalgOp>(use.getOwner());
    if (!user || ++uses > kMaxRepeatedOps ||
        (user.isDpsInit(&use) && !isOverwritten(use)))
      return false;
    return user == consumer ||
           (asElementwise(user) && countOps(producer) <= kMaxRepeatedOps);
  });
}

/// Fuses the producer of operand `number` into `original`. Returns the op that
/// now computes the result of `original`.
LinalgOp Fuser::absorb(LinalgOp original, unsigned number) {
  GenericOp consumer = generalize(original);
  OpOperand &input = consumer->getOpOperand(number);
  Operation *shared = input.get().getDefiningOp();

  // Fuse a clone of the producer that has this one use. If the producer had
  // other uses, upstream would give the fused op a second result for them.
  rewriter.setInsertionPoint(consumer);
  GenericOp producer = generalize(cast<LinalgOp>(rewriter.clone(*shared)));
  consumer->replaceUsesOfWith(shared->getResult(0), producer.getResult(0));
  OpOperand *destination = consumer.getDpsInitOperand(0);
  if (destination->get() == producer.getResult(0))
    destination->set(isOverwritten(*destination)
                         ? producer.getDpsInits().front()
                         : shared->getResult(0));
  for (OpOperand *other : consumer.getDpsInputOperands())
    if (other != &input && other->get() == producer.getResult(0))
      other->set(shared->getResult(0));

  rewriter.setInsertionPoint(consumer);
  FailureOr<linalg::ElementwiseOpFusionResult> fused = failure();
  if (linalg::areElementwiseOpsFusable(&input))
    fused = linalg::fuseElementwiseOps(rewriter, &input);
  if (failed(fused)) {
    input.set(shared->getResult(0));
    finished.insert(shared);
    rewriter.eraseOp(producer);
    return consumer;
  }
  rewriter.replaceOp(consumer, fused->replacements.at(consumer.getResult(0)));
  rewriter.eraseOp(producer);
  if (shared->use_empty())
    rewriter.eraseOp(shared);
  return cast<LinalgOp>(fused->fusedOp);
}

/// Makes the body of `op` use the scalar of each input that is a splat. Also
/// removes unused inputs and merges equal ones, so that each producer is
/// absorbed once.
LinalgOp Fuser::inlineSplats(LinalgOp op) {
  auto generic = dyn_cast<GenericOp>(*op);
  if (!generic)
    return op;
  rewriter.setInsertionPoint(op);
  for (OpOperand *input : op.getDpsInputOperands())
    if (Value element = getSplatElement(rewriter, input->get()))
      op.getMatchingBlockArgument(input).replaceAllUsesWith(element);
  return *linalg::deduplicateOperandsAndRemoveDeadResults(
      rewriter, generic, /*removeOutputs=*/false);
}

void Fuser::fuseBefore(OpOperand &written) {
  // The list holds uses and not values, because fusion replaces the values.
  SmallVector<OpOperand *> worklist = {&written};
  auto addOperands = [&](Operation *op) {
    llvm::append_range(worklist, llvm::make_pointer_range(op->getOpOperands()));
  };
  while (!worklist.empty()) {
    OpOperand *use = worklist.pop_back_val();
    auto result = dyn_cast<OpResult>(use->get());
    if (!result || !isa<RankedTensorType>(result.getType()) ||
        finished.contains(result.getOwner()))
      continue;
    Operation *op = result.getOwner();
    auto select = dyn_cast<arith::SelectOp>(op);
    LinalgOp fused = select ? convertSelect(select) : asElementwise(op);
    while (fused) {
      fused = inlineSplats(fused);
      op = fused;
      auto inputs = fused.getDpsInputOperands();
      auto *next = llvm::find_if(
          inputs, [&](OpOperand *input) { return mayAbsorb(fused, *input); });
      if (next == inputs.end())
        break;
      fused = absorb(fused, (*next)->getOperandNumber());
    }
    finished.insert(op);

    // Go on to the operands. After resolution, earlier updates of the same
    // storage are found there, behind insertions, reshapes and control flow.
    bool isControlFlow =
        isa<scf::ForOp, scf::IfOp, scf::IndexSwitchOp, scf::WhileOp>(op);
    if (fused || isControlFlow ||
        isa<tensor::InsertSliceOp, tensor::CollapseShapeOp,
            tensor::ExpandShapeOp>(op))
      addOperands(op);
    if (isControlFlow)
      for (Region &region : op->getRegions())
        addOperands(&region.front().back());
  }
}

/// Moves the op that computes the written value down to `write`, if it is in an
/// outer block or comes before the definition of the reference. An update can
/// be computed in place only where its reference exists and its write is sure
/// to follow.
static void sinkToWrite(InplaceOp write) {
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

/// Moves the elementwise ops that need the old value of the written reference
/// ahead of the op that computes the new value. That op can then overwrite the
/// old value.
static void hoistReaders(InplaceOp write) {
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

static void fuseUpdates(ModuleOp module) {
  SmallVector<InplaceOp> writes;
  SmallVector<OpOperand *> stored;
  module.walk([&](Operation *op) {
    if (auto write = dyn_cast<InplaceOp>(op))
      writes.push_back(write);
    if (isa<InplaceOp, VarOp>(op))
      stored.push_back(&op->getOpOperands().back());
    // The caller of a private function may store its results.
    if (isReturn(op) &&
        cast<FunctionOpInterface>(op->getParentOp()).isPrivate())
      llvm::append_range(stored, llvm::make_pointer_range(op->getOpOperands()));
  });
  // Selects are converted first, so that a value which two of them share has
  // only elementwise users, and can be fused into both.
  Fuser fuser{IRRewriter(module.getContext())};
  for (InplaceOp write : writes)
    if (auto select = write.getValue().getDefiningOp<arith::SelectOp>())
      fuser.convertSelect(select);
  llvm::for_each(writes, sinkToWrite);
  for (OpOperand *use : stored)
    fuser.fuseBefore(*use);
  llvm::for_each(writes, hoistReaders);
}

namespace {
struct FuseUpdatesPass : ballast::impl::FuseUpdatesBase<FuseUpdatesPass> {
  void runOnOperation() override { fuseUpdates(getOperation()); }
};
} // namespace
