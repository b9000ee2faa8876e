//===- FileNames.cpp - The folder of a distributed checkpoint -------------===//

#include "FileNames.h"

#include "Checkpoint/Formats/Folder.h"
#include "Reader.h"
#include "Support/Escape.h"

#include <algorithm>

using namespace ballast;
namespace fs = std::filesystem;

static constexpr const char *sharedMetadata = ".metadata";
/// Megatron and Lightning keep the state that is not sharded in these.
static constexpr const char *megatronState = "common.pt",
                            *lightningState = "meta.pt";

static std::string metadataOfRank(size_t rank) {
  return "__" + std::to_string(rank) + sharedMetadata;
}

static bool isMetadataOfRank(const std::string &name) {
  size_t end = name.find_first_not_of("0123456789", 2);
  return name.starts_with("__") && end > 2 && end != name.npos &&
         name.substr(end) == sharedMetadata;
}

bool distributed::isMetadataFile(const fs::path &path) {
  return path.filename() == sharedMetadata || isMetadataOfRank(path.filename());
}

bool distributed::isDataFile(const fs::path &path) {
  return path.native().ends_with(".distcp");
}

/// Other programs also leave a ".metadata" in folders, but not a pickle.
static bool startsAsPickle(const fs::path &path) {
  Result<StoragePtr> file = openFile(path);
  if (!file || (*file)->size == 0)
    return false;
  Result<std::string> start = readBytes(**file, 0, 1);
  return start && *start == "\x80";
}

Result<std::optional<std::string>>
distributed::findHead(const fs::path &folder,
                      const std::vector<std::string> &names) {
  // As in PyTorch, ".metadata" wins over the ranks' files. It sorts first.
  auto head = std::ranges::find_if(names, isMetadataFile);
  auto data = std::ranges::find_if(names, isDataFile);
  if (head != names.end() &&
      (data != names.end() || startsAsPickle(folder / *head)))
    return std::optional(*head);
  if (data != names.end())
    return Failure{"the folder holds parts of a distributed checkpoint, such "
                   "as " +
                   quoteText(*data) +
                   ", but not their '.metadata'; the save did not finish, or a "
                   "copy left out that hidden file"};
  if (std::ranges::binary_search(names, megatronState) &&
      std::ranges::binary_search(names, "metadata.json"))
    return Failure{"the folder is a checkpoint of Megatron's with no "
                   "'.metadata'; only its format 'torch_dist' can be read"};
  return std::optional<std::string>();
}

/// Lists the metadata files of all ranks, which are numbered from 0 on.
static Result<std::vector<std::string>>
listRanks(const std::vector<std::string> &names) {
  std::vector<std::string> ranks(
      std::ranges::count_if(names, isMetadataOfRank));
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    ranks[rank] = metadataOfRank(rank);
    if (!std::ranges::binary_search(names, ranks[rank]))
      return Failure{"the folder lacks " + quoteText(ranks[rank]) +
                     ", so that rank's save did not finish"};
  }
  return ranks;
}

Result<Checkpoint> distributed::readFolder(const fs::path &head,
                                           const OpenOptions &options) {
  fs::path folder = locateEntry(head).parent_path();
  std::vector<std::string> names = listFolder(folder), paths;
  Files files;
  files.metadata = {head.filename()};
  if (isMetadataOfRank(head.filename())) {
    Result<std::vector<std::string>> ranks = listRanks(names);
    if (!ranks)
      return ranks.failure();
    if (!ranks->empty())
      files.metadata = std::move(*ranks);
  }
  for (const char *name : {megatronState, lightningState})
    if (std::ranges::binary_search(names, name))
      files.extras.emplace_back(name);
  files.open = [&](const std::string &name) {
    if (name != head.filename())
      paths.push_back(folder / name);
    return openInFolder(folder, name);
  };
  Result<Checkpoint> checkpoint = read(files, options);
  if (checkpoint)
    checkpoint->source.files = std::move(paths);
  return checkpoint;
}
