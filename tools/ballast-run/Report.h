//===- Report.h - What a run prints -----------------------------*- C++ -*-===//

#ifndef BALLAST_TOOLS_BALLAST_RUN_REPORT_H
#define BALLAST_TOOLS_BALLAST_RUN_REPORT_H

#include "ballast/Runtime/Program.h"

#include "llvm/Support/raw_ostream.h"

namespace ballast {

/// `before` holds the store's stats from before the call that gave `results`.
void printJsonReport(llvm::raw_ostream &out, const BallastResults *results,
                     BallastStore *store, const BallastStats &before);

void printReport(llvm::raw_ostream &out, const BallastResults *results,
                 BallastStore *store);

} // namespace ballast

#endif // BALLAST_TOOLS_BALLAST_RUN_REPORT_H
