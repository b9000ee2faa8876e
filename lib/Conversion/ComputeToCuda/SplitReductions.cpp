//===- SplitReductions.cpp - Many threads share a reduction ---------------===//
//
// A long reduction into P points takes three jobs:
//
//   1. S blocks share each point. A thread reduces every n-th item in a
//      register, and the block combines those through shared memory. That gives
//      P x S partial results.
//   2. One block for each point reduces its S results in the same way, if S
//   > 1.
//   3. An elementwise op combines each total with the value in the output.
//
// Only the last job touches the output, so sums that accumulate in one buffer
// still share their first two launches. There are no atomics, and S depends on
// the shape alone, so every run on every GPU rounds alike.
//
// Where the input is contiguous across the points, as in the sums of a matrix's
// columns, a block takes 32 neighbouring points, so that loads stay coalesced.
//
//===----------------------------------------------------------------------===//

#include "Conversion/LoweringDialects.h"
#include "Iterations.h"
#include "Kernels.h"
#include "Runtime/API/JobTable.h"

using namespace mlir;
using namespace ballast;

using Operand = KernelNest::Operand;
using Role = KernelNest::Role;
using Values = JobBuilder::Values;

static constexpr int64_t kThreads = runtime::jobThreads, kWarpThreads = 32;
/// This many blocks fill any GPU, so a reduction is not split any further.
static constexpr int64_t kEnoughBlocks = 1024;
/// A further block is not worth its cost for fewer items in each thread.
static constexpr int64_t kLeastItemsPerThread = 8;
/// Each accumulator has this much shared memory: a word for each thread.
static constexpr int64_t kAccumulatorBytes = 8 * kThreads;

namespace {
/// The op that folds a new value into an accumulator.
struct Combiner {
  Value combine(OpBuilder &builder, Value left, Value right) const {
    Operation *clone = builder.clone(*op);
    clone->setOperands({left, right});
    return clone->getResult(0);
  }

  const Operand *accumulator;
  Operation *op;
  TypedAttr neutral;
};
} // namespace

static std::optional<Combiner> findCombiner(const KernelNest &nest,
                                            const Operand &accumulator) {
  BlockArgument old = accumulator.element;
  Type type = old.getType();
  bool isNative =
      isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type) ||
      (type.isSignlessInteger() && type.getIntOrFloatBitWidth() <= 64);
  if (!old.hasOneUse() || !isNative)
    return std::nullopt;
  Operation *op = *old.user_begin();
  std::optional<TypedAttr> neutral = arith::getNeutralElement(op);
  // The yield has a value for each output, and outputs are the last operands.
  Operation *yield = old.getOwner()->getTerminator();
  Value yielded = yield->getOperand(yield->getNumOperands() -
                                    (nest.operands.end() - &accumulator));
  // A part of a product of floats may overflow where the whole does not.
  if (!neutral || isa<arith::MulFOp>(op) || !op->hasOneUse() ||
      yielded != op->getResult(0))
    return std::nullopt;
  // An op that promises to meet no NaN cannot start from one.
  if (auto fast = dyn_cast<arith::ArithFastMathInterface>(op);
      fast && cast<FloatAttr>(*neutral).getValue().isNaN() &&
      bitEnumContainsAny(fast.getFastMathFlagsAttr().getValue(),
                         arith::FastMathFlags::nnan))
    return std::nullopt;
  // Adding +0 would lose the sign of a sum of negative zeros.
  if (isa<arith::AddFOp>(op))
    neutral = FloatAttr::get(type, -0.0);
  return Combiner{&accumulator, op, *neutral};
}

/// Returns a combiner for each accumulator, or none at all.
static SmallVector<Combiner> findCombiners(const KernelNest &nest) {
  SmallVector<Combiner> combiners;
  for (const Operand &operand : nest.operands) {
    if (operand.role != Role::Accumulator)
      continue;
    std::optional<Combiner> combiner = findCombiner(nest, operand);
    if (!combiner)
      return {};
    combiners.push_back(*combiner);
  }
  return combiners;
}

bool ballast::canSplitReductions(const KernelNest &nest) {
  int64_t count = std::ssize(findCombiners(nest));
  if (count == 0 || count * kAccumulatorBytes > runtime::jobSharedBytes)
    return false;
  // An op that no operand covers, such as a matrix product, uses each element
  // for many points. It is not bound by memory, and has points for all threads.
  bool isCovered = nest.parallel.empty();
  for (const Operand &operand : nest.operands) {
    if (nest.isCoveredBy(operand))
      isCovered = true;
    else if (operand.role == Role::Output)
      return false;
  }
  WalkResult effects = nest.op->getRegion(0).walk([](Operation *op) {
    return WalkResult(
        success(isa<cf::AssertOp, memref::LoadOp>(op) ||
                op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() ||
                isMemoryEffectFree(op)));
  });
  return isCovered && !effects.wasInterrupted();
}

/// Returns how many neighbouring points a block takes.
static int64_t countPointsInBlock(const KernelNest &nest) {
  if (nest.parallel.empty())
    return 1;
  KernelNest::Loop last = nest.parallel.back();
  bool isAcross = llvm::any_of(nest.operands, [&](const Operand &operand) {
    return nest.isCoveredBy(operand) && operand.findUnitTerm(last);
  });
  // With few points, most threads would have nothing to do.
  int64_t extent = getConstantIntValue(last.extent).value_or(kWarpThreads);
  return isAcross && extent >= kWarpThreads / 4 ? kWarpThreads : 1;
}

namespace {
/// How blocks and threads share the iterations of a nest.
struct Split {
  Split(RuntimeCalls &host, const KernelNest &nest)
      : nest(nest), combiners(findCombiners(nest)),
        lanes(countPointsInBlock(nest)),
        width(lanes == 1 ? chooseWidth(nest, nest.reduction) : 1),
        points(countItems(host, nest.parallel)),
        groups(
            host.createOrFold<arith::CeilDivUIOp>(points, host.index(lanes))),
        items(countItems(host, nest.reduction, width)) {}

  /// Builds S, which is at least 1 for a reduction that is not empty.
  Value chooseShares(RuntimeCalls &host) const {
    Value worthwhile = host.createOrFold<arith::CeilDivUIOp>(
        items, host.index(kThreads / lanes * kLeastItemsPerThread));
    Value atLeastOne = host.createOrFold<arith::MaxUIOp>(groups, host.index(1));
    Value enough = host.createOrFold<arith::CeilDivUIOp>(
        host.index(kEnoughBlocks), atLeastOne);
    return host.createOrFold<arith::MinUIOp>(worthwhile, enough);
  }

  /// Builds the body that writes `shares` partial results for each point to the
  /// buffers `targets`.
  void buildBody(JobBuilder &job, Value flag, Value shares,
                 ValueRange targets) const;

  const KernelNest &nest;
  SmallVector<Combiner> combiners;
  /// The points in a block, and the iterations in an item.
  int64_t lanes, width;
  /// A group is the points of one block. `items` counts those of one point.
  Value points, groups, items;
};
} // namespace

void Split::buildBody(JobBuilder &job, Value flag, Value shares,
                      ValueRange targets) const {
  Iterations iterations(job, nest, flag);
  Value group = job.index(0), share = job.block;
  if (!nest.parallel.empty())
    std::tie(group, share) = job.divide(job.block, shares);
  Value lane = arith::AndIOp::create(job, job.thread, job.index(lanes - 1));
  Value point = job.add(job.multiply(group, job.index(lanes)), lane);
  Value hasPoint = job.isBelow(point, job.pass(points));
  Value shareCount = job.pass(shares);

  job.phases = 3;
  job.sharedBytes = std::ssize(combiners) * kAccumulatorBytes;
  auto getSlot = [&](size_t accumulator, Value thread) {
    return job.advance(
        job.shared, job.getI64Type(),
        job.add(thread, job.index(int64_t(accumulator) * kThreads)));
  };
  // Combines the slots `thread`, `thread + step` and so on, below `end`.
  auto combineSlots = [&](size_t accumulator, int64_t step, int64_t end) {
    const Combiner &combiner = combiners[accumulator];
    Type type = combiner.neutral.getType();
    Value own = job.load(getSlot(accumulator, job.thread), type);
    Value stride = job.index(step);
    return job
        .loop(stride, job.index(end), stride, own,
              [&](Value distance, ValueRange total) -> Values {
                Value other = job.load(
                    getSlot(accumulator, job.add(job.thread, distance)), type);
                return {combiner.combine(job, total.front(), other)};
              })
        .front();
  };
  auto inPhase = [&](int64_t phase, int64_t threads,
                     function_ref<void()> build) {
    Value isNow = job.equals(job.phase, phase);
    Value takesPart = job.isBelow(job.thread, job.index(threads));
    job.when(arith::AndIOp::create(job, isNow, takesPart), build);
  };

  inPhase(0, kThreads, [&] {
    Values neutrals;
    for (const Combiner &combiner : combiners)
      neutrals.push_back(arith::ConstantOp::create(job, combiner.neutral));
    Value ways = job.index(kThreads / lanes);
    Value way = arith::ShRUIOp::create(job, job.thread,
                                       job.index(llvm::Log2_64(lanes)));
    Value first = job.add(job.multiply(share, ways), way);
    Value itemCount = job.pass(items);
    Value end = arith::SelectOp::create(job, hasPoint, itemCount, job.index(0));
    iterations.moveTo(nest.parallel, point);
    Values results =
        job.loop(first, end, job.multiply(shareCount, ways), neutrals,
                 [&](Value item, ValueRange carried) {
                   iterations.rank =
                       job.add(job.multiply(point, itemCount), item);
                   iterations.moveTo(nest.reduction, item, width);
                   return iterations.runItem(nest.reduction, width, carried);
                 });
    for (auto [number, result] : llvm::enumerate(results))
      job.store(getSlot(number, job.thread), result);
  });
  // A thread writes only its own slot, which no other reads in this phase.
  inPhase(1, kWarpThreads, [&] {
    for (size_t number : llvm::seq(combiners.size())) {
      Value total = combineSlots(number, kWarpThreads, kThreads);
      job.store(getSlot(number, job.thread), total);
    }
  });
  inPhase(2, lanes, [&] {
    job.when(hasPoint, [&] {
      Value offset = job.add(job.multiply(point, shareCount), share);
      for (auto [number, target] : llvm::enumerate(targets)) {
        Value total = combineSlots(number, lanes, kWarpThreads);
        job.store(job.advance(job.passAddress(target, /*writes=*/true),
                              total.getType(), offset),
                  total);
      }
    });
  });
}

/// Builds an op that combines each of `inputs` into the matching output.
/// `maps` has the indexing maps of both.
static linalg::LinalgOp
buildCombination(RuntimeCalls &host, ArrayRef<Combiner> combiners,
                 ValueRange inputs, ValueRange outputs,
                 ArrayRef<AffineMap> maps,
                 ArrayRef<utils::IteratorType> iterators) {
  return linalg::GenericOp::create(
      host, inputs, outputs, maps, iterators,
      [&](OpBuilder &builder, Location loc, ValueRange elements) {
        Values results;
        for (auto [number, combiner] : llvm::enumerate(combiners))
          results.push_back(combiner.combine(
              builder, elements[inputs.size() + number], elements[number]));
        linalg::YieldOp::create(builder, loc, results);
      });
}

static Value viewAs(RuntimeCalls &host, Value pointer, Type element,
                    ArrayRef<OpFoldResult> sizes) {
  auto [shape, dynamicSizes] = decomposeMixedValues(sizes);
  return host.asBuffer(pointer, MemRefType::get(shape, element), dynamicSizes);
}

/// Queues the second job, which has no blocks unless `isNeeded` holds.
static void queueTotals(KernelModule &kernels, ArrayRef<Combiner> combiners,
                        ValueRange partials, ValueRange totals,
                        Value isNeeded) {
  RuntimeCalls &host = kernels.calls;
  AffineMap both = host.getMultiDimIdentityMap(2);
  SmallVector<AffineMap> maps(partials.size(), both);
  maps.append(totals.size(), both.getMajorSubMap(1));
  linalg::LinalgOp op = buildCombination(
      host, combiners, partials, totals, maps,
      {utils::IteratorType::parallel, utils::IteratorType::reduction});
  KernelNest nest(host, op);
  Split split(host, nest);
  JobBuilder job = kernels.beginJob();
  split.buildBody(job, /*flag=*/nullptr, /*shares=*/host.index(1), totals);
  kernels.queue(job, host.createOrFold<arith::SelectOp>(isNeeded, split.groups,
                                                        host.index(0)));
  op->erase();
}

/// Queues the third job. Each of `totals` is the address of a value for each
/// point, in order.
static void queueOutputs(KernelModule &kernels, const Split &split,
                         ValueRange totals) {
  RuntimeCalls &host = kernels.calls;
  linalg::LinalgOp original = split.nest.op;
  SmallVector<unsigned> dims;
  original.getParallelDims(dims);
  SmallVector<AffineExpr> renamed(original.getNumLoops(),
                                  host.getAffineConstantExpr(0));
  SmallVector<OpFoldResult> sizes;
  for (auto [number, dim] : llvm::enumerate(dims)) {
    renamed[dim] = host.getAffineDimExpr(number);
    sizes.push_back(split.nest.extents[dim]);
  }

  Values inputs, outputs;
  SmallVector<AffineMap> maps(totals.size(),
                              host.getMultiDimIdentityMap(dims.size()));
  for (auto [combiner, total] : llvm::zip_equal(split.combiners, totals)) {
    const Operand &accumulator = *combiner.accumulator;
    inputs.push_back(viewAs(host, total, accumulator.element.getType(), sizes));
    outputs.push_back(accumulator.value);
    maps.push_back(
        original.getIndexingMapsArray()[accumulator.element.getArgNumber()]
            .replaceDimsAndSymbols(renamed, {}, dims.size(), 0));
  }
  linalg::LinalgOp op =
      buildCombination(host, split.combiners, inputs, outputs, maps,
                       SmallVector<utils::IteratorType>(
                           dims.size(), utils::IteratorType::parallel));
  queueByPoints(kernels, KernelNest(host, op), /*flag=*/nullptr);
  op->erase();
}

void ballast::queueSplitReductions(KernelModule &kernels,
                                   const KernelNest &nest, Value flag) {
  RuntimeCalls &host = kernels.calls;
  Split split(host, nest);
  Value shares = split.chooseShares(host), one = host.index(1);
  Value isShared =
      host.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ugt, shares, one);
  // One allocation has the partial results, and then the totals unless those
  // are the same.
  Value skipped =
      host.createOrFold<arith::SelectOp>(isShared, shares, host.index(0));
  Value columns = host.createOrFold<arith::AddIOp>(skipped, one);
  OpFoldResult points = nest.parallel.empty() ? getAsOpFoldResult(one)
                                              : OpFoldResult(split.points);
  host.locate();
  Values allocations, partials, totals, totalAddresses;
  for (const Combiner &combiner : split.combiners) {
    Type element = combiner.neutral.getType();
    Value memory = host.callForPointer(
        "ballastAllocate", {host.index(getElementBytes(element)), host.index(2),
                            host.array({points, columns})});
    allocations.push_back(memory);
    partials.push_back(viewAs(host, memory, element, {points, shares}));
    Value end = host.addressOf(partials.back(), {split.points, host.index(0)});
    totalAddresses.push_back(
        LLVM::SelectOp::create(host, isShared, end, memory));
    totals.push_back(viewAs(host, totalAddresses.back(), element, points));
  }

  JobBuilder job = kernels.beginJob();
  split.buildBody(job, flag, shares, partials);
  kernels.queue(job, host.createOrFold<arith::MulIOp>(split.groups, shares));
  if (!isZeroInteger(isShared))
    queueTotals(kernels, split.combiners, partials, totals, isShared);
  queueOutputs(kernels, split, totalAddresses);
  for (Value memory : allocations)
    host.call("ballastFree", {}, memory);
}
