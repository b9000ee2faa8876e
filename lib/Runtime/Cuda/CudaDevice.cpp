//===- CudaDevice.cpp - A store's GPU, memory and streams -----------------===//

#include "CudaDevice.h"

#include "CudaDeltas.h"
#include "CudaHasher.h"
#include "JobQueue.h"

using namespace ballast;
using namespace ballast::runtime;

/// What `refuseCapture` says that a CUDA graph cannot hold. The store tracks
/// versions on the host, so it would not know what a replayed graph wrote. The
/// store also waits for its streams, and a wait invalidates a capture.
static constexpr const char *uncapturable = "the store's work";

struct CudaDevice::ChunkWork {
  ChunkWork(CudaDevice &device, ThreadPool &pool)
      : kernels(device), workspace(device, pool),
        hasher(device, kernels, workspace), deltas(device, kernels, workspace) {
  }

  CudaKernels kernels;
  CudaWorkspace workspace;
  CudaHasher hasher;
  CudaDeltas deltas;
};

CudaDevice::Scope::Scope(CudaDevice &device)
    : current(device, device.ordinal()), device(device) {
  device.report();
  if (device.compute != device.ownCompute.get())
    device.cuda.refuseCapture(device.compute, uncapturable);
  device.isInScope = true;
}

CudaDevice::CudaDevice(const CudaRuntime &runtime, ThreadPool &pool,
                       const Observer &observer)
    : CudaCopier(runtime.onCurrentDevice(), observer),
      work(std::make_unique<ChunkWork>(*this, pool)),
      jobQueue(std::make_unique<JobQueue>(*this)) {}

CudaDevice::~CudaDevice() = default;

void CudaDevice::useStream(void *stream) {
  CurrentDevice current(*this, ordinal());
  report();
  cuda.refuseCapture(stream, uncapturable);
  // The event is recorded only to test the stream: CUDA refuses the record on
  // another device's stream.
  if (int status = cuda.eventRecord(event(), stream);
      status != CudaRuntime::success)
    fail("cannot use the stream on the store's device ", ordinal(), ": ",
         cuda.takeError(status, "cudaEventRecord"));
  compute = stream;
}

void CudaDevice::warn(const std::string &message) const {
  if (warningHandler)
    warningHandler(warningContext, message.c_str());
}

std::byte *CudaDevice::StoreMemory::allocate(int64_t bytes) {
  try {
    return CudaMemory::allocate(bytes);
  } catch (const Error &error) {
    if (!isPinned)
      throw;
    if (!std::exchange(hasWarned, true))
      device.warn(join("using pageable memory, whose copies are slower and do "
                       "not overlap with compute: ",
                       error.what()));
  }
  Buffer buffer(host, bytes);
  pageable.insert(buffer.data());
  return buffer.disown();
}

void CudaDevice::StoreMemory::release(std::byte *data, int64_t bytes) noexcept {
  CurrentDevice current(device, device.ordinal());
  device.synchronize();
  if (pageable.erase(data) > 0)
    host.release(data, bytes);
  else
    device.note(free(data), isPinned ? "cudaFreeHost" : "cudaFree");
}

void CudaDevice::launchJobs() noexcept { jobQueue->launch(compute); }

void CudaDevice::synchronize() noexcept {
  // Outside a `Scope` nothing is in flight, so no wait is needed. A wait would
  // also be unsafe: the embedder may be capturing the compute stream, or may
  // have destroyed it.
  if (!isInScope)
    return;
  wait(computeStream());
  wait(copyStream());
}

void CudaDevice::drain() {
  synchronize();
  report();
}

void CudaDevice::queue(std::span<const BallastTransfer> transfers) {
  queueCopies(transfers, computeStream());
  report();
}

const BallastCudaTransfers &
CudaDevice::describe(std::span<const BallastTransfer> transfers) {
  description = {computeStream(),  copyStream(),
                 event(),          std::ssize(transfers),
                 transfers.data(), copyList.prepare(transfers)};
  return description;
}

bool CudaDevice::orderAfterCompute(void *stream) noexcept {
  return note(cuda.eventRecord(event(), computeStream()), "cudaEventRecord") &&
         note(cuda.streamWaitEvent(stream, event(), 0), "cudaStreamWaitEvent");
}

// Lowered code makes the same CUDA calls itself; see CudaCalls.cpp in the
// compiler.
void CudaDevice::transfer(std::span<const BallastTransfer> transfers) {
  if (transfers.empty())
    return;
  orderAfterCompute(copyStream());
  report();
  queueBatch(transfers, copyStream());
  wait(copyStream());
  report();
}

void CudaDevice::hashChunks(std::span<Chunk> chunks) {
  work->hasher.hash(chunks);
}

bool CudaDevice::computesInPlace() { return work->kernels.load(); }

int64_t CudaDevice::addDeltas(std::span<const DeltaSum> sums) {
  return work->deltas.add(sums);
}

int64_t CudaDevice::subtract(std::span<Subtraction> subtractions,
                             std::span<const BallastTransfer> meanwhile) {
  return work->deltas.subtract(subtractions, meanwhile);
}
