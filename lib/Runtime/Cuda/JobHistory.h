//===- JobHistory.h - Which queued jobs use which memory --------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_CUDA_JOBHISTORY_H
#define BALLAST_LIB_RUNTIME_CUDA_JOBHISTORY_H

#include <cstdint>
#include <map>
#include <memory_resource>
#include <span>
#include <vector>

namespace ballast::runtime {

struct AddressRange {
  uintptr_t begin, end;
};

/// When a job runs, or the latest of several. Levels run one after another.
/// Within a level, only the jobs of one chain have an order.
struct Turn {
  static constexpr int32_t noChain = -1;

  /// Makes this the later of the two turns.
  void include(Turn other) {
    if (other.level > level)
      *this = other;
    else if (other.level == level && other.chain != chain)
      chain = noChain;
  }

  /// Level 0 is before all queued jobs.
  int32_t level = 0;
  int32_t chain = noChain;
};

/// Knows for each byte the latest turns that write it and that use it at all.
class JobHistory {
public:
  /// Returns the latest turn that a new job has to follow: of a write to what
  /// it reads, or of any use of what it writes.
  Turn findConflicts(std::span<const AddressRange> reads,
                     std::span<const AddressRange> writes);
  /// Notes that the job of the last `findConflicts` runs at `turn`.
  void record(Turn turn) noexcept;
  void clear() noexcept;

private:
  struct Uses {
    Turn write, any;
  };
  /// An entry holds for the addresses from its key up to the next key.
  using Spans = std::pmr::map<uintptr_t, Uses>;
  struct Access {
    Spans::iterator first, last;
    bool writes;
  };

  Turn visit(AddressRange range, bool writes);
  /// Makes one span of all that start in `range`.
  void merge(AddressRange range) noexcept;

  std::pmr::monotonic_buffer_resource nodes;
  Spans spans{&nodes};
  std::vector<Access> accesses;
  /// The ranges of the current job that hold many spans.
  std::vector<AddressRange> fragmented;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_CUDA_JOBHISTORY_H
