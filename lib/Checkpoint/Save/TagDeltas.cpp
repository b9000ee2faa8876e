//===- TagDeltas.cpp - Saving a tag as differences ------------------------===//
//
// A tag's tensor is compared with the tensors of that name in the checkpoint
// and in the last few tags, on a few small samples. It is then encoded in full
// against the closest one:
//
//   the checkpoint   actor        old          ref
//   dense   <-----   equal   <-   delta   <-   delta
//
// Only values are compared, so this works alike for a store, a backuper and a
// file that is converted, wherever and however each keeps its tags.
//
// Each rank samples and encodes what it holds. The ranks meet twice for a whole
// tag: to add up their samples, and to learn where each one's pieces go. A
// file's header has the sizes, so a tag's deltas are in memory until it is
// written.
//
//===----------------------------------------------------------------------===//

#include "TagDeltas.h"

#include "Checkpoint/Formats/Safetensors/Deltas.h"
#include "Checkpoint/Formats/Safetensors/Header.h"
#include "Checkpoint/Ranks/Distributed.h"
#include "Support/Hash.h"

#include <algorithm>
#include <array>

using namespace ballast;

static constexpr size_t maxTagsTried = 4;
static constexpr int64_t sampleCount = 4, sampleBytes = 16 << 10;
/// A delta's annotation takes about this much of the header.
static constexpr int64_t annotationBytes = 48;

/// A delta is slower to read than dense bytes, so it has to save a good part.
static bool isWorthIt(int64_t deltaBytes, int64_t denseBytes) {
  return deltaBytes <= denseBytes / 4 * 3;
}

namespace {
/// Encodes ranges of a tensor against the same ranges of a base.
class Encoder {
public:
  Encoder(const StoredTensor &tensor, const StoredTensor &base)
      : element(tensor.element),
        readers{TensorReader(tensor), TensorReader(base)} {}

  Result<> add(int64_t start, int64_t end) {
    for (int64_t length = 0; start < end; start += length) {
      length = std::min<int64_t>(chunkBytes, end - start);
      for (size_t side : {0, 1}) {
        buffers[side].resize(length);
        if (Result<> read = readers[side].read(start, buffers[side]); !read)
          return read;
      }
      DeltaPiece piece = encodePiece(buffers[0], buffers[1], element, data);
      table.append(reinterpret_cast<const char *>(&piece), sizeof(piece));
    }
    return {};
  }
  Result<> confirm() const {
    Result<> intact = readers[0].confirm();
    return intact ? readers[1].confirm() : intact;
  }

  std::string table, data;

private:
  BallastElement element;
  std::array<TensorReader, 2> readers;
  std::array<std::vector<std::byte>, 2> buffers;
};

/// The sizes of some samples, as they are and as deltas.
struct Sample {
  int64_t denseBytes, deltaBytes;
};

/// One rank's pieces of a delta, which begin at the byte `start` of the tensor.
struct Pieces {
  int64_t start, tableBytes, dataBytes;
};
} // namespace

static const StoredTensor &shareOf(const StoredTensor *tensor) {
  const DistributedStorage *distributed = DistributedStorage::of(*tensor);
  return distributed ? distributed->share : *tensor;
}

static Result<Sample> takeSample(const StoredTensor &tensor,
                                 const StoredTensor &base) {
  Encoder encoder(tensor, base);
  int64_t bytes = tensor.bytes(), denseBytes = 0;
  int64_t slots = (bytes + sampleBytes - 1) / sampleBytes;
  int64_t count = std::min(sampleCount, slots);
  for (int64_t index = 0; index < count; ++index) {
    int64_t start = (2 * index + 1) * slots / (2 * count) * sampleBytes;
    int64_t end = std::min(start + sampleBytes, bytes);
    if (Result<> added = encoder.add(start, end); !added)
      return added.failure();
    denseBytes += end - start;
  }
  return Sample{denseBytes, std::ssize(encoder.data)};
}

int TagDeltas::depthOf(size_t source, const std::string &name) const {
  auto found = depths[source].find(name);
  return found == depths[source].end() ? 0 : found->second;
}

std::vector<TagDeltas::Base>
TagDeltas::listBases(const StoredTensor &tensor) const {
  std::vector<Base> bases;
  const DistributedStorage *ours = DistributedStorage::of(tensor);
  auto consider = [&](size_t source, const Checkpoint &values) {
    const StoredTensor *base = values.find(tensor.name);
    if (!base || !base->data.storage || base->element != tensor.element ||
        base->shape != tensor.shape ||
        depthOf(source, tensor.name) == maxDeltaDepth)
      return;
    const DistributedStorage *theirs = DistributedStorage::of(*base);
    if (ours && theirs ? ours->isSplitLike(*theirs) : ours == theirs)
      bases.push_back({source, base});
  };
  consider(0, checkpoint);
  for (size_t source = depths.size() - 1;
       source > 0 && bases.size() <= maxTagsTried; --source)
    consider(source, checkpoint.tags[source - 1].values);
  return bases;
}

Result<> TagDeltas::chooseBases(std::vector<Job> &jobs) const {
  Result<> outcome;
  std::vector<Sample> own;
  for (const auto &[placement, bases] : jobs) {
    for (const Base &base : bases) {
      Result<Sample> sample =
          takeSample(shareOf(placement->tensor), shareOf(base.tensor));
      if (outcome && !sample)
        outcome = sample.failure();
      own.push_back(sample ? *sample : Sample());
    }
  }
  auto all = group.gatherItems(outcome, own);
  if (!all)
    return all.failure();

  size_t next = 0;
  for (auto &[placement, bases] : jobs) {
    std::optional<int64_t> least;
    for (const Base &base : std::exchange(bases, {})) {
      Sample sum{};
      for (const std::vector<Sample> &theirs : *all) {
        sum.denseBytes += theirs[next].denseBytes;
        sum.deltaBytes += theirs[next].deltaBytes;
      }
      ++next;
      if (least ? sum.deltaBytes < *least
                : isWorthIt(sum.deltaBytes, sum.denseBytes)) {
        least = sum.deltaBytes;
        bases = {base};
      }
    }
  }
  std::erase_if(jobs, [](const Job &job) { return job.bases.empty(); });
  return {};
}

/// Collective. Encodes this rank's range of a tensor into `table` and `data`,
/// and returns where that range starts. The `turn` spreads the work on small
/// tensors that every rank has.
static Result<int64_t> encodeOwnRange(const RankGroup &group,
                                      const StoredTensor &tensor,
                                      const StoredTensor &base, size_t turn,
                                      std::string &table, std::string &data) {
  auto encode = [&](const StoredTensor &ours, const StoredTensor &theirs,
                    int64_t start, int64_t end) {
    Encoder encoder(ours, theirs);
    Result<> done = encoder.add(start, end);
    table = std::move(encoder.table);
    data = std::move(encoder.data);
    data.shrink_to_fit();
    return done && start < end ? encoder.confirm() : done;
  };
  if (const DistributedStorage *distributed = DistributedStorage::of(tensor)) {
    Result<OwnRange> ours = distributed->takeRange(group, tensor);
    Result<OwnRange> theirs =
        DistributedStorage::of(base)->takeRange(group, base);
    if (!ours || !theirs)
      return (ours ? theirs : ours).failure();
    Result<> done =
        encode(ours->values, theirs->values, 0, ours->values.bytes());
    return done ? Result<int64_t>(ours->start) : done.failure();
  }
  int64_t count = group.ranks.count, bytes = tensor.bytes();
  int64_t slot = (group.ranks.rank + int64_t(turn)) % count;
  auto boundary = [&](int64_t index) {
    constexpr auto step = int64_t(chunkBytes);
    return std::min(bytes, (bytes + step - 1) / step * index / count * step);
  };
  Result<> done = encode(tensor, base, boundary(slot), boundary(slot + 1));
  return done ? Result<int64_t>(boundary(slot)) : done.failure();
}

Result<> TagDeltas::encode(std::span<const Job> jobs) const {
  Result<> outcome;
  std::vector<Pieces> own;
  std::vector<std::array<std::string, 2>> encoded(jobs.size());
  for (size_t index = 0; index < jobs.size(); ++index) {
    auto &[table, data] = encoded[index];
    Result<int64_t> start =
        encodeOwnRange(group, *jobs[index].placement->tensor,
                       *jobs[index].bases[0].tensor, index, table, data);
    if (outcome && !start)
      outcome = start.failure();
    own.push_back({start ? *start : 0, std::ssize(table), std::ssize(data)});
  }
  auto all = group.gatherItems(outcome, own);
  if (!all)
    return all.failure();

  for (size_t index = 0; index < jobs.size(); ++index) {
    Pieces total{}, before{};
    for (const std::vector<Pieces> &theirs : *all) {
      const auto &[start, tableBytes, dataBytes] = theirs[index];
      total.tableBytes += tableBytes;
      total.dataBytes += dataBytes;
      if (start < own[index].start) {
        before.tableBytes += tableBytes;
        before.dataBytes += dataBytes;
      }
    }
    Placement &placement = *jobs[index].placement;
    int64_t bytes = total.tableBytes + total.dataBytes;
    auto [table, data] = std::move(encoded[index]);
    if (total.dataBytes == 0) {
      placement = {placement.tensor, Placement::Kind::Inherited};
    } else if (isWorthIt(bytes + annotationBytes, placement.tensor->bytes())) {
      placement = {
          placement.tensor, Placement::Kind::Delta, BallastElementU8, {bytes}};
      placement.pieces = total.tableBytes / int64_t(sizeof(DeltaPiece));
      placement.ownBytes.emplace_back(before.tableBytes, std::move(table));
      placement.ownBytes.emplace_back(total.tableBytes + before.dataBytes,
                                      std::move(data));
    } else {
      continue;
    }
    if (size_t source = jobs[index].bases[0].source; source > 0)
      placement.origin = checkpoint.tags[source - 1].name;
  }
  return {};
}

Result<> TagDeltas::shrink(std::span<Placement> placements) {
  // Packing drops bits, so a packed base would not read back as it is here.
  std::vector<Job> jobs;
  for (Placement &placement : placements)
    if (placement.kind == Placement::Kind::Written &&
        placement.tensor->bytes() > 0 &&
        packedBitsOf(placement.tensor->element) == 0)
      jobs.push_back({&placement, listBases(*placement.tensor)});
  Result<> done = chooseBases(jobs);
  if (done)
    done = encode(jobs);
  if (!done)
    return done;

  std::map<std::optional<std::string>, size_t> sources;
  for (size_t source = 1; source < depths.size(); ++source)
    sources[checkpoint.tags[source - 1].name] = source;
  std::map<std::string, int> &own = depths.emplace_back();
  for (const Placement &placement : placements) {
    const std::string &name = placement.tensor->name;
    if (int depth = depthOf(sources[placement.origin], name) +
                    (placement.kind == Placement::Kind::Delta))
      own[name] = depth;
  }
  // A tie has the data of the tensor that it is tied to.
  for (const Placement &placement : placements)
    if (const auto &tie = placement.tensor->sharing;
        tie && placement.kind == Placement::Kind::Described)
      own[placement.tensor->name] = depthOf(depths.size() - 1, tie->base);
  return {};
}
