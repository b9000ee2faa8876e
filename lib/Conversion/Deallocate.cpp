//===- Deallocate.cpp - Freeing temporary buffers -------------------------===//

#include "LoweringDialects.h"
#include "ballast/Conversion/Passes.h"

#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace ballast {
#define GEN_PASS_DEF_DEALLOCATE
#include "ballast/Conversion/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace mlir::bufferization;

/// Lowers a deallocation that needs no alias check.
static void lowerIfSimple(DeallocOp dealloc) {
  if (dealloc.getMemrefs().size() != 1 || !dealloc.getRetained().empty())
    return;
  ImplicitLocOpBuilder builder(dealloc.getLoc(), dealloc);
  auto branch = scf::IfOp::create(builder, dealloc.getConditions().front());
  builder.setInsertionPointToStart(branch.thenBlock());
  memref::DeallocOp::create(builder, dealloc.getMemrefs().front());
  dealloc.erase();
}

static void lowerIfDense(CloneOp clone) {
  auto type = dyn_cast<MemRefType>(clone.getType());
  if (!type || !type.getLayout().isIdentity())
    return;
  ImplicitLocOpBuilder builder(clone.getLoc(), clone);
  Value copy = memref::AllocOp::create(
      builder, memref::getMixedSizes(builder, clone.getLoc(), clone.getInput()),
      type.getElementType());
  memref::CopyOp::create(builder, clone.getInput(), copy);
  clone.replaceAllUsesWith(builder.createOrFold<memref::CastOp>(type, copy));
  clone.erase();
}

/// Whether a buffer may be used through an address, after its last use as such.
static bool takesAddresses(func::FuncOp function) {
  return function
      .walk([](memref::ExtractAlignedPointerAsIndexOp) {
        return WalkResult::interrupt();
      })
      .wasInterrupted();
}

namespace {
struct DeallocatePass : ballast::impl::DeallocateBase<DeallocatePass> {
  void runOnOperation() override {
    if (failed(deallocate(getOperation())))
      signalPassFailure();
  }

  LogicalResult deallocate(ModuleOp module) {
    OpPassManager insert(ModuleOp::getOperationName());
    insert.addPass(createOwnershipBasedBufferDeallocationPass());
    insert.addPass(createCanonicalizerPass());
    insert.addPass(createBufferDeallocationSimplificationPass());
    if (failed(runPipeline(insert, module)))
      return failure();
    module.walk(lowerIfSimple);
    module.walk(lowerIfDense);

    OpPassManager shorten(func::FuncOp::getOperationName());
    shorten.addPass(createCanonicalizerPass());
    shorten.addPass(createOptimizeAllocationLivenessPass());
    for (auto function : module.getOps<func::FuncOp>())
      if (!takesAddresses(function) && failed(runPipeline(shorten, function)))
        return failure();
    return success();
  }
};
} // namespace
