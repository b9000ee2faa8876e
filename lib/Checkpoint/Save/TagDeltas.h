//===- TagDeltas.h - Saving a tag as differences ----------------*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_SAVE_TAGDELTAS_H
#define BALLAST_LIB_CHECKPOINT_SAVE_TAGDELTAS_H

#include "Checkpoint/Formats/Safetensors/Annotations.h"
#include "Checkpoint/Ranks/RankGroup.h"

namespace ballast {

/// Finds, for the tags of one checkpoint in turn, the tensors that differ
/// little or not at all from those that are saved before them.
class TagDeltas {
public:
  TagDeltas(const RankGroup &group, const Checkpoint &checkpoint)
      : group(group), checkpoint(checkpoint) {}

  /// Collective, and all ranks get the same result. Takes the placements of the
  /// next tag, and turns `Written` ones into `Inherited` ones or deltas.
  Result<> shrink(std::span<Placement> placements);

private:
  /// A tensor that may serve as a base. `source` is 0 for the checkpoint's own
  /// tensors, and 1 more than its index for a tag.
  struct Base {
    size_t source;
    const StoredTensor *tensor;
  };
  struct Job {
    Placement *placement;
    /// After `chooseBases`, only the best one is left.
    std::vector<Base> bases;
  };

  std::vector<Base> listBases(const StoredTensor &tensor) const;
  /// Drops the jobs for which no base is close enough.
  Result<> chooseBases(std::vector<Job> &jobs) const;
  Result<> encode(std::span<const Job> jobs) const;
  /// Returns how many deltas lie between a tensor and its dense base.
  int depthOf(size_t source, const std::string &name) const;

  const RankGroup &group;
  const Checkpoint &checkpoint;
  /// The depths that are not 0, for each source so far.
  std::vector<std::map<std::string, int>> depths{1};
};

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_SAVE_TAGDELTAS_H
