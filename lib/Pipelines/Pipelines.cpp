//===- Pipelines.cpp - Pipelines and registration -------------------------===//
//
// The host and CUDA pipelines share the three stages below. Between the second
// and the third, each pipeline has its own lowering of Ballast's ops and of
// compute.
//
//   addPassesToDenseTensors   the program of one rank, on dense tensors only
//   addPassesToBuffers        checked, bufferized and deallocated
//   addPassesToLLVM           the LLVM dialect
//
// Each pipeline is a flat list of passes, so `mlir-opt` can print after each
// and time it. The `Flags` structs parse the options of textual pipelines.
//
//===----------------------------------------------------------------------===//

#include "ballast/Pipelines/Pipelines.h"

#include "ballast/Conversion/Passes.h"
#include "ballast/IR/Dialect.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Conversion/ConvertToLLVM/ToLLVMPass.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MathToFuncs/MathToFuncs.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace ballast;

void ballast::buildFunctionalizePipeline(OpPassManager &passes,
                                         const FunctionalizeOptions &options) {
  passes.addPass(createRecordParameters());
  if (!options.keepTags)
    passes.addPass(createTagsToParameters());
  passes.addPass(createResolveInplace());
  passes.addPass(createParametersToArguments());
}

/// The passes of `ballast-bufferize` between recording and explaining.
static void addPassesToMemRefs(OpPassManager &passes, bool lend) {
  passes.addPass(createPrepareTensors());
  if (!lend) {
    passes.addPass(createCopyAtEveryWrite());
    passes.addPass(createTensorsToBuffers());
    return;
  }
  // A view is updated in place only if its read and its write use the same SSA
  // value, so equal views have to be merged first.
  passes.addPass(createSimplify());
  passes.addPass(createRecoverSwaps());
  passes.addPass(createFuseUpdates());
  passes.addPass(createChooseDestinations());
  passes.addPass(createPlaceTensors());
  passes.addPass(createTensorsToBuffers());
  passes.addPass(createDropReturnedArguments());
  // For a value that was computed in place, the final write is now a copy from
  // a buffer to itself, which this erases.
  passes.addPass(createSimplify());
}

void ballast::buildBufferizePipeline(OpPassManager &passes,
                                     const BufferizeOptions &options) {
  passes.addPass(createRecordParameters());
  addPassesToMemRefs(passes, options.lend);
  if (options.lend)
    passes.addPass(createExplainCopies({options.inPlace}));
}

void ballast::buildDeallocatePipeline(OpPassManager &passes,
                                      const DeallocateOptions &options) {
  passes.addPass(createFreeBuffers());
  passes.addPass(createFinishDeallocation({options.simplify}));
}

static void addPassesToDenseTensors(OpPassManager &passes,
                                    const RankOptions &options) {
  passes.addPass(createRecordParameters());
  passes.addPass(createExpandCompounds());
  passes.addPass(createSparsify());
  passes.addPass(createPartition(
      {options.ranks, options.rank, llvm::to_vector(options.grids)}));
}

static void addPassesToBuffers(OpPassManager &passes, bool isReference,
                               bool inPlace,
                               const PlanBackupsOptions &planning) {
  passes.addPass(createStructureControlFlow());
  passes.addPass(createDecomposeOps());
  passes.addPass(createInsertChecks());
  if (!isReference) {
    passes.addPass(createPlanBackups(planning));
    passes.addPass(createPackParameters());
    passes.addPass(createRollRepeats());
  }
  addPassesToMemRefs(passes, /*lend=*/!isReference);
  if (!isReference) {
    passes.addPass(createFuseLoops());
    passes.addPass(createReuseBuffers());
  }
  buildDeallocatePipeline(passes, {.simplify = !isReference});
  // Deallocation may add copies of its own, so they are explained only now.
  if (!isReference)
    passes.addPass(createExplainCopies({inPlace}));
  passes.addPass(memref::createExpandOpsPass());
  passes.addPass(math::createMathExpandOpsPass({.opMnemonics = {"clampf"}}));
  passes.addPass(createOutlineCompute());
}

static void addPassesToLLVM(OpPassManager &passes, bool isReference) {
  passes.addPass(bufferization::createLowerDeallocationsPass());
  passes.addPass(createLowerBuffers());
  if (!isReference)
    passes.addPass(createParallelizeLoops());
  passes.addPass(createConvertLinalgToLoopsPass());
  passes.addPass(createLowerVectors());
  passes.addPass(memref::createExpandStridedMetadataPass());
  passes.addPass(createLowerAffinePass());
  if (!isReference)
    passes.addPass(createCSEPass());
  passes.addPass(createLowerRegions());
  passes.addPass(createLowerCalls());

  passes.addPass(createExpandRounding());
  passes.addPass(createExpandFloat8());
  passes.addPass(createConvertComplexToStandardPass());
  passes.addPass(createConvertMathToFuncs());
  passes.addPass(createSCFToControlFlowPass());
  // Round to bf16 in integer ops, because the instruction that some CPUs have
  // for it flushes subnormal numbers to zero.
  passes.addPass(createWidenBFloat());
  passes.addPass(arith::createArithExpandOpsPass({.includeBf16 = true}));
  passes.addPass(createConvertMathToLLVMPass({.approximateLog1p = false}));
  passes.addPass(createConvertMathToLibmPass());
  // The general conversion would search the whole module for each callee.
  passes.addPass(createConvertFuncToLLVMPass());
  passes.addPass(createConvertToLLVMPass());
  passes.addPass(createReconcileUnrealizedCastsPass());
  passes.addPass(createMoveBFloatAsBits());
  passes.addPass(createVerifyLowered());
}

void ballast::buildHostPipeline(OpPassManager &passes,
                                const HostOptions &options) {
  addPassesToDenseTensors(passes, options.partition);
  if (options.blas)
    passes.addPass(createFoldTransposes());
  addPassesToBuffers(passes, options.reference, options.inPlace,
                     {.overlapBackups = true});
  if (options.countCopies)
    passes.addPass(createCountCopies());
  passes.addPass(options.reference ? createConvertToMemRef()
                                   : createConvertToHost());
  if (options.blas)
    passes.addPass(createLowerToBlas());
  addPassesToLLVM(passes, options.reference);
}

void ballast::buildCudaPipeline(OpPassManager &passes,
                                const CudaOptions &options) {
  addPassesToDenseTensors(passes, options.partition);
  // Backups do not overlap compute: a fault in a kernel destroys the CUDA
  // context, and would lose a backup that is still being copied.
  addPassesToBuffers(passes, /*isReference=*/false, options.inPlace,
                     {.overlapBackups = false});
  passes.addPass(createConvertToCuda());
  // The next pass has to see which elements of buffers vector ops access.
  passes.addPass(createLowerVectors());
  passes.addPass(createLowerComputeToCuda(
      {.chip = options.chip, .hostCompute = options.hostCompute}));
  addPassesToLLVM(passes, /*isReference=*/false);
}

namespace {
struct FunctionalizeFlags : PassPipelineOptions<FunctionalizeFlags> {
  Option<bool> keepTags{
      *this, "keep-tags",
      llvm::cl::desc("Leave tags and what they cover to Ballast's runtime")};
};

template <typename Flags>
struct InPlaceFlags : PassPipelineOptions<Flags> {
  mlir::detail::PassOptions::Option<bool> inPlace{
      *this, "in-place",
      llvm::cl::desc(
          "Make a copy of any parameter or reference argument an error")};
};

struct BufferizeFlags : InPlaceFlags<BufferizeFlags> {
  Option<bool> lend{
      *this, "lend", llvm::cl::init(true),
      llvm::cl::desc(
          "Lend buffers; if false, every access and every write copies")};
};

struct DeallocateFlags : PassPipelineOptions<DeallocateFlags> {
  Option<bool> simplify{
      *this, "simplify", llvm::cl::init(true),
      llvm::cl::desc("Decide at compile time who owns a buffer, if possible")};
};

template <typename Flags>
struct RankFlags : InPlaceFlags<Flags> {
  template <typename Type>
  using Option = mlir::detail::PassOptions::Option<Type>;

  RankOptions getPartition() const {
    return {ranks, rank, {grids.begin(), grids.end()}};
  }

  Option<int64_t> ranks{*this, "ranks", llvm::cl::init(1),
                        llvm::cl::desc("How many ranks there are")};
  Option<int64_t> rank{*this, "rank",
                       llvm::cl::desc("The one to make the program of")};
  mlir::detail::PassOptions::ListOption<std::string> grids{
      *this, "grids", llvm::cl::desc("Shapes for grids, as 2x2 or NAME=2x2")};
};

struct HostFlags : RankFlags<HostFlags> {
  Option<bool> reference{*this, "reference",
                         llvm::cl::desc("Use the reference lowering")};
  Option<bool> blas{*this, "blas",
                    llvm::cl::desc("Call CBLAS for matrix products")};
  Option<bool> countCopies{
      *this, "count-copies",
      llvm::cl::desc("Count the bytes that the program copies")};
};

struct CudaFlags : RankFlags<CudaFlags> {
  Option<std::string> chip{
      *this, "chip", llvm::cl::desc("The oldest GPU architecture to run on"),
      llvm::cl::init(CudaOptions().chip)};
  Option<bool> hostCompute{
      *this, "host-compute",
      llvm::cl::desc("Compile the kernels for a stand-in CUDA runtime")};
};
} // namespace

/// Like `PassPipelineRegistration`, but the pipeline refuses to be nested under
/// another op than a module. Adding its passes there would end the process.
template <typename Flags>
static void registerModulePipeline(StringRef name, StringRef summary,
                                   void (*build)(OpPassManager &,
                                                 const Flags &)) {
  auto parse = [=](OpPassManager &passes, StringRef options,
                   function_ref<LogicalResult(const Twine &)> refuse) {
    std::optional<StringRef> anchor = passes.getOpName();
    if (anchor && anchor != ModuleOp::getOperationName())
      return refuse("'" + name + "' runs on a module, not on '" + *anchor +
                    "'\n");
    Flags flags;
    if (failed(flags.parseFromString(options)))
      return failure();
    build(passes, flags);
    return success();
  };
  registerPassPipeline(name, summary, parse, [](auto show) { show(Flags()); });
}

void ballast::registerPasses() {
  registerTransformsPasses();
  registerConversionPasses();
  registerModulePipeline<FunctionalizeFlags>(
      "ballast-functionalize",
      "Record, resolve, and pass state as arguments and results",
      [](OpPassManager &passes, const FunctionalizeFlags &flags) {
        buildFunctionalizePipeline(passes, {flags.keepTags});
      });
  registerModulePipeline<BufferizeFlags>(
      "ballast-bufferize", "Bufferize in place on the parameters' own storage",
      [](OpPassManager &passes, const BufferizeFlags &flags) {
        buildBufferizePipeline(passes, {flags.lend, flags.inPlace});
      });
  registerModulePipeline<DeallocateFlags>(
      "ballast-deallocate",
      "Free each temporary buffer soon after its last use",
      [](OpPassManager &passes, const DeallocateFlags &flags) {
        buildDeallocatePipeline(passes, {flags.simplify});
      });
  registerModulePipeline<HostFlags>(
      "ballast-host-pipeline", "Lower to the LLVM dialect, for the host",
      [](OpPassManager &passes, const HostFlags &flags) {
        buildHostPipeline(passes,
                          {flags.reference, flags.blas, flags.countCopies,
                           flags.getPartition(), flags.inPlace});
      });
  registerModulePipeline<CudaFlags>(
      "ballast-cuda-pipeline", "Lower to the LLVM dialect and PTX, for CUDA",
      [](OpPassManager &passes, const CudaFlags &flags) {
        buildCudaPipeline(passes, {flags.chip, flags.hostCompute,
                                   flags.getPartition(), flags.inPlace});
      });
}

void ballast::registerDialects(DialectRegistry &registry) {
  registry.insert<BallastDialect>();
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}
