//===- Entries.cpp - The chunks that tags hold ----------------------------===//

#include "Entries.h"

#include "Error.h"

#include <functional>
#include <numeric>

using namespace ballast;
using namespace ballast::runtime;

const char *runtime::describePlace(BallastPlace place) {
  constexpr std::array names = {"on the host", "on the device", "on disk"};
  return names[place];
}

Entries EntryPool::take(BallastPlace place, std::span<const int64_t> sizes,
                        const char *op, const std::string &tag) {
  if (sizes.empty())
    return {};
  Arena &arena = arenas[place];
  int64_t budget = budgets[place];
  int64_t needed = std::reduce(sizes.begin(), sizes.end(), int64_t{0});
  if (budget >= 0 && arena.liveBytes() + needed > budget)
    fail(op, " tag ", quote(tag), " needs ", needed, " more bytes ",
         describePlace(place), ", but tags hold ", arena.liveBytes(),
         " of a budget of ", budget, "; drop a tag or raise the budget");

  Entries entries;
  entries.reserve(sizes.size());
  for (Arena::Block &block : arena.take(sizes))
    entries.push_back(std::make_shared<Entry>(Entry{std::move(block)}));
  if (budget >= 0 && arena.heldBytes() > budget)
    arena.trim();
  return entries;
}

int64_t EntryPool::liveBytes() const {
  return std::transform_reduce(arenas.begin(), arenas.end(), int64_t{0},
                               std::plus(), std::mem_fn(&Arena::liveBytes));
}

void EntryPool::trim() noexcept {
  for (Arena &arena : arenas)
    arena.trim();
}

void EntryPool::setBudget(BallastPlace place, int64_t bytes) {
  if (static_cast<size_t>(place) >= budgets.size())
    fail("there is no place number ", static_cast<int>(place));
  budgets[place] = bytes;
}
