//===- ThreadPool.h - Persistent threads ------------------------*- C++ -*-===//

#ifndef BALLAST_LIB_SUPPORT_THREADPOOL_H
#define BALLAST_LIB_SUPPORT_THREADPOOL_H

#include <cstdint>
#include <functional>
#include <memory>

namespace ballast {

/// Runs loops in parallel. Threads start on first use and sleep between jobs.
/// The calling thread counts as one of the `threads`, and only one thread may
/// call the pool at a time.
class ThreadPool {
public:
  using Task = std::function<void(int64_t)>;

  /// Threads of another owner. `run` covers the indices below `count` with
  /// calls of `range`, and returns when all are done.
  struct Borrowed {
    void (*run)(void *context, int64_t count,
                void (*range)(int64_t begin, int64_t end, void *work),
                void *work) = nullptr;
    void *context = nullptr;
  };

  explicit ThreadPool(int threads);
  ~ThreadPool();

  /// Runs `task` for each index below `count`, and returns when all are done.
  /// Threads claim indices as they go, so one slow task does not hold up
  /// others. If tasks throw, later ones may be skipped, and the caller gets the
  /// exception of the lowest index. Nothing else makes it fail.
  void forEach(int64_t count, const Task &task);

  /// `start` and `finish` are the two halves of `forEach`, so that the caller
  /// can do other work while the pool's threads run. With at most one index, or
  /// with one thread, `start` runs the tasks on the calling thread. Otherwise
  /// it first finishes any earlier job.
  void start(int64_t count, Task task);
  void finish();

  /// Must be called in the child of a `fork`, where the pool's threads do not
  /// exist. The next job starts new ones.
  void forgetThreads() noexcept;

  /// While these are set, `forEach` uses them in place of the pool's threads.
  Borrowed borrowed;

private:
  class Crew;

  int threads;
  /// Null until the first job that needs threads.
  std::unique_ptr<Crew> crew;
};

} // namespace ballast

#endif // BALLAST_LIB_SUPPORT_THREADPOOL_H
