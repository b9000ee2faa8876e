//===- MoveBFloatAsBits.cpp - A bf16 keeps its bits -----------------------===//

#include "ballast/Conversion/Passes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace ballast {
#define GEN_PASS_DEF_MOVEBFLOATASBITS
#include "ballast/Conversion/Passes.h.inc"
} // namespace ballast

using namespace mlir;

/// Gives `value` the type `bits`, and its users a cast back.
static void retype(Value value, Type bits) {
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  auto cast =
      LLVM::BitcastOp::create(builder, value.getLoc(), value.getType(), value);
  value.replaceAllUsesExcept(cast, cast);
  value.setType(bits);
}

static void retype(OpOperand &use, Type bits) {
  OpBuilder builder(use.getOwner());
  use.set(builder.createOrFold<LLVM::BitcastOp>(use.get().getLoc(), bits,
                                                use.get()));
}

namespace {
struct MoveBFloatAsBitsPass
    : ballast::impl::MoveBFloatAsBitsBase<MoveBFloatAsBitsPass> {
  void runOnOperation() override {
    SmallVector<Value> values;
    SmallVector<OpOperand *> uses;
    auto note = [&](Operation *op) {
      if (isa<LLVM::LoadOp, LLVM::SelectOp>(op) &&
          op->getResult(0).getType().isBF16())
        values.push_back(op->getResult(0));
      if (isa<LLVM::StoreOp, LLVM::SelectOp, BranchOpInterface>(op))
        for (OpOperand &use : op->getOpOperands())
          if (use.get().getType().isBF16())
            uses.push_back(&use);
    };
    getOperation()->walk([&](LLVM::LLVMFuncOp function) {
      for (Block &block : function.getBody()) {
        for (Value argument : block.getArguments())
          if (argument.getType().isBF16() && !block.isEntryBlock())
            values.push_back(argument);
        llvm::for_each(llvm::make_pointer_range(block), note);
      }
    });
    Type bits = IntegerType::get(&getContext(), 16);
    for (Value value : values)
      retype(value, bits);
    for (OpOperand *use : uses)
      retype(*use, bits);
  }
};
} // namespace
