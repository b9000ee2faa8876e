//===- Kernels.h - The embedder's kernels and threads -------------*- C -*-===//
//
// A `ballast.invoke` names a kernel, which the embedder supplies after loading
// the program. This kernel gives the positive elements of a vector:
//
//   BallastStatus *positive(void *context, const BallastOperand *operands,
//                           int32_t count, BallastInvocation *invocation) {
//     const float *all = operands[0].value.data;
//     int64_t size = operands[0].value.shape[0], kept = 0;
//     float *data = malloc(size * sizeof(float));
//     for (int64_t index = 0; index < size; ++index)
//       if (all[index] > 0)
//         data[kept++] = all[index];
//     BallastTensor result = {BallastElementF32, 1, &kept, data};
//     return ballastInvocationAddResult(invocation, &result, free, data);
//   }
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_RUNTIME_KERNELS_H
#define BALLAST_RUNTIME_KERNELS_H

#include "ballast/Runtime/Program.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The values are stable.
typedef enum BallastOperandKind {
  /// An `i64`, `f64` or `i1` among the `ins`, shown as a tensor of rank 0.
  BallastOperandScalar,
  /// A tensor among the `ins`, which the kernel must not write.
  BallastOperandInput,
  /// One of the `outs`. It overlaps no other operand.
  BallastOperandOutput,
} BallastOperandKind;

/// `value` is in host memory, and valid until the kernel returns. A signless
/// integer is shown as signed.
typedef struct BallastOperand {
  BallastOperandKind kind;
  BallastTensor value;
} BallastOperand;

/// One run of a kernel. It is valid until the kernel returns.
typedef struct BallastInvocation BallastInvocation;

/// Gets the `ins` and then the `outs`. Returns null, or a status that fails the
/// call, and that the runtime releases. A kernel runs on the thread that made
/// the call. If it uses the call's store, it gets an error.
typedef BallastStatus *(*BallastKernel)(void *context,
                                        const BallastOperand *operands,
                                        int32_t count,
                                        BallastInvocation *invocation);

/// Gives the next of the results that the kernel allocates. Fails unless
/// `value` has that result's type, and is aligned to the size of an element.
///
/// The runtime takes the elements without a copy, and may write them. It calls
/// `release(owner)` once when it no longer needs them, also if this function or
/// the call fails. That may happen on any thread that uses the store, under the
/// store's lock. The runtime copies the elements instead if `release` is null,
/// or if they overlap an operand or an earlier result.
BALLAST_EXPORT BallastStatus *
ballastInvocationAddResult(BallastInvocation *invocation,
                           const BallastTensor *value, void (*release)(void *),
                           void *owner);

/// The distinct names that the program invokes. A name is valid as long as the
/// program, and is null if `index` is out of range.
BALLAST_EXPORT int64_t ballastProgramKernelCount(const BallastProgram *program);
BALLAST_EXPORT const char *
ballastProgramKernelName(const BallastProgram *program, int64_t index);

/// Supplies or replaces the kernel `name`. Fails if the program never invokes
/// that name. Every call of the program fails at once while it lacks a kernel.
BALLAST_EXPORT BallastStatus *ballastProgramSetKernel(BallastProgram *program,
                                                      const char *name,
                                                      BallastKernel kernel,
                                                      void *context);

/// Does the work from `begin` up to `end`, on any thread.
typedef void (*BallastRange)(int64_t begin, int64_t end, void *work);
/// Calls `run` with `work`, on threads of its choice, for ranges that together
/// hold each number below `count` once. Returns when all of them are done.
typedef void (*BallastThreads)(void *context, int64_t count, BallastRange run,
                               void *work);

/// Makes the program's calls compute and copy on the embedder's threads, so
/// that the store's do not compete with them. Null goes back to the store's.
/// Results never depend on the threads.
BALLAST_EXPORT BallastStatus *ballastProgramSetThreads(BallastProgram *program,
                                                       BallastThreads threads,
                                                       void *context);

#ifdef __cplusplus
}
#endif

#endif // BALLAST_RUNTIME_KERNELS_H
