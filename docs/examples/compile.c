//===- compile.c - Compiling a program from C, and calling it -------------===//

#include "ballast/CAPI/Compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char source[] =
    "ballast.parameter @total : tensor<f32> = dense<0.0>\n"
    "func.func @add(%x: tensor<f32>) -> tensor<f32> {\n"
    "  %total = ballast.get @total : !ballast.ref<f32>\n"
    "  %old = ballast.read %total : tensor<f32>\n"
    "  %new = arith.addf %old, %x : tensor<f32>\n"
    "  ballast.inplace %total = %new : tensor<f32>\n"
    "  return %new : tensor<f32>\n"
    "}\n";

static void check(BallastStatus *status) {
  if (!status)
    return;
  fprintf(stderr, "error: %s\n", ballastStatusMessage(status));
  exit(1);
}

int main(void) {
  BallastModule *module = NULL;
  BallastStore *store = NULL;
  BallastExecutable *executable = NULL;
  check(ballastModuleParse(source, strlen(source), "add.mlir", &module));
  check(ballastModuleRunPasses(module, "ballast-host-pipeline"));
  check(ballastStoreCreateHost(0, &store));
  check(ballastExecutableLoad(module, store, &executable));
  ballastModuleRelease(module);

  for (int call = 0; call < 2; ++call) {
    float x = 1.5F;
    BallastTensor argument = {BallastElementF32, 0, NULL, &x};
    BallastResults *results = NULL;
    check(ballastExecutableCall(executable, "add", &argument, 1, &results));
    printf("total: %g\n", *(const float *)ballastResultsGet(results, 0).data);
    ballastResultsRelease(results);
  }
  ballastExecutableRelease(executable);
  ballastStoreRelease(store);
  return 0;
}
