//===- Changes.h - Where whole roots change ---------------------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_RESOLVE_CHANGES_H
#define BALLAST_LIB_TRANSFORMS_RESOLVE_CHANGES_H

#include "ResolveInplace.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

#include <map>

namespace ballast {

/// The analysis before promotion. In one walk of a function, it finds the roots
/// that change in each region op and block, and those that each tag op or call
/// touches in memory. A root's number here is its index in `WholeRoots::refs`.
class Changes {
public:
  struct Root {
    mlir::Value ref;
    std::optional<unsigned> parameter = std::nullopt;
    /// Whether the function has a `ballast.inplace` of the root.
    bool written = false;
    /// Whether one of those has `ballast.in_place`.
    bool demanded = false;
  };

  /// The roots of the parameters that an op reads in memory, and of those that
  /// it writes there.
  struct Touched {
    llvm::SmallVector<unsigned> read, written;
  };

  Changes(const WholeRoots &whole, const ParameterEffects &effects);

  llvm::ArrayRef<Root> getRoots() const { return roots; }
  std::optional<unsigned> lookup(mlir::Value ref) const {
    auto found = rootOfRef.find(ref);
    return found == rootOfRef.end() ? std::nullopt
                                    : std::optional(found->second);
  }

  /// A region op, or a block of a region that has several.
  using Scope = llvm::PointerUnion<mlir::Operation *, mlir::Block *>;
  bool hasChanged(Scope scope) const { return changed.contains(scope); }
  /// The roots that are defined outside `scope` and change in it. The entry is
  /// removed, because the op may be erased and a new one get its address.
  llvm::SmallVector<unsigned> takeChanged(Scope scope);

  /// What a tag op or a call touches, or null for other ops. For a region op
  /// that cannot be widened (see RegionWidening.h), the result covers all tag
  /// ops and calls inside it. The entry is removed, as in `takeChanged`.
  const Touched *takeTouched(mlir::Operation *op);

private:
  struct OpenScope {
    unsigned opened;
    llvm::SmallVector<unsigned, 2> changed = {};
  };

  void close(Scope scope);
  void visit(mlir::Region &region);
  void visit(mlir::Operation *op);
  void noteChange(unsigned root);
  const Touched &getTouched(const ParameterEffects::Effects &own,
                            bool maySkipWrites);

  const ParameterEffects &effects;
  llvm::SmallVector<Root> roots;
  llvm::DenseMap<mlir::Value, unsigned> rootOfRef;
  llvm::MapVector<unsigned, unsigned> rootOfParameter;
  llvm::DenseMap<Scope, llvm::SmallVector<unsigned, 2>> changed;
  llvm::DenseMap<mlir::Operation *, const Touched *> touchedByOp;
  std::map<std::pair<const ParameterEffects::Effects *, bool>, Touched> cache;
  std::deque<Touched> unions;

  /// The scopes around the current op, outermost first.
  llvm::SmallVector<OpenScope> open;
  /// When each root was defined or last changed. Time is the value of `now`,
  /// which advances whenever a scope opens.
  llvm::SmallVector<unsigned> lastChanges;
  unsigned now = 0;
  /// Collects what is touched inside the outermost op that cannot be widened.
  /// Null outside such ops.
  llvm::SetVector<const Touched *> *insideBarrier = nullptr;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_RESOLVE_CHANGES_H
