//===- Recompute.cpp - Computing again instead of keeping -----------------===//
//
// A backward pass needs many results of the forward pass, and memory peaks
// between the two. But an elementwise result often follows from others that are
// kept anyway. It is then freed after its early uses, and computed again, with
// the same bits, for its late ones:
//
//   mul ins(%a, %b) outs(%p)        mul ins(%a, %b) outs(%p)
//   use(%p)                         use(%p)
//   ... many kernels ...       =>   ... many kernels ...
//                                   mul ins(%a, %b) outs(%q)
//   use(%p)                         use(%q)
//   use(%a, %b)                     use(%a, %b)
//
// Ops are visited from the last to the first, so a chain unravels: the new op
// is a late use of its inputs, which may be computed again in turn.
//
//===----------------------------------------------------------------------===//

#include "BufferLife.h"
#include "BufferOverlap.h"
#include "Conversion/LoweringDialects.h"
#include "Transforms/Support/Destinations.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace ballast;
using linalg::LinalgOp;

/// A result is computed again only if at least this many kernels run between
/// two of its uses, which is more than one layer of a typical model has.
static constexpr unsigned kMinKernels = 16;
/// A buffer of fewer elements than this is not worth the time.
static constexpr int64_t kMinElements = 1 << 14;

namespace {
/// What has happened in a block before one of its ops.
struct Moment {
  unsigned kernels = 0;
  /// The ops that may have changed memory other than temporaries.
  unsigned changesOfState = 0;
};

class Recomputer {
public:
  explicit Recomputer(Block &block);
  void visit(LinalgOp op);

private:
  Operation *getUser(OpOperand *use) const {
    return block.findAncestorOpInBlock(*use->getOwner());
  }
  Operation *findEndOfGap(ArrayRef<OpOperand *> uses) const;
  bool isAtHand(LinalgOp op, OpOperand &input, Operation *late) const;

  Block &block;
  DenseMap<Operation *, Moment> moments;
};
} // namespace

static bool isTemporary(Value root) {
  return isa_and_present<memref::AllocOp, InvokeOnBuffersOp>(
      root.getDefiningOp());
}

static bool mayChangeState(Operation *op) {
  if (isa<cf::AssertOp, RequireOp>(op))
    return false;
  auto effects = getEffectsRecursively(op);
  return !effects || llvm::any_of(*effects, [](const auto &effect) {
    return isa<MemoryEffects::Write>(effect.getEffect()) &&
           !isa<KernelResource>(effect.getResource()) &&
           !(effect.getValue() &&
             isTemporary(getViewedBuffer(effect.getValue())));
  });
}

Recomputer::Recomputer(Block &block) : block(block) {
  Moment now;
  for (Operation &op : block) {
    moments[&op] = now;
    now.kernels += isa<InvokeOnBuffersOp>(op) ? 1 : 0;
    now.changesOfState += mayChangeState(&op) ? 1 : 0;
  }
}

/// The first user after the longest gap between two of `uses`, or null if no
/// gap is long enough.
Operation *Recomputer::findEndOfGap(ArrayRef<OpOperand *> uses) const {
  auto users =
      llvm::map_to_vector(uses, [&](OpOperand *use) { return getUser(use); });
  llvm::sort(users, [](Operation *lhs, Operation *rhs) {
    return lhs->isBeforeInBlock(rhs);
  });
  Operation *end = nullptr;
  unsigned longest = kMinKernels - 1;
  for (auto [early, late] : llvm::zip(users, llvm::drop_begin(users))) {
    unsigned gap = moments.at(late).kernels - moments.at(early).kernels;
    if (gap > longest) {
      longest = gap;
      end = late;
    }
  }
  return end;
}

/// Whether `input` of `op` still has its elements just before `late`, and costs
/// little or no memory to keep until then.
bool Recomputer::isAtHand(LinalgOp op, OpOperand &input,
                          Operation *late) const {
  auto type = dyn_cast<MemRefType>(input.get().getType());
  if (!type)
    return true;
  Value root = getViewedBuffer(input.get());
  bool isStateKept =
      moments.at(op).changesOfState == moments.at(late).changesOfState;
  if (!isTemporary(root))
    return isStateKept &&
           (root.getDefiningOp<BufferOp>() ||
            (isa<BlockArgument>(root) &&
             isa<func::FuncOp>(root.getParentBlock()->getParentOp()) &&
             root.getParentBlock()->isEntryBlock()));
  Life life = findLife(root, op);
  if (life.escapes ||
      (life.firstWrite && life.firstWrite->isBeforeInBlock(late)))
    return false;
  if (life.lastUse && !life.lastUse->isBeforeInBlock(late))
    return true;
  AffineMap map = op.getMatchingIndexingMap(&input);
  bool isBroadcast =
      llvm::any_of(llvm::enumerate(op.getStaticLoopRanges()), [&](auto loop) {
        return loop.value() != 1 && !map.isFunctionOfDim(loop.index());
      });
  return isBroadcast && mayBeWhole(type, cast<MemRefType>(root.getType()));
}

/// Builds the counterpart of `buffer`, which is an allocation or a view of it.
static Value cloneBuffer(OpBuilder &builder, Value buffer, IRMapping &clones) {
  if (!clones.contains(buffer)) {
    if (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
      cloneBuffer(builder, view.getViewSource(), clones);
    builder.clone(*buffer.getDefiningOp(), clones);
  }
  return clones.lookup(buffer);
}

void Recomputer::visit(LinalgOp op) {
  if (!onlyComputesElements(op) || op.getNumDpsInits() != 1 ||
      !isOverwritten(*op.getDpsInitOperand(0)))
    return;
  Value output = op.getDpsInits().front();
  auto allocation = getViewedBuffer(output).getDefiningOp<memref::AllocOp>();
  if (!allocation || allocation->getBlock() != &block ||
      isFreedByHand(allocation) ||
      (allocation.getType().hasStaticShape() &&
       allocation.getType().getNumElements() < kMinElements))
    return;
  // `op` has to be all that gives the buffer its elements.
  Life life = findLife(allocation, op);
  if (life.isWrittenBefore || life.escapes || life.firstWrite)
    return;
  Operation *late = findEndOfGap(life.laterUses);
  if (!late || !llvm::all_of(op.getDpsInputOperands(), [&](OpOperand *input) {
        return isAtHand(op, *input, late);
      }))
    return;
  auto isLate = [&](OpOperand *use) {
    return !getUser(use)->isBeforeInBlock(late);
  };
  auto lateUses = llvm::filter_to_vector(life.laterUses, isLate);

  OpBuilder builder(late);
  IRMapping clones;
  cloneBuffer(builder, output, clones);
  Moment moment = moments.at(late);
  moments[builder.clone(*op, clones)] = moment;
  for (OpOperand *use : lateUses) {
    // A view's other operands may be defined as late as the use.
    IRMapping views;
    views.map(allocation.getResult(), clones.lookup(allocation.getResult()));
    builder.setInsertionPoint(use->getOwner());
    use->set(cloneBuffer(builder, use->get(), views));
  }
}

void ballast::recomputeForLateUses(Block &block) {
  Recomputer recomputer(block);
  auto ops = llvm::to_vector(block.getOps<LinalgOp>());
  for (LinalgOp op : llvm::reverse(ops))
    recomputer.visit(op);
}
