//===- Overwritten.cpp - Destinations whose elements do not matter --------===//
//
// If an op replaces every element of its destination and looks at none, any
// tensor of that shape may be its destination, and a copy of it needs no
// elements. That holds for most `linalg` ops, and still holds for what tiling
// and vectorization make of them:
//
//   scf.for %i = 0 to 64 step 16 iter_args(%o = %destination) {
//     %slice = tensor.extract_slice %o[%i] [16] [1]
//     %tile = linalg.exp ins(...) outs(%slice)
//     scf.yield tensor.insert_slice %tile into %o[%i] [16] [1]
//   }
//
//===----------------------------------------------------------------------===//

#include "Destinations.h"
#include "TiledLoops.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace ballast;

/// The search follows slices and loops this deep, which keeps it cheap.
static constexpr unsigned kMaxDepth = 16;

/// Whether `range` takes in all of a dimension of `size` elements while the
/// induction variable in its offset, if any, goes through its values. That
/// variable has to be one of `unused`, and is taken out of them.
static bool coversDimension(const Range &range, int64_t size,
                            SetVector<Value> &unused) {
  std::optional<LinearIndex> offset = LinearIndex::of(range.offset);
  SmallVector<LinearIndex, 2> lengths = getUpperBounds(range.size);
  if (ShapedType::isDynamic(size) || !offset || offset->constant != 0 ||
      offset->terms.size() > 1 || lengths.empty() ||
      !isOneInteger(range.stride))
    return false;
  // This is how far it is from one tile to the next.
  int64_t pitch = size;
  if (!offset->terms.empty()) {
    auto [variable, factor] = offset->terms.front();
    if (!unused.remove(variable))
      return false;
    Induction induction = *Induction::of(variable);
    pitch = factor * *findConstant(induction.step);
    int64_t trips = llvm::divideCeilSigned(*findConstant(induction.upper),
                                           *findConstant(induction.step));
    if (pitch <= 0 || trips < llvm::divideCeilSigned(size, pitch))
      return false;
  }
  // Each tile has to reach the next one, or the end.
  return llvm::all_of(lengths, [&](LinearIndex length) {
    if (length.terms.empty() && length.constant >= pitch)
      return true;
    length.add(*offset);
    return length.terms.empty() && length.constant >= size;
  });
}

/// Whether `write` replaces all of its tensor, as the `variables` of the loops
/// around it go through their values.
static bool coversTensor(OpOperand &write, SetVector<Value> variables) {
  std::optional<Ranges> tile = getWrittenTile(write);
  auto transfer = dyn_cast<vector::TransferWriteOp>(write.getOwner());
  if (!tile || (transfer && (transfer.getMask() || transfer.isMasked())))
    return false;
  auto type = cast<ShapedType>(write.get().getType());
  return llvm::all_of(llvm::seq(type.getRank()), [&](int64_t dim) {
    return coversDimension((*tile)[dim], type.getDimSize(dim), variables);
  });
}

/// Whether the loop of `variable` counts up from 0, by constants, at least
/// once.
static bool countsFromZero(Value variable) {
  std::optional<Induction> induction = Induction::of(variable);
  auto isPositive = [](OpFoldResult index) {
    return findConstant(index).value_or(0) > 0;
  };
  return induction && isZeroInteger(induction->lower) &&
         isPositive(induction->upper) && isPositive(induction->step);
}

static bool isOverwrittenAt(OpOperand &destination, unsigned depth);

/// Whether the loop of `init` overwrites that tensor. It may be nested in loops
/// that carry the same tensor, whose induction variables are `variables`.
static bool isOverwrittenByLoop(OpOperand &init, SetVector<Value> variables,
                                unsigned depth) {
  auto loop = cast<LoopLikeOpInterface>(init.getOwner());
  SmallVector<Value> own = *loop.getLoopInductionVars();
  if (depth > kMaxDepth || !llvm::all_of(own, countsFromZero))
    return false;
  variables.insert_range(own);

  // One use has to make the next value. The others may only be slices that
  // serve as destinations.
  BlockArgument carried = loop.getTiedLoopRegionIterArg(&init);
  OpOperand *update = nullptr;
  for (OpOperand &use : carried.getUses()) {
    bool isSlice = isa<tensor::ExtractSliceOp>(use.getOwner());
    if (isSlice ? !isOverwrittenAt(use, depth + 1)
                : std::exchange(update, &use) != nullptr)
      return false;
  }
  if (!update)
    return false;
  Operation *op = update->getOwner();
  if (isa<scf::ForallOp>(*loop))
    return op->getParentOp() == carried.getOwner()->getTerminator() &&
           coversTensor(*update, variables);
  Value yielded = loop.getTiedLoopYieldedValue(carried)->get();
  if (yielded.getDefiningOp() != op)
    return false;
  if (!isa<scf::ForOp, scf::ForallOp>(op))
    return coversTensor(*update, variables);
  auto inner = cast<LoopLikeOpInterface>(op);
  return inner.getInitsMutable().begin() +
                 cast<OpResult>(yielded).getResultNumber() ==
             update &&
         isOverwrittenByLoop(*update, variables, depth + 1);
}

static bool isOverwrittenAt(OpOperand &destination, unsigned depth) {
  Operation *op = destination.getOwner();
  if (!isa<RankedTensorType>(destination.get().getType()) &&
      !isa<linalg::LinalgOp>(op))
    return false;
  // Look at the block argument itself. Upstream's `payloadUsesValueFromOperand`
  // says that a `linalg.map` does not read its destination, even if the body
  // does.
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return structured.isDpsInit(&destination) &&
           structured.getBlock()
               ->getArgument(destination.getOperandNumber())
               .use_empty() &&
           structured.getMatchingIndexingMap(&destination).isPermutation();
  if (isa<scf::ForOp, scf::ForallOp>(op))
    return isOverwrittenByLoop(destination, {}, depth);
  if (isa<tensor::ExtractSliceOp>(op))
    return depth <= kMaxDepth &&
           llvm::all_of(op->getUses(), [&](OpOperand &use) {
             return isOverwrittenAt(use, depth + 1);
           });
  return isa<vector::TransferWriteOp>(op) && coversTensor(destination, {});
}

bool ballast::isOverwritten(OpOperand &destination) {
  return isOverwrittenAt(destination, /*depth=*/0);
}
