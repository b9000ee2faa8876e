//===- BufferUses.cpp - What ops do with their tensors' buffers -----------===//

#include "BufferUses.h"

#include "Analysis/Traversal.h"
#include "Transforms/Support/Destinations.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace ballast;
using namespace mlir::bufferization;

OneShotBufferizationOptions ballast::getBufferizationOptions() {
  OneShotBufferizationOptions options;
  options.bufferizeFunctionBoundaries = true;
  options.setFunctionBoundaryTypeConversion(LayoutMapOption::IdentityLayoutMap);
  return options;
}

void BufferUses::describe(StringAttr callee, CalleeUses uses) {
  for (unsigned argument : llvm::seq(uses.reads.size()))
    returnedAs.erase({callee, argument});
  for (auto [number, result] : llvm::enumerate(uses.results))
    for (unsigned argument : result.arguments)
      returnedAs[{callee, argument}].push_back(number);
  callees[callee] = std::move(uses);
}

const CalleeUses *BufferUses::findCallee(CallOpInterface call) const {
  auto found = callees.find(getCalleeName(call));
  return found == callees.end() ? nullptr : &found->second;
}

bool BufferUses::needsElements(OpOperand &use) const {
  Operation *op = use.getOwner();
  if (auto call = dyn_cast<CallOpInterface>(op)) {
    const CalleeUses *callee = findCallee(call);
    return !callee || callee->reads[use.getOperandNumber()];
  }
  if (auto structured = dyn_cast<linalg::LinalgOp>(op);
      structured && structured.isDpsInit(&use))
    return !isOverwritten(use);
  // Upstream would follow the initial values of a loop through its whole body,
  // which is slow. And it takes a masked `vector.transfer_write`, or one of a
  // single row, to overwrite all of a tensor.
  if (isa<LoopLikeOpInterface, tensor::ParallelInsertSliceOp>(op) ||
      isa<vector::TransferWriteOp, tensor::ExtractSliceOp>(op))
    return !isOverwritten(use);
  return state.bufferizesToMemoryRead(use) || state.bufferizesToAliasOnly(use);
}

bool BufferUses::writes(OpOperand &use) const {
  if (auto call = dyn_cast<CallOpInterface>(use.getOwner())) {
    const CalleeUses *callee = findCallee(call);
    return !callee || callee->writes[use.getOperandNumber()];
  }
  return state.bufferizesToMemoryWrite(use);
}

bool BufferUses::isWritable(OpResult result) const {
  if (isa<CallOpInterface>(result.getOwner()))
    return true;
  auto op = state.getOptions().dynCastBufferizableOp(result);
  return op && op.isWritable(result, state);
}

AliasingOpOperandList BufferUses::getSources(OpResult result) const {
  auto call = dyn_cast<CallOpInterface>(result.getOwner());
  if (!call)
    return state.getAliasingOpOperands(result);
  const CalleeUses *callee = findCallee(call);
  if (!callee)
    return bufferization::detail::unknownGetAliasingOpOperands(result);
  AliasingOpOperandList sources;
  const CalleeUses::Result &returned =
      callee->results[result.getResultNumber()];
  for (unsigned argument : returned.arguments)
    sources.addAlias({&call->getOpOperand(argument),
                      returned.isArgument ? BufferRelation::Equivalent
                                          : BufferRelation::Unknown,
                      /*isDefinite=*/returned.isArgument});
  return sources;
}

AliasingValueList BufferUses::getAliases(OpOperand &use) const {
  auto call = dyn_cast<CallOpInterface>(use.getOwner());
  if (!call)
    return state.getAliasingValues(use);
  SmallVector<OpResult> candidates;
  if (findCallee(call))
    for (unsigned number :
         returnedAs.lookup({getCalleeName(call), use.getOperandNumber()}))
      candidates.push_back(call->getResult(number));
  else
    llvm::append_range(candidates, call->getResults());
  AliasingValueList aliases;
  for (OpResult result : candidates)
    if (isa<TensorType>(result.getType()))
      for (const AliasingOpOperand &source : getSources(result))
        if (source.opOperand == &use)
          aliases.addAlias({result, source.relation, source.isDefinite});
  return aliases;
}
