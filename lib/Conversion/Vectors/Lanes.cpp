//===- Lanes.cpp - The elements of vectors, one at a time -----------------===//
//
// Most vector ops say only where each element comes from. Their formulas
// compose, so a chain of them needs neither a loop nor memory of its own:
//
//   %t = vector.transpose %a, [1, 0]
//   %b = vector.broadcast %row             %s[i, j] is %a[j, i] + %row[j]
//   %s = arith.addf %t, %b
//
//===----------------------------------------------------------------------===//

#include "Lanes.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace ballast;
using Predicate = arith::CmpIPredicate;

bool ballast::hasFormula(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<SplatElementsAttr>(constant.getValue());
  return OpTrait::hasElementwiseMappableTraits(op) ||
         isa<ub::PoisonOp, vector::BitCastOp, vector::BroadcastOp,
             vector::ConstantMaskOp, vector::CreateMaskOp,
             vector::DeinterleaveOp, vector::ExtractOp,
             vector::ExtractStridedSliceOp, vector::InterleaveOp,
             vector::ShapeCastOp, vector::StepOp, vector::ToElementsOp,
             vector::TransposeOp>(op);
}

static Lane getShape(VectorType type) {
  return Lane(getAsIndexOpFoldResult(type.getContext(), type.getShape()));
}

void Lanes::forEach(ArrayRef<int64_t> shape, ArrayRef<int64_t> order,
                    Visitor visit) const {
  OpBuilder::InsertionGuard restorePosition(math.builder);
  Lane lane(shape.size(), math.fixed(0));
  for (int64_t dim : order) {
    if (shape[dim] == 1)
      continue;
    Value zero = math.constant(0), one = math.constant(1);
    auto loop = scf::ForOp::create(math.builder, math.loc, zero,
                                   math.constant(shape[dim]), one);
    lane[dim] = loop.getInductionVar();
    math.builder.setInsertionPointToStart(loop.getBody());
  }
  visit(lane);
}

void Lanes::forEach(ArrayRef<int64_t> shape, Visitor visit) const {
  forEach(shape, llvm::to_vector(llvm::seq(int64_t(shape.size()))), visit);
}

/// Returns the quotient and the remainder.
std::pair<Value, Value> Lanes::divide(OpFoldResult index,
                                      OpFoldResult by) const {
  Value dividend = math.value(index), divisor = math.value(by);
  return {math.make<arith::DivUIOp>(dividend, divisor),
          math.make<arith::RemUIOp>(dividend, divisor)};
}

Lane Lanes::unflatten(OpFoldResult number, ArrayRef<OpFoldResult> shape) const {
  Lane lane(shape.size());
  for (size_t dim = shape.size(); dim-- > 1;)
    std::tie(number, lane[dim]) = divide(number, shape[dim]);
  if (!lane.empty())
    lane.front() = number;
  return lane;
}

Lane Lanes::clamp(ArrayRef<OpFoldResult> position, VectorType type) const {
  Lane lane;
  for (auto [index, size] : llvm::zip(position, type.getShape()))
    lane.push_back(
        math.make<arith::MinUIOp>(math.value(index), math.constant(size - 1)));
  return lane;
}

/// Whether `lane` is enabled in a mask with these `bounds`. A mask of rank 0
/// has one bound too.
Value Lanes::isWithin(const Lane &lane, ArrayRef<OpFoldResult> bounds) const {
  Value all;
  for (auto [dim, bound] : llvm::enumerate(bounds))
    all = math.both(
        all, math.compare(Predicate::slt,
                          math.value(lane.empty() ? math.fixed(0) : lane[dim]),
                          math.value(bound)));
  return all;
}

Value Lanes::computeElementwise(OpResult result, const Lane &lane) {
  Operation *op = result.getOwner();
  SmallVector<Value> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return get(operand, lane); });
  if (isa<vector::FMAOp>(op))
    return math::FmaOp::create(math.builder, op->getLoc(), operands[0],
                               operands[1], operands[2]);
  Operation *scalar = math.builder.clone(*op);
  scalar->setOperands(operands);
  for (Value each : scalar->getResults())
    each.setType(getElementTypeOrSelf(each));
  return scalar->getResult(result.getResultNumber());
}

/// Both element types are cut into pieces of one width, and the last dimension
/// is a row of such pieces, the least significant first.
Value Lanes::computeBitCast(vector::BitCastOp cast, const Lane &lane) {
  Type element = cast.getType().getElementType();
  auto getWidth = [](Type type) -> int64_t {
    return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  };
  int64_t from = getWidth(cast.getSourceVectorType().getElementType());
  int64_t to = getWidth(element), width = std::gcd(from, to);
  if (from == to)
    return slots.fromBits(slots.toBits(get(cast.getSource(), lane)), element);

  Type integer = math.builder.getIntegerType(to);
  auto asType = [&](Value number, Type type) {
    return convertScalarToDtype(math.builder, math.loc, number, type,
                                /*isUnsignedCast=*/true);
  };
  auto getShift = [&](OpFoldResult pieces, Type type) {
    return math.make<arith::IndexCastUIOp>(
        type, math.value(math.multiply(pieces, math.fixed(width))));
  };
  Value all = math.make<arith::ConstantOp>(math.builder.getZeroAttr(integer));
  for (int64_t number : llvm::seq(to / width)) {
    auto [index, place] =
        divide(math.add(math.multiply(lane.back(), math.fixed(to / width)),
                        math.fixed(number)),
               math.fixed(from / width));
    Lane source = lane;
    source.back() = index;
    Value bits = slots.toBits(get(cast.getSource(), source));
    Value piece =
        asType(math.make<arith::ShRUIOp>(bits, getShift(place, bits.getType())),
               math.builder.getIntegerType(width));
    all = math.make<arith::OrIOp>(
        all, math.make<arith::ShLIOp>(asType(piece, integer),
                                      getShift(math.fixed(number), integer)));
  }
  return slots.fromBits(all, element);
}

Value Lanes::compute(OpResult result, Lane lane) {
  Type element = getElementTypeOrSelf(result);
  OpFoldResult number = math.fixed(result.getResultNumber());
  return llvm::TypeSwitch<Operation *, Value>(result.getOwner())
      .Case([&](arith::ConstantOp op) {
        return math.make<arith::ConstantOp>(
            cast<SplatElementsAttr>(op.getValue()).getSplatValue<TypedAttr>());
      })
      .Case([&](ub::PoisonOp) {
        return slots.fromBits(math.truth(false), element);
      })
      .Case([&](vector::StepOp) { return math.value(lane.front()); })
      .Case([&](vector::CreateMaskOp op) {
        return isWithin(lane, getAsOpFoldResult(op.getOperands()));
      })
      .Case([&](vector::ConstantMaskOp op) {
        return isWithin(lane, getAsIndexOpFoldResult(op.getContext(),
                                                     op.getMaskDimSizes()));
      })
      .Case([&](vector::BroadcastOp op) {
        auto type = dyn_cast<VectorType>(op.getSourceType());
        if (!type)
          return op.getSource();
        lane.erase(lane.begin(), lane.end() - type.getRank());
        for (auto [index, size] : llvm::zip_equal(lane, type.getShape()))
          if (size == 1)
            index = math.fixed(0);
        return get(op.getSource(), lane);
      })
      .Case([&](vector::TransposeOp op) {
        applyPermutationToVector(lane,
                                 invertPermutationVector(op.getPermutation()));
        return get(op.getVector(), lane);
      })
      .Case([&](vector::ShapeCastOp op) {
        OpFoldResult flat = math.dot(
            math.fixed(0), lane, math.rowMajorStrides(getShape(op.getType())));
        return get(op.getSource(),
                   unflatten(flat, getShape(op.getSourceVectorType())));
      })
      .Case([&](vector::ToElementsOp op) {
        return get(op.getSource(),
                   unflatten(number, getShape(op.getSource().getType())));
      })
      .Case([&](vector::ExtractOp op) {
        Lane whole = clamp(op.getMixedPosition(), op.getSourceVectorType());
        whole.append(lane);
        whole.resize(op.getSourceVectorType().getRank(), math.fixed(0));
        return get(op.getSource(), whole);
      })
      .Case([&](vector::ExtractStridedSliceOp op) {
        for (auto [index, offset] :
             llvm::zip(lane, getI64SubArray(op.getOffsets())))
          index = math.add(index, math.fixed(offset));
        return get(op.getSource(), lane);
      })
      .Case([&](vector::InterleaveOp op) {
        auto [half, parity] = divide(lane.back(), math.fixed(2));
        lane.back() = half;
        lane.resize(op.getSourceVectorType().getRank());
        Value even = get(op.getLhs(), lane), odd = get(op.getRhs(), lane);
        return math.select(
            math.compare(Predicate::eq, parity, math.constant(0)), even, odd);
      })
      .Case([&](vector::DeinterleaveOp op) {
        lane.back() =
            math.add(math.multiply(lane.back(), math.fixed(2)), number);
        return get(op.getSource(), lane);
      })
      .Case([&](vector::BitCastOp op) { return computeBitCast(op, lane); })
      .Default([&](Operation *) { return computeElementwise(result, lane); });
}

Value Lanes::get(Value value, const Lane &lane) {
  if (auto found = stored.find(value); found != stored.end())
    return slots.load(found->second, lane);
  bool isVector = isa<VectorType>(value.getType());
  return isVector ? compute(cast<OpResult>(value), lane) : value;
}

Value Lanes::getIndex(Value value, const Lane &lane) {
  return getValueOrCreateCastToIndexLike(
      math.builder, math.loc, math.builder.getIndexType(), get(value, lane));
}
