//===- Distributed.h - A tensor that ranks hold in shares -------*- C++ -*-===//
//
// Writing a share of columns would take many small writes, and several machines
// would write to the same pages of the file. So the ranks first exchange a
// tensor's elements until each has one contiguous range of them. No rank ever
// holds the whole tensor, and one that is split by rows needs no exchange.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CHECKPOINT_RANKS_DISTRIBUTED_H
#define BALLAST_LIB_CHECKPOINT_RANKS_DISTRIBUTED_H

#include "Checkpoint/Formats/File.h"
#include "RankGroup.h"
#include "ballast/Runtime/Distribution.h"

namespace ballast {

/// The range of a tensor's bytes that one rank is to write. It starts at the
/// byte `start`, and has the elements of `values`, which may be none.
struct OwnRange {
  int64_t start;
  StoredTensor values;
};

/// The storage of a whole tensor of which this rank has only `share`. Reading
/// always fails. A save recognizes this class, and has the ranks write the
/// tensor together.
class DistributedStorage : public Storage {
public:
  /// Returns null for a tensor that this rank has all of.
  static const DistributedStorage *of(const StoredTensor &tensor) {
    return dynamic_cast<const DistributedStorage *>(tensor.data.storage.get());
  }

  Result<> read(int64_t, std::span<std::byte>) const final {
    return Failure{"this rank has only a part of it"};
  }
  /// Collective. `whole` is the tensor with this storage. A rank that fails has
  /// still taken part.
  virtual Result<OwnRange> takeRange(const RankGroup &group,
                                     const StoredTensor &whole) const = 0;
  /// Whether each rank holds the same elements of both, and so gets the same
  /// range.
  virtual bool isSplitLike(const DistributedStorage &other) const = 0;

  const StoredTensor share;

protected:
  DistributedStorage(int64_t size, StoredTensor share)
      : Storage(size), share(std::move(share)) {}
};

/// Returns the storage of a tensor of `bytes` bytes that is sharded as a
/// store's parameter is. A partial value is written as its sum.
StoragePtr distributeOnGrid(int64_t bytes, Distribution distribution,
                            StoredTensor share);

/// A first index and a length.
using Run = std::pair<int64_t, int64_t>;
/// The indices that a rank holds in each dimension, as rising runs. The share
/// `{{{0, 2}, {4, 2}}, {{0, 8}}}` has the rows 0, 1, 4 and 5 of 8 columns. A
/// rank that holds nothing has no selection.
using Selection = std::optional<std::vector<std::vector<Run>>>;

/// Returns the storage of `whole`, of which each rank holds its selection, as
/// with PyTorch's `DTensor`. The selections must not overlap. Fails unless they
/// cover the tensor.
Result<StoragePtr> distributeBySelections(const StoredTensor &whole,
                                          std::vector<Selection> selections,
                                          StoredTensor share);

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_RANKS_DISTRIBUTED_H
