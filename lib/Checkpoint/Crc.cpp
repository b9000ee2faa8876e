//===- Crc.cpp - The CRC of a stored zip member ---------------------------===//
//
// One CRC covers a whole member, but threads read it in pieces and in any
// order. The CRCs of neighbouring pieces combine, so the reads that fill a
// parameter also check it.
//
//===----------------------------------------------------------------------===//

#include "Crc.h"

#include "PerProcess.h"

#include <mutex>
#include <zlib.h>

using namespace ballast;

namespace {
class CrcStorage final : public Storage {
public:
  CrcStorage(StoragePtr bytes, uint32_t crc)
      : Storage(bytes->size), bytes(std::move(bytes)), expected(crc) {}

  Result<> read(int64_t offset, std::span<std::byte> target) const override;
  Result<> confirm() const override;
  std::optional<FilePlace> findInFile() const override {
    return bytes->findInFile();
  }

private:
  struct Run {
    int64_t end;
    uLong crc;
  };
  struct Seen {
    std::mutex mutex;
    /// By their start. They neither overlap nor touch.
    std::map<int64_t, Run> runs;
  };

  void note(int64_t start, Run run) const;

  StoragePtr bytes;
  uint32_t expected;
  PerProcess<Seen> seen;
  mutable std::atomic<bool> isConfirmed = false;
};
} // namespace

/// A run that overlaps a known one is dropped, and `confirm` reads what is new
/// in it again.
void CrcStorage::note(int64_t start, Run run) const {
  auto &[mutex, runs] = seen.get();
  std::scoped_lock lock(mutex);
  auto next = runs.lower_bound(start);
  auto previous = next == runs.begin() ? runs.end() : std::prev(next);
  if ((next != runs.end() && next->first < run.end) ||
      (previous != runs.end() && previous->second.end > start))
    return;
  auto join = [](Run first, Run second) {
    return Run{second.end,
               crc32_combine(first.crc, second.crc, second.end - first.end)};
  };
  if (next != runs.end() && next->first == run.end) {
    run = join(run, next->second);
    runs.erase(next);
  }
  if (previous != runs.end() && previous->second.end == start)
    previous->second = join(previous->second, run);
  else
    runs.emplace(start, run);
}

Result<> CrcStorage::read(int64_t offset, std::span<std::byte> target) const {
  if (isConfirmed || target.empty())
    return bytes->read(offset, target);
  Run run{offset, 0};
  // A piece is summed while it is in the cache.
  while (!target.empty()) {
    auto piece = target.first(std::min(pieceBytes, std::ssize(target)));
    if (Result<> done = bytes->read(run.end, piece); !done)
      return done;
    run = {run.end + std::ssize(piece),
           crc32_z(run.crc, reinterpret_cast<Bytef *>(piece.data()),
                   piece.size())};
    target = target.subspan(piece.size());
  }
  note(offset, run);
  return {};
}

Result<> CrcStorage::confirm() const {
  auto &[mutex, runs] = seen.get();
  std::vector<std::byte> unwanted;
  while (!isConfirmed) {
    std::unique_lock lock(mutex);
    auto next = runs.begin();
    Run first = next != runs.end() && next->first == 0 ? next++->second : Run{};
    if (first.end == size && first.crc != expected)
      return Failure{"its data is damaged: the CRC does not match"};
    if (first.end == size) {
      isConfirmed = true;
      break;
    }
    int64_t gap = (next == runs.end() ? size : next->first) - first.end;
    lock.unlock();
    unwanted.resize(std::min(gap, pieceBytes));
    if (Result<> done = read(first.end, unwanted); !done)
      return done;
  }
  return {};
}

StoragePtr ballast::withCrc(StoragePtr bytes, uint32_t crc) {
  return std::make_shared<CrcStorage>(std::move(bytes), crc);
}
