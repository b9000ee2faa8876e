//===- MoveBFloatAsBits.cpp - A bf16 keeps its bits -----------------------===//
//
// For most CPUs, LLVM holds a bf16 as an f32 from one block to the next, and
// converting it back loses a NaN's payload. A program may keep other data in
// those bits, through `ballast.bitcast`. So loads, stores, bitcasts, selects,
// branches and internal calls move an i16 instead:
//
//   %x = llvm.load %p : bf16   =>   %i = llvm.load %p : i16
//                                   %x = llvm.bitcast %i : i16 to bf16
//
// Where one such op feeds another, the two casts fold away.
//
//===----------------------------------------------------------------------===//

#include "ballast/Conversion/Passes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace ballast {
#define GEN_PASS_DEF_MOVEBFLOATASBITS
#include "ballast/Conversion/Passes.h.inc"
} // namespace ballast

using namespace mlir;

/// Returns `type` with an i16 in place of each bf16. It looks into literal
/// structs, which hold the results of a function that has several.
static Type getMovedType(Type type) {
  if (type.isBF16())
    return IntegerType::get(type.getContext(), 16);
  auto several = dyn_cast<LLVM::LLVMStructType>(type);
  if (!several || several.isIdentified())
    return type;
  return LLVM::LLVMStructType::getLiteral(
      type.getContext(), llvm::map_to_vector(several.getBody(), getMovedType),
      several.isPacked());
}

/// Bitcasts `value` to `type`, member by member for a struct.
static Value buildSameBits(OpBuilder &builder, Value value, Type type) {
  Location loc = value.getLoc();
  if (value.getType() == type)
    return value;
  auto several = dyn_cast<LLVM::LLVMStructType>(type);
  if (!several)
    return builder.createOrFold<LLVM::BitcastOp>(loc, type, value);
  Value all = LLVM::PoisonOp::create(builder, loc, type);
  for (auto [index, member] : llvm::enumerate(several.getBody())) {
    auto position = int64_t(index);
    Value old = LLVM::ExtractValueOp::create(builder, loc, value, position);
    all = LLVM::InsertValueOp::create(
        builder, loc, all, buildSameBits(builder, old, member), position);
  }
  return all;
}

/// Gives `value` its moved type, and casts it back for its users.
static void retype(Value value) {
  Type type = value.getType();
  if (getMovedType(type) == type)
    return;
  auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
  value.setType(getMovedType(type));
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  Value floats = buildSameBits(builder, value, type);
  for (OpOperand *use : uses)
    use->set(floats);
}

static void retype(OpOperand &use) {
  OpBuilder builder(use.getOwner());
  use.set(buildSameBits(builder, use.get(), getMovedType(use.get().getType())));
}

/// Changes the signatures of internal functions, which only the module calls,
/// to moved types. Returns their names.
static DenseSet<StringRef> retypeSignatures(Operation *root) {
  DenseSet<StringRef> retyped;
  root->walk([&](LLVM::LLVMFuncOp function) {
    if (function.isExternal() ||
        function.getLinkage() != LLVM::Linkage::Internal)
      return;
    LLVM::LLVMFunctionType type = function.getFunctionType();
    function.setFunctionType(LLVM::LLVMFunctionType::get(
        getMovedType(type.getReturnType()),
        llvm::map_to_vector(type.getParams(), getMovedType), type.isVarArg()));
    retyped.insert(function.getSymName());
  });
  return retyped;
}

namespace {
struct MoveBFloatAsBitsPass
    : ballast::impl::MoveBFloatAsBitsBase<MoveBFloatAsBitsPass> {
  void runOnOperation() override {
    SmallVector<Value> values;
    SmallVector<OpOperand *> uses;
    DenseSet<StringRef> retyped = retypeSignatures(getOperation());
    getOperation()->walk([&](LLVM::LLVMFuncOp function) {
      bool isRetyped = retyped.contains(function.getSymName());
      for (Block &block : function.getBody())
        if (isRetyped || !block.isEntryBlock())
          llvm::append_range(values, block.getArguments());
      for (Operation &op : function.getOps()) {
        auto call = dyn_cast<LLVM::CallOp>(op);
        if ((call && retyped.contains(call.getCallee().value_or(""))) ||
            (isRetyped && isa<LLVM::ReturnOp>(op)) ||
            isa<LLVM::BitcastOp, LLVM::LoadOp, LLVM::SelectOp, LLVM::StoreOp,
                BranchOpInterface>(op)) {
          llvm::append_range(values, op.getResults());
          llvm::append_range(uses,
                             llvm::make_pointer_range(op.getOpOperands()));
        }
      }
    });
    for (Value value : values)
      retype(value);
    for (OpOperand *use : uses)
      retype(*use);
  }
};
} // namespace
