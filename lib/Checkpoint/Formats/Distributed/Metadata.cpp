//===- Metadata.cpp - What a distributed checkpoint holds -----------------===//
//
// The file is a plain pickle of these classes of PyTorch's:
//
//   Metadata
//     state_dict_metadata  {name: TensorStorageMetadata | BytesStorageMetadata}
//     storage_data         {MetadataIndex(fqn, offset): _StorageInfo}
//   TensorStorageMetadata  properties, size, chunks
//   ChunkStorageMetadata   offsets, sizes
//   _StorageInfo           relative_path, offset, length, transform_descriptors
//
// Only these attributes are looked at. Releases of PyTorch have moved the
// classes between modules and added attributes, and Megatron adds its save
// plans. None of that changes where the data is.
//
//===----------------------------------------------------------------------===//

#include "Metadata.h"

#include "Checkpoint/Formats/Listing.h"
#include "Checkpoint/Formats/Torch/Objects.h"
#include "Checkpoint/Formats/Torch/Rebuilder.h"
#include "Checkpoint/Tensors/Strides.h"
#include "Support/Escape.h"

#include <algorithm>

using namespace ballast;
using namespace ballast::distributed;
using namespace ballast::pickle;

using Counts = std::vector<int64_t>;

/// The most bytes of a name in a folder, on the usual file systems.
static constexpr size_t maxFileNameBytes = 255;

/// Only the first few attributes are searched, which keeps a lookup cheap even
/// if many objects share one huge state.
static Value attributeOf(Value object, std::string_view name) {
  constexpr size_t maxAttributes = 32;
  std::optional<Contents> state = contentsOfObject(object);
  if (state && state->hasKeys())
    for (size_t at = 0; at < std::min(state->size(), maxAttributes); ++at)
      if (state->key(at).is(name))
        return state->value(at);
  return {};
}

static std::optional<Contents> mappingOf(Value value) {
  std::optional<Contents> contents = contentsOf(value);
  return contents && contents->hasKeys() ? contents : std::nullopt;
}

static bool isName(Value value) {
  return value.kind == Kind::String && value.size <= maxNameBytes;
}

static Failure tooMuchSharing() {
  return {"its pickle shares values so often that it stands for too many "
          "chunks"};
}

/// The table "storage_data", which says where each chunk and value is.
class Metadata::Places {
public:
  static Result<Places> read(Value table, Budget &budget);

  /// A value that is no tensor has no `offsets`.
  Result<Place> find(std::string_view name,
                     const std::optional<Counts> &offsets) const;

private:
  std::map<std::pair<std::string_view, std::optional<Counts>>, Value> infos;
};

Result<Metadata::Places> Metadata::Places::read(Value table, Budget &budget) {
  std::optional<Contents> contents = mappingOf(table);
  if (!contents)
    return Failure{"it has no table of where the data is; only what "
                   "FileSystemWriter writes can be read"};
  Places places;
  for (size_t index = 0; index < contents->size(); ++index) {
    Value name = attributeOf(contents->key(index), "fqn");
    Value offset = attributeOf(contents->key(index), "offset");
    std::optional<Counts> offsets = countsOf(offset);
    if (!isName(name) || (!offsets && !offset.isNone()))
      return malformed("table of where the data is");
    if (!budget.spendOnText(name.size) ||
        !budget.spend(16 + (offsets ? offsets->size() : 0)))
      return tooMuchSharing();
    places.infos[{name.text(), std::move(offsets)}] = contents->value(index);
  }
  return places;
}

Result<Place>
Metadata::Places::find(std::string_view name,
                       const std::optional<Counts> &offsets) const {
  auto found = infos.find({name, offsets});
  if (found == infos.end())
    return Failure{"no file is given for its " +
                   (offsets ? "chunk at " + formatShape(*offsets) : "value")};
  Value info = found->second;
  if (Value transform = attributeOf(info, "transform_descriptors")[0];
      !transform.isNone())
    return Failure{"it was saved through the extension " +
                   quoteText(transform.text()) +
                   ", which Ballast does not read; load the checkpoint in "
                   "PyTorch, and save it with no extension"};
  Value file = attributeOf(info, "relative_path");
  std::optional<int64_t> offset = attributeOf(info, "offset").count(),
                         length = attributeOf(info, "length").count();
  if (file.kind != Kind::String || file.size > maxFileNameBytes || !offset ||
      !length)
    return malformed("place in a file");
  return Place{std::string(file.text()), *offset, *length};
}

int64_t ChunkedTensor::bytesOf(const Chunk &chunk) const {
  int64_t count = countElements(chunk.sizes);
  return element == BallastElementF4 ? count / 2
                                     : count * ballastElementBytes(element);
}

std::string distributed::describeChunk(const Chunk &chunk) {
  return "its chunk at " + formatShape(chunk.offsets) + " in " +
         quoteText(chunk.place.file);
}

/// PyTorch counts float4 in pairs, and a scalar is one pair. Converts such
/// sizes or offsets to elements. `ofScalar` is the result for rank 0.
static bool countHalves(Counts &counts, int64_t ofScalar) {
  if (!counts.empty())
    return !__builtin_mul_overflow(counts.back(), 2, &counts.back());
  counts = {ofScalar};
  return true;
}

/// Returns a chunk with no place yet, or nothing if it has no elements. A rank
/// gets such a chunk if a tensor has fewer rows than there are ranks.
static Result<std::optional<Chunk>> readBox(Value box, const Counts &shape) {
  std::optional<Counts> offsets = countsOf(attributeOf(box, "offsets")),
                        sizes = countsOf(attributeOf(box, "sizes"));
  if (!offsets || !sizes)
    return malformed("list of chunks");
  if (std::ranges::count(*sizes, 0) != 0)
    return std::optional<Chunk>();
  bool isInside =
      offsets->size() == shape.size() && sizes->size() == shape.size();
  for (size_t axis = 0; isInside && axis < shape.size(); ++axis)
    isInside = (*sizes)[axis] <= shape[axis] - (*offsets)[axis];
  if (!isInside)
    return Failure{"its chunk at " + formatShape(*offsets) + ", of the shape " +
                   formatShape(*sizes) + ", is not inside its shape " +
                   formatShape(shape)};
  return std::optional(Chunk{std::move(*offsets), std::move(*sizes), {}});
}

/// `TensorProperties` is pickled as a tuple, or as attributes if it comes from
/// a release that did not define its state.
static Value propertyOf(Value entry, size_t position, std::string_view name) {
  Value properties = attributeOf(entry, "properties");
  return properties.state().kind == Kind::Tuple ? properties.state()[position]
                                                : attributeOf(properties, name);
}

/// Returns why Ballast cannot read a tensor of this kind, or nothing if it can.
static std::optional<std::string> findObstacle(Value dtype, Value layout) {
  // A quantized tensor's scales would be hidden in its chunks.
  const TorchType *type = torchTypeOf(dtype);
  if (!type || type->name.starts_with('q'))
    return "its type " + quoteText(dtype.text()) + " is not supported";
  std::string name =
      formatScalar(layout, maxNameBytes).value_or("torch.strided");
  if (name != "torch.strided")
    return "its layout " + quoteText(name) + " is not supported";
  return std::nullopt;
}

Result<> Metadata::countPart() {
  if (++partCount > maxParts)
    return Failure{"the checkpoint has more than " + std::to_string(maxParts) +
                   " chunks"};
  return {};
}

Result<> Metadata::addTensor(const std::string &name, Value entry,
                             const Places &places, Budget &budget) {
  Value dtype = propertyOf(entry, 0, "dtype");
  std::optional<Counts> savedShape = countsOf(attributeOf(entry, "size"));
  Value chunks = attributeOf(entry, "chunks");
  if (dtype.kind != Kind::Global || !savedShape || chunks.kind != Kind::List)
    return malformed("type, shape or list of chunks");
  if (auto obstacle = findObstacle(dtype, propertyOf(entry, 1, "layout"))) {
    unsupported.emplace(name, std::move(*obstacle));
    return {};
  }

  ChunkedTensor described = {torchTypeOf(dtype)->element, *savedShape, {}, {}};
  bool isPaired = described.element == BallastElementF4;
  if (isPaired && !countHalves(described.shape, 2))
    return malformed("shape");
  if (auto bytes = checkedByteSize(described.element, described.shape); !bytes)
    return bytes.failure();
  if (Value flag = propertyOf(entry, 2, "requires_grad");
      flag.kind == Kind::Bool)
    described.requiresGrad = flag.isTrue();
  ChunkedTensor &tensor = tensors.try_emplace(name, described).first->second;
  if (tensor.element != described.element || tensor.shape != described.shape)
    return Failure{"the ranks disagree on its type or shape"};

  std::set<Counts> &known = boxes[name];
  size_t earlierChunks = known.size();
  for (Value box : chunks.items()) {
    if (!budget.spend(savedShape->size() + name.size() / 8))
      return tooMuchSharing();
    Result<> counted = countPart();
    Result<std::optional<Chunk>> read =
        counted ? readBox(box, *savedShape) : counted.failure();
    if (!read)
      return read.failure();
    if (!*read)
      continue;
    Chunk &chunk = **read;
    Counts key = chunk.offsets;
    key.insert(key.end(), chunk.sizes.begin(), chunk.sizes.end());
    if (!known.insert(std::move(key)).second) {
      if (earlierChunks > 0)
        replicated.insert(name);
      continue;
    }
    Result<Place> place = places.find(name, chunk.offsets);
    if (!place)
      return place.failure();
    chunk.place = std::move(*place);
    // Neither can overflow, since the shape did not.
    if (isPaired) {
      countHalves(chunk.offsets, 0);
      countHalves(chunk.sizes, 2);
    }
    tensor.chunks.push_back(std::move(chunk));
  }
  return {};
}

Result<> Metadata::addEntry(const std::string &name, Value entry,
                            const Places &places, Budget &budget) {
  std::string_view type = entry.callee().text();
  if (type.ends_with(".TensorStorageMetadata") && !values.contains(name))
    return addTensor(name, entry, places, budget);
  if (!type.ends_with(".BytesStorageMetadata") || tensors.contains(name))
    return Failure{"it is described neither as a tensor nor as bytes, or as "
                   "both"};
  Result<> counted = countPart();
  Result<Place> place =
      counted ? places.find(name, std::nullopt) : counted.failure();
  if (!place)
    return place.failure();
  if (!values.emplace(name, std::move(*place)).second)
    replicated.insert(name);
  return {};
}

Result<> Metadata::add(const Pickle &pickle, Budget &budget) {
  budget.admit(pickle);
  std::optional<Contents> entries =
      mappingOf(attributeOf(pickle.root, "state_dict_metadata"));
  if (!entries)
    return Failure{"it is a pickle, but not the metadata of "
                   "torch.distributed.checkpoint"};
  Result<Places> places =
      Places::read(attributeOf(pickle.root, "storage_data"), budget);
  if (!places)
    return places.failure();
  for (size_t index = 0; index < entries->size(); ++index) {
    Value key = entries->key(index);
    if (!isName(key))
      return Failure{"the name of an entry is not a string of at most " +
                     std::to_string(maxNameBytes) + " bytes"};
    if (!budget.spend(16) || !budget.spendOnText(key.size))
      return tooMuchSharing();
    std::string name(key.text());
    if (Result<> added = addEntry(name, entries->value(index), *places, budget);
        !added)
      return entryFailure(name, added.error());
  }

  if (auto notes = mappingOf(attributeOf(pickle.root, "mcore_data")))
    for (size_t index = 0; index < notes->size(); ++index)
      if (Value key = notes->key(index), note = notes->value(index);
          isName(key) && budget.spendOnText(key.size) &&
          budget.spend(note.items().size()) &&
          !note.find("nd_reformulated_orig_global_shape").isNone())
        reshaped.emplace(key.text());
  return {};
}
