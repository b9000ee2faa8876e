//===- ThreadRanks.h - Ranks that are threads of one process ----*- C++ -*-===//

#ifndef BALLAST_TEST_RUNTIME_THREADRANKS_H
#define BALLAST_TEST_RUNTIME_THREADRANKS_H

#include "ballast/Runtime/Ranks.h"

#include <chrono>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace ballast::test {

/// A message of the wrong size, or one that never comes, is an error.
class ThreadRanks {
public:
  explicit ThreadRanks(int32_t count) : ends(count) {
    for (int32_t rank = 0; rank < count; ++rank)
      ends[rank] = {this, {rank, count, rank, exchange, &ends[rank]}};
  }

  const BallastRanks &operator[](int32_t rank) const {
    return ends[rank].ranks;
  }

  /// Calls `body` with each rank's number, at the same time.
  template <typename Body>
  void run(Body body) {
    std::vector<std::jthread> threads;
    threads.reserve(ends.size());
    for (const End &end : ends)
      threads.emplace_back(body, end.ranks.rank);
  }

  /// Those that have been sent and not received.
  size_t countUnread() const {
    size_t count = 0;
    for (const auto &[route, queue] : queues)
      count += queue.size();
    return count;
  }

  int64_t sentBytes = 0;

private:
  struct End {
    ThreadRanks *all;
    BallastRanks ranks;
  };

  static BallastStatus *exchange(void *context, int32_t channel,
                                 const BallastMessage *sends, int32_t sendCount,
                                 const BallastMessage *receives,
                                 int32_t receiveCount) {
    auto [all, ranks] = *static_cast<End *>(context);
    std::unique_lock lock(all->mutex);
    for (const auto &[peer, data, bytes] : std::span(sends, sendCount)) {
      all->queues[{channel, ranks.rank, peer}].emplace_back(
          static_cast<const char *>(data), bytes);
      all->sentBytes += bytes;
    }
    all->arrived.notify_all();
    for (const auto &[peer, data, bytes] : std::span(receives, receiveCount)) {
      std::deque<std::string> &queue = all->queues[{channel, peer, ranks.rank}];
      if (!all->arrived.wait_for(lock, std::chrono::seconds(20),
                                 [&] { return !queue.empty(); }))
        return ballastStatusCreate("a message never came");
      if (std::ssize(queue.front()) != bytes)
        return ballastStatusCreate("a message has another size");
      std::memcpy(data, queue.front().data(), bytes);
      queue.pop_front();
    }
    return nullptr;
  }

  std::vector<End> ends;
  std::mutex mutex;
  std::condition_variable arrived;
  /// By channel, sender and receiver.
  std::map<std::tuple<int32_t, int32_t, int32_t>, std::deque<std::string>>
      queues;
};

} // namespace ballast::test

#endif // BALLAST_TEST_RUNTIME_THREADRANKS_H
