//===- TensorPlaces.h - Where a tensor's elements will lie ------*- C++ -*-===//
//
// The in-place analysis runs before there are any memrefs, so it needs names of
// its own for memory. A `FutureBuffer` is an allocation, and a `TensorPlace` is
// a view of one. Equal views get the same `TensorPlace` object, so comparing
// two pointers shows that an insertion puts a tile back where it came from:
//
//   %a = tensor.extract_slice %t[%i] [4] [1]          // cut(place of %t, ...)
//   %b = linalg.fill outs(%a)                         // the place of %a
//   %u = tensor.insert_slice %b into %t[%i] [4] [1]   // the same cut again
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_TENSORPLACES_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_TENSORPLACES_H

#include "Transforms/Support/TiledLoops.h"

#include "mlir/Interfaces/ViewLikeInterface.h"

#include <deque>
#include <map>

namespace ballast {

/// Memory that will exist after bufferization, and overlaps no other buffer.
struct FutureBuffer {
  /// The innermost block around its allocation that may run more than once, or
  /// else the function's block.
  mlir::Block *scope;
  bool isWritable = true;
  /// If the function is passed this buffer, the number of that argument.
  std::optional<unsigned> argument = std::nullopt;
  bool isWritten = false;
  /// The residents: the tensors that may be in this buffer, and that may have a
  /// use still to come.
  llvm::SmallVector<mlir::Value, 2> residents = {};
};

/// The addresses of a tensor's elements. If two tensors have the same place,
/// then either each element has the same address in both, or they share no
/// element. Tensors with different places may overlap in any way if they have a
/// buffer in common. Only `TensorPlaces` sets the fields.
struct TensorPlace {
  /// The buffers that may hold the tensor. Which one does may be known only at
  /// run time.
  llvm::SmallVectorImpl<FutureBuffer *> &getBuffers() { return whole->buffers; }
  /// Whether this place is `other`, or a view of `other`.
  bool isWithin(const TensorPlace *other) const {
    const TensorPlace *place = this;
    while (place && place != other)
      place = place->source;
    return place != nullptr;
  }

  /// Whether this place and `other` are in slices of one place that have no
  /// element in common. It looks only at the last few views of each.
  bool isApartFrom(const TensorPlace *other) const {
    constexpr unsigned kMaxViews = 8;
    const TensorPlace *own = this;
    for (unsigned up = 0; own && up != kMaxViews; ++up, own = own->source) {
      const TensorPlace *theirs = other;
      for (unsigned steps = 0; theirs && steps != kMaxViews;
           ++steps, theirs = theirs->source)
        if (own->source == theirs->source)
          return areApart(own->ranges, theirs->ranges);
    }
    return false;
  }

  /// `source` is the place that this one is a view of, if any. `whole` is the
  /// end of that chain, and holds the `buffers` for all of its views.
  TensorPlace *whole = this, *source = nullptr;
  llvm::SmallVector<FutureBuffer *, 1> buffers;
  mlir::Type type;
  /// If the last view is a slice, what it takes of `source`.
  Ranges ranges;
  /// Whether any view in the chain is a slice, and whether the last view only
  /// changes the shape.
  bool isSlice = false, isReshaped = false;
};

/// Makes and owns places. Equal views of one place get the same place.
class TensorPlaces {
public:
  /// A place that is not known to equal any other.
  TensorPlace *make(mlir::Type type, llvm::ArrayRef<FutureBuffer *> buffers) {
    TensorPlace &place = places.emplace_back();
    place.type = type;
    place.buffers.assign(buffers.begin(), buffers.end());
    return &place;
  }

  /// The place of the elements that `slice` takes from `source` or puts into
  /// it. If `type` is given, the place has that type, which may lack the
  /// slice's dimensions of size 1.
  TensorPlace *cut(TensorPlace *source,
                   mlir::OffsetSizeAndStrideOpInterface slice,
                   mlir::Type type = {}) {
    Key key = {source};
    for (const auto &list : {slice.getMixedOffsets(), slice.getMixedSizes(),
                             slice.getMixedStrides()}) {
      for (mlir::OpFoldResult index : list) {
        if (std::optional<int64_t> known = mlir::getConstantIntValue(index))
          index = mlir::getAsIndexOpFoldResult(slice.getContext(), *known);
        key.push_back(index.getOpaqueValue());
      }
    }
    TensorPlace *place = findView(source, key, {});
    place->isSlice = true;
    place->ranges = getRanges(slice);
    return type ? findShape(place, type) : place;
  }

  /// The same elements in the same order, in another shape.
  TensorPlace *reshape(TensorPlace *source, mlir::ShapedType type) {
    // The number of elements determines one dynamic size. With more than one,
    // two reshapes to the same type may still differ.
    if (!type.hasRank() || type.getNumDynamicDims() > 1)
      return makeView(source, type);
    if (source->isReshaped)
      source = source->source;
    return source->type == type ? source : findShape(source, type);
  }

private:
  /// Identifies a view: its source, then its offsets, sizes and strides or its
  /// type.
  using Key = llvm::SmallVector<const void *, 8>;

  TensorPlace *makeView(TensorPlace *source, mlir::Type type) {
    TensorPlace *place = make(type, {});
    place->whole = source->whole;
    place->source = source;
    place->isSlice = source->isSlice;
    return place;
  }
  TensorPlace *findView(TensorPlace *source, const Key &key, mlir::Type type) {
    TensorPlace *&place = views[key];
    return place ? place : place = makeView(source, type);
  }
  TensorPlace *findShape(TensorPlace *source, mlir::Type type) {
    TensorPlace *place =
        findView(source, {source, type.getAsOpaquePointer()}, type);
    place->isReshaped = true;
    return place;
  }

  std::deque<TensorPlace> places;
  std::map<Key, TensorPlace *> views;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_TENSORPLACES_H
