//===- RecordParameters.cpp - Captures become parameters ------------------===//
//
// `ballast-record-parameters` gives each piece of state one declaration, so
// that later passes can tell parameters apart by their names alone:
//
//   %a = ballast.capture "a" {id = 1}   =>   ballast.parameter @a
//   %b = ballast.capture "b" {id = 1}            attributes {aliases = ["b"]}
//                                            %a = ballast.get @a
//
// First, state from other dialects is rewritten to Ballast's ops: ops with
// Ballast's interfaces, `ml_program` globals and `dense_resource` constants.
// Then every capture goes to a `ParameterRecorder`. Once that has declared the
// parameters, each name in the module is replaced by the canonical one.
//
//===----------------------------------------------------------------------===//

#include "RecordParameters.h"

#include "Analysis/Traversal.h"
#include "ballast/Transforms/ParameterRecorder.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

namespace ballast {
#define GEN_PASS_DEF_RECORDPARAMETERS
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

/// The ops of these types in `module`. A nested module is skipped, as it has
/// parameters of its own.
template <typename... OpTypes>
static SmallVector<Operation *> collect(ModuleOp module) {
  SmallVector<Operation *> found;
  walkOwnOps(module, [&](Operation *op) {
    if (isa<OpTypes...>(op))
      found.push_back(op);
  });
  return found;
}

/// Turns a global into a parameter, if it is a ranked tensor that is only
/// loaded and stored.
static void importGlobal(ml_program::GlobalOp global,
                         ArrayRef<Operation *> users) {
  using namespace ml_program;
  auto type = dyn_cast<RankedTensorType>(global.getType());
  if (!type ||
      !llvm::all_of(
          users, llvm::IsaPred<GlobalLoadOp, GlobalLoadConstOp, GlobalStoreOp>))
    return;

  OpBuilder builder(global);
  auto parameter = ParameterOp::create(builder, global.getLoc(),
                                       global.getSymNameAttr(), type);
  parameter.setInitAttr(
      dyn_cast_if_present<ElementsAttr>(global.getValueAttr()));
  if (!global.getIsMutable())
    parameter.setTrainable(false);
  for (Operation *user : users) {
    builder.setInsertionPoint(user);
    Location loc = user->getLoc();
    Value ref =
        GetOp::create(builder, loc, RefType::get(type), global.getSymName());
    if (auto store = dyn_cast<GlobalStoreOp>(user))
      InplaceOp::create(builder, loc, ref, store.getValue());
    else
      user->replaceAllUsesWith(ReadOp::create(builder, loc, ref));
    user->erase();
  }
  global.erase();
}

static void importGlobals(ModuleOp module) {
  auto globals = llvm::to_vector(module.getOps<ml_program::GlobalOp>());
  if (globals.empty())
    return;
  DenseMap<StringAttr, SetVector<Operation *>> users;
  forEachSymbolUse(module, [&](Operation *user, StringAttr name) {
    users[name].insert(user);
  });
  for (ml_program::GlobalOp global : globals)
    importGlobal(global, users[global.getSymNameAttr()].getArrayRef());
}

/// Turns each `dense_resource` constant into a read of a capture, which is
/// named by the resource's key.
static void importResources(ModuleOp module) {
  for (Operation *op : collect<arith::ConstantOp>(module)) {
    auto constant = cast<arith::ConstantOp>(op);
    auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
    // The printer gives every constant that it elides the same key, which would
    // make all of them one parameter.
    if (!resource || !isa<RankedTensorType>(constant.getType()) ||
        resource.getRawHandle().getKey() == "__elided__")
      continue;
    OpBuilder builder(op);
    Value ref = CaptureOp::create(
        builder, op->getLoc(), RefType::get(constant.getType()),
        builder.getStringAttr(resource.getRawHandle().getKey()), IntegerAttr(),
        resource, BoolAttr(), Attribute());
    op->replaceAllUsesWith(ReadOp::create(builder, op->getLoc(), ref));
    op->erase();
  }
}

/// Replaces the captures by one `get` of each parameter in each function.
static void replaceCaptures(ArrayRef<Operation *> captures,
                            ParameterRecorder &recorder) {
  using Captures = std::map<StringRef, SmallVector<Operation *, 1>>;
  llvm::MapVector<Block *, Captures> capturesByEntry;
  for (Operation *capture : captures) {
    Region *region = capture->getParentRegion();
    while (!region->getParentOp()->hasTrait<OpTrait::IsIsolatedFromAbove>())
      region = region->getParentRegion();
    ParameterOp parameter =
        recorder.lookup(cast<CaptureOp>(capture).getNameAttr());
    copyInPlaceDemand(capture, parameter);
    capturesByEntry[&region->front()][parameter.getSymName()].push_back(
        capture);
  }

  for (auto &[entry, byName] : capturesByEntry) {
    auto builder = OpBuilder::atBlockBegin(entry);
    for (auto &[name, same] : byName) {
      auto get = GetOp::create(builder, same.front()->getLoc(),
                               same.front()->getResult(0).getType(), name);
      for (Operation *capture : same)
        capture->replaceAllUsesWith(get);
    }
  }
  for (Operation *capture : captures)
    capture->erase();
}

static void useCanonicalNames(ModuleOp module, ParameterRecorder &recorder) {
  auto canonical = [&](FlatSymbolRefAttr name) {
    ParameterOp parameter = recorder.lookup(name.getAttr());
    return parameter ? FlatSymbolRefAttr::get(parameter) : name;
  };
  walkOwnOps(module, [&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case<GetOp, KeysOp, LookupOp, NamedViewOp, PeekOp>([&](auto user) {
          user.setParameterAttr(canonical(user.getParameterAttr()));
        })
        .Case([&](TagOp tag) {
          if (!tag.getCoversAttr())
            return;
          SetVector<Attribute> covers;
          for (auto name : tag.getCoversAttr().getAsRange<FlatSymbolRefAttr>())
            covers.insert(canonical(name));
          tag.setCoversAttr(
              ArrayAttr::get(tag.getContext(), covers.getArrayRef()));
        });
  });
}

static LogicalResult verifyNamesAreDeclared(ModuleOp module) {
  SymbolTable symbols(module);
  for (Operation *op :
       collect<CaptureOp, GetOp, KeysOp, KeysIntoOp, LookupOp, LookupIntoOp,
               NamedViewOp, PeekOp, PeekIntoOp, TagOp>(module)) {
    if (auto capture = dyn_cast<CaptureOp>(op))
      return op->emitError() << "capture of " << capture.getNameAttr()
                             << " is not recorded; run "
                                "'ballast-record-parameters' first";
    SmallVector<FlatSymbolRefAttr> names;
    if (auto covers = op->getAttrOfType<ArrayAttr>("covers"))
      llvm::append_range(names, covers.getAsRange<FlatSymbolRefAttr>());
    else if (auto name = op->getAttrOfType<FlatSymbolRefAttr>("parameter"))
      names.push_back(name);
    for (FlatSymbolRefAttr name : names)
      if (!symbols.lookup<ParameterOp>(name.getAttr()))
        return op->emitError()
               << "no 'ballast.parameter' declares " << name
               << "; declare it, or run 'ballast-record-parameters' first";
  }
  return success();
}

LogicalResult ballast::recordParameters(ModuleOp module) {
  if (failed(verifyNesting(module)) || failed(importForeignOps(module)))
    return failure();
  importGlobals(module);
  importResources(module);
  if (failed(replaceCapturesOfViews(module)))
    return failure();

  ParameterRecorder recorder(module);
  SmallVector<Operation *> captures = collect<CaptureOp>(module);
  for (Operation *op : captures) {
    auto capture = cast<CaptureOp>(op);
    if (failed(recorder.record({.loc = capture.getLoc(),
                                .name = capture.getNameAttr(),
                                .type = capture.getType().getTensorType(),
                                .id = capture.getId(),
                                .init = capture.getInitAttr(),
                                .trainable = capture.getTrainableAttr(),
                                .sharding = capture.getShardingAttr()})))
      return failure();
  }
  if (failed(recorder.declare()))
    return failure();
  for (NamedViewOp view : module.getOps<NamedViewOp>())
    if (ParameterOp tied = recorder.lookup(view.getSymNameAttr()))
      return emitError(view.getLoc())
             << "view " << view.getSymNameAttr()
             << " has the name of an alias of " << FlatSymbolRefAttr::get(tied)
             << "; rename one of them";
  replaceCaptures(captures, recorder);
  useCanonicalNames(module, recorder);

  // The verifiers skip these checks while names may still change.
  SymbolTableCollection symbols;
  auto verifyUses = [&](ArrayRef<Operation *> users) {
    return success(llvm::all_of(users, [&](Operation *op) {
      return succeeded(
          cast<SymbolUserOpInterface>(op).verifySymbolUses(symbols));
    }));
  };
  if (failed(verifyUses(
          collect<GetOp, KeysOp, LookupOp, NamedViewOp, PeekOp, TagOp, CopyOp>(
              module))))
    return failure();
  // A peek of a view now names the parameter, so its tag can be checked to
  // cover it.
  if (failed(verifyUses(replaceUsesOfViews(module))))
    return failure();
  return verifyNamesAreDeclared(module);
}

LogicalResult ballast::verifyRecorded(ModuleOp module) {
  if (failed(verifyNesting(module)))
    return failure();
  return verifyNamesAreDeclared(module);
}

namespace {
struct RecordParametersPass
    : ballast::impl::RecordParametersBase<RecordParametersPass> {
  void runOnOperation() override {
    if (failed(recordParameters(getOperation())))
      signalPassFailure();
  }
};
} // namespace
