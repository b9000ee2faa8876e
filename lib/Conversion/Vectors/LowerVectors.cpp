//===- LowerVectors.cpp - Vector ops become loops over their lanes --------===//
//
// `ballast-lower-vectors` keeps each vector in a slot of host memory
// (Slots.cpp), and turns each op into loops of constant length, which LLVM
// unrolls or vectorizes for the machine at hand:
//
//   %v = vector.transfer_read %a[%k]         for i in 0..8: v[i] = a[k + i]
//   %s = arith.mulf %v, %v             =>
//   vector.transfer_write %s, %a[%k]         for i in 0..8: a[k + i] = v[i]^2
//
// A vector that has a formula (Lanes.cpp) and one use gets no slot, and is
// computed where it is used. A read (Accesses.cpp) always gets one, as memory
// may change before its use. Loops, branches and calls carry vectors as before.
//
// Upstream's lowering is not used. It unrolls all dimensions but the last, so
// its code grows with the vectors. It takes a buffer of `i1` for packed bits,
// and dereferences buffers, which may be on a device. Here all arithmetic and
// all accesses are on scalars, so they round and reach memory like any others.
//
//===----------------------------------------------------------------------===//

#include "Accesses.h"
#include "Conversion/LoweringDialects.h"
#include "Lanes.h"
#include "ballast/Conversion/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ballast {
#define GEN_PASS_DEF_LOWERVECTORS
#include "ballast/Conversion/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

/// At most this many formulas are nested, which bounds the recursion.
static constexpr unsigned kMaxFormulaDepth = 32;

static bool isVector(Value value) { return isa<VectorType>(value.getType()); }

/// The type of a vector, or that of a vector of rank 0 that holds a scalar.
static VectorType asVector(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector : VectorType::get({}, type);
}

/// Whether this pass replaces `op`.
static bool isLowered(Operation *op) {
  if (llvm::none_of(op->getResults(), isVector) &&
      llvm::none_of(op->getOperands(), isVector))
    return false;
  auto isUnfit = [](Type type) {
    auto vector = dyn_cast<VectorType>(type);
    return isa<TensorType>(type) ||
           (vector && (vector.isScalable() ||
                       !vector.getElementType().isIntOrIndexOrFloat()));
  };
  if (llvm::any_of(op->getResultTypes(), isUnfit) ||
      llvm::any_of(op->getOperandTypes(), isUnfit))
    return false;
  if (auto transfer = dyn_cast<VectorTransferOpInterface>(op))
    return transfer.getShapedType().getElementType() ==
           transfer.getVectorType().getElementType();
  return hasFormula(op) ||
         isa<vector::FromElementsOp, vector::GatherOp, vector::InsertOp,
             vector::InsertStridedSliceOp, vector::MultiDimReductionOp,
             vector::ScanOp, vector::ScatterOp, vector::ShuffleOp>(op);
}

namespace {
/// Lowers the vector ops of one function. Each `lower` builds before its op.
class VectorLowering {
public:
  VectorLowering(RuntimeCalls &calls, const SetVector<Operation *> &ops)
      : calls(calls), ops(ops), math{calls, calls.getLoc()}, slots(calls),
        lanes(math, slots) {}

  void run(func::FuncOp function) {
    for (Operation *op : ops)
      for (Value operand : op->getOperands())
        storeIfCarried(operand);
    for (Operation *op : ops) {
      calls.moveTo(op);
      math.loc = op->getLoc();
      llvm::TypeSwitch<Operation *>(op)
          .Case<vector::FromElementsOp, vector::InsertOp,
                vector::InsertStridedSliceOp, vector::MultiDimReductionOp,
                vector::ScanOp, vector::ShuffleOp>(
              [&](auto concrete) { lower(concrete); })
          .Case<vector::GatherOp, vector::ScatterOp, VectorTransferOpInterface>(
              [&](Operation *) { lowerAccess(op); })
          .Default([&](Operation *) { lowerFormula(op); });
    }
    for (Operation *op : llvm::reverse(ops))
      op->erase();
    slots.allocate(function);
  }

private:
  bool isCarried(OpOperand &use) const { return !ops.contains(use.getOwner()); }

  /// Gives a slot to a vector that comes from an op which stays.
  void storeIfCarried(Value value) {
    if (!isVector(value) || ops.contains(value.getDefiningOp()) ||
        lanes.stored.contains(value))
      return;
    calls.setInsertionPointAfterValue(value);
    calls.setLoc(value.getLoc());
    lanes.stored[value] = slots.storeVector(value);
  }

  /// Records that `result` is in `slot`, and hands it to the ops that stay.
  void define(Value result, Slot slot) {
    if (!isVector(result))
      return result.replaceAllUsesWith(slots.load(slot, {}));
    lanes.stored[result] = slot;
    auto carries = [&](OpOperand &use) { return isCarried(use); };
    if (llvm::any_of(result.getUses(), carries))
      result.replaceUsesWithIf(slots.loadVector(slot), carries);
  }

  Slot fill(Type type, function_ref<Value(const Lane &)> element) {
    Slot slot = slots.make(asVector(type));
    lanes.forEach(slot.type.getShape(), [&](const Lane &lane) {
      slots.store(element(lane), slot, lane);
    });
    return slot;
  }

  /// Whether the ops to replace have one use of `value`, which runs once each
  /// time that `value` is defined.
  bool isUsedOnce(Value value) const {
    auto users = llvm::make_filter_range(
        value.getUsers(), [&](Operation *user) { return ops.contains(user); });
    return llvm::hasSingleElement(users) &&
           (*users.begin())->getBlock() == value.getParentBlock();
  }

  /// A slot with the elements of `value`, which its user may overwrite.
  Slot take(Value value) {
    if (lanes.stored.contains(value) && isUsedOnce(value))
      return lanes.stored.at(value);
    return fill(value.getType(),
                [&](const Lane &lane) { return lanes.get(value, lane); });
  }

  /// Whether `result` is better computed in its users than stored.
  bool canWait(Value result) {
    Operation *op = result.getDefiningOp();
    if (llvm::any_of(result.getUses(),
                     [&](OpOperand &use) { return isCarried(use); }))
      return false;
    // A mask or a constant costs no more to compute again than to load.
    if (llvm::none_of(op->getOperands(), isVector))
      return true;
    // A broadcast would repeat the work, and a bit cast would repeat the code.
    if (!isUsedOnce(result) || isa<vector::BitCastOp>(op) ||
        (op->hasTrait<OpTrait::Elementwise>() &&
         isa<vector::BroadcastOp>(*result.user_begin())))
      return false;
    unsigned depth = 1;
    for (Value operand : op->getOperands())
      depth = std::max(depth, depths.lookup(operand) + 1);
    if (depth > kMaxFormulaDepth)
      return false;
    depths[result] = depth;
    return true;
  }

  void lowerFormula(Operation *op) {
    for (OpResult result : op->getResults()) {
      if (!isVector(result))
        result.replaceAllUsesWith(lanes.compute(result, {}));
      else if (!result.use_empty() && !canWait(result))
        define(result, fill(result.getType(), [&](const Lane &lane) {
                 return lanes.compute(result, lane);
               }));
    }
  }

  void lower(vector::FromElementsOp op) {
    Slot slot = slots.make(op.getType());
    Slot flat = {slot.address, VectorType::get(slot.type.getNumElements(),
                                               slot.type.getElementType())};
    for (auto [number, element] : llvm::enumerate(op.getElements()))
      slots.store(element, flat, {math.fixed(int64_t(number))});
    define(op, slot);
  }

  /// Writes `part` into the last dimensions of `whole`, starting at `start`.
  Slot insert(Value part, Value whole, Lane start) {
    Slot slot = take(whole);
    start.resize(slot.type.getRank(), math.fixed(0));
    lanes.forEach(asVector(part.getType()).getShape(), [&](const Lane &lane) {
      Lane target = start;
      for (auto [index, offset] :
           llvm::zip(llvm::reverse(target), llvm::reverse(lane)))
        index = math.add(index, offset);
      slots.store(lanes.get(part, lane), slot, target);
    });
    return slot;
  }

  void lower(vector::InsertOp op) {
    define(op, insert(op.getValueToStore(), op.getDest(),
                      lanes.clamp(op.getMixedPosition(), op.getType())));
  }

  void lower(vector::InsertStridedSliceOp op) {
    define(op, insert(op.getValueToStore(), op.getDest(),
                      Lane(getAsIndexOpFoldResult(
                          op.getContext(), getI64SubArray(op.getOffsets())))));
  }

  void lower(vector::ShuffleOp op) {
    Slot slot = slots.make(op.getResultVectorType());
    VectorType first = op.getV1VectorType();
    int64_t count = first.getRank() == 0 ? 1 : first.getDimSize(0);
    lanes.forEach(slot.type.getShape().drop_front(), [&](const Lane &rest) {
      Lane lane = rest;
      lane.insert(lane.begin(), OpFoldResult());
      for (auto [number, chosen] : llvm::enumerate(op.getMask())) {
        // A negative choice gives poison, so any row will do.
        int64_t row = std::max<int64_t>(chosen, 0);
        lane.front() = math.fixed(row < count ? row : row - count);
        Value element = lanes.get(row < count ? op.getV1() : op.getV2(),
                                  first.getRank() == 0 ? Lane() : lane);
        lane.front() = math.fixed(int64_t(number));
        slots.store(element, slot, lane);
      }
    });
    define(op, slot);
  }

  Value combine(vector::CombiningKind kind, Value soFar, Value next) {
    return vector::makeArithReduction(calls, math.loc, kind, soFar, next);
  }

  /// Each result combines its elements in row-major order, as `linalg` does.
  /// The innermost loop runs over different results, so it can be vectorized.
  void lower(vector::MultiDimReductionOp op) {
    ArrayRef<int64_t> shape = op.getSourceVectorType().getShape();
    SmallVector<int64_t> kept, reduced;
    for (int64_t dim : llvm::seq(int64_t(shape.size())))
      (op.isReducedDim(dim) ? reduced : kept).push_back(dim);
    SmallVector<int64_t> order = kept;
    order.insert(order.end() - !kept.empty(), reduced.begin(), reduced.end());
    Slot slot = take(op.getAcc());
    lanes.forEach(shape, order, [&](const Lane &lane) {
      Lane target;
      for (int64_t dim : kept)
        target.push_back(lane[dim]);
      Value next = lanes.get(op.getSource(), lane);
      slots.store(combine(op.getKind(), slots.load(slot, target), next), slot,
                  target);
    });
    define(op, slot);
  }

  /// As in upstream's lowering, an inclusive scan ignores its initial value,
  /// and the second result is the last slice of the first.
  void lower(vector::ScanOp op) {
    auto dim = int64_t(op.getReductionDim());
    Slot scanned = slots.make(op.getDestType());
    Slot last = fill(op.getInitialValueType(), [&](const Lane &others) {
      auto at = [&](OpFoldResult index) {
        Lane lane = others;
        lane.insert(lane.begin() + dim, index);
        return lane;
      };
      slots.store(op.getInclusive()
                      ? lanes.get(op.getSource(), at(math.fixed(0)))
                      : lanes.get(op.getInitialValue(), others),
                  scanned, at(math.fixed(0)));
      int64_t steps = scanned.type.getDimSize(dim) - 1;
      lanes.forEach(steps, [&](const Lane &step) {
        Lane before = at(step[0]), after = at(math.add(step[0], math.fixed(1)));
        Value next =
            lanes.get(op.getSource(), op.getInclusive() ? after : before);
        slots.store(combine(op.getKind(), slots.load(scanned, before), next),
                    scanned, after);
      });
      return slots.load(scanned, at(math.fixed(steps)));
    });
    define(op.getDest(), scanned);
    define(op.getAccumulatedValue(), last);
  }

  void lowerAccess(Operation *op) {
    if (op->getNumResults() == 0)
      return buildAccess(math, lanes, op, [](Value, const Lane &) {});
    Slot slot = slots.make(cast<VectorType>(op->getResult(0).getType()));
    buildAccess(math, lanes, op, [&](Value element, const Lane &lane) {
      slots.store(element, slot, lane);
    });
    define(op->getResult(0), slot);
  }

  RuntimeCalls &calls;
  /// The ops to replace, each after those that define its operands.
  const SetVector<Operation *> &ops;
  IndexMath math;
  Slots slots;
  Lanes lanes;
  /// For a vector with no slot, how deeply its formula nests others.
  DenseMap<Value, unsigned> depths;
};

struct LowerVectorsPass : ballast::impl::LowerVectorsBase<LowerVectorsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    llvm::MapVector<func::FuncOp, SetVector<Operation *>> work;
    for (auto function : module.getOps<func::FuncOp>())
      function.walk<WalkOrder::PreOrder, ForwardDominanceIterator<>>(
          [&](Operation *op) {
            if (isLowered(op))
              work[function].insert(op);
            // The body of a `linalg` op may become a kernel, which has no host
            // memory. A `vector.mask` has no room for loops.
            return isa<linalg::LinalgOp, vector::MaskOp>(op)
                       ? WalkResult::skip()
                       : WalkResult::advance();
          });
    if (work.empty())
      return markAllAnalysesPreserved();
    if (failed(addCallArguments(module)))
      return signalPassFailure();
    RuntimeCalls calls(module);
    for (auto &[function, ops] : work)
      VectorLowering(calls, ops).run(function);
    if (failed(calls.finish()))
      signalPassFailure();
  }
};
} // namespace
