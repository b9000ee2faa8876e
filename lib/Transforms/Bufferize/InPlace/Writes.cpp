//===- Writes.cpp - Whether a write may stay in place ---------------------===//
//
// A write stays in place if no tensor in its buffer is needed afterwards.
// Otherwise the write gets a copy to work on. But if only slices are still
// needed, it is cheaper to copy those:
//
//   %row = tensor.extract_slice %t      %row = tensor.extract_slice %t
//                                       %kept = alloc_tensor() copy(%row)
//   %u = tensor.insert %x into %t  =>   %u = tensor.insert %x into %t
//   use(%row)                           use(%kept)
//
//===----------------------------------------------------------------------===//

#include "ConflictCopier.h"
#include "SharedOutputs.h"
#include "Transforms/Support/Tensors.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace ballast;

/// Like `buildInNewBuffer`, but an error sets `hasFailed` and returns `tensor`.
Value ConflictCopier::buildCopy(OpBuilder &builder, Location loc, Value tensor,
                                bool withElements) {
  Value copy = buildInNewBuffer({builder, loc}, tensor, withElements);
  hasFailed |= !copy;
  return copy ? copy : tensor;
}

/// Gives `use` a copy of its tensor, made just before the user.
void ConflictCopier::replaceByCopy(OpOperand &use, const CopyReason &reason,
                                   bool withElements) {
  Operation *user = use.getOwner();
  OpBuilder builder(
      isa<scf::InParallelOp>(user->getParentOp()) ? user->getParentOp() : user);
  use.set(buildCopy(builder, reason.attachTo(user->getLoc()), use.get(),
                    withElements && !tensors.at(use.get()).isBlank));
  if (!hasFailed)
    define(use.get(), makePlace(use.get()));
}

/// Copies `tensor` where it is defined, and gives that copy to all uses that
/// are still to come.
void ConflictCopier::copyAside(Value tensor, const CopyReason &reason) {
  OpBuilder builder(tensor.getContext());
  builder.setInsertionPointAfterValue(tensor);
  Value copy = buildCopy(builder, reason.attachTo(tensor.getLoc()), tensor,
                         /*withElements=*/true);
  if (hasFailed)
    return;
  LaterUses later =
      tensors.find(tensor)->second.later->moveTo(copy, position.now);
  TensorPlace *place = makePlace(copy);
  place->getBuffers().front()->residents.push_back(copy);
  tensors.try_emplace(copy, place, /*isBlank=*/false, std::move(later));
}

/// Whether a `linalg` op reads each element of `input` just before it writes
/// that element of `output`, and at no other time.
static bool readsInStepWith(OpOperand &input, OpOperand &output) {
  auto op = dyn_cast<linalg::LinalgOp>(output.getOwner());
  if (!op || input.getOwner() != op || op.isDpsInit(&input))
    return false;
  AffineMap map = op.getMatchingIndexingMap(&output);
  return map.isPermutation() && map == op.getMatchingIndexingMap(&input);
}

/// The reason for a copy, if `write` would destroy what `read` needs.
static CopyReason explainConflict(Operation *write, Operation *read) {
  // A product, say, reads its factors after its destination has been filled.
  bool isOneUpdate =
      write->isAncestor(read) || llvm::is_contained(write->getUsers(), read);
  return {isOneUpdate ? CopyReason::Kind::ReadMeanwhile
                      : CopyReason::Kind::ReadLater,
          write->getLoc(), read->getLoc()};
}

/// A write is compared with at most this many slices that may lie apart from
/// it, and then taken to overlap the rest. That keeps the time linear.
static constexpr unsigned kMaxComparisons = 256;

/// Whether `use`, of a tensor in `place`, does not depend on the elements that
/// `target` holds. Takes from `budget` for each slice that it looks at.
bool ConflictCopier::ignores(OpOperand &use, TensorPlace *place,
                             const TensorPlace *target, unsigned &budget) {
  // An insertion does not look at the elements that it replaces.
  auto replacesTarget = [&](OffsetSizeAndStrideOpInterface slice) {
    return target->isWithin(places.cut(place, slice));
  };
  if (receivesTile(use))
    return llvm::any_of(findTiles(use.get()), replacesTarget);
  auto insert = dyn_cast<tensor::InsertSliceOp>(use.getOwner());
  bool isDestination = insert && &use == &insert.getDestMutable();
  if (isDestination && replacesTarget(insert))
    return true;
  if (budget == 0 || !target->isSlice)
    return false;
  --budget;
  // An insertion elsewhere hands those elements on, so its users decide.
  if (isDestination)
    return target->isApartFrom(places.cut(place, insert)) &&
           llvm::all_of(insert->getUses(), [&](OpOperand &next) {
             return ignores(next, place, target, budget);
           });
  auto slice = dyn_cast<tensor::ExtractSliceOp>(use.getOwner());
  return slice && target->isApartFrom(places.cut(place, slice));
}

/// Returns why `write` may not happen in place, or nothing if it may. If the
/// only tensors in its way are slices, or the source of the insertion itself,
/// they are copied aside and it may.
std::optional<CopyReason> ConflictCopier::makeRoomForWrite(OpOperand &write) {
  Operation *op = write.getOwner();
  TensorPlace *target = getPlace(write.get());
  if (!llvm::all_of(target->getBuffers(), [&](FutureBuffer *buffer) {
        return isWritableHere(buffer);
      }))
    return CopyReason{CopyReason::Kind::NotWritable, op->getLoc()};
  Value inserted;
  if (auto insert = dyn_cast<tensor::InsertSliceOp>(op)) {
    inserted = insert.getSource();
    target = places.cut(target, insert, inserted.getType());
  }
  bool needsBuffer =
      uses.needsElements(write) && !tensors.at(write.get()).isBlank;

  unsigned budget = kMaxComparisons;
  llvm::SmallMapVector<Value, Operation *, 2> inTheWay;
  for (FutureBuffer *buffer : target->getBuffers()) {
    for (Value resident : llvm::reverse(getResidents(buffer))) {
      const Tensor &other = tensors.at(resident);
      // An insertion of a slice that is there already changes nothing.
      if (resident == inserted && other.place == target)
        continue;
      if (budget != 0 && other.place->isApartFrom(target)) {
        --budget;
        continue;
      }
      // Whether the write may change what `use` sees of the resident.
      auto isAffected = [&](const LaterUses::Use &use) {
        bool isInStep =
            other.place == target && readsInStepWith(*use.operand, write);
        return use.operand != &write && !isInStep &&
               !ignores(*use.operand, other.place, target, budget);
      };
      // If this op does not need the old elements, and a later op also wants
      // the buffer only to overwrite it, then the later op gets the buffer,
      // because the later result is more likely to be the one that has to end
      // up there. This test also keeps one op from writing two of its operands
      // in the same buffer.
      if (Operation *rival =
              other.later->findClaim(position, [&](const LaterUses::Use &use) {
                return (!needsBuffer || use.time == position.now) &&
                       isAffected(use);
              }))
        return CopyReason{CopyReason::Kind::Claimed, op->getLoc(),
                          rival->getLoc()};
      Operation *reader = other.later->findNeed(position, isAffected);
      if (!reader)
        continue;
      // A write of a blank tensor loses nothing by taking a new buffer.
      bool isSmall = resident == inserted ||
                     (other.place->isSlice && !target->isWithin(other.place));
      if (!isSmall || resident == write.get() ||
          tensors.at(write.get()).isBlank)
        return explainConflict(op, reader);
      inTheWay.insert({resident, reader});
    }
  }
  for (auto [resident, reader] : inTheWay)
    copyAside(resident, explainConflict(op, reader));
  return std::nullopt;
}

void ConflictCopier::visitWrites(Operation *op) {
  for (OpOperand &use : op->getOpOperands()) {
    if (!isTensor(use.get()) || !uses.writes(use))
      continue;
    if (std::optional<CopyReason> reason = makeRoomForWrite(use))
      replaceByCopy(use, *reason, uses.needsElements(use));
    for (FutureBuffer *buffer : getBuffers(use.get()))
      buffer->isWritten = true;
  }
}
