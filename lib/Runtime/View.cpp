//===- View.cpp - Which elements a reference names ------------------------===//

#include "View.h"

#include "Error.h"

#include <algorithm>

using namespace ballast::runtime;

View::View(Sizes shape)
    : count(countBytes(1, shape)), sizes(shape.begin(), shape.end()),
      strides(shape.size()) {
  int64_t stride = count == 0 ? 0 : 1;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= sizes[axis];
  }
}

static bool inBounds(int64_t offset, int64_t extent, int64_t step,
                     int64_t size) {
  if (extent < 0 || offset < 0)
    return false;
  if (extent == 0)
    return offset <= size;
  int64_t last = 0;
  return offset < size && !__builtin_mul_overflow(extent - 1, step, &last) &&
         !__builtin_add_overflow(last, offset, &last) && last >= 0 &&
         last < size;
}

View View::slice(const int64_t *offsets, const int64_t *extents,
                 const int64_t *steps, const int64_t *dropped) const {
  View result;
  result.offset = offset;
  result.table = table;
  result.sizes.reserve(sizes.size());
  result.strides.reserve(sizes.size());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    int64_t extent = extents[axis];
    if (steps[axis] == 0 ||
        !inBounds(offsets[axis], extent, steps[axis], sizes[axis]))
      fail("slice is out of bounds: offset ", offsets[axis], ", size ", extent,
           " and stride ", steps[axis], " in dimension ", axis, " of shape ",
           formatShape(sizes),
           steps[axis] == 0 ? "; a stride must not be 0" : "");
    if (extent > 0)
      result.offset += offsets[axis] * strides[axis];
    if (!dropped[axis]) {
      result.sizes.push_back(extent);
      result.strides.push_back(extent > 1 ? steps[axis] * strides[axis] : 0);
    } else if (extent != 1) {
      fail("slice drops dimension ", axis, " of shape ",
           formatShape({extents, sizes.size()}), ", whose size is not 1");
    }
  }
  result.count = countBytes(1, result.sizes);
  return result;
}

View View::transpose(const int64_t *permutation) const {
  View result = *this;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    result.sizes[axis] = sizes.at(permutation[axis]);
    result.strides[axis] = strides.at(permutation[axis]);
  }
  return result;
}

std::vector<View::Axis> View::mergedAxes() const {
  std::vector<Axis> axes;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    Axis next{sizes[axis], strides[axis]};
    if (next.size == 1)
      continue;
    if (!axes.empty() && axes.back().stride == next.stride * next.size)
      axes.back() = {axes.back().size * next.size, next.stride};
    else
      axes.push_back(next);
  }
  if (axes.empty())
    axes.push_back({1, 1});
  return axes;
}

/// Strides express a reshape exactly when each new dimension divides one merged
/// axis, and so never straddles two.
bool View::restride(View &result) const {
  std::vector<Axis> axes = mergedAxes();
  for (size_t axis = result.sizes.size(); axis-- > 0;) {
    int64_t size = result.sizes[axis];
    if (size == 1)
      continue;
    Axis &rest = axes.back();
    if (rest.size % size != 0)
      return false;
    result.strides[axis] = rest.stride;
    rest = {rest.size / size, rest.stride * size};
    if (rest.size == 1)
      axes.pop_back();
  }
  result.offset = offset;
  result.table = table;
  return true;
}

static Shape inferShape(Sizes from, int64_t count, Sizes requested,
                        int64_t inferred) {
  Shape shape(requested.begin(), requested.end());
  auto refuse = [&](const char *reason) {
    std::string wanted;
    for (int64_t axis = 0; axis < std::ssize(requested); ++axis)
      wanted += join(axis > 0 ? ", " : "",
                     axis == inferred ? "?" : std::to_string(requested[axis]));
    fail("cannot reshape a view of shape ", formatShape(from), " to shape [",
         wanted, "]: ", reason);
  };

  if (inferred >= 0)
    shape.at(inferred) = 1;
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    refuse("a size is negative");
  int64_t known = countBytes(1, shape);
  if (inferred < 0) {
    if (known != count)
      refuse("the numbers of elements differ");
  } else if (known == 0) {
    refuse("the missing size is ambiguous, as the others multiply to 0");
  } else if (count % known != 0) {
    refuse("the other sizes do not divide the number of elements");
  } else {
    shape[inferred] = count / known;
  }
  return shape;
}

View View::reshape(Sizes requested, int64_t inferred) const {
  Shape shape = inferShape(sizes, count, requested, inferred);
  if (View result(shape); count == 0 || restride(result))
    return result;

  std::vector<int64_t> elements;
  elements.reserve(count);
  forEachRun([&](int64_t first, int64_t length, int64_t stride) {
    for (int64_t step = 0; step < length; ++step)
      elements.push_back(first + step * stride);
  });
  View result(shape);
  result.table = std::make_shared<std::vector<int64_t>>(std::move(elements));
  return result;
}
