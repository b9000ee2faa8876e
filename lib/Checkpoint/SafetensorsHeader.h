//===- SafetensorsHeader.h - The JSON at the start of a file ----*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_SAFETENSORSHEADER_H
#define BALLAST_LIB_CHECKPOINT_SAFETENSORSHEADER_H

#include "ballast/Checkpoint/Safetensors.h"

#include <bit>

namespace ballast {

static_assert(std::endian::native == std::endian::little,
              "safetensors data is little-endian, and is used as it lies");

inline constexpr std::string_view metadataKey = "__metadata__";

struct HeaderEntry : TensorDescription {
  /// Relative to the end of the header; `end - begin` is the tensor's size.
  int64_t begin = 0;
  int64_t end = 0;
};

struct SafetensorsHeader {
  std::vector<HeaderEntry> entries;
  SafetensorsMetadata metadata;
};

/// Checks each entry by itself, but not against the others or the file.
Result<SafetensorsHeader> parseSafetensorsHeader(std::string_view json);

/// Blames `cause` on one tensor.
Failure tensorFailure(std::string_view name, const std::string &cause);

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_SAFETENSORSHEADER_H
