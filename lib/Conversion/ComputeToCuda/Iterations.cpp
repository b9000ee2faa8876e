//===- Iterations.cpp - A thread runs the body of a linalg op -------------===//

#include "Iterations.h"

#include "Conversion/LoweringDialects.h"
#include "KernelChecks.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace ballast;

using Loop = KernelNest::Loop;
using Role = KernelNest::Role;

/// Every GPU can move this much in one access.
static constexpr int64_t kWidestAccessBytes = 16;
/// The op's body is repeated for each iteration of an item. These limit the
/// code that this makes.
static constexpr int64_t kWidestItem = 8, kMostOpsInItem = 1024;

/// Returns whether one access may reach neighbouring iterations of `loop`.
static bool isWide(const KernelNest::Operand &operand, Loop loop) {
  Type element = operand.element.getType();
  return operand.findUnitTerm(loop) &&
         (element.isIndex() ||
          (element.isIntOrFloat() &&
           element.getIntOrFloatBitWidth() == 8 * getElementBytes(element)));
}

int64_t ballast::chooseWidth(const KernelNest &nest, ArrayRef<Loop> loops) {
  if (loops.empty())
    return 1;
  int64_t bytes = 0, ops = 0;
  for (const KernelNest::Operand &operand : nest.operands)
    if (isWide(operand, loops.back()))
      bytes = std::max(bytes, getElementBytes(operand.element.getType()));
  for (Operation &op : nest.op->getRegion(0).front()) {
    // An item has one rank for its checks, and the size of a region is unknown.
    if (isa<cf::AssertOp>(op) || op.getNumRegions() != 0)
      return 1;
    ++ops;
  }
  if (bytes == 0)
    return 1;
  int64_t width =
      std::min({kWidestAccessBytes / bytes, kWidestItem, kMostOpsInItem / ops});
  if (width == 0 ||
      getConstantIntValue(loops.back().extent).value_or(width) < width)
    return 1;
  return int64_t(llvm::bit_floor(uint64_t(width)));
}

Iterations::Iterations(JobBuilder &job, const KernelNest &nest, Value flag)
    : rank(job.index(0)), job(job), nest(nest),
      flag(flag ? job.passAddress(flag, /*writes=*/true) : Value()),
      position(nest.extents.size(), rank) {
  auto capture = [&](Value value) -> Value {
    if (auto constant = value.getDefiningOp<arith::ConstantOp>())
      return job.clone(*constant)->getResult(0);
    return job.pass(value);
  };
  SetVector<Value> outer;
  getUsedValuesDefinedAbove(nest.op->getRegions(), outer);
  for (Value value : outer) {
    captures.map(value, capture(value));
    if (isa<MemRefType>(value.getType()))
      job.noteUse(value, llvm::any_of(value.getUsers(), [&](Operation *user) {
                    return nest.op->isProperAncestor(user) &&
                           !isa<memref::LoadOp, memref::DimOp>(user);
                  }));
  }
  for (const Operand &operand : nest.operands) {
    if (!isa<MemRefType>(operand.value.getType()))
      invariants[&operand] = capture(operand.value);
    else if (operand.role == Role::Input && operand.terms.empty())
      invariants[&operand] =
          job.load(getAddress(operand), operand.element.getType());
  }
}

void Iterations::moveTo(ArrayRef<Loop> loops, Value item, int64_t width) {
  for (const Loop &loop : llvm::reverse(loops)) {
    Value at = item;
    if (&loop != loops.begin())
      std::tie(item, at) = job.divide(item, countItems(job.host, loop, width));
    position[loop.dim] = job.multiply(at, job.index(width));
    width = 1;
  }
}

Value Iterations::getStride(const KernelNest::Term &term) {
  Value &stride = strides[&term];
  if (!stride)
    stride = job.pass(term.stride);
  return stride;
}

Value Iterations::getAddress(const Operand &operand) {
  Value &base = bases[&operand];
  if (!base)
    base = job.passAddress(operand.value, operand.role != Role::Input);
  Value offset = job.index(0);
  for (const KernelNest::Term &term : operand.terms) {
    Value at = affine::expandAffineExpr(job, job.getLoc(), term.position,
                                        position, {});
    offset =
        job.add(term.stride ? job.multiply(at, getStride(term)) : at, offset);
  }
  return job.advance(base, operand.element.getType(), offset);
}

void Iterations::compute(Values &elements) {
  IRMapping mapping = captures;
  for (auto [operand, element] : llvm::zip_equal(nest.operands, elements))
    if (element)
      mapping.map(operand.element, element);
  Block &body = nest.op->getRegion(0).front();
  SmallVector<cf::AssertOp> checks;
  SmallVector<linalg::IndexOp> indices;
  for (Operation &op : body.without_terminator()) {
    job.clone(op, mapping)->walk([&](Operation *clone) {
      if (auto check = dyn_cast<cf::AssertOp>(clone))
        checks.push_back(check);
      else if (isa<linalg::IndexOp>(clone) &&
               !clone->getParentOfType<linalg::LinalgOp>())
        indices.push_back(cast<linalg::IndexOp>(clone));
    });
  }
  reportFailures(checks, flag, rank);

  ValueRange yielded = body.getTerminator()->getOperands();
  for (auto [element, value] : llvm::zip_equal(
           MutableArrayRef(elements).take_back(yielded.size()), yielded))
    element = mapping.lookup(value);
  for (linalg::IndexOp index : indices) {
    Value at = position[index.getDim()];
    llvm::replace(elements, Value(index), at);
    index.replaceAllUsesWith(at);
    index.erase();
  }
}

Iterations::Values Iterations::runOne(ValueRange accumulators) {
  Values elements;
  auto carried = accumulators.begin();
  for (const Operand &operand : nest.operands) {
    Value element = operand.role == Role::Accumulator
                        ? *carried++
                        : invariants.lookup(&operand);
    if (!element && !operand.element.use_empty())
      element = job.load(getAddress(operand), operand.element.getType());
    elements.push_back(element);
  }
  compute(elements);
  Values results;
  for (auto [operand, element] : llvm::zip_equal(nest.operands, elements)) {
    if (operand.role == Role::Accumulator)
      results.push_back(element);
    else if (operand.role == Role::Output)
      job.store(getAddress(operand), element);
  }
  return results;
}

Iterations::Values Iterations::runWide(Loop loop, int64_t width,
                                       ValueRange accumulators) {
  Value first = position[loop.dim];
  Values starts;
  for (int64_t lane : llvm::seq(width))
    starts.push_back(job.add(first, job.index(lane)));
  auto getLaneAddress = [&](const Operand &operand, int64_t lane) {
    position[loop.dim] = starts[lane];
    return getAddress(operand);
  };

  // The elements of each operand, by lane.
  SmallVector<Values> table;
  for (const Operand &operand : nest.operands) {
    Type type = operand.element.getType();
    Values &row = table.emplace_back(width, invariants.lookup(&operand));
    if (row.front() || operand.role == Role::Accumulator ||
        operand.element.use_empty())
      continue;
    if (isWide(operand, loop)) {
      row = job.loadWide(getLaneAddress(operand, 0), type, width);
      continue;
    }
    for (int64_t lane : llvm::seq(width))
      row[lane] = lane == 0 || operand.movesAlong(loop)
                      ? job.load(getLaneAddress(operand, lane), type)
                      : row.front();
  }

  Values carried = accumulators;
  for (int64_t lane : llvm::seq(width)) {
    position[loop.dim] = starts[lane];
    Values elements;
    const Value *next = carried.begin();
    for (auto [operand, row] : llvm::zip_equal(nest.operands, table))
      elements.push_back(operand.role == Role::Accumulator ? *next++
                                                           : row[lane]);
    compute(elements);
    carried.clear();
    for (auto [operand, row, element] :
         llvm::zip_equal(nest.operands, table, elements)) {
      row[lane] = element;
      if (operand.role == Role::Accumulator)
        carried.push_back(element);
    }
  }

  for (auto [operand, row] : llvm::zip_equal(nest.operands, table)) {
    if (operand.role != Role::Output)
      continue;
    if (isWide(operand, loop))
      job.storeWide(getLaneAddress(operand, 0), row);
    else
      for (int64_t lane : llvm::seq(width))
        job.store(getLaneAddress(operand, lane), row[lane]);
  }
  position[loop.dim] = first;
  return carried;
}

Iterations::Values Iterations::runItem(ArrayRef<Loop> loops, int64_t width,
                                       ValueRange accumulators) {
  if (width == 1)
    return runOne(accumulators);
  Loop loop = loops.back();
  Value first = position[loop.dim], extent = job.pass(loop.extent);
  Value end = job.add(first, job.index(width));
  Value fits =
      arith::CmpIOp::create(job, arith::CmpIPredicate::ule, end, extent);
  auto require = [&](Value value, int64_t expected) {
    fits = arith::AndIOp::create(job, fits, job.equals(value, expected));
  };
  for (const Operand &operand : nest.operands) {
    if (!isWide(operand, loop))
      continue;
    if (const KernelNest::Term *term = operand.findUnitTerm(loop); term->stride)
      require(getStride(*term), 1);
    Value address = arith::IndexCastOp::create(
        job, job.getIndexType(),
        LLVM::PtrToIntOp::create(job, job.getI64Type(), getAddress(operand)));
    int64_t bytes = width * getElementBytes(operand.element.getType());
    require(arith::AndIOp::create(job, address, job.index(bytes - 1)), 0);
  }

  return job.branch(
      fits, accumulators.getTypes(),
      [&] { return runWide(loop, width, accumulators); },
      [&] {
        Value last = arith::MinUIOp::create(job, end, extent);
        return job.loop(first, last, job.index(1), accumulators,
                        [&](Value at, ValueRange carried) {
                          position[loop.dim] = at;
                          return runOne(carried);
                        });
      });
}

Iterations::Values Iterations::runLoops(ArrayRef<Loop> loops,
                                        ValueRange accumulators) {
  if (loops.empty())
    return runOne(accumulators);
  Value zero = job.index(0), extent = job.pass(loops.front().extent);
  Values results = job.loop(zero, extent, job.index(1), accumulators,
                            [&](Value at, ValueRange carried) {
                              position[loops.front().dim] = at;
                              return runLoops(loops.drop_front(), carried);
                            });
  position[loops.front().dim] = zero;
  return results;
}

void Iterations::runReductions() {
  Values addresses, initial;
  for (const Operand &operand : nest.operands) {
    if (operand.role != Role::Accumulator)
      continue;
    addresses.push_back(getAddress(operand));
    initial.push_back(job.load(addresses.back(), operand.element.getType()));
  }
  for (auto [address, result] :
       llvm::zip_equal(addresses, runLoops(nest.reduction, initial)))
    job.store(address, result);
}
