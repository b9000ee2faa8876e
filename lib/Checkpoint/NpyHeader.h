//===- NpyHeader.h - The description in a .npy file -------------*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_NPYHEADER_H
#define BALLAST_LIB_CHECKPOINT_NPYHEADER_H

#include "ballast/Checkpoint/Result.h"

#include <cstdint>
#include <string_view>
#include <vector>

namespace ballast {

/// The views point into the file.
struct NpyHeader {
  /// NumPy's type string, such as "<f4".
  std::string_view descr;
  bool fortranOrder = false;
  std::vector<int64_t> shape;
  /// All that follows the header, whatever its size.
  std::string_view data;
};

Result<NpyHeader> parseNpyHeader(std::string_view file);

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_NPYHEADER_H
