//===- EntryPool.h - The memory of tags -------------------------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_TAGS_ENTRYPOOL_H
#define BALLAST_LIB_RUNTIME_TAGS_ENTRYPOOL_H

#include "Entries.h"
#include "Runtime/Device/DiskMemory.h"

#include <array>
#include <atomic>
#include <list>

namespace ballast::runtime {

/// "on the host", "on the device" or "on disk".
const char *describePlace(BallastPlace place);

/// Allocates entries, blocks and deltas, and counts what tags hold in each
/// place. It has to outlive them all.
class EntryPool {
public:
  /// The blocks and deltas that a detached snapshot reads without the store's
  /// lock. The pool owns the loan, so that they are freed under that lock.
  struct Loan {
    std::vector<std::shared_ptr<const void>> kept;
    /// The snapshot sets this, without the lock, as its last use of the loan.
    std::atomic<bool> hasEnded = false;
  };

  /// `layout` is that of the blocks on the host.
  EntryPool(Memory &onHost, Arena::Layout layout, Memory &onDevice,
            const Observer &observer)
      : observer(observer),
        arenas{Arena(onHost, layout), Arena(onDevice), Arena(observedDisk)} {}

  /// Returns the origin to give the entries of the op in progress.
  const Origin *origin() { return observer.monitor->keep(observer.origin); }
  std::shared_ptr<Entry> makeEntry(ChunkType type, Version version,
                                   BallastPlace place, const Origin *origin) {
    return std::make_shared<Entry>(type, version, place, held[place], origin);
  }
  /// Returns blocks with unspecified contents, as `Arena::take` does.
  std::vector<SharedBlock> take(BallastPlace place,
                                std::span<const int64_t> sizes,
                                const std::vector<bool> &continues = {});
  /// Takes over a delta, and tells hooks and memory reports of it. After a
  /// failure the caller still has it.
  SharedDelta keep(Delta &&delta, const Origin *origin);

  /// A negative number of bytes means no limit.
  void setBudget(BallastPlace place, int64_t bytes);
  bool hasBudget(BallastPlace place) const { return budgets[place] >= 0; }
  bool fitsBudget(BallastPlace place, int64_t moreBytes) const {
    return !hasBudget(place) || moreBytes <= 0 ||
           held[place] + moreBytes <= budgets[place];
  }
  /// Fails unless `fitsBudget`, with a message that starts with `op` and `tag`.
  void checkBudget(BallastPlace place, int64_t moreBytes, const char *op,
                   const std::string &tag) const;

  /// Returns the bytes of the entries that tags hold, without padding.
  int64_t heldBytes() const { return held[0] + held[1] + held[2]; }
  Arena &arena(BallastPlace place) { return arenas[place]; }
  /// Gives unused memory back to the system. If there are loans, `collect`
  /// trims again once one has ended.
  void trim() noexcept;
  /// Gives back the memory of freed deltas, which would stay resident, unless
  /// `freedBytes` of them are too few.
  void trimHeap(int64_t freedBytes) noexcept;
  /// Call this after each backup. It trims a place whose spare blocks several
  /// backups in a row have had little use for.
  void trimIfIdle(BallastPlace place) noexcept;
  /// Puts that off for many more backups, or until the next `trim`.
  void keepSpares(BallastPlace place) noexcept;
  void listSlabs(std::vector<const std::byte *> &starts) const {
    for (const Arena &arena : arenas)
      arena.listSlabs(starts);
  }

  Loan &openLoan() { return loans.emplace_back(); }
  /// Frees the loans that have ended.
  void collect() noexcept;

  DiskMemory disk;
  /// Whether hooks and memory reports are told of deltas. A backuper has
  /// neither.
  bool listsDeltas = true;

private:
  const Observer &observer;
  ObservedMemory observedDisk{disk, observer};
  /// The arrays are indexed by `BallastPlace`.
  std::array<Arena, 3> arenas;
  std::array<int64_t, 3> held = {}, budgets = {-1, -1, -1};
  std::array<int, 3> idleBackups = {}, keptBackups = {};
  std::list<Loan> loans;
  bool owesTrim = false;
  /// The size of all deltas that were made since the heap was last trimmed.
  int64_t keptBytes = 0;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_TAGS_ENTRYPOOL_H
