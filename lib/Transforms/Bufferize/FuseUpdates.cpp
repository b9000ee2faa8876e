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
// Fusion works backwards from each value that is stored or reduced, such as the
// squares of a norm. Other chains are fused where that repeats no work and
// keeps nothing alive for longer. MoveUpdates.cpp then reorders ops so
// that each update can run in place.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Traversal.h"
#include "MoveUpdates.h"
#include "Transforms/Support/Destinations.h"
#include "Transforms/Support/Tensors.h"
#include "Transforms/TensorDialects.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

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

static size_t countOps(LinalgOp op) {
  return op.getBlock()->getOperations().size();
}

/// Returns `op` if it is a reduction that may absorb elementwise ops, and else
/// null. Named products do not count, since a BLAS may take them.
static LinalgOp asReduction(Operation *op) {
  if (!isa<GenericOp, linalg::ReduceOp>(op) || op->hasAttr("library_call"))
    return {};
  auto structured = cast<LinalgOp>(op);
  if (!structured.hasPureTensorSemantics() ||
      structured.getNumReductionLoops() == 0 || !isMemoryEffectFree(op))
    return {};
  return structured;
}

/// Whether `producer` can read its inputs as late as `reduction`, at no cost.
/// An op between the two that might update one of them would then need a copy.
static bool mayDelay(LinalgOp producer, LinalgOp reduction) {
  auto isInput = [&](Value value) {
    return isa<TensorType>(value.getType()) &&
           llvm::is_contained(producer.getDpsInputs(), value);
  };
  size_t steps = 0;
  for (Operation *op = producer->getNextNode(); op != reduction;
       op = op->getNextNode()) {
    if (!op || ++steps > kMaxCrossedOps)
      return false;
    if (isa<ReadOp, cf::AssertOp, tensor::DimOp>(op) || asReduction(op))
      continue;
    if (!isMemoryEffectFree(op) || llvm::any_of(op->getOperands(), isInput) ||
        (op->getNumRegions() != 0 && !isa<LinalgOp>(op)))
      return false;
  }
  return true;
}

/// How many distinct inputs of `op` are as large as its result.
static size_t countLargeInputs(LinalgOp op) {
  llvm::SmallDenseSet<Value> large;
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  for (OpOperand *input : op.getDpsInputOperands()) {
    AffineMap map = op.getMatchingIndexingMap(input);
    if (llvm::all_of(llvm::seq(ranges.size()), [&](size_t loop) {
          return ranges[loop] == 1 || map.isFunctionOfDim(loop);
        }))
      large.insert(input->get());
  }
  return large.size();
}

/// Whether nothing is lost if `producer` runs as late as `consumer`. No op
/// between the two may change its inputs, and no kernel may run while it keeps
/// several large ones alive in place of one result. `updates` are the ops that
/// may compute in storage, ahead of their writes.
static bool mayWaitFor(LinalgOp producer, LinalgOp consumer,
                       const DenseSet<Operation *> &updates) {
  auto isInput = [&](Value value) {
    return llvm::is_contained(producer.getDpsInputs(), value);
  };
  size_t steps = 0;
  for (Operation *op = producer->getNextNode(); op != consumer;
       op = op->getNextNode()) {
    if (!op || ++steps > kMaxCrossedOps)
      return false;
    bool isHarmless =
        isa<ReadOp, VarOp, cf::AssertOp>(op) || isMemoryEffectFree(op);
    if (auto invoke = dyn_cast<InvokeOp>(op))
      isHarmless =
          invoke.getOutputs().empty() && countLargeInputs(producer) < 2;
    else if (auto update = dyn_cast<DestinationStyleOpInterface>(op))
      isHarmless &= llvm::none_of(update.getDpsInits(), isInput);
    else
      isHarmless &= op->getNumRegions() == 0;
    if (!isHarmless || updates.contains(op))
      return false;
  }
  return true;
}

namespace {
struct Fuser {
  /// Fuses the ops that lead to `written`, an operand that is stored.
  void fuseBefore(OpOperand &written);
  /// Fuses the chains that `fuseBefore` has not reached.
  void fuseTemporaries(ModuleOp module);
  LinalgOp convertSelect(arith::SelectOp select);

  /// Fuses all that it can into `op`, and returns the op that replaces it.
  LinalgOp absorbProducers(LinalgOp op);

  GenericOp generalize(LinalgOp op);
  bool mayAbsorb(LinalgOp consumer, OpOperand &input) const;
  Value getElement(GenericOp op, Value input, AffineMap map);
  void absorb(GenericOp consumer, unsigned number);

  IRRewriter rewriter;
  /// The ops that have been visited. No consumer absorbs them.
  DenseSet<Operation *> finished = {};
  /// Whether the current chain ends in a temporary. Fusion then only saves
  /// time, so it must not cost a copy of storage, or more memory.
  bool isTemporary = false;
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
  // A reduction's result does not give the ranges of all its loops, so one of
  // the new inputs has to.
  if (consumer.getNumReductionLoops() != 0 &&
      (llvm::none_of(
           producer.getDpsInputOperands(),
           [&](OpOperand *each) {
             return producer.getMatchingIndexingMap(each).isPermutation();
           }) ||
       !mayDelay(producer, consumer)))
    return false;
  // A broadcast of scalars is always absorbed. To repeat it in each user costs
  // less than to keep its result in memory.
  if (countOps(producer) <= kMaxRepeatedOps &&
      producer.getNumDpsInputs() != 0 && !producer.hasIndexSemantics() &&
      llvm::all_of(producer.getDpsInputOperands(), [&](OpOperand *each) {
        return producer.getRank(each) == 0;
      }))
    return true;
  if (isTemporary)
    return mayWaitFor(producer, consumer, finished) &&
           llvm::all_of(producer->getUsers(),
                        [&](Operation *user) { return user == consumer; }) &&
           llvm::none_of(consumer.getDpsInitsMutable(), [&](OpOperand &use) {
             return use.get() == input.get() && !isOverwritten(use);
           });
  // Otherwise every user has to be able to absorb the producer, or its result
  // would be needed all the same.
  size_t uses = 0;
  return llvm::all_of(input.get().getUses(), [&](OpOperand &use) {
    auto user = dyn_cast<LinalgOp>(use.getOwner());
    if (!user || ++uses > kMaxRepeatedOps ||
        (user.isDpsInit(&use) && !isOverwritten(use)))
      return false;
    bool mayRepeat =
        asElementwise(user) || (asReduction(user) && asReduction(consumer));
    return user == consumer ||
           (mayRepeat && countOps(producer) <= kMaxRepeatedOps);
  });
}

/// Returns the element of `input` that `map` selects, for use in the body of
/// `op`. Adds an input to `op` unless it has that one already.
Value Fuser::getElement(GenericOp op, Value input, AffineMap map) {
  if (!isa<ShapedType>(input.getType()))
    return input;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  unsigned count = op.getNumDpsInputs();
  for (unsigned number : llvm::seq(count))
    if (op->getOperand(number) == input && maps[number] == map)
      return op.getBlock()->getArgument(number);
  op.getInputsMutable().append(input);
  maps.insert(maps.begin() + count, map);
  op.setIndexingMapsAttr(rewriter.getAffineMapArrayAttr(maps));
  return op.getBlock()->insertArgument(count, getElementTypeOrSelf(input),
                                       input.getLoc());
}

/// Copies the body of the producer of input `number` to the front of the body
/// of `consumer`, and removes that input. Upstream's fusion would build a new
/// op for each producer, which takes time quadratic in the length of a chain.
void Fuser::absorb(GenericOp consumer, unsigned number) {
  Value result = consumer->getOperand(number);
  auto producer = result.getDefiningOp<LinalgOp>();
  OpOperand *output = producer.getDpsInitOperand(0);
  AffineMap map = consumer.getIndexingMapsArray()[number];
  AffineMap loops =
      inversePermutation(producer.getMatchingIndexingMap(output)).compose(map);

  IRMapping mapping;
  for (OpOperand *input : producer.getDpsInputOperands())
    mapping.map(
        producer.getMatchingBlockArgument(input),
        getElement(consumer, input->get(),
                   producer.getMatchingIndexingMap(input).compose(loops)));
  Block *body = consumer.getBlock();
  rewriter.setInsertionPointToStart(body);
  for (Operation &op : producer.getBlock()->without_terminator())
    if (auto index = dyn_cast<linalg::IndexOp>(rewriter.clone(op, mapping)))
      index.setDim(loops.getDimPosition(index.getDim()));
  Value element =
      mapping.lookupOrDefault(producer.getMatchingYieldValue(output)->get());

  SmallVector<AffineMap> maps = consumer.getIndexingMapsArray();
  for (unsigned each : llvm::reverse(llvm::seq(consumer.getNumDpsInputs()))) {
    if (consumer->getOperand(each) != result || maps[each] != map)
      continue;
    body->getArgument(each).replaceAllUsesWith(element);
    body->eraseArgument(each);
    consumer.getInputsMutable().erase(each);
    maps.erase(maps.begin() + each);
  }
  consumer.setIndexingMapsAttr(rewriter.getAffineMapArrayAttr(maps));
  for (OpOperand &destination : consumer.getDpsInitsMutable())
    if (destination.get() == result && isOverwritten(destination))
      destination.set(output->get());
  if (result.use_empty())
    rewriter.eraseOp(producer);
}

LinalgOp Fuser::absorbProducers(LinalgOp op) {
  while (true) {
    // The body of a generic op takes the scalar of each splat directly.
    bool isGeneric = isa<GenericOp>(*op);
    OpOperand *next = nullptr;
    rewriter.setInsertionPoint(op);
    for (OpOperand *input : op.getDpsInputOperands()) {
      BlockArgument argument = op.getMatchingBlockArgument(input);
      if (isGeneric && !argument.use_empty())
        if (Value element = getSplatElement(rewriter, input->get()))
          argument.replaceAllUsesWith(element);
      if (!next && !argument.use_empty() && mayAbsorb(op, *input))
        next = input;
    }
    if (!next)
      break;
    unsigned number = next->getOperandNumber();
    GenericOp generic = generalize(op);
    if (isGeneric)
      absorb(generic, number);
    op = generic;
  }
  auto generic = dyn_cast<GenericOp>(*op);
  if (!generic)
    return op;
  rewriter.setInsertionPoint(op);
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
    if (fused)
      op = absorbProducers(fused);
    finished.insert(op);

    // Go on to the operands. After resolution, earlier updates of the same
    // storage are found there, behind insertions, reshapes and control flow.
    bool isControlFlow =
        isa<scf::ForOp, scf::IfOp, scf::IndexSwitchOp, scf::WhileOp>(op);
    if (fused || isControlFlow ||
        isa<tensor::InsertSliceOp, tensor::CollapseShapeOp,
            tensor::ExpandShapeOp>(op))
      addOperands(op);
    if (auto forall = dyn_cast<scf::ForallOp>(op))
      for (Operation &insertion : forall.getTerminator().getYieldingOps())
        addOperands(&insertion);
    if (isControlFlow)
      for (Region &region : op->getRegions())
        addOperands(&region.front().back());
  }
}

void Fuser::fuseTemporaries(ModuleOp module) {
  isTemporary = true;
  module.walk([&](Block *block) {
    for (Operation *op = block->empty() ? nullptr : &block->back(); op;
         op = op->getPrevNode())
      if (LinalgOp last = asElementwise(op); last && !finished.contains(op))
        op = absorbProducers(last);
  });
}

static void fuseUpdates(ModuleOp module) {
  SmallVector<InplaceOp> writes;
  SmallVector<OpOperand *> stored;
  SmallVector<LinalgOp> reductions;
  module.walk([&](Operation *op) {
    if (LinalgOp reduction = asReduction(op))
      reductions.push_back(reduction);
    if (auto write = dyn_cast<InplaceOp>(op))
      writes.push_back(write);
    if (isa<InplaceOp>(op))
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
  for (LinalgOp reduction : reductions)
    fuser.absorbProducers(reduction);
  llvm::for_each(writes, sinkToWrite);
  for (OpOperand *use : stored)
    fuser.fuseBefore(*use);
  fuser.fuseTemporaries(module);
  llvm::for_each(writes, hoistReaders);
}

namespace {
struct FuseUpdatesPass : ballast::impl::FuseUpdatesBase<FuseUpdatesPass> {
  void runOnOperation() override { fuseUpdates(getOperation()); }
};
} // namespace
