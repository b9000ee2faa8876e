//===- EntryPool.cpp - The memory of tags ---------------------------------===//

#include "EntryPool.h"

#include "Runtime/API/Error.h"

#include <malloc.h>
#include <numeric>

using namespace ballast;
using namespace ballast::runtime;

/// Pinning is slow, so spare blocks outlast a trainer's round of backups to
/// different tags.
static constexpr int maxIdleBackups = 4;
/// Between saves that are further apart, taking new memory costs little.
static constexpr int maxBackupsBetweenSaves = 100;
static constexpr int64_t minTrimmedDeltaBytes = int64_t{4} << 20;

const char *runtime::describePlace(BallastPlace place) {
  constexpr std::array names = {"on the host", "on the device", "on disk"};
  return names[place];
}

std::vector<SharedBlock> EntryPool::take(BallastPlace place,
                                         std::span<const int64_t> sizes,
                                         const std::vector<bool> &continues) {
  if (sizes.empty())
    return {};
  Arena &arena = arenas[place];
  if (2 * std::reduce(sizes.begin(), sizes.end()) >= arena.spareBytes())
    idleBackups[place] = 0;
  std::vector<SharedBlock> blocks;
  blocks.reserve(sizes.size());
  for (Arena::Block &block : arena.take(sizes, continues))
    blocks.push_back(std::make_shared<Arena::Block>(std::move(block)));
  if (budgets[place] >= 0 && arena.heldBytes() > budgets[place])
    arena.trim();
  return blocks;
}

SharedDelta EntryPool::keep(Delta &&delta, const Origin *origin) {
  // Deltas have every size and short lives, which suits malloc and not arenas.
  keptBytes += std::ssize(delta);
  if (!listsDeltas)
    return std::make_shared<Delta>(std::move(delta));
  struct Listed {
    Listed(Delta &bytes, Monitor &monitor, const Origin *origin)
        : monitor(monitor) {
      monitor.enter(
          {bytes.data(), std::ssize(bytes), BallastMemoryHost, origin});
      delta.swap(bytes);
    }
    Listed(const Listed &) = delete;
    ~Listed() { monitor.erase(delta.data()); }

    Delta delta;
    Monitor &monitor;
  };
  auto listed = std::make_shared<Listed>(delta, *observer.monitor, origin);
  return {listed, &listed->delta};
}

void EntryPool::setBudget(BallastPlace place, int64_t bytes) {
  if (static_cast<size_t>(place) >= budgets.size())
    fail("there is no place number ", static_cast<int>(place));
  budgets[place] = bytes;
}

void EntryPool::checkBudget(BallastPlace place, int64_t moreBytes,
                            const char *op, const std::string &tag) const {
  if (!fitsBudget(place, moreBytes))
    fail(op, " tag ", quote(tag), " needs ", moreBytes, " more bytes ",
         describePlace(place), ", but tags hold ", held[place],
         " of a budget of ", budgets[place],
         "; drop a tag or raise the budget");
}

void EntryPool::trim() noexcept {
  for (Arena &arena : arenas)
    arena.trim();
  keptBackups = {};
  owesTrim = !loans.empty();
  trimHeap(keptBytes);
}

void EntryPool::trimHeap(int64_t freedBytes) noexcept {
#ifdef __GLIBC__
  // This visits the whole process's heap, so it needs something to gain.
  if (freedBytes >= minTrimmedDeltaBytes) {
    keptBytes = 0;
    malloc_trim(0);
  }
#endif
}

void EntryPool::keepSpares(BallastPlace place) noexcept {
  keptBackups[place] = maxBackupsBetweenSaves;
}

void EntryPool::trimIfIdle(BallastPlace place) noexcept {
  if (keptBackups[place] > 0) {
    --keptBackups[place];
    return;
  }
  if (++idleBackups[place] <= maxIdleBackups)
    return;
  idleBackups[place] = 0;
  arenas[place].trim();
}

void EntryPool::collect() noexcept {
  size_t ended =
      loans.remove_if([](const Loan &loan) { return loan.hasEnded.load(); });
  if (ended > 0 && owesTrim)
    trim();
}
