//===- VectorChecks.cpp - What vector ops require of their indices --------===//
//
// A lane that its mask disables touches no memory, and may be anywhere. That is
// how upstream's vectorizer handles the last tile, which it still marks as
// `in_bounds`. An enabled lane must be in bounds, except that it may lie past
// the end in a dimension that is not marked so:
//
//   %m = vector.create_mask %n            cf.assert <%n <= 0, or %i >= 0 and
//   vector.transfer_read %t[%i], %x, %m              %i + min(%n, 8) <= size>
//       {in_bounds = [true]} : tensor<?xf32>, vector<8xf32>
//
// The ops here are the accesses that `ballast-decompose-ops` leaves.
//
//===----------------------------------------------------------------------===//

#include "CheckBuilder.h"
#include "Transforms/Support/ViewChecks.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace ballast;
using Predicate = arith::CmpIPredicate;
using vector::CombiningKind;

/// Combines `start` with all lanes of `source`.
static Value reduce(const IndexMath &math, CombiningKind kind, Value source,
                    Value start) {
  auto type = cast<VectorType>(source.getType());
  if (type.getRank() == 0)
    type = VectorType::get(1, type.getElementType());
  return math.make<vector::MultiDimReductionOp>(
      math.make<vector::BroadcastOp>(type, source), start,
      SmallVector<bool>(type.getRank(), true), kind);
}

Value ballast::holdsInAllLanes(const IndexMath &math, Value condition) {
  return isa<VectorType>(condition.getType())
             ? reduce(math, CombiningKind::AND, condition, math.truth(true))
             : condition;
}

namespace {
/// In one dimension of a mask, the first enabled lane and the one after the
/// last. If no lane is enabled, some dimension has an `end` of at most 0.
struct EnabledLanes {
  Value begin, end;
};
} // namespace

static EnabledLanes findEnabledLanes(const IndexMath &math, Value mask,
                                     int64_t dim) {
  auto type = cast<VectorType>(mask.getType());
  Value zero = math.constant(0), count = math.constant(type.getDimSize(dim));
  if (auto box = mask.getDefiningOp<vector::CreateMaskOp>())
    return {zero, math.make<arith::MinSIOp>(box.getOperand(dim), count)};

  auto line =
      VectorType::get(type.getDimSize(dim), math.builder.getIndexType());
  auto repeat = [&](Value scalar) {
    return math.make<vector::BroadcastOp>(line.clone(scalar.getType()), scalar);
  };
  if (type.getRank() > 1) {
    SmallVector<bool> isOther(type.getRank(), true);
    isOther[dim] = false;
    mask = math.make<vector::MultiDimReductionOp>(
        mask, repeat(math.truth(false)), isOther, CombiningKind::OR);
  }
  Value lanes = math.make<vector::StepOp>(line);
  Value ends = math.make<arith::AddIOp>(lanes, repeat(math.constant(1)));
  return {reduce(math, CombiningKind::MINSI,
                 math.select(mask, lanes, repeat(count)), count),
          reduce(math, CombiningKind::MAXSI,
                 math.select(mask, ends, repeat(zero)), zero)};
}

static void checkTransfer(const IndexMath &math, KnownBounds &known,
                          VectorTransferOpInterface transfer) {
  Value mask = transfer.getMask(), zero = math.constant(0);
  SmallVector<EnabledLanes> enabled;
  Value isIdle = math.truth(false);
  if (mask) {
    for (int64_t dim : llvm::seq(cast<VectorType>(mask.getType()).getRank())) {
      enabled.push_back(findEnabledLanes(math, mask, dim));
      isIdle = math.make<arith::OrIOp>(
          isIdle, math.compare(Predicate::sle, enabled.back().end, zero));
    }
  }

  // A mask has the dimensions of the tensor that the vector runs along, in the
  // tensor's order.
  const EnabledLanes *nextOfMask = enabled.begin();
  for (auto [dim, index, size] : llvm::enumerate(
           transfer.getIndices(), known.getSizes(transfer.getBase()))) {
    std::optional<unsigned> along =
        transfer.getPermutationMap().getResultPosition(
            math.builder.getAffineDimExpr(dim));
    int64_t count = along ? transfer.getVectorType().getDimSize(*along) : 1;
    EnabledLanes lanes = along && mask
                             ? *nextOfMask++
                             : EnabledLanes{zero, math.constant(count)};
    ConstantIntRanges range = known.getRange(index);
    Value holds;
    if (range.smin().isNegative())
      holds = math.compare(Predicate::sge,
                           math.value(math.add(index, lanes.begin)), zero);
    int64_t leastSize =
        std::max<int64_t>(known.getRange(size).smin().getSExtValue(), 0);
    if ((!along || transfer.isDimInBounds(*along)) &&
        range.smax().sgt(leastSize - count))
      holds = math.both(holds, math.compare(Predicate::sle, index,
                                            math.make<arith::SubIOp>(
                                                math.value(size), lanes.end)));
    if (holds)
      check(math, math.make<arith::OrIOp>(isIdle, holds),
            llvm::formatv("vector is out of bounds in dimension {0} of {1}",
                          dim, transfer.getShapedType()));
  }
}

/// The indices of a gather or a scatter count elements in row-major order, and
/// may run from one row into the next. Upstream's vectorizer relies on that.
template <typename Indexed>
static void checkIndexed(const IndexMath &math, KnownBounds &known,
                         Indexed op) {
  VectorType type = op.getIndexVectorType().clone(math.builder.getIndexType());
  auto repeat = [&](OpFoldResult index) {
    return math.make<vector::BroadcastOp>(type, math.value(index));
  };
  Sizes sizes = known.getSizes(op.getBase());
  Value indices = op.getIndices();
  if (indices.getType() != type)
    indices = math.make<arith::IndexCastOp>(type, indices);
  Value positions = math.make<arith::AddIOp>(
      indices, repeat(math.dot(math.fixed(0), op.getOffsets(),
                               math.rowMajorStrides(sizes))));
  Value isInside =
      math.compare(Predicate::ult, positions, repeat(math.product(sizes)));
  // On conditions, `ule` is implication.
  check(math,
        holdsInAllLanes(math,
                        math.compare(Predicate::ule, op.getMask(), isInside)),
        llvm::formatv("an index of '{0}' is out of bounds of {1}",
                      op->getName(), op.getBase().getType()));
}

void ballast::checkVectorAccess(CheckBuilder &checks, Operation *op) {
  // A `vector.mask` has no room for a check.
  if (!isa_and_present<vector::VectorDialect>(op->getDialect()) ||
      isa<vector::MaskOp>(op->getParentOp()))
    return;
  IndexMath math = checks.moveTo(op);
  if (auto gather = dyn_cast<vector::GatherOp>(op))
    checkIndexed(math, checks.getKnown(), gather);
  else if (auto scatter = dyn_cast<vector::ScatterOp>(op))
    checkIndexed(math, checks.getKnown(), scatter);
  else if (auto transfer = dyn_cast<VectorTransferOpInterface>(op);
           transfer && transfer.getShapedType().getElementType() ==
                           transfer.getVectorType().getElementType())
    checkTransfer(math, checks.getKnown(), transfer);
}
