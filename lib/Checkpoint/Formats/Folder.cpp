//===- Folder.cpp - Checkpoints among other files -------------------------===//

#include "Folder.h"

#include "Checkpoint/Formats/Distributed/FileNames.h"
#include "Checkpoint/Formats/Safetensors/Index.h"
#include "Formats.h"
#include "Support/Escape.h"

#include <algorithm>

using namespace ballast;
using namespace std::literals;
namespace fs = std::filesystem;

std::vector<std::string> ballast::listFolder(const fs::path &folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error))
    names.push_back(entry->path().filename());
  std::ranges::sort(names);
  return names;
}

Result<StoragePtr> ballast::openInFolder(const fs::path &folder,
                                         const std::string &name) {
  fs::path relative(name);
  if (name.empty() || name.find('\0') != name.npos || relative.is_absolute() ||
      std::ranges::count(relative, "..") != 0)
    return Failure{"that is not a file in the checkpoint's folder"};
  return openFile(folder / relative);
}

std::set<std::string> ballast::listShards(const fs::path &head) {
  std::set<std::string> shards;
  Result<StoragePtr> opened = openFile(indexOf(head));
  if (Result<Index> index = opened ? Index::read(**opened) : opened.failure())
    for (const auto &[tensor, shard] : index->shards)
      shards.insert(shard);
  return shards;
}

/// Whether the index of `file` lists it, and another shard too.
static bool isOneOfItsShards(const fs::path &file) {
  std::set<std::string> shards = listShards(file);
  return shards.size() > 1 && shards.contains(file.filename());
}

/// Returns the head that has one of the usual names, if any does.
static std::optional<fs::path>
findUsualHead(const fs::path &folder, const std::vector<std::string> &names) {
  for (const std::string &usual :
       {std::string(defaultFileName), "pytorch_model.bin"s})
    for (const std::string &name : {usual, usual + std::string(indexSuffix)})
      if (std::ranges::binary_search(names, name))
        return name == usual && isOneOfItsShards(folder / name)
                   ? indexOf(folder / name)
                   : folder / name;
  return std::nullopt;
}

static Result<fs::path> findInFolder(const fs::path &folder) {
  std::vector<std::string> names = listFolder(folder);
  std::optional<fs::path> usual = findUsualHead(folder, names);
  Result<std::optional<std::string>> metadata =
      distributed::findHead(folder, names);
  // PyTorch would read the one and other programs the other, and nothing tells
  // which is newer.
  if (usual && metadata && *metadata)
    return Failure{"the folder holds both " +
                   quoteText(usual->filename().native()) +
                   " and the distributed checkpoint " + quoteText(**metadata) +
                   "; name one of those files"};
  if (usual)
    return *usual;
  if (!metadata)
    return metadata.failure();
  if (*metadata)
    return folder / **metadata;

  std::vector<std::string> found, shards;
  for (const std::string &name : names) {
    bool isData = name.ends_with(".safetensors") || hasForeignEnding(name);
    // Ignore an index beside its single file. A killed save may have left it.
    bool isIndex =
        name.ends_with(indexSuffix) &&
        !std::ranges::binary_search(names, withoutIndexSuffix(name).native());
    // Skip hidden files: macOS leaves a "._" file beside each one that it
    // copies.
    if (!name.starts_with('.') && (isData || isIndex))
      (isData && name.find("-of-0") != name.npos ? shards : found)
          .push_back(name);
  }
  if (found.size() == 1)
    return folder / found.front();
  if (!found.empty())
    return Failure{"the folder holds several checkpoints, such as " +
                   quoteText(found[0]) + " and " + quoteText(found[1]) +
                   "; name one"};
  if (!shards.empty())
    return Failure{"the folder holds shards, such as " + quoteText(shards[0]) +
                   ", but not their index.json"};
  return Failure{"the folder holds no checkpoint"};
}

Result<fs::path> ballast::findCheckpoint(const fs::path &path) {
  std::error_code error;
  if (fs::is_directory(path, error))
    return findInFolder(path);
  fs::path index = indexOf(path);
  return !fs::exists(path, error) && fs::exists(index, error) ? index : path;
}

fs::path ballast::withoutIndexSuffix(const fs::path &path) {
  std::string_view name = path.native();
  if (name.ends_with(indexSuffix))
    name.remove_suffix(indexSuffix.size());
  return name;
}

fs::path ballast::indexOf(const fs::path &path) {
  return withoutIndexSuffix(path).concat(indexSuffix);
}

fs::path ballast::locateEntry(const fs::path &path) {
  std::error_code error;
  fs::path absolute = fs::absolute(path, error);
  fs::path folder = fs::canonical(absolute.parent_path(), error);
  return error ? absolute : folder / absolute.filename();
}

std::vector<fs::path> ballast::followLinks(const fs::path &path) {
  constexpr size_t maxLinks = 40;
  std::vector<fs::path> entries = {locateEntry(path)};
  std::error_code error;
  while (entries.size() <= maxLinks) {
    fs::path target = fs::read_symlink(entries.back(), error);
    if (error)
      break;
    entries.push_back(locateEntry(entries.back().parent_path() / target));
  }
  return entries;
}
