//===- File.cpp - Reading parts of a file ---------------------------------===//

#include "File.h"

#include "FileDescriptor.h"

#include <algorithm>
#include <fcntl.h>

using namespace ballast;

namespace {
class File final : public Storage {
public:
  File(FileDescriptor file, const struct stat &status)
      : Storage(status.st_size), file(std::move(file)),
        modified(status.st_mtim) {}

  Result<> read(int64_t offset, std::span<std::byte> target) const override {
    while (!target.empty()) {
      ssize_t count = ::pread(file.get(), target.data(), target.size(), offset);
      if (count == 0)
        return Failure{"the file was truncated after it was opened"};
      if (count < 0 && errno != EINTR)
        return systemFailure();
      offset += std::max<ssize_t>(count, 0);
      target = target.subspan(std::max<ssize_t>(count, 0));
    }
    // `torch.save` overwrites in place, which would mix two checkpoints.
    struct stat status;
    if (::fstat(file.get(), &status) != 0)
      return systemFailure();
    if (status.st_size != size || status.st_mtim.tv_sec != modified.tv_sec ||
        status.st_mtim.tv_nsec != modified.tv_nsec)
      return Failure{"the file was changed after it was opened"};
    return {};
  }

  std::optional<FilePlace> findInFile() const override {
    return FilePlace{file.get(), size, 0};
  }

private:
  FileDescriptor file;
  timespec modified;
};

class Slice final : public Storage {
public:
  Slice(StoragePtr whole, int64_t start, int64_t size)
      : Storage(size), whole(std::move(whole)), start(start) {}

  Result<> read(int64_t offset, std::span<std::byte> target) const override {
    return whole->read(start + offset, target);
  }

  std::optional<FilePlace> findInFile() const override {
    std::optional<FilePlace> place = whole->findInFile();
    if (place)
      place->offset += start;
    return place;
  }

private:
  StoragePtr whole;
  int64_t start;
};

class InMemory final : public Storage {
public:
  explicit InMemory(std::string bytes)
      : Storage(std::ssize(bytes)), bytes(std::move(bytes)) {}

  Result<> read(int64_t offset, std::span<std::byte> target) const override {
    std::ranges::copy(
        std::as_bytes(std::span(bytes)).subspan(offset, target.size()),
        target.begin());
    return {};
  }

private:
  std::string bytes;
};
} // namespace

Result<StoragePtr> ballast::openFile(const std::string &path) {
  FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status;
  if (!file || ::fstat(file.get(), &status) != 0)
    return systemFailure();
  if (Result<> regular = checkRegular(status); !regular)
    return regular.failure();
  return StoragePtr(std::make_shared<File>(std::move(file), status));
}

StoragePtr ballast::sliceOf(StoragePtr whole, int64_t offset, int64_t size) {
  return std::make_shared<Slice>(std::move(whole), offset, size);
}

StoragePtr ballast::storageOf(std::string bytes) {
  return std::make_shared<InMemory>(std::move(bytes));
}

Result<std::string> ballast::readBytes(const Storage &storage, int64_t offset,
                                       int64_t size) {
  std::string bytes(size, '\0');
  if (Result<> read =
          storage.read(offset, std::as_writable_bytes(std::span(bytes)));
      !read)
    return read.failure();
  return bytes;
}
