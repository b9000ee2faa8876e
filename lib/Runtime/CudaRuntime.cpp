//===- CudaRuntime.cpp - The CUDA runtime, loaded on demand ---------------===//

#include "CudaRuntime.h"

#include "Error.h"

#include <cstdlib>
#include <dlfcn.h>
#include <vector>

using namespace ballast::runtime;

static void *openLibrary(const std::string &path) {
  return dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
}

static void *openInstalled() {
  std::vector<std::string> folders = {""};
  for (const char *variable : {"CUDA_HOME", "CUDA_ROOT"})
    if (const char *root = std::getenv(variable); root && *root)
      folders.push_back(join(root, "/lib64/"));
  folders.emplace_back("/usr/local/cuda/lib64/");

  for (const std::string &folder : folders)
    for (const char *name :
         {"libcudart.so.13", "libcudart.so.12", "libcudart.so"})
      if (void *handle = openLibrary(folder + name))
        return handle;
  fail("the CUDA runtime (libcudart) was not found; install it, "
       "or set CUDA_HOME");
}

CudaRuntime CudaRuntime::load(const char *library) {
  void *handle = library ? openLibrary(library) : openInstalled();
  if (!handle)
    fail(dlerror());

  auto find = [&]<typename Function>(Function *&slot, const char *name) {
    slot = reinterpret_cast<Function *>(dlsym(handle, name));
  };
  auto require = [&](auto &slot, const char *name) {
    find(slot, name);
    if (!slot)
      fail("the CUDA runtime lacks ", name);
  };

  CudaRuntime cuda{};
  require(cuda.getErrorString, "cudaGetErrorString");
  require(cuda.getLastError, "cudaGetLastError");
  require(cuda.getDeviceCount, "cudaGetDeviceCount");
  require(cuda.getDevice, "cudaGetDevice");
  require(cuda.setDevice, "cudaSetDevice");
  require(cuda.malloc, "cudaMalloc");
  require(cuda.free, "cudaFree");
  require(cuda.hostAlloc, "cudaHostAlloc");
  require(cuda.freeHost, "cudaFreeHost");
  require(cuda.streamCreateWithFlags, "cudaStreamCreateWithFlags");
  require(cuda.streamDestroy, "cudaStreamDestroy");
  require(cuda.streamSynchronize, "cudaStreamSynchronize");
  require(cuda.eventCreateWithFlags, "cudaEventCreateWithFlags");
  require(cuda.eventDestroy, "cudaEventDestroy");
  require(cuda.memcpyAsync, "cudaMemcpyAsync");
  find(cuda.libraryLoadData, "cudaLibraryLoadData");
  find(cuda.libraryGetKernel, "cudaLibraryGetKernel");
  find(cuda.libraryUnload, "cudaLibraryUnload");

  int count = 0;
  if (int status = cuda.getDeviceCount(&count); status != success)
    fail(cuda.describe(status, "cudaGetDeviceCount"));
  if (count == 0)
    fail("the driver reports no GPU");
  return cuda;
}

std::string CudaRuntime::describe(int status, const char *function) const {
  return join(function, " failed: ", getErrorString(status), " (CUDA error ",
              status, ")");
}

void CudaRuntime::check(int status, const char *function) const {
  if (status == success)
    return;
  // Reported here, so the embedder's next check should not find it again.
  getLastError();
  fail(describe(status, function));
}
