//===- PrepareForBackend.cpp - Functionalized IR in common ops ------------===//
//
// The output of `ballast-functionalize` is valid upstream MLIR, but a tensor
// compiler such as IREE accepts only a subset of that. Each step of this pass
// respells one kind of op in more common ones. For example:
//
//   %t = tensor.splat %x         =>   %t = linalg.fill ins(%x) outs(%empty)
//   tensor<4xindex>              =>   tensor<4xi64>
//
// The last steps, declared in BufferSafety.h, add the copies that keep a back
// end from overwriting a buffer that is still needed, and then let it update
// state in place. Only two attributes of arguments are specific to IREE.
//
//===----------------------------------------------------------------------===//

#include "BufferSafety.h"
#include "Transforms/Bufferize/UpstreamWorkarounds.h"
#include "Transforms/ControlFlow/ControlFlow.h"
#include "Transforms/Functionalize/ExternalCode.h"
#include "Transforms/Support/Tensors.h"
#include "Transforms/TensorDialects.h"
#include "ballast/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/ADT/TypeSwitch.h"

namespace ballast {
#define GEN_PASS_DEF_PREPAREFORBACKEND
#include "ballast/Transforms/Passes.h.inc"
} // namespace ballast

using namespace mlir;
using namespace ballast;

static bool hasRefs(Operation *op) {
  if (auto function = dyn_cast<FunctionOpInterface>(op))
    return hasRefInType(function);
  return llvm::any_of(op->getResultTypes(), isRef);
}

static LogicalResult verifyFunctionalized(ModuleOp module) {
  WalkResult result = module.walk<WalkOrder::PreOrder>([](Operation *op) {
    bool isOurs = isa_and_present<BallastDialect>(op->getDialect());
    if (!isOurs && !hasRefs(op))
      return WalkResult::advance();
    emitError(op->getLoc())
        << "another back end cannot take "
        << (isOurs ? "'" : "the references of '") << op->getName()
        << "'; run 'ballast-functionalize' first, and if this stays, see its "
           "remarks";
    return WalkResult::interrupt();
  });
  return failure(result.wasInterrupted());
}

//===----------------------------------------------------------------------===//
// Tensors from scalars
//===----------------------------------------------------------------------===//

static bool holdsPlainNumbers(RankedTensorType type) {
  Type element = type.getElementType();
  return !type.getEncoding() &&
         (element.isIntOrIndexOrFloat() || isa<ComplexType>(element));
}

static Value buildFilled(const IndexMath &math, Value scalar, Value empty) {
  return linalg::FillOp::create(math.builder, math.loc, scalar, empty)
      .getResult(0);
}

static void respell(tensor::SplatOp splat) {
  IRRewriter rewriter(splat);
  IndexMath math{rewriter, splat.getLoc()};
  Value empty = tensor::EmptyOp::create(rewriter, math.loc, splat.getType(),
                                        splat.getDynamicSizes());
  rewriter.replaceOp(splat, buildFilled(math, splat.getInput(), empty));
}

/// A back end may turn a `tensor.insert` into a store by the host, and then
/// fail to order that store against the device's work. A `tensor.insert_slice`
/// of one element stays on the device.
static void respell(tensor::InsertOp insert) {
  IRRewriter rewriter(insert);
  IndexMath math{rewriter, insert.getLoc()};
  Sizes ones(insert.getIndices().size(), math.fixed(1));
  Value element = buildFilled(
      math, insert.getScalar(),
      buildEmpty(math, getTensorType(ones, insert.getScalar().getType())));
  rewriter.replaceOpWithNewOp<tensor::InsertSliceOp>(
      insert, element, insert.getDest(), getAsOpFoldResult(insert.getIndices()),
      ones, ones);
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

static bool isDynamicTensor(Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  return tensor && !tensor.hasStaticShape();
}

/// IREE cannot find the sizes of a dynamic tensor that an `scf.for` takes from
/// a branch in its body. It can in an `scf.while`.
static void respellAsWhile(scf::ForOp loop) {
  IRRewriter rewriter(loop);
  IndexMath math{rewriter, loop.getLoc()};
  SmallVector<Value> inits = {loop.getLowerBound()};
  llvm::append_range(inits, loop.getInitArgs());
  auto test = [&](OpBuilder &builder, Location loc, ValueRange carried) {
    Value more = math.compare(loop.getUnsignedCmp() ? arith::CmpIPredicate::ult
                                                    : arith::CmpIPredicate::slt,
                              carried.front(), loop.getUpperBound());
    scf::ConditionOp::create(builder, loc, more, carried);
  };
  auto open = scf::WhileOp::create(
      rewriter, math.loc, TypeRange(ValueRange(inits)), inits, test, nullptr);
  Operation *exit = loop.getBody()->getTerminator();
  rewriter.setInsertionPoint(exit);
  exit->insertOperands(
      0, math.make<arith::AddIOp>(loop.getInductionVar(), loop.getStep()));
  rewriter.mergeBlocks(loop.getBody(), open.getAfterBody(),
                       open.getAfterArguments());
  rewriter.replaceOp(loop, open.getResults().drop_front());
}

//===----------------------------------------------------------------------===//
// Tensors of indices
//===----------------------------------------------------------------------===//

static bool isIndexTensor(Type type) {
  return isa<TensorType>(type) && getElementTypeOrSelf(type).isIndex();
}

static Type withI64(Type type) {
  if (!isIndexTensor(type))
    return type;
  return cast<TensorType>(type).clone(IntegerType::get(type.getContext(), 64));
}

static bool usesIndexTensors(Operation *op) {
  auto mentionsOne = [](Type type) {
    auto function = dyn_cast<FunctionType>(type);
    return function ? llvm::any_of(function.getInputs(), isIndexTensor) ||
                          llvm::any_of(function.getResults(), isIndexTensor)
                    : isIndexTensor(type);
  };
  return llvm::any_of(op->getOperandTypes(), mentionsOne) ||
         llvm::any_of(op->getResultTypes(), mentionsOne);
}

/// Whether `op` stays valid when its tensors of `index` become tensors of
/// `i64`, once `castElements` has cast its scalars.
static bool canRetype(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<DenseElementsAttr>(constant.getValue());
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return structured.hasPureTensorSemantics() && !isa<linalg::MapOp>(op);
  if (isa<tensor::InsertOp, tensor::SplatOp>(op))
    return false; // Those without an encoding were respelled already.
  return isa<arith::SelectOp, bufferization::AllocTensorOp, func::CallOp,
             func::ReturnOp>(op) ||
         isa_and_present<scf::SCFDialect, tensor::TensorDialect>(
             op->getDialect());
}

/// Changes the type of `element` to `i64`, and casts it back to `index` for its
/// users.
static void receiveAsI64(Value element) {
  OpBuilder builder(element.getContext());
  builder.setInsertionPointAfterValue(element);
  element.setType(builder.getI64Type());
  auto index = arith::IndexCastOp::create(builder, element.getLoc(),
                                          builder.getIndexType(), element);
  element.replaceAllUsesExcept(index, index);
}

static void sendAsI64(OpOperand &element) {
  OpBuilder builder(element.getOwner());
  element.set(arith::IndexCastOp::create(builder, element.getOwner()->getLoc(),
                                         builder.getI64Type(), element.get()));
}

/// Casts the scalars that `op` takes out of tensors of `index`, or puts into
/// them.
static void castElements(Operation *op) {
  llvm::TypeSwitch<Operation *>(op)
      .Case([](tensor::ExtractOp extract) { receiveAsI64(extract); })
      .Case([](tensor::FromElementsOp list) {
        llvm::for_each(list->getOpOperands(), sendAsI64);
      })
      .Case<tensor::GenerateOp, tensor::PadOp>([](Operation *maker) {
        sendAsI64(maker->getRegion(0).front().back().getOpOperand(0));
      })
      .Case([](arith::ConstantOp constant) {
        auto elements = cast<DenseElementsAttr>(constant.getValue());
        constant.setValueAttr(DenseElementsAttr::getFromRawBuffer(
            cast<ShapedType>(withI64(elements.getType())),
            elements.getRawData()));
      })
      .Case([](linalg::LinalgOp structured) {
        // The body of a named op follows from its types, so it cannot hold
        // casts.
        IRRewriter rewriter(structured);
        auto generic = dyn_cast<linalg::GenericOp>(*structured);
        if (!generic)
          generic = *linalg::generalizeNamedOp(rewriter, structured);
        for (OpOperand &init : generic.getDpsInitsMutable())
          if (isIndexTensor(init.get().getType()))
            sendAsI64(*generic.getMatchingYieldValue(&init));
        for (OpOperand &operand : generic->getOpOperands())
          if (isIndexTensor(operand.get().getType()))
            receiveAsI64(generic.getMatchingBlockArgument(&operand));
      });
}

/// Turns every tensor of `index` into a tensor of `i64`. Resolution keeps
/// positions in such tensors, but a device does not know how wide `index` is.
/// Either all types change or, if some op cannot be retyped, none does, so that
/// no cast of a whole tensor is needed.
static void retypeIndexTensors(ModuleOp module) {
  SmallVector<Operation *> users;
  module.walk([&](Operation *op) {
    if (usesIndexTensors(op))
      users.push_back(op);
  });
  if (!llvm::all_of(users, canRetype))
    return;
  llvm::for_each(users, castElements);

  auto retype = [](ValueRange values) {
    for (Value value : values)
      value.setType(withI64(value.getType()));
  };
  module.walk([&](Block *block) {
    retype(block->getArguments());
    for (Operation &op : *block)
      retype(op.getResults());
  });
  module.walk([](func::FuncOp function) {
    function.setType(FunctionType::get(
        function.getContext(),
        llvm::map_to_vector(function.getArgumentTypes(), withI64),
        llvm::map_to_vector(function.getResultTypes(), withI64)));
  });
}

namespace {
struct PrepareForBackendPass
    : ballast::impl::PrepareForBackendBase<PrepareForBackendPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    createStructureControlFlow()->getDependentDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(verifyFunctionalized(module)) ||
        failed(structureControlFlow(module)))
      return signalPassFailure();

    replaceSwitchesOfTensors(module);
    turnReversedSlices(module);
    module.walk([](Operation *op) {
      llvm::TypeSwitch<Operation *>(op).Case<tensor::SplatOp, tensor::InsertOp>(
          [](auto known) {
            if (holdsPlainNumbers(known.getType()))
              respell(known);
          });
    });
    module.walk([](scf::ForOp loop) {
      if (llvm::any_of(loop.getResultTypes(), isDynamicTensor))
        respellAsWhile(loop);
    });
    retypeIndexTensors(module);
    branchOnUnevenChoices(module);
    separateState(module);
    // A back end will merge equal values, and so share their buffers. Merging
    // them here lets the next step see that sharing.
    IRRewriter rewriter(&getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, module);
    copySharedDestinations(module);
    keepStateInPlace(module);
  }
};
} // namespace
