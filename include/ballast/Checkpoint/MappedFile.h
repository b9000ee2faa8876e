//===- MappedFile.h - A whole file, read on demand --------------*- C++ -*-===//

#ifndef BALLAST_CHECKPOINT_MAPPEDFILE_H
#define BALLAST_CHECKPOINT_MAPPEDFILE_H

#include "ballast/Checkpoint/Result.h"

#include <string_view>

namespace ballast {

/// A read-only mapping of a regular file. It keeps the contents when the file
/// is replaced or deleted, and keeps its address when moved.
class MappedFile {
public:
  /// Never blocks, even on a pipe. The error does not repeat the path.
  static Result<MappedFile> open(const std::string &path);

  MappedFile(MappedFile &&other) noexcept
      : mapping(std::exchange(other.mapping, {})) {}
  MappedFile &operator=(MappedFile &&other) noexcept {
    std::swap(mapping, other.mapping);
    return *this;
  }
  ~MappedFile();

  std::string_view bytes() const { return mapping; }

private:
  explicit MappedFile(std::string_view mapping) : mapping(mapping) {}

  std::string_view mapping;
};

} // namespace ballast

#endif // BALLAST_CHECKPOINT_MAPPEDFILE_H
