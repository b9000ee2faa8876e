//===- Manifest.cpp - What a compiled module declares ---------------------===//
//
// Parses the JSON that Conversion/BallastToRuntime writes, such as:
//
//   {"version": 1, "device": "host",
//    "parameters": [{"name": "w", "element": "F32", "shape": [2, -1]}],
//    "tags": [{"name": "ref", "covers": [0]}],
//    "entries": [{"name": "step", "arguments": [], "results": []}]}
//
// A module may have been compiled by another release, so nothing in the text is
// trusted. Members that are left out take their defaults.
//
//===----------------------------------------------------------------------===//

#include "Manifest.h"

#include "Runtime/API/Error.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <unordered_set>

using namespace ballast::runtime;
using nlohmann::json;

static constexpr int64_t manifestVersion = 1;

/// Fails unless `value` is an integer of `least` or more. The JSON library's
/// own conversion would silently drop a fraction, or wrap around.
static int64_t parseInteger(const json &value, int64_t least) {
  if (!value.is_number_integer() || value.get<int64_t>() < least ||
      (value.is_number_unsigned() && value.get<int64_t>() < 0))
    fail("expected an integer of ", least, " or more, but found ",
         value.is_primitive() ? value.dump() : value.type_name());
  return value.get<int64_t>();
}

/// Applies `parse` to each item of the list at `key`. A missing list is empty.
template <typename Parse>
static auto parseList(const json &object, const char *key, Parse parse) {
  std::vector<decltype(parse(object))> items;
  if (auto list = object.find(key); list != object.end()) {
    if (!list->is_array())
      fail(quote(key), " is not a list");
    for (const json &item : *list)
      items.push_back(parse(item));
  }
  return items;
}

static Shape parseIntegers(const json &object, const char *key, int64_t least) {
  return parseList(object, key, [&](const json &number) {
    return parseInteger(number, least);
  });
}

static Type parseType(const json &object) {
  Type type;
  auto element = object.at("element").get<std::string>();
  if (!ballastElementFromName(element.c_str(), &type.element))
    fail("unknown element type ", quote(element));
  type.signless = object.value("signless", false);
  type.shape = parseIntegers(object, "shape", dynamicSize);
  return type;
}

void ParameterDeclaration::checkTable(bool hasFill) const {
  if (!keys && hasFill)
    fail("parameter ", quote(names.front()), " has a fill, but no keys");
  if (!keys)
    return;
  std::string subject = join("table ", quote(names.front()), ": ");
  if (type.shape.empty() || type.shape.front() != dynamicSize ||
      std::ranges::count(type.shape, dynamicSize) != 1)
    fail(subject,
         "its first size has to be dynamic, and no other, but its type is ",
         type.format());
  if (initial && initial->shape.front() != keys->count())
    fail(subject, "it has ", keys->count(),
         " keys, but an initial value of shape ", formatShape(initial->shape));
  if (hasFill && fill.bytes != rowBytes() && fill.bytes != type.elementBytes())
    fail(subject, "a fill of ", fill.bytes,
         " bytes is neither an element nor a row of ", type.format());
}

static std::shared_ptr<const Keys> parseKeys(const json &text,
                                             const std::string &table) try {
  return Keys::parse(text.get_ref<const std::string &>());
} catch (const Error &error) {
  fail("table ", quote(table), ": ", error.what());
}

/// Whether the view lies within a parameter of this shape, which has to be
/// static.
static bool fits(const NamedView &view, const Shape &shape) {
  return view.shape.size() == view.strides.size() &&
         std::ranges::count(shape, dynamicSize) == 0 &&
         (countBytes(1, view.shape) == 0 ||
          staysInside(view.offset, view.shape, view.strides,
                      countBytes(1, shape)));
}

static NamedView parseView(const json &object,
                           const ParameterDeclaration &parameter) {
  NamedView view{object.at("name").get<std::string>(),
                 parseIntegers(object, "shape", 0),
                 parseInteger(object.at("offset"), 0),
                 parseIntegers(object, "strides", 0)};
  if (!fits(view, parameter.type.shape))
    fail("view ", quote(view.name), " does not fit parameter ",
         quote(parameter.names.front()), " of type ", parameter.type.format());
  return view;
}

static Compound parseCompound(const json &object) {
  Compound compound{object.at("name").get<std::string>(),
                    object.at("layout").get<std::string>(),
                    parseIntegers(object, "shape", dynamicSize)};
  int64_t axis = parseInteger(object.value("axis", json(-1)), -1);
  if (axis >= std::ssize(compound.shape))
    fail(quote(compound.name), " has no axis ", axis);
  compound.axis = static_cast<int32_t>(axis);
  compound.isCoalesced = object.value("coalesced", false);
  return compound;
}

static Sharded parseSharded(const json &object) {
  return {parseIntegers(object, "shape", 0),
          {parseIntegers(object, "grid", 1),
           parseIntegers(object, "placements", BallastPartial)}};
}

static ParameterDeclaration parseParameter(const json &object) {
  ParameterDeclaration parameter;
  parameter.names = parseList(object, "aliases", [](const json &alias) {
    return alias.get<std::string>();
  });
  parameter.names.insert(parameter.names.begin(),
                         object.at("name").get<std::string>());
  parameter.type = parseType(object);
  parameter.trainable = object.value("trainable", true);
  parameter.location = object.value("location", "");
  if (auto found = object.find("initial"); found != object.end()) {
    InitialValue initial{parseInteger(found->at("offset"), 0),
                         parseInteger(found->at("bytes"), 0),
                         parseIntegers(*found, "shape", 0)};
    int64_t width = parameter.type.elementBytes();
    if (!parameter.type.admits(initial.shape) ||
        (initial.bytes != countBytes(width, initial.shape) &&
         initial.bytes != width))
      fail("an initial value of ", initial.bytes, " bytes and shape ",
           formatShape(initial.shape), " does not fit parameter ",
           quote(parameter.names.front()), " of type ",
           parameter.type.format());
    parameter.initial = std::move(initial);
  }
  if (auto found = object.find("keys"); found != object.end())
    parameter.keys = parseKeys(*found, parameter.names.front());
  if (auto found = object.find("fill"); found != object.end()) {
    parameter.fill.offset = parseInteger(found->at("offset"), 0);
    parameter.fill.bytes = parseInteger(found->at("bytes"), 0);
  }
  parameter.checkTable(object.contains("fill"));
  parameter.views = parseList(object, "views", [&](const json &view) {
    return parseView(view, parameter);
  });
  if (auto found = object.find("compound"); found != object.end())
    parameter.compound = parseCompound(*found);
  if (auto found = object.find("part"); found != object.end())
    parameter.sharded = parseSharded(*found);
  return parameter;
}

static TagDeclaration parseTag(const json &object, size_t parameterCount) {
  TagDeclaration tag;
  tag.name = object.at("name").get<std::string>();
  tag.covers = parseList(object, "covers", [&](const json &item) {
    auto index = static_cast<size_t>(parseInteger(item, 0));
    if (index >= parameterCount)
      fail("tag ", quote(tag.name), " covers parameter ", index,
           ", but there are ", parameterCount);
    return index;
  });
  tag.verifyOnly = object.value("verify_only", false);
  tag.isReference = object.value("plain", false);
  std::string place = object.value("place", "host");
  if (place == "device")
    tag.place = BallastPlaceDevice;
  else if (place == "disk")
    tag.place = BallastPlaceDisk;
  else if (place != "host")
    fail("tag ", quote(tag.name), " has the unknown place ", quote(place));
  return tag;
}

static void parseBuckets(const json &root, Manifest &manifest) {
  size_t order = 0, number = 0;
  for (const auto &bucket : parseList(root, "buckets", [](const json &list) {
         return list.get<std::vector<json>>();
       })) {
    for (const json &member : bucket) {
      auto index = static_cast<size_t>(parseInteger(member, 0));
      if (index >= manifest.parameters.size() ||
          manifest.parameters[index].layoutOrder != SIZE_MAX)
        fail("a bucket holds parameter ", index,
             ", which does not exist or is in a bucket already");
      manifest.parameters[index].layoutOrder = order++;
      manifest.parameters[index].bucket = number;
    }
    ++number;
  }
}

static ValueDeclaration parseValue(const json &object) {
  auto kind = object.at("kind").get<std::string>();
  Type type = parseType(object);
  if (kind == "tensor")
    return {ValueKind::Tensor, type};
  if (kind == "reference")
    return {ValueKind::Ref, type};
  if (kind != "scalar")
    fail("unknown kind of value ", quote(kind));
  if (!type.shape.empty())
    fail("a scalar has type ", type.format());
  return {ValueKind::Scalar, type};
}

static EntryDeclaration parseEntry(const json &object) {
  return {object.at("name").get<std::string>(),
          parseList(object, "arguments", parseValue),
          parseList(object, "results", parseValue),
          object.value("location", "")};
}

static InvocationDeclaration parseInvocation(const json &object) {
  return {object.at("kernel").get<std::string>(),
          parseList(object, "inputs", parseValue),
          parseList(object, "outputs", parseValue),
          parseList(object, "results", parseValue)};
}

Subject EntryDeclaration::argument(size_t index) const {
  return
      [this, index] { return join("argument ", index, " of ", quote(name)); };
}

void Manifest::checkUniqueNames() const {
  std::unordered_set<std::string_view> seen;
  auto add = [&](const char *kind, const std::string &name) {
    if (!seen.insert(name).second)
      fail(kind, " ", quote(name), " is declared twice");
  };
  for (const ParameterDeclaration &parameter : parameters)
    for (const std::string &name : parameter.names)
      add("parameter", name);
  for (const ParameterDeclaration &parameter : parameters)
    for (const NamedView &view : parameter.views)
      add("view", view.name);
  seen.clear();
  for (const TagDeclaration &tag : tags)
    add("tag", tag.name);
  seen.clear();
  for (const EntryDeclaration &entry : entries)
    add("entry", entry.name);
}

void Manifest::checkRanks(const BallastRanks &ranks) const {
  if (rankCount != 0 && (rank != ranks.rank || rankCount != ranks.count))
    fail("the program is partitioned for rank ", rank, " of ", rankCount,
         ", but the store is rank ", ranks.rank, " of ", ranks.count);
  for (const ParameterDeclaration &parameter : parameters) {
    if (!parameter.sharded)
      continue;
    std::string subject = "parameter " + quote(parameter.names.front());
    BallastElement element = parameter.type.element;
    parameter.sharded->check(ranks, element, parameter.type.shape, subject);
    // A checkpoint packs elements of fewer than 8 bits, so a rank's share could
    // start inside a byte.
    if (element >= BallastElementF4 && element <= BallastElementF6E3M2)
      fail(subject, " is sharded, which ", ballastElementName(element),
           " cannot be; keep its bits in bytes");
    if (!parameter.views.empty())
      fail(subject, " is sharded, so it cannot have the named view ",
           quote(parameter.views.front().name));
  }
}

Manifest Manifest::parse(std::string_view text) try {
  json root = json::parse(text);
  if (int64_t version = parseInteger(root.at("version"), 0);
      version != manifestVersion)
    fail("it has version ", version, ", but this runtime reads version ",
         manifestVersion, "; compile the module again");
  auto device = root.at("device").get<std::string>();
  if (device != "host" && device != "cuda")
    fail("unknown device ", quote(device));

  Manifest manifest;
  manifest.forCuda = device == "cuda";
  manifest.rank = parseInteger(root.value("rank", json(0)), 0);
  manifest.rankCount = parseInteger(root.value("ranks", json(0)), 0);
  manifest.parameters = parseList(root, "parameters", parseParameter);
  manifest.tags = parseList(root, "tags", [&](const json &tag) {
    return parseTag(tag, manifest.parameters.size());
  });
  if (manifest.forCuda &&
      std::ranges::any_of(manifest.tags, &TagDeclaration::isReference))
    fail("the reference lowering needs a host store");
  parseBuckets(root, manifest);
  manifest.entries = parseList(root, "entries", parseEntry);
  manifest.invocations = parseList(root, "invocations", parseInvocation);
  if (manifest.forCuda && !manifest.invocations.empty())
    fail("kernels need a host store");
  manifest.checkUniqueNames();
  return manifest;
} catch (const json::exception &error) {
  fail("invalid manifest: ", error.what());
} catch (const Error &error) {
  fail("invalid manifest: ", error.what());
}
