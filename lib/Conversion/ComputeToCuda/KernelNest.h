//===- KernelNest.h - A linalg op as loops and strides ----------*- C++ -*-===//
//
// A `KernelNest` describes a `linalg` op on buffers without its shapes. Loops
// of one iteration are dropped, and two loops become one where every operand is
// contiguous across them. So an elementwise op on dense buffers is one loop at
// any rank, and a sum of all elements is one reduction.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CONVERSION_COMPUTETOCUDA_KERNELNEST_H
#define BALLAST_LIB_CONVERSION_COMPUTETOCUDA_KERNELNEST_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace ballast {

struct KernelNest {
  /// Builds the extents and strides of `op`, whose buffers all have strides.
  KernelNest(mlir::ImplicitLocOpBuilder &builder, mlir::linalg::LinalgOp op);

  struct Loop {
    /// The op's dimension that the loop runs along. A dimension that has no
    /// loop stays at 0.
    unsigned dim;
    mlir::Value extent;
  };

  /// An element's offset is the sum of `position * stride` over its terms.
  struct Term {
    mlir::AffineExpr position;
    /// Null stands for 1.
    mlir::Value stride;
    /// Whether the stride is 1, or is an unknown one of the last dimension.
    bool mayBeUnit;
  };

  enum class Role : uint8_t {
    Input,
    Output,
    /// An output whose element stays the same throughout the reduction loops.
    Accumulator
  };

  struct Operand {
    bool movesAlong(Loop loop) const;
    /// Returns the term that may make the operand contiguous along `loop`, or
    /// null if it is not.
    const Term *findUnitTerm(Loop loop) const;

    /// A buffer, or a scalar input.
    mlir::Value value;
    /// The element in the op's body.
    mlir::BlockArgument element;
    Role role;
    llvm::SmallVector<Term> terms = {};
  };

  /// Whether `operand` has another element in each iteration of the nest.
  bool isCoveredBy(const Operand &operand) const;

  mlir::linalg::LinalgOp op;
  /// The extent of each of the op's own dimensions.
  llvm::SmallVector<mlir::OpFoldResult> extents;
  llvm::SmallVector<Loop> parallel, reduction;
  /// The inputs that the body uses, and then all outputs.
  llvm::SmallVector<Operand> operands;
};

/// Builds the number of items in `loops`. An item is `width` neighbouring
/// iterations of the last loop, or fewer at the end of that loop.
mlir::Value countItems(mlir::ImplicitLocOpBuilder &builder,
                       llvm::ArrayRef<KernelNest::Loop> loops,
                       int64_t width = 1);

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_COMPUTETOCUDA_KERNELNEST_H
