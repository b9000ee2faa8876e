//===- KnownBounds.cpp - What is certain of sizes and indices -------------===//
//
// Ranges are worked out on demand, backwards from a value to constants, sizes
// and the bounds of loops. Neither access here needs a check:
//
//   %n = tensor.dim %t, %c0                // in [0, INT64_MAX]
//   scf.for %i = %c0 to %n step %c1 {      // not negative, and below %n
//     %x = tensor.extract %t[%i] : tensor<?xf32>
//     %j = arith.remui %i, %c4             // in [0, 3]
//     %y = tensor.extract %u[%j] : tensor<4xf32>
//   }
//
// Ranges alone could not prove the first access. That proof uses the fact that
// the loop's upper bound and the tensor's size are the same SSA value.
//
//===----------------------------------------------------------------------===//

#include "KnownBounds.h"

#include "ballast/IR/Dialect.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace ballast;

/// A range is worked out from at most this many ops.
static constexpr unsigned kMaxRangeSteps = 64;

/// If `value` is the argument of a `linalg` body that stands for an input,
/// returns that input. Otherwise returns `value`.
static Value findLinalgInput(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  auto op = argument
                ? dyn_cast<linalg::LinalgOp>(argument.getOwner()->getParentOp())
                : linalg::LinalgOp();
  if (!op || argument.getArgNumber() >= op.getNumDpsInputs())
    return value;
  return op->getOperand(argument.getArgNumber());
}

Value ballast::findUniformSource(Value value) {
  Value source = findLinalgInput(value);
  if (auto splat = source.getDefiningOp<tensor::SplatOp>())
    source = splat.getInput();
  else if (auto fill = source.getDefiningOp<linalg::FillOp>())
    source = fill.value();
  return source.getType() == getElementTypeOrSelf(value) ? source : value;
}

/// An operand that has the same shape as `tensor`, provided that the op which
/// defines `tensor` has passed its checks. Null if there is none.
static Value findShapeSource(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  Value same;
  if (auto styled = dyn_cast_if_present<DestinationStyleOpInterface>(op))
    same = styled.getTiedOpOperand(cast<OpResult>(tensor))->get();
  else if (auto invoke = dyn_cast_if_present<InvokeOp>(op))
    same = invoke.getUpdated(cast<OpResult>(tensor));
  else if (op && op->getNumOperands() != 0 &&
           (isa<tensor::CastOp>(op) || op->hasTrait<OpTrait::Elementwise>()))
    same = op->getOperand(0);
  return same && isa<RankedTensorType>(same.getType()) ? same : Value();
}

Sizes KnownBounds::getSizes(Value shaped) {
  auto type = cast<ShapedType>(shaped.getType());
  if (type.hasStaticShape())
    return Sizes(getAsIndexOpFoldResult(type.getContext(), type.getShape()));
  Value origin = shaped;
  while (!sizes.contains(origin) && findShapeSource(origin))
    origin = findShapeSource(origin);
  if (!sizes.contains(origin)) {
    OpBuilder::InsertionGuard restorePosition(builder);
    builder.setInsertionPointAfterValue(origin);
    Sizes own;
    for (int64_t dim : llvm::seq(cast<ShapedType>(origin.getType()).getRank()))
      own.push_back(
          linalg::createFoldedDimOp(builder, origin.getLoc(), origin, dim));
    sizes[origin] = own;
  }
  Sizes found = sizes[origin];
  for (auto [size, known] : llvm::zip_equal(found, type.getShape()))
    if (ShapedType::isStatic(known))
      size = builder.getIndexAttr(known);
  return sizes[shaped] = found;
}

Sizes KnownBounds::getExtents(linalg::LinalgOp op) {
  Sizes extents(op.getNumLoops());
  for (auto [operand, map] :
       llvm::zip_equal(op->getOperands(), op.getIndexingMapsArray())) {
    if (!isa<RankedTensorType, MemRefType>(operand.getType()))
      continue;
    for (auto [index, size] :
         llvm::zip_equal(map.getResults(), getSizes(operand)))
      if (auto loop = dyn_cast<AffineDimExpr>(index);
          loop && (!extents[loop.getPosition()] || isa<Attribute>(size)))
        extents[loop.getPosition()] = size;
  }
  return extents;
}

/// If `size` is a `tensor.dim`, returns what `getSizes` has for that dimension,
/// so that two ways of asking for one size give the same value.
OpFoldResult KnownBounds::resolveSize(OpFoldResult size) {
  auto value = dyn_cast<Value>(size);
  auto dim = value ? value.getDefiningOp<tensor::DimOp>() : nullptr;
  auto type = dim ? dyn_cast<RankedTensorType>(dim.getSource().getType())
                  : RankedTensorType();
  int64_t which = type ? dim.getConstantIndex().value_or(-1) : -1;
  return which >= 0 && which < type.getRank() ? getSizes(dim.getSource())[which]
                                              : size;
}

bool KnownBounds::areEqual(OpFoldResult lhs, OpFoldResult rhs) {
  return isEqualConstantIntOrValue(lhs, rhs) ||
         isEqualConstantIntOrValue(resolveSize(resolveSize(lhs)),
                                   resolveSize(resolveSize(rhs)));
}

std::optional<KnownBounds::Counter> KnownBounds::findCounter(Value index) {
  auto upTo = [&](OpFoldResult count) {
    return Counter{builder.getIndexAttr(0), count, builder.getIndexAttr(1)};
  };
  if (auto position = index.getDefiningOp<linalg::IndexOp>())
    return upTo(getExtents(
        position->getParentOfType<linalg::LinalgOp>())[position.getDim()]);
  auto argument = dyn_cast<BlockArgument>(index);
  if (!argument || !index.getType().isIndex())
    return std::nullopt;
  Operation *op = argument.getOwner()->getParentOp();
  unsigned number = argument.getArgNumber();
  if (auto generate = dyn_cast<tensor::GenerateOp>(op))
    return upTo(getMixedValues(generate.getType().getShape(),
                               generate.getDynamicExtents(), builder)[number]);
  auto forLoop = dyn_cast<scf::ForOp>(op);
  if (forLoop ? forLoop.getUnsignedCmp()
              : !isa<scf::ForallOp, scf::ParallelOp>(op))
    return std::nullopt;
  auto loop = cast<LoopLikeOpInterface>(op);
  if (number >= loop.getLoopInductionVars()->size())
    return std::nullopt;
  return Counter{(*loop.getLoopLowerBounds())[number],
                 (*loop.getLoopUpperBounds())[number],
                 (*loop.getLoopSteps())[number]};
}

bool KnownBounds::isBelow(Value index, OpFoldResult size) {
  ConstantIntRanges range = getRange(index);
  if (range.smin().isNegative())
    return false;
  std::optional<Counter> counter = findCounter(index);
  return range.smax().slt(getRange(size).smin()) ||
         (counter && areEqual(counter->upper, size));
}

ConstantIntRanges KnownBounds::getRange(OpFoldResult number) {
  if (auto known = dyn_cast<Attribute>(number))
    return ConstantIntRanges::constant(cast<IntegerAttr>(known).getValue());
  unsigned steps = 0;
  return findRange(cast<Value>(number), steps);
}

/// `steps` counts the ops that have been looked at for the current question.
ConstantIntRanges KnownBounds::findRange(Value number, unsigned &steps) {
  unsigned width = ConstantIntRanges::getStorageBitwidth(number.getType());
  ConstantIntRanges range = ConstantIntRanges::maxRange(width);
  auto rangeOf = [&](OpFoldResult each) {
    auto value = dyn_cast<Value>(each);
    return value ? findRange(value, steps) : getRange(each);
  };
  if (++steps > kMaxRangeSteps)
    return range;
  number = findUniformSource(findLinalgInput(number));
  if (isa_and_present<tensor::DimOp, memref::DimOp>(number.getDefiningOp())) {
    std::optional<int64_t> size = getConstantIntValue(resolveSize(number));
    return ConstantIntRanges::fromSigned(
        APInt(width, size.value_or(0)),
        size ? APInt(width, *size) : APInt::getSignedMaxValue(width));
  }

  if (std::optional<Counter> counter = findCounter(number)) {
    ConstantIntRanges lower = rangeOf(counter->lower);
    ConstantIntRanges upper = rangeOf(counter->upper);
    std::optional<int64_t> step = getConstantIntValue(counter->step);
    if (!rangeOf(counter->step).smin().isStrictlyPositive() ||
        upper.smax().sle(lower.smin()))
      return range;
    APInt last = upper.smax() - 1;
    if (step && lower.getConstantValue())
      last -= (last - lower.smin()).urem(*step);
    return ConstantIntRanges::fromSigned(lower.smin(), last);
  }

  auto op = number.getDefiningOp<InferIntRangeInterface>();
  // Upstream infers the wrong sign for `arith.ceildivsi` of the least integer.
  if (!op || !isa<arith::ArithDialect>(op->getDialect()) ||
      isa<arith::CeilDivSIOp>(op))
    return range;
  // Upstream's inference for a constant tensor needs at least one element, and
  // cannot look into a resource.
  if (auto constant = dyn_cast<arith::ConstantOp>(*op);
      constant && !isa<IntegerAttr>(constant.getValue())) {
    auto elements = dyn_cast<DenseIntElementsAttr>(constant.getValue());
    if (!elements || elements.empty())
      return range;
  }
  SmallVector<ConstantIntRanges, 3> operands;
  for (Value operand : op->getOperands())
    operands.push_back(findRange(operand, steps));
  op.inferResultRanges(operands,
                       [&](Value result, const ConstantIntRanges &inferred) {
                         if (result == number)
                           range = inferred;
                       });
  return range;
}
