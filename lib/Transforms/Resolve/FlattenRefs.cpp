//===- FlattenRefs.cpp - Only whole storages remain -----------------------===//
//
// The first step of resolution. Each resolved reference becomes a `Choice`:
// plain values that say which root it names, and where in that root. A view op
// computes new values, and a select, a branch or a region op passes them on. An
// access reads or writes the whole chosen root, through the layout:
//
//   %v = ballast.slice %r[1] [2] [1]    %old = ballast.read unchecked %r
//   ballast.inplace %v = %t        =>   %new = tensor.insert_slice %t into %old
//                                       ballast.inplace unchecked %r = %new
//
// A "context" is a function together with one way in which its reference
// arguments alias. Each context gets a function of its own, which takes the
// tensors of the storages that the caller passes, makes variables of them, and
// returns those that it writes. Copying in and out like this is correct because
// nothing else that the function reaches overlaps those storages:
//
//   @scale(%w: !ballast.ref<4xf32>, %by: f32)
//     =>  @scale(%by: f32, %w: tensor<4xf32>) -> tensor<4xf32>
//
// In general, the new signature has these values, in this order:
//
//   arguments: those that are not resolved references, the passed tensors, the
//              values of each reference's choice, and an `i1` for each root
//              that may have no value
//   results:   those that are not resolved references, the written tensors, and
//              the values that stand for the returned references
//
//===----------------------------------------------------------------------===//

#include "Analysis/RegionWidening.h"
#include "Analysis/Traversal.h"
#include "Demands.h"
#include "EdgeValues.h"
#include "IR/Invariant.h"
#include "ResolveInplace.h"
#include "Transforms/Support/Tensors.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace ballast;

namespace {
/// The function that is rewritten for one context: the original for the first
/// context, and a clone for each other. The analyses know only the original's
/// values, ops and blocks, so `originals` maps each of those in a clone to its
/// original. The originals' addresses are only used as keys, and may dangle
/// once the original is rewritten.
struct Copy {
  template <typename Handle>
  Handle getOriginal(Handle own) const {
    using Traits = llvm::PointerLikeTypeTraits<Handle>;
    void *original = originals.lookup(Traits::getAsVoidPointer(own));
    return original ? Traits::getFromVoidPointer(original) : own;
  }

  FunctionOpInterface function;
  DenseMap<const void *, void *> originals{};
};

/// What the flatteners of all contexts share.
struct Analyses {
  const RefFlow &flow;
  const Roots &roots;
  const ParameterEffects &effects;
  Demands &demands;
  DenseMap<const Context *, Copy> copies{};
};

/// Flattens the function of one context, in one walk in order of dominance.
class Flattener {
public:
  Flattener(const Analyses &analyses, const Context &context)
      : analyses(analyses), roots(analyses.roots), context(context),
        copy(analyses.copies.at(&context)), function(copy.function),
        builder(function.getContext()),
        storages(function, roots, analyses.effects, builder) {}

  WholeRoots run();

private:
  RefFlow::Node getNode(Value ref) const {
    return *analyses.flow.lookup(copy.getOriginal(ref));
  }
  bool isResolved(RefFlow::Node node) const {
    return !roots.getPointsTo(context, node).inMemory;
  }
  bool isResolved(Value value) const {
    return isRef(value.getType()) && isResolved(getNode(value));
  }
  template <typename Place>
  const EdgeValues *getEdgeValues(Place *place);
  SmallVector<Value> send(const EdgeValues &edgeValues, Location loc,
                          ValueRange operands);
  void dropResolved(MutableOperandRange operands);

  void enter();
  void finishSignature();
  void visit(Region &region, Operation *first = nullptr);
  void visit(Operation *op);
  bool visitAccess(Operation *op);
  bool visitDefinition(Operation *op);
  void visitBranch(BranchOpInterface branch);
  void visitRegionOp(Operation *op);
  void visitCall(CallOpInterface call, const Context::Call &made);
  void visitReturn(Operation *op);
  void visitTerminator(Operation *op);

  const Analyses &analyses;
  const Roots &roots;
  const Context &context;
  const Copy &copy;
  FunctionOpInterface function;
  ThriftyBuilder builder;
  Storages storages;

  DenseMap<const RefFlow::Site *, std::unique_ptr<EdgeValues>> sites;
  /// The edge values of the region op that is being visited, if it is a site.
  const EdgeValues *enclosing = nullptr;
  /// The ops that have been replaced. They are erased last, so that no new
  /// value gets the address of one that the analyses know.
  SmallVector<Operation *> replaced;
  /// The blocks whose resolved reference arguments are erased at the end.
  SmallVector<Block *> blocksWithRefs;
};
} // namespace

//===----------------------------------------------------------------------===//
// Signatures
//===----------------------------------------------------------------------===//

/// The passed roots whose tensors the function returns.
static SmallVector<unsigned> getWritten(const Context &context) {
  return llvm::filter_to_vector(context.passed, [&](unsigned root) {
    return context.written.contains(root);
  });
}

/// The passed roots that come with an `i1`, which tells whether they have a
/// value.
static SmallVector<unsigned> getMaybeLacking(const Context &context) {
  return llvm::filter_to_vector(context.passed, [&](unsigned root) {
    return context.maybeLacking.contains(root) &&
           context.accessed.contains(root);
  });
}

/// The results that the function of `context` gains.
static SmallVector<Type> getAddedResults(const Context &context,
                                         const Roots &roots) {
  SmallVector<Type> types;
  for (unsigned root : getWritten(context))
    types.push_back(roots[root].type);
  if (const auto *returns = context.function->returns)
    llvm::append_range(types, EdgeValues(*returns, roots, context).getTypes());
  return types;
}

/// Binds the roots that arrive as arguments. Unless the function is an entry,
/// this adds the arguments that replace its references.
void Flattener::enter() {
  IndexMath math{builder, function.getLoc()};
  builder.setInsertionPointToStart(&function.front());
  SmallVector<Value, 2> refs = getRefs(function.getArguments());
  if (context.isEntry) {
    for (Value ref : refs)
      if (isResolved(ref))
        storages.bind(roots.getOwnRoot(getNode(ref)), ref,
                      getSizesOf(math, ref));
    return;
  }

  SmallVector<Type> types;
  SmallVector<ChoiceFields> arguments;
  for (unsigned root : context.passed)
    types.push_back(roots[root].type);
  for (auto [ref, pointsTo] : llvm::zip_equal(refs, context.arguments))
    llvm::append_range(
        types,
        arguments.emplace_back(pointsTo, cast<RefType>(ref.getType()), roots)
            .getTypes());
  SmallVector<unsigned> maybeLacking = getMaybeLacking(context);
  types.append(maybeLacking.size(), builder.getI1Type());
  SmallVector<unsigned> places(types.size(), function.getNumArguments());
  SmallVector<Location> locs(types.size(), function.getLoc());
  invariant(types.empty() ||
                succeeded(function.insertArguments(places, types, {}, locs)),
            "a function that takes references takes tensors");

  ValueRange added = function.getArguments().take_back(types.size());
  for (auto [root, tensor] : llvm::zip_first(context.passed, added))
    storages.start(math, root, tensor);
  added = added.drop_front(context.passed.size());
  for (auto [ref, fields] : llvm::zip_equal(refs, arguments)) {
    if (!fields.getPointsTo().inMemory)
      storages.set(ref, fields.decode(math, storages, added));
    added = added.drop_front(fields.getTypes().size());
  }
  for (auto [root, condition] : llvm::zip_equal(maybeLacking, added))
    storages.setHasValue(root, condition);
}

/// Removes the resolved references from the signature, and adds the new
/// results.
void Flattener::finishSignature() {
  llvm::BitVector arguments, results;
  for (Value argument : function.getArguments())
    arguments.push_back(storages.lookup(argument) != nullptr);
  unsigned ordinal = 0;
  const RefFlow::Site *returns = context.function->returns;
  for (Type type : function.getResultTypes())
    results.push_back(isRef(type) && isResolved(returns->junctions[ordinal++]));
  SmallVector<Type> added = getAddedResults(context, roots);
  SmallVector<unsigned> places(added.size(), results.size() - results.count());
  invariant(succeeded(function.eraseArguments(arguments)) &&
                succeeded(function.eraseResults(results)) &&
                succeeded(function.insertResults(places, added, {})),
            "a function that passes references passes tensors");
}

void Flattener::visitReturn(Operation *op) {
  IndexMath math{builder, op->getLoc()};
  SmallVector<Value> added;
  for (unsigned root : getWritten(context))
    added.push_back(storages.readRoot(math, root));
  if (const EdgeValues *returns = getEdgeValues(function.getOperation()))
    added.append(send(*returns, math.loc, op->getOperands()));
  dropResolved(MutableOperandRange(op));
  op->insertOperands(op->getNumOperands(), added);
}

/// Redirects a call to the function of the callee's context. The order of the
/// new operands matches `enter`, and that of the results `visitReturn`.
void Flattener::visitCall(CallOpInterface call, const Context::Call &made) {
  IndexMath math{builder, call.getLoc()};
  const Context &callee = *made.callee;
  llvm::SmallDenseMap<unsigned, unsigned> toCallee;
  for (auto [own, passed] : llvm::zip_equal(made.passed, callee.passed))
    toCallee[own] = passed;

  SmallVector<Value> operands, fields;
  const PointsTo *pointsTo = callee.arguments.begin();
  for (Value operand : call.getArgOperands()) {
    const Choice *choice = storages.lookup(operand);
    if (!choice) {
      operands.push_back(operand);
      pointsTo += isRef(operand.getType());
      continue;
    }
    ChoiceFields argument(*pointsTo++, cast<RefType>(operand.getType()), roots);
    SmallVector<Value> own = argument.encode(math, *choice, [&](unsigned root) {
      return ChoiceFields::Route{{Value(), toCallee.lookup_or(root, root)}};
    });
    fillGaps(math, own, argument.getTypes());
    fields.append(own);
  }
  for (unsigned root : made.passed)
    operands.push_back(storages.readRoot(math, root));
  operands.append(fields);
  for (auto [own, passed] : llvm::zip_equal(made.passed, callee.passed)) {
    if (callee.accessed.contains(passed) &&
        callee.maybeLacking.contains(passed))
      operands.push_back(storages.hasValue(math, own));
    else if (callee.accessed.contains(passed))
      storages.requireRoot(math, own);
  }

  SmallVector<Type> added = getAddedResults(callee, roots);
  OpBuilder keeping(call);
  auto wider = cast<CallOpInterface>(
      rebuildWithResults(keeping, call, call->getOperands(), added,
                         [&](Value result) { return isResolved(result); }));
  wider.getArgOperandsMutable().assign(operands);
  wider.setCalleeFromCallable(
      FlatSymbolRefAttr::get(analyses.copies.at(&callee).function));
  wider.removeArgAttrsAttr();
  wider.removeResAttrsAttr();
  replaced.push_back(call);

  auto toCaller =
      [&, original = copy.getOriginal(call.getOperation())](unsigned root) {
        return roots.getCallerRoot(context, original, root);
      };
  auto result = wider->getResults().take_back(added.size()).begin();
  for (auto [own, passed] : llvm::zip_equal(made.passed, callee.passed))
    if (callee.written.contains(passed))
      analyses.demands.addWriteBack({&callee, passed}, {&context, own},
                                    storages.writeRoot(math, own, *result++));
  if (const auto *returns = callee.function->returns)
    EdgeValues(*returns, roots, callee)
        .receive(math, storages, ResultRange(result, wider->result_end()),
                 call->getResults(), toCaller);
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

/// The edge values of the site at an op or a block, or null if no reference
/// arrives there.
template <typename Place>
const EdgeValues *Flattener::getEdgeValues(Place *place) {
  const auto *site = analyses.flow.getSite(copy.getOriginal(place));
  if (!site)
    return nullptr;
  std::unique_ptr<EdgeValues> &edgeValues = sites[site];
  if (!edgeValues)
    edgeValues = std::make_unique<EdgeValues>(*site, roots, context);
  return edgeValues.get();
}

SmallVector<Value> Flattener::send(const EdgeValues &edgeValues, Location loc,
                                   ValueRange operands) {
  IndexMath math{builder, loc};
  SmallVector<Value> values = edgeValues.send(math, storages, operands);
  fillGaps(math, values, edgeValues.getTypes());
  return values;
}

void Flattener::dropResolved(MutableOperandRange operands) {
  operands.assign(
      llvm::filter_to_vector(OperandRange(operands), [&](Value operand) {
        return !storages.lookup(operand);
      }));
}

void Flattener::visitBranch(BranchOpInterface branch) {
  for (auto [index, successor] : llvm::enumerate(branch->getSuccessors())) {
    const EdgeValues *edgeValues = getEdgeValues(successor);
    if (!edgeValues)
      continue;
    MutableOperandRange operands =
        branch.getSuccessorOperands(index).getMutableForwardedOperands();
    SmallVector<Value> added =
        send(*edgeValues, branch.getLoc(), OperandRange(operands));
    dropResolved(operands);
    branch.getSuccessorOperands(index).append(added);
  }
}

void Flattener::visitTerminator(Operation *op) {
  if (auto branch = dyn_cast<BranchOpInterface>(op)) {
    visitBranch(branch);
  } else if (op->getParentOp() == function) {
    if (!context.isEntry && isReturn(op))
      visitReturn(op);
  } else if (enclosing && isRegionExit(op)) {
    SmallVector<Value> added =
        send(*enclosing, op->getLoc(), op->getOperands());
    dropResolved(getExitOperands(op));
    getExitOperands(op).append(added);
  }
}

void Flattener::visitRegionOp(Operation *op) {
  if (op->hasTrait<OpTrait::SymbolTable>())
    return;
  llvm::SaveAndRestore inside(enclosing, getEdgeValues(op));
  if (!enclosing) {
    for (Region &region : op->getRegions())
      visit(region);
    return;
  }

  IndexMath math{builder, op->getLoc()};
  TypeRange types = enclosing->getTypes();
  bool passesIn = getRegionWidening(op) == RegionWidening::Everywhere;
  SmallVector<Value> initial;
  if (passesIn)
    initial = send(*enclosing, math.loc, op->getOperands());
  if (isa<scf::ForOp>(op))
    for (Value &value : initial)
      value = hideShape(math, value);
  OpBuilder keeping(op);
  Operation *wider =
      widenRegionOp(keeping, op, types, initial, [&](Value value) {
        return value.getDefiningOp() == op ? isResolved(value)
                                           : storages.lookup(value) != nullptr;
      });
  replaced.push_back(op);

  for (Region &region : wider->getRegions()) {
    Operation *first = nullptr;
    if (passesIn && !region.empty()) {
      builder.setInsertionPointToStart(&region.front());
      first = &region.front().front();
      enclosing->receive(math, storages,
                         region.getArguments().take_back(types.size()),
                         region.getArguments());
      blocksWithRefs.push_back(&region.front());
    }
    visit(region, first);
  }
  builder.setInsertionPointAfter(op);
  enclosing->receive(math, storages,
                     wider->getResults().take_back(types.size()),
                     op->getResults());
}

/// If `first` is given, the walk of the entry block starts there, because the
/// ops before it were just built.
void Flattener::visit(Region &region, Operation *first) {
  for (Block *block : getBlocksInOrder(region)) {
    auto ops = llvm::make_range(
        first ? std::exchange(first, nullptr)->getIterator() : block->begin(),
        block->end());
    if (const EdgeValues *edgeValues =
            block->getNumArguments() != 0 ? getEdgeValues(block) : nullptr) {
      TypeRange types = edgeValues->getTypes();
      Location loc = block->getArgument(0).getLoc();
      block->addArguments(types, SmallVector<Location>(types.size(), loc));
      builder.setInsertionPointToStart(block);
      edgeValues->receive({builder, loc}, storages,
                          block->getArguments().take_back(types.size()),
                          block->getArguments());
      blocksWithRefs.push_back(block);
    }
    for (Operation &op : llvm::make_early_inc_range(ops))
      visit(&op);
  }
}

//===----------------------------------------------------------------------===//
// Other ops
//===----------------------------------------------------------------------===//

/// Rewrites an access through a resolved reference, and returns whether it did.
/// An access of a whole root stays, unless it is a write whose shape needs a
/// check.
bool Flattener::visitAccess(Operation *op) {
  IndexMath math{builder, op->getLoc()};
  Value ref = op->getOperand(0);
  const Choice *choice = storages.lookup(ref);
  if (choice && demandsInPlace(op))
    for (const Choice::Option &option : choice->options)
      analyses.demands.add({&context, option.root});
  if (auto swap = dyn_cast<SwapOp>(op)) {
    if (!choice && !storages.lookup(swap.getSecond()))
      return false;
    Value first = storages.read(math, ref, false);
    Value second = storages.read(math, swap.getSecond(), false);
    storages.write(math, ref, second, false);
    storages.write(math, swap.getSecond(), first, false);
    return true;
  }
  if (!choice || (choice->isRoot && (!isa<InplaceOp>(op) ||
                                     getReferencedType(ref).hasStaticShape())))
    return false;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](ReadOp read) {
        read.replaceAllUsesWith(storages.read(math, ref, read.getUnchecked()));
      })
      .Case([&](InplaceOp write) {
        for (InplaceOp made :
             storages.write(math, ref, write.getValue(), write.getUnchecked()))
          copyInPlaceDemand(write, made);
      })
      .Case([&](DimOp dim) {
        dim.replaceAllUsesWith(math.value(choice->sizes[dim.getDimension()]));
      })
      .Case([&](HasValueOp query) {
        Value has;
        for (const Choice::Option &option : choice->options)
          has = math.select(choice->isChosen(math, option.root),
                            storages.hasValue(math, option.root), has);
        query.replaceAllUsesWith(has ? has : math.truth(true));
      })
      .Case([&](RequireOp) { storages.require(math, *choice, true); });
  return true;
}

/// Rewrites an op that makes one reference, and tells whether it replaced it.
bool Flattener::visitDefinition(Operation *op) {
  IndexMath math{builder, op->getLoc()};
  Value ref = op->getResult(0);
  if (isView(op)) {
    if (!storages.lookup(op->getOperand(0)))
      return false;
    storages.addView(math, op);
    return true;
  }
  if (!isResolved(ref))
    return false;
  if (isa<GetOp>(op)) {
    ref.replaceAllUsesWith(storages.getRoot(getNode(ref)).first);
  } else if (auto var = dyn_cast<VarOp>(op)) {
    storages.bind(roots.getOwnRoot(getNode(ref)), ref,
                  getSizesOf(math, var.getInit()));
    return false;
  } else if (auto select = dyn_cast<arith::SelectOp>(op)) {
    const EdgeValues &edgeValues = *getEdgeValues(op);
    SmallVector<Value> values =
        edgeValues.send(math, storages, select.getTrueValue());
    for (auto [yes, no] : llvm::zip_equal(
             values, edgeValues.send(math, storages, select.getFalseValue())))
      yes = math.select(select.getCondition(), yes, no);
    fillGaps(math, values, edgeValues.getTypes());
    edgeValues.receive(math, storages, values, ref);
  } else {
    // Poison names no storage, so its choice has no options.
    storages.set(ref,
                 {getSizesOf(math, buildEmpty(math, getReferencedType(ref)))});
  }
  return true;
}

void Flattener::visit(Operation *op) {
  builder.setInsertionPoint(op);
  if (isAccess(op)) {
    if (visitAccess(op))
      replaced.push_back(op);
  } else if (op->getNumRegions() != 0) {
    visitRegionOp(op);
  } else if (!op->getNextNode() && op->hasTrait<OpTrait::IsTerminator>()) {
    visitTerminator(op);
  } else if (auto call = dyn_cast<CallOpInterface>(op)) {
    auto made = context.calls.find(copy.getOriginal(op));
    if (made != context.calls.end())
      visitCall(call, made->second);
  } else if (op->getNumResults() == 1 && isRef(op->getResult(0).getType()) &&
             visitDefinition(op)) {
    replaced.push_back(op);
  }
}

WholeRoots Flattener::run() {
  Operation *first = &function.front().front();
  enter();
  visit(function.getFunctionBody(), first);

  for (Operation *op : replaced)
    op->dropAllReferences();
  for (Operation *op : replaced)
    op->erase();
  builder.eraseUnused();
  auto isDropped = [&](Value value) { return storages.lookup(value); };
  for (Block *block : blocksWithRefs)
    block->eraseArguments(isDropped);
  if (!context.isEntry)
    finishSignature();
  return {function, storages.takeRootRefs()};
}

static Copy makeCopy(FunctionOpInterface original, SymbolTable &symbols) {
  IRMapping mapping;
  Copy copy{cast<FunctionOpInterface>(original->clone(mapping))};
  copy.function.setPrivate();
  symbols.insert(copy.function, original->getIterator());
  for (auto [from, to] : mapping.getValueMap())
    if (isRef(from.getType()))
      copy.originals[to.getAsOpaquePointer()] = from.getAsOpaquePointer();
  for (auto [from, to] : mapping.getOperationMap())
    copy.originals[to] = from;
  for (auto [from, to] : mapping.getBlockMap())
    copy.originals[to] = from;
  return copy;
}

SmallVector<WholeRoots> ballast::flattenRefs(ModuleOp op, const RefFlow &flow,
                                             const Roots &roots,
                                             const ParameterEffects &effects) {
  // The first context of a function keeps the original, and entries come first,
  // so they keep their names. All clones are made before anything is rewritten.
  Demands demands;
  Analyses analyses{flow, roots, effects, demands};
  std::optional<SymbolTable> symbols;
  DenseSet<const RefFlow::Function *> taken;
  for (const Context *context : roots.getContexts()) {
    FunctionOpInterface function = context->function->op;
    if (taken.insert(context->function).second)
      analyses.copies[context] = {function};
    else
      analyses.copies[context] =
          makeCopy(function, symbols ? *symbols : symbols.emplace(op));
  }
  SmallVector<WholeRoots> flattened;
  for (const Context *context : roots.getContexts())
    flattened.push_back(Flattener(analyses, *context).run());
  demands.passToCallers();
  return flattened;
}
