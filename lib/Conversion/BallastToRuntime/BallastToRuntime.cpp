//===- BallastToRuntime.cpp - Lowering a module to runtime calls ----------===//
//
// These passes remove the Ballast dialect from a module and leave all compute
// as it is, so that any lowering of compute can follow:
//
//   ballast.parameter @w : tensor<4xf32>
//   func.func @f(%r: !ballast.ref<4xf32>) {
//     %w = ballast.get @w : !ballast.ref<4xf32>
//
// becomes
//
//   llvm.mlir.global constant @ballast_manifest("{...}")
//   func.func @f(%r: !llvm.ptr, %call: !llvm.ptr {ballast.call}) {
//     %w = call @ballastRefGet(%call, %c0)
//
// `RuntimeConversion::apply` takes these steps:
//
//   1. Refuse what cannot be lowered, before anything is built.
//   2. Rewrite accesses that are still on tensors as copies through buffers.
//   3. Export the manifest (Manifest.cpp), give functions their `BallastCall *`
//      and count references (RefCounts.cpp).
//   4. Replace each op by calls (Patterns.cpp).
//   5. Erase the declarations, and change every reference type to a pointer.
//
// A reference becomes exactly one pointer, so step 5 changes types in place.
// Ops of any dialect can therefore carry references without a pattern of their
// own.
//
//===----------------------------------------------------------------------===//

#include "Boundary.h"
#include "Conversion/LoweringDialects.h"
#include "ConversionState.h"
#include "ballast/Conversion/Passes.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/Shard/IR/ShardOps.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/Dominance.h"

namespace ballast {
#define GEN_PASS_DEF_CONVERTTOMEMREF
#define GEN_PASS_DEF_CONVERTTOHOST
#define GEN_PASS_DEF_CONVERTTOCUDA
#include "ballast/Conversion/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

static Type convertRef(RefType ref) {
  return LLVM::LLVMPointerType::get(ref.getContext());
}

static Value buildCast(OpBuilder &builder, Type type, ValueRange inputs,
                       Location loc) {
  return UnrealizedConversionCastOp::create(builder, loc, type, inputs)
      .getResult(0);
}

RuntimeTypeConverter::RuntimeTypeConverter() {
  addConversion([](Type type) { return type; });
  addConversion(convertRef);
  addSourceMaterialization(buildCast);
  addTargetMaterialization(buildCast);
}

static bool isPoisonRef(Operation *op) {
  return isa<ub::PoisonOp>(op) && isRef(op->getResult(0).getType());
}

/// Emits an error if `op` needs lowering and cannot be lowered within `module`.
static WalkResult verifyLowerable(Operation *op, ModuleOp module,
                                  Target target) {
  if (!isa_and_present<BallastDialect>(op->getDialect()) && !isPoisonRef(op))
    return WalkResult::advance();
  if (op->getParentOfType<ModuleOp>() != module)
    return op->emitError("cannot lower Ballast's ops in a nested module; run "
                         "the lowering on that module");
  if (isDeclaration(op))
    return WalkResult::advance();
  if (!isa<func::FuncOp>(
          op->getParentWithTrait<OpTrait::IsIsolatedFromAbove>()))
    return op->emitOpError("cannot be lowered outside a 'func.func'");
  for (Type type : llvm::make_filter_range(op->getResultTypes(), isRef)) {
    Type element = cast<RefType>(type).getTensorType().getElementType();
    if (isCompound(type))
      return op->emitOpError(
          "is sparse or quantized; run 'ballast-expand-compounds' first");
    if (!element.isIntOrIndexOrFloat() && !isa<ComplexType>(element))
      return op->emitOpError()
             << "cannot keep elements of type " << element << " in memory";
  }
  if (isa<InvokeOp, InvokeOnBuffersOp>(op) && target == Target::Cuda)
    return emitError(op->getLoc(), "'ballast.invoke' runs kernels on the host "
                                   "only; compile this program for the host");
  if (isa<InvokeOp>(op))
    return op->emitOpError("is on tensors; run 'ballast-bufferize' first");
  if (isa<RedistributeOp, RedistributeIntoOp>(op) &&
      !BoundaryType::get(op->getOperand(0).getType()))
    return op->emitOpError() << "cannot send a " << op->getOperand(0).getType();
  return WalkResult::advance();
}

static LogicalResult prepareModule(RuntimeConversion::State &state) {
  ModuleOp module = state.module;
  if (state.targets.size() != 1)
    return emitError(module.getLoc())
           << "a conversion needs the patterns of exactly one of Ballast's "
              "lowerings, but has those of "
           << state.targets.size();
  if (module.lookupSymbol<LLVM::GlobalOp>(kManifestSymbol))
    return emitError(module.getLoc(), "the module is lowered already");
  auto verify = [&](Operation *op) {
    return verifyLowerable(op, module, state.targets[0]);
  };
  if (failed(verifyRecorded(module)) || module.walk(verify).wasInterrupted())
    return failure();

  copyAccessesThroughBuffers(module, /*bufferizesNext=*/false,
                             /*keepSwaps=*/state.targets[0] !=
                                 Target::Reference);
  state.calls.emplace(module);
  if (failed(exportManifest(state)) || failed(addCallArguments(module)))
    return failure();
  for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>()))
    countRefs(function, state.targets[0], *state.calls);
  return success();
}

/// The module, and the ops of its unreachable blocks, which the conversion
/// driver skips unless it is given them.
static SmallVector<Operation *> listOpsToConvert(ModuleOp module) {
  SmallVector<Operation *> ops = {module};
  DominanceInfo dominance;
  module.walk<WalkOrder::PreOrder>([&](Block *block) {
    if (!dominance.isReachableFromEntry(block))
      llvm::append_range(ops, llvm::make_pointer_range(*block));
  });
  return ops;
}

static void finishModule(ModuleOp module) {
  for (Operation &op : llvm::make_early_inc_range(module.getOps()))
    if (isDeclaration(&op))
      op.erase();
  // A grid that is still in use is left for the embedder's own lowering.
  for (auto grid : llvm::make_early_inc_range(module.getOps<shard::GridOp>()))
    if (SymbolTable::symbolKnownUseEmpty(grid, module))
      grid.erase();

  // Once references are pointers, a cast between the two does nothing.
  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp cast) {
    if (!llvm::equal(cast.getOperandTypes(), cast.getResultTypes()))
      casts.push_back(cast);
  });
  AttrTypeReplacer replacer;
  replacer.addReplacement(convertRef);
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  for (UnrealizedConversionCastOp cast : casts) {
    if (llvm::equal(cast.getOperandTypes(), cast.getResultTypes())) {
      cast.replaceAllUsesWith(cast.getInputs());
      cast.erase();
    }
  }
}

RuntimeConversion::RuntimeConversion(ModuleOp module)
    : state(std::make_unique<State>()) {
  state->module = module;
}

RuntimeConversion::~RuntimeConversion() = default;

void RuntimeConversion::getDependentDialects(DialectRegistry &registry) {
  createConvertToHost()->getDependentDialects(registry);
}

LogicalResult RuntimeConversion::apply(ConversionTarget &target,
                                       RewritePatternSet &&patterns) {
  target.addDynamicallyLegalDialect<BallastDialect>(isDeclaration);
  target.markUnknownOpDynamicallyLegal(
      [](Operation *op) { return !isPoisonRef(op); });
  // `prepareModule` inserts a release for each view before the patterns run. If
  // a view then folded to its source, the source would be released twice.
  ConversionConfig config{.foldingMode = DialectConversionFoldingMode::Never};
  if (failed(prepareModule(*state)) ||
      failed(applyPartialConversion(listOpsToConvert(state->module), target,
                                    std::move(patterns), config)))
    return failure();
  finishModule(state->module);
  return state->calls->finish();
}

namespace {
template <typename Base, auto Populate>
struct ConvertPass : Base {
  void runOnOperation() override {
    RuntimeTypeConverter converter;
    RuntimeConversion conversion(this->getOperation());
    conversion.getState().reportsNewOps = false;
    RewritePatternSet patterns(&this->getContext());
    Populate(converter, patterns, conversion);
    ConversionTarget target(this->getContext());
    if (failed(conversion.apply(target, std::move(patterns))))
      this->signalPassFailure();
  }
};

struct ConvertToMemRefPass
    : ConvertPass<ballast::impl::ConvertToMemRefBase<ConvertToMemRefPass>,
                  populateBallastToMemRefPatterns> {};
struct ConvertToHostPass
    : ConvertPass<ballast::impl::ConvertToHostBase<ConvertToHostPass>,
                  populateBallastToHostPatterns> {};
struct ConvertToCudaPass
    : ConvertPass<ballast::impl::ConvertToCudaBase<ConvertToCudaPass>,
                  populateBallastToCudaPatterns> {};
} // namespace
