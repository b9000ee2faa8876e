//===- Layout.h - Which elements of a storage a view names ------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_SUPPORT_LAYOUT_H
#define BALLAST_LIB_TRANSFORMS_SUPPORT_LAYOUT_H

#include "Analysis/StaticLayout.h"
#include "ViewChecks.h"

namespace ballast {

class Tile;

/// Describes which elements of a storage a view names. It holds the numbers
/// that its `StaticLayout` calls for, as attributes and SSA values. However the
/// view was made, an access touches only the view's own elements.
struct Layout {
  /// The layout of a whole storage.
  static Layout getWhole(mlir::RankedTensorType type, Sizes sizes) {
    return {.type = type,
            .sizes = sizes,
            .sourceSizes = std::move(sizes),
            .sourceBytes = getBitcastBytes(type.getElementType())};
  }

  /// The layout of `view`, whose operand has this layout. Its static layout is
  /// what `StaticLayout::after` gives. Without `mayNest`, strides have to be
  /// able to describe it.
  ///
  /// `chosen` is the run-time condition that the reference names this storage,
  /// or null if it always does. A list of positions is costly, so it is
  /// computed only when `chosen` holds.
  Layout after(const IndexMath &math, const CheckedView &view, bool mayNest,
               mlir::Value chosen = {}) const;

  /// The same view with the static layout `wider`, which is at least as
  /// general.
  Layout widenedTo(const IndexMath &math, const StaticLayout &wider,
                   mlir::Value chosen = {}) const;

  /// The view's value, given that of the storage.
  mlir::Value read(const IndexMath &math, mlir::Value storage) const;
  /// The value of the storage after `value` is written through the view.
  mlir::Value write(const IndexMath &math, mlir::Value storage,
                    mlir::Value value) const;

  /// For a box, its size in each dimension of the source.
  Sizes getBoxSizes(const IndexMath &math) const;
  /// Whether the view is known to have no elements, provided its checks pass.
  bool isEmpty() const {
    return llvm::any_of(sizes, mlir::isZeroInteger) ||
           llvm::any_of(sourceSizes, mlir::isZeroInteger) ||
           (source && source->isEmpty());
  }

  /// The level whose source is the storage.
  const Layout &getInnermost() const {
    return source ? source->getInnermost() : *this;
  }
  /// The size in bytes of the narrowest element or unit at any level, which is
  /// called a *piece*. It is 0 for types that cannot be bitcast.
  int64_t getPieceBytes() const;
  /// The view's sizes, and then the number of pieces in an element.
  Sizes getGrid(const IndexMath &math, int64_t pieceBytes) const;
  /// Moves `tile` from the pieces of the view to the same pieces of the
  /// storage. Its grid is then some shape with the storage's number of pieces.
  /// `math` builds the sizes of grids.
  void moveToStorage(const IndexMath &math, Tile &tile,
                     int64_t pieceBytes) const;
  /// The pieces of the source as a matrix, with `rowBytes` in each row.
  Sizes getFlatGrid(const IndexMath &math, int64_t rowBytes,
                    int64_t pieceBytes) const;

  StaticLayout staticLayout = {};
  mlir::RankedTensorType type;
  Sizes sizes;

  /// The view that the offsets, strides and lists refer to, or null if that is
  /// the storage.
  std::shared_ptr<const Layout> source = {};
  Sizes sourceSizes;
  /// The size in bytes of the source's elements, as `getBitcastBytes` has it.
  int64_t sourceBytes = 0;

  /// A `Box` has an offset and a stride for each dimension of the source.
  /// `Strided` has one offset, and a stride for each dimension of the view.
  Sizes offsets = {}, strides = {};
  /// For `Indexed`, a `tensor<?xindex>` with the position of each unit. For
  /// `Rows`, their indices.
  mlir::Value list = {};
  /// The condition that all levels are in bounds, or null if they always are.
  mlir::Value guard = {};
};

/// The type of the list of an `Indexed` layout.
mlir::RankedTensorType getPositionsType(mlir::MLIRContext *context);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_SUPPORT_LAYOUT_H
