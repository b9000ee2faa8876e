//===- Deltas.h - A tag's tensor as a difference ----------------*- C++ -*-===//
//
// A tag's file may hold a tensor as a delta from its *base*, which is the
// tensor of that name in the checkpoint or in an earlier tag. The tensor's
// bytes are cut into pieces, and the file has a table and then their data:
//
//   DeltaPiece  DeltaPiece  ...  data of piece 0  data of piece 1  ...
//
// Pieces decode independently, so a rank reads only those that it needs. They
// may have any length, so each rank can also encode the range that it holds.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_SAFETENSORS_DELTAS_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_SAFETENSORS_DELTAS_H

#include "Checksums.h"

namespace ballast {

/// Reading a tensor reads each delta between it and its dense base, so there
/// are never more than this many.
inline constexpr int maxDeltaDepth = 8;

struct DeltaPiece {
  /// The bytes of the tensor that the piece stands for, at most `chunkBytes`.
  uint32_t length;
  /// The size of its data. At 0 the piece equals the base, at `length` the data
  /// is the piece itself, and in between it is a delta as in a patch.
  uint32_t size;
  /// Of the decoded bytes. It tells if another program has changed the base.
  Checksum checksum;
};

/// Appends to `data` the shortest form of `value`, given the same range of the
/// base. Both have whole elements, and at most `chunkBytes`.
DeltaPiece encodePiece(std::span<const std::byte> value,
                       std::span<const std::byte> base, BallastElement element,
                       std::string &data);

/// Returns the storage of a tensor that is `base` plus `delta`, whose table has
/// `pieces` entries. The table is read and checked on first use.
Result<StoragePtr> addDelta(const StoredTensor &base, StoragePtr delta,
                            int64_t pieces);

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_SAFETENSORS_DELTAS_H
