//===- Compute.h - Ops on the parts of tensors ------------------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_PARTITION_COMPUTE_H
#define BALLAST_LIB_TRANSFORMS_PARTITION_COMPUTE_H

#include "Parts.h"

namespace ballast {

/// Lets each rank compute a part of `op`. Returns false, with nothing changed,
/// for an op that needs its operands whole.
bool partitionCompute(Parts &parts, mlir::Operation *op);

/// These carry a sharding through a view of a tensor or of a reference. An axis
/// that they cannot carry is replicated.
ShardingAttr shardSlice(const Parts &parts,
                        mlir::OffsetSizeAndStrideOpInterface slice,
                        mlir::Value source, ShardingAttr sharding,
                        const llvm::SmallBitVector &dropped);
ShardingAttr shardReshape(const Grids &grids, llvm::ArrayRef<int64_t> from,
                          llvm::ArrayRef<int64_t> to, ShardingAttr sharding);

/// Gives a slice the sizes of the part in the dimensions that `sharding`
/// splits.
template <typename SliceLike>
void resizeSlice(const Grids &grids, SliceLike slice, ShardingAttr sharding) {
  slice.setStaticSizes(grids.getBox(slice.getStaticSizes(), sharding).sizes);
}

/// How many axes `sharding` does not replicate on.
inline int64_t countPlaced(ShardingAttr sharding) {
  return !sharding ? 0
                   : llvm::count_if(sharding.getPlacements(), [](int64_t each) {
                       return each != BallastReplicate;
                     });
}

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_PARTITION_COMPUTE_H
