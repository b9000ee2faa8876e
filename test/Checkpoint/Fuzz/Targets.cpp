//===- Targets.cpp - libFuzzer's way into each of our parsers -------------===//
//
// One program holds them all, and `--target=NAME` chooses. Beside what the
// sanitizers find, it is a fault if an error is not one line of UTF-8, or if
// what we write does not read back the same.
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/Formats/Distributed/LoneParts.h"
#include "Checkpoint/Formats/Distributed/Reader.h"
#include "Checkpoint/Formats/Formats.h"
#include "Checkpoint/Formats/Safetensors/Index.h"
#include "Checkpoint/Formats/Torch/Entries.h"
#include "Checkpoint/Tensors/Strides.h"
#include "Runtime/API/AsResult.h"
#include "Support/Escape.h"
#include "Support/Hash.h"
#include "ballast/Runtime/Keys.h"
#include "ballast/Runtime/Patch.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

using namespace ballast;

/// Strides can repeat a few bytes into gigabytes.
static constexpr int64_t maxBytesRead = 1 << 16;

static void require(bool holds, std::string_view about) {
  if (holds)
    return;
  std::fprintf(stderr, "fault: %s\n", escapeText(about).c_str());
  std::abort();
}

template <typename T>
static bool succeeded(const Result<T> &result) {
  if (!result)
    require(isUtf8(result.error()) &&
                result.error().find_first_of("\n\r\x1b") == std::string::npos,
            result.error());
  return static_cast<bool>(result);
}

/// The list as the runtime writes it, if it is valid.
static std::optional<std::string> reformatKeys(const std::string &json) {
  BallastKeys *keys = nullptr;
  if (BallastStatus *status =
          ballastKeysParse(json.data(), std::ssize(json), &keys)) {
    succeeded(Result<>(Failure{ballastStatusMessage(status)}));
    ballastStatusRelease(status);
    return std::nullopt;
  }
  const char *text = nullptr;
  require(!ballastKeysFormat(keys, &text), json);
  std::string formatted = text;
  ballastKeysRelease(keys);
  return formatted;
}

static void fuzzKeys(const std::string &input) {
  if (std::optional<std::string> once = reformatKeys(input))
    require(reformatKeys(*once) == once, *once);
}

static void readAll(const Checkpoint &checkpoint) {
  bool areAllSmall = true;
  for (const StoredTensor &tensor : checkpoint.tensors) {
    areAllSmall &= tensor.bytes() <= maxBytesRead;
    std::vector<std::byte> piece(std::min(tensor.bytes(), maxBytesRead));
    succeeded(
        TensorReader(tensor).read(tensor.bytes() - std::ssize(piece), piece));
    if (tensor.keys)
      fuzzKeys(*tensor.keys);
  }
  if (areAllSmall)
    for (const Compound &compound : checkpoint.compounds)
      succeeded(checkIndices(compound, checkpoint.partsOf(compound)));
}

static void fuzzFile(const std::string &input) {
  succeeded(distributed::checkIsNoPart("input", *storageOf(input)));
  Result<Checkpoint> checkpoint =
      readAnyFormat(storageOf(input), "array", {.skipUnknown = true});
  if (succeeded(checkpoint))
    readAll(*checkpoint);
}

/// Without an archive around it, a mutation may change the pickle's length.
static void fuzzPickle(const std::string &input) {
  Result<pickle::Pickle> parsed = pickle::parse(*storageOf(input), 0);
  if (!succeeded(parsed))
    return;
  // Small 64-bit integers, which pass for indices, sizes and keys.
  auto open = [](std::string_view) -> Result<StoragePtr> {
    std::string bytes(512, '\0');
    for (size_t at = 0; at < bytes.size(); at += 8)
      bytes[at] = static_cast<char>(at / 8 % 4);
    return storageOf(bytes);
  };
  Result<Checkpoint> checkpoint =
      pickle::listEntries(*parsed, {open, input.size() % 7 == 0},
                          {.skipUnknown = input.size() % 4 != 0});
  if (succeeded(checkpoint) && succeeded(finalize(*checkpoint)))
    readAll(*checkpoint);
}

/// Reading a small tensor in pieces has to give what reading it whole does, and
/// has to fill every byte.
static void comparePieces(const StoredTensor &tensor) {
  if (!tensor.data.storage || tensor.bytes() > maxBytesRead)
    return;
  Result<HostTensor> whole = readTensor(tensor);
  if (!succeeded(whole))
    return;
  std::vector<std::byte> pieces(tensor.bytes(), std::byte{0xA5});
  int64_t step = int64_t{3} * ballastElementBytes(tensor.element);
  TensorReader reader(tensor);
  for (int64_t at = 0; at < tensor.bytes(); at += step) {
    int64_t count = std::min(step, tensor.bytes() - at);
    require(succeeded(reader.read(at, std::span(pieces).subspan(at, count))),
            tensor.name);
  }
  require(pieces == whole->data, tensor.name);
}

/// The input is a ".metadata" file and then a data file, which stands for all
/// those that the metadata names.
static void fuzzDistributed(const std::string &input) {
  StoragePtr whole = storageOf(input);
  Result<pickle::Pickle> parsed = pickle::parse(*whole, 0);
  if (!succeeded(parsed))
    return;
  auto open = [&](const std::string &name) -> Result<StoragePtr> {
    int64_t start = name == ".metadata" ? 0 : parsed->bytes;
    return sliceOf(whole, start, whole->size - start);
  };
  Result<Checkpoint> checkpoint = distributed::read(
      {{".metadata"}, {}, open}, {.skipUnknown = input.size() % 4 != 0});
  if (!succeeded(checkpoint) || !succeeded(finalize(*checkpoint)))
    return;
  readAll(*checkpoint);
  for (const StoredTensor &tensor : checkpoint->tensors)
    comparePieces(tensor);
}

static void fuzzIndex(const std::string &input) {
  Result<Index> index = Index::read(*storageOf(input));
  if (!succeeded(index))
    return;
  std::string encoded = index->encode(0);
  Result<Index> again = Index::read(*storageOf(encoded));
  require(again && again->shards == index->shards, encoded);
}

/// The base of each tensor in the seeds is a prefix of these bytes.
static Bytes patchBase() {
  static const std::vector<std::byte> pattern = [] {
    std::vector<std::byte> bytes(2 * chunkBytes);
    for (size_t index = 0; index < bytes.size(); ++index)
      bytes[index] = std::byte(index % 251);
    return bytes;
  }();
  return pattern;
}

/// A patch has to give each tensor its target's digest, or change nothing.
static void applyPatch(const BallastPatch *patch) {
  std::vector<BallastPatchedTensor> tensors;
  std::vector<std::vector<std::byte>> values;
  for (int64_t index = 0; index < ballastPatchTensorCount(patch); ++index) {
    BallastPatchTensorInfo info = ballastPatchTensor(patch, index);
    Sizes shape(info.shape, info.rank);
    int64_t count = std::ranges::count(shape, 0) ? 0 : countElements(shape);
    size_t bytes = count * ballastElementBytes(info.element);
    if (bytes > patchBase().size())
      return;
    values.emplace_back(patchBase().data(), patchBase().data() + bytes);
    tensors.push_back(
        {info.names[0],
         {info.element, info.rank, info.shape, values.back().data()},
         -1,
         false});
  }
  BallastPatcher *patcher = nullptr;
  require(!ballastPatcherCreate(1, nullptr, &patcher), "no patcher");
  bool isApplied = succeeded(asResult(ballastPatcherApply(
      patcher, patch, tensors.data(), std::ssize(tensors))));
  ballastPatcherRelease(patcher);
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    Bytes value = values[index];
    require(digestOf(value) ==
                (isApplied ? ballastPatchTensor(patch, index).targetDigest
                           : digestOf(patchBase().first(value.size()))),
            tensors[index].name);
  }
}

static void readPatch(const std::string &bytes) {
  BallastPatch *patch = nullptr, *again = nullptr;
  if (!succeeded(asResult(
          ballastPatchFromBytes(bytes.data(), std::ssize(bytes), &patch))))
    return;
  applyPatch(patch);
  std::vector<const char *> names;
  names.reserve(ballastPatchTensorCount(patch));
  for (int64_t index = 0; index < ballastPatchTensorCount(patch); ++index)
    names.push_back(ballastPatchTensor(patch, index).names[0]);
  require(!ballastPatchSelect(patch, names.data(), std::ssize(names), &again) &&
              bytes == std::string_view(
                           static_cast<const char *>(ballastPatchData(again)),
                           ballastPatchSize(again)),
          "the patch is written differently");
  ballastPatchRelease(again);
  ballastPatchRelease(patch);
}

/// Hardly any mutation has the right size and checksum, so the input is read
/// again with those repaired.
static void fuzzPatch(const std::string &input) {
  readPatch(input);
  constexpr size_t sizeOffset = 16;
  uint64_t size = input.size();
  if (size < sizeOffset + sizeof(size) + sizeof(Digest))
    return;
  std::string repaired = input;
  std::memcpy(&repaired[sizeOffset], &size, sizeof(size));
  size_t end = size - sizeof(Digest);
  Digest checksum = digestOf(std::as_bytes(std::span(repaired).first(end)));
  std::memcpy(&repaired[end], &checksum, sizeof(checksum));
  readPatch(repaired);
}

static void (*target)(const std::string &);

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int *count, char ***arguments) {
  const std::map<std::string_view, decltype(target)> targets = {
      {"--target=distributed", fuzzDistributed},
      {"--target=file", fuzzFile},
      {"--target=index", fuzzIndex},
      {"--target=keys", fuzzKeys},
      {"--target=patch", fuzzPatch},
      {"--target=pickle", fuzzPickle}};
  for (const char *argument : std::span(*arguments, *count))
    if (targets.contains(argument))
      target = targets.at(argument);
  if (!target) {
    std::fputs("error: give --target=distributed, file, index, keys, patch or "
               "pickle\n",
               stderr);
    std::exit(1);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  target(std::string(data, size));
  return 0;
}
// NOLINTEND(readability-identifier-naming)
