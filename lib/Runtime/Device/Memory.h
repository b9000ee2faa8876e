//===- Memory.h - Sources of memory -----------------------------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_DEVICE_MEMORY_H
#define BALLAST_LIB_RUNTIME_DEVICE_MEMORY_H

#include "ballast/Runtime/MemoryReport.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace ballast::runtime {

/// Every allocation is aligned to a cache line.
inline constexpr int64_t bufferAlignment = 64;

inline constexpr int64_t hugePageBytes = int64_t{2} << 20;
int64_t pageBytes();

/// Maps `bytes` of new, private memory, at `offset` past a multiple of
/// `hugePageBytes`. Returns null if that fails. `munmap` frees the memory.
std::byte *mapPages(int64_t bytes, int64_t offset = 0) noexcept;

/// A source of allocations. Sources wrap each other to add caching or
/// accounting.
class Memory {
public:
  Memory() = default;
  Memory(const Memory &) = delete;
  Memory &operator=(const Memory &) = delete;
  virtual ~Memory() = default;

  /// Throws rather than return null. `bytes` is positive.
  virtual std::byte *allocate(int64_t bytes) = 0;
  /// `bytes` is the size that was passed to `allocate`.
  virtual void release(std::byte *data, int64_t bytes) noexcept = 0;
  /// Gives back the pages under part of an allocation, where that is possible.
  /// The range stays usable, with unspecified contents.
  virtual void discard(std::byte *data, int64_t bytes) noexcept {}
  /// Returns the kind of the live allocation that starts at `data`.
  virtual BallastMemoryKind kindOf(const std::byte *data) const {
    return BallastMemoryHost;
  }
};

/// Ordinary host memory. An allocation of 2 MiB or more asks for huge pages.
class HostMemory final : public Memory {
public:
  std::byte *allocate(int64_t bytes) override;
  void release(std::byte *data, int64_t bytes) noexcept override;
  void discard(std::byte *data, int64_t bytes) noexcept override;
};

/// The C library's heap, whatever the size. Other libraries can reuse what is
/// released here.
class HeapMemory final : public Memory {
public:
  std::byte *allocate(int64_t bytes) override;
  void release(std::byte *data, int64_t bytes) noexcept override;
};

/// Owns one allocation, and must not outlive its `Memory`. A buffer of 0 bytes
/// takes one byte, so that its address is unique.
class Buffer {
public:
  Buffer() = default;
  Buffer(Memory &memory, int64_t bytes)
      : owned(nullptr, {&memory, std::max<int64_t>(bytes, 1)}) {
    owned.reset(memory.allocate(owned.get_deleter().bytes));
  }

  std::byte *data() const { return owned.get(); }
  int64_t capacity() const { return owned ? owned.get_deleter().bytes : 0; }
  bool isFrom(const Memory &source) const {
    return owned && owned.get_deleter().memory == &source;
  }
  /// Grows to `bytes` if the buffer is smaller, and then loses its contents.
  /// The old allocation is freed first, so the two never exist together.
  void reserve(Memory &memory, int64_t bytes) {
    if (capacity() >= bytes)
      return;
    owned.reset();
    *this = Buffer(memory, bytes);
  }
  /// Returns the allocation, which the caller now has to release.
  std::byte *disown() { return owned.release(); }

private:
  struct Release {
    void operator()(std::byte *data) const { memory->release(data, bytes); }
    Memory *memory;
    int64_t bytes;
  };
  std::unique_ptr<std::byte, Release> owned;
};

inline bool overlap(const void *left, int64_t leftBytes, const void *right,
                    int64_t rightBytes) {
  auto first = reinterpret_cast<uintptr_t>(left);
  auto second = reinterpret_cast<uintptr_t>(right);
  return leftBytes > 0 && rightBytes > 0 && first < second + rightBytes &&
         second < first + leftBytes;
}

/// Returns the distance from `address` up to the next multiple of `alignment`,
/// which is a power of two.
inline int64_t bytesToAlign(const void *address, int64_t alignment) {
  return static_cast<int64_t>(-reinterpret_cast<uintptr_t>(address) &
                              (alignment - 1));
}

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_DEVICE_MEMORY_H
