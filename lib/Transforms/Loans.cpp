//===- Loans.cpp - Lending parameters' buffers to One-Shot Bufferize ------===//
//
// One-Shot Bufferize knows every write to a tensor's buffer that is made on
// tensors. A parameter's buffer is also overwritten behind its back: by a
// restore, by a callee, by writing back a value that was computed elsewhere,
// and through the next loan. So after its analysis, each value that may share a
// borrowed buffer is followed to its uses, and a use that can come after such
// an overwrite gets a copy that is taken where the value is defined. Only that
// value is copied: a row that outlives a restore costs a row.
//
//===----------------------------------------------------------------------===//

#include "Loans.h"

#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace ballast;
using bufferization::AnalysisState;
using bufferization::MaterializeInDestinationOp;

Loans::Loans(FunctionOpInterface function) : function(function) {
  function->walk([&](Operation *op) {
    if (!isa<BorrowOp, WriteBackOp>(op))
      return;
    OpBuilder builder(op);
    Value ref = op->getOperand(0);
    Loan &loan = loans[ref];
    if (!loan.buffer) {
      OpBuilder::InsertionGuard restorePosition(builder);
      builder.setInsertionPointAfterValue(ref);
      MemRefType type = getBufferType(cast<RefType>(ref.getType()));
      if (auto variable = ref.getDefiningOp<AllocOp>())
        loan.buffer = memref::AllocOp::create(builder, ref.getLoc(), type,
                                              variable.getSizes());
      else
        loan.buffer = BufferOp::create(builder, ref.getLoc(), type, ref);
    }
    if (auto borrow = dyn_cast<BorrowOp>(op)) {
      Value tensor = bufferization::ToTensorOp::create(
          builder, op->getLoc(), borrow.getType(), loan.buffer,
          /*restrict=*/true, borrow.getWritable());
      loan.borrows.insert(tensor);
      borrow.replaceAllUsesWith(tensor);
    } else {
      auto writeBack = cast<WriteBackOp>(op);
      auto copy = MaterializeInDestinationOp::create(
          builder, op->getLoc(), Type(), writeBack.getValue(), loan.buffer,
          /*restrict=*/false, /*writable=*/true);
      if (writeBack.getRepeated())
        repeatedWriteBacks.push_back(copy);
      else if (writeBack.getLast())
        loan.ends.insert(copy);
      else
        loan.writeBacks.push_back(copy);
    }
    op->erase();
  });
}

namespace {
/// Numbers a function's ops in the order of its text. Copies that are inserted
/// later have no number, and need none.
class Timeline {
public:
  /// The numbers of an op and all that it holds; the end is exclusive.
  struct Span {
    unsigned begin, end;
  };

  explicit Timeline(Operation *function) { number(function); }

  Span getSpan(Operation *op) const { return spans.at(op); }
  bool contains(Operation *op) const { return spans.contains(op); }

  /// The spans whose ops may run after `value` is defined and before `user`.
  SmallVector<Span> getSpansBetween(Value value, Operation *user) const {
    SmallVector<Span> between;
    // An op with regions may go on using its operands while they run.
    if (user->getNumRegions() != 0 && !isa<RegionBranchOpInterface>(user))
      between.push_back(getSpan(user));
    Operation *definition = value.getDefiningOp();
    for (Operation *op = user;; op = op->getParentOp()) {
      Block *block = op->getBlock();
      bool isHome = block == value.getParentBlock();
      between.push_back(
          {isHome && definition ? getSpan(definition).end : starts.at(block),
           getSpan(op).begin});
      if (isHome)
        return between;
      // Unless the parent runs just one region once, all of it may come first.
      Operation *parent = op->getParentOp();
      if (!isa<scf::IfOp, scf::IndexSwitchOp>(parent))
        between.push_back(getSpan(parent));
      if (block->getParent() == value.getParentRegion())
        return between;
    }
  }

private:
  void number(Operation *op) {
    unsigned begin = next++;
    for (Region &region : op->getRegions()) {
      for (Block &block : region) {
        starts[&block] = next;
        for (Operation &nested : block)
          number(&nested);
      }
    }
    spans[op] = {begin, next};
  }

  unsigned next = 0;
  DenseMap<Operation *, Span> spans;
  DenseMap<Block *, unsigned> starts;
};

/// Protects the values that may be in one borrowed buffer.
class Protector {
public:
  /// `overwrites` are the ops other than write-backs that may change it.
  Protector(Value ref, const Loans::Loan &loan,
            ArrayRef<Operation *> overwrites, const Timeline &timeline,
            const AnalysisState &state,
            const RegionBranchSuccessorMapping &regionFlow,
            const ParameterEffects &effects)
      : ref(ref), loan(loan), timeline(timeline), state(state),
        regionFlow(regionFlow), effects(effects) {
    for (Operation *op : llvm::concat<Operation *const>(overwrites, loan.ends))
      dangers.emplace_back(timeline.getSpan(op).begin, op);
  }

  /// A write-back of what is in the buffer already changes nothing, until that
  /// value has to be copied. Then it is a danger too, and the search repeats.
  void run() {
    SmallVector<Operation *> harmless = loan.writeBacks;
    auto findNewDangers = [&] {
      size_t known = dangers.size();
      llvm::erase_if(harmless, [&](Operation *op) {
        if (isSurelyInBuffer(op->getOperand(0)))
          return false;
        dangers.emplace_back(timeline.getSpan(op).begin, op);
        return true;
      });
      llvm::sort(dangers);
      return dangers.size() != known;
    };
    findNewDangers();
    do {
      mayBePart.clear();
      for (Value borrow : loan.borrows)
        reach(borrow, /*isPart=*/false);
      while (!worklist.empty())
        protect(worklist.pop_back_val());
    } while (findNewDangers());
  }

private:
  void reach(Value value, bool isPart) {
    auto [entry, isNew] = mayBePart.try_emplace(value, isPart);
    if (isNew || (isPart && !std::exchange(entry->second, true)))
      worklist.push_back(value);
  }

  bool isSurelyInBuffer(Value value) const {
    while (!loan.borrows.contains(value)) {
      if (!isa<OpResult>(value))
        return false;
      bufferization::AliasingOpOperandList sources =
          state.getAliasingOpOperands(value);
      if (sources.getNumAliases() != 1 || !sources.begin()->isDefinite ||
          sources.begin()->relation !=
              bufferization::BufferRelation::Equivalent)
        return false;
      value = sources.begin()->opOperand->get();
    }
    return true;
  }

  bool isWriteBack(Operation *op) const {
    auto materialize = dyn_cast<MaterializeInDestinationOp>(op);
    return materialize && materialize.getDest() == loan.buffer;
  }

  /// Whether the op that takes a value is itself a danger to it.
  bool endangersOwnOperand(OpOperand &use, bool isPart) const {
    Operation *user = use.getOwner();
    if (isWriteBack(user))
      return isPart;
    if (user->hasTrait<OpTrait::ReturnLike>() &&
        isa<FunctionOpInterface>(user->getParentOp()))
      return !ref.getDefiningOp<AllocOp>();
    auto get = ref.getDefiningOp<GetOp>();
    const ParameterEffects::Effects *own = effects.lookup(user);
    if (!get || !own)
      return false;
    unsigned number = effects.getNumber(get.getParameterAttr().getAttr());
    return own->mayWrite(number) ||
           (own->mayRead(number) && state.bufferizesToMemoryWrite(use));
  }

  Operation *findDanger(OpOperand &use, bool isPart) const {
    if (endangersOwnOperand(use, isPart))
      return use.getOwner();
    for (auto [begin, end] :
         timeline.getSpansBetween(use.get(), use.getOwner())) {
      const auto *danger = llvm::partition_point(
          dangers, [&](const auto &entry) { return entry.first < begin; });
      // Writing back a value that is the whole buffer leaves that value alone.
      for (; danger != dangers.end() && danger->first < end; ++danger)
        if (isPart || !isWriteBack(danger->second) ||
            loan.ends.contains(danger->second) ||
            danger->second->getOperand(0) != use.get())
          return danger->second;
    }
    return nullptr;
  }

  void protect(Value value) {
    bool isPart = mayBePart[value];
    SmallVector<std::pair<OpOperand *, Operation *>> endangered;
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      if (!timeline.contains(user) || isa<tensor::DimOp, tensor::RankOp>(user))
        continue;
      if (Operation *danger = findDanger(use, isPart)) {
        endangered.emplace_back(&use, danger);
        continue;
      }
      bool narrows = isa<tensor::ExtractSliceOp, CallOpInterface>(user);
      for (const auto &alias : state.getAliasingValues(use))
        reach(alias.value, isPart || narrows);
      for (Value input : regionFlow.lookup(&use))
        reach(input, isPart);
      if (auto forall = dyn_cast<scf::ForallOp>(user))
        reach(forall.getTiedBlockArgument(&use), isPart);
    }
    if (endangered.empty())
      return;

    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(value);
    Value copy = bufferization::AllocTensorOp::create(
        builder, value.getLoc(), cast<RankedTensorType>(value.getType()),
        ValueRange(), value);
    for (auto [use, danger] : endangered)
      use->set(copy);
    explain(value, endangered.front().second);
  }

  void explain(Value value, Operation *danger) const {
    InFlightDiagnostic remark = emitRemark(danger->getLoc());
    remark << "a " << value.getType() << " is copied out of ";
    if (auto get = ref.getDefiningOp<GetOp>())
      remark << "parameter " << get.getParameterAttr();
    else
      remark << (ref.getDefiningOp() ? "a variable" : "a reference argument");
    remark << ", because it is ";
    if (danger->hasTrait<OpTrait::ReturnLike>())
      remark << "returned";
    else if (isWriteBack(danger))
      remark << "needed after a new value is stored there";
    else
      remark << "needed after '" << danger->getName() << "' starts";
  }

  Value ref;
  const Loans::Loan &loan;
  const Timeline &timeline;
  const AnalysisState &state;
  const RegionBranchSuccessorMapping &regionFlow;
  const ParameterEffects &effects;

  SmallVector<std::pair<unsigned, Operation *>> dangers;
  /// The values reached, and whether each may be less than the whole buffer, or
  /// the whole in another order.
  DenseMap<Value, bool> mayBePart;
  SmallVector<Value> worklist;
};
} // namespace

void Loans::copyEndangeredValues(const ParameterEffects &effects,
                                 const AnalysisState &state) {
  if (loans.empty())
    return;

  DenseMap<unsigned, Value> refOfParameter;
  for (Value ref : llvm::make_first_range(loans))
    if (auto get = ref.getDefiningOp<GetOp>())
      refOfParameter[effects.getNumber(get.getParameterAttr().getAttr())] = ref;

  DenseMap<Value, SmallVector<Operation *>> overwrites;
  RegionBranchSuccessorMapping regionFlow;
  function->walk([&](Operation *op) {
    if (auto branch = dyn_cast<RegionBranchOpInterface>(op))
      branch.getSuccessorOperandInputMapping(regionFlow);
    const ParameterEffects::Effects *own = effects.lookup(op);
    if (own && own->unknown) {
      for (Value ref : llvm::make_second_range(refOfParameter))
        overwrites[ref].push_back(op);
    } else if (own) {
      for (unsigned parameter : own->writes.set_bits())
        if (Value ref = refOfParameter.lookup(parameter))
          overwrites[ref].push_back(op);
    }
  });

  for (Operation *op : repeatedWriteBacks)
    op->erase();
  Timeline timeline(function);
  for (auto &[ref, loan] : loans)
    Protector(ref, loan, overwrites[ref], timeline, state, regionFlow, effects)
        .run();
}
