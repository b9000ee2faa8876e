//===- CudaDeviceTest.cpp - Deltas, batches and contexts, on the double ---===//

#include "Runtime/Cuda/CudaKernels.h"
#include "Runtime/Cuda/CudaWorkspace.h"
#include "test/Runtime/CudaSetting.h"
#include "test/Runtime/Harness.h"

#include <cstring>
#include <deque>
#include <random>
#include <thread>

using namespace ballast;
using namespace ballast::runtime;
using namespace ballast::test;
using testing::IsEmpty;

namespace {

using Data = std::vector<std::byte>;

/// A `CudaDevice` in its scope. Its memory is opaque.
struct Gpu {
  Gpu() {
    device.setWarningHandler(
        [](void *context, const char *message) {
          static_cast<Warnings *>(context)->emplace_back(message);
        },
        &warnings);
  }

  Warnings warnings;
  ThreadPool pool{2};
  Observer observer;
  CudaDevice device{CudaRuntime::load(BALLAST_CUDA_DOUBLE), pool, observer};
  CudaDevice::Scope scope{device};
};

int64_t bytesOverLink() {
  return cudaDoubleBytesToDevice() + cudaDoubleBytesToHost();
}

void addToWord(Data &data, int wordBytes, size_t position, uint32_t addend) {
  uint32_t word = 0;
  ASSERT_LE((position + 1) * wordBytes, data.size());
  std::memcpy(&word, &data[position * wordBytes], wordBytes);
  word += addend;
  std::memcpy(&data[position * wordBytes], &word, wordBytes);
}

/// Adds a delta as the text of DeltaFormat.h says, with none of its code.
void addNaively(Data &data, int wordBytes, Bytes delta, bool isSubtracted) {
  auto read = [&](size_t &at, int bytes) {
    uint32_t number = 0;
    for (int byte = 0; byte < bytes; ++byte)
      number |= std::to_integer<uint32_t>(delta[at++]) << 8 * byte;
    return number;
  };
  size_t tiles = (data.size() + 16383) / 16384, header = 0, next = 4 * tiles;
  for (size_t tile = 0; tile < tiles; ++tile) {
    auto add = [&](size_t position, uint32_t difference) {
      addToWord(data, wordBytes, tile * 16384 / wordBytes + position,
                isSubtracted ? -difference : difference);
    };
    size_t position = 0;
    for (uint32_t steps = read(header, 2); steps > 0; --steps) {
      size_t gap = read(next, 1);
      uint32_t difference = read(next, 1);
      position += difference == 0 ? 256 * gap : gap;
      add(position, difference < 128 ? difference : difference - 256);
    }
    for (uint32_t leaps = read(header, 2); leaps > 0; --leaps) {
      position = read(next, 2);
      add(position, read(next, wordBytes));
    }
  }
  EXPECT_EQ(next, delta.size());
}

/// Chunks that lie in one allocation of a GPU, with bytes between them that no
/// op may change.
class Model {
public:
  struct Piece {
    ChunkType type;
    size_t offset;
    /// The share of the words that `changed` changes.
    double density;
  };

  Model(CudaDevice &device, const std::vector<int64_t> &sizes,
        const std::vector<double> &densities)
      : device(device) {
    for (int wordBytes : {1, 2, 4}) {
      for (int64_t bytes : sizes) {
        for (double density : densities) {
          size_t offset = (image.size() + 16) / 16 * 16;
          offset += random() % 2 == 0 ? 0 : random() % 16;
          int64_t words = (bytes + wordBytes - 1) / wordBytes;
          pieces.push_back({{words * wordBytes, wordBytes}, offset, density});
          image.resize(offset + words * wordBytes);
        }
      }
    }
    std::ranges::generate(image,
                          [&] { return static_cast<std::byte>(random()); });
    buffer = Buffer(device.memory(), std::ssize(image));
    device.copy(buffer.data(), image.data(), std::ssize(image));
  }

  /// Subtracts each chunk from a changed copy, while the whole model is copied
  /// to the host, and checks both.
  void subtract() {
    std::deque<Data> bases;
    std::vector<Subtraction> subtractions;
    subtractions.reserve(pieces.size());
    for (const Piece &piece : pieces)
      subtractions.push_back({buffer.data() + piece.offset,
                              bases.emplace_back(changed(piece)).data(),
                              piece.type});
    Data seen(image.size());
    int64_t half = std::ssize(seen) / 2;
    Transfers meanwhile = {
        {seen.data(), buffer.data(), half},
        {&seen[half], buffer.data() + half, std::ssize(seen) - half}};
    int64_t before = bytesOverLink();
    int64_t moved = device.subtract(subtractions, meanwhile);
    EXPECT_EQ(moved + std::ssize(seen), bytesOverLink() - before);
    EXPECT_TRUE(seen == image);

    for (size_t index = 0; index < pieces.size(); ++index) {
      const Subtraction &each = subtractions[index];
      SCOPED_TRACE(testing::Message()
                   << each.type.bytes << " bytes in words of "
                   << each.type.wordBytes << " at density "
                   << pieces[index].density);
      Data live = valueOf(pieces[index]);
      EXPECT_TRUE(each.delta == subtractChunks(each.base, live.data(),
                                               each.type, each.limit()));
      if (!each.delta)
        continue;
      addNaively(live, each.type.wordBytes, *each.delta, false);
      EXPECT_TRUE(live == bases[index]);
    }
  }

  /// Adds up to `mostTerms` deltas to each chunk, or to a base for it.
  void add(unsigned mostTerms) {
    std::deque<Data> kept;
    std::vector<DeltaSum> sums;
    Data expected = image;
    for (const Piece &piece : pieces) {
      DeltaSum sum{buffer.data() + piece.offset, nullptr, piece.type, {}};
      Data value = valueOf(piece);
      if (random() % 2 == 0) {
        std::ranges::reverse(value);
        sum.base = kept.emplace_back(value).data();
      }
      for (size_t left = random() % (mostTerms + 1); left > 0; --left) {
        DeltaTerm term{kept.emplace_back(makeDelta(piece)), random() % 2 == 0};
        addNaively(value, piece.type.wordBytes, term.delta, term.isSubtracted);
        sum.terms.push_back(term);
      }
      std::ranges::copy(value, &expected[piece.offset]);
      sums.push_back(std::move(sum));
    }
    int64_t before = bytesOverLink();
    int64_t moved = device.addDeltas(sums);
    EXPECT_EQ(moved, bytesOverLink() - before);
    device.copy(image.data(), buffer.data(), std::ssize(image));
    EXPECT_TRUE(image == expected);
  }

  void hash() {
    std::vector<Chunk> chunks;
    chunks.reserve(pieces.size());
    for (const Piece &piece : pieces)
      chunks.push_back(
          {0, Bytes(buffer.data() + piece.offset, piece.type.bytes)});
    device.hashChunks(chunks);
    for (size_t index = 0; index < pieces.size(); ++index)
      EXPECT_EQ(chunks[index].hash, hashBytes(valueOf(pieces[index])));
  }

  void step() {
    hash();
    subtract();
    add(3);
  }

  /// Changes every byte by work on the compute stream, and does not wait.
  void train() {
    std::ranges::reverse(image);
    queued = image;
    BallastTransfer all{buffer.data(), queued.data(), std::ssize(queued)};
    device.queue({&all, 1});
  }

  int64_t bytes() const { return std::ssize(image); }

private:
  Data valueOf(const Piece &piece) const {
    return {&image[piece.offset], &image[piece.offset] + piece.type.bytes};
  }

  /// The changes are small, at the edge of what a step holds, or arbitrary.
  Data changed(const Piece &piece) {
    Data value = valueOf(piece);
    int64_t words = piece.type.bytes / piece.type.wordBytes;
    for (int64_t left =
             std::llround(piece.density * static_cast<double>(words));
         left > 0; --left) {
      std::array<int64_t, 8> choices = {
          1, -1, 2, 127, 128, -128, -129, static_cast<int64_t>(random())};
      addToWord(value, piece.type.wordBytes, random() % words,
                static_cast<uint32_t>(choices[random() % choices.size()]));
    }
    return value;
  }

  /// Returns any valid delta. Unlike an encoder's, it may name a word many
  /// times, and be larger than its chunk.
  Data makeDelta(const Piece &piece) {
    auto [bytes, wordBytes] = piece.type;
    Data counts, rest;
    auto write = [](Data &data, uint64_t number, int size) {
      for (int byte = 0; byte < size; ++byte)
        data.push_back(static_cast<std::byte>(number >> 8 * byte));
    };
    for (int64_t offset = 0; offset < bytes; offset += tileBytes) {
      size_t words = std::min(tileBytes, bytes - offset) / wordBytes;
      auto wanted =
          static_cast<size_t>(piece.density * static_cast<double>(words));
      size_t steps = 0, leaps = wordBytes > 1 ? random() % (wanted + 1) : 0;
      for (size_t position = 0; steps < wanted; ++steps) {
        size_t gap = random() % (2 * words / wanted + 1);
        gap = gap < 256 ? gap : gap / 256 * 256;
        position += gap;
        if (position >= words)
          break;
        write(rest, gap < 256 ? gap : gap / 256, 1);
        write(rest, gap < 256 ? 1 + random() % 255 : 0, 1);
      }
      for (size_t leap = 0; leap < leaps; ++leap) {
        write(rest, random() % words, 2);
        write(rest, random(), wordBytes);
      }
      write(counts, steps, 2);
      write(counts, leaps, 2);
    }
    counts.insert(counts.end(), rest.begin(), rest.end());
    EXPECT_TRUE(isValidDelta(counts, piece.type));
    return counts;
  }

  CudaDevice &device;
  std::seed_seq seed{14};
  std::mt19937 random{seed};
  std::vector<Piece> pieces;
  /// What the GPU should hold, and the source of the last `train`.
  Data image, queued;
  Buffer buffer;
};

/// Each of its ops has several windows.
Model smallModel(CudaDevice &device) {
  return {device, {100, 40'000}, {0, 0.01, 0.2, 0.3}};
}

class CudaDeviceTest : public testing::Test {
protected:
  void SetUp() override { resetCudaDouble(); }
  void TearDown() override {
    resetCudaDouble();
    EXPECT_EQ(cudaDoubleLiveObjects(), objects);
  }

  int64_t objects = cudaDoubleLiveObjects();
};

class CudaKernelTest : public CudaDeviceTest {
protected:
  void SetUp() override {
    CudaDeviceTest::SetUp();
    if (!CudaKernels::areBuilt())
      GTEST_SKIP() << "the compiler cannot target NVPTX";
  }
};

TEST_F(CudaKernelTest, MatchTheHostAtAnySizeDensityAndAlignment) {
  Gpu gpu;
  Model model(gpu.device,
              {1, 7, 8, 17, 64, 1000, 16'384, 16'385, 50'001, chunkBytes},
              {0, 0.0005, 0.004, 0.05, 0.27, 0.4, 3});
  EXPECT_TRUE(gpu.device.computesInPlace());
  model.subtract();
  model.add(2);
  EXPECT_THAT(gpu.warnings, IsEmpty());
}

TEST_F(CudaKernelTest, AddManyTerms) {
  Gpu gpu;
  Model(gpu.device, {100, 20'000}, {0.001, 0.02, 0.5}).add(120);
}

TEST_F(CudaKernelTest, ComeAfterQueuedComputeInAnyOrderOfStreams) {
  for (int seed = 0; seed < 4; ++seed) {
    CudaSetting order("SEED", seed);
    CudaSetting posing("VERSION", seed % 2 == 0 ? 13000 : 12080);
    Gpu gpu;
    Model model = smallModel(gpu.device);
    model.train();
    model.subtract();
    model.train();
    model.add(3);
  }
}

TEST_F(CudaKernelTest, MoveOnlyDeltasInASmallWorkspaceThatIsKept) {
  Gpu gpu;
  constexpr int64_t chunks = 128, bytes = chunks * chunkBytes;
  Data base(chunkBytes), zeros(chunkBytes);
  for (size_t at = 0; at < chunkBytes; at += 200)
    base[at] = std::byte{1};
  Buffer live(gpu.device.memory(), bytes);
  std::vector<Subtraction> subtractions;
  for (int64_t offset = 0; offset < bytes; offset += chunkBytes) {
    gpu.device.copy(live.data() + offset, zeros.data(), chunkBytes);
    subtractions.push_back(
        {live.data() + offset, base.data(), {chunkBytes, 2}});
  }
  int64_t pinned = cudaDoublePinnedBytes(), taken = cudaDoubleDeviceBytes();

  for (int step = 0; step < 2; ++step) {
    resetCudaDouble();
    gpu.device.subtract(subtractions, {});
    EXPECT_LT(cudaDoubleBytesToDevice(), bytes + bytes / 1000);
    EXPECT_GT(cudaDoubleBytesToHost(), bytes / 100);
    EXPECT_LT(cudaDoubleBytesToHost(), bytes / 95);
    std::vector<DeltaSum> sums;
    sums.reserve(chunks);
    for (const Subtraction &each : subtractions)
      if (each.delta)
        sums.push_back({const_cast<std::byte *>(each.live),
                        nullptr,
                        each.type,
                        {{*each.delta, step == 1}}});
    EXPECT_EQ(std::ssize(sums), chunks);
    EXPECT_LT(gpu.device.addDeltas(sums), bytes / 90);
    // The second step finds the same changes in the other direction.
    for (Subtraction &each : subtractions)
      each.base = zeros.data();
    EXPECT_LE(cudaDoublePinnedBytes() - pinned, bytes / 50);
    EXPECT_LE(cudaDoublePeakDeviceBytes() - taken, 3 * bytes / 50);
  }
  for (const char *function :
       {"cudaMalloc", "cudaHostAlloc", "cudaStreamCreateWithFlags"})
    EXPECT_EQ(cudaDoubleCalls(function), 0) << function;
}

TEST_F(CudaKernelTest, TheWorkspaceOfAHugeModelIsBounded) {
  Windows windows(std::vector<int64_t>(1 << 20, chunkBytes / 2),
                  int64_t{256} << 30, 3);
  EXPECT_EQ(windows.bytes, 16 << 20);
  EXPECT_EQ(windows.slots, 3U);
  EXPECT_EQ(windows.list.back().end, 1U << 20);

  Gpu gpu;
  Buffer byte(gpu.device.memory(), 1);
  gpu.device.copy(byte.data(), "x", 1);
  std::vector<Chunk> chunks(40'000, {0, {byte.data(), 1}});
  int64_t taken = cudaDoubleDeviceBytes();
  gpu.device.hashChunks(chunks);
  EXPECT_EQ(cudaDoubleDeviceBytes() - taken, 768 << 10);
  EXPECT_EQ(
      std::ranges::count(chunks, hashBytes(Data{std::byte{'x'}}), &Chunk::hash),
      std::ssize(chunks));
}

TEST_F(CudaDeviceTest, WithoutKernelsTheHostComputes) {
  CudaSetting posing("VERSION", 12000);
  Gpu gpu;
  EXPECT_FALSE(gpu.device.computesInPlace());
  Model model = smallModel(gpu.device);
  model.train();
  model.step();
  EXPECT_THAT(gpu.warnings, ElementsAre(HasSubstr("to the host to be hashed")));
}

TEST_F(CudaKernelTest, WhileTheGpuIsFullTheHostComputes) {
  Gpu gpu;
  Model model = smallModel(gpu.device);
  {
    CudaSetting full("MEMORY", static_cast<int>(cudaDoubleDeviceBytes()));
    model.step();
    EXPECT_EQ(cudaDoubleCalls("cudaLaunchKernel"), 0);
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  }
  model.subtract();
  EXPECT_GT(cudaDoubleCalls("cudaLaunchKernel"), 0);
  EXPECT_THAT(gpu.warnings, ElementsAre(HasSubstr("the GPU is full")));
}

TEST_F(CudaKernelTest, NoKernelIsGivenPageableMemory) {
  Gpu gpu;
  Model model = smallModel(gpu.device);
  resetCudaDouble("cudaHostAlloc:*");
  model.step();
  resetCudaDouble();
  model.subtract();
  EXPECT_GT(cudaDoubleCalls("cudaLaunchKernel"), 0);
  EXPECT_THAT(gpu.warnings, ElementsAre(HasSubstr("pageable")));
}

TEST_F(CudaKernelTest, EachFailingCallIsReportedAndLeavesNothingInFlight) {
  // Returns false if the step makes fewer calls than that.
  auto attempt = [&](const std::string &failingCall) {
    resetCudaDouble();
    std::string error;
    {
      Gpu gpu;
      Model model(gpu.device, {40'000}, {0, 0.01, 0.1});
      resetCudaDouble(failingCall);
      try {
        model.step();
      } catch (const Error &failure) {
        error = failure.what();
      }
      if (!error.empty()) {
        EXPECT_THAT(error, HasSubstr(failingCall.ends_with("sticky")
                                         ? "illegal memory access"
                                         : cudaDoubleFailedFunction()));
      }
      bool hasFailed = *cudaDoubleFailedFunction() != '\0';
      EXPECT_EQ(hasFailed, !error.empty() || !gpu.warnings.empty());
      EXPECT_EQ(cudaDoubleQueuedWork(), 0);
      resetCudaDouble();
      if (!hasFailed)
        return false;
    }
    EXPECT_EQ(cudaDoubleLiveObjects(), objects);
    return true;
  };
  for (const char *kind : {"", ":sticky"}) {
    int call = 1;
    for (;; ++call) {
      SCOPED_TRACE(join("call ", call, kind));
      if (!attempt(join("*:", call, kind)))
        break;
    }
    EXPECT_GT(call, 30);
  }
}

TEST_F(CudaDeviceTest, BatchesOfCopiesAreBounded) {
  for (int version : {12080, 13000}) {
    CudaSetting posing("VERSION", version);
    CudaSetting limit("BATCH_LIMIT", 1024);
    Gpu gpu;
    constexpr int64_t count = 2049;
    Buffer buffer(gpu.device.memory(), 4 * count);
    Values sent = iota(count), seen(count);
    Transfers up, down;
    for (int64_t index = 0; index < count; ++index) {
      up.push_back({buffer.data() + 4 * index, &sent[index], 4});
      down.push_back({&seen[index], buffer.data() + 4 * index, 4});
    }
    gpu.device.transfer(up);

    // This is the one call that lowered code makes.
    const BallastCudaCopyList &list = *gpu.device.describe(down).copyList;
    ASSERT_EQ(list.failedIndex, nullptr);
    using Function = int(void **, const void **, size_t *, size_t, void *,
                         size_t *, size_t, void *);
    EXPECT_EQ(reinterpret_cast<Function *>(list.function)(
                  list.targets, list.sources, list.sizes, list.count,
                  list.attributes, list.attributeStarts, list.attributeCount,
                  gpu.device.copyStream()),
              0);
    gpu.device.drain();
    EXPECT_EQ(seen, sent);
    EXPECT_EQ(cudaDoubleCalls("cudaMemcpyBatchAsync"), 6);
  }
}

TEST_F(CudaDeviceTest, TheOutOfMemoryHandlerMayFreeACache) {
  Harness harness(Target::Cuda);
  CudaSetting small("MEMORY", 1 << 20);
  void *cache = nullptr;
  ASSERT_EQ(cudaMalloc(&cache, 1 << 20), cudaSuccess);
  auto declare = [&] {
    std::string failure = harness.load({{parameter("w", {100})}, {}});
    return failure.empty() ? harness.write("w", {100}, iota(100)) : failure;
  };
  EXPECT_THAT(declare(), HasSubstr("out of memory"));
  ballastStoreSetOutOfMemoryHandler(
      harness.store,
      [](void *context) {
        EXPECT_EQ(cudaGetLastError(), cudaSuccess);
        EXPECT_EQ(cudaFree(context), cudaSuccess);
      },
      cache);
  EXPECT_EQ(declare(), "");
}

TEST_F(CudaDeviceTest, NewThreadsMakeNoContextOnAnotherGpu) {
  auto onNewThread = [](const std::function<void()> &body) {
    std::thread(body).join();
    EXPECT_FALSE(cudaDoubleHasContext(0));
  };
  cudaDoubleForgetContexts();
  std::optional<Harness> harness;
  std::optional<CudaRuntime> runtime;
  std::optional<CudaMemory> memory;
  Buffer exported;
  onNewThread([&] {
    cudaSetDevice(1);
    harness.emplace(Target::Cuda,
                    Module{{parameter("w", {4})}, {tag("frozen", {0}, true)}});
    runtime = CudaRuntime::load(BALLAST_CUDA_DOUBLE).onCurrentDevice();
    exported = Buffer(memory.emplace(*runtime, BallastMemoryDevice), 1);
  });
  onNewThread([&] { EXPECT_EQ(harness->write("w", {4}, iota(4)), ""); });
  onNewThread([&] { EXPECT_EQ(harness->backup(0), ""); });
  onNewThread([&] {
    EXPECT_EQ(harness->call([](BallastCall *call) {
      ballastCudaQueueJob(call, ".entry k", "k", 1, 1, 0, nullptr, 0, 0,
                          nullptr);
    }),
              "");
  });
  onNewThread([&] { exported = Buffer(); });
  onNewThread([&] { harness.reset(); });

  // The double does notice a careless thread.
  std::thread([] { cudaFree(nullptr); }).join();
  EXPECT_TRUE(cudaDoubleHasContext(0));
}

} // namespace
