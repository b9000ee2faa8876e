//===- Yields.h - What One-Shot Bufferize assumes of yielded tensors -*- C++
//-*-===//

#ifndef BALLAST_LIB_TRANSFORMS_YIELDS_H
#define BALLAST_LIB_TRANSFORMS_YIELDS_H

#include "ballast/Analysis/ParameterEffects.h"

namespace mlir::bufferization {
class OneShotAnalysisState;
} // namespace mlir::bufferization

namespace ballast {

/// One-Shot Bufferize takes each argument of a loop's body, and each result of
/// a call, to be a writable buffer of its own. It does not make that so when
/// one tensor is yielded twice, when a constant is, or on the back edge of an
/// `scf.while`. This inserts the missing copies, after it has inserted its own.
void separateYieldedBuffers(
    mlir::ModuleOp module, const ParameterEffects &effects,
    const mlir::bufferization::OneShotAnalysisState &state);

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_YIELDS_H
