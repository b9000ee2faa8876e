//===- UpstreamWorkarounds.cpp - Repairs of the memrefs upstream makes ----===//

#include "UpstreamWorkarounds.h"

#include "ballast/IR/Dialect.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace ballast;

LogicalResult
ballast::copyWhereCastsAreNotDense(ModuleOp module,
                                   function_ref<LogicalResult()> bufferize) {
  DenseSet<Operation *> existing;
  module.walk([&](memref::CastOp cast) { existing.insert(cast); });
  if (failed(bufferize()))
    return failure();
  module.walk([&](memref::CastOp cast) {
    auto from = dyn_cast<MemRefType>(cast.getSource().getType());
    auto to = dyn_cast<MemRefType>(cast.getType());
    if (!from || !to || existing.contains(cast) ||
        from.getLayout().isIdentity() || !to.getLayout().isIdentity() ||
        llvm::none_of(to.getStridesAndOffset().first, ShapedType::isDynamic))
      return;
    ImplicitLocOpBuilder builder(cast.getLoc(), cast);
    SmallVector<Value> sizes;
    for (int64_t dim : llvm::seq(to.getRank()))
      if (to.isDynamicDim(dim))
        sizes.push_back(memref::DimOp::create(builder, cast.getSource(), dim));
    Value dense = memref::AllocOp::create(builder, to, sizes);
    memref::CopyOp::create(builder, cast.getSource(), dense);
    cast.replaceAllUsesWith(dense);
    cast.erase();
  });
  return success();
}

LogicalResult ballast::hideParameters(ModuleOp module,
                                      function_ref<LogicalResult()> bufferize) {
  // Each run of declarations moves into a nested module, which keeps its place.
  SmallVector<ModuleOp> runs;
  for (auto parameter : llvm::to_vector(module.getOps<ParameterOp>())) {
    // Upstream has to see the names that its own constants could get.
    if (parameter.getSymName().starts_with("__constant_"))
      continue;
    if (runs.empty() || parameter->getPrevNode() != runs.back()) {
      OpBuilder builder(parameter);
      runs.push_back(ModuleOp::create(builder, parameter.getLoc()));
    }
    parameter->moveBefore(runs.back().getBody(), runs.back().end());
  }
  LogicalResult result = bufferize();
  for (ModuleOp run : runs) {
    module.getBody()->getOperations().splice(run->getIterator(),
                                             run.getBody()->getOperations());
    run.erase();
  }
  return result;
}

void ballast::dropDimsAfterSubviews(ModuleOp module) {
  module.walk([](memref::SubViewOp view) {
    MemRefType type = view.getType();
    int64_t drops = view.getSourceType().getRank() - type.getRank();
    int64_t candidates =
        llvm::count_if(view.getStaticSizes(), [](int64_t size) {
          return size == 1 || ShapedType::isDynamic(size);
        });
    if (drops == 0 || candidates == drops)
      return;
    ImplicitLocOpBuilder builder(view.getLoc(), view);
    auto whole = memref::ExtractStridedMetadataOp::create(
        builder, memref::SubViewOp::create(
                     builder, view.getSource(), view.getMixedOffsets(),
                     view.getMixedSizes(), view.getMixedStrides()));
    auto dropped =
        *computeRankReductionMask(view.getStaticSizes(), type.getShape());
    auto [knownStrides, knownOffset] = type.getStridesAndOffset();
    SmallVector<OpFoldResult> sizes, strides;
    for (auto [dim, size, stride] :
         llvm::enumerate(view.getMixedSizes(), whole.getStrides())) {
      if (dropped.contains(dim))
        continue;
      strides.push_back(preferStatic(knownStrides[sizes.size()], stride));
      sizes.push_back(size);
    }
    view->replaceAllUsesWith(memref::ReinterpretCastOp::create(
        builder, type, whole.getBaseBuffer(),
        preferStatic(knownOffset, whole.getOffset()), sizes, strides));
    view.erase();
  });
}
