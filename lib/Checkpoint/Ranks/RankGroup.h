//===- RankGroup.h - Ranks that do one job together -------------*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_RANKS_RANKGROUP_H
#define BALLAST_LIB_CHECKPOINT_RANKS_RANKGROUP_H

#include "ballast/Checkpoint/Checkpoint.h"
#include "ballast/Runtime/Ranks.h"

#include <string_view>
#include <vector>

namespace ballast {

/// The ranks that open or save one checkpoint together. Every function is
/// collective: all ranks must call it, in the same order. The default is a
/// group of one process.
struct RankGroup {
  /// Returns the `own` bytes of every rank, in order of rank.
  Result<std::vector<std::string>> gather(std::string_view own) const;
  /// Makes all ranks succeed or fail together. Returns rank 0's result if all
  /// succeeded, and otherwise the failure of the lowest rank that has one. The
  /// message names that rank unless it is 0.
  Result<std::string> agree(const Result<std::string> &own) const;
  Result<> agree(const Result<> &own) const;

  /// Fails on all ranks as `agree` does, or returns the `own` items of every
  /// rank. All must have equally many.
  template <typename Item>
  Result<std::vector<std::vector<Item>>>
  gatherItems(const Result<> &outcome, const std::vector<Item> &own) const {
    size_t bytes = own.size() * sizeof(Item);
    Result<> agreed = agree(outcome);
    Result<std::vector<std::string>> all =
        agreed ? gather({reinterpret_cast<const char *>(own.data()), bytes})
               : agreed.failure();
    if (!all)
      return all.failure();
    std::vector<std::vector<Item>> items(all->size(), own);
    for (auto into = items.begin(); const std::string &theirs : *all) {
      if (theirs.size() != bytes)
        return Failure{"the ranks differ in their parameters or backups"};
      theirs.copy(reinterpret_cast<char *>(into++->data()), bytes);
    }
    return items;
  }
  /// As `BallastRanks::exchange`. Only the peers of these messages take part.
  Result<> exchange(std::span<const BallastMessage> sends,
                    std::span<const BallastMessage> receives) const;

  /// Like `openCheckpoint`, but all ranks get the same checkpoint even if a
  /// save is replacing it.
  Result<Checkpoint> open(const std::string &path,
                          const OpenOptions &options = {}) const;

  BallastRanks ranks = {0, 1, 0, nullptr, nullptr};
  int32_t channel = BallastSaveChannel;
};

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_RANKS_RANKGROUP_H
