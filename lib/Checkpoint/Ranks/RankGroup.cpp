//===- RankGroup.cpp - Ranks that do one job together ---------------------===//

#include "RankGroup.h"

#include "Checkpoint/Formats/Folder.h"
#include "Checkpoint/Formats/Safetensors/Index.h"
#include "Runtime/API/AsResult.h"
#include "Support/Escape.h"

#include <algorithm>
#include <sys/stat.h>

using namespace ballast;

/// Sends `own` to every other rank, and receives from each into the pointer and
/// size that `roomFor(peer)` returns.
template <typename RoomFor>
static Result<> exchangeWithAll(const RankGroup &group, std::string_view own,
                                RoomFor roomFor) {
  const BallastRanks &ranks = group.ranks;
  std::vector<BallastMessage> sends, receives;
  for (int32_t peer = 0; peer < ranks.count; ++peer) {
    if (peer == ranks.rank)
      continue;
    if (!own.empty())
      sends.push_back({peer, const_cast<char *>(own.data()), std::ssize(own)});
    if (auto [data, bytes] = roomFor(peer); bytes != 0)
      receives.push_back({peer, data, int64_t(bytes)});
  }
  return group.exchange(sends, receives);
}

Result<> RankGroup::exchange(std::span<const BallastMessage> sends,
                             std::span<const BallastMessage> receives) const {
  if (sends.empty() && receives.empty())
    return {};
  return asResult(ranks.exchange(ranks.context, channel, sends.data(),
                                 int32_t(sends.size()), receives.data(),
                                 int32_t(receives.size())));
}

Result<std::vector<std::string>> RankGroup::gather(std::string_view own) const {
  std::vector<uint64_t> sizes(ranks.count, own.size());
  std::vector<std::string> all(ranks.count);
  all[ranks.rank] = own;
  Result<> done = exchangeWithAll(
      *this,
      {reinterpret_cast<const char *>(&sizes[ranks.rank]), sizeof(uint64_t)},
      [&](int32_t peer) { return std::pair(&sizes[peer], sizeof(uint64_t)); });
  if (done)
    done = exchangeWithAll(*this, own, [&](int32_t peer) {
      all[peer].resize(sizes[peer]);
      return std::pair(all[peer].data(), sizes[peer]);
    });
  if (!done)
    return done.failure();
  return all;
}

Result<std::string> RankGroup::agree(const Result<std::string> &own) const {
  Result<std::vector<std::string>> all =
      gather(own ? "+" + *own : "-" + own.error());
  if (!all)
    return all.failure();
  for (size_t rank = 0; rank < all->size(); ++rank)
    if (const std::string &word = (*all)[rank]; word.front() == '-')
      return Failure{word.substr(1) +
                     (rank == 0 ? "" : ", on rank " + std::to_string(rank))};
  return all->front().substr(1);
}

Result<> RankGroup::agree(const Result<> &own) const {
  Result<std::string> all =
      agree(own ? Result<std::string>(std::string()) : own.failure());
  return all ? Result<>() : all.failure();
}

/// Returns a fingerprint that changes whenever a save commits to the path
/// `given`.
static std::string describeHeads(const std::string &given) {
  std::string path = withoutIndexSuffix(given);
  std::string description;
  for (const std::string &file :
       {path, path + "/" + std::string(defaultFileName)})
    for (const std::string &head : {file, file + std::string(indexSuffix)})
      if (struct stat status;
          ::stat(head.c_str(), &status) == 0 && S_ISREG(status.st_mode))
        description += std::to_string(status.st_ino) + " " +
                       std::to_string(status.st_ctim.tv_sec) + "." +
                       std::to_string(status.st_ctim.tv_nsec) + " ";
  return description;
}

/// Each machine may have its own copy of the files, so ranks cannot compare
/// their fingerprints with each other. Instead, each rank checks that its own
/// head did not change while the ranks were opening. If any head changed, all
/// ranks try again.
Result<Checkpoint> RankGroup::open(const std::string &path,
                                   const OpenOptions &options) const {
  if (ranks.count == 1)
    return openCheckpoint(path, options);
  constexpr int maxTries = 1000;
  for (int tries = 0; tries < maxTries; ++tries) {
    std::string before = describeHeads(path);
    Result<> met = agree(Result<>());
    Result<Checkpoint> checkpoint = openCheckpoint(path, options);
    Result<> opened =
        met ? agree(checkpoint ? met : checkpoint.failure()) : met;
    Result<std::vector<std::string>> changes =
        gather(describeHeads(path) == before ? "" : "changed");
    if (!changes)
      return changes.failure();
    if (std::ranges::all_of(*changes, &std::string::empty))
      return opened ? std::move(checkpoint) : opened.failure();
  }
  return Failure{"cannot open " + quoteText(path) +
                 ": it was replaced each time that the ranks tried"};
}
