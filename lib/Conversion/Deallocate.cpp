//===- Deallocate.cpp - Freeing temporary buffers -------------------------===//

#include "LoweringDialects.h"
#include "ballast/Conversion/Passes.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"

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

/// Moves `dealloc` up to the last op of its block that may use the buffer, so
/// that the temporaries of a long block are not all alive at once. Upstream's
/// pass for this follows scalar results too, past the terminator.
static void hoistToLastUse(memref::DeallocOp dealloc) {
  Block *block = dealloc->getBlock();
  Operation *last = dealloc.getMemref().getDefiningOp<memref::AllocOp>();
  if (!last || last->getBlock() != block)
    return;
  SetVector<Operation *> users;
  users.insert(last);
  for (size_t next = 0; next != users.size(); ++next) {
    for (Value result : users[next]->getResults()) {
      if (!isa<BaseMemRefType>(result.getType()))
        continue;
      for (Operation *user : result.getUsers()) {
        Operation *inBlock = block->findAncestorOpInBlock(*user);
        // An address may be used at any time.
        if (!inBlock || inBlock->hasTrait<OpTrait::IsTerminator>() ||
            isa<memref::ExtractAlignedPointerAsIndexOp,
                UnrealizedConversionCastOp>(user))
          return;
        if (inBlock != dealloc && users.insert(inBlock) &&
            last->isBeforeInBlock(inBlock))
          last = inBlock;
      }
    }
  }
  if (last->isBeforeInBlock(dealloc))
    dealloc->moveAfter(last);
}

namespace {
struct DeallocatePass : ballast::impl::DeallocateBase<DeallocatePass> {
  void runOnOperation() override {
    if (failed(deallocate(getOperation())))
      signalPassFailure();
  }

  LogicalResult deallocate(ModuleOp module) {
    if (failed(runOn(module, createOwnershipBasedBufferDeallocationPass())))
      return failure();
    ballast::simplify(module);
    if (failed(runOn(module, createBufferDeallocationSimplificationPass())))
      return failure();
    module.walk(lowerIfSimple);
    module.walk(lowerIfDense);
    ballast::simplify(module);
    module.walk(hoistToLastUse);
    return success();
  }

  LogicalResult runOn(Operation *op, std::unique_ptr<Pass> pass) {
    OpPassManager passes(op->getName());
    passes.addPass(std::move(pass));
    return runPipeline(passes, op);
  }
};
} // namespace
