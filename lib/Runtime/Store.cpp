//===- Store.cpp - The state that outlives calls --------------------------===//

#include "Store.h"

#include "CpuLimit.h"
#include "Error.h"

using namespace ballast::runtime;

Store::Store(int threads, const CudaRuntime *runtime)
    : host(threads),
      cuda(runtime ? std::make_unique<CudaDevice>(*runtime, host.threads())
                   : nullptr),
      device(cuda ? static_cast<Device &>(*cuda) : host),
      hostScratch(host.memory()),
      cudaScratch(cuda ? std::make_unique<BufferCache>(cuda->memory())
                       : nullptr),
      scratch(cuda ? *cudaScratch : hostScratch), parameters(device),
      tags(device, host, stats), plainTags(stats) {}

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
static BallastStatus *withStore(BallastStore *store, Body body) {
  return toStatus([&] {
    Store::Access access(*store->state);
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
    Plan plan;
    state.tags.planBackup(state.tags.find(tag), plan);
    state.device.transfer(plan.transfers);
    plan.finish();
  });
}

BallastStatus *ballastStoreRestore(BallastStore *store, const char *tag) {
  return withStore(store, [&](Store &state) {
    Plan plan;
    state.tags.planRestore(state.tags.find(tag), plan);
    state.device.transfer(plan.transfers);
    plan.finish();
  });
}

BallastStats ballastStoreStats(BallastStore *store) {
  std::scoped_lock lock(store->state->mutex);
  return store->state->stats;
}
