//===- AtomicFile.cpp - Replacing a file all at once ----------------------===//

#include "AtomicFile.h"

#include <cstdio>
#include <fcntl.h>

using namespace ballast;
namespace fs = std::filesystem;

Result<AtomicFile> AtomicFile::create(const std::string &path) {
  // A rename would replace a device or a read-only file without complaint.
  struct stat old;
  bool replacing = ::stat(path.c_str(), &old) == 0;
  if (replacing) {
    if (Result<> regular = checkRegular(old); !regular)
      return regular.failure();
    if (::access(path.c_str(), W_OK) != 0)
      return systemFailure();
  }

  std::error_code error;
  fs::path destination =
      replacing ? fs::canonical(path, error) : fs::absolute(path, error);
  if (error)
    return Failure{error.message()};

  mode_t mode = replacing ? old.st_mode & 0777 : 0666;
  for (int attempt = 0;; ++attempt) {
    fs::path partial = destination.parent_path() /
                       ("ballast-" + std::to_string(::getpid()) + "-" +
                        std::to_string(attempt) + ".partial");
    FileDescriptor file(
        ::open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!file && errno == EEXIST)
      continue;
    if (!file)
      return systemFailure();
    // Undoes the umask. Some file systems have no permissions to keep.
    if (replacing)
      ::fchmod(file.get(), mode);
    return AtomicFile(std::move(file), partial, destination);
  }
}

AtomicFile::~AtomicFile() {
  if (file && !committed)
    ::unlink(partial.c_str());
}

Result<> AtomicFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
    if (written >= 0)
      bytes.remove_prefix(written);
    else if (errno != EINTR)
      return systemFailure();
  }
  return {};
}

Result<> AtomicFile::commit() {
  if (::fsync(file.get()) != 0 ||
      std::rename(partial.c_str(), destination.c_str()) != 0)
    return systemFailure();
  committed = true;

  // The new name survives a crash only once its directory is synced. Not every
  // file system can do that, and either name holds a whole file.
  FileDescriptor directory(::open(destination.parent_path().c_str(),
                                  O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory)
    ::fsync(directory.get());
  return {};
}
