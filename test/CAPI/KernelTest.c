//===- KernelTest.c - Kernels and threads from C --------------------------===//
//
// Compiles a program that invokes a kernel, and supplies that kernel and the
// threads on which the program computes.
//
//===----------------------------------------------------------------------===//

#include "ballast/CAPI/Compiler.h"
#include "ballast/Runtime/Kernels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition)                                                      \
  if (!(condition)) {                                                          \
    fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                    \
    exit(1);                                                                   \
  }

static const char source[] =
    "ballast.parameter @runs : tensor<i64> = dense<0>\n"
    "func.func @main(%x: tensor<?xf32>, %least: f64) -> tensor<?xf32> {\n"
    "  %runs = ballast.get @runs : !ballast.ref<i64>\n"
    "  %old = ballast.read %runs : tensor<i64>\n"
    "  %new, %kept = ballast.invoke \"above\"\n"
    "      ins(%x, %least : tensor<?xf32>, f64) outs(%old : tensor<i64>)\n"
    "      -> tensor<i64>, tensor<?xf32>\n"
    "  ballast.inplace %runs = %new : tensor<i64>\n"
    "  %twice = arith.addf %kept, %kept : tensor<?xf32>\n"
    "  return %twice : tensor<?xf32>\n"
    "}\n";

enum { Count = 1 << 18 };

typedef struct Setting {
  BallastStore *store;
  bool usesStore, isMisaligned;
  void *allocated;
  int released, borrowed;
} Setting;

static void check(BallastStatus *status) {
  if (status)
    fprintf(stderr, "%s\n", ballastStatusMessage(status));
  EXPECT(!status)
}

static bool failsWith(BallastStatus *status, const char *words) {
  bool found = status && strstr(ballastStatusMessage(status), words);
  ballastStatusRelease(status);
  return found;
}

static void release(void *owner) {
  Setting *setting = owner;
  free(setting->allocated);
  ++setting->released;
}

static BallastStatus *above(void *context, const BallastOperand *operands,
                            int32_t operandCount,
                            BallastInvocation *invocation) {
  Setting *setting = context;
  EXPECT(operandCount == 3 && operands[0].kind == BallastOperandInput &&
         operands[1].kind == BallastOperandScalar &&
         operands[2].kind == BallastOperandOutput)
  const float *all = operands[0].value.data;
  int64_t size = operands[0].value.shape[0], kept = 0;
  float *data = setting->allocated = malloc(size * sizeof(float));
  for (int64_t index = 0; index < size; ++index)
    if (all[index] > *(const double *)operands[1].value.data)
      data[kept++] = all[index];
  ++*(int64_t *)operands[2].value.data;

  BallastTensor result = {BallastElementF32, 1, &kept,
                          (char *)data + setting->isMisaligned};
  BallastStatus *status =
      ballastInvocationAddResult(invocation, &result, release, setting);
  if (status || !setting->usesStore)
    return status;
  return ballastStoreRead(setting->store, "runs", &result);
}

static void runBackwards(void *context, int64_t ranges, BallastRange run,
                         void *work) {
  ++((Setting *)context)->borrowed;
  for (int64_t end = ranges; end > 0; --end)
    run(end - 1, end, work);
}

int main(void) {
  Setting setting = {0};
  BallastModule *module;
  BallastExecutable *executable;
  check(ballastStoreCreateHost(1, &setting.store));
  check(ballastModuleParse(source, strlen(source), "above.mlir", &module));
  check(ballastModuleRunPasses(module, "ballast-host-pipeline{in-place}"));
  check(ballastExecutableLoad(module, setting.store, &executable));
  ballastModuleRelease(module);

  static float numbers[Count];
  for (int index = 0; index < Count; ++index)
    numbers[index] = (float)index;
  int64_t size = Count;
  double least = 9;
  BallastTensor arguments[] = {{BallastElementF32, 1, &size, numbers},
                               {BallastElementF64, 0, NULL, &least}};
  BallastResults *results;
  EXPECT(failsWith(
      ballastExecutableCall(executable, "main", arguments, 2, &results),
      "invokes kernel 'above', which nobody has supplied"))

  BallastProgram *program = ballastExecutableProgram(executable);
  EXPECT(ballastProgramKernelCount(program) == 1)
  EXPECT(strcmp(ballastProgramKernelName(program, 0), "above") == 0)
  EXPECT(failsWith(ballastProgramSetKernel(program, "below", above, &setting),
                   "invokes no kernel 'below'"))
  check(ballastProgramSetKernel(program, "above", above, &setting));
  check(ballastProgramSetThreads(program, runBackwards, &setting));

  // The kernel's own memory is updated in place, and becomes the result.
  check(ballastExecutableCall(executable, "main", arguments, 2, &results));
  BallastTensor twice = ballastResultsGet(results, 0), runs;
  EXPECT(twice.data == setting.allocated && twice.shape[0] == Count - 10)
  for (int index = 0; index < Count - 10; ++index)
    EXPECT(((const float *)twice.data)[index] == 2 * numbers[index + 10])
  EXPECT(setting.borrowed == 1 && setting.released == 0)
  ballastResultsRelease(results);
  EXPECT(setting.released == 1)
  check(ballastStoreRead(setting.store, "runs", &runs));
  EXPECT(*(const int64_t *)runs.data == 1)

  setting.usesStore = true;
  EXPECT(failsWith(
      ballastExecutableCall(executable, "main", arguments, 2, &results),
      "above.mlir:5:17: kernel 'above' failed: a kernel cannot use the store"))
  EXPECT(setting.released == 2)

  setting.isMisaligned = true;
  EXPECT(failsWith(
      ballastExecutableCall(executable, "main", arguments, 2, &results),
      "result 0 is not aligned to the 4 bytes of its elements"))
  EXPECT(setting.released == 3)

  ballastExecutableRelease(executable);
  ballastStoreRelease(setting.store);
  return 0;
}
