//===- ResolveInplace.cpp - References become values ----------------------===//
//
// The Roots analysis has decided which storages resolve and which of them each
// region changes, so this is one walk over a function that cannot fail.
//
// The walk keeps the current tensor of each root in an InplaceMap. A read
// becomes that tensor, seen through its view's path, and a write makes a new
// one. Each region is walked from a checkpoint of the map and the map is then
// restored, so that no branch sees what its sibling did; the roots that the op
// changes are threaded through its operands, block arguments and results.
//
// Parameters and reference arguments also live in memory. They are read at the
// function's entry, written back before whatever may look at them (a backup, a
// call, the return), and read again after whatever may change them.
//
//===----------------------------------------------------------------------===//

#include "ResolveInplace.h"

#include "ViewPaths.h"
#include "ballast/Analysis/InplaceMap.h"
#include "ballast/Analysis/Roots.h"
#include "ballast/IR/Invariant.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

#include <deque>

namespace ballast {
#define GEN_PASS_DEF_RESOLVEINPLACE
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

namespace {
/// How a root's memory relates to its current tensor.
enum class Memory : uint8_t {
  /// The tensor came from memory, on every path.
  Read,
  /// This very tensor was written back.
  WrittenBack,
  /// Memory may be out of date.
  Stale,
};

/// The state of a root at one point of the walk.
struct State {
  Value tensor = {};
  Memory memory = Memory::Stale;
  /// Whether every path to here has checked that the parameter has a value.
  bool required = false;
  /// The writes since the loan or the region began.
  unsigned writes = 0;
};

/// One-Shot Bufferize's analysis is cubic or worse in the number of values that
/// share a buffer. It takes each loan for a new buffer, so renewing the loan
/// after this many writes keeps it linear in the length of a chain.
constexpr unsigned kWritesPerLoan = 8;

class Resolver : OpBuilder::Listener {
public:
  Resolver(FunctionOpInterface function, const ParameterEffects &effects,
           Boundary boundary)
      : function(function), effects(effects), roots(function, effects),
        boundary(boundary), builder(function.getContext(), this),
        paths(builder, /*mayHoist=*/boundary == Boundary::Values) {}

  /// Says why each root that stays in memory does.
  void explain() const;
  void run();

private:
  State getState(unsigned root);
  void setState(unsigned root, State state);

  bool mayLackValue(unsigned root) const;
  bool isBorrowedAtEachRead(unsigned root) const;
  void enter(unsigned root);
  void readMemory(Location loc, unsigned root);
  void writeBack(Location loc, unsigned root);
  void renewLongLoan(Location loc, unsigned root);
  void require(Location loc, unsigned root, bool always = false);

  Value read(Location loc, Value ref, bool unchecked = false);
  void write(Location loc, Value ref, Value value, bool unchecked = false);

  void visitBlock(Block &block);
  void visitBlocks(Operation *op);
  bool visitReferenceOp(Operation *op);
  void visitStructured(Operation *op);
  void visitOther(Operation *op);
  Operation *addResults(Operation *op, ValueRange values);

  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    created.insert(op);
  }

  FunctionOpInterface function;
  const ParameterEffects &effects;
  Roots roots;
  Boundary boundary;
  OpBuilder builder;
  ViewPaths paths;

  /// One tensor may be written to several roots, or twice to one, so the map
  /// links stand-ins: arguments of a scratch block, numbered like `states`.
  /// Each root's chain starts at the argument with the root's own number.
  InplaceMap map;
  Block standIns;
  SmallVector<State> states;

  /// False inside an op that is not structured, which is handled as a whole.
  bool reachesParameters = true;
  /// False inside an `scf.while`, which copies a tensor that it is to carry
  /// unless One-Shot Bufferize sees that it stays in one buffer.
  bool mayRenewLoans = true;

  /// The reference to each parameter or argument that outlasts the rewrite, and
  /// with loans a place for each variable, which goes unused if none is
  /// renewed.
  DenseMap<unsigned, Value> memoryRefs;
  /// Erased last, so that no new value takes the address of an analysed one.
  SmallVector<Operation *> resolved;
  DenseSet<Operation *> created;
};
} // namespace

//===----------------------------------------------------------------------===//
// State
//===----------------------------------------------------------------------===//

State Resolver::getState(unsigned root) {
  Value current = map.lookup(standIns.getArgument(root));
  return states[cast<BlockArgument>(current).getArgNumber()];
}

void Resolver::setState(unsigned root, State state) {
  Value first = standIns.getArgument(root);
  states.push_back(state);
  Value next = standIns.addArgument(first.getType(), first.getLoc());
  invariant(succeeded(map.add(first, next)), "a new state closes no cycle");
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

bool Resolver::mayLackValue(unsigned root) const {
  std::optional<unsigned> number = roots.getRoots()[root].parameter;
  return number && !ParameterOp(effects.getParameters()[*number]).getInit();
}

/// Borrowing costs nothing, whereas a loop copies a read-only buffer to carry
/// it.
bool Resolver::isBorrowedAtEachRead(unsigned root) const {
  const Root &info = roots.getRoots()[root];
  return boundary == Boundary::Loans && !info.isVariable() && !info.written;
}

void Resolver::enter(unsigned root) {
  const Root &info = roots.getRoots()[root];
  Value ref = info.refs.front();
  memoryRefs[root] =
      info.parameter ? builder.clone(*ref.getDefiningOp())->getResult(0) : ref;
  readMemory(ref.getLoc(), root);
  for (Value each : info.refs)
    paths.addRoot(each, getState(root).tensor);
}

void Resolver::readMemory(Location loc, unsigned root) {
  Value ref = memoryRefs[root];
  State state = getState(root);
  if (boundary == Boundary::Loans)
    state.tensor = BorrowOp::create(builder, loc, getReferencedType(ref), ref,
                                    roots.getRoots()[root].written);
  else
    state.tensor = ReadOp::create(builder, loc, ref, mayLackValue(root));
  state.memory = Memory::Read;
  state.writes = 0;
  setState(root, state);
}

void Resolver::writeBack(Location loc, unsigned root) {
  if (!roots.getRoots()[root].written)
    return;
  State state = getState(root);
  // Even an unchanged loan is handed back: that use is what stops One-Shot
  // Bufferize from computing some temporary in the parameter's buffer.
  if (boundary == Boundary::Loans)
    WriteBackOp::create(builder, loc, memoryRefs[root], state.tensor,
                        state.memory == Memory::WrittenBack, /*last=*/false);
  else if (state.memory == Memory::Stale)
    InplaceOp::create(builder, loc, memoryRefs[root], state.tensor,
                      mayLackValue(root));
  state.memory = Memory::WrittenBack;
  setState(root, state);
}

void Resolver::renewLongLoan(Location loc, unsigned root) {
  State state = getState(root);
  if (boundary != Boundary::Loans || !mayRenewLoans ||
      state.writes < kWritesPerLoan)
    return;
  Operation *end =
      WriteBackOp::create(builder, loc, memoryRefs[root], state.tensor,
                          /*repeated=*/false, /*last=*/true);
  readMemory(loc, root);
  state.tensor.replaceUsesWithIf(getState(root).tensor, [&](OpOperand &use) {
    Operation *user = end->getBlock()->findAncestorOpInBlock(*use.getOwner());
    return user && end->isBeforeInBlock(user);
  });
}

/// A `read` or `inplace` of a parameter with an initial value stays checked. A
/// loan never is, and a failed restore can take a value away.
void Resolver::require(Location loc, unsigned root, bool always) {
  State state = getState(root);
  bool isNeeded = always || boundary == Boundary::Loans || mayLackValue(root);
  if (!isNeeded || state.required || !roots.getRoots()[root].parameter)
    return;
  RequireOp::create(builder, loc, memoryRefs[root]);
  state.required = true;
  setState(root, state);
}

//===----------------------------------------------------------------------===//
// Accesses
//===----------------------------------------------------------------------===//

Value Resolver::read(Location loc, Value ref, bool unchecked) {
  std::optional<unsigned> root = roots.lookup(ref);
  if (!root)
    return ReadOp::create(builder, loc, ref);
  if (!unchecked)
    require(loc, *root);
  if (isBorrowedAtEachRead(*root))
    readMemory(loc, *root);
  return paths.read(loc, ref, getState(*root).tensor);
}

void Resolver::write(Location loc, Value ref, Value value, bool unchecked) {
  std::optional<unsigned> root = roots.lookup(ref);
  if (!root) {
    InplaceOp::create(builder, loc, ref, value);
    return;
  }
  if (!unchecked) {
    require(loc, *root);
    value = paths.checkWrite(loc, ref, value);
  }
  State state = getState(*root);
  state.tensor = paths.write(loc, ref, state.tensor, value);
  state.memory = Memory::Stale;
  ++state.writes;
  setState(*root, state);
  renewLongLoan(loc, *root);
}

/// Rewrites `op` if it makes or takes a reference that resolves.
bool Resolver::visitReferenceOp(Operation *op) {
  std::optional<unsigned> found;
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    found = found ? found : roots.lookup(value);
  if (!found)
    return false;

  unsigned root = *found;
  Location loc = op->getLoc();
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](GetOp) {})
      .Case([&](VarOp var) {
        paths.addRoot(var, var.getInit());
        setState(root, {var.getInit()});
        if (boundary == Boundary::Loans)
          memoryRefs[root] = AllocOp::create(builder, loc, var.getType(),
                                             paths.getDynamicSizes(var));
      })
      .Case([&](ReadOp access) {
        access.replaceAllUsesWith(
            read(loc, access.getRef(), access.getUnchecked()));
      })
      .Case([&](InplaceOp access) {
        write(loc, access.getRef(), access.getValue(), access.getUnchecked());
      })
      .Case([&](SwapOp swap) {
        Value first = read(loc, swap.getFirst());
        Value second = read(loc, swap.getSecond());
        write(loc, swap.getFirst(), second);
        write(loc, swap.getSecond(), first);
      })
      .Case([&](DimOp dim) {
        dim.replaceAllUsesWith(getValueOrCreateConstantIndexOp(
            builder, loc, paths.getSizes(dim.getRef())[dim.getDimension()]));
      })
      .Case([&](RequireOp) { require(loc, root, /*always=*/true); })
      .Default([&](Operation *view) {
        invariant(isView(view), "a reference that resolves does not escape");
        // With no value its sizes are 0, and the bounds would be blamed.
        if (!getReferencedType(view->getOperand(0)).hasStaticShape() &&
            !view->use_empty())
          require(loc, root);
        paths.addView(view);
      });
  resolved.push_back(op);
  return true;
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

/// Replaces `op` by one with a further result for each of `values`. A loop
/// starts from them.
Operation *Resolver::addResults(Operation *op, ValueRange values) {
  OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                       op->getResultTypes(), op->getAttrs());
  state.addTypes(values.getTypes());
  if (!isa<scf::IfOp>(op))
    state.addOperands(values);
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  Operation *wider = builder.create(state);
  op->replaceAllUsesWith(wider->getResults().drop_back(values.size()));
  resolved.push_back(op);
  return wider;
}

void Resolver::visitStructured(Operation *op) {
  auto changed =
      llvm::filter_to_vector(roots.getChanged(op), [&](unsigned root) {
        return !isBorrowedAtEachRead(root);
      });
  auto before = llvm::map_to_vector(
      changed, [&](unsigned root) { return getState(root); });
  if (!changed.empty())
    op = addResults(op, llvm::map_to_vector(before, [](const State &state) {
                      return state.tensor;
                    }));

  // A loop's body is walked before its last state is known. Restores alone
  // keep memory current, so it can go stale only if the function writes it.
  bool isLoop = !isa<scf::IfOp>(op);
  SmallVector<State> merged = before;
  for (auto [root, state] : llvm::zip_equal(changed, merged))
    state.memory =
        isLoop && roots.getRoots()[root].written ? Memory::Stale : Memory::Read;

  InplaceMap::Checkpoint checkpoint = map.checkpoint();
  for (Region &region : op->getRegions()) {
    if (region.empty() && changed.empty())
      continue;
    if (region.empty()) {
      builder.createBlock(&region);
      scf::YieldOp::create(builder, op->getLoc());
    }
    Block &body = region.front();
    for (auto [root, outside, atEntry] :
         llvm::zip_equal(changed, before, merged)) {
      State state = isLoop ? atEntry : outside;
      if (isLoop)
        state.tensor = body.addArgument(state.tensor.getType(), op->getLoc());
      state.writes = 0;
      setState(root, state);
    }
    {
      llvm::SaveAndRestore inside(mayRenewLoans,
                                  mayRenewLoans && !isa<scf::WhileOp>(op));
      visitBlock(body);
    }

    SmallVector<Value> yielded;
    for (auto [root, state] : llvm::zip_equal(changed, merged)) {
      State last = getState(root);
      yielded.push_back(last.tensor);
      state.writes += last.writes;
      if (last.memory == Memory::Stale)
        state.memory = Memory::Stale;
    }
    Operation *terminator = body.getTerminator();
    terminator->insertOperands(terminator->getNumOperands(), yielded);
    map.restore(checkpoint);
  }

  for (auto [root, state, result] : llvm::zip_equal(
           changed, merged, op->getResults().take_back(changed.size()))) {
    state.tensor = result;
    setState(root, state);
    builder.setInsertionPointAfter(op);
    renewLongLoan(op->getLoc(), root);
  }
}

/// An op that values cannot be carried through sees parameters in memory.
void Resolver::visitOther(Operation *op) {
  if (op->hasTrait<OpTrait::SymbolTable>())
    return;
  Roots::Touched touched;
  if (reachesParameters)
    touched = roots.getTouched(op);
  for (unsigned root : touched.read)
    writeBack(op->getLoc(), root);
  builder.setInsertionPointAfter(op);
  for (unsigned root : touched.written)
    readMemory(op->getLoc(), root);

  llvm::SaveAndRestore inside(reachesParameters, false);
  visitBlocks(op);
}

/// Each block on its own, for the variables that do not leave it. A block comes
/// after those that dominate it, so a value is replaced before a state or a
/// path can hold on to it.
void Resolver::visitBlocks(Operation *op) {
  for (Region &region : op->getRegions())
    if (!region.empty())
      for (Block *block : getBlocksSortedByDominance(region))
        visitBlock(*block);
}

void Resolver::visitBlock(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    builder.setInsertionPoint(&op);
    if (created.contains(&op) || visitReferenceOp(&op))
      continue;
    if (Roots::isStructured(&op))
      visitStructured(&op);
    else
      visitOther(&op);
  }
}

static void explainObstacle(const Root &root, Operation *function) {
  Value ref = root.refs.front();
  InFlightDiagnostic remark = emitRemark(ref.getLoc());
  if (auto get = ref.getDefiningOp<GetOp>())
    remark << "parameter " << get.getParameterAttr();
  else
    remark << (root.isVariable() ? "variable" : "argument");
  remark << " stays in memory, because ";

  Operation *obstacle = root.obstacle;
  if (obstacle->getNumSuccessors() != 0)
    remark << "it lives across the blocks of a region";
  else if (llvm::any_of(obstacle->getOperandTypes(), isRef))
    remark << "a reference to it is passed to '" << obstacle->getName() << "'";
  else if (obstacle != function && isa<FunctionOpInterface>(obstacle))
    remark << "an external function may return a reference to it";
  else
    remark << "it is used inside '" << obstacle->getName() << "'";
  remark.attachNote(obstacle->getLoc()) << "here";
}

void Resolver::explain() const {
  for (const Root &root : roots.getRoots())
    if (root.obstacle)
      explainObstacle(root, function);
}

void Resolver::run() {
  ArrayRef<Root> all = roots.getRoots();
  states.resize(all.size());
  while (standIns.getNumArguments() != all.size())
    standIns.addArgument(builder.getNoneType(), function.getLoc());

  SmallVector<unsigned> inMemory;
  builder.setInsertionPointToStart(&function.front());
  for (auto [number, root] : llvm::enumerate(all)) {
    if (!root.obstacle && !root.isVariable()) {
      inMemory.push_back(number);
      enter(number);
    }
  }
  visitBlocks(function);
  for (unsigned root : inMemory) {
    builder.setInsertionPoint(&function.front().back());
    writeBack(function.front().back().getLoc(), root);
  }

  for (Operation *op : resolved)
    op->dropAllReferences();
  for (Operation *op : resolved)
    op->erase();
  function->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (created.contains(op) && !Roots::isStructured(op) &&
        isOpTriviallyDead(op))
      op->erase();
  });
}

void ballast::resolveInplace(ModuleOp module, const ParameterEffects &effects,
                             Boundary boundary) {
  // An obstacle may be an op of another function, which its rewrite replaces.
  std::deque<Resolver> resolvers;
  for (auto function : module.getOps<FunctionOpInterface>())
    if (!function.isExternal())
      resolvers.emplace_back(function, effects, boundary).explain();
  for (; !resolvers.empty(); resolvers.pop_front())
    resolvers.front().run();
}

namespace {
struct ResolveInplacePass
    : ballast::impl::ResolveInplaceBase<ResolveInplacePass> {
  void runOnOperation() override {
    if (failed(verifyRecorded(getOperation())))
      return signalPassFailure();
    resolveInplace(getOperation(), ParameterEffects(getOperation()),
                   Boundary::Values);
  }
};
} // namespace
