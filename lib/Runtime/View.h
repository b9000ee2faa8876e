//===- View.h - Which elements a reference names ----------------*- C++ -*-===//
//
// Index `i` of a view has the position `offset + dot(i, strides)`. Normally
// that is an element of the storage. After a reshape that strides cannot
// express, it is an entry of a table that gives the element; slices and
// transposes of such a view share the table.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_RUNTIME_VIEW_H
#define BALLAST_LIB_RUNTIME_VIEW_H

#include "Type.h"

#include <memory>

namespace ballast::runtime {

class View {
public:
  /// A view of one element, with rank 0.
  View() = default;
  /// All of a row-major storage, whose shape `countBytes` has accepted.
  explicit View(Sizes shape);

  const Shape &shape() const { return sizes; }
  int64_t elementCount() const { return count; }
  bool hasTable() const { return table != nullptr; }

  /// As `ballastRefSlice`, `ballastRefReshape` and `ballastRefTranspose`.
  View slice(const int64_t *offsets, const int64_t *extents,
             const int64_t *steps, const int64_t *dropped) const;
  View reshape(Sizes requested, int64_t inferred) const;
  View transpose(const int64_t *permutation) const;

  /// Calls `visit(first, length, stride)` for runs of evenly spaced elements of
  /// the storage, which together are the view in row-major order.
  template <typename Visit>
  void forEachRun(Visit visit) const;

private:
  struct Axis {
    int64_t size;
    int64_t stride;
  };

  /// The fewest axes that give the same positions in the same order; at least
  /// one. The view is not empty.
  std::vector<Axis> mergedAxes() const;
  bool restride(View &result) const;

  int64_t offset = 0;
  int64_t count = 1;
  Shape sizes;
  /// 0 where no step is ever taken, so that products cannot overflow.
  std::vector<int64_t> strides;
  std::shared_ptr<const std::vector<int64_t>> table;
};

template <typename Visit>
void View::forEachRun(Visit visit) const {
  if (count == 0)
    return;
  std::vector<Axis> axes = mergedAxes();
  Axis inner = axes.back();
  axes.pop_back();
  std::vector<int64_t> index(axes.size());
  int64_t position = offset;
  for (int64_t done = 0; done < count; done += inner.size) {
    if (table) {
      for (int64_t step = 0; step < inner.size; ++step)
        visit((*table)[position + step * inner.stride], 1, 1);
    } else {
      visit(position, inner.size, inner.stride);
    }
    for (size_t axis = axes.size(); axis-- > 0;) {
      position += axes[axis].stride;
      if (++index[axis] < axes[axis].size)
        break;
      position -= axes[axis].stride * axes[axis].size;
      index[axis] = 0;
    }
  }
}

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_VIEW_H
