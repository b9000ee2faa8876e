//===- TiledLoops.h - Which elements a tiled loop touches -------*- C++ -*-===//
//
// Upstream's tiling turns an op into loops that carry its destination, and that
// read and write one tile of it in each iteration. Vectorization then turns the
// slices into transfers. This file describes all such accesses alike.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_TRANSFORMS_SUPPORT_TILEDLOOPS_H
#define BALLAST_LIB_TRANSFORMS_SUPPORT_TILEDLOOPS_H

#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "llvm/ADT/MapVector.h"

namespace ballast {

/// A tile, as a range of indices for each dimension of a tensor.
using Ranges = llvm::SmallVector<mlir::Range, 2>;

Ranges getRanges(mlir::OffsetSizeAndStrideOpInterface slice);

/// The tile that holds all elements which `use` reads, or which it replaces.
/// Returns nothing unless `use` is the tensor of a slice, of an access of one
/// element or of a vector transfer.
std::optional<Ranges> getReadTile(mlir::OpOperand &use);
std::optional<Ranges> getWrittenTile(mlir::OpOperand &use);

/// The destinations of all ops in the `scf.for` or `scf.forall` of `init` that
/// change what it carries for that operand. Returns nothing unless each of them
/// has a tile, and the loop only ever hands on updates of its own argument.
std::optional<llvm::SmallVector<mlir::OpOperand *>>
findTileWrites(mlir::OpOperand &init);

/// An index as a constant plus multiples of other values, such as `16 * %i +
/// 4`.
struct LinearIndex {
  /// Looks through a few additions and multiplications by constants.
  /// Returns nothing only for a constant beyond 2^30.
  static std::optional<LinearIndex> of(mlir::OpFoldResult index);

  void add(const LinearIndex &other, int64_t factor = 1);
  /// The difference from `other`, if that is a constant.
  std::optional<int64_t> minus(const LinearIndex &other) const {
    LinearIndex difference = *this;
    difference.add(other, -1);
    return difference.terms.empty() ? std::optional(difference.constant)
                                    : std::nullopt;
  }

  int64_t constant = 0;
  llvm::SmallMapVector<mlir::Value, int64_t, 2> terms = {};
};

/// The value of `index` if its `LinearIndex` is a constant, folded or not.
std::optional<int64_t> findConstant(mlir::OpFoldResult index);

/// Indices of which `index` is the least: the operands of a minimum, or else
/// `index` itself. The last tile of a dimension has such a size. The list is
/// empty if one of them is not linear.
llvm::SmallVector<LinearIndex, 2> getUpperBounds(mlir::OpFoldResult index);

/// Whether two tiles of one tensor are known to have no element in common.
bool areApart(const Ranges &lhs, const Ranges &rhs);

/// The bounds and step of an induction variable.
struct Induction {
  static std::optional<Induction> of(mlir::Value variable);

  mlir::OpFoldResult lower, upper, step;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_SUPPORT_TILEDLOOPS_H
