//===- DecomposeOps.cpp - Fewer ops for the later passes to know ----------===//
//
// `ballast-decompose-ops` runs before the checks are inserted. So the ops that
// it builds are checked, updated in place and lowered like any others, and the
// ops that it replaces need none of that for themselves. TensorOps.cpp and
// VectorOps.cpp have the rewrites.
//
//===----------------------------------------------------------------------===//

#include "Decompose.h"
#include "Transforms/TensorDialects.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace ballast {
#define GEN_PASS_DEF_DECOMPOSEOPS
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

static bool isScalable(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector && vector.isScalable();
}

namespace {
struct DecomposeOpsPass : ballast::impl::DecomposeOpsBase<DecomposeOpsPass> {
  void runOnOperation() override {
    bool mayHaveChanged = false;
    auto visit = [&](Operation *op) -> WalkResult {
      if (llvm::any_of(op->getResultTypes(), isScalable) ||
          llvm::any_of(op->getOperandTypes(), isScalable))
        return emitError(op->getLoc(), "scalable vectors have no lowering; "
                                       "vectorize with fixed sizes");
      if (!isa_and_present<vector::VectorDialect>(op->getDialect())) {
        mayHaveChanged |= decomposeTensorOp(op);
        return success();
      }
      mayHaveChanged = true;
      return isa<vector::MaskOp>(op->getParentOp()) ? success()
                                                    : decomposeVectorOp(op);
    };
    if (getOperation().walk(visit).wasInterrupted())
      return signalPassFailure();
    if (!mayHaveChanged)
      markAllAnalysesPreserved();
  }
};
} // namespace
