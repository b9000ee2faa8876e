//===- Parameters.cpp - The parameters of a store -------------------------===//
//
// A parameter's memory is the store's own, from its arena, or the embedder's,
// once the parameter is bound. It gets the store's only when it first needs
// some, so declaring and then binding allocates nothing. Its state says whether
// the memory holds a value:
//
//   Missing, Shaped, Initial  -- write, bind or load -->  Valid
//   Valid  -- a write, load or restore that fails -->     Torn
//   Valid  -- release or unbind -->                       Released
//   Torn, Released  -- write, bind, load or restore -->   Valid
//
// Compiled code assumes that no two parameters overlap, so `bind` checks that.
// DeclareParameters.cpp creates parameters.
//
//===----------------------------------------------------------------------===//

#include "Parameters.h"

#include "Runtime/API/Internal.h"

#include <algorithm>
#include <array>
#include <set>

using namespace ballast::runtime;

void Parameter::require() const {
  if (state == State::Missing || state == State::Shaped)
    fail("parameter ", quote(name), " has no value; ",
         state == State::Missing ? "give it an initial value"
                                 : "restore it from the tag that was loaded,",
         " or load it from a checkpoint");
  if (state == State::Torn)
    fail("parameter ", quote(name),
         " is unreadable after a failed load, restore or write; load it again, "
         "or restore it from a tag");
  if (state == State::Released && !loss.empty())
    fail("parameter ", quote(name), " has lost its value, because ", loss,
         "; load it again, or restore it from a tag");
  if (state == State::Released)
    fail("the memory of parameter ", quote(name),
         " was released; restore it from a tag first");
}

void Parameter::checkValue(const BallastTensor &value) const {
  type.check(value, subject());
  if (hasFixedShape() && !std::ranges::equal(shapeOf(value), shape()))
    fail(table ? "table " : "parameter ", quote(name), " has shape ",
         formatShape(shape()), ", but was given shape ",
         formatShape(shapeOf(value)),
         table ? "; a value without keys needs one row for each of the table's"
               : "; its first value fixed its shape");
}

void Parameter::beginWrite() noexcept {
  if (state != State::Shaped)
    state = hasFixedShape() ? State::Torn : State::Missing;
  versions.markAllWritten();
}

BallastParameterInfo Parameter::describe() const {
  const Shape &sizes = state == State::Missing ? type.shape : shape();
  return {.name = name.c_str(),
          .aliasCount = static_cast<int32_t>(aliases.size()),
          .aliases = aliases.data(),
          .element = element,
          .rank = static_cast<int32_t>(sizes.size()),
          .shape = sizes.data(),
          .trainable = trainable,
          .hasValue = state != State::Missing && state != State::Shaped,
          .requiredShape = (hasFixedShape() ? sizes : type.shape).data(),
          .signless = type.signless,
          .isKeyed = table.has_value(),
          .viewCount = static_cast<int32_t>(views.size()),
          .views = views.data(),
          .compound = compound ? &compoundInfo : nullptr,
          .part = sharded ? &shareInfo : nullptr};
}

std::shared_ptr<Storage> Parameters::storageOf(Parameter &parameter,
                                               Arena::Block block) {
  auto storage = std::make_shared<Storage>();
  storage->data = block.data();
  storage->bytes = block.bytes();
  storage->buffer = std::move(block);
  storage->parameter = &parameter;
  parameter.versions.reset(storage->bytes);
  return storage;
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

Parameter *Parameters::lookup(std::string_view name) const {
  auto found = byName.find(name);
  return found == byName.end() ? nullptr : found->second;
}

Parameter &Parameters::find(std::string_view name) const {
  Parameter *found = lookup(name);
  if (!found)
    fail("the store has no parameter ", quote(name), "; declare it first");
  return *found;
}

std::span<Parameter *const> Parameters::inOrderOfName() const {
  if (!std::exchange(isSorted, true))
    std::ranges::sort(sorted, {}, &Parameter::name);
  return sorted;
}

const Parameter *Parameters::overlapping(const void *data,
                                         int64_t bytes) const {
  auto overlaps = [&](const Parameter &parameter) {
    return parameter.data() &&
           overlap(parameter.data(), parameter.bytes(), data, bytes);
  };
  // Bound parameters do not overlap each other, so only the last one that
  // starts before the end of the range needs a test.
  auto after = bound.lower_bound(static_cast<const std::byte *>(data) + bytes);
  if (after != bound.begin() && overlaps(*std::prev(after)->second))
    return std::prev(after)->second;
  if (scattered || arena.overlaps(data, bytes))
    for (const Parameter &parameter : parameters)
      if (overlaps(parameter))
        return &parameter;
  return nullptr;
}

void Parameters::write(Parameter &parameter, const BallastTensor &value) {
  parameter.checkValue(value);
  bool hasMoved = false;
  {
    // `value` may point into the storage that it replaces.
    std::shared_ptr<Storage> old = resize(parameter, shapeOf(value));
    hasMoved = old && old->data;
    reclaim(std::array{&parameter});
    parameter.beginWrite();
    device.copy(parameter.data(), value.data, parameter.bytes());
  }
  parameter.state = Parameter::State::Valid;
  parameter.element = value.element;
  if (hasMoved)
    arena.trim();
}

void Parameters::replace(Parameter &parameter, View view, Arena::Block block,
                         Versions versions) noexcept {
  Storage &storage = *parameter.whole.storage;
  if (parameter.isBound() && storage.bytes > 0)
    bound.erase(storage.data);
  if (parameter.table && parameter.isBound())
    parameter.table->isDisplaced = anyDisplaced = true;
  storage.data = block.data();
  storage.bytes = view.bytes();
  storage.buffer = std::move(block);
  parameter.whole.view = std::move(view);
  parameter.versions = std::move(versions);
  parameter.isUnwatched = false;
  parameter.file.reset();
  vacated = true;
}

void Parameters::bind(Parameter &parameter, const BallastTensor &value,
                      bool watched) {
  parameter.checkValue(value);
  View view(parameter.type.elementBytes(), shapeOf(value));
  Storage &storage = *parameter.whole.storage;
  const Parameter *other = overlapping(value.data, view.bytes());
  if (other &&
      (other != &parameter || storage.isOwned() || storage.data != value.data))
    fail("cannot bind parameter ", quote(parameter.name),
         " to memory that overlaps ",
         other == &parameter ? "its present memory"
                             : "that of parameter " + quote(other->name));

  parameter.versions.reset(view.bytes());
  if (view.bytes() > 0)
    bound[value.data] = &parameter;
  if (!storage.isOwned() && storage.bytes > 0 && storage.data != value.data)
    bound.erase(storage.data);
  if (storage.data != value.data)
    parameter.file.reset();
  storage.buffer = {};
  storage.data = static_cast<std::byte *>(value.data);
  storage.bytes = view.bytes();
  parameter.whole.view = std::move(view);
  parameter.state = Parameter::State::Valid;
  parameter.element = value.element;
  parameter.isUnwatched = !watched;
  anyUnwatched |= !watched;
  if (parameter.table)
    parameter.table->isDisplaced = false;
  vacated = true;
}

void Parameters::bindToFile(Parameter &parameter, const BallastTensor &value,
                            std::shared_ptr<const BallastMappedFile> file) {
  auto isFile = [&](const auto &known) { return known.lock() == file; };
  if (std::ranges::none_of(files, isFile))
    files.emplace_back(file);
  // A write through another mapping of the file may leave its time as it was.
  bind(parameter, value, /*watched=*/false);
  parameter.file = std::move(file);
}

void Parameters::unbind(Parameter &parameter, std::string reason) {
  if (!parameter.isBound())
    return;
  Versions versions;
  versions.reset(parameter.bytes());
  replace(parameter, parameter.whole.view, {}, std::move(versions));
  if (parameter.table)
    parameter.table->isDisplaced = false;
  parameter.state = Parameter::State::Released;
  parameter.loss = std::move(reason);
}

void Parameters::leaveChangedFiles() {
  std::erase_if(files, [](const auto &file) { return file.expired(); });
  for (const auto &known : files) {
    std::shared_ptr<const BallastMappedFile> file = known.lock();
    if (std::optional<std::string> change =
            file ? file->findChange() : std::nullopt)
      for (Parameter &parameter : parameters)
        if (parameter.file == file)
          unbind(parameter, *change);
  }
}

void Parameters::checkBindings(std::span<Parameter *const> used) const {
  if (anyDisplaced)
    for (const Parameter *parameter : used)
      if (parameter->table && parameter->table->isDisplaced)
        fail("table ", quote(parameter->name),
             " was bound to the embedder's memory before a load changed its "
             "rows; read it, and bind it again");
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
    if (!storage.isOwned() || !storage.data ||
        parameter.state == Parameter::State::Missing ||
        parameter.state == Parameter::State::Shaped)
      continue;
    storage.buffer = {};
    storage.data = nullptr;
    parameter.versions.markAllWritten();
    parameter.state = Parameter::State::Released;
    parameter.loss.clear();
  }
  arena.trim();
}

void Parameters::reclaim(std::span<Parameter *const> wanted) {
  using State = Parameter::State;
  std::vector<Parameter *> lacking;
  std::set<std::pair<size_t, size_t>> buckets;
  for (Parameter *parameter : wanted) {
    if (!parameter->lacksMemory())
      continue;
    if (parameter->state == State::Released)
      lacking.push_back(parameter);
    else
      buckets.insert(parameter->neighbours);
  }
  for (auto [first, end] : buckets)
    for (size_t id = first; id < end; ++id)
      if (parameters[id].lacksMemory() &&
          parameters[id].state != State::Released)
        lacking.push_back(&parameters[id]);
  if (lacking.empty())
    return;

  std::ranges::sort(lacking, {}, &Parameter::id);
  std::vector<int64_t> sizes;
  sizes.reserve(lacking.size());
  for (const Parameter *parameter : lacking)
    sizes.push_back(parameter->bytes());
  auto next = lacking.begin();
  for (Arena::Block &block : arena.take(sizes)) {
    Parameter &parameter = **next++;
    parameter.versions.reset(parameter.bytes());
    parameter.whole.storage->data = block.data();
    parameter.whole.storage->buffer = std::move(block);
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
