//===- SharedOutputs.cpp - The outputs of an scf.forall -------------------===//

#include "SharedOutputs.h"

#include "Transforms/Support/TiledLoops.h"

using namespace mlir;
using namespace ballast;
using tensor::ParallelInsertSliceOp;

bool ballast::receivesTile(OpOperand &use) {
  auto insert = dyn_cast<ParallelInsertSliceOp>(use.getOwner());
  return insert && &use == &insert.getDestMutable();
}

SmallVector<ParallelInsertSliceOp, 1> ballast::findTiles(Value output) {
  SmallVector<ParallelInsertSliceOp, 1> tiles;
  for (OpOperand &use : output.getUses())
    if (receivesTile(use))
      tiles.push_back(cast<ParallelInsertSliceOp>(use.getOwner()));
  return tiles;
}

/// Whether `read` has the same range as `tile` in every dimension in which that
/// range depends on the iteration. The tiles of two iterations do not overlap,
/// so they lie apart in one of those dimensions. Such a read therefore misses
/// the tiles of all other iterations.
static bool movesWith(const Ranges &read, ParallelInsertSliceOp tile) {
  auto loop = tile->getParentOfType<scf::ForallOp>();
  auto isFixed = [&](OpFoldResult index) {
    return getConstantIntValue(index) ||
           loop.isDefinedOutsideOfLoop(cast<Value>(index));
  };
  Ranges written = *getWrittenTile(tile.getDestMutable());
  return llvm::all_of(llvm::zip_equal(written, read), [&](auto dim) {
    auto [own, other] = dim;
    std::array range = {own.offset, own.size, own.stride};
    return llvm::all_of(range, isFixed) ||
           isEqualConstantIntOrValueArray(
               range, {other.offset, other.size, other.stride});
  });
}

bool ballast::missesOtherTiles(OpOperand &read, Value output) {
  SmallVector<ParallelInsertSliceOp, 1> tiles = findTiles(output);
  std::optional<Ranges> elements = getReadTile(read);
  // If no tile is inserted into the output, no use in the body would tell the
  // analysis that the output's elements are needed after the loop, and a slice
  // of the output could be overwritten.
  if (tiles.empty() || !elements)
    return false;
  auto slice = dyn_cast<tensor::ExtractSliceOp>(read.getOwner());
  auto isRead = [&](ParallelInsertSliceOp tile) {
    return slice && slice.isSameAs(tile, isEqualConstantIntOrValue);
  };
  return llvm::any_of(tiles, isRead) ||
         llvm::all_of(tiles, [&](ParallelInsertSliceOp tile) {
           return movesWith(*elements, tile);
         });
}

void ballast::readOtherTilesOutside(scf::ForallOp loop) {
  for (auto [output, init] :
       llvm::zip_equal(loop.getRegionIterArgs(), loop.getOutputs()))
    output.replaceUsesWithIf(init, [&](OpOperand &use) {
      return !receivesTile(use) && !missesOtherTiles(use, output);
    });
}
