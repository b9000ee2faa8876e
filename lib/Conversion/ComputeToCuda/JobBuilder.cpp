//===- JobBuilder.cpp - The two sides of a job ----------------------------===//

#include "JobBuilder.h"

#include "Conversion/LoweringDialects.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace ballast;

static constexpr unsigned kWordBytes = 8;

/// Casts between a type and its form in the LLVM dialect.
static Value castTo(ImplicitLocOpBuilder &builder, Type type, Value value) {
  if (value.getType() == type)
    return value;
  if (type.isIndex() || value.getType().isIndex())
    return builder.createOrFold<arith::IndexCastOp>(type, value);
  return UnrealizedConversionCastOp::create(builder, type, value).getResult(0);
}

static Value getWordAddress(ImplicitLocOpBuilder &builder, Value words,
                            int64_t position) {
  return LLVM::GEPOp::create(builder, words.getType(), builder.getI64Type(),
                             words, ArrayRef<LLVM::GEPArg>{int32_t(position)});
}

JobBuilder::JobBuilder(RuntimeCalls &host, const LLVMTypeConverter &converter,
                       unsigned addressSpace)
    : ImplicitLocOpBuilder(host.getLoc(), host.getContext()), host(host),
      converter(converter), addressSpace(addressSpace) {
  Type pointer = host.getPointerType(), word = getI64Type();
  body = LLVM::LLVMFuncOp::create(
      *this, "ballast_job",
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(getContext()),
                                  {pointer, word, word, word, pointer}),
      LLVM::Linkage::Internal);
  setInsertionPointToStart(body->addEntryBlock(*this));
  setInsertionPoint(LLVM::ReturnOp::create(*this, ValueRange()));
  block = castTo(*this, getIndexType(), body->getArgument(1));
  thread = castTo(*this, getIndexType(), body->getArgument(2));
  phase = castTo(*this, getIndexType(), body->getArgument(3));
  shared = body->getArgument(4);
}

//===----------------------------------------------------------------------===//
// Arguments
//===----------------------------------------------------------------------===//

Value JobBuilder::pass(Value onHost) {
  Type stored = converter.convertType(onHost.getType());
  auto atStart = atBlockBegin(getLoc(), &body->front());
  Value loaded = LLVM::LoadOp::create(
      atStart, stored, getWordAddress(atStart, body->getArgument(0), words),
      kWordBytes);
  arguments.emplace_back(words, onHost);
  words += int64_t(llvm::divideCeil(
      DataLayout().getTypeSize(stored).getFixedValue(), kWordBytes));
  return castTo(atStart, onHost.getType(), loaded);
}

Value JobBuilder::passAddress(Value buffer, bool writes) {
  noteUse(buffer, writes);
  Value address = pass(
      LLVM::PtrToIntOp::create(host, getI64Type(), host.addressOf(buffer)));
  InsertionGuard restorePosition(*this);
  setInsertionPointAfterValue(address);
  return LLVM::IntToPtrOp::create(
      *this, LLVM::LLVMPointerType::get(getContext(), addressSpace), address);
}

std::pair<Value, Value> JobBuilder::divide(Value dividend,
                                           Value divisorOnHost) {
  // A job whose divisor is 0 has nothing to divide. For a dividend below 2^63,
  // the estimate is the quotient, or one less.
  Value reciprocal = pass(host.createOrFold<arith::DivUIOp>(
      arith::ConstantIntOp::create(host, -1, 64),
      castTo(host, getI64Type(),
             host.createOrFold<arith::MaxUIOp>(divisorOnHost, host.index(1)))));
  Value divisor = pass(divisorOnHost);
  Value estimate =
      castTo(*this, getIndexType(),
             arith::MulUIExtendedOp::create(
                 *this, castTo(*this, getI64Type(), dividend), reciprocal)
                 .getHigh());
  Value rest =
      arith::SubIOp::create(*this, dividend, multiply(estimate, divisor));
  Value isExact = isBelow(rest, divisor);
  Value next = add(estimate, index(1));
  Value less = arith::SubIOp::create(*this, rest, divisor);
  return {arith::SelectOp::create(*this, isExact, estimate, next),
          arith::SelectOp::create(*this, isExact, rest, less)};
}

/// Builds the lowest address in `buffer`, and the one after its highest.
static std::pair<Value, Value> getAddressRange(RuntimeCalls &host,
                                               Value buffer) {
  Value begin = castTo(host, host.getIndexType(),
                       LLVM::PtrToIntOp::create(host, host.getI64Type(),
                                                host.addressOf(buffer)));
  if (isDense(buffer))
    return {begin, arith::AddIOp::create(host, begin, host.bytesOf(buffer))};
  Value bytes = host.index(getElementBytes(getElementTypeOrSelf(buffer)));
  Value end = arith::AddIOp::create(host, begin, bytes);
  Value zero = host.index(0), one = host.index(1);
  auto layout = memref::ExtractStridedMetadataOp::create(host, buffer);
  for (auto [size, stride] :
       llvm::zip_equal(layout.getSizes(), layout.getStrides())) {
    Value steps = arith::SubIOp::create(host, size, one);
    Value reach = arith::MulIOp::create(
        host, steps, arith::MulIOp::create(host, stride, bytes));
    begin = arith::AddIOp::create(host, begin,
                                  arith::MinSIOp::create(host, reach, zero));
    end = arith::AddIOp::create(host, end,
                                arith::MaxSIOp::create(host, reach, zero));
  }
  return {begin, end};
}

JobBuilder::Values JobBuilder::buildOperands(int64_t selector) {
  // A value that is not a whole word is stored over zeros afterwards.
  auto isWord = [](Value value) {
    return value.getType().isIndex() || value.getType().isSignlessInteger(64);
  };
  SmallVector<OpFoldResult> list(words, getIndexAttr(0));
  list.front() = getIndexAttr(selector);
  for (auto [position, value] : arguments)
    if (isWord(value))
      list[position] = value;
  Value array = host.array(list);
  for (auto [position, value] : arguments) {
    if (isWord(value))
      continue;
    Value stored = castTo(host, converter.convertType(value.getType()), value);
    LLVM::StoreOp::create(host, stored, getWordAddress(host, array, position),
                          kWordBytes);
  }

  SmallVector<OpFoldResult> reads, writes;
  for (auto [buffer, isWritten] : uses) {
    auto [begin, end] = getAddressRange(host, buffer);
    (isWritten ? writes : reads).append({begin, end});
  }
  Values operands = {host.index(words), array,
                     host.index(std::ssize(reads) / 2),
                     host.index(std::ssize(writes) / 2)};
  reads.append(writes);
  operands.push_back(host.array(reads));
  return operands;
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

JobBuilder::Values
JobBuilder::loop(Value first, Value end, Value step, ValueRange carried,
                 function_ref<Values(Value, ValueRange)> body) {
  auto op = scf::ForOp::create(*this, first, end, step, carried,
                               [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard restorePosition(*this);
  setInsertionPointToStart(op.getBody());
  scf::YieldOp::create(*this,
                       body(op.getInductionVar(), op.getRegionIterArgs()));
  return op.getResults();
}

JobBuilder::Values JobBuilder::branch(Value condition, TypeRange types,
                                      function_ref<Values()> then,
                                      function_ref<Values()> otherwise) {
  auto op = scf::IfOp::create(*this, types, condition, /*addThenBlock=*/true,
                              /*addElseBlock=*/true);
  InsertionGuard restorePosition(*this);
  setInsertionPointToStart(op.thenBlock());
  scf::YieldOp::create(*this, then());
  setInsertionPointToStart(op.elseBlock());
  scf::YieldOp::create(*this, otherwise());
  return op.getResults();
}

void JobBuilder::when(Value condition, function_ref<void()> then) {
  auto op = scf::IfOp::create(*this, condition);
  InsertionGuard restorePosition(*this);
  setInsertionPointToStart(op.thenBlock());
  then();
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Value JobBuilder::advance(Value pointer, Type element, Value offset) {
  Value bytes = multiply(offset, index(getElementBytes(element)));
  return LLVM::GEPOp::create(*this, pointer.getType(), getI8Type(), pointer,
                             ValueRange(castTo(*this, getI64Type(), bytes)));
}

/// Returns the alignment of an element in memory. MLIR's default would split
/// each access of 64 bits in two. The runtime promises no more than a word's to
/// a `bitcast` of bound memory.
static unsigned getAlignment(Type element) {
  if (auto complex = dyn_cast<ComplexType>(element))
    element = complex.getElementType();
  return std::min<int64_t>(getElementBytes(element), kWordBytes);
}

Value JobBuilder::load(Value pointer, Type element) {
  return castTo(*this, element,
                LLVM::LoadOp::create(*this, converter.convertType(element),
                                     pointer, getAlignment(element)));
}

void JobBuilder::store(Value pointer, Value element) {
  LLVM::StoreOp::create(
      *this, castTo(*this, converter.convertType(element.getType()), element),
      pointer, getAlignment(element.getType()));
}

// Wide accesses move integers, which keeps the payload of each NaN.
static VectorType getWideType(Type element, int64_t count) {
  return VectorType::get(count, IntegerType::get(element.getContext(),
                                                 8 * getElementBytes(element)));
}

JobBuilder::Values JobBuilder::loadWide(Value pointer, Type element,
                                        int64_t count) {
  Value all = LLVM::LoadOp::create(*this, getWideType(element, count), pointer,
                                   count * getElementBytes(element));
  Values elements;
  for (int64_t lane : llvm::seq(count)) {
    Value bits = LLVM::ExtractElementOp::create(
        *this, all, arith::ConstantIntOp::create(*this, lane, 32));
    elements.push_back(castTo(
        *this, element,
        createOrFold<LLVM::BitcastOp>(converter.convertType(element), bits)));
  }
  return elements;
}

void JobBuilder::storeWide(Value pointer, ValueRange elements) {
  Type element = elements.front().getType();
  auto count = int64_t(elements.size());
  VectorType type = getWideType(element, count);
  Value all = LLVM::PoisonOp::create(*this, type);
  for (auto [lane, value] : llvm::enumerate(elements)) {
    Value bits = createOrFold<LLVM::BitcastOp>(
        type.getElementType(),
        castTo(*this, converter.convertType(element), value));
    all = LLVM::InsertElementOp::create(
        *this, all, bits,
        arith::ConstantIntOp::create(*this, int64_t(lane), 32));
  }
  LLVM::StoreOp::create(*this, all, pointer, count * getElementBytes(element));
}
