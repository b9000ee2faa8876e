//===- Distributed.cpp - A tensor that ranks hold in shares ---------------===//

#include "Distributed.h"

#include "Checkpoint/Tensors/Strides.h"
#include "Runtime/API/AsResult.h"
#include "Runtime/API/Internal.h"

#include <cstring>

using namespace ballast;

/// Returns a distribution that gives each rank one contiguous range of the
/// tensor's bytes.
static Distribution splitIntoRanges(Sizes shape, int32_t rankCount) {
  auto first =
      std::ranges::find_if(shape, [](int64_t size) { return size > 1; });
  if (first == shape.end())
    return {};
  return {{rankCount}, {first - shape.begin()}};
}

/// Returns the first element of a box.
static int64_t startOf(const Box &box, Sizes shape) {
  return box.count() == 0 ? 0 : box.locate(0, Distribution().boxOf(shape, 0));
}

/// `first` counts elements.
static OwnRange makeRange(const StoredTensor &whole, int64_t first,
                          std::string bytes) {
  int64_t width = ballastElementBytes(whole.element);
  StoredTensor values{whole.name, whole.element, {std::ssize(bytes) / width}};
  values.data = {storageOf(std::move(bytes)), whole.element};
  return {first * width, std::move(values)};
}

/// Leaves `bytes` with the share's size even after a failure.
static Result<> readShare(const StoredTensor &share, std::string &bytes) {
  bytes.resize(share.bytes());
  return TensorReader(share).read(0, std::as_writable_bytes(std::span(bytes)));
}

namespace {
class GridStorage final : public DistributedStorage {
public:
  GridStorage(int64_t size, Distribution distribution, StoredTensor share)
      : DistributedStorage(size, std::move(share)),
        distribution(std::move(distribution)) {}

  Result<OwnRange> takeRange(const RankGroup &group,
                             const StoredTensor &whole) const override;
  bool isSplitLike(const DistributedStorage &other) const override {
    const auto *grid = dynamic_cast<const GridStorage *>(&other);
    return grid && grid->distribution == distribution;
  }

private:
  Distribution distribution;
};

class SelectedStorage final : public DistributedStorage {
public:
  SelectedStorage(int64_t size, std::vector<Selection> selections,
                  StoredTensor share)
      : DistributedStorage(size, std::move(share)),
        selections(std::move(selections)) {}

  Result<OwnRange> takeRange(const RankGroup &group,
                             const StoredTensor &whole) const override;
  bool isSplitLike(const DistributedStorage &other) const override {
    const auto *selected = dynamic_cast<const SelectedStorage *>(&other);
    return selected && selected->selections == selections;
  }

private:
  Result<OwnRange> exchange(const RankGroup &group,
                            const StoredTensor &whole) const;

  /// Indexed by rank.
  std::vector<Selection> selections;
};
} // namespace

Result<OwnRange> GridStorage::takeRange(const RankGroup &group,
                                        const StoredTensor &whole) const {
  Distribution ranges = splitIntoRanges(whole.shape, group.ranks.count);
  Box box = ranges.boxOf(whole.shape, group.ranks.rank);
  int64_t width = ballastElementBytes(whole.element);
  int64_t first = startOf(box, whole.shape);
  if (distribution == ranges)
    return OwnRange{first * width, share};

  std::string held, range(box.count() * width, '\0');
  Result<> read = readShare(share, held);
  auto rank = static_cast<int32_t>(whole.shape.size());
  BallastTensor source{whole.element, rank, share.shape.data(), held.data()};
  BallastTensor target{whole.element, rank, box.sizes.data(), range.data()};
  Result<> moved = asResult(ballastRedistribute(
      &group.ranks, group.channel, whole.shape.data(), distribution.view(),
      &source, ranges.view(), &target));
  if (!read || !moved)
    return (read ? moved : read).failure();
  if (ranges.grid.empty() && group.ranks.rank != 0)
    range.clear();
  return makeRange(whole, first, std::move(range));
}

static int64_t countSelected(const Selection &selection) {
  if (!selection)
    return 0;
  int64_t count = 1;
  for (const std::vector<Run> &runs : *selection) {
    int64_t indices = 0;
    for (auto [first, length] : runs)
      indices += length;
    count *= indices;
  }
  return count;
}

/// Returns the part of a selection that lies in `box`.
static Selection clip(Selection selection, const Box &box) {
  for (size_t dim = 0; selection && dim < selection->size(); ++dim) {
    int64_t low = box.offsets[dim], high = low + box.sizes[dim];
    for (auto &[first, length] : (*selection)[dim]) {
      int64_t end = std::clamp(first + length, low, high);
      first = std::clamp(first, low, high);
      length = end - first;
    }
  }
  return selection;
}

/// Calls `visit(first, count)` for ranges of the tensor's elements, which
/// together are the selection, in order. `outer` is the row-major number of the
/// position in the dimensions before `dim`.
template <typename Visit>
static void forEachRange(const std::vector<std::vector<Run>> &selection,
                         Sizes shape, const Visit &visit, size_t dim = 0,
                         int64_t outer = 0) {
  if (dim == shape.size())
    return visit(outer, int64_t{1});
  bool isRestWhole = true;
  for (size_t inner = dim + 1; inner < shape.size(); ++inner)
    isRestWhole &= selection[inner].size() == 1 &&
                   selection[inner][0].second == shape[inner];
  int64_t stride = countElements(shape.subspan(dim + 1));
  for (auto [first, length] : selection[dim]) {
    first += outer * shape[dim];
    if (isRestWhole && length > 0)
      visit(first * stride, length * stride);
    for (int64_t step = 0; !isRestWhole && step < length; ++step)
      forEachRange(selection, shape, visit, dim + 1, first + step);
  }
}

/// Returns where a selection starts, if it is one range of elements.
static std::optional<int64_t> findOnlyRange(const Selection &selection,
                                            Sizes shape) {
  int64_t count = countSelected(selection), first = 0, last = 0;
  if (!selection || count == 0)
    return 0;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const std::vector<Run> &runs = (*selection)[dim];
    first = first * shape[dim] + runs.front().first;
    last = last * shape[dim] + runs.back().first + runs.back().second - 1;
  }
  return last - first + 1 == count ? std::optional(first) : std::nullopt;
}

Result<OwnRange> SelectedStorage::takeRange(const RankGroup &group,
                                            const StoredTensor &whole) const {
  auto find = [&](const Selection &selection) {
    return findOnlyRange(selection, whole.shape);
  };
  std::optional<int64_t> first = find(selections[group.ranks.rank]);
  if (!first || !std::ranges::all_of(selections, [&](const Selection &each) {
        return find(each).has_value();
      }))
    return exchange(group, whole);
  return OwnRange{*first * ballastElementBytes(whole.element), share};
}

/// Runs rise, so the elements that a rank holds of each peer's range are
/// adjacent in its share, and in the order of the peers.
Result<OwnRange> SelectedStorage::exchange(const RankGroup &group,
                                           const StoredTensor &whole) const {
  const BallastRanks &ranks = group.ranks;
  int64_t width = ballastElementBytes(whole.element);
  Distribution ranges = splitIntoRanges(whole.shape, ranks.count);
  Box box = ranges.boxOf(whole.shape, ranks.rank);
  std::string held;
  Result<> read = readShare(share, held);

  std::vector<BallastMessage> sends, receives;
  std::vector<std::string> received(ranks.count);
  char *next = held.data();
  for (int32_t peer = 0; peer < ranks.count; ++peer) {
    int64_t outgoing =
        width * countSelected(clip(selections[ranks.rank],
                                   ranges.boxOf(whole.shape, peer)));
    std::string &incoming = received[peer];
    if (peer == ranks.rank) {
      incoming.assign(next, outgoing);
    } else {
      incoming.resize(width * countSelected(clip(selections[peer], box)));
      if (outgoing > 0)
        sends.push_back({peer, next, outgoing});
      if (!incoming.empty())
        receives.push_back({peer, incoming.data(), std::ssize(incoming)});
    }
    next += outgoing;
  }
  Result<> moved = group.exchange(sends, receives);
  if (!read || !moved)
    return (read ? moved : read).failure();

  int64_t start = startOf(box, whole.shape);
  std::string range(box.count() * width, '\0');
  for (int32_t peer = 0; peer < ranks.count; ++peer) {
    const char *source = received[peer].data();
    if (Selection part = clip(selections[peer], box);
        part && !received[peer].empty())
      forEachRange(*part, whole.shape, [&](int64_t first, int64_t count) {
        std::memcpy(&range[(first - start) * width], source, count * width);
        source += count * width;
      });
  }
  return makeRange(whole, start, std::move(range));
}

StoragePtr ballast::distributeOnGrid(int64_t bytes, Distribution distribution,
                                     StoredTensor share) {
  return std::make_shared<GridStorage>(bytes, std::move(distribution),
                                       std::move(share));
}

Result<StoragePtr>
ballast::distributeBySelections(const StoredTensor &whole,
                                std::vector<Selection> selections,
                                StoredTensor share) {
  int64_t count = 0;
  for (const Selection &selection : selections)
    count += countSelected(selection);
  if (count != countElements(whole.shape))
    return tensorFailure(
        whole.name,
        "the ranks that save it hold " + std::to_string(count) + " of its " +
            std::to_string(countElements(whole.shape)) + " elements");
  return StoragePtr(std::make_shared<SelectedStorage>(
      whole.bytes(), std::move(selections), std::move(share)));
}
