//===- State.h - What the double's functions share --------------*- C++ -*-===//

#ifndef BALLAST_TEST_RUNTIME_CUDADOUBLE_STATE_H
#define BALLAST_TEST_RUNTIME_CUDADOUBLE_STATE_H

#include "Allocations.h"
#include "CudaDouble.h"
#include "Streams.h"

#include <array>
#include <fstream>
#include <mutex>
#include <optional>
#include <string>

namespace ballast::test {

inline constexpr int deviceCount = 2;
inline constexpr int cuda128 = 12080;
inline constexpr int cuda13 = 13000;

struct Event {
  int device;
  Mark mark = {};
};

struct Library {
  std::string ptx;
  /// By name, how many parameters each has. A kernel's handle is its entry.
  std::map<std::string, size_t> kernels = {};
};

/// Objects of one kind, whose handles are their addresses.
template <typename Object>
struct Handles {
  template <typename Handle>
  cudaError_t add(Handle *handle, std::shared_ptr<Object> object) {
    *handle = reinterpret_cast<Handle>(object.get());
    objects.emplace(*handle, std::move(object));
    return cudaSuccess;
  }
  std::shared_ptr<Object> find(const void *handle) const {
    auto found = objects.find(handle);
    return found == objects.end() ? nullptr : found->second;
  }
  cudaError_t destroy(const void *handle) {
    return objects.erase(handle) > 0 ? cudaSuccess
                                     : cudaErrorInvalidResourceHandle;
  }

  std::map<const void *, std::shared_ptr<Object>> objects;
};

/// From the environment; see CudaDouble.h.
struct Settings {
  Settings();

  std::ofstream log;
  std::string failingCall;
  bool isSticky = false;
  bool opaque;
  bool reportsLeaks;
  int version;
  int driver;
  unsigned seed;
};

/// Like the runtime that it stands for, the double is one for each process.
struct State {
  State();
  State(const State &) = delete;
  State &operator=(const State &) = delete;
  ~State();

  int64_t liveObjects() const;
  /// Makes `error` the result of all calls that need the device from now on.
  void breakDevice(cudaError_t error);

  std::mutex mutex;
  Settings settings;
  std::map<std::string, int64_t> calls;
  std::string failedFunction;
  cudaError_t stickyError = cudaSuccess;
  int64_t bytesToHost = 0;
  Allocations allocations;
  Streams scheduler;
  Handles<Stream> streams;
  std::array<std::shared_ptr<Stream>, deviceCount> legacy, perThread;
  Handles<Event> events;
  Handles<Library> libraries;
};

struct ThreadState {
  int device = 0;
  cudaError_t lastError = cudaSuccess;
};

State &state();
ThreadState &threadState();

/// Takes the special handles too. Null if there is no such stream.
std::shared_ptr<Stream> findStream(cudaStream_t handle);

struct Service {
  const char *name;
  /// For the log.
  std::optional<size_t> bytes = {};
  /// Without that, it works after a sticky error.
  bool needsDevice = true;
  /// What it still does when it is made to fail. May be null.
  std::function<void()> onFailure = nullptr;
};

/// Logs and counts a call, and runs `body` unless the call has to fail.
cudaError_t serve(const Service &service,
                  const std::function<cudaError_t()> &body);
/// The same, but runs `body` in any case: that an object was given back is all
/// that a check for leaks can ask.
cudaError_t serveRelease(const char *name,
                         const std::function<cudaError_t()> &body);

/// Adds work to a stream, unless a graph captures it.
cudaError_t submit(Stream &stream, Work work);
/// For what no graph can hold: fails if `stream` is being captured, and ruins
/// the capture.
cudaError_t refuseCapture(Stream &stream);

} // namespace ballast::test

#endif // BALLAST_TEST_RUNTIME_CUDADOUBLE_STATE_H
