//===- PromoteRoots.cpp - Whole accesses become values --------------------===//
//
// The second step of resolution, which is mem2reg for whole tensors:
//
//   %r = ballast.var %x
//   scf.for ... {                     %y = scf.for ... iter_args(%old = %x) {
//     %old = ballast.read %r     =>     %new = arith.addf %old, %g
//     %new = arith.addf %old, %g        scf.yield %new
//     ballast.inplace %r = %new       }
//   }
//
// One walk (`Changes`) finds which roots change in each region op and block. A
// second walk keeps the current tensor of each root in an `InplaceMap`: a read
// becomes that tensor, and a write replaces it. Each region, and each subtree
// of a dominator tree, is walked from a checkpoint of the map that is restored
// afterwards, so no branch sees what its sibling did. Where control merges, the
// roots that changed become results and block arguments.
//
// Parameters and reference arguments also live in memory. They are read at the
// function's entry, written back before whatever may look at them (a backup, a
// call, a return), and read again after whatever may change them.
//
//===----------------------------------------------------------------------===//

#include "Analysis/MergePoints.h"
#include "Analysis/RegionWidening.h"
#include "Changes.h"
#include "Demands.h"
#include "IR/Invariant.h"
#include "ballast/Analysis/InplaceMap.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/SaveAndRestore.h"

#include <variant>

using namespace mlir;
using namespace ballast;

namespace {
/// The state of a root at one point of the walk.
struct State {
  Value tensor = {};
  /// Whether `tensor` may be newer than what memory holds.
  bool stale = false;
  /// Whether a write that memory has not seen yet may demand to be in place.
  bool demanded = false;
  /// Whether every path to here has checked that the parameter has a value.
  bool required = false;
};

/// The states of all roots, with cheap checkpoints.
///
/// One tensor may be written to several roots, or twice to one, so the
/// `InplaceMap` cannot link the tensors themselves. It links stand-ins: the
/// arguments of a scratch block, where argument `n` stands for `states[n]`. A
/// root's chain starts at the argument with the root's number, and grows by at
/// most one link between two checkpoints.
class States {
public:
  struct Checkpoint {
    InplaceMap::Checkpoint map;
    size_t size, firstOwn;
  };

  States(size_t roots, Location loc) : loc(loc) {
    while (states.size() != roots)
      add({});
  }

  const State &operator[](unsigned root) { return states[find(root)]; }

  /// The state of `root`, for writing. It is copied first if a checkpoint has
  /// to be able to return to it.
  State &change(unsigned root) {
    size_t current = find(root);
    if (current >= firstOwn)
      return states[current];
    Value next = add(states[current]);
    invariant(succeeded(map.add(standIns.getArgument(current), next)),
              "a new state closes no cycle");
    return states.back();
  }

  Checkpoint checkpoint() {
    return {map.checkpoint(), states.size(),
            std::exchange(firstOwn, states.size())};
  }
  void restore(const Checkpoint &checkpoint) {
    map.restore(checkpoint.map);
    states.truncate(checkpoint.size);
    firstOwn = checkpoint.firstOwn;
  }

private:
  size_t find(unsigned root) {
    return cast<BlockArgument>(map.lookup(standIns.getArgument(root)))
        .getArgNumber();
  }
  Value add(State state) {
    if (standIns.getNumArguments() == states.size())
      standIns.addArgument(NoneType::get(loc.getContext()), loc);
    states.push_back(state);
    return standIns.getArgument(states.size() - 1);
  }

  Location loc;
  InplaceMap map;
  Block standIns;
  SmallVector<State> states;
  /// The states from this index on are newer than every checkpoint, so they may
  /// be changed in place.
  size_t firstOwn = 0;
};

/// Promotes the roots of one function.
class Promoter {
public:
  Promoter(const WholeRoots &whole, const ParameterEffects &effects)
      : function(whole.function), effects(effects), changes(whole, effects),
        roots(changes.getRoots()), builder(function.getContext()),
        states(roots.size(), function.getLoc()) {}

  void run();

private:
  /// The roots that a widened region op carries.
  struct Merge {
    SmallVector<unsigned> changed;
    /// For each of those roots, whether `State` says so at some exit.
    llvm::BitVector stale = {}, demanded = {};
  };

  bool mayLackValue(unsigned root) const {
    return roots[root].parameter &&
           effects.mayLackValue(*roots[root].parameter);
  }
  SmallVector<Value> getTensors(ArrayRef<unsigned> changed);
  void arrive(ArrayRef<unsigned> changed, ValueRange tensors);
  void readMemory(Location loc, unsigned root);
  void writeBack(Location loc, unsigned root);
  bool startRequiring(unsigned root);

  void visitAccess(Operation *op, unsigned root);
  void visitWidened(Operation *op);
  void visitOther(Operation *op);
  void visitTerminator(Operation *op);
  void visit(Block &block);
  void visit(Region &region);
  void visitBlocks(Region &region);

  FunctionOpInterface function;
  const ParameterEffects &effects;
  Changes changes;
  ArrayRef<Changes::Root> roots;
  OpBuilder builder;
  States states;

  /// The roots that the op whose regions are being walked has to yield. Null if
  /// that op gets no new results.
  Merge *merge = nullptr;
  /// The roots that each block has an argument for.
  DenseMap<Block *, SmallVector<unsigned, 2>> arguments;
  /// The parameters and arguments that the function writes.
  SmallVector<unsigned> writtenBack;
  /// The reads that this step added. The unused ones are erased at the end.
  SmallVector<Operation *> memoryReads;
};
} // namespace

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

void Promoter::readMemory(Location loc, unsigned root) {
  auto read = ReadOp::create(builder, loc, roots[root].ref, mayLackValue(root));
  memoryReads.push_back(read);
  State &state = states.change(root);
  state.tensor = read;
  state.stale = state.demanded = false;
}

void Promoter::writeBack(Location loc, unsigned root) {
  if (!states[root].stale)
    return;
  State &state = states.change(root);
  auto write = InplaceOp::create(builder, loc, roots[root].ref, state.tensor,
                                 mayLackValue(root));
  if (state.demanded)
    addInPlaceDemand(write);
  state.stale = state.demanded = false;
}

/// Notes that the root is checked for a value here. Returns true if it is a
/// parameter that not every path has checked yet, so that the check is needed.
bool Promoter::startRequiring(unsigned root) {
  if (!roots[root].parameter || states[root].required)
    return false;
  return states.change(root).required = true;
}

void Promoter::visitAccess(Operation *op, unsigned root) {
  if ((isa<RequireOp>(op) && startRequiring(root)) ||
      (isa<HasValueOp>(op) && roots[root].parameter))
    return;
  auto read = dyn_cast<ReadOp>(op);
  auto write = dyn_cast<InplaceOp>(op);
  // A checked access fails if the parameter has no value. The access goes away,
  // so a `ballast.require` keeps that error in its place.
  if (((read && !read.getUnchecked()) || (write && !write.getUnchecked())) &&
      mayLackValue(root) && startRequiring(root))
    RequireOp::create(builder, op->getLoc(), roots[root].ref);

  if (read) {
    read.replaceAllUsesWith(states[root].tensor);
  } else if (write) {
    State &state = states.change(root);
    state.tensor = write.getValue();
    state.stale = true;
    state.demanded |= demandsInPlace(write);
  } else if (auto dim = dyn_cast<DimOp>(op)) {
    dim.replaceAllUsesWith(builder.createOrFold<tensor::DimOp>(
        op->getLoc(), states[root].tensor, int64_t(dim.getDimension())));
  } else if (isa<HasValueOp>(op)) {
    op->replaceAllUsesWith(
        arith::ConstantIntOp::create(builder, op->getLoc(), 1, 1));
  }
  op->erase();
}

/// Visits an op that is not widened. A tag op or a call sees parameters in
/// memory, so they are written back before it and read again after it. The same
/// is done around a region op that holds such ops.
void Promoter::visitOther(Operation *op) {
  const Changes::Touched *touched = changes.takeTouched(op);
  if (touched)
    for (unsigned root : touched->read)
      writeBack(op->getLoc(), root);
  llvm::SaveAndRestore<Merge *> inside(merge, nullptr);
  for (Region &region : op->getRegions())
    visit(region);
  builder.setInsertionPointAfter(op);
  if (touched)
    for (unsigned root : touched->written)
      readMemory(op->getLoc(), root);
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

SmallVector<Value> Promoter::getTensors(ArrayRef<unsigned> changed) {
  return llvm::map_to_vector(
      changed, [&](unsigned root) { return states[root].tensor; });
}

/// Makes the block arguments `tensors` the current values of the roots. Back
/// edges have not been walked yet, so memory is assumed to be out of date for
/// each root that the function writes anywhere. A root that only tag ops and
/// calls change is always current in memory.
void Promoter::arrive(ArrayRef<unsigned> changed, ValueRange tensors) {
  for (auto [root, tensor] : llvm::zip_equal(changed, tensors)) {
    State &state = states.change(root);
    state.tensor = tensor;
    state.stale = roots[root].written;
    state.demanded = roots[root].demanded;
  }
}

/// Widens a region op by the roots that change in it, and walks its regions.
void Promoter::visitWidened(Operation *op) {
  Merge own{changes.takeChanged(op)};
  size_t count = own.changed.size();
  own.stale.resize(count);
  own.demanded.resize(count);
  bool passesIn = getRegionWidening(op) == RegionWidening::Everywhere;
  SmallVector<Value> initial = getTensors(own.changed);
  Operation *wider =
      widenRegionOp(builder, op, ValueRange(initial).getTypes(), initial);
  op->erase();

  llvm::SaveAndRestore inside(merge, &own);
  for (Region &region : wider->getRegions()) {
    States::Checkpoint checkpoint = states.checkpoint();
    if (passesIn)
      arrive(own.changed, region.getArguments().take_back(count));
    visit(region);
    states.restore(checkpoint);
  }
  for (auto [index, root, result] :
       llvm::enumerate(own.changed, wider->getResults().take_back(count))) {
    State &state = states.change(root);
    state.tensor = result;
    state.stale = own.stale[index] || (passesIn && state.stale);
    state.demanded = own.demanded[index] || (passesIn && state.demanded);
  }
}

void Promoter::visitTerminator(Operation *op) {
  if (op->getNumSuccessors() != 0) {
    for (auto [index, successor] : llvm::enumerate(op->getSuccessors()))
      if (auto found = arguments.find(successor); found != arguments.end())
        cast<BranchOpInterface>(op).getSuccessorOperands(index).append(
            getTensors(found->second));
  } else if (op->getParentOp() == function) {
    for (unsigned root : writtenBack)
      writeBack(op->getLoc(), root);
  } else if (merge && isRegionExit(op)) {
    for (auto [index, root] : llvm::enumerate(merge->changed)) {
      if (states[root].stale)
        merge->stale.set(index);
      if (states[root].demanded)
        merge->demanded.set(index);
    }
    getExitOperands(op).append(getTensors(merge->changed));
  }
}

void Promoter::visit(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    builder.setInsertionPoint(&op);
    if (isAccess(&op)) {
      if (std::optional<unsigned> root = changes.lookup(op.getOperand(0)))
        visitAccess(&op, *root);
    } else if (auto var = dyn_cast<VarOp>(op)) {
      if (std::optional<unsigned> root = changes.lookup(var))
        states.change(*root) = {var.getInit()};
    } else if (op.getNumRegions() != 0 && changes.hasChanged(&op)) {
      visitWidened(&op);
    } else if (!op.getNextNode() &&
               op.mightHaveTrait<OpTrait::IsTerminator>() &&
               op.getNumRegions() == 0) {
      visitTerminator(&op);
    } else if (op.getNumRegions() == 0 ||
               !op.hasTrait<OpTrait::SymbolTable>()) {
      visitOther(&op);
    }
  }
}

/// Walks a region with several blocks, down its dominator tree. A block starts
/// from the states at the end of its immediate dominator, except for the roots
/// that it gets arguments for. The stack is explicit, as the tree may be deep.
void Promoter::visitBlocks(Region &region) {
  DominanceInfo dominance;
  MergePoints merges(region, dominance);
  llvm::MapVector<unsigned, SmallVector<Block *, 2>> changing;
  for (Block &block : region)
    for (unsigned root : changes.takeChanged(&block))
      changing[root].push_back(&block);
  for (const auto &[root, blocks] : changing) {
    Block *home = Value(roots[root].ref).getParentBlock();
    for (Block *block :
         merges.find(blocks, home->getParent() == &region ? home : nullptr))
      arguments[block].push_back(root);
  }

  using Step = std::variant<DominanceInfoNode *, States::Checkpoint>;
  SmallVector<Step> stack = {dominance.getRootNode(&region)};
  while (!stack.empty()) {
    Step step = stack.pop_back_val();
    if (const auto *checkpoint = std::get_if<States::Checkpoint>(&step)) {
      states.restore(*checkpoint);
      continue;
    }
    // Take a checkpoint to return to after this block's subtree. That is not
    // needed if the next step on the stack restores an earlier checkpoint
    // anyway.
    if (stack.empty() ||
        std::holds_alternative<DominanceInfoNode *>(stack.back()))
      stack.push_back(states.checkpoint());
    DominanceInfoNode *node = std::get<DominanceInfoNode *>(step);
    Block *block = node->getBlock();
    if (auto found = arguments.find(block); found != arguments.end())
      for (unsigned root : found->second)
        arrive(root, block->addArgument(getReferencedType(roots[root].ref),
                                        roots[root].ref.getLoc()));
    visit(*block);
    for (DominanceInfoNode *child : node->children())
      stack.push_back(child);
  }
}

void Promoter::visit(Region &region) {
  if (region.empty())
    return;
  if (!region.hasOneBlock())
    return visitBlocks(region);
  States::Checkpoint checkpoint = states.checkpoint();
  visit(region.front());
  states.restore(checkpoint);
}

void Promoter::run() {
  // The reads that load each root at the function's entry have to survive the
  // walk, which replaces every read that it meets. So they are built in a
  // detached block, and moved into the function afterwards.
  Block entryReads;
  builder.setInsertionPointToStart(&entryReads);
  for (auto [number, root] : llvm::enumerate(roots)) {
    if (root.ref.getDefiningOp<VarOp>())
      continue;
    readMemory(root.ref.getLoc(), number);
    if (root.written)
      writtenBack.push_back(number);
  }
  visit(function.getFunctionBody());
  for (Operation &read : llvm::make_early_inc_range(entryReads)) {
    if (Operation *get = read.getOperand(0).getDefiningOp())
      read.moveAfter(get);
    else
      read.moveBefore(&function.front().front());
  }

  for (Operation *read : memoryReads)
    if (read->use_empty())
      read->erase();
  for (const Changes::Root &root : roots)
    if (Operation *op = root.ref.getDefiningOp(); op && op->use_empty())
      op->erase();
}

void ballast::promoteRoots(const WholeRoots &roots,
                           const ParameterEffects &effects) {
  if (!roots.refs.empty())
    Promoter(roots, effects).run();
}
