//===- Declarations.cpp - Verifiers of symbols and their uses -------------===//
//
// Verifies parameters, captures, tags and buckets, and the ops that name them.
//
// Before `ballast-record-parameters` has run, an op may name a parameter that
// no symbol declares yet, or name it by an alias:
//
//   ballast.tag @t covers [@w]              // Valid: recording declares @w.
//   ... ballast.capture "w" : !ballast.ref<4xf32>
//
// A check that depends on such a name passes here, and recording runs it again
// once all names are final.
//
//===----------------------------------------------------------------------===//

#include "Verifiers.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/DenseSet.h"

using namespace mlir;
using namespace ballast;

static LogicalResult verifyName(Operation *op, StringRef name) {
  if (name.empty())
    return op->emitOpError("has an empty name");
  return success();
}

LogicalResult ballast::verifyPublicSymbol(SymbolOpInterface op) {
  if (!op.isPublic())
    return op.emitOpError("has to be public, as its state outlives calls");
  return verifyName(op, op.getName());
}

static LogicalResult verifyInit(Operation *op, RankedTensorType type,
                                ElementsAttr init) {
  if (!init)
    return success();
  ShapedType initType = init.getShapedType();
  bool fits = type.hasStaticShape()
                  ? initType == type
                  : isa<RankedTensorType>(initType) &&
                        initType.getElementType() == type.getElementType() &&
                        succeeded(verifyCompatibleShape(initType, type));
  if (!fits)
    return op->emitOpError()
           << "holds " << type << ", but its initial value is " << initType;
  return success();
}

LogicalResult ParameterOp::verify() {
  if (failed(verifyPublicSymbol(*this)))
    return failure();
  if (ArrayAttr aliases = getAliasesAttr()) {
    DenseSet<Attribute> names = {getSymNameAttr()};
    for (StringAttr alias : aliases.getAsRange<StringAttr>()) {
      if (failed(verifyName(*this, alias)))
        return failure();
      if (!names.insert(alias).second)
        return emitOpError() << "has the name " << alias << " twice";
    }
  }
  if (failed(verifyInit(*this, getTensorType(), getInitAttr())))
    return failure();
  return verifyTable(*this);
}

LogicalResult CaptureOp::verify() {
  if (failed(verifyName(*this, getName())))
    return failure();
  return verifyInit(*this, getType().getTensorType(), getInitAttr());
}

LogicalResult TagOp::verify() {
  if (ArrayAttr covers = getCoversAttr()) {
    DenseSet<Attribute> seen;
    for (Attribute parameter : covers)
      if (!seen.insert(parameter).second)
        return emitOpError() << "covers " << parameter << " twice";
  }
  if (getPlace() &&
      !llvm::is_contained({"host", "device", "disk"}, *getPlace()))
    return emitOpError() << "is on " << getPlaceAttr()
                         << R"(; choose "host", "device" or "disk")";
  return verifyPublicSymbol(*this);
}

/// Whether the module around `user` holds an op that recording turns into a
/// parameter, so that a name which is unknown now may still be declared.
static bool awaitsRecording(Operation *user) {
  auto module = user->getParentOfType<ModuleOp>();
  auto stopAtSource = [](Operation *op) {
    bool isSource =
        isa<CaptureOp>(op) ||
        op->getName().getStringRef() == "ml_program.global" ||
        (op->hasTrait<OpTrait::ConstantLike>() &&
         isa_and_present<DenseResourceElementsAttr>(op->getAttr("value")));
    return isSource ? WalkResult::interrupt() : WalkResult::advance();
  };
  // Functions follow the declarations, so searching backwards is quicker.
  return module &&
         llvm::any_of(llvm::reverse(*module.getBody()), [&](Operation &op) {
           return op.walk(stopAtSource).wasInterrupted();
         });
}

/// Whether `name` is an alias of a declared parameter. Recording will replace
/// it by that parameter's canonical name.
static bool isAlias(Operation *user, FlatSymbolRefAttr name) {
  auto module = user->getParentOfType<ModuleOp>();
  return module &&
         llvm::any_of(module.getOps<ParameterOp>(), [&](ParameterOp parameter) {
           ArrayAttr aliases = parameter.getAliasesAttr();
           return aliases && llvm::is_contained(aliases, name.getAttr());
         });
}

/// Whether each of `names` is the canonical name of a declared parameter. Only
/// then do different names mean different parameters.
static bool areCanonical(Operation *user, ArrayRef<Attribute> names,
                         SymbolTableCollection &symbols) {
  return llvm::all_of(names, [&](Attribute name) {
    return symbols.lookupNearestSymbolFrom<ParameterOp>(
        user, cast<SymbolRefAttr>(name));
  });
}

FailureOr<ParameterOp> ballast::findParameter(Operation *user,
                                              FlatSymbolRefAttr name,
                                              SymbolTableCollection &symbols) {
  Operation *symbol = symbols.lookupNearestSymbolFrom(user, name);
  if (auto view = dyn_cast_if_present<NamedViewOp>(symbol))
    return user->emitOpError()
           << "needs a whole parameter, but " << name << " is a view; name "
           << view.getParameterAttr();
  auto parameter = dyn_cast_if_present<ParameterOp>(symbol);
  if (parameter || awaitsRecording(user) || isAlias(user, name))
    return parameter;
  return user->emitOpError()
         << "names " << name << ", which no 'ballast.parameter' declares";
}

static FailureOr<TagOp> findTag(Operation *user, FlatSymbolRefAttr name,
                                SymbolTableCollection &symbols) {
  if (auto tag = symbols.lookupNearestSymbolFrom<TagOp>(user, name))
    return tag;
  return user->emitOpError()
         << "names " << name << ", which no 'ballast.tag' declares";
}

/// Checks that `name` is a parameter or a named view, and that `used` is its
/// tensor type or the matching buffer type.
static LogicalResult verifyParameterUse(Operation *user, FlatSymbolRefAttr name,
                                        ShapedType used,
                                        SymbolTableCollection &symbols) {
  Operation *symbol = symbols.lookupNearestSymbolFrom(user, name);
  if (!isa_and_present<NamedViewOp, ParameterOp>(symbol))
    return findParameter(user, name, symbols);
  auto view = dyn_cast<NamedViewOp>(symbol);
  RankedTensorType type =
      view ? view.getTensorType() : cast<ParameterOp>(symbol).getTensorType();
  if (used == type || used == getBufferType(RefType::get(type)))
    return success();
  InFlightDiagnostic error = user->emitOpError()
                             << "uses " << name << " as " << used
                             << ", but it holds " << type;
  error.attachNote(symbol->getLoc()) << "declared here";
  return error;
}

static LogicalResult verifyPeek(Operation *user, FlatSymbolRefAttr tagName,
                                FlatSymbolRefAttr name, ShapedType used,
                                SymbolTableCollection &symbols) {
  FailureOr<TagOp> tag = findTag(user, tagName, symbols);
  if (failed(tag) || failed(verifyParameterUse(user, name, used, symbols)))
    return failure();
  ArrayAttr covers = tag->getCoversAttr();
  if (covers && !llvm::is_contained(covers, name) &&
      areCanonical(user, name, symbols) &&
      areCanonical(user, covers.getValue(), symbols))
    return user->emitOpError()
           << "of " << name << ", which tag " << tagName << " does not cover";
  return success();
}

LogicalResult GetOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyParameterUse(*this, getParameterAttr(),
                            getType().getTensorType(), symbols);
}

LogicalResult PickOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto lists = llvm::to_vector(getLists().getAsRange<ArrayAttr>());
  if (lists.empty() || lists.size() != getNumResults() || lists[0].empty() ||
      !llvm::all_equal(llvm::map_range(lists, std::mem_fn(&ArrayAttr::size))))
    return emitOpError("needs a list for each result, all of one length, "
                       "which is not 0");
  for (size_t position : llvm::seq(lists[0].size())) {
    llvm::SmallDenseSet<Attribute, 8> seen;
    for (auto [list, type] : llvm::zip_equal(lists, getResultTypes())) {
      Attribute entry = list[position];
      auto number = dyn_cast<IntegerAttr>(entry);
      if (type.isIndex() && number && number.getType().isSignlessInteger(64))
        continue;
      auto name = dyn_cast<FlatSymbolRefAttr>(entry);
      auto parameter =
          name ? symbols.lookupNearestSymbolFrom<ParameterOp>(*this, name)
               : ParameterOp();
      if (!parameter || RefType::get(parameter.getTensorType()) != type)
        return emitOpError() << "lists " << entry << " for a " << type;
      if (!seen.insert(entry).second)
        return emitOpError()
               << "lists " << entry << " twice at position " << position;
    }
  }
  return success();
}

LogicalResult PeekOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyPeek(*this, getTagAttr(), getParameterAttr(), getType(),
                    symbols);
}

LogicalResult PeekIntoOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyPeek(*this, getTagAttr(), getParameterAttr(),
                    getBuffer().getType(), symbols);
}

LogicalResult TagOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (!getCoversAttr())
    return success();
  for (auto name : getCoversAttr().getAsRange<FlatSymbolRefAttr>()) {
    FailureOr<ParameterOp> parameter = findParameter(*this, name, symbols);
    if (failed(parameter) || !*parameter)
      return parameter;
  }
  return success();
}

LogicalResult BackupOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return findTag(*this, getTagAttr(), symbols);
}

LogicalResult RestoreOp::verifySymbolUses(SymbolTableCollection &symbols) {
  FailureOr<TagOp> tag = findTag(*this, getTagAttr(), symbols);
  if (failed(tag) || !getSkippedAttr())
    return tag;
  if (tag->getVerifyOnly())
    return emitOpError() << "skips parameters of " << getTagAttr()
                         << ", which keeps only hashes";
  DenseSet<Attribute> covered;
  if (ArrayAttr covers = tag->getCoversAttr())
    covered.insert_range(covers);
  for (auto name : getSkippedAttr().getAsRange<FlatSymbolRefAttr>())
    if (!symbols.lookupNearestSymbolFrom<ParameterOp>(*this, name) ||
        (tag->getCoversAttr() && !covered.contains(name)))
      return emitOpError() << "skips " << name
                           << ", which is no parameter that " << getTagAttr()
                           << " covers";
  return success();
}

LogicalResult AwaitOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return findTag(*this, getTagAttr(), symbols);
}

LogicalResult BucketOp::verifySymbolUses(SymbolTableCollection &symbols) {
  Type element;
  for (auto name : getMembers().getAsRange<FlatSymbolRefAttr>()) {
    auto member = symbols.lookupNearestSymbolFrom<ParameterOp>(*this, name);
    if (!member || !member.getTensorType().hasStaticShape())
      return emitOpError() << "holds " << name
                           << ", which is no parameter of static shape";
    Type own = member.getTensorType().getElementType();
    if (element && own != element)
      return emitOpError() << "holds " << name << " of " << own
                           << " after parameters of " << element;
    element = own;
  }
  return success();
}

LogicalResult HasBackupOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return findTag(*this, getTagAttr(), symbols);
}

LogicalResult DropOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return findTag(*this, getTagAttr(), symbols);
}

/// A parameter that `target` covers and `source` does not, or null.
static Attribute findUncovered(TagOp source, TagOp target) {
  if (!source.getCoversAttr())
    return {};
  DenseSet<Attribute> covered(llvm::from_range, source.getCoversAttr());
  SmallVector<Attribute> needed;
  if (ArrayAttr covers = target.getCoversAttr())
    llvm::append_range(needed, covers);
  else
    for (ParameterOp parameter : target->getBlock()->getOps<ParameterOp>())
      needed.push_back(FlatSymbolRefAttr::get(parameter));
  for (Attribute name : needed)
    if (!covered.contains(name))
      return name;
  return {};
}

LogicalResult CopyOp::verifySymbolUses(SymbolTableCollection &symbols) {
  FailureOr<TagOp> source = findTag(*this, getSourceAttr(), symbols);
  if (failed(source))
    return failure();
  FailureOr<TagOp> target = findTag(*this, getTargetAttr(), symbols);
  if (failed(target))
    return failure();
  if (source->getVerifyOnly() && !target->getVerifyOnly())
    return emitOpError() << "from " << getSourceAttr()
                         << ", which keeps only hashes, to " << getTargetAttr()
                         << ", which keeps data";
  Attribute missing = findUncovered(*source, *target);
  if (missing && areCanonical(*this, missing, symbols) &&
      areCanonical(*this, source->getCoversAttr().getValue(), symbols))
    return emitOpError() << "from " << getSourceAttr() << " to "
                         << getTargetAttr() << ", which also covers " << missing
                         << "; the source has to cover all of the target";
  return success();
}
