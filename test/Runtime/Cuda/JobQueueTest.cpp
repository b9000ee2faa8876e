//===- JobQueueTest.cpp - Merged launches keep the program's order --------===//

#include "Runtime/API/JobTable.h"
#include "test/Runtime/CudaSetting.h"
#include "test/Runtime/Harness.h"

#include <array>
#include <bit>
#include <random>

using namespace ballast::test;
using ballast::runtime::HostKernel;
using ballast::runtime::jobThreads;

namespace {

/// Folds the sum of one range into each element of another, in a way that shows
/// the order of any two jobs that conflict.
struct Mix {
  void run() const {
    uint32_t sum = 1;
    for (int64_t at = 0; at < sourceCount; ++at)
      sum += source[at];
    for (int64_t at = 0; at < targetCount; ++at)
      target[at] = 31 * target[at] + sum;
  }

  const uint32_t *source;
  int64_t sourceCount;
  uint32_t *target;
  int64_t targetCount;
};
using Words = std::array<int64_t, 4>;

/// Each job has one block, whose first thread does the work.
void runMixes(const int64_t *table, const int64_t *index, int64_t count,
              int64_t block, int64_t thread, int64_t phase, void *shared) {
  if (thread != 0)
    return;
  int64_t record = index[2 * block + 1];
  do {
    Words words;
    std::copy_n(table + record + 1, words.size(), words.begin());
    std::bit_cast<Mix>(words).run();
    record = table[record];
  } while (record != 0);
}

constexpr HostKernel mixKernel = {"a host's kernel", runMixes, 1, 0};

int32_t queue(BallastCall *call, Mix mix, bool isSerial = false,
              int64_t blocks = 1) {
  auto words = std::bit_cast<Words>(mix);
  const uint32_t *ranges[] = {mix.source, mix.source + mix.sourceCount,
                              mix.target, mix.target + mix.targetCount};
  return ballastCudaQueueJob(call, mixKernel.magic,
                             isSerial ? "serial" : "parallel",
                             isSerial ? 1 : jobThreads, blocks, words.size(),
                             words.data(), 1, 1, static_cast<void *>(ranges));
}

class JobQueueTest : public testing::Test {
protected:
  static constexpr int64_t count = 256;

  void SetUp() override { reset(); }
  void reset(const std::string &failingCall = "") {
    resetCudaDouble("", /*opaque=*/false);
    harness.emplace(Target::Cuda);
    resetCudaDouble("", /*opaque=*/false);
    ASSERT_EQ(harness->load({{parameter("w", {count})}}), "");
    ASSERT_EQ(harness->write("w", {count}, iota(count)), "");
    resetCudaDouble(failingCall, /*opaque=*/false);
  }

  std::string call(const std::function<void(BallastCall *, uint32_t *)> &body) {
    return harness->call([&](BallastCall *call) {
      body(call, static_cast<uint32_t *>(
                     ballastRefData(call, ballastRefGet(call, 0))));
    });
  }
  static int64_t launches() { return cudaDoubleCalls("cudaLaunchKernel"); }

  std::optional<Harness> harness;
};

TEST_F(JobQueueTest, RandomJobsGiveWhatTheirOrderGives) {
  Values expected = iota(count);
  auto *plain = reinterpret_cast<uint32_t *>(expected.data());
  for (unsigned seed = 1; seed <= 200; ++seed) {
    std::mt19937 random(seed);
    auto pick = [&] {
      auto size = static_cast<int64_t>(random() % (random() % 16 ? 4 : count));
      return std::pair(random() % (count - size), size);
    };
    auto body = [&](BallastCall *call, uint32_t *w) {
      for (int job = 0; job < 100; ++job) {
        auto [source, sourceCount] = pick();
        auto [target, targetCount] = pick();
        Mix{plain + source, sourceCount, plain + target, targetCount}.run();
        queue(call, {w + source, sourceCount, w + target, targetCount},
              /*isSerial=*/random() % 3 < seed % 4);
      }
    };
    ASSERT_EQ(call(body), "");
    ASSERT_EQ(harness->read("w"), expected) << "seed " << seed;
  }
}

TEST_F(JobQueueTest, SlicesOfOneBufferShareALaunch) {
  auto body = [](BallastCall *call, uint32_t *w) {
    queue(call, {w, 0, w, count});
    for (int64_t at = 1; at < count; ++at)
      queue(call, {w, 1, w + at, 1});
  };
  ASSERT_EQ(call(body), "");
  EXPECT_EQ(launches(), 2);
  EXPECT_EQ(cudaDoubleCalls("cudaMemcpyAsync"), 1);
}

TEST_F(JobQueueTest, AFreedTemporaryDoesNotOrderJobs) {
  auto body = [](BallastCall *call, uint32_t *w) {
    for (int64_t at = 0; at < count; ++at) {
      auto *room =
          static_cast<uint32_t *>(ballastAllocate(call, 4, 0, nullptr));
      queue(call, {w + at, 1, room, 1});
      queue(call, {room, 1, w + at, 1});
      ballastFree(call, room);
    }
  };
  ASSERT_EQ(call(body), "");
  EXPECT_EQ(launches(), 2);
  int64_t allocations = cudaDoubleCalls("cudaMalloc");
  ASSERT_EQ(call(body), "");
  EXPECT_EQ(cudaDoubleCalls("cudaMalloc"), allocations);
}

TEST_F(JobQueueTest, AChainTakesOneLaunchForEachFullQueue) {
  Values expected = iota(count);
  auto *plain = reinterpret_cast<uint32_t *>(expected.data());
  auto body = [&](BallastCall *call, uint32_t *w) {
    for (int64_t job = 0; job < int64_t{12} * 32768; ++job) {
      Mix{plain + (job % count), 1, plain, 1}.run();
      queue(call, {w + (job % count), 1, w, 1}, /*isSerial=*/true);
    }
  };
  ASSERT_EQ(call(body), "");
  EXPECT_EQ(launches(), 12);
  EXPECT_EQ(harness->read("w"), expected);
}

TEST_F(JobQueueTest, JobsBeforeAFailureStillRun) {
  auto body = [](BallastCall *call, uint32_t *w) {
    queue(call, {w, 0, w + 1, 1});
    queue(call, {w, 0, w, 1}, /*isSerial=*/false, int64_t{1} << 31);
  };
  EXPECT_THAT(call(body), HasSubstr("2147483648 blocks of threads"));
  EXPECT_EQ(harness->read("w")[1], 32);
}

TEST_F(JobQueueTest, EachFailureIsReportedAndLeavesNoJob) {
  auto body = [](BallastCall *call, uint32_t *w) {
    if (queue(call, {w, 1, w + 1, 1}) == 0)
      queue(call, {w + 1, 1, w + 2, 1}, /*isSerial=*/true);
  };
  for (std::string failing :
       {"cudaMalloc:1", "cudaLibraryLoadData:1", "cudaLibraryGetKernel:2",
        "cudaMemcpyAsync:1", "cudaLaunchKernel:1", "cudaLaunchKernel:2",
        "cudaStreamSynchronize:1"}) {
    SCOPED_TRACE(failing);
    reset(failing);
    EXPECT_THAT(call(body), HasSubstr(failing.substr(0, failing.find(':'))));
    EXPECT_EQ(cudaDoubleQueuedWork(), 0);
    ASSERT_EQ(harness->write("w", {count}, Values(count)), "");
    ASSERT_EQ(call(body), "");
    Values values = harness->read("w");
    values.resize(4);
    EXPECT_THAT(values, ElementsAre(0, 1, 2, 0));
  }
  resetCudaDouble();
}

} // namespace
