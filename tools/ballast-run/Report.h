//===- Report.h - What a run prints -----------------------------*- C++ -*-===//

#ifndef BALLAST_TOOLS_BALLAST_RUN_REPORT_H
#define BALLAST_TOOLS_BALLAST_RUN_REPORT_H

#include "ballast/Runtime/Program.h"

#include "llvm/Support/raw_ostream.h"

#include <limits>
#include <optional>

namespace ballast {

/// What the tool measures itself, beside the store's stats.
struct Measurements {
  double compileSeconds = 0;
  double fastestCallSeconds = std::numeric_limits<double>::infinity();
  /// By all calls, with `--count-copies`.
  std::optional<int64_t> copiedBytes;
};

/// `before` holds the store's stats from before the call that gave `results`.
void printJsonReport(llvm::raw_ostream &out, const BallastResults *results,
                     BallastStore *store, const BallastStats &before,
                     const Measurements &measured);

void printReport(llvm::raw_ostream &out, const BallastResults *results,
                 BallastStore *store, const Measurements &measured);

} // namespace ballast

#endif // BALLAST_TOOLS_BALLAST_RUN_REPORT_H
