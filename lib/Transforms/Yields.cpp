//===- Yields.cpp - What One-Shot Bufferize assumes of yielded tensors ----===//

#include "Yields.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace ballast;
using namespace mlir::bufferization;

static void separate(Operation *terminator, const OneShotAnalysisState &state) {
  Region *body = terminator->getParentRegion();
  DenseSet<Value> taken;
  for (OpOperand &operand : terminator->getOpOperands()) {
    Value value = operand.get();
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!type)
      continue;
    // The analysis has not seen the copies that it asked for.
    auto copy = value.getDefiningOp<AllocTensorOp>();
    if (copy && copy.getCopy() && value.hasOneUse() &&
        copy->getParentRegion() == body)
      continue;

    SmallVector<Value> aliases = {value};
    state.applyOnAliases(value, [&](Value alias) { aliases.push_back(alias); });
    bool isShared = llvm::any_of(aliases, [&](Value alias) {
      return taken.contains(alias) ||
             !body->isAncestor(alias.getParentRegion()) ||
             (isa<OpResult>(alias) && !state.isWritable(alias));
    });
    if (!isShared) {
      taken.insert_range(aliases);
      continue;
    }
    OpBuilder builder(terminator);
    operand.set(AllocTensorOp::create(builder, terminator->getLoc(), type,
                                      ValueRange(), value));
  }
}

void ballast::separateYieldedBuffers(ModuleOp module,
                                     const ParameterEffects &effects,
                                     const OneShotAnalysisState &state) {
  module.walk([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      separate(loop.getBody()->getTerminator(), state);
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      separate(loop.getYieldOp(), state);
    auto function = dyn_cast_if_present<FunctionOpInterface>(op->getParentOp());
    if (function && op->hasTrait<OpTrait::ReturnLike>() &&
        effects.isUsed(function))
      separate(op, state);
  });
}
