//===- StaticLayout.cpp - What is statically known of a view --------------===//
//
// The transfer functions of the view ops, for both `Spacing` and
// `StaticLayout`. Each view gets the least general layout that can describe it,
// because that gives the cheapest accesses. Starting from a whole `4x6`
// storage:
//
//                                  levels              flattened
//   slice [0, 0] [4, 3] [1, 1]     Box                 Box
//   then reshape to 2x2x3          Box, Whole          Strided
//   then reshape to 12             Box, Whole          Indexed
//   then slice [%i] [2] [1]        Box, Whole, Box     Indexed
//
// The flattened layout is used only where views with different levels meet.
//
//===----------------------------------------------------------------------===//

#include "StaticLayout.h"

#include "IR/Invariant.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace ballast;

/// An access goes through every level, so their number is bounded to keep the
/// generated code linear in the length of a chain of views.
static constexpr unsigned kMaxLevels = 24;

static ArrayRef<int64_t> getShape(Value ref) {
  return getReferencedType(ref).getShape();
}

static unsigned getBytes(Value ref) {
  return getBitcastBytes(getReferencedType(ref).getElementType());
}

//===----------------------------------------------------------------------===//
// Spacing
//===----------------------------------------------------------------------===//

/// The spacing of a slice of a dense operand. It stays dense if all dimensions
/// after the first that has several elements are taken whole.
static Spacing getOwnSpacing(SliceOp slice) {
  Spacing spacing = Spacing::Dense;
  bool followsSeveral = false;
  for (auto [extent, size, stride] :
       llvm::zip_equal(getShape(slice.getSource()), slice.getStaticSizes(),
                       slice.getStaticStrides())) {
    // This covers dynamic strides too, as `kDynamic` is negative.
    if (size != 1 && stride < 0)
      return Spacing::Any;
    if ((size != 1 && stride != 1) ||
        (followsSeveral && (size != extent || ShapedType::isDynamic(size))))
      spacing = Spacing::Even;
    followsSeveral |= size != 1;
  }
  return spacing;
}

static Spacing getOwnSpacing(TransposeOp transpose) {
  ArrayRef<int64_t> shape = getShape(transpose.getSource());
  auto moved = llvm::filter_to_vector(
      transpose.getPermutation(), [&](int64_t dim) { return shape[dim] != 1; });
  return llvm::is_sorted(moved) ? Spacing::Dense : Spacing::Even;
}

/// No element repeats if each stride exceeds the greatest distance that all
/// smaller strides can cover together.
static Spacing getOwnSpacing(StridedOp view) {
  SmallVector<std::pair<int64_t, int64_t>> axes;
  for (auto [stride, size] :
       llvm::zip_equal(view.getStaticStrides(), view.getStaticSizes()))
    if (size != 1)
      axes.emplace_back(stride, size);
  llvm::sort(axes);
  std::optional<int64_t> reach = 0;
  for (auto [stride, size] : axes) {
    if (!reach || stride <= *reach)
      return Spacing::Any;
    reach =
        size > 0 ? llvm::checkedMulAdd(size - 1, stride, *reach) : std::nullopt;
  }
  return Spacing::Even;
}

std::optional<SmallVector<int>> ballast::getSplitDims(ReshapeOp reshape) {
  ArrayRef<int64_t> from = getShape(reshape.getSource());
  if (ShapedType::isDynamicShape(from) ||
      ShapedType::isDynamicShape(getShape(reshape)) ||
      llvm::is_contained(from, 0))
    return std::nullopt;
  SmallVector<int> dims;
  int dim = -1;
  int64_t rest = 1;
  for (int64_t size : getShape(reshape)) {
    while (size != 1 && rest == 1)
      rest = from[++dim];
    if (rest % size != 0)
      return std::nullopt;
    rest /= size;
    dims.push_back(size == 1 ? -1 : dim);
  }
  return dims;
}

bool ballast::changesWidth(Operation *view) {
  return isa<BitcastOp>(view) &&
         getBytes(view->getOperand(0)) != getBytes(view->getResult(0));
}

Spacing ballast::getSpacing(Operation *view, Spacing source) {
  bool isDense = source == Spacing::Dense;
  return llvm::TypeSwitch<Operation *, Spacing>(view)
      .Case<SliceOp, TransposeOp>(
          [&](auto op) { return std::max(source, getOwnSpacing(op)); })
      .Case([&](ReshapeOp op) {
        return isDense || getSplitDims(op) ? source : Spacing::Any;
      })
      .Case([&](BitcastOp op) {
        return isDense || getBytes(op) <= getBytes(op.getSource())
                   ? source
                   : Spacing::Any;
      })
      .Case([&](StridedOp op) {
        return isDense ? getOwnSpacing(op) : Spacing::Any;
      })
      .Default(Spacing::Any);
}

//===----------------------------------------------------------------------===//
// Static layouts
//===----------------------------------------------------------------------===//

bool ballast::mayNeedGuard(Operation *view) {
  auto slice = dyn_cast<SliceOp>(view);
  if (!slice)
    return !isSpeculatable(view);
  for (auto [extent, size] :
       llvm::zip_equal(getShape(slice.getSource()), slice.getStaticSizes()))
    if (ShapedType::isDynamic(extent) && ShapedType::isStatic(size))
      return true;
  return false;
}

StaticLayout StaticLayout::widenedTo(Kind wider, unsigned rank) const {
  if (wider <= kind)
    return *this;
  StaticLayout layout{
      .kind = wider, .dense = dense, .guarded = guarded, .nesting = nesting};
  layout.dense |= wider == Kind::Indexed;
  if (wider == Kind::Box && reshaped)
    layout.kind = Kind::Strided;
  if (layout.kind == Kind::Box)
    layout.dims = llvm::to_vector<4>(llvm::seq(rank));
  return layout;
}

/// The smaller of two `unitBytes`, where 0 (a whole element) is the largest.
static uint8_t getFinerUnit(uint8_t lhs, uint8_t rhs) {
  return lhs == 0 || rhs == 0 ? lhs | rhs : std::min(lhs, rhs);
}

static StaticLayout afterSlice(StaticLayout layout, SliceOp slice) {
  if (layout.kind != StaticLayout::Kind::Box)
    return layout;
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  SmallVector<unsigned, 4> kept;
  for (auto [dim, size, stride] :
       llvm::enumerate(slice.getStaticSizes(), slice.getStaticStrides())) {
    layout.stepped |= size != 1 && stride != 1;
    if (!dropped[dim])
      kept.push_back(layout.dims[dim]);
  }
  layout.dims = std::move(kept);
  return layout;
}

/// Takes `view` into the top level of `layout`.
static StaticLayout compose(const StaticLayout &before, Operation *view) {
  using Kind = StaticLayout::Kind;
  unsigned rank = getShape(view->getOperand(0)).size();
  invariant(
      isa<SliceOp, ReshapeOp, TransposeOp, BitcastOp, RowsOp, StridedOp>(view),
      "StaticLayout::after lacks a case for a view op");
  auto reshape = dyn_cast<ReshapeOp>(view);
  StaticLayout layout = before;
  if (isa<BitcastOp>(view) && !changesWidth(view)) {
    // A bitcast of equal width moves no element.
  } else if (before.kind == Kind::Whole && isa<ReshapeOp, BitcastOp>(view)) {
    layout.reshaped = true;
  } else if (before.kind == Kind::Indexed || isa<RowsOp, BitcastOp>(view) ||
             (reshape && !before.dense && !getSplitDims(reshape)) ||
             (isa<StridedOp>(view) && !before.dense)) {
    layout = before.widenedTo(Kind::Indexed, rank);
    if (changesWidth(view))
      layout.unitBytes = getFinerUnit(before.unitBytes,
                                      std::min(getBytes(view->getOperand(0)),
                                               getBytes(view->getResult(0))));
  } else if (isa<SliceOp, TransposeOp>(view)) {
    layout = before.widenedTo(Kind::Box, rank);
    layout.dense &= getSpacing(view, Spacing::Dense) == Spacing::Dense;
    if (auto slice = dyn_cast<SliceOp>(view))
      layout = afterSlice(layout, slice);
    else if (layout.kind == Kind::Box)
      layout.dims = llvm::to_vector<4>(applyPermutation(
          layout.dims, cast<TransposeOp>(view).getPermutation()));
  } else {
    layout = before.widenedTo(Kind::Strided, rank);
    layout.dense &= !isa<StridedOp>(view);
  }
  layout.guarded |= mayNeedGuard(view);
  return layout;
}

StaticLayout StaticLayout::flattened() const {
  return nesting ? nesting->flat : *this;
}

/// A view that renumbers elements gets a level even on a whole storage. Then a
/// callee's views have the same levels whether it is passed all of a storage or
/// a slice.
bool StaticLayout::needsLevelFor(Operation *view) const {
  if (isa<SliceOp, TransposeOp>(view))
    return kind > Kind::Strided || reshaped;
  if (isa<ReshapeOp>(view) || changesWidth(view))
    return kind != Kind::Whole || !nesting;
  return !isa<BitcastOp>(view);
}

static unsigned countLevels(const StaticLayout &layout) {
  return layout.nesting ? countLevels(layout.nesting->source) + 1 : 1;
}

StaticLayout StaticLayout::after(Operation *view, bool mayNest) const {
  StaticLayout flat = compose(flattened(), view);
  if (!mayNest || (!nesting && !needsLevelFor(view)))
    return flat;

  StaticLayout layout = *this;
  Nesting below;
  if (needsLevelFor(view)) {
    layout = {.guarded = guarded};
    below.source = countLevels(*this) < kMaxLevels ? *this : flattened();
    below.sourceType = getReferencedType(view->getOperand(0));
  } else {
    below = *nesting;
  }
  if (auto rows = dyn_cast<RowsOp>(view)) {
    layout = {.kind = Kind::Rows, .dense = false, .guarded = flat.guarded};
    below.rowsType = rows.getIndices().getType();
  } else {
    layout = compose(layout, view);
  }
  below.flat = std::move(flat);
  layout.nesting = std::make_shared<Nesting>(std::move(below));
  return layout;
}

/// Joins the top levels of two layouts that have the same source.
static StaticLayout joinLevels(StaticLayout lhs, StaticLayout rhs,
                               unsigned rank) {
  using Kind = StaticLayout::Kind;
  Kind wider = std::max(lhs.kind, rhs.kind);
  lhs = lhs.widenedTo(wider, rank);
  rhs = rhs.widenedTo(wider, rank);
  if (lhs.kind != rhs.kind || lhs.dims != rhs.dims) {
    lhs = lhs.widenedTo(Kind::Strided, rank);
    rhs = rhs.widenedTo(Kind::Strided, rank);
  }
  lhs.reshaped |= rhs.reshaped;
  lhs.dense &= rhs.dense;
  lhs.stepped |= rhs.stepped;
  lhs.guarded |= rhs.guarded;
  lhs.unitBytes = getFinerUnit(lhs.unitBytes, rhs.unitBytes);
  return lhs;
}

StaticLayout StaticLayout::joinedWith(const StaticLayout &other,
                                      unsigned rank) const {
  if (*this == other)
    return *this;
  StaticLayout flat = joinLevels(flattened(), other.flattened(), rank);
  if (!nesting || !other.nesting ||
      nesting->sourceType != other.nesting->sourceType ||
      nesting->rowsType != other.nesting->rowsType)
    return flat;

  Nesting below = *nesting;
  below.source = below.source.joinedWith(other.nesting->source,
                                         below.sourceType.getRank());
  // The source may be far larger than the view, so list the view's positions.
  if (below.source.kind == Kind::Indexed)
    return flat;
  below.flat = std::move(flat);
  StaticLayout layout = joinLevels(*this, other, rank);
  layout.nesting = std::make_shared<Nesting>(std::move(below));
  return layout;
}

bool StaticLayout::operator==(const StaticLayout &other) const {
  auto getOwn = [](const StaticLayout &level) {
    return std::tie(level.kind, level.reshaped, level.dense, level.stepped,
                    level.guarded, level.unitBytes, level.dims);
  };
  return getOwn(*this) == getOwn(other) &&
         (nesting == other.nesting ||
          (nesting && other.nesting && *nesting == *other.nesting));
}
