//===- Folder.h - Checkpoints among other files -----------------*- C++ -*-===//
//
// The "head" of a checkpoint is the file that is opened first: a single file
// NAME, or else the index NAME.index.json. If both exist, NAME wins. The head
// of a distributed checkpoint is its metadata file.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_FOLDER_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_FOLDER_H

#include "File.h"

#include <filesystem>
#include <set>
#include <vector>

namespace ballast {

/// The name of a checkpoint that has a folder to itself, as on Hugging Face.
inline constexpr std::string_view defaultFileName = "model.safetensors";

/// Returns the sorted names in `folder`, or none if it cannot be read.
std::vector<std::string> listFolder(const std::filesystem::path &folder);

/// Opens a file that a head refers to. `name` is untrusted, so it may not lead
/// out of `folder`.
Result<StoragePtr> openInFolder(const std::filesystem::path &folder,
                                const std::string &name);

/// Returns the files that the index of `head` names, or none if there is no
/// readable index.
std::set<std::string> listShards(const std::filesystem::path &head);

/// Returns the head that `path` stands for: the path itself, its index, or the
/// one checkpoint in that folder.
Result<std::filesystem::path> findCheckpoint(const std::filesystem::path &path);

/// These two convert NAME to NAME.index.json, and back. A path that already has
/// the wanted form is returned unchanged.
std::filesystem::path indexOf(const std::filesystem::path &path);
std::filesystem::path withoutIndexSuffix(const std::filesystem::path &path);

/// Returns a canonical path for comparing. Links are resolved in the folder but
/// not in the last name, which need not exist.
std::filesystem::path locateEntry(const std::filesystem::path &path);
/// Returns `locateEntry(path)` and then, if that is a link, each entry along
/// the chain of links.
std::vector<std::filesystem::path>
followLinks(const std::filesystem::path &path);

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_FOLDER_H
