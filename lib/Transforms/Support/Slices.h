//===- Slices.h - Slices that come in any shape -----------------*- C++ -*-===//
//
// Builders of `tensor.extract_slice` and `tensor.insert_slice` for values whose
// shape need not be the slice's. They take the sizes of each tensor beside it,
// and so can tell when dynamic sizes are the same and an op is needless.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_TRANSFORMS_SUPPORT_SLICES_H
#define BALLAST_LIB_TRANSFORMS_SUPPORT_SLICES_H

#include "IndexMath.h"

namespace ballast {

struct Slice {
  /// The slice that is all of a tensor of these `sizes`.
  static Slice getAll(const IndexMath &math, const Sizes &sizes) {
    return {Sizes(sizes.size(), math.fixed(0)), sizes,
            Sizes(sizes.size(), math.fixed(1))};
  }

  /// This slice of `source`, which has the sizes `extents`, reshaped to
  /// `shape`.
  mlir::Value extract(const IndexMath &math, mlir::Value source,
                      const Sizes &extents, const Sizes &shape) const;
  /// `dest`, which has the sizes `extents`, with this slice replaced by the
  /// elements of `value`, which has the sizes `shape`.
  mlir::Value insert(const IndexMath &math, mlir::Value value,
                     const Sizes &shape, mlir::Value dest,
                     const Sizes &extents) const;

  Sizes offsets, sizes, steps;
};

/// Reshapes `tensor` from the sizes `from` to `to`, unless they are the same.
mlir::Value reshapeTo(const IndexMath &math, mlir::Value tensor,
                      const Sizes &from, const Sizes &to);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_SUPPORT_SLICES_H
