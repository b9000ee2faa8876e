//===- Layout.cpp - Composing views ---------------------------------------===//
//
// Computes the layout of a view from that of its operand, as arithmetic on
// offsets and strides. For a storage of 8 elements:
//
//   slice [%i] [4] [1]            Box: offset %i, step 1
//   then slice [1] [2] [2]        Box: offset %i + 1, step 2
//   then rows [%list]             Rows of that box: a second level
//
// To find a view's elements in the storage, a `Tile` goes down its levels. A
// list of positions can describe any view in one level, but costs memory and
// turns each access into a gather or a scatter, so it is the last resort.
//
// The runtime has the same arithmetic in its `View` class. The two are written
// separately, so that the tests can check each against the other.
//
//===----------------------------------------------------------------------===//

#include "Layout.h"

#include "IR/Invariant.h"
#include "Tensors.h"
#include "Tile.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using namespace ballast;

using Kind = StaticLayout::Kind;

RankedTensorType ballast::getPositionsType(MLIRContext *context) {
  return RankedTensorType::get(ShapedType::kDynamic, IndexType::get(context));
}

Sizes Layout::getBoxSizes(const IndexMath &math) const {
  Sizes box(sourceSizes.size(), math.fixed(1));
  for (auto [dim, size] : llvm::zip_equal(staticLayout.dims, sizes))
    box[dim] = size;
  return box;
}

//===----------------------------------------------------------------------===//
// From a view to its storage
//===----------------------------------------------------------------------===//

/// The size of an element in bytes, or 0 if it cannot be bitcast.
static int64_t getWidth(const Layout &layout) {
  return getBitcastBytes(layout.type.getElementType());
}

/// The size of what one offset, stride or position of `level` counts.
static int64_t getUnitBytes(const StaticLayout &level, const Layout &view) {
  return level.unitBytes != 0 ? level.unitBytes : getWidth(view);
}

/// How many times `smaller` goes into `bytes`. Both may be 0.
static int64_t getRatio(int64_t bytes, int64_t smaller) {
  return bytes == smaller ? 1 : bytes / smaller;
}

int64_t Layout::getPieceBytes() const {
  return std::min(getUnitBytes(staticLayout, *this),
                  source ? source->getPieceBytes() : sourceBytes);
}

Sizes Layout::getGrid(const IndexMath &math, int64_t pieceBytes) const {
  Sizes grid = sizes;
  grid.push_back(math.fixed(getRatio(getWidth(*this), pieceBytes)));
  return grid;
}

/// A matrix of the pieces of a tensor with `sizes` and elements of `bytes`.
static Sizes getMatrix(const IndexMath &math, ArrayRef<OpFoldResult> sizes,
                       int64_t bytes, int64_t rowBytes, int64_t pieceBytes) {
  OpFoldResult rows = math.product(sizes);
  if (bytes >= rowBytes)
    rows = math.multiply(rows, math.fixed(getRatio(bytes, rowBytes)));
  else
    rows = math.combine<arith::DivUIOp>(rows, math.fixed(rowBytes / bytes),
                                        std::divides<>());
  return {rows, math.fixed(getRatio(rowBytes, pieceBytes))};
}

Sizes Layout::getFlatGrid(const IndexMath &math, int64_t rowBytes,
                          int64_t pieceBytes) const {
  return getMatrix(math, sourceSizes, sourceBytes, rowBytes, pieceBytes);
}

/// Moves `tile` from one level to its source.
static void moveToSource(const IndexMath &math, const Layout &level, Tile &tile,
                         int64_t pieceBytes) {
  const StaticLayout &known = level.staticLayout;
  if (known.kind == Kind::Whole)
    return;
  int64_t unitBytes = getUnitBytes(known, level);
  Sizes grid = level.getGrid(math, pieceBytes), sourceGrid = level.sourceSizes;
  sourceGrid.push_back(grid.back());
  auto getRun = [&] {
    return getMatrix(math, level.sizes, getWidth(level), unitBytes, pieceBytes);
  };
  auto getFlatSource = [&] {
    return level.getFlatGrid(math, unitBytes, pieceBytes);
  };

  if (known.kind == Kind::Rows) {
    tile.reshape(grid);
    tile.lookUp(sourceGrid, level.list);
  } else if (known.kind == Kind::Indexed) {
    tile.reshape(getRun());
    tile.lookUp(getFlatSource(), level.list);
  } else if (known.kind == Kind::Strided && known.dense) {
    tile.reshape(getRun());
    tile.shift(getFlatSource(), level.offsets, math.fixed(1));
  } else if (known.kind == Kind::Strided) {
    tile.reshape(grid);
    tile.stride(getFlatSource(), level.offsets.front(), level.strides);
  } else if (known.dense && !tile.canReshapeWithoutLoops(grid)) {
    // The tile straddles the rows of the box, but may still be one block of the
    // flattened source.
    tile.reshape(getRun());
    tile.shift(getFlatSource(), level.offsets,
               math.rowMajorStrides(level.sourceSizes));
  } else {
    tile.reshape(grid);
    tile.place(sourceGrid, level.offsets, level.strides, known.dims);
  }
}

void Layout::moveToStorage(const IndexMath &math, Tile &tile,
                           int64_t pieceBytes) const {
  for (const Layout *level = this; level; level = level->source.get())
    moveToSource(math, *level, tile, pieceBytes);
}

/// The position in the flattened storage, counted in `unitBytes`, of one `unit`
/// of the element of `view` at `indices`.
static OpFoldResult findPosition(const IndexMath &math, const Layout &view,
                                 Sizes indices, OpFoldResult unit,
                                 int64_t unitBytes) {
  int64_t pieceBytes = std::min(unitBytes, view.getPieceBytes());
  indices.push_back(
      math.multiply(unit, math.fixed(getRatio(unitBytes, pieceBytes))));
  Tile point = Tile::getPoint(math, view.getGrid(math, pieceBytes), indices);
  view.moveToStorage(math, point, pieceBytes);
  point.reshape(view.getInnermost().getFlatGrid(math, unitBytes, pieceBytes));
  return point.getOrigin().front();
}

//===----------------------------------------------------------------------===//
// Widening
//===----------------------------------------------------------------------===//

/// Builds the list of the positions of all units of `view`, in row-major order.
/// The list is empty unless `chosen` holds.
static Value listPositions(const IndexMath &math, const Layout &view,
                           int64_t unitBytes, Value chosen) {
  RankedTensorType type = getPositionsType(math.builder.getContext());
  auto nothing = [&] { return buildEmpty(math, type); };
  if (view.isEmpty())
    return nothing();
  Sizes sizes = view.getGrid(math, unitBytes);
  bool hasUnits = !isOneInteger(sizes.back());
  sizes.pop_back_n(!hasUnits);
  auto entry = [&](ValueRange all) {
    return math.value(findPosition(
        math, view, Sizes(all.drop_back(hasUnits)),
        hasUnits ? OpFoldResult(all.back()) : math.fixed(0), unitBytes));
  };
  auto build = [&] {
    Value grid = buildTensor(math, type.getElementType(), sizes, entry);
    return math.make<tensor::CastOp>(type, flatten(math, grid));
  };
  return buildGuarded(math, math.both(chosen, view.guard), type, build,
                      nothing);
}

/// Gives `flat` the offset and strides of `view`, whose positions are known to
/// be linear in its indices: a stride is how far the position moves in one
/// step.
static void measureStrides(const IndexMath &math, const Layout &view,
                           Layout &flat) {
  Sizes indices(view.sizes.size(), math.fixed(0));
  auto find = [&] {
    return view.isEmpty() ? math.fixed(0)
                          : findPosition(math, view, indices, math.fixed(0),
                                         getWidth(view));
  };
  flat.offsets = {find()};
  for (OpFoldResult &index : indices) {
    index = math.fixed(1);
    flat.strides.push_back(math.combine<arith::SubIOp>(
        find(), flat.offsets.front(), std::minus<>()));
    index = math.fixed(0);
  }
}

/// Gives the top level of `layout`, which is at most `Strided`, the numbers of
/// the kind `wider`. It leaves the static layout to the caller.
static void widenNumbers(const IndexMath &math, Layout &layout, Kind wider) {
  Kind kind = layout.staticLayout.kind;
  if (kind == Kind::Whole && wider == Kind::Box) {
    layout.offsets.assign(layout.sizes.size(), math.fixed(0));
    layout.strides.assign(layout.sizes.size(), math.fixed(1));
  } else if (kind == Kind::Whole && wider == Kind::Strided) {
    layout.offsets = {math.fixed(0)};
    layout.strides = math.rowMajorStrides(layout.sizes);
  } else if (kind == Kind::Box && wider == Kind::Strided) {
    Sizes apart = math.rowMajorStrides(layout.sourceSizes);
    Sizes steps = std::exchange(layout.strides, {});
    layout.offsets = {math.dot(math.fixed(0), layout.offsets, apart)};
    for (unsigned dim : layout.staticLayout.dims)
      layout.strides.push_back(math.multiply(steps[dim], apart[dim]));
  }
}

Layout Layout::widenedTo(const IndexMath &math, const StaticLayout &wider,
                         Value chosen) const {
  if (staticLayout == wider)
    return *this;
  Layout layout = *this;
  if (wider.nesting) {
    layout.source = std::make_shared<Layout>(
        source->widenedTo(math, wider.nesting->source, chosen));
  } else if (source) {
    const Layout &innermost = getInnermost();
    layout = {.type = type,
              .sizes = sizes,
              .sourceSizes = innermost.sourceSizes,
              .sourceBytes = innermost.sourceBytes,
              .guard = guard};
  }

  int64_t unitBytes = getUnitBytes(wider, *this);
  if (wider.kind == Kind::Indexed) {
    if (staticLayout.kind != Kind::Indexed ||
        unitBytes != getUnitBytes(staticLayout, *this))
      layout.list = listPositions(math, *this, unitBytes, chosen);
  } else if (source && !wider.nesting && wider.kind == Kind::Strided) {
    measureStrides(math, *this, layout);
  } else {
    widenNumbers(math, layout, wider.kind);
  }
  layout.staticLayout = wider;
  return layout;
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

/// Applies a slice's offsets and strides to the numbers of `layout`.
static void takeSlice(const IndexMath &math, Layout &layout,
                      const CheckedView &view) {
  if (layout.staticLayout.kind == Kind::Box) {
    for (auto [dim, offset, stride] : llvm::zip_equal(
             layout.staticLayout.dims, view.offsets, view.strides)) {
      OpFoldResult &step = layout.strides[dim];
      layout.offsets[dim] =
          math.add(layout.offsets[dim], math.multiply(offset, step));
      step = math.multiply(step, stride);
    }
    return;
  }
  layout.offsets = {
      math.dot(layout.offsets.front(), view.offsets, layout.strides)};
  llvm::SmallBitVector dropped = cast<SliceOp>(view.op).getDroppedDims();
  Sizes outer = std::exchange(layout.strides, {});
  for (auto [dim, step, stride] : llvm::enumerate(outer, view.strides))
    if (!dropped[dim])
      layout.strides.push_back(math.multiply(step, stride));
}

/// The strides after a reshape that only splits dimensions. `dims` is the
/// result of `getSplitDims`, and `sizes` are the new sizes.
static Sizes splitStrides(const IndexMath &math, ArrayRef<int> dims,
                          Sizes strides, ArrayRef<OpFoldResult> sizes) {
  Sizes split(dims.size(), math.fixed(1));
  for (size_t dim = dims.size(); dim-- > 0;) {
    if (dims[dim] < 0)
      continue;
    split[dim] = strides[dims[dim]];
    strides[dims[dim]] = math.multiply(split[dim], sizes[dim]);
  }
  return split;
}

Layout Layout::after(const IndexMath &math, const CheckedView &view,
                     bool mayNest, Value chosen) const {
  StaticLayout next = staticLayout.after(view.op, mayNest);
  invariant(mayNest || next.kind <= Kind::Strided,
            "strides describe a view that has a buffer");
  Layout layout = *this;
  if (mayNest && staticLayout.needsLevelFor(view.op)) {
    layout = getWhole(type, sizes);
    layout.source =
        std::make_shared<Layout>(widenedTo(math, next.nesting->source, chosen));
  }
  widenNumbers(math, layout, next.kind);
  layout.staticLayout =
      layout.staticLayout.widenedTo(next.kind, layout.sizes.size());

  auto transpose = dyn_cast<TransposeOp>(view.op);
  auto reshape = dyn_cast<ReshapeOp>(view.op);
  if (isa<SliceOp>(view.op)) {
    takeSlice(math, layout, view);
  } else if (auto rows = dyn_cast<RowsOp>(view.op)) {
    layout.list = rows.getIndices();
  } else if (isa<StridedOp>(view.op)) {
    layout.offsets = {math.add(layout.offsets.front(), view.offsets.front())};
    layout.strides = view.strides;
  } else if (transpose && next.kind == Kind::Strided) {
    layout.strides =
        applyPermutation(layout.strides, transpose.getPermutation());
  } else if (reshape && next.kind == Kind::Strided) {
    layout.strides = next.dense ? math.rowMajorStrides(view.sizes)
                                : splitStrides(math, *getSplitDims(reshape),
                                               layout.strides, view.sizes);
  }
  layout.staticLayout = std::move(next);
  layout.type = getReferencedType(view.op->getResult(0));
  layout.sizes = view.sizes;
  layout.guard = math.both(guard, view.guard);
  return layout;
}
