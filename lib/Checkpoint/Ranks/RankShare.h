//===- RankShare.h - One rank's share of a stored tensor --------*- C++ -*-===//

#ifndef BALLAST_LIB_CHECKPOINT_RANKS_RANKSHARE_H
#define BALLAST_LIB_CHECKPOINT_RANKS_RANKSHARE_H

#include "ballast/Checkpoint/StoredTensor.h"
#include "ballast/Runtime/Distribution.h"

namespace ballast {

/// Returns the part of `whole` in `box`. If the file has the tensor
/// in row-major order, reading the part reads only its own bytes and whatever
/// else their checksums cover. Short rows are the exception: the gaps between
/// them are read too, which is quicker than a read for each.
StoredTensor cutBox(const StoredTensor &whole, const Box &box);
/// Does the same for the share that `rank` holds.
StoredTensor cutShare(const StoredTensor &whole,
                      const Distribution &distribution, int32_t rank);

/// Returns the name under which a verify_only tag saves the digest of this
/// rank's share, such as "w 2:0 #1" for rank 1 when 2 ranks split dimension 0
/// of "w". The name includes the sharding and the rank, since the digest is
/// useless for any other share. A parameter that is not sharded keeps its own
/// name.
std::string nameDigest(const BallastParameterInfo &parameter, int32_t rank);

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_RANKS_RANKSHARE_H
