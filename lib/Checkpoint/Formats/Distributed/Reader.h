//===- Reader.h - Opening a distributed checkpoint --------------*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_READER_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_READER_H

#include "Checkpoint/Formats/File.h"
#include "ballast/Checkpoint/Checkpoint.h"

namespace ballast::distributed {

/// The files of a checkpoint, by their names in its folder.
struct Files {
  /// ".metadata", or else one file for each rank.
  std::vector<std::string> metadata;
  /// The files in which a framework keeps the state that it does not shard.
  std::vector<std::string> extras;
  /// Opens one of those, or a file that the metadata names. Such a name is
  /// untrusted. This is not called once `read` has returned.
  std::function<Result<StoragePtr>(const std::string &name)> open;
};

/// Lists a checkpoint of `torch.distributed.checkpoint`, without opening any
/// chunk. As with a `FormatReader`, the result is not yet finalized, and an
/// error does not name the first metadata file.
Result<Checkpoint> read(const Files &files, const OpenOptions &options);

} // namespace ballast::distributed

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_READER_H
