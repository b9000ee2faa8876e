//===- FunctionLoans.h - Tensors in a reference's buffer --------*- C++ -*-===//
//
// A loan is a `bufferization.to_tensor` of the buffer behind a reference. Ops
// use a read-only loan in place of a copy of the storage, and compute a new
// value directly in a writable loan. Lend.cpp makes loans, and
// EndangeredValues.cpp keeps them safe.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_LEND_FUNCTIONLOANS_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_LEND_FUNCTIONLOANS_H

#include "Transforms/Bufferize/InPlace/BufferUses.h"
#include "ViewBuffers.h"

namespace ballast {

/// The loans of one function, and the ops that may change the lent memory.
struct FunctionLoans {
  struct Loan {
    mlir::Value tensor;
    const Footprint *footprint;
    /// The block in which the reference is known to keep the buffer alive. Null
    /// if the buffer has become a `memref.alloc`, which may outlive its block.
    mlir::Block *scope = nullptr;
  };

  /// An op that may change storage in a way that the in-place analysis does not
  /// see: a write, a swap, a restore, a call, or the start of a writable loan.
  /// Its footprint is null if it does not reach the storage by an operand.
  struct Overwrite {
    unsigned time;
    mlir::Operation *op;
    const Footprint *footprint;
    /// The uses that are safe from this overwrite, because they read each
    /// element before it changes.
    llvm::SmallVector<mlir::OpOperand *, 0> spared = {};
  };

  /// Replaces the function's reads and writes of references that have a strided
  /// buffer by loans. Its other writes become copies by the runtime. `swapped`
  /// holds the groups of `aliases` whose storages may exchange their buffers.
  FunctionLoans(mlir::FunctionOpInterface function, const Aliases &aliases,
                const llvm::DenseSet<unsigned> &swapped,
                const ParameterEffects &effects);

  /// Copies each value that may be in a lent buffer and is used after something
  /// else has been put there. Call it after `copyOnConflict`, which treats each
  /// loan as a buffer that nothing else changes.
  void copyEndangeredValues(const BufferUses &uses);

  mlir::FunctionOpInterface function;
  const Aliases &aliases;
  ViewBuffers buffers;
  std::deque<Loan> loans;
  EventsByPlace<Overwrite> overwrites;
  /// The overwrites that stand for a write with `ballast.in_place`.
  llvm::DenseSet<mlir::Operation *> demanded;
};

/// Makes each `ballast.var` an allocation and a write, so that its first value
/// can be computed in place too. A variable that is only read is replaced by
/// its value.
void splitVariables(mlir::ModuleOp module);

/// Builds the checks of `write` and a `ballast.store` that does its work, just
/// before it. The caller erases `write`.
StoreOp buildStore(InplaceOp write);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_LEND_FUNCTIONLOANS_H
