//===- JobQueue.h - Many uses of a kernel in one launch ---------*- C++ -*-===//
//
// A launch costs the host microseconds, and a step on a thousand tensors has
// thousands of ops. So compiled code queues jobs (API/JobTable.h), and says
// which memory each reads and writes. A job gets the first level after all the
// jobs that it conflicts with. When anything else needs the compute stream, the
// queue sends one table, and makes one launch for each level and kernel:
//
//   a = sum(x)  b = sum(y)  t = a + b  n = sqrt(t)  x /= n  y /= n
//
//   level 1: sum(x), sum(y)    level 2: t, then n    level 3: x /= n, y /= n
//
// A serial job that follows only one chain of serial jobs in a level, as `n`
// does, joins that chain, so a long run of scalar ops takes one launch.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_RUNTIME_CUDA_JOBQUEUE_H
#define BALLAST_LIB_RUNTIME_CUDA_JOBQUEUE_H

#include "CudaModules.h"
#include "JobHistory.h"

namespace ballast::runtime {

struct Job {
  /// The kernel, as `CudaModules::kernel` takes it. Jobs share a launch only if
  /// their names have the same address.
  const char *image, *name;
  bool isSerial;
  int64_t blocks;
  std::span<const int64_t> arguments;
  std::span<const AddressRange> reads, writes;
};

/// The jobs of a device that are not launched yet. It is empty between calls.
class JobQueue {
public:
  explicit JobQueue(CudaDevice &device) : device(device) {}

  bool isEmpty() const { return launches.empty(); }
  /// Takes all the memory that the job's launch will need, so that a later lack
  /// of memory does not lose the job.
  void add(const Job &job, CudaModules &modules);
  /// Queues all jobs on `stream`. A failure is recorded in the device, and the
  /// jobs that are not launched by then never run.
  void launch(void *stream) noexcept;

  /// Frees a temporary of the device. While jobs are queued, a small one is
  /// held back, as its next user would otherwise have to run after its last.
  void retire(Buffer temporary);
  /// Frees the temporaries whose jobs are launched.
  void freeRetired() noexcept;
  /// Ends a call, after a wait for the compute stream.
  void finish() noexcept;

private:
  struct Launch {
    void *kernel;
    unsigned threads;
    int64_t blocks = 0;
    std::vector<int64_t> index = {};
  };

  void makeRoom(const Job &job);

  CudaDevice &device;
  JobHistory history;
  /// The key is the level and the kernel's name.
  std::map<std::pair<int32_t, const char *>, Launch> launches;
  /// The records of the table, and the position of each chain's last.
  std::vector<int64_t> words, chainEnds;
  int64_t jobCount = 0, blockCount = 0;

  /// All tables go to this buffer, each after the kernels of the one before.
  Buffer table;
  /// Freeing these would launch the queue, so they stay until the call ends.
  std::vector<Buffer> outgrownTables;
  /// CUDA may read these tables until the next wait.
  std::vector<std::vector<int64_t>> sent;
  size_t sentWords = 0;

  std::vector<Buffer> retired;
  int64_t retiredBytes = 0;
  bool areRetiredLaunched = false;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_CUDA_JOBQUEUE_H
