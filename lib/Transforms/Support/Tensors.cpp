//===- Tensors.cpp - Building, reshaping and recasting tensors ------------===//
//
// Upstream has no single op that views a tensor's bytes with another shape and
// element type, as `ballast.reshape` and `ballast.bitcast` do. `reinterpret`
// builds one as a `linalg.generic` that joins or splits integers:
//
//   tensor<4xi8> [1, 2, 3, 4]     <=>     tensor<2xi16> [0x0201, 0x0403]
//
// The least significant piece comes first, and a complex number's real
// component comes before its imaginary one.
//
//===----------------------------------------------------------------------===//

#include "Tensors.h"

#include "ViewChecks.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace ballast;

Value ballast::buildEmpty(const IndexMath &math, RankedTensorType type,
                          ArrayRef<OpFoldResult> sizes) {
  SmallVector<Value> dynamic;
  for (int64_t dim : llvm::seq(type.getRank()))
    if (type.isDynamicDim(dim))
      dynamic.push_back(math.value(sizes.empty() ? math.fixed(0) : sizes[dim]));
  return tensor::EmptyOp::create(math.builder, math.loc, type, dynamic);
}

Value ballast::buildInNewBuffer(const IndexMath &math, Value tensor,
                                bool withElements) {
  if (auto type = dyn_cast<RankedTensorType>(tensor.getType())) {
    SmallVector<Value> sizes;
    if (!withElements)
      sizes = decomposeMixedValues(getSizesOf(math, tensor)).second;
    return bufferization::AllocTensorOp::create(
        math.builder, math.loc, type, sizes, withElements ? tensor : Value());
  }
  auto cast = tensor.getDefiningOp<tensor::CastOp>();
  if (!cast) {
    emitError(math.loc, "this op needs a copy of a tensor of unknown rank");
    return {};
  }
  Value copy = buildInNewBuffer(math, cast.getSource(), withElements);
  if (!copy)
    return {};
  return tensor::CastOp::create(math.builder, math.loc, cast.getType(), copy);
}

Value ballast::buildZero(const IndexMath &math, Type type) {
  auto complex = dyn_cast<ComplexType>(type);
  if (!complex)
    return math.make<arith::ConstantOp>(math.builder.getZeroAttr(type));
  Value zero = buildZero(math, complex.getElementType());
  return math.make<complex::CreateOp>(type, zero, zero);
}

Value ballast::buildRepeated(const IndexMath &math, Type type,
                             TypedAttr element) {
  if (auto vector = dyn_cast<VectorType>(type))
    element = DenseElementsAttr::get(vector, element);
  return math.make<arith::ConstantOp>(element);
}

Value ballast::buildTensor(const IndexMath &math, Type elementType,
                           ArrayRef<OpFoldResult> sizes,
                           function_ref<Value(ValueRange)> element) {
  Value empty = buildEmpty(math, getTensorType(sizes, elementType), sizes);
  SmallVector<utils::IteratorType> iterators(sizes.size(),
                                             utils::IteratorType::parallel);
  return linalg::GenericOp::create(
             math.builder, math.loc, empty.getType(), ValueRange(), empty,
             math.builder.getMultiDimIdentityMap(sizes.size()), iterators,
             [&](OpBuilder &builder, Location loc, ValueRange) {
               SmallVector<Value> indices;
               for (size_t dim : llvm::seq(sizes.size()))
                 indices.push_back(linalg::IndexOp::create(builder, loc, dim));
               linalg::YieldOp::create(builder, loc, element(indices));
             })
      .getResult(0);
}

Value ballast::mapElements(const IndexMath &math, RankedTensorType type,
                           ValueRange inputs, ArrayRef<AffineMap> maps,
                           function_ref<Value(ValueRange)> element) {
  SmallVector<AffineMap> all(maps);
  all.resize(inputs.size() + 1,
             math.builder.getMultiDimIdentityMap(type.getRank()));
  SmallVector<utils::IteratorType> iterators(type.getRank(),
                                             utils::IteratorType::parallel);
  Value empty = buildEmpty(math, type, getSizesOf(math, inputs.front()));
  return linalg::GenericOp::create(
             math.builder, math.loc, type, inputs, empty, all, iterators,
             [&](OpBuilder &builder, Location loc, ValueRange elements) {
               linalg::YieldOp::create(builder, loc,
                                       element(elements.drop_back()));
             })
      .getResult(0);
}

Value ballast::extractIndex(const IndexMath &math, Value list,
                            OpFoldResult at) {
  return getValueOrCreateCastToIndexLike(
      math.builder, math.loc, math.builder.getIndexType(),
      math.make<tensor::ExtractOp>(list, math.value(at)));
}

Value ballast::buildGuarded(const IndexMath &math, Value guard, Type type,
                            function_ref<Value()> access,
                            function_ref<Value()> otherwise) {
  if (!guard || matchPattern(guard, m_One()))
    return access();
  // With constants that are out of bounds, the access would not even verify.
  if (matchPattern(guard, m_Zero()))
    return otherwise();
  auto branch = scf::IfOp::create(math.builder, math.loc, type, guard, true);
  OpBuilder::InsertionGuard restorePosition(math.builder);
  math.builder.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(math.builder, math.loc, access());
  math.builder.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(math.builder, math.loc, otherwise());
  return branch.getResult(0);
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

LogicalResult ballast::convertToGeneric(ArrayRef<Operation *> ops) {
  if (ops.empty())
    return success();
  RewritePatternSet patterns(ops.front()->getContext());
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  return applyOpPatternsGreedily(
      ops, std::move(patterns),
      GreedyRewriteConfig().enableFolding(false).setStrictness(
          GreedyRewriteStrictness::ExistingOps));
}

Value ballast::hideShape(const IndexMath &math, Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || type.hasStaticShape())
    return value;
  return bufferization::AllocTensorOp::create(math.builder, math.loc, type,
                                              ValueRange(), value);
}

static RankedTensorType getFlatType(RankedTensorType type) {
  return type.clone(type.hasStaticShape() ? type.getNumElements()
                                          : ShapedType::kDynamic);
}

static SmallVector<ReassociationIndices> groupAllDims(RankedTensorType type) {
  if (type.getRank() == 0)
    return {};
  return {llvm::to_vector<2>(llvm::seq<int64_t>(type.getRank()))};
}

Value ballast::flatten(const IndexMath &math, Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  if (type.getRank() == 1)
    return tensor;
  if (type.getRank() == 0)
    return tensor::ExpandShapeOp::create(
        math.builder, math.loc, getFlatType(type), tensor, groupAllDims(type));
  return tensor::CollapseShapeOp::create(
      math.builder, math.loc, getFlatType(type), tensor, groupAllDims(type));
}

static Value castTo(const IndexMath &math, Type type, Value tensor) {
  return type == tensor.getType() ? tensor
                                  : math.make<tensor::CastOp>(type, tensor);
}

/// Collapses to one dimension and expands again, which works for any two
/// shapes.
Value ballast::reshape(const IndexMath &math, Value tensor,
                       RankedTensorType type, ArrayRef<OpFoldResult> sizes) {
  if (tensor.getType() == type && type.hasStaticShape())
    return tensor;
  tensor = castTo(math, getFlatType(type), flatten(math, tensor));
  if (type.getRank() == 1)
    return tensor;
  if (type.getRank() == 0)
    return tensor::CollapseShapeOp::create(math.builder, math.loc, type, tensor,
                                           groupAllDims(type));
  return tensor::ExpandShapeOp::create(math.builder, math.loc, type, tensor,
                                       groupAllDims(type), sizes);
}

//===----------------------------------------------------------------------===//
// Bits
//===----------------------------------------------------------------------===//

static IntegerType getBitsType(Type element) {
  return IntegerType::get(element.getContext(), 8 * getBitcastBytes(element));
}

/// `arith` takes only signless integers, so a change of signedness is a builtin
/// cast.
Value ballast::castScalar(const IndexMath &math, Value scalar, Type type) {
  if (scalar.getType() == type)
    return scalar;
  if (isa<FloatType>(type) || isa<FloatType>(scalar.getType()))
    return math.make<arith::BitcastOp>(type, scalar);
  return UnrealizedConversionCastOp::create(math.builder, math.loc, type,
                                            scalar)
      .getResult(0);
}

/// Joins integers, least significant first.
static Value joinBits(const IndexMath &math, ValueRange pieces) {
  int64_t width = pieces.front().getType().getIntOrFloatBitWidth();
  Type type = math.builder.getIntegerType(width * pieces.size());
  if (pieces.size() == 1)
    return pieces.front();
  Value bits;
  for (auto [index, piece] : llvm::enumerate(pieces)) {
    Value shifted = math.make<arith::ShLIOp>(
        math.make<arith::ExtUIOp>(type, piece),
        math.make<arith::ConstantIntOp>(type, int64_t(index) * width));
    bits = bits ? math.make<arith::OrIOp>(bits, shifted) : shifted;
  }
  return bits;
}

/// Splits `bits` into integers of type `piece`, and returns number `index`,
/// counting from the least significant.
static Value takeBits(const IndexMath &math, Value bits, IntegerType piece,
                      OpFoldResult index) {
  Value shift = math.make<arith::IndexCastUIOp>(
      bits.getType(),
      math.value(math.multiply(index, math.fixed(piece.getWidth()))));
  return math.make<arith::TruncIOp>(piece,
                                    math.make<arith::ShRUIOp>(bits, shift));
}

static Value toBits(const IndexMath &math, Value element) {
  if (!isa<ComplexType>(element.getType()))
    return castScalar(math, element, getBitsType(element.getType()));
  return joinBits(math, {toBits(math, math.make<complex::ReOp>(element)),
                         toBits(math, math.make<complex::ImOp>(element))});
}

static Value fromBits(const IndexMath &math, Value bits, Type type) {
  auto complex = dyn_cast<ComplexType>(type);
  if (!complex)
    return castScalar(math, bits, type);
  Type piece = complex.getElementType();
  auto take = [&](int64_t index) {
    return castScalar(
        math, takeBits(math, bits, getBitsType(piece), math.fixed(index)),
        piece);
  };
  Value real = take(0);
  return math.make<complex::CreateOp>(type, real, take(1));
}

Value ballast::takePiece(const IndexMath &math, Value element, Type type,
                         OpFoldResult index) {
  return fromBits(
      math, takeBits(math, toBits(math, element), getBitsType(type), index),
      type);
}

Value ballast::reinterpret(const IndexMath &math, Value tensor,
                           RankedTensorType type,
                           ArrayRef<OpFoldResult> sizes) {
  Type from = getElementTypeOrSelf(tensor), to = type.getElementType();
  if (from == to)
    return reshape(math, tensor, type, sizes);

  Value flat = flatten(math, tensor);
  Sizes strides = math.rowMajorStrides(sizes);
  int64_t fromBytes = getBitcastBytes(from), toBytes = getBitcastBytes(to);
  auto load = [&](OpFoldResult position) {
    return toBits(math,
                  math.make<tensor::ExtractOp>(flat, math.value(position)));
  };
  auto element = [&](ValueRange indices) {
    OpFoldResult position = math.dot(math.fixed(0), indices, strides);
    if (toBytes < fromBytes) {
      Value at = math.value(position);
      Value pieces = math.constant(fromBytes / toBytes);
      Value whole = load(math.make<arith::DivUIOp>(at, pieces));
      return fromBits(math,
                      takeBits(math, whole, getBitsType(to),
                               math.make<arith::RemUIOp>(at, pieces)),
                      to);
    }
    position = math.multiply(position, math.fixed(toBytes / fromBytes));
    SmallVector<Value> pieces;
    for (int64_t piece : llvm::seq(toBytes / fromBytes))
      pieces.push_back(load(math.add(position, math.fixed(piece))));
    return fromBits(math, joinBits(math, pieces), to);
  };
  return castTo(math, type, buildTensor(math, to, sizes, element));
}

Value ballast::recast(const IndexMath &math, Value tensor,
                      RankedTensorType type) {
  auto from = cast<RankedTensorType>(tensor.getType());
  Type element = type.getElementType();
  if (from.getElementType() == element)
    return castTo(math, type, tensor);
  if (from.getElementType().isSignlessIntOrFloat() &&
      element.isSignlessIntOrFloat())
    return castTo(math, type,
                  arith::BitcastOp::create(math.builder, math.loc,
                                           from.clone(element), tensor));
  return reinterpret(math, tensor, type, getSizesOf(math, tensor));
}
