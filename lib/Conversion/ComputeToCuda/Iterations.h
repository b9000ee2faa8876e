//===- Iterations.h - A thread runs the body of a linalg op -----*- C++ -*-===//
//
// Kernels differ in which thread takes which iterations of a `KernelNest`. This
// class builds what they share: finding an item's position, and the loads, the
// arithmetic and the stores of its iterations. For an item of four floats:
//
//   if 4 iterations are left, and each address is a multiple of 16:
//     one load for each operand; the op's body, 4 times; one store for each
//   else:
//     for each iteration that is left: loads; the op's body; stores
//
// Both ways take the iterations in order, so results do not depend on
// addresses.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CONVERSION_COMPUTETOCUDA_ITERATIONS_H
#define BALLAST_LIB_CONVERSION_COMPUTETOCUDA_ITERATIONS_H

#include "JobBuilder.h"
#include "KernelNest.h"

#include "mlir/IR/IRMapping.h"

namespace ballast {

/// Returns how many iterations of the last of `loops` to make one item.
int64_t chooseWidth(const KernelNest &nest,
                    llvm::ArrayRef<KernelNest::Loop> loops);

class Iterations {
public:
  using Values = JobBuilder::Values;

  /// The insertion point of `job` is outside all loops. `flag` is the op's
  /// failure flag (KernelChecks.h), or null.
  Iterations(JobBuilder &job, const KernelNest &nest, mlir::Value flag);

  /// Moves to the first iteration of `item`, as `countItems` counts them.
  void moveTo(llvm::ArrayRef<KernelNest::Loop> loops, mlir::Value item,
              int64_t width = 1);
  /// Runs the current item, and returns the new values of the accumulators.
  Values runItem(llvm::ArrayRef<KernelNest::Loop> loops, int64_t width,
                 mlir::ValueRange accumulators);
  /// Runs all iterations of the reduction loops in order, on the accumulators
  /// in memory.
  void runReductions();

  /// Of the checks that fail, the one with the lowest `rank` is reported.
  mlir::Value rank;

private:
  using Operand = KernelNest::Operand;

  mlir::Value getAddress(const Operand &operand);
  mlir::Value getStride(const KernelNest::Term &term);
  /// Builds the op's body. `elements` has a value for each operand, which is
  /// null if unused. The results replace those of the outputs.
  void compute(Values &elements);
  Values runOne(mlir::ValueRange accumulators);
  Values runWide(KernelNest::Loop loop, int64_t width,
                 mlir::ValueRange accumulators);
  Values runLoops(llvm::ArrayRef<KernelNest::Loop> loops,
                  mlir::ValueRange accumulators);

  JobBuilder &job;
  const KernelNest &nest;
  mlir::Value flag;
  /// The current index in each of the op's dimensions.
  Values position;
  /// The values from around the op, as the kernel has them.
  mlir::IRMapping captures;
  /// The inputs that have one element for the whole op.
  llvm::DenseMap<const Operand *, mlir::Value> invariants;
  llvm::DenseMap<const Operand *, mlir::Value> bases;
  llvm::DenseMap<const KernelNest::Term *, mlir::Value> strides;
};

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_COMPUTETOCUDA_ITERATIONS_H
