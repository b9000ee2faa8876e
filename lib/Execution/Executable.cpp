//===- Executable.cpp - Compiling and calling in one process --------------===//
//
// A lowered module is translated to LLVM IR and optimized. `writeObject` then
// emits an object file. `Executable::load` instead compiles it with MLIR's JIT,
// and hands the runtime the constants that the module exports: the manifest,
// which declares its parameters, tags and functions, and the initial values. A
// call looks up `ballast_entry_NAME`, and runs it through the runtime.
//
//===----------------------------------------------------------------------===//

#include "Executable.h"

#include "Conversion/BallastToRuntime/Boundary.h"
#include "Runtime/API/AsResult.h"
#include "SplitFunctions.h"
#include "Support/Escape.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/ExecutionEngine/ExecutionEngine.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h"
#include "llvm/Support/TargetSelect.h"

#include <dlfcn.h>
#include <mutex>

using namespace mlir;
using namespace ballast;

Result<> ballast::loadBlas(const std::string &library) {
  std::string prefix = "cannot use " + quoteText(library) + " as a BLAS: ";
  void *handle = dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (!handle)
    return Failure{prefix + escapeText(dlerror())};
  for (const char *function :
       {"cblas_sgemm", "cblas_sgemv", "cblas_dgemm", "cblas_dgemv"})
    if (!dlsym(handle, function))
      return Failure{prefix + "it has no function " + quoteText(function)};
  // A build with 64-bit integers exports the same names, and would misread
  // every size.
  auto *describe =
      reinterpret_cast<const char *(*)()>(dlsym(handle, "openblas_get_config"));
  if (describe && StringRef(describe()).contains("USE64BITINT"))
    return Failure{prefix + "it takes 64-bit integers; give a 32-bit build"};
  return {};
}

static Failure asFailure(llvm::Error error) {
  return {"cannot compile the program: " + llvm::toString(std::move(error))};
}

/// Finds the address of each external function that the module calls, in this
/// library's own scope. The JIT itself searches only the global scope, which
/// holds neither this library nor its dependencies when Python has loaded them.
static Result<llvm::StringMap<void *>> findCallees(ModuleOp module) {
  DenseSet<StringRef> called;
  module.walk([&](LLVM::CallOp call) {
    if (call.getCallee())
      called.insert(*call.getCallee());
  });
  llvm::StringMap<void *> addresses;
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    StringRef name = function.getName();
    if (!function.isExternal() || !called.contains(name))
      continue;
    addresses[name] = dlsym(RTLD_DEFAULT, name.str().c_str());
    if (!addresses[name])
      return Failure{"the program calls " + quoteText(name) +
                     ", which has no body and is in no loaded library"};
  }
  // LLVM may add calls of these bf16 conversions during code generation.
  for (const char *name : {"__truncdfbf2", "__truncsfbf2"})
    if (void *address = dlsym(RTLD_DEFAULT, name))
      addresses[name] = address;
  return addresses;
}

static llvm::Error optimizeModule(llvm::Module &module,
                                  llvm::TargetMachine &machine) {
  splitLongFunctions(module);
  return makeOptimizingTransformer(2, 0, &machine)(&module);
}

namespace {
/// Two descriptions of the host. `optimizer` guides LLVM's optimizer.
/// `generator` emits code, and does so without optimizing if the caller asks
/// for that.
struct TargetMachines {
  static Result<TargetMachines> create(ModuleOp lowered, bool optimize,
                                       bool isForObject);

  std::unique_ptr<llvm::TargetMachine> optimizer, generator;
};
} // namespace

Result<TargetMachines> TargetMachines::create(ModuleOp lowered, bool optimize,
                                              bool isForObject) {
  // LLVM would refuse such a module too, but with a less helpful message.
  if (!lowered.lookupSymbol(kManifestSymbol) || findUnloweredOp(lowered))
    return Failure{"the module is not lowered; run 'ballast-host-pipeline' or "
                   "'ballast-cuda-pipeline' first"};
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  });
  auto host = llvm::orc::JITTargetMachineBuilder::detectHost();
  if (!host)
    return asFailure(host.takeError());
  if (isForObject)
    host->setRelocationModel(llvm::Reloc::PIC_)
        .setCodeModel(llvm::CodeModel::Small);
  auto optimizer = host->createTargetMachine();
  if (!optimizer)
    return asFailure(optimizer.takeError());
  if (!optimize)
    host->setCodeGenOptLevel(llvm::CodeGenOptLevel::None);
  auto generator = host->createTargetMachine();
  if (!generator)
    return asFailure(generator.takeError());
  return TargetMachines{std::move(*optimizer), std::move(*generator)};
}

Result<> ballast::writeObject(ModuleOp lowered, llvm::raw_ostream &stream) {
  Result<TargetMachines> machines =
      TargetMachines::create(lowered, /*optimize=*/true, /*isForObject=*/true);
  if (!machines)
    return machines.failure();
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      translateModuleToLLVMIR(lowered, context);
  if (!module)
    return Failure{"cannot translate the program to LLVM IR"};
  ExecutionEngine::setupTargetTripleAndDataLayout(module.get(),
                                                  machines->generator.get());
  if (llvm::Error error = optimizeModule(*module, *machines->optimizer))
    return asFailure(std::move(error));
  auto object = llvm::orc::SimpleCompiler(*machines->generator)(*module);
  if (!object)
    return asFailure(object.takeError());
  stream << (*object)->getBuffer();
  return {};
}

Executable::Executable() = default;

/// The program is released before `engine`, as it may point into the compiled
/// module.
Executable::~Executable() {
  if (program)
    ballastProgramRelease(program);
}

Result<std::unique_ptr<Executable>>
Executable::load(ModuleOp lowered, BallastStore *store, bool optimize) {
  Result<TargetMachines> machines =
      TargetMachines::create(lowered, optimize, /*isForObject=*/false);
  if (!machines)
    return machines.failure();
  Result<llvm::StringMap<void *>> callees = findCallees(lowered);
  if (!callees)
    return callees.failure();

  auto optimizer = [&](llvm::Module *module) {
    return optimizeModule(*module, *machines->optimizer);
  };
  ExecutionEngineOptions options;
  if (optimize)
    options.transformer = optimizer;
  options.enableGDBNotificationListener = false;
  options.enablePerfNotificationListener = false;
  auto engine =
      ExecutionEngine::create(lowered, options, std::move(machines->generator));
  if (!engine)
    return asFailure(engine.takeError());
  (*engine)->registerSymbols([&](llvm::orc::MangleAndInterner mangle) {
    llvm::orc::SymbolMap symbols;
    for (const auto &[name, address] : *callees)
      symbols[mangle(name)] = {llvm::orc::ExecutorAddr::fromPtr(address),
                               llvm::JITSymbolFlags::Exported};
    return symbols;
  });

  std::unique_ptr<Executable> executable(new Executable());
  executable->engine = std::move(*engine);
  auto manifest = executable->engine->lookup(kManifestSymbol);
  if (!manifest)
    return asFailure(manifest.takeError());
  auto initialValues = executable->engine->lookup(kInitialValuesSymbol);
  if (!initialValues)
    return asFailure(initialValues.takeError());
  for (auto function : lowered.getOps<LLVM::LLVMFuncOp>()) {
    StringRef name = function.getName();
    if (function.isExternal() || !name.consume_front(kEntryPrefix))
      continue;
    auto entry = executable->engine->lookup(function.getName());
    if (!entry)
      return asFailure(entry.takeError());
    executable->entries[name] = reinterpret_cast<BallastEntry>(*entry);
  }
  executable->manifest = static_cast<const char *>(*manifest);
  if (Result<> loaded = asResult(ballastProgramLoad(
          store, executable->manifest, *initialValues, &executable->program));
      !loaded)
    return loaded.failure();
  return executable;
}

std::optional<int64_t> Executable::getCopiedBytes() const {
  auto counter = llvm::expectedToOptional(engine->lookup(kCopiedBytesSymbol));
  if (!counter)
    return std::nullopt;
  return *static_cast<const int64_t *>(*counter);
}

Result<BallastEntry> Executable::findEntry(const std::string &function) const {
  if (BallastEntry entry = entries.lookup(function))
    return entry;
  return Failure{"the program has no entry " + quoteText(function)};
}

Result<Executable::Results>
Executable::call(const std::string &function,
                 std::span<const BallastTensor> arguments) {
  Result<BallastEntry> entry = findEntry(function);
  if (!entry)
    return entry.failure();
  BallastResults *results = nullptr;
  if (Result<> called = asResult(ballastProgramCall(
          program, function.c_str(), *entry, arguments.data(),
          int32_t(arguments.size()), &results));
      !called)
    return called.failure();
  return Results(results, ballastResultsRelease);
}
