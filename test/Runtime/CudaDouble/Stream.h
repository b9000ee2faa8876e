//===- Stream.h - Work that runs as late as it may --------------*- C++ -*-===//

#ifndef BALLAST_TEST_RUNTIME_CUDADOUBLE_STREAM_H
#define BALLAST_TEST_RUNTIME_CUDADOUBLE_STREAM_H

#include <algorithm>
#include <cstring>
#include <deque>
#include <functional>
#include <memory>

namespace ballast::test {

class Stream {
public:
  /// All that a stream had been given at some moment; what an event records.
  struct Mark {
    std::shared_ptr<Stream> stream;
    size_t position = 0;
  };

  void copy(std::byte *target, const std::byte *source, size_t bytes) {
    queue.push_back({{}, target, source, bytes});
  }
  void wait(const Mark &mark) { queue.push_back({mark}); }

  size_t end() const { return done + queue.size(); }

  /// Runs the work before `position`, and only what it waits for elsewhere.
  void runUntil(size_t position) {
    while (done < position) {
      Work work = std::move(queue.front());
      queue.pop_front();
      ++done;
      if (work.after.stream)
        work.after.stream->runUntil(work.after.position);
      if (work.bytes > 0)
        std::memmove(work.target, work.source, work.bytes);
    }
  }

  void loseWork() {
    done = end();
    queue.clear();
  }

  bool uses(const std::byte *data, size_t bytes) const {
    auto inside = [&](const std::byte *address) {
      return !std::less()(address, data) &&
             std::less<const std::byte *>()(address, data + bytes);
    };
    return std::ranges::any_of(queue, [&](const Work &work) {
      return inside(work.target) || inside(work.source);
    });
  }

private:
  struct Work {
    Mark after;
    std::byte *target = nullptr;
    const std::byte *source = nullptr;
    size_t bytes = 0;
  };

  std::deque<Work> queue;
  size_t done = 0;
};

} // namespace ballast::test

#endif // BALLAST_TEST_RUNTIME_CUDADOUBLE_STREAM_H
