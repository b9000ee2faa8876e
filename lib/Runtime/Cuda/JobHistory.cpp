//===- JobHistory.cpp - Which queued jobs use which memory ----------------===//

#include "JobHistory.h"

using namespace ballast::runtime;

/// A range of more spans is merged after its use, so that repeated uses do not
/// take quadratic time. That can only make later jobs wait for more than they
/// need to.
static constexpr size_t mostSpans = 16;

Turn JobHistory::visit(AddressRange range, bool writes) {
  if (range.begin >= range.end)
    return {};
  // Returns the span that starts at `address`, and splits one if there is none.
  // `next` is the first span that starts there or later.
  auto startAt = [&](uintptr_t address, Spans::iterator next) {
    if (next != spans.end() && next->first == address)
      return next;
    return spans.emplace_hint(next, address,
                              next == spans.begin() ? Uses()
                                                    : std::prev(next)->second);
  };
  auto first = startAt(range.begin, spans.lower_bound(range.begin));
  auto span = first;
  Turn latest;
  size_t count = 0;
  for (; span != spans.end() && span->first < range.end; ++span, ++count)
    latest.include(writes ? span->second.any : span->second.write);
  accesses.push_back({first, startAt(range.end, span), writes});
  if (count > mostSpans)
    fragmented.push_back(range);
  return latest;
}

Turn JobHistory::findConflicts(std::span<const AddressRange> reads,
                               std::span<const AddressRange> writes) {
  accesses.clear();
  fragmented.clear();
  Turn latest;
  for (AddressRange range : reads)
    latest.include(visit(range, /*writes=*/false));
  for (AddressRange range : writes)
    latest.include(visit(range, /*writes=*/true));
  return latest;
}

void JobHistory::record(Turn turn) noexcept {
  for (auto [span, last, writes] : accesses) {
    for (; span != last; ++span) {
      span->second.any.include(turn);
      if (writes)
        span->second.write = turn;
    }
  }
  for (AddressRange range : fragmented)
    merge(range);
}

void JobHistory::merge(AddressRange range) noexcept {
  auto first = spans.lower_bound(range.begin);
  if (first == spans.end())
    return;
  for (auto span = std::next(first);
       span != spans.end() && span->first < range.end;
       span = spans.erase(span)) {
    first->second.write.include(span->second.write);
    first->second.any.include(span->second.any);
  }
}

void JobHistory::clear() noexcept {
  spans.clear();
  nodes.release();
}
