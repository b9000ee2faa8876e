//===- CopyAccesses.cpp - Accesses that the runtime does by copying -------===//
//
// An access that gets no loan goes through a dense buffer of its own, which the
// runtime fills from the reference or copies to it:
//
//                                 ballast.require %r
//                                 %b = memref.alloc()
//   %x = ballast.read %r     =>   ballast.load %r into %b
//                                 %x = bufferization.to_tensor %b
//
//                                 ballast.require %r
//   ballast.inplace %r = %y  =>   %c = bufferization.to_buffer %y read_only
//                                 ballast.store %c into %r
//
// This serves the views that no memref can describe, such as a list of rows,
// and every access in the reference lowering. Ballast's other ops on tensors
// become their counterparts on buffers in the same way.
//
//===----------------------------------------------------------------------===//

#include "FunctionLoans.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ballast;

static MemRefType getDenseType(RankedTensorType type) {
  return MemRefType::get(type.getShape(), type.getElementType());
}

namespace {
/// Each `rewrite` builds the checks and the ops on buffers that stand for one
/// op, and replaces the uses of its results. The caller erases the op.
struct AccessRewriter {
  ImplicitLocOpBuilder builder;
  /// See `copyAccessesThroughBuffers`.
  bool bufferizesNext;

  Sizes getSizes(Value shaped) {
    return getSizesOf({builder, builder.getLoc()}, shaped);
  }

  Value allocate(RankedTensorType type, ArrayRef<OpFoldResult> sizes) {
    return memref::AllocOp::create(builder, getDenseType(type),
                                   decomposeMixedValues(sizes).second);
  }

  Value asTensor(Value buffer, Type type) {
    return bufferization::ToTensorOp::create(builder, type, buffer,
                                             /*restrict=*/true,
                                             /*writable=*/true);
  }

  /// Checks that `ref` has a value. A variable always has one.
  void require(Value ref) {
    if (!isa_and_present<VarOp, AllocOp>(ref.getDefiningOp()))
      RequireOp::create(builder, ref);
  }

  void checkShape(Value ref, ArrayRef<OpFoldResult> sizes) {
    checkSameShape(builder, builder.getLoc(), cast<RefType>(ref.getType()),
                   getSizes(ref), sizes);
  }

  Value load(Value ref) {
    Value buffer = allocate(getReferencedType(ref), getSizes(ref));
    LoadOp::create(builder, ref, buffer);
    return buffer;
  }

  /// A dense buffer that holds `tensor`, and must not be written.
  Value asBuffer(Value tensor) {
    auto type = cast<RankedTensorType>(tensor.getType());

    if (bufferizesNext)
      return bufferization::ToBufferOp::create(builder, getDenseType(type),
                                               tensor,
                                               /*read_only=*/true);
    Value buffer = allocate(type, getSizes(tensor));
    bufferization::MaterializeInDestinationOp::create(
        builder, Type(), tensor, buffer, /*restrict=*/false,
        /*writable=*/true);
    return buffer;
  }

  StoreOp store(Value tensor, Value ref) {
    return StoreOp::create(builder, asBuffer(tensor), ref);
  }

  /// Checks that the source of `view` has a value, if its shape is dynamic. A
  /// parameter with no value has sizes of 0, so the view would otherwise fail
  /// with a misleading error about its bounds.
  void requireSource(Operation *view) {
    Value source = view->getOperand(0);
    auto previous = dyn_cast_if_present<RequireOp>(view->getPrevNode());
    builder.setInsertionPoint(view);
    if (!getReferencedType(source).hasStaticShape() &&
        !(previous && previous.getRef() == source))
      require(source);
  }

  void rewrite(RowsOp rows) {
    auto view = RowsFromOp::create(builder, rows.getType(), rows.getSource(),
                                   asBuffer(rows.getIndices()));
    requireSource(view);
    rows.replaceAllUsesWith(view.getResult());
  }

  void rewrite(VarOp var) {
    Value ref =
        AllocOp::create(builder, var.getType(),
                        decomposeMixedValues(getSizes(var.getInit())).second);
    store(var.getInit(), ref);
    var.replaceAllUsesWith(ref);
  }

  void rewrite(ReadOp read) {
    if (!read.getUnchecked())
      require(read.getRef());
    read.replaceAllUsesWith(asTensor(load(read.getRef()), read.getType()));
  }

  StoreOp rewrite(InplaceOp write) {
    if (!write.getUnchecked()) {
      require(write.getRef());
      if (!write.getValue().getType().hasStaticShape())
        checkShape(write.getRef(), getSizes(write.getValue()));
    }
    StoreOp stored = store(write.getValue(), write.getRef());
    copyInPlaceDemand(write, stored);
    return stored;
  }

  void rewrite(SwapOp swap) {
    require(swap.getFirst());
    require(swap.getSecond());
    checkShape(swap.getFirst(), getSizes(swap.getSecond()));
    Value first = load(swap.getFirst());
    Value second = load(swap.getSecond());
    StoreOp::create(builder, second, swap.getFirst());
    StoreOp::create(builder, first, swap.getSecond());
  }

  void rewrite(PeekOp peek) {
    Value ref = GetOp::create(builder, RefType::get(peek.getType()),
                              peek.getParameterAttr());
    Value buffer = allocate(peek.getType(), getSizes(ref));
    PeekIntoOp::create(builder, peek.getTagAttr(), peek.getParameterAttr(),
                       buffer);
    peek.replaceAllUsesWith(asTensor(buffer, peek.getType()));
  }

  /// Replaces the result of a lookup or `ballast.keys` by a new buffer, which
  /// has as many rows as `operand`. Returns the buffer, and leaves the builder
  /// where the op that fills it belongs.
  Value replaceByBuffer(TypedValue<RankedTensorType> result, Value operand) {
    RankedTensorType type = result.getType();
    Sizes sizes;
    if (type.isDynamicDim(0))
      sizes.push_back(tensor::DimOp::create(builder, operand, 0).getResult());
    Value buffer = allocate(type, sizes);
    Value tensor = asTensor(buffer, type);
    result.replaceAllUsesWith(tensor);
    builder.setInsertionPoint(tensor.getDefiningOp());
    return buffer;
  }

  void rewrite(LookupOp lookup) {
    Value keys = lookup.getKeys();
    Value rows = replaceByBuffer(lookup.getRows(), keys);
    LookupIntoOp::create(builder, lookup.getParameterAttr(),
                         keys ? asBuffer(keys) : Value(),
                         lookup.getListedAttr(), rows);
  }

  void rewrite(KeysOp op) {
    Value keys = replaceByBuffer(op.getKeys(), op.getRows());
    KeysIntoOp::create(builder, op.getParameterAttr(), asBuffer(op.getRows()),
                       keys);
  }

  void rewrite(RedistributeOp op) {
    RankedTensorType type = op.getType();
    Value target =
        allocate(type, getAsOpFoldResult(tensor::createDynamicDimValues(
                           builder, op.getLoc(), op.getSource())));
    RedistributeIntoOp::create(builder, asBuffer(op.getSource()), target,
                               op.getWholeAttr(), op.getFromAttr(),
                               op.getToAttr());
    op.replaceAllUsesWith(asTensor(target, type));
  }
};
} // namespace

StoreOp ballast::buildStore(InplaceOp write) {
  return AccessRewriter{{write.getLoc(), write}, /*bufferizesNext=*/true}
      .rewrite(write);
}

void ballast::copyAccessesThroughBuffers(ModuleOp module, bool bufferizesNext,
                                         bool keepSwaps) {
  module.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (!isa_and_present<BallastDialect>(op->getDialect()) ||
        (keepSwaps && isa<SwapOp>(op)))
      return;
    if (isOpTriviallyDead(op))
      return op->erase();
    AccessRewriter access{{op->getLoc(), op}, bufferizesNext};
    llvm::TypeSwitch<Operation *>(op)
        .Case<VarOp, ReadOp, InplaceOp, SwapOp, PeekOp, RowsOp, LookupOp,
              KeysOp, RedistributeOp>([&](auto concrete) {
          access.rewrite(concrete);
          op->erase();
        })
        .Case<SliceOp, ReshapeOp, RowsFromOp, StridedOp>(
            [&](Operation *view) { access.requireSource(view); });
  });
}
