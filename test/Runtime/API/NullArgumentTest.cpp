//===- NullArgumentTest.cpp - Null pointers at the C interface ------------===//

#include "Runtime/API/Internal.h"
#include "ballast/Runtime/Access.h"
#include "ballast/Runtime/Batch.h"
#include "ballast/Runtime/Cuda.h"
#include "ballast/Runtime/DLPack.h"
#include "ballast/Runtime/Declare.h"
#include "ballast/Runtime/Hooks.h"
#include "ballast/Runtime/Kernels.h"
#include "ballast/Runtime/Load.h"
#include "ballast/Runtime/MemoryReport.h"
#include "ballast/Runtime/Ranks.h"
#include "ballast/Runtime/Snapshot.h"

#include "test/Runtime/Harness.h"
#include "test/Runtime/Nulls.h"

using namespace ballast::test;

namespace {

TEST(NullArgument, EachFunctionWithAStatusRefusesThoseItNeeds) {
  EXPECT_REFUSES_NULL(ballastStoreCreateHost, 1);
  EXPECT_REFUSES_NULL(ballastStoreCreateCuda, 1);
  EXPECT_REFUSES_NULL(ballastStoreCreateCudaForRank, 2);
  EXPECT_REFUSES_NULL(ballastStoreJoin, 0, 1);
  EXPECT_REFUSES_NULL(ballastStoreRestoreInto, 0, 1, 2);
  EXPECT_REFUSES_NULL(ballastRedistribute, 0, 4, 6);
  EXPECT_REFUSES_NULL(ballastStoreDeclare, 0);
  EXPECT_REFUSES_NULL(ballastStoreWrite, 0, 1, 2);
  EXPECT_REFUSES_NULL(ballastStoreRead, 0, 1, 2);
  EXPECT_REFUSES_NULL(ballastStoreBind, 0, 1, 2);
  EXPECT_REFUSES_NULL(ballastStoreMarkWritten, 0, 1);
  EXPECT_REFUSES_NULL(ballastStoreReleaseParameters, 0);
  EXPECT_REFUSES_NULL(ballastStoreBackup, 0, 1);
  EXPECT_REFUSES_NULL(ballastStoreRestore, 0, 1);
  EXPECT_REFUSES_NULL(ballastStoreCopy, 0, 1, 2);
  EXPECT_REFUSES_NULL(ballastStoreDrop, 0, 1);
  EXPECT_REFUSES_NULL(ballastStorePeek, 0, 1, 2, 3);
  EXPECT_REFUSES_NULL(ballastStoreSetTagBudget, 0);
  EXPECT_REFUSES_NULL(ballastStoreSetTagFolder, 0);
  EXPECT_REFUSES_NULL(ballastStoreTrace, 0);
  EXPECT_REFUSES_NULL(ballastStoreSwap, 0, 1, 2);
  EXPECT_REFUSES_NULL(ballastStoreFindRows, 0, 1, 2, 4);
  EXPECT_REFUSES_NULL(ballastStoreReadRows, 0, 1, 2, 4);
  EXPECT_REFUSES_NULL(ballastStoreWriteRows, 0, 1, 2, 4);
  EXPECT_REFUSES_NULL(ballastStoreUseCudaStream, 0);
  EXPECT_REFUSES_NULL(ballastStoreUseOwnCudaStream, 0);
  EXPECT_REFUSES_NULL(ballastStoreLoad, 0, 2, 4);
  EXPECT_REFUSES_NULL(ballastStoreRehearseLoad, 0, 1, 3);
  EXPECT_REFUSES_NULL(ballastStoreInvalidate, 0, 1);
  EXPECT_REFUSES_NULL(ballastStoreDescribe, 0, 1, 2);
  EXPECT_REFUSES_NULL(ballastStoreBindToFile, 0, 1, 2, 3);
  EXPECT_REFUSES_NULL(ballastStoreUnbind, 0, 1, 2);
  EXPECT_REFUSES_NULL(ballastStoreKeep, 2);
  EXPECT_REFUSES_NULL(ballastProgramSetKernel, 0, 1);
  EXPECT_REFUSES_NULL(ballastProgramSetThreads, 0);
  EXPECT_REFUSES_NULL(ballastProgramLoad, 0, 1, 3);
  EXPECT_REFUSES_NULL(ballastProgramCall, 0, 1, 3, 5);
  EXPECT_REFUSES_NULL(ballastProgramCallDLPack, 0, 1, 3, 5);
  EXPECT_REFUSES_NULL(ballastStoreWriteDLPack, 0, 1);
  EXPECT_REFUSES_NULL(ballastStoreBindDLPack, 0, 1);
  EXPECT_REFUSES_NULL(ballastStoreReadDLPack, 0, 1, 3);
  EXPECT_REFUSES_NULL(ballastStorePeekDLPack, 0, 1, 2, 4);
  EXPECT_REFUSES_NULL(ballastResultsGetDLPack, 0, 2);
  EXPECT_REFUSES_NULL(ballastStoreAddHook, 0, 1, 3, 5);
  EXPECT_REFUSES_NULL(ballastHookTakeFailure, 0);
  EXPECT_REFUSES_NULL(ballastStoreBindKeys, 0, 1, 2);
  EXPECT_REFUSES_NULL(ballastKeyBindingRow, 0, 1, 2);
  EXPECT_REFUSES_NULL(ballastKeyBindingKey, 0, 2);
  EXPECT_REFUSES_NULL(ballastKeysParse, 0, 2);
  EXPECT_REFUSES_NULL(ballastKeysFormat, 0, 1);
  EXPECT_REFUSES_NULL(ballastStoreReportMemory, 0, 1);
  EXPECT_REFUSES_NULL(ballastMemoryReportFormat, 0, 1);
  EXPECT_REFUSES_NULL(ballastMoverCreate, 0, 2);
  EXPECT_REFUSES_NULL(ballastMoverReserve, 0, 1);
  EXPECT_REFUSES_NULL(ballastMoverMove, 0, 1, 3);
  EXPECT_REFUSES_NULL(ballastMoverUseOnStream, 0, 1);
  EXPECT_REFUSES_NULL(ballastMoverGiveBack, 0);
  EXPECT_REFUSES_NULL(ballastMoverKeep, 0, 1, 2, 3);
  EXPECT_REFUSES_NULL(ballastKeptTensorUseOnStream, 0);
  EXPECT_REFUSES_NULL(ballastStoreSnapshot, 0, 3);
  EXPECT_REFUSES_NULL(ballastSnapshotRead, 0, 4);
}

TEST(NullArgument, TheStatusNamesItAndNothingIsMadeOrKept) {
  Harness harness(Target::Host, Module{});
  BallastProgram *program = harness.program;
  EXPECT_EQ(
      messageOf(ballastProgramLoad(harness.store, nullptr, nullptr, &program)),
      "ballastProgramLoad was given null for 'manifest'");
  EXPECT_EQ(program, nullptr);

  int releases = 0;
  auto release = [](void *count) { ++*static_cast<int *>(count); };
  EXPECT_EQ(messageOf(ballastStoreKeep(nullptr, &releases, release)),
            "ballastStoreKeep was given null for 'store'");
  EXPECT_EQ(releases, 1);
}

} // namespace
