//===- Slices.cpp - Slices that come in any shape -------------------------===//
//
// A slice drops dimensions of size 1 itself where it can. Any other change of
// shape is a reshape of the slice, and never of the tensor that it is part of.
//
//===----------------------------------------------------------------------===//

#include "Slices.h"

#include "Tensors.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace ballast;

Value ballast::reshapeTo(const IndexMath &math, Value tensor, const Sizes &from,
                         const Sizes &to) {
  if (from == to)
    return tensor;
  auto type = cast<RankedTensorType>(tensor.getType());
  return reshape(math, tensor, type.clone(decomposeMixedValues(to).first), to);
}

static bool isAll(const Slice &slice, const Sizes &extents) {
  return slice.sizes == extents && llvm::all_of(slice.offsets, isZeroInteger) &&
         llvm::all_of(slice.steps, isOneInteger);
}

/// The shape in which the op itself takes or gives the elements of `slice`:
/// `wanted` if that only lacks dimensions of size 1, and else the slice's own.
static Sizes chooseShape(const Slice &slice, const Sizes &wanted) {
  ArrayRef<OpFoldResult> rest = wanted;
  for (OpFoldResult size : slice.sizes) {
    if (!rest.empty() && rest.front() == size)
      rest = rest.drop_front();
    else if (isa<Value>(size) || !isOneInteger(size))
      return slice.sizes;
  }
  // Upstream infers from the strides which dimensions a subview drops, and
  // crashes if a slice with steps leaves it several candidates.
  bool isAmbiguous = !llvm::all_of(slice.steps, isOneInteger) &&
                     llvm::any_of(wanted, [](OpFoldResult size) {
                       return isa<Value>(size) || isOneInteger(size);
                     });
  return rest.empty() && !isAmbiguous ? wanted : slice.sizes;
}

/// The offsets of `slice` in a tensor of the sizes `extents`. A slice that is
/// out of bounds never runs, but has to verify, so its offsets become SSA
/// values. The verifier does not look into those.
static Sizes getOffsets(const IndexMath &math, const Slice &slice,
                        const Sizes &extents) {
  auto getStatic = [](const Sizes &numbers) {
    return decomposeMixedValues(numbers).first;
  };
  Sizes offsets = slice.offsets;
  auto isNegative = [](OpFoldResult offset) {
    return getConstantIntValue(offset).value_or(0) < 0;
  };
  if (llvm::any_of(offsets, isNegative) ||
      !verifyInBoundsSlice(getStatic(extents), getStatic(offsets),
                           getStatic(slice.sizes), getStatic(slice.steps))
           .isValid)
    for (OpFoldResult &offset : offsets)
      offset = math.value(offset);
  return offsets;
}

Value Slice::extract(const IndexMath &math, Value source, const Sizes &extents,
                     const Sizes &shape) const {
  if (isAll(*this, extents))
    return reshapeTo(math, source, extents, shape);
  const Sizes &own = chooseShape(*this, shape);
  auto type = cast<RankedTensorType>(source.getType());
  Value slice = tensor::ExtractSliceOp::create(
      math.builder, math.loc, type.clone(decomposeMixedValues(own).first),
      source, getOffsets(math, *this, extents), sizes, steps);
  return reshapeTo(math, slice, own, shape);
}

Value Slice::insert(const IndexMath &math, Value value, const Sizes &shape,
                    Value dest, const Sizes &extents) const {
  auto type = cast<RankedTensorType>(dest.getType());
  if (isAll(*this, extents))
    return recast(math, reshapeTo(math, value, shape, extents), type);
  const Sizes &own = chooseShape(*this, shape);
  value = recast(math, reshapeTo(math, value, shape, own),
                 type.clone(decomposeMixedValues(own).first));
  return tensor::InsertSliceOp::create(math.builder, math.loc, value, dest,
                                       getOffsets(math, *this, extents), sizes,
                                       steps);
}
