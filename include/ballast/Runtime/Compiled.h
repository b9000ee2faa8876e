//===- Compiled.h - What lowered code calls -----------------------*- C -*-===//
//
// The lowerings emit calls of these functions; people have no need to. Tags and
// parameters are numbered as in the module's manifest. Memory is the store's
// own kind, host or device, unless a comment says otherwise.
//
// A function that fails records why in the call, and returns null or a nonzero
// status. Lowered code then returns at once, and the runtime frees whatever the
// call still holds.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_RUNTIME_COMPILED_H
#define BALLAST_RUNTIME_COMPILED_H

#include "ballast/Runtime/Program.h"

#ifdef __cplusplus
extern "C" {
#endif

/// A counted view of a parameter, an argument or a variable. It belongs to its
/// call, and to that call's thread.
typedef struct BallastRef BallastRef;

//===----------------------------------------------------------------------===//
// Errors
//===----------------------------------------------------------------------===//

/// Fails the call with "LOCATION: MESSAGE". A cause that the runtime recorded
/// first takes the place of `message`. `location` may be empty.
BALLAST_EXPORT void ballastCallFail(BallastCall *call, const char *location,
                                    const char *message);
/// Says which op asks for the allocations, transfers and waits that follow, for
/// hooks and memory reports. An empty `location` stands for the entry's. Code
/// works the same without this.
BALLAST_EXPORT void ballastCallLocate(BallastCall *call, const char *location);
BALLAST_EXPORT int32_t ballastCallStatus(BallastCall *call);
/// Fails if recursion has used up all but an eighth of the thread's stack.
BALLAST_EXPORT int32_t ballastCallCheckStack(BallastCall *call);

//===----------------------------------------------------------------------===//
// Arguments and results
//===----------------------------------------------------------------------===//

/// The elements of a tensor, aligned to their size, or a scalar in host memory.
/// For a reference, its `BallastRef`, which the call owns.
BALLAST_EXPORT void *ballastCallArgument(BallastCall *call, int64_t index);
BALLAST_EXPORT int64_t ballastCallArgumentSize(BallastCall *call, int64_t index,
                                               int64_t dimension);

/// `value` is as for `ballastCallArgument`, and `shape` holds every size of a
/// tensor. Lowered code does not free a result, and may give one buffer twice.
BALLAST_EXPORT int32_t ballastCallSetResult(BallastCall *call, int64_t index,
                                            void *value, const int64_t *shape);

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

/// Memory aligned to 64 bytes, at an address of its own even when empty. A
/// negative size, an overflow and a lack of memory are failures.
BALLAST_EXPORT void *ballastAllocate(BallastCall *call, int64_t elementBytes,
                                     int64_t rank, const int64_t *shape);
/// The same, in host memory on any store.
BALLAST_EXPORT void *ballastAllocateHost(BallastCall *call,
                                         int64_t elementBytes, int64_t rank,
                                         const int64_t *shape);
/// Frees either kind. Work queued on the compute stream may still use it.
BALLAST_EXPORT void ballastFree(BallastCall *call, void *memory);
/// The tuned copy, between host ranges that are disjoint or the same.
BALLAST_EXPORT void ballastCopyBytes(BallastCall *call, void *target,
                                     const void *source, int64_t bytes);

//===----------------------------------------------------------------------===//
// References
//===----------------------------------------------------------------------===//

/// Never fails: a parameter with no value has storage all the same, with
/// dynamic sizes of 0. Counting has no effect on the result.
BALLAST_EXPORT BallastRef *ballastRefGet(BallastCall *call, int64_t parameter);

/// These seven return a reference with a count of one, which keeps its storage
/// alive. A new variable's elements are unspecified.
BALLAST_EXPORT BallastRef *ballastRefCreate(BallastCall *call,
                                            int64_t elementBytes, int64_t rank,
                                            const int64_t *shape);
/// Each array has an entry for each dimension of `ref`. The result lacks those
/// where `dropped` is nonzero. A stride may be negative, but not zero. An empty
/// range may start anywhere from 0 to the dimension's size.
BALLAST_EXPORT BallastRef *ballastRefSlice(BallastCall *call, BallastRef *ref,
                                           const int64_t *offsets,
                                           const int64_t *sizes,
                                           const int64_t *strides,
                                           const int64_t *dropped);
/// The size at `inferred`, unless that is -1, is whatever makes the element
/// counts agree; it is a failure if the other sizes multiply to 0.
BALLAST_EXPORT BallastRef *ballastRefReshape(BallastCall *call, BallastRef *ref,
                                             int64_t rank, const int64_t *shape,
                                             int64_t inferred);
/// Dimension `i` of the result is dimension `permutation[i]` of `ref`.
BALLAST_EXPORT BallastRef *ballastRefTranspose(BallastCall *call,
                                               BallastRef *ref,
                                               const int64_t *permutation);
/// Narrower elements add a last dimension. Wider ones take it away, and its
/// size is the ratio of the widths.
BALLAST_EXPORT BallastRef *ballastRefBitcast(BallastCall *call, BallastRef *ref,
                                             int64_t elementBytes);
/// The `count` indices are signed, of 4 or 8 bytes each. They are read now,
/// after all queued compute.
BALLAST_EXPORT BallastRef *ballastRefRows(BallastCall *call, BallastRef *ref,
                                          const void *indices, int64_t count,
                                          int64_t indexBytes);
/// `offset` and `strides` count the elements of `ref` in row-major order.
BALLAST_EXPORT BallastRef *ballastRefStrided(BallastCall *call, BallastRef *ref,
                                             int64_t offset, int64_t rank,
                                             const int64_t *sizes,
                                             const int64_t *strides);

/// Both accept null.
BALLAST_EXPORT void ballastRefRetain(BallastCall *call, BallastRef *ref);
BALLAST_EXPORT void ballastRefRelease(BallastCall *call, BallastRef *ref);

BALLAST_EXPORT int64_t ballastRefSize(BallastCall *call, BallastRef *ref,
                                      int64_t dimension);
/// The address of the first element, valid until a swap of the storage. Fails
/// unless the others follow it in row-major order.
BALLAST_EXPORT void *ballastRefData(BallastCall *call, BallastRef *ref);
/// The same, but fails only if `ballastRefStride` cannot give the others.
BALLAST_EXPORT void *ballastRefStridedData(BallastCall *call, BallastRef *ref);
/// In elements, and not negative.
BALLAST_EXPORT int64_t ballastRefStride(BallastCall *call, BallastRef *ref,
                                        int64_t dimension);
/// Fails if `ref` views a parameter that has no value, or that a failed restore
/// left unreadable. Loads and stores do not check this.
BALLAST_EXPORT int32_t ballastRefRequire(BallastCall *call, BallastRef *ref);
/// 1 if that would succeed, else 0.
BALLAST_EXPORT int32_t ballastRefHasValue(BallastCall *call, BallastRef *ref);

/// Whoever writes through `ballastRefData` or `ballastRefStridedData` first
/// says which bytes of the storage of `ref`, with no tag op in between.
/// `strides` count elements, and are not negative.
BALLAST_EXPORT void ballastMarkBytes(BallastCall *call, BallastRef *ref,
                                     const void *first, int64_t bytes);
BALLAST_EXPORT void ballastMarkElements(BallastCall *call, BallastRef *ref,
                                        const void *first, int64_t elementBytes,
                                        int64_t rank, const int64_t *sizes,
                                        const int64_t *strides);

/// All of `ballast.swap`, with its checks of values and shapes. Whole
/// parameters and variables exchange their buffers. On CUDA, any copies are
/// queued on the compute stream.
BALLAST_EXPORT int32_t ballastRefSwap(BallastCall *call, BallastRef *first,
                                      BallastRef *second);

//===----------------------------------------------------------------------===//
// Keyed tables
//
// Inputs are read now, after all queued compute, and outputs are complete on
// return. An unknown key, a row out of range and a key that does not fit the
// form are failures.
//===----------------------------------------------------------------------===//

/// How `count` keys lie in a dense buffer. The values are stable.
typedef enum BallastKeyForm {
  /// `int64_t[count]`.
  BallastKeyIntegers,
  /// `double[count]`.
  BallastKeyFloats,
  /// `int64_t[count][width]`.
  BallastKeyTuples,
  /// `uint8_t[count][width]`: UTF-8, padded with zeros.
  BallastKeyStrings,
} BallastKeyForm;

BALLAST_EXPORT int32_t ballastTableFindRows(BallastCall *call,
                                            int64_t parameter, int64_t form,
                                            const void *keys, int64_t count,
                                            int64_t width, int64_t *rows);
/// For a JSON list of keys in host memory, which may repeat.
BALLAST_EXPORT int32_t ballastTableFindListed(BallastCall *call,
                                              int64_t parameter,
                                              const char *jsonList,
                                              int64_t *rows);
BALLAST_EXPORT int32_t ballastTableGetKeys(BallastCall *call, int64_t parameter,
                                           int64_t form, const int64_t *rows,
                                           int64_t count, int64_t width,
                                           void *keys);

//===----------------------------------------------------------------------===//
// Ranks
//===----------------------------------------------------------------------===//

/// `ballastRedistribute` on dense buffers of the device, for a `BallastElement`
/// and a tensor's rank. `from` and `to` each list the sizes of their buffer,
/// the number of axes, the grid and the placements.
BALLAST_EXPORT int32_t
ballastRedistributePart(BallastCall *call, int64_t elementType, int64_t rank,
                        const int64_t *wholeShape, const int64_t *from,
                        const void *source, const int64_t *to, void *target);

//===----------------------------------------------------------------------===//
// Transfers
//
// An op that moves bytes is planned first. Host code then runs the plan with
// `ballastRunTransfers`, or starts it and later finishes it. CUDA code issues
// the copies itself, says that they have started, waits once and finishes. A
// plan that was started is also finished by the next plan or tag op, and by the
// end of the call. Any other that is never finished has failed.
//===----------------------------------------------------------------------===//

/// `target` and `source` are dense, and separate from the storage of `ref`.
BALLAST_EXPORT int32_t ballastPlanLoad(BallastCall *call, BallastRef *ref,
                                       void *target);
BALLAST_EXPORT int32_t ballastPlanStore(BallastCall *call, BallastRef *ref,
                                        const void *source);
BALLAST_EXPORT int32_t ballastPlanBackup(BallastCall *call, int64_t tag);
BALLAST_EXPORT int32_t ballastPlanRestore(BallastCall *call, int64_t tag);
/// The `count` parameters in `skipped` get unspecified values.
BALLAST_EXPORT int32_t ballastPlanPartialRestore(BallastCall *call, int64_t tag,
                                                 int64_t count,
                                                 const int64_t *skipped);
BALLAST_EXPORT int32_t ballastPlanPeek(BallastCall *call, int64_t tag,
                                       int64_t parameter, void *target);

BALLAST_EXPORT int32_t ballastRunTransfers(BallastCall *call);
BALLAST_EXPORT int32_t ballastStartTransfers(BallastCall *call);
BALLAST_EXPORT int64_t ballastTransferCount(BallastCall *call);
BALLAST_EXPORT const BallastTransfer *ballastTransfers(BallastCall *call);
BALLAST_EXPORT int32_t ballastFinishTransfers(BallastCall *call);

//===----------------------------------------------------------------------===//
// Tag ops that move no bytes
//===----------------------------------------------------------------------===//

BALLAST_EXPORT int32_t ballastTagCopy(BallastCall *call, int64_t source,
                                      int64_t target);
BALLAST_EXPORT int32_t ballastTagHasBackup(BallastCall *call, int64_t tag);
BALLAST_EXPORT void ballastTagDrop(BallastCall *call, int64_t tag);

//===----------------------------------------------------------------------===//
// The reference lowering's tags
//
// Whole copies in plain vectors, which share no code or state with the tags
// above, so that each checks the other. Host stores only.
//===----------------------------------------------------------------------===//

BALLAST_EXPORT int32_t ballastPlainBackup(BallastCall *call, int64_t tag);
BALLAST_EXPORT int32_t ballastPlainRestore(BallastCall *call, int64_t tag);
BALLAST_EXPORT int32_t ballastPlainPeek(BallastCall *call, int64_t tag,
                                        int64_t parameter, void *target);
BALLAST_EXPORT int32_t ballastPlainCopy(BallastCall *call, int64_t source,
                                        int64_t target);
BALLAST_EXPORT int32_t ballastPlainHasBackup(BallastCall *call, int64_t tag);
BALLAST_EXPORT void ballastPlainDrop(BallastCall *call, int64_t tag);

//===----------------------------------------------------------------------===//
// CUDA
//===----------------------------------------------------------------------===//

/// Fails the call unless `status`, which `function` returned, is `cudaSuccess`.
BALLAST_EXPORT int32_t ballastCudaCheck(BallastCall *call, int32_t status,
                                        const char *function);
/// These two tell hooks of the CUDA call that comes next: a copy on the compute
/// stream that is in no plan, or a wait, which lasts until `ballastCudaCheck`.
BALLAST_EXPORT void ballastCudaNoteCopy(BallastCall *call, void *target,
                                        const void *source, int64_t bytes);
BALLAST_EXPORT void ballastCudaNoteWait(BallastCall *call, void *stream);
BALLAST_EXPORT void *ballastCudaComputeStream(BallastCall *call);
BALLAST_EXPORT void *ballastCudaCopyStream(BallastCall *call);
/// The event that orders the copy stream after the compute stream.
BALLAST_EXPORT void *ballastCudaEvent(BallastCall *call);
/// The kernel `name` of a PTX text, which is loaded once for each program.
BALLAST_EXPORT void *ballastCudaKernel(BallastCall *call, const char *ptx,
                                       const char *name);
/// A device copy of a constant in the module, made once for each program.
BALLAST_EXPORT void *ballastCudaConstant(BallastCall *call,
                                         const void *constant, int64_t bytes);

#ifdef __cplusplus
}
#endif

#endif // BALLAST_RUNTIME_COMPILED_H
