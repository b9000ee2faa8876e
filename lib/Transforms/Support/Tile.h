//===- Tile.h - Following a view's elements to the storage ------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_SUPPORT_TILE_H
#define BALLAST_LIB_TRANSFORMS_SUPPORT_TILE_H

#include "IndexMath.h"

namespace ballast {

/// The elements that an access touches, as a block in a *grid*, which is the
/// shape of some view or of the storage. The block has an origin, and *axes*
/// that each run along one dimension of the grid. No element is in it twice.
///
/// Each method below moves the tile to the grid of the next view down. An axis
/// that would not be straight there becomes a *loop*: it gets a counter, which
/// moves the origin. So a tile always stands for the same elements, and the
/// fewer loops it has, the larger the slices that move them.
///
/// The last dimension of every grid counts the pieces of an element (see
/// `Layout::getPieceBytes`), and is mostly 1.
class Tile {
public:
  struct Axis {
    mlir::OpFoldResult size;
    /// `dim` and `step` say where the axis runs. They mean nothing in a loop.
    unsigned dim;
    mlir::OpFoldResult step;
    /// For a loop, its counter. Otherwise null.
    mlir::Value counter = {};
  };

  /// All of `grid`. Counters become arguments of the block that `math` builds
  /// in, which therefore has to be a scratch block.
  static Tile getAll(const IndexMath &math, Sizes grid);
  /// One element. It has no axes, and so never gets a loop.
  static Tile getPoint(const IndexMath &math, Sizes grid,
                       llvm::ArrayRef<mlir::OpFoldResult> indices);

  /// Moves to the grid `to`, which has the same elements in row-major order.
  void reshape(const Sizes &to);
  /// Whether that would add no loop.
  bool canReshapeWithoutLoops(const Sizes &to) const;
  /// Moves to the grid `to`, of which the present one is a box. Dimension `i`
  /// becomes `dims[i]`, where it has that dimension's offset and step.
  void place(Sizes to, llvm::ArrayRef<mlir::OpFoldResult> offsets,
             llvm::ArrayRef<mlir::OpFoldResult> steps,
             llvm::ArrayRef<unsigned> dims);
  /// Moves from a matrix to the taller matrix `to`, down by the products of
  /// `offsets` and `strides`.
  void shift(Sizes to, llvm::ArrayRef<mlir::OpFoldResult> offsets,
             llvm::ArrayRef<mlir::OpFoldResult> strides);
  /// Moves to the matrix `to`, where index `i` is row `offset + dot(i,
  /// strides)`.
  void stride(Sizes to, mlir::OpFoldResult offset,
              llvm::ArrayRef<mlir::OpFoldResult> strides);
  /// Moves to the grid `to`, where row `i` is row `list[i]`.
  void lookUp(Sizes to, mlir::Value list);

  /// Makes the tile one slice of its grid on each trip of its loops, so that
  /// the axes along each dimension are one evenly spaced run. This may cut
  /// dimensions of the grid in two. With the loops nested in the order of the
  /// axes, an element that the view names twice is reached last as it would be
  /// in row-major order.
  void makeSlice();

  const Sizes &getGrid() const { return grid; }
  Sizes getOrigin() const;
  /// In the order of the accessed value: their sizes are a reshape of it.
  llvm::ArrayRef<Axis> getAxes() const { return axes; }
  /// The numbers of the axes along `dim` that are not loops, longest step
  /// first.
  llvm::SmallVector<unsigned> getAxesAlong(unsigned dim) const;
  unsigned countLoops() const;

  /// An index that is known to be `constant` plus some multiple of `multiple`.
  /// That is how a tile can tell that it stays inside a row.
  struct Coordinate {
    mlir::OpFoldResult index;
    int64_t multiple, constant;
  };

private:
  Tile(const IndexMath &math, Sizes grid)
      : math(&math), grid(std::move(grid)) {}

  void makeLoop(unsigned axis);
  void mergeWithNext(unsigned dim, mlir::OpFoldResult nextExtent);
  void insertDim(unsigned dim, Coordinate start);
  void cut(unsigned dim, mlir::OpFoldResult extent);
  bool staysInRow(unsigned dim, llvm::ArrayRef<unsigned> inner,
                  int64_t extent) const;
  size_t measureRun(llvm::ArrayRef<unsigned> along) const;
  bool cutOffRun(unsigned dim, llvm::ArrayRef<unsigned> along, size_t run);

  const IndexMath *math;
  Sizes grid;
  llvm::SmallVector<Coordinate, 4> origin;
  llvm::SmallVector<Axis, 4> axes;
  /// Whether two trips of the loops may reach one element at different places
  /// of their slices. Then no axis may be outside a loop that follows it.
  bool mayOverlapAskew = false;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_SUPPORT_TILE_H
