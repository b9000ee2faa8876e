//===- Executable.cpp - Compiling and calling in one process --------------===//

#include "ballast/Execution/Executable.h"

#include "ballast/Checkpoint/Escape.h"
#include "ballast/Conversion/Boundary.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/ExecutionEngine/ExecutionEngine.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/TargetSelect.h"

#include <dlfcn.h>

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
  // Such a build exports the same names, and would misread every size.
  auto *describe =
      reinterpret_cast<const char *(*)()>(dlsym(handle, "openblas_get_config"));
  if (describe && StringRef(describe()).contains("USE64BITINT"))
    return Failure{prefix + "it takes 64-bit integers; give a 32-bit build"};
  return {};
}

static Failure asFailure(llvm::Error error) {
  return {"cannot compile the program: " + llvm::toString(std::move(error))};
}

/// Names what the JIT would fail on, which it does in several lines of its own.
static Result<> checkLinkable(ModuleOp module) {
  DenseSet<StringRef> called;
  Operation *foreign = nullptr;
  module.getBody()->walk([&](Operation *op) {
    if (auto call = dyn_cast<LLVM::CallOp>(op); call && call.getCallee())
      called.insert(*call.getCallee());
    if (!isa_and_present<LLVM::LLVMDialect>(op->getDialect()) &&
        (!foreign || isa<UnrealizedConversionCastOp>(foreign)))
      foreign = op;
  });
  if (foreign) {
    std::string location = describeLocation(foreign->getLoc());
    return Failure{
        llvm::formatv("{0}{1}the program holds an op that cannot be lowered: "
                      "{2}, with operands ({3})",
                      escapeText(location), location.empty() ? "" : ": ",
                      quoteText(foreign->getName().getStringRef()),
                      llvm::make_range(foreign->operand_type_begin(),
                                       foreign->operand_type_end()))};
  }
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    if (function.isExternal() && called.contains(function.getName()) &&
        !dlsym(RTLD_DEFAULT, function.getName().str().c_str()))
      return Failure{"the program calls " + quoteText(function.getName()) +
                     ", which has no body and is in no loaded library"};
  return {};
}

/// LLVM's optimizer and its best register allocator take more than quadratic
/// time in the length of a function. One this long only calls the outlined
/// loops.
static constexpr size_t kLongFunctionOps = 100'000;

/// Keeps the optimizer off long functions, and tells whether there are any.
static bool exemptLongFunctions(ModuleOp module) {
  bool found = false;
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    if (llvm::range_size(function.getOps()) < kLongFunctionOps)
      continue;
    function.setNoInline(true);
    function.setOptimizeNone(true);
    found = true;
  }
  return found;
}

Executable::Executable() = default;

/// The program goes first, as it may point into the compiled module.
Executable::~Executable() {
  if (program)
    ballastProgramRelease(program);
}

Result<std::unique_ptr<Executable>>
Executable::load(ModuleOp lowered, BallastStore *store, bool optimize) {
  if (Result<> linkable = checkLinkable(lowered); !linkable)
    return linkable.failure();
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  auto host = llvm::orc::JITTargetMachineBuilder::detectHost();
  if (!host)
    return asFailure(host.takeError());
  auto machine = host->createTargetMachine();
  if (!machine)
    return asFailure(machine.takeError());
  if (!optimize || exemptLongFunctions(lowered))
    host->setCodeGenOptLevel(llvm::CodeGenOptLevel::None);
  auto generator = host->createTargetMachine();
  if (!generator)
    return asFailure(generator.takeError());

  auto optimizer = makeOptimizingTransformer(2, 0, machine->get());
  ExecutionEngineOptions options;
  if (optimize)
    options.transformer = optimizer;
  options.enableGDBNotificationListener = false;
  options.enablePerfNotificationListener = false;
  auto engine =
      ExecutionEngine::create(lowered, options, std::move(*generator));
  if (!engine)
    return asFailure(engine.takeError());

  std::unique_ptr<Executable> executable(new Executable());
  executable->engine = std::move(*engine);
  auto manifest = executable->engine->lookup(kManifestSymbol);
  if (!manifest)
    return asFailure(manifest.takeError());
  auto initialValues = executable->engine->lookup(kInitialValuesSymbol);
  if (!initialValues)
    return asFailure(initialValues.takeError());
  if (Result<> loaded = asResult(
          ballastProgramLoad(store, static_cast<const char *>(*manifest),
                             *initialValues, &executable->program));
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

Result<Executable::Results>
Executable::call(const std::string &function,
                 std::span<const BallastTensor> arguments) {
  auto entry = engine->lookup((kEntryPrefix + function).str());
  if (!entry) {
    llvm::consumeError(entry.takeError());
    return Failure{"the program has no entry " + quoteText(function)};
  }
  BallastResults *results = nullptr;
  if (Result<> called = asResult(ballastProgramCall(
          program, function.c_str(), reinterpret_cast<BallastEntry>(*entry),
          arguments.data(), int32_t(arguments.size()), &results));
      !called)
    return called.failure();
  return Results(results, ballastResultsRelease);
}
