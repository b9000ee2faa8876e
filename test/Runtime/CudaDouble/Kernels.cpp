//===- Kernels.cpp - The double's libraries and launches ------------------===//
//
// The double cannot run PTX. It searches the text for a kernel's name and
// number of parameters, and checks each launch against those and against CUDA's
// limits. The runtime's own kernels then run from their C++ source
// (OwnKernels.h). Any other PTX kernel is refused, or with CUDA_DOUBLE_OPAQUE
// does nothing. A program that is compiled with `host-compute` has its kernels
// as host code, and those run here.
//
//===----------------------------------------------------------------------===//

#include "OwnKernels.h"
#include "State.h"

#include <algorithm>
#include <cctype>
#include <cstring>

using namespace ballast::test;
using ballast::runtime::HostKernel;

using Kernel = std::pair<const std::string, size_t>;

/// Returns the number of parameters of the entry `name`, if `ptx` defines it.
static std::optional<size_t> findEntry(std::string_view ptx,
                                       const std::string &name) {
  std::string heading = ".entry " + name;
  for (size_t at = ptx.find(heading); at != ptx.npos;
       at = ptx.find(heading, at + 1)) {
    std::string_view rest = ptx.substr(at + heading.size());
    if (!rest.empty() && (std::isalnum(rest.front()) || rest.front() == '_'))
      continue;
    std::string_view list =
        rest.substr(0, rest.starts_with('(') ? rest.find(')') : 0);
    return list.find(".param") == list.npos ? 0
                                            : std::ranges::count(list, ',') + 1;
  }
  return std::nullopt;
}

static std::pair<const Library *, const Kernel *>
findKernel(const void *handle) {
  for (const auto &[address, library] : state().libraries.objects)
    for (const Kernel &kernel : library->kernels)
      if (&kernel == handle)
        return {library.get(), &kernel};
  return {};
}

/// Returns work that runs `kernel` one block and one thread at a time. Blocks
/// run from last to first, so jobs that were wrongly given one launch run in
/// the wrong order. Threads take turns as in OwnKernels.cpp.
static Work hostKernelWork(const HostKernel &kernel, dim3 grid, dim3 threads,
                           void **arguments) {
  const auto *table = *static_cast<const int64_t **>(arguments[0]);
  const auto *index = *static_cast<const int64_t **>(arguments[1]);
  int64_t count = *static_cast<int64_t *>(arguments[2]);
  auto run = [=] {
    std::vector<unsigned char> shared(kernel.sharedBytes);
    for (unsigned block = grid.x; block-- > 0;) {
      std::ranges::fill(shared, cudaDoublePoison);
      for (int64_t phase = 0; phase < kernel.phases; ++phase)
        for (unsigned turn = 0; turn < threads.x; ++turn)
          kernel.run(table, index, count, block,
                     block % 2 == 0 ? threads.x - 1 - turn : turn, phase,
                     shared.data());
    }
  };
  return {run, {reinterpret_cast<const std::byte *>(table)}};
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

cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *code,
                                cudaJitOption *jitOptions,
                                void **jitOptionsValues, unsigned numJitOptions,
                                cudaLibraryOption *libraryOptions,
                                void **libraryOptionValues,
                                unsigned numLibraryOptions) {
  return serve({"cudaLibraryLoadData"}, [&] {
    if (state().settings.version < cuda128)
      return cudaErrorNotSupported;
    Library loaded{code ? static_cast<const char *>(code) : ""};
    if (loaded.ptx == HostKernel::expectedMagic)
      loaded.onHost = static_cast<const HostKernel *>(code);
    else if (loaded.ptx.find(".entry") == std::string::npos)
      return cudaErrorInvalidPtx;
    return state().libraries.add(library,
                                 std::make_shared<Library>(std::move(loaded)));
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *pKernel, cudaLibrary_t library,
                                 const char *name) {
  return serve({"cudaLibraryGetKernel"}, [&] {
    std::shared_ptr<Library> loaded = state().libraries.find(library);
    if (!loaded)
      return cudaErrorInvalidResourceHandle;
    std::optional<size_t> parameters =
        loaded->onHost ? size_t{3} : findEntry(loaded->ptx, name);
    if (!parameters)
      return cudaErrorSymbolNotFound;
    *pKernel = reinterpret_cast<cudaKernel_t>(
        &*loaded->kernels.emplace(name, *parameters).first);
    return cudaSuccess;
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  return serveRelease("cudaLibraryUnload",
                      [&] { return state().libraries.destroy(library); });
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim,
                             void **args, size_t sharedMem,
                             cudaStream_t stream) {
  return serve({"cudaLaunchKernel"}, [&] {
    auto [library, kernel] = findKernel(func);
    std::shared_ptr<Stream> queue = findStream(stream);
    if (!kernel)
      return cudaErrorInvalidDeviceFunction;
    if (!queue || queue->device != threadState().device)
      return cudaErrorInvalidResourceHandle;
    if (!isLaunchable(gridDim, blockDim))
      return cudaErrorInvalidConfiguration;
    const auto &[name, parameters] = *kernel;
    if (sharedMem > size_t{48} << 10 ||
        (parameters > 0 &&
         (!args || std::count(args, args + parameters, nullptr) != 0)))
      return cudaErrorInvalidValue;
    if (library->onHost && !state().settings.opaque)
      return submit(*queue,
                    hostKernelWork(*library->onHost, gridDim, blockDim, args));
    if (std::optional<Work> work = ownKernelWork(name, gridDim, blockDim, args))
      return submit(*queue, std::move(*work));
    return state().settings.opaque ? submit(*queue, {}) : cudaErrorNotSupported;
  });
}

} // extern "C"
