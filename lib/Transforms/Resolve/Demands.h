//===- Demands.h - Keeping the demand to stay in place ----------*- C++ -*-===//
//
// Resolution replaces the writes of a storage by fewer, whole ones. Each new
// write has `ballast.in_place` if one of those that it stands for had it.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_TRANSFORMS_RESOLVE_DEMANDS_H
#define BALLAST_LIB_TRANSFORMS_RESOLVE_DEMANDS_H

#include "Analysis/Roots.h"

#include "llvm/ADT/SetVector.h"

namespace ballast {

inline void addInPlaceDemand(InplaceOp write) {
  write->setDiscardableAttr(BallastDialect::kInPlaceAttr,
                            mlir::UnitAttr::get(write.getContext()));
}

/// Passes the demands of a callee's writes on to the writes by which its
/// callers take its results. That waits until all functions are flattened,
/// since a caller may be flattened before its callee, or be its own.
class Demands {
public:
  /// A root of one context.
  using Place = std::pair<const Context *, unsigned>;

  void add(Place written) { demanded.insert(written); }
  /// Notes that `write` stores in `caller` what a call wrote to `callee`.
  void addWriteBack(Place callee, Place caller, InplaceOp write) {
    writeBacks[callee].emplace_back(caller, write);
  }

  void passToCallers() {
    for (size_t next = 0; next < demanded.size(); ++next) {
      for (auto [caller, write] : writeBacks.lookup(demanded[next])) {
        addInPlaceDemand(write);
        demanded.insert(caller);
      }
    }
  }

private:
  llvm::SetVector<Place> demanded;
  llvm::DenseMap<Place, llvm::SmallVector<std::pair<Place, InplaceOp>, 1>>
      writeBacks;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_RESOLVE_DEMANDS_H
