//===- BackuperCalls.cpp - C functions behind TensorBackuper --------------===//

#include "Backuper.h"

using namespace ballast::runtime;

template <typename Body>
static BallastStatus *withBackuper(BallastBackuper *backuper, Body body) {
  return toStatus([&] {
    std::unique_lock lock = backuper->enter();
    body();
  });
}

BallastStatus *ballastBackuperCreate(const BallastBackuperOptions *options,
                                     BallastBackuper **backuper) {
  return toStatus([&] { *backuper = new BallastBackuper(*options); });
}

void ballastBackuperRelease(BallastBackuper *backuper) {
  if (backuper)
    backuper->releaseHandle();
}

BallastStatus *ballastBackuperOpenTrack(BallastBackuper *backuper,
                                        const char *name, int64_t bytes,
                                        int64_t elementBytes,
                                        BallastTrack **track) {
  return toStatus([&] {
    std::unique_lock lock = backuper->lock();
    *track = &backuper->openTrack(name, bytes, elementBytes);
  });
}

BallastStatus *ballastBackuperCloseTracks(BallastBackuper *backuper,
                                          BallastTrack *const *tracks,
                                          int64_t count) {
  return withBackuper(backuper,
                      [&] { backuper->closeTracks(std::span(tracks, count)); });
}

BallastStatus *ballastBackuperBackup(BallastBackuper *backuper, int64_t tag,
                                     const BallastTracked *tensors,
                                     int64_t count, bool adds) {
  return withBackuper(backuper, [&] {
    backuper->backup(tag, std::span(tensors, count), adds);
  });
}

BallastStatus *ballastBackuperRestore(BallastBackuper *backuper, int64_t tag,
                                      BallastTracked *tensors, int64_t count) {
  return withBackuper(
      backuper, [&] { backuper->restore(tag, std::span(tensors, count)); });
}

BallastStatus *ballastBackuperCopy(BallastBackuper *backuper, int64_t source,
                                   int64_t target) {
  return withBackuper(backuper, [&] { backuper->copy(source, target); });
}

BallastStatus *ballastBackuperDrop(BallastBackuper *backuper, int64_t tag,
                                   bool keepsMemory) {
  return withBackuper(backuper, [&] { backuper->drop(tag, keepsMemory); });
}

BallastStatus *ballastBackuperRead(BallastBackuper *backuper, int64_t tag,
                                   BallastTrack *track, int64_t offset,
                                   int64_t bytes, void *target) {
  return toStatus([&] {
    std::unique_lock lock = backuper->lock();
    backuper->read(tag, track, offset,
                   std::span(static_cast<std::byte *>(target), bytes));
  });
}

bool ballastBackuperHasTag(BallastBackuper *backuper, int64_t tag) {
  bool has = false;
  ballastStatusRelease(toStatus([&] {
    std::unique_lock lock = backuper->lock();
    has = backuper->hasTag(tag);
  }));
  return has;
}

BallastStatus *ballastBackuperHash(BallastBackuper *backuper,
                                   const BallastTracked *tensors, int64_t count,
                                   uint64_t *digests) {
  return withBackuper(
      backuper, [&] { backuper->hash(std::span(tensors, count), digests); });
}

BallastStatus *ballastBackuperLend(BallastBackuper *backuper, int64_t tag,
                                   BallastTrack *const *tracks, int64_t count,
                                   bool readOnly, BallastLoan **loans) {
  return withBackuper(backuper, [&] {
    backuper->lend(tag, std::span(tracks, count), readOnly, loans);
  });
}

BallastStatus *ballastBackuperFollow(BallastBackuper *backuper, int64_t tag,
                                     BallastTrack *track, void *data,
                                     BallastLoan **loan) {
  return withBackuper(backuper,
                      [&] { *loan = &backuper->follow(tag, *track, data); });
}

BallastStatus *ballastBackuperReattach(BallastBackuper *backuper, int64_t tag,
                                       BallastTrack *track, const void *data) {
  return withBackuper(backuper, [&] { backuper->reattach(tag, *track, data); });
}

BallastStatus *ballastBackuperDisown(BallastBackuper *backuper,
                                     const uintptr_t *addresses,
                                     int64_t count) {
  return withBackuper(backuper, [&] {
    backuper->disown(std::vector(addresses, addresses + count));
  });
}

void *ballastLoanData(const BallastLoan *loan) { return loan->memory.data; }

void ballastLoanRelease(BallastLoan *loan) {
  if (loan)
    loan->owner.releaseLoan(*loan);
}

BallastStatus *ballastBackuperStats(BallastBackuper *backuper,
                                    BallastBackuperStats *stats) {
  return withBackuper(backuper, [&] { *stats = backuper->stats(); });
}
