//===- SourceReader.cpp - Calling the embedder's reader -------------------===//

#include "SourceReader.h"

#include "Error.h"
#include "Memory.h"

#include <algorithm>

using namespace ballast::runtime;

/// A call of the reader costs about as much as reading this.
static constexpr int64_t callBytes = 4096;

void SourceReader::readPiece(const Range &piece) {
  const char *cause = reader
                          ? reader(context, static_cast<int64_t>(piece.source),
                                   piece.offset, piece.bytes, piece.target)
                          : "there is no reader";
  if (cause)
    fail("cannot load ", quote(sources[piece.source].name), ": ", cause);
  done[piece.source] += piece.bytes;
}

void SourceReader::read(std::span<const Range> ranges, int64_t pieceBytes) {
  // A task is the pieces between two boundaries in the target's addresses, so
  // that no two threads fault on one huge page.
  std::vector<Range> pieces;
  std::vector<size_t> bounds = {0};
  int64_t cost = 0;
  for (auto [source, offset, bytes, target] : ranges) {
    for (int64_t at = 0; at < bytes;) {
      int64_t room = bytesToAlign(target + at + 1, pieceBytes) + 1;
      int64_t size = std::min(room, bytes - at);
      pieces.push_back({source, offset + at, size, target + at});
      at += size;
      cost += size + callBytes;
      if (size == room || cost >= 2 * pieceBytes) {
        bounds.push_back(pieces.size());
        cost = 0;
      }
    }
  }
  if (cost > 0)
    bounds.push_back(pieces.size());

  // Tasks begin in order and none is cut short, so the failure that is reported
  // is the earliest, however the threads ran.
  std::vector<std::exception_ptr> failures(bounds.size() - 1);
  std::atomic<int64_t> last = INT64_MAX;
  pool.forEach(std::ssize(failures), [&](int64_t task) {
    if (task > last)
      return;
    try {
      for (size_t index = bounds[task]; index < bounds[task + 1]; ++index)
        readPiece(pieces[index]);
    } catch (...) {
      failures[task] = std::current_exception();
      last = task;
    }
  });
  for (const std::exception_ptr &failure : failures)
    if (failure)
      std::rethrow_exception(failure);
}
