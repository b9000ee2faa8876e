//===- Cast.h - Converting elements on the host -------------------*- C -*-===//

#ifndef BALLAST_RUNTIME_CAST_H
#define BALLAST_RUNTIME_CAST_H

#include "ballast/Runtime/Tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/// False from a complex type to a real one, which would lose a part.
BALLAST_EXPORT bool ballastCanCast(BallastElement from, BallastElement to);

/// Converts `count` elements to the bits that PyTorch's `Tensor.to` gives on a
/// CPU. The ranges are disjoint, at any alignment, and the cast is possible.
BALLAST_EXPORT void ballastCast(BallastElement from, const void *source,
                                BallastElement to, void *target, int64_t count);

#ifdef __cplusplus
}
#endif

#endif // BALLAST_RUNTIME_CAST_H
