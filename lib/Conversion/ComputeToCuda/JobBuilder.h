//===- JobBuilder.h - The two sides of a job --------------------*- C++ -*-===//
//
// A job (Runtime/API/JobTable.h) has code on both sides: the host writes its
// arguments, and a kernel's body reads them. A `JobBuilder` builds the body,
// and gives it a value of the host on request, so the two sides cannot
// disagree.
//
// The body is a function that one thread calls once for each phase. All threads
// of a block finish a phase before any starts the next. The body holds no op
// that only a GPU has, so `host-compute` runs the same code.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CONVERSION_COMPUTETOCUDA_JOBBUILDER_H
#define BALLAST_LIB_CONVERSION_COMPUTETOCUDA_JOBBUILDER_H

#include "Conversion/BallastToRuntime/RuntimeCalls.h"

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/MapVector.h"

namespace ballast {

/// Its insertion point is in the body, and that of `host` is where the job will
/// be queued. All numbers are of type `index`.
class JobBuilder : public mlir::ImplicitLocOpBuilder {
public:
  /// `addressSpace` is that of the device's memory, as the body sees it.
  JobBuilder(RuntimeCalls &host, const mlir::LLVMTypeConverter &converter,
             unsigned addressSpace);

  /// Returns a value of the host, as an argument of the job. A buffer also
  /// needs `noteUse`.
  mlir::Value pass(mlir::Value onHost);
  /// Passes the address of the first element of `buffer`, and notes its use.
  mlir::Value passAddress(mlir::Value buffer, bool writes);
  void noteUse(mlir::Value buffer, bool writes) { uses[buffer] |= writes; }

  /// Returns the quotient and the remainder of `dividend` by a value of the
  /// host. The host finds the reciprocal, so the body only multiplies.
  std::pair<mlir::Value, mlir::Value> divide(mlir::Value dividend,
                                             mlir::Value divisorOnHost);

  mlir::Value index(int64_t number) {
    return mlir::arith::ConstantIndexOp::create(*this, number);
  }
  mlir::Value add(mlir::Value left, mlir::Value right) {
    return createOrFold<mlir::arith::AddIOp>(left, right);
  }
  mlir::Value multiply(mlir::Value left, mlir::Value right) {
    return createOrFold<mlir::arith::MulIOp>(left, right);
  }
  mlir::Value isBelow(mlir::Value left, mlir::Value right) {
    return mlir::arith::CmpIOp::create(*this, mlir::arith::CmpIPredicate::ult,
                                       left, right);
  }
  mlir::Value equals(mlir::Value left, int64_t right) {
    return mlir::arith::CmpIOp::create(*this, mlir::arith::CmpIPredicate::eq,
                                       left, index(right));
  }

  using Values = llvm::SmallVector<mlir::Value>;
  /// Builds an `scf.for`, whose `body` gets the counter and the carried values.
  Values loop(mlir::Value first, mlir::Value end, mlir::Value step,
              mlir::ValueRange carried,
              llvm::function_ref<Values(mlir::Value, mlir::ValueRange)> body);
  /// Builds an `scf.if` that has results of `types`.
  Values branch(mlir::Value condition, mlir::TypeRange types,
                llvm::function_ref<Values()> then,
                llvm::function_ref<Values()> otherwise);
  void when(mlir::Value condition, llvm::function_ref<void()> then);

  /// Returns the address of element `offset` in an array of `element`.
  mlir::Value advance(mlir::Value pointer, mlir::Type element,
                      mlir::Value offset);
  mlir::Value load(mlir::Value pointer, mlir::Type element);
  void store(mlir::Value pointer, mlir::Value element);
  /// These two move the bytes of several elements in one access, which has to
  /// be aligned to its size. The elements are integers or floats.
  Values loadWide(mlir::Value pointer, mlir::Type element, int64_t count);
  void storeWide(mlir::Value pointer, mlir::ValueRange elements);

  /// The operands of `ballastCudaQueueJob` from `words` on. The first argument
  /// is `selector`, which the body does not read.
  Values buildOperands(int64_t selector);

  RuntimeCalls &host;
  /// Takes the address of the job's arguments, and then the four values below.
  mlir::OwningOpRef<mlir::LLVM::LLVMFuncOp> body;
  /// The block counts from the job's first. `shared` points to its memory.
  mlir::Value block, thread, phase, shared;
  int64_t phases = 1, sharedBytes = 0;

private:
  const mlir::LLVMTypeConverter &converter;
  unsigned addressSpace;
  /// Each argument, with the position of its first word.
  llvm::SmallVector<std::pair<int64_t, mlir::Value>> arguments;
  int64_t words = 1;
  /// Maps each buffer to whether the job writes it.
  llvm::MapVector<mlir::Value, bool> uses;
};

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_COMPUTETOCUDA_JOBBUILDER_H
