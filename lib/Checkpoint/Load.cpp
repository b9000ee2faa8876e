//===- Load.cpp - Loading a checkpoint into a store -----------------------===//

#include "Mapping.h"
#include "Part.h"
#include "ballast/Checkpoint/Escape.h"
#include "ballast/Runtime/Ranks.h"

#include <algorithm>
#include <atomic>
#include <mutex>

using namespace ballast;

namespace {
/// Answers the store's threads as they ask for bytes.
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

  /// The store turns an exception, such as one from `progress`, into a status.
  static const char *read(void *feed, int64_t index, int64_t offset,
                          int64_t bytes, void *target) {
    return static_cast<Feed *>(feed)->read(
        index, offset, {static_cast<std::byte *>(target), size_t(bytes)});
  }

  /// The first, if any.
  std::optional<Failure> failure;

private:
  struct Source {
    std::optional<TensorReader> reader;
    std::atomic<int64_t> bytesLeft;
  };

  const char *read(int64_t index, int64_t offset, std::span<std::byte> target) {
    Source &source = sources[index];
    Result<> outcome = source.reader->read(offset, target);
    // A reader may hold a whole storage.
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
    return Failure{"it does not fit the program:\n" + report.format()};

  Step step{{}, std::move(*matches)};
  if (tag)
    step.tag = tag->name;
  for (Match &match : step.matches) {
    Result<Keys> keys = match.tensor.keys ? parseKeys(match.tensor) : Keys();
    if (!keys)
      return keys.failure();
    match.keys = *keys;
  }
  return step;
}

static Result<> run(BallastStore *store, const Step &step,
                    const Progress &progress,
                    std::map<std::string, BallastMerge> &merges) {
  std::vector<BallastSource> sources;
  sources.reserve(step.matches.size());
  for (const auto &[parameter, tensor, digest, keys, isPlain] : step.matches)
    sources.push_back({.name = parameter.c_str(),
                       .element = tensor.element,
                       .rank = static_cast<int32_t>(tensor.shape.size()),
                       .shape = tensor.shape.data(),
                       .keys = keys.get(),
                       .digest = digest ? &*digest : nullptr,
                       .merge = {}});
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

/// Null if the store can take a saved tag.
static const char *findObstacle(BallastStore *store, const SavedTag &saved,
                                const std::optional<BallastTagInfo> &tag) {
  if (!tag)
    return "the program does not declare it";
  if (saved.digests.empty())
    return nullptr;
  if (!tag->verifyOnly)
    return "it has only hashes";
  int32_t rank = ballastStoreRanks(store).rank;
  for (int64_t index = 0; index < ballastStoreParameterCount(store); ++index)
    if (BallastParameterInfo parameter = ballastStoreParameter(store, index);
        saved.values.find(parameter.name) &&
        !saved.digests.contains(nameDigest(parameter, rank)))
      return "its hashes are of parameters that were sharded differently";
  return nullptr;
}

/// Adds a step for each saved tag that the store can take.
static Result<> planSavedTags(BallastStore *store, const Checkpoint &checkpoint,
                              const LoadOptions &options,
                              std::vector<Step> &steps, LoadReport &report) {
  for (const SavedTag &saved : checkpoint.tags) {
    std::string subject = "saved tag " + quoteText(saved.name);
    std::optional<BallastTagInfo> tag = findTag(store, saved.name);
    if (const char *obstacle = findObstacle(store, saved, tag)) {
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

static Result<> load(BallastStore *store, const Checkpoint &checkpoint,
                     const LoadOptions &options, LoadReport &report) {
  std::optional<BallastTagInfo> tag =
      options.tag ? findTag(store, *options.tag) : std::nullopt;
  if (options.tag && !tag)
    return Failure{"the program declares no such tag"};
  Result<Step> first =
      plan(store, tag ? &*tag : nullptr, checkpoint, {}, options, report);
  if (!first)
    return first.failure();
  std::vector<Step> steps;
  steps.push_back(std::move(*first));
  Result<> done =
      tag ? Result<>()
          : planSavedTags(store, checkpoint, options, steps, report);
  if (done && options.map && !tag)
    bindToFiles(store, steps.front().matches);
  for (auto step = steps.begin(); done && step != steps.end(); ++step)
    done = run(store, *step, options.progress, report.merges);
  return done;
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
