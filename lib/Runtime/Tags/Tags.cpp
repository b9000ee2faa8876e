//===- Tags.cpp - Tags, and their tuned storage ---------------------------===//
//
// This file declares and finds tags, and has their ops. Each op checks the tag
// and the state of its parameters, and leaves the data to the engine.
//
//===----------------------------------------------------------------------===//

#include "Tags.h"

#include "TagErrors.h"

#include <algorithm>

using namespace ballast;
using namespace ballast::runtime;

/// The parameters that a declaration covers, in the order of `Tag::covers`.
static std::vector<Parameter *>
coverage(const TagDeclaration &declaration,
         std::span<Parameter *const> parameters) {
  std::vector<Parameter *> covers;
  covers.reserve(declaration.covers.size());
  for (size_t index : declaration.covers)
    covers.push_back(parameters[index]);
  std::ranges::sort(covers, {}, [](const Parameter *parameter) {
    return parameter ? parameter->id : SIZE_MAX;
  });
  covers.erase(std::ranges::unique(covers).begin(), covers.end());
  return covers;
}

/// Fills the lists of a tag that covers nothing yet.
static void setCovers(Tag &tag, std::vector<Parameter *> covers) {
  tag.covers = std::move(covers);
  for (Parameter *parameter : tag.covers) {
    tag.names.push_back(parameter->name.c_str());
    tag.holdings.push_back(&parameter->holdings);
  }
}

void Tags::checkCompatible(const TagDeclaration &declaration,
                           const TagStorage &storage,
                           std::span<Parameter *const> declared) const {
  auto found = tags.find(declaration.name);
  if (found == tags.end())
    return;
  const Tag &tag = found->second;
  auto refuse = [&](const char *property, bool isDeclared) {
    fail("tag ", quote(tag.name), " is ", property, " in the ",
         isDeclared ? "declaration, but not in the store"
                    : "store, but not in the declaration");
  };
  if (tag.verifyOnly != declaration.verifyOnly)
    refuse("verify_only", declaration.verifyOnly);
  if (tag.storage != &storage)
    refuse("the reference lowering's", declaration.isReference);
  if (tag.place != declaration.place)
    fail("tag ", quote(tag.name), " is ", describePlace(declaration.place),
         " in the declaration, but ", describePlace(tag.place),
         " in the store");
  if (tag.covers != coverage(declaration, declared))
    fail("tag ", quote(tag.name),
         " covers other parameters in the declaration than in the store");
}

Tag &Tags::declare(const TagDeclaration &declaration, TagStorage &storage,
                   std::span<Parameter *const> declared) {
  Tag tag;
  tag.name = declaration.name;
  setCovers(tag, coverage(declaration, declared));
  tag.place = declaration.place;
  tag.verifyOnly = declaration.verifyOnly;
  tag.storage = &storage;
  tag.id = std::ssize(tags);
  sorted.reserve(tags.size() + 1);
  auto [entry, fresh] = tags.try_emplace(declaration.name, std::move(tag));
  if (fresh)
    sorted.insert(
        std::ranges::lower_bound(sorted, entry->first, {}, &Tag::name),
        &entry->second);
  return entry->second;
}

void Tags::cover(Tag &tag, std::vector<Parameter *> covers,
                 const std::function<void()> &fill) {
  if (tag.storage != this)
    fail("tag ", quote(tag.name),
         " is the reference lowering's, and always covers the same parameters");
  std::ranges::sort(covers, {}, &Parameter::id);
  covers.erase(std::ranges::unique(covers).begin(), covers.end());
  Tag other;
  setCovers(other, std::move(covers));
  for (const Parameter *parameter : other.covers) {
    std::optional<size_t> index = tag.find(*parameter);
    if (tag.hasBackup && !index && !fill)
      fail("tag ", quote(tag.name), " has no value for parameter ",
           quote(parameter->name));
    if (tag.hasBackup && index && tag.verifyOnly)
      other.digests.push_back(tag.digests[*index]);
  }

  auto exchange = [&] {
    tag.covers.swap(other.covers);
    tag.names.swap(other.names);
    tag.holdings.swap(other.holdings);
    tag.digests.swap(other.digests);
  };
  exchange();
  try {
    if (fill)
      fill();
  } catch (...) {
    exchange();
    if (!tag.hasBackup)
      clear(tag);
    throw;
  }
  for (Parameter *parameter : other.covers)
    if (!tag.find(*parameter))
      parameter->holdings.erase(tag.id);
}

Tag &Tags::find(std::string_view name) {
  auto found = tags.find(name);
  if (found == tags.end())
    fail("the store has no tag ", quote(name), "; declare it first");
  return found->second;
}

std::optional<size_t> Tag::find(const Parameter &parameter) const {
  auto found =
      std::ranges::lower_bound(covers, parameter.id, {}, &Parameter::id);
  if (found == covers.end() || *found != &parameter)
    return std::nullopt;
  return found - covers.begin();
}

std::optional<HeldValue> Tag::valueOf(const Parameter &parameter) const {
  if (auto index = find(parameter); index && storage->hasBackup(*this))
    return storage->valueAt(*this, *index);
  return std::nullopt;
}

HeldValue Tags::valueAt(const Tag &tag, size_t index) const {
  if (tag.verifyOnly)
    return {.digest = tag.digests[index]};
  return {{.bytes = tag.covers[index]->bytes(),
           .entries = *tag.holdings[index]->find(tag.id),
           .isOnDevice = &engine.device != &engine.host &&
                         tag.place == BallastPlaceDevice}};
}

static size_t indexOf(const char *op, const Tag &tag,
                      const Parameter &parameter) {
  if (std::optional<size_t> index = tag.find(parameter))
    return *index;
  failNotCovered(op, tag.name, parameter.name);
}

void Tag::checkUsable() const {
  if (!storage->isUsable(*this))
    fail("tag ", quote(name),
         " is on disk, where the parent of this forked process has it too; "
         "create a store after the fork");
}

std::shared_ptr<TagOp> Tags::begin(const char *op, const Tag &tag,
                                   int64_t *total) {
  tag.checkUsable();
  announce(op, tag);
  engine.pool.collect();
  return std::make_shared<TagOp>(op, tag.name, stats, total, trace.get());
}

LiveTensor Tags::describe(Parameter &parameter, const Tag *tag) const {
  return {.name = &parameter.name,
          .data = parameter.data(),
          .bytes = parameter.bytes(),
          .wordBytes = wordBytesFor(parameter.type.elementBytes()),
          .allocation = parameter.whole.storage->allocation(),
          .device = &engine.device,
          .versions = &parameter.versions,
          .holdings = &parameter.holdings,
          .held = tag ? parameter.holdings.find(tag->id) : nullptr};
}

LiveTensors Tags::describe(std::span<Parameter *const> live,
                           const Tag &tag) const {
  // The last op's copies have emptied the cache.
  constexpr size_t ahead = 8;
  LiveTensors tensors;
  tensors.reserve(live.size());
  for (size_t at = 0; at < live.size(); ++at) {
    if (at + 2 * ahead < live.size()) {
      __builtin_prefetch(&live[at + 2 * ahead]->holdings);
      __builtin_prefetch(&live[at + 2 * ahead]->whole.storage);
      __builtin_prefetch(live[at + ahead]->holdings.all().data());
      __builtin_prefetch(live[at + ahead]->whole.storage.get());
    }
    tensors.push_back(describe(*live[at], &tag));
  }
  return tensors;
}

void Tags::recognise(std::span<Parameter *const> live) {
  LiveTensors tensors;
  tensors.reserve(live.size());
  for (Parameter *parameter : live)
    if (parameter->isReadable())
      tensors.push_back(describe(*parameter));
  engine.recognise(tensors, TagEngine::Search::Everywhere);
}

void Tags::notePeak() {
  stats.snapshotPeakBytes =
      std::max(stats.snapshotPeakBytes, engine.pool.heldBytes());
}

//===----------------------------------------------------------------------===//
// Tags that are verify_only
//===----------------------------------------------------------------------===//

std::vector<Digest> Tags::hash(TagOp &op, std::span<Parameter *const> hashed) {
  std::vector<Bytes> ranges;
  for (Parameter *parameter : hashed) {
    parameter->require();
    ranges.emplace_back(parameter->data(), parameter->bytes());
    LiveTensor tensor = describe(*parameter);
    forEachChunk({&tensor, 1},
                 [&](ChunkOf chunk) { op.note(chunk, false, "only hashed"); });
  }
  return engine.device.hash(ranges);
}

void Tags::verify(TagOp &op, const Tag &tag, size_t first, size_t count) {
  std::vector<Digest> digests =
      hash(op, std::span(tag.covers).subspan(first, count));
  for (size_t index = first; index < first + count; ++index)
    if (digests[index - first] != tag.digests[index])
      failChanged(op.name, tag.name, tag.covers[index]->name);
}

/// Copies to a verify_only tag: the source's digests, or those of its data.
void Tags::copyDigests(const Tag &source, Tag &target) {
  std::vector<Digest> digests;
  std::vector<Entry *> entries;
  std::vector<Chunk> chunks;
  for (size_t range = 0; range < target.covers.size(); ++range) {
    size_t index = indexOf("copy", source, *target.covers[range]);
    if (source.verifyOnly) {
      digests.push_back(source.digests[index]);
      continue;
    }
    for (const auto &entry : valueAt(source, index).contents.entries) {
      entries.push_back(entry.get());
      chunks.push_back({range, {}});
    }
  }
  if (!source.verifyOnly) {
    engine.findDigests(entries);
    for (size_t index = 0; index < chunks.size(); ++index)
      chunks[index].hash = *entries[index]->digest;
    digests = combineChunks(chunks, target.covers.size());
  }
  target.digests = std::move(digests);
}

//===----------------------------------------------------------------------===//
// The ops
//===----------------------------------------------------------------------===//

void Tags::planBackup(Tag &tag, Plan &plan, bool mayWait) {
  std::shared_ptr<TagOp> op = begin("backup", tag, &stats.backupBytes);
  for (const Parameter *parameter : tag.covers)
    parameter->require();
  for (Parameter *parameter : tag.covers)
    parameter->markSeen();
  if (tag.verifyOnly) {
    tag.digests = hash(*op, tag.covers);
    tag.hasBackup = true;
    op->finish();
    return;
  }

  // This runs when the plan is finished or dropped. A tag that lost its value
  // to an overwrite and did not get the new one then frees its entries.
  std::shared_ptr<Tag> guard(&tag, [this](Tag *ended) {
    if (!ended->hasBackup)
      clear(*ended);
  });
  Plan planned;
  engine.planBackup(
      op, {tag.id, tag.place}, describe(tag.covers, tag), planned,
      {.mayWait = mayWait, .onOverwrite = [&] { tag.hasBackup = false; }});
  planned.then([this, guard] {
    guard->hasBackup = true;
    notePeak();
  });
  plan = std::move(planned);
}

void Tags::planRestore(const Tag &tag, Plan &plan,
                       std::span<Parameter *const> unwanted) {
  std::shared_ptr<TagOp> op = begin("restore", tag, &stats.restoreBytes);
  if (!tag.hasBackup)
    failEmptyTag("restore", tag.name);
  if (tag.verifyOnly) {
    verify(*op, tag, 0, tag.covers.size());
    op->finish();
    return;
  }

  parameters.reclaim(tag.covers);
  std::vector<bool> isUnwanted(parameters.count());
  for (Parameter *parameter : unwanted) {
    isUnwanted[parameter->id] = true;
    LiveTensor tensor = describe(*parameter);
    forEachChunk({&tensor, 1}, [&](ChunkOf chunk) {
      op->note(chunk, false, "overwritten before it is read");
    });
  }
  std::vector<Parameter *> wanted = tag.covers;
  if (!unwanted.empty())
    std::erase_if(wanted, [&](auto *each) { return isUnwanted[each->id]; });

  LiveTensors tensors = describe(wanted, tag);
  for (size_t index = 0; index < wanted.size(); ++index)
    tensors[index].isBlank = !wanted[index]->isReadable() &&
                             wanted[index]->state != Parameter::State::Torn;
  Plan planned;
  engine.planRestore(op, std::move(tensors), planned, [&](size_t index) {
    wanted[index]->state = Parameter::State::Torn;
  });
  planned.then([&tag] {
    for (Parameter *parameter : tag.covers)
      parameter->state = Parameter::State::Valid;
  });
  plan = std::move(planned);
}

void Tags::backup(Tag &tag) {
  parameters.releaseVacated();
  parameters.distrustUnwatched();
  Plan plan;
  planBackup(tag, plan);
  plan.run(engine.device);
}

void Tags::restore(const Tag &tag) {
  parameters.distrustUnwatched();
  Plan plan;
  planRestore(tag, plan);
  plan.run(engine.device);
}

void Tags::planPeek(const Tag &tag, Parameter &parameter, void *target,
                    Device &copier, Plan &plan) {
  std::shared_ptr<TagOp> op = begin("peek", tag, nullptr);
  if (!tag.hasBackup)
    failEmptyTag("peek", tag.name);
  size_t index = indexOf("peek", tag, parameter);
  plan.commit = [op] { op->finish(); };
  if (!tag.verifyOnly)
    return engine.planRead(*op, describe(parameter, &tag),
                           static_cast<std::byte *>(target), copier,
                           plan.transfers);
  verify(*op, tag, index, 1);
  if (parameter.data() != target && parameter.bytes() > 0)
    plan.transfers.push_back({target, parameter.data(), parameter.bytes()});
}

void Tags::peek(const Tag &tag, Parameter &parameter, void *target,
                Device &copier) {
  Plan plan;
  planPeek(tag, parameter, target, copier, plan);
  plan.run(copier);
}

void Tags::copy(const Tag &source, Tag &target) {
  source.checkUsable();
  std::shared_ptr<TagOp> op = begin("copy to", target, &stats.copyBytes);
  announce("copy", target);
  if (!source.hasBackup)
    failEmptyTag("copy", source.name);
  if (source.verifyOnly && !target.verifyOnly)
    failNoData(source.name, target.name);
  if (target.verifyOnly) {
    copyDigests(source, target);
  } else {
    LiveTensors tensors = describe(target.covers, source);
    for (const LiveTensor &tensor : tensors)
      if (!tensor.held)
        failNotCovered("copy", source.name, *tensor.name);
    engine.copy(*op, tensors, {target.id, target.place});
    notePeak();
  }
  target.hasBackup = true;
  op->finish();
}

void Tags::clear(Tag &tag) noexcept {
  tag.hasBackup = false;
  tag.digests.clear();
  for (Holdings *holdings : tag.holdings)
    holdings->erase(tag.id);
}

void Tags::drop(Tag &tag) noexcept {
  TagOp op("drop", tag.name, stats, nullptr, trace.get());
  announce("drop", tag);
  clear(tag);
  engine.pool.collect();
  engine.rebase(tag.holdings, /*isEager=*/true);
  engine.pool.trim();
  op.finish();
}

Tags::~Tags() {
  for (Tag *tag : sorted)
    clear(*tag);
}
