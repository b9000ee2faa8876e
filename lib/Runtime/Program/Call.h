//===- Call.h - The state of one call ---------------------------*- C++ -*-===//
//
// Compiled code gets a `BallastCall *`, and passes it to each function of
// ballast/Runtime/Compiled.h and API/LoweredCalls.h. The call owns every buffer
// and reference that the code takes, so that an early return leaks nothing. The
// call also keeps the first failure, and the one plan of transfers
// (Tags/Plan.h) that may be under way.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_RUNTIME_PROGRAM_CALL_H
#define BALLAST_LIB_RUNTIME_PROGRAM_CALL_H

#include "Arguments.h"
#include "Program.h"

#include <optional>
#include <unordered_map>

/// A call lives under the store's lock.
struct BallastCall {
  BallastCall(BallastProgram &program,
              const ballast::runtime::EntryDeclaration &signature,
              std::span<const BallastTensor> values,
              const std::vector<bool> &isOnGpu = {});
  ~BallastCall();

  /// Runs the entry and returns its results, or fails with the entry's failure.
  /// Either way, no copy or kernel is still running afterwards.
  std::vector<BallastResults::Value> run(BallastEntry entry);

  /// Runs the body of a function that compiled code calls. Returns 0, or
  /// records why the body failed and returns 1.
  template <typename Body>
  int32_t attempt(Body body) noexcept {
    try {
      body();
      return 0;
    } catch (const ballast::runtime::StreamError &error) {
      recordStreamError(error);
    } catch (...) {
      recordCause();
    }
    return 1;
  }
  /// Puts `location` before the recorded failure, or if there is none, records
  /// `message` as the failure. Only the first use has an effect.
  void failAt(const char *location, const char *message) noexcept;
  bool failed() const { return failure != nullptr; }
  /// Like `attempt`, for a `body` that returns a pointer. A failure gives null.
  template <typename Body>
  auto attemptPointer(Body body) noexcept {
    decltype(body()) result = nullptr;
    attempt([&] { result = body(); });
    return result;
  }
  /// Fails if the thread's stack is nearly used up.
  void checkStack();
  /// As `ballastCallLocate`.
  void locate(const char *location) noexcept {
    store.observer.origin = entryOrigin;
    if (*location)
      store.observer.origin.location = location;
  }

  /// Where a temporary of this size comes from, on the host or on the store's
  /// device.
  ballast::runtime::Memory &scratchFor(int64_t bytes, bool isOnHost) const;
  void *allocate(ballast::runtime::Memory &memory, int64_t bytes);
  void free(void *data);
  bool owns(void *data) const { return allocations.contains(data); }
  /// As `ballastRefHandOver`.
  void handOver(void *data, ballast::runtime::Storage &storage) noexcept;

  /// Makes a reference with a count of one, which the call owns.
  BallastRef *addRef(std::shared_ptr<ballast::runtime::Storage> storage,
                     ballast::runtime::View view);
  void removeRef(BallastRef &ref) noexcept { refs.erase(ref.position); }

  /// Notes that the plan's transfers have been issued, and by which op.
  void start() noexcept {
    isStarted = true;
    planOrigin = store.observer.origin;
  }
  /// Waits for `device`. Hooks and errors attribute the wait to the op that
  /// started the plan.
  void awaitPlan(ballast::runtime::Device &device);
  /// Waits for a plan that was started, and finishes it.
  void settle();
  /// Finishes a plan that was started, drops one that was not, and returns the
  /// empty plan for the next op.
  ballast::runtime::Plan &startPlan();
  void planAccess(const BallastRef &ref, ballast::runtime::Direction direction,
                  void *dense, ballast::runtime::Transfers &transfers) const {
    store.planAccess(ref, direction, static_cast<std::byte *>(dense),
                     transfers);
  }

  void setResult(int64_t index, void *value, const int64_t *shape);

  BallastProgram &program;
  ballast::runtime::Store &store;
  ballast::runtime::Arguments arguments;
  ballast::runtime::Plan plan;
  /// Whether all transfers of the plan are issued, and none is known to fail.
  bool isStarted = false;
  /// While `isStarted`, the op that the plan belongs to.
  ballast::runtime::Origin planOrigin;
  /// Times a wait for a CUDA stream that lowered code makes itself, for hooks.
  std::optional<ballast::runtime::Observer::Wait> cudaWait;

private:
  struct Allocation {
    ballast::runtime::Buffer buffer;
    const char *location;
  };

  /// Records the exception that is being handled, unless the call has failed
  /// already.
  void recordCause() noexcept;
  void recordStreamError(const ballast::runtime::StreamError &error) noexcept;

  const ballast::runtime::EntryDeclaration &signature;
  ballast::runtime::Origin entryOrigin = store.observer.origin;
  std::unordered_map<void *, Allocation> allocations;
  std::list<BallastRef> refs;
  std::vector<BallastResults::Value> results;

  std::unique_ptr<BallastStatus, void (*)(BallastStatus *)> failure{
      nullptr, ballastStatusRelease};
  /// Whether compiled code has said where `failure` happened.
  bool located = false;

  /// The lowest eighth of the thread's stack, in which `checkStack` fails. It
  /// is looked up when first needed. Code that runs on another stack, such as a
  /// fiber's, is never in this range, and so passes the check.
  struct StackReserve {
    uintptr_t begin, bytes;
  };
  std::optional<StackReserve> stackReserve;
};

#endif // BALLAST_LIB_RUNTIME_PROGRAM_CALL_H
