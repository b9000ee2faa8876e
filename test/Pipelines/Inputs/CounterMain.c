//===- CounterMain.c - Calls a module that was compiled ahead of time -----===//

#include "ballast/Runtime/Program.h"

#include <stdio.h>

// NOLINTBEGIN(readability-identifier-naming)
extern const char ballast_manifest[];
extern const char ballast_initial_values[];
void ballast_entry_increment(BallastCall *call);
// NOLINTEND(readability-identifier-naming)

static bool succeeded(BallastStatus *status) {
  if (!status)
    return true;
  printf("failed: %s\n", ballastStatusMessage(status));
  ballastStatusRelease(status);
  return false;
}

static void increment(BallastProgram *program, int64_t index) {
  BallastTensor argument = {BallastElementI64, 0, NULL, &index};
  BallastResults *results = NULL;
  if (!succeeded(ballastProgramCall(program, "increment",
                                    ballast_entry_increment, &argument, 1,
                                    &results)))
    return;
  const int32_t *counts = ballastResultsGet(results, 0).data;
  printf("counts: %d %d\n", counts[0], counts[1]);
  ballastResultsRelease(results);
}

int main(void) {
  BallastStore *store = NULL;
  BallastProgram *program = NULL;
  if (!succeeded(ballastStoreCreateHost(1, &store)) ||
      !succeeded(ballastProgramLoad(store, ballast_manifest,
                                    ballast_initial_values, &program)))
    return 1;
  increment(program, 1);
  increment(program, 2);
  if (succeeded(ballastStoreRestore(store, "before")))
    increment(program, 0);
  ballastProgramRelease(program);
  ballastStoreRelease(store);
  return 0;
}
