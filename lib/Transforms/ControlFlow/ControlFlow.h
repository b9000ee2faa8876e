//===- ControlFlow.h - Rewrites of branches and loops -----------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_CONTROLFLOW_CONTROLFLOW_H
#define BALLAST_LIB_TRANSFORMS_CONTROLFLOW_CONTROLFLOW_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

namespace ballast {

/// The default of `max-blocks` for `ballast-structure-control-flow`.
constexpr unsigned kMaxLiftedBlocks = 16;

/// Does what `ballast-structure-control-flow` does, for a pass that needs it as
/// one step. That pass has to depend on the same dialects, which
/// `createStructureControlFlow()->getDependentDialects` lists.
mlir::LogicalResult structureControlFlow(mlir::ModuleOp module,
                                         unsigned maxBlocks = kMaxLiftedBlocks);

/// If `region` has more than `maxBlocks` blocks, moves them into a sequence of
/// `scf.execute_region` ops with at most that many each, not counting those for
/// entering and leaving. All blocks have to be reachable.
void cutLongGraph(mlir::Region &region, unsigned maxBlocks);

/// Builds a value for a path on which nothing reads it. Bufferization copies
/// and frees even an unused tensor, so that is a `tensor.empty` and not poison.
mlir::Value buildPlaceholder(mlir::OpBuilder &builder, mlir::Location loc,
                             mlir::Type type);

/// If `op` is an `scf.index_switch`, or a `cf.switch` on more than 32 bits,
/// renumbers its cases 0, 1, 2... and makes its key the position of the case
/// that matches. Upstream's lowering compares only the low 32 bits of a key.
void numberCases(mlir::Operation *op);

/// Turns each `scf.index_switch` that has tensor results into a balanced tree
/// of `scf.if`, which more back ends accept.
void replaceSwitchesOfTensors(mlir::ModuleOp module);

/// Makes each `scf.while` under `root` carry a tensor once, where lifting gave
/// it one for the next iteration and one for the exit. `placeholders` are the
/// tensors that lifting made to stand for undefined values.
void mergePlaceholders(mlir::Operation *root,
                       const llvm::DenseSet<mlir::Value> &placeholders);

/// Inlines `block` in place of its parent op. The values that the block yields
/// replace the op's results.
void replaceWithBlock(mlir::Block &block);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_CONTROLFLOW_CONTROLFLOW_H
