//===- ChunkedStorage.cpp - A tensor that is read from its chunks ---------===//
//
// A chunk keeps its elements in the same order as the tensor does. So whatever
// a range of the tensor takes from one chunk is one range of that chunk:
//
//   tensor   0  1 | 2  3      The elements 1 to 6 are the elements 1 to 3 of
//            4  5 | 6  7      the left chunk, and 0 to 2 of the right one.
//
// Each such range is read at once, and its runs are then copied to their
// places. A "run" is a range of a chunk that is also contiguous in the tensor.
// A range within one run, as when rows were sharded, needs no copy.
//
//===----------------------------------------------------------------------===//

#include "ChunkedStorage.h"

#include "Checkpoint/Tensors/Pieces.h"

#include <algorithm>
#include <cstring>

using namespace ballast;
using namespace ballast::distributed;

namespace {
/// A chunk whose header has been read and checked.
class OpenChunk {
public:
  explicit OpenChunk(StoredTensor tensor) : tensor(std::move(tensor)) {}

  Result<> read(int64_t offset, std::span<std::byte> target);
  Result<> confirm() const { return tensor.data.storage->confirm(); }

private:
  StoredTensor tensor;
  std::mutex mutex;
  std::shared_ptr<const TensorReader> current;
  int64_t bytesLeft = 0;
};

class ChunkedStorage final : public Storage {
public:
  ChunkedStorage(std::string name, ChunkedTensor whole, Tiling tiling,
                 std::vector<std::shared_ptr<const DataFile>> files)
      : Storage(countElements(whole.shape) *
                ballastElementBytes(whole.element)),
        name(std::move(name)), tensor(std::move(whole)),
        strides(normalizeStrides(tensor.shape, {})),
        width(ballastElementBytes(tensor.element)), tiling(std::move(tiling)),
        files(std::move(files)) {}

  Result<> read(int64_t offset, std::span<std::byte> target) const override;
  Result<> confirm() const override;

private:
  struct Opened {
    std::mutex mutex;
    /// Entries are never removed, so references to them stay valid.
    std::map<uint32_t, OpenChunk> chunks;
  };

  Result<OpenChunk *> open(uint32_t index) const;
  int64_t countBefore(const Chunk &chunk, int64_t element) const;
  Result<> readElements(int64_t begin, std::span<std::byte> target) const;
  Result<> readFrom(uint32_t index, int64_t begin, std::span<std::byte> target,
                    std::vector<std::byte> &buffer) const;
  Failure blame(uint32_t index, const std::string &cause) const {
    return {describeChunk(tensor.chunks[index]) + ": " + cause};
  }

  std::string name;
  ChunkedTensor tensor;
  std::vector<int64_t> strides;
  int64_t width;
  Tiling tiling;
  std::vector<std::shared_ptr<const DataFile>> files;
  PerProcess<Opened> opened;
};
} // namespace

Result<> OpenChunk::read(int64_t offset, std::span<std::byte> target) {
  // The reader of a chunk that is not row-major holds all of it in memory, so
  // the reader is dropped after each pass over the chunk.
  std::unique_lock lock(mutex);
  if (!current) {
    current = std::make_shared<TensorReader>(tensor);
    bytesLeft = tensor.bytes();
  }
  std::shared_ptr<const TensorReader> reader = current;
  bytesLeft -= std::ssize(target);
  if (bytesLeft <= 0)
    current.reset();
  lock.unlock();

  Result<> done = reader->read(offset, target);
  if (!done)
    return Failure{causeOf(tensor.name, done.failure())};
  return {};
}

Result<OpenChunk *> ChunkedStorage::open(uint32_t index) const {
  auto &[mutex, chunks] = opened.get();
  std::unique_lock lock(mutex);
  if (auto found = chunks.find(index); found != chunks.end())
    return &found->second;
  // Other threads go on meanwhile. If two open the same chunk, the first wins.
  lock.unlock();
  Result<StoredTensor> chunk =
      files[index]->open(name, tensor, tensor.chunks[index]);
  if (!chunk)
    return chunk.failure();
  lock.lock();
  return &chunks.try_emplace(index, std::move(*chunk)).first->second;
}

/// Counts the elements of `chunk` that come before `element` of the tensor,
/// which may be the tensor's end.
int64_t ChunkedStorage::countBefore(const Chunk &chunk, int64_t element) const {
  if (strides.empty())
    return element;
  int64_t count = 0, inner = countElements(chunk.sizes);
  for (size_t axis = 0; axis < strides.size(); element %= strides[axis++]) {
    inner /= chunk.sizes[axis];
    int64_t index = element / strides[axis] - chunk.offsets[axis];
    count += std::clamp<int64_t>(index, 0, chunk.sizes[axis]) * inner;
    if (index < 0 || index >= chunk.sizes[axis])
      break;
  }
  return count;
}

/// Fills in what one chunk holds of `target`, which starts at the tensor's
/// element `begin`.
Result<> ChunkedStorage::readFrom(uint32_t index, int64_t begin,
                                  std::span<std::byte> target,
                                  std::vector<std::byte> &buffer) const {
  Result<OpenChunk *> source = open(index);
  if (!source)
    return source.failure();
  const Chunk &chunk = tensor.chunks[index];
  int64_t next = countBefore(chunk, begin);
  int64_t end = countBefore(chunk, begin + std::ssize(target) / width);

  // A run spans the last axes that the chunk covers wholly, and one more.
  size_t outerAxes = strides.size();
  int64_t run = 1;
  for (bool isWhole = true; isWhole && outerAxes > 0;) {
    run *= chunk.sizes[--outerAxes];
    isWhole = chunk.sizes[outerAxes] == tensor.shape[outerAxes];
  }
  int64_t origin = -begin;
  for (size_t axis = 0; axis < strides.size(); ++axis)
    origin += chunk.offsets[axis] * strides[axis];
  auto forEachRun = [&](int64_t count, auto visit) {
    int64_t stop = next + count;
    forEachPlace(Sizes(chunk.sizes).first(outerAxes),
                 Sizes(strides).first(outerAxes), next / run,
                 (stop - 1) / run - next / run + 1,
                 [&, skipped = next % run](int64_t place) mutable {
                   int64_t length = std::min(run - skipped, stop - next);
                   visit(target.subspan((origin + place + skipped) * width,
                                        length * width));
                   next += length;
                   skipped = 0;
                 });
  };

  Result<> done;
  if (next / run == (end - 1) / run)
    forEachRun(end - next, [&](std::span<std::byte> place) {
      done = (*source)->read(next * width, place);
    });
  while (done && next < end) {
    buffer.resize(std::min((end - next) * width, pieceBytes));
    done = (*source)->read(next * width, buffer);
    const std::byte *bytes = buffer.data();
    forEachRun(std::ssize(buffer) / width, [&](std::span<std::byte> place) {
      std::memcpy(place.data(), bytes, place.size());
      bytes += place.size();
    });
  }
  return done;
}

Result<> ChunkedStorage::readElements(int64_t begin,
                                      std::span<std::byte> target) const {
  std::vector<std::byte> buffer;
  for (uint32_t index :
       tiling.findChunks(begin, begin + std::ssize(target) / width))
    if (Result<> done = readFrom(index, begin, target, buffer); !done)
      return blame(index, done.error());
  return {};
}

Result<> ChunkedStorage::read(int64_t offset,
                              std::span<std::byte> target) const {
  if (target.empty())
    return {};
  int64_t skipped = offset % width, bytes = skipped + std::ssize(target);
  if (skipped == 0 && bytes % width == 0)
    return readElements(offset / width, target);
  // Chunks are decoded by the element, but a storage may be read by the byte.
  std::vector<std::byte> whole((bytes + width - 1) / width * width);
  Result<> done = readElements(offset / width, whole);
  std::memcpy(target.data(), &whole[skipped], target.size());
  return done;
}

Result<> ChunkedStorage::confirm() const {
  auto &[mutex, chunks] = opened.get();
  std::vector<std::pair<uint32_t, const OpenChunk *>> touched;
  std::unique_lock lock(mutex);
  touched.reserve(chunks.size());
  for (const auto &[index, chunk] : chunks)
    touched.emplace_back(index, &chunk);
  lock.unlock();
  for (auto [index, chunk] : touched)
    if (Result<> intact = chunk->confirm(); !intact)
      return blame(index, intact.error());
  return {};
}

StoragePtr
distributed::joinChunks(std::string name, ChunkedTensor tensor, Tiling tiling,
                        std::vector<std::shared_ptr<const DataFile>> files) {
  return std::make_shared<ChunkedStorage>(std::move(name), std::move(tensor),
                                          std::move(tiling), std::move(files));
}
