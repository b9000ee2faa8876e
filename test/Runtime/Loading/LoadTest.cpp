//===- LoadTest.cpp - Loads and snapshots ---------------------------------===//

#include "test/Runtime/CudaDouble/CudaDouble.h"
#include "test/Runtime/Sources.h"

using namespace ballast::test;

namespace {

constexpr int64_t count = 3 * chunk + 5;

Values changed(Values values, int64_t index) {
  values[index] = -1;
  return values;
}

const Module model{
    {parameter("w", {count}, R"("aliases":["tied"])"), parameter("b", {2})},
    {tag("a", {0, 1}), tag("b", {0, 1}), tagOn("device", "device", {0, 1}),
     tagOn("disk", "disk", {0, 1}), tag("hash", {0, 1}, true),
     tag("onlyB", {1})}};

class LoadTest : public OnEachTarget {
protected:
  void SetUp() override {
    ASSERT_EQ(load(harness, nullptr, sources(iota(count))), "");
  }
  static std::vector<Source> sources(const Values &w) {
    return {{"w", {count}, w}, {"b", {2}, {1, 2}}};
  }

  Harness harness{GetParam(), model};
};
INSTANTIATE_ON_EACH_TARGET(LoadTest);

using FreshLoadTest = OnEachTarget;
INSTANTIATE_ON_EACH_TARGET(FreshLoadTest);

TEST_P(FreshLoadTest, LoadsOneHugeTensorAndManySmallOnes) {
  // Larger than the staging buffer, which has to stay bounded.
  constexpr int64_t huge = 70 * chunk + 3;
  Module module{{parameter("huge", {-1})}};
  std::vector<Source> sources = {{"huge", {huge}, iota(huge)}};
  for (int32_t index = 0; index < 300; ++index) {
    std::string name = "small" + std::to_string(index);
    module.parameters.push_back(parameter(name, {index % 7, -1}));
    sources.push_back({name, {index % 7, 3}, iota(index % 7 * 3, index)});
  }
  Harness harness(GetParam(), module);
  ASSERT_EQ(load(harness, nullptr, sources), "");
  for (const Source &source : sources)
    EXPECT_TRUE(harness.read(source.name.c_str()) == source.values)
        << source.name;
  EXPECT_EQ(cudaDoublePinnedBytes(), 0);
  EXPECT_THAT(load(harness, nullptr, {{"huge", {1}, {0}}}),
              HasSubstr("its first value fixed its shape"));
}

TEST(HostLoadTest, TheReaderWritesToTheParameterItself) {
  Harness harness(Target::Host, {{parameter("w", {4}, R"("signless":true)")}});
  int64_t size = 4;
  BallastSource source{"w", BallastElementU32, 1, &size, nullptr, nullptr, {}};
  void *written = nullptr;
  auto read = [](void *context, int64_t, int64_t, int64_t bytes,
                 void *target) -> const char * {
    *static_cast<void **>(context) = std::memset(target, 0, bytes);
    return nullptr;
  };
  ASSERT_EQ(messageOf(ballastStoreLoad(harness.store, nullptr, &source, 1, read,
                                       static_cast<void *>(&written))),
            "");
  BallastTensor value{};
  ASSERT_EQ(messageOf(ballastStoreRead(harness.store, "w", &value)), "");
  EXPECT_EQ(value.data, written);
  EXPECT_EQ(value.element, BallastElementU32);
  EXPECT_TRUE(ballastStoreParameter(harness.store, 0).signless);
}

TEST_P(LoadTest, ASourceThatDoesNotFitChangesNothing) {
  auto refusal = [&](const Source &bad, const char *tag = nullptr) {
    return load(harness, tag, {{"w", {count}, Values(count)}, bad});
  };
  EXPECT_THAT(refusal({"c", {2}}), HasSubstr("no parameter 'c'"));
  EXPECT_THAT(refusal({"b", {3}}), HasSubstr("the shapes differ"));
  EXPECT_THAT(
      refusal({.name = "b", .shape = {2}, .element = BallastElementF32}),
      HasSubstr("the element types differ"));
  EXPECT_EQ(refusal({"tied", {count}}),
            "sources 'w' and 'tied' are both for parameter 'w'");
  EXPECT_THAT(refusal({"b", {2}, {}, "[1, 2]"}), HasSubstr("not a table"));
  EXPECT_THAT(refusal({"b", {2}, {}, "", 7}, "a"), HasSubstr("only a digest"));
  EXPECT_THAT(refusal({"b", {2}}, "onlyB"),
              HasSubstr("does not cover parameter 'w'"));
  EXPECT_THAT(refusal({"b", {2}}, "none"), HasSubstr("no tag 'none'"));
  EXPECT_EQ(harness.read("w"), iota(count));
}

TEST_P(LoadTest, AFailedReadLeavesTheParameterUnreadable) {
  ASSERT_EQ(backup(harness, "a"), "");
  Source bad{.name = "w",
             .shape = {count},
             .values = Values(count),
             .badByte = 2 * chunkBytes};
  EXPECT_THAT(
      load(harness, nullptr, {bad}),
      StartsWith("cannot load 'w': the file is truncated (reading bytes "));
  EXPECT_THAT(harness.readError("w"), HasSubstr("unreadable"));
  EXPECT_THAT(harness.read("b"), ElementsAre(1, 2));
  ASSERT_EQ(restore(harness, "a"), "");
  EXPECT_EQ(harness.read("w"), iota(count));
}

TEST_P(LoadTest, AFailedReadSpoilsTheParametersThatWereFinishedToo) {
  Source bad{.name = "w",
             .shape = {count},
             .values = Values(count),
             .badByte = 2 * chunkBytes};
  EXPECT_THAT(load(harness, nullptr, {{"b", {2}, {3, 4}}, bad}),
              HasSubstr("truncated"));
  EXPECT_THAT(harness.readError("b"), HasSubstr("unreadable"));
}

TEST_P(LoadTest, LoadsReleasedParameters) {
  ASSERT_EQ(messageOf(ballastStoreReleaseParameters(harness.store)), "");
  EXPECT_THAT(load(harness, "a", {{"b", {2}, {3, 4}}}), HasSubstr("released"));
  ASSERT_EQ(load(harness, "a", sources(iota(count, 1))), "");
  ASSERT_EQ(load(harness, nullptr, {{"b", {2}, {3, 4}}}), "");
  EXPECT_THAT(harness.read("b"), ElementsAre(3, 4));
  EXPECT_THAT(harness.readError("w"), HasSubstr("released"));
  ASSERT_EQ(restore(harness, "a"), "");
  EXPECT_EQ(harness.read("w"), iota(count, 1));
}

TEST_P(LoadTest, ATagTakesItsSourcesAndElseTheLiveValues) {
  Values w = changed(iota(count), chunk);
  for (const char *tag : {"a", "device", "disk"}) {
    ASSERT_EQ(load(harness, tag, {{"tied", {count}, w}}), "");
    EXPECT_EQ(harness.read("w"), iota(count));
    EXPECT_EQ(peek(harness, tag, "w"), w);
    EXPECT_THAT(peek(harness, tag, "b"), ElementsAre(1, 2));
  }
  // Equal chunks have equal versions, in whatever place they are.
  EXPECT_EQ(restoreMoves(harness, 3), chunkBytes);
  EXPECT_EQ(restoreMoves(harness, 2), 0);
  EXPECT_EQ(backupMoves(harness, 1), 0);
  EXPECT_EQ(harness.read("w"), w);
}

TEST_P(LoadTest, ATagTakesMemoryOnlyForChunksThatNoOtherHas) {
  ASSERT_EQ(backup(harness, "a"), "");
  int64_t held = harness.stats().snapshotPeakBytes;
  ASSERT_EQ(harness.write("w", {count}, Values(count)), "");
  // One chunk becomes a delta, and one is dense.
  Values w = changed(iota(count), 0);
  std::fill_n(&w[chunk], chunk, -1);
  setBudget(harness, held + oneStepBytes + chunkBytes);
  ASSERT_EQ(load(harness, "b", sources(w)), "");
  EXPECT_EQ(harness.stats().snapshotPeakBytes,
            held + oneStepBytes + chunkBytes);
  // The live value is recognised in the same way.
  ASSERT_EQ(load(harness, nullptr, sources(iota(count))), "");
  EXPECT_EQ(restoreMoves(harness, 0), 0);
  EXPECT_NEAR(restoreMoves(harness, 1), oneStepBytes + chunkBytes, jobBytes);
  EXPECT_EQ(harness.read("w"), w);
}

TEST_P(LoadTest, ATagIsLoadedWholeOrNotAtAll) {
  ASSERT_EQ(backup(harness, "a"), "");
  std::vector<Source> other = sources(Values(count, 9));
  other.back().badByte = 0;
  EXPECT_THAT(load(harness, "a", other), HasSubstr("truncated"));
  EXPECT_THAT(load(harness, "b", other), HasSubstr("truncated"));
  setBudget(harness, 4 * count + chunkBytes);
  EXPECT_THAT(load(harness, "a", sources(Values(count, 9))),
              StartsWith("load of tag 'a' needs"));
  EXPECT_FALSE(harness.hasBackup(1));
  EXPECT_EQ(peek(harness, "a", "w"), iota(count));
  EXPECT_EQ(restoreMoves(harness, 0), 0);
}

TEST_P(FreshLoadTest, ATagFixesTheShapeOfAParameterWithNoValue) {
  int32_t one = 1;
  std::string initial = R"("initial":{"offset":0,"bytes":4,"shape":[2]})";
  Harness harness(GetParam());
  ASSERT_EQ(harness.load({{parameter("w", {-1}), parameter("i", {-1}, initial)},
                          {tag("t", {0, 1})}},
                         &one),
            "");
  EXPECT_THAT(load(harness, "t", {}), HasSubstr("'w' has no value"));
  EXPECT_THAT(load(harness, "t", {{"w", {1}, {0}}, {"i", {1}, {0}}}),
              HasSubstr("'i' has an initial value of shape [2]"));
  ASSERT_EQ(load(harness, "t", {{"w", {3}, {4, 5, 6}}}), "");
  BallastParameterInfo info = ballastStoreParameter(harness.store, 1);
  EXPECT_FALSE(info.hasValue);
  EXPECT_EQ(info.shape[0], 3);
  EXPECT_THAT(harness.readError("w"), HasSubstr("restore it from the tag"));
  EXPECT_THAT(harness.write("w", {1}, {0}), HasSubstr("fixed its shape"));
  EXPECT_THAT(harness.write("i", {1}, {0}), HasSubstr("fixed its shape"));
  ASSERT_EQ(harness.restore(0), "");
  EXPECT_THAT(harness.read("w"), ElementsAre(4, 5, 6));
  EXPECT_THAT(harness.read("i"), ElementsAre(1, 1));
}

TEST_P(LoadTest, AVerifyOnlyTagTakesDataOrDigests) {
  ASSERT_EQ(load(harness, "hash", sources(iota(count, 1))), "");
  EXPECT_THAT(restore(harness, "hash"), HasSubstr("'w' has changed"));
  auto saved = Snapshot(harness.store, false).save();
  ASSERT_EQ(backup(harness, "hash"), "");
  ASSERT_EQ(load(harness, "hash", saved["hash"]), "");
  EXPECT_THAT(restore(harness, "hash"), HasSubstr("'w' has changed"));
  ASSERT_EQ(harness.write("w", {count}, iota(count, 1)), "");
  EXPECT_EQ(restore(harness, "hash"), "");
}

TEST(ReferenceLoadTest, AgreesWithTheTunedTags) {
  Module module{{parameter("w", {count})},
                {tag("t", {0}), tag("v", {0}, true)}};
  Harness tuned(Target::Host, module);
  EXPECT_THAT(tuned.load({module.parameters, {asReference(tag("t", {0}))}}),
              HasSubstr("is the reference lowering's in the declaration"));
  Harness harness(Target::Host,
                  {module.parameters,
                   {asReference(module.tags[0]), asReference(module.tags[1])}});
  harness.isReference = true;
  ASSERT_EQ(load(tuned, "v", {{"w", {count}, iota(count)}}), "");
  ASSERT_EQ(tuned.write("w", {count}, Values(count)), "");
  std::vector<Source> digests = Snapshot(tuned.store, false).save()["v"];

  ASSERT_EQ(load(harness, "t", {{"w", {count}, iota(count)}}), "");
  ASSERT_EQ(load(harness, "v", digests), "");
  ASSERT_EQ(harness.write("w", {count}, Values(count)), "");
  EXPECT_THAT(harness.restore(1), HasSubstr("has changed"));
  ASSERT_EQ(harness.restore(0), "");
  EXPECT_EQ(peek(harness, "v", "w"), iota(count));
  ASSERT_EQ(harness.backup(1), "");

  Snapshot snapshot(harness.store, true);
  ASSERT_EQ(harness.drop(0), "");
  EXPECT_EQ(snapshot[1].first, 0);
  EXPECT_EQ(snapshot.source(1).values, iota(count));
  EXPECT_EQ(snapshot.source(2).digest, digests[0].digest);
}

TEST(ReferenceLoadTest, OneStoreHoldsBothKindsOfTag) {
  Harness harness(Target::Host,
                  {{parameter("w", {2})},
                   {tag("tuned", {0}), asReference(tag("oracle", {0}))}});
  ASSERT_EQ(harness.write("w", {2}, {1, 2}), "");
  ASSERT_EQ(backup(harness, "oracle"), "");
  ASSERT_EQ(load(harness, "tuned", {{"w", {2}, {3, 4}}}), "");
  EXPECT_THAT(messageOf(ballastStoreCopy(harness.store, "oracle", "tuned")),
              HasSubstr("only one is the reference lowering's"));
  ASSERT_EQ(restore(harness, "tuned"), "");
  EXPECT_THAT(peek(harness, "oracle", "w"), ElementsAre(1, 2));

  ASSERT_EQ(messageOf(ballastStoreReleaseParameters(harness.store)), "");
  ASSERT_EQ(restore(harness, "oracle"), "");
  EXPECT_THAT(harness.read("w"), ElementsAre(1, 2));
  ASSERT_EQ(messageOf(ballastStoreDrop(harness.store, "oracle")), "");
  EXPECT_FALSE(ballastStoreTag(harness.store, 0).hasBackup);
  ASSERT_EQ(restore(harness, "tuned"), "");
  EXPECT_THAT(harness.read("w"), ElementsAre(3, 4));
}

TEST_P(LoadTest, DescribesTags) {
  ASSERT_EQ(backup(harness, "hash"), "");
  ASSERT_EQ(ballastStoreTagCount(harness.store), 6);
  BallastTagInfo info = ballastStoreTag(harness.store, 4);
  EXPECT_STREQ(info.name, "hash");
  EXPECT_TRUE(info.verifyOnly && info.hasBackup);
  EXPECT_THAT(
      std::vector<std::string>(info.covers, info.covers + info.coverCount),
      ElementsAre("w", "b"));
  EXPECT_FALSE(ballastStoreTag(harness.store, 0).hasBackup);
  EXPECT_EQ(ballastStoreTag(harness.store, 6).name, nullptr);
}

TEST(DeclarationTest, ProgramsAddViewsButAgreeOnThemAndOnCompounds) {
  auto viewed = [](const std::string &name, int offset) {
    return parameter("w", {2, 3},
                     R"("views":[{"name":")" + name +
                         R"(","shape":[2],"strides":[3],"offset":)" +
                         std::to_string(offset) + "}]");
  };
  std::string part = parameter(
      "q.values", {4},
      R"("compound":{"name":"q","layout":"quantized","shape":[4],"axis":0})");
  Harness harness(Target::Host, {{viewed("left", 0), part}});
  ASSERT_EQ(harness.load({{viewed("right", 2), part}}), "");
  ASSERT_EQ(harness.load({{viewed("left", 0)}}), "");
  EXPECT_THAT(harness.load({{viewed("left", 1)}}), HasSubstr("other elements"));
  EXPECT_THAT(harness.load({{viewed("far", 3)}}), HasSubstr("does not fit"));
  EXPECT_THAT(harness.load({{viewed("w", 0)}}), HasSubstr("declared twice"));
  EXPECT_THAT(harness.load({{viewed("q.values", 0)}}),
              HasSubstr("a parameter in the store"));
  EXPECT_THAT(harness.load({{parameter("left", {2})}}),
              HasSubstr("a view in the store"));
  EXPECT_THAT(harness.load({{parameter("q.values", {4})}}),
              HasSubstr("differ on the sparse or quantized"));

  const BallastCompoundInfo *compound =
      ballastStoreParameter(harness.store, 0).compound;
  ASSERT_NE(compound, nullptr);
  EXPECT_STREQ(compound->layout, "quantized");
  EXPECT_EQ(compound->axis, 0);
  BallastParameterInfo info = ballastStoreParameter(harness.store, 1);
  ASSERT_EQ(info.viewCount, 2);
  EXPECT_STREQ(info.views[1].name, "right");
  EXPECT_EQ(info.views[1].offset, 2);
  EXPECT_EQ(info.views[1].strides[0], 3);
}

//===----------------------------------------------------------------------===//
// Snapshots
//===----------------------------------------------------------------------===//

class SnapshotTest : public LoadTest {
protected:
  /// Leaves each tag one chunk further from the first.
  void train() {
    int64_t at = 0;
    for (const char *tag : {"a", "device", "disk"}) {
      ASSERT_EQ(backup(harness, tag), "");
      writeRange(harness, 0, at++ * chunk, {-1});
    }
    ASSERT_EQ(backup(harness, "b"), "");
    ASSERT_EQ(backup(harness, "hash"), "");
  }
};
INSTANTIATE_ON_EACH_TARGET(SnapshotTest);

TEST_P(SnapshotTest, HasEachValueOnce) {
  train();
  Values device = changed(iota(count), 0), disk = changed(device, chunk);
  for (bool detached : {false, true}) {
    Snapshot snapshot(harness.store, detached);
    Shape firsts;
    for (int64_t index = 0; index < snapshot.count(); ++index)
      firsts.push_back(snapshot[index].first);
    EXPECT_THAT(firsts, ElementsAre(0, 1, 0, 3, 0, 1, 0, 7, 0, 9, 10, 11));
    EXPECT_STREQ(snapshot[1].parameter.aliases[0], "tied");
    auto saved = snapshot.save();
    EXPECT_EQ(saved["a"][1].values, iota(count));
    EXPECT_EQ(saved["device"][1].values, device);
    EXPECT_EQ(saved["disk"][1].values, disk);
    EXPECT_EQ(saved["b"][1].values, changed(disk, 2 * chunk));
    EXPECT_EQ(saved[""][1].values, saved["b"][1].values);
  }
  EXPECT_EQ(Snapshot(harness.store, true, /*withTags=*/false).count(), 2);
}

TEST_P(SnapshotTest, RefusesWhatItDoesNotHave) {
  ASSERT_EQ(backup(harness, "hash"), "");
  Snapshot taken(harness.store, true);
  int64_t target = 0;
  auto read = [&](int64_t index, int64_t offset) {
    return messageOf(
        ballastSnapshotRead(taken.snapshot, index, offset, 8, &target));
  };
  EXPECT_THAT(read(0, 1), HasSubstr("cannot read 8 bytes from byte 1"));
  EXPECT_THAT(read(2, 0), HasSubstr("keeps no data"));
  EXPECT_THAT(read(4, 0), HasSubstr("no entry 4"));

  ASSERT_EQ(harness.load({{parameter("new", {1})}}), "");
  BallastSnapshot *none = nullptr;
  EXPECT_THAT(
      messageOf(ballastStoreSnapshot(harness.store, true, false, &none)),
      HasSubstr("'new' has no value"));
  EXPECT_EQ(harness.write("new", {1}, {0}), "");
}

TEST_P(SnapshotTest, ADetachedOneOutlastsChangesAndTheStore) {
  train();
  auto expected = Snapshot(harness.store, false).save();
  Snapshot snapshot(harness.store, true);
  ASSERT_EQ(harness.write("w", {count}, Values(count)), "");
  for (const char *tag : {"a", "b", "device", "disk"})
    ASSERT_EQ(backup(harness, tag), "");
  ASSERT_EQ(harness.drop(0), "");
  ballastResultsRelease(std::exchange(harness.results, nullptr));
  ballastProgramRelease(std::exchange(harness.program, nullptr));
  ballastStoreRelease(std::exchange(harness.store, nullptr));
  for (const auto &[tag, saved] : snapshot.save())
    EXPECT_EQ(saved[1].values, expected[tag][1].values) << tag;
}

TEST_P(SnapshotTest, WhatOnlyItHoldsCountsInNoBudgetOrPeak) {
  int64_t bytes = 4 * count + 8;
  setBudget(harness, bytes);
  ballastStoreOverwriteInPlace(harness.store, true);
  ASSERT_EQ(backup(harness, "a"), "");
  {
    int64_t fetched = cudaDoubleBytesToHost();
    Snapshot snapshot(harness.store, true), second(harness.store, true);
    EXPECT_EQ(cudaDoubleBytesToHost(), fetched);
    for (int32_t step : {1, 2}) {
      ASSERT_EQ(harness.write("w", {count}, Values(count, step)), "");
      ASSERT_EQ(backup(harness, "a"), "");
    }
    EXPECT_EQ(snapshot.source(1).values, iota(count));
    writeRange(harness, 0, 0, {3});
    EXPECT_THAT(backup(harness, "b"), HasSubstr("raise the budget"));
  }
  EXPECT_EQ(harness.stats().snapshotPeakBytes, bytes);
  ASSERT_EQ(harness.drop(0), "");
  // Only the workspace for comparing a chunk stays.
  EXPECT_LE(cudaDoublePinnedBytes(), 160 << 10);
}

TEST_P(SnapshotTest, AResumedRunMovesAndHoldsWhatTheFirstDoes) {
  train();
  Harness resumed(GetParam(), model);
  for (const auto &[tag, saved] : Snapshot(harness.store, false).save())
    ASSERT_EQ(load(resumed, tag.empty() ? nullptr : tag.c_str(), saved), "");
  EXPECT_EQ(resumed.stats().snapshotPeakBytes,
            harness.stats().snapshotPeakBytes);
  EXPECT_EQ(resumed.restore(4), "");
  for (int64_t tag : {1, 0, 3, 2}) {
    EXPECT_EQ(restoreMoves(resumed, tag), restoreMoves(harness, tag));
    EXPECT_EQ(backupMoves(resumed, 1), backupMoves(harness, 1));
    EXPECT_EQ(resumed.read("w"), harness.read("w"));
  }
  // Each harness checks at its end that no CUDA object is left.
  ballastResultsRelease(std::exchange(harness.results, nullptr));
  ballastProgramRelease(std::exchange(harness.program, nullptr));
  ballastStoreRelease(std::exchange(harness.store, nullptr));
}

} // namespace
