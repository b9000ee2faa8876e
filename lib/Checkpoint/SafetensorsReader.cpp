//===- SafetensorsReader.cpp - Opening a safetensors file -----------------===//

#include "SafetensorsHeader.h"
#include "ballast/Checkpoint/Escape.h"

#include <algorithm>
#include <cstring>
#include <tuple>

using namespace ballast;
using namespace std::literals;

/// Recognises the files that people most often have in place of safetensors.
/// Only asked once a file is known to be bad, since a header's length can begin
/// with any bytes.
static std::optional<std::string> describeOtherFormat(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs"))
    return "it is a Git LFS pointer; run 'git lfs pull' to fetch the data";
  bool zip = bytes.starts_with("PK\x03\x04");
  bool pickle =
      bytes.size() >= 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
  if (zip || pickle)
    return "it is a "s + (zip ? "zip archive" : "pickle") +
           ", as PyTorch writes, not safetensors; save it with "
           "safetensors.torch.save_file";
  if (bytes.starts_with("\x93NUMPY"))
    return "it is a NumPy array, not safetensors";
  if (bytes.starts_with("GGUF"))
    return "it is a GGUF file, not safetensors";
  if (bytes.starts_with("<!") || bytes.starts_with("<html"))
    return "it is a web page, not safetensors; download the file itself";
  if (bytes.starts_with("{"))
    return "it is JSON, not safetensors; for a sharded checkpoint, name one "
           "shard rather than the index";
  return std::nullopt;
}

/// A file is a 64-bit length, a header of that length, and the data.
static Result<std::string_view> findHeader(std::string_view bytes) {
  if (bytes.empty())
    return Failure{"it is empty"};
  uint64_t length = 0;
  bool hasLength = bytes.size() >= sizeof(length);
  std::string_view rest;
  if (hasLength) {
    std::memcpy(&length, bytes.data(), sizeof(length));
    rest = bytes.substr(sizeof(length));
    if (length <= std::min(rest.size(), maxSafetensorsHeaderBytes))
      return rest.substr(0, length);
  }

  bool plausible = length <= maxSafetensorsHeaderBytes && rest.starts_with('{');
  if (auto other = describeOtherFormat(bytes); other && !plausible)
    return Failure{*other};
  if (!hasLength)
    return Failure{"it is truncated: it has only " +
                   std::to_string(bytes.size()) + " bytes"};
  if (length > maxSafetensorsHeaderBytes)
    return Failure{"it is not safetensors, or its header of " +
                   std::to_string(length) + " bytes is over the limit of " +
                   std::to_string(maxSafetensorsHeaderBytes)};
  return Failure{"it is truncated: its header takes " + std::to_string(length) +
                 " bytes, but only " + std::to_string(rest.size()) + " follow"};
}

/// The format requires the tensors to cover the data exactly, so that a file
/// can hide nothing between them.
static Result<> checkCoverage(std::vector<HeaderEntry> &entries,
                              int64_t dataBytes) {
  std::ranges::sort(entries, {}, [](const HeaderEntry &entry) {
    return std::tie(entry.begin, entry.end, entry.name);
  });
  int64_t covered = 0;
  std::string_view previous;
  for (const HeaderEntry &entry : entries) {
    if (entry.end > dataBytes)
      return tensorFailure(entry.name, "its data ends at byte " +
                                           std::to_string(entry.end) + " of " +
                                           std::to_string(dataBytes) +
                                           "; the file may be truncated");
    if (entry.begin < covered)
      return tensorFailure(entry.name,
                           "its data overlaps that of " + quoteText(previous));
    if (entry.begin > covered)
      return tensorFailure(entry.name,
                           "the " + std::to_string(entry.begin - covered) +
                               " bytes before its data belong to no tensor");
    covered = entry.end;
    previous = entry.name;
  }
  if (covered < dataBytes)
    return Failure{"its last " + std::to_string(dataBytes - covered) +
                   " bytes belong to no tensor"};
  return {};
}

Result<SafetensorsFile> SafetensorsFile::open(const std::string &path) {
  auto fail = [&](const std::string &cause) {
    return Failure{"cannot read " + quoteText(path) + ": " + cause};
  };
  Result<MappedFile> mapped = MappedFile::open(path);
  if (!mapped)
    return fail(mapped.error());
  Result<std::string_view> json = findHeader(mapped->bytes());
  if (!json)
    return fail(json.error());
  Result<SafetensorsHeader> header = parseSafetensorsHeader(*json);
  if (!header)
    return fail(header.error());

  std::vector<HeaderEntry> &entries = header->entries;
  std::string_view data =
      mapped->bytes().substr(sizeof(uint64_t) + json->size());
  Result<> covered = checkCoverage(entries, std::ssize(data));
  // A repeated name explains bad coverage, so it is reported first.
  std::ranges::sort(entries, {}, &HeaderEntry::name);
  auto repeated = std::ranges::adjacent_find(entries, {}, &HeaderEntry::name);
  if (repeated != entries.end())
    return fail(tensorFailure(repeated->name, "it appears twice").message);
  if (!covered)
    return fail(covered.error());

  SafetensorsFile result(std::move(*mapped));
  result.annotations = std::move(header->metadata);
  result.shapes.reserve(entries.size());
  result.sorted.reserve(entries.size());
  for (HeaderEntry &entry : entries) {
    const auto &shape = result.shapes.emplace_back(std::move(entry.shape));
    result.sorted.push_back(
        {std::move(entry.name),
         {entry.element, static_cast<int32_t>(shape.size()), shape.data(),
          const_cast<char *>(data.data()) + entry.begin}});
  }
  return result;
}

const BallastTensor *SafetensorsFile::find(std::string_view name) const {
  auto found = std::ranges::lower_bound(sorted, name, {}, &NamedTensor::name);
  return found != sorted.end() && found->name == name ? &found->tensor
                                                      : nullptr;
}
