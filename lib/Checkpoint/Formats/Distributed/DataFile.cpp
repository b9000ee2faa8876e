//===- DataFile.cpp - The chunks in one .distcp file ----------------------===//
//
// A data file starts with the values that are no tensors, each as an archive of
// `torch.save`. Its chunks follow in one of two ways:
//
//   torch_save    one more archive for each chunk
//   safetensors   one safetensors file for all of them
//
// The metadata does not say which. But with safetensors, it gives each chunk
// the offset at which that file starts, and the length of the bare elements,
// whereas an archive is always longer than its elements.
//
//===----------------------------------------------------------------------===//

#include "DataFile.h"

#include "Checkpoint/Formats/Formats.h"
#include "Checkpoint/Formats/Json.h"
#include "Support/Escape.h"

#include <nlohmann/json.hpp>

using namespace ballast;
using namespace ballast::distributed;

Result<SavedOffsets>
distributed::readSavedOffsets(const Checkpoint &safetensors) {
  Failure malformed = {"its " + std::string(shardingKey) +
                       " is missing or malformed"};
  auto text = safetensors.metadata.find(std::string(shardingKey));
  if (text == safetensors.metadata.end())
    return malformed;
  Result<nlohmann::json> json = parseJson(text->second);
  if (!json || !json->is_object())
    return malformed;
  SavedOffsets saved;
  for (const auto &[name, info] : json->items()) {
    auto offsets = info.find("saved_offsets");
    if (offsets == info.end() || !offsets->is_array())
      return malformed;
    std::vector<int64_t> &counts = saved[name];
    for (const nlohmann::json &offset : *offsets) {
      if (!offset.is_number_integer())
        return malformed;
      counts.push_back(offset.get<int64_t>());
    }
  }
  return saved;
}

Result<> DataFile::claim(const Place &place) {
  if (place.length > file->size - place.offset)
    return Failure{"it takes " + std::to_string(place.length) +
                   " bytes from byte " + std::to_string(place.offset) +
                   " on, but the file has " + std::to_string(file->size) +
                   "; it may be truncated"};
  if (place.length > file->size - claimedBytes)
    return Failure{"the metadata places more in that file than its " +
                   std::to_string(file->size) + " bytes; it may be truncated"};
  claimedBytes += place.length;
  return {};
}

StoragePtr DataFile::bytesAt(const Place &place) const {
  return sliceOf(file, place.offset, place.length);
}

Result<StoredTensor> DataFile::openArchive(const Chunk &chunk) const {
  Result<Checkpoint> archive = readAnyFormat(bytesAt(chunk.place), "", {});
  if (!archive)
    return archive.failure();
  const StoredTensor *tensor = archive->find("tensor");
  if (!tensor || !tensor->data.storage || archive->tensors.size() != 1)
    return Failure{"it is not just one dense tensor with data"};
  return *tensor;
}

Result<StoredTensor> DataFile::openSafetensors(const std::string &name,
                                               const Chunk &chunk) const {
  Safetensors &shared = safetensors.get();
  std::call_once(shared.once, [&] {
    shared.start = chunk.place.offset;
    Result<Checkpoint> chunks = readAnyFormat(
        sliceOf(file, shared.start, file->size - shared.start), "", {});
    Result<SavedOffsets> offsets =
        chunks ? readSavedOffsets(*chunks) : chunks.failure();
    if (!offsets) {
      shared.outcome = offsets.failure();
      return;
    }
    shared.chunks = std::move(*chunks);
    shared.offsets = std::move(*offsets);
  });
  if (!shared.outcome)
    return shared.outcome.failure();

  // Safetensors has one tensor for each name. If a rank had several chunks of a
  // tensor, PyTorch kept only the last.
  const StoredTensor *tensor = shared.chunks.find(name);
  auto saved = shared.offsets.find(name);
  if (chunk.place.offset != shared.start || !tensor || !tensor->data.storage ||
      saved == shared.offsets.end())
    return Failure{"the file lacks it"};
  std::vector<int64_t> offsets = chunk.offsets;
  if (tensor->element == BallastElementF4 && !offsets.empty())
    offsets.back() /= 2;
  if (saved->second != offsets)
    return Failure{"the file has the chunk at " + formatShape(saved->second) +
                   " instead"};
  return *tensor;
}

static std::string describe(BallastElement element,
                            std::span<const int64_t> shape) {
  return std::string(ballastElementName(element)) + " " + formatShape(shape);
}

Result<StoredTensor> DataFile::open(const std::string &name,
                                    const ChunkedTensor &tensor,
                                    const Chunk &chunk) const {
  Result<StoredTensor> found = chunk.place.length == tensor.bytesOf(chunk)
                                   ? openSafetensors(name, chunk)
                                   : openArchive(chunk);
  if (found &&
      (found->element != tensor.element || found->shape != chunk.sizes))
    return Failure{"it is " + describe(found->element, found->shape) +
                   ", but the metadata says " +
                   describe(tensor.element, chunk.sizes)};
  return found;
}
