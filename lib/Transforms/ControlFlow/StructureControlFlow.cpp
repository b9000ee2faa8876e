//===- StructureControlFlow.cpp - Branches between blocks become scf ------===//
//
// Upstream's bufferization and deallocation refuse loops made of plain blocks,
// and regions with several exits. This pass leaves only `scf` branches and
// loops: it lowers `affine` ops, lifts each graph of blocks with upstream's
// CFG-to-SCF algorithm, and inlines `scf.execute_region`. A long graph is cut
// into short ones first (CutGraphs.cpp).
//
//     cf.cond_br %c, ^then, ^end(%x)        %r = scf.if %c {
//   ^then:                                    %y = ...
//     %y = ...                        =>      scf.yield %y
//     cf.br ^end(%y)                        } else {
//   ^end(%r):                                 scf.yield %x
//                                           }
//
//===----------------------------------------------------------------------===//

#include "Analysis/Traversal.h"
#include "ControlFlow.h"
#include "Transforms/TensorDialects.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ControlFlowToSCF/ControlFlowToSCF.h"
#include "mlir/Dialect/Affine/Transforms/Transforms.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/RegionUtils.h"

namespace ballast {
#define GEN_PASS_DEF_STRUCTURECONTROLFLOW
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

Value ballast::buildPlaceholder(OpBuilder &builder, Location loc, Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return ub::PoisonOp::create(builder, loc, type);
  SmallVector<Value> sizes(tensor.getNumDynamicDims(),
                           arith::ConstantIndexOp::create(builder, loc, 0));
  return tensor::EmptyOp::create(builder, loc, tensor, sizes);
}

namespace {
struct Lifting : ControlFlowToSCFTransformation {
  Value getUndefValue(Location loc, OpBuilder &builder, Type type) override {
    Value placeholder = buildPlaceholder(builder, loc, type);
    if (isa<RankedTensorType>(type))
      placeholders.insert(placeholder);
    return placeholder;
  }

  DenseSet<Value> placeholders;
};
} // namespace

void ballast::replaceWithBlock(Block &block) {
  Operation *op = block.getParentOp(), *yield = block.getTerminator();
  IRRewriter rewriter(op);
  rewriter.inlineBlockBefore(&block, op);
  rewriter.replaceOp(op, yield->getOperands());
  rewriter.eraseOp(yield);
}

/// Applies the patterns of upstream's `lower-affine`.
static LogicalResult lowerAffine(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  populateAffineToStdConversionPatterns(patterns);
  populateAffineToVectorConversionPatterns(patterns);
  affine::populateAffineExpandIndexOpsPatterns(patterns);
  ConversionTarget target(*module.getContext());
  target.addLegalDialect("arith", "memref", "scf", "vector");
  return applyPartialConversion(module, target, std::move(patterns));
}

static LogicalResult liftBlocks(func::FuncOp function, unsigned maxBlocks) {
  IRRewriter rewriter(function.getContext());
  (void)eraseUnreachableBlocks(rewriter, function->getRegions());
  function.walk(numberCases);
  function.walk([&](Operation *op) {
    for (Region &region : op->getRegions())
      cutLongGraph(region, maxBlocks);
  });
  Lifting lifting;
  WalkResult result = function.walk([&](Operation *op) {
    for (Region &region : op->getRegions()) {
      DominanceInfo dominance;
      if (failed(transformCFGToSCF(region, lifting, dominance)))
        return WalkResult::interrupt();
    }
    if (auto execute = dyn_cast<scf::ExecuteRegionOp>(op);
        execute && execute.getRegion().hasOneBlock())
      replaceWithBlock(execute.getRegion().front());
    return WalkResult::advance();
  });
  if (result.wasInterrupted())
    return failure();
  mergePlaceholders(function, lifting.placeholders);
  return success();
}

LogicalResult ballast::structureControlFlow(ModuleOp module,
                                            unsigned maxBlocks) {
  if (failed(verifyNesting(module)) || failed(lowerAffine(module)))
    return failure();
  for (auto function : module.getOps<func::FuncOp>())
    if (failed(liftBlocks(function, maxBlocks)))
      return failure();
  return success();
}

namespace {
struct StructureControlFlowPass
    : ballast::impl::StructureControlFlowBase<StructureControlFlowPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    createLowerAffinePass()->getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (failed(structureControlFlow(getOperation(), maxBlocks)))
      signalPassFailure();
  }
};
} // namespace
