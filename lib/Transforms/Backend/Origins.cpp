//===- Origins.cpp - Tracing tensors back through control flow ------------===//

#include "Origins.h"

#include "mlir/Analysis/CallGraph.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/PostOrderIterator.h"

using namespace mlir;
using namespace ballast;

Origins::Origins(ModuleOp module, Step step) {
  const CallGraph calls(module);
  // Callees come first, so that the origins of their results are known at each
  // call.
  for (const CallGraphNode *node : llvm::post_order(&calls)) {
    if (node->isExternal())
      continue;
    node->getCallableRegion()->walk([&](Operation *op) {
      for (OpResult result : op->getResults()) {
        Value earlier = step(result);
        if (!earlier)
          earlier = findThroughControlFlow(result);
        if (earlier)
          origins.insert({result, get(earlier)});
      }
    });
  }
}

/// For a result of a choice, a loop or a call, returns the earlier value that
/// it is related to on every path, or null.
Value Origins::findThroughControlFlow(OpResult result) {
  Operation *op = result.getOwner();
  unsigned number = result.getResultNumber();
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    Value origin = get(select.getTrueValue());
    return origin == get(select.getFalseValue()) &&
                   select.getCondition().getType().isInteger(1)
               ? origin
               : Value();
  }
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    Value origin = get(branch.thenYield().getOperand(number));
    return origin == get(branch.elseYield().getOperand(number)) ? origin
                                                                : Value();
  }
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return get(loop.getYieldedValues()[number]) == loop.getRegionIterArg(number)
               ? loop.getInitArgs()[number]
               : Value();
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    auto entered =
        dyn_cast<BlockArgument>(get(loop.getConditionOp().getArgs()[number]));
    return entered && entered.getOwner() == loop.getBeforeBody() &&
                   get(loop.getYieldedValues()[entered.getArgNumber()]) ==
                       loop.getAfterArguments()[number]
               ? loop.getInits()[entered.getArgNumber()]
               : Value();
  }

  auto call = dyn_cast<func::CallOp>(op);
  if (!call)
    return {};
  auto callee =
      symbols.lookupNearestSymbolFrom<func::FuncOp>(call, call.getCalleeAttr());
  if (!callee.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(callee.front().back()))
    return {};
  auto argument =
      dyn_cast<BlockArgument>(get(callee.front().back().getOperand(number)));
  return argument ? call.getOperand(argument.getArgNumber()) : Value();
}
