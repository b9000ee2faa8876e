//===- Ptx.h - Kernels become PTX -------------------------------*- C++ -*-===//
//
// These functions compile a `gpu.module` with upstream's NVVM target.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CONVERSION_COMPUTETOCUDA_PTX_H
#define BALLAST_LIB_CONVERSION_COMPUTETOCUDA_PTX_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Pass/PassManager.h"

namespace ballast {

/// Returns the passes that lower a `gpu.module` of kernels to NVVM.
mlir::OpPassManager makeKernelPipeline();

/// Compiles a module that the kernel pipeline has lowered to PTX for `chip`.
mlir::FailureOr<std::string> serializeKernels(mlir::gpu::GPUModuleOp kernels,
                                              llvm::StringRef chip);

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_COMPUTETOCUDA_PTX_H
