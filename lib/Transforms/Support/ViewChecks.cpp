//===- ViewChecks.cpp - The checks of views and writes --------------------===//
//
// A view that is out of bounds is an error, never undefined behaviour. Once the
// view op is gone, its check has to live on in upstream's ops:
//
//   ballast.slice %r[%i] [1] [1]   =>   %ok = arith.cmpi ult, %i, %c4
//                                       cf.assert %ok, "slice is out of ..."
//                                       %offset = arith.select %ok, %i, %c0
//
// Accesses use the clamped `%offset`, so they are safe even if a later pass
// hoists them above the assertion. What is static is left to the verifier.
//
//===----------------------------------------------------------------------===//

#include "ViewChecks.h"

#include "Tensors.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace ballast;

using Predicate = arith::CmpIPredicate;

Value ballast::check(const IndexMath &math, Value holds, const Twine &message) {
  if (!holds || matchPattern(holds, m_One()))
    return {};
  cf::AssertOp::create(math.builder, math.loc, holds, message.str());
  return holds;
}

/// How many steps of `stride` fit in `room`, for a stride other than zero.
static Value countSteps(const IndexMath &math, Value room, Value stride,
                        Value forwards) {
  Value backwards = math.make<arith::SubIOp>(math.constant(0), stride);
  return math.make<arith::DivUIOp>(
      room, math.make<arith::MaxUIOp>(math.select(forwards, stride, backwards),
                                      math.constant(1)));
}

/// The comparisons are unsigned, which also rules out negative numbers. Steps
/// are counted by dividing, since multiplying could overflow.
Value ballast::buildFits(const IndexMath &math, Value extent, Value offset,
                         Value size, Value stride) {
  Value zero = math.constant(0), one = math.constant(1);
  if (isOneInteger(size) && isOneInteger(stride))
    return math.compare(Predicate::ult, offset, extent);
  Value startsInside = math.compare(Predicate::ule, offset, extent);
  Value rest = math.make<arith::SubIOp>(extent, offset);
  if (isOneInteger(stride))
    return math.both(startsInside, math.compare(Predicate::ule, size, rest));

  Value forwards = math.compare(Predicate::sgt, stride, zero);
  Value room =
      math.select(forwards, math.make<arith::SubIOp>(rest, one), offset);
  Value steps = countSteps(math, room, stride, forwards);
  Value endsInside = math.both(
      math.compare(Predicate::ult, offset, extent),
      math.compare(Predicate::ule, math.make<arith::SubIOp>(size, one), steps));
  Value fits = math.select(math.compare(Predicate::eq, size, zero),
                           startsInside, endsInside);
  return math.both(math.compare(Predicate::ne, stride, zero), fits);
}

Value ballast::buildProduct(const IndexMath &math, ArrayRef<OpFoldResult> sizes,
                            Value &valid) {
  Value product = math.constant(1);
  Value limit = math.constant(std::numeric_limits<int64_t>::max());
  for (OpFoldResult size : sizes) {
    Value factor = math.value(size);
    Value room = math.make<arith::DivUIOp>(
        limit, math.make<arith::MaxUIOp>(product, math.constant(1)));
    valid = math.both(valid, math.compare(Predicate::ule, factor, room));
    product = math.make<arith::MulIOp>(product, factor);
  }
  return product;
}

/// Makes each dynamic size 0 if the check fails, so that nothing is allocated
/// with a bad size.
static void emptyUnlessGuardHolds(const IndexMath &math, CheckedView &view) {
  for (OpFoldResult &size : view.sizes)
    if (auto dynamic = dyn_cast<Value>(size))
      size = math.select(view.guard, dynamic, math.constant(0));
}

/// An offset at which a range fits, if its other numbers are static and it can.
/// Its stride then needs no clamp, and stays static for other back ends.
static std::optional<int64_t>
findSafeStart(OpFoldResult extent, OpFoldResult size, OpFoldResult stride) {
  if (!llvm::all_of(ArrayRef{extent, size, stride}, llvm::IsaPred<Attribute>))
    return std::nullopt;
  int64_t last = *getConstantIntValue(extent) - 1,
          steps = *getConstantIntValue(size) - 1,
          step = *getConstantIntValue(stride);
  if (last < 0 || steps < 1 || step < -last / steps || step > last / steps)
    return std::nullopt;
  return step < 0 ? last : 0;
}

static CheckedView checkView(const IndexMath &math, SliceOp slice,
                             ArrayRef<OpFoldResult> source) {
  CheckedView view{.op = slice,
                   .offsets = slice.getMixedOffsets(),
                   .strides = slice.getMixedStrides()};
  Sizes box = slice.getMixedSizes();
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  auto isStatic = llvm::IsaPred<Attribute>;
  for (auto [dim, extent, offset, size, stride] :
       llvm::enumerate(source, view.offsets, box, view.strides)) {
    bool isUnit = isStatic(size) && isOneInteger(size);
    // The verifier has checked a dimension that is all static.
    if (!llvm::all_of(ArrayRef{extent, offset, size, stride}, isStatic)) {
      Value fits = check(
          math,
          buildFits(math, math.value(extent), math.value(offset),
                    math.value(size), math.value(stride)),
          llvm::formatv("slice is out of bounds in dimension {0} of {1}{2}",
                        dim, getReferencedType(slice.getSource()),
                        isStatic(stride) ? "" : ", or its stride is zero"));

      // If the check fails, use an offset and a stride that fit. Do the same
      // for an empty range, because upstream does not let a slice start at the
      // end of a dimension.
      Value usable = fits;
      if (!isStatic(size)) {
        size = math.select(fits, math.value(size), math.constant(0));
        usable =
            math.compare(Predicate::ne, math.value(size), math.constant(0));
      } else if (!isStatic(extent)) {
        view.guard = math.both(view.guard, fits);
      }
      auto clamp = [&](OpFoldResult index, int64_t safe) {
        return getAsOpFoldResult(
            math.select(usable, math.value(index), math.constant(safe)));
      };
      std::optional<int64_t> start = findSafeStart(extent, size, stride);
      offset = clamp(offset, start.value_or(0));
      if (!start && !isUnit)
        stride = clamp(stride, 1);
    }
    if (isUnit)
      stride = size;
    if (!dropped[dim])
      view.sizes.push_back(size);
  }
  return view;
}

static CheckedView checkView(const IndexMath &math, ReshapeOp reshape,
                             ArrayRef<OpFoldResult> source) {
  std::optional<unsigned> inferred = reshape.getInferredDim();
  CheckedView view{.op = reshape};
  view.sizes = getMixedValues(getReferencedType(reshape).getShape(),
                              inferred ? ValueRange(math.constant(1))
                                       : reshape.getSizes(),
                              reshape.getContext());
  if (reshape.getSpeculatability() == Speculation::Speculatable)
    return view;

  Value count = math.value(math.product(source)), valid;
  Value product = buildProduct(math, view.sizes, valid);
  if (inferred) {
    valid = math.both(valid,
                      math.compare(Predicate::ne, product, math.constant(0)));
    Value size = math.make<arith::DivUIOp>(
        count, math.make<arith::MaxUIOp>(product, math.constant(1)));
    view.sizes[*inferred] = size;
    product = math.make<arith::MulIOp>(product, size);
  }
  view.guard = check(
      math, math.both(valid, math.compare(Predicate::eq, count, product)),
      llvm::formatv("reshape of {0} to {1} changes the number of elements",
                    getReferencedType(reshape.getSource()),
                    getReferencedType(reshape)));
  emptyUnlessGuardHolds(math, view);
  return view;
}

static CheckedView checkView(const IndexMath &math, TransposeOp transpose,
                             ArrayRef<OpFoldResult> source) {
  return {transpose, applyPermutation(source, transpose.getPermutation())};
}

static CheckedView checkView(const IndexMath &math, BitcastOp bitcast,
                             ArrayRef<OpFoldResult> source) {
  ArrayRef<int64_t> shape = getReferencedType(bitcast).getShape();
  Sizes sizes(source.take_front(shape.size()));
  if (sizes.size() != shape.size())
    sizes.push_back(math.fixed(shape.back()));
  return {bitcast, sizes};
}

static CheckedView checkView(const IndexMath &math, RowsOp rows,
                             ArrayRef<OpFoldResult> source) {
  CheckedView view{rows, Sizes(source)};
  view.sizes.front() = getSizesOf(math, rows.getIndices()).front();
  Value zero = math.constant(0), one = math.constant(1);
  Value count = math.value(view.sizes.front());
  Value extent = math.value(source.front());
  auto all = scf::ForOp::create(
      math.builder, math.loc, zero, count, one, math.truth(true),
      [&](OpBuilder &, Location, Value i, ValueRange soFar) {
        Value row = extractIndex(math, rows.getIndices(), i);
        Value inside = math.compare(Predicate::ult, row, extent);
        scf::YieldOp::create(math.builder, math.loc,
                             math.both(soFar.front(), inside));
      });
  view.guard = check(math, all.getResult(0),
                     llvm::formatv("a row is out of bounds in {0}",
                                   getReferencedType(rows.getSource())));
  return view;
}

static CheckedView checkView(const IndexMath &math, StridedOp strided,
                             ArrayRef<OpFoldResult> source) {
  CheckedView view{strided,
                   strided.getMixedSizes(),
                   {strided.getMixedOffset()},
                   strided.getMixedStrides()};
  if (strided.getSpeculatability() == Speculation::Speculatable)
    return view;

  // `before` and `after` count the source's elements on each side of those that
  // the view reaches so far. A dimension with a positive stride uses up some of
  // `after`, and one with a negative stride some of `before`.
  Value zero = math.constant(0), one = math.constant(1);
  Value before = math.value(view.offsets.front());
  Value count = math.value(math.product(source));
  Value after =
      math.make<arith::SubIOp>(math.make<arith::SubIOp>(count, one), before);
  Value inside = math.compare(Predicate::ult, before, count);
  for (auto [size, mixedStride] : llvm::zip_equal(view.sizes, view.strides)) {
    Value stride = math.value(mixedStride);
    Value forwards = math.compare(Predicate::sgt, stride, zero);
    Value steps = math.select(math.compare(Predicate::eq, stride, zero), zero,
                              math.make<arith::SubIOp>(math.value(size), one));
    Value most = countSteps(math, math.select(forwards, after, before), stride,
                            forwards);
    inside = math.both(inside, math.compare(Predicate::ule, steps, most));
    Value reach = math.make<arith::MulIOp>(steps, stride);
    after =
        math.select(forwards, math.make<arith::SubIOp>(after, reach), after);
    before =
        math.select(forwards, before, math.make<arith::AddIOp>(before, reach));
  }
  Value valid;
  Value isEmpty =
      math.compare(Predicate::eq, buildProduct(math, view.sizes, valid), zero);
  view.guard =
      check(math, math.both(valid, math.make<arith::OrIOp>(isEmpty, inside)),
            llvm::formatv("strided view is out of bounds in {0}",
                          getReferencedType(strided.getSource())));
  emptyUnlessGuardHolds(math, view);
  return view;
}

CheckedView ballast::checkView(const IndexMath &math, Operation *view,
                               ArrayRef<OpFoldResult> source) {
  return llvm::TypeSwitch<Operation *, CheckedView>(view)
      .Case<SliceOp, ReshapeOp, TransposeOp, BitcastOp, RowsOp, StridedOp>(
          [&](auto op) { return ::checkView(math, op, source); })
      .Default([](Operation *) -> CheckedView {
        llvm::reportFatalInternalError("checkView lacks a case for a view op");
      });
}

Value ballast::checkSameShape(OpBuilder &builder, Location loc, RefType type,
                              ArrayRef<OpFoldResult> ref,
                              ArrayRef<OpFoldResult> value) {
  IndexMath math{builder, loc};
  Value same;
  for (auto [lhs, rhs] : llvm::zip_equal(ref, value))
    if (!isEqualConstantIntOrValue(lhs, rhs))
      same = math.both(
          same, math.compare(Predicate::eq, math.value(lhs), math.value(rhs)));
  return check(math, same,
               llvm::formatv("the shape of the value differs from that of the "
                             "{0} that it is written to",
                             type.getTensorType()));
}

Sizes ballast::getSizesOf(const IndexMath &math, Value shaped) {
  bool isRefValue = isRef(shaped.getType());
  auto type = isRefValue ? getReferencedType(shaped)
                         : cast<RankedTensorType>(shaped.getType());
  Sizes sizes;
  for (auto [dim, size] : llvm::enumerate(type.getShape())) {
    if (ShapedType::isStatic(size))
      sizes.push_back(math.fixed(size));
    else if (isRefValue)
      sizes.push_back(math.make<DimOp>(shaped, dim));
    else
      sizes.push_back(math.make<tensor::DimOp>(shaped, int64_t(dim)));
  }
  return sizes;
}
