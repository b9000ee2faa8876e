//===- PlaceTensors.cpp - Deciding which buffer each tensor is in ---------===//
//
// `ballast-place-tensors` lets an update compute in its parameter's own buffer,
// and inserts a copy wherever that would give a wrong result:
//
//   %old = ballast.read %w             %b = ballast.buffer %w
//   %new = sub ins(%old, %g)      =>   ballast.mark_written %b of %w
//       outs(%empty)                   %t = to_tensor %b restrict writable
//   ballast.inplace %w = %new          %new = sub ins(%t, %g) outs(%t)
//                                      materialize_in_destination %new in %b
//
// It takes three steps. They are one pass because the program is not right
// between them: until the last, a tensor may change while it is still needed.
//
// 1. Reads and writes become loans: tensors that lie in the buffer behind a
//    reference (Lend/Lend.cpp). The accesses that remain become copies by the
//    runtime (Lend/CopyAccesses.cpp).
// 2. A copy is inserted wherever an op on tensors must not write its operand's
//    buffer (InPlace/InPlace.cpp).
// 3. A copy is inserted wherever a tensor is needed after the buffer that it
//    borrows has changed (Lend/EndangeredValues.cpp).
//
// Each copy carries its reason, for `ballast-explain-copies`.
//
//===----------------------------------------------------------------------===//

#include "PrepareTensors.h"
#include "Transforms/Bufferize/InPlace/InPlace.h"
#include "Transforms/Bufferize/Lend/FunctionLoans.h"
#include "Transforms/TensorDialects.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace ballast {
#define GEN_PASS_DEF_PLACETENSORS
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

/// The groups of `aliases` in which a `ballast.swap` may exchange buffers.
static DenseSet<unsigned> findSwappedGroups(ModuleOp module,
                                            const Aliases &aliases) {
  DenseSet<unsigned> groups;
  module.walk([&](SwapOp swap) {
    for (Value ref : swap->getOperands())
      if (aliases.knows(ref))
        groups.insert(aliases.getPlace(ref).group);
  });
  return groups;
}

namespace {
struct PlaceTensorsPass : ballast::impl::PlaceTensorsBase<PlaceTensorsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(verifyPrepared(module)))
      return signalPassFailure();
    splitVariables(module);
    ParameterEffects effects(module);
    Aliases aliases(module, effects);
    DenseSet<unsigned> swapped = findSwappedGroups(module, aliases);
    std::deque<FunctionLoans> loans;
    for (auto function : module.getOps<FunctionOpInterface>())
      loans.emplace_back(function, aliases, swapped, effects);
    copyAccessesThroughBuffers(module, /*bufferizesNext=*/true,
                               /*keepSwaps=*/true);

    BufferUses uses;
    if (failed(copyOnConflict(module, uses)))
      return signalPassFailure();
    for (FunctionLoans &each : loans)
      each.copyEndangeredValues(uses);
  }
};
} // namespace
