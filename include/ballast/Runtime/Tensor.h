//===- Tensor.h - Tensors at the runtime's boundary ---------------*- C -*-===//

#ifndef BALLAST_RUNTIME_TENSOR_H
#define BALLAST_RUNTIME_TENSOR_H

#include "ballast/Runtime/Status.h"

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Element types. The values are stable; new ones are appended.
typedef enum BallastElement {
  BallastElementBool,
  BallastElementI8,
  BallastElementU8,
  BallastElementI16,
  BallastElementU16,
  BallastElementI32,
  BallastElementU32,
  BallastElementI64,
  BallastElementU64,
  BallastElementF8E4M3,
  BallastElementF8E5M2,
  BallastElementF8E8M0,
  BallastElementF16,
  BallastElementBF16,
  BallastElementF32,
  BallastElementF64,
  BallastElementC64,
  BallastElementC128,
  BallastElementF8E4M3FNUZ,
  BallastElementF8E5M2FNUZ,
  /// In memory, each of these three is in the low bits of a byte of its own.
  BallastElementF4,
  BallastElementF6E2M3,
  BallastElementF6E3M2,
  BallastElementC32,
} BallastElement;

/// The name in safetensors' spelling: "F32", "BOOL", "F8_E4M3".
BALLAST_EXPORT const char *ballastElementName(BallastElement element);
/// The inverse of `ballastElementName`. Returns false for an unknown name.
BALLAST_EXPORT bool ballastElementFromName(const char *name,
                                           BallastElement *element);
BALLAST_EXPORT int64_t ballastElementBytes(BallastElement element);

/// Dense row-major elements that someone else owns. A scalar has rank 0.
typedef struct BallastTensor {
  BallastElement element;
  int32_t rank;
  const int64_t *shape;
  void *data;
} BallastTensor;

#ifdef __cplusplus
}
#endif

#endif // BALLAST_RUNTIME_TENSOR_H
