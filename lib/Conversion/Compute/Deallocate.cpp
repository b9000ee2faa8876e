//===- Deallocate.cpp - The end of deallocation ---------------------------===//
//
// `ballast-free-buffers` (FreeBuffers.cpp) leaves clones, and conditions of
// ownership that are mostly constants. `ballast-finish-deallocation` lowers the
// former and folds the latter. This file also has the pass `ballast-simplify`,
// which Transforms/Bufferize/Simplify.cpp describes.
//
//===----------------------------------------------------------------------===//

#include "Conversion/LoweringDialects.h"
#include "ballast/Conversion/Passes.h"
#include "ballast/Transforms/Passes.h"

namespace ballast {
#define GEN_PASS_DEF_FINISHDEALLOCATION
#define GEN_PASS_DEF_SIMPLIFY
#include "ballast/Conversion/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace mlir::bufferization;

/// Lowers a clone with the identity layout to an allocation and a copy.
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

namespace {
struct SimplifyPass : ballast::impl::SimplifyBase<SimplifyPass> {
  void runOnOperation() override { ballast::simplify(getOperation()); }
};

struct FinishDeallocationPass
    : ballast::impl::FinishDeallocationBase<FinishDeallocationPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    module.walk(lowerIfDense);
    if (simplifies)
      ballast::simplify(module);
  }
};
} // namespace
