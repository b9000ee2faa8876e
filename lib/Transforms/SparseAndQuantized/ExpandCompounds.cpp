//===- ExpandCompounds.cpp - Sparse and quantized tensors become parts ----===//
//
// This pass replaces each sparse or quantized parameter by dense ones:
//
//   ballast.parameter @w : tensor<4x8xf32, #csr>
//     =>
//   ballast.parameter @w.crow_indices : tensor<5xi64>
//   ballast.parameter @w.col_indices : tensor<?xi64>
//   ballast.parameter @w.values : tensor<?xf32>
//
// Loading, tags, planning and bufferization then need to know nothing of either
// kind. This file rewrites the declarations. Quantized.cpp and SparseParts.cpp
// rewrite the functions.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Traversal.h"
#include "SparseFormat.h"
#include "Transforms/ControlFlow/ControlFlow.h"
#include "Transforms/TensorDialects.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace ballast {
#define GEN_PASS_DEF_EXPANDCOMPOUNDS
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

/// The types of the values that `op` defines, and of the parameter or function
/// that it declares.
static SmallVector<Type> getOwnTypes(Operation *op) {
  SmallVector<Type> types(op->getResultTypes());
  if (auto parameter = dyn_cast<ParameterOp>(op))
    types.push_back(parameter.getType());
  if (auto function = dyn_cast<FunctionOpInterface>(op))
    llvm::append_range(types,
                       llvm::concat<const Type>(function.getArgumentTypes(),
                                                function.getResultTypes()));
  for (Region &region : op->getRegions())
    for (Block &block : region)
      llvm::append_range(types, block.getArgumentTypes());
  return types;
}

/// Reports an error unless the compound `type` can be expanded where `op` has
/// it.
static LogicalResult verifySupported(Operation *op, Type type) {
  if (failed(isSparse(type) ? SparseFormat::verify(op, type)
                            : verifyQuantizedType(op, type)))
    return failure();
  if (auto parameter = dyn_cast<ParameterOp>(op)) {
    if (parameter.getInitAttr() || !parameter.getTensorType().hasStaticShape())
      return emitError(op->getLoc())
             << "parameter " << parameter.getSymNameAttr() << " holds " << type
             << ", so it needs a static shape and no initial value";
    return success();
  }
  auto function = dyn_cast<func::FuncOp>(op);
  if (!function && !op->getParentOfType<func::FuncOp>())
    return op->emitError() << "cannot expand " << type
                           << " outside a 'func.func'";
  if (function && (!function.isPrivate() || function.isExternal()) &&
      (llvm::is_contained(function.getArgumentTypes(), type) ||
       llvm::is_contained(function.getResultTypes(), type)))
    return emitError(op->getLoc())
           << type << " cannot cross the boundary of the module in "
           << FlatSymbolRefAttr::get(function.getSymNameAttr())
           << "; make it a parameter, or pass a dense tensor";
  return success();
}

namespace {
/// The compound parameters of a module, and the functions that have compound
/// values.
struct Compounds {
  LogicalResult find(ModuleOp module);

  SmallVector<ParameterOp> sparseParameters, quantizedParameters;
  SetVector<Operation *> withSparse, withQuantized;
};
} // namespace

LogicalResult Compounds::find(ModuleOp module) {
  bool isRefused = false;
  for (Operation &top : module.getOps()) {
    if (top.hasTrait<OpTrait::SymbolTable>() ||
        top.getDiscardableAttr(BallastDialect::kSparseAttr))
      continue;
    top.walk<WalkOrder::PreOrder>([&](Operation *op) {
      for (Type type : getOwnTypes(op)) {
        if (!isCompound(type))
          continue;
        isRefused = isRefused || failed(verifySupported(op, type));
        if (auto parameter = dyn_cast<ParameterOp>(op))
          (isSparse(type) ? sparseParameters : quantizedParameters)
              .push_back(parameter);
        else
          (isSparse(type) ? withSparse : withQuantized).insert(&top);
      }
    });
  }
  return failure(isRefused);
}

/// Builds the `compound` attribute, which ties each part to its whole.
static DictionaryAttr describe(ParameterOp whole,
                               const CompoundLayout &layout) {
  Builder builder(whole);
  return builder.getDictionaryAttr(
      {{"name", whole.getSymNameAttr()},
       {"layout", builder.getStringAttr(layout.name)},
       {"shape",
        builder.getDenseI64ArrayAttr(whole.getTensorType().getShape())},
       {"axis", builder.getI64IntegerAttr(layout.axis)},
       {"coalesced", builder.getBoolAttr(layout.isCoalesced)}});
}

/// Declares the parts of `whole`, and returns their symbols. `taken` holds the
/// names and aliases that the module uses, and gains the new ones.
static FailureOr<SmallVector<Attribute>>
declareParts(ParameterOp whole, DenseSet<Attribute> &taken) {
  RankedTensorType type = whole.getTensorType();
  CompoundLayout layout = isSparse(type) ? SparseFormat::get(type).getLayout()
                                         : getQuantizedLayout(type);
  SmallVector<StringAttr> names = {whole.getSymNameAttr()};
  if (ArrayAttr aliases = whole.getAliasesAttr())
    llvm::append_range(names, aliases.getAsRange<StringAttr>());

  ImplicitLocOpBuilder builder(whole.getLoc(), whole);
  SmallVector<Attribute> symbols;
  for (const Part &part : layout.parts) {
    SmallVector<Attribute> own;
    for (StringAttr name : names)
      if (!taken.insert(own.emplace_back(part.of(name).getAttr())).second)
        return emitError(whole.getLoc())
               << "parameter " << name << " needs the name " << own.back()
               << " for a part; rename what has it now";
    auto parameter =
        ParameterOp::create(builder, cast<StringAttr>(own.front()), part.type);
    parameter.setInitAttr(part.init);
    copyInPlaceDemand(whole, parameter);
    parameter.setCompoundAttr(describe(whole, layout));
    parameter.setTrainableAttr(part.holdsElements ? whole.getTrainableAttr()
                                                  : builder.getBoolAttr(false));
    if (part.holdsElements)
      parameter.setShardingAttr(whole.getShardingAttr());
    if (own.size() > 1)
      parameter.setAliasesAttr(
          builder.getArrayAttr(ArrayRef(own).drop_front()));
    symbols.push_back(FlatSymbolRefAttr::get(parameter));
  }
  return symbols;
}

/// Replaces `wholes` by their parts, also where tags and restores list them.
static LogicalResult expandDeclarations(ModuleOp module,
                                        ArrayRef<ParameterOp> wholes) {
  if (wholes.empty())
    return success();
  DenseSet<Attribute> taken;
  for (auto symbol : module.getOps<SymbolOpInterface>()) {
    taken.insert(symbol.getNameAttr());
    if (auto parameter = dyn_cast<ParameterOp>(*symbol);
        parameter && parameter.getAliasesAttr())
      taken.insert_range(parameter.getAliasesAttr());
  }
  DenseMap<Attribute, SmallVector<Attribute>> parts;
  for (ParameterOp whole : wholes) {
    FailureOr<SmallVector<Attribute>> names = declareParts(whole, taken);
    if (failed(names))
      return failure();
    parts[FlatSymbolRefAttr::get(whole)] = std::move(*names);
    whole.erase();
  }

  auto expand = [&](ArrayAttr names) {
    SmallVector<Attribute> expanded;
    for (Attribute name : names)
      llvm::append_range(expanded, parts.lookup_or(name, SmallVector{name}));
    return ArrayAttr::get(module.getContext(), expanded);
  };
  walkOwnOps(module, [&](Operation *op) {
    if (auto tag = dyn_cast<TagOp>(op); tag && tag.getCoversAttr())
      tag.setCoversAttr(expand(tag.getCoversAttr()));
    if (auto restore = dyn_cast<RestoreOp>(op);
        restore && restore.getSkippedAttr())
      restore.setSkippedAttr(expand(restore.getSkippedAttr()));
  });
  for (BucketOp bucket : module.getOps<BucketOp>())
    for (Attribute name : bucket.getMembers())
      if (parts.contains(name))
        return bucket.emitOpError()
               << "holds " << name << ", which is sparse or quantized";
  return success();
}

namespace {
struct ExpandCompoundsPass
    : ballast::impl::ExpandCompoundsBase<ExpandCompoundsPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    createStructureControlFlow()->getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (failed(expand(getOperation())))
      signalPassFailure();
  }

  LogicalResult expand(ModuleOp module) {
    Compounds found;
    if (failed(verifyRecorded(module)) || failed(found.find(module)))
      return failure();
    // Quantized values go first. Structuring control flow folds ops, and a fold
    // would drop the rounding between a quantizing and a dequantizing cast.
    if (failed(expandQuantized(found.withQuantized.getArrayRef())) ||
        failed(expandDeclarations(module, found.quantizedParameters)))
      return failure();

    // Upstream's patterns cannot turn one value into several in `affine` ops or
    // `scf.execute_region`, so those ops have to go first.
    if (!found.withSparse.empty() &&
        (failed(structureControlFlow(module)) ||
         failed(expandSparse(module, found.withSparse.getArrayRef()))))
      return failure();
    return expandDeclarations(module, found.sparseParameters);
  }
};
} // namespace
