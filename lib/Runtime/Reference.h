//===- Reference.h - Views of storage, and their transfers ------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_REFERENCE_H
#define BALLAST_LIB_RUNTIME_REFERENCE_H

#include "Device.h"
#include "View.h"

#include <list>
#include <memory>

namespace ballast::runtime {
struct Parameter;
} // namespace ballast::runtime

struct BallastRef {
  /// The start of the whole storage.
  std::byte *data = nullptr;
  int64_t elementBytes = 0;
  ballast::runtime::View view;

  /// Set if the storage is a parameter's.
  const ballast::runtime::Parameter *parameter = nullptr;
  /// Set if the storage is a variable's, which all its views keep alive.
  std::shared_ptr<ballast::runtime::Buffer> variable;

  /// 0 for a whole parameter or argument, which is not counted.
  int64_t count = 0;
  /// Where a counted reference is in its call's list.
  std::list<BallastRef>::iterator position;
};

namespace ballast::runtime {

enum class Direction : uint8_t { Load, Store };

/// Appends one transfer for each contiguous run between `ref` and `dense`.
void planRuns(const BallastRef &ref, Direction direction, std::byte *dense,
              Transfers &transfers);

/// The same for host memory, except that short runs are copied at once: listing
/// them would cost more than moving them.
void planHostRuns(const BallastRef &ref, Direction direction, std::byte *dense,
                  Transfers &transfers);

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_REFERENCE_H
