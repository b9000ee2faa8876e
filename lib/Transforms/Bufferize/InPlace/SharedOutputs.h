//===- SharedOutputs.h - The outputs of an scf.forall -----------*- C++ -*-===//
//
// The iterations of an `scf.forall` all write to one buffer for each of its
// shared outputs. Each iteration inserts its tiles with
// `tensor.parallel_insert_slice`, and yet has to read the output as it was
// before the loop, whatever the other iterations have done.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_SHAREDOUTPUTS_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_SHAREDOUTPUTS_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace ballast {

/// Whether `use` is the destination of a `tensor.parallel_insert_slice`.
bool receivesTile(mlir::OpOperand &use);

/// The insertions into a shared output, in no particular order.
llvm::SmallVector<mlir::tensor::ParallelInsertSliceOp, 1>
findTiles(mlir::Value output);

/// Whether `read`, in the loop of the shared `output`, takes only elements that
/// no other iteration inserts there.
bool missesOtherTiles(mlir::OpOperand &read, mlir::Value output);

/// Makes each read of a shared output that may overlap the tile of another
/// iteration read the loop's initial value instead. The in-place analysis then
/// sees that this value is needed during the loop, and copies it.
void readOtherTilesOutside(mlir::scf::ForallOp loop);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_INPLACE_SHAREDOUTPUTS_H
