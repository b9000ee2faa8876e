//===- CudaCalls.cpp - Building calls of the CUDA runtime -----------------===//

#include "CudaCalls.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace ballast;

/// `cudaMemcpyDefault`: the addresses tell the direction.
static constexpr int kMemcpyDefault = 4;

void ballast::callCuda(RuntimeCalls &calls, StringRef name,
                       ValueRange operands) {
  Value status = calls.callC(name, calls.getI32Type(), operands);
  calls.callForStatus("ballastCudaCheck", {status, calls.text(name)});
}

Value ballast::getComputeStream(RuntimeCalls &calls) {
  return calls.call("ballastCudaComputeStream", calls.getPointerType());
}

void ballast::queueCopy(RuntimeCalls &calls, Value target, Value source,
                        Value bytes, Value stream) {
  Value kind = arith::ConstantIntOp::create(calls, kMemcpyDefault, 32);
  callCuda(calls, "cudaMemcpyAsync", {target, source, bytes, kind, stream});
}

static func::FuncOp
buildFunction(RuntimeCalls &calls, StringRef name,
              function_ref<void(RuntimeCalls &)> buildBody) {
  OpBuilder::InsertionGuard restorePosition(calls);
  Location before = calls.getLoc();
  calls.setLoc(calls.getUnknownLoc());
  auto function = func::FuncOp::create(
      calls.getLoc(), name, calls.getFunctionType(calls.getPointerType(), {}));
  function.setPrivate();
  function.setArgAttr(0, kCallAttr, calls.getUnitAttr());
  calls.insertSymbol(function);
  calls.setInsertionPointToStart(function.addEntryBlock());

  buildBody(calls);
  func::ReturnOp::create(calls);
  calls.setLoc(before);
  return function;
}

static void issue(RuntimeCalls &calls) {
  Type pointer = calls.getPointerType(), i64 = calls.getI64Type();
  Value stream = calls.call("ballastCudaCopyStream", pointer);
  Value event = calls.call("ballastCudaEvent", pointer);
  callCuda(calls, "cudaEventRecord", {event, getComputeStream(calls)});
  Value noFlags = arith::ConstantIntOp::create(calls, 0, 32);
  callCuda(calls, "cudaStreamWaitEvent", {stream, event, noFlags});

  Value count = calls.call("ballastTransferCount", calls.getIndexType());
  Value transfers = calls.call("ballastTransfers", pointer);
  auto loop = scf::ForOp::create(calls, calls.index(0), count, calls.index(1));
  calls.setInsertionPointToStart(loop.getBody());
  auto transferType = LLVM::LLVMStructType::getLiteral(calls.getContext(),
                                                       {pointer, pointer, i64});
  Value position =
      arith::IndexCastOp::create(calls, i64, loop.getInductionVar());
  auto field = [&](int32_t number) -> Value {
    return LLVM::LoadOp::create(
        calls, transferType.getBody()[number],
        LLVM::GEPOp::create(calls, pointer, transferType, transfers,
                            ArrayRef<LLVM::GEPArg>{position, number}));
  };
  Value target = field(0), source = field(1);
  Value bytes =
      arith::IndexCastOp::create(calls, calls.getIndexType(), field(2));
  queueCopy(calls, target, source, bytes, stream);

  calls.setInsertionPointAfter(loop);
  calls.callForStatus("ballastStartTransfers");
}

/// The one wait of an op. It also orders later compute after the copies.
static void wait(RuntimeCalls &calls) {
  callCuda(calls, "cudaStreamSynchronize",
           calls.call("ballastCudaCopyStream", calls.getPointerType()));
  calls.callForStatus("ballastFinishTransfers");
}

func::FuncOp ballast::buildIssueFunction(RuntimeCalls &calls) {
  return buildFunction(calls, "ballast.issue", issue);
}

func::FuncOp ballast::buildWaitFunction(RuntimeCalls &calls) {
  return buildFunction(calls, "ballast.wait", wait);
}
