//===- ExplainCopies.cpp - A remark or an error for every copy ------------===//
//
// `ballast-explain-copies` looks at the bufferized program itself, and not at
// what the analysis meant to do, so it misses no copy, whichever pass made it.
// Each gets a remark with its reason. It gets an error instead if its state has
// to stay in place, and the copy is one of these:
//
// - a copy out of the state that the program did not spell out;
// - a write of the state from a temporary that stands in for it. That is one
//   that replaces all of the state, or is made from the state's old elements.
//   A row that is appended is neither.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Traversal.h"
#include "BufferOrigins.h"
#include "Copies.h"
#include "CopyReason.h"
#include "Wording.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/MapVector.h"

namespace ballast {
#define GEN_PASS_DEF_EXPLAINCOPIES
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

using Kind = CopyReason::Kind;

/// Whether `ref` is a list of rows, or a view of one.
static bool namesRows(Value ref) {
  Operation *view = ref.getDefiningOp();
  while (view && isView(view) && !isa<RowsFromOp>(view))
    view = view->getOperand(0).getDefiningOp();
  return isa_and_present<RowsFromOp>(view);
}

static CopyReason findReason(Operation *op, const Copy &copy) {
  if (isa<SwapOp>(op))
    return {Kind::Swapped};
  if (isa<LoadOp, StoreOp>(op))
    return {namesRows(isa<StoreOp>(op) ? copy.target : copy.source)
                ? Kind::Rows
                : Kind::NoStrides};
  if (!isa<memref::CopyOp, bufferization::CloneOp>(op))
    return {Kind::Spelled};
  if (std::optional<CopyReason> reason = CopyReason::find(op))
    return *reason;
  // The remaining copies come from deallocation, or from upstream's rewrites.
  if (llvm::any_of(copy.target.getUsers(), isReturn))
    return {Kind::Returned};
  bool isYielded = llvm::any_of(copy.target.getUsers(), [](Operation *user) {
    return user->hasTrait<OpTrait::IsTerminator>();
  });
  return {isYielded ? Kind::Yielded : Kind::NotDense};
}

/// Whether the program itself asks to put the elements where they go.
static bool isAskedFor(Kind kind) {
  return llvm::is_contained({Kind::Moved, Kind::UsedMeanwhile,
                             Kind::ViewedLater, Kind::Rows, Kind::Spelled},
                            kind);
}

namespace {
/// Sorts the copies of a module into remarks and errors.
struct Explainer {
  void visit(Operation *op, const Copy &copy);

  Operation *findStandIn(const Finding &finding, const Copy &copy) const;

  BufferOrigins origins;
  SmallVector<Finding> remarks = {};
  /// The errors, by the temporary that they concern. A copy to a temporary and
  /// the copy back have one cause, and make one error.
  llvm::MapVector<Operation *, Finding> errors = {};
};
} // namespace

/// If the copy writes state from a temporary that stands in for that state,
/// returns the temporary.
Operation *Explainer::findStandIn(const Finding &finding,
                                  const Copy &copy) const {
  Kind kind = finding.reason.kind;
  bool isWrite =
      kind != Kind::Rows && (isAskedFor(kind) || isa<StoreOp>(finding.op));
  Operation *temporary = origins.findTemporary(copy.source);
  auto moved = dyn_cast<ShapedType>(copy.measure.getType());
  // The source of a broadcast or a gather is no stand-in for what it fills.
  if (!isWrite || !finding.target || !temporary || !moved ||
      (kind == Kind::Spelled &&
       !mayBeAsLarge(cast<ShapedType>(copy.source.getType()), moved)))
    return nullptr;
  bool replacesAll =
      mayBeAsLarge(moved, getReferencedType(finding.target->whole));
  return replacesAll || origins.isMadeFrom(temporary, *finding.target)
             ? temporary
             : nullptr;
}

void Explainer::visit(Operation *op, const Copy &copy) {
  Finding finding{op, copy.measure.getType(), findReason(op, copy),
                  origins.findState(copy.source),
                  origins.findState(copy.target)};
  CopyReason &reason = finding.reason;
  Operation *temporary = findStandIn(finding, copy);
  if (temporary) {
    finding.isAside = true;
    finding.demand = demandsInPlace(op) ? op : finding.target->demand;
    // If the analysis has taken a destination away, the temporary knows why.
    std::optional<CopyReason> own = CopyReason::find(temporary);
    if (own && own->read && !isAskedFor(own->kind))
      reason = {own->kind, reason.write ? reason.write : own->write, own->read};
  } else if (isAskedFor(reason.kind) || isa<StoreOp>(op)) {
    // What a write ran into is of no interest if its value has a life of its
    // own.
    if (reason.kind == Kind::UsedMeanwhile || reason.kind == Kind::ViewedLater)
      reason = {Kind::Moved};
  } else if (finding.source) {
    finding.demand = reason.isDemanded ? op : finding.source->demand;
    temporary = origins.findTemporary(copy.target);
  }

  if (!finding.demand)
    return remarks.push_back(finding);
  auto [entry, isNew] = errors.try_emplace(temporary ? temporary : op, finding);
  if (!isNew && finding.isAside)
    entry->second = finding;
}

namespace {
struct ExplainCopiesPass : ballast::impl::ExplainCopiesBase<ExplainCopiesPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    markAllAnalysesPreserved();
    SmallVector<std::pair<Operation *, Copy>> copies;
    SmallVector<SwapOp> swaps;
    walkOwnOps(module, [&](Operation *op) {
      for (const Copy &copy : findCopies(op))
        copies.emplace_back(op, copy);
      if (auto swap = dyn_cast<SwapOp>(op))
        swaps.push_back(swap);
    });
    if (copies.empty() && swaps.empty())
      return;

    Explainer explainer{{module, inPlace}};
    for (auto [op, copy] : copies)
      explainer.visit(op, copy);
    // The runtime exchanges views through a temporary.
    for (SwapOp swap : swaps)
      if (explainer.origins.mayBeView(swap.getFirst()) ||
          explainer.origins.mayBeView(swap.getSecond()))
        for (Value ref : swap->getOperands())
          explainer.visit(swap, {ref, ref, Value()});

    llvm::for_each(explainer.remarks, emitCopyRemark);
    llvm::for_each(llvm::make_second_range(explainer.errors), emitCopyError);
    if (!explainer.errors.empty())
      signalPassFailure();
  }
};
} // namespace
