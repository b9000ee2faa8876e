//===- VectorOps.cpp - Few ways to access memory, and one to reduce -------===//
//
// The `vector` dialect has ten ops that access memory, four that reduce, and
// two ways to mask. These rewrites leave four accesses, one reduction, and only
// masks that are operands:
//
//   load, maskedload                     transfer_read
//   store, maskedstore                   transfer_write
//   expandload, compressstore            gather, scatter
//   reduction, contract, outerproduct    multi_reduction, and elementwise ops
//   mask                                 an operand, or an `arith.select`
//
// Upstream's patterns lower masked contractions only in a few shapes, and fuse
// their products and sums, which would round unlike the loops that were
// vectorized.
//
//===----------------------------------------------------------------------===//

#include "Decompose.h"
#include "Transforms/Support/Tensors.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ballast;
using vector::CombiningKind;

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

static APFloat getNeutral(CombiningKind kind, const llvm::fltSemantics &type) {
  if (kind == CombiningKind::ADD)
    return APFloat::getZero(type, /*Negative=*/true);
  if (kind == CombiningKind::MUL)
    return APFloat::getOne(type);
  if ((kind == CombiningKind::MINNUMF || kind == CombiningKind::MAXNUMF) &&
      APFloat::semanticsHasNaN(type))
    return APFloat::getNaN(type);
  bool isNegative =
      kind == CombiningKind::MAXNUMF || kind == CombiningKind::MAXIMUMF;
  return APFloat::semanticsHasInf(type) ? APFloat::getInf(type, isNegative)
                                        : APFloat::getLargest(type, isNegative);
}

static APInt getNeutral(CombiningKind kind, unsigned width) {
  switch (kind) {
  case CombiningKind::MUL:
    return {width, 1};
  case CombiningKind::AND:
  case CombiningKind::MINUI:
    return APInt::getAllOnes(width);
  case CombiningKind::MINSI:
    return APInt::getSignedMaxValue(width);
  case CombiningKind::MAXSI:
    return APInt::getSignedMinValue(width);
  default:
    return APInt::getZero(width);
  }
}

/// The value of `type` that changes nothing when it is combined with another.
static Value buildNeutral(const IndexMath &math, CombiningKind kind,
                          Type type) {
  Type element = getElementTypeOrSelf(type);
  if (auto real = dyn_cast<FloatType>(element))
    return buildRepeated(
        math, type,
        FloatAttr::get(real, getNeutral(kind, real.getFloatSemantics())));
  unsigned width = ConstantIntRanges::getStorageBitwidth(element);
  return buildRepeated(math, type,
                       IntegerAttr::get(element, getNeutral(kind, width)));
}

/// Combines `start` with the lanes of `source` that `mask`, if any, enables.
static Value buildReduction(const IndexMath &math, CombiningKind kind,
                            Value source, Value start, ArrayRef<bool> isReduced,
                            Value mask) {
  if (mask)
    source =
        math.select(mask, source, buildNeutral(math, kind, source.getType()));
  // Upstream would fold a reduction of no dimension to its source alone.
  if (!llvm::is_contained(isReduced, true))
    return vector::makeArithReduction(math.builder, math.loc, kind, source,
                                      start);
  return math.make<vector::MultiDimReductionOp>(source, start, isReduced, kind);
}

static Value decompose(const IndexMath &math, vector::MultiDimReductionOp op,
                       Value mask) {
  return buildReduction(math, op.getKind(), op.getSource(), op.getAcc(),
                        op.getReductionMask(), mask);
}

static Value decompose(const IndexMath &math, vector::ReductionOp op,
                       Value mask) {
  VectorType type = op.getSourceVectorType();
  Value source = math.make<vector::ShapeCastOp>(
      VectorType::get(type.getNumElements(), type.getElementType()),
      op.getVector());
  Value start = op.getAcc() ? Value(op.getAcc())
                            : buildNeutral(math, op.getKind(), op.getType());
  return buildReduction(math, op.getKind(), source, start, true, mask);
}

/// Repeats `source` to fill `shape`. Dimension `i` of `source` becomes
/// dimension `dims[i]`.
static Value spread(const IndexMath &math, Value source,
                    ArrayRef<int64_t> shape, ArrayRef<int64_t> dims) {
  // A broadcast adds dimensions only in front.
  SmallVector<int64_t> order;
  for (int64_t dim : llvm::seq(int64_t(shape.size())))
    if (!llvm::is_contained(dims, dim))
      order.push_back(dim);
  llvm::append_range(order, dims);
  Value repeated = math.make<vector::BroadcastOp>(
      VectorType::get(applyPermutation(shape, order),
                      getElementTypeOrSelf(source)),
      source);
  return math.make<vector::TransposeOp>(repeated,
                                        invertPermutationVector(order));
}

static Value multiply(const IndexMath &math, Value lhs, Value rhs) {
  return vector::makeArithReduction(math.builder, math.loc, CombiningKind::MUL,
                                    lhs, rhs);
}

static Value decompose(const IndexMath &math, vector::OuterProductOp op,
                       Value mask) {
  VectorType type = op.getResultVectorType();
  Value product = multiply(math, spread(math, op.getLhs(), type.getShape(), 0),
                           math.make<vector::BroadcastOp>(type, op.getRhs()));
  if (!op.getAcc())
    return product;
  return buildReduction(math, op.getKind(), product, op.getAcc(), {}, mask);
}

/// Widens the elements of `factor` to `element`. Returns null if `element` is
/// not a wider type of their kind.
static Value promote(const IndexMath &math, Value factor, Type element) {
  auto type = cast<VectorType>(factor.getType());
  Type from = type.getElementType();
  if (from == element)
    return factor;
  if (arith::ExtFOp::areCastCompatible(from, element))
    return math.make<arith::ExtFOp>(type.clone(element), factor);
  if (arith::ExtSIOp::areCastCompatible(from, element))
    return math.make<arith::ExtSIOp>(type.clone(element), factor);
  return {};
}

/// The products form one vector, with the result's dimensions first and the
/// reduced ones after them. The lowering computes each where it is summed, and
/// never stores that vector.
static Value decompose(const IndexMath &math, vector::ContractionOp op,
                       Value mask) {
  auto getLoops = [](AffineMap map) {
    return llvm::map_to_vector(llvm::seq(map.getNumResults()), [&](unsigned i) {
      return int64_t(map.getDimPosition(i));
    });
  };
  SmallVector<AffineMap, 4> maps = op.getIndexingMapsArray();
  SmallVector<int64_t> order = getLoops(maps.back());
  SmallVector<bool> isReduced(order.size(), false);
  for (int64_t loop : llvm::seq(maps.back().getNumDims()))
    if (!llvm::is_contained(order, loop))
      order.push_back(loop);
  isReduced.resize(order.size(), true);
  SmallVector<int64_t> dimOfLoop = invertPermutationVector(order);
  SmallVector<int64_t> shape = applyPermutation(
      cast<VectorType>(op.getExpectedMaskType()).getShape(), order);

  SmallVector<Value, 2> factors = {op.getLhs(), op.getRhs()};
  for (auto [factor, map] : llvm::zip(factors, maps)) {
    factor = promote(math, factor, getElementTypeOrSelf(op.getAcc()));
    if (!factor) {
      emitError(op.getLoc(), "the factors of 'vector.contract' must have its "
                             "result's element type, or a narrower one");
      return {};
    }
    factor = spread(math, factor, shape,
                    llvm::map_to_vector(getLoops(map), [&](int64_t loop) {
                      return dimOfLoop[loop];
                    }));
  }
  return buildReduction(
      math, op.getKind(), multiply(math, factors[0], factors[1]), op.getAcc(),
      isReduced, mask ? math.make<vector::TransposeOp>(mask, order) : mask);
}

/// Replaces `replaced`, which is `op` or the `vector.mask` around it, if `op`
/// is a reduction.
static LogicalResult decomposeReduction(IRRewriter &rewriter, Operation *op,
                                        Operation *replaced, Value mask) {
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<vector::ContractionOp, vector::MultiDimReductionOp,
            vector::OuterProductOp, vector::ReductionOp>([&](auto concrete) {
        Value result = decompose({rewriter, op->getLoc()}, concrete, mask);
        if (result)
          rewriter.replaceOp(replaced, result);
        return success(result != nullptr);
      })
      .Default(success());
}

//===----------------------------------------------------------------------===//
// Accesses
//===----------------------------------------------------------------------===//

static AffineMap getInnermostDims(Value base, VectorType type) {
  return vector::getTransferMinorIdentityMap(cast<ShapedType>(base.getType()),
                                             type);
}

static ArrayAttr claimInBounds(OpBuilder &builder, VectorType type) {
  return builder.getBoolArrayAttr(SmallVector<bool>(type.getRank(), true));
}

template <typename Load>
static Value buildRead(const IndexMath &math, Load load, Value mask) {
  VectorType type = load.getVectorType();
  return vector::TransferReadOp::create(
      math.builder, math.loc, type, load.getBase(), load.getIndices(),
      getInnermostDims(load.getBase(), type),
      math.make<arith::ConstantOp>(
          math.builder.getZeroAttr(type.getElementType())),
      mask, claimInBounds(math.builder, type));
}

template <typename Store>
static void replaceByWrite(IRRewriter &rewriter, Store store, Value mask) {
  VectorType type = store.getVectorType();
  rewriter.replaceOpWithNewOp<vector::TransferWriteOp>(
      store, store.getValueToStore(), store.getBase(), store.getIndices(),
      AffineMapAttr::get(getInnermostDims(store.getBase(), type)), mask,
      claimInBounds(rewriter, type));
}

/// For each lane of `mask`, the number of enabled lanes before it.
static Value countEnabledBefore(const IndexMath &math, Value mask) {
  Type count = math.builder.getI64Type();
  VectorType type = cast<VectorType>(mask.getType()).clone(count);
  Value ones = math.make<vector::ShapeCastOp>(
      VectorType::get(type.getNumElements(), count),
      math.make<arith::ExtUIOp>(type, mask));
  Value none =
      buildNeutral(math, CombiningKind::ADD, VectorType::get({}, count));
  auto scan =
      vector::ScanOp::create(math.builder, math.loc, CombiningKind::ADD, ones,
                             none, /*reduction_dim=*/0, /*inclusive=*/false);
  return math.make<vector::ShapeCastOp>(type, scan.getDest());
}

/// Upstream's vectorizer pads with poison, and computes on all lanes. Ones
/// serve as well, and do not fail the check of a division.
static void definePadding(vector::TransferReadOp read) {
  Type type = read.getPadding().getType();
  if (!read.getPadding().getDefiningOp<ub::PoisonOp>() ||
      !type.isSignlessIntOrIndexOrFloat())
    return;
  OpBuilder builder(read);
  read.getPaddingMutable().assign(
      buildNeutral({builder, read.getLoc()}, CombiningKind::MUL, type));
}

/// Upstream folds the write of a whole tensor that was just read to the tensor
/// that was read, even if either op has a mask. A select between the two ops
/// changes no result, and hides them from each other.
static void protectMask(VectorTransferOpInterface transfer) {
  VectorType type = transfer.getVectorType();
  auto tensor = dyn_cast<RankedTensorType>(transfer.getShapedType());
  if (!transfer.getMask() || !tensor || type.getRank() == 0 ||
      tensor.getElementType() != type.getElementType() ||
      !transfer.getPermutationMap().isIdentity() ||
      failed(verifyCompatibleShape(tensor.getShape(), type.getShape())))
    return;
  auto isProtection = [&](Operation *op) {
    auto select = dyn_cast_if_present<arith::SelectOp>(op);
    return select && select.getCondition() == transfer.getMask();
  };
  ImplicitLocOpBuilder builder(transfer.getLoc(), transfer);
  if (auto write = dyn_cast<vector::TransferWriteOp>(*transfer)) {
    if (isProtection(write.getValueToStore().getDefiningOp()))
      return;
    write.getValueToStoreMutable().assign(arith::SelectOp::create(
        builder, write.getMask(), write.getValueToStore(),
        arith::ConstantOp::create(builder, builder.getZeroAttr(type))));
    return;
  }
  auto read = cast<vector::TransferReadOp>(*transfer);
  if (llvm::all_of(read->getUsers(), isProtection))
    return;
  builder.setInsertionPointAfter(read);
  auto padded = arith::SelectOp::create(
      builder, read.getMask(), read,
      vector::BroadcastOp::create(builder, type, read.getPadding()));
  read.getResult().replaceAllUsesExcept(padded, padded);
}

/// Makes a read that broadcasts or transposes take each element once, in the
/// order of memory. Those two then cost nothing, as the lowering only changes
/// how it indexes the vector. Returns the read.
static vector::TransferReadOp readInOrder(IRRewriter &rewriter,
                                          vector::TransferReadOp read) {
  AffineMap map = read.getPermutationMap();
  VectorType type = read.getVectorType();
  SmallVector<AffineExpr> along;
  SmallVector<int64_t> dims, shape;
  SmallVector<bool> inBounds;
  for (unsigned source : llvm::seq(map.getNumDims())) {
    AffineExpr index = rewriter.getAffineDimExpr(source);
    if (std::optional<unsigned> dim = map.getResultPosition(index)) {
      along.push_back(index);
      dims.push_back(*dim);
      shape.push_back(type.getDimSize(*dim));
      inBounds.push_back(read.isDimInBounds(*dim));
    }
  }
  if (llvm::equal(along, map.getResults()) || type.isScalable() ||
      read.getShapedType().getElementType() != type.getElementType())
    return read;
  auto plain = vector::TransferReadOp::create(
      rewriter, read.getLoc(), VectorType::get(shape, type.getElementType()),
      read.getBase(), read.getIndices(),
      AffineMap::get(map.getNumDims(), 0, along, map.getContext()),
      read.getPadding(), read.getMask(), rewriter.getBoolArrayAttr(inBounds));
  rewriter.replaceOp(
      read, spread({rewriter, read.getLoc()}, plain, type.getShape(), dims));
  return plain;
}

static void decomposeAccess(IRRewriter &rewriter, Operation *op) {
  IndexMath math{rewriter, op->getLoc()};
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](vector::LoadOp load) {
        if (isa<VectorType>(load.getMemRefType().getElementType()))
          rewriter.replaceOpWithNewOp<memref::LoadOp>(op, load.getBase(),
                                                      load.getIndices());
        else
          rewriter.replaceOp(op, buildRead(math, load, {}));
      })
      .Case([&](vector::StoreOp store) {
        if (isa<VectorType>(store.getMemRefType().getElementType()))
          rewriter.replaceOpWithNewOp<memref::StoreOp>(
              op, store.getValueToStore(), store.getBase(), store.getIndices());
        else
          replaceByWrite(rewriter, store, {});
      })
      .Case([&](vector::MaskedLoadOp load) {
        rewriter.replaceOp(op,
                           math.select(load.getMask(),
                                       buildRead(math, load, load.getMask()),
                                       load.getPassThru()));
      })
      .Case([&](vector::MaskedStoreOp store) {
        replaceByWrite(rewriter, store, store.getMask());
      })
      .Case([&](vector::ExpandLoadOp load) {
        rewriter.replaceOpWithNewOp<vector::GatherOp>(
            op, load.getVectorType(), load.getBase(), load.getIndices(),
            countEnabledBefore(math, load.getMask()), load.getMask(),
            load.getPassThru());
      })
      .Case([&](vector::CompressStoreOp store) {
        rewriter.replaceOpWithNewOp<vector::ScatterOp>(
            op, /*result=*/Type(), store.getBase(), store.getIndices(),
            countEnabledBefore(math, store.getMask()), store.getMask(),
            store.getValueToStore());
      })
      .Case([&](vector::TransferReadOp read) {
        definePadding(read);
        protectMask(readInOrder(rewriter, read));
      })
      .Case([&](vector::TransferWriteOp write) { protectMask(write); });
}

//===----------------------------------------------------------------------===//
// Masks
//===----------------------------------------------------------------------===//

/// Replaces `masking` by the values that it yields, and by its pass-through
/// value in the disabled lanes. The op in it, if any, moves before it.
static void dissolve(IRRewriter &rewriter, vector::MaskOp masking) {
  if (Operation *masked = masking.getMaskableOp())
    masked->moveBefore(masking);
  SmallVector<Value> results =
      masking.getMaskBlock()->getTerminator()->getOperands();
  if (masking.hasPassthru())
    results.front() =
        arith::SelectOp::create(rewriter, masking.getLoc(), masking.getMask(),
                                results.front(), masking.getPassthru());
  rewriter.replaceOp(masking, results);
}

/// If `masking` holds a transfer, replaces it by that op with a mask operand,
/// and returns the op.
static VectorTransferOpInterface moveMaskToOperand(vector::MaskOp masking) {
  auto transfer =
      dyn_cast_if_present<VectorTransferOpInterface>(masking.getMaskableOp());
  if (!transfer)
    return {};
  IRRewriter rewriter(masking);
  Value mask = IndexMath{rewriter, masking.getLoc()}.both(masking.getMask(),
                                                          transfer.getMask());
  if (auto read = dyn_cast<vector::TransferReadOp>(*transfer))
    read.getMaskMutable().assign(mask);
  else
    cast<vector::TransferWriteOp>(*transfer).getMaskMutable().assign(mask);
  dissolve(rewriter, masking);
  return transfer;
}

LogicalResult ballast::decomposeVectorOp(Operation *op) {
  IRRewriter rewriter(op);
  auto masking = dyn_cast<vector::MaskOp>(op);
  if (!masking) {
    if (!isa<VectorTransferOpInterface>(op) && isPure(op))
      return decomposeReduction(rewriter, op, op, /*mask=*/{});
    decomposeAccess(rewriter, op);
    return success();
  }
  if (VectorTransferOpInterface transfer = moveMaskToOperand(masking))
    return decomposeVectorOp(transfer);
  Operation *masked = masking.getMaskableOp();
  if (auto gather = dyn_cast_if_present<vector::GatherOp>(masked))
    gather.getMaskMutable().assign(IndexMath{rewriter, op->getLoc()}.both(
        masking.getMask(), gather.getMask()));
  else if (masked)
    return decomposeReduction(rewriter, masked, masking, masking.getMask());
  dissolve(rewriter, masking);
  return success();
}
