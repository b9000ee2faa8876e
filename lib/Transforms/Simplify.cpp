//===- Simplify.cpp - The part of canonicalization that is relied on ------===//
//
// The patterns of the tensor, memref and linalg dialects refine dynamic shapes
// and strides into static ones. That gains nothing here, since LLVM propagates
// the same constants, and on empty, reversed or rank-reduced views several of
// them crash or build ops that do not verify. So those are left out.
//
//===----------------------------------------------------------------------===//

#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

static bool isReliedOn(RegisteredOperationName name) {
  return isa<arith::ArithDialect, scf::SCFDialect>(name.getDialect()) ||
         llvm::is_contained({TypeID::get<bufferization::DeallocOp>(),
                             TypeID::get<cf::AssertOp>(),
                             TypeID::get<memref::CopyOp>(),
                             TypeID::get<tensor::DimOp>()},
                            name.getTypeID());
}

void ballast::simplify(ModuleOp module) {
  MLIRContext *context = module.getContext();
  RewritePatternSet patterns(context);
  for (RegisteredOperationName name : context->getRegisteredOperations())
    if (isReliedOn(name))
      name.getCanonicalizationPatterns(patterns, context);
  // This one takes a loop's tensor to keep the shape that it starts with.
  llvm::erase_if(patterns.getNativePatterns(), [](const auto &pattern) {
    return pattern->getDebugName().ends_with("ForOpTensorCastFolder");
  });
  FrozenRewritePatternSet frozen(std::move(patterns));

  // In turns, as a loop argument that is forwarded makes two subviews the same.
  IRRewriter rewriter(context);
  for (auto function : module.getOps<FunctionOpInterface>()) {
    for (bool changed = true; changed;) {
      DominanceInfo dominance;
      eliminateCommonSubExpressions(rewriter, dominance, function);
      changed = false;
      if (failed(
              applyPatternsGreedily(function, frozen,
                                    GreedyRewriteConfig()
                                        .setUseTopDownTraversal()
                                        .setRegionSimplificationLevel(
                                            GreedySimplifyRegionLevel::Normal),
                                    &changed)))
        break;
    }
  }
}
