//===- Roots.h - The storages that can become values ------------*- C++ -*-===//

#ifndef BALLAST_ANALYSIS_ROOTS_H
#define BALLAST_ANALYSIS_ROOTS_H

#include "ballast/Analysis/ParameterEffects.h"

#include "llvm/ADT/SetVector.h"

namespace ballast {

/// Regions may nest this deep in a module.
constexpr unsigned kMaxRegionNesting = 1000;

/// Reports an error if regions nest deeper than that. Does not recurse.
mlir::LogicalResult verifyNesting(mlir::Operation *op);

/// A storage, as one function sees it.
struct Root {
  /// The variable or reference argument, or each `get` of the parameter.
  llvm::SmallVector<mlir::Value, 1> refs;
  /// The parameter's number, if it is one.
  std::optional<unsigned> parameter;
  /// Whether the function itself writes it.
  bool written = false;
  /// The op that keeps it in memory, or null if it can become values.
  mlir::Operation *obstacle = nullptr;

  bool isVariable() const { return refs.front().getDefiningOp<VarOp>(); }
};

/// The roots of one function, and where they change. A root can become values
/// if its references are only viewed and accessed, and nothing but `scf.if`,
/// `scf.for` and `scf.while` lies between those accesses and the block in which
/// the storage comes to be.
///
/// The arguments of a function that the module calls are not roots. Whatever
/// they name has escaped in the caller, and so is in memory everywhere.
class Roots {
public:
  Roots(mlir::FunctionOpInterface function, const ParameterEffects &effects);

  llvm::ArrayRef<Root> getRoots() const { return roots; }

  /// The root behind a reference or view, if that root can become values.
  std::optional<unsigned> lookup(mlir::Value ref) const;

  /// Whether values can be carried through the regions of `op`.
  static bool isStructured(mlir::Operation *op);

  /// The resolvable roots from outside a structured op that may change in it.
  llvm::ArrayRef<unsigned> getChanged(mlir::Operation *op) const;

  struct Touched {
    llvm::SmallVector<unsigned> read;
    llvm::SmallVector<unsigned> written;
  };
  /// The resolvable parameters that `op` touches in memory: as a tag op, as a
  /// call, or by holding those in its regions.
  Touched getTouched(mlir::Operation *op) const;

private:
  void findRoots(mlir::FunctionOpInterface function);
  void findObstacle(Root &root, mlir::Block *entry);
  void findChanges(mlir::Block &block);
  void noteChange(unsigned root, mlir::Operation *at);
  mlir::Block *findOutermostBlock(mlir::Block *block);

  const ParameterEffects &effects;
  llvm::SmallVector<Root> roots;
  llvm::DenseMap<mlir::Value, unsigned> resolvable;
  llvm::DenseMap<unsigned, unsigned> rootOfParameter;
  llvm::DenseMap<mlir::Operation *, llvm::SetVector<unsigned>> changed;
  llvm::DenseMap<mlir::Block *, mlir::Block *> outermostBlocks;
};

} // namespace ballast

#endif // BALLAST_ANALYSIS_ROOTS_H
