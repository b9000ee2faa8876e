//===- Main.cpp - A compiler with Ballast in it ---------------------------===//

#include "Toy.h"

#include "ballast/Pipelines/Pipelines.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace mlir;

static void lower(toy::RepeatOp repeat) {
  IRRewriter rewriter(repeat);
  Location loc = repeat.getLoc();
  Value zero = arith::ConstantIndexOp::create(rewriter, loc, 0);
  Value one = arith::ConstantIndexOp::create(rewriter, loc, 1);
  auto loop = scf::ForOp::create(rewriter, loc, zero, repeat.getCount(), one,
                                 repeat.getInitial(), [](auto &&...) {});
  Operation *yield = repeat.getBody()->getTerminator();
  rewriter.mergeBlocks(repeat.getBody(), loop.getBody(),
                       loop.getRegionIterArgs());
  rewriter.setInsertionPoint(yield);
  rewriter.replaceOpWithNewOp<scf::YieldOp>(yield, yield->getOperands());
  rewriter.replaceOp(repeat, loop);
}

namespace {
/// Stands for the rest of the compiler.
struct LowerToy : PassWrapper<LowerToy, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerToy)

  StringRef getArgument() const final { return "toy-lower"; }
  StringRef getDescription() const final { return "Lower loops to scf"; }
  void getDependentDialects(DialectRegistry &registry) const final {
    registry.insert<scf::SCFDialect>();
  }
  void runOnOperation() final { getOperation()->walk(lower); }
};
} // namespace

int main(int argc, char **argv) {
  ballast::registerPasses();
  PassRegistration<LowerToy>();
  DialectRegistry registry;
  ballast::registerDialects(registry);
  registry.insert<toy::ToyDialect>();
  return asMainReturnCode(
      MlirOptMain(argc, argv, "A toy compiler\n", registry));
}
