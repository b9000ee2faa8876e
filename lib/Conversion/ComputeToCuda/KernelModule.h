//===- KernelModule.h - The kernels of a program ----------------*- C++ -*-===//
//
// Jobs with equal bodies share a kernel. Each block of a launch searches the
// index (Runtime/API/JobTable.h) for its job, and calls the body:
//
//   record, block = find(index, blockIdx)
//   body(record, block, threadIdx, 0); barrier; body(..., 1); ...
//
// All serial jobs share one kernel, so that a chain may mix ops:
//
//   for (record = find(index, blockIdx); record; record = record.next)
//     switch (record.selector) { case 0: body0(record); case 1: ... }
//
// With `host-compute` a kernel is a function of the host that runs one phase of
// one thread, and a stand-in for CUDA has the loops.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CONVERSION_COMPUTETOCUDA_KERNELMODULE_H
#define BALLAST_LIB_CONVERSION_COMPUTETOCUDA_KERNELMODULE_H

#include "Conversion/Compute/SameBody.h"
#include "JobBuilder.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace ballast {

class KernelModule {
public:
  KernelModule(RuntimeCalls &calls, bool isForHost)
      : calls(calls), isForHost(isForHost), converter(calls.getContext()) {}

  /// Starts a job at the insertion point of `calls`.
  JobBuilder beginJob() const;
  /// Builds the call that queues `job`. If `blocks` is null, the job is serial.
  void queue(JobBuilder &job, mlir::Value blocks);

  /// Builds the kernels, once all jobs are queued. Unless they are for the
  /// host, it calls `compile` on a module of them, to get their PTX.
  mlir::LogicalResult finish(
      llvm::function_ref<mlir::FailureOr<std::string>(mlir::gpu::GPUModuleOp)>
          compile);

  RuntimeCalls &calls;

private:
  struct Kernel {
    bool isSerial;
    int64_t phases, sharedBytes;
    llvm::SmallVector<mlir::OwningOpRef<mlir::LLVM::LLVMFuncOp>> bodies = {};
    /// The calls of `ballastCudaQueueJob`, which wait for the image.
    llvm::SmallVector<mlir::Operation *> users = {};
  };
  /// A body's place in `kernels`.
  struct Place {
    size_t kernel, selector;
  };

  Place add(JobBuilder &job, bool isSerial);
  /// Gives the image, whose address `getImage` builds, to the kernel's jobs.
  void setImage(const Kernel &kernel,
                llvm::function_ref<mlir::Value()> getImage);

  bool isForHost;
  mlir::LLVMTypeConverter converter;
  llvm::SmallVector<Kernel, 0> kernels;
  std::optional<size_t> serialKernel;
  /// The second map is for serial jobs.
  std::array<llvm::DenseMap<mlir::Operation *, Place, SameBody>, 2> places;
};

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_COMPUTETOCUDA_KERNELMODULE_H
