//===- LongSignatures.h - Many arguments pass through memory ----*- C++ -*-===//

#ifndef BALLAST_LIB_CONVERSION_BALLASTTORUNTIME_LONGSIGNATURES_H
#define BALLAST_LIB_CONVERSION_BALLASTTORUNTIME_LONGSIGNATURES_H

#include "RuntimeCalls.h"

namespace ballast {

/// Makes each function that has a body and many arguments or results exchange
/// them with its callers through memory. All such functions must be internal to
/// `module`, and have their `BallastCall *` argument, which stays the last.
mlir::LogicalResult shortenSignatures(mlir::ModuleOp module,
                                      RuntimeCalls &calls);

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_BALLASTTORUNTIME_LONGSIGNATURES_H
