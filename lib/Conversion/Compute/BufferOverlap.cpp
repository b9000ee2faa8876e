//===- BufferOverlap.cpp - Which buffers may share memory -----------------===//
//
// A buffer is followed through its views to where its memory comes from: an
// allocation, a reference, or the function's surroundings. Memory of two
// different kinds is disjoint, and `Aliases` tells references apart. A buffer
// that control flow or a call yields may be any of these.
//
//===----------------------------------------------------------------------===//

#include "BufferOverlap.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace ballast;

bool ballast::isSameBuffer(Value lhs, Value rhs) {
  if (lhs == rhs)
    return true;
  Operation *left = lhs.getDefiningOp(), *right = rhs.getDefiningOp();
  // The buffer of one reference is fetched anew for each use, if the reference
  // is chosen at run time. Only a swap changes it, which ends the older one.
  if (!right ||
      !isa_and_present<BufferOp, StridedBufferOp, memref::CastOp,
                       memref::CollapseShapeOp, memref::ExpandShapeOp,
                       memref::ReinterpretCastOp, memref::SubViewOp>(left))
    return false;
  return OperationEquivalence::isEquivalentTo(
      left, right, [](Value a, Value b) { return success(isSameBuffer(a, b)); },
      /*markEquivalent=*/nullptr, OperationEquivalence::IgnoreLocations);
}

Value ballast::getViewedBuffer(Value buffer) {
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
    buffer = view.getViewSource();
  return buffer;
}

namespace {
enum class Origin : uint8_t {
  Allocation,
  Reference,
  /// An argument or a global. An argument that lies in the storage of a
  /// reference is a loan, and neither bufferization nor the runtime lends
  /// memory to a function that could see it change by another name.
  Outside,
  Unknown,
};
} // namespace

static Origin getOrigin(Value buffer) {
  if (auto argument = dyn_cast<BlockArgument>(buffer))
    return argument.getOwner()->isEntryBlock() &&
                   isa<FunctionOpInterface>(argument.getOwner()->getParentOp())
               ? Origin::Outside
               : Origin::Unknown;
  Operation *op = buffer.getDefiningOp();
  if (isa<memref::AllocOp, memref::AllocaOp, InvokeOnBuffersOp>(op))
    return Origin::Allocation;
  if (isa<BufferOp, StridedBufferOp>(op))
    return Origin::Reference;
  return isa<memref::GetGlobalOp>(op) ? Origin::Outside : Origin::Unknown;
}

static bool mayShareStorage(Value lhs, Value rhs, const Aliases &aliases) {
  if (lhs != rhs && lhs.getDefiningOp<PickOp>() &&
      lhs.getDefiningOp() == rhs.getDefiningOp())
    return false;
  if (!aliases.knows(lhs) || !aliases.knows(rhs))
    return true;
  Aliases::Place left = aliases.getPlace(lhs), right = aliases.getPlace(rhs);
  return left.group == right.group &&
         (!left.root || !right.root || left.root == right.root);
}

bool ballast::mayOverlap(Value lhs, Value rhs, const Aliases &aliases) {
  lhs = getViewedBuffer(lhs);
  rhs = getViewedBuffer(rhs);
  Origin left = getOrigin(lhs), right = getOrigin(rhs);
  if (left != right)
    return left == Origin::Unknown || right == Origin::Unknown;
  if (left == Origin::Reference)
    return mayShareStorage(lhs.getDefiningOp()->getOperand(0),
                           rhs.getDefiningOp()->getOperand(0), aliases);
  return left != Origin::Allocation || lhs == rhs;
}
