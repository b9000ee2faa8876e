//===- Leftovers.cpp - What loads did not use -----------------------------===//

#include "Leftovers.h"

#include "Formats.h"
#include "ballast/Checkpoint/Escape.h"
#include "ballast/Runtime/Load.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <mutex>

using namespace ballast;
namespace fs = std::filesystem;

namespace ballast {
// Paths need not be UTF-8, and stay on rank 0.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Usage, unusedTensors, renamedTensors,
                                   metadata, tags, usedOfTags)
} // namespace ballast

namespace {
struct LoadHistory {
  static void release(void *kept) { delete static_cast<LoadHistory *>(kept); }
  static LoadHistory *of(BallastStore *store) {
    return static_cast<LoadHistory *>(ballastStoreFindKept(store, release));
  }

  std::mutex mutex;
  /// By the name of the head, and of each entry that it was a link to.
  std::map<fs::path, Usage> usages;
};
} // namespace

void Usage::merge(Usage other) {
  files = std::move(other.files);
  isIncomplete = other.isIncomplete;
  unusedTensors.merge(other.unusedTensors);
  renamedTensors.merge(other.renamedTensors);
  metadata.merge(other.metadata);
  tags.merge(other.tags);
  for (auto &[tag, used] : other.usedOfTags)
    usedOfTags[tag].merge(used);
}

Result<> ballast::rememberUsage(BallastStore *store, Usage usage) {
  if (usage.files.empty())
    return {};
  if (!LoadHistory::of(store))
    if (Result<> kept = asResult(
            ballastStoreKeep(store, new LoadHistory(), LoadHistory::release));
        !kept)
      return kept;
  auto &[mutex, usages] = *LoadHistory::of(store);
  std::vector<fs::path> heads = followLinks(usage.files.front());
  std::scoped_lock lock(mutex);
  for (size_t index = 1; index < heads.size(); ++index)
    usages[withoutIndexSuffix(heads[index])].merge(usage);
  usages[withoutIndexSuffix(heads.front())].merge(std::move(usage));
  return {};
}

/// What the store has loaded from `path`, as JSON, or nothing.
static Result<std::string> encodeUsage(BallastStore *store,
                                       const std::string &path) {
  Result<Destination> destination = Destination::find(path);
  if (!destination)
    return destination.failure();
  LoadHistory *history = LoadHistory::of(store);
  if (!history)
    return std::string();
  std::scoped_lock lock(history->mutex);
  auto own = history->usages.find(destination->file);
  bool isLoaded = own != history->usages.end();
  // A head that was loaded through a link is known under several names.
  std::vector<std::string> others;
  for (const auto &[head, usage] : history->usages)
    if (head != destination->file &&
        !(isLoaded && usage.files.front() == own->second.files.front()) &&
        !destination->isHead(usage.files.front()))
      std::ranges::copy_if(
          usage.files, std::back_inserter(others), [](const std::string &file) {
            // Other heads keep Ballast's own companions alive.
            return !CompanionName::parse(fs::path(file).filename().native());
          });
  if (Result<> spared = destination->checkSpares(others); !spared)
    return spared.failure();
  if (!isLoaded || !destination->exists())
    return std::string();
  if (own->second.isIncomplete)
    return Failure{"the load left out some of what is there, and a save cannot "
                   "keep that; save to another path"};
  return nlohmann::json(own->second).dump();
}

Result<Leftovers> Leftovers::find(const Team &team, BallastStore *store,
                                  const std::string &path) {
  Result<std::string> text = team.agree(
      team.ranks.rank == 0 ? encodeUsage(store, path) : std::string());
  if (!text)
    return text.failure();
  Leftovers found;
  if (text->empty())
    return found;
  found.usage = nlohmann::json::parse(*text).get<Usage>();
  // A folder opens as the checkpoint that a save to it replaces.
  found.path = withoutIndexSuffix(path);
  return found;
}

static bool areTied(const StoredTensor &left, const StoredTensor &right) {
  auto baseOf = [](const StoredTensor &tensor) -> const std::string & {
    return tensor.sharing && tensor.sharing->isTie ? tensor.sharing->base
                                                   : tensor.name;
  };
  return baseOf(left) == baseOf(right);
}

/// Copies the tensors of `old` that are `isUnused` and that `saved` lacks.
template <typename IsUnused>
static Result<> keepTensors(const Checkpoint &old, IsUnused isUnused,
                            Checkpoint &saved,
                            std::vector<StoredTensor> &copied) {
  if (Result<> sorted = finish(saved); !sorted)
    return sorted;
  auto isKept = [&](const std::string &name) {
    return isUnused(name) && !saved.find(name) && !saved.findCompound(name);
  };
  std::vector<const StoredTensor *> replacedTies;
  for (const StoredTensor &tensor : old.tensors)
    if (tensor.sharing && tensor.sharing->isTie)
      for (const StoredTensor *name : {old.find(tensor.sharing->base), &tensor})
        if (name && saved.find(name->name))
          replacedTies.push_back(name);

  std::vector<StoredTensor> kept;
  for (const StoredTensor &tensor : old.tensors) {
    if (!isKept(tensor.name))
      continue;
    StoredTensor &copy = kept.emplace_back(tensor);
    // Another name for a parameter goes on naming it, and not its old value.
    auto tie = std::ranges::find_if(replacedTies, [&](const auto *other) {
      return areTied(tensor, *other) &&
             saved.find(other->name)->shape == tensor.shape;
    });
    if (tie != replacedTies.end()) {
      const StoredTensor &now = *saved.find((*tie)->name);
      copy = {tensor.name, now.element, now.shape, now.data,
              now.sharing.value_or(Sharing{.base = now.name, .isTie = true})};
      continue;
    }
    if (copy.sharing && old.find(copy.sharing->base) &&
        !isKept(copy.sharing->base))
      copy.sharing.reset();
    if (copy.data.storage)
      copied.push_back(copy);
  }
  std::vector<Compound> compounds;
  for (const Compound &compound : old.compounds)
    if (!saved.find(compound.name) &&
        std::ranges::all_of(compound.partNames(), isKept))
      compounds.push_back(compound);
  std::ranges::move(kept, std::back_inserter(saved.tensors));
  std::ranges::move(compounds, std::back_inserter(saved.compounds));
  return {};
}

static Result<> keepTag(const SavedTag &old, const Usage &usage,
                        Checkpoint &saved, std::vector<StoredTensor> &copied) {
  auto used = usage.usedOfTags.find(old.name);
  auto now = std::ranges::find(saved.tags, old.name, &SavedTag::name);
  if (used == usage.usedOfTags.end()) {
    if (now == saved.tags.end()) {
      saved.tags.push_back(old);
      std::ranges::copy_if(
          old.values.tensors, std::back_inserter(copied),
          [](const StoredTensor &tensor) { return bool(tensor.data.storage); });
    }
    return {};
  }
  // The program has dropped the tag, or keeps only its hashes.
  if (now == saved.tags.end() || now->digests.empty() != old.digests.empty())
    return {};
  // A sharded parameter has a digest for each rank, under other names.
  for (const auto &[name, digest] : old.digests)
    if (old.values.find(name) && !used->second.contains(name) &&
        std::ranges::count(now->values.tensors, name, &StoredTensor::name) == 0)
      now->digests.emplace(name, digest);
  return keepTensors(
      old.values,
      [&](const std::string &name) {
        return !used->second.contains(name) &&
               (old.digests.empty() || old.digests.contains(name));
      },
      now->values, copied);
}

Result<std::vector<StoredTensor>> Leftovers::addTo(const Team &team,
                                                   Checkpoint &saved) const {
  std::vector<StoredTensor> copied;
  if (path.empty())
    return copied;
  Result<Checkpoint> old = team.open(path);
  if (!old) {
    // The store has all the values, so a damaged file must not stop its save.
    if (std::ranges::includes(usage.renamedTensors, usage.unusedTensors) &&
        usage.tags.size() == usage.usedOfTags.size())
      return copied;
    return Failure{"what the load left unused cannot be kept: " + old.error()};
  }
  for (const auto &[key, value] : old->metadata)
    if (usage.metadata.contains(key))
      saved.metadata.emplace(key, value);
  Result<> done = keepTensors(
      *old,
      [&](const std::string &name) {
        return usage.unusedTensors.contains(name) &&
               !usage.renamedTensors.contains(name);
      },
      saved, copied);
  for (const SavedTag &tag : old->tags)
    if (done && usage.tags.contains(tag.name))
      done = keepTag(tag, usage, saved, copied);
  if (!done)
    return done.failure();
  return copied;
}
