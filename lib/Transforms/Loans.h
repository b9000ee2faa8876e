//===- Loans.h - Lending parameters' buffers to One-Shot Bufferize -*- C++
//-*-===//

#ifndef BALLAST_LIB_TRANSFORMS_LOANS_H
#define BALLAST_LIB_TRANSFORMS_LOANS_H

#include "ballast/Analysis/ParameterEffects.h"

namespace mlir::bufferization {
class AnalysisState;
} // namespace mlir::bufferization

namespace ballast {

/// The buffers that one function borrows.
class Loans {
public:
  /// Respells the function's `borrow` and `write_back` ops in the bufferization
  /// dialect, where each borrow looks like a buffer of its own.
  explicit Loans(mlir::FunctionOpInterface function);

  /// Makes that pretence true, by copying each value that may be in a borrowed
  /// buffer and is used after something else has been put there. Call it once
  /// One-Shot Bufferize has inserted its own copies, so that all is in place.
  void copyEndangeredValues(const ParameterEffects &effects,
                            const mlir::bufferization::AnalysisState &state);

  /// One storage.
  struct Loan {
    mlir::Value buffer;
    llvm::SetVector<mlir::Value> borrows;
    llvm::SmallVector<mlir::Operation *> writeBacks;
    /// The write-backs after which a new borrow may be updated in place.
    llvm::SetVector<mlir::Operation *> ends;
  };

private:
  mlir::FunctionOpInterface function;
  llvm::MapVector<mlir::Value, Loan> loans;
  llvm::SmallVector<mlir::Operation *> repeatedWriteBacks;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_LOANS_H
