//===- Save.cpp - A store as a checkpoint ---------------------------------===//
//
// Takes a snapshot of a store, and describes it as a `Checkpoint` whose
// storages read from the snapshot. Write.cpp then writes that like any other
// checkpoint:
//
//   a parameter               a tensor, or a `DistributedStorage` if sharded
//   its aliases and views     tensors with `sharing`
//   a tag's backup            a `SavedTag`
//
// Entries of the snapshot that have the same bytes get the same `Storage`. That
// is how the writer knows not to write a tag's unchanged tensors again.
//
//===----------------------------------------------------------------------===//

#include "ballast/Checkpoint/Save.h"

#include "Checkpoint/Ranks/Distributed.h"
#include "Checkpoint/Ranks/RankShare.h"
#include "Checkpoint/Tensors/Pieces.h"
#include "Checkpoint/Tensors/RuntimeTypes.h"
#include "Checkpoint/Tensors/Strides.h"
#include "Leftovers.h"
#include "Replacement.h"
#include "Runtime/API/AsResult.h"
#include "Runtime/API/Internal.h"
#include "Support/Escape.h"
#include "Write.h"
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

/// The fields of a snapshot's entry that may differ between ranks. `first` is
/// the first entry that has the same bytes.
struct EntrySummary {
  int64_t first;
  uint64_t digest;
};
/// Indexed by rank, and then by entry.
using Summaries = std::vector<std::vector<EntrySummary>>;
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

/// If `parameter` is the first part of a compound, adds that compound, and with
/// `withAliases` one more for each alias.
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

/// Gathers the summaries of all ranks, and fails if their snapshots have
/// different numbers of entries.
static Result<Summaries> compareSnapshots(const RankGroup &group,
                                          const BallastSnapshot *snapshot) {
  std::vector<EntrySummary> own;
  for (int64_t index = 0; index < ballastSnapshotCount(snapshot); ++index) {
    BallastSnapshotEntry entry = ballastSnapshotEntry(snapshot, index);
    own.push_back({entry.first, entry.digest ? *entry.digest : 0});
  }
  return group.gatherItems({}, own);
}

/// Describes the whole tensor, not only this rank's share, with no data.
static StoredTensor describeWhole(const BallastParameterInfo &parameter) {
  const int64_t *shape =
      parameter.part ? parameter.part->wholeShape : parameter.shape;
  return {parameter.name, parameter.element, {shape, shape + parameter.rank}};
}

static std::shared_ptr<const Storage>
makeStorage(const Snapshot &snapshot, int64_t index,
            const BallastParameterInfo &parameter) {
  StoredTensor own{parameter.name,
                   parameter.element,
                   {parameter.shape, parameter.shape + parameter.rank}};
  own.data = {std::make_shared<SnapshotStorage>(snapshot, index, own.bytes()),
              own.element};
  if (!parameter.part)
    return own.data.storage;
  return distributeOnGrid(describeWhole(parameter).bytes(),
                          Distribution::of(parameter.part->sharding), own);
}

static Result<Checkpoint> describeStore(const RankGroup &group,
                                        BallastStore *store,
                                        const SaveOptions &options,
                                        bool detached) {
  BallastSnapshot *taken = nullptr;
  Result<> isTaken =
      asResult(ballastStoreSnapshot(store, options.withTags, detached, &taken));
  Snapshot snapshot(taken, ballastSnapshotRelease);
  if (isTaken = group.agree(isTaken); !isTaken)
    return isTaken.failure();
  Result<Summaries> summaries = compareSnapshots(group, taken);
  if (!summaries)
    return summaries.failure();

  Checkpoint checkpoint;
  // Two entries share a storage only if they have the same bytes on every rank.
  std::map<std::vector<int64_t>, std::shared_ptr<const Storage>> storages;
  for (int64_t index = 0; index < ballastSnapshotCount(taken); ++index) {
    auto [tag, parameter, keys, digest, first] =
        ballastSnapshotEntry(taken, index);
    if (tag && (checkpoint.tags.empty() || checkpoint.tags.back().name != tag))
      checkpoint.tags.push_back({tag, {}, {}});
    Checkpoint &values = tag ? checkpoint.tags.back().values : checkpoint;

    StoredTensor tensor = describeWhole(parameter);
    std::vector<int64_t> firsts;
    for (int32_t rank = 0; const auto &theirs : *summaries) {
      const EntrySummary &summary = theirs[index];
      firsts.push_back(summary.first);
      if (digest)
        checkpoint.tags.back().digests[nameDigest(parameter, rank++)] =
            summary.digest;
    }
    if (!tag && !parameter.hasValue) {
      if (!options.allowsMissing)
        return Failure{"parameter " + quoteText(parameter.name) +
                       " has no value; restore it from the tag that was "
                       "loaded, or load it from a checkpoint"};
    } else if (!digest) {
      std::shared_ptr<const Storage> &storage = storages[firsts];
      if (!storage)
        storage = makeStorage(snapshot, index, parameter);
      tensor.data = {storage, tensor.element};
    }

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

/// Returns a checkpoint with an empty tensor for each name of each parameter,
/// which is enough to check a destination.
static Checkpoint listNames(BallastStore *store) {
  Checkpoint names;
  for (int64_t index = 0; index < ballastStoreParameterCount(store); ++index) {
    BallastParameterInfo parameter = ballastStoreParameter(store, index);
    names.tensors.push_back({parameter.name});
    for (const char *alias : std::span(parameter.aliases, parameter.aliasCount))
      names.tensors.push_back({alias});
    for (const BallastViewInfo &view :
         std::span(parameter.views, parameter.viewCount))
      names.tensors.push_back({view.name});
  }
  return names;
}

/// Fails if a parameter has no value and will not get one. In a running
/// program, only a restore can give a parameter its first value.
static Result<> checkValuesToCome(BallastStore *store) {
  std::set<std::string_view> restorable;
  for (int64_t index = 0; index < ballastStoreTagCount(store); ++index)
    if (BallastTagInfo tag = ballastStoreTag(store, index);
        tag.hasBackup && !tag.verifyOnly)
      restorable.insert(tag.covers, tag.covers + tag.coverCount);
  for (int64_t index = 0; index < ballastStoreParameterCount(store); ++index)
    if (BallastParameterInfo parameter = ballastStoreParameter(store, index);
        !parameter.hasValue && !restorable.contains(parameter.name))
      return Failure{"parameter " + quoteText(parameter.name) +
                     " has no value; give it an initial value or load it from "
                     "a checkpoint"};
  return {};
}

/// Tries the steps of a save that do not need the store's values: creating the
/// head, and reading the leftovers. Only rank 0 does this.
static Result<> rehearseSave(const std::string &path, const Checkpoint &names,
                             std::span<const StoredTensor> copied) {
  Result<Destination> destination = findDestination(path, names);
  Result<> done = destination ? Replacement(std::move(*destination)).begin()
                              : destination.failure();
  for (auto tensor = copied.begin(); done && tensor != copied.end(); ++tensor)
    done = forEachPiece(*tensor, [](auto...) { return Result<>(); });
  return done;
}

Result<> ballast::checkSave(BallastStore *store, const std::string &path) {
  RankGroup group{ballastStoreRanks(store)};
  Checkpoint names = listNames(store);
  Result<> done = group.agree(checkValuesToCome(store));
  Result<Leftovers> leftovers =
      done ? Leftovers::find(group, store, path) : done.failure();
  Result<std::vector<StoredTensor>> copied =
      leftovers ? leftovers->addTo(group, names) : leftovers.failure();
  if (!copied)
    return cannotSave(path, copied.failure());
  done = group.agree(group.ranks.rank == 0 ? rehearseSave(path, names, *copied)
                                           : Result<>());
  return done ? done : cannotSave(path, done.failure());
}

namespace {
/// A save that has taken its snapshot of the store, and has yet to write.
struct PendingSave {
  RankGroup group;
  std::string path;
  SaveOptions options;
  Leftovers leftovers;
  Checkpoint checkpoint;
};
} // namespace

static Result<PendingSave> beginSave(BallastStore *store,
                                     const std::string &path,
                                     const SaveOptions &options,
                                     bool detached) {
  RankGroup group{ballastStoreRanks(store)};
  Result<Leftovers> leftovers = Leftovers::find(group, store, path);
  Result<Checkpoint> checkpoint =
      leftovers ? describeStore(group, store, options, detached)
                : leftovers.failure();
  Result<> claimed = checkpoint
                         ? leftovers->claimTags(*checkpoint, options.withTags)
                         : checkpoint.failure();
  if (!claimed)
    return cannotSave(path, claimed.failure());
  return PendingSave{group, path, options, std::move(*leftovers),
                     std::move(*checkpoint)};
}

static Result<> finishSave(PendingSave save) {
  if (auto added = save.leftovers.addTo(save.group, save.checkpoint); !added)
    return cannotSave(save.path, added.failure());
  return writeCheckpoint(save.group, save.path, std::move(save.checkpoint),
                         save.options);
}

Result<> ballast::saveStore(BallastStore *store, const std::string &path,
                            const SaveOptions &options) {
  Result<PendingSave> save =
      beginSave(store, path, options, /*detached=*/false);
  return save ? finishSave(std::move(*save)) : save.failure();
}

/// Turns an exception into a failure that names the path, and sets an alarm in
/// case nobody looks at the future.
static Result<> finishInBackground(PendingSave save) {
  std::string path = save.path;
  Result<> written;
  try {
    written = finishSave(std::move(save));
  } catch (const std::exception &error) {
    written = cannotSave(path, {error.what()});
  } catch (...) {
    written = cannotSave(path, {"an exception of unknown type was thrown"});
  }
  return written ? written : Failure{written.error(), Alarm(written.error())};
}

Result<std::future<Result<>>>
ballast::saveStoreInBackground(BallastStore *store, const std::string &path,
                               const SaveOptions &options) {
  Result<PendingSave> save = beginSave(store, path, options, /*detached=*/true);
  Result<> usable =
      save ? save->group.agree(checkDestination(path, save->checkpoint))
           : save.failure();
  if (!usable)
    return usable.failure();
  try {
    return std::async(std::launch::async, finishInBackground, std::move(*save));
  } catch (const std::system_error &error) {
    return cannotSave(path, {std::string("no thread starts: ") + error.what()});
  }
}
