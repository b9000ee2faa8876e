//===- JointFile.h - One file that all ranks write --------------*- C++ -*-===//
//
// Rank 0 creates a file and writes its header. Each rank then writes ranges of
// the data, so the result is what one process would have written.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CHECKPOINT_JOINTFILE_H
#define BALLAST_LIB_CHECKPOINT_JOINTFILE_H

#include "Annotations.h"
#include "Replacement.h"
#include "ballast/Checkpoint/Team.h"

namespace ballast {

/// The tensors of one file, in order.
using Shard = std::vector<const Placement *>;

/// Packs 4- and 6-bit floats in place, and returns what is left.
std::span<std::byte> packElements(std::span<std::byte> elements,
                                  BallastElement element);

/// Collective; `file` is null on all ranks but 0. Each byte is written once,
/// and is on disk afterwards. All ranks return the same. `advance` hears of the
/// bytes of all ranks.
Result<> writeJointly(const Team &team, const OutputFile *file,
                      int64_t headerBytes, const Shard &shard,
                      const std::function<void(int64_t)> &advance);

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_JOINTFILE_H
