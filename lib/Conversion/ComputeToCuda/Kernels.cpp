//===- Kernels.cpp - Linalg ops as jobs of CUDA kernels -------------------===//
//
// A point is one iteration of an op's parallel loops. Most ops become one job,
// whose threads take the points in turn, so that neighbouring threads touch
// neighbouring elements. Reductions stay loops inside a thread, in the op's own
// order. A `linalg.matmul` of M x K by K x N becomes
//
//   i, j = divide(block * 256 + thread, N)
//   sum = C[i, j]
//   for (k = 0; k < K; ++k)
//     sum += A[i, k] * B[k, j]
//   C[i, j] = sum
//
// An op with one point is a serial job. A long reduction is split among threads
// instead (SplitReductions.cpp).
//
//===----------------------------------------------------------------------===//

#include "Kernels.h"

#include "Conversion/LoweringDialects.h"
#include "Iterations.h"
#include "Runtime/API/JobTable.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace ballast;

/// A thread of an elementwise op takes this many items, which spreads the cost
/// of finding its job.
static constexpr int64_t kItemsPerThread = 4;
/// A reduction of at most this many iterations keeps its order.
static constexpr int64_t kLongestOrderedReduction = 256;

Operation *ballast::findHostOnlyOp(linalg::LinalgOp op) {
  Operation *found = nullptr;
  op->walk([&](Operation *nested) {
    if (!found && isa<CallOpInterface, memref::AllocOp, memref::CopyOp>(nested))
      found = nested;
  });
  return found;
}

LogicalResult ballast::verifyKernel(linalg::LinalgOp op) {
  if (!op.hasPureBufferSemantics())
    return op.emitOpError("is on tensors; run 'ballast-bufferize' first");
  if (Operation *hostOnly = findHostOnlyOp(op))
    return emitError(hostOnly->getLoc(),
                     "the body of a 'linalg' op becomes a kernel, which cannot "
                     "call, allocate or use references");

  SetVector<Value> used(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  for (Type type : ValueRange(used.getArrayRef()).getTypes()) {
    auto buffer = dyn_cast<MemRefType>(type);
    if ((buffer && !buffer.isStrided()) ||
        (getElementBytes(buffer ? buffer.getElementType() : type) == 0))
      return emitError(op.getLoc())
             << "this op becomes a kernel, which cannot take a " << type;
  }
  return success();
}

void ballast::queueByPoints(KernelModule &kernels, const KernelNest &nest,
                            Value flag) {
  RuntimeCalls &host = kernels.calls;
  JobBuilder job = kernels.beginJob();
  Iterations iterations(job, nest, flag);
  if (nest.parallel.empty()) {
    iterations.runReductions();
    return kernels.queue(job, /*blocks=*/nullptr);
  }

  bool reduces = !nest.reduction.empty();
  int64_t width = reduces ? 1 : chooseWidth(nest, nest.parallel);
  int64_t itemsPerBlock = runtime::jobThreads * (reduces ? 1 : kItemsPerThread);
  Value items = countItems(host, nest.parallel, width);
  Value start = job.multiply(job.block, job.index(itemsPerBlock));
  Value limit = job.add(start, job.index(itemsPerBlock));
  Value first = job.add(start, job.thread);
  Value end = arith::MinUIOp::create(job, limit, job.pass(items));
  job.loop(first, end, job.index(runtime::jobThreads), {},
           [&](Value item, ValueRange) {
             iterations.rank = item;
             iterations.moveTo(nest.parallel, item, width);
             if (reduces)
               iterations.runReductions();
             else
               iterations.runItem(nest.parallel, width, {});
             return JobBuilder::Values();
           });
  kernels.queue(job, host.createOrFold<arith::CeilDivUIOp>(
                         items, host.index(itemsPerBlock)));
}

void ballast::queueJobs(KernelModule &kernels, linalg::LinalgOp op,
                        Value flag) {
  RuntimeCalls &host = kernels.calls;
  KernelNest nest(host, op);
  if (!canSplitReductions(nest))
    return queueByPoints(kernels, nest, flag);
  Value length = countItems(host, nest.reduction);
  Value isLong = host.createOrFold<arith::CmpIOp>(
      arith::CmpIPredicate::ugt, length, host.index(kLongestOrderedReduction));
  if (std::optional<int64_t> known = getConstantIntValue(isLong))
    return (*known ? queueSplitReductions : queueByPoints)(kernels, nest, flag);

  auto choice = scf::IfOp::create(host, isLong, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard restorePosition(host);
  host.setInsertionPointToStart(choice.thenBlock());
  queueSplitReductions(kernels, nest, flag);
  host.setInsertionPointToStart(choice.elseBlock());
  queueByPoints(kernels, nest, flag);
}
