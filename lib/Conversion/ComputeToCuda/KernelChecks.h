//===- KernelChecks.h - A check that fails in a kernel ----------*- C++ -*-===//
//
// A trap would destroy the CUDA context, and with it every parameter on the
// device. So a thread whose check fails puts the number of that check in a flag
// and returns. The host reads the flag, and fails the call in the usual way:
//
//   flag = all ones
//   kernel:  if not %ok { flag = min(flag, (rank, 0)); return }  // A
//   cf.assert. cf.assert flag != (_, 0), "m"
//
// The rank is the place of the thread's iteration in the op, so the error is
// that of the first iteration that fails, whichever thread gets there first.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CONVERSION_COMPUTETOCUDA_KERNELCHECKS_H
#define BALLAST_LIB_CONVERSION_COMPUTETOCUDA_KERNELCHECKS_H

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace ballast {

/// If the body of `op` has a `cf.assert`, allocates a flag before `op`, and
/// adds one assertion on that flag after `op` for each check. These are
/// ordinary `memref` ops, to be lowered with the rest of the program. Returns
/// the flag's `memref.dealloc`, whose operand is still the flag once the
/// allocation has been replaced. Returns null if there is no check.
mlir::memref::DeallocOp addFailureFlag(mlir::linalg::LinalgOp op);

/// Makes each of `checks`, which are all those of one copy of the op's body in
/// order, set the flag at `address` if it fails. `rank` is an `index`.
void reportFailures(llvm::ArrayRef<mlir::cf::AssertOp> checks,
                    mlir::Value address, mlir::Value rank);

/// Makes each failing check in `body` return. This also lowers `scf` ops to
/// branches, since they have no early exit.
mlir::LogicalResult returnOnFailure(mlir::FunctionOpInterface body);

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_COMPUTETOCUDA_KERNELCHECKS_H
