//===- HostDevice.cpp - Copying on all threads of the host ----------------===//
//
// The transfers of an op are treated as one long range of bytes, which is cut
// into equal pieces. One huge tensor and ten thousand small ones then spread
// over the threads equally well, and there is a single wait.
//
//===----------------------------------------------------------------------===//

#include "HostDevice.h"

#include <algorithm>
#include <cstring>

using namespace ballast;
using namespace ballast::runtime;

/// Below this size, waking a thread costs more than it saves.
static constexpr int64_t parallelBytes = int64_t{1} << 20;
/// Below this size, the target is likely to be read while it is still in the
/// cache, so ordinary stores are better than streaming ones.
static constexpr int64_t streamingBytes = int64_t{8} << 20;
static constexpr int64_t cachedPieceBytes = int64_t{256} << 10;
/// A piece is one huge page, so that two threads seldom fault on the same page.
static constexpr int64_t streamingPieceBytes = int64_t{2} << 20;

bool HostDevice::start(std::span<const BallastTransfer> transfers,
                       bool overlaps) {
  observer.noteTransfers(transfers);
  int64_t total = 0;
  for (const BallastTransfer &transfer : transfers)
    total += transfer.bytes;
  if (total < parallelBytes) {
    for (auto [target, source, bytes] : transfers)
      if (bytes > 0 && target != source)
        std::memcpy(target, source, bytes);
    return false;
  }

  std::vector<int64_t> starts = {0};
  starts.reserve(transfers.size() + 1);
  for (const BallastTransfer &transfer : transfers)
    starts.push_back(starts.back() + transfer.bytes);

  bool streaming = total >= streamingBytes;
  int64_t pieceBytes = streaming ? streamingPieceBytes : cachedPieceBytes;
  int64_t pieces = (total + pieceBytes - 1) / pieceBytes;
  auto copyPiece = [=, this, starts = std::move(starts)](int64_t piece) {
    int64_t at = piece * pieceBytes;
    int64_t end = std::min(total, at + pieceBytes);
    auto index = std::ranges::upper_bound(starts, at) - starts.begin() - 1;
    for (; at < end; ++index) {
      int64_t skip = at - starts[index];
      int64_t bytes = std::min(end, starts[index + 1]) - at;
      auto *target = static_cast<std::byte *>(transfers[index].target) + skip;
      const auto *source =
          static_cast<const std::byte *>(transfers[index].source) + skip;
      at += bytes;
      if (bytes == 0 || target == source)
        continue;
      if (streaming)
        streamingCopy(target, source, bytes);
      else
        std::memcpy(target, source, bytes);
    }
    if (streaming)
      StreamingCopy::fence();
  };
  // Borrowed threads cannot go on in the background.
  if (pool.borrowed.run && !overlaps) {
    pool.forEach(pieces, std::cref(copyPiece));
    return false;
  }
  pool.start(pieces, std::move(copyPiece));
  isCopying = true;
  return true;
}

void HostDevice::drain() {
  if (!std::exchange(isCopying, false))
    return;
  Observer::Wait wait(observer, observer.origin, nullptr);
  pool.finish();
}

void HostDevice::transfer(std::span<const BallastTransfer> transfers) {
  if (start(transfers, /*overlaps=*/false))
    drain();
}

int64_t HostDevice::addDeltas(std::span<const DeltaSum> sums) noexcept {
  int64_t moved = 0;
  for (const DeltaSum &sum : sums)
    moved += sum.base ? sum.type.bytes : sizeOf(sum.terms);
  observer.noteMoved(moved);
  addQuietly(sums);
  return moved;
}

void HostDevice::addQuietly(std::span<const DeltaSum> sums) noexcept {
  if (sums.empty())
    return;
  int64_t total = 0;
  for (const DeltaSum &sum : sums)
    total += sum.type.bytes;
  forEach(sums.size(), total, [&](size_t index) {
    const auto &[target, base, type, terms] = sums[index];
    ballast::runtime::addDeltas(target, base, type, terms,
                                total >= streamingBytes);
  });
}

int64_t HostDevice::subtract(std::span<Subtraction> subtractions,
                             std::span<const BallastTransfer> meanwhile) {
  if (!meanwhile.empty())
    transfer(meanwhile);
  int64_t total = 0;
  for (const Subtraction &each : subtractions)
    total += each.type.bytes;
  forEach(subtractions.size(), total, [&](size_t index) {
    Subtraction &each = subtractions[index];
    each.setDelta(
        subtractChunks(each.base, each.live, each.type, each.limit()));
  });
  // The deltas count as moved once they are added to something.
  return 0;
}
