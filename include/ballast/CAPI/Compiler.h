//===- Compiler.h - The compiler from C ---------------------------*- C -*-===//
//
// These functions are in libBallastCompiler.so, and need none of MLIR's
// headers. Any thread may call them. Modules share nothing, so different ones
// compile in parallel; the functions of one module run one at a time.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_CAPI_COMPILER_H
#define BALLAST_CAPI_COMPILER_H

#include "ballast/Runtime/DLPack.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/// A program's IR.
typedef struct BallastModule BallastModule;
/// Machine code that is loaded into a store. Calls on one store run one at a
/// time.
typedef struct BallastExecutable BallastExecutable;

/// Parses and verifies text or bytecode. Locations use `name` as the file name;
/// it may be null.
BALLAST_EXPORT BallastStatus *ballastModuleParse(const void *source,
                                                 size_t bytes, const char *name,
                                                 BallastModule **module);
BALLAST_EXPORT void ballastModuleRelease(BallastModule *module);

/// Runs passes, spelled as for `mlir-opt --pass-pipeline` but without the outer
/// `builtin.module(...)`: "ballast-functionalize,canonicalize". On failure, the
/// status has the first error and its notes, and the module is unchanged.
BALLAST_EXPORT BallastStatus *ballastModuleRunPasses(BallastModule *module,
                                                     const char *passes);

/// A callback that receives output, in one or more pieces.
typedef void (*BallastWriter)(void *context, const char *data, size_t bytes);

/// Writes the warnings and remarks of the last passes that ran, one to a line.
BALLAST_EXPORT void ballastModuleWriteRemarks(BallastModule *module,
                                              BallastWriter writer,
                                              void *context);

/// What `ballastModuleWrite` produces. The numeric values will not change.
typedef enum BallastFormat {
  BallastFormatText,
  BallastFormatBytecode,
  /// Position-independent code for this machine, of a module that has been
  /// through `ballast-host-pipeline` or `ballast-cuda-pipeline`.
  BallastFormatObject,
} BallastFormat;

/// Passes the module to `writer` in `format`. On failure nothing is written.
BALLAST_EXPORT BallastStatus *ballastModuleWrite(BallastModule *module,
                                                 BallastFormat format,
                                                 BallastWriter writer,
                                                 void *context);

/// Compiles a module that has been through the pipeline for the store's device,
/// and declares its parameters and tags there. The module and the store may be
/// released before the executable.
BALLAST_EXPORT BallastStatus *
ballastExecutableLoad(BallastModule *module, BallastStore *store,
                      BallastExecutable **executable);
BALLAST_EXPORT void ballastExecutableRelease(BallastExecutable *executable);

/// Calls the public function `function`. Arguments and results are as for
/// `ballastProgramCall`.
BALLAST_EXPORT BallastStatus *
ballastExecutableCall(BallastExecutable *executable, const char *function,
                      const BallastTensor *arguments, int32_t argumentCount,
                      BallastResults **results);

/// The same with DLPack tensors as arguments, as for
/// `ballastProgramCallDLPack`.
BALLAST_EXPORT BallastStatus *ballastExecutableCallDLPack(
    BallastExecutable *executable, const char *function,
    const struct DLManagedTensorVersioned *const *arguments,
    int32_t argumentCount, BallastResults **results);

/// The executable's program, for the functions of Kernels.h. It is valid until
/// the executable is released.
BALLAST_EXPORT BallastProgram *
ballastExecutableProgram(const BallastExecutable *executable);

/// The module's manifest, which has the signature of each function. It is valid
/// until the executable is released.
BALLAST_EXPORT const char *
ballastExecutableManifest(const BallastExecutable *executable);

#ifdef __cplusplus
}
#endif

#endif // BALLAST_CAPI_COMPILER_H
