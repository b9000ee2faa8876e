//===- FuseLoops.cpp - Updates that share buffers share a loop ------------===//
//
// Bufferization leaves one `linalg` op for each parameter that a step updates.
// `ballast-fuse-loops` joins them, so that each buffer crosses the memory bus
// once:
//
//   linalg.generic ins(%m, %g) outs(%m)         ballast.mark_written %w
//   ballast.mark_written %w               =>    linalg.generic
//   linalg.generic ins(%w, %m) outs(%w)           ins(%m, %g, %w) outs(%m, %w)
//
// One walk over a block collects elementwise ops in groups. A group is open as
// long as its ops could move down to the op that the walk is at. An op joins
// the open groups with which it shares a buffer element by element, and closes
// those on which it depends in any other way. Open groups are therefore
// independent of each other. A closed group becomes one op, in the place of its
// last member.
//
// An op may move down past a check, since parameters hold unspecified values
// after an error. It never passes a tag op or a call.
//
//===----------------------------------------------------------------------===//

#include "BufferOverlap.h"
#include "Conversion/LoweringDialects.h"
#include "ballast/Conversion/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace ballast {
#define GEN_PASS_DEF_FUSELOOPS
#include "ballast/Conversion/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;
using linalg::LinalgOp;

/// A loop over more buffers than this runs out of registers and of the
/// processor's prefetch streams.
static constexpr size_t kMaxBuffers = 12;
/// These two limits keep the pass linear in time.
static constexpr size_t kMaxBodyOps = 256, kMaxOpenGroups = 16;

namespace {
struct Access {
  /// Whether each point of the loops touches the same element through both.
  bool isSameAs(const Access &other) const {
    return map && map == other.map && isSameBuffer(buffer, other.buffer);
  }

  Value buffer;
  bool writes;
  /// Null unless an elementwise op makes the access.
  AffineMap map = {};
};

struct Group {
  /// Returns the position of `access` in `accesses`, after adding it if needed.
  size_t add(const Access &access) {
    Access *known = llvm::find_if(
        accesses, [&](const Access &each) { return each.isSameAs(access); });
    if (known == accesses.end())
      known = &accesses.emplace_back(access);
    known->writes |= access.writes;
    return known - accesses.begin();
  }

  SmallVector<LinalgOp, 4> ops;
  SmallVector<Access, 8> accesses;
  size_t bodyOps = 0;
};

enum class Relation : uint8_t { Independent, Joinable, Conflicting };
} // namespace

/// Whether `op` computes each element of its outputs separately. An op that
/// only moves elements does not count, so that it stays recognizable as a copy.
static bool isFusable(LinalgOp op) {
  auto isComputed = [&](OpOperand &output) {
    auto given =
        dyn_cast<BlockArgument>(op.getMatchingYieldValue(&output)->get());
    bool isMoved =
        given && given.getOwner() == op.getBlock() &&
        isa<MemRefType>(op->getOperand(given.getArgNumber()).getType());
    return !isMoved && op.getMatchingIndexingMap(&output).isPermutation();
  };
  return op.hasPureBufferSemantics() && !op->hasAttr("library_call") &&
         op.getNumParallelLoops() == op.getNumLoops() &&
         op.getNumDpsInits() != 0 &&
         llvm::all_of(op.getDpsInitsMutable(), isComputed);
}

static Access getAccess(LinalgOp op, OpOperand &operand) {
  return {operand.get(), op.isDpsInit(&operand),
          op.getMatchingIndexingMap(&operand)};
}

/// Adds what `op` reads and writes to `group`. Fails if that is not known, or
/// if `op` has an effect that no write may pass.
static LogicalResult addAccesses(Operation *op, Group &group) {
  if (auto structured = dyn_cast<LinalgOp>(op)) {
    if (!llvm::all_of(llvm::make_pointer_range(*structured.getBlock()),
                      isMemoryEffectFree))
      return failure();
    bool fusable = isFusable(structured);
    for (OpOperand &operand : op->getOpOperands()) {
      if (!isa<MemRefType>(operand.get().getType()))
        continue;
      Access access = getAccess(structured, operand);
      group.add(
          {access.buffer, access.writes, fusable ? access.map : AffineMap()});
    }
    if (fusable) {
      group.ops.push_back(structured);
      group.bodyOps = structured.getBlock()->getOperations().size();
    }
  } else if (auto load = dyn_cast<memref::LoadOp>(op)) {
    group.add({load.getMemRef(), /*writes=*/false});
  } else if (auto copy = dyn_cast<memref::CopyOp>(op)) {
    group.add({copy.getSource(), /*writes=*/false});
    group.add({copy.getTarget(), /*writes=*/true});
  } else if (!isa<BufferOp, StridedBufferOp, RequireOp, MarkWrittenOp,
                  cf::AssertOp, memref::AllocOp>(op)) {
    return success(op->getNumRegions() == 0 && isMemoryEffectFree(op));
  }
  return success();
}

static Relation relate(const Group &earlier, const Group &later,
                       const Aliases &aliases) {
  Relation relation = Relation::Independent;
  for (const Access &first : earlier.accesses) {
    for (const Access &second : later.accesses) {
      bool isWritten = first.writes || second.writes;
      // A buffer that has every loop also shows that the loops' ranges agree.
      // Only to read a scalar together gains nothing.
      if (first.isSameAs(second) && first.map.isPermutation() &&
          (isWritten || first.map.getNumDims() != 0))
        relation = Relation::Joinable;
      else if (isWritten && mayOverlap(first.buffer, second.buffer, aliases))
        return Relation::Conflicting;
    }
  }
  return relation;
}

/// Copies the bodies of the group's ops, one after the other. `elements` holds
/// the current value of each access, which is null until something gives one.
/// `load` returns the value that an access has before the group.
static void buildBody(OpBuilder &builder, Group &group,
                      MutableArrayRef<Value> elements,
                      function_ref<Value(size_t)> load) {
  for (LinalgOp op : group.ops) {
    IRMapping mapping;
    for (BlockArgument argument : op.getBlock()->getArguments()) {
      OpOperand *operand = &op->getOpOperand(argument.getArgNumber());
      if (!isa<MemRefType>(operand->get().getType())) {
        mapping.map(argument, operand->get());
      } else if (!argument.use_empty()) {
        size_t number = group.add(getAccess(op, *operand));
        if (!elements[number])
          elements[number] = load(number);
        mapping.map(argument, elements[number]);
      }
    }
    for (Operation &inner : op.getBlock()->without_terminator())
      builder.clone(inner, mapping);
    for (OpOperand &output : op.getDpsInitsMutable())
      elements[group.add(getAccess(op, output))] =
          mapping.lookupOrDefault(op.getMatchingYieldValue(&output)->get());
  }
}

/// Replaces the ops of `group` by one op.
static void fuse(Group &group) {
  LinalgOp last = group.ops.back();
  Location loc = last.getLoc();
  auto body = std::make_unique<Block>();
  OpBuilder builder(last.getContext());
  builder.setInsertionPointToStart(body.get());
  SmallVector<Value> inputs, outputs, yielded, elements(group.accesses.size());
  SmallVector<AffineMap> maps;
  auto addOperand = [&](SmallVector<Value> &operands, const Access &access) {
    operands.push_back(access.buffer);
    maps.push_back(access.map);
    return body->addArgument(getElementTypeOrSelf(access.buffer), loc);
  };
  buildBody(builder, group, elements, [&](size_t number) {
    return addOperand(inputs, group.accesses[number]);
  });

  // A temporary that only carries values from one member to the next goes away.
  SmallVector<Operation *> unused;
  for (auto [access, element] : llvm::zip_equal(group.accesses, elements)) {
    if (!access.writes)
      continue;
    auto temporary = access.buffer.getDefiningOp<memref::AllocOp>();
    if (temporary && !llvm::is_contained(inputs, access.buffer) &&
        !llvm::is_contained(last.getDpsInits(), access.buffer) &&
        llvm::all_of(temporary->getUsers(), [&](Operation *user) {
          return llvm::is_contained(group.ops, dyn_cast<LinalgOp>(user));
        })) {
      unused.push_back(temporary);
      continue;
    }
    addOperand(outputs, access);
    yielded.push_back(element);
  }
  linalg::YieldOp::create(builder, loc, yielded);

  builder.setInsertionPoint(last);
  auto fused = linalg::GenericOp::create(builder, loc, inputs, outputs, maps,
                                         last.getIteratorTypesArray());
  fused.getRegion().push_back(body.release());
  for (Operation *op : group.ops)
    op->erase();
  for (Operation *op : unused)
    if (op->use_empty())
      op->erase();
}

/// Moves the ops of `earlier` to the front of `later`, unless the result would
/// be too large.
static bool join(const Group &earlier, Group &later) {
  Group joined = earlier;
  llvm::append_range(joined.ops, later.ops);
  for (const Access &access : later.accesses)
    joined.add(access);
  joined.bodyOps += later.bodyOps;
  if (joined.accesses.size() > kMaxBuffers || joined.bodyOps > kMaxBodyOps)
    return false;
  later = std::move(joined);
  return true;
}

static bool isTemporaryArray(Value buffer) {
  auto alloc = getViewedBuffer(buffer).getDefiningOp<memref::AllocOp>();
  return alloc && alloc.getType().getRank() != 0;
}

/// Adds the groups of `block` that have several ops to `closed`.
static void findGroups(Block &block, const Aliases &aliases,
                       std::vector<Group> &closed) {
  SmallVector<Group, 0> open;
  auto close = [&](Group &group) {
    if (group.ops.size() > 1)
      closed.push_back(std::move(group));
  };
  for (Operation &op : block) {
    Group own;
    bool isBarrier = failed(addAccesses(&op, own));
    // To move a temporary's use past an allocation would raise peak memory.
    bool allocates =
        isa<memref::AllocOp>(op) && isTemporaryArray(op.getResult(0));
    Group joined = own;
    llvm::erase_if(open, [&](Group &group) {
      bool mustStay =
          isBarrier ||
          (allocates && llvm::any_of(group.accesses, [](const Access &access) {
             return isTemporaryArray(access.buffer);
           }));
      Relation relation =
          mustStay ? Relation::Conflicting : relate(group, own, aliases);
      if (relation == Relation::Independent)
        return false;
      if (relation == Relation::Conflicting || !join(group, joined))
        close(group);
      return true;
    });
    if (!joined.ops.empty())
      open.push_back(std::move(joined));
    if (open.size() > kMaxOpenGroups) {
      close(open.front());
      open.erase(open.begin());
    }
  }
  llvm::for_each(open, close);
}

namespace {
struct FuseLoopsPass : ballast::impl::FuseLoopsBase<FuseLoopsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    ParameterEffects effects(module);
    Aliases aliases(module, effects);
    std::vector<Group> groups;
    for (auto function : module.getOps<FunctionOpInterface>())
      function->walk(
          [&](Block *block) { findGroups(*block, aliases, groups); });
    llvm::for_each(groups, fuse);
  }
};
} // namespace
