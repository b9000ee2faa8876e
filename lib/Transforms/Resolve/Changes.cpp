//===- Changes.cpp - Where whole roots change -----------------------------===//

#include "Changes.h"

#include "Analysis/RegionWidening.h"
#include "Analysis/Traversal.h"

using namespace mlir;
using namespace ballast;

Changes::Changes(const WholeRoots &whole, const ParameterEffects &effects)
    : effects(effects), lastChanges(whole.refs.size()) {
  rootOfRef.reserve(whole.refs.size());
  for (auto [number, ref] : llvm::enumerate(whole.refs)) {
    rootOfRef[ref] = number;
    Root &root = roots.emplace_back(ref);
    if (auto get = ref.getDefiningOp<GetOp>()) {
      root.parameter = effects.getNumber(get);
      rootOfParameter[*root.parameter] = number;
    }
  }
  visit(FunctionOpInterface(whole.function).getFunctionBody());
}

void Changes::close(Scope scope) {
  if (OpenScope last = open.pop_back_val(); !last.changed.empty())
    changed[scope] = std::move(last.changed);
}

/// Adds `root` to the open scopes that do not have it yet. A scope that opened
/// before the root's last change has it already, or holds its definition.
void Changes::noteChange(unsigned root) {
  for (OpenScope &scope : llvm::reverse(open)) {
    if (scope.opened <= lastChanges[root])
      break;
    scope.changed.push_back(root);
  }
  lastChanges[root] = now;
}

const Changes::Touched &
Changes::getTouched(const ParameterEffects::Effects &own, bool maySkipWrites) {
  auto [entry, isNew] = cache.try_emplace({&own, maySkipWrites});
  Touched &touched = entry->second;
  if (!isNew)
    return touched;

  // Only parameters that both the function and the op use matter. Go through
  // the function's parameters if they are few or the op may touch anything, and
  // otherwise through the op's.
  SmallVector<unsigned> parameters;
  if (own.unknown || rootOfParameter.size() <= 64) {
    parameters = llvm::to_vector(llvm::make_first_range(rootOfParameter));
  } else {
    ParameterSet all = own.reads;
    all.insert(own.writes);
    all.seal();
    parameters = all.list();
  }
  for (unsigned parameter : parameters) {
    auto *root = rootOfParameter.find(parameter);
    if (root == rootOfParameter.end())
      continue;
    if (own.mayWrite(parameter))
      touched.written.push_back(root->second);
    // If the write may not happen, memory has to hold the current value before
    // the op, because the root is read back from memory afterwards.
    if (own.mayRead(parameter) || (maySkipWrites && own.mayWrite(parameter)))
      touched.read.push_back(root->second);
  }
  return touched;
}

void Changes::visit(Operation *op) {
  if (isa<InplaceOp>(op)) {
    if (std::optional<unsigned> root = lookup(op->getOperand(0))) {
      roots[*root].written = true;
      roots[*root].demanded |= demandsInPlace(op);
      noteChange(*root);
    }
    return;
  }
  if (auto var = dyn_cast<VarOp>(op)) {
    if (std::optional<unsigned> root = lookup(var))
      lastChanges[*root] = now;
    return;
  }

  const Touched *touched = nullptr;
  if (const auto *own = rootOfParameter.empty() ? nullptr : effects.lookup(op))
    touched = &getTouched(*own, insideBarrier || !isa<AwaitOp, RestoreOp>(op));
  if (op->getNumRegions() != 0 && !op->hasTrait<OpTrait::SymbolTable>()) {
    SetVector<const Touched *> inside;
    bool isBarrier = !insideBarrier && !rootOfParameter.empty() &&
                     getRegionWidening(op) == RegionWidening::None;
    if (isBarrier)
      insideBarrier = &inside;
    open.push_back({++now});
    for (Region &region : op->getRegions())
      visit(region);
    close(op);
    if (isBarrier)
      insideBarrier = nullptr;
    if (!inside.empty()) {
      if (touched)
        inside.insert(touched);
      Touched &all = unions.emplace_back();
      for (const Touched *each : inside) {
        all.read.append(each->read);
        all.written.append(each->written);
      }
      touched = &all;
    }
  }
  if (touched && insideBarrier) {
    insideBarrier->insert(touched);
  } else if (touched) {
    touchedByOp[op] = touched;
    for (unsigned root : touched->written)
      noteChange(root);
  }
}

void Changes::visit(Region &region) {
  bool hasBranches = !region.empty() && !region.hasOneBlock();
  for (Block *block : getBlocksInOrder(region)) {
    if (hasBranches)
      open.push_back({++now});
    for (Operation &op : *block)
      visit(&op);
    if (hasBranches)
      close(block);
  }
}

SmallVector<unsigned> Changes::takeChanged(Scope scope) {
  SmallVector<unsigned> list = changed.lookup(scope);
  changed.erase(scope);
  return list;
}

const Changes::Touched *Changes::takeTouched(Operation *op) {
  const Touched *touched = touchedByOp.lookup(op);
  if (touched)
    touchedByOp.erase(op);
  return touched;
}
