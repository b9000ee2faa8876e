//===- CompiledCuda.cpp - What code lowered for CUDA calls ----------------===//
//
// Lowered code makes the CUDA calls for its copies and waits itself. These
// functions give it their arguments, tell hooks what it is about to do, and
// turn a status into an error. Its kernels go through the device's `JobQueue`.
//
//===----------------------------------------------------------------------===//

#include "Call.h"
#include "Runtime/API/LoweredCalls.h"
#include "Runtime/Cuda/JobQueue.h"

using namespace ballast::runtime;

static CudaDevice &cudaDevice(BallastCall *call) {
  if (!call->store.cuda)
    fail("code that was lowered for CUDA needs a CUDA store");
  return *call->store.cuda;
}

void *ballastCudaComputeStream(BallastCall *call) {
  return call->attemptPointer([&] { return cudaDevice(call).computeStream(); });
}

const BallastCudaTransfers *ballastCudaDescribeTransfers(BallastCall *call) {
  if (call->plan.transfers.empty())
    return nullptr;
  return call->attemptPointer(
      [&] { return &cudaDevice(call).describe(call->plan.transfers); });
}

void *ballastCudaBeginWait(BallastCall *call) {
  Store &store = call->store;
  if (!store.cuda || call->plan.transfers.empty())
    return nullptr;
  // The wait is charged to the op that started the plan, not to its await.
  call->cudaWait.emplace(store.observer,
                         call->isStarted ? call->planOrigin
                                         : store.observer.origin,
                         store.cuda->copyStream());
  return store.cuda->copyStream();
}

void *ballastCudaBeginComputeWait(BallastCall *call) {
  void *stream = ballastCudaComputeStream(call);
  call->cudaWait.emplace(call->store.observer, call->store.observer.origin,
                         stream);
  return stream;
}

void *ballastCudaBeginCopy(BallastCall *call, void *target, const void *source,
                           int64_t bytes) {
  void *stream = ballastCudaComputeStream(call);
  BallastTransfer only{target, source, bytes};
  call->store.observer.noteTransfers({&only, 1}, stream);
  return stream;
}

int32_t ballastCudaCheck(BallastCall *call, int32_t status,
                         const char *function) {
  call->cudaWait.reset();
  return call->attempt([&] {
    cudaDevice(call).note(status, function);
    cudaDevice(call).report();
  });
}

int32_t ballastCudaQueueJob(BallastCall *call, const char *image,
                            const char *name, int64_t threads, int64_t blocks,
                            int64_t words, const int64_t *arguments,
                            int64_t reads, int64_t writes, const void *ranges) {
  std::span used(static_cast<const AddressRange *>(ranges), reads + writes);
  return call->attempt([&] {
    cudaDevice(call).jobs().add({.image = image,
                                 .name = name,
                                 .isSerial = threads == 1,
                                 .blocks = blocks,
                                 .arguments = std::span(arguments, words),
                                 .reads = used.first(reads),
                                 .writes = used.last(writes)},
                                call->program.modules);
  });
}

int32_t ballastCudaLaunchJobs(BallastCall *call) {
  return call->attempt([&] {
    cudaDevice(call).launchJobs();
    cudaDevice(call).report();
  });
}

void *ballastCudaConstant(BallastCall *call, const void *constant,
                          int64_t bytes) {
  return call->attemptPointer([&] {
    return call->program.modules.constant(cudaDevice(call), constant, bytes);
  });
}
