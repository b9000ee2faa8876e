//===- Ptx.cpp - Kernels become PTX ---------------------------------------===//

#include "Ptx.h"

#include "ballast/Conversion/Passes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/GPU/IR/CompilationInterfaces.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Process.h"

using namespace mlir;
using namespace ballast;

OpPassManager ballast::makeKernelPipeline() {
  OpPassManager passes(gpu::GPUModuleOp::getOperationName());
  passes.addPass(createExpandRounding());
  passes.addPass(createExpandFloat8());
  passes.addPass(createConvertComplexToStandardPass());
  passes.addPass(arith::createArithExpandOpsPass());
  passes.addPass(memref::createExpandStridedMetadataPass());
  passes.addPass(createLowerAffinePass());
  passes.addPass(createSCFToControlFlowPass());
  passes.addPass(createConvertGpuOpsToNVVMOps());
  // This lowers the math ops that libdevice has no function for.
  passes.addPass(createConvertMathToLLVMPass());
  passes.addPass(createReconcileUnrealizedCastsPass());
  return passes;
}

/// Returns the root of a CUDA Toolkit that has libdevice, the library of math
/// functions for kernels.
static std::optional<std::string> findToolkit() {
  SmallVector<std::string> roots;
  for (StringRef variable : {"CUDA_ROOT", "CUDA_HOME", "CUDA_PATH"})
    if (std::optional<std::string> root = llvm::sys::Process::GetEnv(variable))
      roots.push_back(*root);
  roots.append({"/usr/local/cuda", "/usr/lib/cuda"});
  for (const std::string &root : roots)
    if (llvm::sys::fs::exists(root + "/nvvm/libdevice/libdevice.10.bc"))
      return root;
  return std::nullopt;
}

/// Replaces libdevice's square roots, which are approximations for `f32`, by
/// LLVM's, which round as the host's do.
static void roundSquareRoots(gpu::GPUModuleOp kernels) {
  auto isRoot = [](StringRef name) {
    return llvm::is_contained(
        {"__nv_sqrtf", "__nv_sqrt", "__nv_rsqrtf", "__nv_rsqrt"}, name);
  };
  kernels.walk([&](LLVM::CallOp call) {
    if (!call.getCallee() || !isRoot(*call.getCallee()))
      return;
    ImplicitLocOpBuilder builder(call.getLoc(), call);
    Value root = LLVM::SqrtOp::create(builder, call.getOperand(0));
    if (call.getCallee()->contains("rsqrt")) {
      Value one = LLVM::ConstantOp::create(
          builder, root.getType(), builder.getFloatAttr(root.getType(), 1));
      root = LLVM::FDivOp::create(builder, one, root);
    }
    call.getResult().replaceAllUsesWith(root);
    call.erase();
  });
  for (auto function :
       llvm::make_early_inc_range(kernels.getOps<LLVM::LLVMFuncOp>()))
    if (isRoot(function.getName()))
      function.erase();
}

FailureOr<std::string> ballast::serializeKernels(gpu::GPUModuleOp kernels,
                                                 StringRef chip) {
  WalkResult leftOver =
      kernels.getBody()->walk([](Operation *op) -> WalkResult {
        if (isa_and_present<LLVM::LLVMDialect, NVVM::NVVMDialect>(
                op->getDialect()) ||
            isa<UnrealizedConversionCastOp>(op))
          return WalkResult::advance();
        return op->emitOpError("has no lowering for a CUDA kernel");
      });
  if (leftOver.wasInterrupted())
    return failure();
  roundSquareRoots(kernels);
  std::optional<std::string> toolkit = findToolkit();
  for (auto function : kernels.getOps<LLVM::LLVMFuncOp>())
    if (!toolkit && function.getName().starts_with("__nv_"))
      return emitError(function.getLoc())
             << "a kernel needs '" << function.getName()
             << "' from the CUDA Toolkit's libdevice; install the Toolkit, or "
                "set CUDA_ROOT to it";

  auto target =
      dyn_cast<gpu::TargetAttrInterface>(Attribute(NVVM::NVVMTargetAttr::get(
          kernels.getContext(), /*optLevel=*/3, "nvptx64-nvidia-cuda", chip,
          /*features=*/"")));
  if (!target)
    return emitError(kernels.getLoc(), "the NVVM target is not registered");
  std::optional<SmallVector<char, 0>> ptx = target.serializeToObject(
      kernels, gpu::TargetOptions(toolkit.value_or(""), {}, {}, {},
                                  gpu::CompilationTarget::Assembly));
  if (!ptx)
    return failure();
  return StringRef(ptx->data(), ptx->size()).rtrim('\0').str();
}
