//===- Destinations.h - The buffer that a value is computed in --*- C++ -*-===//
//
// A destination-style op computes its result in the buffer of its `outs`
// operand. Choosing those operands well, before bufferization, is what lets an
// update run in the parameter's own buffer.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_TRANSFORMS_SUPPORT_DESTINATIONS_H
#define BALLAST_LIB_TRANSFORMS_SUPPORT_DESTINATIONS_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

namespace ballast {

/// The operands in whose buffers a tensor is computed, if every op on the way
/// works in place.
struct Destinations {
  /// Follows `value` back through the ops for which `within` holds.
  static Destinations find(mlir::Value value,
                           llvm::function_ref<bool(mlir::Operation *)> within);

  /// The destinations whose elements do not matter, so that any tensor of the
  /// same shape may take their place. If `value` has a dynamic shape, they have
  /// that shape too.
  llvm::SmallVector<mlir::OpOperand *, 1> free = {};
  /// The operands at which the search stopped, because they are block arguments
  /// or come from ops for which `within` does not hold.
  llvm::SmallVector<mlir::OpOperand *, 1> earlier = {};
};

/// Whether an op overwrites all of a destination without looking at it. For
/// the source of a slice, whether that holds of all uses of the slice.
bool isOverwritten(mlir::OpOperand &destination);

/// If all elements of `tensor` are known to be one scalar, returns that scalar,
/// building it if it is a constant. Otherwise returns null.
mlir::Value getSplatElement(mlir::OpBuilder &builder, mlir::Value tensor);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_SUPPORT_DESTINATIONS_H
