//===- KernelChecks.cpp - A check that fails in a kernel ------------------===//

#include "KernelChecks.h"

#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;
using namespace ballast;

/// The flag has the number of a check in its low bits, and the rank above them.
static constexpr int64_t kNumberBits = 20;

/// Returns the checks in textual order, which gives them their numbers.
static SmallVector<cf::AssertOp> findChecks(Operation *op) {
  SmallVector<cf::AssertOp> checks;
  op->walk([&](cf::AssertOp check) { checks.push_back(check); });
  return checks;
}

memref::DeallocOp ballast::addFailureFlag(linalg::LinalgOp op) {
  SmallVector<cf::AssertOp> checks = findChecks(op);
  if (checks.empty())
    return {};
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value flag = memref::AllocOp::create(
      builder, MemRefType::get({}, builder.getI64Type()));
  memref::StoreOp::create(builder,
                          arith::ConstantIntOp::create(builder, -1, 64), flag);
  builder.setInsertionPointAfter(op);
  Value failure = memref::LoadOp::create(builder, flag);
  failure = arith::TruncIOp::create(
      builder, builder.getIntegerType(kNumberBits), failure);
  auto release = memref::DeallocOp::create(builder, flag);
  for (auto [index, check] : llvm::enumerate(checks)) {
    builder.setLoc(check.getLoc());
    Value holds = arith::CmpIOp::create(
        builder, arith::CmpIPredicate::ne, failure,
        arith::ConstantIntOp::create(builder, int64_t(index), kNumberBits));
    cf::AssertOp::create(builder, holds, check.getMsg());
  }
  return release;
}

void ballast::reportFailures(ArrayRef<cf::AssertOp> checks, Value address,
                             Value rank) {
  for (auto [number, check] : llvm::enumerate(checks)) {
    ImplicitLocOpBuilder builder(check->getLoc(), check);
    auto branch = scf::IfOp::create(builder, check->getOperand(0),
                                    /*withElseRegion=*/true);
    builder.setInsertionPointToStart(branch.elseBlock());
    Value key = arith::IndexCastOp::create(builder, builder.getI64Type(), rank);
    key = arith::ShLIOp::create(
        builder, key, arith::ConstantIntOp::create(builder, kNumberBits, 64));
    key = arith::OrIOp::create(
        builder, key,
        arith::ConstantIntOp::create(builder, int64_t(number), 64));
    LLVM::AtomicRMWOp::create(builder, LLVM::AtomicBinOp::umin, address, key,
                              LLVM::AtomicOrdering::monotonic);
  }
}

LogicalResult ballast::returnOnFailure(FunctionOpInterface body) {
  SmallVector<cf::AssertOp> checks = findChecks(body);
  if (checks.empty())
    return success();
  Operation *exit = body.front().getTerminator();
  RewritePatternSet patterns(body.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  ConversionTarget target(*body.getContext());
  target.addIllegalDialect<scf::SCFDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  if (failed(applyPartialConversion(body, target, std::move(patterns))))
    return failure();

  ImplicitLocOpBuilder builder(body.getLoc(), body.getContext());
  Block *fail = builder.createBlock(&body.getFunctionBody(),
                                    body.getFunctionBody().end());
  builder.clone(*exit);
  for (cf::AssertOp check : checks) {
    Block *block = check->getBlock();
    Block *rest = block->splitBlock(check->getNextNode());
    builder.setInsertionPointToEnd(block);
    builder.setLoc(check.getLoc());
    cf::CondBranchOp::create(builder, check.getArg(), rest, fail);
    check.erase();
  }
  return success();
}
