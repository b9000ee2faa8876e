//===- Load.cpp - Loading a checkpoint into a store -----------------------===//
//
// A load has one step for the live parameters, and one for each saved tag that
// the program declares. It goes through these phases:
//
//   plan      match tensors to parameters (Match.cpp), for all steps
//   rehearse  if memory is bound, or with `map` and `verify`, read everything
//             once to find damage
//   map       with `map`, bind what needs no decoding (Mapping.cpp)
//   run       ballastStoreLoad, whose threads ask a `Feed` for the bytes
//   remember  record what was unused, for a later save (Save/Leftovers.h)
//
// All steps are planned before the first runs, so that a checkpoint that does
// not fit changes nothing.
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/Ranks/RankShare.h"
#include "Checkpoint/Save/Leftovers.h"
#include "Mapping.h"
#include "Runtime/API/AsResult.h"
#include "Runtime/API/Internal.h"
#include "Support/Escape.h"
#include "ballast/Runtime/Ranks.h"

#include <algorithm>
#include <atomic>
#include <mutex>

using namespace ballast;

namespace {
/// Supplies the bytes of the matched tensors when the store's threads ask for
/// them.
class Feed {
public:
  Feed(std::span<const Match> matches, const Progress &progress)
      : sources(matches.size()), progress(progress) {
    for (size_t index = 0; index < matches.size(); ++index) {
      const StoredTensor &tensor = matches[index].tensor;
      sources[index].reader.emplace(tensor);
      total += sources[index].bytesLeft = tensor.bytes();
    }
  }

  /// The callback for the store. It returns null, or the message of a failure.
  /// The store catches any exception, such as one from `progress`.
  static const char *read(void *feed, int64_t index, int64_t offset,
                          int64_t bytes, void *target) {
    return static_cast<Feed *>(feed)->read(
        index, offset, {static_cast<std::byte *>(target), size_t(bytes)});
  }

  /// The first failure of any read.
  std::optional<Failure> failure;

private:
  struct Source {
    std::optional<TensorReader> reader;
    std::atomic<int64_t> bytesLeft;
  };

  const char *read(int64_t index, int64_t offset, std::span<std::byte> target) {
    Source &source = sources[index];
    Result<> outcome = source.reader->read(offset, target);
    // A reader may hold a whole storage in memory, so free it after its last
    // read.
    int64_t left = source.bytesLeft -= std::ssize(target);
    if (!target.empty() && left == 0)
      source.reader.reset();
    if (outcome && !progress)
      return nullptr;
    std::scoped_lock lock(mutex);
    if (outcome) {
      progress(done += std::ssize(target), total);
      return nullptr;
    }
    if (!failure)
      failure = outcome.failure();
    return failure->message.c_str();
  }

  std::vector<Source> sources;
  const Progress &progress;
  std::mutex mutex;
  int64_t done = 0, total = 0;
};

/// The load of the live parameters, or of one tag.
struct Step {
  std::optional<std::string> tag;
  std::vector<Match> matches;
  /// The names of the tensors that no parameter takes.
  Names unused = {};
};
} // namespace

static std::optional<BallastTagInfo> findTag(BallastStore *store,
                                             std::string_view name) {
  for (int64_t index = 0; index < ballastStoreTagCount(store); ++index)
    if (BallastTagInfo tag = ballastStoreTag(store, index); tag.name == name)
      return tag;
  return std::nullopt;
}

static Result<Step> plan(BallastStore *store, const BallastTagInfo *tag,
                         const Checkpoint &values,
                         const std::map<std::string, uint64_t> &digests,
                         const LoadOptions &options, LoadReport &report) {
  Result<std::vector<Match>> matches =
      matchTensors(store, tag, values, digests, options.cast, report);
  if (!matches)
    return matches.failure();
  if (!report.mismatched.empty() ||
      (options.strict &&
       !(report.missing.empty() && report.unexpected.empty())))
    return Failure{"it does not fit the parameters:\n" + report.format()};

  Step step{{}, std::move(*matches)};
  if (tag)
    step.tag = tag->name;
  for (const std::string &name : report.unexpected) {
    const Compound *compound = values.findCompound(name);
    for (const std::string &part :
         compound ? compound->partNames() : std::vector{name})
      step.unused.insert(part);
  }
  for (Match &match : step.matches) {
    Result<Keys> keys = match.tensor.keys ? parseKeys(match.tensor) : Keys();
    if (!keys)
      return keys.failure();
    match.keys = *keys;
  }
  return step;
}

static std::vector<BallastSource> listSources(std::span<const Match> matches) {
  std::vector<BallastSource> sources;
  sources.reserve(matches.size());
  for (const auto &[parameter, tensor, digest, keys, isMappable] : matches)
    sources.push_back({.name = parameter.c_str(),
                       .element = tensor.element,
                       .rank = static_cast<int32_t>(tensor.shape.size()),
                       .shape = tensor.shape.data(),
                       .keys = keys.get(),
                       .digest = digest ? &*digest : nullptr,
                       .merge = {}});
  return sources;
}

/// Reads, and discards, all the data that the steps will load, to find damage
/// before anything has changed.
static Result<> rehearse(BallastStore *store, std::span<const Step> steps) {
  std::vector<Match> distinct;
  std::map<const Storage *, const StoredTensor *> seen;
  for (const Step &step : steps) {
    for (const Match &match : step.matches) {
      // A tag shares much of its data with the parameters. Read such data only
      // once.
      const Storage *storage = match.tensor.data.storage.get();
      auto known = seen.find(storage);
      if (known != seen.end() && areOneTensor(*known->second, match.tensor))
        continue;
      seen.emplace(storage, &match.tensor);
      distinct.push_back(match);
    }
  }
  std::vector<BallastSource> sources = listSources(distinct);
  Progress unheard;
  Feed feed(distinct, unheard);
  Result<> read = asResult(ballastStoreRehearseLoad(
      store, sources.data(), std::ssize(sources), Feed::read, &feed));
  return read ? read : feed.failure.value_or(read.failure());
}

static Result<> run(BallastStore *store, const Step &step,
                    const Progress &progress,
                    std::map<std::string, BallastMerge> &merges) {
  std::vector<BallastSource> sources = listSources(step.matches);
  Feed feed(step.matches, progress);
  if (Result<> loaded = asResult(ballastStoreLoad(
          store, step.tag ? step.tag->c_str() : nullptr, sources.data(),
          std::ssize(sources), Feed::read, &feed));
      !loaded)
    return feed.failure.value_or(loaded.failure());
  for (const BallastSource &source : sources)
    if (source.keys)
      merges.emplace(source.name, source.merge);
  return {};
}

/// Runs the steps. The first is for the live parameters, or for `options.tag`
/// if that is set. If a step fails after something has changed, the loaded
/// parameters are invalidated, so that no half-loaded model can be used.
static Result<> runAll(BallastStore *store, const std::string &path,
                       std::span<Step> steps, const LoadOptions &options,
                       LoadReport &report) {
  std::vector<Match> &live = steps.front().matches;
  if (options.tag)
    return run(store, steps.front(), options.progress, report.merges);
  if ((options.map && options.verify) || ballastStoreHasBindings(store))
    if (Result<> intact = rehearse(store, steps); !intact)
      return intact;

  std::vector<std::string> names;
  names.reserve(live.size());
  for (const Match &match : live)
    names.push_back(match.parameter);
  if (options.map)
    bindToFiles(store, path, live);
  bool hasChanged = live.size() != names.size();
  for (const Step &step : steps) {
    if (Result<> done = run(store, step, options.progress, report.merges);
        !done) {
      if (hasChanged)
        for (const std::string &name : names)
          ballastStatusRelease(ballastStoreInvalidate(store, name.c_str()));
      return done;
    }
    hasChanged = true;
  }
  return {};
}

/// Whether a saved verify_only tag has the digests of this rank's shares, which
/// it does only if it was saved with the same sharding.
static bool hasOwnDigests(BallastStore *store, const SavedTag &saved) {
  int32_t rank = ballastStoreRanks(store).rank;
  for (int64_t index = 0; index < ballastStoreParameterCount(store); ++index)
    if (BallastParameterInfo parameter = ballastStoreParameter(store, index);
        saved.values.find(parameter.name) &&
        !saved.digests.contains(nameDigest(parameter, rank)))
      return false;
  return true;
}

/// Adds a step for each saved tag that the store can take.
static Result<> planSavedTags(BallastStore *store, const Checkpoint &checkpoint,
                              const LoadOptions &options,
                              std::vector<Step> &steps, LoadReport &report) {
  for (const std::string &name : checkpoint.source.missingTags) {
    if (!findTag(store, name))
      continue;
    if (options.strict)
      return Failure{"the files of its tag " + quoteText(name) +
                     " are not beside it"};
    report.missingTags.push_back(name);
  }
  for (const SavedTag &saved : checkpoint.tags) {
    std::string subject = "saved tag " + quoteText(saved.name);
    std::optional<BallastTagInfo> tag = findTag(store, saved.name);
    const char *obstacle = nullptr;
    if (!tag) {
      obstacle = "it is not declared";
    } else if (!saved.digests.empty() && !tag->verifyOnly) {
      if (options.strict)
        return Failure{subject +
                       " has only hashes, and the declared tag needs data"};
      report.missingTags.push_back(saved.name);
      obstacle = "it has only hashes";
    } else if (!saved.digests.empty() && !hasOwnDigests(store, saved)) {
      obstacle = "its hashes are of parameters that were sharded differently";
    }
    if (obstacle) {
      report.warnings.push_back(subject + " is left out, since " + obstacle);
      continue;
    }
    LoadReport own;
    Result<Step> step =
        plan(store, &*tag, saved.values, saved.digests, options, own);
    if (!step)
      return Failure{subject + ": " + step.error()};
    if (!own.missing.empty())
      report.warnings.push_back(subject + " takes the live values of " +
                                std::to_string(own.missing.size()) +
                                " parameters that it lacks, such as " +
                                quoteText(own.missing[0]));
    steps.push_back(std::move(*step));
  }
  return {};
}

/// Describes what the load took from the checkpoint, and what it left.
static Usage describeUsage(BallastStore *store, const Checkpoint &checkpoint,
                           std::span<const Step> steps) {
  const CheckpointSource &source = checkpoint.source;
  Usage usage;
  usage.files = source.files;
  usage.isIncomplete = source.isIncomplete;
  usage.unusedTensors = {source.otherTensors.begin(),
                         source.otherTensors.end()};
  usage.metadata = {source.otherMetadata.begin(), source.otherMetadata.end()};
  for (const auto &[key, value] : checkpoint.metadata)
    usage.metadata.insert(key);
  usage.tags.insert(source.unopenedTags.begin(), source.unopenedTags.end());
  for (const SavedTag &tag : checkpoint.tags) {
    usage.tags.insert(tag.name);
    if (!tag.digests.empty() || tag.values.tensors.empty())
      usage.replaceableTags.insert(tag.name);
  }

  const Names &unused = steps.front().unused;
  for (const StoredTensor &tensor : checkpoint.tensors) {
    const std::string &name = source.nameInFiles(tensor.name);
    if (unused.contains(tensor.name)) {
      usage.unusedTensors.insert(name);
      // A save keeps an unused tensor under its name in the file. That is
      // impossible if a renaming has given the same name to a tensor that a
      // parameter uses.
      usage.isIncomplete |= checkpoint.find(name) && !unused.contains(name);
    } else if (name != tensor.name) {
      usage.renamedTensors.emplace(name, tensor.name);
    }
  }

  for (const Step &step : steps.subspan(1)) {
    const SavedTag &saved =
        *std::ranges::find(checkpoint.tags, step.tag, &SavedTag::name);
    BallastTagInfo tag = *findTag(store, saved.name);
    usage.isIncomplete |= tag.verifyOnly && saved.digests.empty() &&
                          !saved.values.tensors.empty();
    Names &used = usage.usedOfTags[saved.name];
    for (const Match &match : step.matches)
      used.insert(saved.values.source.nameInFiles(match.tensor.name));
  }
  return usage;
}

static Result<> load(BallastStore *store, const Checkpoint &checkpoint,
                     const LoadOptions &options, LoadReport &report) {
  std::optional<BallastTagInfo> tag =
      options.tag ? findTag(store, *options.tag) : std::nullopt;
  if (options.tag && !tag)
    return Failure{"no such tag is declared"};
  Result<Step> first =
      plan(store, tag ? &*tag : nullptr, checkpoint, {}, options, report);
  if (!first)
    return first.failure();
  std::vector<Step> steps;
  steps.push_back(std::move(*first));
  Result<> done =
      tag ? Result<>()
          : planSavedTags(store, checkpoint, options, steps, report);
  if (done)
    done = runAll(store, checkpoint.path, steps, options, report);
  return done ? rememberUsage(store, describeUsage(store, checkpoint, steps))
              : done;
}

Result<LoadReport> ballast::loadCheckpoint(BallastStore *store,
                                           const Checkpoint &checkpoint,
                                           const LoadOptions &options) {
  LoadReport report;
  if (Result<> loaded = load(store, checkpoint, options, report); !loaded)
    return Failure{"cannot load " + quoteText(checkpoint.path) +
                   (options.tag ? " into tag " + quoteText(*options.tag) : "") +
                   ": " + loaded.error()};
  return report;
}
