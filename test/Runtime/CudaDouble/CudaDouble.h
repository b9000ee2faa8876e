//===- CudaDouble.h - A stand-in for libcudart in tests ---------*- C++ -*-===//
//
// Device memory is host memory, poisoned when allocated. A copy happens only
// once a wait requires it, so a missing wait gives a wrong result. Freeing
// memory that a queued copy uses is refused, as are the default stream and any
// kind of copy but cudaMemcpyDefault, which Ballast never uses.
//
//   CUDA_DOUBLE_LOG=FILE     appends "NAME" or "NAME BYTES" for each call
//   CUDA_DOUBLE_FAIL=NAME:N  fails the Nth call of NAME; a failed
//                            cudaStreamSynchronize loses the stream's work
//   CUDA_DOUBLE_OPAQUE=1     host code that touches device memory crashes, and
//                            kernels load and launch but do nothing
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_TEST_RUNTIME_CUDADOUBLE_CUDADOUBLE_H
#define BALLAST_TEST_RUNTIME_CUDADOUBLE_CUDADOUBLE_H

#include "CudaTypes.h"

#include <cstdint>

inline constexpr unsigned char cudaDoublePoison = 0xa5;

extern "C" {
/// Forgets the counts of calls, and reads the environment again.
void cudaDoubleReset();
int64_t cudaDoubleCalls(const char *function);
int64_t cudaDoublePinnedBytes();
/// Allocations, streams, events and libraries that were not given back.
int64_t cudaDoubleLiveObjects();
}

#endif // BALLAST_TEST_RUNTIME_CUDADOUBLE_CUDADOUBLE_H
