//===- Runs.h - Updates that differ only in their parameters ----*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_REPEATS_RUNS_H
#define BALLAST_LIB_TRANSFORMS_REPEATS_RUNS_H

#include "Stretches.h"

#include "mlir/IR/SymbolTable.h"

namespace ballast {

/// Ops of a stretch on which no other op depends, apart from the collectors. So
/// they may run together at any later point before the collectors.
struct Update {
  llvm::SmallVector<mlir::Operation *> ops;
  /// The parameters that the ops name, in the order of their first mention.
  llvm::SmallVector<ParameterOp> parameters;
  /// The results that collectors use. `canFillSlot` holds for their ops.
  llvm::SmallVector<mlir::Value, 1> numbers;
};

/// Updates that are equal but for their parameters, and in the order of their
/// last ops. A run has at least two.
using Run = llvm::SmallVector<Update, 0>;

/// Finds the runs of at least `least` updates, in the order of their last ops.
llvm::SmallVector<Run> findRuns(const Stretch &stretch, unsigned least,
                                const mlir::SymbolTable &symbols);

/// A description of ops that is equal for two lists of ops if they do the same.
/// It holds uniqued names, attributes and types, and numbers in place of the
/// values and parameters that may differ.
class Signature {
public:
  explicit Signature(const mlir::SymbolTable &symbols) : symbols(symbols) {}

  /// Lets `value` differ: it is described only by its type and by the order of
  /// these calls. Any other value from outside the ops has to be the same, or
  /// come from an equal leaf.
  void define(mlir::Value value);
  void add(mlir::Operation *op);
  void addUse(mlir::Value value);

  llvm::SmallVector<uintptr_t, 0> words;
  llvm::SetVector<ParameterOp> parameters;

private:
  enum class Source : uint8_t { Defined, Parameter, Leaf, Outside };
  void add(Source source) { words.push_back(uintptr_t(source)); }
  void add(const void *uniqued) {
    words.push_back(reinterpret_cast<uintptr_t>(uniqued));
  }
  void addKind(mlir::Operation *op);

  const mlir::SymbolTable &symbols;
  llvm::DenseMap<mlir::Value, unsigned> numbers;
  llvm::SmallDenseMap<mlir::Operation *, unsigned, 8> numbersOfParameters;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_REPEATS_RUNS_H
