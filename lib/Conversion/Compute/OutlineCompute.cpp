//===- OutlineCompute.cpp - One function for each distinct loop nest ------===//
//
// A model repeats a few shapes hundreds of times. LLVM takes more than linear
// time on one function that holds all those loops, and little time on calls. So
// each `linalg` op on buffers moves into a function, which equal ops share:
//
//   linalg.add ins(%a, %b) outs(%c)         call @ballast.compute.0(%a, %b, %c)
//   linalg.add ins(%d, %e) outs(%f)   =>    call @ballast.compute.0(%d, %e, %f)
//
//===----------------------------------------------------------------------===//

#include "Captures.h"
#include "Conversion/BallastToRuntime/FailureLocations.h"
#include "Conversion/LoweringDialects.h"
#include "SameBody.h"
#include "ballast/Conversion/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace ballast {
#define GEN_PASS_DEF_OUTLINECOMPUTE
#include "ballast/Conversion/Passes.h.inc"
} // namespace ballast

using namespace mlir;

/// Builds a detached function that runs a copy of `op`.
static func::FuncOp outline(Operation *op, const ballast::Captures &captures) {
  ImplicitLocOpBuilder builder(op->getLoc(), op->getContext());
  auto function = func::FuncOp::create(
      builder, "ballast.compute",
      builder.getFunctionType(captures.getOperands().getTypes(), {}));
  function.setPrivate();
  function.setNoInline(true);
  builder.setInsertionPointToStart(function.addEntryBlock());
  captures.clone(builder, function.getArguments());
  func::ReturnOp::create(builder);
  return function;
}

namespace {
struct OutlineComputePass
    : ballast::impl::OutlineComputeBase<OutlineComputePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    DenseMap<Operation *, SmallVector<func::CallOp>, ballast::SameBody> calls;
    SmallVector<func::FuncOp> functions;
    for (auto caller : module.getOps<func::FuncOp>()) {
      caller.walk<WalkOrder::PreOrder>([&](linalg::LinalgOp op) {
        if (!op.hasPureBufferSemantics())
          return WalkResult::skip();
        ballast::Captures captures(op);
        func::FuncOp function = outline(op, captures);
        auto [entry, isNew] = calls.try_emplace(function);
        OpBuilder builder(op);
        entry->second.push_back(
            func::CallOp::create(builder, ballast::locateSharedCall(op),
                                 function, captures.getOperands()));
        op.erase();
        if (isNew)
          functions.push_back(function);
        else
          function.erase();
        return WalkResult::skip();
      });
    }

    // The functions get their names last, since `SameBody` compares names too.
    SymbolTable symbols(module);
    for (auto [number, function] : llvm::enumerate(functions)) {
      const SmallVector<func::CallOp> &callers = calls[function];
      function.setSymName("ballast.compute." + std::to_string(number));
      StringAttr name = symbols.insert(function);
      if (callers.size() > 1)
        ballast::markShared(function);
      for (func::CallOp call : callers)
        call.setCallee(name);
    }
  }
};
} // namespace
