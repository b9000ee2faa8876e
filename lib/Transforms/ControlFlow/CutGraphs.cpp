//===- CutGraphs.cpp - Long graphs of blocks become short ones ------------===//
//
// Upstream's lifting of blocks takes quadratic time, and nests all that follows
// an early exit inside an `scf.if`. So a long graph is first cut into pieces of
// a few blocks, which stand one after the other. Each piece is told which block
// is to run next, and does nothing if that block is not its own:
//
//   ^a:                               %next, %x = scf.execute_region {
//     cf.cond_br %c, ^out(%t), ^b       ^a, and a yield for ^out and for ^b
//   ^b:                          =>   }
//     cf.br ^out(%u)                  %last, %y = scf.execute_region {
//   ^out(%r):                           if %next is ^b, then ^b, else yield %x
//                                     }
//                                     cf.br ^out(%y)
//
// Control leaves a piece along one edge, so the values for different targets
// share the piece's results. A tensor that is updated on the way, and handed to
// each exit, thus stays one chain of values, and can be updated in place.
//
// No cycle is cut. A long one becomes an `scf.while` around a single piece,
// which leaves for the cycle's entries as for any other target. That piece no
// longer has the cycle, and is cut in turn.
//
//===----------------------------------------------------------------------===//

#include "ControlFlow.h"
#include "Transforms/TensorDialects.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/RegionGraphTraits.h"
#include "llvm/ADT/SCCIterator.h"

using namespace mlir;
using namespace ballast;

namespace {
/// Blocks that become one `scf.execute_region`.
struct Piece {
  SmallVector<Block *> blocks;
  /// Whether the blocks are one cycle, which becomes an `scf.while`.
  bool repeats = false;
};

/// A way to go on: the number of a block, and a branch that leads there.
struct Choice {
  int32_t number;
  Block *block;
  SmallVector<Value> operands;
};

/// What the results of a piece hold. The first is the next block's number.
struct Results {
  SmallVector<Type> types;
  /// The values that later blocks use directly, which are results 1, 2...
  SmallVector<Value> escaping;
  /// For each target, the result that holds each of its arguments.
  llvm::MapVector<Block *, SmallVector<unsigned>> ofTarget;
};

class Cutter {
public:
  Cutter(Region &region, unsigned maxBlocks)
      : region(region), maxBlocks(maxBlocks),
        builder(region.getLoc(), region.getContext()) {}

  void cut();

private:
  void mergeExits();
  void numberBlocks();
  SmallVector<Piece> sortCycles();
  SmallVector<Piece> formPieces(ArrayRef<Piece> sorted);
  bool isNeededAt(Value value, Block *target) const;
  Results planResults(const Piece &piece, Operation *before);
  Value buildIsNext(Value number, int32_t block);
  void buildDispatch(ArrayRef<Choice> choices);
  Block *buildExit(Region &body, const Results &results, Block *target);
  void buildBody(Region &body, const Piece &piece, const Results &results);
  void buildPiece(const Piece &piece);

  Region &region;
  unsigned maxBlocks;
  ImplicitLocOpBuilder builder;
  /// The blocks that leave the region. They stay in it, as does its entry.
  SetVector<Block *> exits;
  /// For each block, the range of the numbers of the blocks that it dominates.
  /// Its own number is the first.
  DenseMap<Block *, std::pair<int32_t, int32_t>> dominated;

  /// After the pieces so far: the number of the block that is to run next, and
  /// the blocks that this may be, with their arguments.
  Value next;
  DenseMap<Block *, SmallVector<Value>> waiting;
};
} // namespace

/// Makes all returns branch to one block, and likewise other ways to leave.
void Cutter::mergeExits() {
  DenseMap<OperationName, Block *> exitOfKind;
  for (Block *block : llvm::to_vector(llvm::make_pointer_range(region))) {
    if (!block->hasNoSuccessors())
      continue;
    Operation *leave = block->getTerminator();
    Block *&exit = exitOfKind[leave->getName()];
    if (!exit) {
      exit = builder.createBlock(
          &region, region.end(), leave->getOperandTypes(),
          SmallVector<Location>(leave->getNumOperands(), leave->getLoc()));
      builder.clone(*leave)->setOperands(exit->getArguments());
      exits.insert(exit);
    }
    builder.setInsertionPoint(leave);
    cf::BranchOp::create(builder, leave->getLoc(), exit, leave->getOperands());
    leave->erase();
  }
}

void Cutter::numberBlocks() {
  DominanceInfo dominance;
  auto &tree = dominance.getDomTree(&region);
  tree.updateDFSNumbers();
  for (Block &block : region)
    dominated[&block] = {tree.getNode(&block)->getDFSNumIn(),
                         tree.getNode(&block)->getDFSNumOut()};
}

/// Returns each cycle, and each other block, after all that lead to it. Where
/// there is a choice the shorter way comes first, so that an early exit is done
/// with before the rest begins.
SmallVector<Piece> Cutter::sortCycles() {
  SmallVector<Piece> cycles;
  DenseMap<Block *, size_t> cycleOf;
  for (auto each = llvm::scc_begin(&region.front()); !each.isAtEnd(); ++each) {
    for (Block *block : *each)
      cycleOf[block] = cycles.size();
    cycles.push_back({llvm::to_vector(llvm::reverse(*each))});
  }
  auto forEachEdgeOut = [&](size_t cycle, function_ref<void(size_t)> visit) {
    for (Block *block : cycles[cycle].blocks)
      for (Block *successor : block->getSuccessors())
        if (cycleOf[successor] != cycle)
          visit(cycleOf[successor]);
  };
  SmallVector<unsigned> edgesIn(cycles.size());
  for (size_t cycle : llvm::seq(cycles.size()))
    forEachEdgeOut(cycle, [&](size_t target) { ++edgesIn[target]; });
  auto countDominated = [&](size_t cycle) {
    auto [first, last] = dominated[cycles[cycle].blocks.front()];
    return last - first;
  };

  SmallVector<Piece> sorted;
  SmallVector<size_t> ready = {cycleOf[&region.front()]};
  while (!ready.empty()) {
    size_t cycle = ready.pop_back_val(), old = ready.size();
    // Upstream cannot lift an endless loop inside an `scf.execute_region`.
    bool isEndless = true;
    forEachEdgeOut(cycle, [&](size_t target) {
      isEndless = false;
      if (--edgesIn[target] == 0)
        ready.push_back(target);
    });
    llvm::sort(ready.begin() + old, ready.end(), [&](auto lhs, auto rhs) {
      return std::pair(countDominated(lhs), lhs) >
             std::pair(countDominated(rhs), rhs);
    });
    ArrayRef<Block *> blocks = cycles[cycle].blocks;
    if (!blocks.front()->isEntryBlock() && !exits.contains(blocks.front()))
      sorted.push_back(
          {llvm::to_vector(blocks), isEndless || blocks.size() > maxBlocks});
  }
  return sorted;
}

/// Joins neighbours of `sorted`. A piece ends where the fewest blocks wait, so
/// that a short branch stays whole.
SmallVector<Piece> Cutter::formPieces(ArrayRef<Piece> sorted) {
  SmallVector<size_t> waitingAfter;
  DenseSet<Block *> open;
  for (const Piece &cycle : sorted) {
    for (Block *block : cycle.blocks)
      open.insert_range(block->getSuccessors());
    for (Block *block : cycle.blocks)
      open.erase(block);
    waitingAfter.push_back(open.size());
  }

  SmallVector<Piece> pieces;
  for (size_t first = 0; first != sorted.size();) {
    size_t last = first, size = sorted[first].blocks.size();
    for (size_t end = first + 1; !sorted[first].repeats && end != sorted.size();
         ++end) {
      bool isShort = 2 * size < maxBlocks;
      size += sorted[end].blocks.size();
      if (sorted[end].repeats || size > maxBlocks)
        break;
      if (isShort || waitingAfter[end] <= waitingAfter[last])
        last = end;
    }
    Piece &piece = pieces.emplace_back(Piece{{}, sorted[first].repeats});
    for (; first <= last; ++first)
      piece.blocks.append(sorted[first].blocks);
  }
  return pieces;
}

/// Whether the code from `target` on may use the current `value`.
bool Cutter::isNeededAt(Value value, Block *target) const {
  auto [first, last] = dominated.at(value.getParentBlock());
  int32_t number = dominated.at(target).first;
  return first < number && number < last;
}

/// Constants that later blocks use need no result, and move up to `before`.
Results Cutter::planResults(const Piece &piece, Operation *before) {
  Results results;
  results.types.push_back(builder.getI32Type());
  DenseSet<Block *> own(llvm::from_range, piece.blocks);
  // The result that a value should be passed in, if that result is free.
  DenseMap<Value, unsigned> preferred;
  auto addIfEscaping = [&](Value value) {
    if (llvm::all_of(value.getUsers(), [&](Operation *user) {
          return own.contains(
              region.findAncestorBlockInRegion(*user->getBlock()));
        }))
      return;
    if (Operation *op = value.getDefiningOp();
        op && (op->hasTrait<OpTrait::ConstantLike>() || isa<GetOp>(op)))
      return op->moveBefore(before);
    preferred[value] = results.types.size();
    results.types.push_back(value.getType());
    results.escaping.push_back(value);
  };
  llvm::MapVector<Block *, SmallVector<OperandRange>> edges;
  for (Block *block : piece.blocks) {
    llvm::for_each(block->getArguments(), addIfEscaping);
    for (Operation &op : llvm::make_early_inc_range(*block))
      llvm::for_each(op.getResults(), addIfEscaping);
    auto branch = cast<BranchOpInterface>(block->getTerminator());
    for (auto [index, target] : llvm::enumerate(block->getSuccessors()))
      if (!own.contains(target) || (piece.repeats && waiting.contains(target)))
        edges[target].push_back(
            branch.getSuccessorOperands(index).getForwardedOperands());
  }

  for (auto &[target, given] : edges) {
    llvm::SmallDenseSet<unsigned> taken = {0};
    for (auto [index, value] : llvm::enumerate(results.escaping))
      if (isNeededAt(value, target))
        taken.insert(index + 1);
    SmallVector<unsigned> &chosen = results.ofTarget[target];
    chosen.resize(target->getNumArguments());
    for (auto [index, result] : llvm::enumerate(chosen))
      for (OperandRange operands : given)
        if (unsigned wish = preferred.lookup(operands[index]);
            result == 0 && taken.insert(wish).second)
          result = wish;
    // For each type, the result at which the search for a free one goes on.
    llvm::SmallDenseMap<Type, unsigned> searched;
    for (auto [index, result] : llvm::enumerate(chosen)) {
      Type type = target->getArgument(index).getType();
      for (unsigned &at = searched[type]; result == 0; ++at) {
        if (at == results.types.size())
          results.types.push_back(type);
        if (results.types[at] == type && taken.insert(at).second)
          result = at;
      }
      for (OperandRange operands : given)
        preferred.try_emplace(operands[index], result);
    }
  }
  return results;
}

Value Cutter::buildIsNext(Value number, int32_t block) {
  return arith::CmpIOp::create(
      builder, arith::CmpIPredicate::eq, number,
      arith::ConstantIntOp::create(builder, block, 32));
}

/// Ends the current block with a branch to the choice that `next` names, or
/// else to the last one.
void Cutter::buildDispatch(ArrayRef<Choice> choices) {
  const Choice &first = choices.front(), &last = choices.back();
  ArrayRef<Choice> cases = choices.drop_back();
  if (cases.empty())
    cf::BranchOp::create(builder, last.block, last.operands);
  else if (cases.size() == 1)
    cf::CondBranchOp::create(builder, buildIsNext(next, first.number),
                             first.block, first.operands, last.block,
                             last.operands);
  else
    cf::SwitchOp::create(
        builder, next, last.block, last.operands,
        llvm::map_to_vector(cases, std::mem_fn(&Choice::number)),
        llvm::map_to_vector(cases, std::mem_fn(&Choice::block)),
        llvm::map_to_vector(cases, [](const Choice &each) {
          return ValueRange(each.operands);
        }));
}

/// Builds a block that leaves a piece for `target`, and takes that block's
/// arguments. With no target, it leaves `next` as it is.
Block *Cutter::buildExit(Region &body, const Results &results, Block *target) {
  Block *exit = builder.createBlock(&body, body.end());
  SmallVector<Value> yielded(results.types.size());
  yielded.front() = next;
  if (target) {
    yielded.front() =
        arith::ConstantIntOp::create(builder, dominated[target].first, 32);
    for (auto [index, value] : llvm::enumerate(results.escaping))
      if (isNeededAt(value, target))
        yielded[index + 1] = value;
    for (auto [result, argument] : llvm::zip_equal(
             results.ofTarget.find(target)->second, target->getArguments()))
      yielded[result] =
          exit->addArgument(argument.getType(), argument.getLoc());
  }
  for (auto [value, type] : llvm::zip_equal(yielded, results.types))
    if (!value)
      value = buildPlaceholder(builder, builder.getLoc(), type);
  scf::YieldOp::create(builder, yielded);
  return exit;
}

/// Moves the blocks of `piece` into `body`, behind a dispatch.
void Cutter::buildBody(Region &body, const Piece &piece,
                       const Results &results) {
  Block *dispatch = builder.createBlock(&body);
  SmallVector<Choice> choices;
  auto take = [&](Block *awaited, Block *way) {
    choices.push_back({dominated[awaited].first, way, waiting[awaited]});
    waiting.erase(awaited);
  };
  for (Block *block : piece.blocks) {
    block->moveBefore(&body, body.end());
    if (waiting.contains(block))
      take(block, block);
  }
  // Each edge gets an exit of its own. Lifting would keep the arguments of a
  // shared one apart from those of the others, in further results.
  for (Block *block : piece.blocks)
    for (BlockOperand &edge : block->getTerminator()->getBlockOperands())
      if (results.ofTarget.contains(edge.get()))
        edge.set(buildExit(body, results, edge.get()));
  for (Block *target : llvm::make_first_range(results.ofTarget))
    if (waiting.contains(target))
      take(target, buildExit(body, results, target));
  if (!waiting.empty())
    choices.push_back({0, buildExit(body, results, nullptr), {}});
  builder.setInsertionPointToStart(dispatch);
  buildDispatch(choices);
}

/// Builds `piece` before the terminator of the region's entry.
void Cutter::buildPiece(const Piece &piece) {
  Operation *end = region.front().getTerminator();
  Results results = planResults(piece, end);
  builder.setInsertionPoint(end);
  builder.setLoc(piece.blocks.front()->getTerminator()->getLoc());
  SmallVector<Block *> entries;
  scf::WhileOp loop;
  if (piece.repeats) {
    loop = scf::WhileOp::create(builder, results.types, ValueRange());
    Block *before = builder.createBlock(&loop.getBefore());
    auto carry = [&](Value &value) {
      loop.getInitsMutable().append(value);
      value = before->addArgument(value.getType(), value.getLoc());
    };
    carry(next);
    entries = llvm::filter_to_vector(
        piece.blocks, [&](Block *block) { return waiting.contains(block); });
    for (Block *entry : entries)
      llvm::for_each(waiting[entry], carry);
  }
  auto execute = scf::ExecuteRegionOp::create(builder, results.types);
  buildBody(execute.getRegion(), piece, results);

  auto getArguments = [&](Block *target, ValueRange all) {
    return llvm::map_to_vector(results.ofTarget[target],
                               [&](unsigned result) { return all[result]; });
  };
  Operation *whole = loop ? loop.getOperation() : execute;
  next = whole->getResult(0);
  for (Block *target : llvm::make_first_range(results.ofTarget))
    if (target->getParent() == &region)
      waiting[target] = getArguments(target, whole->getResults());
  for (auto [index, value] : llvm::enumerate(results.escaping))
    value.replaceUsesWithIf(whole->getResult(index + 1), [&](OpOperand &use) {
      return !execute->isAncestor(use.getOwner());
    });
  if (!loop)
    return;

  builder.setInsertionPointAfter(execute);
  Value again = arith::ConstantIntOp::create(builder, 0, 1);
  for (Block *entry : entries)
    again = builder.createOrFold<arith::OrIOp>(
        buildIsNext(execute.getResult(0), dominated[entry].first), again);
  scf::ConditionOp::create(builder, again, execute.getResults());
  Block *after = builder.createBlock(
      &loop.getAfter(), {}, results.types,
      SmallVector<Location>(results.types.size(), builder.getLoc()));
  SmallVector<Value> carried = {after->getArgument(0)};
  for (Block *entry : entries)
    carried.append(getArguments(entry, after->getArguments()));
  scf::YieldOp::create(builder, carried);
  cutLongGraph(execute.getRegion(), maxBlocks);
}

void Cutter::cut() {
  mergeExits();
  Block *entry = &region.front();
  Block *first = entry->splitBlock(entry->getTerminator());
  builder.setInsertionPointToEnd(entry);
  auto start = cf::BranchOp::create(builder, first);
  numberBlocks();
  builder.setInsertionPoint(start);
  next = arith::ConstantIntOp::create(builder, dominated[first].first, 32);
  waiting.try_emplace(first);
  for (const Piece &piece : formPieces(sortCycles()))
    buildPiece(piece);

  start.erase();
  builder.setInsertionPointToEnd(entry);
  buildDispatch(llvm::map_to_vector(exits, [&](Block *exit) {
    return Choice{dominated[exit].first, exit, waiting[exit]};
  }));
}

void ballast::cutLongGraph(Region &region, unsigned maxBlocks) {
  if (!llvm::hasNItemsOrMore(region, maxBlocks + 1) ||
      !isa<func::FuncOp, scf::ExecuteRegionOp>(region.getParentOp()))
    return;
  bool ends = false;
  for (Block &block : region) {
    if (isa<func::ReturnOp, scf::YieldOp, ub::UnreachableOp>(block.back()))
      ends = true;
    else if (!isa<cf::BranchOp, cf::CondBranchOp, cf::SwitchOp>(block.back()))
      return;
  }
  if (ends)
    Cutter(region, maxBlocks).cut();
}
