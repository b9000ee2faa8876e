//===- ParameterEffects.cpp - What tag ops and calls touch ----------------===//

#include "ballast/Analysis/ParameterEffects.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace ballast;

using Effects = ParameterEffects::Effects;

void ballast::forEachUseThroughViews(Value ref,
                                     function_ref<void(OpOperand &)> visit) {
  SmallVector<Value> worklist = {ref};
  while (!worklist.empty()) {
    for (OpOperand &use : worklist.pop_back_val().getUses()) {
      visit(use);
      if (isView(use.getOwner()))
        worklist.push_back(use.getOwner()->getResult(0));
    }
  }
}

bool ballast::letsEscape(Operation *user) {
  return !isView(user) &&
         !isa<ReadOp, InplaceOp, SwapOp, DimOp, RequireOp>(user);
}

bool ballast::mayWriteThrough(Operation *user) {
  return isa<InplaceOp, SwapOp>(user) || letsEscape(user);
}

/// Adds `other` to `effects`, and tells whether that changed them.
static bool join(Effects &effects, const Effects &other) {
  bool grows = other.reads.test(effects.reads) ||
               other.writes.test(effects.writes) ||
               (other.unknown && !effects.unknown);
  effects.reads |= other.reads;
  effects.writes |= other.writes;
  effects.unknown |= other.unknown;
  return grows;
}

/// The name of a direct call's callee, or null.
static StringAttr getCalleeName(CallOpInterface call) {
  auto symbol = dyn_cast_if_present<FlatSymbolRefAttr>(
      dyn_cast<SymbolRefAttr>(call.getCallableForCallee()));
  return symbol ? symbol.getAttr() : StringAttr();
}

ParameterEffects::ParameterEffects(ModuleOp module)
    : parameters(module.getOps<ParameterOp>()) {
  llvm::sort(parameters, [](ParameterOp lhs, ParameterOp rhs) {
    return lhs.getSymName() < rhs.getSymName();
  });
  for (auto [number, parameter] : llvm::enumerate(parameters))
    numbers[parameter.getSymNameAttr()] = number;
  escapes.resize(parameters.size());
  unknown = makeEmpty();
  unknown.unknown = true;

  for (TagOp tag : module.getOps<TagOp>())
    summarizeTag(tag);
  summarizeFunctions(module);
}

Effects ParameterEffects::makeEmpty() const {
  return {llvm::BitVector(parameters.size()),
          llvm::BitVector(parameters.size())};
}

void ParameterEffects::summarizeTag(TagOp tag) {
  Effects backup = makeEmpty(), restore = makeEmpty();
  if (ArrayAttr covers = tag.getCoversAttr())
    for (auto name : covers.getAsRange<FlatSymbolRefAttr>())
      backup.reads.set(getNumber(name.getAttr()));
  else
    backup.reads.set();
  (tag.getVerifyOnly() ? restore.reads : restore.writes) = backup.reads;
  tags[tag.getSymNameAttr()] = {std::move(backup), std::move(restore),
                                tag.getVerifyOnly()};
}

void ParameterEffects::noteGet(GetOp get, Effects *function) {
  unsigned number = getNumber(get.getParameterAttr().getAttr());
  if (!function) {
    escapes[number] = get;
    return;
  }
  function->reads.set(number);
  forEachUseThroughViews(get, [&](OpOperand &use) {
    if (mayWriteThrough(use.getOwner()))
      function->writes.set(number);
    if (letsEscape(use.getOwner()))
      escapes[number] = use.getOwner();
  });
}

void ParameterEffects::summarizeFunctions(ModuleOp module) {
  for (auto function : module.getOps<FunctionOpInterface>())
    functions[function.getNameAttr()] =
        function.isExternal() ? unknown : makeEmpty();

  DenseMap<StringAttr, SetVector<StringAttr>> callers;
  SetVector<StringAttr> worklist;
  for (Operation &top : module.getOps()) {
    auto function = dyn_cast<FunctionOpInterface>(top);
    StringAttr name = function ? function.getNameAttr() : StringAttr();
    Effects *effects = function ? &functions[name] : nullptr;
    if (function)
      worklist.insert(name);

    top.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (op->hasTrait<OpTrait::SymbolTable>())
        return WalkResult::skip();
      if (auto get = dyn_cast<GetOp>(op))
        noteGet(get, effects);
      const Effects *own = lookup(op);
      if (own && effects)
        join(*effects, *own);
      auto call = dyn_cast<CallOpInterface>(op);
      if (!call)
        return WalkResult::advance();
      if (StringAttr callee = getCalleeName(call); callee && function)
        callers[callee].insert(name);
      return WalkResult::advance();
    });
  }

  while (!worklist.empty()) {
    StringAttr callee = worklist.pop_back_val();
    for (StringAttr caller : callers[callee])
      if (join(functions[caller], functions[callee]))
        worklist.insert(caller);
  }

  // A reference that outside code returns may be any parameter's.
  for (auto function : module.getOps<FunctionOpInterface>())
    if (function.isExternal() && llvm::any_of(function.getResultTypes(), isRef))
      llvm::fill(escapes, function.getOperation());

  if (auto uses = SymbolTable::getSymbolUses(&module.getBodyRegion()))
    for (const SymbolTable::SymbolUse &use : *uses)
      usedSymbols.insert(use.getSymbolRef().getRootReference());
  else // An unknown op may hide uses.
    usedSymbols.insert_range(llvm::make_first_range(functions));
}

const Effects *ParameterEffects::lookup(Operation *op) const {
  if (auto call = dyn_cast<CallOpInterface>(op)) {
    StringAttr name = getCalleeName(call);
    auto callee = name ? functions.find(name) : functions.end();
    return callee == functions.end() ? &unknown : &callee->second;
  }
  if (!isa<BackupOp, RestoreOp, PeekOp, PeekIntoOp>(op))
    return nullptr;
  const TagEffects &tag =
      tags.at(op->getAttrOfType<FlatSymbolRefAttr>("tag").getAttr());
  if (isa<BackupOp>(op))
    return &tag.backup;
  return isa<RestoreOp>(op) || tag.verifyOnly ? &tag.restore : nullptr;
}

const Effects &
ParameterEffects::lookupBody(FunctionOpInterface function) const {
  return functions.at(function.getNameAttr());
}

const llvm::BitVector &ParameterEffects::getCovered(TagOp tag) const {
  return tags.at(tag.getSymNameAttr()).backup.reads;
}
