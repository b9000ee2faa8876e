//===- DivisionChecks.cpp - Making integer division safe ------------------===//
//
// Two divisions may end the process: one by zero, and a signed one of the least
// integer by -1. The first becomes an error. The second wraps around to the
// least integer, as a sum would, so the divisor becomes 1 in that case:
//
//                              cf.assert <%b != 0>, "integer division by ..."
//   %q = arith.divsi %a, %b => %d = arith.select <overflows>, 1, %b
//                              %q = arith.divsi %a, %d
//
//===----------------------------------------------------------------------===//

#include "CheckBuilder.h"
#include "Divisions.h"
#include "Transforms/Support/Tensors.h"
#include "Transforms/Support/ViewChecks.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace ballast;
using Predicate = arith::CmpIPredicate;

/// Whether `op` may be a signed division of the least integer by -1.
static bool mayOverflow(Operation *op, KnownBounds &known) {
  ConstantIntRanges divisor = known.getRange(op->getOperand(1));
  return isSignedDivision(op) && divisor.smin().isNegative() &&
         divisor.smax().sge(-1) &&
         known.getRange(op->getOperand(0)).smin().isMinSignedValue();
}

/// Whether the ranges of its operands show that `op` needs no check.
static bool isSafeDivision(Operation *op, KnownBounds &known) {
  ConstantIntRanges right = known.getRange(op->getOperand(1));
  if (isa<math::IPowIOp>(op))
    return right.smin().isNonNegative();
  return !right.umin().isZero() && !mayOverflow(op, known);
}

void ballast::checkDivision(CheckBuilder &checks, Operation *op) {
  KnownBounds &known = checks.getKnown();
  IndexMath math = checks.moveTo(op);
  Value left = op->getOperand(0), right = op->getOperand(1);
  Type type = right.getType();
  if (isa<TensorType>(type) || isSafeDivision(op, known))
    return;
  unsigned width = ConstantIntRanges::getStorageBitwidth(type);
  auto constant = [&](const APInt &number) {
    return buildRepeated(math, type,
                         IntegerAttr::get(getElementTypeOrSelf(type), number));
  };
  Value zero = constant(APInt::getZero(width));
  if (isa<math::IPowIOp>(op)) {
    Value isDefined =
        math.make<arith::OrIOp>(math.compare(Predicate::ne, left, zero),
                                math.compare(Predicate::sge, right, zero));
    check(math, holdsInAllLanes(math, isDefined),
          "integer division by zero, in a negative power of zero");
    return;
  }
  checks.requireNonZero(right, "integer division by zero");
  if (!mayOverflow(op, known))
    return;
  // The least integer divided by -1 becomes the least integer divided by 1.
  Value overflows = math.both(
      math.compare(Predicate::eq, left,
                   constant(APInt::getSignedMinValue(width))),
      math.compare(Predicate::eq, right, constant(APInt::getAllOnes(width))));
  op->setOperand(1, math.select(overflows, constant(APInt(width, 1)), right));
}

/// Upstream lowers `index.ceildivs` with the wrong sign for the least integer.
static void replaceByArith(index::CeilDivSOp division) {
  IRRewriter(division).replaceOpWithNewOp<arith::CeilDivSIOp>(
      division, division.getLhs(), division.getRhs());
}

LogicalResult ballast::prepareDivisions(Operation *root) {
  root->walk(replaceByArith);
  SmallVector<Operation *> elementwise;
  SetVector<linalg::LinalgOp> named;
  ThriftyBuilder builder(root->getContext());
  KnownBounds known(builder);
  root->walk([&](Operation *op) {
    if (!isDivision(op) || isSafeDivision(op, known))
      return;
    auto parent = dyn_cast<linalg::LinalgOp>(op->getParentOp());
    if (isa<RankedTensorType>(op->getResult(0).getType()))
      elementwise.push_back(op);
    else if (parent &&
             !isa<linalg::GenericOp, linalg::MapOp, linalg::ReduceOp>(parent))
      named.insert(parent);
  });
  builder.eraseUnused();
  for (linalg::LinalgOp op : named) {
    // The body of a named op has no source locations. Give it the op's
    // location, so that a failed check can show one.
    op.getBlock()->walk([&](Operation *inner) { inner->setLoc(op.getLoc()); });
    IRRewriter rewriter(op);
    if (failed(linalg::generalizeNamedOp(rewriter, op)))
      return op.emitOpError("cannot be checked for a division by zero");
  }
  return convertToGeneric(elementwise);
}
