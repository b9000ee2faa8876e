//===- RankShare.cpp - One rank's share of a stored tensor ----------------===//
//
// Describes one rank's share of a tensor as a tensor of its own, so that a load
// reads little more than that share. For rank 1 of 2:
//
//   the whole tensor   [[a b c d], [e f g h]]
//   split by rows      [[e f g h]]       the same storage, from element 4 on
//   split by columns   [[c d], [g h]]    a `BoxStorage` over the tensor
//   a partial sum      all zeros         a `NeutralStorage`
//
//===----------------------------------------------------------------------===//

#include "RankShare.h"

#include "Checkpoint/Tensors/Pieces.h"
#include "Checkpoint/Tensors/Strides.h"

#include <cstring>
#include <mutex>

using namespace ballast;

namespace {
/// Presents a box within a tensor as contiguous bytes. A "run" is a range of
/// the box that is also contiguous in the tensor.
class BoxStorage final : public Storage {
public:
  BoxStorage(const StoredTensor &whole, const Box &box, Box outer)
      : Storage(box.count() * ballastElementBytes(whole.element)), whole(whole),
        box(box), outer(std::move(outer)) {}

  Result<> read(int64_t offset, std::span<std::byte> target) const override {
    std::shared_ptr<const TensorReader> reader = borrow(std::ssize(target));
    int64_t width = ballastElementBytes(whole.element);
    int64_t run = box.runLength(outer) * width;
    std::vector<std::byte> window;
    int64_t windowStart = 0;
    bool isDense = hasCloseRuns();
    int64_t windowBytes = 4 * std::max<int64_t>(storedGranule(), 16 << 10);
    int64_t end = target.empty()
                      ? 0
                      : placeOf(offset + std::ssize(target) - width) + width;
    while (!target.empty()) {
      int64_t bytes = std::min(run - offset % run, std::ssize(target));
      int64_t place = placeOf(offset);
      Result<> done;
      if (!isDense) {
        done = reader->read(place, target.first(bytes));
      } else {
        // End each window where a checksummed chunk ends, so that no chunk is
        // read twice.
        if (place >= windowStart + std::ssize(window)) {
          window.resize(
              std::min(windowBytes - place % windowBytes, end - place));
          done = reader->read(windowStart = place, window);
        }
        bytes = std::min(bytes, windowStart + std::ssize(window) - place);
        std::memcpy(target.data(), &window[place - windowStart], bytes);
      }
      if (!done)
        return Failure{causeOf(whole.name, done.failure())};
      offset += bytes;
      target = target.subspan(bytes);
    }
    return {};
  }

  Result<> confirm() const override { return whole.data.storage->confirm(); }

private:
  int64_t storedGranule() const { return whole.data.storage->granule(); }

  /// Converts a byte offset in the share to one in the whole tensor.
  int64_t placeOf(int64_t offset) const {
    int64_t width = ballastElementBytes(whole.element);
    return box.locate(offset / width, outer) * width;
  }

  /// Whether the runs are so close together that reading them with the gaps
  /// between them costs less than one read for each run.
  bool hasCloseRuns() const {
    return whole.bytes() / (box.count() / box.runLength(outer)) <=
           storedGranule();
  }

  /// Returns a reader for the next `bytes` bytes. A reader may hold all of
  /// `whole` in memory, so it is dropped after each pass over the share.
  std::shared_ptr<const TensorReader> borrow(int64_t bytes) const {
    std::scoped_lock lock(mutex);
    if (!current) {
      current = std::make_shared<TensorReader>(whole);
      bytesLeft = size;
    }
    return (bytesLeft -= bytes) > 0 ? current : std::move(current);
  }

  StoredTensor whole;
  Box box, outer;
  mutable std::mutex mutex;
  mutable std::shared_ptr<const TensorReader> current;
  mutable int64_t bytesLeft = 0;
};

/// The share of a rank that contributes nothing to a partial value: elements
/// that leave the sum over ranks unchanged.
class NeutralStorage final : public Storage {
public:
  explicit NeutralStorage(const StoredTensor &tensor)
      : Storage(tensor.bytes()), element(tensor.element) {}

  Result<> read(int64_t, std::span<std::byte> target) const override {
    fillWithNothing(element, ballastElementBytes(element), target);
    return {};
  }

private:
  BallastElement element;
};
} // namespace

StoredTensor ballast::cutBox(const StoredTensor &whole, const Box &box) {
  Box outer = Distribution().boxOf(whole.shape, 0);
  StoredTensor share{whole.name, whole.element, box.sizes, whole.data};
  if (!whole.data.storage)
    return share;
  if (box.count() == 0) {
    share.data = {std::make_shared<NeutralStorage>(share), share.element};
  } else if (box.runLength(outer) == box.count() &&
             isRowMajor(whole.shape, whole.data.strides)) {
    share.data.offset += box.locate(0, outer);
    share.data.strides.clear();
  } else {
    share.data = {std::make_shared<BoxStorage>(whole, box, outer),
                  share.element};
  }
  return share;
}

StoredTensor ballast::cutShare(const StoredTensor &whole,
                               const Distribution &distribution, int32_t rank) {
  StoredTensor share = cutBox(whole, distribution.boxOf(whole.shape, rank));
  if (whole.data.storage && !distribution.keepsValue(rank))
    share.data = {std::make_shared<NeutralStorage>(share), share.element};
  return share;
}

std::string ballast::nameDigest(const BallastParameterInfo &parameter,
                                int32_t rank) {
  std::string name = parameter.name;
  if (!parameter.part)
    return name;
  auto [axes, grid, placements] = parameter.part->sharding;
  for (int32_t axis = 0; axis < axes; ++axis)
    name += " " + std::to_string(grid[axis]) + ":" +
            std::to_string(placements[axis]);
  return name + " #" + std::to_string(rank);
}
