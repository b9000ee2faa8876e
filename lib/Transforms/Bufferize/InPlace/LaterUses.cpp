//===- LaterUses.cpp - The uses of a tensor that are to come --------------===//

#include "LaterUses.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace ballast;

bool ballast::runsRegionsOnce(Operation *op) {
  return isa<scf::IfOp, scf::IndexSwitchOp, scf::InParallelOp>(op);
}

/// The last time at which `user` may run before the block `home`, which defines
/// the tensor, starts again.
static unsigned getLastTime(Operation *user, Block *home,
                            const ProgramOrder &order) {
  unsigned time = order.getSpan(user).begin;
  for (Operation *op = user; op->getBlock() != home; op = op->getParentOp()) {
    if (!runsRegionsOnce(op->getParentOp()))
      time = order.getSpan(op->getParentOp()).end - 1;
    if (op->getParentRegion() == home->getParent())
      break;
  }
  return time;
}

LaterUses::LaterUses(Value tensor, bool isBlank, const ProgramOrder &order,
                     const BufferUses &uses)
    : tensor(tensor) {
  Block *home = tensor.getParentBlock();
  for (OpOperand &use : tensor.getUses()) {
    Operation *user = use.getOwner();
    if (isa<tensor::DimOp, tensor::RankOp>(user))
      continue;
    unsigned time = getLastTime(user, home, order);
    // The tensor's buffer stays in use for as long as this memref does.
    if (isa<bufferization::ToBufferOp>(user))
      for (Operation *next : user->getUsers())
        time = std::max(time, getLastTime(next, home, order));
    last = std::max(last, time);

    if (!isBlank && uses.needsElements(use))
      needs.push_back({time, &use});
    else if (time == order.getSpan(user).begin && uses.writes(use))
      claims.push_back({time, &use});
  }
  std::ranges::sort(needs, {}, &Use::time);
  std::ranges::sort(claims, {}, &Use::time);
}

/// The op of a use in `list` that passes `filter` and may run at or after
/// `position`. Uses that have since been given a copy do not count.
Operation *LaterUses::find(ArrayRef<Use> list, const WalkPosition &position,
                           Filter filter) const {
  auto findBetween = [&](unsigned begin, unsigned end) -> Operation * {
    for (const Use *use = std::ranges::lower_bound(list, begin, {}, &Use::time);
         use != list.end() && use->time < end; ++use)
      if (use->operand->get() == tensor && filter(*use))
        return use->operand->getOwner();
    return nullptr;
  };
  unsigned begin = position.now;
  for (ProgramOrder::Span skipped : llvm::reverse(position.notTaken)) {
    if (isOver(begin))
      return nullptr;
    if (Operation *user = findBetween(begin, skipped.begin))
      return user;
    begin = skipped.end;
  }
  return findBetween(begin, std::numeric_limits<unsigned>::max());
}

LaterUses LaterUses::moveTo(Value copy, unsigned time) {
  for (const Use &use : llvm::concat<Use>(needs, claims))
    if (use.time >= time && use.operand->get() == tensor)
      use.operand->set(copy);
  LaterUses moved = *this;
  moved.tensor = copy;
  last = 0;
  return moved;
}
