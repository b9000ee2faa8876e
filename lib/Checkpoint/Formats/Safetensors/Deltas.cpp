//===- Deltas.cpp - A tag's tensor as a difference ------------------------===//

#include "Deltas.h"

#include "Checkpoint/Tensors/Pieces.h"
#include "Runtime/API/Internal.h"
#include "Support/Hash.h"

#include <algorithm>
#include <cstring>
#include <mutex>

using namespace ballast;

DeltaPiece ballast::encodePiece(Bytes value, Bytes base, BallastElement element,
                                std::string &data) {
  auto length = static_cast<uint32_t>(value.size());
  DeltaPiece piece{length, 0, checksumOf(value)};
  if (std::memcmp(value.data(), base.data(), length) == 0)
    return piece;
  size_t start = data.size();
  if (!ballastAppendDelta(value.data(), base.data(), length, element, &data))
    data.append(reinterpret_cast<const char *>(value.data()), length);
  piece.size = static_cast<uint32_t>(data.size() - start);
  return piece;
}

namespace {
class DeltaStorage final : public Storage {
public:
  DeltaStorage(const StoredTensor &tensor, StoragePtr delta, int64_t count,
               int depth)
      : Storage(tensor.bytes()), depth(depth), base(tensor), baseReader(base),
        delta(std::move(delta)), count(count) {}

  Result<> read(int64_t offset, std::span<std::byte> target) const override;
  int64_t granule() const override { return chunkBytes; }

  const int depth;

private:
  /// A piece, with where it starts in the tensor and in the delta.
  struct Located : DeltaPiece {
    int64_t start, dataStart;
  };

  Result<> readTable() const;
  /// `target` has the length of the piece.
  Result<> decode(const Located &piece, Bytes data,
                  std::span<std::byte> target) const;

  StoredTensor base;
  TensorReader baseReader;
  StoragePtr delta;
  int64_t count;
  mutable std::once_flag once;
  mutable Result<> tableOutcome;
  mutable std::vector<Located> table;
};
} // namespace

static Failure malformed() { return {"its delta is malformed"}; }

Result<> DeltaStorage::readTable() const {
  std::vector<DeltaPiece> pieces(count);
  auto bytes = std::as_writable_bytes(std::span(pieces));
  if (Result<> done = delta->read(0, bytes); !done)
    return done;
  int64_t start = 0, dataStart = std::ssize(bytes);
  for (const DeltaPiece &piece : pieces) {
    if (piece.length == 0 || piece.length > chunkBytes ||
        piece.length % ballastElementBytes(base.element) != 0 ||
        piece.size > piece.length)
      return malformed();
    table.push_back({piece, start, dataStart});
    start += piece.length;
    dataStart += piece.size;
  }
  return start == size && dataStart == delta->size ? Result<>() : malformed();
}

Result<> DeltaStorage::decode(const Located &piece, Bytes data,
                              std::span<std::byte> target) const {
  if (piece.size == piece.length) {
    std::memcpy(target.data(), data.data(), data.size());
  } else if (Result<> done = baseReader.read(piece.start, target); !done) {
    return Failure{"in the base of its delta: " +
                   causeOf(base.name, done.failure())};
  } else if (!data.empty() &&
             !ballastAddDelta(target.data(), piece.length, base.element,
                              data.data(), piece.size)) {
    return malformed();
  }
  if (checksumOf(target) != piece.checksum)
    return Failure{"it is saved as a delta from a tensor that has been changed "
                   "since, so its value is lost"};
  return {};
}

Result<> DeltaStorage::read(int64_t offset, std::span<std::byte> target) const {
  std::call_once(once, [&] { tableOutcome = readTable(); });
  if (!tableOutcome || target.empty())
    return tableOutcome;
  int64_t end = offset + std::ssize(target);
  auto piece = std::ranges::upper_bound(table, offset, {}, &Located::start) - 1;
  auto last = std::ranges::lower_bound(table, end, {}, &Located::start) - 1;

  // The data of many pieces is read at once, since each read checks whole
  // chunks of the file.
  constexpr int64_t windowBytes = 4 * chunkBytes;
  std::vector<std::byte> window, partial;
  for (int64_t windowStart = piece->dataStart; piece <= last; ++piece) {
    if (piece->dataStart + piece->size > windowStart + std::ssize(window)) {
      windowStart = piece->dataStart;
      window.resize(
          std::min(windowBytes, last->dataStart + last->size - windowStart));
      if (Result<> done = delta->read(windowStart, window); !done)
        return done;
    }
    Bytes data =
        Bytes(window).subspan(piece->dataStart - windowStart, piece->size);
    int64_t from = std::max(offset, piece->start);
    std::span wanted = target.subspan(
        from - offset, std::min(end, piece->start + piece->length) - from);
    bool isWhole = wanted.size() == piece->length;
    if (!isWhole)
      partial.resize(piece->length);
    if (Result<> done = decode(*piece, data, isWhole ? wanted : partial); !done)
      return done;
    if (!isWhole)
      std::memcpy(wanted.data(), &partial[from - piece->start], wanted.size());
  }
  return {};
}

Result<StoragePtr> ballast::addDelta(const StoredTensor &base, StoragePtr delta,
                                     int64_t pieces) {
  if (!base.data.storage || pieces < 0 ||
      std::cmp_greater(pieces, delta->size / sizeof(DeltaPiece)))
    return malformed();
  const auto *inner =
      dynamic_cast<const DeltaStorage *>(base.data.storage.get());
  int depth = inner ? inner->depth + 1 : 1;
  if (depth > maxDeltaDepth)
    return Failure{"it is a chain of more than " +
                   std::to_string(maxDeltaDepth) + " deltas"};
  return StoragePtr(
      std::make_shared<DeltaStorage>(base, std::move(delta), pieces, depth));
}
