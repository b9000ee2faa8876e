//===- Annotations.cpp - What safetensors cannot say ----------------------===//
//
// Writes and applies the metadata entry "ballast". For example, a file that has
// only the tensor "embed", with
//
//   {"tensors": {"head": {"tie": "embed"}}}
//
// opens as the two tensors "embed" and "head", which share one storage.
//
// Other programs copy metadata into files that they have changed. So the record
// of a tensor that is gone is ignored, and a record that no longer fits its
// tensor is an error.
//
//===----------------------------------------------------------------------===//

#include "Annotations.h"

#include "Checkpoint/Formats/Json.h"
#include "Deltas.h"
#include "Support/ElementKind.h"
#include "Support/Escape.h"

#include <nlohmann/json.hpp>

#include <charconv>

using namespace ballast;
using nlohmann::json;

static json describe(const Placement &placement) {
  const StoredTensor &tensor = *placement.tensor;
  json record = json::object();
  if (placement.kind == Placement::Kind::Delta)
    record["delta_pieces"] = placement.pieces;
  if (placement.kind == Placement::Kind::Inherited ||
      placement.kind == Placement::Kind::Delta)
    record["from"] = placement.origin ? json(*placement.origin) : json();
  if (!tensor.data.storage)
    record["meta_shape"] = tensor.shape;
  if (!tensor.data.storage || (placement.kind == Placement::Kind::Written &&
                               placement.element != tensor.element))
    record["dtype"] = ballastElementName(tensor.element);
  if (const auto &sharing = tensor.sharing; sharing && sharing->isTie)
    record["tie"] = sharing->base;
  else if (sharing)
    record["view"] = {{"of", sharing->base},
                      {"elements", sharing->baseElements},
                      {"offset", sharing->offset},
                      {"strides", sharing->strides}};
  if (tensor.keys)
    record["keys"] = *tensor.keys;
  if (tensor.isParameter)
    record["parameter"] = true;
  // Nearly every tensor in a state dictionary has requires_grad = false, so
  // record that only for parameters.
  if (tensor.requiresGrad && (tensor.isParameter || *tensor.requiresGrad))
    record["requires_grad"] = *tensor.requiresGrad;
  if (!tensor.state.empty())
    record["state"] = tensor.state;
  return record;
}

std::string
ballast::encodeAnnotations(std::span<const Placement> placements,
                           std::span<const Compound> compounds,
                           const std::map<std::string, uint64_t> &digests,
                           std::span<const TagFiles> tags) {
  json root;
  for (const Placement &placement : placements)
    if (json record = describe(placement); !record.empty())
      root["tensors"][placement.tensor->name] = std::move(record);
  for (const Compound &compound : compounds)
    root["compounds"][compound.name] = {{"layout", nameOf(compound.layout)},
                                        {"shape", compound.shape},
                                        {"axis", compound.axis},
                                        {"coalesced", compound.isCoalesced}};
  if (!digests.empty())
    root["digests"] = digests;
  for (const TagFiles &tag : tags)
    root["tags"].push_back({{"name", tag.name}, {"files", tag.files}});
  return root.is_null()
             ? ""
             : root.dump(-1, ' ', false, json::error_handler_t::replace);
}

namespace {
/// An error in the annotations. It is an exception because the JSON library's
/// errors are, and `applyAnnotations` catches both.
struct Malformed : std::runtime_error {
  using std::runtime_error::runtime_error;
};
} // namespace

/// Throws unless `value` is an integer that fits. The JSON library's own
/// conversion would truncate a fraction or wrap around.
static int64_t getInteger(const json &value) {
  if (!value.is_number_integer() ||
      (value.is_number_unsigned() && value.get<int64_t>() < 0))
    throw Malformed("expected an integer of 64 bits");
  return value.get<int64_t>();
}

static std::vector<int64_t> getIntegers(const json &list) {
  std::vector<int64_t> numbers;
  for (const json &item : list.get_ref<const json::array_t &>())
    numbers.push_back(getInteger(item));
  return numbers;
}

static BallastElement getElement(const json &record) {
  auto name = record.at("dtype").get<std::string>();
  BallastElement element;
  if (!ballastElementFromName(name.c_str(), &element))
    throw Malformed("unknown dtype " + quoteText(name));
  return element;
}

static const json::object_t &getObject(json &parent, const char *key) {
  return parent.emplace(key, json::object())
      .first->get_ref<const json::object_t &>();
}

/// Restores a type that safetensors lacks. Complex numbers were written as
/// pairs of floats, and 4- and 6-bit floats as U8.
static void retype(StoredTensor &tensor, BallastElement element) {
  bool isPair = kindOf(element) == ElementKind::Complex;
  if (tensor.element != (isPair ? realTypeOf(element) : BallastElementU8) ||
      (isPair ? tensor.shape.empty() || tensor.shape.back() != 2
              : ballastElementBytes(element) != 1))
    throw Malformed(
        tensorFailure(tensor.name, "it cannot hold " +
                                       std::string(ballastElementName(element)))
            .message);
  if (isPair)
    tensor.shape.pop_back();
  tensor.element = tensor.data.element = element;
}

static void applyRecord(const json &record, StoredTensor &tensor) {
  if (auto view = record.find("view"); view != record.end())
    tensor.sharing = {.base = view->at("of").get<std::string>(),
                      .baseElements = getInteger(view->at("elements")),
                      .offset = getInteger(view->at("offset")),
                      .strides = getIntegers(view->at("strides"))};
  if (record.contains("keys"))
    tensor.keys =
        std::make_shared<std::string>(record["keys"].get<std::string>());
  if (record.contains("requires_grad"))
    tensor.requiresGrad = record["requires_grad"].get<bool>();
  tensor.isParameter = record.value("parameter", false);
  tensor.state = record.value("state", tensor.state);
}

static StoredTensor copyAs(const std::string &name,
                           const StoredTensor &original) {
  return {name, original.element, original.shape, original.data};
}

/// Returns the tensor of a tag whose data is in `owner`, or in its earlier tag
/// `origin`.
static StoredTensor inherit(const std::string &name, const json &origin,
                            const Checkpoint *owner) {
  if (!owner)
    throw Malformed("it holds a tag; open the checkpoint that it belongs to");
  const StoredTensor *found = origin.is_null() ? owner->find(name) : nullptr;
  for (const SavedTag &tag : owner->tags)
    if (origin == tag.name)
      found = tag.values.find(name);
  if (!found)
    throw Malformed(
        tensorFailure(name, "the data that it shares is missing").message);
  return copyAs(name, *found);
}

/// Makes `tensor`, whose bytes are a delta, the tensor that they stand for.
static void decodeDelta(StoredTensor &tensor, const json &record,
                        const Checkpoint *owner) {
  StoredTensor base = inherit(tensor.name, record.at("from"), owner);
  Result<StoragePtr> sum = tensor.data.storage
                               ? addDelta(base, tensor.data.storage,
                                          getInteger(record["delta_pieces"]))
                               : Failure{"its delta is missing"};
  if (!sum)
    throw Malformed(tensorFailure(tensor.name, sum.error()).message);
  tensor.element = base.element;
  tensor.shape = base.shape;
  tensor.data = {*sum, base.element};
}

static void applyRecords(const json::object_t &records,
                         std::vector<StoredTensor> &tensors,
                         const Checkpoint *owner) {
  // Reserving keeps the pointers in `byName` valid while tensors are added.
  tensors.reserve(tensors.size() + records.size());
  std::map<std::string_view, StoredTensor *> byName;
  auto add = [&](StoredTensor tensor) {
    StoredTensor &added = tensors.emplace_back(std::move(tensor));
    byName[added.name] = &added;
  };
  for (StoredTensor &tensor : tensors)
    byName[tensor.name] = &tensor;

  for (const auto &[name, record] : records) {
    auto found = byName.find(name);
    if (found != byName.end()) {
      if (record.contains("delta_pieces"))
        decodeDelta(*found->second, record, owner);
      else if (record.contains("dtype") && !record.contains("meta_shape"))
        retype(*found->second, getElement(record));
    } else if (record.contains("meta_shape")) {
      add({name, getElement(record), getIntegers(record["meta_shape"])});
    } else if (record.contains("from") && !record.contains("delta_pieces")) {
      add(inherit(name, record["from"], owner));
    }
  }
  for (const auto &[name, record] : records) {
    auto base = record.contains("tie")
                    ? byName.find(record["tie"].get<std::string>())
                    : byName.end();
    if (base != byName.end() && !byName.contains(name))
      add(copyAs(name, *base->second));
    auto found = byName.find(name);
    if (found == byName.end())
      continue;
    applyRecord(record, *found->second);
    if (base != byName.end() && base != found)
      found->second->sharing = {.base = base->second->name, .isTie = true};
  }
}

static Compound getCompound(const std::string &name, const json &record) {
  std::optional<Layout> layout =
      parseLayout(record.at("layout").get<std::string>());
  int64_t axis = getInteger(record.at("axis"));
  if (!layout || !std::in_range<int32_t>(axis))
    throw Malformed(tensorFailure(name, "its layout is unknown").message);
  return {name, *layout, getIntegers(record.at("shape")),
          static_cast<int32_t>(axis), record.at("coalesced").get<bool>()};
}

static Result<> checkVersion(const std::string &text) {
  int version = 0;
  const char *end = text.data() + text.size();
  if (std::from_chars(text.data(), end, version).ptr == end && version >= 1 &&
      version <= formatVersion)
    return {};
  return Failure{"its format version is " + quoteText(text) +
                 ", and this Ballast reads up to " +
                 std::to_string(formatVersion) + "; use a newer one"};
}

Result<std::vector<TagFiles>>
ballast::applyAnnotations(SavedTag &read, const Checkpoint *owner) {
  Checkpoint &checkpoint = read.values;
  std::vector<TagFiles> tags;
  auto version = checkpoint.metadata.extract(versionKey);
  if (!version)
    return tags;
  if (Result<> known = checkVersion(version.mapped()); !known)
    return known.failure();
  auto text = checkpoint.metadata.extract(annotationsKey);
  if (!text)
    return tags;

  auto fail = [](const std::string &cause) {
    return Failure{"in its metadata entry 'ballast': " + cause};
  };
  Result<json> root = parseJson(text.mapped());
  if (!root)
    return fail(root.error());
  try {
    applyRecords(getObject(*root, "tensors"), checkpoint.tensors, owner);
    for (const auto &[name, record] : getObject(*root, "compounds"))
      checkpoint.compounds.push_back(getCompound(name, record));
    for (const auto &[name, digest] : getObject(*root, "digests"))
      read.digests[name] = digest.get_ref<const json::number_unsigned_t &>();
    for (const json &tag : root->value("tags", json::array()))
      tags.push_back({tag.at("name").get<std::string>(),
                      tag.at("files").get<std::vector<std::string>>()});
  } catch (const json::exception &error) {
    return fail(escapeText(error.what()));
  } catch (const Malformed &error) {
    return fail(error.what());
  }
  return tags;
}
