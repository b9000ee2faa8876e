//===- InPlace.cpp - Deciding which writes need a copy --------------------===//
//
// An op that updates a tensor writes that tensor's buffer. Here the first
// insertion would destroy %t too early, and the second would not:
//
//                                       %c = alloc_tensor() copy(%t)
//   %a = tensor.insert %x into %t  =>   %a = tensor.insert %x into %c
//   %b = tensor.insert %y into %t       %b = tensor.insert %y into %t
//
// One walk in program order decides this for every write, and never revisits a
// decision, so the time is close to linear. Results.cpp says in which buffers
// each result lies, and Writes.cpp whether a write may stay in place. This file
// has the walk itself, with three rules that keep control flow out of those two
// questions:
//
// - The body of a loop writes only buffers that are allocated in it, or that
//   are its arguments. So no write can destroy what the next iteration needs.
// - A loop owns the buffers that it carries. Taking an initial value counts as
//   a write of it. A yielded tensor is copied unless the body may write its
//   buffer and no other yielded tensor shares that buffer.
// - A function is analysed before its callers. The result is a summary
//   (`CalleeUses`) of what the function does with its arguments, which stands
//   in for the function at each call.
//
// Upstream's One-Shot analysis is not used. It overlooks conflicts in loops
// that yield one tensor twice and in tiled loops, and takes cubic time.
//
//===----------------------------------------------------------------------===//

#include "InPlace.h"

#include "Analysis/Traversal.h"
#include "ConflictCopier.h"
#include "OwnTiles.h"
#include "SharedOutputs.h"

#include "mlir/Analysis/CallGraph.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "llvm/ADT/SCCIterator.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace ballast;
using namespace mlir::bufferization;

/// Copies operands of a terminator until each lies in writable buffers that no
/// other operand shares. A return may also hand back the buffers of the
/// function's arguments, because the summary tells callers which results may be
/// in those buffers.
void ConflictCopier::separateBuffers(MutableArrayRef<OpOperand> operands,
                                     bool isReturn) {
  DenseSet<FutureBuffer *> taken;
  auto isFree = [&](FutureBuffer *buffer) {
    if (isReturn)
      return buffer->argument ||
             (buffer->isWritable && !taken.contains(buffer));
    return isWritableHere(buffer) && !taken.contains(buffer);
  };
  for (OpOperand &operand : operands) {
    if (!isTensor(operand.get()))
      continue;
    if (llvm::all_of(getBuffers(operand.get()), isFree))
      taken.insert_range(getBuffers(operand.get()));
    else
      replaceByCopy(operand, {isReturn ? CopyReason::Kind::Returned
                                       : CopyReason::Kind::Yielded,
                              /*write=*/{}, operand.getOwner()->getLoc()});
  }
}

/// Gives the results of a loop their places. If a result is sure to have the
/// place of an initial value, `findInit` returns that value, and otherwise
/// null. The other results may be in a new buffer, or in the buffer of any
/// initial value that `findInit` did not return.
void ConflictCopier::defineLoopResults(Operation *loop, ValueRange inits,
                                       function_ref<Value(unsigned)> findInit) {
  position.now = order.getSpan(loop).end;
  DenseSet<Value> kept;
  SmallVector<Value> moved;
  for (OpResult result : loop->getResults()) {
    if (!isTensor(result))
      continue;
    if (Value init = findInit(result.getResultNumber())) {
      kept.insert(init);
      define(result, getPlace(init));
    } else {
      moved.push_back(result);
    }
  }
  Buffers shared;
  for (Value init : inits)
    if (isTensor(init) && !kept.contains(init))
      for (FutureBuffer *buffer : getBuffers(init))
        if (!isUnshared(buffer, /*residents=*/0))
          shared.insert(buffer);
  for (Value result : moved) {
    TensorPlace *place = makePlace(result);
    llvm::append_range(place->getBuffers(), shared);
    define(result, place);
  }
}

void ConflictCopier::visitLoopBody(Region &region) {
  Block &body = region.front();
  llvm::SaveAndRestore inside(scope, &body);
  for (Value argument : body.getArguments())
    if (isTensor(argument))
      define(argument, makePlace(argument));
  visit(body);
  separateBuffers(body.getTerminator()->getOpOperands(), /*isReturn=*/false);
}

void ConflictCopier::visitFor(scf::ForOp loop) {
  visitLoopBody(loop.getRegion());
  defineLoopResults(loop, loop.getInitArgs(), [&](unsigned number) -> Value {
    bool stays = getPlace(loop.getYieldedValues()[number]) ==
                 getPlace(loop.getRegionIterArg(number));
    return stays ? loop.getInitArgs()[number] : nullptr;
  });
}

void ConflictCopier::visitWhile(scf::WhileOp loop) {
  visitLoopBody(loop.getBefore());
  visitLoopBody(loop.getAfter());
  // A result has the place of an initial value if the first region forwards
  // that argument as the result, and the second yields it back in place.
  DenseMap<TensorPlace *, unsigned> numbers;
  for (BlockArgument argument : loop.getBeforeArguments())
    if (isTensor(argument))
      numbers[getPlace(argument)] = argument.getArgNumber();
  defineLoopResults(loop, loop.getInits(), [&](unsigned number) -> Value {
    auto from = numbers.find(getPlace(loop.getConditionOp().getArgs()[number]));
    bool stays = from != numbers.end() &&
                 getPlace(loop.getYieldOp().getOperand(from->second)) ==
                     getPlace(loop.getAfterArguments()[number]);
    return stays ? loop.getInits()[from->second] : nullptr;
  });
}

/// Visits an `scf.forall`, whose body ends by inserting tiles (slices) into the
/// loop's outputs. The insertions run one after another, and cannot be given
/// another destination. So a tile is copied first if it lies in an output that
/// an insertion changes. Inserting a tile where it already is changes nothing.
void ConflictCopier::visitForall(scf::ForallOp loop) {
  visitLoopBody(loop.getRegion());
  SmallVector<tensor::ParallelInsertSliceOp> moves;
  DenseSet<FutureBuffer *> changed;
  for (auto insert : loop.getTerminator()
                         .getBody()
                         ->getOps<tensor::ParallelInsertSliceOp>()) {
    if (getPlace(insert.getSource()) ==
        places.cut(getPlace(insert.getDest()), insert, insert.getSourceType()))
      continue;
    moves.push_back(insert);
    changed.insert_range(getBuffers(insert.getDest()));
  }
  for (tensor::ParallelInsertSliceOp insert : moves)
    if (llvm::any_of(getBuffers(insert.getSource()), [&](FutureBuffer *buffer) {
          return changed.contains(buffer);
        }))
      replaceByCopy(insert.getSourceMutable(),
                    {CopyReason::Kind::ReadMeanwhile, insert.getLoc(),
                     insert.getSource().getLoc()});
  defineLoopResults(loop, loop.getOutputs(),
                    [&](unsigned number) { return loop.getOutputs()[number]; });
}

/// Adds to the summary which arguments each result may share a buffer with.
void ConflictCopier::visitReturn(Operation *op) {
  separateBuffers(op->getOpOperands(), /*isReturn=*/true);
  bool isFirst = !std::exchange(hasSeenReturn, true);
  for (auto [result, value] :
       llvm::zip_equal(summary.results, op->getOperands())) {
    if (!isTensor(value))
      continue;
    for (FutureBuffer *buffer : getBuffers(value))
      if (buffer->argument &&
          !llvm::is_contained(result.arguments, *buffer->argument))
        result.arguments.push_back(*buffer->argument);
    result.isArgument =
        (isFirst || result.isArgument) && result.arguments.size() == 1 &&
        getPlace(value) == getPlace(function.getArgument(result.arguments[0]));
  }
}

void ConflictCopier::visit(Region &region) {
  Operation *op = region.getParentOp();
  if (runsRegionsOnce(op)) {
    if (region.empty() || isa<scf::InParallelOp>(op))
      return;
    // The later branches do not run after this one, so their uses are no reason
    // to copy.
    position.notTaken.push_back(
        {order.getSpan(&region.front().back()).end, order.getSpan(op).end});
    visit(region.front());
    position.notTaken.pop_back();
    return;
  }
  // Any other region may run repeatedly, and its arguments are not writable.
  for (Block *block : getBlocksInOrder(region)) {
    llvm::SaveAndRestore inside(scope, block);
    for (Value argument : block->getArguments())
      if (isTensor(argument) && !tensors.contains(argument))
        define(argument, places.make(argument.getType(), &readOnly));
    visit(*block);
  }
}

void ConflictCopier::visit(Block &block) {
  for (Operation &op : block) {
    if (op.hasTrait<OpTrait::SymbolTable>())
      continue;
    position.now = order.getSpan(&op).begin;
    visitWrites(&op);
    if (auto forLoop = dyn_cast<scf::ForOp>(op)) {
      visitFor(forLoop);
    } else if (auto whileLoop = dyn_cast<scf::WhileOp>(op)) {
      visitWhile(whileLoop);
    } else if (auto forall = dyn_cast<scf::ForallOp>(op)) {
      visitForall(forall);
    } else {
      if (isCalled && isReturn(&op))
        visitReturn(&op);
      for (Region &region : op.getRegions())
        visit(region);
      defineResults(&op);
    }
  }
}

FailureOr<CalleeUses> ConflictCopier::run() {
  scope = &function.front();
  summary.results.resize(function.getNumResults());
  for (BlockArgument argument : function.getArguments()) {
    if (!isTensor(argument))
      continue;
    FutureBuffer *buffer = makeBuffer();
    buffer->argument = argument.getArgNumber();
    auto writable = function.getArgAttrOfType<BoolAttr>(
        argument.getArgNumber(), BufferizationDialect::kWritableAttrName);
    // By default a public function does not write its arguments. Tensors are
    // values, so a caller outside the module may use the same buffer again.
    buffer->isWritable = writable ? writable.getValue() : !function.isPublic();
    define(argument, places.make(argument.getType(), buffer));
  }
  visit(function.getFunctionBody());
  if (hasFailed)
    return failure();

  for (Value argument : function.getArguments()) {
    auto found = tensors.find(argument);
    bool isKnown = found != tensors.end() && found->second.later;
    summary.reads.push_back(!isKnown || found->second.later->isEverNeeded());
    summary.writes.push_back(isKnown &&
                             getBuffers(argument).front()->isWritten);
  }
  return summary;
}

/// Summarizes a function with no body by upstream's `bufferization.access`
/// attribute. An argument without that attribute is both read and written.
static CalleeUses describeExternal(FunctionOpInterface function) {
  CalleeUses summary;
  summary.results.resize(function.getNumResults());
  for (unsigned number : llvm::seq(function.getNumArguments())) {
    auto access = function.getArgAttrOfType<StringAttr>(
        number, BufferizationDialect::kBufferAccessAttrName);
    summary.reads.push_back(!access || access.getValue().contains("read"));
    summary.writes.push_back(!access || access.getValue().contains("write"));
  }
  return summary;
}

LogicalResult ballast::copyOnConflict(ModuleOp module, BufferUses &uses) {
  module.walk(readOtherTilesOutside);
  module.walk<WalkOrder::PreOrder>(readOwnTilesInside);
  for (auto function : module.getOps<FunctionOpInterface>())
    if (function.isExternal())
      uses.describe(function.getNameAttr(), describeExternal(function));

  FunctionUses named(module);
  // Callees come before their callers, except within a recursion.
  const CallGraph graph(module);
  for (auto group = llvm::scc_begin(&graph); !group.isAtEnd(); ++group) {
    for (const CallGraphNode *node : *group) {
      auto function = dyn_cast_if_present<FunctionOpInterface>(
          node->isExternal() ? nullptr
                             : node->getCallableRegion()->getParentOp());
      if (!function || function->getParentOp() != module)
        continue;
      FailureOr<CalleeUses> summary =
          ConflictCopier(function, uses, named.isUsed(function)).run();
      if (failed(summary))
        return failure();
      uses.describe(function.getNameAttr(), std::move(*summary));
    }
  }
  return success();
}
