//===- TagDeltasTest.cpp - Tags that are saved as differences -------------===//

#include "Checkpoint/Formats/Safetensors/Deltas.h"
#include "Checkpoint/Ranks/Distributed.h"
#include "Checkpoint/Ranks/RankShare.h"
#include "Checkpoint/Save/Write.h"
#include "test/Checkpoint/Scratch.h"
#include "test/Checkpoint/Tensors.h"
#include "test/Runtime/ThreadRanks.h"

#include <cstring>
#include <random>

using namespace ballast;
using ballast::test::ThreadRanks;
using testing::HasSubstr;

namespace {

using Words = std::vector<uint16_t>;
constexpr int64_t rows = 401, columns = 703;

StoredTensor matrixOf(const Words &words) {
  return tensorOf("w", BallastElementU16, {rows, columns}, words);
}

/// Returns `count` values, in each of which about 1% differs from the last.
std::vector<Words> makeHistory(size_t count, size_t size = rows * columns) {
  std::mt19937 random(1);
  std::vector<Words> history{Words(size)};
  std::ranges::generate(history[0], std::ref(random));
  while (history.size() < count) {
    Words &next = history.emplace_back(Words(history.back()));
    for (size_t change = 0; change < size / 100; ++change)
      next[random() % size] += change % 10 == 0 ? 1000 : 1;
  }
  return history;
}

class TagDeltas : public Scratch {
protected:
  /// Saves the first value as the live one, and the others as tags.
  template <typename Describe>
  void save(const RankGroup &group, const std::vector<Words> &history,
            Describe describe) {
    Checkpoint checkpoint = checkpointOf({describe(matrixOf(history[0]))});
    for (size_t index = 1; index < history.size(); ++index)
      checkpoint.tags.push_back(
          {std::to_string(index),
           checkpointOf({describe(matrixOf(history[index]))}),
           {}});
    EXPECT_EQ(errorOf(writeCheckpoint(group, directory, checkpoint, {})),
              "no error");
  }

  /// Reads each value in ranges that begin and end inside pieces.
  void expectSaved(const std::vector<Words> &history, double models) {
    Result<Checkpoint> opened = openCheckpoint(directory);
    ASSERT_EQ(errorOf(opened), "no error");
    for (size_t index = 0; index < history.size(); ++index) {
      TensorReader reader(
          (index == 0 ? *opened : opened->tags.at(index - 1).values)
              .tensors[0]);
      Words found(rows * columns);
      auto bytes = std::as_writable_bytes(std::span(found));
      for (auto [start, end] : {std::pair<size_t, size_t>(0, 10),
                                {10, 300'000},
                                {300'000, bytes.size()}})
        EXPECT_EQ(
            errorOf(reader.read(start, bytes.subspan(start, end - start))),
            "no error");
      EXPECT_TRUE(found == history[index]) << index;
    }
    size_t total = 0;
    for (const std::string &name : fileNames())
      total += read(name).size();
    EXPECT_LT(total, models * 2 * rows * columns);
  }
};

TEST_F(TagDeltas, ChainsEndAtTheirLimit) {
  std::vector<Words> history = makeHistory(3 * maxDeltaDepth);
  save({}, history, std::identity());
  expectSaved(history, 3);
}

TEST_F(TagDeltas, RanksOnAGridEncodeTheirOwnRanges) {
  std::vector<Words> history = makeHistory(3);
  history.push_back(history[1]);
  for (const Distribution &distribution : {Distribution{{4}, {0}},
                                           {{2, 2}, {1, 0}},
                                           {{2, 2}, {BallastReplicate, 1}},
                                           {}}) {
    ThreadRanks ranks(4);
    ranks.run([&](int32_t rank) {
      save({ranks[rank]}, history, [&](StoredTensor whole) {
        if (!distribution.grid.empty())
          whole.data.storage = distributeOnGrid(
              whole.bytes(), distribution, cutShare(whole, distribution, rank));
        return whole;
      });
    });
    expectSaved(history, 1.04);
  }
}

TEST_F(TagDeltas, SelectionsOfRowsNeedNoExchange) {
  std::vector<Words> history = makeHistory(3);
  // The ranks hold the boxes out of order, and one holds nothing.
  for (const std::vector<Box> &boxes :
       {std::vector<Box>{{{300, 0}, {101, columns}}, {{0, 0}, {300, columns}}},
        {{{0, 3}, {rows, 700}}, {{0, 0}, {rows, 3}}}}) {
    std::vector<Selection> selections(3);
    for (size_t rank = 0; const auto &[offsets, sizes] : boxes)
      selections[rank++] = {
          {{{offsets[0], sizes[0]}}, {{offsets[1], sizes[1]}}}};
    ThreadRanks ranks(3);
    ranks.run([&](int32_t rank) {
      save({ranks[rank]}, history, [&](StoredTensor whole) {
        StoredTensor share =
            cutBox(whole, rank < 2 ? boxes[rank] : Box{{0, 0}, {0, 0}});
        whole.data.storage = *distributeBySelections(whole, selections, share);
        return whole;
      });
    });
    expectSaved(history, 1.04);
    EXPECT_EQ(ranks.sentBytes < 10'000, boxes[0].sizes[1] == columns);
  }
  EXPECT_THAT(errorOf(distributeBySelections(matrixOf(history[0]), {{}}, {})),
              HasSubstr("hold 0 of its 281903 elements"));
}

TEST(Deltas, AnyChangedByteGivesAnError) {
  constexpr int64_t size = 9000;
  std::vector<Words> history = makeHistory(2, size);
  StoredTensor base = tensorOf("w", BallastElementU16, {size}, history[0]);
  std::string data, delta(sizeof(DeltaPiece), '\0');
  DeltaPiece piece =
      encodePiece(std::as_bytes(std::span(history[1])),
                  std::as_bytes(std::span(history[0])), base.element, data);
  std::memcpy(delta.data(), &piece, sizeof(piece));
  delta += data;

  auto decodes = [&](const std::string &bytes) {
    Words found(size);
    Result<> read = (*addDelta(base, storageOf(bytes), 1))
                        ->read(0, std::as_writable_bytes(std::span(found)));
    EXPECT_TRUE(!read || found == history[1]);
    return static_cast<bool>(read);
  };
  EXPECT_TRUE(decodes(delta));
  for (size_t at = 0; at < delta.size(); ++at) {
    for (int bits : {0x01, 0x80}) {
      std::string changed = delta;
      changed[at] = static_cast<char>(changed[at] ^ bits);
      EXPECT_FALSE(decodes(changed)) << at;
    }
  }
  EXPECT_THAT(errorOf(addDelta(base, storageOf(delta), 1 << 20)),
              HasSubstr("malformed"));
  for (int depth = 0; depth < maxDeltaDepth; ++depth)
    base.data.storage = *addDelta(base, storageOf(delta), 1);
  EXPECT_THAT(errorOf(addDelta(base, storageOf(delta), 1)),
              HasSubstr("a chain of more than 8 deltas"));
}

} // namespace
