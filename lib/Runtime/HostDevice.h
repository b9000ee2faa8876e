//===- HostDevice.h - The tuned host copy -----------------------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_HOSTDEVICE_H
#define BALLAST_LIB_RUNTIME_HOSTDEVICE_H

#include "Device.h"
#include "StreamingCopy.h"
#include "ThreadPool.h"

namespace ballast::runtime {

class HostDevice final : public Device {
public:
  explicit HostDevice(int threads)
      : pool(threads), stream(StreamingCopy::available().front()) {}

  Memory &memory() override { return pages; }
  Memory &tagMemory() override { return pages; }
  /// A transfer onto itself is skipped.
  void transfer(std::span<const BallastTransfer> transfers) override;
  void hashChunks(std::span<Chunk> chunks) override {
    runtime::hashChunks(pool, chunks);
  }
  void drain() override { pool.finish(); }

  /// As `transfer`, but other threads may go on with it until `drain`. Returns
  /// false if it is done already.
  bool start(std::span<const BallastTransfer> transfers);

  ThreadPool &threads() { return pool; }

private:
  HostMemory pages;
  ThreadPool pool;
  StreamingCopy stream;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_HOSTDEVICE_H
