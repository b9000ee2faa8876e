//===- CudaDouble.h - A stand-in for libcudart in tests ---------*- C++ -*-===//
//
// This library, "the double", has libcudart's interface and runs without a GPU.
// Device memory is host memory, filled with `cudaDoublePoison` when allocated.
// Queued work runs only once a wait requires it, so a missing wait gives a
// wrong result.
//
// The double refuses what CUDA refuses or leaves undefined. It also refuses
// flags and kinds of copy that Ballast never uses, and refuses to free memory
// that queued work uses. It runs the runtime's own kernels and those that
// `host-compute` makes, but no PTX.
//
// docs/internals/testing.md lists the CUDA_DOUBLE_* variables that set it up.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_TEST_RUNTIME_CUDADOUBLE_CUDADOUBLE_H
#define BALLAST_TEST_RUNTIME_CUDADOUBLE_CUDADOUBLE_H

#include "CudaTypes.h"

#include <cstdint>

inline constexpr unsigned char cudaDoublePoison = 0xa5;

extern "C" {
/// Forgets the counts and any sticky error, and reads the environment again.
void cudaDoubleReset();
/// Returns how often `function` was called. "*" counts all functions.
int64_t cudaDoubleCalls(const char *function);
/// Returns the function that CUDA_DOUBLE_FAIL has made fail, or an empty
/// string.
const char *cudaDoubleFailedFunction();
/// These two return the bytes that have crossed the link in one direction. A
/// copy counts when it is queued, and a kernel's use of host memory when it
/// runs.
int64_t cudaDoubleBytesToHost();
int64_t cudaDoubleBytesToDevice();
/// Returns the host memory that is pinned now, by allocation or registration.
int64_t cudaDoublePinnedBytes();
int64_t cudaDoubleDeviceBytes();
/// Returns the most device memory that was allocated since the last reset.
int64_t cudaDoublePeakDeviceBytes();
/// Returns 1 if `device` has a context, and else 0. `cudaSetDevice` makes one.
/// So does each call that needs a device, on its thread's device, which is 0
/// until the thread sets it.
int cudaDoubleHasContext(int device);
/// Makes it seem that no device has a context yet. A reset keeps the contexts.
void cudaDoubleForgetContexts();
/// Counts the copies and kernels that are queued and have not run yet.
int64_t cudaDoubleQueuedWork();
/// Counts the allocations, streams, events and libraries that are still alive.
int64_t cudaDoubleLiveObjects();
}

#endif // BALLAST_TEST_RUNTIME_CUDADOUBLE_CUDADOUBLE_H
