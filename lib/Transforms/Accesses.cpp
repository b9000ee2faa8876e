//===- Accesses.cpp - Accesses that stay in memory ------------------------===//

#include "ViewPaths.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ballast;

namespace {
/// Builds the copies that stand for one access.
struct Access {
  OpBuilder builder;
  Location loc;
  bool bufferizesNext;

  Sizes getSizes(Value ref) {
    Sizes sizes;
    for (auto [dim, size] : llvm::enumerate(getReferencedType(ref).getShape()))
      sizes.push_back(ShapedType::isStatic(size)
                          ? OpFoldResult(builder.getIndexAttr(size))
                          : DimOp::create(builder, loc, ref, dim).getResult());
    return sizes;
  }

  Value allocateFor(Value ref) {
    return memref::AllocOp::create(builder, loc,
                                   getBufferType(cast<RefType>(ref.getType())),
                                   decomposeMixedValues(getSizes(ref)).second);
  }

  Value asTensor(Value buffer, Value ref) {
    return bufferization::ToTensorOp::create(builder, loc,
                                             getReferencedType(ref), buffer,
                                             /*restrict=*/true,
                                             /*writable=*/true);
  }

  void require(Value ref) {
    if (!isa_and_present<VarOp, AllocOp>(ref.getDefiningOp()))
      RequireOp::create(builder, loc, ref);
  }

  void checkShape(Value ref, ArrayRef<OpFoldResult> sizes) {
    checkSameShape(builder, loc, cast<RefType>(ref.getType()), getSizes(ref),
                   sizes);
  }

  Value load(Value ref) {
    Value buffer = allocateFor(ref);
    LoadOp::create(builder, loc, ref, buffer);
    return buffer;
  }

  /// A dense buffer that holds `tensor`, only to be read.
  Value asBuffer(Value tensor) {
    auto type = cast<RankedTensorType>(tensor.getType());
    auto dense = MemRefType::get(type.getShape(), type.getElementType());
    if (bufferizesNext)
      return bufferization::ToBufferOp::create(builder, loc, dense, tensor,
                                               /*read_only=*/true);
    Value buffer = memref::AllocOp::create(
        builder, loc, tensor::getMixedSizes(builder, loc, tensor),
        type.getElementType());
    bufferization::MaterializeInDestinationOp::create(
        builder, loc, Type(), tensor, buffer, /*restrict=*/false,
        /*writable=*/true);
    return buffer;
  }

  void store(Value tensor, Value ref) {
    StoreOp::create(builder, loc, asBuffer(tensor), ref);
  }

  /// With no value a parameter's sizes are 0, and the bounds would be blamed.
  void requireSource(Operation *view) {
    Value source = view->getOperand(0);
    auto previous = dyn_cast_if_present<RequireOp>(view->getPrevNode());
    builder.setInsertionPoint(view);
    if (!getReferencedType(source).hasStaticShape() &&
        !(previous && previous.getRef() == source))
      require(source);
  }

  void rewrite(RowsOp rows) {
    auto view =
        RowsFromOp::create(builder, loc, rows.getType(), rows.getSource(),
                           asBuffer(rows.getIndices()));
    requireSource(view);
    rows.replaceAllUsesWith(view.getResult());
  }

  void rewrite(VarOp var) {
    Value ref = AllocOp::create(
        builder, loc, var.getType(),
        decomposeMixedValues(tensor::getMixedSizes(builder, loc, var.getInit()))
            .second);
    store(var.getInit(), ref);
    var.replaceAllUsesWith(ref);
  }

  void rewrite(ReadOp read) {
    if (!read.getUnchecked())
      require(read.getRef());
    read.replaceAllUsesWith(asTensor(load(read.getRef()), read.getRef()));
  }

  void rewrite(InplaceOp write) {
    if (!write.getUnchecked()) {
      require(write.getRef());
      if (!write.getValue().getType().hasStaticShape())
        checkShape(write.getRef(),
                   tensor::getMixedSizes(builder, loc, write.getValue()));
    }
    store(write.getValue(), write.getRef());
  }

  void rewrite(SwapOp swap) {
    require(swap.getFirst());
    require(swap.getSecond());
    checkShape(swap.getFirst(), getSizes(swap.getSecond()));
    Value first = load(swap.getFirst());
    Value second = load(swap.getSecond());
    StoreOp::create(builder, loc, second, swap.getFirst());
    StoreOp::create(builder, loc, first, swap.getSecond());
  }

  void rewrite(PeekOp peek) {
    Value ref = GetOp::create(builder, loc, RefType::get(peek.getType()),
                              peek.getParameterAttr());
    Value buffer = allocateFor(ref);
    PeekIntoOp::create(builder, loc, peek.getTagAttr(), peek.getParameterAttr(),
                       buffer);
    peek.replaceAllUsesWith(asTensor(buffer, ref));
  }
};
} // namespace

void ballast::copyAccessesThroughBuffers(ModuleOp module, bool bufferizesNext,
                                         bool keepSwaps) {
  module.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (!isa_and_present<BallastDialect>(op->getDialect()) ||
        (keepSwaps && isa<SwapOp>(op)))
      return;
    if (isOpTriviallyDead(op))
      return op->erase();
    Access access{OpBuilder(op), op->getLoc(), bufferizesNext};
    llvm::TypeSwitch<Operation *>(op)
        .Case<VarOp, ReadOp, InplaceOp, SwapOp, PeekOp, RowsOp>(
            [&](auto concrete) {
              access.rewrite(concrete);
              op->erase();
            })
        .Case<SliceOp, ReshapeOp, RowsFromOp, StridedOp>(
            [&](Operation *view) { access.requireSource(view); });
  });
}
