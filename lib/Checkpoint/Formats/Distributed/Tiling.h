//===- Tiling.h - How chunks cover a tensor ---------------------*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_TILING_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_TILING_H

#include "Checkpoint/Tensors/Strides.h"
#include "Metadata.h"

namespace ballast::distributed {

/// An index of chunks that hold each element of a tensor exactly once.
class Tiling {
public:
  /// Fails on an overlap or a hole, and names an element of it. It also fails
  /// if the cuts between chunks are so irregular that they spend `budget`.
  static Result<Tiling> of(const ChunkedTensor &tensor, pickle::Budget &budget);

  /// Returns the indices of the chunks that hold any of the row-major elements
  /// from `begin` up to `end`, which must be at least one.
  std::vector<uint32_t> findChunks(int64_t begin, int64_t end) const;

private:
  class Builder;

  /// A range of indices along one axis, in which no chunk starts or ends.
  struct Slab {
    int64_t end;
    /// The node for the next axis or, after the last axis, the chunk.
    uint32_t inner;
  };

  void collect(uint32_t node, size_t axis, int64_t begin, int64_t end,
               std::vector<uint32_t> &found) const;

  /// The row-major strides of the tensor.
  std::vector<int64_t> strides;
  /// Each node has the slabs of one axis, in order.
  std::vector<std::vector<Slab>> nodes;
  uint32_t root = 0;
};

} // namespace ballast::distributed

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_TILING_H
