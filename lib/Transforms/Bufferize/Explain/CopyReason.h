//===- CopyReason.h - Why a tensor is copied --------------------*- C++ -*-===//
//
// A copy is decided on tensors, and explained on buffers, several passes later.
// Its reason travels in its location, which upstream's rewrites hand on to the
// ops that they make. Diagnostics show such a location as they would the plain
// one.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_EXPLAIN_COPYREASON_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_EXPLAIN_COPYREASON_H

#include "mlir/IR/Operation.h"

namespace ballast {

struct CopyReason {
  enum class Kind : uint8_t {
    /// The program itself puts the value there, by a write or an insertion.
    Moved,
    /// The same, where the value could not be computed there because `read`
    /// uses that storage meanwhile, or because the view does not exist yet.
    UsedMeanwhile,
    ViewedLater,
    /// `write` would destroy what `read` needs afterwards, or while it runs.
    ReadLater,
    ReadMeanwhile,
    /// Both `write` and `read` want to overwrite the buffer.
    Claimed,
    /// `write` updates a tensor whose buffer must not change.
    NotWritable,
    /// `read` takes the value out of a function or a region, or hides its rank.
    Returned,
    Yielded,
    Unranked,
    /// The buffer does not have the layout that its user needs.
    NotDense,
    /// No memref describes the view: it is a list of rows, or any other.
    Rows,
    NoStrides,
    /// A `ballast.swap` exchanges views, and not whole storages.
    Swapped,
    /// The op is one that copies: a transposition, a gather or a
    /// `ballast.peek`.
    Spelled,
  };

  /// The reason that the location of `op` carries, if any.
  static std::optional<CopyReason> find(mlir::Operation *op);
  mlir::Location attachTo(mlir::Location loc) const;

  Kind kind;
  /// The two sides of the conflict. Either may be null.
  mlir::LocationAttr write = {}, read = {};
  /// Whether `write` stands for a write with `ballast.in_place`.
  bool isDemanded = false;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_EXPLAIN_COPYREASON_H
