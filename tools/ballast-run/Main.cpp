//===- Main.cpp - Compile a program and run it ----------------------------===//
//
// ballast-run parses a program, lowers it, compiles it in memory and calls one
// function:
//
//   $ ballast-run double.mlir --input '[1, 2]'
//   result 0: F32[2] = [2.0, 4.0]
//
// `run` has the steps in order. It checks flags, files and inputs before it
// compiles, so that a mistake is reported at once. Under mpirun every rank does
// all of this, and only rank 0 prints the results.
//
//===----------------------------------------------------------------------===//

#include "CommandLine/TensorInput.h"
#include "Conversion/BallastToRuntime/Boundary.h"
#include "Execution/Executable.h"
#include "Execution/Source.h"
#include "Flags.h"
#include "Launch.h"
#include "Report.h"
#include "Runtime/API/AsResult.h"
#include "Support/Escape.h"
#include "ballast/Pipelines/Pipelines.h"
#include "ballast/Runtime/Cuda.h"
#include "ballast/Runtime/MemoryReport.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/WithColor.h"

#include <chrono>
#include <fstream>

using namespace mlir;
using namespace ballast;

namespace {
using Store = std::unique_ptr<BallastStore, decltype(&ballastStoreRelease)>;
using Clock = std::chrono::steady_clock;
} // namespace

static double getSecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Stands for an error that MLIR has already reported, with its source line.
static Failure alreadyReported() { return {}; }

static Result<Store> createStore(const Flags &flags,
                                 const BallastRanks &ranks) {
  BallastStore *store = nullptr;
  const char *library =
      flags.cudaLibrary.empty() ? nullptr : flags.cudaLibrary.c_str();
  if (Result<> created = asResult(
          flags.device == Device::Cuda
              ? ballastStoreCreateCudaForRank(library, ranks.localRank, &store)
              : ballastStoreCreateHost(flags.threads, &store));
      !created)
    return created.failure();
  ballastStoreSetWarningHandler(
      store,
      [](void *, const char *message) {
        llvm::WithColor::warning() << message << '\n';
      },
      nullptr);
  Store owner(store, ballastStoreRelease);
  if (Result<> joined = asResult(ballastStoreJoin(store, &ranks)); !joined)
    return joined.failure();
  return owner;
}

static Result<> configureTags(BallastStore *store, const Flags &flags) {
  ballastStoreCheckSkipped(store, flags.checkSkipped);
  ballastStoreOverwriteInPlace(store, flags.overwriteInPlace);
  BallastStatus *status = nullptr;
  if (flags.tagBudget.getNumOccurrences() != 0)
    status = ballastStoreSetTagBudget(store, BallastPlaceHost, flags.tagBudget);
  if (!status && flags.tagFolder.getNumOccurrences() != 0)
    status = ballastStoreSetTagFolder(store, flags.tagFolder.c_str());
  if (!status && !flags.trace.empty())
    status = ballastStoreTrace(store, flags.trace.c_str());
  return asResult(status);
}

/// Writes the store's memory report to `path`, unless that is empty.
static Result<> writeMemoryReport(BallastStore *store,
                                  const std::string &path) {
  if (path.empty())
    return {};
  BallastMemoryReport *report = nullptr;
  const char *json = nullptr;
  BallastStatus *status = ballastStoreReportMemory(store, &report);
  std::unique_ptr<BallastMemoryReport, decltype(&ballastMemoryReportRelease)>
      owner(report, ballastMemoryReportRelease);
  if (Result<> made =
          asResult(status ? status : ballastMemoryReportFormat(report, &json));
      !made)
    return made;
  std::ofstream file(path);
  file << json;
  file.close();
  if (!file)
    return Failure{"cannot write the memory report " + quoteText(path) + ": " +
                   std::generic_category().message(errno)};
  return {};
}

static Result<func::FuncOp> findEntry(ModuleOp module, StringRef name) {
  SmallVector<std::string> others;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic())
      continue;
    if (function.getSymName() == name)
      return function;
    others.push_back(quoteText(function.getSymName()));
  }
  return Failure{"the program has no public function " + quoteText(name) +
                 (others.empty()
                      ? ""
                      : "; give --entry one of " + llvm::join(others, ", "))};
}

static Result<std::vector<HostTensor>>
parseInputs(func::FuncOp function, ArrayRef<std::string> texts) {
  std::string name = quoteText(function.getSymName());
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    if (!BoundaryType::get(type))
      return Failure{llvm::formatv(
          "cannot call {0}: no input or result can be a {1}", name, type)};
  if (texts.size() != function.getNumArguments())
    return Failure{llvm::formatv(
        "{0} takes ({1}), with one --input for each argument, but got {2}",
        name,
        llvm::make_range(function.getArgumentTypes().begin(),
                         function.getArgumentTypes().end()),
        texts.size())};

  std::vector<HostTensor> inputs;
  for (auto [index, text, type] :
       llvm::enumerate(texts, function.getArgumentTypes())) {
    BoundaryType wanted = BoundaryType::get(type).value();
    Result<HostTensor> input =
        parseTensorInput(text, {wanted.element,
                                wanted.signless,
                                {wanted.shape.begin(), wanted.shape.end()}});
    if (!input)
      return Failure{llvm::formatv("input {0} of {1} is a {2}: {3}", index + 1,
                                   name, type, input.error())};
    inputs.push_back(std::move(*input));
  }
  return inputs;
}

static LogicalResult lower(ModuleOp module, const Flags &flags,
                           const BallastRanks &ranks) {
  RankOptions partition{
      ranks.count, ranks.rank, {flags.grids.begin(), flags.grids.end()}};
  PassManager passes(module->getName());
  if (flags.device == Device::Cuda)
    buildCudaPipeline(passes, {.hostCompute = flags.hostCompute,
                               .partition = partition,
                               .inPlace = flags.inPlace});
  else
    buildHostPipeline(passes, {.reference = flags.reference,
                               .blas = !flags.blas.empty(),
                               .countCopies = flags.countCopies,
                               .partition = partition,
                               .inPlace = flags.inPlace});
  return passes.run(module);
}

static Result<> run(Flags &flags, Checkpoints &checkpoints, Launch &launch) {
  if (Result<> joined = flags.noMpi ? Result<>() : launch.join(); !joined)
    return joined;
  if (Result<> opened = checkpoints.open({launch.getRanks()}); !opened)
    return opened;
  if (Result<> ready = prepareFlags(flags, checkpoints, launch.getRanks());
      !ready)
    return ready;
  if (!flags.blas.empty())
    if (Result<> loaded = loadBlas(flags.blas); !loaded)
      return loaded;
  Result<Store> store = createStore(flags, launch.getRanks());
  if (!store)
    return store.failure();
  if (Result<> configured = configureTags(store->get(), flags); !configured)
    return configured;
  auto source = readSource(flags.program);
  if (!source)
    return Failure{llvm::toString(source.takeError())};

  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry);
  context.printOpOnDiagnostic(false);
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(*source), SMLoc());
  SourceMgrDiagnosticHandler printer(*sources, &context, launch.getMessages());
  ScopedDiagnosticHandler hideRemarks(&context, [&](Diagnostic &diagnostic) {
    return success(!flags.remarks &&
                   diagnostic.getSeverity() == DiagnosticSeverity::Remark);
  });
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module)
    return alreadyReported();

  Result<func::FuncOp> entry = findEntry(*module, flags.entry);
  if (!entry)
    return entry.failure();
  Result<std::vector<HostTensor>> inputs = parseInputs(*entry, flags.inputs);
  if (!inputs)
    return inputs.failure();
  Measurements measured;
  Clock::time_point start = Clock::now();
  if (failed(lower(*module, flags, launch.getRanks())))
    return alreadyReported();
  auto executable = Executable::load(*module, store->get());
  if (!executable)
    return executable.failure();
  measured.compileSeconds = getSecondsSince(start);
  if (Result<> loaded = checkpoints.load(store->get()); !loaded)
    return loaded;

  // Write the report once now, so that a bad path is found before the run.
  if (Result<> written = writeMemoryReport(store->get(), flags.memoryReport);
      !written)
    return written;

  std::vector<BallastTensor> arguments;
  for (HostTensor &input : *inputs)
    arguments.push_back(input.view());
  Executable::Results results(nullptr, ballastResultsRelease);
  BallastStats before{};
  for (long long call = 0; call < flags.repeat; ++call) {
    if (Result<> started = checkpoints.saveIfDue(store->get(), call); !started)
      return started;
    before = ballastStoreStats(store->get());
    results.reset();
    start = Clock::now();
    Result<Executable::Results> latest =
        (*executable)->call(flags.entry, arguments);
    if (!latest) {
      if (Result<> written =
              writeMemoryReport(store->get(), flags.memoryReport);
          !written)
        llvm::WithColor::warning() << written.error() << '\n';
      return latest.failure();
    }
    measured.fastestCallSeconds =
        std::min(measured.fastestCallSeconds, getSecondsSince(start));
    results = std::move(*latest);
  }
  if (flags.countCopies)
    measured.copiedBytes = (*executable)->getCopiedBytes();

  // Save even if the trace cannot be written.
  Result<> ended = asResult(ballastStoreTrace(store->get(), nullptr));
  if (Result<> saved = checkpoints.save(store->get()); !saved)
    return saved;
  if (!ended)
    return ended;
  if (Result<> written = writeMemoryReport(store->get(), flags.memoryReport);
      !written)
    return written;
  auto figures = gatherFigures(store->get(), before, launch.getSentBytes());
  if (!figures)
    return figures.failure();
  measured.ranks = std::move(*figures);
  if (!launch.isFirst())
    return {};
  if (flags.json)
    printJsonReport(llvm::outs(), results.get(), store->get(), measured);
  else
    printReport(llvm::outs(), results.get(), measured);
  return {};
}

/// Joins each `--input` to its value with '='. LLVM would otherwise take a
/// separate word such as `@x.npy` for a file of further arguments.
static std::vector<std::string> joinInputs(ArrayRef<char *> words) {
  std::vector<std::string> joined;
  for (StringRef word : words) {
    if (!joined.empty() &&
        (joined.back() == "--input" || joined.back() == "-input"))
      joined.back() += ("=" + word).str();
    else
      joined.push_back(word.str());
  }
  return joined;
}

int main(int argc, char **argv) {
  llvm::InitLLVM initLLVM(argc, argv);
  Flags flags;
  Launch launch;
  Checkpoints checkpoints;
  cl::HideUnrelatedOptions({&flags.category, &checkpoints.category});
  std::vector<std::string> words = joinInputs({argv, size_t(argc)});
  auto pointers = llvm::map_to_vector(
      words, [](const std::string &word) { return word.c_str(); });
  cl::ParseCommandLineOptions(int(pointers.size()), pointers.data(),
                              "Compiles a Ballast program and runs it.\n");
  Result<> outcome = run(flags, checkpoints, launch);
  if (!outcome) {
    launch.fail(outcome.failure(), checkpoints.countStartedSaves());
    if (Result<> saved = checkpoints.waitForSave(); !saved && launch.isFirst())
      llvm::WithColor::warning() << saved.error() << '\n';
  }
  launch.leave();
  return outcome ? EXIT_SUCCESS : EXIT_FAILURE;
}
