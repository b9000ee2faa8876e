//===- ThreadPool.h - Persistent threads ------------------------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_THREADPOOL_H
#define BALLAST_LIB_RUNTIME_THREADPOOL_H

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace ballast::runtime {

/// Threads start on first use and sleep between jobs. The caller is one of
/// them, and there is one caller at a time.
class ThreadPool {
public:
  using Task = std::function<void(int64_t)>;

  explicit ThreadPool(int threads) : threads(threads) {}
  ~ThreadPool();

  /// Runs `task`, which must not throw, for each index below `count`, and waits
  /// once. Threads claim indices as they go, so a slow one delays nobody.
  void forEach(int64_t count, const Task &task);

private:
  struct Job {
    const Task &task;
    int64_t count;
    std::atomic<int64_t> next = 0;

    void work();
  };

  void startWorkers(int64_t wanted);
  void serve();

  int threads;
  std::vector<std::thread> workers;

  std::mutex mutex;
  std::condition_variable posted;
  std::condition_variable left;
  /// Null once no index is left to claim.
  Job *job = nullptr;
  int busyWorkers = 0;
  bool stopping = false;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_THREADPOOL_H
