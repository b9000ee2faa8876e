//===- Listing.cpp - Collecting the entries of a file ---------------------===//

#include "Listing.h"

#include "Formats.h"
#include "ballast/Checkpoint/Escape.h"

using namespace ballast;

static constexpr size_t maxScalars = 1000;
static constexpr size_t maxScalarBytes = 4096;
static constexpr size_t maxWarnings = 100;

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

bool Listing::hasRoomForMetadata() const {
  return checkpoint.metadata.size() < maxScalars;
}

void Listing::addMetadata(const std::string &name, std::string_view text) {
  // These would change the meaning of a safetensors file made from this one.
  bool isReserved = name == "format" || name.starts_with("ballast");
  if (hasRoomForMetadata() && !isReserved && name.size() <= maxNameBytes &&
      text.size() <= maxScalarBytes && isUtf8(name) && isUtf8(text))
    checkpoint.metadata.emplace(name, text);
}

Result<> Listing::skipOrRefuse(std::string_view name,
                               const std::string &cause) {
  if (!options.skipUnknown)
    return entryFailure(name, cause + "; --skip-unknown skips it");
  if (checkpoint.warnings.size() <= maxWarnings)
    warn("skipped " + entryFailure(name, cause).message);
  return {};
}

void Listing::warn(std::string line) {
  if (checkpoint.warnings.size() < maxWarnings)
    checkpoint.warnings.push_back(std::move(line));
  else if (checkpoint.warnings.size() == maxWarnings)
    checkpoint.warnings.emplace_back("skipped more entries than these");
}

Result<Checkpoint> Listing::take() {
  if (Result<> attached = attachKeyLists(checkpoint, keyLists); !attached)
    return attached.failure();
  return std::move(checkpoint);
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
    return Failure{
        values.error().substr(tensorFailure(tensor.name, "").message.size())};
  return values;
}
