//===- Store.h - The state that outlives calls ------------------*- C++ -*-===//
//
// `Store` holds everything behind a `BallastStore` handle: the devices, the
// parameters, the tags and the caches of temporaries. Programs, results,
// snapshots and movers share ownership of it, so handles may be released in any
// order. Using it needs its lock, which `Store::Access` or `withStore` takes.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_RUNTIME_STORE_STORE_H
#define BALLAST_LIB_RUNTIME_STORE_STORE_H

#include "Runtime/Batch/MovedRanges.h"
#include "Runtime/Cuda/CudaDevice.h"
#include "Runtime/Device/BufferCache.h"
#include "Runtime/Device/HostDevice.h"
#include "Runtime/Reference/ReferenceTags.h"

#include "ballast/Runtime/Program.h"

#include <atomic>
#include <list>
#include <mutex>
#include <optional>
#include <sys/types.h>

namespace ballast::runtime {

/// The order of the members matters. A member that holds buffers is declared
/// after the member that allocates them, so that the buffers are freed while
/// their allocator still exists.
struct Store {
  /// Holds the store's lock, and makes the store's GPU the current one. The
  /// constructor fails inside a hook or a kernel, and for a store that cannot
  /// be used after a `fork`.
  class Access {
  public:
    /// If `usesDevice` is false, this only locks, and makes no CUDA call. Hooks
    /// and memory reports attribute what follows to `origin`.
    explicit Access(Store &store, bool usesDevice = true,
                    const Origin &origin = {});

  private:
    std::unique_lock<std::recursive_mutex> lock;
    std::optional<CudaDevice::Scope> scope;
  };

  struct EndBinding {
    void operator()(void *owner) const { release(owner); }
    void (*release)(void *);
  };
  /// Owns the memory that one parameter is bound to.
  using Binding = std::unique_ptr<void, EndBinding>;

  /// Makes a CUDA store, or a host store if `runtime` is null.
  Store(int threads, const CudaRuntime *runtime);
  ~Store();

  /// Takes the lock, for a function that cannot report a failure. If another
  /// thread had it when the process forked, it will never be free, so this
  /// returns without it. The store is then of no more use: `Access` fails.
  std::unique_lock<std::recursive_mutex> lockUnlessLost();
  /// Does the same, but fails if the lock is lost, and inside a kernel.
  std::unique_lock<std::recursive_mutex> lockOrFail();

  /// Lets the child of a `fork` use the store, by forgetting the parent's
  /// threads and its trace file.
  void adoptAfterFork() noexcept;

  /// Declares the parameters and tags of `manifest`, and returns its tags.
  /// `matches` begins with the result of `Parameters::match`, and the `covers`
  /// of each declared tag are indices into `matches`. If a tag conflicts with
  /// one of the store's, this fails before anything changes.
  std::vector<Tag *> declare(const Manifest &manifest,
                             const std::byte *initialValues,
                             std::span<Parameter *> matches);

  /// Where the parameter's live value is.
  Contents contentsOf(const Parameter &parameter) const {
    return {.bytes = parameter.bytes(),
            .dense = parameter.data(),
            .isOnDevice = cuda != nullptr};
  }
  /// Lists the copies between `ref` and `dense` in the empty `transfers`. A
  /// host store makes short copies immediately instead of listing them.
  void planAccess(const BallastRef &ref, Direction direction, std::byte *dense,
                  Transfers &transfers) const;

  /// Copies a parameter's value in a tag to `target`. `isOnGpu` says whether
  /// `target` is device memory. If it is, the caller must be in a
  /// `CudaDevice::Scope`. Otherwise the caller must not be, and this function
  /// opens a scope if it needs one. A copy from a tag's data on the host or on
  /// disk to the host makes no CUDA call.
  void peek(const Tag &tag, Parameter &parameter, void *target, bool isOnGpu);

  /// It is recursive because a kernel may release a handle, such as the results
  /// of an earlier call, when its language collects garbage.
  std::recursive_mutex mutex;
  /// Whether the thread that has the lock is in a call of a program.
  bool isInCall = false;
  /// The process that the store's threads run in, by which a `fork` is noticed.
  std::atomic<pid_t> process;
  /// What `ballastStoreKeep` was given.
  std::vector<std::shared_ptr<void>> kept;
  /// The DLPack tensors that parameters are bound to.
  std::unordered_map<const Parameter *, Binding> bindings;
  HostDevice host;
  Observer &observer = host.observer;
  std::unique_ptr<CudaDevice> cuda;
  /// `cuda` if there is one, and else `host`.
  Device &device;

  BufferCache hostScratch;
  std::unique_ptr<BufferCache> cudaScratch;
  /// The cache of temporaries on `device`: one of the two above.
  BufferCache &scratch;
  MovedRanges movedRanges;

  BallastRanks ranks{0, 1, 0, nullptr, nullptr};
  BallastStats stats{};
  Parameters parameters;
  /// Lists every tag, and keeps the backups of all but the reference
  /// lowering's.
  Tags tags;
  /// The storage of the tags that the reference lowering declares.
  ReferenceTags referenceTags;
  /// The copy that `ballastStoreRead` or `ballastStorePeek` last returned a
  /// pointer to.
  Buffer shown;
  /// The results that the embedder has not released yet.
  std::list<const BallastResults *> results;
};

} // namespace ballast::runtime

struct BallastStore {
  std::shared_ptr<ballast::runtime::Store> state;
};

namespace ballast::runtime {

/// Runs `body(state)` under the store's lock, as the body of a C function, and
/// returns any failure as a status.
template <typename Body>
BallastStatus *withStore(BallastStore *store, Body body, bool usesDevice = true,
                         const Origin &origin = Origin::ofCall()) {
  return toStatus([&] {
    Store::Access access(*store->state, usesDevice, origin);
    body(*store->state);
  });
}

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_STORE_STORE_H
