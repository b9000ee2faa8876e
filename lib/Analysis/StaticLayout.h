//===- StaticLayout.h - What is statically known of a view ------*- C++ -*-===//

#ifndef BALLAST_LIB_ANALYSIS_STATICLAYOUT_H
#define BALLAST_LIB_ANALYSIS_STATICLAYOUT_H

#include "ballast/IR/Dialect.h"

namespace ballast {

/// How the elements of a view lie in memory, from most to least regular. This
/// decides whether a memref can describe the view.
enum class Spacing : uint8_t {
  /// Adjacent, in row-major order.
  Dense,
  /// Described by positive strides, with no element named twice.
  Even,
  Any,
};

/// The spacing of the result of `view`, given that of its operand.
Spacing getSpacing(mlir::Operation *view, Spacing source);

/// For each dimension of the result of `reshape`, the operand's dimension that
/// it comes from, or -1 if its size is 1. For example, 4x6 to 2x2x1x6 gives [0,
/// 0, -1, 1]. Returns nothing unless the reshape only splits static dimensions
/// and adds or drops unit ones, which keeps a strided view strided.
std::optional<llvm::SmallVector<int>> getSplitDims(ReshapeOp reshape);

/// Whether `view` is a bitcast to elements of another width.
bool changesWidth(mlir::Operation *view);

/// Whether accesses through `view` may need a guard, which is a branch on the
/// view's bounds check. Most views need none, because their offsets and sizes
/// are clamped into bounds if the check fails. But no clamping can fit, for
/// example, a slice of static size into an empty tensor.
bool mayNeedGuard(mlir::Operation *view);

/// What is known at compile time about a view of a storage: which offsets,
/// strides or positions are needed to describe the view. `Layout` holds their
/// values. Static layouts form a lattice of small height, so the analysis of
/// views of views in loops and recursion reaches a fixed point.
///
/// A layout picks elements of its *source*. In a *flat* layout, that is the
/// storage. In a *nested* one, it is another view, so a chain of views that no
/// single offset and strides describe is a short list of *levels*.
struct StaticLayout {
  /// From least to most general, but for `Rows`, which only joins itself.
  enum class Kind : uint8_t {
    /// No numbers: the view is all bytes of the source, in order.
    Whole,
    /// An offset and a step in each dimension of the source.
    Box,
    /// An offset and strides in the flattened source.
    Strided,
    /// A list of positions in the flattened source. It is always flat.
    Indexed,
    /// A list of indices in the source's first dimension. It is always nested.
    Rows,
  };
  struct Nesting;

  /// Whether the view is the whole storage, with the storage's own shape.
  bool isPlain() const { return kind == Kind::Whole && !reshaped && !nesting; }

  /// Describes the same view, which has `rank` dimensions, by a kind that is at
  /// least as general as `wider`, and with the same source.
  StaticLayout widenedTo(Kind wider, unsigned rank) const;
  /// The least general flat layout that describes the same view.
  StaticLayout flattened() const;
  /// Whether the result of `view` needs a level of its own on top of this one.
  bool needsLevelFor(mlir::Operation *view) const;
  /// The layout of the result of `view`, if its operand has this one. Without
  /// `mayNest`, it is flat.
  StaticLayout after(mlir::Operation *view, bool mayNest = true) const;
  /// A layout that describes both this view and `other`. It keeps the levels
  /// that the two have in common.
  StaticLayout joinedWith(const StaticLayout &other, unsigned rank) const;

  bool operator==(const StaticLayout &other) const;

  Kind kind = Kind::Whole;
  /// For `Whole`, whether the shape may differ from the source's.
  bool reshaped = false;
  /// Whether the elements are consecutive in the source, or for `Indexed` in
  /// the list of positions.
  bool dense = true;
  /// For `Box`, whether a step may be other than 1.
  bool stepped = false;
  /// Whether the view comes with a condition that tells if all its levels are
  /// in bounds.
  bool guarded = false;
  /// For `Indexed`, the size of the unit that each position addresses, or 0 for
  /// an element. After a bitcast to another width, an element may consist of
  /// several units that are not adjacent.
  uint8_t unitBytes = 0;
  /// For `Box`, the dimension of the source behind each dimension of the view.
  llvm::SmallVector<unsigned, 4> dims = {};
  /// Null if the layout is flat.
  std::shared_ptr<const Nesting> nesting = {};
};

struct StaticLayout::Nesting {
  bool operator==(const Nesting &) const = default;

  StaticLayout source;
  mlir::RankedTensorType sourceType;
  /// For `Rows`, the type of the indices. Otherwise null.
  mlir::RankedTensorType rowsType;
  /// What `flattened` returns.
  StaticLayout flat;
};

} // namespace ballast

#endif // BALLAST_LIB_ANALYSIS_STATICLAYOUT_H
