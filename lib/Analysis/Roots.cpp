//===- Roots.cpp - The storages that can become values --------------------===//

#include "ballast/Analysis/Roots.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace ballast;

LogicalResult ballast::verifyNesting(Operation *op) {
  SmallVector<std::pair<Operation *, unsigned>> worklist = {{op, 0}};
  while (!worklist.empty()) {
    auto [parent, depth] = worklist.pop_back_val();
    if (depth >= kMaxRegionNesting)
      return emitError(parent->getLoc())
             << "regions nest more than " << kMaxRegionNesting
             << " deep; move the inner ones into a function";
    for (Region &region : parent->getRegions())
      for (Operation &child : region.getOps())
        if (child.getNumRegions() != 0)
          worklist.emplace_back(&child, depth + 1);
  }
  return success();
}

bool Roots::isStructured(Operation *op) {
  return isa<scf::IfOp, scf::ForOp, scf::WhileOp>(op);
}

Roots::Roots(FunctionOpInterface function, const ParameterEffects &effects)
    : effects(effects) {
  findRoots(function);
  for (auto [number, root] : llvm::enumerate(roots)) {
    findObstacle(root, &function.front());
    if (root.obstacle)
      continue;
    if (root.parameter)
      rootOfParameter[*root.parameter] = number;
    for (Value ref : root.refs) {
      resolvable[ref] = number;
      forEachUseThroughViews(ref, [&](OpOperand &use) {
        if (isView(use.getOwner()))
          resolvable[use.getOwner()->getResult(0)] = number;
        root.written |= mayWriteThrough(use.getOwner());
      });
    }
  }
  for (Block &block : function.getFunctionBody())
    findChanges(block);
}

void Roots::findRoots(FunctionOpInterface function) {
  if (!effects.isUsed(function))
    for (BlockArgument argument : function.getArguments())
      if (isRef(argument.getType()))
        roots.emplace_back().refs = {argument};

  DenseMap<unsigned, unsigned> seen;
  function->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op->hasTrait<OpTrait::SymbolTable>())
      return WalkResult::skip();
    if (auto var = dyn_cast<VarOp>(op)) {
      roots.emplace_back().refs = {var};
    } else if (auto get = dyn_cast<GetOp>(op)) {
      unsigned parameter = effects.getNumber(get.getParameterAttr().getAttr());
      auto [entry, isNew] = seen.try_emplace(parameter, roots.size());
      if (isNew)
        roots.emplace_back().parameter = parameter;
      roots[entry->second].refs.push_back(get);
    }
    return WalkResult::advance();
  });
}

/// The outermost block from which structured ops alone lead to `block`.
Block *Roots::findOutermostBlock(Block *block) {
  if (Block *known = outermostBlocks.lookup(block))
    return known;
  Operation *parent = block->getParentOp();
  Block *outermost =
      isStructured(parent) ? findOutermostBlock(parent->getBlock()) : block;
  return outermostBlocks[block] = outermost;
}

void Roots::findObstacle(Root &root, Block *entry) {
  if (root.parameter)
    root.obstacle = effects.getEscape(*root.parameter);
  // State that outlives the call is written back at the function's one exit.
  if (!root.obstacle && !root.isVariable() &&
      !entry->getParent()->hasOneBlock())
    root.obstacle = entry->getTerminator();

  Block *home = findOutermostBlock(
      root.isVariable() ? root.refs.front().getParentBlock() : entry);
  auto check = [&](Operation *op) {
    Block *outermost = findOutermostBlock(op->getBlock());
    if (!root.obstacle && outermost != home)
      root.obstacle = outermost->getParent() == home->getParent()
                          ? home->getTerminator()
                          : outermost->getParentOp();
  };
  for (Value ref : root.refs) {
    if (Operation *definition = ref.getDefiningOp())
      check(definition);
    forEachUseThroughViews(ref, [&](OpOperand &use) {
      if (!root.obstacle && letsEscape(use.getOwner()))
        root.obstacle = use.getOwner();
      check(use.getOwner());
    });
  }
}

void Roots::findChanges(Block &block) {
  // Under any other op, parameters are in memory until that op ends.
  bool carriesParameters =
      isStructured(block.getParentOp()) &&
      isa<FunctionOpInterface>(findOutermostBlock(&block)->getParentOp());
  for (Operation &op : block) {
    if (op.hasTrait<OpTrait::SymbolTable>())
      continue;
    for (Region &region : op.getRegions())
      for (Block &nested : region)
        findChanges(nested);
    if (isa<InplaceOp, SwapOp>(op)) {
      for (Value operand : op.getOperands())
        if (std::optional<unsigned> root = lookup(operand))
          noteChange(*root, &op);
    } else if (carriesParameters && !isStructured(&op)) {
      for (unsigned root : getTouched(&op).written)
        noteChange(root, &op);
    }
  }
}

/// Stops at the first op that already knows, so each pair is visited once.
void Roots::noteChange(unsigned root, Operation *at) {
  Block *home = roots[root].isVariable()
                    ? roots[root].refs.front().getParentBlock()
                    : nullptr;
  while (at->getBlock() != home && isStructured(at->getParentOp())) {
    at = at->getParentOp();
    if (!changed[at].insert(root))
      return;
  }
}

std::optional<unsigned> Roots::lookup(Value ref) const {
  auto found = isRef(ref.getType()) ? resolvable.find(ref) : resolvable.end();
  if (found == resolvable.end())
    return std::nullopt;
  return found->second;
}

ArrayRef<unsigned> Roots::getChanged(Operation *op) const {
  auto found = changed.find(op);
  return found == changed.end() ? ArrayRef<unsigned>()
                                : found->second.getArrayRef();
}

Roots::Touched Roots::getTouched(Operation *op) const {
  Touched touched;
  if (rootOfParameter.empty())
    return touched;
  auto add = [&](const llvm::BitVector &parameters, bool all,
                 SmallVector<unsigned> &into) {
    if (all) {
      llvm::append_range(into, llvm::make_second_range(rootOfParameter));
      return;
    }
    for (unsigned parameter : parameters.set_bits())
      if (auto root = rootOfParameter.find(parameter);
          root != rootOfParameter.end())
        into.push_back(root->second);
  };
  op->walk<WalkOrder::PreOrder>([&](Operation *nested) {
    if (nested->hasTrait<OpTrait::SymbolTable>())
      return WalkResult::skip();
    if (const ParameterEffects::Effects *own = effects.lookup(nested)) {
      add(own->reads, own->unknown, touched.read);
      add(own->writes, own->unknown, touched.written);
      // A restore inside a region may not run, and then the old value stays.
      if (nested != op)
        add(own->writes, false, touched.read);
    }
    return WalkResult::advance();
  });
  // So it may inside a callee.
  if (isa<CallOpInterface>(op))
    llvm::append_range(touched.read, touched.written);

  for (SmallVector<unsigned> *list : {&touched.read, &touched.written}) {
    llvm::sort(*list);
    list->erase(llvm::unique(*list), list->end());
  }
  return touched;
}
