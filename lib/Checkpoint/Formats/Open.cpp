//===- Open.cpp - From a path to a checkpoint -----------------------------===//
//
// Opening finds the head of a checkpoint, and reads it by its format. If the
// head is an index, the shards that it lists are merged. Ballast's annotations
// (Safetensors/Annotations.h) are then applied. They name the files of saved
// tags, which are read last:
//
//   run/model.safetensors.index.json                  the head
//   run/model.ballast-X-00001-of-00002.safetensors    } Checkpoint::tensors
//   run/model.ballast-X-00002-of-00002.safetensors    }
//   run/model.ballast-X-00001-of-00001.0.tag          Checkpoint::tags[0]
//
// Only headers are read, so listing a large checkpoint is quick.
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/Formats/Distributed/FileNames.h"
#include "Checkpoint/Formats/Distributed/LoneParts.h"
#include "Checkpoint/Formats/Safetensors/Annotations.h"
#include "Checkpoint/Formats/Safetensors/Index.h"
#include "Folder.h"
#include "Formats.h"
#include "Support/Escape.h"
#include "Support/FileLock.h"

#include <algorithm>
#include <set>

using namespace ballast;
namespace fs = std::filesystem;

/// Lists the tensors of one file. The caller still has to call
/// `applyAnnotations` and `finalize`.
static Result<Checkpoint> readOneFile(const StoragePtr &file,
                                      const std::string &name,
                                      const OpenOptions &options) {
  Result<FormatReader *> reader = findReader(*file);
  if (reader && !*reader)
    return Failure{"it is JSON, not a file of tensors"};
  return reader ? (*reader)(file, name, options) : reader.failure();
}

/// Reads a shard or a tag's file.
static Result<Checkpoint> readCompanion(const fs::path &folder,
                                        const std::string &name,
                                        const OpenOptions &options) {
  Result<StoragePtr> file = openInFolder(folder, name);
  return file ? readOneFile(*file, fs::path(name).stem(), options)
              : file.failure();
}

/// Finds the index's entry for a tensor. The part "w.values" falls back on the
/// entry of its compound, "w".
static auto findEntry(const Index &index, std::string_view name) {
  auto found = index.shards.find(name);
  while (found == index.shards.end() && name.find('.') != name.npos) {
    name = name.substr(0, name.rfind('.'));
    found = index.shards.find(name);
  }
  return found;
}

static Result<Checkpoint> readShards(const Storage &indexFile,
                                     const fs::path &folder,
                                     const OpenOptions &options) {
  Result<Index> read = Index::read(indexFile);
  if (!read)
    return read.failure();
  const Index &index = *read;
  Checkpoint whole;
  whole.metadata = index.metadata;
  std::set<std::string> files;
  for (const auto &[tensor, file] : index.shards)
    files.insert(file);
  std::set<std::string_view> seen;
  std::vector<std::string> unlisted;
  for (const std::string &file : files) {
    Result<Checkpoint> shard = readCompanion(folder, file, options);
    if (!shard)
      return Failure{"shard " + quoteText(file) + ": " + shard.error()};
    auto take = [&](auto &items, auto &taken) {
      for (auto &item : items) {
        auto entry = findEntry(index, item.name);
        if (entry == index.shards.end()) {
          unlisted.push_back(item.name);
        } else if (entry->second == file) {
          seen.insert(entry->first);
          taken.push_back(std::move(item));
        }
      }
    };
    take(shard->tensors, whole.tensors);
    take(shard->compounds, whole.compounds);
    // An entry that the shard skipped has had its warning, or is known to hold
    // no tensor. So neither that entry, say "a", nor any entry inside it, such
    // as "a.b", counts as missing.
    for (const std::string &name : shard->source.skipped) {
      if (auto entry = findEntry(index, name);
          entry != index.shards.end() && entry->second == file)
        seen.insert(entry->first);
      for (auto entry = index.shards.lower_bound(name + ".");
           entry != index.shards.end() && entry->first.starts_with(name + ".");
           ++entry)
        if (entry->second == file)
          seen.insert(entry->first);
    }
    whole.metadata.merge(shard->metadata);
    std::ranges::move(shard->warnings, std::back_inserter(whole.warnings));
    whole.source.files.push_back(locateEntry(folder / file));
    whole.source.isIncomplete |=
        shard->source.isIncomplete || !unlisted.empty();
  }
  for (const auto &[tensor, file] : index.shards)
    if (!seen.contains(tensor))
      return tensorFailure(tensor, "the index places it in " + quoteText(file) +
                                       ", which lacks it");
  if (!unlisted.empty())
    whole.warnings.push_back("left out " + std::to_string(unlisted.size()) +
                             " tensors that the index does not list, such as " +
                             quoteText(unlisted.front()));
  return whole;
}

/// Returns the tags that the annotations list, whose files are not read yet.
static Result<std::vector<TagFiles>>
annotateAndFinalize(SavedTag &read, const Checkpoint *owner) {
  Result<std::vector<TagFiles>> tags = applyAnnotations(read, owner);
  if (Result<> finished = tags ? finalize(read.values) : tags.failure();
      !finished)
    return finished.failure();
  return tags;
}

Result<Checkpoint> ballast::readAnyFormat(const StoragePtr &file,
                                          const std::string &name,
                                          const OpenOptions &options) {
  Result<Checkpoint> checkpoint = readOneFile(file, name, options);
  if (!checkpoint)
    return checkpoint;
  SavedTag read{"", std::move(*checkpoint), {}};
  if (auto tags = annotateAndFinalize(read, nullptr); !tags)
    return tags.failure();
  return std::move(read.values);
}

static Result<SavedTag> readTag(const Checkpoint &owner, const TagFiles &tag,
                                const fs::path &folder) {
  SavedTag read{tag.name, {}, {}};
  for (const std::string &file : tag.files) {
    Result<Checkpoint> shard = readCompanion(folder, file, {});
    if (!shard)
      return Failure{"file " + quoteText(file) + ": " + shard.error()};
    std::ranges::move(shard->tensors, std::back_inserter(read.values.tensors));
    read.values.metadata.merge(shard->metadata);
  }
  read.values.path = owner.path;
  if (auto tags = annotateAndFinalize(read, &owner); !tags)
    return tags.failure();
  return read;
}

/// Returns the folder that has a tag's files: that of the head, or of a file
/// that the head links to.
static std::optional<fs::path> findTagFolder(const TagFiles &tag,
                                             const fs::path &head) {
  std::error_code error;
  for (const fs::path &entry : followLinks(head))
    if (!tag.files.empty() &&
        fs::exists(entry.parent_path() / tag.files[0], error))
      return entry.parent_path();
  return std::nullopt;
}

/// Adds the saved tags to `checkpoint`. Missing files are only a warning, since
/// a checkpoint that was copied without its tags is still useful.
static Result<> readTags(Checkpoint &checkpoint, std::span<const TagFiles> tags,
                         const fs::path &head, bool areWanted) {
  CheckpointSource &source = checkpoint.source;
  // A tag may share data with earlier tags, so all tags after a missing one are
  // lost too.
  bool hasGap = false;
  for (const TagFiles &tag : tags) {
    std::optional<fs::path> folder = findTagFolder(tag, head);
    if (folder)
      for (const std::string &file : tag.files)
        source.files.push_back(*folder / file);
    hasGap |= !folder;
    source.isIncomplete |= hasGap && folder;
    if (!areWanted) {
      if (folder)
        source.unopenedTags.push_back(tag.name);
    } else if (hasGap) {
      source.missingTags.push_back(tag.name);
    } else if (Result<SavedTag> read = readTag(checkpoint, tag, *folder)) {
      checkpoint.tags.push_back(std::move(*read));
    } else {
      return Failure{"tag " + quoteText(tag.name) + ": " + read.error()};
    }
  }
  if (!source.missingTags.empty())
    checkpoint.warnings.push_back(
        "left out the tags from " + quoteText(source.missingTags.front()) +
        " on, whose '.tag' files are not beside the checkpoint");
  return {};
}

/// Lists the tensors of `head`, and of the shards or data files that it names.
static Result<Checkpoint> readTensors(const fs::path &head,
                                      const OpenOptions &options) {
  if (distributed::isMetadataFile(head))
    return distributed::readFolder(head, options);
  Result<StoragePtr> file = openFile(head);
  Result<> isWhole =
      file ? distributed::checkIsNoPart(head, **file) : file.failure();
  Result<FormatReader *> reader =
      isWhole ? findReader(**file) : isWhole.failure();
  if (!reader)
    return reader.failure();
  if (!*reader)
    return readShards(**file, head.parent_path(), options);
  Result<Checkpoint> checkpoint = (*reader)(*file, head.stem(), options);
  if (checkpoint)
    isWhole = distributed::checkIsNoPart(head, **file, *checkpoint);
  if (!isWhole)
    return isWhole.failure();
  return checkpoint;
}

/// Reads the checkpoint whose first file is `head`, with its shards and tags.
static Result<Checkpoint> readFromHead(const std::string &path,
                                       const fs::path &head,
                                       const OpenOptions &options) {
  Result<Checkpoint> checkpoint = readTensors(head, options);
  if (!checkpoint)
    return checkpoint;

  SavedTag read{"", std::move(*checkpoint), {}};
  read.values.path = path;
  std::vector<std::string> &files = read.values.source.files;
  files.insert(files.begin(), locateEntry(head));
  Result<std::vector<TagFiles>> tags = annotateAndFinalize(read, nullptr);
  Result<> done = tags ? readTags(read.values, *tags, head, options.withTags)
                       : tags.failure();
  if (!done)
    return done.failure();
  return std::move(read.values);
}

Result<Checkpoint> ballast::openCheckpoint(const std::string &path,
                                           const OpenOptions &options) {
  std::error_code error;
  FileLock lock =
      lockFolder(fs::is_directory(path, error) ? fs::path(path)
                                               : fs::path(path).parent_path(),
                 /*isExclusive=*/false);
  Result<fs::path> head = findCheckpoint(path);
  Result<Checkpoint> checkpoint =
      head ? readFromHead(path, *head, options) : head.failure();
  if (!checkpoint) {
    std::string subject = quoteText(path);
    if (head && *head != path)
      subject += ": " + quoteText(head->filename().string());
    return Failure{"cannot read " + subject + ": " + checkpoint.error()};
  }
  for (std::string &warning : checkpoint->warnings)
    warning.insert(0, quoteText(path) + ": ");
  return checkpoint;
}
