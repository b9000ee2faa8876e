//===- MappedFile.cpp - A whole file, read on demand ----------------------===//

#include "ballast/Checkpoint/MappedFile.h"

#include "FileDescriptor.h"

#include <fcntl.h>
#include <sys/mman.h>

using namespace ballast;

Result<MappedFile> MappedFile::open(const std::string &path) {
  FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status;
  if (!file || ::fstat(file.get(), &status) != 0)
    return systemFailure();
  if (Result<> regular = checkRegular(status); !regular)
    return regular.failure();
  auto size = static_cast<size_t>(status.st_size);
  if (size == 0)
    return MappedFile(std::string_view());
  void *address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED)
    return systemFailure();
  return MappedFile({static_cast<const char *>(address), size});
}

MappedFile::~MappedFile() {
  if (!mapping.empty())
    ::munmap(const_cast<char *>(mapping.data()), mapping.size());
}
