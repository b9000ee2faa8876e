//===- Manifest.cpp - A module's description for the runtime --------------===//
//
// The runtime has no MLIR, so a lowered module describes its parameters, tags
// and entries in a JSON string, the manifest. With most fields left out:
//
//   ballast.parameter @w : tensor<2xf32> = dense<1.0>
//   ballast.tag @t
//
// becomes
//
//   {"version": 1, "device": "host",
//    "parameters": [{"name": "w", "element": "F32", "shape": [2],
//                    "initial": {"offset": 0, "bytes": 4, "shape": [2]}}],
//    "tags": [{"name": "t", "covers": [0]}]}
//
// Offsets point into a second constant, `ballast_initial_values`. Lowered code
// names a parameter or a tag by its position in these lists. The runtime's
// Manifest.cpp reads the format, and manifests of version 1 must keep loading.
//
//===----------------------------------------------------------------------===//

#include "Analysis/ParameterEffects.h"
#include "Boundary.h"
#include "ConversionState.h"

#include "mlir/Dialect/Shard/IR/ShardOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace ballast;
namespace json = llvm::json;
using State = RuntimeConversion::State;

ArrayRef<int64_t> State::getGridShape(ShardingAttr sharding) const {
  return cast<shard::GridOp>(calls->lookupSymbol(sharding.getGrid()))
      .getShape();
}

static json::Object describe(const BoundaryType &type) {
  return json::Object{{"element", ballastElementName(type.element)},
                      {"signless", type.signless},
                      {"shape", json::Array(type.shape)}};
}

/// The runtime takes names as C strings, and writes them to checkpoints as
/// JSON.
static bool isText(StringRef name) {
  return json::isUTF8(name) && !name.contains('\0');
}

/// Checks each name that the manifest takes from the declaration `op`.
static LogicalResult verifyNames(Operation *op) {
  SmallVector<Attribute> names = {SymbolTable::getSymbolName(op)};
  if (auto parameter = dyn_cast<ParameterOp>(op)) {
    if (ArrayAttr aliases = parameter.getAliasesAttr())
      llvm::append_range(names, aliases);
    if (DictionaryAttr compound = parameter.getCompoundAttr())
      names.append({compound.get("name"), compound.get("layout")});
  }
  for (Attribute name : names)
    if (!isText(cast<StringAttr>(name)))
      return emitError(op->getLoc())
             << "the name " << name << " is not UTF-8 text";
  return success();
}

/// Returns the location that memory reports show for `op`. Unlike a name, a
/// path that is not UTF-8 is still useful once its bad bytes are replaced.
static std::string locationOf(Operation *op) {
  return json::fixUTF8(describeLocation(op->getLoc()));
}

/// Appends the elements of `init` to `bytes`. A splat appends only one element.
static LogicalResult appendValue(ParameterOp parameter, ElementsAttr init,
                                 std::string &bytes) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(init)) {
    ArrayRef<char> data = resource.getData();
    int64_t needed =
        init.getNumElements() * getElementBytes(init.getElementType());
    if (int64_t(data.size()) != needed)
      return emitError(parameter.getLoc())
             << "parameter " << parameter.getSymNameAttr() << " needs "
             << needed << " bytes, but its resource holds " << data.size();
    bytes.append(data.begin(), data.end());
    return success();
  }

  auto dense = dyn_cast<DenseElementsAttr>(init);
  if (auto values = init.tryGetValues<Attribute>(); !dense && values)
    dense =
        DenseElementsAttr::get(init.getShapedType(), llvm::to_vector(*values));
  if (!isa_and_present<DenseIntOrFPElementsAttr>(dense))
    return emitError(parameter.getLoc())
           << "cannot read the initial value of parameter "
           << parameter.getSymNameAttr();
  if (dense.empty())
    return success();
  if (!dense.getElementType().isInteger(1))
    bytes.append(dense.getRawData().begin(), dense.getRawData().end());
  else if (dense.isSplat())
    bytes.push_back(char(dense.getSplatValue<bool>()));
  else // The attribute packs booleans into bits, and the runtime wants bytes.
    llvm::append_range(bytes, dense.getValues<bool>());
  return success();
}

static FailureOr<json::Object> describe(ParameterOp parameter,
                                        const State &state,
                                        std::string &initialValues) {
  if (isCompound(parameter.getType()))
    return parameter.emitOpError(
        "is sparse or quantized; run 'ballast-expand-compounds' first");
  std::optional<BoundaryType> type = BoundaryType::get(parameter.getType());
  if (!type)
    return emitError(parameter.getLoc())
           << "the runtime cannot store parameter "
           << parameter.getSymNameAttr() << ", whose elements are "
           << parameter.getTensorType().getElementType();
  json::Array aliases;
  if (ArrayAttr names = parameter.getAliasesAttr())
    aliases = json::Array(names.getAsValueRange<StringAttr>());

  json::Object result = describe(*type);
  result["name"] = parameter.getSymName();
  result["location"] = locationOf(parameter);
  result["aliases"] = std::move(aliases);
  result["trainable"] = parameter.getTrainable().value_or(true);
  for (auto [field, value] : {std::pair("initial", parameter.getInitAttr()),
                              std::pair("fill", parameter.getFillAttr())}) {
    if (!value)
      continue;
    size_t offset = initialValues.size();
    if (failed(appendValue(parameter, value, initialValues)))
      return failure();
    result[field] =
        json::Object{{"offset", offset},
                     {"bytes", initialValues.size() - offset},
                     {"shape", json::Array(value.getShapedType().getShape())}};
  }
  if (ArrayAttr keys = parameter.getKeysAttr())
    result["keys"] = formatKeys(keys);
  if (DictionaryAttr compound = parameter.getCompoundAttr())
    result["compound"] = json::Object{
        {"name", compound.getAs<StringAttr>("name").getValue()},
        {"layout", compound.getAs<StringAttr>("layout").getValue()},
        {"shape",
         json::Array(compound.getAs<DenseI64ArrayAttr>("shape").asArrayRef())},
        {"axis", compound.getAs<IntegerAttr>("axis").getInt()},
        {"coalesced", compound.getAs<BoolAttr>("coalesced").getValue()}};

  // The format calls a rank's share of a sharded parameter its "part".
  auto whole =
      parameter->getAttrOfType<DenseI64ArrayAttr>(BallastDialect::kWholeAttr);
  auto sharding =
      dyn_cast_if_present<ShardingAttr>(parameter.getShardingAttr());
  if (whole && sharding)
    result["part"] =
        json::Object{{"shape", json::Array(whole.asArrayRef())},
                     {"grid", json::Array(state.getGridShape(sharding))},
                     {"placements", json::Array(sharding.getPlacements())}};
  return result;
}

/// Describes the arguments or results of a function, or returns nothing if one
/// of `types` cannot be passed to or from the runtime.
static std::optional<json::Array> describe(ArrayRef<Type> types) {
  json::Array result;
  for (Type type : types) {
    std::optional<BoundaryType> boundary = BoundaryType::get(type);
    if (!boundary)
      return std::nullopt;
    json::Object value = describe(*boundary);
    value["kind"] = "scalar";
    if (isa<ShapedType, RefType>(type))
      value["kind"] = isRef(type) ? "reference" : "tensor";
    result.emplace_back(std::move(value));
  }
  return result;
}

/// Lists the positions of the parameters that a call of `function` may write.
static json::Array listWrites(func::FuncOp function,
                              const ParameterEffects &effects,
                              const State &state) {
  const ParameterEffects::Effects &body = effects.lookupBody(function);
  ArrayRef<ParameterOp> parameters = effects.getParameters();
  if (body.unknown)
    return json::Array(llvm::seq(parameters.size()));
  json::Array writes;
  for (unsigned number : body.changes.list()) {
    ParameterOp parameter = parameters[number];
    writes.emplace_back(state.positions.at(parameter.getSymNameAttr()));
  }
  return writes;
}

/// An entry is a public function whose name and types the runtime can
/// represent.
static json::Array describeEntries(ModuleOp module, const State &state) {
  ParameterEffects effects(module);
  json::Array entries;
  for (auto function : module.getOps<func::FuncOp>()) {
    auto arguments = describe(function.getArgumentTypes());
    auto results = describe(function.getResultTypes());
    if (!function.isPublic() || !isText(function.getSymName()) || !arguments ||
        !results)
      continue;
    function->setAttr(kEntryAttr, UnitAttr::get(module.getContext()));
    entries.emplace_back(
        json::Object{{"name", function.getSymName()},
                     {"location", locationOf(function)},
                     {"arguments", std::move(*arguments)},
                     {"results", std::move(*results)},
                     {"writes", listWrites(function, effects, state)}});
  }
  return entries;
}

/// Describes each distinct pair of a kernel and the types that it is invoked
/// with, and fills `state.invocations`.
static FailureOr<json::Array> describeInvocations(State &state) {
  json::Array invocations;
  DenseMap<std::tuple<Attribute, Type, size_t>, int64_t> positions;
  WalkResult result = state.module.walk([&](InvokeOnBuffersOp op) {
    auto operands = llvm::map_to_vector(op->getOperandTypes(), [](Type type) {
      auto buffer = dyn_cast<MemRefType>(type);
      return buffer
                 ? MemRefType::get(buffer.getShape(), buffer.getElementType())
                 : type;
    });
    auto type =
        FunctionType::get(op.getContext(), operands, op.getResultTypes());
    size_t outputs = op.getOutputs().size();
    auto [entry, isNew] = positions.try_emplace(
        {op.getKernelAttr(), type, outputs}, invocations.size());
    state.invocations[op] = entry->second;
    if (!isNew)
      return WalkResult::advance();

    if (!isText(op.getKernel()))
      return WalkResult(emitError(op.getLoc())
                        << "the name " << op.getKernelAttr()
                        << " is not UTF-8 text");
    for (Type each :
         llvm::concat<const Type>(type.getInputs(), type.getResults()))
      if (!BoundaryType::get(each))
        return WalkResult(emitError(op.getLoc())
                          << "a kernel cannot take or give elements of type "
                          << getElementTypeOrSelf(each));
    invocations.emplace_back(json::Object{
        {"kernel", op.getKernel()},
        {"inputs", *describe(type.getInputs().drop_back(outputs))},
        {"outputs", *describe(type.getInputs().take_back(outputs))},
        {"results", *describe(type.getResults())}});
    return WalkResult::advance();
  });
  if (result.wasInterrupted())
    return failure();
  return invocations;
}

LogicalResult ballast::exportManifest(State &state) {
  ModuleOp module = state.module;
  Target target = state.targets.front();
  for (Operation &op : module.getOps())
    if (isa<ParameterOp, NamedViewOp, TagOp>(op) && failed(verifyNames(&op)))
      return failure();

  json::Array parameters, tags;
  std::string initialValues;
  for (ParameterOp parameter : module.getOps<ParameterOp>()) {
    FailureOr<json::Object> description =
        describe(parameter, state, initialValues);
    if (failed(description))
      return failure();
    state.positions[parameter.getSymNameAttr()] = int64_t(parameters.size());
    parameters.emplace_back(std::move(*description));
  }
  for (NamedViewOp view : module.getOps<NamedViewOp>()) {
    json::Object &parameter =
        *parameters[state.getPosition(view.getParameterAttr())].getAsObject();
    parameter.try_emplace("views", json::Array());
    parameter.getArray("views")->emplace_back(
        json::Object{{"name", view.getSymName()},
                     {"shape", json::Array(view.getSizes())},
                     {"offset", view.getOffset()},
                     {"strides", json::Array(view.getStrides())}});
  }

  for (TagOp tag : module.getOps<TagOp>()) {
    json::Array covers;
    if (ArrayAttr names = tag.getCoversAttr())
      for (auto name : names.getAsRange<FlatSymbolRefAttr>())
        covers.emplace_back(state.getPosition(name));
    else
      covers = json::Array(llvm::seq(parameters.size()));
    state.positions[tag.getSymNameAttr()] = int64_t(tags.size());
    tags.emplace_back(json::Object{{"name", tag.getSymName()},
                                   {"covers", std::move(covers)},
                                   {"verify_only", tag.getVerifyOnly()},
                                   {"place", tag.getPlace().value_or("host")}});
    if (target == Target::Reference)
      (*tags.back().getAsObject())["plain"] = true;
  }

  json::Array buckets;
  DenseSet<Attribute> packed;
  for (BucketOp bucket : module.getOps<BucketOp>()) {
    json::Array members;
    for (auto name : bucket.getMembers().getAsRange<FlatSymbolRefAttr>()) {
      if (!packed.insert(name).second)
        return bucket.emitOpError()
               << "holds " << name << ", which is in a bucket already";
      members.emplace_back(state.getPosition(name));
    }
    buckets.emplace_back(std::move(members));
  }

  json::Value manifest =
      json::Object{{"version", 1},
                   {"device", target == Target::Cuda ? "cuda" : "host"},
                   {"parameters", std::move(parameters)},
                   {"tags", std::move(tags)},
                   {"buckets", std::move(buckets)},
                   {"entries", describeEntries(module, state)}};
  FailureOr<json::Array> invocations = describeInvocations(state);
  if (failed(invocations))
    return failure();
  if (!invocations->empty())
    (*manifest.getAsObject())["invocations"] = std::move(*invocations);
  for (auto [key, name] : {std::pair("rank", BallastDialect::kRankAttr),
                           std::pair("ranks", BallastDialect::kRanksAttr)})
    if (auto number = module->getAttrOfType<IntegerAttr>(name))
      (*manifest.getAsObject())[key] = number.getValue().getLimitedValue();
  state.calls->exportBytes(kManifestSymbol,
                           llvm::formatv("{0}", manifest).str());
  state.calls->exportBytes(kInitialValuesSymbol, initialValues);
  return success();
}
