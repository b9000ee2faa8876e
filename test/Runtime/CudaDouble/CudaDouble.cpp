//===- CudaDouble.cpp - A stand-in for libcudart in tests -----------------===//

#include "CudaDouble.h"

#include "Allocations.h"
#include "Stream.h"

#include <cstdlib>
#include <fstream>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>

using namespace ballast::test;

namespace {
struct Library {
  std::string ptx;
  /// A kernel's handle is the address of its name here.
  std::set<std::string> kernels;
};

/// Objects of one kind, whose handles are their addresses.
template <typename Object>
class Handles {
public:
  template <typename Handle>
  cudaError_t create(Handle *handle, Object object = {}) {
    auto owned = std::make_shared<Object>(std::move(object));
    *handle = reinterpret_cast<Handle>(owned.get());
    objects.emplace(*handle, std::move(owned));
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

struct Settings {
  Settings() {
    if (const char *path = std::getenv("CUDA_DOUBLE_LOG"))
      log.open(path, std::ios::app);
    if (const char *spec = std::getenv("CUDA_DOUBLE_FAIL"))
      failingCall = spec;
    if (const char *flag = std::getenv("CUDA_DOUBLE_OPAQUE"))
      opaque = std::string_view(flag) == "1";
  }

  std::ofstream log;
  std::string failingCall;
  bool opaque = false;
};

/// Like the runtime that it stands for, the double is one for each process.
struct State {
  std::mutex mutex;
  Settings settings;
  std::map<std::string, int64_t> calls;
  Allocations allocations;
  Handles<Stream> streams;
  Handles<Stream::Mark> events;
  Handles<Library> libraries;
};

struct ThreadState {
  int device = 0;
  cudaError_t lastError = cudaSuccess;
};
} // namespace

static constexpr int deviceCount = 2;

static State &state() {
  static State instance;
  return instance;
}

static ThreadState &threadState() {
  thread_local ThreadState instance;
  return instance;
}

/// Logs and counts a call. Returns whether it is the one that has to fail.
static bool record(const std::string &name, std::optional<size_t> bytes) {
  Settings &settings = state().settings;
  if (settings.log.is_open())
    settings.log << name << (bytes ? " " + std::to_string(*bytes) : "") << '\n'
                 << std::flush;
  return settings.failingCall ==
         name + ":" + std::to_string(++state().calls[name]);
}

template <typename Body>
static cudaError_t serve(const char *name, std::optional<size_t> bytes,
                         Body body) {
  std::scoped_lock lock(state().mutex);
  cudaError_t status = record(name, bytes) ? cudaErrorUnknown : body();
  if (status != cudaSuccess)
    threadState().lastError = status;
  return status;
}

static cudaError_t allocate(void **data, Allocations::Kind kind, size_t bytes) {
  *data = bytes == 0 ? nullptr : state().allocations.allocate(kind, bytes);
  return *data || bytes == 0 ? cudaSuccess : cudaErrorMemoryAllocation;
}

static cudaError_t release(void *data, bool pinned) {
  if (!data)
    return cudaSuccess;
  const Allocations::Allocation *allocation = state().allocations.find(data);
  if (!allocation || pinned != (allocation->kind == Allocations::Kind::Pinned))
    return cudaErrorInvalidValue;
  for (const auto &[handle, stream] : state().streams.objects)
    if (stream->uses(allocation->backing, allocation->bytes))
      return cudaErrorInvalidValue;
  state().allocations.release(data);
  return cudaSuccess;
}

static bool isKernel(const void *handle) {
  for (const auto &[address, library] : state().libraries.objects)
    for (const std::string &name : library->kernels)
      if (&name == handle)
        return true;
  return false;
}

static bool isLaunchable(dim3 grid, dim3 block) {
  auto within = [](uint64_t size, uint64_t limit) {
    return size >= 1 && size <= limit;
  };
  return within(grid.x, INT32_MAX) && within(grid.y, 65535) &&
         within(grid.z, 65535) && within(block.x, 1024) &&
         within(block.y, 1024) && within(block.z, 64) &&
         within(uint64_t{block.x} * block.y * block.z, 1024);
}

extern "C" {

void cudaDoubleReset() {
  std::scoped_lock lock(state().mutex);
  state().settings = Settings();
  state().calls.clear();
}

int64_t cudaDoubleCalls(const char *function) {
  std::scoped_lock lock(state().mutex);
  return state().calls[function];
}

int64_t cudaDoublePinnedBytes() {
  std::scoped_lock lock(state().mutex);
  return static_cast<int64_t>(state().allocations.pinnedBytes());
}

int64_t cudaDoubleLiveObjects() {
  std::scoped_lock lock(state().mutex);
  return static_cast<int64_t>(
      state().allocations.count() + state().streams.objects.size() +
      state().events.objects.size() + state().libraries.objects.size());
}

const char *cudaGetErrorString(cudaError_t error) {
  switch (error) {
  case cudaSuccess:
    return "no error";
  case cudaErrorInvalidValue:
    return "invalid argument";
  case cudaErrorMemoryAllocation:
    return "out of memory";
  case cudaErrorInvalidConfiguration:
    return "invalid configuration argument";
  case cudaErrorInvalidDevice:
    return "invalid device ordinal";
  case cudaErrorInvalidResourceHandle:
    return "invalid resource handle";
  case cudaErrorSymbolNotFound:
    return "named symbol not found";
  case cudaErrorNotSupported:
    return "operation not supported";
  default:
    return "unknown error";
  }
}

cudaError_t cudaGetLastError() {
  return std::exchange(threadState().lastError, cudaSuccess);
}

cudaError_t cudaGetDeviceCount(int *count) {
  return serve("cudaGetDeviceCount", {}, [&] {
    *count = deviceCount;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDevice(int *device) {
  return serve("cudaGetDevice", {}, [&] {
    *device = threadState().device;
    return cudaSuccess;
  });
}

cudaError_t cudaSetDevice(int device) {
  return serve("cudaSetDevice", {}, [&] {
    if (device < 0 || device >= deviceCount)
      return cudaErrorInvalidDevice;
    threadState().device = device;
    return cudaSuccess;
  });
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
  return serve("cudaMalloc", size, [&] {
    return allocate(devPtr,
                    state().settings.opaque ? Allocations::Kind::OpaqueDevice
                                            : Allocations::Kind::Device,
                    size);
  });
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags) {
  return serve("cudaHostAlloc", size, [&] {
    return allocate(pHost, Allocations::Kind::Pinned, size);
  });
}

cudaError_t cudaFree(void *devPtr) {
  return serve("cudaFree", {},
               [&] { return release(devPtr, /*pinned=*/false); });
}

cudaError_t cudaFreeHost(void *ptr) {
  return serve("cudaFreeHost", {},
               [&] { return release(ptr, /*pinned=*/true); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
  return serve("cudaStreamCreateWithFlags", {},
               [&] { return state().streams.create(pStream); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return serve("cudaStreamDestroy", {}, [&] {
    if (auto queue = state().streams.find(stream))
      queue->runUntil(queue->end());
    return state().streams.destroy(stream);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  cudaError_t status = serve("cudaStreamSynchronize", {}, [&] {
    auto queue = state().streams.find(stream);
    if (!queue)
      return cudaErrorInvalidResourceHandle;
    queue->runUntil(queue->end());
    return cudaSuccess;
  });
  if (status != cudaSuccess) {
    std::scoped_lock lock(state().mutex);
    if (auto queue = state().streams.find(stream))
      queue->loseWork();
  }
  return status;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
  return serve("cudaEventCreateWithFlags", {},
               [&] { return state().events.create(event); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return serve("cudaEventDestroy", {},
               [&] { return state().events.destroy(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return serve("cudaEventRecord", {}, [&] {
    auto mark = state().events.find(event);
    auto queue = state().streams.find(stream);
    if (!mark || !queue)
      return cudaErrorInvalidResourceHandle;
    *mark = {queue, queue->end()};
    return cudaSuccess;
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event,
                                unsigned flags) {
  return serve("cudaStreamWaitEvent", {}, [&] {
    auto mark = state().events.find(event);
    auto queue = state().streams.find(stream);
    if (!mark || !queue)
      return cudaErrorInvalidResourceHandle;
    queue->wait(*mark);
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  return serve("cudaMemcpyAsync", count, [&] {
    auto queue = state().streams.find(stream);
    if (!queue)
      return cudaErrorInvalidResourceHandle;
    if (count == 0)
      return cudaSuccess;
    std::byte *target = state().allocations.resolve(dst, count);
    const std::byte *source = state().allocations.resolve(src, count);
    if (!target || !source || kind != cudaMemcpyDefault)
      return cudaErrorInvalidValue;
    queue->copy(target, source, count);
    return cudaSuccess;
  });
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *code,
                                cudaJitOption *jitOptions,
                                void **jitOptionsValues, unsigned numJitOptions,
                                cudaLibraryOption *libraryOptions,
                                void **libraryOptionValues,
                                unsigned numLibraryOptions) {
  return serve("cudaLibraryLoadData", {}, [&] {
    if (!state().settings.opaque)
      return cudaErrorNotSupported;
    return state().libraries.create(library,
                                    {static_cast<const char *>(code), {}});
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *pKernel, cudaLibrary_t library,
                                 const char *name) {
  return serve("cudaLibraryGetKernel", {}, [&] {
    auto loaded = state().libraries.find(library);
    if (!loaded)
      return cudaErrorInvalidResourceHandle;
    if (loaded->ptx.find(name) == std::string::npos)
      return cudaErrorSymbolNotFound;
    const std::string &kernel = *loaded->kernels.insert(name).first;
    *pKernel =
        reinterpret_cast<cudaKernel_t>(const_cast<std::string *>(&kernel));
    return cudaSuccess;
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  return serve("cudaLibraryUnload", {},
               [&] { return state().libraries.destroy(library); });
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim,
                             void **args, size_t sharedMem,
                             cudaStream_t stream) {
  return serve("cudaLaunchKernel", {}, [&] {
    if (!state().settings.opaque)
      return cudaErrorNotSupported;
    if (!isKernel(func) || !state().streams.find(stream))
      return cudaErrorInvalidResourceHandle;
    return isLaunchable(gridDim, blockDim) ? cudaSuccess
                                           : cudaErrorInvalidConfiguration;
  });
}

} // extern "C"
