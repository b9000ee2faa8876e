//===- ViewBuffers.cpp - References as strided memrefs --------------------===//
//
// However long a chain of views is, it becomes one cast of its base's buffer:
//
//   %w = ballast.get @w : !ballast.ref<3x2xf32>
//   %row = ballast.slice %w[1, 0] [1, 2] [1, 1]
//
// has the buffer
//
//   %b = ballast.buffer %w
//   %r = memref.reinterpret_cast %b to offset: [2], sizes: [2], strides: [1]
//
//===----------------------------------------------------------------------===//

#include "ViewBuffers.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace ballast;

/// Returns the entry of `ref`. First makes any entry that is missing for `ref`,
/// for its base, or for the views between the two.
ViewBuffers::Entry &ViewBuffers::get(Value ref) {
  SmallVector<Operation *> views;
  Value source = ref;
  while (!entryOfRef.contains(source) &&
         isa_and_present<SliceOp, ReshapeOp, TransposeOp, StridedOp>(
             source.getDefiningOp()) &&
         hasBuffer(source)) {
    views.push_back(source.getDefiningOp());
    source = views.back()->getOperand(0);
  }
  if (Entry *&entry = entryOfRef[source]; !entry)
    entry = &entries.emplace_back(Footprint{aliases.getPlace(source), source,
                                            source,
                                            source.getDefiningOp<PickOp>()});
  for (Operation *view : llvm::reverse(views))
    addView(view);
  return *entryOfRef[ref];
}

/// For each dimension of its source, the half-open range that `box` lies in.
/// The range is unbounded where the numbers are not constants.
static auto getBounds(const IndexMath &math, const Layout &box) {
  SmallVector<std::pair<int64_t, int64_t>, 2> bounds;
  for (auto [offset, size, step] :
       llvm::zip_equal(box.offsets, box.getBoxSizes(math), box.strides)) {
    std::optional<int64_t> first = getConstantIntValue(offset);
    std::optional<int64_t> count = getConstantIntValue(size);
    std::optional<int64_t> apart = getConstantIntValue(step);
    if (first && count && apart && *count > 0)
      bounds.emplace_back(*first, *first + (*count - 1) * *apart + 1);
    else
      bounds.emplace_back(0, std::numeric_limits<int64_t>::max());
  }
  return bounds;
}

/// Builds the checks of `view`, and makes its entry from that of its source.
void ViewBuffers::addView(Operation *view) {
  OpBuilder builder(view);
  IndexMath math{builder, view->getLoc()};
  Value source = view->getOperand(0);
  Entry entry = *entryOfRef[source];
  // A parameter with no value has dynamic sizes of 0. Check for that first, or
  // the view would fail with a misleading error about its bounds.
  if (!getReferencedType(source).hasStaticShape() && !isSpeculatable(view) &&
      !entry.footprint.base.getDefiningOp<AllocOp>())
    RequireOp::create(builder, math.loc, entry.footprint.base);

  // The source is a base. Unless it is dense, its strides come from its memref.
  if (!entry.layout) {
    Layout &base = entry.layout.emplace(
        Layout::getWhole(getReferencedType(source), getSizes(math, source)));
    if (aliases.getSpacing(source) == Spacing::Even) {
      base.staticLayout = {.kind = StaticLayout::Kind::Strided, .dense = false};
      base.offsets = {math.fixed(0)};
      base.strides =
          Sizes(ValueRange(memref::ExtractStridedMetadataOp::create(
                               builder, math.loc, getBuffer(math, source))
                               .getStrides()));
    }
  }
  entry.layout = entry.layout->after(
      math, checkView(math, view, entry.layout->sizes), /*mayNest=*/false);
  entry.footprint.ref = view->getResult(0);
  if (entry.layout->staticLayout.kind == StaticLayout::Kind::Box)
    entry.footprint.bounds = getBounds(math, *entry.layout);
  entryOfRef[view->getResult(0)] = &entries.emplace_back(std::move(entry));
}

Sizes ViewBuffers::getSizes(const IndexMath &math, Value ref) {
  if (const Entry &entry = get(ref); entry.layout)
    return entry.layout->sizes;
  if (auto variable = ref.getDefiningOp<AllocOp>())
    return getMixedValues(getReferencedType(ref).getShape(),
                          variable.getSizes(), math.builder);
  return getSizesOf(math, ref);
}

/// Returns `index` as an attribute if it is a constant of at least `least`, and
/// otherwise as a value. A smaller constant cannot go into a memref's type.
static OpFoldResult preferStatic(const IndexMath &math, OpFoldResult index,
                                 int64_t least) {
  std::optional<int64_t> known = getConstantIntValue(index);
  return known && *known >= least ? math.fixed(*known) : math.value(index);
}

/// Builds the memref of `view` from that of its base. The type has no layout if
/// the view is dense and starts where the base does.
static Value buildView(const IndexMath &math, Value base, const Layout &view) {
  Layout layout = view.widenedTo(
      math, view.staticLayout.widenedTo(StaticLayout::Kind::Strided, 0));
  OpFoldResult offset = preferStatic(math, layout.offsets.front(), 0);
  if (view.staticLayout.dense)
    layout.strides = math.rowMajorStrides(layout.sizes);
  for (OpFoldResult &stride : layout.strides)
    stride = preferStatic(math, stride, 1);

  MemRefType type = getBufferType(RefType::get(layout.type));
  if (!view.staticLayout.dense || !isZeroInteger(offset) || layout.isEmpty())
    type = MemRefType::Builder(type).setLayout(StridedLayoutAttr::get(
        type.getContext(), decomposeMixedValues(offset).first.front(),
        decomposeMixedValues(layout.strides).first));
  else
    for (auto [stride, known] :
         llvm::zip_equal(layout.strides, type.getStridesAndOffset().first))
      stride =
          ShapedType::isStatic(known) ? math.fixed(known) : math.value(stride);
  return memref::ReinterpretCastOp::create(
      math.builder, math.loc, type, base, offset, layout.sizes, layout.strides);
}

/// Asks the runtime for the buffer of `ref`.
static Value fetch(const IndexMath &math, Value ref, bool isDense,
                   bool isDemanded) {
  auto type = cast<RefType>(ref.getType());
  Operation *op;
  if (isDense)
    op = BufferOp::create(math.builder, math.loc, getBufferType(type), ref);
  else
    op = StridedBufferOp::create(math.builder, math.loc,
                                 getStridedBufferType(type), ref);
  if (isDemanded)
    op->setAttr(BallastDialect::kInPlaceAttr, math.builder.getUnitAttr());
  return op->getResult(0);
}

Value ViewBuffers::getBuffer(const IndexMath &math, Value ref, bool isPassed,
                             bool isDemanded) {
  Entry &entry = get(ref);
  bool isDense = aliases.getSpacing(ref) == Spacing::Dense;
  if (entry.layout && !(isPassed && isDense))
    return buildView(
        math,
        getBuffer(math, entry.footprint.base, /*isPassed=*/false, isDemanded),
        *entry.layout);

  // The buffer of a known storage that is never swapped is fetched once, where
  // the reference is defined. Any other is fetched at each use: a swap changes
  // it, and a reference that was chosen may be poison where it is not used.
  bool isKnown = entry.footprint.place.root || ref.getDefiningOp<PickOp>();
  if (entry.layout || isDemanded || !isKnown ||
      swapped.contains(entry.footprint.place.group))
    return fetch(math, ref, isDense, isDemanded);
  if (!entry.buffer) {
    OpBuilder::InsertionGuard restorePosition(math.builder);
    math.builder.setInsertionPointAfterValue(ref);
    entry.buffer = fetch(math, ref, isDense, /*isDemanded=*/false);
  }
  return entry.buffer;
}
