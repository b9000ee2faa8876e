//===- Store.h - The state that outlives calls ------------------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_STORE_H
#define BALLAST_LIB_RUNTIME_STORE_H

#include "BufferCache.h"
#include "CudaDevice.h"
#include "HostDevice.h"
#include "PlainTags.h"

#include <mutex>
#include <optional>

namespace ballast::runtime {

/// Members are declared after what their buffers come from.
struct Store {
  /// Excludes other threads, and makes the store's GPU the current one.
  class Access {
  public:
    explicit Access(Store &store) : lock(store.mutex) {
      if (store.cuda)
        scope.emplace(*store.cuda);
    }

  private:
    std::scoped_lock<std::mutex> lock;
    std::optional<CudaDevice::Scope> scope;
  };

  /// A host store if `runtime` is null.
  Store(int threads, const CudaRuntime *runtime);

  std::mutex mutex;
  HostDevice host;
  std::unique_ptr<CudaDevice> cuda;
  /// `cuda` if there is one, and else `host`.
  Device &device;

  BufferCache hostScratch;
  std::unique_ptr<BufferCache> cudaScratch;
  /// Temporaries on `device`.
  BufferCache &scratch;

  BallastStats stats{};
  Parameters parameters;
  Tags tags;
  PlainTags plainTags;
  /// What `ballastStoreRead` last showed of device memory.
  Buffer shown;
};

} // namespace ballast::runtime

struct BallastStore {
  std::shared_ptr<ballast::runtime::Store> state;
};

#endif // BALLAST_LIB_RUNTIME_STORE_H
