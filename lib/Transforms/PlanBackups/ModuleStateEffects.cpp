//===- ModuleStateEffects.cpp - The effects of each op of a module --------===//
//
// Accesses and tag ops have effects of their own. An op with regions combines
// those of the ops in it, and a call takes those of its callee, so functions
// are summarized from callees to callers:
//
//   func.func private @fill(%r: !ballast.ref<4xf32>, %x: tensor<4xf32>) {
//     ballast.inplace %r = %x        // overwrites argument 0
//     return
//   }
//   %w = ballast.get @w
//   call @fill(%w, %x)               // overwrites @w
//
// A summary is computed once and cached, so a step of planning can pass over a
// whole loop or call at the cost of a few operations on sets.
//
//===----------------------------------------------------------------------===//

#include "StateEffects.h"

#include "Analysis/Traversal.h"
#include "Transforms/Support/Destinations.h"

#include "mlir/Analysis/CallGraph.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/PostOrderIterator.h"

using namespace mlir;
using namespace ballast;

/// A write through a chain of more views than this counts as a partial write.
static constexpr unsigned kMaxWholeViews = 16;

FlatSymbolRefAttr ballast::getTagName(Operation *op) {
  return op->getAttrOfType<FlatSymbolRefAttr>("tag");
}

ModuleStateEffects::ModuleStateEffects(ModuleOp module)
    : parameterEffects(module), aliases(module, parameterEffects) {
  unsigned next = getParameters().size();
  for (unsigned number : llvm::seq(next)) {
    allParameters.set(number);
    parametersOfGroup[aliases.getParameterPlace(number).group].set(number);
  }
  for (TagOp tag : module.getOps<TagOp>()) {
    tags.push_back({next, {}, tag.getVerifyOnly()});
    for (unsigned number : parameterEffects.getCovered(tag).list())
      tags.back().covered.set(number);
    allTags.set(next);
    tagIds[tag.getSymNameAttr()] = next++;
  }
  firstArgument = next;

  unknown.uses = allParameters | allTags;
  unknown.reads = unknown.writes = unknown.mayLoseValue = unknown.uses;
  unknown.mayFail = unknown.hasTagOp = true;
  orderFunctions(module);
  update();
}

/// Fills in `functions` and `withUnknownCallers`.
void ModuleStateEffects::orderFunctions(ModuleOp module) {
  FunctionUses uses(module);
  const CallGraph graph(module);
  DenseMap<StringAttr, size_t> positions;
  for (const CallGraphNode *node : llvm::post_order(&graph)) {
    auto function = dyn_cast_if_present<FunctionOpInterface>(
        node->isExternal() ? nullptr
                           : node->getCallableRegion()->getParentOp());
    if (!function || function->getParentOp() != module)
      continue;
    positions[function.getNameAttr()] = functions.size();
    functions.push_back(function);
    if (!function.isPrivate() || !uses.isUsed(function) ||
        uses.getIndirectUse(function))
      withUnknownCallers.insert(function.getNameAttr());
  }
  walkOwnOps(module, [&](Operation *op) {
    auto call = dyn_cast<CallOpInterface>(op);
    StringAttr callee = call ? getCalleeName(call) : StringAttr();
    if (!callee)
      return;
    auto caller = dyn_cast<FunctionOpInterface>(getOpaqueAncestor(op));
    // A callee that does not come before its caller is part of a recursion.
    if (!caller || caller->getParentOp() != module ||
        positions.lookup(callee) >= positions.lookup(caller.getNameAttr()))
      withUnknownCallers.insert(callee);
  });
}

void ModuleStateEffects::update() {
  if (!std::exchange(isStale, false))
    return;
  byOp.clear();
  byFunction.clear();
  described.clear();
  for (FunctionOpInterface function : functions) {
    StateEffects body = get(function.getFunctionBody());
    byFunction[function.getNameAttr()] =
        &described.emplace_back(std::move(body));
  }
}

StateSet ModuleStateEffects::getTransferred(Operation *transfer) const {
  StateSet moved = getTag(getTagName(transfer)).covered;
  if (auto skipped = transfer->getAttrOfType<ArrayAttr>("skipped"))
    for (auto name : skipped.getAsRange<FlatSymbolRefAttr>())
      moved.reset(parameterEffects.getNumber(name.getAttr()));
  return moved;
}

/// The parameters that `ref` may view.
StateSet ModuleStateEffects::getViewedParameters(Value ref) const {
  StateSet viewed;
  if (auto get = ref.getDefiningOp<GetOp>()) {
    viewed.set(parameterEffects.getNumber(get));
    return viewed;
  }
  if (!aliases.knows(ref))
    return allParameters;
  Aliases::Place place = aliases.getPlace(ref);
  if (!place.root)
    return parametersOfGroup.lookup(place.group);
  if (*place.root < getParameters().size())
    viewed.set(*place.root);
  return viewed;
}

/// The id of the parameter or argument that `ref` is sure to view all of.
std::optional<unsigned> ModuleStateEffects::getWhollyViewed(Value ref) const {
  for (unsigned views = 0; views < kMaxWholeViews; ++views)
    if (isa_and_present<BitcastOp, ReshapeOp, TransposeOp>(ref.getDefiningOp()))
      ref = ref.getDefiningOp()->getOperand(0);
  if (auto get = ref.getDefiningOp<GetOp>())
    return parameterEffects.getNumber(get);
  auto argument = dyn_cast<BlockArgument>(ref);
  if (argument && argument.getOwner()->isEntryBlock() &&
      isa<FunctionOpInterface>(argument.getOwner()->getParentOp()))
    return firstArgument + argument.getArgNumber();
  return std::nullopt;
}

/// A call has the effects of its callee, with each argument that the callee
/// overwrites replaced by what the call passes for it.
const StateEffects *ModuleStateEffects::describeCall(CallOpInterface call) {
  StringAttr name = getCalleeName(call);
  const StateEffects *callee = name ? byFunction.lookup(name) : nullptr;
  if (!callee)
    return &unknown;
  if (callee->overwrites.find_last() < int(firstArgument))
    return callee;
  StateEffects &own = described.emplace_back(*callee);
  own.overwrites &= getEverything();
  for (auto [index, operand] : llvm::enumerate(call.getArgOperands()))
    if (callee->overwrites.test(firstArgument + index))
      if (std::optional<unsigned> whole = getWhollyViewed(operand))
        own.overwrites.set(*whole);
  return &own;
}

/// Whether any op looks at the elements that `read` gives, and not only at
/// their shape.
static bool usesElements(ReadOp read) {
  return !llvm::all_of(read->getUses(), [](OpOperand &use) {
    return isa<tensor::DimOp>(use.getOwner()) || isOverwritten(use);
  });
}

StateEffects ModuleStateEffects::describeAccess(Operation *op) const {
  StateEffects own;
  own.uses = getViewedParameters(op->getOperand(0));
  if (isa<SwapOp>(op))
    own.uses |= getViewedParameters(op->getOperand(1));
  if (auto read = dyn_cast<ReadOp>(op);
      read ? usesElements(read) : isa<SwapOp>(op))
    own.reads = own.uses;

  bool isChecked = !isa<DimOp, HasValueOp>(op) && !op->hasAttr("unchecked");
  if (isChecked)
    own.mustHaveValue = own.uses;
  if (isa<InplaceOp, SwapOp>(op)) {
    own.writes = own.uses;
    own.mayFail =
        isChecked && !getReferencedType(op->getOperand(0)).hasStaticShape();
  }
  // A checked access that completes proves that its parameter has a value. A
  // read is the exception: if it is unused it is erased, along with its check.
  std::optional<unsigned> whole = getWhollyViewed(op->getOperand(0));
  if (whole && isa<InplaceOp>(op))
    own.overwrites.set(*whole);
  if (whole && *whole < firstArgument && isChecked && !isa<ReadOp>(op))
    own.willHaveValue.set(*whole);
  return own;
}

StateEffects ModuleStateEffects::describeTagOp(Operation *op) const {
  StateEffects own;
  own.hasTagOp = true;
  auto copy = dyn_cast<CopyOp>(op);
  const Tag &tag = getTag(copy ? copy.getSourceAttr() : getTagName(op));
  StateSet self;
  self.set(tag.id);
  if (copy) {
    own.reads = own.mustHaveValue = self;
    own.overwrites.set(getTag(copy.getTargetAttr()).id);
    own.willHaveValue = self | own.overwrites;
  } else if (isa<BackupOp>(op)) {
    own.reads = own.mustHaveValue = tag.covered;
    own.overwrites = self;
    own.willHaveValue = self | tag.covered;
  } else if (isa<DropOp>(op)) {
    own.overwrites = own.mayLoseValue = self;
  } else if (isa<HasBackupOp>(op)) {
    own.reads = self;
  } else if (tag.verifyOnly) {
    // A tag that holds only hashes is compared with the parameters.
    own.reads = self | tag.covered;
    own.mayFail = true;
  } else {
    own.reads = own.mustHaveValue = self;
    if (isa<RestoreOp>(op)) {
      own.overwrites = tag.covered;
      own.willHaveValue = self | tag.covered;
    }
  }
  own.writes = own.overwrites;
  own.uses = own.reads | own.writes;
  return own;
}

/// The entry block is sure to run. Each of the other blocks may or may not.
StateEffects ModuleStateEffects::get(Region &region) {
  StateEffects entry, others;
  for (Block &block : region) {
    StateEffects own;
    for (Operation &op : block)
      if (const StateEffects &each = get(&op); &each != &nothing)
        own.append(each);
    if (block.isEntryBlock())
      entry = std::move(own);
    else
      others.join(own);
  }
  entry.append(others);
  return entry;
}

StateEffects ModuleStateEffects::describeRegions(Operation *op) {
  RegionFlow flow = getRegionFlow(op);
  bool runsFirst = flow == RegionFlow::Branch ||
                   (flow == RegionFlow::Loop && hasFirstTrip(op));
  // `first` is the code that is sure to run: one of the regions of a branch, or
  // the first region of a loop that has a trip. `others` may follow it.
  StateEffects first, others;
  for (Region &region : op->getRegions()) {
    if (runsFirst && region.getRegionNumber() == 0)
      first = get(region);
    else
      (flow == RegionFlow::Branch ? first : others).join(get(region));
  }
  first.append(others);
  return first;
}

const StateEffects *ModuleStateEffects::describe(Operation *op) {
  auto keep = [&](StateEffects own) {
    return &described.emplace_back(std::move(own));
  };
  if (auto call = dyn_cast<CallOpInterface>(op))
    return describeCall(call);
  if (isAccess(op))
    return keep(describeAccess(op));
  if (isa<BackupOp, CopyOp, DropOp, HasBackupOp, PeekOp, RestoreOp>(op))
    return keep(describeTagOp(op));
  if (isa<GetOp, VarOp, tensor::ParallelInsertSliceOp>(op) ||
      op->hasTrait<OpTrait::SymbolTable>())
    return &nothing;

  bool declaresEffects = isa<MemoryEffectOpInterface>(op);
  if (!declaresEffects && !op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() &&
      getRegionFlow(op) == RegionFlow::Opaque)
    return &unknown;
  bool hasSideEffect =
      declaresEffects && !cast<MemoryEffectOpInterface>(op).hasNoEffect();
  // Any other op with side effects that belongs to Ballast, or takes a
  // reference, may reach any state.
  if (hasSideEffect && !isa<InvokeOp, RedistributeOp>(op) &&
      (isa<BallastDialect>(op->getDialect()) ||
       llvm::any_of(op->getOperandTypes(), isRef)))
    return &unknown;

  StateEffects own = describeRegions(op);
  own.mayFail |= hasSideEffect || usesKeys(op) || isa<InvokeOp>(op) ||
                 (isView(op) && !isSpeculatable(op));
  own.computes |=
      isa<linalg::LinalgOp, InvokeOp>(op) ||
      (OpTrait::hasElementwiseMappableTraits(op) &&
       llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>));
  return own.mayFail || own.computes || !own.uses.empty() ||
                 !own.overwrites.empty()
             ? keep(std::move(own))
             : &nothing;
}

const StateEffects &ModuleStateEffects::get(Operation *op) {
  if (const StateEffects *known = byOp.lookup(op))
    return *known;
  const StateEffects *own = describe(op);
  byOp[op] = own;
  return *own;
}
