//===- FileNames.h - The folder of a distributed checkpoint -----*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_FILENAMES_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_FILENAMES_H

#include "ballast/Checkpoint/Checkpoint.h"

#include <filesystem>

namespace ballast::distributed {

/// Whether the file is named ".metadata", or "__RANK.metadata" as when each
/// rank saves by itself.
bool isMetadataFile(const std::filesystem::path &path);
/// Whether the name ends in ".distcp".
bool isDataFile(const std::filesystem::path &path);

/// Returns the first metadata file among the sorted `names` in `folder`, or
/// nothing if the folder is no distributed checkpoint. Fails if it is one, but
/// has no metadata.
Result<std::optional<std::string>>
findHead(const std::filesystem::path &folder,
         const std::vector<std::string> &names);

/// Lists the checkpoint that the metadata file `head` belongs to. The result
/// has all its other files in `source.files`, and is not yet finalized.
Result<Checkpoint> readFolder(const std::filesystem::path &head,
                              const OpenOptions &options);

} // namespace ballast::distributed

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_FILENAMES_H
