//===- ViewTest.cpp - Views against brute force ---------------------------===//

#include "Harness.h"

#include "Reference.h"

#include <algorithm>
#include <numeric>
#include <random>

using namespace ballast::test;
using ballast::runtime::View;

namespace {

int64_t product(const Shape &shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1},
                         std::multiplies());
}

/// A view as the list of the elements that it names.
struct Listed {
  Shape shape;
  Shape elements;

  /// `toIndex` turns an index of `newShape` into one of this view.
  Listed select(const Shape &newShape,
                const std::function<Shape(const Shape &)> &toIndex) const {
    Listed result{newShape, {}};
    for (int64_t flat = 0; flat < product(newShape); ++flat) {
      Shape index(newShape.size());
      int64_t rest = flat;
      for (size_t axis = index.size(); axis-- > 0; rest /= newShape[axis])
        index[axis] = rest % newShape[axis];
      index = toIndex(index);
      int64_t position = 0;
      for (size_t axis = 0; axis < shape.size(); ++axis)
        position = position * shape[axis] + index[axis];
      result.elements.push_back(elements.at(position));
    }
    return result;
  }
};

/// Takes the same random views of a reference and of its list.
struct RandomViews {
  int64_t below(int64_t limit) {
    return static_cast<int64_t>(random() % limit);
  }

  void slice() {
    Shape offsets, sizes, strides, dropped, kept;
    for (int64_t size : listed.shape) {
      int64_t stride = below(4) == 0 ? 2 : 1;
      int64_t most = (size + stride - 1) / stride;
      int64_t count = below(60) == 0 ? 0 : most - below(most / 2 + 1);
      int64_t reach = count == 0 ? 0 : (count - 1) * stride + 1;
      int64_t offset = below(size - reach + 1);
      bool reversed = count > 0 && below(4) == 0;
      offsets.push_back(reversed ? offset + reach - 1 : offset);
      sizes.push_back(count);
      strides.push_back(reversed ? -stride : stride);
      dropped.push_back(count == 1 && below(2) == 0);
      if (!dropped.back())
        kept.push_back(count);
    }
    ref = ballastRefSlice(call, ref, offsets.data(), sizes.data(),
                          strides.data(), dropped.data());
    listed = listed.select(sizes, [&](Shape index) {
      for (size_t axis = 0; axis < index.size(); ++axis)
        index[axis] = offsets[axis] + index[axis] * strides[axis];
      return index;
    });
    listed.shape = kept;
  }

  void transpose() {
    Shape order(listed.shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    Shape shape;
    for (int64_t axis : order)
      shape.push_back(listed.shape[axis]);
    ref = ballastRefTranspose(call, ref, order.data());
    listed = listed.select(shape, [&](const Shape &index) {
      Shape original(index.size());
      for (size_t axis = 0; axis < index.size(); ++axis)
        original[order[axis]] = index[axis];
      return original;
    });
  }

  void reshape() {
    Shape shape;
    int64_t rest = product(listed.shape);
    for (int64_t tries = below(6); tries > 0; --tries) {
      if (int64_t size = 1 + below(6); rest % size == 0) {
        shape.push_back(size);
        rest /= size;
      }
    }
    int64_t place = below(std::ssize(shape) + 1);
    shape.insert(shape.begin() + place, rest);
    listed.shape = shape;
    int64_t inferred = below(2) == 0 ? place : -1;
    if (inferred >= 0)
      shape[place] = INT64_MIN;
    ref =
        ballastRefReshape(call, ref, std::ssize(shape), shape.data(), inferred);
  }

  void step() {
    int64_t kind = below(3);
    if (kind == 0)
      slice();
    else if (kind == 1)
      transpose();
    else
      reshape();
  }

  std::mt19937 random;
  BallastCall *call;
  BallastRef *ref;
  Listed listed;
};

using ViewTest = OnEachTarget;
INSTANTIATE_ON_EACH_TARGET(ViewTest);

void checkRandomChain(const Harness &harness, BallastCall *call,
                      unsigned seed) {
  using Bytes = std::vector<uint8_t>;
  int64_t width = int64_t{1} << seed % 5;
  Shape shape = seed % 16 == 0 ? Shape{3, 1200} : Shape{4, 6, 5};
  BallastRef *root =
      ballastRefCreate(call, width, std::ssize(shape), shape.data());
  Values all = iota(product(shape));
  RandomViews views{
      std::mt19937(seed), call, root, {shape, Shape(all.begin(), all.end())}};

  auto storeNoise = [&](BallastRef *ref, size_t count) {
    Bytes bytes(count * width);
    std::ranges::generate(bytes, std::ref(views.random));
    EXPECT_EQ(ballastPlanStore(call, ref, bytes.data()) ||
                  harness.transfer(call),
              false);
    return bytes;
  };
  auto load = [&](BallastRef *ref, size_t count) {
    Bytes bytes(count * width);
    EXPECT_EQ(ballastPlanLoad(call, ref, bytes.data()) ||
                  harness.transfer(call),
              false);
    return bytes;
  };

  Bytes storage = storeNoise(root, all.size());
  for (int depth = 0; depth < 6; ++depth) {
    views.step();
    ASSERT_NE(views.ref, nullptr);
    const auto &[sizes, elements] = views.listed;
    for (int64_t axis = 0; axis < std::ssize(sizes); ++axis)
      ASSERT_EQ(ballastRefSize(call, views.ref, axis), sizes[axis]);

    Bytes written = storeNoise(views.ref, elements.size());
    for (size_t index = 0; index < elements.size(); ++index)
      std::copy_n(&written[index * width], width,
                  &storage[elements[index] * width]);
    ASSERT_EQ(load(root, all.size()), storage);
    ASSERT_EQ(load(views.ref, elements.size()), written);
  }
}

TEST_P(ViewTest, RandomChainsAgreeWithBruteForce) {
  Harness harness(GetParam(), {});
  for (unsigned seed = 0; seed < 600 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    EXPECT_EQ(harness.call([&](BallastCall *call) {
      checkRandomChain(harness, call, seed);
    }),
              "");
  }
}

TEST(ViewErrorTest, ASliceIsCheckedAgainstItsOwnOperand) {
  Harness harness(Target::Host, {{parameter("w", {100})}});
  auto slice = [&](int64_t offset, int64_t size, int64_t stride,
                   int64_t dropped = 0) {
    return harness.call([&](BallastCall *call) {
      int64_t zero = 0, one = 1, four = 4;
      BallastRef *view = ballastRefSlice(call, ballastRefGet(call, 0), &four,
                                         &four, &one, &zero);
      ballastRefSlice(call, view, &offset, &size, &stride, &dropped);
    });
  };
  EXPECT_EQ(slice(2, 3, 1), "slice is out of bounds: offset 2, size 3 and "
                            "stride 1 in dimension 0 of shape [4]");
  for (const Shape &bad : std::vector<Shape>{{-1, 1, 1},
                                             {4, 1, 1},
                                             {5, 0, 1},
                                             {0, -1, 1},
                                             {0, 2, -1},
                                             {0, 2, 0},
                                             {4, 2, -1},
                                             {1, 2, INT64_MAX},
                                             {0, 5, int64_t{1} << 62},
                                             {0, 3, INT64_MIN},
                                             {INT64_MAX, INT64_MAX, 1},
                                             {0, INT64_MIN, 1}})
    EXPECT_THAT(slice(bad[0], bad[1], bad[2]), HasSubstr("out of bounds"));
  EXPECT_THAT(slice(0, 2, 1, 1), HasSubstr("size is not 1"));
  EXPECT_EQ(slice(4, 0, 1), "");
  EXPECT_EQ(slice(3, 4, -1), "");
  EXPECT_EQ(slice(3, 1, INT64_MIN), "");
}

TEST(ViewErrorTest, AReshapeKeepsTheNumberOfElements) {
  Harness harness(Target::Host,
                  {{parameter("w", {2, 3}), parameter("empty", {0})}});
  auto reshape = [&](int64_t index, const Shape &shape, int64_t inferred) {
    return harness.call([&](BallastCall *call) {
      ballastRefReshape(call, ballastRefGet(call, index), std::ssize(shape),
                        shape.data(), inferred);
    });
  };
  EXPECT_EQ(reshape(0, {5}, -1), "cannot reshape a view of shape [2, 3] to "
                                 "shape [5]: the numbers of elements differ");
  EXPECT_THAT(reshape(0, {4, 0}, 1), HasSubstr("to shape [4, ?]"));
  EXPECT_THAT(reshape(0, {-2, -3}, -1), HasSubstr("negative"));
  EXPECT_THAT(reshape(1, {int64_t{1} << 32, int64_t{1} << 32}, -1),
              HasSubstr("shape"));
  EXPECT_THAT(reshape(1, {0, 0}, 1), HasSubstr("ambiguous"));
  EXPECT_EQ(reshape(1, {0, INT64_MAX, INT64_MAX}, -1), "");
}

TEST(ViewLayoutTest, OnlyAReshapeAcrossAGapNeedsATable) {
  View transposed = View(Shape{4, 6}).transpose(Shape{1, 0}.data());
  EXPECT_FALSE(transposed.reshape(Shape{2, 3, 1, 2, 2}, -1).hasTable());
  EXPECT_TRUE(transposed.reshape(Shape{24}, -1).hasTable());
  View everyOther = View(Shape{4, 6})
                        .slice(Shape{0, 1}.data(), Shape{4, 3}.data(),
                               Shape{1, 2}.data(), Shape{0, 0}.data());
  EXPECT_FALSE(everyOther.reshape(Shape{12}, -1).hasTable());
}

TEST_P(ViewTest, ShortRunsAreListedOnlyForTheDeviceAndMerged) {
  Harness harness(GetParam(), {{parameter("w", {4, 6})}});
  Values values(20);
  EXPECT_EQ(harness.call([&](BallastCall *call) {
    Shape zeros = {0, 0};
    BallastRef *rows =
        ballastRefSlice(call, ballastRefGet(call, 0), zeros.data(),
                        Shape{4, 5}.data(), Shape{1, 1}.data(), zeros.data());
    ballastPlanLoad(call,
                    ballastRefReshape(call, rows, 1, Shape{20}.data(), -1),
                    values.data());
    EXPECT_EQ(ballastTransferCount(call), GetParam() == Target::Cuda ? 4 : 0);
    harness.transfer(call);
  }),
            "");
}

} // namespace
