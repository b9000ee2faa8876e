//===- Reference.cpp - Views of storage, and their transfers --------------===//

#include "Reference.h"

#include <cstring>

using namespace ballast;
using namespace ballast::runtime;

/// From here on a run is worth a place in the list, which threads can share.
static constexpr int64_t listedRunBytes = 4096;

static BallastTransfer orient(Direction direction, std::byte *stored,
                              std::byte *dense, int64_t bytes) {
  if (direction == Direction::Load)
    return {dense, stored, bytes};
  return {stored, dense, bytes};
}

void runtime::planRuns(const BallastRef &ref, Direction direction,
                       std::byte *dense, Transfers &transfers) {
  std::byte *end = nullptr;
  auto add = [&](int64_t first, int64_t length) {
    std::byte *stored = ref.data + first * ref.elementBytes;
    int64_t bytes = length * ref.elementBytes;
    if (stored == end)
      transfers.back().bytes += bytes;
    else
      transfers.push_back(orient(direction, stored, dense, bytes));
    end = stored + bytes;
    dense += bytes;
  };
  ref.view.forEachRun([&](int64_t first, int64_t length, int64_t stride) {
    if (stride == 1) {
      add(first, length);
      return;
    }
    for (int64_t step = 0; step < length; ++step)
      add(first + step * stride, 1);
  });
}

/// With a `Width` other than 0, each element is one move instead of a call.
template <int64_t Width>
static void planHostRunsOf(const BallastRef &ref, Direction direction,
                           std::byte *dense, Transfers &transfers) {
  ref.view.forEachRun([&](int64_t first, int64_t length, int64_t stride) {
    const int64_t width = Width != 0 ? Width : ref.elementBytes;
    std::byte *stored = ref.data + first * width;
    std::byte *packed = dense;
    dense += length * width;
    if (stride == 1 && length > 1) {
      BallastTransfer run = orient(direction, stored, packed, length * width);
      if (run.bytes >= listedRunBytes)
        transfers.push_back(run);
      else
        std::memcpy(run.target, run.source, run.bytes);
    } else if (direction == Direction::Load) {
      for (int64_t step = 0; step < length; ++step)
        std::memcpy(packed + step * width, stored + step * stride * width,
                    width);
    } else {
      for (int64_t step = 0; step < length; ++step)
        std::memcpy(stored + step * stride * width, packed + step * width,
                    width);
    }
  });
}

void runtime::planHostRuns(const BallastRef &ref, Direction direction,
                           std::byte *dense, Transfers &transfers) {
  switch (ref.elementBytes) {
  case 1:
    planHostRunsOf<1>(ref, direction, dense, transfers);
    break;
  case 2:
    planHostRunsOf<2>(ref, direction, dense, transfers);
    break;
  case 4:
    planHostRunsOf<4>(ref, direction, dense, transfers);
    break;
  case 8:
    planHostRunsOf<8>(ref, direction, dense, transfers);
    break;
  default:
    planHostRunsOf<0>(ref, direction, dense, transfers);
  }
}
