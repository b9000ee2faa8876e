//===- Save.cpp - A store as a checkpoint ---------------------------------===//

#include "ballast/Checkpoint/Save.h"

#include "Store.h"
#include "Strides.h"
#include "ballast/Checkpoint/Escape.h"
#include "ballast/Runtime/Snapshot.h"

using namespace ballast;
using Snapshot = std::shared_ptr<BallastSnapshot>;

namespace {
class SnapshotStorage final : public Storage {
public:
  SnapshotStorage(Snapshot snapshot, int64_t index, int64_t size)
      : Storage(size), snapshot(std::move(snapshot)), index(index) {}

  Result<> read(int64_t offset, std::span<std::byte> target) const override {
    return asResult(ballastSnapshotRead(snapshot.get(), index, offset,
                                        std::ssize(target), target.data()));
  }

private:
  Snapshot snapshot;
  int64_t index;
};
} // namespace

/// Adds the tensors that the aliases and the views of a parameter stand for.
static void addOtherNames(const BallastParameterInfo &parameter,
                          const StoredTensor &whole, Checkpoint &values) {
  for (const char *alias : std::span(parameter.aliases, parameter.aliasCount))
    values.tensors.push_back({alias, whole.element, whole.shape, whole.data,
                              Sharing{.base = whole.name, .isTie = true}});
  for (const BallastViewInfo &view :
       std::span(parameter.views, parameter.viewCount)) {
    std::vector<int64_t> strides(view.strides, view.strides + view.rank);
    values.tensors.push_back(
        {view.name,
         whole.element,
         {view.shape, view.shape + view.rank},
         {whole.data.storage, whole.element, view.offset, strides},
         Sharing{whole.name, false, countElements(whole.shape), view.offset,
                 strides}});
  }
}

/// Adds the compound that `parameter` is the first part of, under each name.
static void addCompound(const BallastParameterInfo &parameter, bool withAliases,
                        Checkpoint &values) {
  Compound compound = toCompound(*parameter.compound);
  if (compound.partNames().front() != parameter.name)
    return;
  values.compounds.push_back(compound);
  for (std::string_view alias :
       std::span(parameter.aliases, withAliases ? parameter.aliasCount : 0)) {
    compound.name = alias.substr(0, alias.rfind('.'));
    values.compounds.push_back(compound);
  }
}

static Result<Checkpoint> describeStore(BallastStore *store, bool withTags,
                                        bool detached) {
  BallastSnapshot *taken = nullptr;
  if (Result<> done =
          asResult(ballastStoreSnapshot(store, withTags, detached, &taken));
      !done)
    return done.failure();
  Snapshot snapshot(taken, ballastSnapshotRelease);

  Checkpoint checkpoint;
  std::vector<std::shared_ptr<const Storage>> storages;
  for (int64_t index = 0; index < ballastSnapshotCount(taken); ++index) {
    auto [tag, parameter, keys, digest, first] =
        ballastSnapshotEntry(taken, index);
    if (tag && (checkpoint.tags.empty() || checkpoint.tags.back().name != tag))
      checkpoint.tags.push_back({tag, {}, {}});
    Checkpoint &values = tag ? checkpoint.tags.back().values : checkpoint;

    StoredTensor tensor{parameter.name,
                        parameter.element,
                        {parameter.shape, parameter.shape + parameter.rank}};
    if (digest)
      checkpoint.tags.back().digests[tensor.name] = *digest;
    else if (first < index)
      tensor.data = {storages[first], tensor.element};
    else
      tensor.data = {
          std::make_shared<SnapshotStorage>(snapshot, index, tensor.bytes()),
          tensor.element};
    storages.push_back(tensor.data.storage);

    const char *json = nullptr;
    if (Result<> done =
            asResult(keys ? ballastKeysFormat(keys, &json) : nullptr);
        !done)
      return done.failure();
    if (json)
      tensor.keys = std::make_shared<std::string>(json);
    if (!tag && !parameter.trainable) {
      tensor.isParameter = true;
      tensor.requiresGrad = false;
    }
    if (parameter.compound)
      addCompound(parameter, !tag, values);
    if (!tag)
      addOtherNames(parameter, tensor, values);
    values.tensors.push_back(std::move(tensor));
  }
  return checkpoint;
}

static Failure cannotSave(const std::string &path, const Failure &cause) {
  return {"cannot save to " + quoteText(path) + ": " + cause.message};
}

Result<> ballast::saveStore(BallastStore *store, const std::string &path,
                            const SaveOptions &options) {
  Result<Checkpoint> checkpoint =
      describeStore(store, options.withTags, /*detached=*/false);
  if (!checkpoint)
    return cannotSave(path, checkpoint.failure());
  return writeCheckpoint(path, std::move(*checkpoint), options);
}

/// An exception would reach the future's owner with no word of where it is
/// from.
static Result<> writeOrExplain(const std::string &path, Checkpoint checkpoint,
                               const SaveOptions &options) try {
  return writeCheckpoint(path, std::move(checkpoint), options);
} catch (const std::exception &error) {
  return cannotSave(path, {error.what()});
} catch (...) {
  return cannotSave(path, {"an exception of unknown type was thrown"});
}

Result<std::future<Result<>>>
ballast::saveStoreInBackground(BallastStore *store, const std::string &path,
                               const SaveOptions &options) {
  if (Result<> usable = checkDestination(path); !usable)
    return usable.failure();
  Result<Checkpoint> checkpoint =
      describeStore(store, options.withTags, /*detached=*/true);
  if (!checkpoint)
    return cannotSave(path, checkpoint.failure());
  try {
    return std::async(std::launch::async, writeOrExplain, path,
                      std::move(*checkpoint), options);
  } catch (const std::system_error &error) {
    return cannotSave(path, {std::string("no thread starts: ") + error.what()});
  }
}
