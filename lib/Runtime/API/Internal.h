//===- Internal.h - C functions for Ballast's own libraries -----*- C++ -*-===//
//
// The runtime exports these functions because checkpoints and the tools are
// linked apart from it. They are not installed, and may change in any release.
// They follow the conventions of ballast/Runtime/Status.h.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_RUNTIME_API_INTERNAL_H
#define BALLAST_LIB_RUNTIME_API_INTERNAL_H

#include "ballast/Runtime/Load.h"
#include "ballast/Runtime/Program.h"
#include "ballast/Runtime/Ranks.h"

#include <memory>
#include <optional>
#include <string>

/// Owns the mapping of a file, which other programs may write or truncate.
struct BallastMappedFile {
  virtual ~BallastMappedFile() = default;
  /// If the file is no longer as it was mapped, says so in a clause.
  virtual std::optional<std::string> findChange() const = 0;
};

extern "C" {

/// As `ballastStoreParameter`, for the parameter with this name or alias.
BALLAST_EXPORT BallastStatus *ballastStoreDescribe(BallastStore *store,
                                                   const char *name,
                                                   BallastParameterInfo *info);

/// Frees the elements of one result, while the others stay valid. It takes the
/// store's lock.
BALLAST_EXPORT void ballastResultsDrop(BallastResults *results, int32_t index);

/// Binds a parameter to `value`, which lies in `file`. Each later use of the
/// store first asks whether the file has changed, and if so unbinds it.
BALLAST_EXPORT BallastStatus *
ballastStoreBindToFile(BallastStore *store, const char *name,
                       const BallastTensor *value,
                       const std::shared_ptr<const BallastMappedFile> *file);

/// If the parameter is bound, forgets that memory, which may have been freed.
/// Until it gets a new value, reading it fails with the clause `reason`.
BALLAST_EXPORT BallastStatus *
ballastStoreUnbind(BallastStore *store, const char *name, const char *reason);

/// Takes a parameter that no tag covers, and that is bound or has no value, out
/// of the store. Its names are then free. The programs that use it fail until
/// `ballastStoreReinstate` is given `id`.
BALLAST_EXPORT BallastStatus *
ballastStoreWithdraw(BallastStore *store, const char *name, int64_t *id);
/// The parameter comes back with no value, so it may take other dynamic sizes.
BALLAST_EXPORT BallastStatus *ballastStoreReinstate(BallastStore *store,
                                                    int64_t id);

/// These three make a tag cover the parameters `names` instead, or fail and
/// change nothing. The first adds no parameter to a tag that holds a backup.
/// The others fill the tag, as `ballastStoreBackup` and `ballastStoreCopy` do.
BALLAST_EXPORT BallastStatus *ballastStoreCover(BallastStore *store,
                                                const char *const *names,
                                                int64_t count, const char *tag);
BALLAST_EXPORT BallastStatus *ballastStoreBackupOver(BallastStore *store,
                                                     const char *const *names,
                                                     int64_t count,
                                                     const char *tag);
BALLAST_EXPORT BallastStatus *
ballastStoreCopyOver(BallastStore *store, const char *const *names,
                     int64_t count, const char *source, const char *tag);

/// Reads all sources as `ballastStoreLoad` would, and keeps nothing. This lets
/// a reader that verifies checksums report damage before any parameter is
/// overwritten.
BALLAST_EXPORT BallastStatus *
ballastStoreRehearseLoad(BallastStore *store, const BallastSource *sources,
                         int64_t count, BallastReader reader, void *context);

/// Whether some parameter is bound to the embedder's memory. The store cannot
/// stop the embedder from using what a failed load has written there.
BALLAST_EXPORT bool ballastStoreHasBindings(BallastStore *store);

/// Makes a parameter unreadable until it is written or restored, as a failed
/// load does. A caller that loads in several steps uses this on the parameters
/// of the earlier steps when a later one fails.
BALLAST_EXPORT BallastStatus *ballastStoreInvalidate(BallastStore *store,
                                                     const char *name);

/// Calls `release(owner)` when the store is freed, or at once on failure. This
/// ties an object to the store's lifetime.
BALLAST_EXPORT BallastStatus *ballastStoreKeep(BallastStore *store, void *owner,
                                               void (*release)(void *));
/// Returns the first `owner` that `ballastStoreKeep` was given together with
/// this `release`, or null.
BALLAST_EXPORT void *ballastStoreFindKept(BallastStore *store,
                                          void (*release)(void *));

/// The ranks that the store has joined, or else rank 0 of 1.
BALLAST_EXPORT BallastRanks ballastStoreRanks(BallastStore *store);

/// Collective. `source` is this rank's share of a tensor of shape `wholeShape`
/// that is sharded as `from`. Fills `target` with its share under `to`. Both
/// are in host memory, aligned and disjoint. Partial values are added in order
/// of rank, so every rank gets the same bits.
BALLAST_EXPORT BallastStatus *
ballastRedistribute(const BallastRanks *ranks, int32_t channel,
                    const int64_t *wholeShape, BallastSharding from,
                    const BallastTensor *source, BallastSharding to,
                    const BallastTensor *target);

/// Appends to `deltas` the difference of two chunks (Delta/DeltaFormat.h), or
/// returns false if that would not be smaller than a chunk. It may throw
/// `std::bad_alloc`.
BALLAST_EXPORT bool ballastAppendDelta(const void *value, const void *base,
                                       int64_t bytes, BallastElement element,
                                       std::string *deltas);
/// Adds such a delta to a chunk, or returns false if it is malformed.
BALLAST_EXPORT bool ballastAddDelta(void *chunk, int64_t bytes,
                                    BallastElement element, const void *delta,
                                    int64_t deltaBytes);

} // extern "C"

#endif // BALLAST_LIB_RUNTIME_API_INTERNAL_H
