//===- Compiler.cpp - The compiler from C ---------------------------------===//
//
// This file implements ballast/CAPI/Compiler.h. Each `BallastModule` has its
// own `MLIRContext` and lock, so different modules can be used in parallel.
// Diagnostics are never printed: the first error becomes the status that a
// function returns, and warnings and remarks are kept for
// `ballastModuleWriteRemarks`.
//
//===----------------------------------------------------------------------===//

#include "ballast/CAPI/Compiler.h"

#include "Conversion/BallastToRuntime/Boundary.h"
#include "Execution/Executable.h"
#include "Execution/Source.h"
#include "Support/Escape.h"
#include "Support/NullArguments.h"
#include "ballast/Pipelines/Pipelines.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/Verifier.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/Support/SourceMgr.h"

#include <mutex>

#ifdef __GLIBC__
#include <malloc.h>
#endif

using namespace mlir;
using namespace ballast;

struct BallastModule {
  std::mutex mutex;
  /// Threading is off, so the context starts no threads in the embedder's
  /// process, and still works after a fork.
  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> op;
  std::string remarks;
};

struct BallastExecutable {
  std::unique_ptr<Executable> code;
};

/// Formats a diagnostic and its notes as one line.
static std::string describe(Diagnostic &diagnostic) {
  std::string line = describeLocation(diagnostic.getLocation());
  line += (line.empty() ? "" : ": ") + diagnostic.str();
  if (diagnostic.getSeverity() != DiagnosticSeverity::Note)
    for (Diagnostic &note : diagnostic.getNotes())
      line += "; " + describe(note);
  return line;
}

namespace {
/// Verifies the IR after each pass until the module has its manifest. All
/// checks of the user's program are done by then, and the IR is several times
/// longer, so that verifying it would take as long as all passes do.
struct VerifyUntilLowered : PassInstrumentation {
  void runAfterPass(Pass *pass, Operation *op) override {
    auto module = dyn_cast<ModuleOp>(op);
    if (!(module && module.lookupSymbol(kManifestSymbol)) && failed(verify(op)))
      signalPassFailure(pass);
  }
};

/// Holds a module's lock, and collects its diagnostics, for the length of one
/// call.
class LockedModule {
public:
  explicit LockedModule(BallastModule &module)
      : lock(module.mutex), handler(&module.context, [this](Diagnostic &said) {
          if (said.getSeverity() != DiagnosticSeverity::Error)
            remarks += escapeText(describe(said)) + '\n';
          else if (error.empty())
            error = describe(said);
        }) {}

  /// Makes a status of the first error diagnostic, or of `otherwise` if there
  /// was none.
  BallastStatus *fail(const std::string &otherwise) const {
    return ballastStatusCreate((error.empty() ? otherwise : error).c_str());
  }

  std::string remarks;

private:
  std::scoped_lock<std::mutex> lock;
  std::string error;
  ScopedDiagnosticHandler handler;
};
} // namespace

BallastStatus *ballastModuleParse(const void *source, size_t bytes,
                                  const char *name, BallastModule **module) {
  BALLAST_BEGIN_MAKING(module);
  if (bytes > 0)
    BALLAST_REFUSE_NULL(source);
  auto buffer = prepareSource(llvm::MemoryBuffer::getMemBufferCopy(
      StringRef(static_cast<const char *>(source), bytes),
      name ? name : "<source>"));
  if (!buffer)
    return ballastStatusCreate(llvm::toString(buffer.takeError()).c_str());

  auto parsed = std::make_unique<BallastModule>();
  DialectRegistry registry;
  registerDialects(registry);
  parsed->context.appendDialectRegistry(registry);
  parsed->context.printOpOnDiagnostic(false);
  // The context shares ownership of the source, because the resources of a
  // bytecode module keep pointing into it.
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(*buffer), SMLoc());
  LockedModule locked(*parsed);
  parsed->op = parseSourceFile<ModuleOp>(sources, &parsed->context);
  if (!parsed->op)
    return locked.fail("cannot parse the module");
  *module = parsed.release();
  return nullptr;
}

void ballastModuleRelease(BallastModule *module) {
  [[maybe_unused]] bool isLowered =
      module && module->op->lookupSymbol(kManifestSymbol);
  delete module;
  // Compiling frees millions of small objects, whose pages the C library would
  // keep for good.
#ifdef __GLIBC__
  if (isLowered)
    malloc_trim(0);
#endif
}

BallastStatus *ballastModuleRunPasses(BallastModule *module,
                                      const char *passes) {
  BALLAST_REFUSE_NULL(module);
  static std::once_flag registered;
  std::call_once(registered, [] {
    registerAllPasses();
    registerPasses();
  });

  LockedModule locked(*module);
  module->remarks.clear();
  PassManager manager(module->op.get()->getName());
  std::string cause;
  llvm::raw_string_ostream causeStream(cause);
  if (failed(parsePassPipeline(passes ? passes : "", manager, causeStream))) {
    StringRef line = StringRef(cause).trim().split('\n').first;
    if (size_t start = line.find("error: "); start != StringRef::npos)
      line = line.drop_front(start + strlen("error: "));
    return locked.fail("cannot run " + quoteText(passes) + ": " + line.str());
  }
  // The passes run on a copy, so that a failure leaves the module as it was.
  OwningOpRef<ModuleOp> copy = module->op->clone();
  manager.enableVerifier(false);
  manager.addInstrumentation(std::make_unique<VerifyUntilLowered>());
  LogicalResult outcome = manager.run(*copy);
  if (succeeded(outcome))
    outcome = verify(*copy);
  module->remarks = locked.remarks;
  if (failed(outcome))
    return locked.fail("a pass of " + quoteText(passes) + " failed");
  module->op = std::move(copy);
  return nullptr;
}

void ballastModuleWriteRemarks(BallastModule *module, BallastWriter writer,
                               void *context) {
  std::unique_lock lock(module->mutex);
  std::string remarks = module->remarks;
  lock.unlock();
  writer(context, remarks.data(), remarks.size());
}

static BallastStatus *write(BallastModule &module, BallastFormat format,
                            llvm::raw_ostream &stream) {
  LockedModule locked(module);
  switch (format) {
  case BallastFormatText:
    module.op->print(stream);
    return nullptr;
  case BallastFormatBytecode:
    return succeeded(writeBytecodeToFile(*module.op, stream))
               ? nullptr
               : locked.fail("cannot write the bytecode");
  case BallastFormatObject:
    Result<> written = writeObject(*module.op, stream);
    return written ? nullptr : locked.fail(written.error());
  }
  return locked.fail("there is no format " + std::to_string(format));
}

BallastStatus *ballastModuleWrite(BallastModule *module, BallastFormat format,
                                  BallastWriter writer, void *context) {
  BALLAST_REFUSE_NULL(module, writer);
  // The output is buffered, so that the writer gets all of it or nothing, and
  // runs without the lock and so may use the module.
  std::string output;
  llvm::raw_string_ostream stream(output);
  BallastStatus *status = write(*module, format, stream);
  if (!status)
    writer(context, output.data(), output.size());
  return status;
}

BallastStatus *ballastExecutableLoad(BallastModule *module, BallastStore *store,
                                     BallastExecutable **executable) {
  BALLAST_BEGIN_MAKING(executable, module, store);
  LockedModule locked(*module);
  auto loaded = Executable::load(*module->op, store);
  if (!loaded)
    return locked.fail(loaded.error());
  *executable = new BallastExecutable{std::move(*loaded)};
  return nullptr;
}

void ballastExecutableRelease(BallastExecutable *executable) {
  delete executable;
}

/// Looks `function` up, and passes it to `call`, one of the
/// `ballastProgramCall` functions.
template <typename Call, typename Arguments>
static BallastStatus *callEntry(Call call, const Executable &code,
                                const char *function, Arguments arguments,
                                int32_t count, BallastResults **results) {
  Result<BallastEntry> entry = code.findEntry(function);
  if (!entry)
    return ballastStatusCreate(entry.error().c_str());
  return call(code.getProgram(), function, *entry, arguments, count, results);
}

BallastStatus *ballastExecutableCall(BallastExecutable *executable,
                                     const char *function,
                                     const BallastTensor *arguments,
                                     int32_t argumentCount,
                                     BallastResults **results) {
  BALLAST_BEGIN_MAKING(results, executable, function);
  return callEntry(ballastProgramCall, *executable->code, function, arguments,
                   argumentCount, results);
}

BallastStatus *
ballastExecutableCallDLPack(BallastExecutable *executable, const char *function,
                            const DLManagedTensorVersioned *const *arguments,
                            int32_t argumentCount, BallastResults **results) {
  BALLAST_BEGIN_MAKING(results, executable, function);
  return callEntry(ballastProgramCallDLPack, *executable->code, function,
                   arguments, argumentCount, results);
}

BallastProgram *ballastExecutableProgram(const BallastExecutable *executable) {
  return executable->code->getProgram();
}

const char *ballastExecutableManifest(const BallastExecutable *executable) {
  return executable->code->getManifest();
}
