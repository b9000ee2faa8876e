//===- ShardedRefs.cpp - Ballast's ops on sharded storage -----------------===//
//
// With `@w : tensor<6x4xf32>` split by rows over two ranks, a slice that keeps
// all rows becomes a slice of the share, and accesses of it need no exchange:
//
//   ballast.slice %w[0, 1] [6, 2] [1, 1]
//     =>
//   ballast.slice %w[0, 1] [3, 2] [1, 1]
//
// A view that crosses ranks has no such counterpart. An access through it is
// handled by OwnedElements.cpp if possible. Otherwise the ranks gather the
// whole tensor into a variable, apply the views to that, and after a write
// store their shares of it back.
//
//===----------------------------------------------------------------------===//

#include "ShardedRefs.h"

#include "Compute.h"
#include "OwnedElements.h"
#include "Transforms/Support/Tensors.h"
#include "Transforms/Support/ViewChecks.h"

#include "llvm/ADT/SmallBitVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ballast;

ShardedRefs::ShardedRefs(RankShares &shares, ModuleOp module,
                         bool shardsVariables)
    : shares(shares), shardsVariables(shardsVariables) {
  for (ParameterOp parameter : module.getOps<ParameterOp>())
    parameters[parameter.getSymNameAttr()] =
        shares.grids.getSharding(parameter);
}

std::pair<Value, SmallVector<Operation *>> ShardedRefs::trace(Value ref) const {
  SmallVector<Operation *> views;
  for (; crossesRanks(ref); ref = views.back()->getOperand(0))
    views.push_back(ref.getDefiningOp());
  std::ranges::reverse(views);
  return {ref, views};
}

/// Builds copies of a chain of views, on top of `ref`.
static Value applyViews(ImplicitLocOpBuilder &builder, Value ref,
                        ArrayRef<Operation *> views) {
  for (Operation *view : views) {
    Operation *copy = builder.clone(*view);
    copy->setOperand(0, ref);
    ref = copy->getResult(0);
  }
  return ref;
}

/// How many grid axes `sharding` does not replicate on.
static int64_t countPlaced(ShardingAttr sharding) {
  return std::ssize(sharding.getPlacements()) -
         llvm::count(sharding.getPlacements(), kReplicate);
}

/// Decides whether `view` becomes a view of the share, or crosses ranks.
/// `ballast.rows` always counts as crossing. It may name a row twice, so after
/// a write to some of its elements, the rest could not be written back.
void ShardedRefs::partitionView(Operation *view) {
  Value source = view->getOperand(0), result = view->getResult(0);
  const Grids &grids = shares.grids;
  ShardingAttr own = shares.getSharding(source), sharding;
  ArrayRef<int64_t> from = shares.getWholeShape(source);
  ArrayRef<int64_t> to = shares.getWholeShape(result);
  if (own && grids.keepComputable(from, own) == own)
    sharding =
        llvm::TypeSwitch<Operation *, ShardingAttr>(view)
            .Case([&](SliceOp slice) {
              return shardSlice(shares, slice, source, own,
                                slice.getDroppedDims());
            })
            .Case([&](TransposeOp transpose) {
              return grids.map(own, [&](int64_t dim) -> int64_t {
                ArrayRef<int64_t> order = transpose.getPermutation();
                return dim < 0 ? dim : llvm::find(order, dim) - order.begin();
              });
            })
            .Case([&](ReshapeOp) { return shardReshape(grids, from, to, own); })
            .Case([&](BitcastOp) {
              return from == to && !isPartial(own) ? own : nullptr;
            })
            .Default(ShardingAttr());

  if (sharding && countPlaced(sharding) == countPlaced(own)) {
    if (auto slice = dyn_cast<SliceOp>(view))
      resizeSlice(shares, slice, own);
    return shares.assign(result, sharding);
  }
  if (auto rows = dyn_cast<RowsOp>(view))
    shares.require(rows.getIndicesMutable(), {});
  crossing.insert(view);
  replaced.push_back(view);
}

/// Whether `views` is just a `ballast.rows` of a share that has every row. An
/// access through that view needs no exchange.
static bool selectsLocalRows(ShardingAttr base, ArrayRef<Operation *> views) {
  return views.size() == 1 && isa<RowsOp>(views.front()) && !splits(base, 0);
}

/// If `selectsLocalRows` holds, builds that `ballast.rows` on the share `base`.
/// Otherwise returns null.
static Value buildLocalRows(RankShares &shares, ImplicitLocOpBuilder &builder,
                            Value base, ArrayRef<Operation *> views) {
  ShardingAttr sharding = shares.getSharding(base);
  if (!selectsLocalRows(sharding, views))
    return {};
  return shares.adopt(applyViews(builder, base, views), sharding);
}

Value ShardedRefs::read(ImplicitLocOpBuilder &builder, Value ref,
                        bool unchecked) {
  auto [base, views] = trace(ref);
  if (Value rows = buildLocalRows(shares, builder, base, views))
    return read(builder, rows, unchecked);
  if (views.empty()) {
    RankedTensorType whole =
        getReferencedType(ref).clone(shares.getWholeShape(ref));
    return shares.adopt(ReadOp::create(builder, whole, ref, unchecked),
                        shares.getSharding(ref));
  }
  // Gather only the first view's value if that is possible, and otherwise all
  // of the base. The remaining views are applied to the gathered value.
  Value whole = readOwnedElements(shares, builder, views.front());
  if (Value rows = buildLocalRows(shares, builder, base, views.front()))
    whole = shares.build(builder, read(builder, rows, unchecked), {});
  ArrayRef<Operation *> rest = ArrayRef(views).drop_front(whole ? 1 : 0);
  if (!whole)
    whole = shares.build(builder, read(builder, base, unchecked), {});
  if (rest.empty())
    return whole;
  return ReadOp::create(
      builder, applyViews(builder, VarOp::create(builder, whole), rest));
}

void ShardedRefs::write(Operation *user, Value ref, Value value,
                        bool unchecked) {
  ImplicitLocOpBuilder builder(user->getLoc(), user);
  auto [base, views] = trace(ref);
  if (Value rows = buildLocalRows(shares, builder, base, views))
    return write(user, rows, value, unchecked);
  ShardingAttr sharding = shares.getSharding(base);
  if (views.empty()) {
    copyInPlaceDemand(user,
                      InplaceOp::create(builder, ref,
                                        shares.convert(value, sharding, user),
                                        unchecked));
    return;
  }
  value = shares.convert(value, {}, user);
  if (views.size() == 1 &&
      writeOwnedElements(shares, builder, views.front(), value))
    return;
  Value all = VarOp::create(
      builder, shares.build(builder, read(builder, base, unchecked), {}));
  InplaceOp::create(builder, applyViews(builder, all, views), value);
  Value own = shares.build(builder, ReadOp::create(builder, all), sharding);
  copyInPlaceDemand(user, InplaceOp::create(builder, base, own, unchecked));
}

/// Makes `dim` give the size of the whole. A dynamic size of a crossing view is
/// measured on an empty variable of the whole shape, which needs no exchange.
void ShardedRefs::rewriteDim(DimOp dim) {
  ImplicitLocOpBuilder builder(dim.getLoc(), dim);
  auto [base, views] = trace(dim.getRef());
  int64_t size = shares.getWholeShape(dim.getRef())[dim.getDimension()];
  if (ShapedType::isStatic(size)) {
    dim.replaceAllUsesWith(
        arith::ConstantIndexOp::create(builder, size).getResult());
    replaced.push_back(dim);
  } else if (!views.empty()) {
    IndexMath math{builder, dim.getLoc()};
    Value blank = buildEmpty(
        math, getReferencedType(base).clone(shares.getWholeShape(base)),
        getSizesOf(math, base));
    dim.getRefMutable().assign(
        applyViews(builder, VarOp::create(builder, blank), views));
  }
}

void ShardedRefs::rewriteAccess(Operation *access) {
  ImplicitLocOpBuilder builder(access->getLoc(), access);
  if (auto op = dyn_cast<ReadOp>(access)) {
    op.replaceAllUsesWith(read(builder, op.getRef(), op.getUnchecked()));
  } else if (auto op = dyn_cast<InplaceOp>(access)) {
    write(op, op.getRef(), op.getValue(), op.getUnchecked());
  } else {
    auto swap = cast<SwapOp>(access);
    Value first = swap.getFirst(), second = swap.getSecond();
    if (shares.getSharding(first) == shares.getSharding(second) &&
        !crossesRanks(first) && !crossesRanks(second))
      return;
    Value left = read(builder, first), right = read(builder, second);
    write(swap, first, right);
    write(swap, second, left);
  }
  replaced.push_back(access);
}

bool ShardedRefs::partition(Operation *op) {
  if (isa<GetOp, PeekOp>(op)) {
    auto name = op->getAttrOfType<FlatSymbolRefAttr>("parameter");
    shares.assign(op->getResult(0), parameters.lookup(name.getAttr()));
    return true;
  }
  if (auto variable = dyn_cast<VarOp>(op); variable && shardsVariables) {
    ShardingAttr sharding = shares.getSplits(variable.getInit());
    shares.require(variable.getInitMutable(), sharding);
    shares.assign(variable, sharding);
    return true;
  }
  if (llvm::none_of(op->getOperands(), [&](Value operand) {
        return isRef(operand.getType()) && isSharded(operand);
      }))
    return false;

  // Later ops are planned against the sharding that `read` will give the value.
  if (auto readOp = dyn_cast<ReadOp>(op)) {
    auto [base, views] = trace(readOp.getRef());
    if (views.empty() || selectsLocalRows(shares.getSharding(base), views))
      shares.assign(readOp, shares.getSharding(base));
  }
  if (isView(op) && !isa<RowsFromOp>(op))
    partitionView(op);
  else if (isa<DimOp>(op))
    shares.defer([this, op] { rewriteDim(cast<DimOp>(op)); });
  else if (isa<HasValueOp, RequireOp>(op))
    shares.defer([op, base = trace(op->getOperand(0)).first] {
      op->setOperand(0, base);
    });
  else if (isAccess(op))
    shares.defer([this, op] { rewriteAccess(op); });
  else
    return false;
  return true;
}

void ShardedRefs::replaceWithWholeCopy(OpOperand &ref) {
  shares.defer([this, &ref] {
    ImplicitLocOpBuilder builder(ref.getOwner()->getLoc(), ref.getOwner());
    Value value = read(builder, ref.get());
    ref.set(VarOp::create(builder, shares.build(builder, value, {})));
  });
}

void ShardedRefs::eraseReplaced() {
  for (Operation *op : llvm::reverse(replaced))
    op->erase();
}
