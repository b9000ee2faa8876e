//===- Memory.cpp - Sources of memory -------------------------------------===//

#include "Memory.h"

#include "Runtime/API/Error.h"
#include "Runtime/View/Type.h"

#include <cstdlib>
#include <sys/mman.h>
#include <unistd.h>

using namespace ballast::runtime;

int64_t ballast::runtime::pageBytes() { return sysconf(_SC_PAGESIZE); }

// The kernel uses huge pages only for aligned ranges, so this maps one huge
// page more than needed and unmaps the excess at both ends.
std::byte *ballast::runtime::mapPages(int64_t bytes, int64_t offset) noexcept {
  int64_t length = roundUp(bytes, pageBytes());
  void *mapping = mmap(nullptr, length + hugePageBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    return nullptr;
  int64_t head =
      (bytesToAlign(mapping, hugePageBytes) + offset) % hugePageBytes;
  std::byte *data = static_cast<std::byte *>(mapping) + head;
  if (head > 0)
    munmap(mapping, head);
  munmap(data + length, hugePageBytes - head);
  // A failure does not matter, since small pages give the same results.
  madvise(data, length, MADV_HUGEPAGE);
  return data;
}

static std::byte *requireMemory(void *data, int64_t bytes) {
  if (!data)
    fail("out of memory: cannot allocate ", bytes, " bytes on the host");
  return static_cast<std::byte *>(data);
}

std::byte *HeapMemory::allocate(int64_t bytes) {
  return requireMemory(
      std::aligned_alloc(bufferAlignment, roundUp(bytes, bufferAlignment)),
      bytes);
}

void HeapMemory::release(std::byte *data, int64_t) noexcept { std::free(data); }

std::byte *HostMemory::allocate(int64_t bytes) {
  return bytes >= hugePageBytes ? requireMemory(mapPages(bytes), bytes)
                                : HeapMemory().allocate(bytes);
}

void HostMemory::release(std::byte *data, int64_t bytes) noexcept {
  if (bytes >= hugePageBytes)
    munmap(data, bytes);
  else
    std::free(data);
}

void HostMemory::discard(std::byte *data, int64_t bytes) noexcept {
  int64_t page = pageBytes();
  int64_t head = bytesToAlign(data, page);
  if (bytes - head >= page)
    madvise(data + head, (bytes - head) / page * page, MADV_DONTNEED);
}
