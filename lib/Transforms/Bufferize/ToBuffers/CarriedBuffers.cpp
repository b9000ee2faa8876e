//===- CarriedBuffers.cpp - Branches and loops that carry buffers ---------===//
//
// A value that a branch or a loop carries needs a memref type that fits every
// buffer that flows into it. Upstream finds that type by recursing through all
// that leads to the value, again at each question, which is exponential in a
// chain of branches. Here each tensor's type is computed once, forwards, and
// again only when a loop's next iteration brings another layout.
//
// With those types known, the ops are changed where they stand:
//
//   %r = scf.if %c -> tensor<4xf32> {      %b = scf.if %c -> memref<4xf32> {
//     scf.yield %t                           scf.yield (to_buffer %t)
//   } ...                             =>   } ...
//                                          %r = to_tensor %b
//
// Upstream's recursion ends at a `to_tensor`, so it never sees control flow.
//
//===----------------------------------------------------------------------===//

#include "CarriedBuffers.h"

#include "Analysis/Traversal.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <set>

using namespace mlir;
using namespace ballast;
using namespace mlir::bufferization;

static bool isTensor(Value value) { return isa<TensorType>(value.getType()); }

static bool isCarrier(Operation *op) {
  return isa<scf::ForOp, scf::IfOp, scf::IndexSwitchOp, scf::WhileOp>(op);
}

/// The value that the tensor in `use` becomes as control enters or leaves a
/// carrier's region. A loop's argument and its result count as one, and the
/// argument stands for both. Returns null if the tensor is not handed on.
static Value getReceiver(OpOperand &use) {
  Operation *op = use.getOwner();
  unsigned number = use.getOperandNumber();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return loop.getRegionIterArg(number - loop.getNumControlOperands());
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return loop.getBeforeArguments()[number];
  Operation *parent = op->getParentOp();
  if (!isa<scf::YieldOp, scf::ConditionOp>(op) || !isCarrier(parent))
    return {};
  if (auto loop = dyn_cast<scf::ForOp>(parent))
    return loop.getRegionIterArg(number);
  if (auto loop = dyn_cast<scf::WhileOp>(parent))
    return isa<scf::YieldOp>(op) ? loop.getBeforeArguments()[number]
                                 : loop.getAfterArguments()[number - 1];
  return parent->getResult(number);
}

/// The result of a loop that has the same type as its `argument`, if any.
static Value getTiedResult(Value argument) {
  auto carried = dyn_cast<BlockArgument>(argument);
  if (!carried)
    return {};
  Operation *op = carried.getOwner()->getParentOp();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return loop.getResult(carried.getArgNumber() - loop.getNumInductionVars());
  auto loop = dyn_cast<scf::WhileOp>(op);
  return loop && carried.getOwner() == loop.getAfterBody()
             ? loop.getResult(carried.getArgNumber())
             : Value();
}

/// The most exact type to which buffers of both types can be cast. It keeps the
/// strides that they agree on. Returns null if there is none.
static BaseMemRefType join(BaseMemRefType lhs, BaseMemRefType rhs) {
  if (lhs == rhs)
    return lhs;
  auto left = dyn_cast<MemRefType>(lhs), right = dyn_cast<MemRefType>(rhs);
  if (!left || !right || !left.isStrided() || !right.isStrided() ||
      left.getMemorySpace() != right.getMemorySpace())
    return {};
  auto agree = [](int64_t one, int64_t other) {
    return one == other ? one : ShapedType::kDynamic;
  };
  auto [strides, offset] = left.getStridesAndOffset();
  auto [otherStrides, otherOffset] = right.getStridesAndOffset();
  for (auto [stride, other] : llvm::zip_equal(strides, otherStrides))
    stride = agree(stride, other);
  return MemRefType(MemRefType::Builder(left).setLayout(StridedLayoutAttr::get(
      left.getContext(), agree(offset, otherOffset), strides)));
}

/// Whether `tensor` will have a buffer or a global of its own. Upstream makes
/// those dense, but most such ops say beforehand that the layout is unknown.
static bool isNewBuffer(Value tensor) {
  return isa_and_present<arith::ConstantOp, tensor::ConcatOp, tensor::EmptyOp,
                         tensor::FromElementsOp, tensor::GenerateOp,
                         tensor::SplatOp>(tensor.getDefiningOp());
}

static BaseMemRefType asDense(BaseMemRefType type) {
  auto ranked = dyn_cast<MemRefType>(type);
  if (!ranked)
    return type;
  return MemRefType(MemRefType::Builder(ranked).setLayout({}));
}

namespace {
/// The memref type that each tensor of one function will get.
class BufferTypes {
public:
  BufferTypes(const BufferizationOptions &options,
              const BufferizationState &state)
      : options(options), state(state) {}

  LogicalResult compute(FunctionOpInterface function);
  BaseMemRefType lookup(Value tensor) const { return types.lookup(tensor); }

private:
  void collect(Operation *op);
  void set(Value tensor, BaseMemRefType type);
  Value getStandIn(Value tensor);
  LogicalResult handOn(Operation *op);
  LogicalResult ask(Operation *op);

  const BufferizationOptions &options;
  const BufferizationState &state;
  DenseMap<Value, BaseMemRefType> types;
  /// The ops in an order that has definitions before uses, and the positions of
  /// those that have to be looked at, or looked at again.
  SmallVector<Operation *> ops;
  DenseMap<Operation *, unsigned> positions;
  std::set<unsigned> pending;
  /// For a tensor type and a memref type, a `to_tensor` of such a memref. These
  /// ops are in `scratch`, outside the module.
  DenseMap<std::pair<Type, Type>, Value> standIns;
  Block scratch;
};
} // namespace

void BufferTypes::collect(Operation *op) {
  pending.insert(pending.end(), positions[op] = ops.size());
  ops.push_back(op);
  if (!op->hasTrait<OpTrait::SymbolTable>())
    for (Region &region : op->getRegions())
      for (Block *block : getBlocksInOrder(region))
        for (Operation &nested : *block)
          collect(&nested);
}

void BufferTypes::set(Value tensor, BaseMemRefType type) {
  if (std::exchange(types[tensor], type) == type)
    return;
  for (Operation *user : tensor.getUsers())
    if (auto found = positions.find(user); found != positions.end())
      pending.insert(found->second);
}

/// A tensor whose memref type upstream finds at once to be that of `tensor`.
Value BufferTypes::getStandIn(Value tensor) {
  BaseMemRefType type = lookup(tensor);
  if (!type)
    return tensor;
  Value &standIn = standIns[{tensor.getType(), type}];
  if (!standIn) {
    ImplicitLocOpBuilder builder(tensor.getLoc(), tensor.getContext());
    builder.setInsertionPointToEnd(&scratch);
    auto buffer =
        UnrealizedConversionCastOp::create(builder, type, ValueRange());
    standIn =
        ToTensorOp::create(builder, tensor.getType(), buffer.getResult(0));
  }
  return standIn;
}

/// Widens the types of the values that the operands of `op` become.
LogicalResult BufferTypes::handOn(Operation *op) {
  for (OpOperand &use : op->getOpOperands()) {
    BaseMemRefType type = lookup(use.get());
    Value receiver = type ? getReceiver(use) : Value();
    if (!receiver)
      continue;
    BaseMemRefType known = lookup(receiver);
    BaseMemRefType joined = known ? join(known, type) : type;
    if (!joined)
      return op->emitOpError() << "hands on a " << type << " where a " << known
                               << " arrives too, and no type fits both";
    set(receiver, joined);
    if (Value result = getTiedResult(receiver))
      set(result, joined);
  }
  return success();
}

/// Asks the interface of `op` for the types of the tensors that it defines.
LogicalResult BufferTypes::ask(Operation *op) {
  SmallVector<Value> defined(op->getResults());
  for (Region &region : op->getRegions())
    for (Block &block : region)
      llvm::append_range(defined, block.getArguments());
  llvm::erase_if(defined, std::not_fn(isTensor));
  if (defined.empty())
    return success();

  SmallVector<Value> operands = op->getOperands();
  for (OpOperand &use : op->getOpOperands())
    use.set(getStandIn(use.get()));
  auto answers = llvm::map_to_vector(defined, [&](Value tensor) {
    return bufferization::detail::asMemRefType(
        getBufferType(tensor, options, state));
  });
  op->setOperands(operands);

  for (auto [tensor, answer] : llvm::zip_equal(defined, answers)) {
    if (failed(answer))
      return op->emitOpError("has a tensor for which there is no memref type");
    set(tensor, isNewBuffer(tensor) ? asDense(*answer) : *answer);
  }
  return success();
}

LogicalResult BufferTypes::compute(FunctionOpInterface function) {
  collect(function);
  // Taking the earliest op first settles a loop before the ops after it.
  while (!pending.empty()) {
    Operation *op = ops[pending.extract(pending.begin()).value()];
    if (failed(handOn(op)) || (!isCarrier(op) && failed(ask(op))))
      return failure();
  }
  return success();
}

/// Makes `carried` a memref, and gives its users a tensor of that memref.
static void retype(Value carried, const BufferTypes &types) {
  BaseMemRefType type = types.lookup(carried);
  if (!type)
    return;
  Type tensorType = carried.getType();
  carried.setType(type);
  ImplicitLocOpBuilder builder(carried.getLoc(), carried.getContext());
  builder.setInsertionPointAfterValue(carried);
  auto tensor = ToTensorOp::create(builder, tensorType, carried);
  carried.replaceAllUsesExcept(tensor, tensor);
}

/// Makes `op` hand on the buffers of its tensors.
static void handOnBuffers(Operation *op, const BufferTypes &types) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  for (OpOperand &use : op->getOpOperands())
    if (isTensor(use.get()))
      if (BaseMemRefType type = types.lookup(getReceiver(use)))
        use.set(ToBufferOp::create(builder, type, use.get()));
}

LogicalResult ballast::carryBuffers(ModuleOp module,
                                    const BufferizationOptions &options,
                                    const BufferizationState &state) {
  for (auto function : module.getOps<FunctionOpInterface>()) {
    SmallVector<Operation *> carriers;
    walkOwnOps(function, [&](Operation *op) {
      if (isCarrier(op) && (llvm::any_of(op->getOperands(), isTensor) ||
                            llvm::any_of(op->getResults(), isTensor)))
        carriers.push_back(op);
    });
    if (carriers.empty())
      continue;
    BufferTypes types(options, state);
    if (failed(types.compute(function)))
      return failure();
    for (Operation *op : carriers) {
      handOnBuffers(op, types);
      for (Region &region : op->getRegions()) {
        handOnBuffers(region.front().getTerminator(), types);
        for (Value argument : region.getArguments())
          retype(argument, types);
      }
      for (Value result : op->getResults())
        retype(result, types);
    }
  }
  return success();
}
