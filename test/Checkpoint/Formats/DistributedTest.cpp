//===- DistributedTest.cpp - Reading ranges of a chunked tensor -----------===//
//
// test_distributed_checkpoints.py checks whole folders against PyTorch. This
// checks what Python cannot see: which bytes are read, and by how many threads.
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/Formats/Distributed/Reader.h"
#include "Checkpoint/Formats/Distributed/Tiling.h"
#include "test/Checkpoint/Scratch.h"

#include <thread>

using namespace ballast;
using namespace ballast::distributed;

namespace {
class Watched final : public Storage {
public:
  explicit Watched(StoragePtr bytes)
      : Storage(bytes->size), inner(std::move(bytes)) {}
  Result<> read(int64_t offset, std::span<std::byte> target) const override {
    int64_t known = furthest;
    int64_t end = offset + std::ssize(target);
    while (known < end && !furthest.compare_exchange_weak(known, end))
      continue;
    return inner->read(offset, target);
  }

  StoragePtr inner;
  mutable std::atomic<int64_t> furthest = 0;
};

/// The numbers 0 to 19 as I16 [4, 5], in five chunks of about equal size.
class Pinwheel : public testing::Test {
protected:
  void SetUp() override {
    StoragePtr seed = *openFile(BALLAST_TORCH_FILES
                                "/../../Fuzz/Inputs/distributed/pinwheel");
    int64_t start = pickle::parse(*seed, 0)->bytes;
    data = std::make_shared<Watched>(sliceOf(seed, start, seed->size - start));
    auto open = [&](const std::string &name) -> Result<StoragePtr> {
      return name == ".metadata" ? seed : data;
    };
    Result<Checkpoint> opened =
        distributed::read({{".metadata"}, {}, open}, {});
    ASSERT_TRUE(opened) << opened.error();
    storage = opened->tensors.at(0).data.storage;
  }

  std::shared_ptr<Watched> data;
  StoragePtr storage;
};
} // namespace

TEST_F(Pinwheel, OpensOnlyTheChunksThatAreRead) {
  EXPECT_EQ(data->furthest, 0);
  EXPECT_EQ(*readBytes(*storage, 2, 4), std::string("\1\0\2\0", 4));
  EXPECT_TRUE(storage->confirm());
  EXPECT_LT(data->furthest, data->size / 4);
}

TEST_F(Pinwheel, GivesEveryRangeToManyThreads) {
  std::string expected(40, '\0');
  for (size_t index = 0; index < 20; ++index)
    expected[2 * index] = static_cast<char>(index);
  std::vector<std::jthread> readers(4);
  for (std::jthread &reader : readers)
    reader = std::jthread([&] {
      for (int64_t begin = 0; begin <= 40; ++begin)
        for (int64_t count = 0; begin + count <= 40; ++count)
          ASSERT_EQ(*readBytes(*storage, begin, count),
                    expected.substr(begin, count));
    });
}

TEST(Tiling, FindsExactlyTheChunksOfEachRange) {
  ChunkedTensor tensor;
  tensor.shape = {4, 4, 6};
  for (int64_t index = 0; index < 12; ++index)
    tensor.chunks.push_back(
        {{index / 6 * 2, index / 3 % 2 * 2, index % 3 * 2}, {2, 2, 2}, {}});
  pickle::Budget budget;
  Result<Tiling> tiling = Tiling::of(tensor, budget);
  ASSERT_TRUE(tiling) << tiling.error();
  for (int64_t begin = 0; begin < 96; ++begin) {
    std::set<uint32_t> expected;
    for (int64_t last = begin; last < 96; ++last) {
      expected.insert(last / 48 * 6 + last / 12 % 2 * 3 + last % 6 / 2);
      ASSERT_THAT(tiling->findChunks(begin, last + 1),
                  testing::ElementsAreArray(expected));
    }
  }
}
