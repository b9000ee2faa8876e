//===- CudaDevice.h - A store's GPU, memory and streams ---------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_CUDA_CUDADEVICE_H
#define BALLAST_LIB_RUNTIME_CUDA_CUDADEVICE_H

#include "CudaCopier.h"
#include "Runtime/Device/Device.h"
#include "ballast/Runtime/Cuda.h"

#include <set>

namespace ballast::runtime {

class JobQueue;

/// The GPU of a store, used under the store's lock. Kernels run on the compute
/// stream, which may be the embedder's. Transfers run on the copy stream, and
/// `event()` orders them after the compute that was queued before them. Outside
/// a `Scope`, none of the store's work is in flight.
class CudaDevice final : public Device, public CudaCopier {
public:
  /// Makes the device current for one function of the store. Throws if a
  /// failure is pending, or if the compute stream is being captured.
  class Scope {
  public:
    explicit Scope(CudaDevice &device);
    ~Scope() { device.isInScope = false; }

  private:
    CurrentDevice current;
    CudaDevice &device;
  };

  /// Uses the current device. `pool` does the host's share of the work.
  CudaDevice(const CudaRuntime &runtime, ThreadPool &pool,
             const Observer &observer);
  ~CudaDevice() override;

  Memory &memory() override { return observedDevice; }
  Memory &tagMemory() override { return observedPinned; }
  void transfer(std::span<const BallastTransfer> transfers) override;
  void hashChunks(std::span<Chunk> chunks) override;
  bool computesInPlace() override;
  int64_t addDeltas(std::span<const DeltaSum> sums) override;
  int64_t subtract(std::span<Subtraction> subtractions,
                   std::span<const BallastTransfer> meanwhile) override;
  void drain() override;

  /// `data` is the start of an allocation from `tagMemory`, which is pageable
  /// if pinning has failed.
  bool isPinned(const std::byte *data) const {
    return pinnedMemory.kindOf(data) == BallastMemoryPinned;
  }

  /// Makes later work on `stream` wait for the compute that is queued now. It
  /// records a failure, and returns true if there has been none.
  bool orderAfterCompute(void *stream) noexcept;

  /// Queues copies within device memory on the compute stream, in order, and
  /// does not wait.
  void queue(std::span<const BallastTransfer> transfers);
  /// Returns the arguments of the CUDA calls that carry out `transfers`. The
  /// result is valid until the device next describes or makes copies.
  const BallastCudaTransfers &
  describe(std::span<const BallastTransfer> transfers);

  /// These two choose the compute stream.
  void useStream(void *stream);
  void useOwnStream() { compute = ownCompute.get(); }

  void setWarningHandler(BallastWarningHandler handler, void *context) {
    warningHandler = handler;
    warningContext = context;
  }
  void warn(const std::string &message) const;

  int ordinal() const { return cuda.device; }
  /// The work of compiled code, which is not on the compute stream yet.
  JobQueue &jobs() { return *jobQueue; }
  /// Puts that work on the compute stream, and records any failure.
  void launchJobs() noexcept;
  /// Launches the jobs first, so that any use of the stream comes after them.
  void *computeStream() noexcept {
    launchJobs();
    return compute;
  }

private:
  /// Waits for the store's work before it frees, and records a failure to free.
  /// If pinning fails, it warns once and hands out pageable memory instead.
  class StoreMemory final : public CudaMemory {
  public:
    StoreMemory(CudaDevice &device, BallastMemoryKind kind)
        : CudaMemory(device.runtime(), kind), device(device) {}
    std::byte *allocate(int64_t bytes) override;
    void release(std::byte *data, int64_t bytes) noexcept override;
    BallastMemoryKind kindOf(const std::byte *data) const override {
      return pageable.contains(data) ? BallastMemoryHost
                                     : CudaMemory::kindOf(data);
    }

  private:
    CudaDevice &device;
    HostMemory host;
    std::set<const std::byte *> pageable;
    bool hasWarned = false;
  };

  /// What hashes, adds and subtracts chunks.
  struct ChunkWork;

  /// Waits for both streams, and records any failure.
  void synchronize() noexcept;

  BallastCudaTransfers description{};
  bool isInScope = false;
  BallastWarningHandler warningHandler = nullptr;
  void *warningContext = nullptr;
  CudaHandle ownCompute = cuda.createStream();
  void *compute = ownCompute.get();
  StoreMemory deviceMemory{*this, BallastMemoryDevice};
  StoreMemory pinnedMemory{*this, BallastMemoryPinned};
  ObservedMemory observedDevice{deviceMemory, observer};
  ObservedMemory observedPinned{pinnedMemory, observer};
  std::unique_ptr<ChunkWork> work;
  std::unique_ptr<JobQueue> jobQueue;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_CUDA_CUDADEVICE_H
