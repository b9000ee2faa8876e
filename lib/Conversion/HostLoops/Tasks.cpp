//===- Tasks.cpp - Code that runs on the runtime's threads ----------------===//
//
// A loop becomes a function over a range of its units, which the runtime calls
// on each thread. What the loop uses from around it is passed in a context: an
// array on the caller's stack, with the address of each value.
//
//   %task = func.constant @ballast.task.0
//   call @ballastRunTasks(%call, %task, %context, %count, %grain)
//
//   func.func @ballast.task.0(%begin, %end, %context, %call) {
//     %x = llvm.load ...
//     scf.for %unit = %begin to %end step %c1 { ... }
//   }
//
// Constants are copied into the function. Equal functions are emitted once.
//
//===----------------------------------------------------------------------===//

#include "Tasks.h"

#include "Conversion/LoweringDialects.h"

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace ballast;

void ballast::buildLoop(ImplicitLocOpBuilder &builder, Value begin, Value end,
                        int64_t step, function_ref<void(Value)> buildBody) {
  auto loop = scf::ForOp::create(builder, begin, end,
                                 arith::ConstantIndexOp::create(builder, step));
  OpBuilder::InsertionGuard restorePosition(builder);
  builder.setInsertionPoint(loop.getBody()->getTerminator());
  buildBody(loop.getInductionVar());
}

static Value castTo(ImplicitLocOpBuilder &builder, Type type, Value value) {
  if (value.getType() == type)
    return value;
  return UnrealizedConversionCastOp::create(builder, type, value).getResult(0);
}

/// Makes `task` load the outer values that it uses from its context. Builds
/// that context with `calls`, and returns its address.
Value Tasks::passCaptures(func::FuncOp task) {
  SetVector<Value> captured;
  task.walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (!task.getBody().isAncestor(operand.getParentRegion()))
        captured.insert(operand);
  });
  LLVMTypeConverter converter(calls.getContext());
  Type pointer = calls.getPointerType();
  auto inside =
      ImplicitLocOpBuilder::atBlockBegin(calls.getLoc(), &task.front());
  SmallVector<OpFoldResult> slots;
  for (Value outer : captured) {
    Value inner;
    if (auto constant = outer.getDefiningOp<arith::ConstantOp>()) {
      inner = inside.clone(*constant)->getResult(0);
    } else {
      Type type = converter.convertType(outer.getType());
      Value entry =
          LLVM::GEPOp::create(inside, pointer, pointer, task.getArgument(2),
                              ArrayRef<LLVM::GEPArg>{int32_t(slots.size())});
      Value slot = LLVM::LoadOp::create(inside, pointer, entry);
      inner = castTo(inside, outer.getType(),
                     LLVM::LoadOp::create(inside, type, slot));
      slots.push_back(calls.array(OpFoldResult(castTo(calls, type, outer))));
    }
    replaceAllUsesInRegionWith(outer, inner, task.getBody());
  }
  return calls.array(slots);
}

void Tasks::forEach(Value count, Value grain,
                    function_ref<void(Value)> buildUnit) {
  Type index = calls.getIndexType(), pointer = calls.getPointerType();
  auto task = func::FuncOp::create(
      calls.getLoc(), "ballast.task",
      calls.getFunctionType({index, index, pointer, pointer}, {}));
  task.setPrivate();
  task.setArgAttr(3, kCallAttr, calls.getUnitAttr());
  {
    OpBuilder::InsertionGuard restorePosition(calls);
    calls.setInsertionPointToStart(task.addEntryBlock());
    buildLoop(calls, task.getArgument(0), task.getArgument(1), 1, buildUnit);
    func::ReturnOp::create(calls);
  }
  Value context = passCaptures(task);
  auto address =
      func::ConstantOp::create(calls, task.getFunctionType(), task.getName());
  calls.call("ballastRunTasks", {}, {address, context, count, grain});
  auto [entry, isNew] = addresses.try_emplace(task);
  entry->second.push_back(address);
  if (!isNew)
    task.erase();
}

void Tasks::finish() {
  // The functions get their names last, since `SameBody` compares names too.
  for (auto [number, entry] : llvm::enumerate(addresses.takeVector())) {
    auto task = cast<func::FuncOp>(entry.first);
    task.setSymName("ballast.task." + std::to_string(number));
    calls.insertSymbol(task);
    for (func::ConstantOp address : entry.second)
      address.setValue(task.getSymName());
  }
}
