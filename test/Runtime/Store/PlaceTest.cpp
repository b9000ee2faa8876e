//===- PlaceTest.cpp - Where tags and parameters are kept -----------------===//

#include "test/Runtime/Chunks.h"

#include <cstring>
#include <unistd.h>

using namespace ballast::test;

namespace {

constexpr int64_t count = 2 * chunk;

enum Tag { Host, Second, Device, Disk, Digests };

Module model() {
  return {{parameter("w", {count}), parameter("b", {2})},
          {tag("host", {0}), tag("second", {0, 1}),
           tagOn("device", "device", {0}), tagOn("disk", "disk", {0}),
           tag("digests", {0}, true)}};
}

class PlaceTest : public OnEachTarget {
protected:
  void SetUp() override {
    ASSERT_EQ(harness.write("w", {count}, iota(count)), "");
    ASSERT_EQ(harness.write("b", {2}, iota(2)), "");
  }

  std::string setBudget(BallastPlace place, int64_t bytes) const {
    return messageOf(ballastStoreSetTagBudget(harness.store, place, bytes));
  }

  std::string setFolder(const char *path) const {
    return messageOf(ballastStoreSetTagFolder(harness.store, path));
  }

  void release() const {
    ASSERT_EQ(messageOf(ballastStoreReleaseParameters(harness.store)), "");
  }

  Harness harness{GetParam(), model()};
};
INSTANTIATE_ON_EACH_TARGET(PlaceTest);

TEST_P(PlaceTest, AnOpPastTheBudgetChangesNothing) {
  ASSERT_EQ(setBudget(BallastPlaceHost, 2 * chunkBytes + 8), "");
  ASSERT_EQ(harness.backup(Host), "");
  ASSERT_EQ(harness.backup(Second), "");
  writeRange(harness, 0, 0, {-1});
  EXPECT_THAT(harness.backup(Host), HasSubstr("needs 66 more bytes"));
  fillChunk(harness, 0, 0);
  EXPECT_EQ(harness.backup(Host),
            "backup of tag 'host' needs 262144 more bytes on the host, but "
            "tags hold 524296 of a budget of 524296; drop a tag or raise the "
            "budget");
  EXPECT_EQ(harness.backup(Disk), "");
  EXPECT_THAT(harness.copy(Disk, Host), StartsWith("copy to tag 'host' needs"));
  ASSERT_EQ(harness.restore(Host), "");
  EXPECT_EQ(harness.read("w"), iota(count));

  ASSERT_EQ(harness.drop(Second), "");
  writeRange(harness, 0, 0, {-1});
  EXPECT_EQ(harness.backup(Host), "");
}

TEST_P(PlaceTest, OnlyADenseBackupFromAGpuNeedsASecondBuffer) {
  ASSERT_EQ(setBudget(BallastPlaceHost, 2 * chunkBytes), "");
  ASSERT_EQ(harness.backup(Host), "");
  fillChunk(harness, 0, 1);
  if (GetParam() == Target::Cuda) {
    EXPECT_THAT(harness.backup(Host),
                AllOf(HasSubstr("needs 262144 more bytes"),
                      HasSubstr("overwrite_in_place")));
    Values kept(count);
    ASSERT_EQ(harness.peek(Host, 0, kept), "");
    EXPECT_EQ(kept, iota(count));
    ballastStoreOverwriteInPlace(harness.store, true);
  }
  EXPECT_EQ(harness.backup(Host), "");
}

TEST_P(PlaceTest, EachPlaceHasItsOwnBudget) {
  ASSERT_EQ(setBudget(BallastPlaceDevice, 0), "");
  ASSERT_EQ(setBudget(BallastPlaceDisk, 1), "");
  EXPECT_THAT(harness.backup(Device), HasSubstr("bytes on the device"));
  EXPECT_THAT(harness.backup(Disk), HasSubstr("bytes on disk"));
  EXPECT_FALSE(harness.hasBackup(Disk));
  EXPECT_EQ(harness.backup(Host), "");
  ASSERT_EQ(setBudget(BallastPlaceDevice, -1), "");
  EXPECT_EQ(harness.backup(Device), "");
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
  EXPECT_EQ(setBudget(BallastPlace(3), 0), "there is no place number 3");
}

TEST_P(PlaceTest, ADiskTagLeavesNoFileAndReportsAMissingFolder) {
  std::string folder = testing::TempDir() + "ballast-XXXXXX";
  ASSERT_TRUE(mkdtemp(folder.data()));
  ASSERT_EQ(setFolder(folder.c_str()), "");
  ASSERT_EQ(harness.backup(Disk), "");
  ASSERT_EQ(rmdir(folder.c_str()), 0);
  EXPECT_THAT(setFolder(folder.c_str()), HasSubstr("it is not a folder"));
  EXPECT_THAT(setFolder(nullptr), HasSubstr("it is not a folder"));

  writeRange(harness, 0, 0, {-1});
  ASSERT_EQ(harness.backup(Host), "");
  EXPECT_THAT(harness.copy(Host, Disk),
              AllOf(HasSubstr(folder), HasSubstr("No such file")));
  ASSERT_EQ(harness.restore(Disk), "");
  EXPECT_EQ(harness.read("w"), iota(count));
}

TEST_P(PlaceTest, ReleasedParametersComeBackFromAnyPlace) {
  for (Tag tag : {Host, Device, Disk}) {
    ASSERT_EQ(harness.backup(tag), "");
    release();
    release();
    EXPECT_EQ(harness.readError("w"), "the memory of parameter 'w' was "
                                      "released; restore it from a tag first");
    ASSERT_EQ(
        messageOf(ballastStoreRestore(harness.store, tag == Host     ? "host"
                                                     : tag == Device ? "device"
                                                                     : "disk")),
        "");
    EXPECT_EQ(harness.read("w"), iota(count));
  }
  EXPECT_THAT(harness.readError("b"), HasSubstr("released"));
  ASSERT_EQ(harness.write("b", {2}, {3, 4}), "");
  EXPECT_THAT(harness.read("b"), ElementsAre(3, 4));
}

TEST_P(PlaceTest, NothingReadsAReleasedParameter) {
  ASSERT_EQ(harness.backup(Host), "");
  ASSERT_EQ(harness.backup(Digests), "");
  release();
  EXPECT_THAT(harness.backup(Host), HasSubstr("released"));
  EXPECT_THAT(harness.restore(Digests), HasSubstr("released"));
  EXPECT_THAT(harness.call([](BallastCall *call) {
    ballastRefRequire(call, ballastRefGet(call, 0));
  }),
              HasSubstr("released"));
  BallastTensor shown{};
  ASSERT_EQ(messageOf(ballastStorePeek(harness.store, "host", "w", &shown)),
            "");
  EXPECT_EQ(valuesOf(shown), iota(count));
  EXPECT_EQ(restoreMoves(harness, Host), 2 * chunkBytes);
}

TEST_P(PlaceTest, AProgramAgreesWithTheStoreOnATagsPlace) {
  Module other{{parameter("w", {count})}, {tagOn("disk", "host", {0})}};
  EXPECT_EQ(harness.load(other),
            "tag 'host' is on disk in the declaration, but on the host in the "
            "store");
  other.tags = {tagOn("tape", "new", {0})};
  EXPECT_EQ(harness.load(other),
            "invalid manifest: tag 'new' has the unknown place 'tape'");
}

TEST_P(PlaceTest, RefusesBucketsThatMakeNoLayout) {
  for (const char *buckets : {"[[2]]", "[[0],[0]]", "[[-1]]", "[0]", "1"}) {
    std::string manifest =
        model()
            .manifest(GetParam())
            .insert(1, std::string(R"("buckets":)") + buckets + ",");
    BallastProgram *program = nullptr;
    EXPECT_THAT(messageOf(ballastProgramLoad(harness.store, manifest.c_str(),
                                             nullptr, &program)),
                StartsWith("invalid manifest: "))
        << buckets;
  }
}

/// "w" is in the test's own memory.
class BoundTest : public testing::Test {
protected:
  std::string bind(const char *name, void *data, int64_t size,
                   bool reportsWrites = true) const {
    BallastTensor tensor{BallastElementI32, 1, &size, data};
    return messageOf(
        ballastStoreBind(harness.store, name, &tensor, reportsWrites));
  }

  std::string mark(int64_t offset, int64_t bytes) const {
    return messageOf(
        ballastStoreMarkWritten(harness.store, "w", offset, bytes));
  }

  void bindAndBackUp(bool reportsWrites) {
    ASSERT_EQ(bind("w", w.data(), count, reportsWrites), "");
    ASSERT_EQ(backupMoves(harness, Host), 2 * chunkBytes);
  }

  Values w = iota(count);
  Harness harness{Target::Host, model()};
};

TEST_F(BoundTest, MovesOnlyWhatWasReported) {
  bindAndBackUp(true);
  EXPECT_EQ(restoreMoves(harness, Host), 0);
  w.back() = -1;
  ASSERT_EQ(mark(4 * count - 4, 4), "");
  EXPECT_EQ(restoreMoves(harness, Host), chunkBytes);
  EXPECT_EQ(w, iota(count));
  EXPECT_THAT(mark(4 * count, 1), StartsWith("cannot mark 1 bytes"));
  EXPECT_THAT(mark(-1, 1), StartsWith("cannot mark"));
  EXPECT_THAT(mark(1, INT64_MAX), StartsWith("cannot mark"));
}

TEST_F(BoundTest, OneReportCoversAllThatIsTrainable) {
  Values frozen = iota(2);
  ASSERT_EQ(harness.load({{parameter("w", {count}),
                           parameter("frozen", {2}, R"("trainable":false)")},
                          {tag("both", {0, 1})}}),
            "");
  ASSERT_EQ(bind("w", w.data(), count), "");
  ASSERT_EQ(bind("frozen", frozen.data(), 2), "");
  ASSERT_EQ(harness.backup(0), "");
  w.front() = w.back() = frozen.back() = -1;
  ballastStoreMarkTrained(harness.store);
  EXPECT_EQ(restoreMoves(harness, 0), 2 * chunkBytes);
  EXPECT_EQ(w, iota(count));
}

TEST_F(BoundTest, UnwatchedMemoryCountsAsChanged) {
  bindAndBackUp(false);
  w.front() = w.back() = -1;
  EXPECT_EQ(restoreMoves(harness, Host), 2 * chunkBytes);
  w.back() = -1;
  EXPECT_EQ(restoreMoves(harness, Host), chunkBytes);
  w.front() = -1;
  ASSERT_EQ(messageOf(ballastStoreRestore(harness.store, "host")), "");
  EXPECT_EQ(w, iota(count));
}

TEST_F(BoundTest, CheckingFindsAWriteThatWasNotReported) {
  bindAndBackUp(true);
  ballastStoreCheckSkipped(harness.store, true);
  EXPECT_EQ(restoreMoves(harness, Host), 0);
  w.back() = -1;
  EXPECT_THAT(harness.restore(Host),
              StartsWith("restore of tag 'host' would skip parameter 'w', "
                         "which has changed between bytes 262144 and 524288"));
  EXPECT_EQ(restoreMoves(harness, Host), chunkBytes);
  EXPECT_EQ(w, iota(count));

  w.front() = -1;
  EXPECT_THAT(harness.backup(Host), HasSubstr("between bytes 0 and 262144"));
  EXPECT_EQ(backupMoves(harness, Host), chunkBytes);
}

TEST_F(BoundTest, KeepsItsAddressThroughSwapsAndReleases) {
  bindAndBackUp(true);
  EXPECT_EQ(harness.call([&](BallastCall *call) {
    BallastRef *variable = ballastRefCreate(call, 4, 1, &count);
    harness.storeTo(call, variable, iota(count, 1));
    ballastRefSwap(call, ballastRefGet(call, 0), variable);
  }),
            "");
  EXPECT_EQ(w, iota(count, 1));
  ASSERT_EQ(messageOf(ballastStoreReleaseParameters(harness.store)), "");
  EXPECT_EQ(harness.readError("w"), "");
  ASSERT_EQ(harness.restore(Host), "");
  EXPECT_EQ(w, iota(count));
}

TEST_F(BoundTest, ANewBindingIsANewValue) {
  bindAndBackUp(true);
  Values other = iota(count, 1);
  ASSERT_EQ(bind("w", other.data(), count), "");
  EXPECT_EQ(restoreMoves(harness, Host), 2 * chunkBytes);
  EXPECT_EQ(other, iota(count));
  EXPECT_EQ(bind("b", w.data(), 2), "");
}

TEST_F(BoundTest, ACallSeesMisalignedMemoryAligned) {
  bindAndBackUp(true);
  std::vector<int32_t> memory(count + 1);
  char *odd = reinterpret_cast<char *>(memory.data()) + 1;
  ASSERT_EQ(bind("w", odd, count), "");
  ASSERT_EQ(messageOf(ballastStoreRestore(harness.store, "host")), "");
  // What a call has written counts even if the call then fails.
  EXPECT_THAT(harness.call([&](BallastCall *call) {
    BallastRef *ref = ballastRefGet(call, 0);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(ballastRefData(call, ref)) % 4, 0U);
    EXPECT_EQ(harness.loadFrom(call, ref, count), iota(count));
    harness.storeTo(call, ref, iota(count, 1));
    ballastCallFail(call, "here", "given up");
  }),
              HasSubstr("given up"));
  EXPECT_EQ(std::memcmp(odd, iota(count, 1).data(), 4 * count), 0);
}

TEST_F(BoundTest, RefusesMemoryThatDoesNotFit) {
  bindAndBackUp(true);
  EXPECT_THAT(bind("b", &w[count - 2], 2),
              HasSubstr("overlaps that of parameter 'w'"));
  Values b(3);
  EXPECT_THAT(bind("b", b.data(), 3), HasSubstr("parameter 'b'"));
  EXPECT_THAT(bind("b", nullptr, 2), HasSubstr("parameter 'b'"));
}

} // namespace
