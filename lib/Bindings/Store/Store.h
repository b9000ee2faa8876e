//===- Store.h - A store that Python's threads share ------------*- C++ -*-===//

#ifndef BALLAST_LIB_BINDINGS_STORE_STORE_H
#define BALLAST_LIB_BINDINGS_STORE_STORE_H

#include "Bindings/Interop/Array.h"
#include "Bindings/Interop/Errors.h"
#include "Bindings/Interop/Gil.h"
#include "Warnings.h"
#include "ballast/Runtime/Store.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

namespace ballast::python {

/// The runtime's store, with the state that the bindings keep beside it.
///
/// The runtime has a lock of its own, but the pointers that it returns are
/// valid only until the store next changes. So each use from Python holds
/// `lock()` until it has copied what they point to.
struct Store {
  explicit Store(BallastStore *handle) : handle(handle) {}

  /// Never call this while holding the GIL: the thread that has the lock may
  /// need the GIL to release a tensor. In the child of a fork, the thread that
  /// had the lock no longer exists, so this throws where it would wait for
  /// ever.
  std::unique_lock<std::recursive_mutex> lock() {
    if (process == getpid())
      return std::unique_lock(mutex);
    std::unique_lock held(mutex, std::try_to_lock);
    if (!held)
      throw Error("another thread was using the store when the process forked");
    process = getpid();
    return held;
  }

  BallastStore *get() const { return handle.get(); }

  /// Keeps the memory of each bound parameter alive, by canonical name.
  std::map<std::string, Array> bound;
  /// It is recursive so that a kernel that uses the store reaches the runtime,
  /// which refuses.
  std::recursive_mutex mutex;
  std::atomic<pid_t> process = getpid();
  Warnings warnings;
  /// This member comes last so that it is destroyed first, while the bound
  /// memory and the warnings that the runtime points to still exist.
  std::unique_ptr<BallastStore, Releaser<ballastStoreRelease>> handle;
};

/// Returns the name as a C string. A zero byte inside it is an error, because
/// the runtime would silently cut the name there.
inline const char *terminated(const std::string &name) {
  if (size_t zero = name.find('\0'); zero != std::string::npos)
    throw Error("a name or path has a zero byte after '" +
                name.substr(0, zero) + "'");
  return name.c_str();
}

/// The result points into `names`. It ends with a null pointer, so that even an
/// empty list has an address.
inline std::vector<const char *>
toPointers(const std::vector<std::string> &names) {
  std::vector<const char *> pointers(names.size() + 1);
  std::ranges::transform(names, pointers.begin(), terminated);
  return pointers;
}

/// Python passes a path as bytes, since it may be in any encoding.
inline std::string toPath(const nanobind::bytes &bytes) {
  return terminated(std::string(bytes.c_str(), bytes.size()));
}

} // namespace ballast::python

#endif // BALLAST_LIB_BINDINGS_STORE_STORE_H
