//===- ThreadPool.cpp - Persistent threads --------------------------------===//

#include "ThreadPool.h"

#include <algorithm>
#include <system_error>

using namespace ballast::runtime;

ThreadPool::~ThreadPool() {
  {
    std::scoped_lock lock(mutex);
    stopping = true;
  }
  posted.notify_all();
  for (std::thread &worker : workers)
    worker.join();
}

void ThreadPool::Job::work() {
  for (int64_t index = next++; index < count; index = next++)
    task(index);
}

void ThreadPool::startWorkers(int64_t wanted) {
  try {
    while (std::ssize(workers) < wanted)
      workers.emplace_back([this] { serve(); });
  } catch (const std::system_error &) {
    // The system allows no more threads; those that exist do the work.
    threads = static_cast<int>(workers.size()) + 1;
  }
}

void ThreadPool::serve() {
  std::unique_lock lock(mutex);
  while (true) {
    posted.wait(lock, [&] { return job || stopping; });
    if (stopping)
      return;
    Job *current = job;
    ++busyWorkers;
    lock.unlock();
    current->work();
    lock.lock();
    // The caller posts no other job before this worker has left.
    job = nullptr;
    if (--busyWorkers == 0)
      left.notify_one();
  }
}

void ThreadPool::forEach(int64_t count, const Task &task) {
  Job current{task, count};
  if (count <= 1 || threads == 1) {
    current.work();
    return;
  }
  startWorkers(std::min<int64_t>(threads, count) - 1);
  std::unique_lock lock(mutex);
  job = &current;
  lock.unlock();
  posted.notify_all();
  current.work();
  lock.lock();
  job = nullptr;
  left.wait(lock, [&] { return busyWorkers == 0; });
}
