//===- InPlaceState.cpp - State is updated in its own buffer --------------===//
//
// Each written argument gets `ballast.result`, the number of the result that
// replaces it. Where the update is safe in the argument's own buffer, it also
// gets the attribute that IREE needs for that, which other back ends ignore:
//
//   iree.abi.consume   The result is the argument with some slices replaced.
//                      IREE may then update it, where it sees no later read.
//   iree.abi.output    The result is computed anew. IREE stores it in the
//                      argument with no regard to reads of that, so they all
//                      have to be of the element that is being replaced.
//
// IREE 3.14 also loses track of which device a tensor is on when a loop carries
// it, and transfers all of it on each trip. It does know that of the result of
// a branch, so the tensor goes through one that is always taken:
//
//   scf.for ... iter_args(%carried = %cache) {
//     %same = scf.if %always { yield %carried } else { yield copy(%carried) }
//     tensor.insert_slice %token into %same
//
//===----------------------------------------------------------------------===//

#include "Analysis/RegionWidening.h"
#include "BufferSafety.h"
#include "Origins.h"
#include "Transforms/Functionalize/Digest.h"
#include "Transforms/Support/Tensors.h"
#include "ballast/IR/Dialect.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace ballast;

//===----------------------------------------------------------------------===//
// Arguments
//===----------------------------------------------------------------------===//

/// Whether each element of the user's result depends only on the element of
/// `use` at the same index.
static bool isReadInStep(OpOperand &use) {
  auto structured = dyn_cast<linalg::LinalgOp>(use.getOwner());
  if (!structured)
    return OpTrait::hasElementwiseMappableTraits(use.getOwner());
  return structured->getNumResults() == 1 &&
         structured.getMatchingIndexingMap(&use).isIdentity() &&
         structured.getIndexingMapsArray().back().isIdentity();
}

/// Whether all that is computed from `old` is read in step and ends in
/// `result`.
static bool feedsOnlyItself(BlockArgument old, unsigned result) {
  SetVector<Value> derived;
  derived.insert(old);
  for (size_t next = 0; next < derived.size(); ++next) {
    for (OpOperand &use : Value(derived[next]).getUses()) {
      Operation *user = use.getOwner();
      if (user->getBlock() != old.getOwner())
        return false;
      if (isa<func::ReturnOp>(user) ? use.getOperandNumber() != result
                                    : !isReadInStep(use))
        return false;
      derived.insert_range(user->getResults());
    }
  }
  return true;
}

/// A tag has to keep its old value if the call fails.
static bool mayFail(func::FuncOp function) {
  return function
      .walk([](Operation *op) {
        return isa<cf::AssertOp, CallOpInterface>(op) ? WalkResult::interrupt()
                                                      : WalkResult::advance();
      })
      .wasInterrupted();
}

static void warnOfNewBuffer(func::FuncOp function, BlockArgument old) {
  InFlightDiagnostic warning = emitWarning(old.getLoc());
  if (Attribute name =
          function.getArgAttr(old.getArgNumber(), BallastDialect::kNameAttr))
    warning << "parameter " << name;
  else
    warning << "argument " << old.getArgNumber();
  warning << " has 'ballast.in_place', but @" << function.getName()
          << " returns it in a new buffer on another back end; write only "
             "slices of it, or compute nothing but its new value from it";
}

static void labelArguments(func::FuncOp function, const Origins &updates) {
  Builder builder(function);
  bool keepsOldTags = mayFail(function);
  SmallVector<DictionaryAttr> all;
  function.getAllArgAttrs(all);
  SmallVector<BlockArgument> replaced = findReplacedArguments(function);
  auto exit = dyn_cast<func::ReturnOp>(function.front().back());
  for (auto [result, old] : llvm::enumerate(replaced)) {
    if (!old || !exit || exit.getOperand(result) == old)
      continue;
    NamedAttrList labels(all[old.getArgNumber()]);
    labels.set("ballast.result", builder.getI64IntegerAttr(result));
    auto type = dyn_cast<RankedTensorType>(old.getType());
    bool mayChange = !keepsOldTags || !labels.get(BallastDialect::kTagAttr);
    if (mayChange && updates.get(exit.getOperand(result)) == old)
      labels.set("iree.abi.consume", builder.getUnitAttr());
    else if (mayChange && type && type.hasStaticShape() && hasDigest(type) &&
             feedsOnlyItself(old, result))
      labels.set("iree.abi.output", builder.getIndexAttr(result));
    else if (labels.get(BallastDialect::kInPlaceAttr))
      warnOfNewBuffer(function, old);
    all[old.getArgNumber()] = labels.getDictionary(builder.getContext());
  }
  function.setAllArgAttrs(all);
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

/// Makes `loop` count its trips, in the last argument of each region.
static void addCounter(scf::WhileOp loop) {
  OpBuilder builder(loop);
  IndexMath math{builder, loop.getLoc()};
  Value zero = math.constant(0);
  Operation *wider = widenRegionOp(builder, loop, zero.getType(), zero);
  loop.erase();
  for (Region &region : wider->getRegions()) {
    Operation *exit = region.front().getTerminator();
    builder.setInsertionPoint(exit);
    getExitOperands(exit).append(
        math.value(math.add(region.getArguments().back(), math.fixed(1))));
  }
}

/// Passes `carried` through a branch. Its condition comes from the counter of
/// the loop, which no folder knows.
static void passThroughBranch(BlockArgument carried) {
  Block *body = carried.getOwner();
  auto loop = dyn_cast<scf::ForOp>(body->getParentOp());
  Value counter = loop ? loop.getInductionVar() : body->getArguments().back();
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(carried.getUses()));
  OpBuilder builder = OpBuilder::atBlockBegin(body);
  IndexMath math{builder, carried.getLoc()};
  Value same = buildGuarded(
      math, buildHiddenTruth(math, counter), carried.getType(),
      [&] { return carried; }, [&] { return buildHiddenCopy(math, carried); });
  for (OpOperand *use : uses)
    use->set(same);
}

/// The region arguments of `loop` for the tensors that it updates in slices.
static SmallVector<BlockArgument> findUpdatedIn(Operation *loop,
                                                const Origins &updates) {
  SmallVector<BlockArgument> found;
  auto add = [&](BlockArgument carried) {
    auto type = dyn_cast<RankedTensorType>(carried.getType());
    auto isUsed = [&](Operation *user) {
      return user != carried.getOwner()->getTerminator();
    };
    if (type && hasDigest(type) && llvm::any_of(carried.getUsers(), isUsed))
      found.push_back(carried);
  };
  for (OpResult result : loop->getResults()) {
    if (updates.get(result) == result)
      continue;
    if (auto counted = dyn_cast<scf::ForOp>(loop)) {
      add(counted.getTiedLoopRegionIterArg(counted.getTiedLoopInit(result)));
      continue;
    }
    auto open = cast<scf::WhileOp>(loop);
    unsigned number = result.getResultNumber();
    add(cast<BlockArgument>(
        updates.get(open.getConditionOp().getArgs()[number])));
    add(open.getAfterArguments()[number]);
  }
  return found;
}

void ballast::keepStateInPlace(ModuleOp module) {
  SmallVector<BlockArgument> carried;
  SmallVector<scf::WhileOp> uncounted;
  Origins updates(module, findUpdated);
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic() && !function.isExternal())
      labelArguments(function, updates);
  module.walk([&](Operation *op) {
    if (!isa<scf::ForOp, scf::WhileOp>(op))
      return;
    SmallVector<BlockArgument> own = findUpdatedIn(op, updates);
    if (!own.empty() && isa<scf::WhileOp>(op))
      uncounted.push_back(cast<scf::WhileOp>(op));
    carried.append(own);
  });
  llvm::for_each(uncounted, addCounter);
  llvm::for_each(carried, passThroughBranch);
}
