//===- LowerRegions.cpp - scf becomes branches, in linear time ------------===//
//
// Upstream lowers an `scf` op by splitting its block, which moves all the ops
// that follow. Its pass goes from the first op to the last, and so takes
// quadratic time on a long block. This pass applies the same patterns from the
// last op to the first, where each split moves only the ops up to the next one.
//
//===----------------------------------------------------------------------===//

#include "Conversion/LoweringDialects.h"
#include "ballast/Conversion/Passes.h"

#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "mlir/Transforms/DialectConversion.h"

namespace ballast {
#define GEN_PASS_DEF_LOWERREGIONS
#include "ballast/Conversion/Passes.h.inc"
} // namespace ballast

using namespace mlir;

namespace {
struct LowerRegionsPass : ballast::impl::LowerRegionsBase<LowerRegionsPass> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet all(context);
    populateSCFToControlFlowConversionPatterns(all);
    patterns = std::move(all);
    return success();
  }

  void runOnOperation() override {
    SmallVector<Operation *> ops, rest;
    getOperation().walk<WalkOrder::PreOrder, ReverseIterator>(
        [&](Operation *op) {
          if (isa<scf::ExecuteRegionOp, scf::ForOp, scf::IfOp,
                  scf::IndexSwitchOp, scf::WhileOp>(op))
            ops.push_back(op);
          if (!isa<scf::ForallOp, scf::ParallelOp>(op))
            return WalkResult::advance();
          rest.push_back(op);
          return WalkResult::skip();
        });
    PatternApplicator applicator(patterns);
    applicator.applyDefaultCostModel();
    PatternRewriter rewriter(&getContext());
    for (Operation *op : ops) {
      rewriter.setInsertionPoint(op);
      if (failed(applicator.matchAndRewrite(op, rewriter))) {
        op->emitOpError("cannot be lowered to branches");
        return signalPassFailure();
      }
    }

    // Parallel loops are lowered by way of other `scf` ops, which takes a
    // driver.
    ConversionTarget target(getContext());
    target.addIllegalOp<scf::ExecuteRegionOp, scf::ForallOp, scf::ForOp,
                        scf::IfOp, scf::IndexSwitchOp, scf::ParallelOp,
                        scf::WhileOp>();
    target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
    if (failed(applyPartialConversion(rest, target, patterns)))
      signalPassFailure();
  }

  FrozenRewritePatternSet patterns;
};
} // namespace
