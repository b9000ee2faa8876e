//===- Versions.h - Which chunks of a parameter have changed ----*- C++ -*-===//
//
// A version stands for the contents of one chunk of one parameter. A write just
// clears the chunk's version, and the next backup numbers it. Whatever has the
// same number, in the parameter or in any tag, has the same bytes.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_RUNTIME_VERSIONS_H
#define BALLAST_LIB_RUNTIME_VERSIONS_H

#include "Hash.h"

#include <memory>

namespace ballast::runtime {

struct Entry;
class View;

using Version = uint64_t;
/// Equal to no version, not even itself.
inline constexpr Version unnumbered = 0;

struct ChunkState {
  bool holds(Version other) const {
    return version != unnumbered && version == other;
  }

  Version version = unnumbered;
  /// The entry that it was last copied to or from, which may have changed
  /// since.
  std::weak_ptr<Entry> twin;
};

class Versions {
public:
  static constexpr auto chunkSize = static_cast<int64_t>(chunkBytes);

  static size_t countChunks(int64_t bytes) {
    return (bytes + chunkSize - 1) / chunkSize;
  }

  /// For a storage of this size whose contents are all new.
  void reset(int64_t bytes) { chunks.assign(countChunks(bytes), {}); }

  /// These take bytes inside the storage.
  void markWritten(int64_t first, int64_t bytes) noexcept {
    if (bytes > 0)
      for (int64_t chunk = first / chunkSize; chunk * chunkSize < first + bytes;
           ++chunk)
        chunks[chunk].version = unnumbered;
  }
  void markWritten(const View &view);
  /// `strides` count elements, and are not negative.
  void markWritten(int64_t first, int64_t elementBytes,
                   std::span<const int64_t> sizes,
                   std::span<const int64_t> strides) noexcept;
  void markAllWritten() noexcept {
    for (ChunkState &chunk : chunks)
      chunk.version = unnumbered;
  }

  std::vector<ChunkState> chunks;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_VERSIONS_H
