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
  std::vector<Digest> hash(std::span<const Bytes> ranges) override;
  void drain() override {}

  ThreadPool &threads() { return pool; }

private:
  HostMemory pages;
  ThreadPool pool;
  StreamingCopy stream;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_HOSTDEVICE_H
