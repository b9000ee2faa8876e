//===- LayoutAccess.cpp - Reads and writes through a layout ---------------===//
//
// Builds the tensor ops that read a view out of its storage's value, and that
// put a new value back. A `Tile` says where the view's elements lie:
//
//   in one slice      `extract_slice` or `insert_slice`
//   in several        a gather, or a loop of `insert_slice`s
//
// Transposes and bitcasts apply to the view's value, and never to the storage,
// which is at most reshaped. So `ballast.inplace %row = %t`, for row `%i` of a
// `3x4` storage `%w`, gives
//
//   %w1 = tensor.insert_slice %t into %w[%i, 0] [1, 4] [1, 1]
//
//===----------------------------------------------------------------------===//

#include "Layout.h"
#include "Slices.h"
#include "Tensors.h"
#include "Tile.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ballast;

using Kind = StaticLayout::Kind;

static RankedTensorType getType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

/// Whether the two shapes, with these sizes of elements, may hold equally many
/// bytes. They always do where the view's checks pass, but an op that is
/// statically wrong would not verify even where they do not.
static bool mayBeEqual(ArrayRef<OpFoldResult> lhs, int64_t lhsBytes,
                       ArrayRef<OpFoldResult> rhs, int64_t rhsBytes) {
  auto [left, leftDynamic] = decomposeMixedValues(lhs);
  auto [right, rightDynamic] = decomposeMixedValues(rhs);
  return !leftDynamic.empty() || !rightDynamic.empty() ||
         computeProduct(left) * std::max<int64_t>(lhsBytes, 1) ==
             computeProduct(right) * std::max<int64_t>(rhsBytes, 1);
}

namespace {
/// One access of a view whose top level is not `Whole`.
///
/// Which loops it needs is known only once the tile has reached the storage. So
/// the tile's arithmetic goes to a scratch block, whose arguments stand for the
/// counters, and is copied from there into the innermost loop.
class Access {
public:
  Access(const IndexMath &math, const Layout &layout, Value storage);

  Value read();
  Value write(Value value);

private:
  void chooseStorageGrid();
  void arrangeAxes();
  Value copyFromScratch(Value value, IRMapping &copies) const;
  Slice getSlice(ValueRange counters) const;
  Value gather() const;
  Value pack(Value value) const;
  Value insert(Value block, const Sizes &blockSizes, ValueRange counters,
               Value into) const;
  /// Whether the slice has all pieces of the storage's elements that it meets.
  bool takesWholeElements() const {
    return sliceSizes.back() == tile.getGrid().back() &&
           isOneInteger(steps.back());
  }

  const IndexMath &math;
  const Layout &layout;
  Value storage;
  const Sizes &storageSizes;
  int64_t pieceBytes;
  Type element, piece;

  Block scratch;
  OpBuilder scratchBuilder;
  IndexMath scratchMath;
  Tile tile;

  /// The tile's grid without the pieces, and the storage in that shape.
  Sizes shape;
  Value shaped;
  /// The slice in each dimension of the tile's grid.
  Sizes sliceSizes, steps;
  /// The sizes of the axes, and their order in the storage: the loops, and then
  /// the axes along each dimension.
  Sizes axisSizes, loopSizes;
  SmallVector<int64_t> order;
};
} // namespace

Access::Access(const IndexMath &math, const Layout &layout, Value storage)
    : math(math), layout(layout), storage(storage),
      storageSizes(layout.getInnermost().sourceSizes),
      pieceBytes(layout.getPieceBytes()),
      element(getElementTypeOrSelf(storage)),
      piece(pieceBytes == getBitcastBytes(element)
                ? element
                : math.builder.getIntegerType(8 * pieceBytes)),
      scratchBuilder(math.builder.getContext()),
      scratchMath{scratchBuilder, math.loc},
      tile(Tile::getAll(scratchMath, layout.getGrid(math, pieceBytes))) {
  scratchBuilder.setInsertionPointToEnd(&scratch);
  layout.moveToStorage(math, tile, pieceBytes);
  chooseStorageGrid();
  arrangeAxes();
  shape.assign(tile.getGrid().begin(), std::prev(tile.getGrid().end()));
  shaped = reshapeTo(math, storage, storageSizes, shape);
}

/// The storage can be reshaped for free. It keeps its own shape, unless the
/// grid that the tile arrived in takes fewer loops, or spares their trips a
/// division.
void Access::chooseStorageGrid() {
  int64_t bytes = getBitcastBytes(element);
  Sizes own = storageSizes, other = tile.getGrid();
  int64_t pieces = piece == element ? 1 : bytes / pieceBytes;
  own.push_back(math.fixed(pieces));
  if (other == own)
    return tile.makeSlice();
  if (other.back() != own.back()) {
    // The grid counts the pieces of other elements than the storage's.
    OpFoldResult last = other.pop_back_val();
    if (!other.empty())
      last = math.multiply(other.pop_back_val(), last);
    std::optional<int64_t> known = getConstantIntValue(last);
    if (known && *known % pieces == 0)
      other.append({math.fixed(*known / pieces), own.back()});
    else
      other = layout.getInnermost().getFlatGrid(math, bytes, pieceBytes);
  }

  Tile reshaped = tile;
  tile.reshape(own);
  tile.makeSlice();
  if (tile.countLoops() == 0 || !mayBeEqual(own, 1, other, 1))
    return;
  reshaped.reshape(other);
  reshaped.makeSlice();
  if (reshaped.countLoops() <= tile.countLoops())
    tile = std::move(reshaped);
}

void Access::arrangeAxes() {
  for (auto [number, axis] : llvm::enumerate(tile.getAxes())) {
    axisSizes.push_back(axis.size);
    if (axis.counter) {
      order.push_back(number);
      loopSizes.push_back(axis.size);
    }
  }
  for (unsigned dim : llvm::seq(tile.getGrid().size())) {
    SmallVector<unsigned> along = tile.getAxesAlong(dim);
    llvm::append_range(order, along);
    Sizes run(llvm::map_range(along, [&](auto at) { return axisSizes[at]; }));
    sliceSizes.push_back(run.size() == 1 ? run.front() : math.product(run));
    steps.push_back(along.empty() ? math.fixed(1)
                                  : tile.getAxes()[along.back()].step);
  }
}

Value Access::copyFromScratch(Value value, IRMapping &copies) const {
  if (value.getParentBlock() == &scratch && !copies.contains(value)) {
    for (Value operand : value.getDefiningOp()->getOperands())
      copyFromScratch(operand, copies);
    math.builder.clone(*value.getDefiningOp(), copies);
  }
  return copies.lookupOrDefault(value);
}

/// The slice of the tile's grid on one trip of the loops.
Slice Access::getSlice(ValueRange counters) const {
  IRMapping copies;
  for (auto [counter, axis] : llvm::zip_first(counters, order))
    copies.map(tile.getAxes()[axis].counter, counter);
  auto copy = [&](Sizes numbers) {
    for (OpFoldResult &number : numbers)
      if (auto value = dyn_cast<Value>(number))
        number = copyFromScratch(value, copies);
    return numbers;
  };
  return {copy(tile.getOrigin()), sliceSizes, copy(steps)};
}

/// Removes the last dimension, that of the pieces, from `slice`. Returns the
/// slice that takes those pieces out of the elements of what remains.
static Slice splitOffPieces(const IndexMath &math, Slice &slice) {
  Slice pieces = Slice::getAll(math, slice.sizes);
  pieces.offsets.back() = slice.offsets.pop_back_val();
  pieces.steps.back() = slice.steps.pop_back_val();
  slice.sizes.pop_back();
  return pieces;
}

/// Builds `value`, of shape `from`, in the shape `to` and with `element`s.
static Value convert(const IndexMath &math, Value value, const Sizes &from,
                     const Sizes &to, Type element) {
  if (element == getElementTypeOrSelf(value))
    return reshapeTo(math, value, from, to);
  if (getBitcastBytes(element) != getBitcastBytes(getElementTypeOrSelf(value)))
    return reinterpret(math, value, getTensorType(to, element), to);
  return recast(math, reshapeTo(math, value, from, to),
                getTensorType(to, element));
}

static Value transpose(const IndexMath &math, Value from,
                       ArrayRef<int64_t> permutation, Value to) {
  return linalg::TransposeOp::create(math.builder, math.loc, from, to,
                                     permutation)
      ->getResult(0);
}

//===----------------------------------------------------------------------===//
// Reads
//===----------------------------------------------------------------------===//

Value Access::gather() const {
  Sizes grid = layout.getGrid(math, pieceBytes);
  bool hasPieces = !isOneInteger(grid.back());
  Sizes sizes = hasPieces ? grid : layout.sizes;
  Value gathered = buildTensor(math, piece, sizes, [&](ValueRange all) {
    Sizes indices(all);
    indices.resize(grid.size(), math.fixed(0));
    Tile point = Tile::getPoint(math, grid, indices);
    layout.moveToStorage(math, point, pieceBytes);
    point.reshape(tile.getGrid());
    Sizes at = point.getOrigin();
    OpFoldResult which = at.pop_back_val();
    Value found = math.make<tensor::ExtractOp>(
        shaped, getValueOrCreateConstantIndexOp(math.builder, math.loc, at));
    return piece == element ? found : takePiece(math, found, piece, which);
  });
  return convert(math, gathered, sizes, layout.sizes,
                 layout.type.getElementType());
}

Value Access::read() {
  if (!loopSizes.empty())
    return gather();
  Slice slice = getSlice({});
  Slice pieces = splitOffPieces(math, slice);
  bool isInOrder = isIdentityPermutation(order);
  Sizes sizes = isInOrder ? layout.sizes : applyPermutation(axisSizes, order);
  Type wanted = layout.type.getElementType();

  Value value;
  if (piece == element &&
      (!isInOrder || pieceBytes == getBitcastBytes(wanted))) {
    value = slice.extract(math, shaped, shape, sizes);
  } else {
    Sizes grid = slice.sizes;
    grid.push_back(tile.getGrid().back());
    value = convert(math, slice.extract(math, shaped, shape, slice.sizes),
                    slice.sizes, grid, piece);
    sizes = applyPermutation(axisSizes, order);
    value = pieces.extract(math, value, grid, sizes);
  }
  if (!isInOrder) {
    value =
        transpose(math, value, invertPermutationVector(order),
                  buildEmpty(math, getTensorType(axisSizes, piece), axisSizes));
    sizes = axisSizes;
  }
  return convert(math, value, sizes, layout.sizes, wanted);
}

//===----------------------------------------------------------------------===//
// Writes
//===----------------------------------------------------------------------===//

/// Builds the pieces of `value` with one dimension for each axis, in `order`.
Value Access::pack(Value value) const {
  value = convert(math, value, layout.sizes, axisSizes, piece);
  if (isIdentityPermutation(order))
    return value;
  // A transpose of all of the storage is computed in the storage.
  Sizes sizes = applyPermutation(axisSizes, order);
  bool isAll = loopSizes.empty() && piece == element && sizes == shape &&
               getType(shaped) == getTensorType(sizes, piece) &&
               llvm::all_of(steps, isOneInteger);
  return transpose(
      math, value, order,
      isAll ? shaped : buildEmpty(math, getTensorType(sizes, piece), sizes));
}

/// Inserts one trip's `block` of pieces.
Value Access::insert(Value block, const Sizes &blockSizes, ValueRange counters,
                     Value into) const {
  Slice slice = getSlice(counters);
  Slice pieces = splitOffPieces(math, slice);
  if (piece == element)
    return slice.insert(math, block, blockSizes, into, shape);

  Sizes sizes = blockSizes;
  if (!takesWholeElements()) {
    // The other pieces of these elements keep their values.
    sizes = slice.sizes;
    sizes.push_back(tile.getGrid().back());
    Value old = convert(math, slice.extract(math, into, shape, slice.sizes),
                        slice.sizes, sizes, piece);
    block = pieces.insert(math, block, blockSizes, old, sizes);
  }
  return slice.insert(math, convert(math, block, sizes, slice.sizes, element),
                      slice.sizes, into, shape);
}

Value Access::write(Value value) {
  // A value that is one slice as it is needs no packing.
  Sizes sizes = layout.sizes;
  if (loopSizes.empty() && isIdentityPermutation(order) &&
      pieceBytes == getBitcastBytes(layout.type.getElementType())) {
    value = convert(math, value, sizes, sizes, piece);
  } else {
    value = pack(value);
    sizes = applyPermutation(axisSizes, order);
  }
  Sizes blockSizes(llvm::drop_begin(sizes, loopSizes.size()));

  auto trip = [&](OpBuilder &, Location, ValueRange counters,
                  ValueRange soFar) -> scf::ValueVector {
    if (!counters.empty() && blockSizes.empty() && piece == element) {
      Sizes at = getSlice(counters).offsets;
      at.pop_back();
      Value scalar = math.make<tensor::ExtractOp>(value, counters);
      return {math.make<tensor::InsertOp>(
          scalar, soFar.front(),
          getValueOrCreateConstantIndexOp(math.builder, math.loc, at))};
    }
    Slice block = Slice::getAll(math, sizes);
    for (auto [dim, counter] : llvm::enumerate(counters)) {
      block.offsets[dim] = counter;
      block.sizes[dim] = math.fixed(1);
    }
    return {insert(block.extract(math, value, sizes, blockSizes), blockSizes,
                   counters, soFar.front())};
  };
  SmallVector<Value> zeros(loopSizes.size(), math.constant(0));
  SmallVector<Value> ones(loopSizes.size(), math.constant(1));
  scf::LoopNest loops = scf::buildLoopNest(
      math.builder, math.loc, zeros,
      getValueOrCreateConstantIndexOp(math.builder, math.loc, loopSizes), ones,
      shaped, trip);
  return reshapeTo(math, loops.results.front(), shape, storageSizes);
}

//===----------------------------------------------------------------------===//
// Layouts
//===----------------------------------------------------------------------===//

/// The level that an access of `layout` starts at. One that is `Whole` only
/// changes the shape and type of the value, so that is its source. Returns null
/// for the storage itself.
static const Layout *skipWhole(const Layout &layout) {
  const Layout *level = &layout;
  while (level && level->staticLayout.kind == Kind::Whole)
    level = level->source.get();
  return level;
}

/// Whether no access of `layout` that passes its checks touches an element.
static bool touchesNothing(const Layout &layout) {
  const Layout *first = skipWhole(layout), &last = layout.getInnermost();
  return layout.isEmpty() ||
         !mayBeEqual(layout.sizes,
                     getBitcastBytes(layout.type.getElementType()),
                     first ? first->sizes : last.sourceSizes,
                     first ? getBitcastBytes(first->type.getElementType())
                           : last.sourceBytes);
}

/// The condition for an access to run. An empty view has no first element to
/// look for in the storage, which matters unless it is a box of the storage.
static Value buildGuard(const IndexMath &math, const Layout &layout) {
  const Layout *first = skipWhole(layout);
  if (!first || (first->staticLayout.kind == Kind::Box && !first->source))
    return layout.guard;
  Value guard = layout.guard;
  for (Value size : decomposeMixedValues(first->sizes).second)
    guard = math.both(
        guard, math.compare(arith::CmpIPredicate::ne, size, math.constant(0)));
  return guard;
}

Value Layout::read(const IndexMath &math, Value storage) const {
  auto empty = [&] { return buildEmpty(math, type, sizes); };
  if (staticLayout.isPlain() && getType(storage) == type)
    return storage;
  if (touchesNothing(*this))
    return empty();
  auto access = [&] {
    if (staticLayout.isPlain())
      return recast(math, storage, type);
    const Layout *first = skipWhole(*this);
    Value value = first ? Access(math, *first, storage).read() : storage;
    return first == this ? recast(math, value, type)
                         : reinterpret(math, value, type, sizes);
  };
  return buildGuarded(math, buildGuard(math, *this), type, access, empty);
}

Value Layout::write(const IndexMath &math, Value storage, Value value) const {
  if (touchesNothing(*this))
    return storage;
  auto access = [&] {
    if (staticLayout.isPlain())
      return recast(math, value, getType(storage));
    const Layout *first = skipWhole(*this);
    if (!first)
      return reinterpret(math, value, getType(storage),
                         getInnermost().sourceSizes);
    if (first != this)
      value = reinterpret(math, value, first->type, first->sizes);
    return recast(math, Access(math, *first, storage).write(value),
                  getType(storage));
  };
  return buildGuarded(math, buildGuard(math, *this), storage.getType(), access,
                      [&] { return storage; });
}
