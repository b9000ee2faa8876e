//===- FreeBuffers.cpp - Freeing each buffer after its last use -----------===//
//
// At any time, one value owns each buffer that a function has allocated. An
// `i1` says whether a value is an owner; for most values it is a constant. The
// results and arguments of `scf` ops get theirs as further results and
// arguments, as in upstream's ownership-based deallocation. A region owns only
// what has been allocated inside its op.
//
// After its last use, an owner frees its buffer, unless a value that is still
// needed turns out to be that buffer. That heir then owns it:
//
//   %a = memref.alloc()
//   %r, %owned = scf.if %c { yield %a, false } else { yield %new, true }
//   %same = address of %a == address of %r
//   scf.if !%same { memref.dealloc %a }       // %r owns if %owned or %same
//
// So each step of a chain of branches costs one comparison. Upstream frees at
// the end of a block, where it compares every buffer with every other, and its
// analyses take quadratic time. It still handles the functions that have
// branches between blocks, or pass buffers through other ops' regions.
//
// A function does not free its arguments, and its caller owns its results.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Traversal.h"
#include "Conversion/LoweringDialects.h"
#include "ballast/Conversion/Passes.h"

#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/EquivalenceClasses.h"

#include <map>

namespace ballast {
#define GEN_PASS_DEF_FREEBUFFERS
#include "ballast/Conversion/Passes.h.inc"
} // namespace ballast

using namespace mlir;

static constexpr StringLiteral kManual =
    bufferization::BufferizationDialect::kManualDeallocation;

static SmallVector<Value, 2> getBuffers(ValueRange values) {
  return llvm::filter_to_vector<2>(
      values, [](Value value) { return isa<BaseMemRefType>(value.getType()); });
}

/// Whether all buffers among the operands of `op` and of its terminators are
/// passed on, in order, to the arguments of a region or to the results.
static bool passesBuffersOn(Operation *op) {
  return isa<scf::ExecuteRegionOp, scf::ForOp, scf::IfOp, scf::IndexSwitchOp,
             scf::WhileOp>(op);
}

static bool needsUpstream(func::FuncOp function) {
  auto isUnknown = [&](Operation *op) {
    if (op != function && op->hasTrait<OpTrait::IsIsolatedFromAbove>())
      return true;
    if (!op->hasAttr(kManual) && hasEffect<MemoryEffects::Free>(op))
      return true;
    return llvm::any_of(op->getRegions(), [&](Region &region) {
      if (region.empty() || (region.hasOneBlock() && region.front().empty()))
        return false;
      if (!region.hasOneBlock() || !region.front().mightHaveTerminator())
        return true;
      return op != function && !passesBuffersOn(op) &&
             !(getBuffers(op->getResults()).empty() &&
               getBuffers(region.getArguments()).empty() &&
               getBuffers(region.front().back().getOperands()).empty());
    });
  };
  return function
      .walk([&](Operation *op) { return WalkResult(failure(isUnknown(op))); })
      .wasInterrupted();
}

/// Whether `result` is a new buffer that has to be freed.
static bool isAllocated(OpResult result) {
  Operation *op = result.getOwner();
  if (isa<CallOpInterface>(op))
    return true;
  auto effects = dyn_cast<MemoryEffectOpInterface>(op);
  auto effect = effects
                    ? effects.getEffectOnValue<MemoryEffects::Allocate>(result)
                    : std::nullopt;
  return effect && !op->hasAttr(kManual) &&
         !isa<SideEffects::AutomaticAllocationScopeResource>(
             effect->getResource());
}

namespace {
/// A value that may own a buffer or inherit one. It stands for its views too.
struct Holder {
  Value value;
  /// Whether it owns its buffer now.
  Value owns;
  bool isNew;
  /// How many blocks are around the one that defines it.
  size_t depth;
  /// The op of that block that uses it last, or null if it is an unused
  /// argument.
  Operation *lastUser;
  /// Whether its address is taken, so that it may be used at any later time.
  bool isExposed = false;
};

class Freer {
public:
  /// `distinct` has the functions that never return one buffer twice.
  Freer(func::FuncOp function, const DenseSet<StringAttr> &distinct)
      : function(function), distinct(distinct),
        builder(function.getLoc(), function.getContext()) {}

  void run();

private:
  /// Holders by their position in `holders`, which is the order of definition.
  using Id = unsigned;
  /// The holders of a block that are alive and may inherit, for each family.
  using Heirs = DenseMap<Id, std::map<Id, Holder *>>;

  void addOwnership(Operation *op);
  void addOwnership(CallOpInterface call);
  Value buildIsSame(Value lhs, Value rhs);
  Id addHolder(Value value, Value owns, Operation *definition);
  void noteResults(Operation *op);
  void noteUses(Block &block);
  void findFamilies();
  void release(Id id, const std::map<Id, Holder *> &heirs);
  void passOn(Operation *terminator);
  void freeIn(Block &block, ArrayRef<Id> defined);

  func::FuncOp function;
  const DenseSet<StringAttr> &distinct;
  ImplicitLocOpBuilder builder;
  Value yes, no;
  /// The `i1` beside each buffer that an `scf` op or a call may or may not own.
  DenseMap<Value, Value> flags;

  SmallVector<Holder, 0> holders;
  /// A buffer that no holder stands for, such as an argument, is never freed.
  DenseMap<Value, Id> holderOf;
  llvm::MapVector<Block *, SmallVector<Id>> holdersOfBlock;
  /// Holders can have the same buffer only if they are of one family.
  llvm::EquivalenceClasses<Id> families;
  /// The op that `noteUses` is at, in each of the blocks around it.
  SmallVector<Operation *> path;
};
} // namespace

/// Adds an `i1` for each buffer that enters or leaves a region of `op`. The new
/// operands are false for now.
void Freer::addOwnership(Operation *op) {
  auto addOperands = [&](Operation *user) {
    if (size_t count = getBuffers(user->getOperands()).size())
      user->insertOperands(user->getNumOperands(),
                           SmallVector<Value>(count, no));
  };
  for (Region &region : op->getRegions()) {
    if (region.empty())
      continue;
    for (Value buffer : getBuffers(region.getArguments()))
      flags[buffer] = region.addArgument(no.getType(), buffer.getLoc());
    addOperands(region.front().getTerminator());
  }
  addOperands(op);

  SmallVector<Type> types(op->getResultTypes());
  types.append(getBuffers(op->getResults()).size(), no.getType());
  if (types.size() == op->getNumResults())
    return;
  Operation *wider =
      Operation::create(op->getLoc(), op->getName(), types, op->getOperands(),
                        op->getRawDictionaryAttrs(), op->getPropertiesStorage(),
                        {}, op->getNumRegions());
  OpBuilder(op).insert(wider);
  for (auto [to, from] : llvm::zip_equal(wider->getRegions(), op->getRegions()))
    to.takeBody(from);
  ValueRange results = wider->getResults();
  for (auto [index, buffer] : llvm::enumerate(getBuffers(results)))
    flags[buffer] = results[op->getNumResults() + index];
  op->replaceAllUsesWith(results.take_front(op->getNumResults()));
  op->erase();
}

Value Freer::buildIsSame(Value lhs, Value rhs) {
  for (Value *buffer : {&lhs, &rhs})
    *buffer = memref::ExtractAlignedPointerAsIndexOp::create(builder, *buffer);
  return arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, lhs, rhs);
}

/// If a call gives one buffer in several results, only the first owns it.
void Freer::addOwnership(CallOpInterface call) {
  if (distinct.contains(ballast::getCalleeName(call)))
    return;
  builder.setInsertionPointAfter(call);
  builder.setLoc(call.getLoc());
  SmallVector<Value, 2> results = getBuffers(call->getResults());
  for (auto [position, result] : llvm::enumerate(results)) {
    Value isRepeat = no;
    for (Value earlier : ArrayRef(results).take_front(position))
      isRepeat = builder.createOrFold<arith::OrIOp>(
          buildIsSame(earlier, result), isRepeat);
    if (isRepeat != no)
      flags[result] = arith::XOrIOp::create(builder, isRepeat, yes);
  }
}

Freer::Id Freer::addHolder(Value value, Value owns, Operation *definition) {
  Id id = holderOf[value] = holders.size();
  holders.push_back({value, owns, owns == yes, path.size() - 1, definition});
  holdersOfBlock[value.getParentBlock()].push_back(id);
  families.insert(id);
  return id;
}

void Freer::noteResults(Operation *op) {
  Id first = holders.size();
  for (Value result : getBuffers(op->getResults())) {
    if (Value flag = flags.lookup(result)) {
      Id id = addHolder(result, flag, op);
      if (isa<CallOpInterface>(op))
        families.unionSets(first, id);
      continue;
    }
    if (isAllocated(cast<OpResult>(result))) {
      addHolder(result, yes, op);
      continue;
    }
    // Any other op, such as a select, may give any of the buffers that it gets.
    auto view = dyn_cast<ViewLikeOpInterface>(op);
    for (Value source : getBuffers(op->getOperands())) {
      if (!holderOf.contains(source) ||
          (view && source != view.getViewSource()))
        continue;
      Id id = holderOf[source];
      if (view)
        holderOf[result] = id;
      else
        families.unionSets(id, holderOf.contains(result)
                                   ? holderOf[result]
                                   : addHolder(result, no, op));
    }
  }
}

/// Finds the holders in `block`, and the last user of each.
void Freer::noteUses(Block &block) {
  path.push_back(nullptr);
  for (Value argument : block.getArguments())
    if (Value flag = flags.lookup(argument))
      addHolder(argument, flag, nullptr);
  for (Operation &op : block) {
    path.back() = &op;
    for (Value operand : op.getOperands()) {
      if (auto found = holderOf.find(operand); found != holderOf.end()) {
        Holder &holder = holders[found->second];
        holder.lastUser = path[holder.depth];
        holder.isExposed |= isa<memref::ExtractAlignedPointerAsIndexOp,
                                UnrealizedConversionCastOp>(op);
      }
    }
    for (Region &region : op.getRegions())
      if (!region.empty())
        noteUses(region.front());
    noteResults(&op);
  }
  path.pop_back();
}

void Freer::findFamilies() {
  function.walk([&](RegionBranchOpInterface op) {
    if (!passesBuffersOn(op))
      return;
    RegionBranchSuccessorMapping flow;
    op.getSuccessorOperandInputMapping(flow);
    for (auto &[operand, inputs] : flow)
      if (holderOf.contains(operand->get()))
        for (Value input : inputs)
          families.unionSets(holderOf.at(operand->get()), holderOf.at(input));
  });
}

/// Ends the life of a holder at the builder's position.
void Freer::release(Id id, const std::map<Id, Holder *> &heirs) {
  const Holder &holder = holders[id];
  Value owns = holder.owns;
  if (owns == no)
    return;
  builder.setLoc(holder.value.getLoc());
  // A value that is older than an allocation cannot be that buffer.
  for (auto [heirId, heir] : llvm::make_range(
           holder.isNew ? heirs.upper_bound(id) : heirs.begin(), heirs.end())) {
    Value same = buildIsSame(holder.value, heir->value);
    Value inherits = builder.createOrFold<arith::AndIOp>(same, owns);
    heir->owns = builder.createOrFold<arith::OrIOp>(inherits, heir->owns);
    owns = arith::XOrIOp::create(builder, inherits, owns);
  }

  OpBuilder::InsertionGuard restorePosition(builder);
  if (owns != yes)
    builder.setInsertionPointToStart(
        scf::IfOp::create(builder, owns).thenBlock());
  // The value may be a view, and only a whole buffer can be freed.
  Value whole = holder.value;
  if (auto unranked = dyn_cast<UnrankedMemRefType>(whole.getType()))
    whole = memref::ReinterpretCastOp::create(
        builder,
        MemRefType::get({}, unranked.getElementType(), AffineMap(),
                        unranked.getMemorySpace()),
        whole, /*offset=*/0, ArrayRef<int64_t>(), ArrayRef<int64_t>());
  if (!whole.getDefiningOp<memref::AllocOp>())
    whole = memref::ExtractStridedMetadataOp::create(builder, whole)
                .getBaseBuffer();
  memref::DeallocOp::create(builder, whole);
}

/// Hands what the block still owns to the values that `terminator` passes on.
/// A function returns a copy of a buffer that it does not own.
void Freer::passOn(Operation *terminator) {
  builder.setInsertionPoint(terminator);
  builder.setLoc(terminator->getLoc());
  size_t flag = terminator->getNumOperands() -
                getBuffers(terminator->getOperands()).size();
  for (OpOperand &operand : terminator->getOpOperands()) {
    Value buffer = operand.get(), owns = no;
    if (!isa<BaseMemRefType>(buffer.getType()))
      continue;
    if (auto found = holderOf.find(buffer); found != holderOf.end())
      if (Holder &holder = holders[found->second];
          holder.value.getParentBlock() == terminator->getBlock())
        owns = std::exchange(holder.owns, no);
    auto copy = [&](OpBuilder &inner, Location loc) -> Value {
      return bufferization::CloneOp::create(inner, loc, buffer);
    };
    if (terminator->getParentOp() != function)
      terminator->setOperand(flag++, owns);
    else if (owns == no)
      operand.set(copy(builder, builder.getLoc()));
    else if (owns != yes)
      operand.set(scf::IfOp::create(
                      builder, owns,
                      [&](OpBuilder &inner, Location loc) {
                        scf::YieldOp::create(inner, loc, buffer);
                      },
                      [&](OpBuilder &inner, Location loc) {
                        scf::YieldOp::create(inner, loc, copy(inner, loc));
                      })
                      .getResult(0));
  }
}

/// Goes through `block`, whose holders are `defined`, and releases each one.
void Freer::freeIn(Block &block, ArrayRef<Id> defined) {
  Operation *terminator = block.getTerminator();
  // The holders whose lives end just before each op.
  DenseMap<Operation *, SmallVector<Id, 1>> ending;
  for (Id id : defined) {
    Operation *last = holders[id].lastUser;
    if (last != terminator)
      ending[holders[id].isExposed ? terminator
             : last                ? last->getNextNode()
                                   : &block.front()]
          .push_back(id);
  }
  Heirs heirs;
  auto admit = [&](ValueRange values) {
    for (; !defined.empty() &&
           llvm::is_contained(values, holders[defined.front()].value);
         defined = defined.drop_front())
      if (Id id = defined.front(); !holders[id].isNew)
        heirs[families.getLeaderValue(id)][id] = &holders[id];
  };
  admit(block.getArguments());
  for (Operation &op : block) {
    if (auto found = ending.find(&op); found != ending.end()) {
      builder.setInsertionPoint(&op);
      for (Id id : found->second)
        heirs[families.getLeaderValue(id)].erase(id);
      for (Id id : found->second)
        release(id, heirs[families.getLeaderValue(id)]);
    }
    admit(op.getResults());
  }
}

void Freer::run() {
  builder.setInsertionPointToStart(&function.front());
  yes = arith::ConstantIntOp::create(builder, 1, 1);
  no = arith::ConstantIntOp::create(builder, 0, 1);
  function.walk([&](Operation *op) {
    if (passesBuffersOn(op))
      addOwnership(op);
    else if (auto call = dyn_cast<CallOpInterface>(op))
      addOwnership(call);
  });
  noteUses(function.front());
  findFamilies();
  for (auto &[block, defined] : holdersOfBlock) {
    freeIn(*block, defined);
    if (block != &function.front())
      passOn(block->getTerminator());
  }
  passOn(function.front().getTerminator());
  for (Value constant : {yes, no})
    if (constant.use_empty())
      constant.getDefiningOp()->erase();
}

namespace {
struct FreeBuffersPass : ballast::impl::FreeBuffersBase<FreeBuffersPass> {
  void runOnOperation() override {
    DenseSet<StringAttr> distinct;
    DenseSet<Operation *> leftToUpstream;
    getOperation().walk([&](func::FuncOp function) {
      if (needsUpstream(function))
        leftToUpstream.insert(function);
      else if (!function.isExternal() &&
               function->getParentOp() == getOperation())
        distinct.insert(function.getSymNameAttr());
    });
    SymbolTableCollection symbols;
    WalkResult result = getOperation().walk([&](func::FuncOp function) {
      if (function.isExternal())
        return WalkResult::advance();
      if (leftToUpstream.contains(function))
        return WalkResult(bufferization::deallocateBuffersOwnershipBased(
            function, {}, symbols));
      Freer(function, distinct).run();
      return WalkResult::advance();
    });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
