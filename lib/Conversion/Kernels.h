//===- Kernels.h - Linalg ops as CUDA kernels -------------------*- C++ -*-===//

#ifndef BALLAST_LIB_CONVERSION_KERNELS_H
#define BALLAST_LIB_CONVERSION_KERNELS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Pass/PassManager.h"

namespace ballast {

/// The number of points in the parallel dimensions of `op`.
mlir::Value countPoints(mlir::OpBuilder &builder, mlir::linalg::LinalgOp op);

/// Replaces `op` by a loop over its points `first`, `first + step` and so on.
mlir::LogicalResult expandPoints(mlir::linalg::LinalgOp op, mlir::Value first,
                                 mlir::Value step);

/// Adds a kernel to `kernels` that does what `op` does on any one-dimensional
/// grid. `operands` receives the values to launch it with.
mlir::FailureOr<mlir::gpu::GPUFuncOp>
outlineKernel(mlir::gpu::GPUModuleOp kernels, llvm::StringRef name,
              mlir::linalg::LinalgOp op,
              llvm::SmallVectorImpl<mlir::Value> &operands);

/// The passes that take a `gpu.module` of such kernels to NVVM.
mlir::OpPassManager makeKernelPipeline();

/// The PTX of a module that those passes have lowered.
mlir::FailureOr<std::string> serializeKernels(mlir::gpu::GPUModuleOp kernels,
                                              llvm::StringRef chip);

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_KERNELS_H
