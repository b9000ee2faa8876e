//===- Listing.cpp - Collecting the entries of a file ---------------------===//

#include "Listing.h"

#include "Checkpoint/Tensors/Pieces.h"
#include "Support/Escape.h"

using namespace ballast;

/// If the file is converted to safetensors, its metadata shares one header of
/// limited size with its tensors. These limits on metadata leave room for the
/// tensors.
static constexpr size_t maxScalars = 100'000;
static constexpr size_t maxMetadataBytes = 10'000'000;
static constexpr size_t maxWarnings = 100;
static constexpr size_t maxNamedCalls = 20;

Failure ballast::entryFailure(std::string_view name, const std::string &cause) {
  return {"entry " + quoteText(name) + ": " + cause};
}

Failure ballast::tooManyKeys() {
  return {"the keys are over the limit of " + std::to_string(maxHeaderBytes) +
          " bytes as JSON"};
}

Result<> Listing::add(std::string name, StoredTensor tensor) {
  if (name.size() > maxNameBytes)
    return tensorFailure(name, "its name is over the limit of " +
                                   std::to_string(maxNameBytes) + " bytes");
  if (tensorCount() == maxEntries)
    return Failure{"it has more than " + std::to_string(maxEntries) +
                   " tensors"};
  nameBytes += name.size();
  if (nameBytes > maxHeaderBytes)
    return Failure{"its names are over the limit of " +
                   std::to_string(maxHeaderBytes) + " bytes"};
  tensor.name = std::move(name);
  checkpoint.tensors.push_back(std::move(tensor));
  return {};
}

Result<> Listing::add(Compound compound, std::vector<StoredTensor> parts) {
  if (parts.size() * compound.name.size() > maxHeaderBytes)
    return tensorFailure(compound.name, "the names of its parts are too long");
  std::vector<std::string> names = compound.partNames();
  for (size_t index = 0; index < parts.size(); ++index)
    if (Result<> added = add(std::move(names[index]), std::move(parts[index]));
        !added)
      return added;
  checkpoint.compounds.push_back(std::move(compound));
  return {};
}

Result<> Listing::addKeys(const std::string &name, const KeyList &keys) {
  if (countedKeys.insert(keys.json.get()).second)
    keyBytes += keys.json->size();
  if (keyBytes > maxHeaderBytes)
    return entryFailure(name, tooManyKeys().message);
  keyLists.emplace_back(name, keys);
  return {};
}

void Listing::addMetadata(const std::string &name, std::string_view text) {
  // These metadata names have a special meaning in a safetensors file, so the
  // entry would be misread after a conversion.
  bool isReserved = name == "format" || name.starts_with("ballast");
  size_t bytes = name.size() + text.size();
  if (checkpoint.metadata.size() < maxScalars &&
      bytes <= maxMetadataBytes - metadataBytes && !isReserved &&
      name.size() <= maxNameBytes && isUtf8(name) && isUtf8(text) &&
      checkpoint.metadata.emplace(name, text).second)
    metadataBytes += bytes;
  else
    leaveOut(name);
}

void Listing::leaveOut(std::string_view name) {
  if (leftOutCount++ == 0)
    firstLeftOut = name;
}

Result<> Listing::skipOrRefuse(std::string_view name,
                               const std::string &cause) {
  if (!options.skipUnknown)
    return entryFailure(name, cause + "; --skip-unknown skips it");
  checkpoint.source.skipped.emplace_back(name);
  if (checkpoint.warnings.size() <= maxWarnings)
    warn("skipped " + entryFailure(name, cause).message);
  return {};
}

void Listing::noteUnknown(std::string_view name) {
  checkpoint.source.skipped.emplace_back(name);
}

void Listing::warn(std::string line) {
  if (checkpoint.warnings.size() < maxWarnings)
    checkpoint.warnings.push_back(std::move(line));
  else if (checkpoint.warnings.size() == maxWarnings)
    checkpoint.warnings.emplace_back("skipped more entries than these");
}

static std::string describeCalls(const std::set<std::string> &calls) {
  std::string names;
  size_t count = 0;
  for (auto name = calls.begin(); name != calls.end() && count < maxNamedCalls;
       ++name)
    names += (count++ ? ", " : "") + quoteText(*name);
  if (count < calls.size())
    names += " and " + std::to_string(calls.size() - count) + " more";
  return "did not run the code that its pickle calls: " + names;
}

Result<Checkpoint> Listing::take() {
  if (Result<> attached = attachKeyLists(checkpoint, keyLists); !attached)
    return attached.failure();
  if (leftOutCount != 0)
    checkpoint.warnings.push_back(
        "left out " + std::to_string(leftOutCount) +
        " values that are no tensors and do not fit the metadata, such as " +
        quoteText(firstLeftOut));
  if (!calls.empty())
    checkpoint.warnings.push_back(describeCalls(calls));
  checkpoint.source.isIncomplete = !checkpoint.warnings.empty();
  return std::move(checkpoint);
}

StoredTensor ballast::tensorOfBytes(const StoragePtr &bytes) {
  return {"", BallastElementU8, {bytes->size}, {bytes, BallastElementU8}};
}

Result<HostTensor> ballast::readWhileOpening(const StoredTensor &tensor) {
  if (!tensor.data.storage)
    return Failure{"it needs the values of a meta tensor"};
  if (Result<> checked = checkTensor(tensor); !checked)
    return checked.failure();
  if (tensor.bytes() > tensor.data.storage->size)
    return Failure{"it needs a tensor of the shape " +
                   formatShape(tensor.shape) +
                   ", which is larger than its storage"};
  Result<HostTensor> values = readTensor(tensor);
  if (!values)
    return Failure{causeOf(tensor.name, values.failure())};
  return values;
}
