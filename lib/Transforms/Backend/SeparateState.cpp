//===- SeparateState.cpp - Each piece of state keeps its own buffer -------===//
//
// IREE updates an argument in place if the function has no later use for it,
// and returns equal results in one buffer. So a write could reach a tag or a
// parameter that the function only reads, or one that an earlier call set to
// the same value. Two rules prevent that:
//
// - State that the function only reads is returned too. The return is then a
//   later use, which keeps IREE from overwriting that argument.
// - A result is copied, unless it is the argument for the same piece of state,
//   or a partial update of that argument.
//
// A backup of `w` in a tag, for example, does not return the buffer of `w` as
// the tag's:
//
//   func @backup(%w, %slot)             func @backup(%w, %slot)
//     return %w  // the slot      =>      %copy = linalg.generic ins(%w, %slot)
//                                         return %copy, %w
//
// InPlaceState.cpp then has IREE write such a copy into the argument's own
// buffer, where that is safe.
//
//===----------------------------------------------------------------------===//

#include "BufferSafety.h"
#include "Origins.h"
#include "Transforms/Functionalize/Digest.h"
#include "ballast/IR/Dialect.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace ballast;

/// Whether `insert` is known to leave some elements of its destination alone.
static bool leavesElements(tensor::InsertSliceOp insert) {
  return llvm::any_of(
      llvm::zip_equal(insert.getStaticSizes(), insert.getType().getShape()),
      [](auto dim) {
        auto [size, extent] = dim;
        return ShapedType::isStatic(size) && size != extent;
      });
}

/// Whether `insert` is known to replace all of its destination.
static bool replacesAll(tensor::InsertSliceOp insert) {
  return insert.getType().hasStaticShape() &&
         insert.getStaticSizes() == insert.getType().getShape();
}

Value ballast::findUpdated(OpResult result) {
  Operation *op = result.getOwner();
  if (auto insert = dyn_cast<tensor::InsertSliceOp>(op))
    return replacesAll(insert) ? Value() : insert.getDest();
  return isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op)
             ? op->getOperand(0)
             : Value();
}

/// A partial update needs no copy, as no folding makes it equal to an update of
/// another tensor. But a back end may find that a slice of dynamic size is all
/// of the tensor, and return the inserted value. So that value becomes a copy.
static void separateInserted(tensor::InsertSliceOp insert) {
  OpBuilder builder(insert);
  IndexMath math{builder, insert.getLoc()};
  Value old = tensor::ExtractSliceOp::create(
      builder, math.loc, insert.getSourceType(), insert.getDest(),
      insert.getMixedOffsets(), insert.getMixedSizes(),
      insert.getMixedStrides());
  insert.getSourceMutable().set(buildHiddenCopy(math, insert.getSource(), old));
}

/// Replaces `returned` by a copy, unless the rules at the top of this file let
/// it stay. `old` is the argument that holds the old value of the same state,
/// or null.
static void separateResult(OpOperand &returned, BlockArgument old,
                           const Origins &origins) {
  auto function = returned.getOwner()->getParentOfType<func::FuncOp>();
  Value value = returned.get();
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || !hasDigest(type) || value == old)
    return;
  // A tag is never updated in place, as its old value has to survive if a later
  // check fails.
  if (old && origins.get(value) == old &&
      !function.getArgAttr(old.getArgNumber(), BallastDialect::kTagAttr))
    return;
  OpBuilder builder(returned.getOwner());
  IndexMath math{builder, returned.getOwner()->getLoc()};
  returned.set(old ? buildHiddenCopy(math, value, old)
                   : buildHiddenCopy(math, value));
}

static llvm::MapVector<Attribute, BlockArgument>
getStateByName(func::FuncOp function) {
  llvm::MapVector<Attribute, BlockArgument> state;
  for (BlockArgument argument : function.getArguments())
    if (Attribute name = function.getArgAttr(argument.getArgNumber(),
                                             BallastDialect::kNameAttr))
      state[name] = argument;
  return state;
}

SmallVector<BlockArgument>
ballast::findReplacedArguments(func::FuncOp function) {
  auto state = getStateByName(function);
  auto findOld = [&](unsigned result) {
    auto number = function.getResultAttrOfType<IntegerAttr>(
        result, BallastDialect::kArgumentAttr);
    if (number && number.getValue().ult(function.getNumArguments()))
      return function.getArgument(number.getInt());
    return state.lookup(
        function.getResultAttr(result, BallastDialect::kNameAttr));
  };
  return llvm::map_to_vector(llvm::seq(function.getNumResults()), findOld);
}

static void separateStateOf(func::FuncOp function, const Origins &origins) {
  auto state = getStateByName(function);
  if (state.empty())
    return;
  SmallVector<DictionaryAttr> labels;
  function.getAllResultAttrs(labels);
  SmallVector<BlockArgument> replaced = findReplacedArguments(function);
  DenseSet<Value> written(replaced.begin(), replaced.end());

  Builder builder(function);
  SmallVector<Value> unwritten;
  for (auto [name, argument] : state) {
    if (written.contains(argument))
      continue;
    unwritten.push_back(argument);
    labels.push_back(builder.getDictionaryAttr(
        builder.getNamedAttr(BallastDialect::kNameAttr, name)));
  }
  for (auto exit : function.getOps<func::ReturnOp>()) {
    for (OpOperand &returned : exit->getOpOperands())
      separateResult(returned, replaced[returned.getOperandNumber()], origins);
    exit.getOperandsMutable().append(unwritten);
  }
  SmallVector<Type> results(function.getResultTypes());
  llvm::append_range(results, ValueRange(unwritten).getTypes());
  function.setType(
      builder.getFunctionType(function.getArgumentTypes(), results));
  function.setAllResultAttrs(labels);
}

void ballast::separateState(ModuleOp module) {
  Origins origins(module, findUpdated);
  module.walk([&](tensor::InsertSliceOp insert) {
    if (!leavesElements(insert) && hasDigest(insert.getType()) &&
        isa<BlockArgument>(origins.get(insert)))
      separateInserted(insert);
  });
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic() && !function.isExternal())
      separateStateOf(function, origins);

  // Calls of a function that gained results have to gain them too.
  SymbolTableCollection symbols;
  module.walk([&](func::CallOp call) {
    auto callee = symbols.lookupNearestSymbolFrom<func::FuncOp>(
        call, call.getCalleeAttr());
    if (callee.getNumResults() == call.getNumResults())
      return;
    IRRewriter rewriter(call);
    auto wider = func::CallOp::create(rewriter, call.getLoc(), callee,
                                      call.getOperands());
    wider.setNoInline(call.getNoInline());
    rewriter.replaceOp(call,
                       wider.getResults().take_front(call.getNumResults()));
  });
}
