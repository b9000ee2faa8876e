//===- ViewPaths.cpp - Views and checks on tensors ------------------------===//

#include "ViewPaths.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace ballast;

using Predicate = arith::CmpIPredicate;

//===----------------------------------------------------------------------===//
// Checks
//===----------------------------------------------------------------------===//

namespace {
/// Index arithmetic that folds as it goes, so a provable check costs nothing.
struct Arithmetic {
  OpBuilder &builder;
  Location loc;

  Value value(OpFoldResult index) const {
    return getValueOrCreateConstantIndexOp(builder, loc, index);
  }
  Value constant(int64_t number) const {
    return value(builder.getIndexAttr(number));
  }
  Value always() const {
    return arith::ConstantIntOp::create(builder, loc, 1, 1);
  }
  template <typename OpType, typename... Operands>
  Value make(Operands... operands) const {
    return builder.createOrFold<OpType>(loc, operands...);
  }
  Value compare(Predicate predicate, Value lhs, Value rhs) const {
    return make<arith::CmpIOp>(predicate, lhs, rhs);
  }
  Value both(Value lhs, Value rhs) const {
    return make<arith::AndIOp>(lhs, rhs);
  }
  Value select(Value condition, Value yes, Value no) const {
    return make<arith::SelectOp>(condition, yes, no);
  }

  /// Returns `holds`, or null if it is known to and no check is needed.
  Value check(Value holds, const Twine &message) const {
    if (matchPattern(holds, m_One()))
      return {};
    cf::AssertOp::create(builder, loc, holds, message.str());
    return holds;
  }
};
} // namespace

/// Whether a range lies in a dimension. Comparisons are unsigned, which rules
/// out negative numbers, and no step can overflow.
static Value buildFits(const Arithmetic &math, Value extent, Value offset,
                       Value size, Value stride) {
  Value zero = math.constant(0), one = math.constant(1);
  Value startsInside = math.compare(Predicate::ule, offset, extent);
  Value rest = math.make<arith::SubIOp>(extent, offset);
  if (matchPattern(stride, m_One()))
    return math.both(startsInside, math.compare(Predicate::ule, size, rest));

  Value forwards = math.compare(Predicate::sgt, stride, zero);
  Value room =
      math.select(forwards, math.make<arith::SubIOp>(rest, one), offset);
  Value step = math.make<arith::MaxUIOp>(
      math.select(forwards, stride, math.make<arith::SubIOp>(zero, stride)),
      one);
  Value endsInside = math.both(
      math.compare(Predicate::ult, offset, extent),
      math.compare(Predicate::ule, math.make<arith::SubIOp>(size, one),
                   math.make<arith::DivUIOp>(room, step)));
  return math.both(math.compare(Predicate::ne, stride, zero),
                   math.select(math.compare(Predicate::eq, size, zero),
                               startsInside, endsInside));
}

/// The product of `sizes`. Clears `valid` if one is negative or it overflows.
static Value buildProduct(const Arithmetic &math, ArrayRef<OpFoldResult> sizes,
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

Value ballast::checkSameShape(OpBuilder &builder, Location loc, RefType type,
                              ArrayRef<OpFoldResult> ref,
                              ArrayRef<OpFoldResult> value) {
  if (ref == value)
    return {};
  Arithmetic math{builder, loc};
  Value same = math.always();
  for (auto [lhs, rhs] : llvm::zip_equal(ref, value))
    if (lhs != rhs)
      same = math.both(
          same, math.compare(Predicate::eq, math.value(lhs), math.value(rhs)));
  return math.check(
      same, llvm::formatv("the shape of the value differs from that of the {0} "
                          "that it is written to",
                          type.getTensorType()));
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

void ViewPaths::addRoot(Value ref, Value value) {
  Step &step = steps[ref];
  for (auto [dim, size] : llvm::enumerate(getReferencedType(ref).getShape()))
    step.sizes.push_back(
        ShapedType::isStatic(size)
            ? OpFoldResult(builder.getIndexAttr(size))
            : builder.createOrFold<tensor::DimOp>(ref.getLoc(), value, dim));
}

ViewPaths::Step ViewPaths::makeSlice(SliceOp slice) {
  Arithmetic math{builder, slice.getLoc()};
  Step step{.view = slice,
            .boxOffsets = slice.getMixedOffsets(),
            .boxSizes = slice.getMixedSizes(),
            .boxStrides = slice.getMixedStrides()};
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  for (auto [dim, extent, offset, size, stride] :
       llvm::enumerate(getSizes(slice.getSource()), step.boxOffsets,
                       step.boxSizes, step.boxStrides)) {
    auto isStatic = llvm::IsaPred<Attribute>;
    if (!getReferencedType(slice.getSource()).isDynamicDim(dim) &&
        llvm::all_of(ArrayRef{offset, size, stride}, isStatic)) {
      // The verifier has checked this dimension.
      if (isOneInteger(size))
        stride = size;
      if (!dropped[dim])
        step.sizes.push_back(size);
      continue;
    }
    Value fits = buildFits(math, math.value(extent), math.value(offset),
                           math.value(size), math.value(stride));
    Value check = math.check(
        fits, llvm::formatv("slice is out of bounds in dimension {0} of {1}{2}",
                            dim, getReferencedType(slice.getSource()),
                            isStatic(stride) ? "" : ", or its stride is zero"));

    // A constant that is wrong would fold into an op that does not verify.
    step.isEmpty |= matchPattern(fits, m_Zero());

    // Where the check fails, take the start of the dimension. Do so for an
    // empty range too, which upstream does not let start at the end.
    Value usable = fits;
    if (!isStatic(size)) {
      size = math.select(fits, math.value(size), math.constant(0));
      usable = math.compare(Predicate::ne, math.value(size), math.constant(0));
    } else if (check && mayHoist && !isStatic(extent)) {
      step.guard = step.guard ? math.both(step.guard, check) : check;
    }
    auto clamp = [&](OpFoldResult index, int64_t safe) {
      return getAsOpFoldResult(
          math.select(usable, math.value(index), math.constant(safe)));
    };
    offset = clamp(offset, 0);
    stride = isStatic(size) && isOneInteger(size) ? size : clamp(stride, 1);
    if (!dropped[dim])
      step.sizes.push_back(size);
  }
  return step;
}

ViewPaths::Step ViewPaths::makeReshape(ReshapeOp reshape) {
  Arithmetic math{builder, reshape.getLoc()};
  ArrayRef<int64_t> shape = reshape.getType().getTensorType().getShape();
  std::optional<unsigned> inferred = reshape.getInferredDim();
  Step step{.view = reshape};
  step.sizes = getMixedValues(
      shape, inferred ? ValueRange(math.constant(1)) : reshape.getSizes(),
      builder.getContext());
  if (reshape.getSpeculatability() == Speculation::Speculatable)
    return step;

  Value count = math.constant(1);
  for (OpFoldResult size : getSizes(reshape.getSource()))
    count = math.make<arith::MulIOp>(count, math.value(size));
  Value valid = math.always();
  Value product = buildProduct(math, step.sizes, valid);
  if (inferred) {
    valid = math.both(valid,
                      math.compare(Predicate::ne, product, math.constant(0)));
    Value size = math.make<arith::DivUIOp>(
        count, math.make<arith::MaxUIOp>(product, math.constant(1)));
    step.sizes[*inferred] = size;
    product = math.make<arith::MulIOp>(product, size);
  }
  valid = math.both(valid, math.compare(Predicate::eq, count, product));
  Value check = math.check(
      valid,
      llvm::formatv("reshape of {0} to {1} changes the number of elements",
                    getReferencedType(reshape.getSource()),
                    getReferencedType(reshape)));
  if (mayHoist)
    step.guard = check;
  for (OpFoldResult &size : step.sizes)
    if (auto dynamic = dyn_cast<Value>(size))
      size = math.select(valid, dynamic, math.constant(0));
  step.isEmpty = matchPattern(valid, m_Zero());
  return step;
}

void ViewPaths::addView(Operation *view) {
  Value source = view->getOperand(0), result = view->getResult(0);
  // Besides being needless, `linalg.transpose` crashes on rank 0.
  if (auto transpose = dyn_cast<TransposeOp>(view);
      transpose && isIdentityPermutation(transpose.getPermutation()) &&
      source.getType() == result.getType()) {
    steps.try_emplace(result, Step(steps.at(source)));
    return;
  }
  Step step{.view = view};
  if (auto slice = dyn_cast<SliceOp>(view))
    step = makeSlice(slice);
  else if (auto reshape = dyn_cast<ReshapeOp>(view))
    step = makeReshape(reshape);
  else
    step.sizes = applyPermutation(getSizes(source),
                                  cast<TransposeOp>(view).getPermutation());
  step.isEmpty |= llvm::any_of(getSizes(source), isZeroInteger) ||
                  llvm::any_of(step.sizes, isZeroInteger);
  steps[result] = std::move(step);
}

//===----------------------------------------------------------------------===//
// Accesses
//===----------------------------------------------------------------------===//

SmallVector<Value> ViewPaths::getDynamicSizes(Value ref) {
  SmallVector<Value> dynamic;
  for (auto [dim, size] : llvm::enumerate(getSizes(ref)))
    if (getReferencedType(ref).isDynamicDim(dim))
      dynamic.push_back(
          getValueOrCreateConstantIndexOp(builder, ref.getLoc(), size));
  return dynamic;
}

Value ViewPaths::buildEmpty(Location loc, Value ref) {
  return tensor::EmptyOp::create(builder, loc, getReferencedType(ref),
                                 getDynamicSizes(ref));
}

static Value castTo(OpBuilder &builder, Location loc, Type type, Value value) {
  return builder.createOrFold<tensor::CastOp>(loc, type, value);
}

/// Reshapes by way of one dimension, as only that can be both collapsed to and
/// expanded from whatever the two shapes are.
static Value buildReshape(OpBuilder &builder, Location loc, Value value,
                          RankedTensorType to, ArrayRef<OpFoldResult> sizes) {
  auto flatten = [](RankedTensorType type) {
    return type.clone(type.hasStaticShape() ? type.getNumElements()
                                            : ShapedType::kDynamic);
  };
  auto allDims = [](RankedTensorType type) {
    return SmallVector<ReassociationIndices>{
        llvm::to_vector<2>(llvm::seq<int64_t>(type.getRank()))};
  };
  SmallVector<ReassociationIndices> noDims;

  auto from = cast<RankedTensorType>(value.getType());
  if (from.getRank() == 0)
    value = tensor::ExpandShapeOp::create(builder, loc, flatten(from), value,
                                          noDims);
  else if (from.getRank() > 1)
    value = tensor::CollapseShapeOp::create(builder, loc, flatten(from), value,
                                            allDims(from));
  value = castTo(builder, loc, flatten(to), value);
  if (to.getRank() == 0)
    return tensor::CollapseShapeOp::create(builder, loc, to, value, noDims);
  if (to.getRank() == 1)
    return value;
  return tensor::ExpandShapeOp::create(builder, loc, to, value, allDims(to),
                                       sizes);
}

/// The result of `access` if `guard` is null or holds, else of `otherwise`.
static Value buildGuarded(OpBuilder &builder, Location loc, Value guard,
                          Type type, function_ref<Value()> access,
                          function_ref<Value()> otherwise) {
  if (!guard)
    return access();
  auto branch = scf::IfOp::create(builder, loc, type, guard, true);
  OpBuilder::InsertionGuard restorePosition(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(builder, loc, access());
  builder.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(builder, loc, otherwise());
  return branch.getResult(0);
}

/// The type of a slice's box if its unit dimensions have to be dropped by a
/// reshape, else null. Upstream tells which dimensions a subview drops by their
/// strides, and crashes on a choice of several in a box that skips elements.
static RankedTensorType getUndroppedType(RankedTensorType type,
                                         ArrayRef<OpFoldResult> sizes,
                                         ArrayRef<OpFoldResult> strides) {
  auto mayBeOne = [](int64_t size) {
    return size == 1 || ShapedType::isDynamic(size);
  };
  if (size_t(type.getRank()) == sizes.size() ||
      llvm::all_of(strides, isOneInteger) ||
      llvm::none_of(type.getShape(), mayBeOne))
    return {};
  return type.clone(decomposeMixedValues(sizes).first);
}

Value ViewPaths::apply(Location loc, const Step &step, Value source) {
  Value ref = step.view->getResult(0);
  RankedTensorType type = getReferencedType(ref);
  auto empty = [&] { return buildEmpty(loc, ref); };
  if (step.isEmpty)
    return empty();
  auto access = [&]() -> Value {
    if (isa<SliceOp>(step.view)) {
      RankedTensorType box =
          getUndroppedType(type, step.boxSizes, step.boxStrides);
      Value part = tensor::ExtractSliceOp::create(
          builder, loc, box ? box : type, source, step.boxOffsets,
          step.boxSizes, step.boxStrides);
      return box ? buildReshape(builder, loc, part, type, step.sizes) : part;
    }
    if (isa<ReshapeOp>(step.view))
      return buildReshape(builder, loc, source, type, step.sizes);
    return linalg::TransposeOp::create(
               builder, loc, source, empty(),
               cast<TransposeOp>(step.view).getPermutation())
        ->getResult(0);
  };
  return buildGuarded(builder, loc, step.guard, type, access, empty);
}

Value ViewPaths::invert(Location loc, const Step &step, Value source,
                        Value value) {
  if (step.isEmpty)
    return source;
  Value ref = step.view->getOperand(0);
  auto access = [&]() -> Value {
    if (isa<SliceOp>(step.view)) {
      if (RankedTensorType box =
              getUndroppedType(cast<RankedTensorType>(value.getType()),
                               step.boxSizes, step.boxStrides))
        value = buildReshape(builder, loc, value, box, step.boxSizes);
      return tensor::InsertSliceOp::create(builder, loc, value, source,
                                           step.boxOffsets, step.boxSizes,
                                           step.boxStrides);
    }
    if (isa<ReshapeOp>(step.view))
      return buildReshape(builder, loc, value, getReferencedType(ref),
                          getSizes(ref));
    return linalg::TransposeOp::create(
               builder, loc, value, source,
               invertPermutationVector(
                   cast<TransposeOp>(step.view).getPermutation()))
        ->getResult(0);
  };
  return buildGuarded(builder, loc, step.guard, source.getType(), access,
                      [&] { return source; });
}

/// The steps from the root to `ref`.
SmallVector<const ViewPaths::Step *> ViewPaths::getPath(Value ref) const {
  SmallVector<const Step *> path;
  for (const Step *step = &steps.at(ref); step->view;
       step = &steps.at(step->view->getOperand(0)))
    path.push_back(step);
  std::ranges::reverse(path);
  return path;
}

Value ViewPaths::read(Location loc, Value ref, Value root) {
  for (const Step *step : getPath(ref))
    root = apply(loc, *step, root);
  return root;
}

Value ViewPaths::checkWrite(Location loc, Value ref, Value value) {
  RankedTensorType type = getReferencedType(ref);
  if (type.hasStaticShape())
    return value;
  Value same = checkSameShape(builder, loc, RefType::get(type), getSizes(ref),
                              tensor::getMixedSizes(builder, loc, value));
  // Later views are checked against the reference's sizes, not the value's.
  if (!same || (!mayHoist && !matchPattern(same, m_Zero())))
    return value;
  return builder.createOrFold<arith::SelectOp>(loc, same, value,
                                               buildEmpty(loc, ref));
}

Value ViewPaths::write(Location loc, Value ref, Value root, Value value) {
  SmallVector<const Step *> path = getPath(ref);
  SmallVector<Value> sources;
  for (auto [depth, step] : llvm::enumerate(path))
    sources.push_back(
        depth == 0 ? root : apply(loc, *path[depth - 1], sources.back()));
  for (auto [step, source] : llvm::reverse(llvm::zip_equal(path, sources)))
    value = invert(loc, *step, source, value);
  return value;
}
