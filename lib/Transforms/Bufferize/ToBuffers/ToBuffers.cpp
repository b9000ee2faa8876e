//===- ToBuffers.cpp - Rewriting tensors as memrefs -----------------------===//
//
// `ballast-tensors-to-buffers` gives each op the buffers of its operands, and
// decides nothing. Ballast rewrites the `scf` ops that carry tensors
// (CarriedBuffers.cpp), and upstream's `BufferizableOpInterface` all others:
//
//   %u = tensor.insert %x into %t[%i]   =>   memref.store %x, %t[%i]
//
// `ballast-drop-returned-arguments` then removes each result of a private
// function that has turned out to be one of its arguments. Deallocation would
// otherwise copy that buffer at the return.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Traversal.h"
#include "CarriedBuffers.h"
#include "Transforms/Bufferize/Explain/CopyReason.h"
#include "Transforms/Bufferize/InPlace/BufferUses.h"
#include "Transforms/Bufferize/UpstreamWorkarounds.h"
#include "Transforms/TensorDialects.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace ballast {
#define GEN_PASS_DEF_DROPRETURNEDARGUMENTS
#define GEN_PASS_DEF_TENSORSTOBUFFERS
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;
using namespace mlir::bufferization;

/// `ballast-drop-returned-arguments` goes over the module at most this often.
static constexpr unsigned kMaxRounds = 8;

/// Tells the copies that the program spells out from those that a rewrite adds.
static void markIfMove(Operation *op) {
  if (isa<MaterializeInDestinationOp, memref::CopyOp, tensor::ConcatOp,
          tensor::InsertSliceOp, tensor::PadOp, tensor::ParallelInsertSliceOp>(
          op) &&
      !CopyReason::find(op))
    op->setLoc(CopyReason{CopyReason::Kind::Moved}.attachTo(op->getLoc()));
}

/// Whether functions are named only by calls, so that their types may change.
static bool callsAreDirect(ModuleOp module) {
  FunctionUses uses(module);
  return llvm::none_of(module.getOps<FunctionOpInterface>(),
                       [&](auto each) { return uses.getIndirectUse(each); });
}

/// How many of the buffers that private functions return come straight out of a
/// loop, a branch or a call.
static size_t countHandedOnResults(ModuleOp module) {
  size_t count = 0;
  for (auto function : module.getOps<FunctionOpInterface>())
    if (!function.isPublic())
      for (Block &block : function.getFunctionBody())
        count += llvm::count_if(block.back().getOperands(), [](Value result) {
          return isa<BaseMemRefType>(result.getType()) &&
                 isa_and_present<CallOpInterface, RegionBranchOpInterface>(
                     result.getDefiningOp());
        });
  return count;
}

namespace {
struct TensorsToBuffersPass
    : ballast::impl::TensorsToBuffersBase<TensorsToBuffersPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    module.walk(markIfMove);
    OneShotBufferizationOptions options = getBufferizationOptions();
    BufferizationState state;
    auto bufferize = [&] {
      return hideParameters(
          module, [&] { return bufferizeModuleOp(module, options, state); });
    };
    if (failed(carryBuffers(module, options, state)) ||
        failed(copyWhereCastsAreNotDense(module, bufferize)))
      return signalPassFailure();
    dropDimsAfterSubviews(module);
  }
};

struct DropReturnedArgumentsPass
    : ballast::impl::DropReturnedArgumentsBase<DropReturnedArgumentsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!callsAreDirect(module))
      return;
    // A function is seen to return its argument only once the loops and calls
    // that hand the buffer on no longer do. Each round settles a level of
    // calls.
    size_t left = countHandedOnResults(module);
    for (unsigned round : llvm::seq(kMaxRounds)) {
      if (left != 0)
        simplify(module);
      if (failed(dropEquivalentBufferResults(module)))
        return signalPassFailure();
      size_t before = std::exchange(left, countHandedOnResults(module));
      if (left == 0 || (left >= before && round != 0))
        return;
    }
  }
};
} // namespace
