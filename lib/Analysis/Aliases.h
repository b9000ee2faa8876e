//===- Aliases.h - Which references may share memory ------------*- C++ -*-===//

#ifndef BALLAST_LIB_ANALYSIS_ALIASES_H
#define BALLAST_LIB_ANALYSIS_ALIASES_H

#include "RefFlow.h"
#include "StaticLayout.h"

namespace ballast {

/// The alias analysis for passes that keep references as they are, such as
/// bufferization and the planning of backups. It tells which references may
/// overlap, and how regular their elements are. Unlike `Roots`, it gives one
/// answer for all calls of a function. The answers hold for the module as it
/// was at construction.
class Aliases {
public:
  /// Where a reference points. References that can flow into each other share a
  /// `group`. `root` identifies the storage if there can be only one. Two
  /// references may overlap if their groups are equal, unless both have a root
  /// and the roots differ.
  struct Place {
    unsigned group;
    std::optional<unsigned> root;
  };

  Aliases(mlir::ModuleOp module, const ParameterEffects &effects);

  /// Whether the analysis has seen `ref`, as the other queries require. It has
  /// not seen the values of unreachable blocks.
  bool knows(mlir::Value ref) const { return flow.lookup(ref).has_value(); }

  Place getPlace(mlir::Value ref) const { return places[*flow.lookup(ref)]; }
  Place getParameterPlace(unsigned number) const { return places[number]; }

  /// The least regular spacing that `ref` may have. It is also `Any` if an
  /// unknown op can reach the storage, and so change it at any time.
  Spacing getSpacing(mlir::Value ref) const;

  /// Whether `ref` always names all of a storage, in row-major order. Two such
  /// references of one type are either the same or disjoint.
  bool isWhole(mlir::Value ref) const {
    return !notWhole.test(*flow.lookup(ref));
  }

  /// Whether `call` may write through its operand `ref`.
  bool mayWrite(mlir::Operation *call, mlir::Value ref) const {
    return isWrittenByCall.lookup_or({call, *flow.lookup(ref)}, true);
  }
  /// Whether code outside the module may reach storage of the group.
  bool isExposed(unsigned group) const { return exposed.test(group); }

private:
  void findGroups(const ParameterEffects &effects);
  void findSpacings();

  RefFlow flow;
  /// `places`, `spacings` and `notWhole` are indexed by node. `exposed` and
  /// `unpredictable` are indexed by group.
  std::vector<Place> places;
  std::vector<Spacing> spacings;
  llvm::BitVector exposed, unpredictable, notWhole;
  llvm::DenseMap<std::pair<mlir::Operation *, RefFlow::Node>, bool>
      isWrittenByCall;
};

} // namespace ballast

#endif // BALLAST_LIB_ANALYSIS_ALIASES_H
