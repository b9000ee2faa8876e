//===- Lanes.h - The elements of vectors, one at a time ---------*- C++ -*-===//

#ifndef BALLAST_LIB_CONVERSION_VECTORS_LANES_H
#define BALLAST_LIB_CONVERSION_VECTORS_LANES_H

#include "Slots.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace ballast {

/// Whether each element of `op`'s results is a formula of its lane and of a few
/// elements of the operands, as for an addition, a transpose or a mask.
bool hasFormula(mlir::Operation *op);

/// Builds single elements of vectors, at the position of `math`'s builder.
class Lanes {
public:
  Lanes(const IndexMath &math, Slots &slots) : math(math), slots(slots) {}

  using Visitor = llvm::function_ref<void(const Lane &)>;
  /// Builds loops over the lanes of `shape`, and calls `visit` in the
  /// innermost. That is the loop of the last dimension, or of the last one in
  /// `order`.
  void forEach(llvm::ArrayRef<int64_t> shape, Visitor visit) const;
  void forEach(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> order,
               Visitor visit) const;

  /// The element of `value` at `lane`. It is loaded if `value` has a slot, and
  /// otherwise computed by the formula of the op that defines `value`. A scalar
  /// is the same in every lane.
  mlir::Value get(mlir::Value value, const Lane &lane);
  /// Likewise for a vector of integers, with the element as an `index`.
  mlir::Value getIndex(mlir::Value value, const Lane &lane);
  /// The formula of `result` at `lane`, which is empty for a scalar result.
  mlir::Value compute(mlir::OpResult result, Lane lane);

  /// The position that a `vector.extract` or `vector.insert` names in `type`.
  /// One that is out of bounds gives poison, so any valid one may replace it.
  Lane clamp(llvm::ArrayRef<mlir::OpFoldResult> position,
             mlir::VectorType type) const;
  /// The lane of `shape` that is number `number` in row-major order.
  Lane unflatten(mlir::OpFoldResult number,
                 llvm::ArrayRef<mlir::OpFoldResult> shape) const;

  /// The vectors that have a slot.
  llvm::DenseMap<mlir::Value, Slot> stored;

private:
  mlir::Value computeElementwise(mlir::OpResult result, const Lane &lane);
  mlir::Value computeBitCast(mlir::vector::BitCastOp cast, const Lane &lane);
  mlir::Value isWithin(const Lane &lane,
                       llvm::ArrayRef<mlir::OpFoldResult> bounds) const;
  std::pair<mlir::Value, mlir::Value> divide(mlir::OpFoldResult index,
                                             mlir::OpFoldResult by) const;

  const IndexMath &math;
  Slots &slots;
};

} // namespace ballast

#endif // BALLAST_LIB_CONVERSION_VECTORS_LANES_H
