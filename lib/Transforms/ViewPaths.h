//===- ViewPaths.h - Views and checks on tensors ----------------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_VIEWPATHS_H
#define BALLAST_LIB_TRANSFORMS_VIEWPATHS_H

#include "ballast/IR/Dialect.h"

#include "mlir/IR/Builders.h"

namespace ballast {

using Sizes = llvm::SmallVector<mlir::OpFoldResult, 4>;

/// Fails the call unless the two shapes agree. Returns the condition, or null
/// if they are known to agree.
mlir::Value checkSameShape(mlir::OpBuilder &builder, mlir::Location loc,
                           RefType type, llvm::ArrayRef<mlir::OpFoldResult> ref,
                           llvm::ArrayRef<mlir::OpFoldResult> value);

/// Reads and writes through views, given the value of the root as a tensor. A
/// read follows the view's path from the root, and a write is its inverse.
class ViewPaths {
public:
  /// If `mayHoist`, later passes may move pure ops above the `cf.assert` that
  /// checks them, so every access is also made safe by itself.
  ViewPaths(mlir::OpBuilder &builder, bool mayHoist)
      : builder(builder), mayHoist(mayHoist) {}

  /// Starts the paths from `ref`, a root whose value has the shape of `value`.
  void addRoot(mlir::Value ref, mlir::Value value);

  /// Extends a path by a view op, and checks it at the builder's position.
  void addView(mlir::Operation *view);

  llvm::ArrayRef<mlir::OpFoldResult> getSizes(mlir::Value ref) const {
    return steps.at(ref).sizes;
  }

  /// Those that the type of `ref` leaves open.
  llvm::SmallVector<mlir::Value> getDynamicSizes(mlir::Value ref);

  mlir::Value read(mlir::Location loc, mlir::Value ref, mlir::Value root);

  /// Checks that `value` has the shape of `ref`, and returns what to write.
  mlir::Value checkWrite(mlir::Location loc, mlir::Value ref,
                         mlir::Value value);

  /// The value of the root after `value` is written through `ref`.
  mlir::Value write(mlir::Location loc, mlir::Value ref, mlir::Value root,
                    mlir::Value value);

private:
  /// How a reference comes from its source.
  struct Step {
    /// Null for a root.
    mlir::Operation *view = nullptr;
    Sizes sizes = {};
    /// A slice's box, clamped so that it is in bounds even if the check fails.
    Sizes boxOffsets = {}, boxSizes = {}, boxStrides = {};
    /// The check's condition, where no clamp can make the access safe.
    mlir::Value guard = {};
    /// Whether the view has no elements on any path that passes its check.
    bool isEmpty = false;
  };

  mlir::Value buildEmpty(mlir::Location loc, mlir::Value ref);
  Step makeSlice(SliceOp slice);
  Step makeReshape(ReshapeOp reshape);
  llvm::SmallVector<const Step *> getPath(mlir::Value ref) const;
  mlir::Value apply(mlir::Location loc, const Step &step, mlir::Value source);
  mlir::Value invert(mlir::Location loc, const Step &step, mlir::Value source,
                     mlir::Value value);

  mlir::OpBuilder &builder;
  bool mayHoist;
  llvm::DenseMap<mlir::Value, Step> steps;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_VIEWPATHS_H
