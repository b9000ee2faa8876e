//===- JointFile.cpp - One file that all ranks write ----------------------===//

#include "JointFile.h"

#include "ElementKind.h"
#include "Part.h"
#include "SafetensorsHeader.h"

#include <fcntl.h>

using namespace ballast;

std::span<std::byte> ballast::packElements(std::span<std::byte> elements,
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
/// One rank's writes. After a failure it writes no more, but still takes part
/// in each exchange, since the others wait for it.
class Share {
public:
  Share(const Team &team, const std::string &path)
      : team(team), file(::open(path.c_str(), O_WRONLY | O_CLOEXEC)) {
    if (!file)
      note(Failure{systemFailure().message +
                   "; every rank has to see the folder"});
  }

  void writeReplicated(const Placement &placement, int64_t start);
  void writeSharded(const StoredTensor &tensor, const ShardedStorage &storage,
                    int64_t start);

  Result<> finish() {
    if (outcome && ::fsync(file.get()) != 0)
      note(systemFailure());
    return team.agree(outcome);
  }

private:
  void note(Result<> result) {
    if (outcome)
      outcome = std::move(result);
  }
  void write(int64_t offset, std::span<const std::byte> bytes);

  const Team &team;
  FileDescriptor file;
  Result<> outcome;
  /// Replicated data is dealt out by the piece.
  int64_t dealtBytes = 0;
};
} // namespace

void Share::write(int64_t offset, std::span<const std::byte> bytes) {
  while (outcome && !bytes.empty()) {
    ssize_t written = ::pwrite(file.get(), bytes.data(), bytes.size(), offset);
    if (written >= 0) {
      bytes = bytes.subspan(written);
      offset += written;
    } else if (errno != EINTR) {
      note(systemFailure());
    }
  }
}

void Share::writeReplicated(const Placement &placement, int64_t start) {
  TensorReader reader(*placement.tensor);
  int bits = packedBitsOf(placement.element);
  std::vector<std::byte> piece;
  for (int64_t at = 0, bytes = placement.tensor->bytes(); at < bytes;
       at += pieceBytes) {
    int64_t size = std::min(pieceBytes, bytes - at);
    int64_t turn = std::exchange(dealtBytes, dealtBytes + size) / pieceBytes;
    if (!outcome || turn % team.ranks.count != team.ranks.rank)
      continue;
    piece.resize(size);
    note(reader.read(at, piece));
    write(start + (bits == 0 ? at : at / 8 * bits),
          packElements(piece, placement.element));
  }
}

/// Gives each rank one range of the tensor's bytes.
static Distribution splitIntoRanges(std::span<const int64_t> shape,
                                    int32_t rankCount) {
  auto first =
      std::ranges::find_if(shape, [](int64_t size) { return size > 1; });
  if (first == shape.end())
    return {};
  return {{rankCount}, {first - shape.begin()}};
}

/// Columns would be many small writes, which would also share the file's pages
/// between machines. So ranks first trade them for rows.
void Share::writeSharded(const StoredTensor &tensor,
                         const ShardedStorage &storage, int64_t start) {
  const auto &[rank, count, localRank, exchange, context] = team.ranks;
  Distribution ranges = splitIntoRanges(tensor.shape, count);
  Box box = ranges.boxOf(tensor.shape, rank);
  int64_t width = ballastElementBytes(tensor.element);
  if (box.count() != 0)
    start += box.locate(0, Distribution().boxOf(tensor.shape, 0)) * width;
  if (storage.distribution == ranges)
    return note(
        forEachPiece(storage.part, [&](int64_t at, std::span<std::byte> piece) {
          write(start + at, piece);
          return outcome;
        }));

  HostTensor part{tensor.element, storage.part.shape,
                  std::vector<std::byte>(storage.part.bytes())};
  HostTensor range{tensor.element, box.sizes,
                   std::vector<std::byte>(box.count() * width)};
  note(TensorReader(storage.part).read(0, part.data));
  BallastTensor source = part.view(), target = range.view();
  note(asResult(ballastRedistribute(
      &team.ranks, team.channel, tensor.shape.data(),
      storage.distribution.view(), &source, ranges.view(), &target)));
  if (!ranges.grid.empty() || rank == 0)
    write(start, range.data);
}

Result<> ballast::writeJointly(const Team &team, const OutputFile *file,
                               int64_t headerBytes, const Shard &shard,
                               const std::function<void(int64_t)> &advance) {
  Result<std::string> where = team.agree(
      file ? std::to_string(headerBytes) + " " + file->path : std::string());
  if (!where)
    return where.failure();
  int64_t offset = std::stoll(*where);
  Share share(team, where->substr(where->find(' ') + 1));
  for (const Placement *placement : shard) {
    const StoredTensor &tensor = *placement->tensor;
    if (const auto *sharded =
            dynamic_cast<const ShardedStorage *>(tensor.data.storage.get()))
      share.writeSharded(tensor, *sharded, offset);
    else
      share.writeReplicated(*placement, offset);
    int64_t bytes = *packedByteSize(placement->element, placement->shape);
    offset += bytes;
    advance(bytes);
  }
  return share.finish();
}
