//===- BackuperCalls.h - C functions behind TensorBackuper ------*- C++ -*-===//
//
// A backuper puts the tag engine (Tags/TagEngine.h) to work on tensors that
// somebody else owns. Unlike a store's parameters, they may come and go, move,
// and lie on the host and on several GPUs at once.
//
// The caller opens a *track* for each tensor, and says at each op where that
// tensor's bytes are now. A tag holds one value for each of some tracks. Names,
// types, shapes and ties are the caller's business.
//
// These functions are for Ballast's Python package. They are not installed, and
// may change in any release. They follow the conventions of Status.h. Any
// thread may call them. The caller first waits for its own work on the GPUs,
// and nothing is in flight when a function returns.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_RUNTIME_BACKUPER_BACKUPERCALLS_H
#define BALLAST_LIB_RUNTIME_BACKUPER_BACKUPERCALLS_H

#include "ballast/Runtime/Status.h"

#include <cstdint>

extern "C" {

struct BallastBackuper;
struct BallastTrack;
struct BallastLoan;

struct BallastBackuperOptions {
  int32_t threads;
  /// As `ballastStoreCheckSkipped`.
  bool checksSkipped;
  /// As `ballastStoreOverwriteInPlace`.
  bool overwritesInPlace;
  /// The CUDA runtime, or null for the installed one. It is loaded when the
  /// first tensor on a GPU is seen.
  const char *cudaLibrary;
  /// Gets each warning, as for `ballastStoreSetWarningHandler`. It may be null.
  void (*warn)(void *context, const char *message);
  /// As for `ballastStoreSetOutOfMemoryHandler`. It may be null.
  void (*onOutOfMemory)(void *context);
  void *context;
};

BALLAST_EXPORT BallastStatus *
ballastBackuperCreate(const BallastBackuperOptions *options,
                      BallastBackuper **backuper);
/// Drops all tags and closes all tracks. Loans stay valid.
BALLAST_EXPORT void ballastBackuperRelease(BallastBackuper *backuper);

/// Opens a track for a tensor of `bytes` bytes. `name` is for error messages.
BALLAST_EXPORT BallastStatus *
ballastBackuperOpenTrack(BallastBackuper *backuper, const char *name,
                         int64_t bytes, int64_t elementBytes,
                         BallastTrack **track);
/// Frees the tracks, and whatever tags still hold for them.
BALLAST_EXPORT BallastStatus *
ballastBackuperCloseTracks(BallastBackuper *backuper,
                           BallastTrack *const *tracks, int64_t count);

/// Where a track's bytes are during one op. They are contiguous, and may have
/// any alignment. No track is listed twice.
struct BallastTracked {
  BallastTrack *track;
  void *data;
  /// For a restore, the track whose value to write, if that is not `track`.
  /// Both have the same sizes.
  BallastTrack *saved;
  /// The number of the GPU, or -1 for the host.
  int32_t device;
  /// A promise that the bytes are as the track's last backup or restore left
  /// them, so that they need not be read.
  bool isUnchanged;
  /// A restore sets this if it has written any of the bytes, even if it fails.
  bool isWritten;
};

/// Makes the tensors' values all that the tag holds. A tag is any number that
/// is not negative. The tensors may overlap. After a failure the tag is as it
/// was, unless `ballastBackuperHasTag` says that it is gone, which needs
/// `overwritesInPlace`. With `adds`, the tensors are new to the tag, and it
/// keeps its other values.
BALLAST_EXPORT BallastStatus *
ballastBackuperBackup(BallastBackuper *backuper, int64_t tag,
                      const BallastTracked *tensors, int64_t count, bool adds);
/// Writes the tag's values into the tensors, which must not overlap.
BALLAST_EXPORT BallastStatus *ballastBackuperRestore(BallastBackuper *backuper,
                                                     int64_t tag,
                                                     BallastTracked *tensors,
                                                     int64_t count);
BALLAST_EXPORT BallastStatus *
ballastBackuperCopy(BallastBackuper *backuper, int64_t source, int64_t target);
/// With `keepsMemory`, what only the tag held stays for the next save.
BALLAST_EXPORT BallastStatus *
ballastBackuperDrop(BallastBackuper *backuper, int64_t tag, bool keepsMemory);
/// Copies a range of the tag's value of a track to host memory. No writable
/// loan may follow the tag.
BALLAST_EXPORT BallastStatus *
ballastBackuperRead(BallastBackuper *backuper, int64_t tag, BallastTrack *track,
                    int64_t offset, int64_t bytes, void *target);
BALLAST_EXPORT bool ballastBackuperHasTag(BallastBackuper *backuper,
                                          int64_t tag);
/// Sets each tensor's digest (Support/Hash.h), computed where the tensor is.
BALLAST_EXPORT BallastStatus *ballastBackuperHash(BallastBackuper *backuper,
                                                  const BallastTracked *tensors,
                                                  int64_t count,
                                                  uint64_t *digests);

/// Lends the tag's value of each track, in host memory that is aligned to 64
/// bytes and stays valid until the loan is released. Large values are mapped
/// and not copied.
///
/// A writable loan *follows* its tag: it shows later backups and copies into
/// the tag, and the next op that reads the tag takes over what was written
/// through the loan. While a track's value has such a loan, lending it again
/// for writing gives the same loan, with one more release to come, unless
/// it is from `ballastBackuperFollow`. A loan stops following when the tag is
/// dropped or loses the track, or when the loan's memory is given to a backup
/// or restore as a tensor's.
///
/// A `readOnly` loan keeps its value, and must not be written.
BALLAST_EXPORT BallastStatus *ballastBackuperLend(BallastBackuper *backuper,
                                                  int64_t tag,
                                                  BallastTrack *const *tracks,
                                                  int64_t count, bool readOnly,
                                                  BallastLoan **loans);
/// Makes the caller's memory a further loan that follows the tag, for a
/// borrower that has moved its tensor there. The bytes at `data` count as
/// written through the loan. The memory must stay valid until the release.
BALLAST_EXPORT BallastStatus *
ballastBackuperFollow(BallastBackuper *backuper, int64_t tag,
                      BallastTrack *track, void *data, BallastLoan **loan);
/// Has the writable loan at `data`, if it still has a borrower, show and follow
/// the tag's value of this track. What was written through it is discarded.
BALLAST_EXPORT BallastStatus *ballastBackuperReattach(BallastBackuper *backuper,
                                                      int64_t tag,
                                                      BallastTrack *track,
                                                      const void *data);
/// Does to each loan that contains one of the addresses what a backup or
/// restore does when it is given the loan's memory: the tag takes over what was
/// written, and then no longer depends on that memory.
BALLAST_EXPORT BallastStatus *ballastBackuperDisown(BallastBackuper *backuper,
                                                    const uintptr_t *addresses,
                                                    int64_t count);
BALLAST_EXPORT void *ballastLoanData(const BallastLoan *loan);
/// Never waits for an op and calls no CUDA function, so a deleter may call it.
/// What was written through the loan is not lost. A loan from
/// `ballastBackuperFollow` is the exception: no op may be running, and writes
/// that no op has taken over are lost.
BALLAST_EXPORT void ballastLoanRelease(BallastLoan *loan);

/// Bytes. All but `heldBytes` are totals since the backuper was created.
struct BallastBackuperStats {
  int64_t backupBytes, restoreBytes;
  /// Between tags and loans.
  int64_t copyBytes;
  int64_t hashedBytes;
  /// What tags hold now, and the buffers that are kept for the next backup.
  int64_t heldBytes;
};

BALLAST_EXPORT BallastStatus *ballastBackuperStats(BallastBackuper *backuper,
                                                   BallastBackuperStats *stats);

} // extern "C"

#endif // BALLAST_LIB_RUNTIME_BACKUPER_BACKUPERCALLS_H
