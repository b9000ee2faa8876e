//===- CudaDoubleTest.cpp - The double is strict enough to trust ----------===//

#include "Runtime/Cuda/CudaRuntime.h"
#include "test/Runtime/CudaSetting.h"
#include "test/Runtime/Harness.h"

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <unistd.h>

using namespace ballast::test;
using ballast::runtime::CudaRuntime;

namespace {

class CudaDoubleTest : public testing::Test {
protected:
  void SetUp() override {
    resetCudaDouble("", /*opaque=*/false);
    cudaStreamCreateWithFlags(&first, 0);
    cudaStreamCreateWithFlags(&second, 0);
    ASSERT_EQ(cudaMalloc(&device, 8), cudaSuccess);
  }

  void TearDown() override {
    cudaStreamDestroy(first);
    cudaStreamDestroy(second);
    EXPECT_EQ(cudaFree(device), cudaSuccess);
  }

  static cudaError_t copy(void *target, const void *source, size_t bytes,
                          cudaStream_t stream) {
    return cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream);
  }

  /// Copies single bytes, with the signature of the version posed as.
  static int batch(std::vector<void *> targets, std::vector<void *> sources,
                   cudaStream_t stream,
                   int order = cudaMemcpySrcAccessOrderStream) {
    CudaRuntime cuda = CudaRuntime::load(BALLAST_CUDA_DOUBLE);
    std::vector<size_t> sizes(targets.size(), 1);
    CudaRuntime::CopyAttributes attributes{order};
    size_t start = 0, failedIndex = 0;
    if (cuda.memcpyBatchAsync12)
      return cuda.memcpyBatchAsync12(targets.data(), sources.data(),
                                     sizes.data(), sizes.size(), &attributes,
                                     &start, 1, &failedIndex, stream);
    return cuda.memcpyBatchAsync13(targets.data(), sources.data(), sizes.data(),
                                   sizes.size(), &attributes, &start, 1,
                                   stream);
  }

  void *at(size_t offset) const { return static_cast<char *>(device) + offset; }

  cudaStream_t first = nullptr;
  cudaStream_t second = nullptr;
  void *device = nullptr;
  unsigned char one = 1;
  unsigned char two = 2;
  unsigned char seen = 0;
};

TEST_F(CudaDoubleTest, AMissingWaitReadsPoison) {
  copy(device, &one, 1, first);
  copy(&seen, device, 1, second);
  EXPECT_EQ(seen, 0);
  cudaStreamSynchronize(second);
  EXPECT_EQ(seen, cudaDoublePoison);
}

TEST_F(CudaDoubleTest, AnEventOrdersOnlyWhatCameBeforeIt) {
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, 0);
  copy(device, &one, 1, first);
  cudaEventRecord(event, first);
  cudaStreamWaitEvent(second, event, 0);
  copy(device, &two, 1, first);
  cudaEventRecord(event, first);
  copy(&seen, device, 1, second);
  cudaStreamSynchronize(second);
  EXPECT_EQ(seen, 1);
  cudaEventDestroy(event);
}

TEST_F(CudaDoubleTest, SeedsGiveEachOrderThatTheStreamsAllow) {
  auto race = [&](int seed) {
    CudaSetting order("SEED", seed);
    copy(device, &one, 1, first);
    cudaStreamSynchronize(first);
    copy(device, &two, 1, first);
    copy(&seen, device, 1, second);
    cudaStreamSynchronize(second);
    cudaStreamSynchronize(first);
    return seen;
  };
  std::set<int> outcomes;
  for (int seed = 0; seed < 20; ++seed) {
    outcomes.insert(race(seed));
    EXPECT_EQ(race(seed), race(seed));
  }
  EXPECT_THAT(outcomes, ElementsAre(1, 2));
}

TEST_F(CudaDoubleTest, TheLegacyStreamOrdersOnlyBlockingStreams) {
  cudaStream_t apart = nullptr;
  cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking);
  copy(device, &one, 1, nullptr);
  copy(&seen, device, 1, apart);
  cudaStreamDestroy(apart);
  EXPECT_EQ(seen, cudaDoublePoison);
  copy(&seen, device, 1, first);
  cudaStreamSynchronize(first);
  EXPECT_EQ(seen, 1);
}

TEST_F(CudaDoubleTest, RejectsMisuseOfABatch) {
  for (int version : {12080, 13000}) {
    CudaSetting posing("VERSION", version);
    EXPECT_EQ(batch({at(0), at(1)}, {&one, &one}, first), cudaSuccess);
    EXPECT_EQ(batch({at(0)}, {&one}, nullptr), cudaErrorInvalidValue);
    EXPECT_EQ(batch({at(0)}, {&one}, first, cudaMemcpySrcAccessOrderInvalid),
              cudaErrorInvalidValue);
    EXPECT_EQ(batch({at(8)}, {&one}, first), cudaErrorInvalidValue);
    EXPECT_EQ(batch({at(0), at(0)}, {&one, &two}, first),
              cudaErrorInvalidValue);
    EXPECT_EQ(batch({at(0), &seen}, {&one, at(0)}, first),
              cudaErrorInvalidValue);

    cudaGraph_t graph = nullptr;
    cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
    EXPECT_EQ(batch({at(0)}, {&one}, first), cudaErrorStreamCaptureUnsupported);
    EXPECT_EQ(cudaStreamEndCapture(first, &graph),
              cudaErrorStreamCaptureInvalidated);
  }
}

TEST_F(CudaDoubleTest, ASourceOutOfStreamOrderIsReadTooEarly) {
  copy(device, &one, 1, first);
  batch({&seen}, {device}, first, cudaMemcpySrcAccessOrderAny);
  cudaStreamSynchronize(first);
  EXPECT_EQ(seen, cudaDoublePoison);
}

TEST_F(CudaDoubleTest, AStickyErrorLosesAllWorkAndStays) {
  copy(&seen, &one, 1, second);
  resetCudaDouble("*:1:sticky");
  EXPECT_EQ(copy(device, &one, 1, first), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaStreamSynchronize(second), cudaErrorIllegalAddress);
  EXPECT_EQ(seen, 0);
  resetCudaDouble();
}

TEST_F(CudaDoubleTest, RejectsMisuseOfMemory) {
  auto *bytes = static_cast<char *>(device);
  EXPECT_EQ(copy(bytes + 7, &one, 2, first), cudaErrorInvalidValue);
  EXPECT_EQ(copy(&seen, bytes + 8, 1, first), cudaErrorInvalidValue);
  EXPECT_EQ(copy(bytes + 1, bytes, 2, first), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFree(bytes + 1), cudaErrorInvalidValue);
  EXPECT_EQ(copy(bytes + 7, &one, 1, first), cudaSuccess);
  EXPECT_EQ(cudaFree(device), cudaErrorInvalidValue);
}

TEST_F(CudaDoubleTest, LogsCallsAndFailsTheChosenOne) {
  std::string path =
      testing::TempDir() + "cuda-double-" + std::to_string(getpid());
  setenv("CUDA_DOUBLE_LOG", path.c_str(), 1);
  resetCudaDouble("cudaMemcpyAsync:2");
  unsetenv("CUDA_DOUBLE_LOG");
  EXPECT_EQ(copy(device, &one, 1, first), cudaSuccess);
  EXPECT_EQ(copy(device, &one, 1, first), cudaErrorUnknown);
  EXPECT_EQ(cudaStreamSynchronize(first), cudaSuccess);
  std::string log;
  std::getline(std::ifstream(path), log, '\0');
  EXPECT_EQ(log, "cudaMemcpyAsync 1 toDevice=1\ncudaMemcpyAsync "
                 "1\ncudaStreamSynchronize\n");
  std::filesystem::remove(path);
}

TEST_F(CudaDoubleTest, RegisteredMemoryIsPinnedInSeparateRanges) {
  std::array<char, 8> host = {};
  int64_t pinned = cudaDoublePinnedBytes();
  ASSERT_EQ(cudaHostRegister(host.data(), 4, cudaHostRegisterPortable),
            cudaSuccess);
  EXPECT_EQ(cudaHostRegister(&host[3], 5, 0),
            cudaErrorHostMemoryAlreadyRegistered);
  ASSERT_EQ(cudaHostRegister(&host[4], 4, 0), cudaSuccess);
  EXPECT_EQ(cudaDoublePinnedBytes(), pinned + 8);
  EXPECT_EQ(copy(device, host.data(), 8, first), cudaErrorInvalidValue);
  EXPECT_EQ(copy(device, host.data(), 4, first), cudaSuccess);
  EXPECT_EQ(cudaDoubleBytesToDevice(), 4);
  EXPECT_EQ(cudaHostUnregister(host.data()), cudaErrorInvalidValue);
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  EXPECT_EQ(cudaHostUnregister(host.data()), cudaSuccess);
  EXPECT_EQ(cudaHostUnregister(&host[4]), cudaSuccess);
  EXPECT_EQ(cudaHostUnregister(&host[4]), cudaErrorHostMemoryNotRegistered);
  cudaGetLastError();
}

TEST_F(CudaDoubleTest, AnEventIsReadyOnlyAfterItsWork) {
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, 0);
  copy(device, &two, 1, first);
  copy(&seen, device, 1, first);
  cudaEventRecord(event, first);
  EXPECT_EQ(cudaEventQuery(event), cudaErrorNotReady);
  EXPECT_EQ(cudaEventSynchronize(event), cudaSuccess);
  EXPECT_EQ(cudaEventQuery(event), cudaSuccess);
  EXPECT_EQ(seen, 2);
  cudaEventDestroy(event);
  cudaGetLastError();
}

TEST_F(CudaDoubleTest, RefusesABatchOverItsLimit) {
  CudaSetting limit("BATCH_LIMIT", 1);
  EXPECT_EQ(batch({device, at(1)}, {&one, &two}, first), cudaErrorInvalidValue);
  cudaGetLastError();
}

TEST_F(CudaDoubleTest, OpaqueMemoryIsOutOfTheHostsReach) {
  resetCudaDouble();
  void *opaque = nullptr;
  ASSERT_EQ(cudaMalloc(&opaque, 1), cudaSuccess);
  // The kernel reports the fault that a load would crash on.
  EXPECT_EQ(access(static_cast<const char *>(opaque), F_OK), -1);
  EXPECT_EQ(errno, EFAULT);
  copy(opaque, &two, 1, first);
  copy(&seen, opaque, 1, first);
  cudaStreamSynchronize(first);
  EXPECT_EQ(seen, 2);
  cudaFree(opaque);
}

TEST(CudaDoubleKernelTest, LaunchesOnlyWhenOpaqueAndWellConfigured) {
  resetCudaDouble();
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  ASSERT_EQ(cudaLibraryLoadData(&library, ".entry k", nullptr, nullptr, 0,
                                nullptr, nullptr, 0),
            cudaSuccess);
  ASSERT_EQ(cudaLibraryGetKernel(&kernel, library, "k"), cudaSuccess);
  auto launch = [&](unsigned blocks, unsigned threads) {
    return cudaLaunchKernel(kernel, {blocks, 1, 1}, {threads, 1, 1}, nullptr, 0,
                            nullptr);
  };
  EXPECT_EQ(launch(1, 1024), cudaSuccess);
  EXPECT_EQ(launch(0, 1), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(1, 1025), cudaErrorInvalidConfiguration);
  resetCudaDouble("", /*opaque=*/false);
  EXPECT_EQ(launch(1, 1), cudaErrorNotSupported);
  cudaGetLastError();
  cudaDeviceSynchronize();
  cudaLibraryUnload(library);
}

} // namespace
