//===- BufferOrigins.h - Whose memory a buffer may be -----------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_EXPLAIN_BUFFERORIGINS_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_EXPLAIN_BUFFERORIGINS_H

#include "ballast/IR/Dialect.h"

#include "mlir/IR/BuiltinOps.h"

namespace ballast {

/// Tells for each buffer and reference of a bufferized module whether it may be
/// state, and whether it may be a temporary. It follows them through views,
/// control flow and calls. Where several origins meet, one stands for all, and
/// that is one that has to stay in place if any has.
class BufferOrigins {
public:
  /// Storage behind a reference.
  struct State {
    /// The reference to all of it.
    mlir::Value whole;
    /// Its parameter, if any, and whether it may be another storage instead.
    ParameterOp parameter;
    bool isOneOfSeveral;
    /// The op whose `ballast.in_place` forbids copies, or the module if
    /// `demandsAll` does. Null if nothing does.
    mlir::Operation *demand;
  };

  /// With `demandsAll`, all storage but that of variables has to stay in place.
  BufferOrigins(mlir::ModuleOp module, bool demandsAll);

  std::optional<State> findState(mlir::Value bufferOrRef) const;
  /// A `memref.alloc` that may have made `buffer`, or null.
  mlir::Operation *findTemporary(mlir::Value buffer) const {
    mlir::Value made = temporaries.lookup(buffer);
    return made ? made.getDefiningOp() : nullptr;
  }
  /// Whether `temporary` is computed from the elements of `state`: directly, or
  /// through other temporaries of its own size.
  bool isMadeFrom(mlir::Operation *temporary, const State &state) const;
  /// Whether `ref` may be a view, and not a whole storage.
  bool mayBeView(mlir::Value ref) const { return views.contains(ref); }

private:
  /// For each value, the one that it may stem from.
  using Origins = llvm::DenseMap<mlir::Value, mlir::Value>;

  void findFlows(mlir::ModuleOp module);
  void spread(mlir::Value origin, Origins &reached);
  void findStorages(mlir::ModuleOp module);
  void noteFilling(mlir::Value source, mlir::Value target, bool isCopy);
  ParameterOp findParameter(mlir::Value whole) const;

  mlir::SymbolTable symbols;
  mlir::Operation *demandOfAll;
  /// For each buffer or reference, those that it becomes.
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value, 1>> flows;
  /// What stems from a whole storage, from a place where two of those meet,
  /// from a view, from the buffer of a write with `ballast.in_place`, and from
  /// an allocation.
  Origins storages, meetings, views, demandedWrites, temporaries;
  /// Each temporary with the storages that it is computed from directly, and
  /// those of which it is an image, having the size of what was read there.
  llvm::DenseSet<std::pair<mlir::Operation *, mlir::Value>> fillings;
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<mlir::Value, 2>> images;
};

/// Whether values of the two shaped types may have equally many elements. A
/// dynamic size counts as equal only to a dynamic size in its own place.
bool mayBeAsLarge(mlir::ShapedType lhs, mlir::ShapedType rhs);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_EXPLAIN_BUFFERORIGINS_H
