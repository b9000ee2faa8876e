//===- Reference.cpp - Views of storage, and their transfers --------------===//

#include "Reference.h"

#include "Parameters.h"

#include <cstring>
#include <map>

using namespace ballast;
using namespace ballast::runtime;

/// From here on a run is worth a place in the list, which threads can share.
static constexpr int64_t listedRunBytes = 4096;

void BallastRef::require() const {
  if (storage->parameter)
    storage->parameter->require();
}

static BallastTransfer orient(Direction direction, std::byte *stored,
                              std::byte *dense, int64_t bytes) {
  if (direction == Direction::Load)
    return {dense, stored, bytes};
  return {stored, dense, bytes};
}

/// Cuts from each transfer what a later one overwrites.
static Transfers keepLastWrites(const Transfers &transfers) {
  Transfers kept;
  // The ranges that are written, by their starts. No two touch.
  std::map<std::byte *, std::byte *> written;
  for (size_t index = transfers.size(); index-- > 0;) {
    auto *begin = static_cast<std::byte *>(transfers[index].target);
    const auto *source =
        static_cast<const std::byte *>(transfers[index].source);
    std::byte *end = begin + transfers[index].bytes;
    auto keep = [&](std::byte *from, std::byte *to) {
      if (from < to)
        kept.push_back({from, source + (from - begin), to - from});
    };

    auto range = written.upper_bound(begin);
    if (range != written.begin() && std::prev(range)->second >= begin)
      --range;
    std::byte *lowest = begin, *reached = begin;
    for (; range != written.end() && range->first <= end;
         range = written.erase(range)) {
      keep(reached, range->first);
      lowest = std::min(lowest, range->first);
      reached = range->second;
    }
    keep(reached, end);
    written.emplace_hint(range, lowest, std::max(reached, end));
  }
  return kept;
}

void runtime::planRuns(const BallastRef &ref, Direction direction,
                       std::byte *dense, Transfers &transfers) {
  std::byte *end = nullptr;
  for (View::Cursor cursor(ref.view); !cursor.done();) {
    auto [first, bytes] = cursor.take();
    std::byte *stored = ref.storage->data + first;
    if (stored == end)
      transfers.back().bytes += bytes;
    else
      transfers.push_back(orient(direction, stored, dense, bytes));
    end = stored + bytes;
    dense += bytes;
  }
  if (direction == Direction::Store && ref.view.mayRepeat())
    transfers = keepLastWrites(transfers);
}

/// A single element is one move instead of a call.
static void copyNow(BallastTransfer run) {
  switch (run.bytes) {
  case 1:
    std::memcpy(run.target, run.source, 1);
    break;
  case 2:
    std::memcpy(run.target, run.source, 2);
    break;
  case 4:
    std::memcpy(run.target, run.source, 4);
    break;
  case 8:
    std::memcpy(run.target, run.source, 8);
    break;
  default:
    std::memcpy(run.target, run.source, run.bytes);
  }
}

void runtime::planHostRuns(const BallastRef &ref, Direction direction,
                           std::byte *dense, Transfers &transfers) {
  // Where the order matters, runs are all listed or all copied at once.
  bool ordered = direction == Direction::Store && ref.view.mayRepeat();
  if (ordered && ref.view.bytes() > 0 &&
      View::Cursor(ref.view).take().bytes >= listedRunBytes) {
    planRuns(ref, direction, dense, transfers);
    return;
  }
  std::byte *stored = ref.storage->data;
  for (View::Cursor cursor(ref.view); !cursor.done();) {
    auto [first, bytes] = cursor.take();
    if (bytes < listedRunBytes || ordered)
      copyNow(orient(direction, stored + first, dense, bytes));
    else
      transfers.push_back(orient(direction, stored + first, dense, bytes));
    dense += bytes;
  }
}
