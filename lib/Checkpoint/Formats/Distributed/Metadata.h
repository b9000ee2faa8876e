//===- Metadata.h - What a distributed checkpoint holds ---------*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_METADATA_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_METADATA_H

#include "Checkpoint/Formats/Torch/PlainData.h"

#include <set>

namespace ballast::distributed {

/// The most chunks and other values in a checkpoint, with all replicas.
inline constexpr size_t maxParts = 1'000'000;

/// Where a chunk or another value is: a range of one of the folder's files.
struct Place {
  std::string file;
  int64_t offset = 0, length = 0;
};

/// A box of a tensor's elements, which one rank wrote. It is never empty, and
/// lies inside the tensor.
struct Chunk {
  std::vector<int64_t> offsets, sizes;
  Place place;
};

/// Shapes and offsets count elements as Ballast does, so those of float4 have
/// their last number doubled.
struct ChunkedTensor {
  /// Returns the bytes that a chunk's elements take in a file.
  int64_t bytesOf(const Chunk &chunk) const;

  BallastElement element = BallastElementF32;
  std::vector<int64_t> shape;
  std::optional<bool> requiresGrad;
  std::vector<Chunk> chunks;
};

/// The contents of `.metadata`, or of all the ranks' metadata files together.
class Metadata {
public:
  /// Adds what one file lists. Of a chunk or a value that several files list,
  /// the first is kept.
  Result<> add(const pickle::Pickle &pickle, pickle::Budget &budget);

  std::map<std::string, ChunkedTensor> tensors;
  /// The entries that are no tensors, each of which was serialized by itself.
  std::map<std::string, Place> values;
  /// The tensors that Ballast cannot read, each with the cause.
  std::map<std::string, std::string> unsupported;
  /// The entries of which several files list the same elements.
  std::set<std::string> replicated;
  /// The tensors that Megatron saved in another shape than the model's.
  std::set<std::string> reshaped;

private:
  class Places;

  Result<> addEntry(const std::string &name, pickle::Value entry,
                    const Places &places, pickle::Budget &budget);
  Result<> addTensor(const std::string &name, pickle::Value entry,
                     const Places &places, pickle::Budget &budget);
  Result<> countPart();

  /// The offsets and then the sizes of each tensor's chunks so far.
  std::map<std::string, std::set<std::vector<int64_t>>> boxes;
  size_t partCount = 0;
};

/// Returns "its chunk at [0, 4] in 'FILE'", to start the cause of an error.
std::string describeChunk(const Chunk &chunk);

} // namespace ballast::distributed

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_DISTRIBUTED_METADATA_H
