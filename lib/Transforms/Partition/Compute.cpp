//===- Compute.cpp - Ops on the parts of tensors --------------------------===//
//
// An op is a nest of loops, and each axis of the grid may split one of them.
// The largest operand has the first say, so weights stay where they are and
// activations move. Splitting a sum leaves its result partial.
//
//===----------------------------------------------------------------------===//

#include "Compute.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Shard/IR/ShardOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ballast;

namespace {
/// A tensor operand, and how the loops index it.
struct Indexed {
  /// The dimension that is exactly `loop`, or else `BallastReplicate`.
  int64_t findDim(int64_t loop) const {
    std::optional<unsigned> dim =
        map.getResultPosition(getAffineDimExpr(loop, map.getContext()));
    return dim ? int64_t(*dim) : BallastReplicate;
  }

  OpOperand *operand;
  AffineMap map;
};
} // namespace

/// Whether `loop` is only ever a whole index, into a static dimension.
static bool isPlainLoop(const Parts &parts, ArrayRef<Indexed> operands,
                        int64_t loop) {
  return llvm::all_of(operands, [&](const Indexed &each) {
    int64_t dim = each.findDim(loop);
    int64_t uses = llvm::count_if(each.map.getResults(), [&](AffineExpr index) {
      return index.isFunctionOfDim(loop);
    });
    return uses == 0 || (uses == 1 && dim >= 0 &&
                         ShapedType::isStatic(
                             parts.getWholeShape(each.operand->get())[dim]));
  });
}

/// A sharding whose dimensions are loops.
static ShardingAttr chooseLoops(const Parts &parts, ArrayRef<Indexed> operands,
                                function_ref<bool(int64_t)> maySplit) {
  auto sizeOf = [&](const Indexed &each) {
    double size = 1;
    for (int64_t extent : parts.getWholeShape(each.operand->get()))
      size *= double(std::max<int64_t>(extent, 1));
    return size;
  };
  SmallVector<Indexed> largestFirst(operands);
  std::ranges::sort(largestFirst, {}, [&](const Indexed &each) {
    return std::pair(-sizeOf(each), each.operand->getOperandNumber());
  });

  FlatSymbolRefAttr grid;
  SmallVector<int64_t> loops;
  for (const Indexed &each : largestFirst) {
    ShardingAttr own = parts.getSplits(each.operand->get());
    if (!own || (grid && own.getGrid() != grid))
      continue;
    grid = own.getGrid();
    loops.resize(own.getPlacements().size(), BallastReplicate);
    for (auto [loop, dim] : llvm::zip_equal(loops, own.getPlacements())) {
      if (dim < 0 || loop != BallastReplicate)
        continue;
      auto index = dyn_cast<AffineDimExpr>(each.map.getResult(dim));
      if (index && isPlainLoop(parts, operands, index.getPosition()) &&
          maySplit(index.getPosition()))
        loop = index.getPosition();
    }
  }
  ShardingAttr chosen = grid ? parts.grids.simplify(grid, loops) : nullptr;

  // Two operands may have split one loop further than it is long.
  Distribution distribution = parts.grids.get(chosen);
  return parts.grids.map(chosen, [&](int64_t loop) -> int64_t {
    bool fits = llvm::all_of(operands, [&](const Indexed &each) {
      ArrayRef<int64_t> shape = parts.getWholeShape(each.operand->get());
      int64_t dim = each.findDim(loop);
      return !llvm::is_contained(shape, 0) &&
             (dim < 0 || shape[dim] >= distribution.countRanks(loop));
    });
    return fits ? loop : BallastReplicate;
  });
}

static bool isPlainTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding();
}

/// For an op whose tensors all have one shape. It does not split `fixedDim`.
static bool partitionPointwise(Parts &parts, Operation *op,
                               int64_t fixedDim = -1) {
  if (op->getNumResults() == 0 ||
      !llvm::all_of(op->getResultTypes(), isPlainTensor))
    return false;
  ArrayRef<int64_t> shape = parts.getWholeShape(op->getResult(0));
  AffineMap identity =
      AffineMap::getMultiDimIdentityMap(shape.size(), op->getContext());
  SmallVector<Indexed> operands;
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<ShapedType>(operand.get().getType()))
      continue;
    if (!isPlainTensor(operand.get().getType()) ||
        parts.getWholeShape(operand.get()) != shape)
      return false;
    operands.push_back({&operand, identity});
  }

  ShardingAttr sharding = chooseLoops(
      parts, operands, [&](int64_t loop) { return loop != fixedDim; });
  if (isa<arith::AddFOp, arith::AddIOp>(op))
    if (ShardingAttr left = parts.getSharding(op->getOperand(0));
        isPartial(left) && left == parts.getSharding(op->getOperand(1)))
      sharding = left;
  for (const Indexed &each : operands)
    parts.require(*each.operand, sharding);
  for (Value result : op->getResults())
    parts.assign(result, sharding);
  return true;
}

static bool isSum(linalg::LinalgOp op) {
  SmallVector<Operation *, 4> combiners;
  return op.getNumDpsInits() == 1 &&
         isSummable(getElementTypeOrSelf(op->getResult(0))) &&
         matchReduction(op.getRegionOutputArgs(), 0, combiners) &&
         combiners.size() == 1 &&
         isa<arith::AddFOp, arith::AddIOp>(combiners.front()) &&
         op.getRegionOutputArgs().front().hasOneUse();
}

static void offsetIndices(const Parts &parts, linalg::LinalgOp op,
                          ShardingAttr loops, ArrayRef<Indexed> operands) {
  SmallVector<int64_t> extents(op.getNumLoops(), 1);
  for (auto [loop, extent] : llvm::enumerate(extents))
    for (const Indexed &each : operands)
      if (int64_t dim = each.findDim(int64_t(loop)); dim >= 0)
        extent = parts.getWholeShape(each.operand->get())[dim];
  Box box = parts.grids.getBox(extents, loops);
  op->walk([&](linalg::IndexOp index) {
    if (index->getParentOfType<linalg::LinalgOp>() != op ||
        box.offsets[index.getDim()] == 0)
      return;
    ImplicitLocOpBuilder builder(index.getLoc(), index->getNextNode());
    auto moved = arith::AddIOp::create(
        builder, index,
        arith::ConstantIndexOp::create(builder, box.offsets[index.getDim()]));
    index.getResult().replaceAllUsesExcept(moved, moved);
  });
}

static bool partitionLinalg(Parts &parts, linalg::LinalgOp op) {
  // Its iterations are independent only if they touch nothing else.
  WalkResult body = op.getBlock()->walk([](Operation *inner) {
    return WalkResult(
        success(isMemoryEffectFree(inner) && !isa<shard::ShardOp>(inner)));
  });
  if (!op.hasPureTensorSemantics() || body.wasInterrupted())
    return false;
  SmallVector<Indexed> operands;
  for (OpOperand &operand : op->getOpOperands()) {
    if (isPlainTensor(operand.get().getType()))
      operands.push_back({&operand, op.getMatchingIndexingMap(&operand)});
    else if (isa<ShapedType>(operand.get().getType()))
      return false;
  }
  ArrayRef<Indexed> outputs = ArrayRef(operands).take_back(op.getNumDpsInits());
  SmallVector<utils::IteratorType> iterators = op.getIteratorTypesArray();
  ShardingAttr loops = chooseLoops(parts, operands, [&](int64_t loop) {
    if (llvm::all_of(outputs, [&](const Indexed &each) {
          return each.findDim(loop) >= 0;
        }))
      return true;
    return iterators[loop] == utils::IteratorType::reduction && isSum(op);
  });
  if (!loops)
    return false;

  offsetIndices(parts, op, loops, operands);
  for (const Indexed &each : operands) {
    bool isOutput = op.isDpsInit(each.operand);
    ShardingAttr sharding = parts.grids.map(loops, [&](int64_t loop) {
      int64_t dim = each.findDim(loop);
      return dim < 0 && isOutput ? BallastPartial : dim;
    });
    parts.require(*each.operand, sharding);
    if (isOutput)
      parts.assign(op.getTiedOpResult(each.operand), sharding);
  }
  return true;
}

//===----------------------------------------------------------------------===//
// Slices and reshapes
//===----------------------------------------------------------------------===//

ShardingAttr ballast::shardSlice(const Parts &parts,
                                 OffsetSizeAndStrideOpInterface slice,
                                 Value source, ShardingAttr sharding,
                                 const llvm::SmallBitVector &dropped) {
  ArrayRef<int64_t> whole = parts.getWholeShape(source);
  return parts.grids.map(sharding, [&](int64_t dim) -> int64_t {
    if (dim == BallastPartial)
      return dim;
    if (slice.getStaticSizes()[dim] != whole[dim] ||
        !isZeroInteger(slice.getMixedOffsets()[dim]) ||
        !isOneInteger(slice.getMixedStrides()[dim]) ||
        llvm::is_contained(slice.getStaticSizes(), 0))
      return BallastReplicate;
    return llvm::count_if(llvm::seq(dim),
                          [&](int64_t each) { return !dropped.test(each); });
  });
}

ShardingAttr ballast::shardReshape(const Grids &grids, ArrayRef<int64_t> from,
                                   ArrayRef<int64_t> to,
                                   ShardingAttr sharding) {
  if (!ShapedType::isStaticShape(from) || !ShapedType::isStaticShape(to))
    return {};
  Distribution distribution = grids.get(sharding);
  // Two dimensions with as many elements before them split alike if they are
  // equally long, or if both split evenly.
  return grids.map(sharding, [&](int64_t dim) -> int64_t {
    if (dim == BallastPartial)
      return dim;
    int64_t before = ShapedType::getNumElements(from.take_front(dim));
    int64_t ranks = distribution.countRanks(dim), seen = 1;
    for (auto [other, size] : llvm::enumerate(to))
      if (std::exchange(seen, seen * size) == before &&
          (size == from[dim] || (size % ranks == 0 && from[dim] % ranks == 0)))
        return int64_t(other);
    return BallastReplicate;
  });
}

/// Dropped dimensions, which the op can no longer tell once a type has changed.
static llvm::SmallBitVector findDropped(const Parts &parts,
                                        OffsetSizeAndStrideOpInterface slice,
                                        Value smaller) {
  ArrayRef<int64_t> kept = parts.getWholeShape(smaller);
  llvm::SmallBitVector dropped(slice.getStaticSizes().size());
  for (auto [dim, size] : llvm::enumerate(slice.getStaticSizes())) {
    if (!kept.empty() && (kept.front() == size || size != 1))
      kept = kept.drop_front();
    else
      dropped.set(dim);
  }
  return dropped;
}

/// The axes of `sharding` that `carried` has kept.
static ShardingAttr keepCarried(const Grids &grids, ShardingAttr sharding,
                                ShardingAttr carried) {
  if (!carried)
    return {};
  SmallVector<int64_t> placements(sharding.getPlacements());
  for (auto [own, other] : llvm::zip_equal(placements, carried.getPlacements()))
    if (other == BallastReplicate)
      own = other;
  return grids.simplify(sharding.getGrid(), placements);
}

/// Returns the shardings of the sliced tensor, which it gets, and of the slice.
template <typename SliceLike>
static std::pair<ShardingAttr, ShardingAttr>
partitionSlice(Parts &parts, SliceLike slice, OpOperand &larger,
               Value smaller) {
  ShardingAttr own = parts.getSplits(larger.get());
  ShardingAttr inner = shardSlice(parts, slice, larger.get(), own,
                                  findDropped(parts, slice, smaller));
  ShardingAttr outer = keepCarried(parts.grids, own, inner);
  resizeSlice(parts.grids, slice, outer);
  parts.require(larger, outer);
  return {outer, inner};
}

static void partitionReshape(Parts &parts, Operation *op) {
  Value source = op->getOperand(0), result = op->getResult(0);
  ShardingAttr own = parts.getSplits(source);
  ShardingAttr sharding = shardReshape(parts.grids, parts.getWholeShape(source),
                                       parts.getWholeShape(result), own);
  parts.require(op->getOpOperand(0), keepCarried(parts.grids, own, sharding));
  parts.assign(result, sharding);
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op); expand && sharding)
    expand.setStaticOutputShape(expand.getResultType().getShape());
}

/// A size needs no elements.
static bool partitionDim(Parts &parts, tensor::DimOp dim) {
  Value source = dim.getSource();
  if (!parts.getSharding(source))
    return false;
  ImplicitLocOpBuilder builder(dim.getLoc(), dim);
  ArrayRef<int64_t> whole = parts.getWholeShape(source);
  SmallVector<Value> sizes;
  for (auto [index, size] : llvm::enumerate(whole))
    if (ShapedType::isDynamic(size))
      sizes.push_back(tensor::DimOp::create(builder, source, int64_t(index)));
  dim.getSourceMutable().assign(tensor::EmptyOp::create(
      builder, whole, getElementTypeOrSelf(source), sizes));
  return true;
}

bool ballast::partitionCompute(Parts &parts, Operation *op) {
  if (llvm::none_of(op->getOperands(),
                    [&](Value operand) { return parts.getSharding(operand); }))
    return false;
  if (op->hasTrait<OpTrait::Elementwise>())
    return partitionPointwise(parts, op);
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([&](linalg::LinalgOp structured) {
        return partitionLinalg(parts, structured);
      })
      .Case([&](linalg::SoftmaxOp softmax) {
        return partitionPointwise(parts, op, int64_t(softmax.getDimension()));
      })
      .Case([&](tensor::DimOp dim) { return partitionDim(parts, dim); })
      .Case([&](tensor::ExtractSliceOp slice) {
        parts.assign(
            slice, partitionSlice(parts, slice, slice.getSourceMutable(), slice)
                       .second);
        return true;
      })
      .Case([&](tensor::InsertSliceOp slice) {
        auto [outer, inner] = partitionSlice(
            parts, slice, slice.getDestMutable(), slice.getSource());
        parts.require(slice.getSourceMutable(), inner);
        parts.assign(slice, outer);
        return true;
      })
      .Case<tensor::CollapseShapeOp, tensor::ExpandShapeOp>([&](Operation *) {
        partitionReshape(parts, op);
        return true;
      })
      .Default(false);
}
