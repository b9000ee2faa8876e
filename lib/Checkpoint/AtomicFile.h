//===- AtomicFile.h - Replacing a file all at once --------------*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_ATOMICFILE_H
#define BALLAST_LIB_CHECKPOINT_ATOMICFILE_H

#include "FileDescriptor.h"

#include <filesystem>
#include <string_view>

namespace ballast {

/// Collects bytes beside the destination, which is untouched until `commit`.
/// Errors do not repeat the path.
class AtomicFile {
public:
  /// Follows symbolic links, and keeps the permissions of a file it replaces.
  static Result<AtomicFile> create(const std::string &path);

  AtomicFile(AtomicFile &&other) noexcept = default;
  /// Deletes what was written, unless it was committed.
  ~AtomicFile();

  Result<> append(std::string_view bytes);
  Result<> commit();

private:
  AtomicFile(FileDescriptor file, std::filesystem::path partial,
             std::filesystem::path destination)
      : file(std::move(file)), partial(std::move(partial)),
        destination(std::move(destination)) {}

  FileDescriptor file;
  std::filesystem::path partial;
  std::filesystem::path destination;
  bool committed = false;
};

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_ATOMICFILE_H
