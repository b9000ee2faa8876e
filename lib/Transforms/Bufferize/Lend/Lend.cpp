//===- Lend.cpp - Reads and writes become loans of buffers ----------------===//
//
// References stay in memory, so choosing, carrying and passing one costs
// nothing, and the in-place analysis sees only the short chains of tensors
// between a read and a write. A read becomes a read-only loan of the view's
// buffer. A write becomes a copy into that buffer, and where it can, first
// lends the buffer to the ops that compute the new value:
//
//   %old = ballast.read %w               %b = ballast.buffer %w
//   %e = tensor.empty()                  ballast.require %w
//   %new = add ins(%old, %g)         =>  ballast.mark_written %b of %w
//       outs(%e)                         %t = to_tensor %b restrict writable
//   ballast.inplace %w = %new            %new = add ins(%t, %g) outs(%t)
//                                        materialize_in_destination %new in %b
//
// The writable loan lasts for the write's window, which AccessHistory.cpp
// finds: a stretch of the block, up to the write, in which nothing observes
// that memory except through the old value. In the window, the loan replaces
// the old value, and becomes the destination of the ops that compute the new
// one. The write overwrites the whole view, so intermediate values in the
// buffer are never seen. If the new value ends up in place, the final copy is
// from the buffer to itself, and folds away.
//
//===----------------------------------------------------------------------===//

#include "AccessHistory.h"
#include "Analysis/Traversal.h"
#include "Transforms/Bufferize/Explain/CopyReason.h"
#include "Transforms/Support/Destinations.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Iterators.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace ballast;

using Loan = FunctionLoans::Loan;
using Moment = AccessHistory::Moment;

namespace {
/// Walks one function in program order, and replaces its reads and writes.
class Lender {
public:
  Lender(FunctionLoans &loans, const ParameterEffects &effects)
      : loans(loans), buffers(loans.buffers), effects(effects),
        history(loans, effects), builder(loans.function.getContext()) {}

  void run();

private:
  void require(Operation *access, const Footprint &footprint, Operation *at);
  void checkShape(InplaceOp write, Value tensor);
  void markWritten(Location loc, const Footprint &footprint, Value buffer);
  Loan &lend(Location loc, const Footprint &footprint, Value buffer,
             bool writable = false);

  Loan *openWindow(InplaceOp write, const Footprint &footprint,
                   Moment lastOverwrite, CopyReason &reason);
  void noteWrite(Operation *op, InplaceOp write, const Footprint &footprint,
                 SmallVector<OpOperand *, 0> spared = {});

  void visitRead(ReadOp read);
  void visitWrite(InplaceOp write);
  void visit(Operation *op);
  void visit(Region &region);

  FunctionLoans &loans;
  ViewBuffers &buffers;
  const ParameterEffects &effects;
  AccessHistory history;
  OpBuilder builder;
  /// The bases that have been checked for a value on every path to this point.
  SetVector<Value> required;
  /// The reads and writes to erase after the walk.
  SmallVector<Operation *> replaced;
};
} // namespace

/// Lends the written buffer to the ops in the window of `write`, and returns
/// that writable loan. Returns null if no op would compute in it. If something
/// keeps the window from covering all ops that compute the new value, it
/// becomes the `reason` for copying that value.
Loan *Lender::openWindow(InplaceOp write, const Footprint &footprint,
                         Moment lastOverwrite, CopyReason &reason) {
  Block *block = write->getBlock();
  Operation *last = write.getValue().getDefiningOp();
  if (!last || last->getBlock() != block)
    return nullptr;
  AccessHistory::Window window =
      history.findWindow(write, footprint, lastOverwrite);
  auto isInWindow = [&](Operation *op) {
    return history.times.lookup(op) > window.start.time &&
           block->findAncestorOpInBlock(*op) != window.start.op &&
           !isa<bufferization::ToTensorOp>(op);
  };
  Destinations destinations = Destinations::find(write.getValue(), isInWindow);
  llvm::SmallDenseSet<OpOperand *> oldUses(llvm::from_range, window.oldUses);
  auto isOld = [&](OpOperand *use) { return oldUses.contains(use); };
  auto isComputedEarlier = [&](OpOperand *use) {
    return use->get().getDefiningOp<DestinationStyleOpInterface>() ||
           (use->get().getDefiningOp<bufferization::ToTensorOp>() &&
            !isOld(use));
  };
  if (window.start.op &&
      (!isInWindow(last) ||
       llvm::any_of(destinations.earlier, isComputedEarlier))) {
    if (window.start.op == footprint.ref.getDefiningOp()) {
      reason.kind = CopyReason::Kind::ViewedLater;
    } else {
      reason.kind = CopyReason::Kind::UsedMeanwhile;
      reason.read = window.start.op->getLoc();
    }
  }
  // A loan helps only if an op can take it as a destination, or if the new
  // value is an update of the old one.
  if (destinations.free.empty() && llvm::none_of(destinations.earlier, isOld))
    return nullptr;

  // The loan starts just before the first op that uses it.
  Operation *first = last;
  for (OpOperand *use :
       llvm::concat<OpOperand *>(window.oldUses, destinations.free))
    if (Operation *user = block->findAncestorOpInBlock(*use->getOwner());
        history.times.at(user) < history.times.at(first))
      first = user;
  require(write, footprint, first);
  builder.setInsertionPoint(first);
  IndexMath math{builder, write.getLoc()};
  bool isPassed = llvm::any_of(window.oldUses, [](OpOperand *use) {
    return isa<CallOpInterface>(use->getOwner());
  });
  Value buffer =
      buffers.getBuffer(math, footprint.ref, isPassed, demandsInPlace(write));
  markWritten(math.loc, footprint, buffer);
  Loan &loan = lend(math.loc, footprint, buffer, /*writable=*/true);
  noteWrite(loan.tensor.getDefiningOp(), write, footprint, window.spared);

  for (OpOperand *use : window.oldUses)
    use->set(loan.tensor);
  for (OpOperand *use : destinations.free) {
    builder.setInsertionPoint(use->getOwner());
    if (use->get() != loan.tensor)
      checkShape(write, use->get());
    use->set(loan.tensor);
  }
  return &loan;
}

/// Records that `op` changes storage on behalf of `write`.
void Lender::noteWrite(Operation *op, InplaceOp write,
                       const Footprint &footprint,
                       SmallVector<OpOperand *, 0> spared) {
  history.noteOverwrite(op, footprint, std::move(spared));
  if (demandsInPlace(write))
    loans.demanded.insert(op);
}

/// Checks before `at` that the storage which `access` uses has a value, unless
/// that is known already.
void Lender::require(Operation *access, const Footprint &footprint,
                     Operation *at) {
  Value base = footprint.base;
  bool alwaysHasValue = footprint.place.root && !base.getDefiningOp<GetOp>() &&
                        !base.getDefiningOp<BitcastOp>();
  if (alwaysHasValue || access->hasAttr("unchecked") || !required.insert(base))
    return;
  // The body of a `linalg` op becomes a kernel, which cannot call the runtime.
  if (isa<linalg::LinalgOp>(at->getParentOp()) &&
      base.getParentBlock() != at->getBlock())
    at = at->getParentOp();
  OpBuilder before(at);
  RequireOp::create(before, access->getLoc(), base);
}

/// Checks that `tensor` has the shape of the reference that `write` writes.
void Lender::checkShape(InplaceOp write, Value tensor) {
  IndexMath math{builder, write.getLoc()};
  if (!write.getUnchecked())
    checkSameShape(builder, math.loc, write.getRef().getType(),
                   buffers.getSizes(math, write.getRef()),
                   getSizesOf(math, tensor));
}

/// Tells tags that `buffer` is about to be written, at the builder's position.
/// Storage that is known not to be a parameter needs no mark.
void Lender::markWritten(Location loc, const Footprint &footprint,
                         Value buffer) {
  std::optional<unsigned> root = footprint.place.root;
  if (root && *root >= effects.getParameters().size())
    return;
  // The body of a `linalg` op becomes a kernel, which cannot call the runtime.
  // So the whole base is marked before the outermost such op, unless that op
  // holds a tag op or a call. A tag op between a mark and its write would miss
  // the write.
  OpBuilder::InsertionGuard restorePosition(builder);
  Value base = footprint.base;
  Operation *kernel = nullptr;
  for (Region *region = builder.getInsertionBlock()->getParent();
       region != base.getParentRegion(); region = region->getParentRegion())
    if (isa<linalg::LinalgOp>(region->getParentOp()))
      kernel = region->getParentOp();
  if (kernel)
    walkOwnOps(kernel, [&](Operation *op) {
      if (effects.lookup(op))
        kernel = nullptr;
    });
  if (kernel) {
    builder.setInsertionPoint(kernel);
    buffer = buffers.getBuffer({builder, loc}, base);
  }
  MarkWrittenOp::create(builder, loc, base, buffer);
}

/// Makes a loan of `buffer` at the builder's position.
Loan &Lender::lend(Location loc, const Footprint &footprint, Value buffer,
                   bool writable) {
  auto tensor = bufferization::ToTensorOp::create(
      builder, loc, getReferencedType(footprint.ref), buffer, /*restrict=*/true,
      writable);
  Loan &loan = loans.loans.emplace_back(tensor, &footprint,
                                        Value(footprint.base).getParentBlock());
  if (!writable)
    history.noteBorrowed(loan);
  return loan;
}

void Lender::visitRead(ReadOp read) {
  const Footprint &footprint = buffers.getFootprint(read.getRef());
  require(read, footprint, read);
  builder.setInsertionPoint(read);
  Value buffer = buffers.getBuffer(
      {builder, read.getLoc()}, read.getRef(),
      llvm::any_of(read->getUsers(), llvm::IsaPred<CallOpInterface>));
  read.replaceAllUsesWith(lend(read.getLoc(), footprint, buffer).tensor);
}

void Lender::visitWrite(InplaceOp write) {
  // The runtime writes a view that no memref can describe.
  if (!buffers.hasBuffer(write.getRef())) {
    StoreOp store = buildStore(write);
    history.times[store] = history.now;
    history.noteUses(store.getBuffer().getDefiningOp());
    return noteWrite(store, write, buffers.getFootprint(write.getRef()));
  }
  const Footprint &footprint = buffers.getFootprint(write.getRef());
  Moment lastOverwrite = history.findLastOverwrite(write, footprint);
  Value value = write.getValue();
  if (history.isStoredAlready(value, footprint, lastOverwrite))
    return require(write, footprint, write);

  CopyReason reason{CopyReason::Kind::Moved, write.getLoc()};
  Loan *loan = openWindow(write, footprint, lastOverwrite, reason);
  require(write, footprint, write);
  builder.setInsertionPoint(write);
  IndexMath math{builder, write.getLoc()};
  checkShape(write, value);
  Value buffer =
      loan ? loan->tensor.getDefiningOp()->getOperand(0)
           : buffers.getBuffer(math, footprint.ref, /*isPassed=*/false,
                               demandsInPlace(write));
  if (!loan)
    markWritten(math.loc, footprint, buffer);
  Operation *copy = bufferization::MaterializeInDestinationOp::create(
      builder, reason.attachTo(math.loc), Type(), value, buffer,
      /*restrict=*/false,
      /*writable=*/true);
  history.noteUses(copy);
  noteWrite(copy, write, footprint);
  if (!loan)
    return;

  // From here on the new value is what the storage holds, and no op may update
  // it in place. So its later uses get a read-only loan.
  auto isLater = [&](OpOperand &use) {
    return !history.times.contains(use.getOwner()) &&
           !isa<tensor::DimOp>(use.getOwner());
  };
  if (llvm::none_of(value.getUses(), isLater))
    return;
  // The demand of the write does not extend to those uses.
  if (demandsInPlace(write))
    buffer = buffers.getBuffer(math, footprint.ref);
  value.replaceUsesWithIf(lend(math.loc, footprint, buffer).tensor, isLater);
}

void Lender::visit(Operation *op) {
  history.times[op] = ++history.now;
  auto read = dyn_cast<ReadOp>(op);
  auto write = dyn_cast<InplaceOp>(op);
  if (write || (read && buffers.hasBuffer(read.getRef()))) {
    if (read)
      visitRead(read);
    else
      visitWrite(write);
    op->dropAllReferences();
    return replaced.push_back(op);
  }
  if (auto dim = dyn_cast<DimOp>(op); dim && buffers.hasBuffer(dim.getRef())) {
    builder.setInsertionPoint(dim);
    IndexMath math{builder, dim.getLoc()};
    dim.replaceAllUsesWith(
        math.value(buffers.getSizes(math, dim.getRef())[dim.getDimension()]));
  }
  history.noteOp(op);
  if (op->getNumRegions() != 0 && !op->hasTrait<OpTrait::SymbolTable>())
    for (Region &region : op->getRegions())
      visit(region);
}

void Lender::visit(Region &region) {
  bool runsOnce = isa<scf::IfOp, scf::IndexSwitchOp>(region.getParentOp());
  for (Block *block : getBlocksInOrder(region)) {
    llvm::SaveAndRestore inBlock(history.blockStart, ++history.now);
    llvm::SaveAndRestore inLoop(history.loopStart,
                                runsOnce ? history.loopStart : history.now);
    size_t outer = required.size();
    for (Operation &op : *block)
      visit(&op);
    while (required.size() != outer)
      required.pop_back();
  }
}

/// Replaces the buffer of `variable` by a `memref.alloc`, if the variable is
/// used for nothing else, and returns whether it did. The runtime need not know
/// of such a variable.
static bool becomesPlainBuffer(AllocOp variable) {
  if (!variable->hasOneUse() || !isa<BufferOp>(*variable->user_begin()) ||
      demandsInPlace(*variable->user_begin()))
    return false;
  auto buffer = cast<BufferOp>(*variable->user_begin());
  IRRewriter rewriter(variable);
  rewriter.replaceOp(
      buffer, memref::AllocOp::create(rewriter, variable.getLoc(),
                                      buffer.getType(), variable.getSizes()));
  return true;
}

/// Whether `op` is a loan, or has one in its regions.
static bool holdsLoan(Operation *op) {
  return op
      ->walk([](bufferization::ToTensorOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

void Lender::run() {
  if (!history.hasAccesses())
    return;
  visit(loans.function.getFunctionBody());
  for (Operation *op : replaced)
    op->erase();

  // Erase dead ops, as bufferization would allocate and compute their results.
  // Loans, calls and control flow stay, because `loans` may point to them.
  DenseSet<Value> plain;
  loans.function.walk<WalkOrder::PostOrder, ReverseIterator>(
      [&](Operation *op) {
        if (auto variable = dyn_cast<AllocOp>(op);
            variable && becomesPlainBuffer(variable))
          plain.insert(variable);
        if (!isa<CallOpInterface, RegionBranchOpInterface>(op) &&
            op != loans.function && isOpTriviallyDead(op) && !holdsLoan(op))
          op->erase();
      });
  for (Loan &loan : loans.loans)
    if (plain.contains(loan.footprint->base))
      loan.scope = nullptr;
}

FunctionLoans::FunctionLoans(FunctionOpInterface function,
                             const Aliases &aliases,
                             const DenseSet<unsigned> &swapped,
                             const ParameterEffects &effects)
    : function(function), aliases(aliases), buffers(aliases, swapped) {
  Lender(*this, effects).run();
}
