//===- Copies.cpp - The copies in a bufferized program --------------------===//

#include "Copies.h"

#include "ballast/IR/Dialect.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace ballast;

using Copies = SmallVector<Copy, 1>;

/// The buffer that `element` is loaded from, or null.
static Value findLoadedBuffer(Value element) {
  auto load = element.getDefiningOp<memref::LoadOp>();
  return load ? load.getMemRef() : Value();
}

/// One copy for each output of `op` that receives another buffer's elements
/// unchanged.
static Copies findCopiedOutputs(linalg::LinalgOp op) {
  Copies copies;
  if (!op.hasPureBufferSemantics())
    return copies;
  for (OpOperand &output : op.getDpsInitsMutable()) {
    Value element = op.getMatchingYieldValue(&output)->get();
    Value source = findLoadedBuffer(element);
    for (OpOperand *input : op.getDpsInputOperands())
      if (isa<MemRefType>(input->get().getType()) &&
          op.getMatchingBlockArgument(input) == element)
        source = input->get();
    if (source)
      copies.push_back({output.get(), source, output.get()});
  }
  return copies;
}

Copies ballast::findCopies(Operation *op) {
  return llvm::TypeSwitch<Operation *, Copies>(op)
      .Case([](memref::CopyOp copy) {
        return Copies{{copy.getTarget(), copy.getSource(), copy.getTarget()}};
      })
      .Case([](bufferization::CloneOp copy) {
        return Copies{{copy.getInput(), copy.getInput(), copy.getOutput()}};
      })
      .Case([](LoadOp load) {
        return Copies{{load.getBuffer(), load.getRef(), load.getBuffer()}};
      })
      .Case([](StoreOp store) {
        return Copies{{store.getBuffer(), store.getBuffer(), store.getRef()}};
      })
      .Case([](PeekIntoOp peek) {
        return Copies{{peek.getBuffer(), Value(), peek.getBuffer()}};
      })
      .Case([](memref::StoreOp store) {
        Value source = findLoadedBuffer(store.getValue());
        return source ? Copies{{store.getValue(), source, store.getMemRef()}}
                      : Copies();
      })
      .Case<linalg::LinalgOp>(findCopiedOutputs)
      .Default(Copies());
}
