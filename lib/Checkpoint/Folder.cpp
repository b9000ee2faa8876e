//===- Folder.cpp - Checkpoints among other files -------------------------===//

#include "Folder.h"

#include "Index.h"
#include "ballast/Checkpoint/Escape.h"

#include <algorithm>
#include <array>
#include <fcntl.h>
#include <sys/file.h>
#include <thread>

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

bool ballast::hasForeignEnding(std::string_view name) {
  return std::ranges::any_of(
      std::array{".pt", ".pth", ".bin", ".ckpt", ".npy", ".npz"},
      [&](const char *ending) { return name.ends_with(ending); });
}

static Result<fs::path> findInFolder(const fs::path &folder) {
  std::vector<std::string> names = listFolder(folder);
  for (const std::string &usual :
       {std::string(defaultFileName), "pytorch_model.bin"s})
    for (const std::string &name : {usual, usual + std::string(indexSuffix)})
      if (std::ranges::binary_search(names, name))
        return folder / name;

  std::vector<std::string> found, shards;
  for (const std::string &name : names) {
    bool isData = name.ends_with(".safetensors") || hasForeignEnding(name);
    // macOS leaves a "._" file beside each that it copies.
    if (!name.starts_with('.') && (isData || name.ends_with(indexSuffix)))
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
  fs::path index = path.string() + std::string(indexSuffix);
  return !fs::exists(path, error) && fs::exists(index, error) ? index : path;
}

FolderLock::FolderLock(const fs::path &path, bool isExclusive)
    : folder(::open(path.empty() ? "." : path.c_str(),
                    O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  auto deadline = std::chrono::steady_clock::now() + 10s;
  while (folder &&
         ::flock(folder.get(), (isExclusive ? LOCK_EX : LOCK_SH) | LOCK_NB) !=
             0 &&
         errno == EWOULDBLOCK && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(1ms);
}

void FolderLock::sync() const {
  if (folder)
    ::fsync(folder.get());
}
