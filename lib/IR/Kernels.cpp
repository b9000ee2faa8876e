//===- Kernels.cpp - The ops that run the embedder's kernels --------------===//
//
// This file has their verifiers and effects, and tells bufferization that a
// `ballast.invoke` updates its `outs` in place and allocates its other results:
//
//   %w2, %y = ballast.invoke "f" ins(%x) outs(%w)
//     =>
//   %y = ballast.invoke_on_buffers "f" ins(%x) outs(%w)     // %w2 is in %w
//
// Upstream's `DestinationStyleOpInterface` cannot describe the op, because it
// allows no result without a destination.
//
//===----------------------------------------------------------------------===//

#include "Initialization.h"
#include "ballast/IR/Dialect.h"

#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace ballast;

using Effects = SmallVectorImpl<MemoryEffects::EffectInstance>;

static SmallVector<Type> getAllTypes(Operation *op) {
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  return types;
}

/// Whether `type` shows that its elements are dense and row-major. They may
/// start at any offset, as those of a matrix's row do.
static bool isRowMajor(MemRefType type) {
  if (type.getLayout().isIdentity())
    return true;
  if (!type.isStrided())
    return false;
  auto dense = MemRefType::get(type.getShape(), type.getElementType());
  return llvm::all_of(
      llvm::zip_equal(type.getShape(), type.getStridesAndOffset().first,
                      dense.getStridesAndOffset().first),
      [](auto each) {
        auto [size, stride, wanted] = each;
        return size == 1 || (stride == wanted && ShapedType::isStatic(stride));
      });
}

LogicalResult InvokeOp::verify() {
  if (getNumResults() < getOutputs().size() ||
      !llvm::equal(getOutputs().getTypes(),
                   getResults().take_front(getOutputs().size()).getTypes()))
    return emitOpError("needs a result for each of its 'outs', with the same "
                       "type, before any other result");
  for (Type type : getAllTypes(*this))
    if (auto tensor = dyn_cast<RankedTensorType>(type);
        tensor && (tensor.getEncoding() || isCompound(tensor)))
      return emitOpError() << "takes and gives only dense tensors, not "
                           << type;
  return success();
}

LogicalResult InvokeOnBuffersOp::verify() {
  for (Type type : getAllTypes(*this))
    if (auto buffer = dyn_cast<MemRefType>(type);
        buffer && (!isRowMajor(buffer) || buffer.getMemorySpace()))
      return emitOpError() << "takes and gives only dense buffers, not "
                           << type;
  for (Type type : getResultTypes())
    if (!cast<MemRefType>(type).getLayout().isIdentity())
      return emitOpError() << "allocates no buffer with a layout, such as "
                           << type;
  return success();
}

OpResult InvokeOp::getTiedResult(OpOperand &operand) {
  size_t number = operand.getOperandNumber(), inputs = getInputs().size();
  return number < inputs ? OpResult() : (*this)->getOpResult(number - inputs);
}

OpOperand *InvokeOp::getTiedOperand(OpResult result) {
  unsigned number = result.getResultNumber();
  return number < getOutputs().size() ? &getOutputsMutable()[number] : nullptr;
}

void InvokeOp::getEffects(Effects &effects) {
  if (getOrdered())
    effects.emplace_back(MemoryEffects::Write::get(), KernelResource::get());
}

void InvokeOnBuffersOp::getEffects(Effects &effects) {
  effects.emplace_back(MemoryEffects::Write::get(), KernelResource::get());
  for (OpOperand &operand : (*this)->getOpOperands())
    if (isa<MemRefType>(operand.get().getType()))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  for (OpOperand &output : getOutputsMutable())
    effects.emplace_back(MemoryEffects::Write::get(), &output);
  for (OpResult result : (*this)->getResults())
    effects.emplace_back(MemoryEffects::Allocate::get(), result);
}

static MemRefType getDenseType(Type tensor) {
  return ballast::getBufferType(RefType::get(tensor));
}

namespace {
struct InvokeBufferization
    : BufferizableOpInterface::ExternalModel<InvokeBufferization, InvokeOp> {
  /// Upstream would skip an op that has no tensors.
  bool hasTensorSemantics(Operation *) const { return true; }
  bool bufferizesToAllocation(Operation *op, Value result) const {
    return !cast<InvokeOp>(op).getTiedOperand(cast<OpResult>(result));
  }
  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return true;
  }
  bool bufferizesToMemoryWrite(Operation *op, OpOperand &operand,
                               const AnalysisState &) const {
    return bool(cast<InvokeOp>(op).getTiedResult(operand));
  }
  AliasingValueList getAliasingValues(Operation *op, OpOperand &operand,
                                      const AnalysisState &) const {
    if (OpResult result = cast<InvokeOp>(op).getTiedResult(operand))
      return {{result, BufferRelation::Equivalent}};
    return {};
  }
  AliasingOpOperandList getAliasingOpOperands(Operation *op, Value result,
                                              const AnalysisState &) const {
    if (OpOperand *output =
            cast<InvokeOp>(op).getTiedOperand(cast<OpResult>(result)))
      return {{output, BufferRelation::Equivalent}};
    return {};
  }

  FailureOr<BufferLikeType> getBufferType(Operation *op, Value result,
                                          const BufferizationOptions &options,
                                          const BufferizationState &state,
                                          SmallVector<Value> &stack) const {
    if (OpOperand *output =
            cast<InvokeOp>(op).getTiedOperand(cast<OpResult>(result)))
      return bufferization::getBufferType(output->get(), options, state, stack);
    return cast<BufferLikeType>(getDenseType(result.getType()));
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto invoke = cast<InvokeOp>(op);
    Location loc = op->getLoc();
    SmallVector<Value> operands, results;
    for (OpOperand &operand : op->getOpOperands()) {
      Value &passed = operands.emplace_back(operand.get());
      if (!isa<TensorType>(passed.getType()))
        continue;
      FailureOr<Value> buffer = getBuffer(rewriter, passed, options, state);
      if (failed(buffer))
        return failure();
      if (invoke.getTiedResult(operand))
        results.push_back(*buffer);
      passed = *buffer;
      if (isRowMajor(cast<MemRefType>(passed.getType())))
        continue;
      passed = memref::AllocOp::create(
          rewriter, loc, memref::getMixedSizes(rewriter, loc, *buffer),
          getElementTypeOrSelf(*buffer));
      memref::CopyOp::create(rewriter, loc, *buffer, passed);
    }
    ValueRange outputs = ValueRange(operands).take_back(results.size());
    auto onBuffers = InvokeOnBuffersOp::create(
        rewriter, loc,
        llvm::map_to_vector(
            invoke.getResults().drop_front(results.size()).getTypes(),
            [](Type type) -> Type { return getDenseType(type); }),
        invoke.getKernelAttr(), ValueRange(operands).drop_back(results.size()),
        outputs);
    for (auto [passed, buffer] : llvm::zip_equal(outputs, results))
      if (passed != buffer)
        memref::CopyOp::create(rewriter, loc, passed, buffer);
    llvm::append_range(results, onBuffers.getResults());
    replaceOpWithBufferizedValues(rewriter, op, results);
    return success();
  }
};
} // namespace

void ballast::addKernelModels(MLIRContext &context) {
  InvokeOp::attachInterface<InvokeBufferization>(context);
}
