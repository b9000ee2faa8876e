//===- Tensors.h - Building, reshaping and recasting tensors ----*- C++ -*-===//
//
// Builders for operations on whole tensors that take several upstream ops. All
// build at the position of `math`'s builder.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_TRANSFORMS_SUPPORT_TENSORS_H
#define BALLAST_LIB_TRANSFORMS_SUPPORT_TENSORS_H

#include "IndexMath.h"

namespace ballast {

/// A tensor with unspecified elements. Without `sizes`, dynamic ones are 0.
mlir::Value buildEmpty(const IndexMath &math, mlir::RankedTensorType type,
                       llvm::ArrayRef<mlir::OpFoldResult> sizes = {});

/// A tensor in a new buffer, with the shape of `tensor` and, if `withElements`,
/// its elements. If the rank is unknown, and no cast shows it, reports an error
/// and returns null.
mlir::Value buildInNewBuffer(const IndexMath &math, mlir::Value tensor,
                             bool withElements);

/// The zero of a signless integer, float or complex type.
mlir::Value buildZero(const IndexMath &math, mlir::Type type);

/// A constant of `type`, a scalar or a vector, that repeats `element`.
mlir::Value buildRepeated(const IndexMath &math, mlir::Type type,
                          mlir::TypedAttr element);

/// A tensor whose element at each index is built by `element`.
mlir::Value
buildTensor(const IndexMath &math, mlir::Type elementType,
            llvm::ArrayRef<mlir::OpFoldResult> sizes,
            llvm::function_ref<mlir::Value(mlir::ValueRange)> element);

/// A tensor whose elements `element` builds from those of `inputs`. It has the
/// sizes of the first input. `maps` are the inputs' indexing maps, and those
/// that are left out are the identity.
mlir::Value
mapElements(const IndexMath &math, mlir::RankedTensorType type,
            mlir::ValueRange inputs, llvm::ArrayRef<mlir::AffineMap> maps,
            llvm::function_ref<mlir::Value(mlir::ValueRange)> element);

/// Replaces elementwise ops on tensors, such as `arith.addf`, by
/// `linalg.generic`.
mlir::LogicalResult convertToGeneric(llvm::ArrayRef<mlir::Operation *> ops);

/// Builds a value of `type` by `access` where the condition `guard` holds at
/// run time, and by `otherwise` where it does not. A null `guard` always holds.
mlir::Value buildGuarded(const IndexMath &math, mlir::Value guard,
                         mlir::Type type,
                         llvm::function_ref<mlir::Value()> access,
                         llvm::function_ref<mlir::Value()> otherwise);

/// Copies a tensor of dynamic shape, so that no canonicalization can make its
/// sizes static. A pattern of `scf.for` wrongly assumes that a tensor which
/// enters a loop with static sizes keeps them. Other values are returned as is.
mlir::Value hideShape(const IndexMath &math, mlir::Value value);

/// The elements of `tensor` in one dimension, in row-major order.
mlir::Value flatten(const IndexMath &math, mlir::Value tensor);

/// The same elements in row-major order, as a `type` with these `sizes`.
mlir::Value reshape(const IndexMath &math, mlir::Value tensor,
                    mlir::RankedTensorType type,
                    llvm::ArrayRef<mlir::OpFoldResult> sizes);

/// Element `at` of a one-dimensional tensor of integers, as an `index`.
mlir::Value extractIndex(const IndexMath &math, mlir::Value list,
                         mlir::OpFoldResult at);

/// The bits of `scalar` as an integer or a float `type` of the same width. One
/// of the two types has to be a signless integer.
mlir::Value castScalar(const IndexMath &math, mlir::Value scalar,
                       mlir::Type type);

/// Cuts the bits of the scalar `element` into pieces of the narrower `type`,
/// and returns number `index`, counting from the least significant.
mlir::Value takePiece(const IndexMath &math, mlir::Value element,
                      mlir::Type type, mlir::OpFoldResult index);

/// The same bytes in the same order, with any other shape and element type.
mlir::Value reinterpret(const IndexMath &math, mlir::Value tensor,
                        mlir::RankedTensorType type,
                        llvm::ArrayRef<mlir::OpFoldResult> sizes);

/// The same shape, with elements of another type of equal width.
mlir::Value recast(const IndexMath &math, mlir::Value tensor,
                   mlir::RankedTensorType type);

/// The tensor type that is static wherever `sizes` has an attribute.
inline mlir::RankedTensorType
getTensorType(llvm::ArrayRef<mlir::OpFoldResult> sizes, mlir::Type element) {
  return mlir::RankedTensorType::get(mlir::decomposeMixedValues(sizes).first,
                                     element);
}

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_SUPPORT_TENSORS_H
