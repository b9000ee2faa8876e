//===- Program.cpp - A module loaded into a store -------------------------===//

#include "Program.h"

#include "Call.h"
#include "Runtime/API/Internal.h"

#include <algorithm>

using namespace ballast::runtime;

BallastStatus *ballastProgramLoad(BallastStore *store, const char *manifest,
                                  const void *initialValues,
                                  BallastProgram **program) {
  BALLAST_BEGIN_MAKING(program, store, manifest);
  Origin origin = Origin::ofCall();
  return toStatus([&] {
    Manifest declared = Manifest::parse(manifest);
    Store &state = *store->state;
    if (declared.forCuda != (state.cuda != nullptr))
      fail("the program was compiled for ",
           declared.forCuda ? "CUDA, but this is a host store"
                            : "the host, but this is a CUDA store");

    // Every conflict is found before anything is declared.
    Store::Access access(state, /*usesDevice=*/true, origin);
    declared.checkRanks(state.ranks);
    auto loaded = std::make_unique<BallastProgram>();
    loaded->store = store->state;
    loaded->kernels.declare(std::move(declared.invocations));
    const auto *values = static_cast<const std::byte *>(initialValues);
    loaded->parameters = state.parameters.match(declared.parameters, values);
    loaded->tags = state.declare(declared, values, loaded->parameters);
    loaded->entries = std::move(declared.entries);
    *program = loaded.release();
  });
}

/// Deletes `owner` under the store's lock, which its buffers need. It may hold
/// the last pointer to the store, so a copy keeps the mutex alive meanwhile.
template <typename Owner>
static void releaseIntoStore(Owner *owner) {
  if (!owner)
    return;
  std::shared_ptr<Store> store = owner->store;
  if (std::unique_lock lock = store->lockUnlessLost())
    delete owner;
}

void ballastProgramRelease(BallastProgram *program) {
  releaseIntoStore(program);
}

const EntryDeclaration &BallastProgram::findEntry(const char *name,
                                                  BallastEntry entry,
                                                  int32_t argumentCount) const {
  auto signature = std::ranges::find(entries, name, &EntryDeclaration::name);
  if (signature == entries.end() || !entry)
    fail("the program has no entry ", quote(name));
  if (size_t wanted = signature->arguments.size();
      std::cmp_not_equal(argumentCount, wanted))
    fail("entry ", quote(name), " takes ", wanted,
         wanted == 1 ? " argument" : " arguments", ", but was given ",
         argumentCount);
  return *signature;
}

BallastStatus *ballastProgramCall(BallastProgram *program, const char *name,
                                  BallastEntry entry,
                                  const BallastTensor *arguments,
                                  int32_t argumentCount,
                                  BallastResults **results) {
  BALLAST_BEGIN_MAKING(results, program, name);
  if (argumentCount > 0)
    BALLAST_REFUSE_NULL(arguments);
  Origin origin = Origin::ofCall();
  return toStatus([&] {
    const EntryDeclaration &signature =
        program->findEntry(name, entry, argumentCount);
    origin.location = signature.location.c_str();
    Store::Access access(*program->store, /*usesDevice=*/true, origin);
    BallastCall call(*program, signature,
                     {arguments, signature.arguments.size()});
    *results = new BallastResults(program->store, call.run(entry));
  });
}

int32_t ballastResultsCount(const BallastResults *results) {
  return static_cast<int32_t>(results->values.size());
}

BallastTensor ballastResultsGet(const BallastResults *results, int32_t index) {
  if (index < 0 || index >= ballastResultsCount(results))
    return {};
  const BallastResults::Value &value = results->values[index];
  return {value.element, static_cast<int32_t>(value.shape.size()),
          value.shape.data(), value.buffer.data()};
}

void ballastResultsDrop(BallastResults *results, int32_t index) {
  if (std::unique_lock lock = results->store->lockUnlessLost())
    results->values[index].buffer = {};
}

void ballastResultsRelease(BallastResults *results) {
  if (results && --results->owners == 0)
    releaseIntoStore(results);
}
