//===- BufferOrigins.h - Whose memory a buffer may be -----------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_EXPLAIN_BUFFERORIGINS_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_EXPLAIN_BUFFERORIGINS_H

#include "Analysis/Aliases.h"

namespace ballast {

/// Tells for each buffer and reference of a bufferized module whether it may be
/// state, and whether it may be a temporary. It follows buffers through views,
/// control flow and calls. Where several origins meet, one stands for all, and
/// that is one that has to stay in place if any has.
class BufferOrigins {
public:
  /// Storage behind a reference.
  struct State {
    mlir::Value ref;
    /// The parameter, if the reference can name only one or is from a table.
    ParameterOp parameter;
    /// The op whose `ballast.in_place` forbids copies, or the module if
    /// `demandsAll` does. Null if nothing does.
    mlir::Operation *demand;
    /// If `parameter` is the first of a table, how many others follow.
    size_t others = 0;
  };

  /// With `demandsAll`, all storage but that of variables has to stay in place.
  BufferOrigins(mlir::ModuleOp module, bool demandsAll);

  std::optional<State> findState(mlir::Value bufferOrRef) const;
  /// A `memref.alloc` that may have made `buffer`, or null.
  mlir::Operation *findTemporary(mlir::Value buffer) const {
    return temporaries.lookup(buffer);
  }
  /// Whether an op fills `temporary` from the storage of `state`.
  bool isMadeFrom(mlir::Operation *temporary, const State &state) const;
  /// Whether `ref` names all of a storage.
  bool isWhole(mlir::Value ref) const {
    return aliases.knows(ref) && aliases.isWhole(ref);
  }

private:
  void findFlows(mlir::ModuleOp module);
  void spread(mlir::Operation *origin,
              llvm::DenseMap<mlir::Value, mlir::Operation *> &reached) const;
  State describe(mlir::Value ref) const;

  ParameterEffects effects;
  Aliases aliases;
  mlir::Operation *demandOfAll;
  /// For a group of `aliases`, a parameter in it that has `ballast.in_place`.
  llvm::DenseMap<unsigned, mlir::Operation *> demandOfGroup;
  /// For each buffer, those that it becomes.
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value, 1>> flows;
  /// For each buffer, the op that fetched it from a reference, or that made it.
  llvm::DenseMap<mlir::Value, mlir::Operation *> fetches, temporaries;
  /// Each temporary, with the groups that it is filled from.
  llvm::DenseSet<std::pair<mlir::Operation *, unsigned>> fillings;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_EXPLAIN_BUFFERORIGINS_H
