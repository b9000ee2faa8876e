//===- EndangeredValues.cpp - Copying the values that outlive a loan ------===//
//
// `copyOnConflict` sees only the writes that ops on tensors make. A lent buffer
// is also changed by writes of references, swaps, restores, callees and other
// loans. So after that analysis, each value that may be in a lent buffer is
// followed to its uses. A use that can come after such an overwrite is
// endangered, and gets a copy, which is taken where the value is defined:
//
//   %t = to_tensor %b                   %t = to_tensor %b
//   %row = tensor.extract_slice %t      %row = tensor.extract_slice %t
//                                  =>   %kept = alloc_tensor() copy(%row)
//   ballast.restore @tag                ballast.restore @tag
//   use(%row)                           use(%kept)
//
// Only the endangered value is copied, so a row that outlives a restore costs a
// row and not the whole parameter.
//
//===----------------------------------------------------------------------===//

#include "FunctionLoans.h"

#include "Analysis/Traversal.h"
#include "Transforms/Bufferize/Explain/CopyReason.h"
#include "Transforms/Bufferize/ProgramOrder.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace ballast;
using bufferization::BufferRelation;
using bufferization::MaterializeInDestinationOp;

namespace {
/// Protects the values that may be in the buffer of one loan.
struct Protector {
  void run() {
    reach(loan.tensor, /*isPartial=*/false);
    while (!worklist.empty())
      protect(worklist.pop_back_val());
  }

  /// Queues `value` if it has not been reached yet, or if it is only now found
  /// to be partial (see `mayBePartial`).
  void reach(Value value, bool isPartial) {
    auto [entry, isNew] = mayBePartial.try_emplace(value, isPartial);
    if (isNew || (isPartial && !std::exchange(entry->second, true)))
      worklist.push_back(value);
  }

  /// An op in `span` that may overwrite the lent elements, or null. An op does
  /// not count if `use` reads each element before the op changes it.
  const FunctionLoans::Overwrite *
  findOverwrite(ProgramOrder::Span span, OpOperand *use = nullptr) const {
    for (ArrayRef<FunctionLoans::Overwrite> list : overwrites) {
      const auto *event = llvm::partition_point(
          list, [&](const auto &each) { return each.time < span.begin; });
      for (unsigned skipped = 0; event != list.end() && event->time < span.end;
           ++event)
        if (++skipped > kMaxSkippedEvents || !event->footprint ||
            (event->footprint->mayMeet(*loan.footprint) &&
             !llvm::is_contained(event->spared, use)))
          return event;
    }
    return nullptr;
  }

  /// Whether `user` takes a value out of the block whose reference keeps the
  /// buffer alive, or returns it to a caller, which knows nothing of the loan.
  bool leavesScope(Operation *user) const {
    if (!loan.scope || !user->hasTrait<OpTrait::IsTerminator>())
      return false;
    return isReturn(user) ||
           (user->getNumSuccessors() == 0 &&
            user->getParentRegion() == loan.scope->getParent());
  }

  /// The op that forces `use` to take a copy of `value`, or null if the use is
  /// safe.
  Operation *findDanger(Value value, OpOperand &use, bool isPartial) const {
    Operation *user = use.getOwner();
    if (isa<bufferization::ToBufferOp>(user))
      for (OpOperand &next : user->getUses())
        if (Operation *danger = findDanger(value, next, isPartial))
          return danger;
    // A tensor is also copied before it loses its rank, because a tensor of
    // unknown rank could not be copied later.
    if (leavesScope(user) ||
        (isa<tensor::CastOp, tensor::ReshapeOp>(user) &&
         isa<UnrankedTensorType>(user->getResult(0).getType())))
      return user;
    for (ProgramOrder::Span span : order.getSpansBetween(value, user))
      if (const FunctionLoans::Overwrite *event = findOverwrite(span, &use))
        return event->op;
    if (user->getNumRegions() != 0)
      return nullptr;
    // The user itself may overwrite the buffer while it reads the value. That
    // is harmless only if it writes the whole loan back to the same view.
    const FunctionLoans::Overwrite *own = findOverwrite(order.getSpan(user));
    bool isHarmless = own && isa<MaterializeInDestinationOp>(user) &&
                      !isPartial && own->footprint == loan.footprint;
    return own && !isHarmless ? user : nullptr;
  }

  /// Gives the endangered uses of `value` a copy. Follows its other uses to the
  /// values that may share its buffer.
  void protect(Value value) {
    bool isPartial = mayBePartial[value];
    SmallVector<std::pair<OpOperand *, Operation *>> endangered;
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      if (!order.contains(user) || isa<tensor::DimOp, tensor::RankOp>(user))
        continue;
      if (Operation *danger = findDanger(value, use, isPartial)) {
        endangered.emplace_back(&use, danger);
        continue;
      }
      for (const auto &alias : uses.getAliases(use))
        reach(alias.value, isPartial || isa<tensor::ExtractSliceOp>(user) ||
                               (isa<CallOpInterface>(user) &&
                                alias.relation != BufferRelation::Equivalent));
      for (Value input : regionFlow.lookup(&use))
        reach(input, isPartial);
      if (auto forall = dyn_cast<scf::ForallOp>(user))
        reach(forall.getTiedBlockArgument(&use), isPartial);
    }
    if (endangered.empty())
      return;

    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(value);
    Value copy = bufferization::AllocTensorOp::create(
        builder, explain(endangered).attachTo(value.getLoc()),
        cast<RankedTensorType>(value.getType()), ValueRange(), value);
    for (auto [use, danger] : endangered)
      use->set(copy);
  }

  /// The reason for copying a value that has these `endangered` uses. It names
  /// a write with `ballast.in_place`, if one is to blame.
  CopyReason
  explain(ArrayRef<std::pair<OpOperand *, Operation *>> endangered) const {
    const auto *blamed = llvm::find_if(
        endangered, [&](auto each) { return demanded.contains(each.second); });
    bool isDemanded = blamed != endangered.end();
    auto [use, danger] = isDemanded ? *blamed : endangered.front();
    Location read = use->getOwner()->getLoc();
    if (danger == use->getOwner() && leavesScope(danger))
      return {isReturn(danger) ? CopyReason::Kind::Returned
                               : CopyReason::Kind::Yielded,
              /*write=*/{}, read};
    if (isa<tensor::CastOp, tensor::ReshapeOp>(danger))
      return {CopyReason::Kind::Unranked, /*write=*/{}, read};
    return {CopyReason::Kind::ReadLater, danger->getLoc(), read, isDemanded};
  }

  const FunctionLoans::Loan &loan;
  const DenseSet<Operation *> &demanded;
  const ProgramOrder &order;
  const BufferUses &uses;
  /// Maps each operand that enters or leaves a region to the values it becomes.
  const RegionBranchSuccessorMapping &regionFlow;
  /// The overwrites that may concern the loan, in lists that are sorted by
  /// time.
  SmallVector<ArrayRef<FunctionLoans::Overwrite>, 3> overwrites;

  /// The values that may be in the lent buffer. The entry is true if a value
  /// may be less than the whole loan, or the whole in another order.
  llvm::SmallDenseMap<Value, bool> mayBePartial{};
  SmallVector<Value> worklist = {};
};
} // namespace

void FunctionLoans::copyEndangeredValues(const BufferUses &uses) {
  if (loans.empty())
    return;
  RegionBranchSuccessorMapping regionFlow;
  function->walk([&](RegionBranchOpInterface branch) {
    branch.getSuccessorOperandInputMapping(regionFlow);
  });
  ProgramOrder order(function);
  overwrites.retime([&](Operation *op) { return order.getSpan(op).begin; });
  for (const Loan &loan : loans)
    Protector{loan, demanded,   order,
              uses, regionFlow, overwrites.find(loan.footprint->place, aliases)}
        .run();
}
