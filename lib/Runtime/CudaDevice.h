//===- CudaDevice.h - One GPU, its memory and its streams -------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_CUDADEVICE_H
#define BALLAST_LIB_RUNTIME_CUDADEVICE_H

#include "CudaRuntime.h"
#include "Device.h"

#include <memory>

namespace ballast::runtime {

/// The runtime's own copies go on the compute stream, which orders them after
/// the kernels. The copy stream and the event are for compiled code.
class CudaDevice final : public Device {
public:
  /// A CUDA object and the function that destroys it.
  using Handle = std::unique_ptr<void, int (*)(void *)>;

  /// Makes the device current on this thread while it lives.
  class Scope {
  public:
    explicit Scope(const CudaDevice &device);
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

  private:
    const CudaDevice &device;
    int previous = 0;
  };

  /// Uses the current device. `pool` does the hashing.
  CudaDevice(const CudaRuntime &cuda, ThreadPool &pool);

  Memory &memory() override { return deviceMemory; }
  Memory &tagMemory() override { return pinnedMemory; }
  void transfer(std::span<const BallastTransfer> transfers) override;
  void hashChunks(std::span<Chunk> chunks) override;
  void drain() override;

  /// Queues copies within device memory on the compute stream, in order, and
  /// does not wait.
  void queue(std::span<const BallastTransfer> transfers);

  const CudaRuntime &runtime() const { return cuda; }
  void *computeStream() const { return compute.get(); }
  void *copyStream() const { return copies.get(); }
  void *event() const { return computed.get(); }

private:
  class CudaMemory final : public Memory {
  public:
    CudaMemory(CudaDevice &device, bool pinned)
        : device(device), pinned(pinned) {}
    std::byte *allocate(int64_t bytes) override;
    void release(std::byte *data, int64_t bytes) noexcept override;

  private:
    CudaDevice &device;
    bool pinned;
  };

  /// Keeps the first failure for `report`, for callers that have to go on.
  void note(int status, const char *function) noexcept;
  void report();
  void issue(std::span<const BallastTransfer> transfers) noexcept;
  void synchronize() noexcept;

  CudaRuntime cuda;
  ThreadPool &pool;
  int ordinal = 0;
  int failedStatus = CudaRuntime::success;
  const char *failedFunction = nullptr;
  Handle compute;
  Handle copies;
  Handle computed;
  CudaMemory deviceMemory{*this, /*pinned=*/false};
  CudaMemory pinnedMemory{*this, /*pinned=*/true};
  /// Pinned, and grown on demand up to a bound.
  Buffer hashWindow;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_CUDADEVICE_H
