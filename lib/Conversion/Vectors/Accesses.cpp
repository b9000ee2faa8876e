//===- Accesses.cpp - Reading and writing the lanes of a vector -----------===//
//
// Each lane is a `memref.load` or a `memref.store`, under the condition that it
// is enabled and in bounds. LLVM makes slow code of those conditions, and in a
// tiled loop only the last tile needs them. So a transfer has a second version:
//
//   if (n >= 8)   for i in 0..8: v[i] = a[k + i]
//   else          for i in 0..8: v[i] = i < n ? a[k + i] : padding
//
//===----------------------------------------------------------------------===//

#include "Accesses.h"

#include "Transforms/Support/Tensors.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace ballast;
using Predicate = arith::CmpIPredicate;

namespace {
/// An element of a buffer, and whether to access it. Null means yes.
struct Element {
  Value buffer, isEnabled;
  /// Builds the element's indices, where it is known to be enabled.
  function_ref<SmallVector<Value>()> buildIndices;

  Value read(const IndexMath &math, Value otherwise) const {
    auto load = [&]() -> Value {
      return memref::LoadOp::create(math.builder, math.loc, buffer,
                                    buildIndices());
    };
    return buildGuarded(math, isEnabled, otherwise.getType(), load,
                        [&] { return otherwise; });
  }

  void write(const IndexMath &math, Value value) const {
    OpBuilder::InsertionGuard restorePosition(math.builder);
    if (isEnabled)
      math.builder.setInsertionPointToStart(
          scf::IfOp::create(math.builder, math.loc, isEnabled).thenBlock());
    memref::StoreOp::create(math.builder, math.loc, value, buffer,
                            buildIndices());
  }
};
} // namespace

/// The pairs of a dimension of the buffer and the dimension of the vector that
/// runs along it. They are in the order of the buffer's, as are the mask's.
static SmallVector<std::pair<int64_t, unsigned>>
pairDimensions(VectorTransferOpInterface op) {
  SmallVector<std::pair<int64_t, unsigned>> pairs;
  for (int64_t dim : llvm::seq(op.getShapedType().getRank()))
    if (std::optional<unsigned> along =
            op.getPermutationMap().getResultPosition(
                getAffineDimExpr(dim, op.getContext())))
      pairs.emplace_back(dim, *along);
  return pairs;
}

/// Whether `position` is in bounds in dimension `dim` of the buffer.
static Value isInside(const IndexMath &math, VectorTransferOpInterface op,
                      int64_t dim, Value position) {
  return math.compare(Predicate::ult, position,
                      math.make<memref::DimOp>(op.getBase(), dim));
}

static void buildLoops(const IndexMath &math, Lanes &lanes,
                       VectorTransferOpInterface op, bool isWhole,
                       Receiver receive) {
  lanes.forEach(op.getVectorType().getShape(), [&](const Lane &lane) {
    SmallVector<Value> indices = op.getIndices();
    Lane ofMask;
    Value isEnabled;
    for (auto [dim, along] : pairDimensions(op)) {
      ofMask.push_back(lane[along]);
      indices[dim] = math.value(math.add(indices[dim], lane[along]));
      if (!isWhole && !op.isDimInBounds(along))
        isEnabled = math.both(isEnabled, isInside(math, op, dim, indices[dim]));
    }
    // A mask has at least one dimension.
    if (ofMask.empty())
      ofMask.push_back(math.fixed(0));
    if (!isWhole && op.getMask())
      isEnabled = math.both(isEnabled, lanes.get(op.getMask(), ofMask));

    auto getIndices = [&] { return indices; };
    Element element{op.getBase(), isEnabled, getIndices};
    if (auto read = dyn_cast<vector::TransferReadOp>(*op))
      receive(element.read(math, read.getPadding()), lane);
    else
      element.write(math, lanes.get(op.getVector(), lane));
  });
}

/// The condition that `op` accesses all of its lanes. Null if it always does,
/// or if it would take a loop to find out.
static Value buildIsWhole(const IndexMath &math, VectorTransferOpInterface op) {
  Value all;
  if (Value mask = op.getMask()) {
    auto box = mask.getDefiningOp<vector::CreateMaskOp>();
    if (!box)
      return {};
    for (auto [bound, size] :
         llvm::zip_equal(box.getOperands(), box.getVectorType().getShape()))
      all = math.both(all,
                      math.compare(Predicate::sge, bound, math.constant(size)));
  }
  for (auto [dim, along] : pairDimensions(op)) {
    if (op.isDimInBounds(along))
      continue;
    Value first = op.getIndices()[dim];
    Value last = math.value(
        math.add(first, math.fixed(op.getVectorType().getDimSize(along) - 1)));
    for (Value end : {first, last})
      all = math.both(all, isInside(math, op, dim, end));
  }
  return all;
}

static void buildTransfer(const IndexMath &math, Lanes &lanes,
                          VectorTransferOpInterface op, Receiver receive) {
  OpBuilder::InsertionGuard restorePosition(math.builder);
  if (Value isWhole = buildIsWhole(math, op)) {
    auto branch = scf::IfOp::create(math.builder, math.loc, isWhole,
                                    /*withElseRegion=*/true);
    math.builder.setInsertionPointToStart(branch.thenBlock());
    buildLoops(math, lanes, op, /*isWhole=*/true, receive);
    math.builder.setInsertionPointToStart(branch.elseBlock());
  }
  buildLoops(math, lanes, op, /*isWhole=*/false, receive);
}

/// The indices of a gather or a scatter count elements in row-major order. An
/// enabled lane shows that the buffer is not empty, so only then is it safe to
/// divide by its sizes.
template <typename Indexed>
static void
forEachIndexed(const IndexMath &math, Lanes &lanes, Indexed op,
               function_ref<void(const Element &, const Lane &)> visit) {
  lanes.forEach(op.getVectorType().getShape(), [&](const Lane &lane) {
    auto buildIndices = [&] {
      SmallVector<OpFoldResult> sizes =
          memref::getMixedSizes(math.builder, math.loc, op.getBase());
      OpFoldResult flat =
          math.dot(lanes.getIndex(op.getIndices(), lane), op.getOffsets(),
                   math.rowMajorStrides(sizes));
      return getValueOrCreateConstantIndexOp(math.builder, math.loc,
                                             lanes.unflatten(flat, sizes));
    };
    visit(Element{op.getBase(), lanes.get(op.getMask(), lane), buildIndices},
          lane);
  });
}

void ballast::buildAccess(const IndexMath &math, Lanes &lanes, Operation *op,
                          Receiver receive) {
  if (auto gather = dyn_cast<vector::GatherOp>(op))
    return forEachIndexed(
        math, lanes, gather, [&](const Element &element, const Lane &lane) {
          receive(element.read(math, lanes.get(gather.getPassThru(), lane)),
                  lane);
        });
  if (auto scatter = dyn_cast<vector::ScatterOp>(op))
    return forEachIndexed(
        math, lanes, scatter, [&](const Element &element, const Lane &lane) {
          element.write(math, lanes.get(scatter.getValueToStore(), lane));
        });
  buildTransfer(math, lanes, cast<VectorTransferOpInterface>(op), receive);
}
