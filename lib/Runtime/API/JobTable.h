//===- JobTable.h - How a compiled kernel finds its work --------*- C++ -*-===//
//
// A job is one use of a compiled kernel, such as the update of one tensor. One
// launch runs many jobs. The runtime (Cuda/JobQueue.h) writes them into a table
// of 64-bit words, and the kernels that the compiler builds (KernelModule.h)
// read it. A kernel has three arguments:
//
//   table   a record for each job: the position in the table of the job that
//           runs next in the same block, or 0, and then the job's arguments
//   index   for each job that starts a block or several, the number of its
//           first block and the position of its record, in order of blocks
//   count   the number of those pairs
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_RUNTIME_API_JOBTABLE_H
#define BALLAST_LIB_RUNTIME_API_JOBTABLE_H

#include <cstdint>
#include <string_view>

namespace ballast::runtime {

/// The threads in each block of a job, unless the job is serial. A serial job
/// has one thread, and only serial jobs run after one another in a block.
inline constexpr int64_t jobThreads = 256;
/// The shared memory that a block can have on every GPU.
inline constexpr int64_t jobSharedBytes = int64_t{48} << 10;

/// What `host-compute` gives to `cudaLibraryLoadData` in place of PTX. Only a
/// stand-in for CUDA accepts it.
struct HostKernel {
  static constexpr std::string_view expectedMagic = "a host's kernel";

  char magic[expectedMagic.size() + 1];
  /// Runs one thread from one barrier to the next.
  void (*run)(const int64_t *table, const int64_t *index, int64_t count,
              int64_t block, int64_t thread, int64_t phase, void *shared);
  /// The number of barriers, plus one.
  int64_t phases;
  int64_t sharedBytes;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_API_JOBTABLE_H
