//===- Invocations.cpp - Calls of the embedder's kernels ------------------===//
//
// A model invokes thousands of kernels, so each gets as little code as can be.
// The kernel's name and all that the types say are in the manifest. The rest
// passes through words on the stack, as `ballastInvoke` describes:
//
//   %y = ballast.invoke_on_buffers "f"        words = {address of %x, its rows}
//       ins(%x : memref<?x4xf32>)        =>   ballastInvoke(%call, 0, words)
//       -> memref<8xf32>                      %y = the buffer at words[0]
//
//===----------------------------------------------------------------------===//

#include "Conversion/LoweringDialects.h"
#include "ConversionState.h"

using namespace mlir;
using namespace ballast;

static void appendWords(Value operand, SmallVectorImpl<Value> &words,
                        RuntimeCalls &calls) {
  Type word = calls.getI64Type();
  auto type = dyn_cast<MemRefType>(operand.getType());
  if (!type)
    return words.push_back(operand.getType().isInteger(1)
                               ? arith::ExtUIOp::create(calls, word, operand)
                               : operand);
  words.push_back(calls.addressOf(operand));
  for (int64_t dim : llvm::seq(type.getRank()))
    if (type.isDynamicDim(dim))
      words.push_back(calls.createOrFold<arith::IndexCastOp>(
          word, calls.createOrFold<memref::DimOp>(operand, dim)));
}

SmallVector<Value> ballast::lowerInvocation(InvokeOnBuffersOp op,
                                            int64_t position,
                                            RuntimeCalls &calls) {
  SmallVector<Value> given;
  for (Value operand : op->getOperands())
    appendWords(operand, given, calls);
  int64_t returned = 0;
  for (Type type : op.getResultTypes())
    returned += 1 + int64_t(cast<MemRefType>(type).getNumDynamicDims());
  Value words = calls.sharedWords(std::max<int64_t>(given.size(), returned));

  Type pointer = calls.getPointerType(), word = calls.getI64Type();
  int32_t next = 0;
  auto nextWord = [&]() -> Value {
    return LLVM::GEPOp::create(calls, pointer, word, words,
                               ArrayRef<LLVM::GEPArg>{next++});
  };
  for (Value value : given)
    LLVM::StoreOp::create(calls, value, nextWord());
  calls.callForStatus("ballastInvoke", {calls.index(position), words});

  next = 0;
  return llvm::map_to_vector(op.getResultTypes(), [&](Type result) {
    auto type = cast<MemRefType>(result);
    Value data = LLVM::LoadOp::create(calls, pointer, nextWord());
    SmallVector<Value> sizes(type.getNumDynamicDims());
    for (Value &size : sizes)
      size = arith::IndexCastOp::create(
          calls, calls.getIndexType(),
          LLVM::LoadOp::create(calls, word, nextWord()));
    return calls.asBuffer(data, type, sizes);
  });
}
