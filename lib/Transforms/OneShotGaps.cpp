//===- OneShotGaps.cpp - What One-Shot Bufferize overlooks ----------------===//

#include "OneShotGaps.h"

#include "IndexMath.h"
#include "Inlining.h"
#include "ballast/Analysis/Traversal.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace ballast;
using namespace mlir::bufferization;

void ballast::protectFromRepeatedWrites(ModuleOp module) {
  module.walk([](Region *region) {
    Operation *parent = region->getParentOp();
    if (parent->hasTrait<OpTrait::IsIsolatedFromAbove>() ||
        isa<scf::ExecuteRegionOp, scf::ForOp, scf::ForallOp, scf::IfOp,
            scf::IndexSwitchOp, scf::InParallelOp, scf::WhileOp>(parent))
      return;
    SmallVector<OpOperand *> uses;
    visitUsedValuesDefinedAbove(*region, *region, [&](OpOperand *use) {
      if (isa<RankedTensorType>(use->get().getType()) &&
          !isa<tensor::DimOp, tensor::ExtractOp, ToBufferOp>(use->getOwner()))
        uses.push_back(use);
    });
    DenseMap<Value, Value> readOnly;
    for (OpOperand *use : uses) {
      Value tensor = use->get();
      Value &same = readOnly[tensor];
      if (!same) {
        auto builder = ImplicitLocOpBuilder::atBlockBegin(tensor.getLoc(),
                                                          &region->front());
        auto type = cast<TensorType>(tensor.getType());
        Value buffer = ToBufferOp::create(
            builder, getMemRefTypeWithFullyDynamicLayout(type), tensor,
            /*read_only=*/true);
        same = ToTensorOp::create(builder, type, buffer, /*restrict=*/true,
                                  /*writable=*/false);
      }
      use->set(same);
    }
  });
}

void ballast::keepPartlyWrittenDestinations(ModuleOp module) {
  module.walk([](linalg::GenericOp op) {
    for (OpOperand &destination : op.getDpsInitsMutable()) {
      Value old = op.getMatchingBlockArgument(&destination);
      if (!old.use_empty() ||
          op.getMatchingIndexingMap(&destination).isPermutation())
        continue;
      OpOperand *yielded = op.getMatchingYieldValue(&destination);
      ImplicitLocOpBuilder builder(op.getLoc(), yielded->getOwner());
      Value always = arith::ConstantIntOp::create(builder, 1, 1);
      yielded->set(
          arith::SelectOp::create(builder, always, yielded->get(), old));
    }
  });
}

/// Builds a search for the region numbered `chosen`, from `first` on.
static ValueRange buildSearch(IRRewriter &rewriter, Value chosen,
                              MutableArrayRef<Region> regions, size_t first) {
  Operation *op = regions.front().getParentOp();
  size_t half = regions.size() / 2;
  Location loc = op->getLoc();
  Value isEarly = arith::CmpIOp::create(
      rewriter, loc, arith::CmpIPredicate::ult, chosen,
      arith::ConstantIndexOp::create(rewriter, loc, int64_t(first + half)));
  auto branch = scf::IfOp::create(rewriter, loc, op->getResultTypes(), isEarly,
                                  /*addThenBlock=*/false,
                                  /*addElseBlock=*/false);
  auto fill = [&](Region &arm, MutableArrayRef<Region> part, size_t start) {
    if (part.size() == 1)
      return arm.takeBody(part.front());
    OpBuilder::InsertionGuard restorePosition(rewriter);
    rewriter.createBlock(&arm);
    scf::YieldOp::create(rewriter, loc,
                         buildSearch(rewriter, chosen, part, start));
  };
  fill(branch.getThenRegion(), regions.take_front(half), first);
  fill(branch.getElseRegion(), regions.drop_front(half), first + half);
  return branch.getResults();
}

void ballast::replaceSwitchesOfTensors(ModuleOp module) {
  module.walk([](scf::IndexSwitchOp op) {
    if (llvm::none_of(op.getResultTypes(), llvm::IsaPred<TensorType>))
      return;
    if (op.getNumCases() == 0)
      return replaceWithBlock(op.getDefaultBlock());
    IRRewriter rewriter(op);
    IndexMath math{rewriter, op.getLoc()};
    Value chosen = math.constant(0);
    for (auto [number, key] : llvm::enumerate(op.getCases()))
      chosen = math.select(math.compare(arith::CmpIPredicate::eq, op.getArg(),
                                        math.constant(key)),
                           math.constant(int64_t(number) + 1), chosen);
    rewriter.replaceOp(op, buildSearch(rewriter, chosen, op->getRegions(), 0));
  });
}

static void separate(Operation *terminator, const OneShotAnalysisState &state) {
  Region *body = terminator->getParentRegion();
  DenseSet<Value> taken;
  for (OpOperand &operand : terminator->getOpOperands()) {
    Value value = operand.get();
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!type)
      continue;
    // The analysis has not seen the copies that it asked for.
    auto copy = value.getDefiningOp<AllocTensorOp>();
    if (copy && copy.getCopy() && value.hasOneUse() &&
        copy->getParentRegion() == body)
      continue;

    SmallVector<Value> aliases = {value};
    state.applyOnAliases(value, [&](Value alias) { aliases.push_back(alias); });
    bool isShared = llvm::any_of(aliases, [&](Value alias) {
      return taken.contains(alias) ||
             !body->isAncestor(alias.getParentRegion()) ||
             (isa<OpResult>(alias) && !state.isWritable(alias));
    });
    if (!isShared) {
      taken.insert_range(aliases);
      continue;
    }
    OpBuilder builder(terminator);
    operand.set(AllocTensorOp::create(builder, terminator->getLoc(), type,
                                      ValueRange(), value));
  }
}

void ballast::separateYieldedBuffers(ModuleOp module,
                                     const OneShotAnalysisState &state) {
  FunctionUses uses(module);
  module.walk([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      separate(loop.getBody()->getTerminator(), state);
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      separate(loop.getYieldOp(), state);
    auto function = dyn_cast_if_present<FunctionOpInterface>(op->getParentOp());
    if (function && op->hasTrait<OpTrait::ReturnLike>() &&
        uses.isUsed(function))
      separate(op, state);
  });
}

LogicalResult
ballast::copyWhereCastsAreNotDense(ModuleOp module,
                                   function_ref<LogicalResult()> bufferize) {
  DenseSet<Operation *> programsOwn;
  module.walk([&](memref::CastOp cast) { programsOwn.insert(cast); });
  if (failed(bufferize()))
    return failure();
  module.walk([&](memref::CastOp cast) {
    auto from = dyn_cast<MemRefType>(cast.getSource().getType());
    auto to = dyn_cast<MemRefType>(cast.getType());
    if (!from || !to || programsOwn.contains(cast) ||
        from.getLayout().isIdentity() || !to.getLayout().isIdentity() ||
        llvm::none_of(to.getStridesAndOffset().first, ShapedType::isDynamic))
      return;
    ImplicitLocOpBuilder builder(cast.getLoc(), cast);
    SmallVector<Value> sizes;
    for (int64_t dim : llvm::seq(to.getRank()))
      if (to.isDynamicDim(dim))
        sizes.push_back(memref::DimOp::create(builder, cast.getSource(), dim));
    Value dense = memref::AllocOp::create(builder, to, sizes);
    memref::CopyOp::create(builder, cast.getSource(), dense);
    cast.replaceAllUsesWith(dense);
    cast.erase();
  });
  return success();
}
