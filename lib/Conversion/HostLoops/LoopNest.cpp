//===- LoopNest.cpp - A linalg op as loops over addresses -----------------===//
//
// An operand's indexing map and layout together give one stride for each loop.
// Two loops merge if a step of the outer one equals a full run of the inner one
// in every operand. For `x[i, j, k] += bias[k]` on dense buffers of 2x3x4:
//
//   loop   size   x   bias            loop   size   x   bias
//   i      2      12  0        =>     ij     6      4   0
//   j      3      4   0               k      4      1   1
//   k      4      1   1
//
//===----------------------------------------------------------------------===//

#include "LoopNest.h"

#include "Conversion/LoweringDialects.h"

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace ballast;
using linalg::LinalgOp;

/// Whether `map` only adds constants and multiples of the loops' indices.
static bool isLinear(AffineMap map) {
  bool linear = map.getNumSymbols() == 0;
  for (AffineExpr result : map.getResults())
    result.walk([&](AffineExpr part) {
      linear &= !isa<AffineBinaryOpExpr>(part) ||
                part.getKind() == AffineExprKind::Add ||
                (part.getKind() == AffineExprKind::Mul && part.isPureAffine());
    });
  return linear;
}

/// Whether no two iterations of the parallel loops write the same element, and
/// the reductions stay on one.
static bool hasElementPerPoint(LinalgOp op, OpOperand &output) {
  AffineMap map = op.getMatchingIndexingMap(&output);
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return false;
  for (auto [dim, kind] : llvm::enumerate(op.getIteratorTypesArray()))
    if (map.isFunctionOfDim(dim) != (kind == utils::IteratorType::parallel))
      return false;
  return true;
}

bool LoopNest::accepts(LinalgOp op) {
  auto isPlain = [](Type type) {
    auto buffer = dyn_cast<MemRefType>(type);
    return !buffer || (buffer.isStrided() && !buffer.getMemorySpace() &&
                       getElementBytes(buffer.getElementType()) != 0);
  };
  auto onlyComputes = [&](Operation *inner) {
    return WalkResult(
        success(inner == op || isa<memref::LoadOp>(inner) ||
                (!isa<LinalgOp>(inner) && isMemoryEffectFree(inner))));
  };
  SetVector<Value> used(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  LLVMTypeConverter converter(op.getContext());
  return op.hasPureBufferSemantics() && op.getNumDpsInits() != 0 &&
         llvm::all_of(op->getOperandTypes(), isPlain) &&
         llvm::all_of(op.getIndexingMapsArray(), isLinear) &&
         llvm::all_of(
             op.getDpsInitsMutable(),
             [&](OpOperand &each) { return hasElementPerPoint(op, each); }) &&
         !op->walk(onlyComputes).wasInterrupted() &&
         llvm::all_of(used, [&](Value value) {
           return converter.convertType(value.getType());
         });
}

LoopNest::Operand LoopNest::describe(OpOperand &operand) {
  auto type = dyn_cast<MemRefType>(operand.get().getType());
  if (!type)
    return {operand.get()};
  if (type.getRank() == 0 && op.isDpsInput(&operand))
    return {memref::LoadOp::create(calls, operand.get())};
  // LLVM has to see that an input and an output are the same elements. It would
  // otherwise test for an overlap, find one, and take its scalar loop.
  AffineMap map = op.getMatchingIndexingMap(&operand);
  for (auto [earlier, known] : llvm::zip(op->getOpOperands(), operands))
    if (known.offset && earlier.get() == operand.get() &&
        op.getMatchingIndexingMap(&earlier) == map)
      return known;

  Sizes layout(memref::ExtractStridedMetadataOp::create(calls, operand.get())
                   .getConstifiedMixedStrides());
  auto toOffset = [&](ArrayRef<int64_t> indices) {
    return math.dot(math.fixed(0),
                    getAsIndexOpFoldResult(op.getContext(), indices), layout);
  };
  SmallVector<int64_t> point(op.getNumLoops());
  SmallVector<int64_t, 4> origin = map.compose(point);
  Operand described{calls.addressOf(operand.get()), toOffset(origin)};
  for (int64_t &index : point) {
    index = 1;
    SmallVector<int64_t, 4> step = map.compose(point);
    for (auto [moved, start] : llvm::zip_equal(step, origin))
      moved -= start;
    described.strides.push_back(toOffset(step));
    index = 0;
  }
  return described;
}

LoopNest::LoopNest(LinalgOp op, RuntimeCalls &calls)
    : op(op), calls(calls), math{calls, op.getLoc()} {
  for (OpOperand &operand : op->getOpOperands())
    operands.push_back(describe(operand));

  SmallVector<Range, 4> ranges = op.createLoopRanges(calls, op.getLoc());
  auto addLoop = [&](SmallVector<Loop> &loops, unsigned dim) {
    if (!isOneInteger(ranges[dim].size))
      loops.push_back({dim, math.value(ranges[dim].size)});
  };
  OpOperand *output = op.getDpsInitOperand(0);
  for (AffineExpr result : op.getMatchingIndexingMap(output).getResults())
    if (auto dim = dyn_cast<AffineDimExpr>(result))
      addLoop(parallel, dim.getPosition());
  SmallVector<unsigned> dims;
  op.getReductionDims(dims);
  for (unsigned dim : dims)
    addLoop(reductions, dim);

  // If the output is a transposed view, its strides give a better order.
  const Sizes &strides = operands[output->getOperandNumber()].strides;
  if (getConstantIntValues(strides))
    llvm::sort(parallel, [&](const Loop &lhs, const Loop &rhs) {
      return std::pair(getConstantIntValue(strides[lhs.dim]), rhs.dim) >
             std::pair(getConstantIntValue(strides[rhs.dim]), lhs.dim);
    });
  if (!op.hasIndexSemantics()) {
    merge(parallel);
    merge(reductions);
  }
}

/// Whether a step of `outer` goes on where `inner` ends, in every buffer.
bool LoopNest::continues(const Loop &outer, const Loop &inner) const {
  std::optional<int64_t> size = getConstantIntValue(inner.size);
  for (auto [operand, known] : llvm::zip_equal(op->getOpOperands(), operands)) {
    if (!known.offset)
      continue;
    std::optional<int64_t> far = getConstantIntValue(known.strides[outer.dim]);
    std::optional<int64_t> near = getConstantIntValue(known.strides[inner.dim]);
    if ((far == 0 && near == 0) || (size && near && far == *near * *size))
      continue;
    // Neighbouring dimensions of a dense buffer do so whatever their sizes.
    AffineMap map = op.getMatchingIndexingMap(&operand);
    std::optional<unsigned> position =
        map.getResultPosition(calls.getAffineDimExpr(outer.dim));
    if (!isDense(operand.get()) || !map.isProjectedPermutation() || !position ||
        map.getResultPosition(calls.getAffineDimExpr(inner.dim)) !=
            *position + 1)
      return false;
  }
  return true;
}

void LoopNest::merge(SmallVector<Loop> &loops) {
  SmallVector<Loop> merged;
  for (Loop loop : loops) {
    if (!merged.empty() && continues(merged.back(), loop))
      loop.size = count({merged.pop_back_val(), loop});
    merged.push_back(loop);
  }
  loops = std::move(merged);
}

void LoopNest::hideSingleSize() {
  if (parallel.size() + reductions.size() != 1)
    return;
  Value &size = (parallel.empty() ? reductions : parallel).front().size;
  if (std::optional<int64_t> known = getConstantIntValue(size))
    size = arith::IndexCastOp::create(
        calls, calls.getIndexType(),
        arith::ConstantIntOp::create(calls, *known, 64));
}

Value LoopNest::count(ArrayRef<Loop> loops) const {
  OpFoldResult product = math.fixed(1);
  for (const Loop &loop : loops)
    product = math.multiply(product, loop.size);
  return math.value(product);
}

void LoopNest::locate(ArrayRef<Loop> loops, Value number, Point &point) const {
  if (loops.empty())
    return;
  for (const Loop &loop : llvm::reverse(loops.drop_front())) {
    point[loop.dim] = math.make<arith::RemUIOp>(number, loop.size);
    number = math.make<arith::DivUIOp>(number, loop.size);
  }
  point[loops.front().dim] = number;
}

bool LoopNest::reducesAcrossRows() const {
  SmallVector<unsigned> dims;
  op.getReductionDims(dims);
  auto isReduced = [&](AffineExpr index) {
    return llvm::any_of(
        dims, [&](unsigned dim) { return index.isFunctionOfDim(dim); });
  };
  return llvm::any_of(op.getIndexingMapsArray(), [&](AffineMap map) {
    return llvm::any_of(map.getResults(), isReduced) &&
           !isReduced(map.getResults().back());
  });
}

/// Returns a flat buffer and the index of the operand's element in it.
std::pair<Value, Value> LoopNest::getElement(OpOperand &operand,
                                             const Point &point) const {
  const Operand &known = operands[operand.getOperandNumber()];
  OpFoldResult offset = known.offset;
  for (auto [index, stride] : llvm::zip_equal(point, known.strides))
    if (index)
      offset = math.add(offset, math.multiply(index, stride));
  // Nothing checks an index against the buffer's size, so any size will do.
  auto flat = MemRefType::get({ShapedType::kDynamic},
                              getElementTypeOrSelf(operand.get()));
  return {calls.asBuffer(known.value, flat, calls.index(INT64_MAX)),
          math.value(offset)};
}

Value LoopNest::load(OpOperand &operand, const Point &point) const {
  if (const Operand &known = operands[operand.getOperandNumber()];
      !known.offset)
    return known.value;
  auto [buffer, index] = getElement(operand, point);
  return memref::LoadOp::create(calls, buffer, index);
}

void LoopNest::store(Value element, OpOperand &operand,
                     const Point &point) const {
  auto [buffer, index] = getElement(operand, point);
  memref::StoreOp::create(calls, element, buffer, index);
}

IRMapping LoopNest::compute(const Point &point, Operation *except) const {
  IRMapping mapping;
  for (BlockArgument argument : op.getBlock()->getArguments())
    if (!argument.use_empty())
      mapping.map(argument,
                  load(op->getOpOperand(argument.getArgNumber()), point));
  for (Operation &inner : op.getBlock()->without_terminator()) {
    if (&inner == except)
      continue;
    if (auto index = dyn_cast<linalg::IndexOp>(inner)) {
      Value position = point[index.getDim()];
      mapping.map(index.getResult(), position ? position : calls.index(0));
    } else {
      calls.clone(inner, mapping);
    }
  }
  return mapping;
}

void LoopNest::update(const Point &point) const {
  IRMapping mapping = compute(point);
  for (OpOperand &output : op.getDpsInitsMutable())
    store(mapping.lookupOrDefault(op.getMatchingYieldValue(&output)->get()),
          output, point);
}
