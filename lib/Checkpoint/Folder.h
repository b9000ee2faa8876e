//===- Folder.h - Checkpoints among other files -----------------*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_FOLDER_H
#define BALLAST_LIB_CHECKPOINT_FOLDER_H

#include "FileDescriptor.h"

#include <filesystem>
#include <vector>

namespace ballast {

/// What a checkpoint in a folder of its own is called, as on Hugging Face.
inline constexpr std::string_view defaultFileName = "model.safetensors";

/// In order. Empty if the folder cannot be read.
std::vector<std::string> listFolder(const std::filesystem::path &folder);

/// Whether `name` ends as a file of PyTorch or NumPy does.
bool hasForeignEnding(std::string_view name);

/// The file to open for `path`: itself, its index, or the one in that folder.
Result<std::filesystem::path> findCheckpoint(const std::filesystem::path &path);

/// Keeps savers from replacing a checkpoint while another saver or a reader
/// looks at its files. It is held for a few file operations. Where it cannot be
/// had within seconds, the holder goes on: only tidiness depends on it, and
/// that a reader finds every shard at the first try.
class FolderLock {
public:
  FolderLock(const std::filesystem::path &folder, bool isExclusive);

  /// Makes the folder's entries survive a crash, where the file system can.
  void sync() const;

private:
  FileDescriptor folder;
};

/// The names of the shards and tag files that a checkpoint's file refers to.
std::vector<std::string> listCompanions(const std::filesystem::path &file);

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_FOLDER_H
