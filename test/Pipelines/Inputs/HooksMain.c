//===- HooksMain.c - Prints the events of a compiled module ---------------===//

#include "ballast/Runtime/Hooks.h"
#include "ballast/Runtime/Program.h"

#include <stdio.h>
#include <stdlib.h>

// NOLINTBEGIN(readability-identifier-naming)
extern const char ballast_manifest[];
extern const char ballast_initial_values[];
void ballast_entry_main(BallastCall *call);
// NOLINTEND(readability-identifier-naming)

static void check(BallastStatus *status) {
  if (!status)
    return;
  fprintf(stderr, "%s\n", ballastStatusMessage(status));
  exit(1);
}

static BallastStatus *print(void *context, const BallastEvent *event) {
  static const char *const kinds[] = {[BallastEventAllocate] = "allocate",
                                      [BallastEventFree] = "free",
                                      [BallastEventTransfer] = "transfer",
                                      [BallastEventSynchronize] = "wait"};
  // The test compares these with CUDA's, which makes no copy within the host.
  bool *isCuda = context;
  if (*isCuda && event->kind == BallastEventTransfer && !event->stream)
    return NULL;
  printf("%s %lld %s %s %s\n", kinds[event->kind], (long long)event->bytes,
         event->operation, event->tag ? event->tag : "-", event->location);
  return NULL;
}

/// The argument, if any, is a CUDA runtime.
int main(int argc, char **argv) {
  BallastStore *store;
  BallastHook *hook;
  BallastProgram *program;
  BallastResults *results;
  bool isCuda = argc > 1;
  check(isCuda ? ballastStoreCreateCuda(argv[1], &store)
               : ballastStoreCreateHost(1, &store));
  check(ballastStoreAddHook(store, "print", BallastEventAll, print, &isCuda,
                            &hook));
  check(ballastProgramLoad(store, ballast_manifest, ballast_initial_values,
                           &program));
  check(ballastProgramCall(program, "main", ballast_entry_main, NULL, 0,
                           &results));
  ballastResultsRelease(results);
  ballastProgramRelease(program);
  ballastStoreRelease(store);
  check(ballastHookRemove(hook));
  return 0;
}
