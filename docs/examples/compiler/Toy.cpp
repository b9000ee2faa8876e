//===- Toy.cpp - How each op joins in -------------------------------------===//

#include "Toy.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/OpImplementation.h"

using namespace mlir;
using namespace toy;

#include "ToyDialect.cpp.inc"

#define GET_OP_CLASSES
#include "ToyOps.cpp.inc"

void ToyDialect::initialize() {
  addOperations<AccumulateOp, RepeatOp, RowOp, YieldOp>();
}

// An in-place op says what it writes, and what it computes on values.

bool AccumulateOp::writesThrough(OpOperand &operand) {
  return &operand == &getTargetMutable();
}

FailureOr<SmallVector<Value>> AccumulateOp::buildValues(OpBuilder &builder,
                                                        ValueRange operands) {
  Adaptor tensors(operands, *this);
  return SmallVector<Value>{arith::AddFOp::create(
      builder, getLoc(), tensors.getTarget(), tensors.getSource())};
}

// A view op spells itself in Ballast's views.

FailureOr<SmallVector<Value>> RowOp::buildViews(OpBuilder &builder) {
  RankedTensorType matrix = ballast::getReferencedType(getMatrix());
  if (matrix.getRank() != 2 || matrix.isDynamicDim(1))
    return emitOpError("needs a matrix whose rows have a static length");
  return SmallVector<Value>{ballast::SliceOp::create(
      builder, getLoc(), getType(), getMatrix(), /*offsets=*/getIndex(),
      /*sizes=*/{}, /*strides=*/{},
      /*static_offsets=*/{ShapedType::kDynamic, 0},
      /*static_sizes=*/{1, matrix.getDimSize(1)}, /*static_strides=*/{1, 1})};
}

// A region op says how control and values flow, as it would for upstream.

OperandRange RepeatOp::getEntrySuccessorOperands(RegionSuccessor) {
  return getInitial();
}

void RepeatOp::getSuccessorRegions(
    RegionBranchPoint, SmallVectorImpl<RegionSuccessor> &successors) {
  successors.emplace_back(&getRegion(), getRegion().getArguments());
  successors.emplace_back(getOperation(), getResults());
}
