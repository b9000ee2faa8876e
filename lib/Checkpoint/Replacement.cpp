//===- Replacement.cpp - Replacing a checkpoint all at once ---------------===//

#include "Replacement.h"

#include "Index.h"
#include "ballast/Checkpoint/Escape.h"

#include <cstdio>
#include <fcntl.h>
#include <random>
#include <sys/file.h>

using namespace ballast;
namespace fs = std::filesystem;

static constexpr std::string_view partialEnding = ".partial";
static constexpr size_t tokenLength = 12;

Result<> OutputFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
    if (written >= 0)
      bytes = bytes.subspan(written);
    else if (errno != EINTR)
      return systemFailure();
  }
  return {};
}

Result<> OutputFile::sync() {
  return ::fsync(file.get()) == 0 ? Result<>() : systemFailure();
}

static fs::path indexOf(const fs::path &destination) {
  return destination.string() + std::string(indexSuffix);
}

Result<fs::path> Replacement::findDestination(const std::string &path) {
  std::error_code error;
  fs::path destination =
      fs::absolute(path.substr(0, path.size() - (path.ends_with(indexSuffix)
                                                     ? indexSuffix.size()
                                                     : 0)),
                   error);
  if (error)
    return Failure{error.message()};
  if (fs::is_directory(destination, error))
    destination /= defaultFileName;
  if (hasForeignEnding(destination.native()))
    return Failure{"checkpoints are written as safetensors, so its name would "
                   "mislead; end it in .safetensors"};
  fs::path folder = destination.parent_path();
  if (!fs::is_directory(folder, error))
    return Failure{"there is no folder " +
                   quoteText(fs::path(path).parent_path().native())};

  // A rename would replace a device or a read-only file without complaint.
  for (const fs::path &head : {destination, indexOf(destination)}) {
    struct stat old;
    if (::stat(head.c_str(), &old) != 0)
      continue;
    if (Result<> regular = checkRegular(old); !regular)
      return regular.failure();
    // Another saver's commit may have removed it by now.
    if (::access(head.c_str(), W_OK) != 0 && errno != ENOENT)
      return systemFailure();
  }
  if (!fs::is_symlink(destination, error) &&
      ::access(folder.c_str(), W_OK) != 0)
    return systemFailure();
  return destination;
}

Replacement::Replacement(fs::path path, bool isSharded)
    : destination(std::move(path)), isSharded(isSharded) {
  std::error_code error;
  if (fs::path target = fs::canonical(destination, error); !error && !isSharded)
    destination = target;
  folder = destination.parent_path();
  struct stat old;
  if (::stat(destination.c_str(), &old) == 0 ||
      ::stat(indexOf(destination).c_str(), &old) == 0)
    oldMode = old.st_mode & 0777;

  // Companions' names go into JSON, and have to fit in 255 bytes.
  stem = destination.stem();
  if (stem.size() > 180 || !isUtf8(stem))
    stem = "checkpoint";
  std::random_device random;
  while (token.size() < tokenLength)
    token += "0123456789abcdef"[random() % 16];
}

Replacement::~Replacement() {
  for (const std::string &name : created)
    remove(name);
}

void Replacement::remove(const std::string &name) const {
  ::unlink((folder / name).c_str());
}

void Replacement::removeAbandoned() const {
  std::vector<std::string> names = listFolder(folder);
  std::string prefix = stem + marker;
  for (const std::string &name : names) {
    if (!name.starts_with(prefix) || !name.ends_with(partialEnding) ||
        name.size() != prefix.size() + tokenLength + partialEnding.size())
      continue;
    FileDescriptor head(
        ::open((folder / name).c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK));
    // The head goes first. If its saver lives after all, on a machine whose
    // locks are not seen here, it can then no longer commit.
    if (!head || ::flock(head.get(), LOCK_EX | LOCK_NB) != 0 ||
        ::unlink((folder / name).c_str()) != 0)
      continue;
    for (const std::string &other : names)
      if (other.starts_with(name.substr(0, prefix.size() + tokenLength)))
        remove(other);
  }
}

Result<OutputFile> Replacement::create(const std::string &name) {
  FileDescriptor file(::open((folder / name).c_str(),
                             O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                             oldMode.value_or(0666)));
  if (!file)
    return systemFailure();
  created.push_back(name);
  // Undoes the umask. Some file systems have no permissions to keep.
  if (oldMode)
    ::fchmod(file.get(), *oldMode);
  return OutputFile(std::move(file), folder / name);
}

Result<> Replacement::begin() {
  FolderLock lock(folder, /*isExclusive=*/true);
  removeAbandoned();
  Result<OutputFile> file = create(nameCompanion(std::string(partialEnding)));
  if (!file)
    return file.failure();
  ::flock(partial.emplace(std::move(*file)).descriptor(), LOCK_EX | LOCK_NB);
  return {};
}

Result<> Replacement::commit() {
  if (Result<> synced = partial->sync(); !synced)
    return synced;
  fs::path index = indexOf(destination);
  std::vector<std::string> replaced;
  {
    FolderLock lock(folder, /*isExclusive=*/true);
    // The files of a link's target are still that checkpoint's.
    std::error_code error;
    for (const fs::path &head : {destination, index})
      if (!fs::is_symlink(head, error))
        std::ranges::move(listCompanions(head), std::back_inserter(replaced));
    if (created.size() > 1)
      lock.sync();
    if (std::rename((folder / created.front()).c_str(),
                    (isSharded ? index : destination).c_str()) != 0)
      return systemFailure();
    created.clear();
    lock.sync();
    // A single file hides an index, so removing it is what commits shards.
    if (::unlink((isSharded ? destination : index).c_str()) == 0)
      lock.sync();
    else if (isSharded && errno != ENOENT)
      return systemFailure();
  }
  // Shards that another program wrote are not Ballast's to delete.
  for (const std::string &name : replaced)
    if (name.starts_with(stem + marker) && name.find('/') == name.npos)
      remove(name);
  return {};
}
