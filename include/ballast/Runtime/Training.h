//===- Training.h - An optimizer outside Ballast ------------------*- C -*-===//

#ifndef BALLAST_RUNTIME_TRAINING_H
#define BALLAST_RUNTIME_TRAINING_H

#include "ballast/Runtime/Store.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Reports an optimizer's step: the embedder has written all of each trainable
/// parameter. For many small ones, that costs far less than a
/// `ballastStoreMarkWritten` for each.
BALLAST_EXPORT void ballastStoreMarkTrained(BallastStore *store);

#ifdef __cplusplus
}
#endif

#endif // BALLAST_RUNTIME_TRAINING_H
