//===- JobQueue.cpp - Many uses of a kernel in one launch -----------------===//

#include "JobQueue.h"

#include "Runtime/API/JobTable.h"

#include <bit>

using namespace ballast::runtime;

// docs/guides/cuda.md states these limits.
static constexpr int64_t mostJobs = 32768;
static constexpr int64_t leastTableBytes = int64_t{64} << 10;
static constexpr int64_t largestRetiredBytes = int64_t{256} << 10;
static constexpr int64_t mostRetiredBytes = int64_t{32} << 20;
/// A call that never waits would otherwise keep any number of tables.
static constexpr size_t mostSentWords = size_t{2} << 20;
/// This is CUDA's limit for one launch.
static constexpr int64_t mostBlocks = INT32_MAX;

void JobQueue::makeRoom(const Job &job) {
  if (job.blocks > mostBlocks)
    fail("an op needs ", job.blocks, " blocks of threads, but CUDA allows ",
         mostBlocks);
  if (jobCount == mostJobs || blockCount > mostBlocks - job.blocks) {
    device.launchJobs();
    device.report();
  }
  if (sentWords > mostSentWords) {
    device.drain();
    sent.clear();
    sentWords = 0;
  }

  size_t needed = words.size() + 1 + job.arguments.size() + 2 * (jobCount + 1);
  if (needed > words.capacity())
    words.reserve(std::bit_ceil(needed));
  if (sent.size() == sent.capacity())
    sent.reserve(2 * sent.size() + 1);
  if (auto bytes = static_cast<int64_t>(needed * sizeof(int64_t));
      bytes > table.capacity()) {
    Buffer larger(device.memory(), std::max(leastTableBytes, 4 * bytes));
    outgrownTables.push_back(std::move(table));
    table = std::move(larger);
  }
}

void JobQueue::add(const Job &job, CudaModules &modules) {
  if (job.blocks == 0)
    return;
  makeRoom(job);
  Turn turn = history.findConflicts(job.reads, job.writes);
  int64_t record = std::ssize(words);
  words.push_back(0);
  words.insert(words.end(), job.arguments.begin(), job.arguments.end());

  if (job.isSerial && turn.chain != Turn::noChain) {
    words[std::exchange(chainEnds[turn.chain], record)] = record;
  } else {
    turn = {.level = turn.level + 1};
    if (job.isSerial) {
      turn.chain = static_cast<int32_t>(chainEnds.size());
      chainEnds.push_back(record);
    }
    std::pair key(turn.level, job.name);
    auto found = launches.find(key);
    if (found == launches.end()) {
      Launch first{modules.kernel(device, job.image, job.name),
                   job.isSerial ? 1 : unsigned{jobThreads}};
      found = launches.emplace(key, std::move(first)).first;
    }
    Launch &shared = found->second;
    shared.index.insert(shared.index.end(), {shared.blocks, record});
    shared.blocks += job.blocks;
    blockCount += job.blocks;
  }
  ++jobCount;
  history.record(turn);
}

void JobQueue::launch(void *stream) noexcept {
  if (isEmpty())
    return;
  std::byte *start = table.data();
  std::byte *index = start + words.size() * sizeof(int64_t);
  for (const auto &[key, each] : launches)
    words.insert(words.end(), each.index.begin(), each.index.end());
  auto bytes = static_cast<int64_t>(words.size() * sizeof(int64_t));
  bool isWell = device.queueCopy({start, words.data(), bytes}, stream);

  for (const auto &[key, each] : launches) {
    int64_t count = std::ssize(each.index) / 2;
    void *arguments[] = {static_cast<void *>(&start),
                         static_cast<void *>(&index), &count};
    if (isWell && count > 0)
      isWell = device.note(device.runtime().launchKernel(
                               each.kernel,
                               {static_cast<unsigned>(each.blocks), 1, 1},
                               {each.threads, 1, 1}, arguments, 0, stream),
                           "cudaLaunchKernel");
    index += each.index.size() * sizeof(int64_t);
  }

  sentWords += words.capacity();
  sent.push_back(std::exchange(words, {}));
  launches.clear();
  chainEnds.clear();
  history.clear();
  jobCount = blockCount = 0;
  areRetiredLaunched = true;
}

void JobQueue::retire(Buffer temporary) {
  freeRetired();
  int64_t bytes = temporary.capacity();
  if (isEmpty() || bytes > largestRetiredBytes ||
      retiredBytes + bytes > mostRetiredBytes)
    return;
  retired.push_back(std::move(temporary));
  retiredBytes += bytes;
}

void JobQueue::freeRetired() noexcept {
  if (!std::exchange(areRetiredLaunched, false))
    return;
  retired.clear();
  retiredBytes = 0;
}

void JobQueue::finish() noexcept {
  freeRetired();
  outgrownTables.clear();
  history.clear();
  chainEnds.clear();
  // The next call is likely to need a table of the same size.
  if (!sent.empty())
    words = std::move(sent.back());
  words.clear();
  sent.clear();
  sentWords = 0;
}
