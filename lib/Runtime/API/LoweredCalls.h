//===- LoweredCalls.h - What only lowered code calls ------------*- C++ -*-===//
//
// The compiler emits calls of these functions, and of the public ones in
// Compiled.h. They are exported so that lowered code links, but they are not
// for embedders, and may change together with the compiler.
//
// Tags and parameters are passed as their positions in the module's manifest.
// Buffers are in the memory of the store's device, unless a comment says
// otherwise. A function that fails records the cause in the call, and returns
// null or a nonzero status. Lowered code then returns at once, and the runtime
// frees whatever the call still owns.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_RUNTIME_API_LOWEREDCALLS_H
#define BALLAST_LIB_RUNTIME_API_LOWEREDCALLS_H

#include "ballast/Runtime/Compiled.h"

#include <cstddef>

#pragma GCC visibility push(default)
extern "C" {

//===----------------------------------------------------------------------===//
// The call
//===----------------------------------------------------------------------===//

/// Sets the source location that hooks and memory reports give for the
/// allocations, transfers and waits that follow. An empty `location` stands for
/// that of the entry. Results do not depend on this function.
void ballastCallLocate(BallastCall *call, const char *location);
/// Returns 1 if the call has failed, and otherwise 0.
int32_t ballastCallStatus(BallastCall *call);
/// Fails if recursion has used up all but an eighth of the thread's stack.
int32_t ballastCallCheckStack(BallastCall *call);

/// Returns argument `index`. For a tensor, the result is the address of its
/// elements, aligned to their size. For a scalar, it is the address of the
/// value in host memory. For a reference, it is a `BallastRef *` that the call
/// owns.
void *ballastCallArgument(BallastCall *call, int64_t index);
int64_t ballastCallArgumentSize(BallastCall *call, int64_t index,
                                int64_t dimension);
/// `value` is an address as `ballastCallArgument` returns them, and `shape` has
/// every size of a tensor. Lowered code does not free a result, and may pass
/// one buffer as several results.
int32_t ballastCallSetResult(BallastCall *call, int64_t index, void *value,
                             const int64_t *shape);

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

/// Returns memory that is aligned to 64 bytes, and has a unique address even
/// when empty. Fails on a negative size, an overflow or a lack of memory.
void *ballastAllocate(BallastCall *call, int64_t elementBytes, int64_t rank,
                      const int64_t *shape);
/// Like `ballastAllocate`, but in host memory on any store.
void *ballastAllocateHost(BallastCall *call, int64_t elementBytes, int64_t rank,
                          const int64_t *shape);
/// Frees either kind. Work queued on the compute stream may still be using it.
void ballastFree(BallastCall *call, void *memory);
/// Copies on all threads, between host ranges that are disjoint or identical.
void ballastCopyBytes(BallastCall *call, void *target, const void *source,
                      int64_t bytes);

//===----------------------------------------------------------------------===//
// Compute
//===----------------------------------------------------------------------===//

/// Does the units of work from `begin` up to `end`. It runs on any thread, so
/// it must not use `call`, which every lowered function takes.
using BallastTask = void (*)(int64_t begin, int64_t end, void *context,
                             BallastCall *call);

/// Runs `task` on the store's or the embedder's threads, for ranges that
/// together hold each unit below `count` once. A thread is woken only for
/// `grain` units or more. Every range runs with the caller's rounding mode and
/// handling of subnormal numbers. This function cannot fail.
void ballastRunTasks(BallastCall *call, BallastTask task, void *context,
                     int64_t count, int64_t grain);

/// Runs the kernel of the manifest's invocation at this position. `words` holds
/// each operand in turn: a scalar's bits, or a buffer's address and then its
/// dynamic sizes. The results replace them in the same form, and are freed by
/// `ballastFree`.
int32_t ballastInvoke(BallastCall *call, int64_t invocation, int64_t *words);

//===----------------------------------------------------------------------===//
// References
//===----------------------------------------------------------------------===//

/// Returns a reference to a whole parameter. The reference has no count, and
/// need not be released. This function never fails: a parameter with no value
/// has storage too, with dynamic sizes of 0.
BallastRef *ballastRefGet(BallastCall *call, int64_t parameter);

/// Makes `memory` the buffer of a variable. If it is one of the call's buffers,
/// it is then freed with the variable, and `ballastFree` has to follow at once.
void ballastRefHandOver(BallastCall *call, BallastRef *ref, void *memory);

// The functions from `ballastRefCreate` to `ballastRefStrided` return a new
// reference with a count of one, which keeps its storage alive.

/// Creates a variable, whose elements are unspecified.
BallastRef *ballastRefCreate(BallastCall *call, int64_t elementBytes,
                             int64_t rank, const int64_t *shape);
/// Each array has an entry for each dimension of `ref`. The result lacks the
/// dimensions where `dropped` is nonzero. A stride may be negative, but not
/// zero. An empty range may start anywhere from 0 to the dimension's size.
BallastRef *ballastRefSlice(BallastCall *call, BallastRef *ref,
                            const int64_t *offsets, const int64_t *sizes,
                            const int64_t *strides, const int64_t *dropped);
/// Unless `inferred` is -1, the size at that position is computed from the
/// number of elements, which fails if the other sizes multiply to 0.
BallastRef *ballastRefReshape(BallastCall *call, BallastRef *ref, int64_t rank,
                              const int64_t *shape, int64_t inferred);
/// Dimension `i` of the result is dimension `permutation[i]` of `ref`.
BallastRef *ballastRefTranspose(BallastCall *call, BallastRef *ref,
                                const int64_t *permutation);
/// A cast to narrower elements adds a last dimension, and a cast to wider ones
/// removes it. The size of that dimension is the ratio of the widths.
BallastRef *ballastRefBitcast(BallastCall *call, BallastRef *ref,
                              int64_t elementBytes);
/// The `count` indices are signed, of 4 or 8 bytes each. They are read during
/// this function, after all queued compute.
BallastRef *ballastRefRows(BallastCall *call, BallastRef *ref,
                           const void *indices, int64_t count,
                           int64_t indexBytes);
/// `offset` and `strides` count the elements of `ref` in row-major order.
BallastRef *ballastRefStrided(BallastCall *call, BallastRef *ref,
                              int64_t offset, int64_t rank,
                              const int64_t *sizes, const int64_t *strides);

/// Returns 1 if `ballastRefRequire` would succeed, and otherwise 0.
int32_t ballastRefHasValue(BallastCall *call, BallastRef *ref);
/// Carries out `ballast.swap`, including its checks of values and shapes. Whole
/// parameters and variables exchange their buffers. On CUDA, any copies are
/// queued on the compute stream.
int32_t ballastRefSwap(BallastCall *call, BallastRef *first,
                       BallastRef *second);

//===----------------------------------------------------------------------===//
// Keyed tables
//
// Inputs are read after all queued compute, and outputs are complete on return.
// An unknown key, a row out of range and a key that does not fit the given
// `form` are failures.
//===----------------------------------------------------------------------===//

/// How `count` keys are laid out in a dense buffer.
enum BallastKeyForm {
  /// `int64_t[count]`.
  BallastKeyIntegers,
  /// `double[count]`.
  BallastKeyFloats,
  /// `int64_t[count][width]`.
  BallastKeyTuples,
  /// `uint8_t[count][width]`: UTF-8, padded with zeros.
  BallastKeyStrings,
};

int32_t ballastTableFindRows(BallastCall *call, int64_t parameter, int64_t form,
                             const void *keys, int64_t count, int64_t width,
                             int64_t *rows);
/// Takes the keys as a JSON list in host memory. A key may occur twice.
int32_t ballastTableFindListed(BallastCall *call, int64_t parameter,
                               const char *jsonList, int64_t *rows);
int32_t ballastTableGetKeys(BallastCall *call, int64_t parameter, int64_t form,
                            const int64_t *rows, int64_t count, int64_t width,
                            void *keys);

//===----------------------------------------------------------------------===//
// Ranks
//===----------------------------------------------------------------------===//

/// Does what `ballastRedistribute` does, from the share in `source` to the
/// share in `target`, both dense. `elementType` is a `BallastElement`, and
/// `rank` the tensor's number of dimensions. `from` and `to` each list the
/// sizes of the share, the number of grid axes, the grid's sizes and the
/// placements.
int32_t ballastRedistributePart(BallastCall *call, int64_t elementType,
                                int64_t rank, const int64_t *wholeShape,
                                const int64_t *from, const void *source,
                                const int64_t *to, void *target);

//===----------------------------------------------------------------------===//
// Transfers
//
// An op that moves bytes first makes a plan, which is the list of its copies.
// The call holds one plan at a time. One of these sequences then carries the
// plan out:
//
//   host         ballastRunTransfers
//   host, async  ballastStartTransfers ... ballastFinishTransfers
//   CUDA         ballastCudaDescribeTransfers, the copies,
//                ballastStartTransfers ... ballastCudaBeginWait,
//                cudaStreamSynchronize, ballastFinishTransfers
//
// The next plan or tag op, or the end of the call, also finishes a plan that
// was started. A plan that is neither started nor finished counts as failed.
//===----------------------------------------------------------------------===//

/// These two plan a copy from `ref` to `target`, and from `source` to `ref`.
/// `target` and `source` are dense, and separate from the storage of `ref`.
/// Neither function checks that `ref` has a value.
int32_t ballastPlanLoad(BallastCall *call, BallastRef *ref, void *target);
int32_t ballastPlanStore(BallastCall *call, BallastRef *ref,
                         const void *source);
int32_t ballastPlanBackup(BallastCall *call, int64_t tag);
/// This does not wait for the GPU, so whole chunks cross the link.
int32_t ballastPlanAsyncBackup(BallastCall *call, int64_t tag);
int32_t ballastPlanRestore(BallastCall *call, int64_t tag);
/// The `count` parameters in `skipped` are left with unspecified values.
int32_t ballastPlanPartialRestore(BallastCall *call, int64_t tag, int64_t count,
                                  const int64_t *skipped);
int32_t ballastPlanPeek(BallastCall *call, int64_t tag, int64_t parameter,
                        void *target);

int32_t ballastRunTransfers(BallastCall *call);
/// On the host, hands the copies to other threads. On CUDA, records that
/// lowered code has queued all the copies, or finishes the plan if the plan has
/// no copies.
int32_t ballastStartTransfers(BallastCall *call);
/// Makes the op's effect visible. On the host, it first waits for the copies.
int32_t ballastFinishTransfers(BallastCall *call);

//===----------------------------------------------------------------------===//
// Tag ops that need no plan
//===----------------------------------------------------------------------===//

int32_t ballastTagCopy(BallastCall *call, int64_t source, int64_t target);
int32_t ballastTagHasBackup(BallastCall *call, int64_t tag);
void ballastTagDrop(BallastCall *call, int64_t tag);

//===----------------------------------------------------------------------===//
// The reference lowering's tags
//
// These keep whole copies in plain vectors, on host stores only. They share no
// code or state with the tags above, so tests can compare the two.
//===----------------------------------------------------------------------===//

int32_t ballastPlainBackup(BallastCall *call, int64_t tag);
int32_t ballastPlainRestore(BallastCall *call, int64_t tag);
int32_t ballastPlainPeek(BallastCall *call, int64_t tag, int64_t parameter,
                         void *target);
int32_t ballastPlainCopy(BallastCall *call, int64_t source, int64_t target);
int32_t ballastPlainHasBackup(BallastCall *call, int64_t tag);
void ballastPlainDrop(BallastCall *call, int64_t tag);

//===----------------------------------------------------------------------===//
// CUDA
//
// CudaCalls.cpp in the compiler reads the two structs by position.
//===----------------------------------------------------------------------===//

/// `cudaMemcpyBatchAsync`, and its arguments before the stream. Lowered code
/// cannot link to that function by name, since older runtimes lack it.
struct BallastCudaCopyList {
  void *function;
  void **targets;
  const void **sources;
  size_t *sizes;
  size_t count;
  void *attributes;
  size_t *attributeStarts;
  size_t attributeCount;
  /// Null from CUDA 13 on, which dropped this parameter.
  size_t *failedIndex;
};

/// Everything that lowered code needs to queue the copies of a plan.
struct BallastCudaTransfers {
  void *computeStream, *copyStream;
  /// The event with which to order the copy stream after the compute stream.
  void *event;
  int64_t count;
  const BallastTransfer *transfers;
  /// The same transfers as one call, or null if each needs a `cudaMemcpyAsync`.
  const BallastCudaCopyList *copyList;
};

/// Describes the current plan, until the plan is started. Returns null if there
/// is nothing to copy, or after a failure, which `ballastStartTransfers` then
/// reports.
const BallastCudaTransfers *ballastCudaDescribeTransfers(BallastCall *call);
/// Returns the stream to wait for before the plan is finished, or null if no
/// plan has transfers. The time from now until the next `ballastCudaCheck` is
/// reported to hooks as a wait.
void *ballastCudaBeginWait(BallastCall *call);
/// Returns the compute stream, for lowered code to wait for. The wait is
/// reported to hooks as by `ballastCudaBeginWait`.
void *ballastCudaBeginComputeWait(BallastCall *call);
/// Tells hooks of a copy that is in no plan, and returns the compute stream, on
/// which lowered code then queues the copy.
void *ballastCudaBeginCopy(BallastCall *call, void *target, const void *source,
                           int64_t bytes);
/// Fails the call unless `status`, which `function` returned, is `cudaSuccess`.
int32_t ballastCudaCheck(BallastCall *call, int32_t status,
                         const char *function);

/// Queues a job (JobTable.h) of the kernel `name`. Its `image` is a PTX
/// text or a `HostKernel`, and is loaded once per program. `threads` is 1 for a
/// serial job, and else `jobThreads`. A job of 0 `blocks` does nothing.
/// `ranges` has two addresses, the start and the end, for each range that the
/// job only reads, and then for each that it writes.
int32_t ballastCudaQueueJob(BallastCall *call, const char *image,
                            const char *name, int64_t threads, int64_t blocks,
                            int64_t words, const int64_t *arguments,
                            int64_t reads, int64_t writes, const void *ranges);
/// Puts the queued jobs on the compute stream. The runtime does that itself
/// before it uses the stream, or hands it out.
int32_t ballastCudaLaunchJobs(BallastCall *call);
/// Returns a device copy of a constant in the module, made once per program.
void *ballastCudaConstant(BallastCall *call, const void *constant,
                          int64_t bytes);
}
#pragma GCC visibility pop

#endif // BALLAST_LIB_RUNTIME_API_LOWEREDCALLS_H
