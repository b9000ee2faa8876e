//===- Replacement.h - Replacing a checkpoint all at once -------*- C++ -*-===//
//
// A checkpoint is its head, NAME or else NAME.index.json, and the companions
// that the head refers to. A save gives its companions names of their own, and
// then renames its head into place. So at each moment the path stands for the
// whole old checkpoint or the whole new one.
//
// Until then the head is a locked ".partial" file. One that is not locked is of
// a save that was killed, and the next save deletes that save's files.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CHECKPOINT_REPLACEMENT_H
#define BALLAST_LIB_CHECKPOINT_REPLACEMENT_H

#include "Folder.h"

#include <span>

namespace ballast {

/// Errors do not repeat the path.
class OutputFile {
public:
  OutputFile(FileDescriptor file, std::string path)
      : path(std::move(path)), file(std::move(file)) {}

  Result<> append(std::span<const std::byte> bytes);
  Result<> sync();
  int descriptor() const { return file.get(); }

  /// Absolute.
  std::string path;

private:
  FileDescriptor file;
};

class Replacement {
public:
  /// Fails unless a save to `path` can be expected to work, and returns NAME.
  static Result<std::filesystem::path> findDestination(const std::string &path);

  /// A single file follows a symbolic link, and keeps the old permissions.
  Replacement(std::filesystem::path destination, bool isSharded);
  Replacement(const Replacement &) = delete;
  Replacement &operator=(const Replacement &) = delete;
  /// Deletes what was written, unless it was committed.
  ~Replacement();

  Result<> begin();
  OutputFile &head() { return *partial; }

  /// The name that ends in `ending` and is this save's alone.
  std::string nameCompanion(const std::string &ending) const {
    return stem + marker + token + ending;
  }
  /// The caller syncs it.
  Result<OutputFile> create(const std::string &name);

  Result<> commit();

private:
  static constexpr const char *marker = ".ballast-";

  void removeAbandoned() const;
  void remove(const std::string &name) const;

  std::filesystem::path destination, folder;
  bool isSharded;
  std::string stem, token;
  std::optional<mode_t> oldMode;
  std::optional<OutputFile> partial;
  /// Emptied by the commit.
  std::vector<std::string> created;
};

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_REPLACEMENT_H
