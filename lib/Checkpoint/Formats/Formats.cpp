//===- Formats.cpp - The list of the formats that Ballast reads -----------===//

#include "Formats.h"

#include "Checkpoint/Formats/Distributed/FileNames.h"
#include "Checkpoint/Formats/Zip/ZipArchive.h"
#include "Runtime/API/PatchCalls.h"
#include "Support/Text.h"

#include <algorithm>
#include <cctype>

using namespace ballast;
using namespace std::literals;

/// PyTorch and NumPy both write zip archives. The members tell them apart.
static Result<Checkpoint> readZip(const StoragePtr &file, const std::string &,
                                  const OpenOptions &options) {
  Result<std::unique_ptr<ZipArchive>> archive = ZipArchive::open(file);
  if (!archive)
    return archive.failure();
  std::vector<std::string> names = (*archive)->names();
  if (std::optional<std::string> folder = findTorchFolder(names))
    return readTorchZip(**archive, *folder, options);
  auto isArray = [](const std::string &name) { return name.ends_with(".npy"); };
  if (!names.empty() && std::ranges::none_of(names, isArray))
    return Failure{"it is a zip archive with neither the data.pkl of "
                   "torch.save nor the .npy files of numpy.savez"};
  return readNpz(**archive, names, options);
}

/// Safetensors has no signature. A file starts with the length of its JSON
/// header, as 8 little-endian bytes. Any valid length fits in the first four,
/// so this looks for four zero bytes and then the start of the JSON.
static bool isSafetensors(std::string_view start) {
  return start.size() > 8 && start.substr(4, 4) == "\0\0\0\0"sv &&
         (start[8] == '{' || start[8] == ' ');
}

namespace {
struct Format {
  FormatReader *read;
  /// A file of this format starts with one of these.
  std::vector<std::string_view> signatures;
  /// The usual endings of file names. They never decide how a file is read.
  std::vector<std::string_view> endings;
};
} // namespace

/// Every format besides safetensors, which has no signature.
static const Format formats[] = {
    {readZip,
     {"PK\x03\x04", "PK\x05\x06"},
     {".pt", ".pth", ".bin", ".ckpt", ".npz"}},
    {readLegacyTorch, {"\x80\x02", "\x80\x03", "\x80\x04", "\x80\x05"}, {}},
    {readNpy, {"\x93NUMPY"}, {".npy"}},
};

/// Files that people mistake for checkpoints, by how they start.
static constexpr std::pair<std::string_view, const char *> refusals[] = {
    {"version https://git-lfs",
     "it is a Git LFS pointer; run 'git lfs pull' to fetch the data"},
    {"GGUF", "it is a GGUF file, which Ballast does not read"},
    {patchMagic, "it is a patch; apply it with 'ballast-checkpoint apply'"},
    {"<!", "it is a web page; download the file itself"},
    {"<html", "it is a web page; download the file itself"},
    {"\x1F\x8B\x08", "it is compressed with gzip; unpack it first"},
    {"L119547037146038801333356", "torch.save wrote it with pickle protocol 0 "
                                  "or 1; save it again with the default"},
};

Result<FormatReader *> ballast::findReader(const Storage &file) {
  Result<std::string> start =
      readBytes(file, 0, std::min<int64_t>(file.size, 512));
  if (!start)
    return start.failure();
  if (start->empty())
    return Failure{"it is empty"};
  if (isSafetensors(*start))
    return readSafetensors;
  for (const Format &format : formats)
    for (std::string_view signature : format.signatures)
      if (start->starts_with(signature))
        return format.read;
  for (auto [signature, cause] : refusals)
    if (start->starts_with(signature))
      return Failure{cause};
  if (start->size() == 512 && start->substr(257).starts_with("ustar"))
    return Failure{"it is a tar archive; unpack it or, if PyTorch 0.1 wrote "
                   "it, load it in PyTorch and save it again"};

  // Only the first characters count here. Reading the index checks the rest.
  std::string text;
  std::ignore = decodeText(*start, text);
  size_t first = text.find_first_not_of(" \t\r\n");
  if (first != text.npos && text[first] == '{')
    return nullptr;
  if (text.size() >= 8 &&
      std::ranges::all_of(text.substr(0, 8), [](unsigned char byte) {
        return std::isprint(byte) || std::isspace(byte);
      }))
    return Failure{"it is text, but not a checkpoint; an index of shards is "
                   "one JSON object with nothing before it"};
  // The file is of no known format. The safetensors reader gives the most
  // useful error for a file that is damaged or truncated.
  return readSafetensors;
}

bool ballast::hasForeignEnding(std::string_view name) {
  for (const Format &format : formats)
    for (std::string_view ending : format.endings)
      if (name.ends_with(ending))
        return true;
  return distributed::isDataFile(name) || distributed::isMetadataFile(name);
}
