//===- Stretches.cpp - Where ops may change places ------------------------===//
//
// Updates can be regrouped only between the ops whose effects are not known by
// name: tag ops, calls, checks, and accesses through a chosen reference. Those
// end a stretch. So does the sum of a global norm, which depends on all that is
// before it, and on which all that follows depends:
//
//   %s0 = linalg.reduce ins(%g0)      // The first stretch.
//   %s1 = linalg.reduce ins(%g1)
//   %t1 = arith.addf %s0, %s1         // Its collectors.
//   %norm = math.sqrt %t1
//   ... updates that use %norm ...    // The second stretch.
//
//===----------------------------------------------------------------------===//

#include "Stretches.h"

#include "Transforms/Support/Destinations.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace ballast;

/// These bound the work for one op. An op that holds more ops, or an access
/// through more views, ends a stretch.
static constexpr unsigned kMaxNestedOps = 256, kMaxViews = 16;

bool ballast::isLeaf(Operation *op) {
  return op && op->getNumOperands() + op->getNumRegions() == 0 &&
         op->getNumResults() == 1 && isPure(op);
}

/// Returns null if the storage is not known.
static StorageKey findStorage(Value ref) {
  Operation *source = ref.getDefiningOp();
  for (unsigned views = 0; source && isView(source) && views != kMaxViews;
       ++views)
    source = source->getOperand(0).getDefiningOp();
  if (auto get = dyn_cast_if_present<GetOp>(source))
    return get.getParameterAttr();
  return isa_and_present<VarOp>(source) ? source : StorageKey();
}

void ballast::forEachAccess(Operation *op,
                            function_ref<void(StorageKey, bool)> visit) {
  op->walk([&](Operation *nested) {
    if (isAccess(nested))
      visit(findStorage(nested->getOperand(0)), isa<InplaceOp>(nested));
  });
}

/// Whether all effects of `op` itself are accesses of a known storage.
static bool hasKnownEffects(Operation *op) {
  if (isAccess(op))
    return !isa<SwapOp>(op) && findStorage(op->getOperand(0));
  if (isa<GetOp, VarOp>(op) || isView(op))
    return true;
  if (llvm::any_of(op->getOperandTypes(), isRef) ||
      llvm::any_of(op->getResultTypes(), isRef) || op->getNumSuccessors() != 0)
    return false;
  if (auto effects = dyn_cast<MemoryEffectOpInterface>(op))
    return effects.hasNoEffect() &&
           (op->getNumRegions() == 0 ||
            !op->hasTrait<OpTrait::IsIsolatedFromAbove>());
  return op->hasTrait<OpTrait::HasRecursiveMemoryEffects>();
}

static bool fitsInStretch(Operation *op) {
  unsigned count = 0;
  auto visit = [&](Operation *nested) {
    return WalkResult(
        success(++count <= kMaxNestedOps && hasKnownEffects(nested)));
  };
  return !op->hasTrait<OpTrait::IsTerminator>() &&
         !op->walk<WalkOrder::PreOrder>(visit).wasInterrupted();
}

//===----------------------------------------------------------------------===//
// Collectors
//===----------------------------------------------------------------------===//

static bool isOneNumber(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.hasStaticShape() && tensor.getNumElements() == 1
                : type.isIntOrIndexOrFloat();
}

bool ballast::canFillSlot(Operation *op) {
  if (op->getNumResults() != 1)
    return false;
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!type || !isOneNumber(type) || type.getEncoding())
    return false;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured)
    return OpTrait::hasElementwiseMappableTraits(op) &&
           llvm::all_of(op->getOperandTypes(), llvm::IsaPred<TensorType>);
  OpOperand *start = structured.getDpsInitOperand(0);
  return isOverwritten(*start) || matchPattern(start->get(), m_Constant()) ||
         start->get().getDefiningOp<linalg::FillOp>();
}

/// Whether `op` only computes from single numbers. Its result may be larger, as
/// that of a `tensor.concat` is.
static bool takesNumbers(Operation *op) {
  return op->getNumResults() == 1 &&
         (op->getNumRegions() == 0 || isa<linalg::LinalgOp>(op)) &&
         !isRef(op->getResult(0).getType()) && isMemoryEffectFree(op) &&
         llvm::all_of(op->getOperandTypes(), isOneNumber);
}

/// Finds the ops that combine at least `many` numbers, and those that lead up
/// to them, back to the ops that give each number.
static DenseSet<Operation *> findCollectors(ArrayRef<Operation *> ops,
                                            unsigned many) {
  // For each op, how many numbers go into its result, up to `many`.
  DenseMap<Operation *, unsigned> counts;
  auto getSources = [](Operation *op) {
    llvm::SmallSetVector<Operation *, 4> sources;
    for (Value value : op->getOperands())
      if (value.getDefiningOp() && !isShared(value))
        sources.insert(value.getDefiningOp());
    return sources;
  };
  for (Operation *op : ops) {
    unsigned count = 1;
    if (takesNumbers(op)) {
      count = 0;
      for (Operation *source : getSources(op))
        count = std::min(many, count + counts.lookup(source));
    }
    counts[op] = count;
  }

  DenseSet<Operation *> collectors, feeders;
  for (Operation *op : llvm::reverse(ops)) {
    unsigned count = counts[op];
    bool leadsUp =
        feeders.contains(op) && (count > 1 || (count == 1 && !canFillSlot(op)));
    if ((count < many && !leadsUp) || !takesNumbers(op))
      continue;
    collectors.insert(op);
    feeders.insert_range(getSources(op));
  }
  return collectors;
}

/// Gives the users after each of `ends` a read of their own, where the
/// parameter has not been written since an earlier read.
static SmallVector<Operation *> readAgain(ArrayRef<Operation *> ops,
                                          const DenseSet<Operation *> &ends) {
  SmallVector<Operation *> all;
  // For each read, its position in `all`. For each storage, that of its last
  // write.
  DenseMap<Operation *, size_t> reads;
  DenseMap<StorageKey, size_t> writes;
  DenseMap<Value, Value> again;
  size_t start = 0;
  auto refresh = [&](Operation *op, OpOperand &use) {
    auto read = use.get().getDefiningOp<ReadOp>();
    size_t position = reads.lookup_or(read, start);
    if (position >= start || isShared(read))
      return;
    if (!again.contains(read)) {
      if (writes.lookup(findStorage(read.getRef())) > position)
        return;
      all.push_back(OpBuilder(op).clone(*read));
      again[read] = all.back()->getResult(0);
    }
    use.set(again[read]);
  };
  for (Operation *op : ops) {
    for (OpOperand &use : op->getOpOperands())
      refresh(op, use);
    if (auto read = dyn_cast<ReadOp>(op);
        read && read.getRef().getDefiningOp<GetOp>())
      reads[op] = all.size();
    forEachAccess(op, [&](StorageKey storage, bool isWrite) {
      if (isWrite)
        writes[storage] = all.size();
    });
    all.push_back(op);
    if (ends.contains(op)) {
      start = all.size();
      again.clear();
    }
  }
  return all;
}

//===----------------------------------------------------------------------===//
// Stretches
//===----------------------------------------------------------------------===//

/// Finds the ops among `ops` after which a stretch has to end.
static DenseSet<Operation *> findEnds(ArrayRef<Operation *> ops,
                                      const DenseSet<Operation *> &collectors) {
  DenseSet<Operation *> ends;
  SetVector<Operation *> collecting;
  DenseSet<StorageKey> readByMany;
  auto endCollecting = [&] {
    if (!collecting.empty())
      ends.insert(collecting.takeVector().back());
  };
  for (auto [position, op] : llvm::enumerate(ops)) {
    if (collectors.contains(op)) {
      collecting.insert(op);
      continue;
    }
    forEachUsedValue(op, [&](Value value) {
      if (collecting.contains(value.getDefiningOp()))
        endCollecting();
    });
    // The users of a shared value must not move past a write of the storage
    // that it was read from, or the value would need a copy.
    forEachAccess(op, [&](StorageKey storage, bool isWrite) {
      if (isWrite && readByMany.erase(storage)) {
        endCollecting();
        ends.insert(ops[position - 1]);
      } else if (isa<ReadOp>(op) && isShared(op->getResult(0))) {
        readByMany.insert(storage);
      }
    });
  }
  endCollecting();
  return ends;
}

/// Divides `ops`, all of which fit in a stretch.
static void addStretches(SmallVector<Operation *> ops, unsigned many,
                         SmallVectorImpl<Stretch> &stretches) {
  if (ops.size() < many)
    return;
  DenseSet<Operation *> collectors = findCollectors(ops, many);
  DenseSet<Operation *> ends = findEnds(ops, collectors);
  if (!collectors.empty())
    ops = readAgain(ops, ends);
  stretches.emplace_back();
  for (Operation *op : ops) {
    if (collectors.contains(op))
      stretches.back().collectors.insert(op);
    else
      stretches.back().ops.push_back(op);
    if (ends.contains(op))
      stretches.emplace_back();
  }
}

SmallVector<Stretch> ballast::findStretches(Block &block, unsigned many) {
  SmallVector<Stretch> stretches;
  SmallVector<Operation *> ops;
  for (Operation &op : block) {
    if (!fitsInStretch(&op))
      addStretches(std::exchange(ops, {}), many, stretches);
    else if (!isLeaf(&op))
      ops.push_back(&op);
  }
  return stretches;
}
