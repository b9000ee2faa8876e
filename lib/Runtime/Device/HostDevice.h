//===- HostDevice.h - The host as a device ----------------------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_DEVICE_HOSTDEVICE_H
#define BALLAST_LIB_RUNTIME_DEVICE_HOSTDEVICE_H

#include "Device.h"
#include "Observer.h"
#include "StreamingCopy.h"
#include "Support/ThreadPool.h"

namespace ballast::runtime {

/// Host memory, and a thread pool that copies and hashes it. A CUDA store has
/// one of these too, for its work on the host.
class HostDevice final : public Device {
public:
  explicit HostDevice(int threads) : pool(threads) {}

  Memory &memory() override { return observedPages; }
  Memory &tagMemory() override { return observedPages; }
  /// A transfer whose target is its source is skipped.
  void transfer(std::span<const BallastTransfer> transfers) override;
  void hashChunks(std::span<Chunk> chunks) override {
    ballast::hashChunks(pool, chunks);
  }
  bool computesInPlace() override { return true; }
  int64_t addDeltas(std::span<const DeltaSum> sums) noexcept override;
  /// Does the same without telling hooks, for sums that only change the form in
  /// which tags keep their values. It cannot fail, so a backup commits with it.
  void addQuietly(std::span<const DeltaSum> sums) noexcept;
  int64_t subtract(std::span<Subtraction> subtractions,
                   std::span<const BallastTransfer> meanwhile) override;
  void drain() override;

  /// Like `transfer`, but other threads may go on copying until `drain`, and
  /// `transfers` must live that long. Returns false if the copy is done
  /// already. `overlaps` says whether the caller has other work until then.
  bool start(std::span<const BallastTransfer> transfers, bool overlaps = true);

  /// Calls `visit(index)` for each index below `count`, on as many threads as
  /// work on `bytes` bytes in all is worth. It fails only if `visit` does.
  template <typename Visit>
  void forEach(size_t count, int64_t bytes, Visit visit) {
    size_t tasks = std::min<size_t>(count, bytes / taskBytes + 1);
    auto run = [&](int64_t task) {
      for (size_t index = count * task / tasks;
           index < count * (task + 1) / tasks; ++index)
        visit(index);
    };
    pool.forEach(static_cast<int64_t>(tasks), std::cref(run));
  }

  Memory &heap() { return observedHeap; }
  ThreadPool &threads() { return pool; }

  /// The observer of the whole store. It is a member of this class because
  /// every `ObservedMemory`, starting with the one below, needs the observer to
  /// be constructed first.
  Observer observer;

private:
  /// Several adjacent chunks keep the prefetcher on one stream.
  static constexpr int64_t taskBytes = int64_t{1} << 20;

  HostMemory pages;
  ObservedMemory observedPages{pages, observer};
  HeapMemory plainHeap;
  ObservedMemory observedHeap{plainHeap, observer};
  ThreadPool pool;
  StreamingCopy streamingCopy = StreamingCopy::available().front();
  /// Whether a copy was given to the threads since the last `drain`.
  bool isCopying = false;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_DEVICE_HOSTDEVICE_H
