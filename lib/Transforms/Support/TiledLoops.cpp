//===- TiledLoops.cpp - Which elements a tiled loop touches ---------------===//

#include "TiledLoops.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ballast;

static Ranges getElement(ValueRange indices) {
  Ranges tile;
  for (Value index : indices) {
    OpFoldResult one = getAsIndexOpFoldResult(index.getContext(), 1);
    tile.push_back({index, one, one});
  }
  return tile;
}

Ranges ballast::getRanges(OffsetSizeAndStrideOpInterface slice) {
  Ranges tile;
  for (auto [offset, size, stride] :
       llvm::zip_equal(slice.getMixedOffsets(), slice.getMixedSizes(),
                       slice.getMixedStrides()))
    tile.push_back({offset, size, stride});
  return tile;
}

/// The tile of a slice, an element or a transfer.
static std::optional<Ranges> getTile(Operation *op) {
  if (auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op))
    return getRanges(slice);
  if (auto extract = dyn_cast<tensor::ExtractOp>(op))
    return getElement(extract.getIndices());
  if (auto insert = dyn_cast<tensor::InsertOp>(op))
    return getElement(insert.getIndices());
  auto transfer = cast<VectorTransferOpInterface>(op);
  if (transfer.getVectorType().isScalable() ||
      isa<VectorType>(transfer.getShapedType().getElementType()))
    return std::nullopt;
  Ranges tile = getElement(transfer.getIndices());
  for (auto [along, size] :
       llvm::zip_equal(transfer.getPermutationMap().getResults(),
                       transfer.getVectorType().getShape()))
    if (auto dim = dyn_cast<AffineDimExpr>(along))
      tile[dim.getPosition()].size =
          getAsIndexOpFoldResult(op->getContext(), size);
  return tile;
}

std::optional<Ranges> ballast::getReadTile(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isa<tensor::ExtractOp, tensor::ExtractSliceOp, vector::TransferReadOp>(
          op) &&
      use.getOperandNumber() == 0)
    return getTile(op);
  return std::nullopt;
}

std::optional<Ranges> ballast::getWrittenTile(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isa<tensor::InsertOp, tensor::InsertSliceOp,
          tensor::ParallelInsertSliceOp, vector::TransferWriteOp>(op) &&
      use.getOperandNumber() == 1)
    return getTile(op);
  return std::nullopt;
}

std::optional<SmallVector<OpOperand *>>
ballast::findTileWrites(OpOperand &init) {
  SmallVector<OpOperand *> writes;
  // The search goes backwards from what is yielded, and has to end at the
  // arguments of the loops that it has entered.
  SmallVector<Value> worklist;
  llvm::SmallDenseSet<Value> seen;
  auto reach = [&](Value tensor) {
    if (seen.insert(tensor).second)
      worklist.push_back(tensor);
  };
  auto enter = [&](OpOperand &carried) {
    if (auto loop = dyn_cast<scf::ForOp>(carried.getOwner())) {
      unsigned number =
          carried.getOperandNumber() - loop.getNumControlOperands();
      seen.insert(loop.getRegionIterArg(number));
      return reach(loop.getYieldedValues()[number]);
    }
    Value output =
        cast<scf::ForallOp>(carried.getOwner()).getTiedBlockArgument(&carried);
    for (OpOperand &use : output.getUses())
      if (isa<tensor::ParallelInsertSliceOp>(use.getOwner()) &&
          getWrittenTile(use))
        writes.push_back(&use);
  };

  enter(init);
  while (!worklist.empty()) {
    auto result = dyn_cast<OpResult>(worklist.pop_back_val());
    if (!result || !init.getOwner()->isProperAncestor(result.getOwner()))
      return std::nullopt;
    Operation *op = result.getOwner();
    if (isa<scf::IfOp>(op)) {
      for (Region &region : op->getRegions())
        reach(region.front().back().getOperand(result.getResultNumber()));
      continue;
    }
    OpOperand *before = nullptr;
    if (auto loop = dyn_cast<scf::ForOp>(op))
      before = &loop.getInitArgsMutable()[result.getResultNumber()];
    else if (auto styled = dyn_cast<DestinationStyleOpInterface>(op))
      before = styled.getTiedOpOperand(result);
    if (isa<scf::ForOp, scf::ForallOp>(op))
      enter(*before);
    else if (before && getWrittenTile(*before))
      writes.push_back(before);
    else
      return std::nullopt;
    reach(before->get());
  }
  return writes;
}

//===----------------------------------------------------------------------===//
// Indices
//===----------------------------------------------------------------------===//

/// `LinearIndex::of` looks through this many ops, and takes no number beyond
/// `kMaxNumber` as a constant or a factor. So no product of two can overflow.
static constexpr unsigned kMaxDepth = 4;
static constexpr int64_t kMaxNumber = int64_t(1) << 30;

static bool isSmall(const LinearIndex &index) {
  auto fits = [](int64_t number) {
    return -kMaxNumber <= number && number <= kMaxNumber;
  };
  return fits(index.constant) &&
         llvm::all_of(llvm::make_second_range(index.terms), fits);
}

/// Returns `lhs + sign * rhs`, or `lhs * rhs` if `sign` is 0, if that is
/// linear.
static std::optional<LinearIndex> combine(std::optional<LinearIndex> lhs,
                                          std::optional<LinearIndex> rhs,
                                          int64_t sign) {
  if (!lhs || !rhs || (sign == 0 && !lhs->terms.empty() && !rhs->terms.empty()))
    return std::nullopt;
  LinearIndex result;
  if (sign != 0) {
    result = *lhs;
    result.add(*rhs, sign);
  } else if (lhs->terms.empty()) {
    result.add(*rhs, lhs->constant);
  } else {
    result.add(*lhs, rhs->constant);
  }
  return isSmall(result) ? std::optional(result) : std::nullopt;
}

static LinearIndex decompose(Value index, unsigned depth);

static std::optional<LinearIndex> decompose(AffineExpr expression,
                                            AffineMap map, ValueRange operands,
                                            unsigned depth) {
  if (auto number = dyn_cast<AffineConstantExpr>(expression)) {
    LinearIndex constant{number.getValue()};
    return isSmall(constant) ? std::optional(constant) : std::nullopt;
  }
  if (auto dim = dyn_cast<AffineDimExpr>(expression))
    return decompose(operands[dim.getPosition()], depth);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return decompose(operands[map.getNumDims() + symbol.getPosition()], depth);
  auto binary = cast<AffineBinaryOpExpr>(expression);
  bool isSum = binary.getKind() == AffineExprKind::Add;
  if (!isSum && binary.getKind() != AffineExprKind::Mul)
    return std::nullopt;
  return combine(decompose(binary.getLHS(), map, operands, depth),
                 decompose(binary.getRHS(), map, operands, depth),
                 isSum ? 1 : 0);
}

static LinearIndex decompose(Value index, unsigned depth) {
  if (std::optional<int64_t> known = getConstantIntValue(index);
      known && isSmall({*known}))
    return {*known};
  std::optional<LinearIndex> found;
  Operation *op = depth < kMaxDepth ? index.getDefiningOp() : nullptr;
  if (auto apply = dyn_cast_if_present<affine::AffineApplyOp>(op))
    found = decompose(apply.getMap().getResult(0), apply.getMap(),
                      apply.getMapOperands(), depth + 1);
  else if (isa_and_present<arith::AddIOp, arith::MulIOp, arith::SubIOp>(op))
    found = combine(decompose(op->getOperand(0), depth + 1),
                    decompose(op->getOperand(1), depth + 1),
                    isa<arith::AddIOp>(op) - isa<arith::SubIOp>(op));
  if (found)
    return *found;
  LinearIndex itself;
  itself.terms[index] = 1;
  return itself;
}

std::optional<LinearIndex> LinearIndex::of(OpFoldResult index) {
  if (auto value = dyn_cast<Value>(index))
    return decompose(value, /*depth=*/0);
  LinearIndex constant{*getConstantIntValue(index)};
  return isSmall(constant) ? std::optional(constant) : std::nullopt;
}

std::optional<int64_t> ballast::findConstant(OpFoldResult index) {
  std::optional<LinearIndex> known = LinearIndex::of(index);
  return known && known->terms.empty() ? std::optional(known->constant)
                                       : std::nullopt;
}

void LinearIndex::add(const LinearIndex &other, int64_t factor) {
  constant += factor * other.constant;
  for (auto [value, times] : other.terms) {
    terms[value] += factor * times;
    if (terms[value] == 0)
      terms.erase(value);
  }
}

/// If `index` is the maximum of zero and another value, returns that value. A
/// size is clamped like that where its tile is empty anyway.
static Value withoutClamp(Value index) {
  if (auto most = index.getDefiningOp<arith::MaxSIOp>();
      most && isZeroInteger(most.getRhs()))
    return most.getLhs();
  auto most = index.getDefiningOp<affine::AffineMaxOp>();
  if (!most || most.getNumOperands() != 1)
    return index;
  ArrayRef<AffineExpr> choices = most.getMap().getResults();
  bool isClamp =
      choices.size() == 2 && llvm::is_contained(choices, 0) &&
      llvm::any_of(choices, llvm::IsaPred<AffineDimExpr, AffineSymbolExpr>);
  return isClamp ? most.getOperand(0) : index;
}

SmallVector<LinearIndex, 2> ballast::getUpperBounds(OpFoldResult index) {
  Operation *op = nullptr;
  if (auto value = dyn_cast<Value>(index))
    op = withoutClamp(value).getDefiningOp();
  SmallVector<std::optional<LinearIndex>, 2> bounds;
  if (auto least = dyn_cast_if_present<affine::AffineMinOp>(op))
    for (AffineExpr each : least.getMap().getResults())
      bounds.push_back(
          decompose(each, least.getMap(), least.getOperands(), /*depth=*/0));
  else if (isa_and_present<arith::MinSIOp>(op))
    bounds = {LinearIndex::of(op->getOperand(0)),
              LinearIndex::of(op->getOperand(1))};
  else
    bounds = {LinearIndex::of(index)};
  if (llvm::any_of(bounds, [](const auto &bound) { return !bound; }))
    return {};
  return llvm::map_to_vector<2>(bounds,
                                [](const auto &bound) { return *bound; });
}

/// Whether all of `first` comes before the start of `second`.
static bool endsBefore(const Range &first, const Range &second) {
  std::optional<LinearIndex> start = LinearIndex::of(first.offset),
                             next = LinearIndex::of(second.offset);
  return start && next && isOneInteger(first.stride) &&
         isOneInteger(second.stride) &&
         llvm::any_of(getUpperBounds(first.size), [&](LinearIndex end) {
           end.add(*start);
           return end.minus(*next).value_or(1) <= 0;
         });
}

bool ballast::areApart(const Ranges &lhs, const Ranges &rhs) {
  return llvm::any_of(llvm::zip(lhs, rhs), [](auto dim) {
    auto [own, other] = dim;
    return endsBefore(own, other) || endsBefore(other, own);
  });
}

std::optional<Induction> Induction::of(Value variable) {
  if (scf::ForOp loop = scf::getForInductionVarOwner(variable);
      loop && !loop.getUnsignedCmp())
    return Induction{loop.getLowerBound(), loop.getUpperBound(),
                     loop.getStep()};
  auto argument = dyn_cast<BlockArgument>(variable);
  auto loop = argument
                  ? dyn_cast<scf::ForallOp>(argument.getOwner()->getParentOp())
                  : nullptr;
  if (!loop || argument.getArgNumber() >= loop.getRank())
    return std::nullopt;
  unsigned dim = argument.getArgNumber();
  return Induction{loop.getMixedLowerBound()[dim],
                   loop.getMixedUpperBound()[dim], loop.getMixedStep()[dim]};
}
