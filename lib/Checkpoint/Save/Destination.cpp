//===- Destination.cpp - The checkpoint that a save replaces --------------===//
//
// Decides which files a save may delete, and when it has to be refused. For a
// save to model.safetensors in this folder:
//
//   model.safetensors          replaced; it refers to the token A
//   model.ballast-A-....0.tag  deleted, unless another head refers to it
//   model.ballast-B.partial    kept with B's other files: that save is running
//   pytorch_model.bin          the save is refused, since other programs
//                              would go on reading these old weights
//
// Nothing here changes a file. Replacement.cpp does that.
//
//===----------------------------------------------------------------------===//

#include "Destination.h"

#include "Checkpoint/Formats/Formats.h"
#include "Checkpoint/Formats/Safetensors/Annotations.h"
#include "Checkpoint/Formats/Safetensors/Index.h"
#include "Support/Escape.h"
#include "Support/Text.h"

#include <algorithm>
#include <cstring>

using namespace ballast;
namespace fs = std::filesystem;

std::optional<CompanionName> CompanionName::parse(std::string_view name) {
  size_t at = name.rfind(marker);
  if (at == name.npos)
    return std::nullopt;
  std::string_view rest = name.substr(at + marker.size());
  if (rest.size() <= tokenLength ||
      rest.substr(0, tokenLength).find_first_not_of("0123456789abcdef") !=
          rest.npos)
    return std::nullopt;
  return CompanionName{std::string(name.substr(0, at)),
                       std::string(rest.substr(0, tokenLength)),
                       std::string(rest.substr(tokenLength))};
}

static bool isEntry(const fs::path &path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

/// Fails if `head` is a device or a read-only file, which a rename would
/// replace without complaint.
static Result<> checkReplaceable(const fs::path &head) {
  struct stat old;
  if (::stat(head.c_str(), &old) != 0)
    return errno == ENAMETOOLONG ? systemFailure() : Result<>();
  if (Result<> regular = checkRegular(old); !regular)
    return regular;
  // ENOENT is no error: another save's commit may have just removed the file.
  if (std::error_code error; !fs::is_symlink(head, error) &&
                             ::access(head.c_str(), W_OK) != 0 &&
                             errno != ENOENT)
    return systemFailure();
  return {};
}

/// If `path` looks like a head, returns the JSON in which it refers to other
/// files: a safetensors header, or an index. Otherwise returns empty text.
/// Callers search this text and do not parse it, since a folder can hold many
/// checkpoints.
static Result<std::string> readReferences(const fs::path &path) {
  if (std::error_code error;
      !fs::is_regular_file(path, error) || ::access(path.c_str(), R_OK) != 0)
    return std::string();
  Result<StoragePtr> opened = openFile(path);
  if (!opened)
    return isEntry(path) ? Result<std::string>(opened.failure())
                         : std::string();
  const Storage &file = **opened;
  Result<std::string> start =
      readBytes(file, 0, std::min<int64_t>(file.size, 256));
  uint64_t length = 0;
  if (!start)
    return std::string();
  if (start->size() <= sizeof(length))
    return path.native().ends_with(indexSuffix) ? *start : std::string();
  std::memcpy(&length, start->data(), sizeof(length));
  if (length <=
          std::min<uint64_t>(maxHeaderBytes, file.size - sizeof(length)) &&
      (*start)[sizeof(length)] == '{')
    return readBytes(file, sizeof(length), int64_t(length));
  // An editor may have saved an index as UTF-16, which is decoded here, or in a
  // legacy code page. Decoding fails on the latter, so the raw bytes are
  // searched too.
  std::string text;
  if (!decodeText(*start, text))
    text += *start;
  bool isIndex = path.native().ends_with(indexSuffix) ||
                 text.find(R"("metadata")") != std::string::npos ||
                 text.find(R"("weight_map")") != std::string::npos;
  if (!isIndex || std::cmp_greater(file.size, maxHeaderBytes))
    return std::string();
  Result<std::string> bytes = readBytes(file, 0, file.size);
  text.clear();
  return bytes && decodeText(*bytes, text) ? text : bytes;
}

/// Whether `path` is a head that Ballast wrote.
static bool isOwnHead(const fs::path &path) {
  Result<std::string> text = readReferences(path);
  return text && text->find(versionKey) != std::string::npos;
}

/// A save deletes NAME.index.json, so fail if that file is something other than
/// an index. A damaged index passes.
static Result<> checkIsIndex(const fs::path &path) {
  Result<std::string> text = readReferences(path);
  if (!text || text->empty() ||
      text->find(R"("weight_map")") != std::string::npos || isOwnHead(path))
    return {};
  return Failure{"that would delete " + quoteText(path.filename().native()) +
                 ", which is no index of shards; remove it, or save under "
                 "another name"};
}

Result<Destination> Destination::find(const std::string &path) {
  Destination found;
  std::error_code error;
  found.file = fs::absolute(withoutIndexSuffix(path), error);
  if (error)
    return Failure{error.message()};
  found.isNamedByFolder = fs::is_directory(found.file, error);
  if (found.isNamedByFolder)
    found.file /= defaultFileName;
  if (hasForeignEnding(found.file.native()))
    return Failure{"checkpoints are written as safetensors, so its name would "
                   "mislead; end it in .safetensors"};
  if (CompanionName::parse(found.file.filename().native()))
    return Failure{
        "that is the name of a shard or a tag of another checkpoint"};
  found.file = locateEntry(found.file);
  found.folder = found.file.parent_path();
  if (!fs::is_directory(found.folder, error))
    return Failure{"there is no folder " +
                   quoteText(fs::path(path).parent_path().native())};
  for (const fs::path &head : found.heads())
    if (Result<> replaceable = checkReplaceable(head); !replaceable)
      return replaceable.failure();
  if (Result<> isIndex = checkIsIndex(indexOf(found.file)); !isIndex)
    return isIndex.failure();
  if (::access(found.folder.c_str(), W_OK) != 0)
    return systemFailure();

  // The names of companions go into JSON, and have to fit in 255 bytes.
  found.stem = found.file.stem();
  if (found.stem.size() > 180 || !isUtf8(found.stem))
    found.stem = "checkpoint";
  return found;
}

bool Destination::exists() const {
  return std::ranges::any_of(heads(), isEntry);
}

bool Destination::isHead(const fs::path &head) const {
  return std::ranges::any_of(followLinks(head), [&](const fs::path &entry) {
    return withoutIndexSuffix(entry) == file;
  });
}

bool Destination::isForeignShard(std::string_view name) const {
  auto take = [&](std::string_view ending) {
    bool found = name.ends_with(ending);
    name.remove_suffix(found ? ending.size() : 0);
    return found;
  };
  auto takeNumber = [&] {
    size_t digits = name.size() - (name.find_last_not_of("0123456789") + 1);
    name.remove_suffix(digits);
    return digits > 0;
  };
  return take(file.extension().native()) && takeNumber() && take("-of-") &&
         takeNumber() && take("-") &&
         (name == file.stem().native() || name == file.filename().native());
}

/// Returns the text that appears in any head that refers to the file `name`.
static std::string mentionOf(const std::string &name) {
  if (std::optional<CompanionName> companion = CompanionName::parse(name))
    return std::string(CompanionName::marker) + companion->token;
  return name + '"';
}

/// Removes from `names` the files that another head in the folder refers to. If
/// some head cannot be read, it might refer to any, so all are removed.
static void spareShared(const Destination &destination,
                        std::vector<std::string> &names) {
  std::set<std::string> unshared;
  for (const std::string &name : names)
    unshared.insert(mentionOf(name));
  if (unshared.empty())
    return;
  for (const std::string &name : listFolder(destination.folder)) {
    fs::path other = destination.folder / name;
    if (CompanionName::parse(name))
      continue;
    Result<std::string> text = readReferences(other);
    if (text && (text->empty() || destination.isHead(other)))
      continue;
    std::erase_if(unshared, [&](const std::string &mention) {
      return !text || text->find(mention) != std::string::npos;
    });
  }
  std::erase_if(names, [&](const std::string &name) {
    return !unshared.contains(mentionOf(name));
  });
}

std::vector<std::string> Destination::listReplaced() const {
  // If there is no head here, any files that are named after it belong to a
  // head that was moved away.
  if (!exists())
    return {};
  std::string references;
  for (const fs::path &head : heads())
    if (Result<std::string> text = readReferences(head))
      references += *text;

  std::vector<std::string> names;
  std::map<std::string, bool> isOurs;
  std::set<std::string> shards = listShards(file);
  for (const std::string &name : listFolder(folder)) {
    std::optional<CompanionName> companion = CompanionName::parse(name);
    if (!companion) {
      if (isForeignShard(name) && shards.contains(name))
        names.push_back(name);
      continue;
    }
    auto [save, isNew] = isOurs.try_emplace(companion->prefix());
    // Skip the files of a running save, which has a ".partial" file but no head
    // yet. If the partial file is gone, that save has already renamed it to its
    // head, and `spareShared` will find the head. That is why `spareShared`
    // runs after this check.
    if (isNew)
      save->second =
          (companion->stem == stem ||
           references.find(mentionOf(name)) != std::string::npos) &&
          !isEntry((folder / save->first).concat(CompanionName::partialEnding));
    if (save->second)
      names.push_back(name);
  }
  spareShared(*this, names);
  return names;
}

Result<> Destination::checkSpares(std::span<const std::string> inputs) const {
  if (inputs.empty())
    return {};
  std::set<fs::path> replaced = {file, indexOf(file)};
  for (const std::string &name : listReplaced())
    replaced.insert(folder / name);
  for (const std::string &input : inputs)
    for (const fs::path &entry : followLinks(input))
      if (replaced.contains(entry))
        return Failure{"that would destroy the input " + quoteText(input)};
  return {};
}

static Failure findsOldWeights(const std::string &name) {
  return {"other programs would go on reading the old weights in " +
          quoteText(name) +
          "; remove that file, or save to another folder or file name"};
}

/// Fails if the folder has another program's shards that a save would not
/// delete. Those are files that are named like this checkpoint's shards but are
/// not in its index, and files that are in its index but have other names.
/// Deleting such files is unsafe, and if they stay, other programs may go on
/// reading the old weights in them.
Result<> Destination::checkShards() const {
  std::set<std::string> shards = listShards(file);
  std::vector<std::string> strays;
  for (const std::string &name : listFolder(folder))
    if (isForeignShard(name)
            ? !shards.contains(name) && !isOwnHead(folder / name)
            : shards.contains(name) && name != file.filename() &&
                  !CompanionName::parse(name))
      strays.push_back(name);
  spareShared(*this, strays);
  return strays.empty() ? Result<>() : findsOldWeights(strays.front());
}

/// Returns the other files that a library which looks for `name` in a folder
/// may read instead.
static std::vector<std::string> listAlternatives(const fs::path &name) {
  if (name == defaultFileName)
    return {"pytorch_model.bin",
            "adapter_model.safetensors",
            "adapter_model.bin",
            "consolidated.safetensors",
            "diffusion_pytorch_model.safetensors",
            "diffusion_pytorch_model.bin",
            "tf_model.h5",
            "flax_model.msgpack",
            ".metadata",
            "__0.metadata"};
  if (name == "adapter_model.safetensors" ||
      name == "diffusion_pytorch_model.safetensors")
    return {fs::path(name).replace_extension(".bin")};
  return {};
}

static bool sharesNames(const fs::path &path, const Checkpoint &written) {
  Result<Checkpoint> other =
      openCheckpoint(path, {.skipUnknown = true, .withTags = false});
  return other &&
         std::ranges::any_of(written.tensors, [&](const StoredTensor &tensor) {
           return other->find(tensor.name);
         });
}

/// Whether `checkpoint` still has the names and types that its files have.
static bool isAsOpened(const Checkpoint &checkpoint) {
  return !checkpoint.source.files.empty() &&
         checkpoint.source.formerNames.empty() &&
         std::ranges::all_of(checkpoint.tensors, [](const auto &tensor) {
           return !tensor.data.storage || tensor.element == tensor.data.element;
         });
}

Result<> Destination::checkRivals(const Checkpoint &written) const {
  if (Result<> settled = checkShards(); !settled)
    return settled;
  // Writing the same weights back does not make any other file outdated.
  if (isAsOpened(written) && isHead(written.source.files.front()))
    return {};
  auto isRival = [&](const fs::path &path) {
    return isEntry(path) && !isHead(path) &&
           std::ranges::count(written.source.files, path.native()) == 0;
  };
  for (const std::string &name : listAlternatives(file.filename()))
    for (const fs::path &head : {folder / name, indexOf(folder / name)})
      if (isRival(head))
        return findsOldWeights(head.filename());
  if (!isNamedByFolder || exists() || written.tensors.empty())
    return {};

  // The save adds model.safetensors to a folder that lacks it. Programs may go
  // on reading another file: the one that opening the folder has given so far,
  // or any safetensors file, since some programs load them all. Refuse if such
  // a file shares a tensor's name with `written`, unless Ballast saved that
  // file as a checkpoint of its own.
  Result<fs::path> former = findCheckpoint(folder);
  for (const std::string &name : listFolder(folder)) {
    fs::path path = folder / name;
    bool isRead = name.ends_with(".safetensors") || (former && *former == path);
    if (isRead && !CompanionName::parse(name) && isRival(path) &&
        !isOwnHead(path) && sharesNames(path, written))
      return findsOldWeights(name);
  }
  return {};
}
