//===- HeldBytes.h - A tag's value, for a save ------------------*- C++ -*-===//

#ifndef BALLAST_LIB_BINDINGS_INTEROP_HELDBYTES_H
#define BALLAST_LIB_BINDINGS_INTEROP_HELDBYTES_H

#include "ballast/Support/Result.h"

#include <functional>
#include <span>

namespace ballast::python {

/// Carries one tensor of a backuper's tag from `_store` to `_checkpoint`.
/// Reading needs no GIL, and fails once the tag has been dropped.
struct HeldBytes {
  std::function<Result<>(int64_t offset, std::span<std::byte> target)> read;
};

} // namespace ballast::python

#endif // BALLAST_LIB_BINDINGS_INTEROP_HELDBYTES_H
