//===- Tags.cpp - Snapshots of parameters ---------------------------------===//

#include "Tags.h"

#include "Stats.h"
#include "TagErrors.h"

#include <algorithm>

using namespace ballast::runtime;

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

void Tags::checkCompatible(const TagDeclaration &declaration,
                           std::span<Parameter *const> parameters) const {
  auto found = tags.find(declaration.name);
  if (found == tags.end())
    return;
  const Tag &tag = found->second;
  if (tag.verifyOnly != declaration.verifyOnly)
    fail("tag ", quote(tag.name), " is verify_only in the ",
         tag.verifyOnly ? "store, but not in the program"
                        : "program, but not in the store");
  if (tag.covers != coverage(declaration, parameters))
    fail("tag ", quote(tag.name),
         " covers other parameters in the program than in the store");
}

Tag &Tags::declare(const TagDeclaration &declaration,
                   std::span<Parameter *const> parameters) {
  Tag tag;
  tag.name = declaration.name;
  tag.covers = coverage(declaration, parameters);
  tag.verifyOnly = declaration.verifyOnly;
  return tags.try_emplace(declaration.name, std::move(tag)).first->second;
}

Tag &Tags::find(std::string_view name) {
  auto found = tags.find(name);
  if (found == tags.end())
    fail("the store has no tag ", quote(name),
         "; load a program that declares it first");
  return found->second;
}

static size_t indexOf(const char *op, const Tag &tag,
                      const Parameter &parameter) {
  auto found =
      std::ranges::lower_bound(tag.covers, parameter.id, {}, &Parameter::id);
  if (found == tag.covers.end() || *found != &parameter)
    failNotCovered(op, tag.name, parameter.name);
  return found - tag.covers.begin();
}

static int64_t totalBytes(const Plan &plan) {
  int64_t bytes = 0;
  for (const BallastTransfer &transfer : plan.transfers)
    bytes += transfer.bytes;
  return bytes;
}

static std::vector<Tag::Entry> digestEntries(std::span<const Digest> digests) {
  std::vector<Tag::Entry> entries;
  entries.reserve(digests.size());
  for (Digest digest : digests)
    entries.push_back({nullptr, digest});
  return entries;
}

std::vector<Digest> Tags::hash(std::span<Parameter *const> parameters) {
  std::vector<Bytes> ranges;
  for (const Parameter *parameter : parameters) {
    parameter->require();
    ranges.emplace_back(parameter->data(), parameter->bytes());
  }
  return device.hash(ranges);
}

void Tags::verify(const char *op, const Tag &tag, size_t first, size_t count) {
  std::vector<Digest> digests =
      hash(std::span(tag.covers).subspan(first, count));
  for (size_t index = first; index < first + count; ++index)
    if (digests[index - first] != tag.entries[index].digest)
      failChanged(op, tag.name, tag.covers[index]->name);
}

/// Entries that a backup may write. If any are the tag's own, the tag is left
/// empty, so that a backup which stops halfway cannot leave it mixed.
std::vector<Tag::Entry> Tags::takeEntries(Tag &tag) {
  std::vector<Tag::Entry> entries(tag.covers.size());
  std::vector<int64_t> sizes;
  for (size_t index = 0; index < entries.size(); ++index) {
    if (tag.hasBackup && tag.entries[index].data.use_count() == 1)
      entries[index] = tag.entries[index];
    else
      sizes.push_back(tag.covers[index]->bytes());
  }
  std::vector<Arena::Block> blocks = arena.take(sizes);
  auto block = blocks.begin();
  for (Tag::Entry &entry : entries)
    if (!entry.data)
      entry.data = std::make_shared<Arena::Block>(std::move(*block++));
  if (blocks.size() < entries.size())
    tag.clear();
  return entries;
}

void Tags::planBackup(Tag &tag, Plan &plan) {
  TransferTimer timer(stats);
  for (const Parameter *parameter : tag.covers)
    parameter->require();
  for (Parameter *parameter : tag.covers)
    parameter->markSeen();

  std::vector<Tag::Entry> entries =
      tag.verifyOnly ? digestEntries(hash(tag.covers)) : takeEntries(tag);
  plan.transfers.reserve(entries.size());
  for (size_t index = 0; index < entries.size(); ++index)
    if (const auto &block = entries[index].data)
      plan.add(block->data(), tag.covers[index]->data(), block->bytes());
  plan.commit = [this, &tag, timer, bytes = totalBytes(plan),
                 entries = std::move(entries)]() mutable {
    tag.entries = std::move(entries);
    tag.hasBackup = true;
    stats.backupBytes += bytes;
    stats.snapshotPeakBytes =
        std::max(stats.snapshotPeakBytes, arena.liveBytes());
    timer.stop();
  };
}

void Tags::planRestore(const Tag &tag, Plan &plan) {
  TransferTimer timer(stats);
  if (!tag.hasBackup)
    failEmptyTag("restore", tag.name);
  if (tag.verifyOnly) {
    verify("restore", tag, 0, tag.covers.size());
    timer.stop();
    return;
  }

  plan.transfers.reserve(tag.covers.size());
  for (size_t index = 0; index < tag.covers.size(); ++index) {
    const Arena::Block &block = *tag.entries[index].data;
    plan.add(tag.covers[index]->data(), block.data(), block.bytes());
  }
  plan.commit = [this, &tag, timer, bytes = totalBytes(plan)] {
    for (Parameter *parameter : tag.covers)
      parameter->state = Parameter::State::Valid;
    stats.restoreBytes += bytes;
    timer.stop();
  };
  for (Parameter *parameter : tag.covers)
    parameter->state = Parameter::State::Torn;
}

void Tags::planPeek(const Tag &tag, Parameter &parameter, void *target,
                    Plan &plan) {
  if (!tag.hasBackup)
    failEmptyTag("peek", tag.name);
  size_t index = indexOf("peek", tag, parameter);
  if (tag.verifyOnly)
    verify("peek", tag, index, 1);
  const std::byte *source =
      tag.verifyOnly ? parameter.data() : tag.entries[index].data->data();
  if (source != target)
    plan.add(target, source, parameter.bytes());
}

void Tags::copy(const Tag &source, Tag &target) {
  TransferTimer timer(stats);
  if (!source.hasBackup)
    failEmptyTag("copy", source.name);
  if (source.verifyOnly && !target.verifyOnly)
    failNoData(source.name, target.name);

  std::vector<Tag::Entry> entries;
  entries.reserve(target.covers.size());
  for (const Parameter *parameter : target.covers)
    entries.push_back(source.entries[indexOf("copy", source, *parameter)]);
  if (target.verifyOnly && !source.verifyOnly) {
    std::vector<Bytes> ranges;
    ranges.reserve(entries.size());
    for (const Tag::Entry &entry : entries)
      ranges.emplace_back(entry.data->data(), entry.data->bytes());
    entries = digestEntries(host.hash(ranges));
  }
  target.entries = std::move(entries);
  target.hasBackup = true;
  timer.stop();
}

void Tags::drop(Tag &tag) noexcept {
  tag.clear();
  arena.trim();
}
