//===- Storages.h - Accesses through choices, in one function ---*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_RESOLVE_STORAGES_H
#define BALLAST_LIB_TRANSFORMS_RESOLVE_STORAGES_H

#include "Analysis/Roots.h"
#include "Transforms/Support/Layout.h"

#include <deque>

namespace ballast {

/// A choice is a resolved reference, expressed in plain values. It has an
/// option for each root that the reference may name, with its layout in that
/// root, and a selector that tells at run time which option applies.
struct Choice {
  struct Option {
    unsigned root;
    Layout layout;
  };

  /// Builds the condition that `root` is the chosen one. Returns null, which
  /// stands for true, if it is the only option.
  mlir::Value isChosen(const IndexMath &math, unsigned root) const;

  Sizes sizes;
  /// The number of the chosen root, if there are several.
  mlir::Value selector = {};
  llvm::SmallVector<Option, 1> options = {};
  /// Whether this is the reference that was bound to the root, and so remains
  /// after flattening.
  bool isRoot = false;
};

/// The state of flattening in one function: the reference of each root, and the
/// choice behind each resolved reference. It rewrites an access through a
/// choice as unchecked reads and writes of whole roots, with a
/// `ballast.require` before them if a parameter may have no value.
class Storages {
public:
  Storages(mlir::FunctionOpInterface function, const Roots &roots,
           const ParameterEffects &effects, mlir::OpBuilder &builder)
      : function(function), roots(roots), effects(effects), builder(builder) {}

  /// Makes `ref` the reference of `root`.
  void bind(unsigned root, mlir::Value ref, Sizes sizes);
  /// Binds `root` to a new variable that starts from `tensor`.
  void start(const IndexMath &math, unsigned root, mlir::Value tensor);
  /// The reference of `root`, and its sizes. A parameter gets its
  /// `ballast.get`, at the function's entry, when it is first asked for.
  const std::pair<mlir::Value, Sizes> &getRoot(unsigned root);
  /// The reference of each root that was bound.
  llvm::SmallVector<mlir::Value> takeRootRefs() { return std::move(rootRefs); }

  void set(mlir::Value ref, Choice choice) {
    choiceOfRef[ref] = &choices.emplace_back(std::move(choice));
  }
  /// The choice of `ref`. Null if it stays in memory, or is no reference.
  const Choice *lookup(mlir::Value ref) const {
    return isRef(ref.getType()) ? choiceOfRef.lookup(ref) : nullptr;
  }

  /// Builds the checks of `view`, and sets the choice of its result.
  void addView(const IndexMath &math, mlir::Operation *view);

  /// Builds the check that the chosen root has a value. A parameter with an
  /// initial value is checked only with `always`.
  void require(const IndexMath &math, const Choice &choice,
               bool always = false);
  void requireRoot(const IndexMath &math, unsigned root, bool always = false);
  /// Records that the passed `root` has a value only if `condition` holds.
  void setHasValue(unsigned root, mlir::Value condition) {
    hasValueFlags[root] = condition;
  }
  mlir::Value hasValue(const IndexMath &math, unsigned root);
  /// `read` and `write` build an access through `ref`. Both also accept a
  /// reference that stays in memory, because one side of a swap may be such a
  /// reference.
  mlir::Value read(const IndexMath &math, mlir::Value ref, bool unchecked);
  /// Returns the writes that it built.
  llvm::SmallVector<InplaceOp, 1> write(const IndexMath &math, mlir::Value ref,
                                        mlir::Value value, bool unchecked);

  mlir::Value readRoot(const IndexMath &math, unsigned root);
  InplaceOp writeRoot(const IndexMath &math, unsigned root, mlir::Value value);

private:
  bool needsCheck(unsigned root, bool always) const;

  mlir::FunctionOpInterface function;
  const Roots &roots;
  const ParameterEffects &effects;
  mlir::OpBuilder &builder;

  llvm::DenseMap<unsigned, std::pair<mlir::Value, Sizes>> bound;
  llvm::SmallVector<mlir::Value> rootRefs;
  /// The conditions that `setHasValue` was given.
  llvm::DenseMap<unsigned, mlir::Value> hasValueFlags;
  /// The last op of those at the function's entry that bind a root.
  mlir::Operation *lastAtEntry = nullptr;
  std::deque<Choice> choices;
  llvm::DenseMap<mlir::Value, const Choice *> choiceOfRef;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_RESOLVE_STORAGES_H
