//===- ParallelizeLoops.cpp - Large ops use threads and vectors -----------===//
//
// `ballast-parallelize-loops` cuts each large `linalg` op into units that write
// different elements, and hands them to the runtime's threads (Tasks.cpp). A
// unit is one strip of the innermost parallel loop, with all its reductions:
//
//   for unit in begin..end:           // C[i, j] += A[i, k] * B[k, j]
//     i, strip = unit
//     for k in 0..K:
//       for j in strip:               // LLVM vectorizes this loop.
//         C[i, j] += A[i, k] * B[k, j]
//
// Each element is computed by the same ops in the same order as in a plain loop
// nest, so it has the same bits. The one exception is a long reduction, which
// BlockedReduction.cpp builds.
//
//===----------------------------------------------------------------------===//

#include "BlockedReduction.h"
#include "Conversion/LoweringDialects.h"
#include "ballast/Conversion/Passes.h"

namespace ballast {
#define GEN_PASS_DEF_PARALLELIZELOOPS
#include "ballast/Conversion/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;
using linalg::LinalgOp;
using Loop = LoopNest::Loop;

/// An op with fewer points than this stays a plain loop nest, and a result with
/// fewer terms is combined in the program's order.
static constexpr int64_t kLarge = 4096;
/// This many points take about as long as it does to wake a thread.
static constexpr int64_t kWorthThread = 65536;
/// The length of a strip. It is shorter if each element has a reduction, so
/// that a single row is still work for several threads.
static constexpr int64_t kStrip = 4096, kReducedStrip = 256;
/// Sums of at most this many columns are too narrow for threads and vectors,
/// unless each is cut into blocks.
static constexpr int64_t kFewColumns = 16;

static bool mayBeLarge(LinalgOp op) {
  uint64_t points = 1;
  for (int64_t size : op.getStaticLoopRanges())
    points = llvm::SaturatingMultiply<uint64_t>(
        points, ShapedType::isDynamic(size) ? kLarge : size);
  return points >= kLarge;
}

/// Builds `loops`, outermost first, around what `buildBody` builds.
static void buildLoops(const LoopNest &nest, ArrayRef<Loop> loops,
                       LoopNest::Point &point, function_ref<void()> buildBody) {
  if (loops.empty())
    return buildBody();
  buildLoop(nest.calls, nest.calls.index(0), loops.front().size, 1,
            [&](Value index) {
              point[loops.front().dim] = index;
              buildLoops(nest, loops.drop_front(), point, buildBody);
            });
}

/// Builds the op so that each result takes its terms in the program's order.
static void buildInOrder(const LoopNest &nest, Tasks &tasks) {
  RuntimeCalls &calls = nest.calls;
  const IndexMath &math = nest.math;
  LoopNest::Point point = nest.getOrigin();
  auto update = [&] { nest.update(point); };
  if (nest.parallel.empty())
    return buildLoops(nest, nest.reductions, point, update);

  // If the reductions are the contiguous loops, a strip is a single result.
  bool isElementwise = nest.reductions.empty();
  Value length = calls.index(isElementwise              ? kStrip
                             : nest.reducesAcrossRows() ? kReducedStrip
                                                        : 1);
  Loop inner = nest.parallel.back();
  SmallVector<Loop> outer = nest.parallel;
  outer.back().size = math.make<arith::CeilDivUIOp>(inner.size, length);
  Value work =
      math.value(math.multiply(math.make<arith::MinUIOp>(inner.size, length),
                               nest.count(nest.reductions)));
  Value grain = math.make<arith::CeilDivUIOp>(
      calls.index(kWorthThread),
      math.make<arith::MaxUIOp>(work, calls.index(1)));
  tasks.forEach(nest.count(outer), grain, [&](Value unit) {
    nest.locate(outer, unit, point);
    if (isOneInteger(length))
      return buildLoops(nest, nest.reductions, point, update);
    Value begin = math.make<arith::MulIOp>(point[inner.dim], length);
    Value end = math.make<arith::MinUIOp>(
        math.make<arith::AddIOp>(begin, length), inner.size);
    buildLoops(nest, nest.reductions, point, [&] {
      buildLoop(calls, begin, end, 1, [&](Value index) {
        point[inner.dim] = index;
        update();
      });
    });
  });
}

/// Builds the condition under which the reduction of `nest` is cut into blocks.
static Value buildIsLong(const LoopNest &nest) {
  auto isAtMost = [&](Value lhs, Value rhs) {
    return nest.math.compare(arith::CmpIPredicate::sle, lhs, rhs);
  };
  Value isLong =
      isAtMost(nest.calls.index(kLarge), nest.count(nest.reductions));
  if (!nest.reducesAcrossRows())
    return isLong;
  return nest.math.both(isLong, isAtMost(nest.count(nest.parallel),
                                         nest.calls.index(kFewColumns)));
}

static void lower(LinalgOp op, RuntimeCalls &calls, Tasks &tasks) {
  calls.moveTo(op);
  LoopNest nest(op, calls);
  Operation *combiner = findCombiner(op);
  Value isLong = combiner ? buildIsLong(nest) : nest.math.truth(false);
  nest.hideSingleSize();
  std::optional<int64_t> known = getConstantIntValue(isLong);
  scf::IfOp choice;
  if (!known)
    choice = scf::IfOp::create(calls, isLong, /*withElseRegion=*/true);
  if (!known || *known) {
    if (choice)
      calls.setInsertionPointToStart(choice.thenBlock());
    buildBlockedReduction(nest, combiner, tasks, kWorthThread);
  }
  if (!known || !*known) {
    if (choice)
      calls.setInsertionPointToStart(choice.elseBlock());
    buildInOrder(nest, tasks);
  }
  op.erase();
}

namespace {
struct ParallelizeLoopsPass
    : ballast::impl::ParallelizeLoopsBase<ParallelizeLoopsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<LinalgOp> ops;
    for (auto function : module.getOps<func::FuncOp>())
      function.walk<WalkOrder::PreOrder>([&](LinalgOp op) {
        if (mayBeLarge(op) && LoopNest::accepts(op))
          ops.push_back(op);
        return WalkResult::skip();
      });
    if (ops.empty())
      return;
    if (failed(addCallArguments(module)))
      return signalPassFailure();
    RuntimeCalls calls(module);
    Tasks tasks(calls);
    for (LinalgOp op : ops)
      lower(op, calls, tasks);
    tasks.finish();
    if (failed(calls.finish()))
      signalPassFailure();
  }
};
} // namespace
