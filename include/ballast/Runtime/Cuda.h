//===- Cuda.h - A CUDA store among the embedder's own work --------*- C -*-===//
//
// This header needs none of CUDA's: a stream is a `cudaStream_t` as `void *`.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_RUNTIME_CUDA_H
#define BALLAST_RUNTIME_CUDA_H

#include "ballast/Runtime/Program.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The device that was current when the store was created; -1 for a host store.
BALLAST_EXPORT int32_t ballastStoreCudaDevice(BallastStore *store);

/// Kernels now run on `stream`, and each copy and hash comes after the work
/// that is queued there. Null is the legacy default stream. The stream has to
/// be on the store's device, and may be destroyed once the store has another or
/// is only going to be released. While it is being captured into a graph, the
/// functions that use the device fail, and leave the capture intact.
BALLAST_EXPORT BallastStatus *ballastStoreUseCudaStream(BallastStore *store,
                                                        void *stream);
/// Goes back to the non-blocking stream that the store starts with.
BALLAST_EXPORT BallastStatus *ballastStoreUseOwnCudaStream(BallastStore *store);

/// Gets one line of text. It runs inside the function that has the cause, and
/// must not use the store.
typedef void (*BallastWarningHandler)(void *context, const char *message);

/// `handler`, unless null, hears when the store first falls back to something
/// slower: pageable memory, or hashing on the host. A host store never does.
BALLAST_EXPORT void ballastStoreSetWarningHandler(BallastStore *store,
                                                  BallastWarningHandler handler,
                                                  void *context);

//===----------------------------------------------------------------------===//
// For lowered code, like Compiled.h
//===----------------------------------------------------------------------===//

/// `cudaMemcpyBatchAsync`, and its arguments before the stream. Lowered code
/// cannot link to it by name, since older runtimes lack it.
typedef struct BallastCudaBatch {
  void *function;
  void **targets;
  const void **sources;
  size_t *sizes;
  size_t count;
  void *attributes;
  size_t *attributeStarts;
  size_t attributeCount;
  /// Null from CUDA 13 on, which has no such parameter.
  size_t *failedIndex;
} BallastCudaBatch;

/// The planned transfers as a batch, valid until the runtime is next called.
/// Null if they have to be issued one by one.
BALLAST_EXPORT const BallastCudaBatch *ballastCudaBatch(BallastCall *call);

#ifdef __cplusplus
}
#endif

#endif // BALLAST_RUNTIME_CUDA_H
