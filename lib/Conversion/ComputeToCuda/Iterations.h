//===- Iterations.h - A thread runs the body of a linalg op -----*- C++ -*-===//
//
// Kernels differ in which thread takes which iterations of a `LoopNest`. This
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
#include "LoopNest.h"

#include "mlir/IR/IRMapping.h"

namespace ballast {

/// Returns how many iterations of the last of `loops` to make one item.
int64_t chooseWidth(const LoopNest &nest, llvm::ArrayRef<LoopNest::Loop> loops);

class Iterations {
public:
  using Values = JobBuilder::Values;

  /// The insertion point of `job` is outside all loops. `flag` is the op's
  /// failure flag (KernelChecks.h), or null.
  Iterations(JobBuilder &job, const LoopNest &nest, mlir::Value flag);

  /// Moves to the first iteration of `item`, as `countItems` counts them.
  void moveTo(llvm::ArrayRef<LoopNest::Loop> loops, mlir::Value item,
              int64_t width = 1);
  /// Runs the current item, and returns the new values of the accumulators.
  Values runItem(llvm::ArrayRef<LoopNest::Loop> loops, int64_t width,
                 mlir::ValueRange accumulators);
  /// Runs all iterations of the reduction loops in order, on the accumulators
  /// in memory.
  void runReductions();

  /// Of the checks that fail, the one with the lowest `rank` is reported.
  mlir::Value rank;

private:
  using Operand = LoopNest::Operand;

  mlir::Value getAddress(const Operand &operand);
  mlir::Value getStride(const LoopNest::Term &term);
  /// Builds the op's body. `elements` has a value for each operand, which is
  /// null if unused. The results replace those of the outputs.
  void compute(Values &elements);
  Values runOne(mlir::ValueRange accumulators);
  Values runWide(LoopNest::Loop loop, int64_t width,
                 mlir::ValueRange accumulators);
  Values runLoops(llvm::ArrayRef<LoopNest::Loop> loops,
                  mlir::ValueRange accumulators);

  JobBuilder &job;
  const LoopNest &nest;
  mlir::Value flag;
  /// The current index in each of the op's dimensions.
  Values position;
  /// The values from around the op, as the kernel has them.
  mlir::IRMapping captures;
  /// The inputs that have one element for the whole op.
  llvm::DenseMap<const Operand *, mlir::Value> invariants;
  llvm::DenseMap<const Operand *, mlir::Value> bases;
  llvm::DenseMap<const LoopNest::Term *, mlir::Value> strides;
};

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_COMPUTETOCUDA_ITERATIONS_H
