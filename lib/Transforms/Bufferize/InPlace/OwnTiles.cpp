//===- OwnTiles.cpp - Reading a tile where it is about to be written ------===//
//
// Tiling `%w - %g` into `%w` gives a loop that updates `%w`, and reads `%w` in
// every iteration. As SSA values go, the loop needs a copy. But an iteration
// reads only its own tile, which is still the same in both tensors:
//
//   scf.for %i = 0 to 64 step 16 iter_args(%o = %w) {
//     %old = tensor.extract_slice %w[%i] [16] [1]       =>   ... %o[%i] ...
//     ...
//     scf.yield tensor.insert_slice %new into %o[%i] [16] [1]
//   }
//
// The proof is a dimension in which all reads and writes of an iteration lie in
// one window, and the window moves on by at least its own width.
//
//===----------------------------------------------------------------------===//

#include "OwnTiles.h"

#include "SharedOutputs.h"
#include "Transforms/Support/IndexMath.h"
#include "Transforms/Support/TiledLoops.h"

using namespace mlir;
using namespace ballast;

/// A tensor with more uses than this is left alone, which keeps the time
/// linear.
static constexpr unsigned kMaxUses = 64;

/// The least constant that `index` is known not to exceed.
static std::optional<int64_t> findCeiling(OpFoldResult index) {
  std::optional<int64_t> least;
  for (const LinearIndex &bound : getUpperBounds(index))
    if (bound.terms.empty())
      least = std::min(least.value_or(bound.constant), bound.constant);
  return least;
}

namespace {
/// The indices from `start + low` up to, but without, `start + high`.
struct Window {
  LinearIndex start;
  int64_t low, high;
};
} // namespace

/// The indices that `range` may take, counted from `origin`, while the values
/// for which `isFixed` holds do not change. Their start depends only on those.
static std::optional<Window> findWindow(const Range &range,
                                        const LinearIndex &origin,
                                        function_ref<bool(Value)> isFixed) {
  std::optional<LinearIndex> offset = LinearIndex::of(range.offset);
  std::optional<int64_t> size = findCeiling(range.size),
                         stride = findConstant(range.stride);
  if (!offset || !size || !stride || *stride < 1)
    return std::nullopt;
  offset->add(origin, -1);
  Window window{
      {}, offset->constant, offset->constant + (*size - 1) * *stride + 1};
  for (auto [term, factor] : offset->terms) {
    if (isFixed(term)) {
      window.start.terms[term] = factor;
      continue;
    }
    // The variable of an inner loop widens the window by all its values.
    std::optional<Induction> inner = Induction::of(term);
    if (!inner || factor < 0 || offset->terms.size() > 4)
      return std::nullopt;
    std::optional<int64_t> first = findConstant(inner->lower),
                           end = findCeiling(inner->upper),
                           step = findConstant(inner->step);
    if (!first || !end || !step || *step < 1 || *end <= *first)
      return std::nullopt;
    window.low += factor * *first;
    window.high += factor * (*end - 1 - (*end - 1 - *first) % *step);
  }
  return window;
}

/// Whether all `ranges` lie between `variable` and its next value. This is the
/// only case that is proved for a step that is not a constant.
static bool lieWithinStep(ArrayRef<Range> ranges, Value variable,
                          OpFoldResult step) {
  std::optional<LinearIndex> width = LinearIndex::of(step);
  return width && llvm::all_of(ranges, [&](const Range &range) {
           return range.offset == OpFoldResult(variable) &&
                  isOneInteger(range.stride) &&
                  llvm::any_of(getUpperBounds(range.size),
                               [&](const LinearIndex &bound) {
                                 return bound.minus(*width).value_or(1) <= 0;
                               });
         });
}

/// Whether `ranges` take different indices for different values of `variable`.
static bool moveApart(ArrayRef<Range> ranges, Value variable,
                      LoopLikeOpInterface loop) {
  std::optional<Induction> induction = Induction::of(variable);
  if (!induction)
    return false;
  std::optional<int64_t> step = findConstant(induction->step);
  if (!step)
    return lieWithinStep(ranges, variable, induction->step);
  // A loop that has been peeled off may run only once.
  std::optional<int64_t> first = findConstant(induction->lower),
                         end = findCeiling(induction->upper);
  if (first && end && *end - *first <= *step)
    return true;
  std::optional<Window> all;
  for (const Range &range : ranges) {
    std::optional<Window> own =
        findWindow(range, /*origin=*/{}, [&](Value term) {
          return term == variable || loop.isDefinedOutsideOfLoop(term);
        });
    if (!own || (all && own->start.minus(all->start) != 0))
      return false;
    all = all ? Window{all->start, std::min(all->low, own->low),
                       std::max(all->high, own->high)}
              : *own;
  }
  int64_t pitch = std::abs(all->start.terms.lookup(variable)) * *step;
  return pitch > 0 && all->high - all->low <= pitch;
}

/// Whether no two iterations of `loop` have an element of `tiles` in common.
static bool belongToOneIteration(ArrayRef<Ranges> tiles,
                                 LoopLikeOpInterface loop) {
  SmallVector<Value> variables = *loop.getLoopInductionVars();
  return llvm::all_of(variables, [&](Value variable) {
    return llvm::any_of(llvm::seq(tiles.front().size()), [&](size_t dim) {
      return moveApart(
          llvm::map_to_vector(tiles,
                              [&](const Ranges &tile) { return tile[dim]; }),
          variable, loop);
    });
  });
}

/// Whether `reads` of `init`, in its loop, see the same elements in the tensor
/// that the loop carries.
static bool mayReadCarried(ArrayRef<OpOperand *> reads, OpOperand &init) {
  SmallVector<Ranges> tiles;
  for (OpOperand *read : reads) {
    std::optional<Ranges> tile = getReadTile(*read);
    if (!tile)
      return false;
    tiles.push_back(*tile);
  }
  std::optional<SmallVector<OpOperand *>> writes = findTileWrites(init);
  if (!writes || writes->empty())
    return false;
  if (auto forall = dyn_cast<scf::ForallOp>(init.getOwner());
      forall && llvm::all_of(reads, [&](OpOperand *read) {
        return missesOtherTiles(*read, forall.getTiedBlockArgument(&init));
      }))
    return true;
  for (OpOperand *write : *writes)
    tiles.push_back(*getWrittenTile(*write));
  return belongToOneIteration(tiles,
                              cast<LoopLikeOpInterface>(init.getOwner()));
}

/// Merges `slice` with an equal one in its block. An inner loop that takes the
/// one as its initial value and reads the other can then be treated in turn.
static void mergeWithEqualSlice(tensor::ExtractSliceOp slice) {
  for (Operation *user : slice.getSource().getUsers()) {
    auto other = dyn_cast<tensor::ExtractSliceOp>(user);
    if (!other || other == slice || other->getBlock() != slice->getBlock() ||
        other.getType() != slice.getType() ||
        !other.isSameAs(slice, isEqualConstantIntOrValue))
      continue;
    if (slice->isBeforeInBlock(other))
      std::swap(slice, other);
    return IRRewriter(slice).replaceOp(slice, other);
  }
}

/// Makes `read` take its elements from `slice`, which is a slice of the same
/// tensor, if they are all in there.
static void readFromSlice(OpOperand &read, tensor::ExtractSliceOp slice) {
  std::optional<Ranges> tile = getReadTile(read);
  if (!tile || !slice.hasUnitStride() || !slice.getType().hasStaticShape() ||
      slice.getType().getRank() != slice.getSourceType().getRank())
    return;
  SmallVector<LinearIndex> offsets;
  for (auto [range, start, size] : llvm::zip_equal(
           *tile, slice.getMixedOffsets(), slice.getType().getShape())) {
    std::optional<LinearIndex> origin = LinearIndex::of(start);
    std::optional<Window> window =
        origin ? findWindow(range, *origin, [](Value) { return false; })
               : std::nullopt;
    if (!window || window->low < 0 || window->high > size)
      return;
    offsets.emplace_back(*LinearIndex::of(range.offset)).add(*origin, -1);
  }

  Operation *op = read.getOwner();
  OpBuilder builder(op);
  IndexMath math{builder, op->getLoc()};
  auto indices = llvm::map_to_vector(offsets, [&](const LinearIndex &offset) {
    OpFoldResult index = math.fixed(offset.constant);
    for (auto [term, factor] : offset.terms)
      index = math.add(index, math.multiply(term, math.fixed(factor)));
    return index;
  });
  read.set(slice);
  if (auto inner = dyn_cast<tensor::ExtractSliceOp>(op)) {
    auto [known, computed] = decomposeMixedValues(indices);
    inner.setStaticOffsets(known);
    return inner.getOffsetsMutable().assign(computed);
  }
  // The indices of an element or a transfer come right after the tensor.
  for (auto [number, index] : llvm::enumerate(indices))
    op->setOperand(1 + number, math.value(index));
}

/// The uses of the elements of `tensor` in the body of `loop`, unless it has
/// too many uses.
static SmallVector<OpOperand *> findReads(Value tensor, Operation *loop) {
  SmallVector<OpOperand *> reads;
  if (!tensor.hasNUsesOrMore(kMaxUses))
    for (OpOperand &use : tensor.getUses())
      if (loop->isProperAncestor(use.getOwner()) &&
          !isa<tensor::DimOp>(use.getOwner()))
        reads.push_back(&use);
  return reads;
}

/// Whether in some dimension `read`, which comes after `loop` and is part of
/// `user`, starts behind all that `write` replaces in the loop.
static bool startsBehind(const Ranges &read, Operation *user,
                         const Ranges &write, Operation *loop) {
  auto isOutside = [](Operation *op) {
    return [op](Value term) {
      return !op->isAncestor(term.getParentBlock()->getParentOp());
    };
  };
  return llvm::any_of(llvm::zip_equal(read, write), [&](auto dim) {
    auto [own, written] = dim;
    Range start = {own.offset, getAsIndexOpFoldResult(loop->getContext(), 1),
                   own.stride};
    std::optional<Window> from =
        findWindow(start, /*origin=*/{}, isOutside(user));
    std::optional<Window> all =
        findWindow(written, /*origin=*/{}, isOutside(loop));
    return from && all && from->start.minus(all->start) == 0 &&
           from->low >= all->high;
  });
}

/// Makes reads of `init` after its loop read `result`, if the loop never
/// reaches their elements. The remainder of a peeled loop has such reads.
static void readRemainderFromResult(OpOperand &init, Value result) {
  Operation *loop = init.getOwner();
  if (init.get().hasNUsesOrMore(kMaxUses))
    return;
  for (OpOperand &use : llvm::make_early_inc_range(init.get().getUses())) {
    std::optional<Ranges> tile = getReadTile(use);
    Operation *user =
        tile ? loop->getBlock()->findAncestorOpInBlock(*use.getOwner())
             : nullptr;
    if (!user || !loop->isBeforeInBlock(user))
      continue;
    std::optional<SmallVector<OpOperand *>> writes = findTileWrites(init);
    if (writes && llvm::all_of(*writes, [&](OpOperand *write) {
          return startsBehind(*tile, user, *getWrittenTile(*write), loop);
        }))
      use.set(result);
  }
}

void ballast::readOwnTilesInside(LoopLikeOpInterface loop) {
  if (!isa<scf::ForOp, scf::ForallOp>(*loop))
    return;
  for (auto [init, carried, result] :
       llvm::zip_equal(loop.getInitsMutable(), loop.getRegionIterArgs(),
                       loop->getResults())) {
    if (!isa<RankedTensorType>(carried.getType()))
      continue;
    readRemainderFromResult(init, result);
    // With two levels of tiles, upstream folds the two slices of a read into
    // one, but cannot do so for those of the destination.
    if (auto slice = init.get().getDefiningOp<tensor::ExtractSliceOp>())
      for (OpOperand *read : findReads(slice.getSource(), loop))
        readFromSlice(*read, slice);
    SmallVector<OpOperand *> reads = findReads(init.get(), loop);
    if (reads.empty() || !mayReadCarried(reads, init))
      continue;
    for (OpOperand *read : reads) {
      read->set(carried);
      if (auto slice = dyn_cast<tensor::ExtractSliceOp>(read->getOwner()))
        mergeWithEqualSlice(slice);
    }
  }
}
