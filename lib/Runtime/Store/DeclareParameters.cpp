//===- DeclareParameters.cpp - Adding parameters to a store ---------------===//
//
// Several programs may be loaded into one store, and share parameters by name:
//
//   store has   w, b
//   program     b, head
//   afterwards  w, b, head     the program uses the store's b
//
// Declaring has two steps, so that a conflict changes nothing. `match` finds
// the parameter that each declaration names, and checks that type, keys, views
// and sharding agree. `declare` then creates the others, and gives initial
// values to parameters that have no value yet. The parameters of one bucket get
// their memory together, when the first needs it, and so lie side by side,
// which lets their copies merge.
//
//===----------------------------------------------------------------------===//

#include "Parameters.h"

#include <algorithm>
#include <array>
#include <cstring>

using namespace ballast;
using namespace ballast::runtime;

/// Repeats `unit` to fill `bytes`, which is a multiple of its size. An empty
/// unit gives zeros.
static std::vector<std::byte> repeat(Bytes unit, size_t bytes) {
  std::vector<std::byte> pattern(bytes);
  if (unit.empty() || bytes == 0)
    return pattern;
  std::ranges::copy(unit, pattern.begin());
  for (size_t done = unit.size(); done < bytes; done *= 2)
    std::memcpy(&pattern[done], pattern.data(), std::min(done, bytes - done));
  return pattern;
}

static Bytes bytesOf(const InitialValue &value,
                     const std::byte *initialValues) {
  return value.bytes == 0 ? Bytes()
                          : Bytes(initialValues + value.offset, value.bytes);
}

/// Returns the table's fill, which is the value of new rows, as one whole row.
static std::vector<std::byte> fillOf(const ParameterDeclaration &table,
                                     const std::byte *initialValues) {
  return repeat(bytesOf(table.fill, initialValues), table.rowBytes());
}

/// Fails unless the declaration and the store agree on whether the parameter is
/// a table, and on its fill. Programs find rows by key as they run, so the
/// store may have more keys than are declared, in any order.
static void checkTable(const ParameterDeclaration &declaration,
                       const Parameter &match, const std::byte *initialValues) {
  const std::string &name = declaration.names.front();
  if (match.table.has_value() != (declaration.keys != nullptr))
    fail("parameter ", quote(name), " has keys in the ",
         match.table ? "store, but not in the declaration"
                     : "declaration, but not in the store");
  if (!match.table)
    return;
  if (match.table->fill != fillOf(declaration, initialValues))
    fail("table ", quote(name),
         " has another fill in the declaration than in the store");
  const Keys &keys = *declaration.keys;
  for (int64_t row = 0; row < keys.count(); ++row)
    if (!match.table->keys->find(keys[row]))
      fail(
          "table ", quote(name), " has key ", describeKey(keys[row]),
          " in the declaration, but not in the store; load a row for it first");
}

void Parameters::checkViews(const ParameterDeclaration &declaration,
                            const Parameter *match) const {
  for (const std::string &name : declaration.names)
    if (views.contains(name))
      fail(quote(name),
           " is a parameter in the declaration, but a view in the store");
  for (const NamedView &view : declaration.views) {
    if (byName.contains(view.name))
      fail(quote(view.name),
           " is a view in the declaration, but a parameter in the store");
    if (auto found = views.find(view.name);
        found != views.end() && found->second != std::pair(match, view))
      fail("view ", quote(view.name),
           " names other elements in the declaration than in the store");
  }
}

void Parameters::addViews(const ParameterDeclaration &declaration,
                          Parameter &parameter) {
  for (const NamedView &declared : declaration.views) {
    auto [entry, fresh] =
        views.try_emplace(declared.name, &parameter, declared);
    const NamedView &view = entry->second.second;
    if (fresh)
      parameter.views.push_back(
          {view.name.c_str(), static_cast<int32_t>(view.shape.size()),
           view.shape.data(), view.offset, view.strides.data()});
  }
}

std::vector<Parameter *>
Parameters::match(std::span<const ParameterDeclaration> declarations,
                  const std::byte *initialValues) const {
  std::vector<Parameter *> matches;
  std::unordered_map<const Parameter *, std::string_view> claimed;
  for (const ParameterDeclaration &declaration : declarations) {
    const std::string &name = declaration.names.front();
    if (!initialValues &&
        (declaration.fill.bytes > 0 ||
         (declaration.initial && declaration.initial->bytes > 0)))
      fail("parameter ", quote(name),
           " has an initial value, but the program was loaded without any");
    Parameter *match = nullptr;
    for (const std::string &alias : declaration.names) {
      auto found = byName.find(alias);
      if (found == byName.end())
        continue;
      if (match && match != found->second)
        fail("the declaration ties parameters ", quote(match->name), " and ",
             quote(found->second->name), ", which are separate in the store");
      match = found->second;
    }
    matches.push_back(match);
    checkViews(declaration, match);
    if (!match)
      continue;
    if (match->sharded != declaration.sharded)
      fail("parameter ", quote(name),
           " is sharded differently in the store; each layout needs a store of "
           "its own");
    if (match->type != declaration.type)
      fail("parameter ", quote(name), " has type ", declaration.type.format(),
           " in the declaration, but ", match->type.format(), " in the store");
    checkTable(declaration, *match, initialValues);
    if (match->compound != declaration.compound)
      fail("the declaration and the store differ on the sparse or quantized "
           "parameter that ",
           quote(name), " is a part of");
    // Compiled code relies on its parameters not overlapping.
    if (auto [other, fresh] = claimed.emplace(match, name); !fresh)
      fail("the store ties parameters ", quote(other->second), " and ",
           quote(name), ", which are separate in the declaration");
  }
  return matches;
}

/// The shape of a new parameter's storage.
static Shape firstShape(const ParameterDeclaration &declaration) {
  if (declaration.initial)
    return declaration.initial->shape;
  Shape shape = declaration.type.shape;
  std::ranges::replace(shape, dynamicSize,
                       declaration.keys ? declaration.keys->count() : 0);
  return shape;
}

/// Creates a parameter for each declaration in `indices`, and enters it in
/// `matches`. They lie in memory in that order. A bucket with an initial value
/// or a table is allocated here, so that running out of memory declares
/// nothing.
void Parameters::create(std::span<const ParameterDeclaration> declarations,
                        std::span<const size_t> indices,
                        const std::byte *initialValues,
                        std::span<Parameter *> matches) {
  std::vector<Arena::Block> blocks;
  std::vector<int64_t> sizes;
  std::vector<std::pair<size_t, size_t>> buckets;
  bool needsMemory = false;
  // A fill may be too large to allocate too, so all are made before the first
  // parameter is.
  std::vector<std::vector<std::byte>> fills;
  for (size_t at = 0; at < indices.size(); ++at) {
    const ParameterDeclaration &declaration = declarations[indices[at]];
    if (declaration.keys)
      fills.push_back(fillOf(declaration, initialValues));
    sizes.push_back(
        countBytes(declaration.type.elementBytes(), firstShape(declaration)));
    needsMemory |= declaration.initial || declaration.keys;
    if (at + 1 < indices.size() &&
        declarations[indices[at + 1]].bucket == declaration.bucket)
      continue;
    buckets.resize(at + 1, {count() + blocks.size(), count() + at + 1});
    if (std::exchange(needsMemory, false))
      std::ranges::move(arena.take(sizes), std::back_inserter(blocks));
    blocks.resize(at + 1);
    sizes.clear();
  }

  auto block = blocks.begin();
  auto bucket = buckets.begin();
  auto nextFill = fills.begin();
  for (size_t index : indices) {
    const ParameterDeclaration &declaration = declarations[index];
    Parameter &parameter = parameters.emplace_back();
    parameter.id = parameters.size() - 1;
    parameter.name = declaration.names.front();
    parameter.type = declaration.type;
    parameter.element = declaration.type.element;
    parameter.trainable = declaration.trainable;
    parameter.location = declaration.location;
    parameter.whole.storage = storageOf(parameter, std::move(*block++));
    parameter.whole.view =
        View(parameter.type.elementBytes(), firstShape(declaration));
    parameter.whole.storage->bytes = parameter.whole.view.bytes();
    parameter.neighbours = *bucket++;
    if (declaration.keys)
      parameter.table = {declaration.keys, std::move(*nextFill++)};
    if (const auto &compound = parameter.compound = declaration.compound)
      parameter.compoundInfo = {compound->name.c_str(),
                                compound->layout.c_str(),
                                static_cast<int32_t>(compound->shape.size()),
                                compound->shape.data(),
                                compound->axis,
                                compound->isCoalesced};
    if (const auto &sharded = parameter.sharded = declaration.sharded)
      parameter.shareInfo = {sharded->whole.data(),
                             sharded->distribution.view()};
    sorted.push_back(&parameter);
    isSorted = false;
    matches[index] = &parameter;
  }
}

void Parameters::declare(std::span<const ParameterDeclaration> declarations,
                         const std::byte *initialValues,
                         std::span<Parameter *> matches) {
  std::vector<size_t> created;
  for (size_t index = 0; index < declarations.size(); ++index)
    if (!matches[index])
      created.push_back(index);
  std::ranges::sort(created, {}, [&](size_t index) {
    return std::pair(declarations[index].layoutOrder, index);
  });
  create(declarations, created, initialValues, matches);

  for (size_t index = 0; index < declarations.size(); ++index) {
    const ParameterDeclaration &declaration = declarations[index];
    for (const std::string &name : declaration.names) {
      auto [entry, fresh] = byName.emplace(name, matches[index]);
      if (fresh && name != matches[index]->name)
        matches[index]->aliases.push_back(entry->first.c_str());
    }
    addViews(declaration, *matches[index]);
  }

  for (size_t index = 0; index < declarations.size(); ++index)
    initialize(*matches[index], declarations[index], initialValues);
}

void Parameters::withdraw(Parameter &parameter) {
  auto &[ownNames, ownViews] = withdrawn[parameter.id];
  unbind(parameter, "it has left the store");
  ownNames.insert(byName.extract(parameter.name));
  for (const char *alias : parameter.aliases)
    ownNames.insert(byName.extract(alias));
  for (const BallastViewInfo &view : parameter.views)
    ownViews.insert(views.extract(view.name));
  std::erase(sorted, &parameter);
}

void Parameters::reinstate(size_t id) {
  auto found = withdrawn.find(id);
  if (found == withdrawn.end())
    fail("the store has no withdrawn parameter with the id ", id);
  auto &[ownNames, ownViews] = found->second;
  auto requireFree = [&](const auto &entries) {
    for (const auto &[name, unused] : entries)
      if (byName.contains(name) || views.contains(name))
        fail("the store has another parameter or view named ", quote(name));
  };
  requireFree(ownNames);
  requireFree(ownViews);
  Parameter &parameter = parameters[id];
  sorted.push_back(&parameter);
  isSorted = false;
  byName.merge(ownNames);
  views.merge(ownViews);
  withdrawn.erase(found);
  // A call that failed for its lack may have given it memory.
  replace(parameter, parameter.whole.view, {}, {});
  parameter.state = Parameter::State::Missing;
  parameter.loss.clear();
}

/// Fills `target` with repeats of `unit`. It copies from a bounded pattern on
/// the host, which works for any device.
static void fill(Device &device, std::byte *target, int64_t bytes, Bytes unit) {
  if (bytes == 0)
    return;
  int64_t patternBytes = roundUp(int64_t{256} << 10, std::ssize(unit));
  std::vector<std::byte> pattern = repeat(unit, std::min(bytes, patternBytes));
  Transfers transfers;
  for (int64_t at = 0; at < bytes; at += patternBytes)
    transfers.push_back(
        {target + at, pattern.data(), std::min(patternBytes, bytes - at)});
  device.transfer(transfers);
}

/// Gives a parameter that has no value its initial value, or a table its fill.
/// If a load into a tag has already fixed the parameter's shape, an initial
/// value of another shape is ignored.
void Parameters::initialize(Parameter &parameter,
                            const ParameterDeclaration &declaration,
                            const std::byte *initialValues) {
  using State = Parameter::State;
  const std::optional<InitialValue> &initial = declaration.initial;
  bool isShaped = parameter.state == State::Shaped;
  if (parameter.state != State::Missing && !isShaped)
    return;
  if (initial && (!isShaped || initial->shape == parameter.shape())) {
    resize(parameter, initial->shape);
    reclaim(std::array{&parameter});
    Bytes value = bytesOf(*initial, initialValues);
    if (initial->bytes == parameter.bytes())
      device.copy(parameter.data(), value.data(), initial->bytes);
    else
      fill(device, parameter.data(), parameter.bytes(), value);
  } else if (parameter.table) {
    fill(device, parameter.data(), parameter.bytes(), parameter.table->fill);
  } else {
    return;
  }
  parameter.state = isShaped || parameter.table ? State::Valid : State::Initial;
}
