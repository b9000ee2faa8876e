//===- Destinations.cpp - The buffer that a value is computed in ----------===//

#include "Destinations.h"

#include "TiledLoops.h"
#include "ballast/IR/Dialect.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/CallInterfaces.h"

using namespace mlir;
using namespace ballast;

/// Whether `value` has exactly one use, not counting queries of its sizes and
/// the slices and vectors through which its tiles are updated.
static bool hasOneUseOfElements(Value value) {
  return llvm::hasNItems(value.user_begin(), value.user_end(), 1,
                         [](Operation *user) {
                           return !isa<tensor::DimOp, tensor::ExtractSliceOp,
                                       vector::TransferReadOp>(user);
                         });
}

/// The operands whose buffer `result` may end up in. They belong to its op, or
/// to the terminators of that op's regions.
static SmallVector<OpOperand *, 2> getSources(OpResult result) {
  Operation *op = result.getOwner();
  SmallVector<OpOperand *, 2> sources;
  if (auto styled = dyn_cast<DestinationStyleOpInterface>(op)) {
    sources.push_back(styled.getTiedOpOperand(result));
  } else if (auto invoke = dyn_cast<InvokeOp>(op)) {
    if (OpOperand *output = invoke.getTiedOperand(result))
      sources.push_back(output);
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    sources.push_back(loop.getTiedLoopInit(result));
  } else if (isa<scf::IfOp, scf::IndexSwitchOp>(op)) {
    for (Region &region : op->getRegions())
      sources.push_back(
          &region.front().back().getOpOperand(result.getResultNumber()));
  } else if (isa<tensor::CastOp, tensor::CollapseShapeOp,
                 tensor::ExpandShapeOp>(op)) {
    sources.push_back(&op->getOpOperand(0));
  } else if (isa<arith::SelectOp, CallOpInterface, scf::WhileOp>(op)) {
    for (OpOperand &operand : op->getOpOperands())
      if (operand.get().getType() == result.getType())
        sources.push_back(&operand);
  }
  return sources;
}

/// Whether `destination` is in one arm of an `scf.if`, and the other arm yields
/// that tensor as it is. The op is then a conditional update of it.
static bool updatesConditionally(OpOperand &destination) {
  auto branch = dyn_cast<scf::IfOp>(destination.getOwner()->getParentOp());
  return branch && llvm::any_of(branch->getRegions(), [&](Region &arm) {
           return !arm.empty() &&
                  &arm != destination.getOwner()->getParentRegion() &&
                  llvm::is_contained(arm.front().back().getOperands(),
                                     destination.get());
         });
}

Destinations Destinations::find(Value value,
                                function_ref<bool(Operation *)> within) {
  Destinations found;
  auto type = cast<RankedTensorType>(value.getType());
  auto last = dyn_cast<OpResult>(value);
  if (!last || !within(last.getOwner()))
    return found;

  // The flag tells whether the result may move to another buffer: nothing else
  // uses it, and its shape is known to be that of `value`.
  SmallVector<std::pair<OpResult, bool>> worklist = {{last, true}};
  llvm::SmallDenseSet<Value> seen;
  while (!worklist.empty()) {
    auto [result, mayMove] = worklist.pop_back_val();
    // A loop that only updates tiles has a destination too.
    auto loop = dyn_cast<scf::ForOp>(result.getOwner());
    bool isStyled =
        isa<DestinationStyleOpInterface, InvokeOp>(result.getOwner()) ||
        (loop && findTileWrites(*loop.getTiedLoopInit(result)));
    mayMove &=
        isStyled || type.hasStaticShape() || isa<scf::IfOp>(result.getOwner());
    for (OpOperand *source : getSources(result)) {
      auto next = dyn_cast<OpResult>(source->get());
      bool isFree = isOverwritten(*source) ||
                    (isStyled && next && isa<tensor::EmptyOp>(next.getOwner()));
      // A link in a chain of conditional updates stays with the link before.
      if (next && within(next.getOwner()) && updatesConditionally(*source))
        isFree = false;
      if (isFree && mayMove && source->get().getType() == type)
        found.free.push_back(source);
      else if (!next || !within(next.getOwner()))
        found.earlier.push_back(source);
      else if (seen.insert(next).second)
        worklist.emplace_back(next, mayMove && hasOneUseOfElements(next));
    }
  }
  return found;
}

Value ballast::getSplatElement(OpBuilder &builder, Value tensor) {
  if (auto splat = tensor.getDefiningOp<tensor::SplatOp>())
    return splat.getInput();
  if (auto fill = tensor.getDefiningOp<linalg::FillOp>())
    return fill.value().getType() == getElementTypeOrSelf(tensor) ? fill.value()
                                                                  : Value();
  SplatElementsAttr constant;
  if (!matchPattern(tensor, m_Constant(&constant)) ||
      !constant.getElementType().isSignlessIntOrIndexOrFloat())
    return {};
  return arith::ConstantOp::create(builder, tensor.getLoc(),
                                   constant.getSplatValue<TypedAttr>());
}
