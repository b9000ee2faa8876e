//===- RuntimeCalls.cpp - Building calls of the runtime -------------------===//
//
// Every lowering reaches the runtime through this builder. For example,
// `callForStatus("ballastPlanBackup", tag)` builds
//
//   %status = func.call @ballastPlanBackup(%call, %tag)
//   %ok = arith.cmpi eq, %status, %c0_i32 : i32
//   cf.assert %ok, "the runtime failed"
//
// and declares the function once. The result stays in `func`, `arith` and
// `memref` wherever it can, so an embedder's lowering of those dialects applies
// to it. `ballast-lower-calls` later turns each assertion into an early return.
//
//===----------------------------------------------------------------------===//

#include "RuntimeCalls.h"

#include "Boundary.h"
#include "Conversion/LoweringDialects.h"

#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/Utils/MemRefUtils.h"

using namespace mlir;
using namespace ballast;

bool ballast::hasCallArgument(func::FuncOp function) {
  return function.getNumArguments() != 0 &&
         function.getArgAttr(function.getNumArguments() - 1, kCallAttr);
}

LogicalResult ballast::addCallArguments(ModuleOp module) {
  Builder builder(module);
  DenseSet<StringRef> extended;
  for (auto function : module.getOps<func::FuncOp>()) {
    bool usesRefs = llvm::any_of(function.getArgumentTypes(), isRef) ||
                    llvm::any_of(function.getResultTypes(), isRef);
    if ((function.isExternal() && !usesRefs) || hasCallArgument(function))
      continue;
    extended.insert(function.getSymName());
    if (failed(function.insertArgument(
            function.getNumArguments(),
            LLVM::LLVMPointerType::get(module.getContext()),
            builder.getDictionaryAttr(
                builder.getNamedAttr(kCallAttr, builder.getUnitAttr())),
            function.getLoc())))
      return failure();
  }

  WalkResult result = module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op != module && op->hasTrait<OpTrait::SymbolTable>())
      return WalkResult::skip();
    if (auto address = dyn_cast<func::ConstantOp>(op);
        address && extended.contains(address.getValue()))
      return WalkResult(op->emitError()
                        << "cannot lower the address of "
                        << address.getValueAttr() << "; call it directly");
    if (auto call = dyn_cast<func::CallOp>(op);
        call && extended.contains(call.getCallee())) {
      auto caller = op->getParentOfType<func::FuncOp>();
      if (!caller)
        return WalkResult(
            op->emitError("cannot lower a call outside a 'func.func'"));
      call.getOperandsMutable().append(caller.getArguments().back());
      call.removeArgAttrsAttr();
    }
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

bool ballast::isDense(Value buffer) {
  auto type = dyn_cast<MemRefType>(buffer.getType());
  return type && (type.getLayout().isIdentity() ||
                  memref::isStaticShapeAndContiguousRowMajor(type));
}

RuntimeCalls::RuntimeCalls(ModuleOp module)
    : ImplicitLocOpBuilder(module.getLoc(), module.getContext()),
      module(module), symbols(module) {}

void RuntimeCalls::moveTo(Operation *op) {
  setInsertionPoint(op);
  setLoc(op->getLoc());
}

func::FuncOp RuntimeCalls::getFunction() {
  return getInsertionBlock()->getParent()->getParentOfType<func::FuncOp>();
}

ImplicitLocOpBuilder RuntimeCalls::atEntry() {
  return atBlockBegin(getLoc(), &getFunction().front(), getListener());
}

Value RuntimeCalls::getCall() { return getFunction().getArguments().back(); }

Type RuntimeCalls::getPointerType() {
  return LLVM::LLVMPointerType::get(getContext());
}

Value RuntimeCalls::isNotNull(Value pointer) {
  Value null = LLVM::ZeroOp::create(*this, getPointerType());
  return LLVM::ICmpOp::create(*this, LLVM::ICmpPredicate::ne, pointer, null);
}

Value RuntimeCalls::toPointer(Value address) {
  Value bits = arith::IndexCastOp::create(*this, getI64Type(), address);
  return LLVM::IntToPtrOp::create(*this, getPointerType(), bits);
}

Value RuntimeCalls::index(int64_t number) {
  return arith::ConstantIndexOp::create(*this, number);
}

//===----------------------------------------------------------------------===//
// Symbols
//===----------------------------------------------------------------------===//

bool RuntimeCalls::claim(StringRef name) {
  Operation *owner = symbols.lookup(name);
  if (owner && !std::exchange(hasNameClash, true))
    mlir::emitError(owner->getLoc())
        << "lowered code needs the name '" << name << "'; rename this symbol";
  return !owner;
}

func::FuncOp RuntimeCalls::beginFunction(StringRef name, unsigned pointers) {
  SmallVector<Type> inputs(pointers + 1, getPointerType());
  auto function =
      func::FuncOp::create(getLoc(), name, getFunctionType(inputs, {}));
  function.setArgAttr(pointers, kCallAttr, getUnitAttr());
  symbols.insert(function);
  setInsertionPointToStart(function.addEntryBlock());
  return function;
}

Value RuntimeCalls::callC(StringRef name, Type result, ValueRange operands) {
  auto inputs = llvm::map_to_vector(operands.getTypes(), [&](Type type) {
    return isRef(type) ? getPointerType() : type;
  });
  FunctionType type =
      getFunctionType(inputs, result ? TypeRange(result) : TypeRange());
  auto known = symbols.lookup<func::FuncOp>(name);
  if (!(known && known.isExternal() && known.getFunctionType() == type) &&
      claim(name)) {
    auto declaration = func::FuncOp::create(module.getLoc(), name, type);
    declaration.setPrivate();
    symbols.insert(declaration);
  }
  auto call = func::CallOp::create(*this, name, type.getResults(), operands);
  return result ? call.getResult(0) : Value();
}

Value RuntimeCalls::call(StringRef name, Type result, ValueRange operands) {
  SmallVector<Value> all = {getCall()};
  llvm::append_range(all, operands);
  return callC(name, result, all);
}

void RuntimeCalls::locate() {
  call("ballastCallLocate", {}, text(describeLocation(getLoc())));
}

/// The message of each assertion on a runtime call. Users do not see it,
/// because the runtime has recorded the real cause by then, and keeps the first
/// failure.
static constexpr StringLiteral kRuntimeFailure = "the runtime failed";

void RuntimeCalls::callForStatus(StringRef name, ValueRange operands) {
  Value status = call(name, getI32Type(), operands);
  Value zero = arith::ConstantIntOp::create(*this, 0, 32);
  cf::AssertOp::create(
      *this,
      arith::CmpIOp::create(*this, arith::CmpIPredicate::eq, status, zero),
      kRuntimeFailure);
}

Value RuntimeCalls::callForPointer(StringRef name, ValueRange operands) {
  Value pointer = callUnchecked(name, operands);
  cf::AssertOp::create(*this, isNotNull(pointer), kRuntimeFailure);
  return pointer;
}

static LLVM::GlobalOp makeBytes(Location loc, StringRef name, StringRef bytes,
                                LLVM::Linkage linkage) {
  OpBuilder detached(loc.getContext());
  auto type = LLVM::LLVMArrayType::get(detached.getI8Type(), bytes.size() + 1);
  return LLVM::GlobalOp::create(detached, loc, type, /*isConstant=*/true,
                                linkage, name,
                                detached.getStringAttr(bytes + Twine('\0')));
}

Value RuntimeCalls::text(StringRef text, StringRef label) {
  StringAttr &name = texts[text];
  if (!name) {
    std::string suffix =
        label.empty() ? llvm::utostr(texts.size()) : label.str();
    name = symbols.insert(makeBytes(module.getLoc(), "ballast.text." + suffix,
                                    text, LLVM::Linkage::Private));
  }
  return LLVM::AddressOfOp::create(*this, getPointerType(), name);
}

Value RuntimeCalls::lookUp(ArrayRef<int64_t> table, Value position) {
  // Equal tables share one constant, as equal texts do.
  Value start = text({reinterpret_cast<const char *>(table.data()),
                      table.size() * sizeof(int64_t)});
  Value offset = arith::IndexCastOp::create(*this, getI64Type(), position);
  Value address =
      LLVM::GEPOp::create(*this, getPointerType(), getI64Type(), start, offset);
  Value entry =
      LLVM::LoadOp::create(*this, getI64Type(), address, /*alignment=*/1);
  return arith::IndexCastOp::create(*this, getIndexType(), entry);
}

void RuntimeCalls::exportBytes(StringRef name, StringRef bytes) {
  if (claim(name))
    symbols.insert(
        makeBytes(module.getLoc(), name, bytes, LLVM::Linkage::External));
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Value RuntimeCalls::array(ArrayRef<OpFoldResult> values) {
  if (values.empty())
    return LLVM::ZeroOp::create(*this, getPointerType());
  auto elements = llvm::map_to_vector(values, [&](OpFoldResult each) -> Value {
    Value value = getValueOrCreateConstantIndexOp(*this, getLoc(), each);
    if (!value.getType().isIndex())
      return value;
    return createOrFold<arith::IndexCastOp>(getI64Type(), value);
  });
  Type type = elements.front().getType();

  ImplicitLocOpBuilder entry = atEntry();
  Value memory = LLVM::AllocaOp::create(
      entry, getPointerType(), type,
      LLVM::ConstantOp::create(entry, getI64Type(), int64_t(values.size())));
  for (auto [position, element] : llvm::enumerate(elements))
    LLVM::StoreOp::create(
        *this, element,
        LLVM::GEPOp::create(*this, getPointerType(), type, memory,
                            ArrayRef<LLVM::GEPArg>{int32_t(position)}));
  return memory;
}

Value RuntimeCalls::sharedWords(int64_t count) {
  Value &memory = words[getFunction()];
  if (!memory) {
    ImplicitLocOpBuilder entry = atEntry();
    memory = LLVM::AllocaOp::create(
        entry, getPointerType(), getI64Type(),
        LLVM::ConstantOp::create(entry, getI64Type(), int64_t{1}));
  }
  auto size =
      memory.getDefiningOp()->getOperand(0).getDefiningOp<LLVM::ConstantOp>();
  if (cast<IntegerAttr>(size.getValue()).getInt() < count)
    size.setValueAttr(getI64IntegerAttr(count));
  return memory;
}

Value RuntimeCalls::scalarSlot(Type element) {
  ImplicitLocOpBuilder entry = atEntry();
  return memref::AllocaOp::create(entry, MemRefType::get({}, element));
}

Value RuntimeCalls::addressOf(Value buffer, ValueRange indices) {
  auto type = cast<MemRefType>(buffer.getType());
  Value address = memref::ExtractAlignedPointerAsIndexOp::create(*this, buffer);
  if (!indices.empty() || !type.getLayout().isIdentity()) {
    auto layout = memref::ExtractStridedMetadataOp::create(*this, buffer);
    Value offset = layout.getOffset();
    for (auto [position, stride] : llvm::zip(indices, layout.getStrides()))
      offset = arith::AddIOp::create(
          *this, offset, arith::MulIOp::create(*this, position, stride));
    Value bytes = index(getElementBytes(type.getElementType()));
    address = arith::AddIOp::create(
        *this, address, arith::MulIOp::create(*this, offset, bytes));
  }
  return toPointer(address);
}

Value RuntimeCalls::bytesOf(Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  Value bytes = index(getElementBytes(type.getElementType()));
  for (int64_t dim : llvm::seq(type.getRank()))
    bytes = createOrFold<arith::MulIOp>(
        bytes, createOrFold<memref::DimOp>(buffer, dim));
  return bytes;
}

Value RuntimeCalls::asBuffer(Value pointer, MemRefType type,
                             ValueRange dynamicSizes) {
  LLVMTypeConverter converter(getContext());
  Location loc = getLoc();
  auto buffer =
      MemRefDescriptor::poison(*this, loc, converter.convertType(type));
  buffer.setAllocatedPtr(*this, loc, pointer);
  buffer.setAlignedPtr(*this, loc, pointer);
  buffer.setConstantOffset(*this, loc, 0);
  Value stride = arith::ConstantIntOp::create(*this, 1, 64);
  SmallVector<OpFoldResult> sizes =
      getMixedValues(type.getShape(), dynamicSizes, getContext());
  for (int64_t dim : llvm::reverse(llvm::seq(type.getRank()))) {
    Value size = createOrFold<arith::IndexCastOp>(
        getI64Type(), getValueOrCreateConstantIndexOp(*this, loc, sizes[dim]));
    buffer.setSize(*this, loc, dim, size);
    buffer.setStride(*this, loc, dim, stride);
    stride = createOrFold<arith::MulIOp>(stride, size);
  }
  return UnrealizedConversionCastOp::create(*this, type, Value(buffer))
      .getResult(0);
}

LogicalResult RuntimeCalls::replaceAllocation(StringRef function,
                                              Operation *alloc,
                                              ValueRange dynamicSizes) {
  auto type = cast<MemRefType>(alloc->getResult(0).getType());
  if (!type.getLayout().isIdentity() || type.getMemorySpace())
    return alloc->emitError() << "the runtime cannot allocate a " << type;
  // Static sizes are folded into the element size, unless that would overflow
  // or give 0. The runtime multiplies the rest, and reports an overflow.
  int64_t bytes = getElementBytes(type.getElementType());
  SmallVector<OpFoldResult> sizes(dynamicSizes.begin(), dynamicSizes.end());
  for (int64_t size : type.getShape()) {
    int64_t product = 0;
    if (ShapedType::isDynamic(size))
      continue;
    if (size == 0 || llvm::MulOverflow(bytes, size, product))
      sizes.push_back(getIndexAttr(size));
    else
      bytes = product;
  }
  locate();
  Value pointer = callForPointer(
      function, {index(bytes), index(int64_t(sizes.size())), array(sizes)});
  alloc->getResult(0).replaceAllUsesWith(asBuffer(pointer, type, dynamicSizes));
  alloc->erase();
  return success();
}
