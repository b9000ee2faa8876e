//===- BufferOrigins.cpp - Whose memory a buffer may be -------------------===//

#include "BufferOrigins.h"

#include "Analysis/RefFlow.h"
#include "Analysis/Traversal.h"
#include "Copies.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace ballast;

/// A temporary is remembered as the image of at most this many storages.
static constexpr size_t kMaxImages = 8;

bool ballast::mayBeAsLarge(ShapedType lhs, ShapedType rhs) {
  if (lhs.hasStaticShape() && rhs.hasStaticShape())
    return lhs.getNumElements() == rhs.getNumElements();
  return lhs.hasRank() && rhs.hasRank() && lhs.getShape() == rhs.getShape();
}

void BufferOrigins::findFlows(ModuleOp module) {
  auto connect = [&](ValueRange sources, ValueRange targets) {
    for (auto [source, target] : llvm::zip(sources, targets))
      if (isa<BaseMemRefType, RefType>(source.getType()))
        flows[source].push_back(target);
  };
  DenseMap<Operation *, SmallVector<Operation *, 1>> returns;
  walkOwnOps(module, [&](Operation *op) {
    if (op != module && isReturn(op))
      returns[op->getParentOp()].push_back(op);
  });
  walkOwnOps(module, [&](Operation *op) {
    if (isView(op) || isa<BufferOp, StridedBufferOp>(op)) {
      connect(op->getOperand(0), op->getResults());
    } else if (auto view = dyn_cast<ViewLikeOpInterface>(op)) {
      connect(view.getViewSource(), op->getResults());
    } else if (isa<arith::SelectOp>(op)) {
      for (Value choice : op->getOperands())
        connect(choice, op->getResults());
    } else if (auto branch = dyn_cast<RegionBranchOpInterface>(op)) {
      RegionBranchSuccessorMapping mapping;
      branch.getSuccessorOperandInputMapping(mapping);
      for (auto &[operand, inputs] : mapping)
        for (Value input : inputs)
          connect(operand->get(), input);
    } else if (auto jump = dyn_cast<BranchOpInterface>(op)) {
      for (OpOperand &use : op->getOpOperands())
        if (auto argument =
                jump.getSuccessorBlockArgument(use.getOperandNumber()))
          connect(use.get(), *argument);
    } else if (auto call = dyn_cast<CallOpInterface>(op)) {
      StringAttr name = getCalleeName(call);
      auto callee = name ? symbols.lookup<FunctionOpInterface>(name) : nullptr;
      if (!callee || callee.isExternal())
        return;
      connect(call.getArgOperands(), callee.getArguments());
      for (Operation *exit : returns[callee])
        connect(exit->getOperands(), op->getResults());
    }
  });
}

/// Gives `origin` to itself and to all that it becomes, but for the values that
/// have an origin already.
void BufferOrigins::spread(Value origin, Origins &reached) {
  SmallVector<Value> worklist = {origin};
  while (!worklist.empty()) {
    Value value = worklist.pop_back_val();
    auto [entry, isNew] = reached.try_emplace(value, origin);
    if (auto next = flows.find(value); isNew && next != flows.end())
      llvm::append_range(worklist, next->second);
    if (&reached == &storages && entry->second != origin &&
        findParameter(entry->second) != findParameter(origin))
      spread(value, meetings);
  }
}

/// The parameter that `whole` names. Those of one list of a `ballast.pick`
/// agree in their demands, so the first stands for all.
ParameterOp BufferOrigins::findParameter(Value whole) const {
  FlatSymbolRefAttr name;
  if (auto get = whole.getDefiningOp<GetOp>())
    name = get.getParameterAttr();
  else if (auto pick = whole.getDefiningOp<PickOp>())
    name = cast<FlatSymbolRefAttr>(cast<ArrayAttr>(
        pick.getLists()[cast<OpResult>(whole).getResultNumber()])[0]);
  return name ? symbols.lookup<ParameterOp>(name.getAttr()) : ParameterOp();
}

void BufferOrigins::findStorages(ModuleOp module) {
  // The first origin to reach a value stands for all, so the order matters.
  SmallVector<Value> demanded, state, variables, others;
  walkOwnOps(module, [&](Operation *op) {
    if (auto function = dyn_cast<FunctionOpInterface>(op);
        function && !function.isExternal())
      llvm::append_range(function.isPublic() ? state : others,
                         getRefs(function.getArguments()));
    for (Value ref : getRefs(op->getResults())) {
      if (ParameterOp parameter = findParameter(ref))
        (demandsInPlace(parameter) ? demanded : state).push_back(ref);
      else
        (isa<AllocOp>(op) ? variables : others).push_back(ref);
    }
  });
  for (Value ref : llvm::concat<Value>(demanded, state, variables))
    spread(ref, storages);
  for (Value ref : others)
    if (!storages.contains(ref))
      spread(ref, storages);
}

/// Records that an op computes `target` from `source`.
void BufferOrigins::noteFilling(Value source, Value target, bool isCopy) {
  Operation *temporary = findTemporary(target);
  if (!temporary || !source)
    return;
  auto read = dyn_cast<ShapedType>(source.getType());
  bool isImage =
      isCopy ||
      (read && mayBeAsLarge(read, cast<ShapedType>(target.getType())));
  SmallVector<Value, 2> from = images.lookup(findTemporary(source));
  if (Value whole = storages.lookup(source)) {
    fillings.insert({temporary, whole});
    from.push_back(whole);
  }
  SmallVector<Value, 2> &own = images[temporary];
  for (Value whole : from)
    if (isImage && own.size() < kMaxImages && !llvm::is_contained(own, whole))
      own.push_back(whole);
}

BufferOrigins::BufferOrigins(ModuleOp module, bool demandsAll)
    : symbols(module),
      demandOfAll(demandsAll ? module.getOperation() : nullptr) {
  findFlows(module);
  findStorages(module);
  walkOwnOps(module, [&](Operation *op) {
    if (isa<memref::AllocOp>(op))
      spread(op->getResult(0), temporaries);
    else if (isa<InvokeOnBuffersOp>(op))
      for (Value result : op->getResults())
        spread(result, temporaries);
    else if (isView(op))
      spread(op->getResult(0), views);
    else if (isa<BufferOp, StridedBufferOp>(op) && demandsInPlace(op))
      spread(op->getResult(0), demandedWrites);
  });
  walkOwnOps(module, [&](Operation *op) {
    if (auto compute = dyn_cast<linalg::LinalgOp>(op)) {
      for (Value input : compute.getDpsInputs())
        for (Value output : compute.getDpsInits())
          noteFilling(input, output, /*isCopy=*/false);
    } else {
      for (const Copy &copy : findCopies(op))
        noteFilling(copy.source, copy.target, /*isCopy=*/true);
    }
  });
}

std::optional<BufferOrigins::State>
BufferOrigins::findState(Value bufferOrRef) const {
  Value whole = storages.lookup(bufferOrRef);
  if (!whole)
    return std::nullopt;
  State state{whole, findParameter(whole),
              meetings.contains(bufferOrRef) || whole.getDefiningOp<PickOp>(),
              whole.getDefiningOp<AllocOp>() ? nullptr : demandOfAll};
  if (state.parameter && demandsInPlace(state.parameter))
    state.demand = state.parameter;
  else if (Value lent = demandedWrites.lookup(bufferOrRef))
    state.demand = lent.getDefiningOp();
  return state;
}

bool BufferOrigins::isMadeFrom(Operation *temporary, const State &state) const {
  return fillings.contains({temporary, state.whole}) ||
         llvm::is_contained(images.lookup(temporary), state.whole);
}
