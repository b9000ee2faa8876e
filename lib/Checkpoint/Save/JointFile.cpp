//===- JointFile.cpp - One file that all ranks write ----------------------===//
//
// The header fixes where each tensor goes, so ranks can write at the same time
// without overlapping. With two ranks, the work is divided like this:
//
//   a replicated tensor    pieces of 1 MiB go to rank 0, 1, 0, 1, ...
//   sharded by rows        each rank writes the rows that it holds
//   any other sharding     the ranks first redistribute it by rows
//   a delta                each rank writes the pieces that it has encoded
//
// Each chunk of a tensor has a checksum (Formats/Safetensors/Checksums.h),
// computed by the rank that writes the chunk's first byte. If other ranks write
// the rest of the chunk, that rank reads the whole chunk back from the file at
// the end.
//
//===----------------------------------------------------------------------===//

#include "JointFile.h"

#include "Checkpoint/Formats/Safetensors/Header.h"
#include "Checkpoint/Ranks/Distributed.h"
#include "Checkpoint/Tensors/Pieces.h"

#include <cstring>
#include <fcntl.h>

using namespace ballast;

/// Packs 4- and 6-bit floats in place, and returns the packed bytes. Other
/// types are returned unchanged.
static std::span<std::byte> packElements(std::span<std::byte> elements,
                                         BallastElement element) {
  int bits = packedBitsOf(element);
  if (bits == 0)
    return elements;
  size_t size = 0;
  unsigned pending = 0;
  int pendingBits = 0;
  for (std::byte next : elements) {
    pending |= (unsigned(next) & ((1U << bits) - 1)) << pendingBits;
    for (pendingBits += bits; pendingBits >= 8; pendingBits -= 8, pending >>= 8)
      elements[size++] = std::byte(pending & 0xFF);
  }
  return elements.first(size);
}

namespace {
/// Does one rank's writes to one file. After a failure it stops writing, but
/// still takes part in each exchange, since the other ranks wait for it.
class RankWriter {
public:
  RankWriter(const RankGroup &group, const std::string &path,
             int64_t headerBytes, ChunkChecksums &checksums)
      : group(group), path(path),
        file(::open(path.c_str(), O_WRONLY | O_CLOEXEC)), checksums(checksums),
        tensorStart(headerBytes) {
    if (!file)
      note(Failure{systemFailure().message +
                   "; every rank has to see the folder"});
  }

  /// Writes the next tensor of the file.
  void add(const Placement &placement,
           const std::function<void(int64_t)> &advance);
  /// Gives `header` the checksums of all ranks, and writes it on rank 0.
  Result<> finish(const SafetensorsHeader &header);

private:
  /// A chunk that begins in this rank's bytes and ends in another rank's.
  struct SplitChunk {
    int64_t number, start, bytes;
  };
  struct ChunkChecksum {
    uint32_t number;
    Checksum checksum;
  };

  /// Keeps the first failure.
  void note(Result<> result) {
    if (outcome)
      outcome = std::move(result);
  }
  void sync() {
    if (outcome && ::fsync(file.get()) != 0)
      note(systemFailure());
  }
  void writeReplicated(const Placement &placement,
                       const std::function<void(int64_t)> &advance);
  void writeSharded(const StoredTensor &tensor,
                    const DistributedStorage &storage);
  /// `offset` counts from the start of the present tensor.
  void write(int64_t offset, std::span<const std::byte> bytes);
  void addToChecksums(int64_t offset, std::span<const std::byte> bytes);
  void leaveChunk();
  void sumSplitChunks();

  const RankGroup &group;
  std::string path;
  FileDescriptor file;
  ChunkChecksums &checksums;
  Result<> outcome;
  /// The replicated bytes so far, which decide whose turn the next piece is.
  int64_t dealtBytes = 0;
  int64_t unflushedBytes = 0;
  int64_t tensorStart, tensorBytes = 0, firstChunk = 0;
  /// The bytes so far of the incomplete chunk that starts at `pendingOffset`.
  std::vector<std::byte> pending;
  int64_t pendingOffset = 0;
  std::vector<SplitChunk> splitChunks;
  std::vector<ChunkChecksum> found;
};
} // namespace

/// Gives up waiting for the rest of the pending chunk, which will be read back
/// from the file.
void RankWriter::leaveChunk() {
  if (!pending.empty())
    splitChunks.push_back(
        {firstChunk + pendingOffset / checksums.chunkBytes,
         tensorStart + pendingOffset,
         std::min(checksums.chunkBytes, tensorBytes - pendingOffset)});
  pending.clear();
}

/// Computes the checksum of each chunk that this rank writes completely. Bytes
/// of a chunk that another rank began are ignored.
void RankWriter::addToChecksums(int64_t offset,
                                std::span<const std::byte> bytes) {
  if (offset != pendingOffset + std::ssize(pending))
    leaveChunk();
  while (!bytes.empty()) {
    int64_t start = offset - offset % checksums.chunkBytes;
    int64_t end = std::min(start + checksums.chunkBytes, tensorBytes);
    auto inChunk = bytes.first(std::min(end - offset, std::ssize(bytes)));
    auto known = inChunk;
    if (!pending.empty() ||
        (offset == start && std::ssize(inChunk) < end - start)) {
      pending.insert(pending.end(), inChunk.begin(), inChunk.end());
      pendingOffset = start;
      known = pending;
    }
    if (std::ssize(known) == end - start) {
      found.push_back({uint32_t(firstChunk + start / checksums.chunkBytes),
                       checksumOf(known)});
      pending.clear();
    }
    offset += std::ssize(inChunk);
    bytes = bytes.subspan(inChunk.size());
  }
}

void RankWriter::write(int64_t offset, std::span<const std::byte> bytes) {
  if (!outcome || bytes.empty())
    return;
  addToChecksums(offset, bytes);
  note(writeAt(file, tensorStart + offset, bytes));
  // The disk works while the rest is written, instead of all at the `fsync`,
  // which also reports any failure.
  constexpr int64_t flushBytes = 16 << 20;
  unflushedBytes += std::ssize(bytes);
  if (unflushedBytes >= flushBytes) {
    ::sync_file_range(file.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
    unflushedBytes = 0;
  }
}

void RankWriter::writeReplicated(const Placement &placement,
                                 const std::function<void(int64_t)> &advance) {
  TensorReader reader(*placement.tensor);
  int bits = packedBitsOf(placement.element);
  auto packed = [&](int64_t count) { return bits ? count * bits / 8 : count; };
  std::vector<std::byte> piece;
  for (int64_t at = 0, bytes = placement.tensor->bytes(); outcome && at < bytes;
       at += pieceBytes) {
    int64_t size = std::min(pieceBytes, bytes - at);
    int64_t turn = std::exchange(dealtBytes, dealtBytes + size) / pieceBytes;
    advance(packed(size));
    if (turn % group.ranks.count != group.ranks.rank)
      continue;
    piece.resize(size);
    note(reader.read(at, piece));
    write(packed(at), packElements(piece, placement.element));
  }
  if (outcome)
    note(reader.confirm());
}

void RankWriter::writeSharded(const StoredTensor &tensor,
                              const DistributedStorage &storage) {
  Result<OwnRange> range = storage.takeRange(group, tensor);
  if (!range)
    return note(range.failure());
  note(forEachPiece(range->values, [&](int64_t at, std::span<std::byte> piece) {
    write(range->start + at, piece);
    return outcome;
  }));
}

void RankWriter::add(const Placement &placement,
                     const std::function<void(int64_t)> &advance) {
  const StoredTensor &tensor = *placement.tensor;
  tensorBytes = *packedByteSize(placement.element, placement.shape);
  if (placement.kind == Placement::Kind::Delta) {
    for (const auto &[offset, bytes] : placement.ownBytes)
      write(offset, std::as_bytes(std::span(bytes)));
    advance(tensorBytes);
  } else if (const auto *sharded = DistributedStorage::of(tensor)) {
    writeSharded(tensor, *sharded);
    advance(tensorBytes);
  } else {
    writeReplicated(placement, advance);
  }
  leaveChunk();
  tensorStart += tensorBytes;
  firstChunk += checksums.countChunks(tensorBytes);
}

/// Reads the split chunks back. The file is opened again, because only then
/// does a network file system show what other machines have synced.
void RankWriter::sumSplitChunks() {
  Result<StoragePtr> written = openFile(path);
  for (auto [number, start, bytes] : splitChunks) {
    Result<std::string> chunk =
        written ? readBytes(**written, start, bytes) : written.failure();
    if (!chunk)
      return note(chunk.failure());
    found.push_back(
        {uint32_t(number), checksumOf(std::as_bytes(std::span(*chunk)))});
  }
}

Result<> RankWriter::finish(const SafetensorsHeader &header) {
  if (group.ranks.count > 1) {
    sync();
    if (Result<> written = group.agree(outcome); !written)
      return written;
    sumSplitChunks();
  }
  Result<std::vector<std::string>> all =
      group.gather({reinterpret_cast<const char *>(found.data()),
                    found.size() * sizeof(ChunkChecksum)});
  if (!all)
    return all.failure();
  if (outcome && group.ranks.rank == 0) {
    for (const std::string &theirs : *all) {
      for (size_t at = 0; at < theirs.size(); at += sizeof(ChunkChecksum)) {
        ChunkChecksum one;
        std::memcpy(&one, &theirs[at], sizeof(ChunkChecksum));
        checksums.values.at(one.number) = one.checksum;
      }
    }
    note(writeAt(file, 0,
                 std::as_bytes(std::span<const char>(*header.encode()))));
    sync();
  }
  return group.agree(outcome);
}

Result<> ballast::writeJointly(const RankGroup &group, const OutputFile *file,
                               const Shard &shard,
                               std::map<std::string, std::string> metadata,
                               const std::function<void(int64_t)> &advance) {
  SafetensorsHeader header{{}, std::move(metadata)};
  int64_t end = 0;
  for (const Placement *placement : shard) {
    int64_t begin = end;
    end += *packedByteSize(placement->element, placement->shape);
    header.entries.push_back({placement->tensor->name, placement->element,
                              placement->shape, begin, end});
  }
  header.checksums = std::make_shared<ChunkChecksums>(
      ChunkChecksums::makeFor(header.listSizes()));

  Result<std::string> where = std::string();
  if (file)
    if (where = header.encode(); where)
      where = std::to_string(where->size()) + " " + file->path;
  if (where = group.agree(where); !where)
    return where.failure();
  RankWriter writer(group, where->substr(where->find(' ') + 1),
                    std::stoll(*where), *header.checksums);
  for (const Placement *placement : shard)
    writer.add(*placement, advance);
  return writer.finish(header);
}
