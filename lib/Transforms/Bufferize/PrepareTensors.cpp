//===- PrepareTensors.cpp - Respelling what bufferization cannot take -----===//
//
// `ballast-prepare-tensors` is the first pass of `ballast-bufferize`. It
// refuses what cannot be bufferized, and rewrites the ops that upstream's
// interfaces do not describe, or would turn into bad code. For example:
//
//   %c = arith.addf %a, %b : tensor<4xf32>
//     =>
//   %c = linalg.generic ins(%a, %b) outs(%a) { arith.addf }
//
//===----------------------------------------------------------------------===//

#include "PrepareTensors.h"
#include "Transforms/ControlFlow/ControlFlow.h"
#include "Transforms/Decompose/Decompose.h"
#include "Transforms/Support/Destinations.h"
#include "Transforms/Support/Tensors.h"
#include "Transforms/TensorDialects.h"
#include "UpstreamWorkarounds.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace ballast {
#define GEN_PASS_DEF_PREPARETENSORS
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;
using namespace mlir::bufferization;

/// A splat constant of more elements than this is filled in at run time.
static constexpr int64_t kLargeSplat = 1 << 16;

/// Upstream cannot lower a `linalg.softmax` on buffers to loops.
static void decomposeSoftmax(linalg::SoftmaxOp softmax) {
  if (!softmax.hasPureTensorSemantics())
    return;
  IRRewriter rewriter(softmax);
  if (auto results = softmax.decomposeOperation(rewriter); succeeded(results))
    rewriter.replaceOp(softmax, *results);
}

/// Replaces a large splat constant by a fill. The constant would become a
/// global, which spells out every element.
static void fillLargeSplat(arith::ConstantOp constant) {
  auto type = dyn_cast<RankedTensorType>(constant.getType());
  if (!type || !type.hasStaticShape() || type.getNumElements() <= kLargeSplat ||
      !constant->getParentOfType<FunctionOpInterface>())
    return;
  IRRewriter rewriter(constant);
  if (Value element = getSplatElement(rewriter, constant))
    rewriter.replaceOpWithNewOp<linalg::FillOp>(
        constant, element, buildEmpty({rewriter, constant.getLoc()}, type));
}

/// Replaces the collapse of a tensor with no elements into one dynamic
/// dimension by an empty tensor. Upstream would give the result a memref type
/// that does not verify.
static void replaceEmptyFlattening(tensor::CollapseShapeOp collapse) {
  RankedTensorType type = collapse.getResultType();
  if (type.getRank() != 1 || type.hasStaticShape() ||
      !llvm::is_contained(collapse.getSrcType().getShape(), 0))
    return;
  IRRewriter rewriter(collapse);
  rewriter.replaceOp(collapse, buildEmpty({rewriter, collapse.getLoc()}, type));
}

/// Takes a vector transfer out of its `vector.mask`, which has no room for a
/// copy, and keeps upstream's folder from dropping its mask.
static WalkResult prepareMaskedTransfer(Operation *op) {
  auto masking = dyn_cast<vector::MaskOp>(op);
  auto transfer = dyn_cast_if_present<VectorTransferOpInterface>(
      masking ? masking.getMaskableOp() : op);
  bool isMasked = transfer && (masking || transfer.getMask());
  return isMasked && !isa<vector::MaskOp>(op->getParentOp())
             ? decomposeVectorOp(op)
             : success();
}

/// Turns ops such as `arith.addf` on tensors into `linalg.generic`, as upstream
/// bufferizes only the latter.
static LogicalResult convertElementwiseOps(ModuleOp module) {
  SmallVector<Operation *> elementwise;
  module.walk([&](Operation *op) {
    // An `arith.select` with a scalar condition is left alone. It picks a whole
    // tensor, and its two tensors need not have the same shape.
    auto select = dyn_cast<arith::SelectOp>(op);
    if (OpTrait::hasElementwiseMappableTraits(op) &&
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>) &&
        (!select || isa<TensorType>(select.getCondition().getType())))
      elementwise.push_back(op);
  });
  return convertToGeneric(elementwise);
}

/// Whether tensors cross control flow that bufferization does not follow.
static bool needsStructure(ModuleOp module) {
  return module
      .walk([](Operation *op) {
        TypeRange types = op->getNumSuccessors() != 0
                              ? TypeRange(op->getOperands())
                              : TypeRange(op->getResults());
        bool isUnfit =
            op->getNumSuccessors() != 0 ||
            isa<affine::AffineForOp, affine::AffineIfOp, scf::ExecuteRegionOp>(
                op);
        return WalkResult(
            failure(isUnfit && llvm::any_of(types, llvm::IsaPred<TensorType>)));
      })
      .wasInterrupted();
}

static LogicalResult verifyTensors(ModuleOp module) {
  if (failed(verifyRecorded(module)))
    return failure();
  // Recording has turned every global that it can into a parameter. A remaining
  // global is refused, because after upstream's bufferization a tensor that was
  // loaded from the global would see later stores.
  if (auto globals = module.getOps<ml_program::GlobalOp>(); !globals.empty())
    return emitError((*globals.begin()).getLoc())
           << "cannot import " << FlatSymbolRefAttr::get(*globals.begin())
           << " as a parameter; make it a ranked tensor that is only loaded "
              "and stored";
  WalkResult result = module.walk([](Operation *op) -> WalkResult {
    if (auto tensor = dyn_cast<ToTensorOp>(op); tensor && !tensor.getRestrict())
      return op->emitOpError("needs 'restrict', the promise that no other "
                             "tensor is made of that buffer");
    if (llvm::none_of(op->getResultTypes(), isCompound))
      return WalkResult::advance();
    return op->emitOpError("is sparse or quantized; run "
                           "'ballast-expand-compounds' and 'ballast-sparsify' "
                           "first");
  });
  return failure(result.wasInterrupted());
}

LogicalResult ballast::verifyPrepared(ModuleOp module) {
  if (failed(verifyTensors(module)))
    return failure();
  if (needsStructure(module))
    return emitError(module.getLoc(), "tensors cross blocks or 'affine' ops; "
                                      "run 'ballast-prepare-tensors' first");
  return success();
}

namespace {
struct PrepareTensorsPass
    : ballast::impl::PrepareTensorsBase<PrepareTensorsPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    createStructureControlFlow()->getDependentDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(verifyTensors(module)) ||
        (needsStructure(module) && failed(structureControlFlow(module))))
      return signalPassFailure();
    module.walk([](Operation *op) { decomposeTensorOp(op); });
    module.walk(decomposeSoftmax);
    module.walk(fillLargeSplat);
    module.walk(replaceEmptyFlattening);
    turnReversedSlices(module);
    if (module.walk(prepareMaskedTransfer).wasInterrupted() ||
        failed(convertElementwiseOps(module)))
      signalPassFailure();
  }
};
} // namespace
