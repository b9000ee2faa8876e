//===- Entries.h - The chunks that tags hold --------------------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_ENTRIES_H
#define BALLAST_LIB_RUNTIME_ENTRIES_H

#include "Arena.h"
#include "Device.h"
#include "DiskMemory.h"
#include "Versions.h"
#include "ballast/Runtime/Store.h"

#include <array>
#include <memory>

namespace ballast::runtime {

/// A copy of one chunk of a parameter. While tags share it, it never changes.
struct Entry {
  Bytes bytes() const { return {block.data(), size_t(block.bytes())}; }

  Arena::Block block;
  /// Never unnumbered once a tag holds it.
  Version version = unnumbered;
};

using Entries = std::vector<std::shared_ptr<Entry>>;

/// "on the host", "on the device" or "on disk".
const char *describePlace(BallastPlace place);

/// Where entries come from, and how much they may take in each place.
class EntryPool {
public:
  explicit EntryPool(Device &device)
      : arenas{Arena(device.tagMemory()), Arena(device.memory()), Arena(disk)} {
  }

  /// Entries with unspecified contents, in the order of `sizes` where they are
  /// new. `op` and `tag` are for the error past a budget.
  Entries take(BallastPlace place, std::span<const int64_t> sizes,
               const char *op, const std::string &tag);

  /// The payload of all entries.
  int64_t liveBytes() const;
  void trim() noexcept;

  /// A negative budget is none.
  void setBudget(BallastPlace place, int64_t bytes);

  DiskMemory disk;

private:
  std::array<Arena, 3> arenas;
  std::array<int64_t, 3> budgets = {-1, -1, -1};
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_ENTRIES_H
