//===- SafetensorsWriter.cpp - Writing a safetensors file -----------------===//

#include "AtomicFile.h"
#include "SafetensorsHeader.h"
#include "ballast/Checkpoint/Escape.h"

#include <algorithm>

using namespace ballast;

/// Places wider elements first, which aligns every tensor without the padding
/// that the format forbids.
static Result<std::vector<HeaderEntry>>
layOut(std::span<const TensorDescription> tensors) {
  std::vector<HeaderEntry> entries;
  entries.reserve(tensors.size());
  for (const TensorDescription &tensor : tensors)
    entries.push_back({tensor});
  std::ranges::sort(entries, {}, &HeaderEntry::name);
  auto repeated = std::ranges::adjacent_find(entries, {}, &HeaderEntry::name);
  if (repeated != entries.end())
    return tensorFailure(repeated->name, "it appears twice");
  std::ranges::sort(entries, {}, [](const HeaderEntry &entry) {
    return std::pair(-ballastElementBytes(entry.element),
                     std::string_view(entry.name));
  });

  int64_t offset = 0;
  for (HeaderEntry &entry : entries) {
    if (!isUtf8(entry.name))
      return tensorFailure(entry.name, "its name is not UTF-8");
    if (entry.name == metadataKey)
      return tensorFailure(entry.name, "safetensors reserves that name");
    if (entry.element == BallastElementC128)
      return tensorFailure(entry.name, "safetensors has no type for C128");
    Result<int64_t> bytes = checkedByteSize(entry.element, entry.shape);
    if (!bytes)
      return tensorFailure(entry.name, bytes.error());
    entry.begin = offset;
    if (__builtin_add_overflow(offset, *bytes, &offset))
      return tensorFailure(entry.name, "its offset overflows 64 bits");
    entry.end = offset;
  }
  return entries;
}

/// Everything before the data: the length, and JSON padded to eight bytes.
static Result<std::string> encodeHeader(std::span<const HeaderEntry> entries,
                                        const SafetensorsMetadata &metadata) {
  if (std::max(entries.size(), metadata.size()) > maxSafetensorsEntries)
    return Failure{"it would have more than " +
                   std::to_string(maxSafetensorsEntries) +
                   " tensors or metadata entries"};
  std::string json = "{" + quoteJson(metadataKey) + ":{";
  for (const auto &[key, value] : metadata) {
    if (!isUtf8(key) || !isUtf8(value))
      return Failure{"metadata entry " + quoteText(key) + " is not UTF-8"};
    if (json.back() != '{')
      json += ',';
    json += quoteJson(key) + ":" + quoteJson(value);
  }
  json += '}';
  for (const HeaderEntry &entry : entries)
    json += "," + quoteJson(entry.name) +
            ":{\"dtype\":" + quoteJson(ballastElementName(entry.element)) +
            ",\"shape\":" + formatShape(entry.shape) +
            ",\"data_offsets\":" + formatShape({{entry.begin, entry.end}}) +
            "}";
  json += '}';

  uint64_t length = (json.size() + 7) / 8 * 8;
  if (length > maxSafetensorsHeaderBytes)
    return Failure{"its header of " + std::to_string(length) +
                   " bytes would be over the limit of " +
                   std::to_string(maxSafetensorsHeaderBytes)};
  json.resize(length, ' ');
  return json.insert(0, reinterpret_cast<const char *>(&length),
                     sizeof(length));
}

static Result<> appendTensor(AtomicFile &file, const HeaderEntry &entry,
                             const TensorSource &source) {
  Result<BallastTensor> tensor = source(entry.name);
  if (!tensor)
    return tensorFailure(entry.name, tensor.error());
  if (tensor->element != entry.element ||
      !std::ranges::equal(shapeOf(*tensor), entry.shape))
    return tensorFailure(entry.name,
                         "its value has another type or shape than described");
  return file.append({static_cast<const char *>(tensor->data),
                      static_cast<size_t>(entry.end - entry.begin)});
}

Result<> ballast::writeSafetensors(const std::string &path,
                                   std::span<const TensorDescription> tensors,
                                   const TensorSource &source,
                                   SafetensorsMetadata metadata) {
  auto fail = [&](const std::string &cause) {
    return Failure{"cannot write " + quoteText(path) + ": " + cause};
  };
  // Loaders in the PyTorch ecosystem refuse metadata that names no framework.
  metadata.emplace("format", "pt");
  metadata.emplace("ballast_format_version", "1");

  Result<std::vector<HeaderEntry>> entries = layOut(tensors);
  if (!entries)
    return fail(entries.error());
  Result<std::string> header = encodeHeader(*entries, metadata);
  if (!header)
    return fail(header.error());
  Result<AtomicFile> file = AtomicFile::create(path);
  if (!file)
    return fail(file.error());

  if (Result<> written = file->append(*header); !written)
    return fail(written.error());
  for (const HeaderEntry &entry : *entries)
    if (Result<> written = appendTensor(*file, entry, source); !written)
      return fail(written.error());
  if (Result<> committed = file->commit(); !committed)
    return fail(committed.error());
  return {};
}
