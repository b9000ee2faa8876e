//===- ThreadPool.cpp - Persistent threads --------------------------------===//
//
// A job is one task and a number of indices to run it for. The workers sleep
// until a job is posted, and then claim its indices from one atomic counter.
// The caller claims indices too once it is in `finish`, so a job completes even
// if no worker wakes up in time.
//
//===----------------------------------------------------------------------===//

#include "ThreadPool.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

using namespace ballast;

/// The worker threads, and the one job that they share.
class ThreadPool::Crew {
public:
  ~Crew() {
    {
      std::scoped_lock lock(mutex);
      stopping = true;
    }
    posted.notify_all();
    for (std::thread &worker : workers)
      worker.join();
  }

  /// Starts workers until there are at least `wanted`. Returns `wanted`, or the
  /// smaller number of workers that exist if the system refuses a thread.
  int64_t hire(int64_t wanted) {
    try {
      while (std::ssize(workers) < wanted)
        workers.emplace_back([this] { serve(); });
    } catch (const std::exception &) {
      // There is no room for more threads; those that exist do the work.
      return std::ssize(workers);
    }
    return wanted;
  }

  void post(int64_t indices, Task job) {
    {
      std::scoped_lock lock(mutex);
      task = std::move(job);
      count = indices;
      next = 0;
      isOpen = true;
    }
    posted.notify_all();
  }

  void join() {
    if (!task)
      return;
    work();
    std::unique_lock lock(mutex);
    isOpen = false;
    left.wait(lock, [&] { return busyWorkers == 0; });
    task = nullptr;
    if (failure)
      std::rethrow_exception(std::exchange(failure, nullptr));
  }

private:
  void work() {
    for (int64_t index = next++; index < count; index = next++) {
      try {
        task(index);
      } catch (...) {
        keepFailure(index);
      }
    }
  }

  /// Keeps the exception of the lowest index. Indices are claimed in order and
  /// no task is interrupted, so that is the same exception however the threads
  /// were scheduled.
  void keepFailure(int64_t index) noexcept {
    std::scoped_lock lock(mutex);
    next = count;
    if (failure && failedIndex < index)
      return;
    failure = std::current_exception();
    failedIndex = index;
  }

  void serve() {
    // The C library allocates a thread's record of exceptions at its first use,
    // and aborts if it cannot. That must not be when memory has run out.
    [[maybe_unused]] volatile int touched = std::uncaught_exceptions();
    std::unique_lock lock(mutex);
    while (true) {
      posted.wait(lock, [&] { return isOpen || stopping; });
      if (stopping)
        return;
      ++busyWorkers;
      lock.unlock();
      work();
      lock.lock();
      // All indices are claimed, so other workers need not wake. Clearing
      // `isOpen` cannot affect a later job, because `join` waits for this
      // worker first.
      isOpen = false;
      if (--busyWorkers == 0)
        left.notify_one();
    }
  }

  std::vector<std::thread> workers;
  std::mutex mutex;
  std::condition_variable posted;
  std::condition_variable left;

  Task task;
  int64_t count = 0;
  std::atomic<int64_t> next = 0;
  /// Whether the current job may still have an index to claim.
  bool isOpen = false;
  int busyWorkers = 0;
  bool stopping = false;
  std::exception_ptr failure;
  int64_t failedIndex = 0;
};

ThreadPool::ThreadPool(int threads) : threads(threads) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::forEach(int64_t count, const Task &task) {
  if (!borrowed.run || count <= 1) {
    start(count, std::cref(task));
    finish();
    return;
  }
  finish();
  struct Work {
    const Task &task;
    int64_t failedIndex;
    std::exception_ptr failure = nullptr;
    std::mutex failing = {};
  } work{task, count};
  auto runRange = [](int64_t index, int64_t end, void *shared) {
    Work &work = *static_cast<Work *>(shared);
    try {
      for (; index < end; ++index)
        work.task(index);
    } catch (...) {
      std::scoped_lock lock(work.failing);
      if (index < work.failedIndex) {
        work.failedIndex = index;
        work.failure = std::current_exception();
      }
    }
  };
  borrowed.run(borrowed.context, count, runRange, &work);
  if (work.failure)
    std::rethrow_exception(work.failure);
}

void ThreadPool::start(int64_t count, Task task) {
  if (count > 1 && threads > 1 && !crew)
    crew.reset(new (std::nothrow) Crew);
  if (count <= 1 || threads == 1 || !crew) {
    for (int64_t index = 0; index < count; ++index)
      task(index);
    return;
  }
  finish();
  int64_t wanted = std::min<int64_t>(threads, count) - 1;
  if (int64_t hired = crew->hire(wanted); hired < wanted)
    threads = static_cast<int>(hired) + 1;
  crew->post(count, std::move(task));
}

void ThreadPool::finish() {
  if (crew)
    crew->join();
}

void ThreadPool::forgetThreads() noexcept {
  // The parent's threads can be neither joined nor destroyed here, so the old
  // crew is leaked.
  std::ignore = crew.release();
}
