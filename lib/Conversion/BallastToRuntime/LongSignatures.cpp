//===- LongSignatures.cpp - Many arguments pass through memory ------------===//
//
// Upstream returns all the results of a function as one struct, and passes each
// field of a buffer's descriptor as an argument. LLVM takes more than quadratic
// time in the length of either list, and a functionalized model has thousands
// of arguments and results. So long lists go through a frame on the caller's
// stack:
//
//   %c, %d = call @f(%a, %b, %call)   =>   store %a and %b in %frame
//                                          call @f(%frame, %call)
//                                          load %c and %d from %frame
//
// The callee loads all its arguments first, and the caller loads all the
// results at once. So a frame holds nothing for long, and one serves the
// arguments and the results of all the calls that a function makes.
//
//===----------------------------------------------------------------------===//

#include "LongSignatures.h"

#include "Conversion/LoweringDialects.h"

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"

using namespace mlir;
using namespace ballast;

/// A function with more arguments and results than this uses a frame.
static constexpr unsigned kLongSignature = 24;
/// A frame is an array of 64-bit words. A scalar takes two, at an even
/// position, which is enough room and alignment for any that may go there.
static constexpr int32_t kScalarWords = 2;
static constexpr unsigned kScalarBytes = 8 * kScalarWords;

/// Where upstream's descriptor of a buffer has its fields.
static constexpr int64_t kPointerPositions[] = {0, 1};
static constexpr int64_t kOffsetPosition = 2, kSizePosition = 3,
                         kStridePosition = 4;

/// Whether a value of `type` can go in a frame. Others are passed as before.
static bool fitsFrame(Type type) {
  if (auto buffer = dyn_cast<MemRefType>(type))
    return buffer.isStrided() && !buffer.getMemorySpace();
  if (auto complex = dyn_cast<ComplexType>(type))
    return complex.getElementType().getIntOrFloatBitWidth() <= 4 * kScalarBytes;
  return isa<IndexType, LLVM::LLVMPointerType>(type) ||
         (type.isIntOrFloat() &&
          type.getIntOrFloatBitWidth() <= 8 * kScalarBytes);
}

/// Marks the types that go in a frame. `extra` unmarked bits follow.
static BitVector selectForFrame(TypeRange types, unsigned extra = 0) {
  BitVector selected(types.size() + extra);
  for (auto [position, type] : llvm::enumerate(types))
    selected[position] = fitsFrame(type);
  return selected;
}

/// Visits the integers in a buffer's descriptor, each with its position there
/// and with the value that the buffer's type gives it, which may be dynamic.
static void
forEachInteger(MemRefType type,
               function_ref<void(ArrayRef<int64_t>, int64_t)> visit) {
  auto [strides, offset] = type.getStridesAndOffset();
  visit({kOffsetPosition}, offset);
  for (int64_t dim : llvm::seq(type.getRank())) {
    visit({kSizePosition, dim}, type.getDimSize(dim));
    visit({kStridePosition, dim}, strides[dim]);
  }
}

namespace {
/// Stores values one after the other in a frame, or loads them in that order.
/// What the type of a buffer says is not stored, so it stays a constant.
struct FrameCursor {
  void store(Value value);
  Value load(Type type);

  Value nextWord();
  Value nextScalar(Type type);

  RuntimeCalls &calls;
  const LLVMTypeConverter &converter;
  Value frame;
  int32_t words = 0;
};
} // namespace

Value FrameCursor::nextWord() {
  return LLVM::GEPOp::create(calls, calls.getPointerType(), calls.getI64Type(),
                             frame, ArrayRef<LLVM::GEPArg>{words++});
}

/// Returns a `memref`, so that later passes can still change how the scalar is
/// represented.
Value FrameCursor::nextScalar(Type type) {
  words = int32_t(llvm::alignTo(words, kScalarWords));
  Value slot = calls.asBuffer(nextWord(), MemRefType::get({}, type), {});
  words += kScalarWords - 1;
  return slot;
}

void FrameCursor::store(Value value) {
  auto buffer = dyn_cast<MemRefType>(value.getType());
  if (isa<LLVM::LLVMPointerType>(value.getType())) {
    LLVM::StoreOp::create(calls, value, nextWord());
  } else if (!buffer) {
    memref::StoreOp::create(calls, value, nextScalar(value.getType()));
  } else {
    Value descriptor = UnrealizedConversionCastOp::create(
                           calls, converter.convertType(buffer), value)
                           .getResult(0);
    auto storeField = [&](ArrayRef<int64_t> position) {
      Value field = LLVM::ExtractValueOp::create(calls, descriptor, position);
      LLVM::StoreOp::create(calls, field, nextWord());
    };
    for (int64_t position : kPointerPositions)
      storeField(position);
    forEachInteger(buffer, [&](ArrayRef<int64_t> position, int64_t known) {
      if (ShapedType::isDynamic(known))
        storeField(position);
    });
  }
}

Value FrameCursor::load(Type type) {
  if (isa<LLVM::LLVMPointerType>(type))
    return LLVM::LoadOp::create(calls, type, nextWord());
  auto buffer = dyn_cast<MemRefType>(type);
  if (!buffer)
    return memref::LoadOp::create(calls, nextScalar(type));
  Value descriptor = LLVM::PoisonOp::create(calls, converter.convertType(type));
  auto setField = [&](ArrayRef<int64_t> position, Value field) {
    descriptor =
        LLVM::InsertValueOp::create(calls, descriptor, field, position);
  };
  for (int64_t position : kPointerPositions)
    setField(position, load(calls.getPointerType()));
  Type word = calls.getI64Type();
  forEachInteger(buffer, [&](ArrayRef<int64_t> position, int64_t known) {
    if (ShapedType::isDynamic(known))
      setField(position, LLVM::LoadOp::create(calls, word, nextWord()));
    else
      setField(position, LLVM::ConstantOp::create(calls, word, known));
  });
  return UnrealizedConversionCastOp::create(calls, type, descriptor)
      .getResult(0);
}

static LogicalResult shortenFunction(func::FuncOp function, RuntimeCalls &calls,
                                     const LLVMTypeConverter &converter) {
  if (failed(function.insertArgument(0, calls.getPointerType(), {},
                                     function.getLoc())))
    return failure();
  Value frame = function.getArgument(0);
  BitVector arguments =
      selectForFrame(function.getArgumentTypes().drop_back(), /*extra=*/1);
  arguments.reset(0);
  calls.setLoc(function.getLoc());
  calls.setInsertionPointToStart(&function.front());
  FrameCursor given{calls, converter, frame};
  for (unsigned position : arguments.set_bits()) {
    Value argument = function.getArgument(position);
    argument.replaceAllUsesWith(given.load(argument.getType()));
  }

  BitVector results = selectForFrame(function.getResultTypes());
  for (auto leave : function.getOps<func::ReturnOp>()) {
    calls.moveTo(leave);
    FrameCursor returned{calls, converter, frame};
    for (unsigned position : results.set_bits())
      returned.store(leave.getOperand(position));
    leave->eraseOperands(results);
  }
  return success(succeeded(function.eraseArguments(arguments)) &&
                 succeeded(function.eraseResults(results)));
}

/// Returns how many words of `frame` the call uses.
static int32_t shortenCall(func::CallOp call, Value frame, RuntimeCalls &calls,
                           const LLVMTypeConverter &converter) {
  calls.moveTo(call);
  FrameCursor given{calls, converter, frame};
  SmallVector<Value> operands = {frame};
  for (Value operand : call.getOperands().drop_back()) {
    if (fitsFrame(operand.getType()))
      given.store(operand);
    else
      operands.push_back(operand);
  }
  operands.push_back(call.getOperands().back());
  auto shortened = func::CallOp::create(
      calls, call.getCalleeAttr(),
      llvm::filter_to_vector(call.getResultTypes(), std::not_fn(fitsFrame)),
      operands);

  FrameCursor returned{calls, converter, frame};
  unsigned kept = 0;
  for (Value result : call.getResults())
    result.replaceAllUsesWith(fitsFrame(result.getType())
                                  ? returned.load(result.getType())
                                  : shortened.getResult(kept++));
  call.erase();
  return std::max(given.words, returned.words);
}

/// Shortens `longCalls`, which are all in `caller`, and gives them a frame.
static void shortenCalls(func::FuncOp caller, ArrayRef<func::CallOp> longCalls,
                         RuntimeCalls &calls,
                         const LLVMTypeConverter &converter) {
  calls.setLoc(caller.getLoc());
  calls.setInsertionPointToStart(&caller.front());
  auto size = LLVM::ConstantOp::create(calls, calls.getI64Type(), 0);
  Value frame =
      LLVM::AllocaOp::create(calls, calls.getPointerType(), calls.getI64Type(),
                             size, /*alignment=*/kScalarBytes);
  int32_t words = 0;
  for (func::CallOp call : longCalls)
    words = std::max(words, shortenCall(call, frame, calls, converter));
  size.setValueAttr(calls.getI64IntegerAttr(words));
}

LogicalResult ballast::shortenSignatures(ModuleOp module, RuntimeCalls &calls) {
  // Whoever calls a function through its address expects the type it has now.
  DenseSet<StringRef> addressed, shortened;
  module.walk(
      [&](func::ConstantOp address) { addressed.insert(address.getValue()); });
  LLVMTypeConverter converter(module.getContext());
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal() || addressed.contains(function.getSymName()) ||
        function.getNumArguments() + function.getNumResults() <= kLongSignature)
      continue;
    shortened.insert(function.getSymName());
    if (failed(shortenFunction(function, calls, converter)))
      return failure();
  }
  for (auto caller : module.getOps<func::FuncOp>()) {
    SmallVector<func::CallOp> longCalls;
    caller.walk([&](func::CallOp call) {
      if (shortened.contains(call.getCallee()))
        longCalls.push_back(call);
    });
    if (!longCalls.empty())
      shortenCalls(caller, longCalls, calls, converter);
  }
  return success();
}
