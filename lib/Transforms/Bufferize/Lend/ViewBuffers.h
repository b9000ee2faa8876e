//===- ViewBuffers.h - References as strided memrefs ------------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_LEND_VIEWBUFFERS_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_LEND_VIEWBUFFERS_H

#include "Footprint.h"
#include "Transforms/Support/Layout.h"

#include <deque>

namespace ballast {

/// Gives each reference whose elements are evenly spaced a memref of those
/// elements. The runtime supplies the buffer of a base, which is a parameter, a
/// variable, a bitcast, or a reference that was chosen or passed at run time. A
/// view of a base costs only index arithmetic in the function.
class ViewBuffers {
public:
  /// `swapped` holds the groups whose storages may exchange their buffers.
  ViewBuffers(const Aliases &aliases, const llvm::DenseSet<unsigned> &swapped)
      : aliases(aliases), swapped(swapped) {}

  /// Whether a memref can describe the elements of `ref`.
  bool hasBuffer(mlir::Value ref) const {
    return aliases.knows(ref) && aliases.getSpacing(ref) != Spacing::Any;
  }

  /// Each reference has one footprint, whose address identifies it. The first
  /// question about a view also builds its checks, where the view is defined.
  const Footprint &getFootprint(mlir::Value ref) { return get(ref).footprint; }

  /// The sizes of `ref`. This function and `getBuffer` build their ops at the
  /// position of `math`.
  Sizes getSizes(const IndexMath &math, mlir::Value ref);
  /// The memref of a reference for which `hasBuffer` holds. Set `isPassed` if
  /// the memref goes to a call. Callees take memrefs with no offset, so a view
  /// at an offset in its base would have to be copied. With `isPassed`, the
  /// runtime gives a dense view a memref that starts at the view's first
  /// element. With `isDemanded`, the memref comes from an op of its own that
  /// has `ballast.in_place`, so that `ballast-explain-copies` can follow it.
  mlir::Value getBuffer(const IndexMath &math, mlir::Value ref,
                        bool isPassed = false, bool isDemanded = false);

private:
  struct Entry {
    Footprint footprint;
    /// For a view, where its elements are in its base.
    std::optional<Layout> layout = std::nullopt;
    /// For a base whose buffer never changes, that buffer, once it is built.
    mlir::Value buffer = {};
  };

  Entry &get(mlir::Value ref);
  void addView(mlir::Operation *view);

  const Aliases &aliases;
  const llvm::DenseSet<unsigned> &swapped;
  std::deque<Entry> entries;
  llvm::DenseMap<mlir::Value, Entry *> entryOfRef;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_LEND_VIEWBUFFERS_H
