//===- CudaRuntime.h - The CUDA runtime, loaded on demand -------*- C++ -*-===//
//
// Ballast builds and runs without CUDA, so it declares the few functions that
// it calls, with plain types of the same ABI. The tests compare this table with
// the Toolkit's header.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_RUNTIME_CUDARUNTIME_H
#define BALLAST_LIB_RUNTIME_CUDARUNTIME_H

#include <cstddef>
#include <string>

namespace ballast::runtime {

struct CudaRuntime {
  static constexpr int success = 0;
  static constexpr int memcpyDefault = 4;
  static constexpr unsigned streamNonBlocking = 1;
  static constexpr unsigned eventDisableTiming = 2;
  static constexpr unsigned hostAllocPortable = 1;

  /// Loads `library`, or the installed runtime if that is null, and checks that
  /// it has a device. The library stays loaded, since compiled code binds to
  /// it.
  static CudaRuntime load(const char *library);

  /// "FUNCTION failed: CAUSE".
  std::string describe(int status, const char *function) const;
  void check(int status, const char *function) const;

  const char *(*getErrorString)(int);
  int (*getLastError)();
  int (*getDeviceCount)(int *);
  int (*getDevice)(int *);
  int (*setDevice)(int);
  int (*malloc)(void **, size_t);
  int (*free)(void *);
  int (*hostAlloc)(void **, size_t, unsigned);
  int (*freeHost)(void *);
  int (*streamCreateWithFlags)(void **, unsigned);
  int (*streamDestroy)(void *);
  int (*streamSynchronize)(void *);
  int (*eventCreateWithFlags)(void **, unsigned);
  int (*eventDestroy)(void *);
  int (*memcpyAsync)(void *, const void *, size_t, int, void *);

  // Null before CUDA 12.8.
  int (*libraryLoadData)(void **, const void *, int *, void **, unsigned, int *,
                         void **, unsigned);
  int (*libraryGetKernel)(void **, void *, const char *);
  int (*libraryUnload)(void *);
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_CUDARUNTIME_H
