//===- LoopNest.h - A linalg op as loops over addresses ---------*- C++ -*-===//

#ifndef BALLAST_LIB_CONVERSION_HOSTLOOPS_LOOPNEST_H
#define BALLAST_LIB_CONVERSION_HOSTLOOPS_LOOPNEST_H

#include "Conversion/BallastToRuntime/RuntimeCalls.h"
#include "Transforms/Support/IndexMath.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace ballast {

/// The loops of a `linalg` op on buffers, with as many as possible merged. Each
/// buffer is an address with a stride for each loop, so that nothing else of
/// its type shows in the code that is built. All IR is built with `calls`.
class LoopNest {
public:
  struct Loop {
    /// The number of the op's loop. If several were merged, the innermost.
    unsigned dim;
    mlir::Value size;
  };
  /// The current index of each loop, by `dim`. Null stands for 0.
  using Point = llvm::SmallVector<mlir::Value>;

  /// Whether `op` can be described, and its parallel loops may run in any order
  /// and on any thread.
  static bool accepts(mlir::linalg::LinalgOp op);

  /// Builds the sizes, strides and addresses, which must be before `op`.
  LoopNest(mlir::linalg::LinalgOp op, RuntimeCalls &calls);

  /// If there is one loop, makes its size a value that is no constant. A task
  /// then gets it at run time, and serves ops of every shape.
  void hideSingleSize();

  /// Builds the number of iterations of a nest of `loops`.
  mlir::Value count(llvm::ArrayRef<Loop> loops) const;
  /// Sets the indices of `loops` to those of the iteration with that `number`,
  /// counted in row-major order.
  void locate(llvm::ArrayRef<Loop> loops, mlir::Value number,
              Point &point) const;
  Point getOrigin() const { return Point(op.getNumLoops()); }

  /// Builds the op's body for one point, and returns what its values became.
  /// `except` is an op to leave out, which only the terminator uses.
  mlir::IRMapping compute(const Point &point,
                          mlir::Operation *except = nullptr) const;
  /// Builds the body and the stores of its results.
  void update(const Point &point) const;
  mlir::Value load(mlir::OpOperand &operand, const Point &point) const;
  void store(mlir::Value element, mlir::OpOperand &operand,
             const Point &point) const;

  /// Whether an input is contiguous along the innermost parallel loop, rather
  /// than along the reductions that index it, as in a sum of columns. Only the
  /// op's indexing maps decide this.
  bool reducesAcrossRows() const;

  mutable mlir::linalg::LinalgOp op;
  RuntimeCalls &calls;
  IndexMath math;
  /// Outermost first. The parallel loops are in the order of the first output's
  /// memory, and the reductions in the op's own.
  llvm::SmallVector<Loop> parallel, reductions;

private:
  struct Operand {
    /// The address of a buffer, or the value of an input that has no index.
    mlir::Value value;
    mlir::OpFoldResult offset = {};
    Sizes strides = {};
  };

  Operand describe(mlir::OpOperand &operand);
  bool continues(const Loop &outer, const Loop &inner) const;
  void merge(llvm::SmallVector<Loop> &loops);
  std::pair<mlir::Value, mlir::Value> getElement(mlir::OpOperand &operand,
                                                 const Point &point) const;

  llvm::SmallVector<Operand> operands;
};

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_HOSTLOOPS_LOOPNEST_H
