//===- DataFile.h - The chunks in one .distcp file --------------*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_DATAFILE_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_DATAFILE_H

#include "Checkpoint/Formats/File.h"
#include "Metadata.h"
#include "Support/PerProcess.h"

#include <mutex>

namespace ballast::distributed {

/// The metadata entry in which PyTorch says where in their tensors the chunks
/// of a safetensors file belong.
inline constexpr std::string_view shardingKey = "DCP_SHARDING_INFO";

/// Reads that entry: the offsets of each chunk, by the name of its tensor.
using SavedOffsets = std::map<std::string, std::vector<int64_t>>;
Result<SavedOffsets> readSavedOffsets(const Checkpoint &safetensors);

/// One of the files that hold a checkpoint's data.
class DataFile {
public:
  explicit DataFile(StoragePtr file) : file(std::move(file)) {}

  /// Checks that `place` is inside the file, and that the file is large enough
  /// for all places so far. So no bytes can stand for many chunks.
  Result<> claim(const Place &place);
  /// Returns the bytes of a place that has been claimed.
  StoragePtr bytesAt(const Place &place) const;

  /// Describes a chunk of the tensor `name`, and checks it against the
  /// metadata. Any number of threads may call this at once.
  Result<StoredTensor> open(const std::string &name,
                            const ChunkedTensor &tensor,
                            const Chunk &chunk) const;

private:
  struct Safetensors {
    std::once_flag once;
    int64_t start = 0;
    Result<> outcome;
    Checkpoint chunks;
    SavedOffsets offsets;
  };

  Result<StoredTensor> openArchive(const Chunk &chunk) const;
  Result<StoredTensor> openSafetensors(const std::string &name,
                                       const Chunk &chunk) const;

  StoragePtr file;
  int64_t claimedBytes = 0;
  PerProcess<Safetensors> safetensors;
};

} // namespace ballast::distributed

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_DATAFILE_H
