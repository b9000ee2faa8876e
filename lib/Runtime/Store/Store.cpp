//===- Store.cpp - The state that outlives calls --------------------------===//
//
// The members of `Store`, and the C functions that create a store and that
// read, write and bind its parameters. API/Tags.cpp has those for tags.
//
//===----------------------------------------------------------------------===//

#include "Store.h"

#include "Support/CpuLimit.h"

#include <array>
#include <unistd.h>

using namespace ballast;
using namespace ballast::runtime;

Store::Access::Access(Store &store, bool usesDevice, const Origin &origin) {
  store.observer.monitor->refuseHook();
  if (store.cuda && store.process != getpid())
    fail("a CUDA store does not survive a fork; create one in the child");
  lock = store.lockOrFail();
  store.observer.origin = origin;
  store.parameters.leaveChangedFiles();
  if (store.cuda && usesDevice)
    scope.emplace(*store.cuda);
}

std::unique_lock<std::recursive_mutex> Store::lockUnlessLost() {
  if (process == getpid())
    return std::unique_lock(mutex);
  std::unique_lock lock(mutex, std::try_to_lock);
  if (lock && !cuda)
    adoptAfterFork();
  return lock;
}

std::unique_lock<std::recursive_mutex> Store::lockOrFail() {
  std::unique_lock lock = lockUnlessLost();
  if (!lock)
    fail("another thread was using the store when the process forked");
  if (isInCall)
    fail("a kernel cannot use the store whose program invokes it");
  return lock;
}

Store::Store(int threads, const CudaRuntime *runtime)
    : process(getpid()), host(threads),
      cuda(runtime ? std::make_unique<CudaDevice>(*runtime, host.threads(),
                                                  observer)
                   : nullptr),
      device(cuda ? static_cast<Device &>(*cuda) : host),
      hostScratch(host.memory()),
      cudaScratch(cuda ? std::make_unique<BufferCache>(cuda->memory())
                       : nullptr),
      scratch(cuda ? *cudaScratch : hostScratch), parameters(device),
      tags(device, host, parameters, stats), referenceTags(parameters, stats) {}

Store::~Store() {
  if (process != getpid())
    adoptAfterFork();
}

void Store::adoptAfterFork() noexcept {
  host.threads().forgetThreads();
  tags.engine.isForked = true;
  if (std::unique_ptr<Trace> trace = std::move(tags.trace))
    trace->abandon();
  process = getpid();
}

std::vector<Tag *> Store::declare(const Manifest &manifest,
                                  const std::byte *initialValues,
                                  std::span<Parameter *> matches) {
  auto storageFor = [&](const TagDeclaration &tag) -> TagStorage & {
    return tag.isReference ? static_cast<TagStorage &>(referenceTags) : tags;
  };
  for (const TagDeclaration &tag : manifest.tags)
    tags.checkCompatible(tag, storageFor(tag), matches);
  parameters.declare(manifest.parameters, initialValues, matches);
  std::vector<Tag *> declared;
  declared.reserve(manifest.tags.size());
  for (const TagDeclaration &tag : manifest.tags)
    declared.push_back(&tags.declare(tag, storageFor(tag), matches));
  return declared;
}

void Store::planAccess(const BallastRef &ref, Direction direction,
                       std::byte *dense, Transfers &transfers) const {
  if (cuda)
    planRuns(ref, direction, dense, transfers);
  else
    observer.noteMoved(planHostRuns(ref, direction, dense, transfers));
}

void Store::peek(const Tag &tag, Parameter &parameter, void *target,
                 bool isOnGpu) {
  bool isOnHost =
      !isOnGpu && !tag.verifyOnly && tag.place != BallastPlaceDevice;
  std::optional<CudaDevice::Scope> scope;
  if (cuda && !isOnHost && !isOnGpu)
    scope.emplace(*cuda);
  tag.storage->peek(tag, parameter, target, isOnHost ? host : device);
}

BallastStatus *ballastStoreCreateHost(int32_t threads, BallastStore **store) {
  BALLAST_BEGIN_MAKING(store);
  return toStatus([&] {
    if (threads < 0)
      fail("cannot copy on ", threads, " threads; give 0 to use every CPU");
    *store = new BallastStore{
        std::make_shared<Store>(threads > 0 ? threads : usableCpus(), nullptr)};
  });
}

/// Creates a store on the device for `localRank`, or without one on the current
/// device.
static BallastStore *createCuda(const char *library,
                                std::optional<int32_t> localRank) try {
  CudaRuntime cuda = CudaRuntime::load(library);
  if (int count = 0; localRank) {
    cuda.check(cuda.getDeviceCount(&count), "cudaGetDeviceCount");
    cuda.check(cuda.setDevice(*localRank % count), "cudaSetDevice");
  }
  return new BallastStore{std::make_shared<Store>(usableCpus(), &cuda)};
} catch (const Error &error) {
  fail("no CUDA device is available: ", error.what());
}

BallastStatus *ballastStoreCreateCuda(const char *library,
                                      BallastStore **store) {
  BALLAST_BEGIN_MAKING(store);
  return toStatus([&] { *store = createCuda(library, std::nullopt); });
}

BallastStatus *ballastStoreCreateCudaForRank(const char *library,
                                             int32_t localRank,
                                             BallastStore **store) {
  BALLAST_BEGIN_MAKING(store);
  return toStatus([&] {
    if (localRank < 0)
      fail("there is no local rank ", localRank);
    *store = createCuda(library, localRank);
  });
}

void ballastStoreRelease(BallastStore *store) { delete store; }

int64_t ballastStoreParameterCount(BallastStore *store) {
  std::unique_lock lock = store->state->lockUnlessLost();
  return lock ? std::ssize(store->state->parameters.inOrderOfName()) : 0;
}

BallastParameterInfo ballastStoreParameter(BallastStore *store, int64_t index) {
  std::unique_lock lock = store->state->lockUnlessLost();
  if (!lock)
    return {};
  auto parameters = store->state->parameters.inOrderOfName();
  if (index < 0 || index >= std::ssize(parameters))
    return {};
  return parameters[index]->describe();
}

BallastStatus *ballastStoreWrite(BallastStore *store, const char *name,
                                 const BallastTensor *value) {
  BALLAST_REFUSE_NULL(store, name, value);
  return withStore(store, [&](Store &state) {
    state.parameters.write(state.parameters.find(name), *value);
  });
}

BallastStatus *ballastStoreRead(BallastStore *store, const char *name,
                                BallastTensor *value) {
  BALLAST_REFUSE_NULL(store, name, value);
  return withStore(store, [&](Store &state) {
    const Parameter &parameter = state.parameters.find(name);
    parameter.require();
    std::byte *data = parameter.data();
    if (state.cuda) {
      state.shown = Buffer();
      state.shown = Buffer(state.hostScratch, parameter.bytes());
      data = state.shown.data();
      state.device.copy(data, parameter.data(), parameter.bytes());
    }
    *value = parameter.tensorAt(data);
  });
}

BallastStatus *ballastStoreBind(BallastStore *store, const char *name,
                                const BallastTensor *value,
                                bool reportsWrites) {
  BALLAST_REFUSE_NULL(store, name, value);
  // The previous binding's deleter has to run after the store's lock is
  // released.
  Store::Binding replaced;
  return withStore(store, [&](Store &state) {
    Parameter &parameter = state.parameters.find(name);
    state.parameters.bind(parameter, *value, reportsWrites);
    if (auto binding = state.bindings.extract(&parameter))
      replaced = std::move(binding.mapped());
  });
}

BallastStatus *ballastStoreMarkWritten(BallastStore *store, const char *name,
                                       int64_t offset, int64_t bytes) {
  BALLAST_REFUSE_NULL(store, name);
  auto mark = [&](Store &state) {
    Parameter &parameter = state.parameters.find(name);
    state.parameters.checkBindings(std::array{&parameter});
    if (offset < 0 || bytes < 0 || bytes > parameter.bytes() - offset)
      fail("cannot mark ", bytes, " bytes from byte ", offset, " of parameter ",
           quote(parameter.name), ", which has ", parameter.bytes());
    parameter.versions.markWritten(offset, bytes);
  };
  return withStore(store, mark, /*usesDevice=*/false);
}

void ballastStoreMarkTrained(BallastStore *store) {
  if (std::unique_lock lock = store->state->lockUnlessLost())
    store->state->parameters.markTrained();
}

BallastStatus *ballastStoreReleaseParameters(BallastStore *store) {
  BALLAST_REFUSE_NULL(store);
  return withStore(store, [&](Store &state) {
    state.parameters.release();
    state.scratch.flush();
    state.device.drain();
  });
}
