//===- Tiling.cpp - How chunks cover a tensor -----------------------------===//
//
// The first axis is cut into slabs wherever a chunk starts or ends. The chunks
// that cross a slab then cut its second axis, and so on:
//
//   A A B B     rows 0 to 1:  columns 0 to 1 are A, and 2 to 3 are B
//   A A B B
//   C C C D     row 2:        columns 0 to 2 are C, and 3 is D
//
// After the last axis exactly one chunk has to be left, so building this tree
// also finds every overlap and hole. For a grid, which is what sharding gives,
// each chunk is in one slab of each axis, and the tree is linear in size.
//
//===----------------------------------------------------------------------===//

#include "Tiling.h"

#include <algorithm>
#include <numeric>

using namespace ballast;
using namespace ballast::distributed;

class Tiling::Builder {
public:
  Builder(const ChunkedTensor &tensor, Tiling &tiling, pickle::Budget &budget)
      : tensor(tensor), tiling(tiling), budget(budget) {}

  /// Builds the node of the axis after those in `corner`. `crossing` are the
  /// chunks that hold those first coordinates.
  Result<uint32_t> build(std::vector<uint32_t> crossing);

private:
  const ChunkedTensor &tensor;
  Tiling &tiling;
  pickle::Budget &budget;
  std::vector<int64_t> corner;
};

// The depth is at most the rank.
// NOLINTNEXTLINE(misc-no-recursion)
Result<uint32_t> Tiling::Builder::build(std::vector<uint32_t> crossing) {
  size_t axis = corner.size(), rank = tensor.shape.size();
  if (crossing.empty()) {
    corner.resize(rank);
    return Failure{"no chunk holds its element " + formatShape(corner)};
  }
  if (axis == rank && crossing.size() > 1)
    return Failure{describeChunk(tensor.chunks[crossing[0]]) + " and " +
                   describeChunk(tensor.chunks[crossing[1]]) +
                   " both hold its element " + formatShape(corner)};
  if (axis == rank)
    return crossing[0];

  auto startOf = [&](uint32_t chunk) {
    return tensor.chunks[chunk].offsets[axis];
  };
  auto endOf = [&](uint32_t chunk) {
    return startOf(chunk) + tensor.chunks[chunk].sizes[axis];
  };
  std::ranges::sort(crossing, {}, [&](uint32_t chunk) {
    return std::pair(startOf(chunk), chunk);
  });
  std::vector<Slab> slabs;
  std::vector<uint32_t> active;
  auto next = crossing.begin();
  for (int64_t at = 0; at < tensor.shape[axis]; at = slabs.back().end) {
    std::erase_if(active, [&](uint32_t chunk) { return endOf(chunk) == at; });
    for (; next != crossing.end() && startOf(*next) == at; ++next)
      active.push_back(*next);
    int64_t end = next == crossing.end() ? tensor.shape[axis] : startOf(*next);
    for (uint32_t chunk : active)
      end = std::min(end, endOf(chunk));
    if (!budget.spend(4 * active.size()))
      return Failure{"its chunks are cut in too many different places"};
    corner.push_back(at);
    Result<uint32_t> inner = build(active);
    if (!inner)
      return inner;
    corner.pop_back();
    slabs.push_back({end, *inner});
  }
  tiling.nodes.push_back(std::move(slabs));
  return static_cast<uint32_t>(tiling.nodes.size() - 1);
}

Result<Tiling> Tiling::of(const ChunkedTensor &tensor, pickle::Budget &budget) {
  Tiling tiling;
  if (countElements(tensor.shape) == 0)
    return tiling;
  tiling.strides = normalizeStrides(tensor.shape, {});
  std::vector<uint32_t> all(tensor.chunks.size());
  std::iota(all.begin(), all.end(), 0);
  Result<uint32_t> root = Builder(tensor, tiling, budget).build(std::move(all));
  if (!root)
    return root.failure();
  tiling.root = *root;
  return tiling;
}

/// `begin` and `end` count elements within one index of the earlier axes. A
/// "row" here is one index of this axis.
// NOLINTNEXTLINE(misc-no-recursion)
void Tiling::collect(uint32_t node, size_t axis, int64_t begin, int64_t end,
                     std::vector<uint32_t> &found) const {
  if (axis == strides.size())
    return found.push_back(node);
  int64_t stride = strides[axis];
  auto slab =
      std::ranges::upper_bound(nodes[node], begin / stride, {}, &Slab::end);
  for (; begin < end; ++slab) {
    int64_t stop = std::min(end, slab->end * stride);
    int64_t first = begin % stride, count = stop - begin;
    if (count >= stride) {
      collect(slab->inner, axis + 1, 0, stride, found);
    } else {
      // Less than a row may still wrap around from one row into the next.
      int64_t inFirstRow = std::min(count, stride - first);
      collect(slab->inner, axis + 1, first, first + inFirstRow, found);
      if (inFirstRow < count)
        collect(slab->inner, axis + 1, 0, count - inFirstRow, found);
    }
    begin = stop;
  }
}

std::vector<uint32_t> Tiling::findChunks(int64_t begin, int64_t end) const {
  std::vector<uint32_t> found;
  collect(root, 0, begin, end, found);
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}
