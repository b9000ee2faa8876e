//===- UnseenTransfers.cpp - Transfers whose bytes nothing sees -----------===//

#include "PlanBackups.h"

#include "ballast/Analysis/Traversal.h"

using namespace mlir;
using namespace ballast;

namespace {
/// Whose contents at a point may be seen on some path from it.
struct Seen {
  void join(const Seen &other) {
    read |= other.read;
    onError |= other.onError;
  }

  /// By an op, or after the call.
  Bits read;
  /// The tags that an error would leave as they are.
  Bits onError = {};
};

class BackwardWalk {
public:
  BackwardWalk(ModuleTouches &touches, const Facts &facts, Needs &needs)
      : touches(touches), facts(facts), needs(needs) {}

  /// Returns whether anything has changed.
  bool run();

private:
  void narrow(RestoreOp restore, const Seen &seen);
  bool eraseIfUnseen(BackupOp backup, Seen &seen);
  void visitLoop(Operation *loop, Seen atEnd);
  void visit(Operation *op, Seen &seen);
  void visit(Region &region, Seen &seen);

  ModuleTouches &touches;
  const Facts &facts;
  Needs &needs;
  /// For each callee, what is seen after the calls that have been visited.
  DenseMap<StringAttr, Seen> afterCalls;
  bool hasChanged = false;
};
} // namespace

void BackwardWalk::narrow(RestoreOp restore, const Seen &seen) {
  const auto &tag = touches.getTag(restore.getTagAttr());
  if (tag.verifyOnly) {
    needs[restore] = {Need::Kind::Verification};
    return;
  }
  Bits restored = touches.getRestored(restore);
  bool narrows = restored &= seen.read;
  needs[restore] = restored.empty()
                       ? Need{Need::Kind::Check}
                       : Need{Need::Kind::Read,
                              touches.getParameters()[restored.find_first()]};
  if (!narrows)
    return;
  SmallVector<Attribute> skipped;
  for (unsigned number : tag.covered - restored)
    skipped.push_back(FlatSymbolRefAttr::get(
        ParameterOp(touches.getParameters()[number]).getSymNameAttr()));
  restore.setSkippedAttr(ArrayAttr::get(restore.getContext(), skipped));
  hasChanged = true;
}

bool BackwardWalk::eraseIfUnseen(BackupOp backup, Seen &seen) {
  unsigned tag = touches.getTag(backup.getTagAttr()).bit;
  if (seen.read.test(tag) || seen.onError.test(tag)) {
    needs[backup] = {seen.read.test(tag) ? Need::Kind::Read
                                         : Need::Kind::Failure};
    return false;
  }
  remarkOn(backup) << "is removed, because the tag is replaced before it is "
                      "read or anything can fail";
  if (requireCovered(backup, touches, facts))
    seen.onError = touches.getTags();
  touches.forget(backup);
  backup.erase();
  hasChanged = true;
  return true;
}

/// After each region comes the exit, or any of the regions.
void BackwardWalk::visitLoop(Operation *loop, Seen atEnd) {
  for (Region &region : loop->getRegions())
    atEnd.read |= touches.get(region).reads;
  if (facts.failing.contains(loop))
    atEnd.onError = touches.getTags();
  for (Region &region : loop->getRegions()) {
    Seen inside = atEnd;
    visit(region, inside);
  }
}

void BackwardWalk::visit(Operation *op, Seen &seen) {
  if (auto backup = dyn_cast<BackupOp>(op);
      backup && eraseIfUnseen(backup, seen))
    return;
  if (auto restore = dyn_cast<RestoreOp>(op))
    narrow(restore, seen);
  const Touches &own = touches.get(op);
  if (auto call = dyn_cast<CallOpInterface>(op); call && own.hasTagOp)
    if (StringAttr callee = getCalleeName(call))
      afterCalls[callee].join(seen);

  RegionFlow flow = own.hasTagOp ? getRegionFlow(op) : RegionFlow::Opaque;
  if (flow == RegionFlow::Branch) {
    Seen after = std::exchange(seen, {});
    for (Region &region : op->getRegions()) {
      Seen inside = after;
      visit(region, inside);
      seen.join(inside);
    }
    return;
  }
  if (flow == RegionFlow::Loop)
    visitLoop(op, seen);

  seen.read.intersectWithComplement(own.kills);
  seen.read |= own.reads;
  bool mayFail = facts.failing.contains(op);
  if (mayFail || own.fillsTag)
    seen.onError = touches.getTags();
  if (!mayFail)
    seen.onError.intersectWithComplement(own.kills);
}

/// Blocks are visited after their successors, but for those of a back edge,
/// which may see everything.
void BackwardWalk::visit(Region &region, Seen &seen) {
  if (region.empty())
    return;
  SmallVector<Block *, 1> order = getBlocksInOrder(region);
  DenseMap<Block *, Seen> atStart;
  auto visitBlock = [&](Block *block) {
    Seen inside = block->hasNoSuccessors() ? seen : Seen();
    for (Block *successor : block->getSuccessors()) {
      if (auto found = atStart.find(successor); found != atStart.end())
        inside.join(found->second);
      else
        inside.read = touches.getEverything();
    }
    // A list, since a backup that goes may leave new ops in its place.
    SmallVector<Operation *> ops(llvm::make_pointer_range(*block));
    for (Operation *op : llvm::reverse(ops))
      visit(op, inside);
    atStart[block] = std::move(inside);
  };
  llvm::for_each(llvm::reverse(order), visitBlock);
  for (Block &block : region)
    if (!atStart.contains(&block))
      visitBlock(&block);
  seen = std::move(atStart[&region.front()]);
}

bool BackwardWalk::run() {
  for (FunctionOpInterface function : llvm::reverse(touches.getFunctions())) {
    Seen atExit = touches.hasKnownCallers(function)
                      ? afterCalls.lookup(function.getNameAttr())
                      : Seen{touches.getEverything()};
    visit(function.getFunctionBody(), atExit);
  }
  return hasChanged;
}

bool ballast::eraseUnseenTransfers(ModuleTouches &touches, const Facts &facts,
                                   Needs &needs) {
  return BackwardWalk(touches, facts, needs).run();
}
