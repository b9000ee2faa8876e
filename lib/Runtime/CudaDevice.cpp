//===- CudaDevice.cpp - One GPU, its memory and its streams ---------------===//

#include "CudaDevice.h"

#include "Error.h"

#include <algorithm>
#include <utility>

using namespace ballast::runtime;

static constexpr size_t hashWindowBytes = size_t{16} << 20;

CudaDevice::Scope::Scope(const CudaDevice &device) : device(device) {
  const CudaRuntime &cuda = device.cuda;
  cuda.check(cuda.getDevice(&previous), "cudaGetDevice");
  if (previous != device.ordinal)
    cuda.check(cuda.setDevice(device.ordinal), "cudaSetDevice");
}

CudaDevice::Scope::~Scope() {
  if (previous != device.ordinal)
    device.cuda.setDevice(previous);
}

static CudaDevice::Handle createStream(const CudaRuntime &cuda) {
  void *stream = nullptr;
  cuda.check(
      cuda.streamCreateWithFlags(&stream, CudaRuntime::streamNonBlocking),
      "cudaStreamCreateWithFlags");
  return {stream, cuda.streamDestroy};
}

static CudaDevice::Handle createEvent(const CudaRuntime &cuda) {
  void *event = nullptr;
  cuda.check(cuda.eventCreateWithFlags(&event, CudaRuntime::eventDisableTiming),
             "cudaEventCreateWithFlags");
  return {event, cuda.eventDestroy};
}

CudaDevice::CudaDevice(const CudaRuntime &cuda, ThreadPool &pool)
    : cuda(cuda), pool(pool), compute(createStream(cuda)),
      copies(createStream(cuda)), computed(createEvent(cuda)) {
  cuda.check(cuda.getDevice(&ordinal), "cudaGetDevice");
}

std::byte *CudaDevice::CudaMemory::allocate(int64_t bytes) {
  const CudaRuntime &cuda = device.cuda;
  void *data = nullptr;
  int status =
      pinned ? cuda.hostAlloc(&data, bytes, CudaRuntime::hostAllocPortable)
             : cuda.malloc(&data, bytes);
  if (status != CudaRuntime::success)
    cuda.check(status, join(pinned ? "cudaHostAlloc" : "cudaMalloc", " of ",
                            bytes, " bytes")
                           .c_str());
  return static_cast<std::byte *>(data);
}

void CudaDevice::CudaMemory::release(std::byte *data, int64_t bytes) noexcept {
  device.synchronize();
  if (pinned)
    device.note(device.cuda.freeHost(data), "cudaFreeHost");
  else
    device.note(device.cuda.free(data), "cudaFree");
}

void CudaDevice::note(int status, const char *function) noexcept {
  if (failedStatus != CudaRuntime::success)
    return;
  failedStatus = status;
  failedFunction = function;
}

void CudaDevice::report() {
  cuda.check(std::exchange(failedStatus, CudaRuntime::success), failedFunction);
}

void CudaDevice::synchronize() noexcept {
  note(cuda.streamSynchronize(computeStream()), "cudaStreamSynchronize");
  note(cuda.streamSynchronize(copyStream()), "cudaStreamSynchronize");
}

void CudaDevice::drain() {
  synchronize();
  report();
}

void CudaDevice::issue(std::span<const BallastTransfer> transfers) noexcept {
  for (auto [target, source, bytes] : transfers) {
    if (failedStatus != CudaRuntime::success)
      break;
    note(cuda.memcpyAsync(target, source, bytes, CudaRuntime::memcpyDefault,
                          computeStream()),
         "cudaMemcpyAsync");
  }
}

void CudaDevice::queue(std::span<const BallastTransfer> transfers) {
  issue(transfers);
  report();
}

void CudaDevice::transfer(std::span<const BallastTransfer> transfers) {
  if (transfers.empty())
    return;
  issue(transfers);
  note(cuda.streamSynchronize(computeStream()), "cudaStreamSynchronize");
  report();
}

void CudaDevice::hashChunks(std::span<Chunk> chunks) {
  size_t total = 0;
  for (const Chunk &chunk : chunks)
    total += chunk.bytes.size();
  size_t window = std::min(total, hashWindowBytes);
  if (std::cmp_less(hashWindow.capacity(), window))
    hashWindow = Buffer(pinnedMemory, static_cast<int64_t>(window));

  for (std::span<Chunk> rest = chunks; !rest.empty();) {
    Transfers transfers;
    size_t count = 0;
    size_t used = 0;
    for (; count < rest.size() && used + rest[count].bytes.size() <= window;
         ++count) {
      Chunk &chunk = rest[count];
      std::byte *staged = hashWindow.data() + used;
      transfers.push_back(
          {staged, chunk.bytes.data(), std::ssize(chunk.bytes)});
      chunk.bytes = {staged, chunk.bytes.size()};
      used += chunk.bytes.size();
    }
    transfer(transfers);
    ballast::runtime::hashChunks(pool, rest.first(count));
    rest = rest.subspan(count);
  }
}
