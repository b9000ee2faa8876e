//===- Backuper.cpp - Tags of tensors that others own ---------------------===//

#include "Backuper.h"

#include "Support/CpuLimit.h"

#include <bit>
#include <cstring>

using namespace ballast;
using namespace ballast::runtime;

BallastBackuper::BallastBackuper(const BallastBackuperOptions &options)
    : host(std::clamp(options.threads, 1, usableCpus())), gpus(host, options),
      engine(host, host, observed, Arena::Layout::Paged) {
  engine.pool.listsDeltas = false;
  engine.checksSkipped = options.checksSkipped;
  engine.overwritesInPlace = options.overwritesInPlace;
}

Children::Blocks BallastBackuper::listVisibleBlocks() const {
  Children::Blocks blocks;
  for (const BallastLoan &loan : loans)
    std::ranges::copy(loan.memory.blocks, std::back_inserter(blocks));
  // A child cannot use the tags of a backuper that has seen a GPU.
  if (gpus.empty())
    for (const auto &[key, track] : tracks)
      for (const auto &[tag, entries] : track->holdings.all())
        for (const std::shared_ptr<Entry> &entry : entries)
          blocks.push_back(entry->root().block());
  return blocks;
}

std::unique_lock<std::mutex> BallastBackuper::lock() {
  std::unique_lock lock(mutex, std::defer_lock);
  if (process == getpid()) {
    lock.lock();
  } else {
    if (!gpus.empty())
      fail("a backuper of tensors on a GPU does not survive a fork");
    if (!lock.try_lock())
      fail("another thread was using the backuper when the process forked");
    host.threads().forgetThreads();
    Children::Blocks inherited = listVisibleBlocks();
    for (Arena::Block &spare :
         engine.pool.arena(BallastPlaceHost).takeAllSpares())
      inherited.push_back(std::make_shared<Arena::Block>(std::move(spare)));
    children.becomeChild(std::move(inherited));
    memory.leaveFile();
    process = getpid();
  }
  return lock;
}

std::unique_lock<std::mutex> BallastBackuper::enter() {
  std::unique_lock held = lock();
  children.update([&] { return listVisibleBlocks(); });
  collectLoans();
  return held;
}

void BallastBackuper::releaseHandle() noexcept {
  ballastStatusRelease(toStatus([&] {
    std::unique_lock lock = enter();
    while (!tags.empty())
      drop(tags.begin()->first);
    hasHandle = false;
  }));
  unreference();
}

void BallastBackuper::unreference() noexcept {
  if (--references > 0)
    return;
  // A backuper that cannot be entered is leaked, since freeing its memory could
  // harm a child of this process, or call CUDA in one.
  BallastStatus *refusal = toStatus([&] { enter(); });
  if (!refusal)
    delete this;
  ballastStatusRelease(refusal);
}

BallastTrack &BallastBackuper::openTrack(const char *name, int64_t bytes,
                                         int64_t elementBytes) {
  if (bytes < 0 || elementBytes < 1 ||
      !std::has_single_bit(size_t(elementBytes)) || bytes % elementBytes != 0)
    fail("tensor ", quote(name), " cannot have ", bytes,
         " bytes in elements of ", elementBytes);
  auto track = std::make_unique<BallastTrack>(BallastTrack{
      .bytes = bytes, .wordBytes = wordBytesFor(elementBytes), .name = name});
  track->versions.reset(bytes);
  const BallastTrack *key = track.get();
  return *tracks.emplace(key, std::move(track)).first->second;
}

void BallastBackuper::closeTracks(Tracks closed) {
  for (BallastTrack *track : closed)
    track->isMarked = true;
  for (auto &[tag, covered] : tags)
    std::erase_if(covered, std::mem_fn(&BallastTrack::isMarked));
  for (BallastTrack *track : closed) {
    while (!track->loans.empty())
      detach(*track->loans.back());
    tracks.erase(track);
  }
  if (!closed.empty())
    trim();
}

void BallastBackuper::trim() noexcept {
  engine.pool.trim();
  copies.trim();
}

std::shared_ptr<TagOp> BallastBackuper::begin(const char *op, int64_t &total) {
  return std::make_shared<TagOp>(op, unnamed, totals, &total, nullptr);
}

Device &BallastBackuper::deviceOf(const BallastTracked &tensor) {
  if (tensor.device < 0)
    return host;
  bool isFirst = gpus.empty();
  Device &gpu = gpus.open(tensor.device);
  if (isFirst)
    memory.pinWith(gpus);
  return gpu;
}

LiveTensor BallastBackuper::describe(BallastTrack &track, void *data,
                                     Device &device) {
  return {.name = &track.name,
          .data = static_cast<std::byte *>(data),
          .bytes = track.bytes,
          .wordBytes = track.wordBytes,
          .allocation = &track,
          .device = &device,
          .versions = &track.versions,
          .holdings = &track.holdings};
}

LiveTensors BallastBackuper::describe(std::span<const BallastTracked> given) {
  LiveTensors tensors;
  tensors.reserve(given.size());
  for (const BallastTracked &tensor : given)
    if (!tensor.isUnchanged)
      tensor.track->versions.markAllWritten();
  for (const BallastTracked &tensor : given)
    tensors.push_back(describe(*tensor.track, tensor.data, deviceOf(tensor)));
  return tensors;
}

Entries &BallastBackuper::valueOf(BallastTrack &track, TagId tag) {
  Entries *value = track.holdings.find(tag);
  if (!value)
    fail("the tag holds no value for tensor ", quote(track.name));
  return *value;
}

void BallastBackuper::forget(TagId tag, Tracks forgotten) noexcept {
  for (BallastTrack *track : forgotten) {
    for (size_t index = track->loans.size(); index-- > 0;)
      if (track->loans[index]->tag == tag)
        detach(*track->loans[index]);
    track->holdings.erase(tag);
  }
  ballastStatusRelease(toStatus([&] {
    std::vector<Holdings *> holdings;
    for (BallastTrack *track : forgotten)
      holdings.push_back(&track->holdings);
    engine.rebase(holdings, /*isEager=*/true);
  }));
}

void BallastBackuper::cover(TagId tag,
                            std::vector<BallastTrack *> covered) noexcept {
  std::vector<BallastTrack *> &held = tags.find(tag)->second;
  if (held == covered)
    return;
  for (BallastTrack *track : covered)
    track->isMarked = true;
  std::erase_if(held, std::mem_fn(&BallastTrack::isMarked));
  for (BallastTrack *track : covered)
    track->isMarked = false;
  forget(tag, held);
  held = std::move(covered);
}

void BallastBackuper::drop(TagId tag, bool keepsMemory) noexcept {
  if (auto dropped = tags.extract(tag)) {
    forget(tag, dropped.mapped());
    if (keepsMemory)
      engine.pool.keepSpares(BallastPlaceHost);
    else
      trim();
  }
}

void BallastBackuper::read(TagId tag, BallastTrack *track, int64_t offset,
                           std::span<std::byte> target) const {
  if (!tracks.contains(track) || offset < 0 ||
      std::ssize(target) > track->bytes - offset)
    fail("the tag does not have the bytes that were asked for");
  const Entries &entries = valueOf(*track, tag);
  std::vector<std::byte> decoded;
  while (!target.empty()) {
    const Entry &entry = *entries[offset / chunkBytes];
    int64_t skip = offset % int64_t(chunkBytes);
    int64_t length = std::min(entry.type.bytes - skip, std::ssize(target));
    if (entry.isDense()) {
      std::memcpy(target.data(), entry.data() + skip, length);
    } else if (length == entry.type.bytes) {
      entry.read(target.data());
    } else {
      decoded.resize(entry.type.bytes);
      entry.read(decoded.data());
      std::memcpy(target.data(), &decoded[skip], length);
    }
    offset += length;
    target = target.subspan(length);
  }
}

/// Runs `op`, and rewords the error of `checksSkipped` for a backuper's user.
template <typename Op>
static void explainUnreportedWrites(Op op) try {
  op();
} catch (const UnreportedWrite &error) {
  fail("tensor ", quote(*error.tensor),
       " was written without a report; pass it to mark_written");
}

void BallastBackuper::backup(TagId tag, std::span<const BallastTracked> given,
                             bool adds) {
  LiveTensors tensors = describe(given);
  leaveToSource(given);
  std::vector<BallastTrack *> covered;
  if (adds && hasTag(tag))
    covered = tags[tag];
  covered.reserve(covered.size() + given.size());
  for (size_t index = 0; index < given.size(); ++index) {
    BallastTrack &track = *covered.emplace_back(given[index].track);
    tensors[index].held = track.holdings.find(tag);
    tensors[index].followed = followedBlocks(track, tag);
  }
  std::vector<BallastLoan *> followers = followersOf(tag);

  bool isEmptyOnFailure = tags.try_emplace(tag).second;
  try {
    explainUnreportedWrites([&] {
      Plan plan;
      engine.planBackup(begin("backup", totals.backupBytes), {tag},
                        std::move(tensors), plan,
                        {.onOverwrite = [&] { isEmptyOnFailure = true; }});
      plan.run(host);
    });
  } catch (...) {
    if (isEmptyOnFailure)
      drop(tag);
    throw;
  }
  cover(tag, std::move(covered));
  show(followers);
}

void BallastBackuper::restore(TagId tag, std::span<BallastTracked> given) {
  for (BallastTracked &tensor : given)
    tensor.isWritten = false;
  LiveTensors tensors = describe(given);
  leaveToSource(given);
  settle(tag);
  for (size_t index = 0; index < given.size(); ++index) {
    BallastTrack &track = *given[index].track;
    BallastTrack &saved = given[index].saved ? *given[index].saved : track;
    if (saved.bytes != track.bytes || saved.wordBytes != track.wordBytes)
      fail("tensor ", quote(track.name), " does not have the size of ",
           quote(saved.name));
    tensors[index].held = &valueOf(saved, tag);
  }
  explainUnreportedWrites([&] {
    Plan plan;
    engine.planRestore(begin("restore", totals.restoreBytes),
                       std::move(tensors), plan,
                       [&](size_t index) { given[index].isWritten = true; });
    plan.run(host);
  });
}

void BallastBackuper::copy(TagId source, TagId target) {
  if (!hasTag(source))
    fail("copy of a tag that holds no backup");
  if (source == target)
    return;
  settle(source);
  std::vector<BallastTrack *> covered = tags[source];
  LiveTensors tensors;
  tensors.reserve(covered.size());
  for (BallastTrack *track : covered)
    tensors.emplace_back(describe(*track, nullptr, host)).held =
        &valueOf(*track, source);
  std::vector<BallastLoan *> followers = followersOf(target);

  bool isNew = tags.try_emplace(target).second;
  try {
    engine.copy(*begin("copy to", totals.copyBytes), tensors, {target});
  } catch (...) {
    if (isNew)
      tags.erase(target);
    throw;
  }
  cover(target, std::move(covered));
  show(followers);
}

void BallastBackuper::hash(std::span<const BallastTracked> given,
                           uint64_t *digests) {
  struct Work {
    std::vector<Bytes> ranges;
    std::vector<size_t> indices;
  };
  PerDevice<Work> work;
  for (size_t index = 0; index < given.size(); ++index) {
    const BallastTracked &tensor = given[index];
    Work &own = work[&deviceOf(tensor)];
    own.ranges.emplace_back(static_cast<const std::byte *>(tensor.data),
                            tensor.track->bytes);
    own.indices.push_back(index);
    engine.hashedBytes += tensor.track->bytes;
  }
  for (auto &[device, own] : work) {
    auto index = own.indices.begin();
    for (Digest digest : device->hash(own.ranges))
      digests[*index++] = digest;
  }
}

BallastBackuperStats BallastBackuper::stats() {
  return {.backupBytes = totals.backupBytes,
          .restoreBytes = totals.restoreBytes,
          .copyBytes = totals.copyBytes,
          .hashedBytes = engine.hashedBytes,
          .heldBytes = engine.pool.heldBytes() +
                       engine.pool.arena(BallastPlaceHost).spareBytes() +
                       copies.spareBytes()};
}
