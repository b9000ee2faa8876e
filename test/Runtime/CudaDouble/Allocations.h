//===- Allocations.h - The double's memory ----------------------*- C++ -*-===//

#ifndef BALLAST_TEST_RUNTIME_CUDADOUBLE_ALLOCATIONS_H
#define BALLAST_TEST_RUNTIME_CUDADOUBLE_ALLOCATIONS_H

#include <cstddef>
#include <cstdint>
#include <map>

namespace ballast::test {

class Allocations {
public:
  enum class Kind : uint8_t { Device, OpaqueDevice, Pinned };

  struct Allocation {
    Kind kind;
    size_t bytes;
    /// Where the bytes really are.
    std::byte *backing;
  };

  /// Null if there is not enough memory.
  void *allocate(Kind kind, size_t bytes);
  /// The allocation that starts at `data`, or null.
  const Allocation *find(const void *data) const;
  void release(void *data);

  /// Where the double reaches a range. Null if the range is partly inside an
  /// allocation; one outside all of them is pageable memory.
  std::byte *resolve(const void *data, size_t bytes) const;

  bool isOnDevice(const void *data) const;

  size_t count() const { return live.size(); }
  size_t pinnedBytes() const;

private:
  std::map<uintptr_t, Allocation> live;
};

} // namespace ballast::test

#endif // BALLAST_TEST_RUNTIME_CUDADOUBLE_ALLOCATIONS_H
