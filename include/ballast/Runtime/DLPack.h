//===- DLPack.h - Tensors from and for other libraries ------------*- C -*-===//
//
// These take and give the versioned tensors of DLPack 1. This header needs no
// dlpack.h, and may come before or after it.
//
// A host store takes `kDLCPU` and `kDLCUDAHost` memory. A CUDA store also takes
// `kDLCUDA` on its own device and `kDLCUDAManaged`, whose values have to be
// ready for its compute stream (Cuda.h). Elements of fewer than 8 bits need
// `DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED`. The rank is at most 64.
//
// A tensor that comes out is dense and writable, and is the caller's until it
// calls the deleter, on any thread. It may outlive every handle.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_RUNTIME_DLPACK_H
#define BALLAST_RUNTIME_DLPACK_H

#include "ballast/Runtime/Program.h"

#ifdef __cplusplus
extern "C" {
#endif

struct DLManagedTensorVersioned;

/// As `ballastStoreWrite`, with any strides. `value` stays the caller's.
BALLAST_EXPORT BallastStatus *
ballastStoreWriteDLPack(BallastStore *store, const char *name,
                        const struct DLManagedTensorVersioned *value);

/// As `ballastStoreBind`, for a dense, writable tensor on the store's device.
/// On success the store owns `value`. It calls the deleter, without holding its
/// lock, when the parameter is bound again or the store is freed. On failure
/// `value` stays the caller's.
BALLAST_EXPORT BallastStatus *
ballastStoreBindDLPack(BallastStore *store, const char *name,
                       struct DLManagedTensorVersioned *value,
                       bool reportsWrites);

/// A copy of a parameter's value, in `BallastPlaceHost` or `BallastPlaceDevice`
/// memory. It does not keep the store alive.
BALLAST_EXPORT BallastStatus *
ballastStoreReadDLPack(BallastStore *store, const char *name,
                       BallastPlace place,
                       struct DLManagedTensorVersioned **value);
/// The same for its value in a tag.
BALLAST_EXPORT BallastStatus *
ballastStorePeekDLPack(BallastStore *store, const char *tag, const char *name,
                       BallastPlace place,
                       struct DLManagedTensorVersioned **value);

/// As `ballastProgramCall`. The arguments stay the caller's. One that stands
/// for a reference has to be dense and writable; others may have any strides. A
/// dense tensor on the store's device is not copied.
BALLAST_EXPORT BallastStatus *ballastProgramCallDLPack(
    BallastProgram *program, const char *name, BallastEntry entry,
    const struct DLManagedTensorVersioned *const *arguments,
    int32_t argumentCount, BallastResults **results);

/// A result in host memory, with no copy. It keeps all of `results` and their
/// store alive, and its deleter may wait as `ballastResultsRelease` does.
BALLAST_EXPORT BallastStatus *
ballastResultsGetDLPack(BallastResults *results, int32_t index,
                        struct DLManagedTensorVersioned **value);

#ifdef __cplusplus
}
#endif

#endif // BALLAST_RUNTIME_DLPACK_H
