//===- LoneParts.h - Data files that are opened by themselves ---*- C++ -*-===//
//
// A data file of a distributed checkpoint starts as an ordinary PyTorch or
// safetensors file does. Reading it as one would give a single chunk, or chunks
// as if they were whole tensors. So it is refused, whatever its name.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_LONEPARTS_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_LONEPARTS_H

#include "ballast/Checkpoint/Checkpoint.h"

#include <filesystem>

namespace ballast::distributed {

/// Fails if the name of the file at `path` or its layout is that of a data
/// file.
Result<> checkIsNoPart(const std::filesystem::path &path, const Storage &file);

/// A renamed data file with one chunk, or with only safetensors, is a valid
/// file of that format. This fails if what was read from it, together with the
/// folder that it is in, shows it to be a part all the same.
Result<> checkIsNoPart(const std::filesystem::path &path, const Storage &file,
                       const Checkpoint &contents);

} // namespace ballast::distributed

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_LONEPARTS_H
