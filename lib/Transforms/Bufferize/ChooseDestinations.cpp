//===- ChooseDestinations.cpp - Computing values where they are going -----===//
//
// Front ends give most ops a fresh `tensor.empty` as their destination. That
// would cost a loop a new buffer, or a copy, on every trip:
//
//   scf.for ... iter_args(%w = %w0) {
//     %new = linalg.add ins(%w, %g) outs(%empty)     =>     outs(%w)
//     scf.yield %new
//   }
//
// An op that overwrites its destination gives the same result with any other,
// so the change is always valid. Bufferization still copies if it has to.
//
// `ballast-choose-destinations` does that for what a loop or a branch yields,
// and for what is inserted as a slice. It also gives each write or update of a
// splat a `linalg.fill` of its own, since filling again is cheaper than
// copying.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Support/Destinations.h"
#include "Transforms/Support/Tensors.h"
#include "Transforms/Support/ViewChecks.h"
#include "Transforms/TensorDialects.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ballast {
#define GEN_PASS_DEF_CHOOSEDESTINATIONS
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

/// A search for an op or a slice looks at this many, which keeps the pass
/// linear.
static constexpr unsigned kMaxSearched = 64;

/// Gives a use that stores or updates a splat a fill of its own.
static void refill(OpOperand &use) {
  Value splat = use.get();
  auto type = dyn_cast<RankedTensorType>(splat.getType());
  ImplicitLocOpBuilder builder(splat.getLoc(), use.getOwner());
  Value element = type ? getSplatElement(builder, splat) : Value();
  if (!element)
    return;
  IndexMath math{builder, splat.getLoc()};
  auto fill = splat.getDefiningOp<linalg::FillOp>();
  Value destination =
      buildEmpty(math, type, getSizesOf(math, fill ? fill.output() : splat));
  use.set(linalg::FillOp::create(builder, element, destination).getResult(0));
  if (splat.use_empty())
    splat.getDefiningOp()->erase();
}

/// Makes `argument` of a loop the destination of what is `yielded` for it.
static void computeInArgument(Value yielded, BlockArgument argument) {
  auto type = dyn_cast<RankedTensorType>(argument.getType());
  if (!type || !type.hasStaticShape())
    return;
  auto isInside = [&](Operation *op) {
    while (isa<scf::IfOp, scf::IndexSwitchOp>(op->getParentOp()))
      op = op->getParentOp();
    return op->getBlock() == argument.getOwner();
  };
  for (OpOperand *free : Destinations::find(yielded, isInside).free)
    free->set(argument);
}

static void computeInPlace(scf::ForOp loop) {
  for (auto [yielded, argument] :
       llvm::zip_equal(loop.getYieldedValues(), loop.getRegionIterArgs()))
    computeInArgument(yielded, argument);
}

/// Where one arm yields a tensor as it is, an op of the other arm that computes
/// the result from that tensor gets it as its destination.
static void computeInPlace(scf::IfOp branch) {
  for (OpResult result : branch.getResults()) {
    auto type = dyn_cast<RankedTensorType>(result.getType());
    if (!type || !type.hasStaticShape())
      continue;
    Value kept = branch.elseYield().getOperand(result.getResultNumber());
    Value updated = branch.thenYield().getOperand(result.getResultNumber());
    if (branch->isAncestor(kept.getParentBlock()->getParentOp()))
      std::swap(kept, updated);
    auto op = updated.getDefiningOp<linalg::LinalgOp>();
    if (op && op->getParentOp() == branch &&
        llvm::is_contained(op.getDpsInputs(), kept))
      if (OpOperand *destination =
              op.getDpsInitOperand(cast<OpResult>(updated).getResultNumber());
          isOverwritten(*destination))
        destination->set(kept);
  }
}

static void computeInPlace(scf::WhileOp loop) {
  for (auto [forwarded, argument] : llvm::zip_equal(
           loop.getConditionOp().getArgs(), loop.getAfterArguments()))
    if (auto before = dyn_cast<BlockArgument>(forwarded);
        before && before.getOwner() == loop.getBeforeBody())
      computeInArgument(loop.getYieldOp().getOperand(before.getArgNumber()),
                        argument);
}

/// Whether `value` is defined before `op`, given that it is defined before some
/// later op of the same block.
static bool isDefinedBefore(Value value, Operation *op) {
  Operation *definition = value.getDefiningOp();
  return !definition || definition->getBlock() != op->getBlock() ||
         definition->isBeforeInBlock(op);
}

/// The slice that `insert` replaces, as a tensor that `user` may use. `end` is
/// `insert`, or the terminator that holds it. Returns null if there is no such
/// slice yet, and a new one would come before a check that `insert` relies on.
template <typename InsertOpType>
static Value findReplacedSlice(InsertOpType insert, Operation *user,
                               Operation *end) {
  unsigned searched = 0;
  for (Operation *other : insert.getDest().getUsers()) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(other);
    if (slice && slice->getBlock() == user->getBlock() &&
        slice.getType() == insert.getSourceType() &&
        slice.isSameAs(insert, isEqualConstantIntOrValue) &&
        slice->isBeforeInBlock(user))
      return slice;
    if (++searched == kMaxSearched)
      break;
  }
  // An empty tensor may yet be replaced by a parameter's buffer, and a slice
  // would keep it alive.
  if (insert.getDest().template getDefiningOp<tensor::EmptyOp>() ||
      !llvm::all_of(insert->getOperands().drop_front(), [&](Value operand) {
        return isDefinedBefore(operand, user);
      }))
    return {};
  searched = 0;
  for (Operation *op = user; op != end; op = op->getNextNode())
    if (++searched > kMaxSearched || !isMemoryEffectFree(op))
      return {};
  OpBuilder builder(user);
  return tensor::ExtractSliceOp::create(
      builder, insert.getLoc(), insert.getSourceType(), insert.getDest(),
      insert.getMixedOffsets(), insert.getMixedSizes(),
      insert.getMixedStrides());
}

/// Computes the inserted value in the slice that it replaces.
template <typename InsertOpType>
static void computeInSlice(InsertOpType insert) {
  Operation *end = isa<tensor::ParallelInsertSliceOp>(*insert)
                       ? insert->getParentOp()
                       : insert.getOperation();
  // A value with further uses would be in the way of later insertions.
  if (!insert.getSource().hasOneUse())
    return;
  unsigned searched = 0;
  auto isNear = [&](Operation *op) {
    return op->getBlock() == end->getBlock() && ++searched <= kMaxSearched;
  };
  for (OpOperand *free : Destinations::find(insert.getSource(), isNear).free)
    if (Value slice = findReplacedSlice(insert, free->getOwner(), end))
      free->set(slice);
}

/// Replaces a slice that takes all of another slice, or of an update of that,
/// by its source. Upstream's folder does so only for static sizes.
static void dropIfWhole(tensor::ExtractSliceOp slice) {
  Value source = slice.getSource();
  if (auto styled = source.getDefiningOp<DestinationStyleOpInterface>())
    source = styled.getTiedOpOperand(cast<OpResult>(source))->get();
  auto outer = source.getDefiningOp<tensor::ExtractSliceOp>();
  if (outer && slice.getType() == slice.getSourceType() &&
      areAllConstantIntValue(slice.getMixedOffsets(), 0) &&
      slice.hasUnitStride() &&
      isEqualConstantIntOrValueArray(slice.getMixedSizes(),
                                     outer.getMixedSizes()))
    IRRewriter(slice).replaceOp(slice, slice.getSource());
}

/// Upstream's vectorizer turns an insertion into a transfer of the whole tile
/// out of one tensor and into the other. This makes it an insertion again,
/// which costs nothing if the tile is already there.
static void recoverInsertion(vector::TransferWriteOp write) {
  auto isPlain = [](VectorTransferOpInterface transfer) {
    return isa<RankedTensorType>(transfer.getShapedType()) &&
           !transfer.getMask() && !transfer.hasOutOfBoundsDim() &&
           transfer.getPermutationMap().isIdentity() &&
           !transfer.getVectorType().isScalable();
  };
  auto read = write.getVector().getDefiningOp<vector::TransferReadOp>();
  if (!read || !isPlain(read) || !isPlain(write) ||
      read.getShapedType().getShape() != read.getVectorType().getShape() ||
      !llvm::all_of(read.getIndices(),
                    [](Value index) { return isZeroInteger(index); }))
    return;
  IRRewriter rewriter(write);
  Sizes sizes = getAsIndexOpFoldResult(write.getContext(),
                                       read.getVectorType().getShape());
  rewriter.replaceOpWithNewOp<tensor::InsertSliceOp>(
      write, read.getBase(), write.getBase(),
      getAsOpFoldResult(write.getIndices()), sizes,
      Sizes(sizes.size(), rewriter.getIndexAttr(1)));
  if (read->use_empty())
    rewriter.eraseOp(read);
}

namespace {
struct ChooseDestinationsPass
    : ballast::impl::ChooseDestinationsBase<ChooseDestinationsPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (isa<InplaceOp, VarOp>(op))
        refill(op->getOpOperands().back());
      else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
        dropIfWhole(slice);
      else if (auto write = dyn_cast<vector::TransferWriteOp>(op))
        recoverInsertion(write);
      else if (auto structured = dyn_cast<linalg::LinalgOp>(op))
        for (OpOperand &destination : structured.getDpsInitsMutable())
          if (!isOverwritten(destination))
            refill(destination);
    });
    getOperation().walk([](Operation *op) {
      llvm::TypeSwitch<Operation *>(op)
          .Case<scf::ForOp, scf::IfOp, scf::WhileOp>(
              [](auto each) { computeInPlace(each); })
          .Case<tensor::InsertSliceOp, tensor::ParallelInsertSliceOp>(
              [](auto insert) { computeInSlice(insert); });
    });
  }
};
} // namespace
