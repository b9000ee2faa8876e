//===- BlockedReduction.cpp - Long reductions in a fixed order ------------===//
//
// A serial sum can use neither threads nor vectors, and its error grows with
// its length. So the terms of each result are combined in this order, which
// depends on their number alone, and not on threads, layouts or the processor:
//
// 1. The terms, in row-major order, are cut into blocks of `kBlockTerms`.
// 2. Lane `l` of a block combines the terms `l`, `l + kLanes` and so on.
// 3. The lanes are folded in halves: lane `l` takes in lane `l + half`.
// 4. The blocks' results are folded in the same way.
// 5. The initial value takes in the total.
//
// Each block is a unit for the threads. A lane starts with its first term, so
// no neutral element is needed, and a sum of negative zeros keeps its sign.
// Floats of less than 32 bits are combined as f32, and rounded once.
//
//===----------------------------------------------------------------------===//

#include "BlockedReduction.h"

#include "Conversion/LoweringDialects.h"

using namespace mlir;
using namespace ballast;
using Predicate = arith::CmpIPredicate;

/// These two are part of the documented order, so changing one changes results.
static constexpr int64_t kBlockTerms = 16384, kLanes = 256;

Operation *ballast::findCombiner(linalg::LinalgOp op) {
  if (op.getNumDpsInits() != 1 || op.getNumReductionLoops() == 0)
    return nullptr;
  Block *body = op.getBlock();
  Value sofar = body->getArguments().back();
  Operation *combiner = body->getTerminator()->getOperand(0).getDefiningOp();
  // A product of floats stays in order: a part of it may overflow where the
  // whole does not.
  bool isKnown =
      isa_and_present<arith::AddFOp, arith::MaximumFOp, arith::MinimumFOp,
                      arith::MaxNumFOp, arith::MinNumFOp, arith::AddIOp,
                      arith::MulIOp, arith::MaxSIOp, arith::MinSIOp,
                      arith::MaxUIOp, arith::MinUIOp, arith::AndIOp,
                      arith::OrIOp, arith::XOrIOp>(combiner);
  if (!isKnown || !combiner->hasOneUse() || !sofar.hasOneUse() ||
      *sofar.user_begin() != combiner)
    return nullptr;
  return combiner;
}

namespace {
class BlockedReduction {
public:
  BlockedReduction(const LoopNest &nest, Operation *combiner)
      : nest(nest), calls(nest.calls), math(nest.math), combiner(combiner),
        element(combiner->getResult(0).getType()), wide(element) {
    if (isa<FloatType>(element) && element.getIntOrFloatBitWidth() < 32)
      wide = calls.getF32Type();
  }

  void build(Tasks &tasks, int64_t worthThread);

private:
  Value widen(Value number) {
    return wide == element ? number : math.make<arith::ExtFOp>(wide, number);
  }
  Value add(Value lhs, Value rhs) { return math.value(math.add(lhs, rhs)); }
  Value subtract(Value lhs, Value rhs) {
    return math.make<arith::SubIOp>(lhs, rhs);
  }
  Value atMost(int64_t limit, Value number) {
    return math.make<arith::MinUIOp>(number, calls.index(limit));
  }
  /// The combiner's flags are dropped. A promise of no overflow, for one, holds
  /// only for the program's own order.
  Value combine(Value lhs, Value rhs) {
    return calls
        .create(calls.getLoc(), combiner->getName().getIdentifier(), {lhs, rhs},
                wide)
        ->getResult(0);
  }

  Value foldInHalves(Value buffer, Value first, Value count);
  Value reduceBlock(LoopNest::Point point, Value begin, Value count);

  const LoopNest &nest;
  RuntimeCalls &calls;
  IndexMath math;
  Operation *combiner;
  /// The type of a result, and the type in which terms are combined.
  Type element, wide;
};
} // namespace

/// Combines `count` elements of `buffer` from `first` on, which it overwrites.
Value BlockedReduction::foldInHalves(Value buffer, Value first, Value count) {
  Value zero = calls.index(0), one = calls.index(1);
  auto load = [&](Value index) -> Value {
    return memref::LoadOp::create(calls, buffer, index);
  };
  Type index = calls.getIndexType();
  auto loop = scf::WhileOp::create(calls, index, count, nullptr, nullptr);

  calls.setInsertionPointToStart(loop.getBeforeBody());
  Value left = loop.getBeforeArguments().front();
  scf::ConditionOp::create(calls, math.compare(Predicate::ugt, left, one),
                           left);

  calls.setInsertionPointToStart(loop.getAfterBody());
  left = loop.getAfterArguments().front();
  Value pairs = math.make<arith::ShRUIOp>(left, one);
  Value half = subtract(left, pairs);
  buildLoop(calls, zero, pairs, 1, [&](Value pair) {
    Value low = add(first, pair);
    Value lhs = load(low), rhs = load(add(low, half));
    memref::StoreOp::create(calls, combine(lhs, rhs), buffer, low);
  });
  scf::YieldOp::create(calls, half);

  calls.setInsertionPointAfter(loop);
  return load(first);
}

/// Combines `count` terms from `begin` on, of the result that `point` is at.
Value BlockedReduction::reduceBlock(LoopNest::Point point, Value begin,
                                    Value count) {
  Value lanes;
  {
    OpBuilder::InsertionGuard restorePosition(calls);
    Region *region = calls.getInsertionBlock()->getParent();
    calls.setInsertionPointToStart(
        &region->getParentOfType<func::FuncOp>().front());
    lanes = memref::AllocaOp::create(calls, MemRefType::get({kLanes}, wide),
                                     calls.getI64IntegerAttr(64));
  }
  Value zero = calls.index(0);
  Value sofar = nest.op.getBlock()->getArguments().back();
  Value given = combiner->getOperand(combiner->getOperand(0) == sofar ? 1 : 0);
  buildLoop(calls, zero, count, kLanes, [&](Value done) {
    Value isFirst = math.compare(Predicate::eq, done, zero);
    Value start = add(begin, done);
    Value width = atMost(kLanes, subtract(count, done));
    buildLoop(calls, zero, width, 1, [&](Value lane) {
      nest.locate(nest.reductions, add(start, lane), point);
      Value term = widen(nest.compute(point, combiner).lookupOrDefault(given));
      Value sum = combine(memref::LoadOp::create(calls, lanes, lane), term);
      memref::StoreOp::create(calls, math.select(isFirst, term, sum), lanes,
                              lane);
    });
  });
  return foldInHalves(lanes, zero, atMost(kLanes, count));
}

void BlockedReduction::build(Tasks &tasks, int64_t worthThread) {
  Value terms = nest.count(nest.reductions),
        results = nest.count(nest.parallel);
  Value blocks = math.make<arith::CeilDivUIOp>(terms, calls.index(kBlockTerms));
  Value units = math.value(math.multiply(results, blocks));
  auto alloc = memref::AllocOp::create(
      calls, MemRefType::get({ShapedType::kDynamic}, wide), units);
  Value partials = alloc;

  Value grain = math.make<arith::CeilDivUIOp>(calls.index(worthThread),
                                              atMost(kBlockTerms, terms));
  tasks.forEach(units, grain, [&](Value unit) {
    LoopNest::Point point = nest.getOrigin();
    nest.locate(nest.parallel, math.make<arith::DivUIOp>(unit, blocks), point);
    Value begin = math.value(math.multiply(
        math.make<arith::RemUIOp>(unit, blocks), math.fixed(kBlockTerms)));
    Value count = atMost(kBlockTerms, subtract(terms, begin));
    memref::StoreOp::create(calls, reduceBlock(point, begin, count), partials,
                            unit);
  });

  // The blocks' results are few, so one thread folds them. That is a task all
  // the same, so that ops of different shapes share the code.
  OpOperand &output = *nest.op.getDpsInitOperand(0);
  tasks.forEach(results, calls.index(worthThread), [&](Value result) {
    LoopNest::Point point = nest.getOrigin();
    nest.locate(nest.parallel, result, point);
    Value total = foldInHalves(
        partials, math.value(math.multiply(result, blocks)), blocks);
    total = combine(widen(nest.load(output, point)), total);
    if (wide != element)
      total = arith::TruncFOp::create(calls, element, total);
    nest.store(total, output, point);
  });
  calls.call("ballastFree", {}, calls.addressOf(partials));

  OpBuilder::InsertionGuard restorePosition(calls);
  calls.setInsertionPoint(alloc);
  // This fails only for a layout or a memory space.
  std::ignore = calls.replaceAllocation("ballastAllocateHost", alloc, units);
}

void ballast::buildBlockedReduction(const LoopNest &nest, Operation *combiner,
                                    Tasks &tasks, int64_t worthThread) {
  BlockedReduction(nest, combiner).build(tasks, worthThread);
}
