//===- CudaTest.cpp - The CUDA store, on the double -----------------------===//

#include "CudaDouble/CudaDouble.h"
#include "Harness.h"

using namespace ballast::test;

namespace {

enum Tag { Actor, Old, Frozen };

Module model() {
  return {
      {parameter("a", {16}), parameter("b", {32})},
      {tag("actor", {0, 1}), tag("old", {0, 1}), tag("frozen", {0, 1}, true)}};
}

void setModel(const Harness &harness, int32_t value) {
  ASSERT_EQ(harness.write("a", {16}, Values(16, value)), "");
  ASSERT_EQ(harness.write("b", {32}, Values(32, value)), "");
}

std::string createError(const char *library) {
  BallastStore *store = nullptr;
  std::string message = messageOf(ballastStoreCreateCuda(library, &store));
  ballastStoreRelease(store);
  return message;
}

TEST(CudaTest, SaysWhyThereIsNoDevice) {
  auto because = [](const std::string &cause) {
    return AllOf(StartsWith("no CUDA device is available: "), HasSubstr(cause));
  };
  EXPECT_THAT(createError("/nonexistent/libcudart.so"),
              because("/nonexistent/libcudart.so"));
  EXPECT_THAT(createError("libm.so.6"), because("lacks cudaGetErrorString"));
  for (std::string call :
       {"cudaGetDeviceCount:1", "cudaStreamCreateWithFlags:2",
        "cudaEventCreateWithFlags:1", "cudaGetDevice:1"}) {
    resetCudaDouble(call);
    EXPECT_THAT(createError(BALLAST_CUDA_DOUBLE),
                because(call.substr(0, call.find(':')) + " failed"));
    EXPECT_EQ(cudaDoubleLiveObjects(), 0);
  }
}

TEST(CudaTest, PinsExactlyOnFirstUseAndNeverInTheSteadyState) {
  Harness harness(Target::Cuda, model());
  setModel(harness, 1);
  EXPECT_EQ(cudaDoublePinnedBytes(), 0);
  ASSERT_EQ(harness.backup(Actor), "");
  EXPECT_EQ(cudaDoublePinnedBytes(), 192);
  for (int step = 0; step < 5; ++step) {
    ASSERT_EQ(harness.copy(Actor, Old), "");
    ASSERT_EQ(harness.backup(Actor), "");
  }
  EXPECT_EQ(cudaDoubleCalls("cudaHostAlloc"), 2);

  ASSERT_EQ(harness.copy(Actor, Old), "");
  ASSERT_EQ(harness.drop(Actor), "");
  EXPECT_EQ(cudaDoublePinnedBytes(), 192);
  ASSERT_EQ(harness.drop(Old), "");
  EXPECT_EQ(cudaDoublePinnedBytes(), 0);
}

TEST(CudaTest, HashesALargeParameterThroughABoundedWindow) {
  constexpr int64_t count = 5'000'001;
  Harness harness(Target::Cuda,
                  {{parameter("a", {3}), parameter("w", {count})},
                   {tag("frozen", {0, 1}, true), tag("data", {0, 1})}});
  Values w = iota(count);
  ASSERT_EQ(harness.write("a", {3}, iota(3)), "");
  ASSERT_EQ(harness.write("w", {count}, w), "");
  ASSERT_EQ(harness.backup(0), "");
  EXPECT_EQ(cudaDoublePinnedBytes(), 16 << 20);

  // The host's digests of the same bytes agree with the windowed ones.
  ASSERT_EQ(harness.backup(1), "");
  ASSERT_EQ(harness.copy(1, 0), "");
  EXPECT_EQ(harness.restore(0), "");
  ++w.back();
  ASSERT_EQ(harness.write("w", {count}, w), "");
  EXPECT_THAT(harness.restore(0), HasSubstr("'w' has changed"));
}

void queueCopy(BallastCall *call, void *target, const void *source,
               size_t bytes) {
  ASSERT_EQ(cudaMemcpyAsync(
                target, source, bytes, cudaMemcpyDefault,
                static_cast<cudaStream_t>(ballastCudaComputeStream(call))),
            cudaSuccess);
}

TEST(CudaTest, TagsComeAfterQueuedCompute) {
  for (Tag tag : {Actor, Frozen}) {
    Harness harness(Target::Cuda, model());
    setModel(harness, 1);
    Values computed(16, 7);
    ASSERT_EQ(harness.perform([&](BallastCall *call) {
      queueCopy(call, ballastRefData(call, ballastRefGet(call, 0)),
                computed.data(), 64);
      return ballastPlanBackup(call, tag);
    }),
              "");
    EXPECT_EQ(harness.restore(tag), "");
    EXPECT_EQ(harness.read("a"), computed);
  }
}

TEST(CudaTest, QueuedWorkEndsBeforeTheCallAndBeforeHostMemoryIsReused) {
  Harness harness(Target::Cuda, model());
  setModel(harness, 1);
  int32_t seen = 0;
  EXPECT_EQ(harness.call([&](BallastCall *call) {
    void *device = ballastRefData(call, ballastRefGet(call, 0));
    auto *host =
        static_cast<int32_t *>(ballastAllocateHost(call, 4, 0, nullptr));
    *host = 5;
    queueCopy(call, device, host, 4);
    ballastFree(call, host);
    *static_cast<int32_t *>(ballastAllocateHost(call, 4, 0, nullptr)) = 6;
    queueCopy(call, &seen, device, 4);
    ballastCallFail(call, "", "stop");
  }),
            "stop");
  EXPECT_EQ(seen, 5);
}

/// Fails the `nth` call of `function` in a step. Returns false if there was
/// none.
bool checkFailureInStep(const std::string &function, int nth) {
  Harness harness(Target::Cuda, model());
  setModel(harness, 1);
  EXPECT_EQ(harness.backup(Old), "");
  setModel(harness, 2);

  resetCudaDouble(function + ":" + std::to_string(nth));
  std::string message = harness.perform([&](BallastCall *call) {
    return ballastPlanBackup(call, Actor) || harness.transfer(call) ||
           ballastPlanBackup(call, Frozen) || harness.transfer(call) ||
           ballastPlanRestore(call, Old) || harness.transfer(call) ||
           ballastPlanBackup(call, Actor);
  });
  bool reached = cudaDoubleCalls(function.c_str()) >= nth;
  resetCudaDouble();
  EXPECT_EQ(message.find(function) != std::string::npos, reached) << message;

  if (harness.hasBackup(Actor)) {
    EXPECT_EQ(harness.restore(Actor), "");
    int32_t first = harness.read("a").front();
    EXPECT_THAT(first, testing::AnyOf(1, 2));
    EXPECT_THAT(harness.read("b"), Each(first));
  }
  EXPECT_EQ(harness.restore(Old), "");
  EXPECT_THAT(harness.read("b"), Each(1));
  return reached;
}

TEST(CudaTest, AnyFailedCallIsReportedAndLeavesNoTagMixed) {
  for (const char *function :
       {"cudaGetDevice", "cudaHostAlloc", "cudaEventRecord",
        "cudaStreamWaitEvent", "cudaMemcpyAsync", "cudaStreamSynchronize"}) {
    SCOPED_TRACE(function);
    int nth = 1;
    while (checkFailureInStep(function, nth))
      ++nth;
    EXPECT_GT(nth, 1);
  }
}

TEST(CudaTest, AFailedWriteLeavesNoHalfValue) {
  Harness harness(Target::Cuda, model());
  resetCudaDouble("cudaMemcpyAsync:1");
  EXPECT_THAT(harness.write("a", {16}, iota(16)),
              HasSubstr("cudaMemcpyAsync failed"));
  EXPECT_THAT(harness.readError("a"), HasSubstr("has no value"));
  setModel(harness, 1);
  resetCudaDouble("cudaStreamSynchronize:1");
  EXPECT_THAT(harness.write("a", {16}, iota(16)),
              HasSubstr("cudaStreamSynchronize failed"));
  EXPECT_THAT(harness.readError("a"), HasSubstr("unreadable"));
}

TEST(CudaTest, LoadsKernelsAndConstantsOnce) {
  Harness harness(Target::Cuda, {.results = {value("tensor", {3})}});
  const char *ptx = ".entry first .entry second";
  Values constant = {1, 2, 3};
  auto body = [&](BallastCall *call) {
    void *first = ballastCudaKernel(call, ptx, "first");
    EXPECT_NE(first, nullptr);
    EXPECT_NE(first, ballastCudaKernel(call, ptx, "second"));
    ballastCallSetResult(call, 0,
                         ballastCudaConstant(call, constant.data(), 12),
                         Shape{3}.data());
  };
  ASSERT_EQ(harness.call(body), "");
  ASSERT_EQ(harness.call(body), "");
  EXPECT_EQ(valuesOf(ballastResultsGet(harness.results, 0)), constant);
  EXPECT_EQ(cudaDoubleCalls("cudaLibraryLoadData"), 1);
  EXPECT_EQ(cudaDoubleCalls("cudaLibraryGetKernel"), 2);
  EXPECT_EQ(cudaDoubleCalls("cudaMalloc"), 1);
  EXPECT_THAT(harness.call([&](BallastCall *call) {
    ballastCudaKernel(call, ptx, "third");
  }),
              HasSubstr("cudaLibraryGetKernel of 'third' failed"));
}

TEST(CudaTest, UsesItsOwnDeviceAndLeavesTheCallersCurrent) {
  Harness harness(Target::Cuda, {});
  ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
  int inside = -1;
  int after = -1;
  EXPECT_EQ(harness.call([&](BallastCall *) { cudaGetDevice(&inside); }), "");
  cudaGetDevice(&after);
  cudaSetDevice(0);
  EXPECT_EQ(inside, 0);
  EXPECT_EQ(after, 1);
}

TEST(CudaTest, RefusesPlainTags) {
  Harness harness(Target::Cuda, model());
  harness.plain = true;
  EXPECT_THAT(harness.backup(Actor), HasSubstr("needs a host store"));
}

} // namespace
