//===- Batch.h - Moving nested inputs to a store's device ---------*- C -*-===//
//
// A mover has a few slots, and each holds one moved batch until it is given
// back. A slot keeps its buffers by position in the batch, so moving allocates
// nothing once they are large enough. Any thread may use a mover, and none of
// these functions takes the store's lock.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_RUNTIME_BATCH_H
#define BALLAST_RUNTIME_BATCH_H

#include "ballast/Runtime/Store.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Any threads may use it at once, also while its store runs a call.
typedef struct BallastMover BallastMover;

typedef enum BallastBatchKind {
  BallastBatchTensor,
  BallastBatchList,
  BallastBatchDictionary,
  /// A leaf that is not a tensor.
  BallastBatchOther,
} BallastBatchKind;

/// A batch, or a part of one. It nests at most 64 deep, and has at most 65536
/// parts. A tensor has a rank of at most 64.
typedef struct BallastBatch {
  BallastBatchKind kind;
  /// For an item of a dictionary: its name, which no other item there has.
  const char *key;
  BallastTensor tensor;
  /// Counted in elements from `tensor.data`, and of any sign. Null if the
  /// tensor is dense, as a moved one always is.
  const int64_t *strides;
  /// Of a list or a dictionary.
  int64_t count;
  const struct BallastBatch *items;
  /// Passed through for every kind, and never read.
  void *context;
} BallastBatch;

/// Up to `slots` batches, from 1 to 64, can be held at once. Two let a copy
/// overlap with the compute on the batch before.
BALLAST_EXPORT BallastStatus *
ballastMoverCreate(BallastStore *store, int32_t slots, BallastMover **mover);
/// Ends the batches that are still held, and waits for the work on all.
BALLAST_EXPORT void ballastMoverRelease(BallastMover *mover);

/// Sizes every slot for `largest`, whose data is not read and may be null. No
/// batch may be held. Buffers never shrink, so calls for several batches add
/// up.
BALLAST_EXPORT BallastStatus *
ballastMoverReserve(BallastMover *mover, const BallastBatch *largest,
                    const BallastElement *floatType);

/// Gives the same structure with tensors on the store's device. Unless
/// `floatType` is null, real floating-point tensors are cast to it, as by
/// `ballastCast`. `batch` is in host memory, and is not needed after the
/// return. Fails if every slot is held. A failure disturbs no other batch.
///
/// On CUDA the copy may still be under way. `ballastProgramCall` on the same
/// store takes the tensors as they are, and waits for it on the device.
BALLAST_EXPORT BallastStatus *ballastMoverMove(BallastMover *mover,
                                               const BallastBatch *batch,
                                               const BallastElement *floatType,
                                               const BallastBatch **moved);

/// For the caller's own kernels: what is queued on `stream` from now on comes
/// after the copy, and what is queued there until the batch is given back comes
/// before the slot's next copy. The host does not wait. The stream has to live
/// until then, and cannot be in a capture. Does nothing for a host store.
BALLAST_EXPORT BallastStatus *ballastMoverUseOnStream(BallastMover *mover,
                                                      const BallastBatch *moved,
                                                      void *stream);

/// Frees the slot of `moved`, without waiting for the device. After a failure
/// the batch is still held. Null is ignored.
BALLAST_EXPORT BallastStatus *ballastMoverGiveBack(BallastMover *mover,
                                                   const BallastBatch *moved);

#ifdef __cplusplus
}
#endif

#endif // BALLAST_RUNTIME_BATCH_H
