//===- Store.h - The state that outlives calls ------------------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_STORE_H
#define BALLAST_LIB_RUNTIME_STORE_H

#include "BufferCache.h"
#include "CudaDevice.h"
#include "HostDevice.h"
#include "MovedRanges.h"
#include "PlainTags.h"

#include <atomic>
#include <mutex>
#include <optional>
#include <sys/types.h>

namespace ballast::runtime {

/// Members are declared after what their buffers come from.
struct Store {
  /// Excludes other threads, and makes the store's GPU the current one.
  class Access {
  public:
    /// Without `usesDevice`, it makes no CUDA call.
    explicit Access(Store &store, bool usesDevice = true);

  private:
    std::unique_lock<std::mutex> lock;
    std::optional<CudaDevice::Scope> scope;
  };

  /// A host store if `runtime` is null.
  Store(int threads, const CudaRuntime *runtime);
  ~Store();

  /// In the child of a `fork`: lets go of the parent's threads and files.
  void adoptAfterFork() noexcept;

  bool hasBackup(const Tag &tag) const {
    return tag.isPlain ? plainTags.hasBackup(tag) : tag.hasBackup;
  }

  std::mutex mutex;
  /// The process that has the threads.
  std::atomic<pid_t> process;
  /// Owners of bound memory.
  std::vector<std::shared_ptr<void>> kept;
  HostDevice host;
  std::unique_ptr<CudaDevice> cuda;
  /// `cuda` if there is one, and else `host`.
  Device &device;

  BufferCache hostScratch;
  std::unique_ptr<BufferCache> cudaScratch;
  /// Temporaries on `device`.
  BufferCache &scratch;
  MovedRanges movedRanges;

  BallastStats stats{};
  Parameters parameters;
  Tags tags;
  PlainTags plainTags;
  /// What `ballastStoreRead` or `ballastStorePeek` last showed a copy of.
  Buffer shown;
};

} // namespace ballast::runtime

struct BallastStore {
  std::shared_ptr<ballast::runtime::Store> state;
};

namespace ballast::runtime {

/// Runs the body of a C function that uses a store and returns a status.
template <typename Body>
BallastStatus *withStore(BallastStore *store, Body body,
                         bool usesDevice = true) {
  return toStatus([&] {
    Store::Access access(*store->state, usesDevice);
    body(*store->state);
  });
}

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_STORE_H
