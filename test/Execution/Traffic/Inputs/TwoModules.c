// Loads two compiled modules into one store, and calls them in turn.

#include "ballast/Runtime/Program.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void check(BallastStatus *status) {
  if (status) {
    puts(ballastStatusMessage(status));
    exit(1);
  }
}

static void run(BallastStore *store, const char *path, const char *name) {
  void *module = dlopen(path, RTLD_NOW);
  if (!module) {
    puts(dlerror());
    exit(1);
  }
  char symbol[64];
  snprintf(symbol, sizeof(symbol), "ballast_entry_%s", name);
  BallastProgram *program;
  BallastResults *results;
  check(ballastProgramLoad(store, dlsym(module, "ballast_manifest"),
                           dlsym(module, "ballast_initial_values"), &program));
  check(ballastProgramCall(program, name, (BallastEntry)dlsym(module, symbol),
                           NULL, 0, &results));
  BallastTensor w;
  check(ballastStoreRead(store, "w", &w));
  printf("%s: w[0] = %g, restored %lld\n", name, *(const float *)w.data,
         (long long)ballastStoreStats(store).restoreBytes);
  ballastResultsRelease(results);
  ballastProgramRelease(program);
}

int main(int argc, char **argv) {
  BallastStore *store;
  check(ballastStoreCreateHost(0, &store));
  run(store, argv[1], "save");
  run(store, argv[2], "train");
  run(store, argv[1], "undo");
  run(store, argv[1], "undo");
  ballastStoreRelease(store);
}
