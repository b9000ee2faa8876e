//===- TensorOps.cpp - Gathering, scattering, packing and unpacking -------===//
//
// Upstream bufferizes none of these four ops. Three become a `linalg.generic`
// that fetches each element of the result, with no temporary. A scatter becomes
// a loop of insertions, which touches only the slices that it names:
//
//   tensor.scatter %rows into %t[%at]   =>   scf.for %i iter_args(%u = %t)
//       scatter_dims([0]) unique               %row = extract_slice %rows[%i]
//                                              %k = tensor.extract %at[%i, 0]
//                                              insert_slice %row into %u[%k]
//
// `ballast-insert-checks` later checks the indices. The checks here are of the
// dynamic sizes that only the original op relates to each other.
//
//===----------------------------------------------------------------------===//

#include "Decompose.h"
#include "Transforms/Support/Tensors.h"
#include "Transforms/Support/ViewChecks.h"
#include "Transforms/TensorDialects.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace ballast;
using Predicate = arith::CmpIPredicate;

/// Requires that `given`, the sizes of an operand of `op`, are as `expected`.
static void requireSizes(const IndexMath &math, Operation *op,
                         StringRef operand, ArrayRef<OpFoldResult> given,
                         ArrayRef<OpFoldResult> expected) {
  for (auto [dim, size, wanted] : llvm::enumerate(given, expected))
    if (!isEqualConstantIntOrValue(size, wanted))
      check(math,
            math.compare(Predicate::eq, math.value(size), math.value(wanted)),
            llvm::formatv("the {0} of '{1}' has the wrong size in dimension "
                          "{2}",
                          operand, op->getName(), dim));
}

namespace {
/// How a gather or a scatter relates its list of slices to the whole tensor.
/// The list's first dimensions are those of `indices` but the last, and choose
/// a slice. Its other dimensions are the slice's.
struct SliceList {
  SliceList(const IndexMath &math, Value whole, RankedTensorType list,
            Value indices, ArrayRef<int64_t> indexedDims)
      : indices(indices), indexedDims(indexedDims),
        sizes(getSizesOf(math, indices)), sliceSizes(getSizesOf(math, whole)) {
    sizes.pop_back();
    outerRank = sizes.size();
    bool keepsUnitDims =
        size_t(list.getRank()) == outerRank + sliceSizes.size();
    for (auto [dim, size] : llvm::enumerate(sliceSizes)) {
      bool isIndexed = llvm::is_contained(indexedDims, dim);
      if (isIndexed)
        size = math.fixed(1);
      if (isIndexed && !keepsUnitDims)
        continue;
      sizes.push_back(size);
      innerDims.push_back(dim);
    }
  }

  /// The position in the whole tensor of the element at `point` of the list. If
  /// `point` only chooses a slice, this is the position of its first element.
  SmallVector<Value> locate(const IndexMath &math, ValueRange point) const {
    SmallVector<Value> position(sliceSizes.size(), math.constant(0));
    for (auto [dim, index] : llvm::zip(innerDims, point.drop_front(outerRank)))
      position[dim] = index;
    for (auto [number, dim] : llvm::enumerate(indexedDims)) {
      SmallVector<Value> entry(point.take_front(outerRank));
      entry.push_back(math.constant(int64_t(number)));
      position[dim] = getValueOrCreateCastToIndexLike(
          math.builder, math.loc, math.builder.getIndexType(),
          math.make<tensor::ExtractOp>(indices, entry));
    }
    return position;
  }

  Value indices;
  ArrayRef<int64_t> indexedDims;
  /// The sizes of the list, and those of a slice in the whole tensor's rank.
  Sizes sizes, sliceSizes;
  size_t outerRank;
  /// The dimension of the whole tensor for each of the list's later ones.
  SmallVector<size_t> innerDims;
};
} // namespace

static Value decompose(const IndexMath &math, tensor::GatherOp gather) {
  RankedTensorType type = gather.getType();
  SliceList list(math, gather.getSource(), type, gather.getIndices(),
                 gather.getGatherDims());
  Value gathered = buildTensor(
      math, type.getElementType(), list.sizes, [&](ValueRange point) {
        return math.make<tensor::ExtractOp>(gather.getSource(),
                                            list.locate(math, point));
      });
  return math.make<tensor::CastOp>(type, gathered);
}

/// Inserts the slice that `outer` chooses from `source` into `whole`.
static Value insertSlice(const IndexMath &math, const SliceList &list,
                         Value source, ValueRange outer, Value whole) {
  SmallVector<Value> position = list.locate(math, outer);
  size_t rank = list.sizes.size();
  if (list.indexedDims.size() == position.size()) {
    SmallVector<Value> point(outer);
    point.resize(rank, math.constant(0));
    return math.make<tensor::InsertOp>(
        math.make<tensor::ExtractOp>(source, point), whole, position);
  }
  Sizes offsets(outer.begin(), outer.end()), sizes = list.sizes;
  offsets.resize(rank, math.fixed(0));
  std::fill_n(sizes.begin(), list.outerRank, math.fixed(1));
  Value slice = tensor::ExtractSliceOp::create(
      math.builder, math.loc,
      getTensorType(ArrayRef(sizes).drop_front(list.outerRank),
                    cast<TensorType>(source.getType()).getElementType()),
      source, offsets, sizes, Sizes(rank, math.fixed(1)));
  Sizes start(position.size(), math.fixed(0));
  for (int64_t dim : list.indexedDims)
    start[dim] = position[dim];
  return tensor::InsertSliceOp::create(math.builder, math.loc, slice, whole,
                                       start, list.sliceSizes,
                                       Sizes(start.size(), math.fixed(1)));
}

static Value decompose(const IndexMath &math, tensor::ScatterOp scatter) {
  SliceList list(math, scatter.getDest(), scatter.getSourceType(),
                 scatter.getIndices(), scatter.getScatterDims());
  requireSizes(math, scatter, "source", getSizesOf(math, scatter.getSource()),
               list.sizes);
  SmallVector<Value> zeros(list.outerRank, math.constant(0));
  SmallVector<Value> ones(list.outerRank, math.constant(1));
  SmallVector<Value> counts = getValueOrCreateConstantIndexOp(
      math.builder, math.loc, ArrayRef(list.sizes).take_front(list.outerRank));
  auto insert = [&](OpBuilder &, Location, ValueRange outer,
                    ValueRange whole) -> scf::ValueVector {
    return {insertSlice(math, list, scatter.getSource(), outer, whole.front())};
  };
  return scf::buildLoopNest(math.builder, math.loc, zeros, counts, ones,
                            scatter.getDest(), insert)
      .results.front();
}

/// Replaces each element of `destination` by what `element` builds for it.
static Value overwrite(const IndexMath &math, Value destination,
                       function_ref<Value(SmallVector<Value>)> element) {
  int64_t rank = cast<RankedTensorType>(destination.getType()).getRank();
  SmallVector<utils::IteratorType> iterators(rank,
                                             utils::IteratorType::parallel);
  auto buildBody = [&](OpBuilder &builder, Location loc, ValueRange) {
    SmallVector<Value> point;
    for (int64_t dim : llvm::seq(rank))
      point.push_back(linalg::IndexOp::create(builder, loc, dim));
    linalg::YieldOp::create(builder, loc, element(point));
  };
  return linalg::GenericOp::create(
             math.builder, math.loc, destination.getType(), ValueRange(),
             destination, math.builder.getMultiDimIdentityMap(rank), iterators,
             buildBody)
      .getResult(0);
}

/// Checks the tiles of a pack or an unpack, and returns the sizes that its
/// packed tensor must have if the other one has `sizes`.
template <typename PackLike>
static Sizes getPackedSizes(const IndexMath &math, PackLike op, Sizes sizes) {
  for (auto [dim, tile] :
       llvm::zip_equal(op.getInnerDimsPos(), op.getMixedTiles())) {
    check(math,
          math.compare(Predicate::sgt, math.value(tile), math.constant(0)),
          llvm::formatv("a tile of '{0}' has no elements", op->getName()));
    sizes[dim] =
        math.make<arith::CeilDivUIOp>(math.value(sizes[dim]), math.value(tile));
  }
  if (!op.getOuterDimsPerm().empty())
    applyPermutationToVector(sizes, op.getOuterDimsPerm());
  llvm::append_range(sizes, op.getMixedTiles());
  return sizes;
}

static Value decompose(const IndexMath &math, linalg::PackOp pack) {
  Sizes sizes = getSizesOf(math, pack.getSource());
  requireSizes(math, pack, "destination", getSizesOf(math, pack.getDest()),
               getPackedSizes(math, pack, sizes));
  SmallVector<OpFoldResult> tiles = pack.getMixedTiles();
  Value padding = pack.getPaddingValue();
  if (!padding)
    for (auto [dim, tile] : llvm::zip_equal(pack.getInnerDimsPos(), tiles))
      check(math,
            math.compare(Predicate::eq,
                         math.make<arith::RemUIOp>(math.value(sizes[dim]),
                                                   math.value(tile)),
                         math.constant(0)),
            llvm::formatv("the tiles of 'linalg.pack' do not divide dimension "
                          "{0}, so it needs a padding value",
                          dim));

  return overwrite(math, pack.getDest(), [&](const SmallVector<Value> &point) {
    SmallVector<Value> position(ArrayRef(point).take_front(sizes.size()));
    if (!pack.getOuterDimsPerm().empty())
      applyPermutationToVector(
          position, invertPermutationVector(pack.getOuterDimsPerm()));
    Value isInside;
    for (auto [dim, tile, inner] :
         llvm::zip_equal(pack.getInnerDimsPos(), tiles,
                         ArrayRef(point).drop_front(sizes.size()))) {
      position[dim] =
          math.value(math.add(math.multiply(position[dim], tile), inner));
      if (padding)
        isInside =
            math.both(isInside, math.compare(Predicate::ult, position[dim],
                                             math.value(sizes[dim])));
    }
    return buildGuarded(
        math, isInside, pack.getSourceType().getElementType(),
        [&] {
          return math.make<tensor::ExtractOp>(pack.getSource(), position);
        },
        [&] { return padding; });
  });
}

static Value decompose(const IndexMath &math, linalg::UnPackOp unpack) {
  requireSizes(
      math, unpack, "source", getSizesOf(math, unpack.getSource()),
      getPackedSizes(math, unpack, getSizesOf(math, unpack.getDest())));
  return overwrite(math, unpack.getDest(), [&](SmallVector<Value> position) {
    SmallVector<Value> inner;
    for (auto [dim, tile] :
         llvm::zip_equal(unpack.getInnerDimsPos(), unpack.getMixedTiles())) {
      Value size = math.value(tile);
      inner.push_back(math.make<arith::RemUIOp>(position[dim], size));
      position[dim] = math.make<arith::DivUIOp>(position[dim], size);
    }
    if (!unpack.getOuterDimsPerm().empty())
      applyPermutationToVector(position, unpack.getOuterDimsPerm());
    position.append(inner);
    return math.make<tensor::ExtractOp>(unpack.getSource(), position);
  });
}

bool ballast::decomposeTensorOp(Operation *op) {
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case<tensor::GatherOp, tensor::ScatterOp, linalg::PackOp,
            linalg::UnPackOp>([&](auto concrete) {
        IRRewriter rewriter(op);
        rewriter.replaceOp(op, decompose({rewriter, op->getLoc()}, concrete));
        return true;
      })
      .Default(false);
}
