//===- Report.h - What a run prints -----------------------------*- C++ -*-===//

#ifndef BALLAST_TOOLS_BALLAST_RUN_REPORT_H
#define BALLAST_TOOLS_BALLAST_RUN_REPORT_H

#include "ballast/Runtime/Program.h"

namespace llvm {
class raw_ostream;
} // namespace llvm

namespace ballast {

void printJsonReport(llvm::raw_ostream &out, const BallastResults *results,
                     BallastStore *store);

void printReport(llvm::raw_ostream &out, const BallastResults *results,
                 BallastStore *store);

} // namespace ballast

#endif // BALLAST_TOOLS_BALLAST_RUN_REPORT_H
