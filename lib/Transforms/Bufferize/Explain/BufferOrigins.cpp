//===- BufferOrigins.cpp - Whose memory a buffer may be -------------------===//

#include "BufferOrigins.h"

#include "Analysis/Traversal.h"
#include "Copies.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace ballast;

static bool isBuffer(Value value) {
  return isa<BaseMemRefType>(value.getType());
}

void BufferOrigins::findFlows(ModuleOp module) {
  auto connect = [&](ValueRange sources, ValueRange targets) {
    for (auto [source, target] : llvm::zip(sources, targets))
      if (isBuffer(source))
        flows[source].push_back(target);
  };
  SymbolTable symbols(module);
  DenseMap<Operation *, SmallVector<Operation *, 1>> returns;
  walkOwnOps(module, [&](Operation *op) {
    if (op != module && isReturn(op))
      returns[op->getParentOp()].push_back(op);
  });
  walkOwnOps(module, [&](Operation *op) {
    if (auto view = dyn_cast<ViewLikeOpInterface>(op)) {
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

/// Gives `origin` to its results and all that they become, but for buffers that
/// have an origin already.
void BufferOrigins::spread(Operation *origin,
                           DenseMap<Value, Operation *> &reached) const {
  SmallVector<Value> worklist(origin->getResults());
  while (!worklist.empty()) {
    Value buffer = worklist.pop_back_val();
    if (!reached.try_emplace(buffer, origin).second)
      continue;
    if (auto next = flows.find(buffer); next != flows.end())
      llvm::append_range(worklist, next->second);
  }
}

BufferOrigins::BufferOrigins(ModuleOp module, bool demandsAll)
    : effects(module), aliases(module, effects),
      demandOfAll(demandsAll ? module.getOperation() : nullptr) {
  for (auto [number, parameter] : llvm::enumerate(effects.getParameters()))
    if (demandsInPlace(parameter))
      demandOfGroup.try_emplace(aliases.getParameterPlace(number).group,
                                parameter);
  findFlows(module);

  SmallVector<Operation *> undemanded;
  walkOwnOps(module, [&](Operation *op) {
    if (isa<memref::AllocOp>(op))
      spread(op, temporaries);
    if (!isa<BufferOp, StridedBufferOp>(op))
      return;
    if (demandsInPlace(op) || describe(op->getOperand(0)).demand)
      spread(op, fetches);
    else
      undemanded.push_back(op);
  });
  for (Operation *op : undemanded)
    spread(op, fetches);

  auto noteFilling = [&](Value source, Value target) {
    std::optional<State> state = findState(source);
    if (state && aliases.knows(state->ref) && findTemporary(target))
      fillings.insert(
          {findTemporary(target), aliases.getPlace(state->ref).group});
  };
  walkOwnOps(module, [&](Operation *op) {
    for (const Copy &copy : findCopies(op))
      noteFilling(copy.source, copy.target);
    if (auto compute = dyn_cast<linalg::LinalgOp>(op))
      for (Value input : compute.getDpsInputs())
        for (Value output : compute.getDpsInits())
          noteFilling(input, output);
  });
}

BufferOrigins::State BufferOrigins::describe(Value ref) const {
  State state{ref, /*parameter=*/{}, demandOfAll};
  if (!aliases.knows(ref))
    return state;
  Aliases::Place place = aliases.getPlace(ref);
  Value base = ref;
  while (!place.root && base.getDefiningOp() && isView(base.getDefiningOp()))
    base = base.getDefiningOp()->getOperand(0);
  if (base.getDefiningOp<PickOp>()) {
    auto parameters =
        llvm::map_to_vector(getParameterNames(base), [&](auto name) {
          return effects.getParameters()[effects.getNumber(name.getAttr())];
        });
    state.parameter = parameters.front();
    state.others = parameters.size() - 1;
    if (auto *first = llvm::find_if(parameters, demandsInPlace);
        first != parameters.end())
      state.demand = *first;
  } else if (!place.root) {
    state.demand = demandOfGroup.lookup_or(place.group, demandOfAll);
  } else if (*place.root < effects.getParameters().size()) {
    state.parameter = effects.getParameters()[*place.root];
    if (demandsInPlace(state.parameter))
      state.demand = state.parameter;
  } else if (aliases.isVariable(*place.root)) {
    state.demand = nullptr;
  }
  return state;
}

std::optional<BufferOrigins::State>
BufferOrigins::findState(Value bufferOrRef) const {
  if (bufferOrRef && isRef(bufferOrRef.getType()))
    return describe(bufferOrRef);
  Operation *fetch = fetches.lookup(bufferOrRef);
  if (!fetch)
    return std::nullopt;
  State state = describe(fetch->getOperand(0));
  if (demandsInPlace(fetch))
    state.demand = fetch;
  return state;
}

bool BufferOrigins::isMadeFrom(Operation *temporary, const State &state) const {
  return aliases.knows(state.ref) &&
         fillings.contains({temporary, aliases.getPlace(state.ref).group});
}
