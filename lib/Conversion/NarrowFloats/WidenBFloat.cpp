//===- WidenBFloat.cpp - Arithmetic on bf16 is done in f32 ----------------===//
//
// LLVM computes on bf16 in f32 too, but rounds each result by a call of its
// support library, which keeps a loop from being vectorized, or by an
// instruction that flushes subnormal numbers to zero. This pass spells the
// conversions out, so that `arith-expand` can turn them into integer ops:
//
//   arith.addf %a, %b : bf16   =>   truncf(extf(%a) + extf(%b))
//
// Upstream's `arith-emulate-unsupported-floats` allows the rounding between two
// ops to be folded away, which changes results.
//
//===----------------------------------------------------------------------===//

#include "ballast/Conversion/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

namespace ballast {
#define GEN_PASS_DEF_WIDENBFLOAT
#include "ballast/Conversion/Passes.h.inc"
} // namespace ballast

using namespace mlir;

static bool needsWidening(Operation *op) {
  if (!isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
           arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
           arith::MinNumFOp, math::SqrtOp>(op))
    return false;
  // LLVM vectorizes f16 well, but takes its square roots one lane at a time.
  Type element = getElementTypeOrSelf(op->getResult(0));
  return element.isBF16() || (element.isF16() && isa<math::SqrtOp>(op));
}

static void widen(Operation *op) {
  if (!needsWidening(op))
    return;
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  Value result = op->getResult(0);
  Type narrow = result.getType(), wide = builder.getF32Type();
  if (auto shaped = dyn_cast<ShapedType>(narrow))
    wide = shaped.clone(wide);
  for (OpOperand &operand : op->getOpOperands())
    operand.set(arith::ExtFOp::create(builder, wide, operand.get()));
  result.setType(wide);
  builder.setInsertionPointAfter(op);
  auto rounded = arith::TruncFOp::create(builder, narrow, result);
  result.replaceAllUsesExcept(rounded, rounded);
}

namespace {
struct WidenBFloatPass : ballast::impl::WidenBFloatBase<WidenBFloatPass> {
  void runOnOperation() override { getOperation()->walk(widen); }
};
} // namespace
