//===- State.h - What the double's functions share --------------*- C++ -*-===//

#ifndef BALLAST_TEST_RUNTIME_CUDADOUBLE_STATE_H
#define BALLAST_TEST_RUNTIME_CUDADOUBLE_STATE_H

#include "Allocations.h"
#include "CudaDouble.h"
#include "Runtime/API/JobTable.h"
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
  /// The library's one kernel, if that is host code.
  const runtime::HostKernel *onHost = nullptr;
  /// Maps each kernel's name to its number of parameters. The handle of a
  /// kernel is the address of its entry in this map.
  std::map<std::string, size_t> kernels = {};
};

/// Owns the live objects of one kind. The handle of an object is its address.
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

/// The settings that the CUDA_DOUBLE_* variables of the environment give.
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
  /// The most device memory that may be allocated at once.
  size_t memoryLimit;
  /// The most copies that one `cudaMemcpyBatchAsync` accepts.
  size_t batchLimit;
};

/// The bytes that have crossed the link between the host and the device.
struct LinkBytes {
  int64_t toDevice = 0, toHost = 0;
};

/// The state of the double. As with the real runtime, a process has only one.
struct State {
  State();
  State(const State &) = delete;
  State &operator=(const State &) = delete;
  ~State();

  int64_t liveObjects() const;
  /// Makes `error` sticky, as CUDA does after a fault: all queued work is lost,
  /// and every later call that needs the device returns `error`.
  void breakDevice(cudaError_t error);

  std::mutex mutex;
  Settings settings;
  std::map<std::string, int64_t> calls;
  std::string failedFunction;
  cudaError_t stickyError = cudaSuccess;
  LinkBytes link;
  std::array<bool, deviceCount> hasContext = {};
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

/// Returns the stream for `handle`, which may be null, `cudaStreamLegacy` or
/// `cudaStreamPerThread`. Returns null if there is no such stream.
std::shared_ptr<Stream> findStream(cudaStream_t handle);

/// Describes one call of a CUDA function to `serve`.
struct Service {
  const char *name;
  /// The size that the log shows after the name.
  std::optional<size_t> bytes = {};
  /// A function that does not need the device still works after a sticky error,
  /// and makes no context.
  bool needsDevice = true;
  /// The partial work that the call does when it is made to fail. It may be
  /// null.
  std::function<void()> onFailure = nullptr;
};

/// Logs and counts a call, and runs `body` unless the call has to fail.
cudaError_t serve(const Service &service,
                  const std::function<cudaError_t()> &body);
/// Like `serve`, but runs `body` even if the call is made to fail. The caller
/// has tried to release the object, so it must not count as a leak.
cudaError_t serveRelease(const char *name,
                         const std::function<cudaError_t()> &body);

/// Adds work to a stream, unless a graph captures it.
cudaError_t submit(Stream &stream, Work work);
/// Fails if `stream` is being captured, and invalidates the capture. Functions
/// that a graph cannot hold call this.
cudaError_t refuseCapture(Stream &stream);

} // namespace ballast::test

#endif // BALLAST_TEST_RUNTIME_CUDADOUBLE_STATE_H
