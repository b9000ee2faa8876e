//===- CheckBuilder.cpp - Building few checks, outside loops --------------===//
//
// A check in an inner loop would cost more than the op that it guards. Where an
// index moves in steps of one, checking its first and last values is enough:
//
//                                     cf.assert <%n <= 0, or both %k and
//                                                %k + %n - 1 are in bounds>
//   scf.for %i = 0 to %n step 1 {     scf.for %i = 0 to %n step 1 {
//     %j = arith.addi %i, %k     =>     %j = arith.addi %i, %k
//     %x = tensor.extract %t[%j]        %x = tensor.extract %t[%j]
//   }                                 }
//
//===----------------------------------------------------------------------===//

#include "CheckBuilder.h"

#include "Divisions.h"
#include "Transforms/Support/Tensors.h"
#include "Transforms/Support/ViewChecks.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ballast;
using Predicate = arith::CmpIPredicate;

/// At most this many levels of arithmetic are rebuilt outside a loop.
static constexpr unsigned kMaxHoistedDepth = 6;

CheckBuilder::CheckBuilder(Operation *root)
    : builder(root->getContext()), math{builder, root->getLoc()},
      known(builder) {
  // The walk is in post-order, so the ops in a region come before its owner.
  root->walk([&](Operation *op) {
    bool isTransparent = op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() &&
                         !isa<MemoryEffectOpInterface>(op);
    if (isTransparent ? withSideEffects.contains(op) : !isMemoryEffectFree(op))
      withSideEffects.insert(op->getParentOp());
  });
}

CheckBuilder::~CheckBuilder() {
  builder.eraseUnused();
  // An op whose sizes disagree would no longer verify once folding has made
  // those sizes static.
  for (Operation *op : llvm::reverse(mismatched)) {
    if (op->getNumResults() == 0 ||
        !llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>))
      continue;
    OpBuilder before(op);
    for (Value result : op->getResults())
      result.replaceAllUsesWith(buildEmpty(
          {before, op->getLoc()}, cast<RankedTensorType>(result.getType())));
    op->erase();
  }
}

IndexMath CheckBuilder::moveTo(Operation *op) {
  guarded = op;
  builder.setInsertionPoint(
      isa<scf::InParallelOp>(op->getParentOp()) ? op->getParentOp() : op);
  math.loc = op->getLoc();
  return math;
}

/// Builds the value that `value` has in the first or last iteration of the loop
/// around the guarded op, at the builder's position before that loop. Returns
/// null unless `value` is made of the loop's induction variables and of loop
/// invariants, by adding and subtracting. Adds to `counters` the number of
/// times that an induction variable occurs in it.
Value CheckBuilder::evaluateOutside(Value value, bool isLast,
                                    unsigned &counters, unsigned depth) {
  value = findUniformSource(value);
  if (value.getParentBlock() != guarded->getBlock())
    return value;
  if (std::optional<KnownBounds::Counter> counter = known.findCounter(value)) {
    ++counters;
    return math.value(isLast ? math.add(counter->upper, math.fixed(-1))
                             : counter->lower);
  }

  Operation *op = value.getDefiningOp();
  if (!op || !isa<arith::ArithDialect>(op->getDialect()) ||
      !isSafeAnywhere(op) || depth == kMaxHoistedDepth)
    return {};
  unsigned before = counters;
  IRMapping mapping;
  for (Value operand : op->getOperands()) {
    Value outside = evaluateOutside(operand, isLast, counters, depth + 1);
    if (!outside)
      return {};
    mapping.map(operand, outside);
  }
  bool keepsSteps =
      isa<arith::AddIOp, arith::SubIOp, arith::IndexCastOp>(op) &&
      (value.getType().isIndex() || value.getType().isInteger(64));
  if (counters != before && !keepsSteps)
    return {};
  builder.clone(*op, mapping);
  return mapping.lookup(value);
}

/// Tries to check `holds(subject)` for all iterations at once, before the loop
/// around the guarded op, and returns whether it did. At most `maxCounters`
/// induction variables may occur in `subject`. With one, `subject` moves in
/// steps of one, so if it is in a range at both ends of the loop, then it is in
/// that range throughout.
bool CheckBuilder::hoist(Value subject, unsigned maxCounters, Condition holds,
                         const Twine &message) {
  Operation *loop = guarded->getParentOp();
  auto structured = dyn_cast<linalg::LinalgOp>(loop);
  auto forLoop = dyn_cast<scf::ForOp>(loop);
  bool countsByOne = forLoop && !forLoop.getUnsignedCmp() &&
                     forLoop.getStep().getType().isIndex() &&
                     isOneInteger(forLoop.getStep());
  if ((!structured && !countsByOne) || withSideEffects.contains(loop))
    return false;

  OpBuilder::InsertionGuard restorePosition(builder);
  builder.setInsertionPoint(loop);
  Value all;
  for (bool isLast : {false, true}) {
    unsigned counters = 0;
    Value outside = evaluateOutside(subject, isLast, counters, /*depth=*/0);
    if (!outside || counters > maxCounters)
      return false;
    all = math.both(all, holds(outside));
    if (counters == 0)
      break;
  }
  // The check must pass if the loop has no iterations.
  Value runs = math.truth(true);
  if (structured)
    for (OpFoldResult extent : known.getExtents(structured))
      runs = math.both(runs, math.compare(Predicate::ne, math.value(extent),
                                          math.constant(0)));
  else
    runs = math.compare(Predicate::slt, forLoop.getLowerBound(),
                        forLoop.getUpperBound());
  check(math, math.select(runs, all, math.truth(true)), message);
  return true;
}

void CheckBuilder::requireEqual(OpFoldResult lhs, OpFoldResult rhs,
                                const Twine &message) {
  if (known.areEqual(lhs, rhs))
    return;
  if (getConstantIntValue(lhs) && getConstantIntValue(rhs))
    mismatched.insert(guarded);
  check(math, math.compare(Predicate::eq, math.value(lhs), math.value(rhs)),
        message);
}

void CheckBuilder::requireBelow(Value index, OpFoldResult size,
                                const Twine &message) {
  if (known.isBelow(index, size))
    return;
  auto holds = [&](Value each) {
    return math.compare(Predicate::ult, each, math.value(size));
  };
  auto dynamic = dyn_cast<Value>(size);
  // The check cannot leave the loop if the size is computed in it.
  if ((dynamic && dynamic.getParentBlock() == guarded->getBlock()) ||
      !hoist(index, /*maxCounters=*/1, holds, message))
    check(math, holds(index), message);
}

void CheckBuilder::requireNonNegative(OpFoldResult number,
                                      const Twine &message) {
  if (known.getRange(number).smin().isNonNegative())
    return;
  check(math,
        math.compare(Predicate::sge, math.value(number), math.constant(0)),
        message);
}

void CheckBuilder::requireNonZero(Value number, const Twine &message) {
  if (!known.getRange(number).umin().isZero())
    return;
  auto holds = [&](Value each) {
    Value zero =
        math.make<arith::ConstantOp>(builder.getZeroAttr(each.getType()));
    return holdsInAllLanes(math, math.compare(Predicate::ne, each, zero));
  };
  if (!hoist(number, /*maxCounters=*/0, holds, message))
    check(math, holds(number), message);
}
