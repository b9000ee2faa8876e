//===- Views.cpp - Verifiers and folders of shapes and views --------------===//
//
// Verifiers reject only what is literally static. A constant operand that is
// out of bounds may sit on a path that never runs, so it stays an operand.
//
//===----------------------------------------------------------------------===//

#include "ballast/IR/Dialect.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Builders.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace ballast;

static LogicalResult verifySameElement(Operation *view) {
  Type from = getReferencedType(view->getOperand(0)).getElementType();
  Type to = getReferencedType(view->getResult(0)).getElementType();
  if (from != to)
    return view->emitOpError()
           << "cannot change the element type from " << from << " to " << to;
  return success();
}

static Speculation::Speculatability speculatableIf(bool cannotFail) {
  return cannotFail ? Speculation::Speculatable : Speculation::NotSpeculatable;
}

//===----------------------------------------------------------------------===//
// DimOp and AllocOp
//===----------------------------------------------------------------------===//

LogicalResult DimOp::verify() {
  if (getDimension() >= uint64_t(getReferencedType(getRef()).getRank()))
    return emitOpError() << "asks for dimension " << int64_t(getDimension())
                         << " of " << getRef().getType();
  return success();
}

OpFoldResult DimOp::fold(FoldAdaptor) {
  int64_t size = getReferencedType(getRef()).getDimSize(getDimension());
  if (ShapedType::isDynamic(size))
    return {};
  return Builder(getContext()).getIndexAttr(size);
}

static LogicalResult verifySizeCount(Operation *op, ValueRange sizes) {
  size_t needed = getReferencedType(op->getResult(0)).getNumDynamicDims();
  if (sizes.size() != needed)
    return op->emitOpError()
           << "needs " << needed << " dynamic sizes, but has " << sizes.size();
  return success();
}

LogicalResult AllocOp::verify() { return verifySizeCount(*this, getSizes()); }

//===----------------------------------------------------------------------===//
// SliceOp
//===----------------------------------------------------------------------===//

/// Whether a range lies outside a dimension whatever its dynamic parts are.
static bool neverFits(int64_t extent, int64_t offset, int64_t size,
                      int64_t stride) {
  if (ShapedType::isDynamic(extent))
    return false;
  if (ShapedType::isStatic(size) && size > extent)
    return true;
  if (ShapedType::isDynamic(offset))
    return false;
  if (ShapedType::isDynamic(size) || size == 0)
    return offset > extent;
  if (offset >= extent || ShapedType::isDynamic(stride))
    return offset >= extent;
  std::optional<int64_t> last = llvm::checkedMulAdd(size - 1, stride, offset);
  return !last || *last < 0 || *last >= extent;
}

LogicalResult SliceOp::verify() {
  if (failed(verifySameElement(*this)))
    return failure();
  if (!computeRankReductionMask(getStaticSizes(),
                                getType().getTensorType().getShape()))
    return emitOpError() << "has sizes that do not give " << getType()
                         << ", even with unit dimensions dropped";
  for (auto [dim, extent, offset, size, stride] : llvm::enumerate(
           getReferencedType(getSource()).getShape(), getStaticOffsets(),
           getStaticSizes(), getStaticStrides())) {
    if (stride == 0)
      return emitOpError() << "has a stride of zero in dimension " << dim;
    if (neverFits(extent, offset, size, stride))
      return emitOpError() << "is out of bounds in dimension " << dim << " of "
                           << getSource().getType();
  }
  return success();
}

llvm::SmallBitVector SliceOp::getDroppedDims() {
  ArrayRef<int64_t> sizes = getStaticSizes();
  ArrayRef<int64_t> kept = getType().getTensorType().getShape();
  llvm::SmallBitVector dropped(sizes.size());
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    if (!kept.empty() && kept.front() == size)
      kept = kept.drop_front();
    else
      dropped.set(dim);
  }
  return dropped;
}

Speculation::Speculatability SliceOp::getSpeculatability() {
  return speculatableIf(getNumOperands() == 1 &&
                        getReferencedType(getSource()).hasStaticShape());
}

OpFoldResult SliceOp::fold(FoldAdaptor) {
  if (getSpeculatability() == Speculation::Speculatable &&
      getSource().getType() == getType() && hasZeroOffset() && hasUnitStride())
    return getSource();

  // Constant sizes stay operands, because the result's type depends on them.
  SmallVector<OpFoldResult> offsets = getMixedOffsets();
  SmallVector<OpFoldResult> strides = getMixedStrides();
  bool changed = succeeded(foldDynamicOffsetSizeList(offsets));
  changed |= succeeded(foldDynamicStrideList(strides));
  auto [staticOffsets, dynamicOffsets] = decomposeMixedValues(offsets);
  auto [staticStrides, dynamicStrides] = decomposeMixedValues(strides);
  // The least integer cannot be static: it is the marker for "dynamic".
  if (!changed || size_t(llvm::count(staticStrides, ShapedType::kDynamic)) !=
                      dynamicStrides.size())
    return {};
  for (auto [extent, offset, size, stride] :
       llvm::zip_equal(getReferencedType(getSource()).getShape(), staticOffsets,
                       getStaticSizes(), staticStrides))
    if (neverFits(extent, offset, size, stride))
      return {};
  setStaticOffsets(staticOffsets);
  setStaticStrides(staticStrides);
  getOffsetsMutable().assign(dynamicOffsets);
  getStridesMutable().assign(dynamicStrides);
  return getResult();
}

//===----------------------------------------------------------------------===//
// ReshapeOp
//===----------------------------------------------------------------------===//

std::optional<unsigned> ReshapeOp::getInferredDim() {
  RankedTensorType type = getType().getTensorType();
  if (!getSizes().empty() || type.getNumDynamicDims() != 1)
    return std::nullopt;
  return llvm::find(type.getShape(), ShapedType::kDynamic) -
         type.getShape().begin();
}

static bool countOverflows(RankedTensorType type) {
  int64_t count = 1;
  return llvm::any_of(type.getShape(), [&](int64_t size) {
    return size > 0 && llvm::MulOverflow(count, size, count);
  });
}

LogicalResult ReshapeOp::verify() {
  if (failed(verifySameElement(*this)) ||
      (!getInferredDim() && failed(verifySizeCount(*this, getSizes()))))
    return failure();
  RankedTensorType from = getReferencedType(getSource());
  RankedTensorType to = getType().getTensorType();
  if (countOverflows(from) || countOverflows(to))
    return emitOpError("views more elements than an index can count");
  if (from.hasStaticShape() && to.hasStaticShape() &&
      from.getNumElements() != to.getNumElements())
    return emitOpError() << "views " << from.getNumElements() << " elements as "
                         << to.getNumElements();
  return success();
}

Speculation::Speculatability ReshapeOp::getSpeculatability() {
  return speculatableIf(getReferencedType(getSource()).hasStaticShape() &&
                        getType().getTensorType().hasStaticShape());
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  if (getSpeculatability() != Speculation::Speculatable)
    return {};
  if (getSource().getType() == getType())
    return getSource();
  auto inner = getSource().getDefiningOp<ReshapeOp>();
  if (!inner || inner.getSpeculatability() != Speculation::Speculatable)
    return {};
  getSourceMutable().assign(inner.getSource());
  return getResult();
}

//===----------------------------------------------------------------------===//
// TransposeOp
//===----------------------------------------------------------------------===//

LogicalResult TransposeOp::verify() {
  if (failed(verifySameElement(*this)))
    return failure();
  ArrayRef<int64_t> shape = getReferencedType(getSource()).getShape();
  SmallVector<int64_t> sorted(getPermutation());
  llvm::sort(sorted);
  if (!llvm::equal(sorted, llvm::seq<int64_t>(shape.size())))
    return emitOpError() << "needs a permutation of the " << shape.size()
                         << " dimensions of " << getSource().getType();
  RankedTensorType to = getType().getTensorType();
  RankedTensorType wanted = to.clone(applyPermutation(shape, getPermutation()));
  if (wanted != to)
    return emitOpError() << "gives " << RefType::get(wanted) << ", not "
                         << getType();
  return success();
}

Speculation::Speculatability TransposeOp::getSpeculatability() {
  return Speculation::Speculatable;
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  if (isIdentityPermutation(getPermutation()) &&
      getSource().getType() == getType())
    return getSource();
  auto inner = getSource().getDefiningOp<TransposeOp>();
  if (!inner)
    return {};
  setPermutation(applyPermutation(inner.getPermutation(), getPermutation()));
  getSourceMutable().assign(inner.getSource());
  return getResult();
}
