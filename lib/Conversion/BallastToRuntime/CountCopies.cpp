//===- CountCopies.cpp - A program counts the bytes that it copies --------===//
//
// `ballast-count-copies` instruments a bufferized program, so that tests and
// benchmarks can measure how much it copies. Before each op that copies, it
// adds the size to an exported counter:
//
//   memref.copy %a, %b : memref<4xf32> to memref<4xf32>
//     =>
//   %counter = memref.get_global @ballast_copied_bytes : memref<i64>
//   memref.atomic_rmw addi %c16, %counter[]
//   memref.copy %a, %b : memref<4xf32> to memref<4xf32>
//
// Counting at run time takes loops, branches and dynamic sizes into account.
//
//===----------------------------------------------------------------------===//

#include "Boundary.h"
#include "Conversion/LoweringDialects.h"
#include "RuntimeCalls.h"
#include "Transforms/Bufferize/Explain/Copies.h"
#include "ballast/Conversion/Passes.h"

namespace ballast {
#define GEN_PASS_DEF_COUNTCOPIES
#include "ballast/Conversion/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

namespace {
struct CountCopiesPass : ballast::impl::CountCopiesBase<CountCopiesPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    RuntimeCalls builder(module);
    if (!builder.claim(kCopiedBytesSymbol))
      return signalPassFailure();
    IntegerType i64 = builder.getI64Type();
    auto type = MemRefType::get({}, i64);
    builder.setInsertionPointToStart(module.getBody());
    memref::GlobalOp::create(
        builder, kCopiedBytesSymbol, /*sym_visibility=*/StringAttr(), type,
        builder.getZeroAttr(RankedTensorType::get({}, i64)),
        /*constant=*/false, /*alignment=*/IntegerAttr());

    module.walk([&](Operation *op) {
      for (const Copy &copy : findCopies(op)) {
        Value copied = copy.measure;
        // Copies of unknown rank have no lowering, and are refused later.
        if (isa<UnrankedMemRefType>(copied.getType()))
          continue;
        builder.moveTo(op);
        Value bytes = isa<MemRefType>(copied.getType())
                          ? builder.bytesOf(copied)
                          : builder.index(getElementBytes(copied.getType()));
        bytes = builder.createOrFold<arith::IndexCastOp>(i64, bytes);
        memref::AtomicRMWOp::create(
            builder, arith::AtomicRMWKind::addi, bytes,
            memref::GetGlobalOp::create(builder, type, kCopiedBytesSymbol),
            ValueRange());
      }
    });
  }
};
} // namespace
