//===- Team.cpp - Ranks that do one job together --------------------------===//

#include "ballast/Checkpoint/Team.h"

using namespace ballast;

/// Sends `own` to each other rank. `roomFor` is where a rank's bytes go.
template <typename RoomFor>
static Result<> exchangeWithAll(const Team &team, std::string_view own,
                                RoomFor roomFor) {
  const BallastRanks &ranks = team.ranks;
  std::vector<BallastMessage> sends, receives;
  for (int32_t peer = 0; peer < ranks.count; ++peer) {
    if (peer == ranks.rank)
      continue;
    if (!own.empty())
      sends.push_back({peer, const_cast<char *>(own.data()), std::ssize(own)});
    if (auto [data, bytes] = roomFor(peer); bytes != 0)
      receives.push_back({peer, data, int64_t(bytes)});
  }
  if (sends.empty() && receives.empty())
    return {};
  return asResult(ranks.exchange(ranks.context, team.channel, sends.data(),
                                 int32_t(sends.size()), receives.data(),
                                 int32_t(receives.size())));
}

Result<std::vector<std::string>> Team::gather(std::string_view own) const {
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

Result<std::string> Team::agree(const Result<std::string> &own) const {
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

Result<> Team::agree(const Result<> &own) const {
  Result<std::string> all =
      agree(own ? Result<std::string>(std::string()) : own.failure());
  return all ? Result<>() : all.failure();
}
