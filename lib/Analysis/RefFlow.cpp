//===- RefFlow.cpp - Where references go ----------------------------------===//
//
// One walk over each function, in order of dominance, adds a node for each
// reference and an edge for each way in which it is passed on. Ops are
// recognized by their interfaces. A use that is not understood becomes an
// obstacle, so that every later step may trust the graph for all other
// references.
//
// A region op that cannot be given more results (see RegionWidening.h) is a
// "barrier". State may be read under a barrier, because the value from before
// the op is visible inside, but a new value could not get out:
//
//   scf.parallel (%i) = ... {
//     %t = ballast.read %a          // Fine: %a can still be resolved.
//     ballast.inplace %b = %t       // %b gets the obstacle WrittenInside.
//   }
//
// A barrier is "unordered" if its regions may run at any time, or cannot see
// outer values. Under an unordered barrier, even a read is an obstacle.
//
//===----------------------------------------------------------------------===//

#include "RefFlow.h"

#include "RegionWidening.h"
#include "Traversal.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/RegionKindInterface.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace ballast;

using Node = RefFlow::Node;
using Why = Obstacle::Kind;

static size_t countRefs(ValueRange values) {
  return llvm::count_if(values.getTypes(), isRef);
}

/// Whether `RegionBranchOpInterface` accounts for every reference among the
/// operands, region arguments and results of `op`, and among the operands of
/// its terminators. A reference that is on no edge cannot be followed.
static bool showsAllRefs(RegionBranchOpInterface op) {
  bool shows = true;
  forEachRegionEdge(
      op, [&](Operation *from, OperandRange given, const RegionSuccessor &to) {
        ValueRange inputs = to.isParent() ? ValueRange(op->getResults())
                                          : to.getSuccessor()->getArguments();
        shows &= countRefs(given) == countRefs(from->getOperands()) &&
                 countRefs(given) == countRefs(inputs);
      });
  return shows;
}

class RefFlow::Builder {
public:
  Builder(RefFlow &flow, const ParameterEffects &effects)
      : flow(flow), effects(effects) {}

  void build(ModuleOp module);

private:
  /// A barrier around the op that is being visited.
  struct Barrier {
    Operation *op;
    /// The depth of the innermost unordered barrier, this one included,
    /// counting from 1. It is 0 if there is none.
    unsigned unorderedDepth;
  };
  /// A use, under a barrier, of a reference that is defined outside it. Whether
  /// that leads to a write is known only once the graph is complete.
  struct Crossing {
    Node node;
    /// The node that the use writes or passes the reference to. A read has
    /// none.
    std::optional<Node> target;
    Operation *barrier;
  };

  Node addNode(Kind kind, Value value);
  Node use(Value ref, std::optional<Node> target);
  void link(Node from, Node to);
  void addObstacle(Node node, Why why, Operation *op) {
    flow.obstacles.push_back({node, {why, op}});
  }
  void block(ValueRange values, Why why, Operation *op);

  Site &getSite(decltype(Site::place) place);
  unsigned getGroup(Site &site, unsigned ordinal, Type type);
  void addInputs(Site &site, ValueRange inputs);
  void addEdge(Site &site, ValueRange operands);

  void declare(FunctionOpInterface op);
  void visit(Region &region);
  void visit(Operation *op);
  void noteEffects(Operation *op, const ParameterEffects::Effects &own);
  void visitBranch(BranchOpInterface op);
  void visitCall(CallOpInterface call);
  void visitPick(PickOp pick);
  void visitRegionOp(Operation *op);
  void visitBarrier(Operation *op);
  void findEntries(ModuleOp module);
  void finish();

  RefFlow &flow;
  const ParameterEffects &effects;

  DenseMap<StringAttr, Function *> functionOfName;
  /// The function that is being visited, or null outside functions.
  Function *function = nullptr;
  /// An op in the current function whose control flow is not understood, or
  /// null. Such an op keeps all of the function's references in memory.
  Operation *unknownControl = nullptr;
  /// The innermost op around the walk whose region is a graph, or null.
  Operation *graph = nullptr;
  /// Whether the walk of this function has passed an op that may change a tag.
  bool mayHaveChangedTags = false;

  SmallVector<Barrier> barriers;
  /// For each node, the number of barriers around its definition.
  SmallVector<unsigned> depths;
  SmallVector<Crossing> crossings;
  /// Barriers in which a tag op or a callee may write parameters.
  DenseSet<Operation *> overwriting;
  /// The effects that `noteEffects` has already turned into obstacles:
  /// `overwritingEffects` under any barrier, and `unordered` under an unordered
  /// one. Many ops share one `Effects`, so handling each only once keeps the
  /// walk linear.
  DenseSet<const ParameterEffects::Effects *> overwritingEffects, unordered;
  /// The parameters that the current function gets.
  SmallVector<Node> usedParameters;
};

//===----------------------------------------------------------------------===//
// Nodes and edges
//===----------------------------------------------------------------------===//

Node RefFlow::Builder::addNode(Kind kind, Value value) {
  Node node = flow.refs.size();
  flow.refs.push_back({.kind = kind, .value = value});
  depths.push_back(barriers.size());
  if (value)
    flow.nodes[value] = node;
  return node;
}

/// The node of `ref`, which is being used. Notes any barrier that the use
/// crosses. `target` is as in `Crossing`.
Node RefFlow::Builder::use(Value ref, std::optional<Node> target) {
  std::optional<Node> found = flow.lookup(ref);
  Node node = found ? *found : addNode(Kind::Unknown, ref);
  if (depths[node] >= barriers.size())
    return node;
  if (unsigned depth = barriers.back().unorderedDepth; depths[node] < depth)
    addObstacle(node, Why::UnknownControl, barriers[depth - 1].op);
  else
    crossings.push_back({node, target, barriers[depths[node]].op});
  return node;
}

void RefFlow::Builder::link(Node from, Node to) {
  flow.refs[from].targets.push_back(to);
  flow.refs[to].sources.push_back(from);
}

/// Keeps the references among `values` in memory, and assumes they are written.
void RefFlow::Builder::block(ValueRange values, Why why, Operation *op) {
  for (Value ref : getRefs(values)) {
    Node node = use(ref, std::nullopt);
    flow.refs[node].written = true;
    addObstacle(node, why, op);
  }
}

RefFlow::Site &RefFlow::Builder::getSite(decltype(Site::place) place) {
  Site *&site = flow.siteOfPlace[place];
  if (!site)
    site = &flow.sites.emplace_back(place);
  return *site;
}

unsigned RefFlow::Builder::getGroup(Site &site, unsigned ordinal, Type type) {
  auto [group, isNew] =
      site.groups.try_emplace({ordinal, type}, site.junctions.size());
  if (isNew) {
    site.junctions.push_back(addNode(Kind::Junction, {}));
    site.types.push_back(cast<RefType>(type));
  }
  return group->second;
}

/// Maps the references among the arguments or results `inputs` to junctions.
void RefFlow::Builder::addInputs(Site &site, ValueRange inputs) {
  for (auto [ordinal, ref] : llvm::enumerate(getRefs(inputs))) {
    Node node = site.junctions[getGroup(site, ordinal, ref.getType())];
    flow.nodes[ref] = node;
    if (!flow.refs[node].value)
      flow.refs[node].value = ref;
  }
}

/// Adds an edge on which the references among `operands` enter `site`.
void RefFlow::Builder::addEdge(Site &site, ValueRange operands) {
  Step edge{.site = &site};
  for (auto [ordinal, ref] : llvm::enumerate(getRefs(operands))) {
    edge.groups.push_back(getGroup(site, ordinal, ref.getType()));
    edge.to.push_back(site.junctions[edge.groups.back()]);
    edge.from.push_back(use(ref, edge.to.back()));
    link(edge.from.back(), edge.to.back());
  }
  if (function && !edge.from.empty())
    function->steps.push_back(std::move(edge));
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

static bool hasRef(TypeRange types) { return llvm::any_of(types, isRef); }

void RefFlow::Builder::visitBranch(BranchOpInterface op) {
  size_t forwarded = 0;
  for (auto [index, successor] : llvm::enumerate(op->getSuccessors())) {
    OperandRange given = op.getSuccessorOperands(index).getForwardedOperands();
    size_t count = countRefs(given);
    if (count != countRefs(successor->getArguments()))
      unknownControl = op;
    else if (count != 0)
      addEdge(getSite(successor), given);
    forwarded += count;
  }
  if (!canPassTensors(op) || forwarded != countRefs(op->getOperands()))
    unknownControl = op;
}

void RefFlow::Builder::visitCall(CallOpInterface call) {
  StringAttr name = getCalleeName(call);
  Function *callee = name ? functionOfName.lookup(name) : nullptr;
  if (!callee || !function ||
      !llvm::equal(call.getArgOperands().getTypes(),
                   callee->op.getArgumentTypes()) ||
      !llvm::equal(call->getResultTypes(), callee->op.getResultTypes())) {
    Why why = callee ? Why::UnknownOp : Why::Outside;
    block(call->getOperands(), why, call);
    block(call->getResults(), why, call);
    if (callee) {
      callee->isEntry = true;
      block(callee->op.getArguments(), why, call);
    }
    return;
  }
  if (!callee->passesRefs())
    return;

  Step step{.op = call, .callee = callee};
  for (auto [ref, argument] :
       llvm::zip_equal(getRefs(call.getArgOperands()), callee->arguments)) {
    step.from.push_back(use(ref, argument));
    link(step.from.back(), argument);
  }
  for (auto [ordinal, ref] : llvm::enumerate(getRefs(call->getResults()))) {
    step.to.push_back(addNode(Kind::Returned, ref));
    link(callee->returns->junctions[ordinal], step.to.back());
  }
  function->steps.push_back(std::move(step));
}

/// The graph shows where a picked reference comes from, which is all that
/// `Aliases` needs. Resolution leaves the listed parameters in memory.
void RefFlow::Builder::visitPick(PickOp pick) {
  for (Value ref : getRefs(pick.getResults())) {
    Node node = addNode(Kind::Unknown, ref);
    addObstacle(node, Why::UnknownOp, pick);
    for (FlatSymbolRefAttr name : getParameterNames(ref)) {
      Node parameter = effects.getNumber(name.getAttr());
      usedParameters.push_back(parameter);
      addObstacle(parameter, Why::UnknownOp, pick);
      link(parameter, node);
    }
  }
}

void RefFlow::Builder::visitBarrier(Operation *op) {
  block(op->getOperands(), Why::UnknownOp, op);
  block(op->getResults(), Why::UnknownOp, op);
  // Only recursive memory effects promise that the regions run while the op
  // does, and not later.
  bool isOrdered = op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() &&
                   !op->hasTrait<OpTrait::IsIsolatedFromAbove>();
  unsigned outer = barriers.empty() ? 0 : barriers.back().unorderedDepth;
  barriers.push_back({op, isOrdered ? outer : unsigned(barriers.size()) + 1});
  for (Region &region : op->getRegions()) {
    block(region.getArguments(), Why::UnknownOp, op);
    visit(region);
  }
  barriers.pop_back();
}

void RefFlow::Builder::visitRegionOp(Operation *op) {
  if (op->hasTrait<OpTrait::SymbolTable>())
    return;
  if (getRegionWidening(op) == RegionWidening::None)
    return visitBarrier(op);

  bool passes = hasRef(op->getOperandTypes()) || hasRef(op->getResultTypes());
  for (Region &region : op->getRegions())
    passes |= countRefs(region.getArguments()) != 0;
  if (passes) {
    Site &site = getSite(op);
    addInputs(site, op->getResults());
    for (Region &region : op->getRegions())
      addInputs(site, region.getArguments());
    addEdge(site, op->getOperands());
    if (!showsAllRefs(cast<RegionBranchOpInterface>(op)))
      for (Node junction : site.junctions)
        addObstacle(junction, Why::UnknownOp, op);
  }
  for (Region &region : op->getRegions())
    visit(region);
}

/// Whether `user` comes before the definition of `value`, as it may in a graph
/// region.
static bool isDefinedLater(Value value, Operation *user) {
  Operation *definition = value.getDefiningOp();
  Operation *inBlock =
      definition ? definition->getBlock()->findAncestorOpInBlock(*user)
                 : nullptr;
  return inBlock && !definition->isBeforeInBlock(inBlock);
}

/// Adds the obstacles for a tag op or a call that is under a barrier.
void RefFlow::Builder::noteEffects(Operation *op,
                                   const ParameterEffects::Effects &own) {
  mayHaveChangedTags |= own.changesTags;
  if (barriers.empty())
    return;
  if (own.unknown || !own.writes.empty())
    for (const Barrier &barrier : llvm::reverse(barriers))
      if (!overwriting.insert(barrier.op).second)
        break;
  // The parameters that the op writes stay in memory in all functions, for two
  // reasons. A resolved callee would write a whole parameter back, over what
  // parallel calls wrote. And a restore may still be running when the barrier
  // ends, as in `async.execute`.
  if (overwritingEffects.insert(&own).second)
    for (unsigned parameter : own.writes.list())
      addObstacle(parameter, Why::WrittenInside, barriers.back().op);

  unsigned depth = barriers.back().unorderedDepth;
  if (depth == 0 || !unordered.insert(&own).second)
    return;
  for (Node parameter : llvm::seq(effects.getParameters().size()))
    if (own.mayRead(parameter) || own.mayWrite(parameter))
      addObstacle(parameter, Why::UnknownControl, barriers[depth - 1].op);
}

/// Whether the last op of a block leaves it in a way that resolution cannot
/// extend with more values.
static bool isUnknownExit(Operation *op, const RefFlow::Function &function) {
  if (op->getParentOp() != function.op)
    return op->getNumSuccessors() != 0 && op->getNumRegions() != 0;
  return op->getNumRegions() != 0 ||
         (function.passesRefs() && op->getNumSuccessors() == 0 &&
          !isReturn(op) && !isa<ub::UnreachableOp>(op));
}

void RefFlow::Builder::visit(Operation *op) {
  if (graph && llvm::any_of(op->getOperands(), [&](Value value) {
        return isDefinedLater(value, op);
      }))
    unknownControl = graph;
  if (function && !op->getNextNode() && isUnknownExit(op, *function))
    unknownControl = op;
  if (const ParameterEffects::Effects *own = effects.lookup(op))
    noteEffects(op, *own);

  if (isAccess(op)) {
    bool writes = isa<InplaceOp, SwapOp>(op);
    for (Value ref : op->getOperands().take_front(isa<SwapOp>(op) ? 2 : 1)) {
      Node node = use(ref, writes ? flow.lookup(ref) : std::nullopt);
      flow.refs[node].accessed |= !isa<DimOp>(op);
      flow.refs[node].alwaysAccessed |=
          function && op->getBlock() == &function->op.front() &&
          !mayHaveChangedTags && !isa<DimOp, HasValueOp>(op);
      flow.refs[node].written |= writes;
    }
  } else if (auto get = dyn_cast<GetOp>(op)) {
    Node node = flow.nodes[get] = effects.getNumber(get);
    usedParameters.push_back(node);
    if (!flow.refs[node].value)
      flow.refs[node].value = get;
  } else if (auto pick = dyn_cast<PickOp>(op)) {
    visitPick(pick);
  } else if (isa<VarOp, AllocOp>(op)) {
    Node node = addNode(Kind::Variable, op->getResult(0));
    if (isa<AllocOp>(op))
      addObstacle(node, Why::UnknownOp, op);
  } else if (isView(op) && !isa<RowsFromOp>(op)) {
    Node view = addNode(Kind::View, op->getResult(0));
    Node source = use(op->getOperand(0), view);
    link(source, view);
    if (function)
      function->steps.push_back({{source}, {view}, op});
  } else if (op->getNumRegions() != 0) {
    visitRegionOp(op);
  } else if (op->getNumSuccessors() != 0) {
    if (auto branch = dyn_cast<BranchOpInterface>(op))
      visitBranch(branch);
    else
      unknownControl = op;
  } else if (!hasRef(op->getOperandTypes()) && !hasRef(op->getResultTypes())) {
    return;
  } else if (auto call = dyn_cast<CallOpInterface>(op)) {
    visitCall(call);
  } else if (auto select = dyn_cast<arith::SelectOp>(op)) {
    Site &site = getSite(op);
    addInputs(site, select.getResult());
    addEdge(site, select.getTrueValue());
    addEdge(site, select.getFalseValue());
  } else if (Site *site = flow.siteOfPlace.lookup(op->getParentOp());
             site && (isReturn(op) || isRegionExit(op))) {
    addEdge(*site, op->getOperands());
  } else if (op->hasTrait<OpTrait::ConstantLike>()) {
    // A constant reference is poison: a junction that no storage reaches.
    addNode(Kind::Junction, op->getResult(0));
  } else {
    block(op->getOperands(), Why::UnknownOp, op);
    block(op->getResults(), Why::UnknownOp, op);
  }
}

void RefFlow::Builder::visit(Region &region) {
  bool isGraph = region.hasOneBlock() && mayBeGraphRegion(region);
  llvm::SaveAndRestore inside(graph, isGraph ? region.getParentOp() : graph);
  for (Block *block : getBlocksInOrder(region)) {
    if (!block->isEntryBlock() && hasRef(block->getArgumentTypes()))
      addInputs(getSite(block), block->getArguments());
    for (Operation &op : *block)
      visit(&op);
  }
}

//===----------------------------------------------------------------------===//
// The module
//===----------------------------------------------------------------------===//

/// Adds the nodes of a function's signature, which calls need before its body
/// has been visited.
void RefFlow::Builder::declare(FunctionOpInterface op) {
  if (op.isExternal()) {
    if (hasRef(op.getResultTypes()))
      for (Node parameter : llvm::seq(effects.getParameters().size()))
        addObstacle(parameter, Why::MayBeReturned, op);
    return;
  }
  Function &declared = flow.functions.emplace_back(op);
  functionOfName[op.getNameAttr()] = &declared;
  for (Value ref : getRefs(op.getArguments()))
    declared.arguments.push_back(addNode(Kind::Argument, ref));
  for (Type type : llvm::make_filter_range(op.getResultTypes(), isRef)) {
    declared.returns = &getSite(op.getOperation());
    getGroup(*declared.returns, declared.returns->junctions.size(), type);
  }
}

/// Marks entries and orphans, so that each function is reached from one of
/// them.
void RefFlow::Builder::findEntries(ModuleOp module) {
  std::optional<FunctionUses> uses;
  for (Function &each : flow.functions) {
    each.isEntry |= each.op.isPublic() || !each.passesRefs();
    if (!each.passesRefs())
      continue;
    if (!uses)
      uses.emplace(module);
    if (Operation *user = uses->getIndirectUse(each.op)) {
      each.isEntry = true;
      block(each.op.getArguments(), Why::Outside, user);
    }
    each.isOrphan = !each.isEntry && !uses->isUsed(each.op);
  }

  DenseSet<const Function *> reached;
  auto reach = [&](const Function &entry) {
    SmallVector<const Function *> worklist = {&entry};
    while (!worklist.empty())
      if (const Function *caller = worklist.pop_back_val();
          reached.insert(caller).second)
        for (const Step &step : caller->steps)
          if (step.callee)
            worklist.push_back(step.callee);
  };
  for (const Function &each : flow.functions)
    if (each.isEntry || each.isOrphan)
      reach(each);
  for (Function &each : flow.functions) {
    each.isOrphan |= !reached.contains(&each);
    reach(each);
    // An orphan is treated as an entry, so that it keeps its signature. The
    // exception is an orphan that returns references. No outside code can call
    // that function, and treating it as an entry would keep the returned
    // storages in memory.
    each.isEntry |= each.isOrphan && !each.returns;
    if (each.isEntry && each.returns)
      for (Node result : each.returns->junctions)
        addObstacle(result, Why::Outside, each.op);
  }
}

/// Derives the facts that need the whole graph.
void RefFlow::Builder::finish() {
  // A view's node comes after that of its source, so one backward pass carries
  // the flags of views to their sources.
  for (Ref &ref : llvm::reverse(flow.refs)) {
    for (Node target : ref.targets) {
      const Ref &view = flow.refs[target];
      bool isView = view.kind == Kind::View;
      ref.carried |= !isView || view.carried;
      ref.accessed |= isView && view.accessed;
      ref.alwaysAccessed |= isView && view.alwaysAccessed;
      ref.written |= isView && view.written;
    }
  }
  flow.lacking = flow.findReachable(&Ref::targets, [&](Node node) {
    return flow[node].kind == Kind::Parameter && effects.mayLackValue(node);
  });
  for (Function &each : flow.functions)
    llvm::erase_if(each.steps, [&](const Step &step) {
      return !step.site && !step.callee && !flow[step.to.front()].carried;
    });

  if (crossings.empty())
    return;
  llvm::BitVector leadsToWrite = flow.findWritten();
  for (auto [node, target, barrier] : crossings)
    if ((target && leadsToWrite.test(*target)) || overwriting.contains(barrier))
      addObstacle(node, Why::WrittenInside, barrier);
}

void RefFlow::Builder::build(ModuleOp module) {
  while (flow.refs.size() != effects.getParameters().size())
    addNode(Kind::Parameter, {});
  for (auto op : module.getOps<FunctionOpInterface>())
    declare(op);

  for (Operation &top : module.getOps()) {
    if (isa<BucketOp, ParameterOp>(top))
      continue;
    auto op = dyn_cast<FunctionOpInterface>(top);
    function = op ? functionOfName.lookup(op.getNameAttr()) : nullptr;
    unknownControl = function ? nullptr : &top;
    usedParameters.clear();
    mayHaveChangedTags = false;
    Node first = flow.refs.size();
    if (function)
      visit(op.getFunctionBody());
    else if (!op)
      visit(&top);
    if (!unknownControl)
      continue;

    SmallVector<Node> all = usedParameters;
    llvm::append_range(all, llvm::seq<Node>(first, flow.refs.size()));
    if (function)
      all.append(function->arguments);
    if (function && function->returns)
      all.append(function->returns->junctions);
    for (Node node : all)
      addObstacle(node, Why::UnknownControl, unknownControl);
  }
  findEntries(module);
  finish();
}

RefFlow::RefFlow(ModuleOp module, const ParameterEffects &effects) {
  Builder(*this, effects).build(module);
}

std::optional<Node> RefFlow::lookup(Value ref) const {
  auto found = nodes.find(ref);
  if (found == nodes.end())
    return std::nullopt;
  return found->second;
}

llvm::BitVector RefFlow::findReachable(SmallVector<Node, 1> Ref::*edges,
                                       function_ref<bool(Node)> isStart) const {
  llvm::BitVector found(refs.size());
  auto worklist = llvm::filter_to_vector(llvm::seq<Node>(refs.size()), isStart);
  while (!worklist.empty()) {
    if (Node node = worklist.pop_back_val(); !found.test(node)) {
      found.set(node);
      worklist.append(refs[node].*edges);
    }
  }
  return found;
}
