//===- store.c - The store from C, with no compiler -----------------------===//
//
// Keeps a snapshot of weights that the program itself owns, undoes a bad step,
// and shows what that cost and who holds the memory.
//
//===----------------------------------------------------------------------===//

#include "ballast/Runtime/Declare.h"
#include "ballast/Runtime/Hooks.h"
#include "ballast/Runtime/MemoryReport.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { Rows = 1024, Columns = 256 };
static float weights[Rows][Columns];

static void check(BallastStatus *status) {
  if (!status)
    return;
  fprintf(stderr, "error: %s\n", ballastStatusMessage(status));
  ballastStatusRelease(status);
  exit(1);
}

static BallastStatus *printTransfer(void *file, const BallastEvent *event) {
  if (fprintf(file, "%s moves %" PRId64 " bytes\n", event->operation,
              event->bytes) < 0)
    return ballastStatusCreate("cannot write the log");
  return NULL;
}

static void train(BallastStore *store, float value) {
  weights[0][0] = value;
  check(ballastStoreMarkWritten(store, "w", 0, sizeof(float)));
}

static void printBuffers(BallastStore *store) {
  BallastMemoryReport *report;
  check(ballastStoreReportMemory(store, &report));
  for (int64_t index = 0; index < ballastMemoryReportCount(report); ++index) {
    BallastBufferInfo buffer = ballastMemoryReportBuffer(report, index);
    if (!buffer.parameter)
      continue;
    printf("%7" PRId64 " bytes of %s", buffer.bytes, buffer.parameter);
    for (int32_t tag = 0; tag < buffer.tagCount; ++tag)
      printf(" @%s", buffer.tags[tag]);
    printf(" from %s\n", buffer.location);
  }
  ballastMemoryReportRelease(report);
}

int main(void) {
  BallastStore *store;
  check(ballastStoreCreateHost(0, &store));

  const int64_t shape[] = {Rows, Columns};
  BallastParameterDeclaration parameter = {.name = "w",
                                           .element = BallastElementF32,
                                           .rank = 2,
                                           .shape = shape,
                                           .location = BALLAST_HERE};
  BallastTagDeclaration tags[] = {{.name = "start"}, {.name = "good"}};
  check(ballastStoreDeclare(store, &parameter, 1, tags, 2));
  BallastTensor tensor = {BallastElementF32, 2, shape, weights};
  check(ballastStoreBind(store, "w", &tensor, /*reportsWrites=*/true));

  BallastHook *hook;
  check(ballastStoreAddHook(store, "log", BallastEventTransfer, printTransfer,
                            stdout, &hook));

  check(ballastStoreBackup(store, "start"));
  train(store, 1);
  check(ballastStoreBackup(store, "good"));
  train(store, 1000);
  check(ballastStoreRestore(store, "good"));
  printf("w[0][0] is %g\n", weights[0][0]);

  printBuffers(store);
  check(ballastHookRemove(hook));
  ballastStoreRelease(store);
  return 0;
}
