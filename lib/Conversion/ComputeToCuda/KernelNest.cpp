//===- KernelNest.cpp - A linalg op as loops and strides ------------------===//

#include "KernelNest.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace ballast;

/// Returns whether a step along dimension `outer` of a buffer equals a whole
/// pass along `inner`.
static bool isContiguousAcross(MemRefType type, unsigned outer,
                               unsigned inner) {
  if (type.getLayout().isIdentity())
    return outer < inner &&
           llvm::all_of(
               type.getShape().slice(outer + 1, inner - outer - 1),
               [](int64_t size) { return size == 1; });
  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  int64_t pass = 0;
  return !type.isDynamicDim(inner) && ShapedType::isStatic(strides[inner]) &&
         ShapedType::isStatic(strides[outer]) &&
         !llvm::MulOverflow(strides[inner], type.getDimSize(inner), pass) &&
         pass == strides[outer];
}

/// Returns whether the loop of dimension `inner` can run on through `outer`.
static bool canMerge(linalg::LinalgOp op, ArrayRef<OpOperand *> used,
                     unsigned outer, unsigned inner) {
  return !op.hasIndexSemantics() && llvm::all_of(used, [&](OpOperand *operand) {
    AffineMap map = op.getMatchingIndexingMap(operand);
    if (!map.isFunctionOfDim(outer) && !map.isFunctionOfDim(inner))
      return true;
    auto find = [&](unsigned dim) {
      return map.getResultPosition(getAffineDimExpr(dim, op.getContext()));
    };
    std::optional<unsigned> first = find(outer), second = find(inner);
    return map.isProjectedPermutation(/*allowZeroInResults=*/true) && first &&
           second &&
           isContiguousAcross(cast<MemRefType>(operand->get().getType()),
                              *first, *second);
  });
}

/// Returns the terms of `buffer`, whose indices are the results of `map`.
static SmallVector<KernelNest::Term> getTerms(ImplicitLocOpBuilder &builder,
                                              Value buffer, AffineMap map) {
  SmallVector<KernelNest::Term> terms;
  for (auto [dim, position] : llvm::enumerate(map.getResults())) {
    if (position == 0)
      continue;
    int64_t known =
        cast<MemRefType>(buffer.getType()).getStridesAndOffset().first[dim];
    if (known == 1)
      terms.push_back({position, Value(), true});
    else if (ShapedType::isStatic(known))
      terms.push_back(
          {position, arith::ConstantIndexOp::create(builder, known), false});
    else
      terms.push_back({position,
                       memref::ExtractStridedMetadataOp::create(builder, buffer)
                           .getStrides()[dim],
                       dim + 1 == map.getNumResults()});
  }
  return terms;
}

KernelNest::KernelNest(ImplicitLocOpBuilder &builder, linalg::LinalgOp op)
    : op(op) {
  SmallVector<OpOperand *> used;
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
    if (op.isDpsInit(operand) || op.payloadUsesValueFromOperand(operand))
      used.push_back(operand);
  for (Range range : op.createLoopRanges(builder, builder.getLoc()))
    extents.push_back(range.size);

  SmallVector<AffineExpr> dims(extents.size(),
                               builder.getAffineConstantExpr(0));
  for (auto [dim, iterator] : llvm::enumerate(op.getIteratorTypesArray())) {
    if (isOneInteger(extents[dim]))
      continue;
    SmallVector<Loop> &loops =
        iterator == utils::IteratorType::parallel ? parallel : reduction;
    Value extent = getValueOrCreateConstantIndexOp(builder, builder.getLoc(),
                                                   extents[dim]);
    if (!loops.empty() && canMerge(op, used, loops.back().dim, dim)) {
      Loop outer = loops.pop_back_val();
      extent = builder.createOrFold<arith::MulIOp>(outer.extent, extent);
      dims[outer.dim] = builder.getAffineConstantExpr(0);
    }
    loops.push_back({unsigned(dim), extent});
    dims[dim] = builder.getAffineDimExpr(dim);
  }

  for (OpOperand *use : used) {
    Operand operand{use->get(), op.getMatchingBlockArgument(use), Role::Input};
    operand.terms =
        getTerms(builder, use->get(),
                 op.getMatchingIndexingMap(use).replaceDimsAndSymbols(
                     dims, {}, dims.size(), 0));
    auto moves = [&](Loop loop) { return operand.movesAlong(loop); };
    if (op.isDpsInit(use))
      operand.role = reduction.empty() || llvm::any_of(reduction, moves)
                         ? Role::Output
                         : Role::Accumulator;
    operands.push_back(std::move(operand));
  }
}

bool KernelNest::Operand::movesAlong(Loop loop) const {
  return llvm::any_of(terms, [&](const Term &term) {
    return term.position.isFunctionOfDim(loop.dim);
  });
}

const KernelNest::Term *KernelNest::Operand::findUnitTerm(Loop loop) const {
  const Term *found = nullptr;
  for (const Term &term : terms) {
    if (!term.position.isFunctionOfDim(loop.dim))
      continue;
    if (found || !term.mayBeUnit || !isa<AffineDimExpr>(term.position))
      return nullptr;
    found = &term;
  }
  return found;
}

bool KernelNest::isCoveredBy(const Operand &operand) const {
  return llvm::all_of(
      llvm::concat<const Loop>(parallel, reduction), [&](Loop loop) {
        return llvm::any_of(operand.terms, [&](const Term &term) {
          auto dim = dyn_cast<AffineDimExpr>(term.position);
          return dim && dim.getPosition() == loop.dim;
        });
      });
}

Value ballast::countItems(ImplicitLocOpBuilder &builder,
                          ArrayRef<KernelNest::Loop> loops, int64_t width) {
  Value count = arith::ConstantIndexOp::create(builder, width);
  if (loops.empty())
    return count;
  count = builder.createOrFold<arith::CeilDivUIOp>(loops.back().extent, count);
  for (KernelNest::Loop loop : loops.drop_back())
    count = builder.createOrFold<arith::MulIOp>(count, loop.extent);
  return count;
}
