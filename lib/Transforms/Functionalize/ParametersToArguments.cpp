//===- ParametersToArguments.cpp - State crosses calls as tensors ---------===//
//
// `ballast-parameters-to-arguments` makes functions pure, for back ends that
// have no global state. A function takes each parameter that it uses, and
// returns each that it writes:
//
//   func.func @f(%x) {           func.func @f(%x, %w {ballast.name = "w"})
//     %w = ballast.get @w    =>      -> (tensor<f32> {ballast.name = "w"}) {
//     ballast.inplace %w = %x      return %x
//     return                     }
//   }
//
// Inside a function, a parameter that arrives as an argument is just a
// variable. So this pass only extends the signatures, starts a `ballast.var`
// from each new argument, and reads and writes those variables around calls and
// at returns. Resolution then turns the variables into values.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Traversal.h"
#include "ExternalCode.h"
#include "ShardAnnotations.h"
#include "Transforms/Resolve/ResolveInplace.h"
#include "Transforms/TensorDialects.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace ballast {
#define GEN_PASS_DEF_PARAMETERSTOARGUMENTS
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;
using llvm::BitVector;

static bool returnsRef(FunctionOpInterface function) {
  return llvm::any_of(function.getResultTypes(), isRef);
}

/// Whether `op` runs as part of the body of its `func.func`, and so can use the
/// variables that are started at its entry.
static bool seesFunctionEntry(Operation *op) {
  return isa_and_present<func::FuncOp>(
      op->getParentWithTrait<OpTrait::IsIsolatedFromAbove>());
}

/// The parameters that can become arguments. Each of the others gets a remark.
static BitVector findMovable(ModuleOp module, const ParameterEffects &effects,
                             const FunctionUses &uses) {
  ArrayRef<ParameterOp> parameters = effects.getParameters();
  BitVector movable(parameters.size(), true);
  auto keep = [&](unsigned number, Operation *cause, const Twine &reason) {
    if (!movable.test(number))
      return;
    movable.reset(number);
    ParameterOp parameter = parameters[number];
    (emitRemark(parameter.getLoc()) << FlatSymbolRefAttr::get(parameter)
                                    << " stays a parameter, because " << reason)
            .attachNote(cause->getLoc())
        << "here";
  };

  if (Operation *external = findExternalStoreUser(module))
    for (unsigned number : llvm::seq(parameters.size()))
      keep(number, external, "an external function can reach the store");
  for (TagOp tag : module.getOps<TagOp>())
    for (unsigned number : effects.getCovered(tag).list())
      keep(number, tag, "a tag covers it");
  walkOwnOps(module, [&](Operation *op) {
    if (usesKeys(op))
      keep(effects.getNumber(
               op->getAttrOfType<FlatSymbolRefAttr>("parameter").getAttr()),
           op, "its keys are used");
  });
  module.walk([&](GetOp get) {
    if (get->getParentOfType<ModuleOp>() == module && !seesFunctionEntry(get))
      keep(effects.getNumber(get), get,
           "it is used outside the body of a 'func.func'");
  });

  DenseMap<StringAttr, Operation *> indirectUses;
  forEachSymbolUse(module, [&](Operation *user, StringAttr name) {
    if (!isa<func::CallOp>(user) || !seesFunctionEntry(user))
      indirectUses.try_emplace(name, user);
  });
  for (auto function : module.getOps<FunctionOpInterface>()) {
    for (unsigned number : effects.lookupBody(function).reads.list()) {
      if (Operation *user = indirectUses.lookup(function.getNameAttr()))
        keep(number, user, "a function that uses it is not called directly");
      // Each function gets its own variable for the parameter. A reference that
      // escapes (see `getEscape`) would keep naming the caller's variable, and
      // miss what a callee writes to its own. A returned reference would name a
      // variable, and not the parameter.
      Operation *escape = effects.getEscape(number);
      if (escape && (uses.isUsed(function) || returnsRef(function)))
        keep(number, escape, "functions may reach it other than by name");
    }
  }
  return movable;
}

namespace {
/// The state that each function demands to update in place, by a write of its
/// own or of a callee.
struct DemandedState {
  DemandedState(ModuleOp module, const ParameterEffects &effects);

  /// Pairs of a function's name and a parameter's number.
  SetVector<std::pair<StringAttr, unsigned>> parameters;
  DenseSet<Value> arguments;
};
} // namespace

DemandedState::DemandedState(ModuleOp module, const ParameterEffects &effects) {
  DenseMap<StringAttr, SmallVector<StringAttr, 1>> callers;
  for (auto function : module.getOps<func::FuncOp>()) {
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (auto call = dyn_cast<func::CallOp>(op))
        callers[call.getCalleeAttr().getAttr()].push_back(
            function.getNameAttr());
      if (isa<InplaceOp>(op) && demandsInPlace(op)) {
        Value ref = op->getOperand(0);
        while (ref.getDefiningOp() && isView(ref.getDefiningOp()))
          ref = ref.getDefiningOp()->getOperand(0);
        if (auto get = ref.getDefiningOp<GetOp>())
          parameters.insert({function.getNameAttr(), effects.getNumber(get)});
        else
          arguments.insert(ref);
      }
      return isa<ModuleOp>(op) ? WalkResult::skip() : WalkResult::advance();
    });
  }
  for (size_t next = 0; next < parameters.size(); ++next) {
    auto [callee, number] = parameters[next];
    for (StringAttr caller : callers.lookup(callee))
      parameters.insert({caller, number});
  }
}

/// The attributes of the argument or result that stands for `parameter`. They
/// give its name and, if `describe` is set, the other attributes of its
/// declaration.
static DictionaryAttr getLabels(ParameterOp parameter, bool describe) {
  NamedAttrList labels;
  auto add = [&](StringRef name, Attribute value) {
    if (value)
      labels.append(name, value);
  };
  add(BallastDialect::kNameAttr, parameter.getSymNameAttr());
  if (describe) {
    add(BallastDialect::kInitAttr, parameter.getInitAttr());
    add(BallastDialect::kTrainableAttr, parameter.getTrainableAttr());
    add(BallastDialect::kAliasesAttr, parameter.getAliasesAttr());
    add(BallastDialect::kShardingAttr, parameter.getShardingAttr());
    add(BallastDialect::kKeysAttr, parameter.getKeysAttr());
    add(BallastDialect::kFillAttr, parameter.getFillAttr());
    add(BallastDialect::kCompoundAttr, parameter.getCompoundAttr());
    add(BallastDialect::kTagAttr,
        parameter->getDiscardableAttr(BallastDialect::kTagAttr));
  }
  return labels.getDictionary(parameter.getContext());
}

namespace {
/// Adds the movable parameters to the signatures of functions, and to calls.
class Signatures {
public:
  Signatures(ModuleOp module, const ParameterEffects &effects)
      : effects(effects), demanded(module, effects), uses(module),
        movable(findMovable(module, effects, uses)),
        builder(module.getContext()) {}

  void widen(func::FuncOp function);

  void eraseMovedParameters(ModuleOp module) {
    for (auto view : llvm::make_early_inc_range(module.getOps<NamedViewOp>()))
      if (movable.test(effects.getNumber(view.getParameterAttr().getAttr())))
        view.erase();
    for (unsigned number : movable.set_bits())
      ParameterOp(effects.getParameters()[number]).erase();
  }

private:
  /// The movable ones among `parameters`, in the order of their names.
  SmallVector<unsigned> select(const ParameterSet &parameters) const {
    return llvm::filter_to_vector(parameters.list(), [&](unsigned number) {
      return movable.test(number);
    });
  }
  void widenCall(func::CallOp call, const DenseMap<unsigned, Value> &variables);

  const ParameterEffects &effects;
  DemandedState demanded;
  FunctionUses uses;
  BitVector movable;
  OpBuilder builder;
};
} // namespace

void Signatures::widenCall(func::CallOp call,
                           const DenseMap<unsigned, Value> &variables) {
  const ParameterEffects::Effects &callee = *effects.lookup(call);
  SmallVector<unsigned> touched = select(callee.reads);
  if (touched.empty())
    return;
  SmallVector<unsigned> written = select(callee.writes);

  Location loc = call.getLoc();
  builder.setInsertionPoint(call);
  SmallVector<Value> operands = call.getOperands();
  for (unsigned number : touched)
    operands.push_back(ReadOp::create(builder, loc, variables.at(number)));
  SmallVector<Type> types(call.getResultTypes());
  for (unsigned number : written)
    types.push_back(getReferencedType(variables.at(number)));
  auto wider =
      func::CallOp::create(builder, loc, call.getCalleeAttr(), types, operands);
  wider.setNoInline(call.getNoInline());
  for (auto [number, result] :
       llvm::zip_equal(written, wider.getResults().take_back(written.size())))
    InplaceOp::create(builder, loc, variables.at(number), result,
                      /*unchecked=*/true);
  call.replaceAllUsesWith(wider.getResults().drop_back(written.size()));
  call.erase();
}

void Signatures::widen(func::FuncOp function) {
  Block &entry = function.front();
  builder.setInsertionPointToStart(&entry);
  SmallVector<DictionaryAttr> argumentLabels, resultLabels;
  function.getAllArgAttrs(argumentLabels);
  function.getAllResultAttrs(resultLabels);
  SmallVector<Value> returned;
  auto labelDemand = [&](DictionaryAttr &labels) {
    NamedAttrList more(labels);
    more.set(BallastDialect::kInPlaceAttr, builder.getUnitAttr());
    labels = more.getDictionary(builder.getContext());
  };

  // The reference arguments of a function that only outside code calls become
  // tensors too. Resolution rewrites those of the other functions.
  bool isEntry = !uses.isUsed(function);
  for (BlockArgument argument : entry.getArguments()) {
    if (!isRef(argument.getType()) || !isEntry || returnsRef(function))
      continue;
    bool written = mayBeWrittenThrough(argument);
    argument.setType(getReferencedType(argument));
    auto variable = VarOp::create(builder, argument.getLoc(), argument);
    argument.replaceAllUsesExcept(variable, variable);
    if (!written)
      continue;
    if (demanded.arguments.contains(argument))
      labelDemand(argumentLabels[argument.getArgNumber()]);
    returned.push_back(variable);
    resultLabels.push_back(builder.getDictionaryAttr(builder.getNamedAttr(
        BallastDialect::kArgumentAttr,
        builder.getI64IntegerAttr(argument.getArgNumber()))));
  }

  const ParameterEffects::Effects &own = effects.lookupBody(function);
  DenseMap<unsigned, Value> variables;
  for (unsigned number : select(own.reads)) {
    ParameterOp parameter = effects.getParameters()[number];
    Location loc = parameter.getLoc();
    variables[number] = VarOp::create(
        builder, loc, entry.addArgument(parameter.getType(), loc));
    argumentLabels.push_back(
        getLabels(parameter, function.isPublic() || isEntry));
    if ((function.isPublic() || isEntry) &&
        (demandsInPlace(parameter) ||
         demanded.parameters.contains({function.getNameAttr(), number})))
      labelDemand(argumentLabels.back());
    if (own.writes.contains(number)) {
      returned.push_back(variables[number]);
      resultLabels.push_back(getLabels(parameter, /*describe=*/false));
    }
  }

  function.walk([&](Operation *op) {
    if (!seesFunctionEntry(op) ||
        op->getParentOfType<func::FuncOp>() != function)
      return;
    if (auto call = dyn_cast<func::CallOp>(op)) {
      widenCall(call, variables);
    } else if (auto get = dyn_cast<GetOp>(op)) {
      unsigned number = effects.getNumber(get);
      if (Value variable = variables.lookup(number)) {
        get.replaceAllUsesWith(variable);
        get.erase();
      }
    } else if (auto exit = dyn_cast<func::ReturnOp>(op)) {
      builder.setInsertionPoint(exit);
      exit.getOperandsMutable().append(
          llvm::map_to_vector(returned, [&](Value variable) -> Value {
            return ReadOp::create(builder, exit.getLoc(), variable);
          }));
    }
  });

  SmallVector<Type> results(function.getResultTypes());
  llvm::append_range(results, llvm::map_range(returned, getReferencedType));
  function.setType(builder.getFunctionType(entry.getArgumentTypes(), results));
  function.setAllArgAttrs(argumentLabels);
  function.setAllResultAttrs(resultLabels);
}

namespace {
struct ParametersToArgumentsPass
    : ballast::impl::ParametersToArgumentsBase<ParametersToArgumentsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(verifyRecorded(module)))
      return signalPassFailure();
    ParameterEffects effects(module);
    Signatures signatures(module, effects);
    for (auto function : module.getOps<func::FuncOp>())
      if (!function.isExternal())
        signatures.widen(function);
    signatures.eraseMovedParameters(module);
    // Buckets lay parameters out in memory, which is now up to the caller.
    for (auto bucket : llvm::make_early_inc_range(module.getOps<BucketOp>()))
      bucket.erase();
    resolveInplace(module, /*explains=*/false);
    annotateShardings(module);
  }
};
} // namespace
