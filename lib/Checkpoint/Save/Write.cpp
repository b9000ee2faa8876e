//===- Write.cpp - Writing a checkpoint as safetensors --------------------===//
//
// Writing has two phases. Every rank first computes the same `Plan` for each
// tag and for the live values, which says what data goes into which shard. The
// files are then written in this order:
//
//   model.ballast-X-00001-of-00001.0.tag        each tag
//   model.ballast-X-00001-of-00002.safetensors  each shard, if there are two
//   model.ballast-X-00002-of-00002.safetensors  or more
//   model.safetensors.index.json                the head, which names them
//
// Just before a tag is written, its plan shrinks by what can be a delta
// (TagDeltas.h). Without shards, the head model.safetensors holds the live
// values itself. Only rank 0 creates and commits files. The other ranks follow
// the plans, and join in writing each file (JointFile.h).
//
//===----------------------------------------------------------------------===//

#include "Write.h"

#include "Checkpoint/Formats/Safetensors/Header.h"
#include "Checkpoint/Formats/Safetensors/Index.h"
#include "Checkpoint/Tensors/RuntimeTypes.h"
#include "JointFile.h"
#include "Support/ElementKind.h"
#include "Support/Escape.h"
#include "TagDeltas.h"
#include "Ties.h"

#include <algorithm>

using namespace ballast;

namespace {
/// The files for the live values or for one tag.
struct Plan {
  std::vector<Placement> placements;
  /// There is always at least one shard, which may be empty.
  std::vector<Shard> shards;
  int64_t bytes = 0;
};

class Writer {
public:
  Writer(const RankGroup &group, const Checkpoint &checkpoint,
         const SaveOptions &options)
      : group(group), checkpoint(checkpoint), options(options),
        deltas(group, checkpoint) {}

  Result<> write(const std::string &path);

private:
  /// Rank 0 runs `lead`, while the other ranks run `follow`.
  Result<> lead(const std::string &path, std::span<Plan> plans);
  Result<> follow(std::span<Plan> plans);
  void advance(int64_t bytes) {
    done += bytes;
    if (options.progress)
      options.progress(done, total);
  }
  /// `file` is null on all ranks but 0.
  Result<> writeShard(const OutputFile *file, const Shard &shard,
                      std::map<std::string, std::string> metadata) {
    Result<> written = writeJointly(group, file, shard, std::move(metadata),
                                    [&](int64_t bytes) { advance(bytes); });
    hasAgreedToFail = !written;
    return written;
  }

  /// Decides how to store one tensor of `values`, which is the checkpoint
  /// itself or a tag that comes after the tags `earlier`.
  Placement place(const StoredTensor &tensor, const Checkpoint &values,
                  std::span<const SavedTag> earlier) const;
  Result<Plan> plan(const Checkpoint &values,
                    std::span<const SavedTag> earlier) const;
  /// Deals the placements that have bytes out to shards.
  Result<> divide(Plan &plan) const;
  /// Collective. Call it once for each tag's plan, in order.
  Result<> shrink(Plan &plan);
  /// Writes each shard of `plan` as a companion, and returns their names. The
  /// first one gets `annotations`.
  Result<std::vector<std::string>> writeCompanions(Replacement &replacement,
                                                   const Plan &plan,
                                                   const std::string &ending,
                                                   std::string annotations);

  const RankGroup &group;
  const Checkpoint &checkpoint;
  const SaveOptions &options;
  TagDeltas deltas;
  int64_t done = 0, total = 0;
  /// Whether all ranks already know that writing failed.
  bool hasAgreedToFail = false;
};
} // namespace

Placement Writer::place(const StoredTensor &tensor, const Checkpoint &values,
                        std::span<const SavedTag> earlier) const {
  using Kind = Placement::Kind;
  auto isIn = [&](const Checkpoint &other, const std::string &name) {
    const StoredTensor *found = other.find(name);
    return found && areOneTensor(*found, tensor);
  };
  if (!tensor.data.storage ||
      (!options.repeatTies && tensor.sharing && tensor.sharing->isTie &&
       isIn(values, tensor.sharing->base) &&
       !values.find(tensor.sharing->base)->sharing))
    return {&tensor, Kind::Described};
  if (&values != &checkpoint && isIn(checkpoint, tensor.name))
    return {&tensor, Kind::Inherited};
  for (const SavedTag &tag : earlier)
    if (isIn(tag.values, tensor.name))
      return {.tensor = &tensor, .kind = Kind::Inherited, .origin = tag.name};

  Placement placement{&tensor, Kind::Written, tensor.element, tensor.shape};
  if (tensor.element == BallastElementC32 ||
      tensor.element == BallastElementC128) {
    placement.element = realTypeOf(tensor.element);
    placement.shape.push_back(2);
  } else if (!packedByteSize(tensor.element, tensor.shape)) {
    placement.element = BallastElementU8;
  }
  return placement;
}

static Result<> checkNames(const Checkpoint &checkpoint) {
  for (const auto &[key, value] : checkpoint.metadata)
    if (!isUtf8(key) || !isUtf8(value))
      return Failure{"metadata entry " + quoteText(key) + " is not UTF-8"};
  // The entry "ballast" is reserved for annotations. If the format version is
  // there too, both were copied from another of Ballast's files, and `stamp`
  // replaces them. Otherwise the entry is the user's, and would be lost.
  if (checkpoint.metadata.contains(annotationsKey) &&
      !checkpoint.metadata.contains(versionKey))
    return Failure{"Ballast reserves the metadata entry " +
                   quoteText(annotationsKey)};
  for (const StoredTensor &tensor : checkpoint.tensors)
    if (tensor.name == metadataKey)
      return tensorFailure(tensor.name, "safetensors reserves that name");
  return {};
}

Result<Destination> ballast::findDestination(const std::string &path,
                                             const Checkpoint &checkpoint) {
  Result<> valid = checkNames(checkpoint);
  Result<Destination> found = valid ? Destination::find(path) : valid.failure();
  if (found)
    valid = found->checkRivals(checkpoint);
  return valid ? found : valid.failure();
}

static Result<> checkValues(const Checkpoint &values) {
  for (const StoredTensor &tensor : values.tensors) {
    if (tensor.keys)
      if (Result<Keys> keys = parseKeys(tensor); !keys)
        return keys.failure();
  }
  for (const Compound &compound : values.compounds)
    if (Result<> valid = checkIndices(compound, values.partsOf(compound));
        !valid)
      return valid;
  return {};
}

Result<Plan> Writer::plan(const Checkpoint &values,
                          std::span<const SavedTag> earlier) const {
  if (Result<> valid = checkValues(values); !valid)
    return valid.failure();
  Plan plan;
  for (const StoredTensor &tensor : values.tensors)
    plan.placements.push_back(place(tensor, values, earlier));
  if (Result<> divided = divide(plan); !divided)
    return divided.failure();
  return plan;
}

Result<> Writer::shrink(Plan &plan) {
  int64_t denseBytes = plan.bytes;
  // Rank 0 may have failed by itself since the last file.
  Result<> shrunk = group.agree(Result<>());
  if (shrunk)
    shrunk = deltas.shrink(plan.placements);
  if (shrunk)
    shrunk = divide(plan);
  hasAgreedToFail = !shrunk;
  if (plan.bytes < denseBytes)
    advance(denseBytes - plan.bytes);
  return shrunk;
}

Result<> Writer::divide(Plan &plan) const {
  plan.shards = {Shard()};
  plan.bytes = 0;
  int64_t filled = 0;
  for (const Placement &placement : plan.placements) {
    if (placement.kind != Placement::Kind::Written &&
        placement.kind != Placement::Kind::Delta)
      continue;
    Result<int64_t> bytes = packedByteSize(placement.element, placement.shape);
    if (!bytes || __builtin_add_overflow(plan.bytes, *bytes, &plan.bytes))
      return tensorFailure(placement.tensor->name,
                           bytes ? "its offset overflows" : bytes.error());
    if (options.maxShardBytes > 0 && filled > 0 &&
        *bytes > options.maxShardBytes - filled) {
      plan.shards.emplace_back();
      filled = 0;
    }
    filled += *bytes;
    plan.shards.back().push_back(&placement);
  }
  // Put wider elements first. That aligns every tensor without padding, which
  // the format forbids.
  for (Shard &shard : plan.shards)
    std::ranges::sort(shard, {}, [](const Placement *placement) {
      return std::pair(-ballastElementBytes(placement->element), placement);
    });
  return {};
}

/// Returns `metadata` with Ballast's own entries set for the new file.
static std::map<std::string, std::string>
stamp(std::map<std::string, std::string> metadata, std::string annotations) {
  // Loaders in the PyTorch ecosystem refuse metadata that names no framework.
  metadata.emplace("format", "pt");
  metadata[versionKey] = std::to_string(formatVersion);
  metadata.erase(annotationsKey);
  metadata.erase(checksumsKey);
  if (!annotations.empty())
    metadata[annotationsKey] = std::move(annotations);
  return metadata;
}

static std::string fiveDigits(size_t number) {
  std::string digits = std::to_string(number);
  return std::string(5 - std::min<size_t>(digits.size(), 5), '0') + digits;
}

Result<std::vector<std::string>>
Writer::writeCompanions(Replacement &replacement, const Plan &plan,
                        const std::string &ending, std::string annotations) {
  std::vector<std::string> names;
  for (const Shard &shard : plan.shards) {
    names.push_back(
        replacement.nameCompanion("-" + fiveDigits(names.size() + 1) + "-of-" +
                                  fiveDigits(plan.shards.size()) + ending));
    Result<OutputFile> file = replacement.create(names.back());
    if (!file)
      return file.failure();
    if (Result<> written = writeShard(
            &*file, shard, stamp({}, std::exchange(annotations, {})));
        !written)
      return written.failure();
  }
  return names;
}

Result<> Writer::write(const std::string &path) {
  std::span<const SavedTag> tags = checkpoint.tags;
  std::vector<Plan> plans;
  for (size_t index = 0; index <= tags.size(); ++index) {
    Result<Plan> planned = index == tags.size()
                               ? plan(checkpoint, {})
                               : plan(tags[index].values, tags.first(index));
    if (!planned)
      return planned.failure();
    total += planned->bytes;
    plans.push_back(std::move(*planned));
  }
  // If rank 0 fails by itself, as in creating a file, the other ranks are
  // waiting in an `agree`: at the start of the next file, or in this one after
  // the last file. Calling `agree` here reaches them in both cases.
  Result<> written = group.ranks.rank == 0 ? lead(path, plans) : follow(plans);
  return hasAgreedToFail ? written : group.agree(written);
}

Result<> Writer::follow(std::span<Plan> plans) {
  for (Plan &stored : plans) {
    bool isTag = &stored != &plans.back();
    Plan planned = std::move(stored);
    Result<> written = isTag ? shrink(planned) : Result<>();
    for (const Shard &shard : planned.shards)
      if (written)
        written = writeShard(nullptr, shard, {});
    if (!written)
      return written;
  }
  return {};
}

Result<> Writer::lead(const std::string &path, std::span<Plan> plans) {
  const Plan &live = plans.back();
  Result<Destination> destination = findDestination(path, checkpoint);
  if (!destination)
    return destination.failure();
  bool isSharded = live.shards.size() > 1;
  Replacement replacement(std::move(*destination));
  if (Result<> begun = replacement.begin(); !begun)
    return begun;
  std::vector<TagFiles> tagFiles;
  for (const SavedTag &tag : checkpoint.tags) {
    Plan planned = std::move(plans[tagFiles.size()]);
    if (Result<> shrunk = shrink(planned); !shrunk)
      return shrunk;
    Result<std::vector<std::string>> files = writeCompanions(
        replacement, planned, "." + std::to_string(tagFiles.size()) + ".tag",
        encodeAnnotations(planned.placements, tag.values.compounds, tag.digests,
                          {}));
    if (!files)
      return files.failure();
    tagFiles.push_back({tag.name, std::move(*files)});
  }

  auto metadata = stamp(
      checkpoint.metadata,
      encodeAnnotations(live.placements, checkpoint.compounds, {}, tagFiles));
  if (!isSharded) {
    Result<> written =
        writeShard(&replacement.head(), live.shards[0], std::move(metadata));
    return written ? replacement.commit(isSharded) : written;
  }
  Result<std::vector<std::string>> files =
      writeCompanions(replacement, live, ".safetensors", "");
  if (!files)
    return files.failure();
  Index index{{}, std::move(metadata)};
  for (size_t number = 0; number < files->size(); ++number)
    for (const Placement *placement : live.shards[number])
      index.shards[placement->tensor->name] = (*files)[number];
  std::string text = index.encode(live.bytes);
  if (text.size() > maxHeaderBytes)
    return Failure{"its index would be over the limit of " +
                   std::to_string(maxHeaderBytes) + " bytes"};
  const FileDescriptor &head = replacement.head().descriptor;
  if (Result<> written = writeAt(head, 0, std::as_bytes(std::span(text)));
      !written)
    return written;
  return ::fsync(head.get()) == 0 ? replacement.commit(isSharded)
                                  : systemFailure();
}

static Failure cannotWrite(const std::string &path, const std::string &cause) {
  return {"cannot write " + quoteText(path) + ": " + cause};
}

Result<> ballast::checkDestination(const std::string &path,
                                   const Checkpoint &checkpoint) {
  if (Result<Destination> found = findDestination(path, checkpoint); !found)
    return cannotWrite(path, found.error());
  return {};
}

Result<> ballast::checkSparesInputs(const std::string &path,
                                    std::span<const std::string> inputs) {
  Result<Destination> found = Destination::find(path);
  Result<> spared = found ? found->checkSpares(inputs) : found.failure();
  return spared ? spared : cannotWrite(path, spared.error());
}

bool ballast::replacesSource(const std::string &path,
                             const Checkpoint &checkpoint) {
  Result<Destination> found = Destination::find(path);
  return found && !checkpoint.source.files.empty() &&
         found->isHead(checkpoint.source.files.front());
}

Result<> ballast::writeCheckpoint(const std::string &path,
                                  Checkpoint checkpoint,
                                  const SaveOptions &options) {
  const CheckpointSource &source = checkpoint.source;
  if (!replacesSource(path, checkpoint)) {
    if (Result<> spared = checkSparesInputs(path, source.files); !spared)
      return spared;
  } else if (source.isIncomplete || !source.otherTensors.empty()) {
    return cannotWrite(path, "that would lose what was left out in reading it; "
                             "write to another path");
  } else if (!source.unopenedTags.empty() ||
             (!options.withTags && !checkpoint.tags.empty())) {
    return cannotWrite(path, "that would lose its tag " +
                                 quoteText(source.unopenedTags.empty()
                                               ? checkpoint.tags.front().name
                                               : source.unopenedTags.front()) +
                                 "; write to another path");
  }
  if (!options.withTags)
    checkpoint.tags.clear();
  return writeCheckpoint({}, path, std::move(checkpoint), options);
}

Result<> ballast::writeCheckpoint(const RankGroup &group,
                                  const std::string &path,
                                  Checkpoint checkpoint,
                                  const SaveOptions &options) {
  for (const auto &[key, value] : options.metadata)
    checkpoint.metadata[key] = value;
  Result<> done = finalize(checkpoint);
  for (SavedTag &tag : checkpoint.tags)
    if (done)
      done = finalize(tag.values);
  if (done)
    chooseTiedNames(checkpoint);
  if (done)
    done = Writer(group, checkpoint, options).write(path);
  if (done)
    return {};
  return cannotWrite(
      path, done.error() +
                (checkpoint.path.empty() || !done.error().starts_with("tensor ")
                     ? ""
                     : ", in " + quoteText(checkpoint.path)));
}
