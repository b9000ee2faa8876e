//===- Call.cpp - The state of one call -----------------------------------===//
//
// Compiled code cannot unwind, so a failure travels as a status. The function
// of the runtime that fails records the cause and returns 1. The code then
// names its location with `ballastCallFail`, and returns early:
//
//   ballastPlanRestore   records "restore of tag 'ref', which holds no ..."
//   ballastCallFail      makes that "step.mlir:6:3: restore of tag ..."
//
// `run` waits for all that is in flight, and only then reports the failure.
//
//===----------------------------------------------------------------------===//

#include "Call.h"

#include "AlignedCopies.h"
#include "Runtime/Cuda/JobQueue.h"

#include <pthread.h>

using namespace ballast::runtime;

BallastCall::BallastCall(BallastProgram &program,
                         const EntryDeclaration &signature,
                         std::span<const BallastTensor> values,
                         const std::vector<bool> &isOnGpu)
    : program(program), store(*program.store),
      arguments(store, signature, values, isOnGpu), signature(signature),
      results(signature.results.size()) {
  store.isInCall = true;
  store.host.threads().borrowed = program.threads;
}

BallastCall::~BallastCall() {
  refs.clear();
  allocations.clear();
  store.isInCall = false;
  store.host.threads().borrowed = {};
  store.parameters.releaseVacated();
}

std::vector<BallastResults::Value> BallastCall::run(BallastEntry entry) {
  program.kernels.requireAll();
  store.parameters.checkBindings(program.parameters);
  // Every parameter gets memory now, because compiled code may take its address
  // before the restore that gives it a value.
  store.parameters.reclaim(program.parameters);
  store.parameters.distrustUnwatched();
  for (Parameter *parameter : program.parameters)
    parameter->markSeen();
  AlignedCopies aligned(store, program.parameters);
  attempt([&] { entry(this); });
  locate("");
  attempt([&] { settle(); });
  attempt([&] { store.device.drain(); });
  if (store.cuda)
    store.cuda->jobs().finish();
  attempt([&] { aligned.writeBack(); });
  if (failure)
    fail(ballastStatusMessage(failure.get()));

  if (plan.commit || !plan.transfers.empty())
    fail("entry ", quote(signature.name),
         " returned without finishing its transfers");
  for (size_t index = 0; index < results.size(); ++index)
    if (!results[index].buffer.data())
      fail("entry ", quote(signature.name), " returned without result ", index);
  arguments.writeBack();
  return std::move(results);
}

void BallastCall::recordCause() noexcept {
  if (!failure)
    failure.reset(currentStatus());
}

void BallastCall::recordStreamError(const StreamError &error) noexcept {
  // After a stream's error the plan's bytes may not have moved, so the plan
  // must never be finished, even if a later wait succeeds.
  bool wasStarted = std::exchange(isStarted, false);
  if (failure || !wasStarted || !planOrigin.tag)
    return recordCause();
  // The error may appear long after the op that queued the copies, so the
  // message names that op.
  const char *location = planOrigin.location;
  failure.reset(toStatus([&] {
    fail(error.what(), "; the ", planOrigin.operation, " of tag ",
         quote(planOrigin.tag), *location ? " from " : "", location,
         " was in flight");
  }));
}

void BallastCall::failAt(const char *location, const char *message) noexcept {
  if (std::exchange(located, true))
    return;
  if (failure)
    message = ballastStatusMessage(failure.get());
  failure.reset(makeStatus(location ? location : "",
                           message ? message : "the call failed"));
}

void BallastCall::checkStack() {
  if (!stackReserve) {
    stackReserve.emplace();
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
      return;
    void *lowest = nullptr;
    size_t bytes = 0;
    if (pthread_attr_getstack(&attributes, &lowest, &bytes) == 0)
      stackReserve = {reinterpret_cast<uintptr_t>(lowest), bytes / 8};
    pthread_attr_destroy(&attributes);
  }
  auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  if (here - stackReserve->begin < stackReserve->bytes)
    fail("recursion is too deep for the stack of ", stackReserve->bytes * 8,
         " bytes; end it sooner, or raise the limit with 'ulimit -s'");
}

Memory &BallastCall::scratchFor(int64_t bytes, bool isOnHost) const {
  // Kernels allocate from the heap, and could not reuse what the store's cache
  // holds. The peaks of the two would add up.
  constexpr int64_t largestCachedBesideKernels = 16 << 10;
  if (program.kernels.count() != 0 && bytes > largestCachedBesideKernels)
    return store.host.heap();
  return isOnHost ? store.hostScratch : store.scratch;
}

void *BallastCall::allocate(Memory &memory, int64_t bytes) {
  if (store.cuda)
    store.cuda->jobs().freeRetired();
  Buffer buffer(memory, bytes);
  void *data = buffer.data();
  allocations.emplace(
      data, Allocation{std::move(buffer), store.observer.origin.location});
  return data;
}

void BallastCall::free(void *data) {
  auto found = allocations.find(data);
  if (found == allocations.end())
    fail("compiled code freed memory that the call does not own");
  // Device memory can be freed without a wait, because its next user is ordered
  // after the compute stream. Host memory may be reused and written at once, so
  // queued work that uses it has to end first.
  if (store.cuda && found->second.buffer.isFrom(store.hostScratch))
    store.device.drain();
  else if (store.cuda)
    store.cuda->jobs().retire(std::move(found->second.buffer));
  allocations.erase(found);
}

void BallastCall::handOver(void *data, Storage &storage) noexcept {
  storage.data = static_cast<std::byte *>(data);
  // The entry stays, without its buffer, for the deallocation that follows.
  if (auto found = allocations.find(data); found != allocations.end())
    storage.buffer = std::move(found->second.buffer);
  else
    storage.buffer = std::monostate();
}

BallastRef *BallastCall::addRef(std::shared_ptr<Storage> storage, View view) {
  refs.push_front({.storage = std::move(storage),
                   .view = std::move(view),
                   .count = 1,
                   .position = {}});
  refs.front().position = refs.begin();
  return &refs.front();
}

void BallastCall::awaitPlan(Device &device) {
  Origin current = std::exchange(store.observer.origin, planOrigin);
  std::exception_ptr failed;
  try {
    device.drain();
  } catch (const StreamError &error) {
    recordStreamError(error);
    failed = std::current_exception();
  } catch (...) {
    failed = std::current_exception();
  }
  store.observer.origin = current;
  isStarted = false;
  if (failed)
    std::rethrow_exception(failed);
}

void BallastCall::settle() {
  if (!isStarted)
    return;
  awaitPlan(store.device);
  plan.finish();
}

Plan &BallastCall::startPlan() {
  settle();
  // Compiled code goes on after a failure of a function that has no status. If
  // that ended an async backup, the next op must not use the tag's old value.
  if (failure)
    fail("the call has failed already");
  if (!plan.transfers.empty())
    store.device.drain();
  plan.clear();
  store.observer.origin.operation = entryOrigin.operation;
  store.observer.origin.tag = nullptr;
  return plan;
}

void BallastCall::setResult(int64_t index, void *value, const int64_t *shape) {
  locate("");
  settle();
  const auto &[kind, type] = signature.results.at(index);
  const auto *ref = static_cast<const BallastRef *>(value);
  Sizes sizes = kind == ValueKind::Ref ? Sizes(ref->view.shape())
                                       : Sizes(shape, type.shape.size());
  int64_t bytes = countBytes(type.elementBytes(), sizes);
  BallastResults::Value &result = results[index];
  result.element = type.element;
  result.shape.assign(sizes.begin(), sizes.end());

  // A tensor that the call allocated on the host becomes the result as it is.
  // Anything else is copied.
  if (auto owned = allocations.find(value);
      kind == ValueKind::Tensor && owned != allocations.end() &&
      (!store.cuda || owned->second.buffer.isFrom(store.hostScratch))) {
    Origin origin = entryOrigin;
    origin.location = owned->second.location;
    result.origin = store.observer.monitor->keep(origin);
    result.buffer = std::move(owned->second.buffer);
    allocations.erase(owned);
    return;
  }

  result.origin = store.observer.monitor->keep(entryOrigin);
  result.buffer = Buffer(scratchFor(bytes, /*isOnHost=*/true), bytes);
  if (kind != ValueKind::Ref) {
    Device &device = kind == ValueKind::Scalar ? store.host : store.device;
    device.copy(result.buffer.data(), value, bytes);
    return;
  }
  ref->require();
  Transfers transfers;
  planAccess(*ref, Direction::Load, result.buffer.data(), transfers);
  store.device.transfer(transfers);
}
