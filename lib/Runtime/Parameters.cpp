//===- Parameters.cpp - The parameters of a store -------------------------===//

#include "Parameters.h"

#include "Error.h"

#include <algorithm>
#include <array>
#include <cstring>

using namespace ballast::runtime;

void Parameter::require() const {
  if (state == State::Missing)
    fail(
        "parameter ", quote(name),
        " has no value; give it an initial value or load it from a checkpoint");
  if (state == State::Torn)
    fail("parameter ", quote(name),
         " is unreadable after a failed restore or write; restore it from a "
         "tag first");
  if (state == State::Released)
    fail("the memory of parameter ", quote(name),
         " was released; restore it from a tag first");
}

std::vector<Parameter *>
Parameters::match(std::span<const ParameterDeclaration> declarations) const {
  std::vector<Parameter *> matches;
  std::unordered_map<const Parameter *, std::string_view> claimed;
  for (const ParameterDeclaration &declaration : declarations) {
    const std::string &name = declaration.names.front();
    Parameter *match = nullptr;
    for (const std::string &alias : declaration.names) {
      auto found = byName.find(alias);
      if (found == byName.end())
        continue;
      if (match && match != found->second)
        fail("the program ties parameters ", quote(match->name), " and ",
             quote(found->second->name), ", which are separate in the store");
      match = found->second;
    }
    matches.push_back(match);
    if (!match)
      continue;
    if (match->type != declaration.type)
      fail("parameter ", quote(name), " has type ", declaration.type.format(),
           " in the program, but ", match->type.format(), " in the store");
    // Compiled code relies on its parameters not overlapping.
    if (auto [other, fresh] = claimed.emplace(match, name); !fresh)
      fail("the store ties parameters ", quote(other->second), " and ",
           quote(name), ", which are separate in the program");
  }
  return matches;
}

/// The shape of a new parameter's storage.
static Shape firstShape(const ParameterDeclaration &declaration) {
  if (declaration.initial)
    return declaration.initial->shape;
  Shape shape = declaration.type.shape;
  std::ranges::replace(shape, dynamicSize, 0);
  return shape;
}

static std::shared_ptr<Storage> storageOf(Parameter &parameter,
                                          Arena::Block block) {
  auto storage = std::make_shared<Storage>();
  storage->data = block.data();
  storage->bytes = block.bytes();
  storage->buffer = std::move(block);
  storage->parameter = &parameter;
  parameter.versions.reset(storage->bytes);
  return storage;
}

/// Lays the declarations at `indices` out in that order, a bucket at a time.
void Parameters::create(std::span<const ParameterDeclaration> declarations,
                        std::span<const size_t> indices,
                        std::span<Parameter *> matches) {
  std::vector<Arena::Block> blocks;
  std::vector<int64_t> sizes;
  for (size_t at = 0; at < indices.size(); ++at) {
    const ParameterDeclaration &declaration = declarations[indices[at]];
    sizes.push_back(
        countBytes(declaration.type.elementBytes(), firstShape(declaration)));
    if (at + 1 == indices.size() ||
        declarations[indices[at + 1]].bucket != declaration.bucket)
      std::ranges::move(arena.take(std::exchange(sizes, {})),
                        std::back_inserter(blocks));
  }

  auto block = blocks.begin();
  for (size_t index : indices) {
    const ParameterDeclaration &declaration = declarations[index];
    Parameter &parameter = parameters.emplace_back();
    parameter.id = parameters.size() - 1;
    parameter.name = declaration.names.front();
    parameter.type = declaration.type;
    parameter.element = declaration.type.element;
    parameter.trainable = declaration.trainable;
    parameter.whole.storage = storageOf(parameter, std::move(*block++));
    parameter.whole.view =
        View(parameter.type.elementBytes(), firstShape(declaration));
    sorted.push_back(&parameter);
    matches[index] = &parameter;
  }
}

void Parameters::declare(std::span<const ParameterDeclaration> declarations,
                         const std::byte *initialValues,
                         std::span<Parameter *> matches) {
  std::vector<size_t> created;
  for (size_t index = 0; index < declarations.size(); ++index) {
    const ParameterDeclaration &declaration = declarations[index];
    if (declaration.initial && declaration.initial->bytes > 0 && !initialValues)
      fail("parameter ", quote(declaration.names.front()),
           " has an initial value, but the program was loaded without any");
    if (!matches[index])
      created.push_back(index);
  }
  std::ranges::sort(created, {}, [&](size_t index) {
    return std::pair(declarations[index].rank, index);
  });
  create(declarations, created, matches);

  for (size_t index = 0; index < declarations.size(); ++index) {
    const ParameterDeclaration &declaration = declarations[index];
    for (const std::string &name : declaration.names) {
      auto [entry, fresh] = byName.emplace(name, matches[index]);
      if (fresh && name != matches[index]->name)
        matches[index]->aliases.push_back(entry->first.c_str());
    }
  }
  std::ranges::sort(sorted, {}, &Parameter::name);

  for (size_t index = 0; index < declarations.size(); ++index)
    if (const auto &initial = declarations[index].initial;
        initial && matches[index]->state == Parameter::State::Missing)
      initialize(*matches[index], *initial, initialValues);
}

std::shared_ptr<Storage> Parameters::resize(Parameter &parameter, Sizes shape) {
  if (std::ranges::equal(shape, parameter.shape()))
    return {};
  View view(parameter.type.elementBytes(), shape);
  int64_t bytes = view.bytes();
  std::shared_ptr<Storage> fresh =
      storageOf(parameter, std::move(arena.take({&bytes, 1}).front()));
  parameter.whole.view = std::move(view);
  return std::exchange(parameter.whole.storage, std::move(fresh));
}

/// Repeats one element through a bounded pattern, which works on any device.
static void fill(Device &device, std::byte *target, int64_t bytes,
                 Bytes element) {
  constexpr int64_t patternBytes = int64_t{256} << 10;
  std::vector<std::byte> pattern(std::min(bytes, patternBytes));
  std::ranges::copy(element, pattern.begin());
  for (size_t done = element.size(); done < pattern.size(); done *= 2)
    std::memcpy(&pattern[done], pattern.data(),
                std::min(done, pattern.size() - done));
  Transfers transfers;
  for (int64_t at = 0; at < bytes; at += patternBytes)
    transfers.push_back(
        {target + at, pattern.data(), std::min(patternBytes, bytes - at)});
  device.transfer(transfers);
}

void Parameters::initialize(Parameter &parameter, const InitialValue &initial,
                            const std::byte *initialValues) {
  resize(parameter, initial.shape);
  Bytes value(initialValues + initial.offset, initial.bytes);
  if (initial.bytes == parameter.bytes())
    device.copy(parameter.data(), value.data(), initial.bytes);
  else if (parameter.bytes() > 0)
    fill(device, parameter.data(), parameter.bytes(), value);
  parameter.state = Parameter::State::Initial;
}

Parameter &Parameters::find(std::string_view name) const {
  auto found = byName.find(name);
  if (found == byName.end())
    fail("the store has no parameter ", quote(name),
         "; load a program that declares it first");
  return *found->second;
}

const Parameter *Parameters::findBound(const void *data, int64_t bytes) const {
  auto after = bound.lower_bound(static_cast<const std::byte *>(data) + bytes);
  if (after == bound.begin())
    return nullptr;
  const Parameter *last = std::prev(after)->second;
  return overlap(last->data(), last->bytes(), data, bytes) ? last : nullptr;
}

const Parameter *Parameters::overlapping(const void *data,
                                         int64_t bytes) const {
  if (const Parameter *parameter = findBound(data, bytes))
    return parameter;
  if (scattered || arena.overlaps(data, bytes))
    for (const Parameter &parameter : parameters)
      if (parameter.data() &&
          overlap(parameter.data(), parameter.bytes(), data, bytes))
        return &parameter;
  return nullptr;
}

static bool hasFixedShape(const Parameter &parameter) {
  return parameter.state != Parameter::State::Missing &&
         parameter.state != Parameter::State::Initial;
}

void Parameters::checkValue(const Parameter &parameter,
                            const BallastTensor &value) {
  parameter.type.check(value, "parameter " + quote(parameter.name));
  if (hasFixedShape(parameter) &&
      !std::ranges::equal(shapeOf(value), parameter.shape()))
    fail("parameter ", quote(parameter.name), " has shape ",
         formatShape(parameter.shape()), ", but was given shape ",
         formatShape(shapeOf(value)), "; its first value fixed its shape");
}

void Parameters::write(Parameter &parameter, const BallastTensor &value) {
  using State = Parameter::State;
  checkValue(parameter, value);
  reclaim(std::array{&parameter});
  bool resized = !std::ranges::equal(shapeOf(value), parameter.shape());
  {
    // `value` may point into the storage that it replaces.
    std::shared_ptr<Storage> old = resize(parameter, shapeOf(value));
    parameter.state = hasFixedShape(parameter) ? State::Torn : State::Missing;
    parameter.versions.markAllWritten();
    device.copy(parameter.data(), value.data, parameter.bytes());
  }
  parameter.state = State::Valid;
  parameter.element = value.element;
  if (resized)
    arena.trim();
}

void Parameters::bind(Parameter &parameter, const BallastTensor &value,
                      bool watched) {
  checkValue(parameter, value);
  View view(parameter.type.elementBytes(), shapeOf(value));
  if (bytesToAlign(value.data, view.elementBytes()) != 0)
    fail("cannot bind parameter ", quote(parameter.name),
         " to an address that is not aligned to its elements");
  Storage &storage = *parameter.whole.storage;
  const Parameter *other = overlapping(value.data, view.bytes());
  if (other &&
      (other != &parameter || storage.isOwned() || storage.data != value.data))
    fail("cannot bind parameter ", quote(parameter.name),
         " to memory that overlaps that of parameter ", quote(other->name));

  parameter.versions.reset(view.bytes());
  if (view.bytes() > 0)
    bound[value.data] = &parameter;
  if (!storage.isOwned() && storage.bytes > 0 && storage.data != value.data)
    bound.erase(storage.data);
  storage.buffer = {};
  storage.data = static_cast<std::byte *>(value.data);
  storage.bytes = view.bytes();
  parameter.whole.view = std::move(view);
  parameter.state = Parameter::State::Valid;
  parameter.element = value.element;
  parameter.isUnwatched = !watched;
  anyUnwatched |= !watched;
  vacated = true;
}

void Parameters::distrustUnwatched() noexcept {
  if (anyUnwatched)
    for (Parameter &parameter : parameters)
      if (parameter.isUnwatched)
        parameter.versions.markAllWritten();
}

void Parameters::markTrained() noexcept {
  for (Parameter &parameter : parameters)
    if (parameter.trainable)
      parameter.versions.markAllWritten();
}

void Parameters::release() noexcept {
  for (Parameter &parameter : parameters) {
    Storage &storage = *parameter.whole.storage;
    if (!storage.isOwned() || parameter.state == Parameter::State::Missing)
      continue;
    storage.buffer = {};
    storage.data = nullptr;
    parameter.versions.markAllWritten();
    parameter.state = Parameter::State::Released;
  }
  anyReleased = true;
  arena.trim();
}

void Parameters::reclaim(std::span<Parameter *const> wanted) {
  if (!anyReleased)
    return;
  std::vector<Parameter *> lacking;
  for (Parameter *parameter : wanted)
    if (parameter->state == Parameter::State::Released && !parameter->data())
      lacking.push_back(parameter);
  std::ranges::sort(lacking, {}, &Parameter::id);
  std::vector<int64_t> sizes;
  sizes.reserve(lacking.size());
  for (const Parameter *parameter : lacking)
    sizes.push_back(parameter->bytes());
  auto parameter = lacking.begin();
  for (Arena::Block &block : arena.take(sizes)) {
    Storage &storage = *(*parameter++)->whole.storage;
    storage.data = block.data();
    storage.buffer = std::move(block);
  }
}

void Parameters::exchangeBuffers(Storage &first, Storage &second) noexcept {
  if (first.buffer.index() != second.buffer.index())
    scattered = vacated = true;
  std::swap(first.data, second.data);
  first.buffer.swap(second.buffer);
}

void Parameters::releaseVacated() noexcept {
  if (std::exchange(vacated, false))
    arena.trim();
}
