//===- Placeholders.cpp - One carried tensor for a loop and its exit ------===//
//
// Lifting gives a loop one value for its next iteration and another for its
// exit. The branch that decides between them leaves the other one undefined:
//
//   %next, %exit = scf.if %more {          %both = scf.if %more {
//     scf.yield %updated, %undefined         scf.yield %updated
//   } else {                         =>    } else {
//     scf.yield %undefined, %t               scf.yield %t
//   }                                      }
//
// A loop has to own a buffer for each tensor that it carries, so on the left
// every iteration would copy twice. An undefined value is never read, and may
// be any other. The results that fall out of use are left to `simplify`.
//
//===----------------------------------------------------------------------===//

#include "ControlFlow.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"

using namespace mlir;
using namespace ballast;

/// An origin is looked for through at most this many ops.
static constexpr unsigned kMaxSteps = 256;

namespace {
/// Rewrites the results of an `scf.if` or an `scf.index_switch`.
struct Branch {
  OpOperand &getYield(Region &region, OpResult result) const {
    return region.front().getTerminator()->getOpOperand(
        result.getResultNumber());
  }

  /// A value that some region yields for `result`, a defined one if possible.
  Value findDefined(OpResult result) const {
    Value yielded;
    for (Region &region : result.getOwner()->getRegions())
      if (!yielded || placeholders.contains(yielded))
        yielded = getYield(region, result).get();
    return yielded;
  }

  /// The tensor of which `tensor` is an updated version, as far as is plain.
  /// The search ends early at a tensor of the block `limit`.
  Value findOrigin(Value tensor, Block *limit = nullptr) const {
    for (unsigned step = 0;
         step != kMaxSteps && tensor.getParentBlock() != limit; ++step) {
      auto result = dyn_cast<OpResult>(tensor);
      Operation *owner = tensor.getDefiningOp();
      if (auto styled = dyn_cast_if_present<DestinationStyleOpInterface>(owner))
        tensor = styled.getTiedOpOperand(result)->get();
      else if (auto loop = dyn_cast_if_present<scf::ForOp>(owner))
        tensor = loop.getInitArgs()[result.getResultNumber()];
      else if (isa_and_present<scf::IfOp, scf::IndexSwitchOp>(owner))
        tensor = findDefined(result);
      else if (owner && owner->hasTrait<OpTrait::Elementwise>() &&
               owner->getOperand(0).getType() == tensor.getType())
        tensor = owner->getOperand(0);
      else
        break;
    }
    return tensor;
  }

  /// Whether no region yields two different, defined values for the two.
  bool canShare(OpResult lhs, OpResult rhs) const {
    return lhs.getType() == rhs.getType() &&
           llvm::all_of(op->getRegions(), [&](Region &region) {
             Value left = getYield(region, lhs).get();
             Value right = getYield(region, rhs).get();
             return left == right || placeholders.contains(left) ||
                    placeholders.contains(right);
           });
  }

  /// Lets `kept` stand for `other` as well.
  void share(OpResult kept, OpResult other) const {
    for (Region &region : op->getRegions())
      if (OpOperand &yield = getYield(region, kept);
          placeholders.contains(yield.get()))
        yield.set(getYield(region, other).get());
    other.replaceAllUsesWith(kept);
  }

  /// Gives `result` a buffer that the loop owns where it is still undefined:
  /// that of its last version before the branch, or else a new one.
  void define(OpResult result) const {
    Value before = findOrigin(findDefined(result), op->getBlock());
    if (before.getParentBlock() != op->getBlock() ||
        before.getType() != result.getType())
      before = {};
    bool isUnchanged = true;
    for (Region &region : op->getRegions()) {
      OpOperand &yield = getYield(region, result);
      if (placeholders.contains(yield.get())) {
        OpBuilder builder(yield.getOwner());
        yield.set(
            before ? before
                   : builder.clone(*yield.get().getDefiningOp())->getResult(0));
      }
      isUnchanged &= yield.get() == before;
    }
    if (isUnchanged)
      result.replaceAllUsesWith(before);
  }

  /// Merges the results that are versions of one tensor. Only the outermost
  /// branch defines the rest, as the merging further out relies on them.
  void rewrite(bool isOutermost) const {
    llvm::MapVector<Value, SmallVector<OpResult, 1>> versions;
    for (OpResult result : op->getResults()) {
      if (!isa<RankedTensorType>(result.getType()))
        continue;
      if (Value yielded = findDefined(result);
          placeholders.contains(yielded) &&
          !op->isAncestor(yielded.getDefiningOp())) {
        result.replaceAllUsesWith(yielded);
        continue;
      }
      SmallVector<OpResult, 1> &others = versions[findOrigin(result)];
      OpResult *kept = llvm::find_if(
          others, [&](OpResult other) { return canShare(other, result); });
      if (kept == others.end())
        others.push_back(result);
      else
        share(*kept, result);
    }
    if (isOutermost)
      for (ArrayRef<OpResult> results : llvm::make_second_range(versions))
        for (OpResult result : results)
          define(result);
  }

  Operation *op;
  const DenseSet<Value> &placeholders;
};
} // namespace

/// Rewrites the branches of `block`, inner ones first. Loops are left out.
static void rewriteBranches(Block &block, const DenseSet<Value> &placeholders,
                            bool isOutermost) {
  for (Operation &op : block) {
    if (!isa<scf::IfOp, scf::IndexSwitchOp>(op))
      continue;
    for (Region &region : op.getRegions())
      if (!region.empty())
        rewriteBranches(region.front(), placeholders, /*isOutermost=*/false);
    Branch{&op, placeholders}.rewrite(isOutermost);
  }
}

void ballast::mergePlaceholders(Operation *root,
                                const DenseSet<Value> &placeholders) {
  if (placeholders.empty())
    return;
  root->walk([&](scf::WhileOp loop) {
    rewriteBranches(*loop.getBeforeBody(), placeholders, /*isOutermost=*/true);
    DenseMap<Value, size_t> firsts;
    for (auto [number, value] :
         llvm::enumerate(loop.getConditionOp().getArgs())) {
      size_t first = firsts.try_emplace(value, number).first->second;
      if (first == number || !isa<RankedTensorType>(value.getType()))
        continue;
      loop.getResult(number).replaceAllUsesWith(loop.getResult(first));
      loop.getAfterArguments()[number].replaceAllUsesWith(
          loop.getAfterArguments()[first]);
    }
  });
}
