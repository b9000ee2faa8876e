//===- InsertChecks.cpp - Upstream's undefined cases become errors --------===//
//
// An index out of bounds, sizes that disagree and a division by zero are
// undefined in upstream's ops. Here they could overwrite another parameter or
// end the process, so this pass puts a `cf.assert` before each op that may meet
// one of them:
//
//                                    %inside = arith.cmpi ult, %i, %c4
//   %x = tensor.extract %t[%i]  =>   cf.assert %inside, "index is out of ..."
//       : tensor<4xf32>              %x = tensor.extract %t[%i]
//
// SizeChecks.cpp, VectorChecks.cpp and DivisionChecks.cpp say what each op
// requires. `KnownBounds` proves which requirements always hold, and
// `CheckBuilder` builds checks for the others, outside loops where it can.
//
// Upstream's `generate-runtime-verification` is not used. It proves and hoists
// nothing, refuses empty slices at the end of a tensor, and does not check
// divisions.
//
//===----------------------------------------------------------------------===//

#include "CheckBuilder.h"
#include "Divisions.h"
#include "Transforms/Support/ViewChecks.h"
#include "Transforms/TensorDialects.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace ballast {
#define GEN_PASS_DEF_INSERTCHECKS
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

/// Makes the body of `pad` run only for elements of the padding, by moving it
/// into an `scf.if`. Upstream also runs the body for the elements of the
/// source, and discards those results. A check in the body must not fail for
/// them.
static void confineToPadding(tensor::PadOp pad) {
  if (pad.getConstantPaddingValue())
    return;
  Block &body = *pad.getBody();
  Operation *first = &body.front();
  OpBuilder builder(first);
  IndexMath math{builder, pad.getLoc()};
  SmallVector<Value> inner;
  Value isInner = math.truth(true);
  for (auto [index, low, size] :
       llvm::zip_equal(body.getArguments(), pad.getMixedLowPad(),
                       getSizesOf(math, pad.getSource()))) {
    inner.push_back(math.make<arith::SubIOp>(index, math.value(low)));
    isInner = math.both(isInner, math.compare(arith::CmpIPredicate::ult,
                                              inner.back(), math.value(size)));
  }
  Operation *yield = body.getTerminator();
  auto branch = scf::IfOp::create(builder, math.loc, yield->getOperandTypes(),
                                  isInner, /*withElseRegion=*/true);
  branch.elseBlock()->getOperations().splice(
      branch.elseBlock()->end(), body.getOperations(), first->getIterator(),
      yield->getIterator());
  builder.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(builder, math.loc, yield->getOperands());
  builder.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(builder, math.loc,
                       math.make<tensor::ExtractOp>(pad.getSource(), inner));
  yield->setOperand(0, branch.getResult(0));
}

void ballast::checkOperandSizes(Operation *op) {
  CheckBuilder checks(op);
  checkSizes(checks, op);
}

namespace {
struct InsertChecksPass : ballast::impl::InsertChecksBase<InsertChecksPass> {
  void runOnOperation() override {
    getOperation().walk(confineToPadding);
    if (failed(prepareDivisions(getOperation())))
      return signalPassFailure();
    // The ops are listed first, so that the checks are not checked in turn.
    SmallVector<Operation *> ops;
    for (auto function : getOperation().getOps<FunctionOpInterface>())
      function.walk<WalkOrder::PreOrder>([&](Operation *op) {
        if (op != function)
          ops.push_back(op);
      });
    CheckBuilder checks(getOperation());
    for (Operation *op : ops) {
      checkSizes(checks, op);
      checkVectorAccess(checks, op);
      if (isDivision(op))
        checkDivision(checks, op);
    }
  }
};
} // namespace
