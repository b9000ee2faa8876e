//===- CudaTest.cpp - The CUDA store, on the double -----------------------===//

#include "test/Runtime/CudaSetting.h"
#include "test/Runtime/Harness.h"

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
       {"cudaGetDeviceCount:1", "cudaRuntimeGetVersion:1",
        "cudaDriverGetVersion:1", "cudaStreamCreateWithFlags:2",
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
    setModel(harness, step + 2);
    ASSERT_EQ(harness.backup(Actor), "");
  }
  EXPECT_EQ(cudaDoubleCalls("cudaHostAlloc"), 2);

  ASSERT_EQ(harness.copy(Actor, Old), "");
  ASSERT_EQ(harness.drop(Actor), "");
  EXPECT_EQ(cudaDoublePinnedBytes(), 192);
  ASSERT_EQ(harness.drop(Old), "");
  EXPECT_EQ(cudaDoublePinnedBytes(), 0);
}

TEST(CudaTest, AnOpThatMovesNothingMakesNoEventAndNoWait) {
  Harness harness(Target::Cuda, model());
  setModel(harness, 1);
  ASSERT_EQ(harness.backup(Actor), "");
  resetCudaDouble();
  EXPECT_EQ(messageOf(ballastStoreRestore(harness.store, "actor")), "");
  EXPECT_EQ(messageOf(ballastStoreBackup(harness.store, "old")), "");
  EXPECT_EQ(cudaDoubleCalls("*"), cudaDoubleCalls("cudaGetDevice"));
}

TEST(CudaTest, BatchesCopiesWhereTheRuntimeAndTheDriverCan) {
  for (auto [runtime, driver, batches] : {std::tuple(12000, 13000, 0),
                                          {12080, 12040, 0},
                                          {12080, 12080, 1},
                                          {12090, 13000, 1},
                                          {13000, 13000, 1},
                                          {14000, 14000, 0}}) {
    CudaSetting posing("VERSION", runtime), driving("DRIVER", driver);
    Harness harness(Target::Cuda, {{parameter("a", {16}), parameter("b", {16}),
                                    parameter("c", {16})},
                                   {tag("ends", {0, 2})}});
    for (const char *name : {"a", "b", "c"})
      ASSERT_EQ(harness.write(name, {16}, iota(16, *name)), "");
    resetCudaDouble();
    ASSERT_EQ(messageOf(ballastStoreBackup(harness.store, "ends")), "");
    EXPECT_EQ(cudaDoubleCalls("cudaMemcpyBatchAsync"), batches);
    EXPECT_EQ(cudaDoubleCalls("cudaMemcpyAsync"), batches ? 0 : 2);
    EXPECT_EQ(cudaDoubleCalls("cudaStreamSynchronize"), 1);
    Values kept(16);
    ASSERT_EQ(harness.peek(0, 2, kept), "");
    EXPECT_EQ(kept, iota(16, 'c'));
  }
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

void queueIdleJob(BallastCall *call, const char *ptx, const char *name) {
  ballastCudaQueueJob(call, ptx, name, 1, 1, 0, nullptr, 0, 0, nullptr);
}

TEST(CudaTest, RefusesABitcastOfMisalignedMemory) {
  Harness harness(Target::Cuda, {{parameter("w", {2, 2})}});
  void *memory = nullptr;
  ASSERT_EQ(cudaMalloc(&memory, 96), cudaSuccess);
  auto widenAt = [&](int offset) {
    Shape shape = {2, 2};
    BallastTensor tensor = {BallastElementI32, 2, shape.data(),
                            static_cast<char *>(memory) + offset};
    EXPECT_EQ(messageOf(ballastStoreBind(harness.store, "w", &tensor, false)),
              "");
    return harness.call([](BallastCall *call) {
      ballastRefData(call, ballastRefBitcast(call, ballastRefGet(call, 0), 8));
    });
  };
  EXPECT_THAT(widenAt(4), HasSubstr("its storage at a multiple of 8 bytes"));
  EXPECT_EQ(widenAt(32), "");
  // The call works on an aligned copy of a parameter with misaligned elements.
  EXPECT_EQ(widenAt(65), "");
  cudaFree(memory);
}

TEST(CudaTest, LoadsKernelsAndConstantsOnce) {
  Harness harness(Target::Cuda, {.results = {value("tensor", {3})}});
  const char *ptx = ".entry first .entry second";
  Values constant = {1, 2, 3};
  auto body = [&](BallastCall *call) {
    queueIdleJob(call, ptx, "first");
    queueIdleJob(call, ptx, "second");
    ballastCallSetResult(call, 0,
                         ballastCudaConstant(call, constant.data(), 12),
                         Shape{3}.data());
  };
  ASSERT_EQ(harness.call(body), "");
  ASSERT_EQ(harness.call(body), "");
  EXPECT_EQ(valuesOf(ballastResultsGet(harness.results, 0)), constant);
  EXPECT_EQ(cudaDoubleCalls("cudaLibraryLoadData"), 1);
  EXPECT_EQ(cudaDoubleCalls("cudaLibraryGetKernel"), 2);
  EXPECT_EQ(cudaDoubleCalls("cudaMalloc"), 2); // With the table of jobs.
  EXPECT_THAT(harness.call(
                  [&](BallastCall *call) { queueIdleJob(call, ptx, "third"); }),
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
  EXPECT_EQ(ballastStoreCudaDevice(harness.store), 0);
}

std::string useStream(const Harness &harness, cudaStream_t stream) {
  return messageOf(ballastStoreUseCudaStream(harness.store, stream));
}

/// The embedder queues writes of its own memory, and never waits for them.
void expectOrderAfter(cudaStream_t stream) {
  {
    void *bound = nullptr;
    Harness harness(Target::Cuda, model());
    setModel(harness, 1);
    ASSERT_EQ(useStream(harness, stream), "");
    ASSERT_EQ(cudaMalloc(&bound, 64), cudaSuccess);
    Shape shape = {16};
    BallastTensor tensor{BallastElementI32, 1, shape.data(), bound};
    ASSERT_EQ(messageOf(ballastStoreBind(harness.store, "a", &tensor, false)),
              "");
    Values first(16, 7), second(16, 8), kept(16);
    cudaMemcpyAsync(bound, first.data(), 64, cudaMemcpyDefault, stream);
    EXPECT_EQ(messageOf(ballastStoreBackup(harness.store, "actor")), "");
    EXPECT_EQ(messageOf(ballastStoreBackup(harness.store, "frozen")), "");
    cudaMemcpyAsync(bound, second.data(), 64, cudaMemcpyDefault, stream);
    EXPECT_THAT(messageOf(ballastStoreRestore(harness.store, "frozen")),
                HasSubstr("'a' has changed"));
    cudaMemcpyAsync(bound, second.data(), 64, cudaMemcpyDefault, stream);
    EXPECT_EQ(harness.restore(Actor), "");
    EXPECT_EQ(harness.read("a"), first);
    EXPECT_EQ(harness.call([&](BallastCall *call) {
      EXPECT_EQ(ballastCudaComputeStream(call), stream);
    }),
              "");
    EXPECT_EQ(cudaFree(bound), cudaSuccess);

    // Releasing the store must not touch the stream any more.
    if (stream && stream != cudaStreamLegacy && stream != cudaStreamPerThread)
      cudaStreamDestroy(stream);
    resetCudaDouble();
  }
  EXPECT_EQ(cudaDoubleCalls("cudaStreamSynchronize"), 0);
}

TEST(CudaTest, RefusesABitcastThatBoundMemoryIsNotAlignedFor) {
  Harness harness(Target::Cuda, model());
  void *memory = nullptr;
  ASSERT_EQ(cudaMalloc(&memory, 256), cudaSuccess);
  auto widenAt = [&](int64_t offset) {
    Shape shape = {16}, pairs = {8, 2};
    BallastTensor tensor{BallastElementI32, 1, shape.data(),
                         static_cast<std::byte *>(memory) + offset};
    EXPECT_EQ(messageOf(ballastStoreBind(harness.store, "a", &tensor, false)),
              "");
    return harness.call([&](BallastCall *call) {
      BallastRef *view =
          ballastRefReshape(call, ballastRefGet(call, 0), 2, pairs.data(), -1);
      ballastRefData(call, ballastRefBitcast(call, view, 8));
    });
  };
  EXPECT_EQ(widenAt(32), "");
  EXPECT_THAT(widenAt(132), HasSubstr("at a multiple of 8 bytes"));
  EXPECT_EQ(cudaFree(memory), cudaSuccess);
}

TEST(CudaTest, CopiesAndHashesComeAfterTheEmbeddersStream) {
  for (int seed = 0; seed < 8; ++seed) {
    CudaSetting order("SEED", seed);
    for (cudaStream_t special :
         {cudaStream_t(), cudaStreamLegacy, cudaStreamPerThread})
      expectOrderAfter(special);
    cudaStream_t stream = nullptr;
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking),
              cudaSuccess);
    expectOrderAfter(stream);
  }
}

TEST(CudaTest, RefusesAStreamOfAnotherDevice) {
  Harness harness(Target::Cuda, model());
  cudaStream_t foreign = nullptr;
  cudaSetDevice(1);
  cudaStreamCreateWithFlags(&foreign, 0);
  EXPECT_THAT(useStream(harness, foreign),
              StartsWith("cannot use the stream on the store's device 0"));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  // The null stream is that of the store's device, not of the current one.
  EXPECT_EQ(useStream(harness, nullptr), "");
  setModel(harness, 1);
  EXPECT_EQ(harness.backup(Frozen), "");
  cudaStreamDestroy(foreign);
  cudaSetDevice(0);
}

TEST(CudaTest, RefusesToWorkDuringACaptureAndLeavesItIntact) {
  Harness harness(Target::Cuda, model());
  setModel(harness, 1);
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  ASSERT_EQ(useStream(harness, stream), "");
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal),
            cudaSuccess);
  EXPECT_THAT(harness.backup(Actor), HasSubstr("is being captured"));
  EXPECT_THAT(messageOf(ballastStoreBackup(harness.store, "actor")),
              HasSubstr("is being captured"));
  EXPECT_THAT(useStream(harness, stream), HasSubstr("is being captured"));
  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  EXPECT_EQ(harness.backup(Actor), "");

  cudaStreamDestroy(stream);
  EXPECT_EQ(messageOf(ballastStoreUseOwnCudaStream(harness.store)), "");
  EXPECT_EQ(harness.backup(Frozen), "");
}

TEST(CudaTest, AHostStoreHasNoDeviceOrStream) {
  Harness harness(Target::Host);
  EXPECT_EQ(ballastStoreCudaDevice(harness.store), -1);
  EXPECT_THAT(useStream(harness, nullptr), HasSubstr("has no CUDA stream"));
}

TEST(CudaTest, RefusesReferenceTags) {
  Harness harness(Target::Cuda, model());
  harness.isReference = true;
  EXPECT_THAT(harness.backup(Actor), HasSubstr("needs a host store"));
}

} // namespace
