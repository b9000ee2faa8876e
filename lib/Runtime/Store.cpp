//===- Store.cpp - The state that outlives calls --------------------------===//

#include "Store.h"

#include "CpuLimit.h"
#include "Error.h"

#include <unistd.h>

using namespace ballast::runtime;

Store::Access::Access(Store &store, bool usesDevice)
    : lock(store.mutex, std::defer_lock) {
  if (store.process != getpid()) {
    if (store.cuda)
      fail("a CUDA store does not survive a fork; create one in the child");
    if (!lock.try_lock())
      fail("another thread was using the store when the process forked");
    store.adoptAfterFork();
  } else {
    lock.lock();
  }
  if (store.cuda && usesDevice)
    scope.emplace(*store.cuda);
}

Store::Store(int threads, const CudaRuntime *runtime)
    : process(getpid()), host(threads),
      cuda(runtime ? std::make_unique<CudaDevice>(*runtime, host.threads())
                   : nullptr),
      device(cuda ? static_cast<Device &>(*cuda) : host),
      hostScratch(host.memory()),
      cudaScratch(cuda ? std::make_unique<BufferCache>(cuda->memory())
                       : nullptr),
      scratch(cuda ? *cudaScratch : hostScratch), parameters(device),
      tags(device, host, parameters, stats), plainTags(stats) {}

Store::~Store() {
  if (process != getpid())
    adoptAfterFork();
}

void Store::adoptAfterFork() noexcept {
  host.threads().forgetThreads();
  tags.isForked = true;
  if (std::unique_ptr<Trace> trace = std::move(tags.trace))
    trace->abandon();
  process = getpid();
}

BallastStatus *ballastStoreCreateHost(int32_t threads, BallastStore **store) {
  *store = nullptr;
  return toStatus([&] {
    if (threads < 0)
      fail("cannot copy on ", threads, " threads; give 0 to use every CPU");
    *store = new BallastStore{
        std::make_shared<Store>(threads > 0 ? threads : usableCpus(), nullptr)};
  });
}

BallastStatus *ballastStoreCreateCuda(const char *library,
                                      BallastStore **store) {
  *store = nullptr;
  return toStatus([&] {
    try {
      CudaRuntime runtime = CudaRuntime::load(library);
      *store =
          new BallastStore{std::make_shared<Store>(usableCpus(), &runtime)};
    } catch (const Error &error) {
      fail("no CUDA device is available: ", error.what());
    }
  });
}

void ballastStoreRelease(BallastStore *store) { delete store; }

int64_t ballastStoreParameterCount(BallastStore *store) {
  std::scoped_lock lock(store->state->mutex);
  return std::ssize(store->state->parameters.inOrderOfName());
}

BallastParameterInfo ballastStoreParameter(BallastStore *store, int64_t index) {
  std::scoped_lock lock(store->state->mutex);
  auto parameters = store->state->parameters.inOrderOfName();
  if (index < 0 || index >= std::ssize(parameters))
    return {};
  const Parameter &parameter = *parameters[index];
  bool hasValue = parameter.state != Parameter::State::Missing;
  const Shape &shape = hasValue ? parameter.shape() : parameter.type.shape;
  return {.name = parameter.name.c_str(),
          .aliasCount = static_cast<int32_t>(parameter.aliases.size()),
          .aliases = parameter.aliases.data(),
          .element = parameter.element,
          .rank = static_cast<int32_t>(shape.size()),
          .shape = shape.data(),
          .trainable = parameter.trainable,
          .hasValue = hasValue};
}

template <typename Body>
static BallastStatus *withStore(BallastStore *store, Body body,
                                bool usesDevice = true) {
  return toStatus([&] {
    Store::Access access(*store->state, usesDevice);
    body(*store->state);
  });
}

BallastStatus *ballastStoreWrite(BallastStore *store, const char *name,
                                 const BallastTensor *value) {
  return withStore(store, [&](Store &state) {
    state.parameters.write(state.parameters.find(name), *value);
  });
}

BallastStatus *ballastStoreRead(BallastStore *store, const char *name,
                                BallastTensor *value) {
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
    *value = {parameter.element, static_cast<int32_t>(parameter.shape().size()),
              parameter.shape().data(), data};
  });
}

BallastStatus *ballastStoreBackup(BallastStore *store, const char *tag) {
  return withStore(store, [&](Store &state) {
    state.parameters.releaseVacated();
    state.parameters.distrustUnwatched();
    Plan plan;
    state.tags.planBackup(state.tags.find(tag), plan);
    state.device.transfer(plan.transfers);
    plan.finish();
  });
}

BallastStatus *ballastStoreRestore(BallastStore *store, const char *tag) {
  return withStore(store, [&](Store &state) {
    state.parameters.distrustUnwatched();
    Plan plan;
    state.tags.planRestore(state.tags.find(tag), plan);
    state.device.transfer(plan.transfers);
    plan.finish();
  });
}

BallastStatus *ballastStoreCopy(BallastStore *store, const char *source,
                                const char *target) {
  return withStore(store, [&](Store &state) {
    state.tags.copy(state.tags.find(source), state.tags.find(target));
  });
}

BallastStatus *ballastStoreDrop(BallastStore *store, const char *tag) {
  return withStore(
      store, [&](Store &state) { state.tags.drop(state.tags.find(tag)); });
}

BallastStatus *ballastStorePeek(BallastStore *store, const char *tag,
                                const char *name, BallastTensor *value) {
  auto peek = [&](Store &state) {
    const Tag &found = state.tags.find(tag);
    Parameter &parameter = state.parameters.find(name);
    bool isOnHost = !found.verifyOnly && found.place != BallastPlaceDevice;
    std::optional<CudaDevice::Scope> scope;
    if (state.cuda && !isOnHost)
      scope.emplace(*state.cuda);
    state.shown = Buffer();
    state.shown = Buffer(state.hostScratch, parameter.bytes());
    Plan plan;
    state.tags.planPeek(found, parameter, state.shown.data(), plan);
    (isOnHost ? state.host : state.device).transfer(plan.transfers);
    plan.finish();
    *value = {parameter.element, static_cast<int32_t>(parameter.shape().size()),
              parameter.shape().data(), state.shown.data()};
  };
  return withStore(store, peek, /*usesDevice=*/false);
}

BallastStatus *ballastStoreBind(BallastStore *store, const char *name,
                                const BallastTensor *value,
                                bool reportsWrites) {
  return withStore(store, [&](Store &state) {
    state.parameters.bind(state.parameters.find(name), *value, reportsWrites);
  });
}

BallastStatus *ballastStoreMarkWritten(BallastStore *store, const char *name,
                                       int64_t offset, int64_t bytes) {
  return toStatus([&] {
    std::scoped_lock lock(store->state->mutex);
    Parameter &parameter = store->state->parameters.find(name);
    if (offset < 0 || bytes < 0 || bytes > parameter.bytes() - offset)
      fail("cannot mark ", bytes, " bytes from byte ", offset, " of parameter ",
           quote(parameter.name), ", which has ", parameter.bytes());
    parameter.versions.markWritten(offset, bytes);
  });
}

void ballastStoreMarkTrained(BallastStore *store) {
  std::scoped_lock lock(store->state->mutex);
  store->state->parameters.markTrained();
}

BallastStatus *ballastStoreReleaseParameters(BallastStore *store) {
  return withStore(store, [&](Store &state) {
    state.parameters.release();
    state.scratch.flush();
    state.device.drain();
  });
}

BallastStatus *ballastStoreSetTagBudget(BallastStore *store, BallastPlace place,
                                        int64_t bytes) {
  return withStore(
      store, [&](Store &state) { state.tags.pool.setBudget(place, bytes); });
}

BallastStatus *ballastStoreSetTagFolder(BallastStore *store, const char *path) {
  return withStore(store, [&](Store &state) {
    state.tags.pool.disk.setFolder(path ? path : "");
  });
}

void ballastStoreCheckSkipped(BallastStore *store, bool check) {
  std::scoped_lock lock(store->state->mutex);
  store->state->tags.checksSkipped = check;
}

BallastStatus *ballastStoreTrace(BallastStore *store, const char *path) {
  auto replace = [&](Store &state) {
    if (std::unique_ptr<Trace> old = std::move(state.tags.trace))
      old->finish();
    if (path)
      state.tags.trace = std::make_unique<Trace>(path);
  };
  return withStore(store, replace, /*usesDevice=*/false);
}

BallastStats ballastStoreStats(BallastStore *store) {
  std::scoped_lock lock(store->state->mutex);
  return store->state->stats;
}
