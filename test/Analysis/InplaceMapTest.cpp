//===- InplaceMapTest.cpp - Chains, checkpoints and compression -----------===//

#include "ballast/Analysis/InplaceMap.h"

#include "mlir/IR/Block.h"
#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/Sequence.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

using namespace mlir;
using namespace ballast;
using testing::ElementsAre;
using testing::IsEmpty;

namespace {
using Numbers = std::vector<unsigned>;

/// Speaks of values by number, so that failures are readable.
class InplaceMapTest : public testing::Test {
protected:
  bool add(unsigned original, unsigned replacement) {
    return succeeded(map.add(value(original), value(replacement)));
  }

  void addChain(unsigned first, unsigned last) {
    for (unsigned link : llvm::seq(first, last))
      ASSERT_TRUE(add(link, link + 1));
  }

  unsigned lookup(unsigned start) { return number(map.lookup(value(start))); }

  Numbers replacedSince(InplaceMap::Checkpoint checkpoint) {
    Numbers numbers;
    for (Value replaced : map.getReplacedSince(checkpoint))
      numbers.push_back(number(replaced));
    return numbers;
  }

  InplaceMap map;

private:
  Value value(unsigned number) {
    while (block.getNumArguments() <= number)
      block.addArgument(NoneType::get(&context), UnknownLoc::get(&context));
    return block.getArgument(number);
  }

  static unsigned number(Value value) {
    return cast<BlockArgument>(value).getArgNumber();
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  Block block;
};

/// The same contract with no compression and no log: a checkpoint is a copy.
struct Model {
  std::vector<std::pair<unsigned, unsigned>> links;

  /// A link starts where a chain ended, but may lead into an older chain.
  unsigned lookup(unsigned value) const {
    for (auto [from, to] : links)
      if (from == value)
        return lookup(to);
    return value;
  }

  bool add(unsigned original, unsigned replacement) {
    if (lookup(original) == lookup(replacement))
      return false;
    links.emplace_back(lookup(original), replacement);
    return true;
  }

  Numbers replacedSince(const Model &earlier) const {
    Numbers numbers;
    for (auto [from, to] : llvm::drop_begin(links, earlier.links.size()))
      numbers.push_back(from);
    return numbers;
  }
};
} // namespace

TEST_F(InplaceMapTest, ValueThatNothingReplacedIsItself) {
  ASSERT_TRUE(add(0, 1));
  EXPECT_EQ(lookup(2), 2U);
}

TEST_F(InplaceMapTest, EveryLinkLeadsToTheEnd) {
  addChain(0, 3);
  for (unsigned link : {0, 1, 2, 3})
    EXPECT_EQ(lookup(link), 3U);
}

TEST_F(InplaceMapTest, AddExtendsTheChainFromAnyLink) {
  ASSERT_TRUE(add(0, 1));
  ASSERT_TRUE(add(0, 2));
  EXPECT_EQ(lookup(1), 2U);
}

TEST_F(InplaceMapTest, RefusesCyclesAndRecordsNothing) {
  addChain(0, 3);
  InplaceMap::Checkpoint before = map.checkpoint();
  EXPECT_FALSE(add(7, 7));
  EXPECT_FALSE(add(3, 0));
  EXPECT_FALSE(add(0, 2));
  EXPECT_THAT(replacedSince(before), IsEmpty());
  EXPECT_EQ(lookup(0), 3U);
}

TEST_F(InplaceMapTest, NestedCheckpointsUnwindOneAtATime) {
  addChain(0, 1);
  InplaceMap::Checkpoint outer = map.checkpoint();
  addChain(1, 2);
  InplaceMap::Checkpoint inner = map.checkpoint();
  addChain(2, 3);
  map.restore(inner);
  EXPECT_EQ(lookup(0), 2U);
  map.restore(outer);
  EXPECT_EQ(lookup(0), 1U);
}

TEST_F(InplaceMapTest, OneCheckpointServesSiblingBranches) {
  InplaceMap::Checkpoint fork = map.checkpoint();
  for (unsigned branch : {1, 2}) {
    ASSERT_TRUE(add(0, branch));
    EXPECT_EQ(lookup(0), branch);
    map.restore(fork);
    EXPECT_EQ(lookup(0), 0U);
  }
}

TEST_F(InplaceMapTest, RestoreUndoesCompression) {
  addChain(0, 2);
  InplaceMap::Checkpoint before = map.checkpoint();
  addChain(2, 4);
  ASSERT_EQ(lookup(0), 4U);
  map.restore(before);
  EXPECT_EQ(lookup(0), 2U);
  EXPECT_EQ(lookup(1), 2U);
}

TEST_F(InplaceMapTest, ReplacedSinceIsOldestFirstWithoutShortcuts) {
  addChain(0, 2);
  InplaceMap::Checkpoint before = map.checkpoint();
  ASSERT_TRUE(add(5, 6));
  ASSERT_TRUE(add(0, 3));
  ASSERT_EQ(lookup(0), 3U);
  EXPECT_THAT(replacedSince(before), ElementsAre(5, 2));
}

TEST_F(InplaceMapTest, OnlyTheFirstLookupOfAChainChangesIt) {
  addChain(0, 8);
  InplaceMap::Checkpoint uncompressed = map.checkpoint();
  lookup(0);
  InplaceMap::Checkpoint compressed = map.checkpoint();
  lookup(0);
  EXPECT_NE(compressed, uncompressed);
  EXPECT_EQ(map.checkpoint(), compressed);
}

TEST_F(InplaceMapTest, MillionLinksNeedNoStack) {
  constexpr unsigned length = 1'000'000;
  addChain(0, length / 2);
  InplaceMap::Checkpoint half = map.checkpoint();
  addChain(length / 2, length);
  EXPECT_EQ(lookup(0), length);
  EXPECT_FALSE(add(length, 0));
  map.restore(half);
  EXPECT_EQ(lookup(0), length / 2);
}

TEST_F(InplaceMapTest, StopsAtACheckpointThatWasRestoredAway) {
  InplaceMap::Checkpoint start = map.checkpoint();
  addChain(0, 1);
  InplaceMap::Checkpoint later = map.checkpoint();
  map.restore(start);
  EXPECT_DEATH(map.restore(later), "the checkpoint is still valid");
}

TEST_F(InplaceMapTest, AgreesWithANaiveModel) {
  constexpr unsigned values = 24;
  InplaceMap::Checkpoint empty = map.checkpoint();
  for (unsigned seed : llvm::seq(100U)) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    std::mt19937 random(seed);
    map.restore(empty);
    Model model;
    std::vector<std::pair<InplaceMap::Checkpoint, Model>> saved = {
        {empty, model}};
    for (int step = 0; step < 300; ++step) {
      unsigned first = random() % values, second = random() % values;
      unsigned action = random() % 10;
      size_t level = random() % saved.size();
      if (action < 4) {
        ASSERT_EQ(add(first, second), model.add(first, second));
      } else if (action < 7) {
        ASSERT_EQ(lookup(first), model.lookup(first));
      } else if (action < 9) {
        saved.emplace_back(map.checkpoint(), model);
      } else {
        saved.resize(level + 1);
        map.restore(saved.back().first);
        model = saved.back().second;
      }
      ASSERT_EQ(replacedSince(saved[level].first),
                model.replacedSince(saved[level].second));
    }
  }
}
