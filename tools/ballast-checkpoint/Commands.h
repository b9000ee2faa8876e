//===- Commands.h - What ballast-checkpoint prints --------------*- C++ -*-===//

#ifndef BALLAST_TOOLS_BALLAST_CHECKPOINT_COMMANDS_H
#define BALLAST_TOOLS_BALLAST_CHECKPOINT_COMMANDS_H

#include "ballast/Checkpoint/Checkpoint.h"

namespace ballast {

/// "1 tensor", "2 tensors".
inline std::string countOf(size_t count, const char *noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

/// Adds `item` to a list that `separator` joins.
inline void appendItem(std::string &list, const std::string &item,
                       const char *separator = ", ") {
  list += (list.empty() ? "" : separator) + item;
}

std::string formatList(const Checkpoint &checkpoint, bool json);

/// The ops that declare the checkpoint's tensors. What they cannot say is added
/// to `warnings`.
Result<std::string> formatDeclarations(const Checkpoint &checkpoint,
                                       std::vector<std::string> &warnings);

struct Comparison {
  std::string text;
  bool differs;
};

Result<Comparison> compare(const Checkpoint &left, const Checkpoint &right,
                           bool json, const Progress &progress);

} // namespace ballast

#endif // BALLAST_TOOLS_BALLAST_CHECKPOINT_COMMANDS_H
