//===- CopyAtEveryWrite.cpp - Bufferization with no analysis --------------===//
//
// `ballast-copy-at-every-write` is the reference lowering's stand-in for
// `ballast-place-tensors`, and its oracle. Every access copies, and so does
// every op that writes a destination, whether or not the old tensor is needed
// again:
//
//                                       %c = alloc_tensor() copy(%t)
//   %u = tensor.insert %x into %t  =>   %u = tensor.insert %x into %c
//
//===----------------------------------------------------------------------===//

#include "Analysis/Traversal.h"
#include "BufferUses.h"
#include "SharedOutputs.h"
#include "Transforms/Bufferize/PrepareTensors.h"
#include "Transforms/Support/Tensors.h"
#include "Transforms/TensorDialects.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace ballast {
#define GEN_PASS_DEF_COPYATEVERYWRITE
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

/// Makes all reads of a shared output read its initial value. Every iteration
/// has to see the output as it was before the loop.
static void readOutputsOutside(scf::ForallOp loop) {
  for (auto [output, init] :
       llvm::zip_equal(loop.getRegionIterArgs(), loop.getOutputs()))
    output.replaceUsesWithIf(init, std::not_fn(receivesTile));
}

static LogicalResult copyAtEveryWrite(ModuleOp module) {
  BufferUses uses;
  module.walk(readOutputsOutside);
  DenseSet<StringAttr> defined;
  for (auto function : module.getOps<FunctionOpInterface>())
    if (!function.isExternal())
      defined.insert(function.getNameAttr());
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    // These ops need no copy. Loops and functions of the module only hand a
    // buffer on to ops that copy it themselves, and a parallel insertion writes
    // to an output of its `scf.forall`, which has been copied already.
    auto call = dyn_cast<CallOpInterface>(op);
    if (isa<scf::ForOp, scf::WhileOp, tensor::ParallelInsertSliceOp>(op) ||
        (call && defined.contains(getCalleeName(call))))
      return WalkResult::advance();
    for (OpOperand &use : op->getOpOperands()) {
      if (!isa<TensorType>(use.get().getType()) || !uses.writes(use))
        continue;
      OpBuilder builder(op);
      Value copy = buildInNewBuffer({builder, op->getLoc()}, use.get(),
                                    /*withElements=*/true);
      if (!copy)
        return WalkResult::interrupt();
      use.set(copy);
    }
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

namespace {
struct CopyAtEveryWritePass
    : ballast::impl::CopyAtEveryWriteBase<CopyAtEveryWritePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(verifyPrepared(module)))
      return signalPassFailure();
    copyAccessesThroughBuffers(module, /*bufferizesNext=*/true,
                               /*keepSwaps=*/false);
    if (failed(copyAtEveryWrite(module)))
      signalPassFailure();
  }
};
} // namespace
