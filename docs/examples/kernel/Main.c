//===- Main.c - An embedder's own kernel, and the calls of its program ----===//

#include "ballast/Runtime/Compiled.h"

#include <stdio.h>
#include <stdlib.h>

/// Upstream's descriptor of a `memref<?x?xf32, strided<[?, ?], offset: ?>>`.
typedef struct Matrix {
  float *allocated, *aligned;
  int64_t offset, sizes[2], strides[2];
} Matrix;

static float *at(const Matrix *matrix, int64_t row, int64_t column) {
  return matrix->aligned + matrix->offset + row * matrix->strides[0] +
         column * matrix->strides[1];
}

static const void *weightAddress;

// NOLINTBEGIN(readability-identifier-naming)
extern const char ballast_manifest[], ballast_initial_values[];
void ballast_entry_step(BallastCall *call);

/// A kernel for a `linalg` op. Ballast knows from the op what it writes.
void _mlir_ciface_multiply(const Matrix *a, const Matrix *b, const Matrix *c) {
  // NOLINTEND(readability-identifier-naming)
  printf("kernel: writes %s\n",
         at(c, 0, 0) == weightAddress ? "the parameter itself" : "a copy");
  for (int64_t i = 0; i < c->sizes[0]; ++i)
    for (int64_t j = 0; j < c->sizes[1]; ++j)
      for (int64_t k = 0; k < a->sizes[1]; ++k)
        *at(c, i, j) += *at(a, i, k) * *at(b, k, j);
}

/// A kernel for a reference says itself what it writes, and may fail the call.
void clip(BallastRef *ref, float limit, BallastCall *call) {
  if (limit < 0) {
    ballastCallFail(call, "clip", "the limit is negative");
    return;
  }
  float *data = ballastRefData(call, ref);
  if (!data || ballastRefRequire(call, ref) != 0)
    return;
  int64_t count = ballastRefSize(call, ref, 0) * ballastRefSize(call, ref, 1);
  ballastMarkBytes(call, ref, data, count * (int64_t)sizeof(float));
  for (int64_t i = 0; i < count; ++i)
    data[i] = data[i] < limit ? data[i] : limit;
}

static void check(BallastStatus *status) {
  if (!status)
    return;
  fprintf(stderr, "error: %s\n", ballastStatusMessage(status));
  exit(1);
}

static void step(BallastProgram *program, float limit, bool keep) {
  float x[] = {1, 2, 3, 4};
  int64_t shape[] = {2, 2};
  BallastTensor arguments[] = {{BallastElementF32, 2, shape, x},
                               {BallastElementF32, 0, NULL, &limit},
                               {BallastElementBool, 0, NULL, &keep}};
  BallastResults *results = NULL;
  BallastStatus *status = ballastProgramCall(
      program, "step", ballast_entry_step, arguments, 3, &results);
  if (status) {
    printf("failed: %s\n", ballastStatusMessage(status));
    ballastStatusRelease(status);
    return;
  }
  const float *w = ballastResultsGet(results, 0).data;
  printf("w: %g %g %g %g\n", w[0], w[1], w[2], w[3]);
  ballastResultsRelease(results);
}

int main(void) {
  BallastStore *store = NULL;
  BallastProgram *program = NULL;
  check(ballastStoreCreateHost(0, &store));
  check(ballastProgramLoad(store, ballast_manifest, ballast_initial_values,
                           &program));
  BallastTensor weight;
  check(ballastStoreRead(store, "w", &weight));
  weightAddress = weight.data;

  step(program, 20, true);
  step(program, 20, false);
  step(program, -1, true);
  check(ballastStoreRestore(store, "before"));
  step(program, 40, true);
  ballastProgramRelease(program);
  ballastStoreRelease(store);
  return 0;
}
