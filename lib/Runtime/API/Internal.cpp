//===- Internal.cpp - C functions for Ballast's own libraries -------------===//

#include "Internal.h"

#include "Runtime/Store/Store.h"

using namespace ballast::runtime;

BallastRanks ballastStoreRanks(BallastStore *store) {
  std::unique_lock lock = store->state->lockUnlessLost();
  return store->state->ranks;
}

bool ballastStoreHasBindings(BallastStore *store) {
  std::unique_lock lock = store->state->lockUnlessLost();
  return lock && store->state->parameters.hasBindings();
}

BallastStatus *ballastStoreInvalidate(BallastStore *store, const char *name) {
  BALLAST_REFUSE_NULL(store, name);
  auto invalidate = [&](Store &state) {
    if (Parameter &found = state.parameters.find(name); found.isReadable())
      found.beginWrite();
  };
  return withStore(store, invalidate, /*usesDevice=*/false);
}

BallastStatus *ballastStoreDescribe(BallastStore *store, const char *name,
                                    BallastParameterInfo *info) {
  BALLAST_REFUSE_NULL(store, name, info);
  auto describe = [&](Store &state) {
    *info = state.parameters.find(name).describe();
  };
  return withStore(store, describe, /*usesDevice=*/false);
}

BallastStatus *
ballastStoreBindToFile(BallastStore *store, const char *name,
                       const BallastTensor *value,
                       const std::shared_ptr<const BallastMappedFile> *file) {
  BALLAST_REFUSE_NULL(store, name, value, file);
  // As in `ballastStoreBind`, this is released after the lock.
  Store::Binding replaced;
  return withStore(store, [&](Store &state) {
    Parameter &parameter = state.parameters.find(name);
    state.parameters.bindToFile(parameter, *value, *file);
    if (auto binding = state.bindings.extract(&parameter))
      replaced = std::move(binding.mapped());
  });
}

BallastStatus *ballastStoreUnbind(BallastStore *store, const char *name,
                                  const char *reason) {
  BALLAST_REFUSE_NULL(store, name, reason);
  auto unbind = [&](Store &state) {
    state.parameters.unbind(state.parameters.find(name), reason);
  };
  return withStore(store, unbind, /*usesDevice=*/false);
}

BallastStatus *ballastStoreWithdraw(BallastStore *store, const char *name,
                                    int64_t *id) {
  BALLAST_REFUSE_NULL(store, name, id);
  auto withdraw = [&](Store &state) {
    Parameter &parameter = state.parameters.find(name);
    for (const Tag *tag : state.tags.all())
      if (tag->find(parameter))
        fail("parameter ", quote(parameter.name),
             " is gone or has another type, but tag ", quote(tag->name),
             " covers it");
    state.parameters.withdraw(parameter);
    *id = static_cast<int64_t>(parameter.id);
  };
  return withStore(store, withdraw, /*usesDevice=*/false);
}

BallastStatus *ballastStoreReinstate(BallastStore *store, int64_t id) {
  BALLAST_REFUSE_NULL(store);
  auto reinstate = [&](Store &state) { state.parameters.reinstate(id); };
  return withStore(store, reinstate, /*usesDevice=*/false);
}

static std::vector<Parameter *> findAll(Store &state, const char *const *names,
                                        int64_t count) {
  std::vector<Parameter *> found;
  for (const char *name : std::span(names, count))
    found.push_back(&state.parameters.find(name));
  return found;
}

BallastStatus *ballastStoreCover(BallastStore *store, const char *const *names,
                                 int64_t count, const char *tag) {
  BALLAST_REFUSE_NULL(store, names, tag);
  return withStore(store, [&](Store &state) {
    state.tags.cover(state.tags.find(tag), findAll(state, names, count), {});
  });
}

BallastStatus *ballastStoreBackupOver(BallastStore *store,
                                      const char *const *names, int64_t count,
                                      const char *tag) {
  BALLAST_REFUSE_NULL(store, names, tag);
  return withStore(store, [&](Store &state) {
    Tag &found = state.tags.find(tag);
    state.tags.cover(found, findAll(state, names, count), [&] {
      state.parameters.checkBindings(found.covers);
      state.tags.backup(found);
    });
  });
}

BallastStatus *ballastStoreCopyOver(BallastStore *store,
                                    const char *const *names, int64_t count,
                                    const char *source, const char *tag) {
  BALLAST_REFUSE_NULL(store, names, source, tag);
  return withStore(store, [&](Store &state) {
    const Tag &from = state.tags.find(source);
    Tag &to = state.tags.find(tag);
    if (&from == &to || from.storage != to.storage)
      fail("tag ", quote(from.name), " cannot be copied to tag ",
           quote(to.name));
    state.tags.cover(to, findAll(state, names, count),
                     [&] { state.tags.copy(from, to); });
  });
}

void *ballastStoreFindKept(BallastStore *store, void (*release)(void *)) {
  std::unique_lock lock = store->state->lockUnlessLost();
  if (!lock)
    return nullptr;
  for (const std::shared_ptr<void> &kept : store->state->kept)
    if (auto *own = std::get_deleter<void (*)(void *)>(kept);
        own && *own == release)
      return kept.get();
  return nullptr;
}

BallastStatus *ballastStoreKeep(BallastStore *store, void *owner,
                                void (*release)(void *)) {
  BALLAST_REFUSE_NULL(release);
  if (!store)
    release(owner);
  BALLAST_REFUSE_NULL(store);
  return toStatus([&] {
    std::shared_ptr<void> kept(owner, release);
    Store::Access access(*store->state, /*usesDevice=*/false);
    store->state->kept.push_back(std::move(kept));
  });
}
