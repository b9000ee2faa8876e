//===- Compiled.cpp - What lowered code and kernels call ------------------===//
//
// This file implements most of Compiled.h and LoweredCalls.h. Each function
// looks up its operands in the call, and hands the work to the store, a view or
// the tags. A lowered `ballast.backup` on the host, for example, arrives as
//
//   ballastPlanBackup(call, tag)    the tags list the chunks that changed
//   ballastRunTransfers(call)       the device copies them into the tag
//
// Lowered code cannot unwind, so any work that can throw runs inside
// `BallastCall::attempt`, which records the error and returns a status. The
// functions for CUDA are in CompiledCuda.cpp, and those for keyed tables and
// ranks are in the folders Keys and Ranks.
//
//===----------------------------------------------------------------------===//

#include "Call.h"
#include "Runtime/API/LoweredCalls.h"
#include "Runtime/Store/Swap.h"

#include <algorithm>
#include <cfenv>

using namespace ballast::runtime;

static Sizes toSizes(int64_t rank, const int64_t *shape) {
  return {shape, static_cast<size_t>(rank)};
}

static Tag &tagAt(BallastCall *call, int64_t index) {
  return *call->program.tags[index];
}

static Parameter &parameterAt(BallastCall *call, int64_t index) {
  return *call->program.parameters[index];
}

//===----------------------------------------------------------------------===//
// Errors, arguments and results
//===----------------------------------------------------------------------===//

void ballastCallFail(BallastCall *call, const char *location,
                     const char *message) {
  call->failAt(location, message);
}

void ballastCallLocate(BallastCall *call, const char *location) {
  call->locate(location);
}

int32_t ballastCallStatus(BallastCall *call) { return call->failed() ? 1 : 0; }

int32_t ballastCallCheckStack(BallastCall *call) {
  return call->attempt([&] { call->checkStack(); });
}

void *ballastCallArgument(BallastCall *call, int64_t index) {
  return call->arguments.get(index);
}

int64_t ballastCallArgumentSize(BallastCall *call, int64_t index,
                                int64_t dimension) {
  return call->arguments.size(index, dimension);
}

int32_t ballastCallSetResult(BallastCall *call, int64_t index, void *value,
                             const int64_t *shape) {
  return call->attempt([&] { call->setResult(index, value, shape); });
}

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

void *ballastAllocate(BallastCall *call, int64_t elementBytes, int64_t rank,
                      const int64_t *shape) {
  return call->attemptPointer([&] {
    int64_t bytes = countBytes(elementBytes, toSizes(rank, shape));
    return call->allocate(call->scratchFor(bytes, /*isOnHost=*/false), bytes);
  });
}

void *ballastAllocateHost(BallastCall *call, int64_t elementBytes, int64_t rank,
                          const int64_t *shape) {
  return call->attemptPointer([&] {
    int64_t bytes = countBytes(elementBytes, toSizes(rank, shape));
    return call->allocate(call->scratchFor(bytes, /*isOnHost=*/true), bytes);
  });
}

void ballastFree(BallastCall *call, void *memory) {
  if (memory)
    call->attempt([&] { call->free(memory); });
}

void ballastCopyBytes(BallastCall *call, void *target, const void *source,
                      int64_t bytes) {
  call->attempt([&] { call->store.host.copy(target, source, bytes); });
}

//===----------------------------------------------------------------------===//
// Compute
//===----------------------------------------------------------------------===//

void ballastRunTasks(BallastCall *call, BallastTask task, void *context,
                     int64_t count, int64_t grain) {
  int64_t ranges = count / grain;
  if (ranges < 2) {
    task(0, count, context, call);
    return;
  }
  // The embedder may have changed this thread's modes since the workers began.
  std::fenv_t callers;
  std::fegetenv(&callers);
  auto runRange = [&](int64_t range) {
    auto getStart = [&](int64_t number) {
      return count / ranges * number + std::min(number, count % ranges);
    };
    std::fenv_t own;
    std::fegetenv(&own);
    std::fesetenv(&callers);
    task(getStart(range), getStart(range + 1), context, call);
    std::fesetenv(&own);
  };
  call->store.host.threads().forEach(ranges, std::cref(runRange));
}

//===----------------------------------------------------------------------===//
// References
//===----------------------------------------------------------------------===//

BallastRef *ballastRefGet(BallastCall *call, int64_t parameter) {
  return &parameterAt(call, parameter).whole;
}

BallastRef *ballastRefCreate(BallastCall *call, int64_t elementBytes,
                             int64_t rank, const int64_t *shape) {
  return call->attemptPointer([&] {
    View view(elementBytes, toSizes(rank, shape));
    auto storage = std::make_shared<Storage>();
    storage->bytes = view.bytes();
    Memory &memory = call->scratchFor(view.bytes(), /*isOnHost=*/false);
    storage->data =
        storage->buffer.emplace<Buffer>(memory, view.bytes()).data();
    return call->addRef(std::move(storage), std::move(view));
  });
}

void ballastRefHandOver(BallastCall *call, BallastRef *ref, void *memory) {
  call->handOver(memory, *ref->storage);
}

/// Returns a new reference to the storage of `ref`, with the view that `make`
/// returns.
template <typename Make>
static BallastRef *addView(BallastCall *call, BallastRef *ref, Make make) {
  return call->attemptPointer(
      [&] { return call->addRef(ref->storage, make()); });
}

BallastRef *ballastRefSlice(BallastCall *call, BallastRef *ref,
                            const int64_t *offsets, const int64_t *sizes,
                            const int64_t *strides, const int64_t *dropped) {
  return addView(call, ref, [&] {
    return ref->view.slice(offsets, sizes, strides, dropped);
  });
}

BallastRef *ballastRefReshape(BallastCall *call, BallastRef *ref, int64_t rank,
                              const int64_t *shape, int64_t inferred) {
  return addView(call, ref, [&] {
    return ref->view.reshape(toSizes(rank, shape), inferred);
  });
}

BallastRef *ballastRefTranspose(BallastCall *call, BallastRef *ref,
                                const int64_t *permutation) {
  return addView(call, ref, [&] { return ref->view.transpose(permutation); });
}

BallastRef *ballastRefBitcast(BallastCall *call, BallastRef *ref,
                              int64_t elementBytes) {
  return addView(call, ref, [&] { return ref->view.bitcast(elementBytes); });
}

template <typename Index>
static std::vector<Index> fetchIndices(Device &device, const void *indices,
                                       int64_t count) {
  std::vector<Index> fetched(count);
  device.copy(fetched.data(), indices, count * sizeof(Index));
  return fetched;
}

BallastRef *ballastRefRows(BallastCall *call, BallastRef *ref,
                           const void *indices, int64_t count,
                           int64_t indexBytes) {
  return addView(call, ref, [&] {
    Device &device = call->store.device;
    if (indexBytes == sizeof(int64_t))
      return ref->view.rows(fetchIndices<int64_t>(device, indices, count));
    std::vector<int32_t> narrow = fetchIndices<int32_t>(device, indices, count);
    return ref->view.rows(std::vector<int64_t>(narrow.begin(), narrow.end()));
  });
}

BallastRef *ballastRefStrided(BallastCall *call, BallastRef *ref,
                              int64_t offset, int64_t rank,
                              const int64_t *sizes, const int64_t *strides) {
  return addView(call, ref, [&] {
    return ref->view.strided(offset, toSizes(rank, sizes),
                             toSizes(rank, strides));
  });
}

void ballastRefRetain(BallastCall *call, BallastRef *ref) {
  // A count of 0 marks a reference that is not counted: a whole parameter or an
  // argument.
  if (ref && ref->count > 0)
    ++ref->count;
}

void ballastRefRelease(BallastCall *call, BallastRef *ref) {
  if (!ref || ref->count == 0)
    return;
  if (--ref->count == 0)
    call->removeRef(*ref);
}

int64_t ballastRefSize(BallastCall *call, BallastRef *ref, int64_t dimension) {
  return ref->view.shape()[dimension];
}

/// Returns the address of the first element of `ref`, or fails unless its view
/// passes the test `fits`. `layout` names that test in the error.
static void *firstElement(BallastCall *call, BallastRef *ref,
                          bool (View::*fits)() const, const char *layout) {
  return call->attemptPointer([&] {
    if (!(ref->view.*fits)())
      fail("a view of shape ", formatShape(ref->view.shape()), " has no ",
           layout, " buffer; use 'ballast.load' and 'ballast.store' on it");
    // Only memory that the embedder bound can be misaligned. A GPU would fault
    // on it, and a fault destroys the CUDA context.
    int64_t alignment = std::min<int64_t>(ref->view.elementBytes(), 8);
    if (call->store.cuda && bytesToAlign(ref->storage->data, alignment) != 0)
      fail("a bitcast needs its storage at a multiple of ", alignment,
           " bytes on a GPU; bind memory that is aligned so");
    return ref->storage->data + ref->view.firstByte();
  });
}

void *ballastRefData(BallastCall *call, BallastRef *ref) {
  return firstElement(call, ref, &View::isDense, "dense");
}

void *ballastRefStridedData(BallastCall *call, BallastRef *ref) {
  return firstElement(call, ref, &View::isStrided, "strided");
}

int64_t ballastRefStride(BallastCall *call, BallastRef *ref,
                         int64_t dimension) {
  return ref->view.elementStride(dimension);
}

/// Returns whether `ref` can be read. A check may run between an async restore
/// and its await, when the parameter is not readable yet. The restore is then
/// finished first, so that the check sees its outcome.
static bool hasValue(BallastCall *call, const BallastRef &ref) {
  const Parameter *parameter = ref.storage->parameter;
  if (parameter && !parameter->isReadable())
    call->attempt([&] { call->settle(); });
  return !parameter || parameter->isReadable();
}

int32_t ballastRefRequire(BallastCall *call, BallastRef *ref) {
  return hasValue(call, *ref) ? 0 : call->attempt([&] { ref->require(); });
}

int32_t ballastRefHasValue(BallastCall *call, BallastRef *ref) {
  return hasValue(call, *ref);
}

void ballastMarkBytes(BallastCall *call, BallastRef *ref, const void *first,
                      int64_t bytes) {
  if (Parameter *parameter = ref->storage->parameter)
    parameter->versions.markWritten(
        static_cast<const std::byte *>(first) - parameter->data(), bytes);
}

void ballastMarkElements(BallastCall *call, BallastRef *ref, const void *first,
                         int64_t elementBytes, int64_t rank,
                         const int64_t *sizes, const int64_t *strides) {
  if (Parameter *parameter = ref->storage->parameter)
    parameter->versions.markWritten(
        static_cast<const std::byte *>(first) - parameter->data(), elementBytes,
        toSizes(rank, sizes), toSizes(rank, strides));
}

int32_t ballastRefSwap(BallastCall *call, BallastRef *first,
                       BallastRef *second) {
  return call->attempt([&] { swapValues(call->store, *first, *second); });
}

//===----------------------------------------------------------------------===//
// Transfers
//===----------------------------------------------------------------------===//

int32_t ballastPlanLoad(BallastCall *call, BallastRef *ref, void *target) {
  return call->attempt([&] {
    call->planAccess(*ref, Direction::Load, target,
                     call->startPlan().transfers);
  });
}

int32_t ballastPlanStore(BallastCall *call, BallastRef *ref,
                         const void *source) {
  return call->attempt([&] {
    Plan &plan = call->startPlan();
    ref->markWritten();
    call->planAccess(*ref, Direction::Store, const_cast<void *>(source),
                     plan.transfers);
  });
}

int32_t ballastPlanBackup(BallastCall *call, int64_t tag) {
  return call->attempt([&] {
    call->store.tags.planBackup(tagAt(call, tag), call->startPlan());
  });
}

int32_t ballastPlanAsyncBackup(BallastCall *call, int64_t tag) {
  return call->attempt([&] {
    call->store.tags.planBackup(tagAt(call, tag), call->startPlan(),
                                /*mayWait=*/false);
  });
}

int32_t ballastPlanRestore(BallastCall *call, int64_t tag) {
  return call->attempt([&] {
    call->store.tags.planRestore(tagAt(call, tag), call->startPlan());
  });
}

int32_t ballastPlanPartialRestore(BallastCall *call, int64_t tag, int64_t count,
                                  const int64_t *skipped) {
  return call->attempt([&] {
    std::vector<Parameter *> unwanted;
    for (int64_t index : toSizes(count, skipped))
      unwanted.push_back(&parameterAt(call, index));
    call->store.tags.planRestore(tagAt(call, tag), call->startPlan(), unwanted);
  });
}

int32_t ballastPlanPeek(BallastCall *call, int64_t tag, int64_t parameter,
                        void *target) {
  return call->attempt([&] {
    call->store.tags.planPeek(tagAt(call, tag), parameterAt(call, parameter),
                              target, call->store.device, call->startPlan());
  });
}

int32_t ballastRunTransfers(BallastCall *call) {
  return call->attempt([&] {
    call->store.device.transfer(call->plan.transfers);
    call->plan.finish();
  });
}

int32_t ballastStartTransfers(BallastCall *call) {
  if (call->failed())
    return 1;
  return call->attempt([&] {
    Store &store = call->store;
    const Transfers &transfers = call->plan.transfers;
    if (!store.cuda)
      store.host.start(transfers);
    else if (transfers.empty())
      return call->plan.finish();
    else
      store.observer.noteTransfers(transfers, store.cuda->copyStream());
    call->start();
  });
}

int32_t ballastFinishTransfers(BallastCall *call) {
  // If the call has failed, some bytes may not have moved, so the plan must not
  // commit.
  if (call->failed())
    return 1;
  return call->attempt([&] {
    if (call->isStarted)
      call->awaitPlan(call->store.host);
    call->plan.finish();
  });
}

//===----------------------------------------------------------------------===//
// Tag ops that need no plan
//===----------------------------------------------------------------------===//

int32_t ballastTagCopy(BallastCall *call, int64_t source, int64_t target) {
  return call->attempt([&] {
    call->startPlan();
    call->store.tags.copy(tagAt(call, source), tagAt(call, target));
  });
}

int32_t ballastTagHasBackup(BallastCall *call, int64_t tag) {
  call->attempt([&] { call->settle(); });
  return tagAt(call, tag).hasBackup ? 1 : 0;
}

void ballastTagDrop(BallastCall *call, int64_t tag) {
  call->attempt([&] {
    call->startPlan();
    call->store.tags.drop(tagAt(call, tag));
  });
}

//===----------------------------------------------------------------------===//
// The reference lowering's tags
//===----------------------------------------------------------------------===//

static ReferenceTags &referenceTags(BallastCall *call) {
  if (call->store.cuda)
    fail("the reference lowering needs a host store");
  return call->store.referenceTags;
}

int32_t ballastPlainBackup(BallastCall *call, int64_t tag) {
  return call->attempt([&] { referenceTags(call).backup(tagAt(call, tag)); });
}

int32_t ballastPlainRestore(BallastCall *call, int64_t tag) {
  return call->attempt([&] { referenceTags(call).restore(tagAt(call, tag)); });
}

int32_t ballastPlainPeek(BallastCall *call, int64_t tag, int64_t parameter,
                         void *target) {
  return call->attempt([&] {
    referenceTags(call).peek(tagAt(call, tag), parameterAt(call, parameter),
                             target);
  });
}

int32_t ballastPlainCopy(BallastCall *call, int64_t source, int64_t target) {
  return call->attempt([&] {
    referenceTags(call).copy(tagAt(call, source), tagAt(call, target));
  });
}

int32_t ballastPlainHasBackup(BallastCall *call, int64_t tag) {
  return call->store.referenceTags.hasBackup(tagAt(call, tag)) ? 1 : 0;
}

void ballastPlainDrop(BallastCall *call, int64_t tag) {
  call->store.referenceTags.drop(tagAt(call, tag));
}
